"""What a write sees, which commits of others it conflicts with, and when it runs again."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from psycopg.pq import DiagnosticField, ExecStatus

from harness.hive_table import HiveTable
from harness.process import wait_for
from harness.writing import CommitProxy, Schema, configuration, outcome

UPSERT = """MERGE INTO t USING (VALUES ({})) s(key) ON id = key
            WHEN MATCHED THEN UPDATE SET v = v + 1
            WHEN NOT MATCHED THEN INSERT VALUES (key, 9, 1)"""
RELOAD = "DELETE FROM t WHERE p = 7; INSERT INTO t VALUES (70, 7, 1)"
IF_ABSENT = "INSERT INTO t SELECT 50, 5, 0 WHERE NOT EXISTS (SELECT FROM t WHERE id = 50)"
OPTIMIZE = "ALTER TABLE t EXECUTE optimize"


def fill(schema, options=""):
    """Ids 0 to 29, in partitions of ten, each of which has a file of even ids and one of odd."""
    schema.create("t", "id int, p int, v int", f"partitioning = ARRAY['p']{options}")
    for first in (0, 1):
        schema.both(f"INSERT INTO t SELECT i, i / 10, 0 FROM generate_series({first}, 29, 2) i")


def race(schema, ours, theirs, begin="BEGIN"):
    """Gives the outcome of our commit, after which the table must be as if theirs ran first."""
    schema.db.execute(f"{begin}; {ours}")
    with schema.connect() as other:
        other.execute(theirs)
    result = outcome(schema.db, "COMMIT")
    if not theirs.startswith(OPTIMIZE):
        schema.oracle.execute(theirs)
    if result == "COMMIT":
        schema.oracle.execute(ours)
    schema.agree("t")
    return result


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (UPSERT.format(40), UPSERT.format(40), "40001"),
        (UPSERT.format(2), "DELETE FROM t WHERE id = 4", "40001"),
        (RELOAD, RELOAD, "40001"),
        (IF_ABSENT, IF_ABSENT, "40001"),
        ("TRUNCATE t", "INSERT INTO t VALUES (40, 4, 0)", "40001"),
        ("DELETE FROM t WHERE p = 1", "INSERT INTO t VALUES (40, 1, 0)", "40001"),
        ("DELETE FROM t WHERE id = 2", "DELETE FROM t WHERE id IN (2, 4)", "40001"),
        ("DELETE FROM t WHERE p = 0", "DELETE FROM t WHERE id = 2", "40001"),
        ("DELETE FROM t WHERE id = 2", OPTIMIZE, "40001"),
        (
            "UPDATE t SET v = (SELECT count(*) FROM t WHERE p = 2) WHERE id = 1",
            "DELETE FROM t WHERE id = 22",
            "40001",
        ),
        ("DELETE FROM t WHERE p = 1", "INSERT INTO t VALUES (40, 4, 0)", "COMMIT"),
        ("DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (40, 0, 0)", "COMMIT"),
        ("DELETE FROM t WHERE id = 2", "DELETE FROM t WHERE id = 4", "COMMIT"),
        ("UPDATE t SET v = 1 WHERE id = 2", "UPDATE t SET v = 2 WHERE id = 4", "COMMIT"),
        ("DELETE FROM t WHERE id = 2", f"{OPTIMIZE} WHERE p = 1", "COMMIT"),
        (UPSERT.format(40), OPTIMIZE, "COMMIT"),
        ("INSERT INTO t VALUES (1, 0, 0)", "UPDATE t SET v = 1 WHERE id = 3", "COMMIT"),
    ],
)
def test_only_what_may_match_the_filter_conflicts(embedded, ours, theirs, expected):
    fill(embedded)
    assert race(embedded, ours, theirs) == expected


def test_a_table_or_a_transaction_chooses_another_level(embedded):
    fill(embedded, ", \"write.delete.isolation-level\" = 'snapshot'")
    db, other = embedded.db, embedded.connect()
    for begin, expected in (("BEGIN", "COMMIT"), ("BEGIN ISOLATION LEVEL SERIALIZABLE", "40001")):
        db.execute(f"{begin}; DELETE FROM t WHERE p = 1")
        other.execute("INSERT INTO t VALUES (40, 1, 0)")
        assert outcome(db, "COMMIT") == expected
        assert embedded.value("SELECT max(id) FROM t WHERE p = 1") == 40
    for statements, expected in (
        ("DELETE FROM t WHERE id = 2", "COMMIT"),
        ("TABLE t; DELETE FROM t WHERE id = 3", "40001"),
        ("DELETE FROM t WHERE id = 3; TABLE t", "40001"),
    ):
        db.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {statements}")
        other.execute("INSERT INTO t VALUES (41, 4, 0)")
        assert outcome(db, "COMMIT") == expected, statements


def test_a_write_sees_what_was_committed_before_it_began(anywhere):
    fill(anywhere)
    db, other = anywhere.db, anywhere.connect()
    for first in ("TABLE t", "INSERT INTO t VALUES (50, 5, 0)", "UPDATE t SET v = 1 WHERE id = 1"):
        db.execute(f"BEGIN; {first}")
        other.execute("INSERT INTO t VALUES (40, 4, 0)")
        assert outcome(db, "DELETE FROM t WHERE p = 4") == "DELETE 1"
        db.execute("COMMIT")
        anywhere.oracle.execute(first)
        anywhere.java_agrees("t")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
    other.execute("UPDATE t SET v = 5 WHERE id = 8")
    assert outcome(db, "UPDATE t SET v = v + 1 WHERE id = 8; COMMIT") == "40001"


def test_a_write_reads_its_sources_afresh(embedded):
    db = embedded.db
    with HiveTable("id bigint") as hive:
        for count, statements in enumerate(
            (
                "CREATE TABLE t AS TABLE {0}",
                "TRUNCATE t; INSERT INTO t TABLE {0}",
                "BEGIN; TABLE {0}; TRUNCATE t; INSERT INTO t TABLE {0}; COMMIT",
                "MERGE INTO t USING {0} s(i) ON id = i WHEN NOT MATCHED THEN INSERT VALUES (i)",
            ),
            start=1,
        ):
            db.execute(f"TABLE {hive.name}")
            hive.add([pa.table({"id": [count]})])
            db.execute(statements.format(hive.name))
            assert embedded.value("SELECT count(*) FROM t") == count


def test_concurrent_statements_all_succeed_and_repeat_no_key(embedded):
    embedded.db.execute(
        "CREATE TABLE t AS SELECT i AS id, 0 AS p, 0 AS v FROM generate_series(0, 3) i"
    )

    def write(writer):
        with embedded.connect() as db:
            db.execute("CREATE TABLE IF NOT EXISTS u (a int)")
            for key in range(40, 44):
                db.execute(UPSERT.format(key))
                db.execute("UPDATE t SET v = v + 1 WHERE id = %s", [writer])
                db.execute(RELOAD)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    expected = [(id, 4) for id in (0, 1, 2, 3, 40, 41, 42, 43)] + [(70, 1)]
    assert embedded.rows("SELECT id, v FROM t ORDER BY id") == expected


@pytest.fixture
def overtaken(lab, start_gateway, oracle, writing_gateway):
    """A filled table, and a way to have another process commit just before our next commit."""
    with CommitProxy(lab.java_uri) as proxy:
        gateway = start_gateway(configuration(lab).replace(lab.java_uri, proxy.uri))
        with (
            Schema(gateway, "java_rest", oracle) as schema,
            schema.connect(writing_gateway) as other,
        ):

            def overtake(theirs):
                def on_commit(forward):
                    other.execute(theirs) if isinstance(theirs, str) else theirs()
                    return forward()

                proxy.on_commit = on_commit

            fill(schema)
            yield schema, overtake


def test_the_client_is_told_the_counts_of_the_try_that_committed(overtaken):
    schema, overtake = overtaken
    db = schema.db
    overtake("INSERT INTO t SELECT i, 7, 0 FROM generate_series(1, 12) i")
    assert [result.statusmessage for result in db.execute(RELOAD).results()] == [
        "DELETE 12",
        "INSERT 0 1",
    ]
    overtake("DELETE FROM t WHERE id = 1")
    assert db.execute("UPDATE t SET v = 1 WHERE id = %s", [1]).rowcount == 0
    overtake("DELETE FROM t WHERE id < 9")
    with db.pipeline():
        cursors = [db.execute("DELETE FROM t WHERE p = %s", [p]) for p in (0, 1)]
    assert [cursor.rowcount for cursor in cursors] == [1, 10]


def test_what_the_client_has_seen_is_not_done_differently(overtaken):
    schema, overtake = overtaken
    db = schema.db
    overtake("UPDATE t SET v = 5 WHERE id = 1")
    assert outcome(db, "UPDATE t SET v = v + 1 WHERE id = 1; SELECT sum(v) FROM t") == "40001"

    def result():
        # A call that blocks would hold up the proxy's thread too.
        wait_for(lambda: wire.consume_input() or not wire.is_busy(), "an answer")
        return wire.get_result()

    wire = db.pgconn
    for theirs, state, rows in (("UPDATE t SET v = 6", None, [(7,)]), ("TRUNCATE t", b"40001", [])):
        overtake(theirs)
        wire.enter_pipeline_mode()
        wire.send_query_params(b"UPDATE t SET v = v + 1 WHERE id = 1", None)
        wire.send_flush_request()
        wire.flush()
        assert (result().command_status, result()) == (b"UPDATE 1", None)
        wire.pipeline_sync()
        assert result().error_field(DiagnosticField.SQLSTATE) == state
        if state:
            assert (result(), result().status) == (None, ExecStatus.PIPELINE_SYNC)
        wire.exit_pipeline_mode()
        assert schema.rows("SELECT v FROM t WHERE id = 1") == rows


def test_equality_deletes_stop_only_the_writes_of_their_rows(overtaken):
    schema, overtake = overtaken

    def upsert(id):
        schema.java("t").upsert(["id", "p"], [{"id": id, "p": id // 10, "v": 99}])
        schema.oracle.execute(f"UPDATE t SET v = 99 WHERE id = {id}")

    overtake(lambda: upsert(2))
    assert schema.execute("optimize")["rewritten_data_files"] == "6"
    assert schema.value('SELECT count(*) FROM "t$files" WHERE content = 2') == 1
    schema.java_agrees("t")
    for id, expected in ((4, "COMMIT"), (5, "40001")):
        schema.db.execute(f"BEGIN; DELETE FROM t WHERE id = {id}")
        schema.java("t").upsert(["id", "p"], deleted=[{"id": 9 if id == 4 else id, "p": 0}])
        assert outcome(schema.db, "COMMIT") == expected
    schema.oracle.execute("DELETE FROM t WHERE id IN (4, 5, 9)")
    schema.java_agrees("t")


def test_optimize_outlasts_deletes_from_its_files(overtaken):
    schema, overtake = overtaken
    overtake("DELETE FROM t WHERE id = 2")
    schema.execute("optimize")
    schema.oracle.execute("DELETE FROM t WHERE id = 2")
    schema.java_agrees("t")
    assert schema.value('SELECT count(*) FROM "t$files"') == 3


def test_statements_after_a_rollback_in_one_pipeline_see_it(embedded):
    db = embedded.db
    db.execute("CREATE TABLE t AS SELECT 1 AS id, 0 AS v")
    first = embedded.value('SELECT snapshot_id FROM "t$snapshots"')
    db.execute("INSERT INTO t VALUES (2, 0)")
    with db.pipeline():
        db.execute("TABLE t")
        db.execute(f"ALTER TABLE t EXECUTE rollback_to_snapshot({first})")
        seen = db.execute("TABLE t")
        db.execute("UPDATE t SET v = 1")
    assert (seen.fetchall(), embedded.rows("TABLE t")) == ([(1, 0)], [(1, 1)])


def test_a_change_of_type_hides_no_conflict(embedded):
    embedded.both("CREATE TABLE t AS SELECT 'a'::char(3) AS c, generate_series(1, 2) AS id")
    ours = "ALTER TABLE t ALTER c TYPE text; UPDATE t SET id = 3 WHERE c = 'a' AND id = 1"
    assert race(embedded, ours, "UPDATE t SET id = 4 WHERE id = 1") == "40001"


@pytest.mark.parametrize(
    "read",
    [
        'TABLE "all".{}.t',
        "DECLARE c CURSOR FOR TABLE t",
        "SELECT v FROM t FOR VERSION AS OF 'main'",
    ],
)
def test_repeatable_read_holds_however_the_table_was_read(embedded, read):
    fill(embedded)
    embedded.db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {read.format(embedded.name)}")
    embedded.connect().execute("UPDATE t SET v = 100 WHERE id = 1")
    assert outcome(embedded.db, "UPDATE t SET v = 2 WHERE id = 1; COMMIT") == "40001"
