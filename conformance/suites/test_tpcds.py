"""TPC-DS's 99 queries give DuckDB's rows, in its order. TPCDS_SCALE=1 tries a larger lake."""

import os

import pytest

from harness import tpcds
from harness.gateway import Gateway


@pytest.fixture(scope="module")
def queries():
    return tpcds.queries()


@pytest.fixture(scope="module")
def duck():
    with tpcds.generator() as db:
        db.execute(f"CALL dsdgen(sf = {float(os.environ.get('TPCDS_SCALE', '0.01'))})")
        db.execute(tpcds.AS_POSTGRES)
        yield db


@pytest.fixture(scope="module")
def gateway(duck, tmp_path_factory):
    lake = tmp_path_factory.mktemp("tpcds")
    for (table,) in duck.execute("SHOW TABLES").fetchall():
        duck.table(table).write_parquet(str(lake / f"{table}.parquet"))
    with Gateway(tmp_path_factory.mktemp("gateway"), command=("serve", str(lake))) as started:
        yield started


def rows_of(db):
    return lambda sql: db.execute(sql).fetchall()


@pytest.mark.parametrize("number", range(1, 100))
def test_query_gives_duckdbs_rows(duck, gateway, queries, number):
    with gateway.connect("files") as db:
        assert tpcds.disagreement(number, queries[number], rows_of(duck), rows_of(db)) is None


@pytest.mark.parametrize(
    ("top", "is_right"),
    [
        ([(1,), (2,), (3,)], True),
        ([(2,), (1,), (4,)], True),
        ([(1,), (3,), (2,)], False),
        ([(1,), (2,), (5,)], False),
        ([(1,), (1,), (3,)], False),
        ([(1,), (2,)], False),
    ],
)
def test_only_rows_that_tie_may_swap_places(duck, top, is_right):
    query = "SELECT n FROM range(1, 7) r(n) ORDER BY (n - 1) // 2 LIMIT 3;"

    def ours(sql):
        return top if sql == query else rows_of(duck)(sql)

    assert (tpcds.disagreement(0, query, rows_of(duck), ours) is None) == is_right
