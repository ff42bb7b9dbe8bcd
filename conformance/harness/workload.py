"""Random writes to `t (d date, k int, v bigint)`, each with a model of its effect.

Most read what they write, and which rows they change depends on `v`, so their order shows in the
table and in their row counts.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from enum import Enum
from random import Random
from typing import NamedTuple

COLUMNS = "d date, k int, v bigint"
DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
KEYS = 8
PRIME = 1_000_003


class Row(NamedTuple):
    d: date
    k: int
    v: int

    def __repr__(self) -> str:
        return f"{self.d.day}/{self.k}={self.v}"


#: Sorted.
State = tuple[Row, ...]


def state_of(rows: Iterable[Iterable[object]]) -> State:
    return tuple(sorted(map(Row._make, rows)))


@dataclass(frozen=True)
class Statement:
    sql: str
    #: Gives the rows afterwards, and the count in the command tag.
    effect: Callable[[State], tuple[list[Row], int]]


class Sending(Enum):
    """How a transaction's statements reach the server. A block's value begins it."""

    MESSAGE = "in one message"
    PREPARED = "prepared"
    BLOCK = "BEGIN"
    SERIALIZABLE_BLOCK = "BEGIN ISOLATION LEVEL SERIALIZABLE"


@dataclass(frozen=True)
class Transaction:
    sending: Sending
    statements: list[Statement]

    @property
    def sql(self) -> str:
        return "; ".join(statement.sql for statement in self.statements)

    @property
    def is_block(self) -> bool:
        return self.sending in (Sending.BLOCK, Sending.SERIALIZABLE_BLOCK)

    def apply(self, state: State) -> tuple[State, list[int]]:
        counts = []
        for statement in self.statements:
            rows, count = statement.effect(state)
            state = state_of(rows)
            counts.append(count)
        return state, counts


@dataclass(frozen=True)
class Condition:
    sql: str
    holds: Callable[[Row], bool]


def on(day: date) -> Condition:
    return Condition(f"d = '{day}'", lambda row: row.d == day)


def mixed(row: Row, salt: int) -> Row:
    return row._replace(v=(row.v * 31 + salt) % PRIME)


def mix(salt: object) -> str:
    return f"v = (v * 31 + {salt}) % {PRIME}"


def update(where: Condition, assignments: str, change: Callable[[Row, State], Row]) -> Statement:
    def effect(state: State) -> tuple[list[Row], int]:
        rows = [change(row, state) if where.holds(row) else row for row in state]
        return rows, sum(map(where.holds, state))

    return Statement(f"UPDATE t SET {assignments} WHERE {where.sql}", effect)


def delete(where: Condition) -> Statement:
    def effect(state: State) -> tuple[list[Row], int]:
        return [row for row in state if not where.holds(row)], sum(map(where.holds, state))

    return Statement(f"DELETE FROM t WHERE {where.sql}", effect)


def series(keys: range) -> str:
    return f"generate_series({keys[0]}, {keys[-1]}) i"


def insert(day: date, keys: range, salt: int) -> Statement:
    return Statement(
        f"INSERT INTO t SELECT date '{day}', i, i + {salt} FROM {series(keys)}",
        lambda state: ([*state, *(Row(day, k, k + salt) for k in keys)], len(keys)),
    )


def merge(day: date, keys: range, salt: int, unmatched: Condition | None) -> Statement:
    """Upserts `keys`, but deletes some of their rows, and others that pass `unmatched`."""

    def effect(state: State) -> tuple[list[Row], int]:
        matched = [row for row in state if row.d == day and row.k in keys]
        kept = [row for row in state if row not in matched]
        kept = [row for row in kept if not (unmatched and unmatched.holds(row))]
        new = [Row(day, k, k + salt) for k in keys if all(row.k != k for row in matched)]
        updated = [mixed(row, salt) for row in matched if row.v % 5]
        return kept + updated + new, len(state) - len(kept) + len(new)

    sql = (
        f"MERGE INTO t USING {series(keys)} ON d = '{day}' AND k = i"
        f" WHEN MATCHED AND v % 5 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET {mix(salt)}"
        f" WHEN NOT MATCHED THEN INSERT VALUES ('{day}', i, i + {salt})"
    )
    if unmatched:
        sql += f" WHEN NOT MATCHED BY SOURCE AND {unmatched.sql} THEN DELETE"
    return Statement(sql, effect)


def add_total(day: date, source: date) -> Statement:
    """Mixes the sum of one day's rows into each row of another, or of the same."""
    total = f"(SELECT coalesce(sum(v), 0)::bigint FROM t WHERE d = '{source}')"
    return update(
        on(day),
        mix(total),
        lambda row, state: mixed(row, sum(each.v for each in state if each.d == source)),
    )


class Workload:
    """Draws transactions from a seed."""

    def __init__(self, chance: Random) -> None:
        self.chance = chance

    def day(self) -> date:
        """Often the first, so that writers meet."""
        return self.chance.choice([DAYS[0], *DAYS])

    def keys(self) -> range:
        first = self.chance.randrange(KEYS - 2)
        return range(first, self.chance.randrange(first + 2, KEYS) + 1)

    def salt(self) -> int:
        return self.chance.randrange(PRIME - KEYS)

    def condition(self) -> Condition:
        day, key, rest = self.day(), self.chance.randrange(KEYS), self.chance.randrange(3)
        return self.chance.choice(
            [
                on(day),
                Condition(f"k = {key}", lambda row: row.k == key),
                Condition(f"v % 3 = {rest}", lambda row: row.v % 3 == rest),
                Condition(f"d = '{day}' AND k >= {key}", lambda row: row.d == day and row.k >= key),
                Condition(
                    f"d <= '{day}' AND v < {PRIME // 3}",
                    lambda row: row.d <= day and row.v < PRIME // 3,
                ),
            ]
        )

    def update(self) -> Statement:
        salt = self.salt()
        return update(self.condition(), mix(salt), lambda row, _: mixed(row, salt))

    def move(self) -> Statement:
        """Puts rows where other statements' filters may have found none."""
        day, salt = self.day(), self.salt()
        return update(
            self.condition(),
            f"d = '{day}', k = (k + 1) % {KEYS}, {mix(salt)}",
            lambda row, _: Row(day, (row.k + 1) % KEYS, mixed(row, salt).v),
        )

    def merge(self, unmatched: Condition | None = None) -> Statement:
        return merge(self.day(), self.keys(), self.salt(), unmatched)

    def reload(self) -> list[Statement]:
        day = self.day()
        return [delete(on(day)), insert(day, self.keys(), self.salt())]

    def one_of_each(self) -> list[Transaction]:
        day, other = self.chance.sample(DAYS, 2)
        alone = [
            *(self.merge() for _ in range(3)),
            self.merge(self.condition()),
            *(self.update() for _ in range(2)),
            self.move(),
            add_total(day, day),
            delete(self.condition()),
            insert(self.day(), self.keys(), self.salt()),
        ]
        autocommit = [Sending.MESSAGE, Sending.PREPARED]
        return [
            *(Transaction(self.chance.choice(autocommit), [statement]) for statement in alone),
            *(Transaction(each, self.reload()) for each in (Sending.MESSAGE, Sending.BLOCK) * 2),
            Transaction(Sending.BLOCK, [self.update(), self.merge()]),
            # Write skew: each reads what the other writes, outside its own filter.
            Transaction(Sending.SERIALIZABLE_BLOCK, [add_total(day, other)]),
            Transaction(Sending.SERIALIZABLE_BLOCK, [add_total(other, day)]),
        ]
