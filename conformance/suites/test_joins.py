"""Random joins give DuckDB's rows, whatever order and run-time filters they are planned with."""

import random
from collections import Counter

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.gateway import Gateway
from harness.parquet import parquet

SIZES = {"none": 0, "tiny": 3, "small": 30, "medium": 200, "large": 1000}
KEYS = ("a", "b", "c")


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    rng, folder, duck = random.Random(3), tmp_path_factory.mktemp("joins"), duckdb.connect()
    for name, count in SIZES.items():

        def keys(span, kind, count=count):
            values = (rng.randrange(span) if rng.random() > 0.1 else None for _ in range(count))
            return pa.array(values, kind)

        table = pa.table(
            {
                "a": pa.array(range(count), pa.int64()),
                "b": keys(300, pa.int64()),
                "c": keys(count + 1, pa.int32()),
                "s": keys(40, pa.int32()).cast(pa.string()),
            }
        )
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=100)
        duck.from_arrow(table).create(name)
    config = f'[catalogs.files]\ntype = "files"\npath = "{folder}"\n'
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway, gateway.connect() as db:
        yield db, duck


def source(rng):
    table = f'"{rng.choices(list(SIZES), [1, 3, 6, 8, 6])[0]}"'
    return rng.choice(
        [
            *[table] * 6,
            f"(SELECT b AS a, sum(a) AS b, count(*) AS c, min(s) AS s FROM {table} GROUP BY b)",
            f"(SELECT * FROM {table} ORDER BY a DESC LIMIT 20)",
            f"(SELECT * FROM {table} UNION ALL SELECT b, a, c, s FROM small)",
            f"(SELECT a, coalesce(b, 1) AS b, 2 AS c, s FROM {table} WHERE a % 3 > 0)",
        ]
    )


def link(rng, new, others):
    def equality():
        other = rng.choice(others)
        keys = f"{new}.{rng.choice(KEYS)} = {other}.{rng.choice(KEYS)}"
        return rng.choice([keys] * 8 + [f"{keys} + 1"])

    other = rng.choice(others)
    more = [equality(), f"{new}.s = {other}.s", f"{new}.b < {other}.b", f"{new}.a > 5"]
    return " AND ".join([equality(), *rng.sample(more, rng.choice([0, 0, 0, 1]))])


def restriction(rng, aliases):
    alias, key = rng.choice(aliases), rng.choice(KEYS)
    exists = f"EXISTS (SELECT 1 FROM {source(rng)} x WHERE {link(rng, 'x', aliases)})"
    among = f"IN (SELECT {rng.choice(KEYS)} FROM {source(rng)} x)"
    plain = [f"{alias}.{key} {test}" for test in ("< 50", "> 2", "IS NULL", among, f"NOT {among}")]
    return rng.choice([*plain, exists, f"NOT {exists}", f"({exists} OR {alias}.a = 1)"])


def query(rng):
    aliases = [f"t{i}" for i in range(rng.choice([2, 2, 3, 3, 4, 6, 12]))]
    text = f"{source(rng)} t0"
    for i, alias in enumerate(aliases[1:], start=1):
        kind = rng.choice(["JOIN"] * 6 + ["LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
        text += f" {kind} {source(rng)} {alias} ON {link(rng, alias, aliases[:i])}"
    for word in ("WHERE", "AND")[: rng.randrange(3)]:
        text += f" {word} {restriction(rng, aliases)}"
    columns = ", ".join(f"{rng.choice(aliases)}.{rng.choice('abcs')}" for _ in range(3))
    order = ", ".join(
        f"{n} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}" for n in "123"
    )
    return rng.choice(
        [
            f"SELECT {columns}, count(*) FROM {text} GROUP BY 1, 2, 3",
            f"SELECT {columns} FROM {text} ORDER BY {order} LIMIT 5",
            f"SELECT count(*) FROM {text}",
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_joins(engines, seed):
    db, duck = engines
    rng = random.Random(seed)
    for _ in range(30):
        text = query(rng)
        print(text)
        assert Counter(db.execute(text).fetchall()) == Counter(duck.execute(text).fetchall())


@pytest.mark.parametrize(("key", "is_early"), [("mixed", True), ("rising", False), ("p", False)])
def test_files_are_fetched_early_unless_keys_may_skip_some(store, start_gateway, key, is_early):
    rng, count = random.Random(1), 200_000
    mixed = [rng.getrandbits(60) for _ in range(count)]
    for p in range(3):
        store.objects[f"t/p={p}/0"] = parquet(count // 2, mixed=mixed, rising=range(count))
    db = start_gateway(store.section()).connect()
    failing_build = "SELECT 1::int8 / length(pg_sleep(0.5)::text) AS k"
    query = f"SELECT sum(mixed) FROM ({failing_build}) s JOIN t ON k = {key}"
    db.execute(f"EXPLAIN {query}")
    before = store.count("GET")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute(query)
    assert (store.count("GET") > before) == is_early
