"""The tables that generated queries read, in PostgreSQL and as Parquet."""

import datetime
import math
import random
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

INT, BIGINT, NUMERIC, REAL, FLOAT = "int", "bigint", "numeric", "float4", "float8"
TEXT, BOOL, DATE = "text", "bool", "date"
NUMBERS = (INT, BIGINT, NUMERIC, REAL, FLOAT)
SCALARS = (*NUMBERS, TEXT, BOOL, DATE)

#: The types of every table's columns. `id` is unique, and `id` and `s` are sorted and NOT NULL.
COLUMNS = {"id": INT, "s": INT, "a": INT, "b": INT, "k": BIGINT, "t": TEXT}
COLUMNS |= {"p": BOOL, "n": NUMERIC, "r": REAL, "f": FLOAT, "d": DATE}
KEY = "id"
NOT_NULL = (KEY, "s")
ARROW = {INT: pa.int32(), BIGINT: pa.int64(), NUMERIC: pa.decimal128(8, 2), REAL: pa.float32()}
ARROW |= {FLOAT: pa.float64(), TEXT: pa.string(), BOOL: pa.bool_(), DATE: pa.date32()}
WORDS = ["", "a", "ab", "B", "b", "é", "longer than twelve bytes"]
#: A scan takes a second thread, and so the plan its exchanges, only for more than 1 MiB of files.
PADDING = "x" * (1 << 19)


@dataclass(frozen=True)
class Stored:
    name: str
    rows: int

    def distinct_values(self, column: str) -> int:
        """Roughly. `k` and `t` have more in a larger table, so that its groups are many."""
        many = {KEY: self.rows, "k": max(6, self.rows // 2), "t": max(5, self.rows // 2)}
        return max(1, many.get(column, 2 if column == "p" else 4))

    def data(self) -> pa.Table:
        rng = random.Random(self.name)
        rows = [self._row(rng, number) for number in range(self.rows)]
        for number in range(3, self.rows, 4):
            rows[number] = rows[number - 1] | {KEY: rows[number][KEY]}
        fields = [pa.field(name, ARROW[of], name not in NOT_NULL) for name, of in COLUMNS.items()]
        return pa.Table.from_pylist(rows, pa.schema(fields))

    def _row(self, rng: random.Random, number: int) -> dict[str, Any]:
        # Floats are small multiples of a quarter, so their sums are exact in any order.
        floats = [-1.5, -0.0, 0.0, 0.25, 1.0, 1.0, 2.0, 3.0]
        word = rng.randrange(max(len(WORDS), self.distinct_values("t")))
        values = {
            "a": rng.randrange(4),
            "b": rng.randrange(-1, 5),
            "k": rng.randrange(self.distinct_values("k")),
            "t": WORDS[word % len(WORDS)] + str(word // len(WORDS) or ""),
            "p": rng.random() < 0.5,
            "n": Decimal(rng.choice(["-1.25", "0", "1", "1", "2.5", "3"])),
            "r": rng.choice(floats),
            "f": rng.choice([*floats, math.nan]),
            "d": datetime.date(2024, 1, 30) + datetime.timedelta(rng.choice([0, 1, 2, 31, 340])),
        }
        nullable = {name: None if rng.random() < 0.22 else it for name, it in values.items()}
        return {KEY: number + 1, "s": number * 4 // self.rows, **nullable}


SMALL = (Stored("one", 23), Stored("two", 14), Stored("three", 7))
EMPTY = Stored("nothing_at_all", 0)
LARGE = (Stored("large", 4000), Stored("larger", 5000))
ALL = (*SMALL, EMPTY, *LARGE)
NAMES = {table.name for table in ALL}


def load(db: psycopg.Connection[Any]) -> None:
    types = COLUMNS | {"n": "numeric(8, 2)"}
    columns = ", ".join(
        f"{name} {of}{' NOT NULL' * (name in NOT_NULL)}" for name, of in types.items()
    )
    for table in ALL:
        db.execute(f"CREATE TABLE {table.name} ({columns})")
        with db.cursor().copy(f"COPY {table.name} FROM STDIN") as copy:
            for row in table.data().to_pylist():
                copy.write_row(list(row.values()))
    db.execute("ANALYZE")


def write_parquet(folder: Path, files: int) -> None:
    """Deals each table into so many files. If they are several, each has two row groups."""
    order = [pq.SortingColumn(list(COLUMNS).index(name)) for name in ("s", KEY)]
    for table in ALL:
        (folder / table.name).mkdir(parents=True)
        data, rows = table.data(), max(1, math.ceil(table.rows / files))
        for start in range(0, max(1, table.rows), rows):
            part = data.slice(start, rows)
            if files > 1 and start == 0:
                part = part.replace_schema_metadata({"padding": PADDING})
            pq.write_table(
                part,
                folder / table.name / f"{start}.parquet",
                row_group_size=rows if files == 1 else math.ceil(rows / 2),
                sorting_columns=order,
            )
