"""Two workers give the rows that one process gives."""

import os
from collections import Counter

import psycopg
import pytest
from test_zoo import REFUSED, SCHEMAS, assert_reads, identifier, names

import compare
from benchmarks import engines, tpch
from harness.activity import last_query
from harness.cluster import Cluster

# The groups of pgdiff that read tables most. CLUSTER_PGDIFF=all tries every group.
GROUPS = {"aggregates", "grafana", "grouping", "queries", "subqueries"}


@pytest.fixture(scope="module")
def cluster(lab, fixture_dir, tmp_path_factory):
    config = f'[catalogs.lake]\ntype = "files"\npath = "{fixture_dir}"\n{lab.config()}'
    with Cluster(tmp_path_factory.mktemp("cluster"), config) as started:
        yield started


@pytest.fixture
def db(cluster):
    with cluster.gateway.connect("lake", options="-c lakegate.result_cache=off") as connection:
        yield connection


@pytest.fixture(autouse=True)
def workers_do_the_work(cluster):
    """A query that fails on workers is run again on the gateway, which would hide the failure."""
    before = cluster.column("finished_tasks")
    logged = len(cluster.gateway.log())
    yield
    cluster.wait_until_idle()
    assert all(map(int.__lt__, before, cluster.column("finished_tasks")))
    assert "running a query again" not in cluster.gateway.log()[logged:]


@pytest.mark.parametrize("catalog", ["iceberg_rest", "hive"])
def test_tpch(cluster, catalog, subtests):
    schema = tpch.seed(os.environ.get("TPCH_SCALE", "0.01"))
    with engines.duck(schema) as duck, cluster.gateway.connect(catalog) as db:
        db.execute(f"SET search_path = {schema}")
        for number, query in tpch.queries().items():
            with subtests.test(str(number)):
                found = db.execute(query).fetchall()
                assert last_query(db)["workers"] == 2
                assert tpch.difference(query, duck.run(query), found) is None


@pytest.mark.parametrize("schema", SCHEMAS)
def test_zoo(lab, db, schema, subtests):
    for name in sorted(set(names(schema)) - set(REFUSED)):
        with subtests.test(name):
            expected = lab.expected(name)
            assert_reads(db, identifier(name), expected)
            db.execute(f"SELECT * FROM {identifier(name)}")
            assert last_query(db)["workers"] == 2 or not expected["rows"]


def test_pgdiff(cluster, oracle, subtests):
    for case in compare.load_cases(None):
        if case.group in GROUPS or os.environ.get("CLUSTER_PGDIFF") == "all":
            with subtests.test(f"{case.group}/{case.name}"):
                found, _ = compare.check(case, oracle, cluster.gateway.dsn("lake"), timeout=60)
                assert found is None


def rows(connection, query):
    try:
        return Counter(connection.execute(query).fetchall())
    except psycopg.DatabaseError as error:
        return f"{error.sqlstate}: {error}"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM sales.orders a, sales.orders b WHERE a.product_id = b.product_id",
        "SELECT count(*) FROM sales.orders, sales.products",
        "SELECT FROM sales.orders WHERE quantity > 2",
        "SELECT count(*) FROM (SELECT FROM sales.orders WHERE id % 2 = 0 LIMIT 70) t",
        "SELECT count(*) FROM (SELECT id FROM sales.orders UNION SELECT 1) t",
        "SELECT count(*), count(o.id) FROM customers c FULL JOIN sales.orders o ON o.id = c.id",
        "SELECT id FROM customers WHERE id NOT IN (SELECT nullif(id, 1005) FROM sales.orders)",
        "SELECT id FROM sales.orders ORDER BY quantity DESC, id LIMIT 5 OFFSET 3",
    ],
)
def test_shapes_that_are_easily_lost(db, oracle_db, query):
    assert rows(db, query) == rows(oracle_db, query)
    assert last_query(db)["workers"] == 2


@pytest.mark.parametrize(
    ("value", "sqlstate"), [("1 / (id - 1005)", "22012"), ("(id % 1 || 'x')::int", "22P02")]
)
def test_errors_keep_their_sqlstate_and_words(db, oracle_db, value, sqlstate):
    query = f"SELECT sum({value}) FROM sales.orders GROUP BY customer_id"
    assert rows(db, query) == rows(oracle_db, query)
    record = last_query(db)
    assert (record["sqlstate"], record["workers"]) == (sqlstate, 2)


def test_the_connections_settings_reach_the_workers(db, oracle_db):
    instant = "TIMESTAMPTZ '2024-03-09 12:00+00' + id % 72 * INTERVAL '1 hour'"
    query = f"SELECT date_trunc('day', {instant})::text, count(*) FROM sales.orders GROUP BY 1"
    for settings in ("SET TimeZone = 'America/New_York'", "SET DateStyle = German"):
        for connection in (db, oracle_db):
            connection.execute(settings)
        assert rows(db, query) == rows(oracle_db, query)
        db.execute("RESET DateStyle")
        assert last_query(db)["workers"] == 2


def test_parameters_and_the_clock_are_the_gateways(db):
    query = "SELECT DISTINCT now() + (id - id) * %s::interval = now() FROM sales.orders"
    assert db.execute(query, ["1 day"]).fetchall() == [(True,)]
    assert last_query(db)["workers"] == 2
