"""The privilege functions tell where a user may create."""

import pytest

from harness.access import answer, log_in, user
from harness.gateway import Gateway
from harness.parquet import parquet

USERS = {
    "root": {"read": ["*"], "write": ["*"]},
    "reader": {"read": ["*"]},
    "writer": {"read": ["*"], "write": ["lake.own.new_*"]},
    "owner": {"read": ["*"], "write": ["lake.new_*.*"]},
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("privileges")
    (folder / "files/sales/orders").mkdir(parents=True)
    (folder / "files/sales/orders/0.parquet").write_bytes(parquet(id=[1]))
    config = f"""
        catalogs.lake.type = "embedded"
        catalogs.files = {{ type = "files", path = "{folder}/files" }}
        catalogs.both = {{ type = "union", of = ["lake", "files"] }}
    """
    config += "".join(user(name, **keys) for name, keys in USERS.items())
    with Gateway(folder, config) as started:
        with log_in(started, "root", "lake") as root:
            root.execute("CREATE SCHEMA own")
            root.execute("CREATE SCHEMA sales")
        yield started


@pytest.mark.parametrize(
    ("name", "database", "schema", "may_create"),
    [
        ("root", "lake", "sales", True),
        ("root", "lake", "pg_catalog", False),
        ("root", "files", "sales", False),
        ("root", "both", "sales", False),
        ("reader", "lake", "own", False),
        ("writer", "lake", "own", True),
        ("writer", "lake", "sales", False),
    ],
)
def test_create_is_reported_where_it_succeeds(gateway, name, database, schema, may_create):
    query = f"""SELECT has_schema_privilege('{schema}', 'USAGE'),
                       has_schema_privilege('{schema}', 'CREATE'),
                       has_schema_privilege('{schema}'::regnamespace::oid, 'CREATE')"""
    with log_in(gateway, name, database) as db:
        assert answer(db, query) == [(True, may_create, may_create)]
        created = answer(db, f"CREATE TABLE {schema}.new_{name} (n int)")
        assert (created == "CREATE TABLE") == may_create


@pytest.mark.parametrize(
    ("name", "database", "may_create"),
    [
        ("root", "lake", True),
        ("root", "files", False),
        ("root", "both", False),
        ("reader", "lake", False),
        ("writer", "lake", False),
        ("owner", "lake", True),
    ],
)
def test_create_is_reported_where_a_schema_can_be_made(gateway, name, database, may_create):
    query = f"""SELECT has_database_privilege('{database}', 'CONNECT'),
                       has_database_privilege('{database}', 'CREATE'),
                       has_database_privilege(oid, 'CREATE')
                FROM pg_database WHERE datname = '{database}'"""
    with log_in(gateway, name, "lake") as db:
        assert answer(db, query) == [(True, may_create, may_create)]
        created = answer(db, f"CREATE SCHEMA {database}.new_{name}")
        assert (created == "CREATE SCHEMA") == may_create
