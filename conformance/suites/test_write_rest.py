"""Changes to a REST catalog, behind a front that plays the habits of other catalogs and proxies."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness.fronts import RestFront
from harness.iceberg.rest import failure
from harness.listing import files_under
from harness.process import wait_for
from harness.writing import Schema, configuration, outcome

ROW = pa.table({"a": pa.array([8], pa.int32())})


@pytest.fixture
def front(lab):
    with RestFront(lab.java_uri) as started:
        yield started


@pytest.fixture
def rest(lab, front, start_gateway, oracle):
    gateway = start_gateway(configuration(lab).replace(lab.java_uri, front.uri))
    with Schema(gateway, "java_rest", oracle) as schema:
        yield schema
        front.intercept = lambda _: None


def tables(schema):
    """As other programs list them."""
    return sorted(name[-1] for name in schema.pyiceberg_catalog().list_tables(schema.name))


def before_commit(front, action):
    """Has `action` come between the last look at a table and its next commit."""

    def intercept(call):
        if "updates" in call.json:
            front.intercept = lambda _: None
            action()

    front.intercept = intercept


def without_staging(call):
    return failure(400, "Stage create is not supported") if call.json.get("stage-create") else None


def ignoring_staging(call):
    call.body = call.body.replace(b'"stage-create":true', b'"stage-create":false')


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_change_follows_only_a_redirect_that_keeps_its_method(lab, front, rest, status):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    front.intercept = lambda call: (status, b"", {"Location": lab.java_uri + call.path})
    refusal = {301: "58030", 302: "08007", 303: "08007"}.get(status)
    assert outcome(rest.db, "INSERT INTO t VALUES (2)") == (refusal or "INSERT 0 1")
    assert rest.value("SELECT sum(a) FROM t") == (1 if refusal else 3)
    assert outcome(rest.db, "DROP TABLE t") == (refusal or "DROP TABLE")
    if refusal:
        assert rest.java("t").rows() == [(1,)]
    else:
        assert tables(rest) == []


def test_a_success_that_does_not_show_is_not_believed(front, rest):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")

    def as_a_get(call):
        call.method, call.body = "GET", b""

    front.intercept = as_a_get
    for statement in (
        "INSERT INTO t VALUES (2)",
        "ALTER TABLE t ADD COLUMN b int",
        "DROP TABLE t",
        f"CREATE SCHEMA {rest.name}_other",
    ):
        assert outcome(rest.db, statement) == "08007", statement
    assert rest.java("t").rows() == [(1,)]

    front.intercept = lambda call: None if call.method == "GET" else (call.forward()[0], b"")
    rest.db.execute("INSERT INTO t VALUES (2)")
    rest.db.execute(f"CREATE SCHEMA {rest.name}_other")
    rest.db.execute(f"DROP SCHEMA {rest.name}_other")
    assert rest.value("SELECT sum(a) FROM t") == 3


@pytest.mark.parametrize("is_one_transaction", [False, True])
def test_a_table_goes_back_to_earlier_definitions(anywhere, is_one_transaction):
    anywhere.db.execute("CREATE TABLE t WITH (sorted_by = 'a') AS SELECT 1 AS a, 2 AS b, 3 AS c")
    steps = [
        "DROP COLUMN c",
        "RENAME COLUMN a TO x",
        "RENAME COLUMN x TO a",
        "ADD COLUMN d int",
        "DROP COLUMN d",
        "SET (partitioning = 'a')",
        "RESET (partitioning)",
        "SET (partitioning = 'b')",
        "SET (partitioning = 'a')",
        "SET (sorted_by = 'b')",
        "RESET (sorted_by)",
        "SET (sorted_by = 'a')",
    ]
    statements = [*(f"ALTER TABLE t {step}" for step in steps), "INSERT INTO t VALUES (4, 5)"]
    for statement in ["; ".join(statements)] if is_one_transaction else statements:
        anywhere.db.execute(statement)
    table = anywhere.pyiceberg("t")
    assert [field.name for field in table.schema().fields] == ["a", "b"]
    assert [it.source_id for it in (*table.spec().fields, *table.sort_order().fields)] == [1, 1]
    assert table.metadata.last_column_id == 4
    assert sorted(anywhere.java("t").rows()) == [(1, 2), (4, 5)]


def test_a_tag_that_moves_to_an_expiring_snapshot_keeps_it(front, rest):
    rest.db.execute('CREATE TABLE t (a int) WITH ("history.expire.max-snapshot-age-ms" = 1)')
    for value in range(4):
        rest.db.execute(f"TRUNCATE t; INSERT INTO t VALUES ({value})")
    first, *_, last = (snapshot.snapshot_id for snapshot in rest.pyiceberg("t").snapshots())

    def tag(snapshot):
        rest.pyiceberg("t").manage_snapshots().create_tag(snapshot, "kept").commit()

    tag(last)
    before_commit(front, lambda: tag(first))
    outcome(rest.db, "ALTER TABLE t EXECUTE expire_snapshots('1ms')")
    rest.execute("expire_snapshots('1ms')")
    assert [it.snapshot_id for it in rest.pyiceberg("t").snapshots()] == [first, last]
    assert rest.java("t").rows(snapshot=first) == [(0,)]


def test_a_commit_to_another_branch_is_a_conflict(front, rest):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    before_commit(front, lambda: rest.pyiceberg("t").append(ROW, branch="audit"))
    rest.db.execute("INSERT INTO t VALUES (2)")
    assert sorted(rest.java("t").rows()) == [(1,), (2,)]
    assert [it.sequence_number for it in rest.pyiceberg("t").snapshots()] == [1, 2, 3]


@pytest.mark.parametrize("habit", [without_staging, ignoring_staging])
def test_a_catalog_that_stages_no_table(front, rest, habit):
    front.intercept, db = habit, rest.db
    db.execute("CREATE TABLE empty (a int)")
    with rest.connect() as other:
        db.execute("BEGIN; CREATE TABLE t WITH (partitioning = 'a') AS SELECT 1 AS a")
        location = rest.pyiceberg("t").location()
        assert outcome(other, "TABLE t") == outcome(other, "DROP TABLE t") == "42P01"
        db.execute("ROLLBACK")
    wait_for(lambda: tables(rest) == ["empty"] and not files_under(location), "the table to go")

    failing = "CREATE TABLE t AS SELECT 1 / (i - 2) a FROM generate_series(1, 2) i"
    for _ in range(3):
        assert outcome(db, failing) == "22012"
    front.intercept = lambda call: failure(403, "no") if "updates" in call.json else habit(call)
    assert outcome(db, "CREATE TABLE t AS SELECT 1 AS a") == "42501"
    front.intercept = habit
    db.execute("CREATE TABLE t AS SELECT 2 AS a; ALTER TABLE t ADD COLUMN b int")
    assert (tables(rest), rest.java("t").rows()) == (["empty", "t"], [(2, None)])


def test_an_unstaged_table_goes_with_a_canceled_statement_unless_others_filled_it(front, rest):
    front.intercept = without_staging
    rest.db.execute("BEGIN; CREATE TABLE filled AS SELECT 1 AS a")
    rest.pyiceberg("filled").append(ROW)
    assert outcome(rest.db, "COMMIT") == "42P07"

    with ThreadPoolExecutor() as pool:

        def cancel_then_create(call):
            if call.json.get("stage-create") is False:
                rest.db.cancel_safe()
                wait_for(lambda: creation.done(), "the cancellation")
            return without_staging(call)

        front.intercept = cancel_then_create
        creation = pool.submit(outcome, rest.db, "CREATE TABLE t (a int)")
        assert creation.result() == "57014"
    wait_for(lambda: any(call.method == "DELETE" for call in front.calls), "the drop")
    wait_for(lambda: tables(rest) == ["filled"], "the table to go")
    assert rest.rows("TABLE filled") == [(8,)]


@pytest.mark.parametrize(("status", "are_files_left"), [(400, False), (403, True)])
def test_a_refused_purge(front, rest, status, are_files_left):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    location, notices = rest.pyiceberg("t").location(), rest.notices()
    front.intercept = lambda call: failure(status, "no") if "Requested=true" in call.path else None
    rest.db.execute("DROP TABLE t")
    assert tables(rest) == []
    assert bool(files_under(location)) == bool(notices) == are_files_left


def test_a_catalog_that_drops_only_by_purging(front, rest):
    refusal = failure(400, "only supports dropping tables with purge enabled")
    front.intercept = lambda call: refusal if "=false" in call.path else without_staging(call)
    rest.db.execute("BEGIN; CREATE TABLE t AS SELECT 1 AS a; ROLLBACK")
    rest.db.execute('CREATE TABLE t WITH ("gc.enabled" = false) AS SELECT 2 AS a')
    assert outcome(rest.db, "DROP TABLE t") == "58030"
    assert rest.rows("TABLE t") == [(2,)]
    rest.db.execute('ALTER TABLE t RESET ("gc.enabled")')
    rest.db.execute("DROP TABLE t")
    assert tables(rest) == []


def test_a_catalog_that_fails_for_a_while_has_no_broken_table(front, rest):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    for status, state in ((500, "58030"), (403, "42501")):
        reply = failure(status, "the store is busy")
        front.intercept = lambda call, reply=reply: reply if call.path.endswith("/t") else None
        assert outcome(rest.db, "DROP TABLE t") == state
    assert rest.java("t").rows() == [(1,)]


@pytest.mark.parametrize("kind", ["NotFoundException", "RuntimeIOException"])
def test_a_table_that_its_catalog_cannot_read_is_dropped(front, rest, kind):
    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    table, notices = rest.pyiceberg("t"), rest.notices()
    # Java itself takes a minute and a half to say so.
    error = {"error": {"type": kind, "message": f"Failed to read file: {table.metadata_location}"}}

    def unreadable(call):
        is_load = call.method == "GET" and call.path.endswith("/t")
        return (500, error) if is_load and tables(rest) else None

    front.intercept = unreadable
    if kind == "RuntimeIOException":
        assert outcome(rest.db, "DROP TABLE t") == "58030"
    table.io.delete(table.metadata_location)
    rest.db.execute("DROP TABLE t")
    assert (tables(rest), len(notices)) == ([], 1)
    assert files_under(table.location())


def test_a_table_that_only_its_catalog_can_parse_is_dropped(front, rest):
    def with_a_newer_type(call):
        status, body = call.forward()
        if status == 200 and call.path.endswith("/t"):
            body = json.loads(body)
            body["metadata"]["schemas"][0]["fields"][0]["type"] = "geography(srid:4326)"
        return status, body

    rest.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    location, front.intercept = rest.pyiceberg("t").location(), with_a_newer_type
    rest.db.execute("DROP TABLE t")
    assert (tables(rest), files_under(location)) == ([], [])
