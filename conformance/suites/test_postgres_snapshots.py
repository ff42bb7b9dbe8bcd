"""How queries share a source's connections and snapshots, with and without PgBouncer between."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.gateway import Gateway
from harness.pgbouncer import PgBouncer
from harness.postgres import Postgres, remote_sql, texts
from harness.process import wait_for

SCHEMA = """
CREATE TABLE small AS SELECT i AS id, 'n' || i AS name FROM generate_series(1, 20) i;
CREATE TABLE large AS
    SELECT i AS id, i % 2 AS parity, repeat('x', 8000) AS pad FROM generate_series(1, 2000) i;
CREATE VIEW endless AS SELECT generate_series(1, 1e15::int8) AS n;
CREATE VIEW asleep AS SELECT pg_sleep(600)::text AS woke;
CREATE VIEW failing AS SELECT 1 / (300 - i) AS n FROM generate_series(1, 400) i;
CREATE VIEW moment AS SELECT now() AS began;
CREATE VIEW cursors AS SELECT name FROM pg_cursors WHERE name <> '';
CREATE TYPE mood AS ENUM ('sad');
"""
CORRELATED = """(SELECT upper(name) FROM small s WHERE s.id > {0} % 2
    ORDER BY s.id LIMIT 1 OFFSET {0} % 2)"""
CLIENTS = 6


@pytest.fixture(scope="module")
def source():
    with Postgres() as server:
        server.run(SCHEMA)
        yield server


@pytest.fixture(scope="module")
def gateway(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with PgBouncer(source, folder, connections=2) as pooler:
        narrow = source.section("narrow", more='max_connections = 1\npool_timeout = "30s"')
        with Gateway(folder, narrow + pooler.section("pooled")) as started:
            yield started


@pytest.fixture(params=["narrow", "pooled"])
def catalog(request):
    return request.param


@pytest.fixture
def direct(source):
    with source.connect() as connection:
        yield connection


@pytest.fixture
def crm(gateway, catalog, direct):
    """A connection that must leave nothing open at the source, even while it stays."""
    with gateway.connect(catalog) as connection:
        yield connection
        wait_until_idle(direct)


def wait_until_idle(direct):
    busy = """SELECT 1 FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()"""
    wait_for(lambda: not texts(direct, busy), "the source to be idle", 15)


def at_once(gateway, catalog, work):
    def client(number):
        with gateway.connect(catalog) as connection:
            return work(connection, number)

    with ThreadPoolExecutor(CLIENTS) as threads:
        return list(threads.map(client, range(1, CLIENTS + 1)))


def test_each_client_of_a_pooler_gets_its_own_rows(gateway):
    def work(connection, number):
        sql = f"SELECT name FROM small WHERE id = {number}"
        return {row for _ in range(20) for row in texts(connection, sql)}

    assert at_once(gateway, "pooled", work) == [{(f"n{n + 1}",)} for n in range(CLIENTS)]


def test_correlated_subqueries_need_no_second_connection(gateway, catalog, direct):
    sql = f"SELECT count(pad), max({CORRELATED.format('l.parity')}) FROM large l"
    answers = at_once(gateway, catalog, lambda connection, _: texts(connection, sql))
    assert answers == [[("2000", "N3")]] * CLIENTS
    wait_until_idle(direct)


def test_transactions_need_no_second_connection(gateway, catalog):
    def work(connection, number):
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        connection.execute("DECLARE c CURSOR FOR SELECT n FROM endless; FETCH c")
        sql = f"SELECT name FROM small JOIN large USING (id) WHERE id = {number}"
        return texts(connection, sql) + texts(connection, "FETCH c")

    assert at_once(gateway, catalog, work) == [[(f"n{n + 1}",), ("2",)] for n in range(CLIENTS)]


def test_a_limit_ends_an_endless_scan_beside_a_subquery(crm):
    sql = f"SELECT n FROM endless e WHERE {CORRELATED.format('e.n')} = 'N3' LIMIT 2"
    assert [int(n) % 2 for (n,) in texts(crm, sql)] == [1, 1]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT began FROM moment UNION SELECT began FROM moment",
        """SELECT DISTINCT (SELECT began FROM moment LIMIT n) FROM generate_series(1, 3) n""",
        """WITH RECURSIVE r(n, t) AS (SELECT 1, NULL::timestamptz
            UNION ALL SELECT n + 1, began FROM r, moment WHERE n < 4)
            SELECT DISTINCT t FROM r WHERE n > 1""",
    ],
)
def test_a_statement_reads_in_one_transaction(crm, sql):
    assert len(texts(crm, sql)) == 1


@pytest.mark.parametrize(
    ("level", "seen"), [("READ COMMITTED", "1"), ("REPEATABLE READ", "0"), ("SERIALIZABLE", "0")]
)
def test_the_isolation_level_holds_at_the_source(crm, direct, level, seen):
    direct.execute("DROP TABLE IF EXISTS debit, credit")
    direct.execute("CREATE TABLE debit (n int); CREATE TABLE credit (n int)")

    def count(table):
        sql = f"SELECT count(*)::text FROM {table} WHERE now() IS NOT NULL"
        return crm.execute(sql, prepare=True).fetchone()[0]

    crm.execute(f"BEGIN ISOLATION LEVEL {level}")
    assert count("debit") == "0"
    direct.execute("INSERT INTO debit VALUES (1); INSERT INTO credit VALUES (1)")
    assert (count("debit"), count("credit")) == (seen, seen)
    crm.execute("SELECT 1", prepare=True)
    crm.execute("COMMIT")
    wait_until_idle(direct)
    assert (count("debit"), count("credit")) == ("1", "1")


@pytest.mark.parametrize(("view", "state"), [("failing", "22012"), ("asleep", "57014")])
def test_a_snapshot_outlasts_a_failed_statement(crm, view, state):
    crm.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    began = texts(crm, "SELECT began FROM moment")
    crm.execute("DECLARE c CURSOR FOR SELECT n FROM endless; FETCH c")
    crm.execute("SAVEPOINT s; SET statement_timeout = 1000")
    with pytest.raises(psycopg.Error) as failure:
        crm.execute(f"SELECT * FROM {view}")
    assert failure.value.sqlstate == state
    crm.execute("ROLLBACK TO s")
    assert texts(crm, "SELECT began FROM moment") == began
    crm.execute("MOVE 29998 c")
    assert texts(crm, "FETCH c") == [("30000",)]
    crm.execute("CLOSE c")
    wait_for(lambda: len(texts(crm, "SELECT name FROM cursors")) == 1, "cursors to close", 15)
    crm.execute("COMMIT")


def test_a_lost_snapshot_is_not_replaced(crm, direct):
    crm.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM small; SAVEPOINT s")
    direct.execute("""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
        WHERE xact_start IS NOT NULL AND backend_type = 'client backend'
        AND pid <> pg_backend_pid()""")
    for _ in range(2):
        with pytest.raises(psycopg.errors.IoError):
            crm.execute("SELECT * FROM small")
        crm.execute("ROLLBACK TO s")
    crm.execute("ROLLBACK")
    assert len(texts(crm, "SELECT * FROM small")) == 20


def test_a_held_cursor_keeps_its_snapshot(crm):
    crm.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    began = texts(crm, "SELECT began FROM moment")
    crm.execute("DECLARE c CURSOR WITH HOLD FOR SELECT began FROM moment; COMMIT")
    assert texts(crm, "FETCH ALL c") == began
    crm.execute("CLOSE c")


@pytest.mark.parametrize("sql", ["TABLE asleep", "TABLE asleep UNION ALL TABLE asleep"])
def test_a_timeout_reaches_the_source(crm, sql):
    assert remote_sql(crm, sql)
    crm.execute("SET statement_timeout = 500")
    with pytest.raises(psycopg.errors.QueryCanceled):
        crm.execute(sql)


@pytest.mark.parametrize("sql", ["TABLE changing", "TABLE changing UNION ALL TABLE changing"])
def test_a_change_to_a_type_of_the_sources_own_is_noticed(crm, direct, sql):
    direct.execute("DROP TABLE IF EXISTS changing")
    direct.execute("CREATE TABLE changing AS SELECT 'sad' AS v FROM large, small")
    crm.execute("BEGIN; SELECT count(*) FROM changing")
    direct.execute("ALTER TABLE changing ALTER v TYPE mood USING v::mood")
    with pytest.raises(psycopg.errors.SerializationFailure, match="changed type"):
        crm.execute(sql)
    crm.execute("ROLLBACK")
