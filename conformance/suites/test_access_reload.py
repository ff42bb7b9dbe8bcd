"""SIGHUP: a good file holds from the next statement, and a bad one changes nothing."""

from contextlib import closing

import pytest
from psycopg import OperationalError, errors

from harness.access import RELOADED, answer, log_in, reload, user
from harness.certificates import verifier
from harness.gateway import Gateway
from harness.process import wait_for

DENIED = "42501"
CATALOGS = """
catalogs.lake.type = "embedded"
catalogs.other.type = "embedded"
catalogs.pair = { type = "union", of = ["lake", "other"] }
"""
ROOT = user("root", read=["*"], write=["*"], admin=True)
ANN = user("ann", read=["lake.*"], write=["lake.*"])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("reload"), CATALOGS + ROOT) as started:
        with log_in(started, "root") as root:
            root.execute("CREATE TABLE t AS SELECT 1 AS n")
        yield started


@pytest.fixture
def gateway(shared):
    assert reload(shared, CATALOGS + ROOT + ANN) == RELOADED
    return shared


@pytest.fixture
def ann(gateway):
    with closing(log_in(gateway, "ann")) as connection:
        yield connection


def grant(gateway, **grants):
    assert reload(gateway, CATALOGS + ROOT + user("ann", **grants)) == RELOADED


def test_prepared_statements_and_cached_results_end_with_their_grant(gateway, ann):
    def by_protocol():
        return ann.execute("SELECT sum(n) FROM t WHERE n = %s", [1], prepare=True).fetchall()

    ann.execute("PREPARE p AS SELECT sum(n) FROM t")
    for _ in range(2):
        assert by_protocol() == answer(ann, "EXECUTE p") == [(1,)]
    grant(gateway)
    assert answer(ann, "EXECUTE p") == answer(ann, "EXPLAIN EXECUTE p") == DENIED
    with pytest.raises(errors.InsufficientPrivilege):
        by_protocol()
    grant(gateway, read=["lake.public.t"])
    assert by_protocol() == answer(ann, "EXECUTE p") == [(1,)]


@pytest.mark.parametrize("table", ["lake.public.t", "pair.public.t", 'pair.public."t$files"'])
def test_a_version_that_a_transaction_holds_ends_with_its_grant(gateway, ann, table):
    query = f"SELECT count(*) FROM {table}"
    ann.execute("BEGIN")
    assert answer(ann, query) == [(1,)]
    grant(gateway, read=["lake.public.t"])
    assert answer(ann, query) == [(1,)]
    grant(gateway, read=["other.*"])
    assert answer(ann, query) == DENIED


def test_a_transaction_writes_no_more_once_its_grant_has_gone(gateway, ann):
    ann.execute("BEGIN; INSERT INTO t VALUES (2)")
    grant(gateway, read=["lake.*"])
    assert answer(ann, "INSERT INTO t VALUES (3)") == DENIED


@pytest.mark.parametrize("write", ["INSERT INTO t VALUES (2)", "DROP TABLE t", "CREATE SCHEMA s"])
def test_nor_does_it_commit(gateway, ann, write):
    ann.execute(f"BEGIN; {write}")
    grant(gateway, read=["lake.*"])
    assert answer(ann, "COMMIT") == DENIED
    assert answer(ann, "TABLE t") == [(1,)]


def test_a_group_shows_a_user_no_other_name(gateway, ann):
    group = '[resource_groups.g]\nusers = ["ann", "root"]\n'
    assert reload(gateway, CATALOGS + ROOT + ANN + group) == RELOADED
    query = "SELECT users FROM system.resource_groups WHERE name = 'g'"
    assert answer(ann, query) == [(["ann"],)]
    with log_in(gateway, "root") as root:
        assert answer(root, query) == [(["ann", "root"],)]


def test_a_new_password_holds_for_new_connections(gateway, ann):
    grant(gateway, password=verifier("new"), read=["*"])
    with pytest.raises(OperationalError, match="password authentication failed"):
        log_in(gateway, "ann")
    log_in(gateway, "ann", password="new").close()
    assert answer(ann, "TABLE t") == [(1,)]


def test_a_user_who_is_removed_is_disconnected(gateway, ann):
    with log_in(gateway, "root") as root:
        assert reload(gateway, CATALOGS + ROOT) == RELOADED
        connected = "SELECT DISTINCT usename FROM pg_stat_activity"
        wait_for(lambda: answer(root, connected) == [("root",)], "her connection to end")
    with pytest.raises(OperationalError):
        ann.execute("SELECT 1")
    with pytest.raises(OperationalError, match="password authentication failed"):
        log_in(gateway, "ann")


def test_the_first_users_end_the_connections_that_proved_no_name(start_gateway):
    gateway = start_gateway(CATALOGS)
    with gateway.connect(user="root") as pretender:
        assert reload(gateway) == RELOADED
        assert answer(pretender, "SELECT 1") == [(1,)]
        assert reload(gateway, CATALOGS + ROOT) == RELOADED
        with pytest.raises(OperationalError):
            pretender.execute("SELECT 1")


def test_catalogs_groups_and_roots_are_replaced(gateway, tmp_path):
    (tmp_path / "n.csv").write_text("n\n5\n")
    more = f"""
        table_roots = ["{tmp_path}"]
        catalogs.files = {{ type = "files", path = "{tmp_path}" }}
        resource_groups.roots.users = ["root"]
    """
    group = "SELECT resource_group FROM system.queries ORDER BY query_id DESC LIMIT 1"
    create = f"CREATE TABLE placed (n int) WITH (location = '{tmp_path}/placed')"
    with log_in(gateway, "root") as root:
        loaded = answer(root, "SELECT pg_conf_load_time()")
        assert answer(root, create) == DENIED
        assert reload(gateway, more + CATALOGS + ROOT) == RELOADED
        assert answer(root, "SELECT pg_conf_load_time()") > loaded
        assert answer(root, "TABLE files.public.n") == [(5,)]
        assert answer(root, group) == [("roots",)]
        assert answer(root, create) == "CREATE TABLE"
        root.execute("DROP TABLE placed")
        assert reload(gateway, CATALOGS + ROOT) == RELOADED
        assert answer(root, "TABLE files.public.n") == "3D000"
        assert answer(root, group) != [("roots",)]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("", "no [users]"),
        (CATALOGS, "no [users]"),
        ("[users.root", "line 2"),
        (ROOT + "raed = []", "unknown key `raed`"),
        ("[users.ann]\nread = []", "missing key `password`"),
        (user("ann", password="plain"), "hash-password"),
        (user("ann", password="${LAKEGATE_TEST_UNSET}"), "LAKEGATE_TEST_UNSET"),
        (user("ann", read=["lake.t"]), "catalog.schema.table"),
        ('table_roots = ["relative"]\n' + ROOT, "absolute path"),
        ('catalogs.u = { type = "union", of = ["gone"] }\n' + ROOT, 'no catalog "gone"'),
        ('tls = { certificate = "/missing", key = "/missing" }\n' + ROOT, "for TLS"),
        ('cluster = { secret = "s", workers = ["0.0.0.0:1"] }\n' + ROOT, "without TLS"),
    ],
    # A verifier differs each time, and parallel workers must agree on the names of tests.
    ids=lambda value: "" if "SCRAM" in value or "\n" in value else value,
)
def test_a_bad_file_leaves_the_old_one_in_force(gateway, ann, config, complaint):
    state = "SELECT pg_conf_load_time(), count(*) FROM system.resource_groups"
    before = answer(ann, state)
    verdict = reload(gateway, f'resource_groups.new.users = ["ann"]\n{config}')
    assert verdict.startswith("kept the old configuration")
    assert complaint in verdict
    assert answer(ann, state) == before
    with log_in(gateway, "ann") as new:
        assert answer(ann, "TABLE t") == answer(new, "TABLE pair.public.t") == [(1,)]
