"""Transactions, concurrent writers, and commits that go wrong."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import unquote

import psycopg
import pytest

from harness.process import wait_for
from harness.writing import CATALOGS, EMBEDDED, CommitProxy, Schema, configuration, outcome

LOST = "the catalog lost a commit"


@pytest.fixture
def commits(lab):
    with CommitProxy(lab.rest_uri) as started:
        yield started


@pytest.fixture
def proxied(lab, commits, start_gateway, oracle):
    gateway = start_gateway(lab.config().replace(lab.rest_uri, commits.uri))
    with Schema(gateway, "iceberg_rest", oracle) as schema:
        yield schema


def test_a_transaction_alone_sees_its_writes_until_it_commits(anywhere):
    db, other = anywhere.db, anywhere.connect()
    other.execute("SET lakegate.max_staleness = '1h'")
    db.execute("BEGIN; CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    db.execute("INSERT INTO t SELECT a + 1 FROM t; SAVEPOINT s; INSERT INTO t VALUES (100)")
    assert anywhere.value("SELECT sum(a) FROM t") == 103
    assert outcome(db, "INSERT INTO t VALUES (1 / 0)") == "22012"
    db.execute("ROLLBACK TO s")
    assert anywhere.value("SELECT sum(a) FROM t") == 3
    assert outcome(other, "TABLE t") == "42P01"
    db.execute("COMMIT")
    assert other.execute("SELECT sum(a) FROM t").fetchone() == (3,)
    db.execute("INSERT INTO t VALUES (4)")
    assert other.execute("SELECT sum(a) FROM t").fetchone() == (7,)
    assert anywhere.value('SELECT count(*) FROM "t$snapshots"') == 2
    db.execute("BEGIN; DROP TABLE t")
    assert outcome(db, "TABLE t") == "42P01"
    db.execute("ROLLBACK")
    assert outcome(other, "TABLE t") == "SELECT 3"
    db.execute("DROP TABLE t")
    assert outcome(other, "TABLE t") == "42P01"


def test_what_is_not_committed_leaves_nothing(embedded):
    db = embedded.db
    db.execute("CREATE TABLE t WITH (partitioning = ARRAY['a']) AS SELECT 1 AS a")
    with embedded.leaving_no_file():
        db.execute("BEGIN; INSERT INTO t VALUES (2), (3); TABLE t; ROLLBACK")
        db.execute("BEGIN; CREATE TABLE u AS TABLE t; ROLLBACK")
        assert outcome(db, "INSERT INTO t VALUES (2); SELECT 1 / 0") == "22012"
        assert outcome(db, "INSERT INTO t VALUES (2); CREATE TABLE u (a int)") == "0A000"
        db.execute("BEGIN; INSERT INTO t VALUES (2); SAVEPOINT s")
        assert outcome(db, f'TABLE "all".{embedded.name}.t') == "0A000"
        assert outcome(db, "COMMIT") == "ROLLBACK"
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.cursor().executemany("INSERT INTO t VALUES (10 / %s)", [[1], [2], [0]])
        with embedded.connect() as leaver:
            leaver.execute("BEGIN; INSERT INTO t VALUES (2)")
            leaver.close()
    assert embedded.rows("TABLE t") == [(1,)]
    assert outcome(db, "BEGIN READ ONLY; INSERT INTO t VALUES (2)") == "25006"


def test_a_canceled_write_leaves_nothing(embedded):
    endless = """CREATE TABLE t WITH ("write.target-file-size-bytes" = 1)
                 AS SELECT generate_series AS a FROM generate_series(1, 10000000000)"""
    with embedded.leaving_no_file(), ThreadPoolExecutor() as pool:
        running = pool.submit(outcome, embedded.db, endless)
        wait_for(embedded.local_files, "a data file")
        embedded.db.cancel_safe()
        assert running.result() == "57014"
    assert outcome(embedded.db, "TABLE t") == "42P01"


def test_a_commit_is_checked_against_what_came_between(anywhere):
    db, other = anywhere.db, anywhere.connect()
    db.execute("BEGIN; CREATE TABLE t AS SELECT 100 AS a")
    other.execute("CREATE TABLE t AS SELECT 1 AS a")
    assert outcome(db, "COMMIT") == "42P07"

    db.execute("BEGIN; TABLE t")
    other.execute("INSERT INTO t VALUES (2)")
    db.execute("INSERT INTO t VALUES (4)")
    assert anywhere.value("SELECT sum(a) FROM t") == 5
    db.execute("COMMIT")
    assert anywhere.value("SELECT sum(a) FROM t") == 7

    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t SELECT max(a) + 1 FROM t")
    other.execute("INSERT INTO t VALUES (8)")
    assert outcome(db, "COMMIT") == "40001"
    assert anywhere.value("SELECT sum(a) FROM t") == 15

    for statement in ("INSERT INTO t VALUES (16)", "DROP TABLE t"):
        db.execute(f"BEGIN; {statement}")
        other.execute("DROP TABLE t")
        other.execute("CREATE TABLE t (a int)")
        assert outcome(db, "COMMIT") == "40001"
        assert anywhere.rows("TABLE t") == []


@pytest.mark.parametrize("catalog", CATALOGS)
def test_writers_in_two_processes_lose_and_repeat_nothing(
    catalog, lab, commits, start_gateway, oracle
):
    config = configuration(lab).replace(lab.rest_uri, commits.uri)
    first, second = start_gateway(config), start_gateway(config)
    second.stop()
    embedded = second.data_dir / "catalogs/lake"
    embedded.rename(embedded.with_name("unused"))
    embedded.symlink_to(first.data_dir / "catalogs/lake")
    second.start()

    def write(writer):
        with schema.connect(second if writer % 2 else first) as db:
            for step in range(3):
                db.execute("INSERT INTO t VALUES (%s)", [writer * 3 + step])

    with Schema(first, catalog, oracle) as schema, ThreadPoolExecutor(8) as pool:
        schema.db.execute('CREATE TABLE t (a int) WITH ("commit.manifest.min-count-to-merge" = 5)')
        list(pool.map(write, range(8)))
        assert schema.rows("SELECT a FROM t ORDER BY a") == [(a,) for a in range(24)]
        assert schema.value('SELECT count(*) FROM "t$manifests"') <= 5
        assert sorted(schema.pyiceberg("t").scan().to_arrow()["a"].to_pylist()) == list(range(24))
    assert LOST not in first.log() + second.log()


def test_an_unknown_outcome_is_resolved_by_looking(commits, proxied):
    db, delayed = proxied.db, []
    commits.on_commit = lambda forward: forward() and 502
    db.execute("CREATE TABLE t AS SELECT 1 AS a")
    for status, value in ((500, 2), (409, 4)):
        commits.on_commit = lambda forward, status=status: forward() and status
        db.execute("INSERT INTO t VALUES (%s)", [value])
    commits.on_commit = lambda _: 409
    db.execute("INSERT INTO t VALUES (8)")
    commits.on_commit = lambda _: 403
    assert outcome(db, "INSERT INTO t VALUES (1000)") == "42501"

    commits.on_commit = lambda forward: delayed.append(forward) or 504
    assert outcome(db, "INSERT INTO t VALUES (16)") == "08007"
    assert proxied.value("SELECT sum(a) FROM t") == 15
    assert delayed[0]() == 200

    def cancel_then(forward):
        db.cancel_safe()
        return forward()

    commits.on_commit = cancel_then
    assert outcome(db, "INSERT INTO t VALUES (32)") == "INSERT 0 1"
    assert proxied.rows("SELECT a FROM t ORDER BY a") == [(2**n,) for n in range(6)]


def test_an_overwritten_commit_is_made_again_or_reported(commits, proxied, writing_gateway):
    db = proxied.db
    with proxied.connect(writing_gateway) as rival:

        def overwritten(ours, theirs):
            commits.on_commit = lambda _: rival.execute(theirs) and 200
            return outcome(db, ours)

        creation = "CREATE TABLE t AS SELECT {} AS a"
        assert overwritten(creation.format(100), creation.format(1)) == "08007"
        assert overwritten("INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (4)") == "INSERT 0 1"
        assert overwritten("INSERT INTO t VALUES (100)", "COMMENT ON TABLE t IS 'x'") == "08007"
        update = "UPDATE t SET a = {} WHERE a = 4"
        assert overwritten(update.format(100), update.format(8)) == "UPDATE 0"
    assert proxied.rows("SELECT a FROM t ORDER BY a") == [(1,), (2,), (8,)]
    assert proxied.gateway.log().count(LOST) == 2


def test_an_overwritten_commit_keeps_its_files(
    lab, commits, proxy, start_gateway, writing_gateway, oracle
):
    config = lab.config(proxy.endpoint).replace(lab.rest_uri, commits.uri)
    with (
        Schema(start_gateway(config), "iceberg_rest", oracle) as schema,
        schema.connect(writing_gateway) as rival,
    ):

        def uploads_of_a_loser(status):
            proxy.reset()
            commits.on_commit = lambda _: rival.execute("UPDATE t SET a = a + 1") and status
            assert outcome(schema.db, "BEGIN; UPDATE t SET a = 0; COMMIT") == "40001"
            puts = (request["target"] for request in proxy.log() if request["kind"] == "PUT")
            return [io.new_input(f"s3:/{unquote(target)}") for target in puts]

        schema.db.execute("CREATE TABLE t AS SELECT 1 AS a")
        io = schema.pyiceberg("t").io
        overwritten, refused = uploads_of_a_loser(200), uploads_of_a_loser(409)
        wait_for(lambda: not any(file.exists() for file in refused), "the refused files to go")
        assert overwritten and all(file.exists() for file in overwritten)


def test_a_commit_that_is_only_out_of_sight_is_not_made_again(commits, proxied, writing_gateway):
    proxied.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    delayed = []
    commits.on_commit = lambda forward: delayed.append(forward) or 200
    proxied.db.execute("INSERT INTO t VALUES (2)")
    assert delayed[0]() == 200

    def expired_at_once(forward):
        status = forward()
        with proxied.connect(writing_gateway) as other:
            other.execute("INSERT INTO t VALUES (8)")
            other.execute("ALTER TABLE t EXECUTE expire_snapshots('0s')")
        return status

    commits.on_commit = expired_at_once
    proxied.db.execute("INSERT INTO t VALUES (4)")
    assert proxied.rows("SELECT a FROM t ORDER BY a") == [(1,), (2,), (4,), (8,)]
    assert proxied.value('SELECT count(*) FROM "t$snapshots"') == 1


def test_one_process_creates_a_table_once(writing_gateway, oracle):
    with Schema(writing_gateway, "iceberg_rest", oracle) as schema, ThreadPoolExecutor(4) as pool:

        def create(table):
            with schema.connect() as db:
                return outcome(db, f"CREATE TABLE {table} (a int)")

        for n in range(10):
            assert sorted(pool.map(create, [f"t{n}"] * 4)) == ["42P07"] * 3 + ["CREATE TABLE"]


def test_a_killed_server_leaves_whole_commits(start_gateway):
    gateway, chance = start_gateway(EMBEDDED), random.Random(8)
    gateway.connect().execute("CREATE TABLE t (n int, p int) WITH (partitioning = ARRAY['p'])")
    acknowledged, step = set(), 0
    for _ in range(6):
        with suppress(psycopg.OperationalError), gateway.connect() as db:
            killer, began = None, time.monotonic()
            while True:
                step += 1
                db.execute("INSERT INTO t SELECT %s, generate_series(1, 3)", [step])
                acknowledged.add(step)
                if not killer:
                    within = chance.random() * (time.monotonic() - began)
                    killer = threading.Timer(within, gateway.process.kill)
                    killer.start()
        gateway.process.wait()
        gateway.start()
        counts = dict(gateway.connect().execute("SELECT n, count(p) FROM t GROUP BY n").fetchall())
        assert set(counts.values()) == {3} and acknowledged <= counts.keys()


def test_a_server_that_is_killed_at_each_step_of_a_commit(
    lab, commits, proxy, start_gateway, oracle
):
    change = "UPDATE t SET a = a + 10 WHERE a > 1"
    with ThreadPoolExecutor() as pool:
        gateway = start_gateway(lab.config(proxy.endpoint).replace(lab.rest_uri, commits.uri))

        def kill():
            gateway.process.kill()
            gateway.process.wait()
            return 500

        def rows_after(running):
            assert isinstance(running.exception(), psycopg.OperationalError)
            proxy.reset()
            gateway.start()
            schema.db = schema.connect()
            return schema.rows("SELECT a FROM t ORDER BY a")

        with Schema(gateway, "iceberg_rest", oracle) as schema:
            schema.db.execute("CREATE TABLE t AS SELECT generate_series(1, 2) AS a")
            for file in (".parquet", "-deletes.parquet", "-m0.avro", "/snap-"):
                proxy.faults(slowdown=1, kinds=["PUT"], match=file)
                running = pool.submit(schema.db.execute, change)
                wait_for(lambda: proxy.stats()["slowdown"], f"the upload of {file}")
                kill()
                assert rows_after(running) == [(1,), (2,)], file
            commits.on_commit = lambda _: kill()
            assert rows_after(pool.submit(schema.db.execute, change)) == [(1,), (2,)]
            commits.on_commit = lambda forward: forward() and kill()
            assert rows_after(pool.submit(schema.db.execute, change)) == [(1,), (12,)]
