"""A folder that a statement names leads neither into nor around another table."""

import pytest

from harness.history import put
from harness.hive_table import HiveTable
from harness.writing import EMBEDDED, Schema, outcome

PROPERTIES = ["write.data.path", "write.metadata.path", "write.folder-storage.path"]
HASHED = '"write.object-storage.enabled" = true'


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def db(start_gateway, root):
    db = start_gateway(f'table_roots = ["{root}"]\n{EMBEDDED}').connect()
    db.execute("CREATE TABLE mine (a int)")
    return db


def outcomes(db, place):
    """Of each way to give a table a folder."""
    create = "CREATE TABLE new WITH (\"{}\" = '{}') AS SELECT 1 AS a"
    statements = [create.format(name, place) for name in ["location", *PROPERTIES]]
    statements += [f"ALTER TABLE mine SET (\"{name}\" = '{place}')" for name in PROPERTIES]
    return {outcome(db, statement) for statement in statements}


def test_a_folder_in_or_around_a_table_of_any_format_is_refused(db, root):
    db.execute(f"CREATE TABLE theirs WITH (location = '{root}/a/iceberg') AS SELECT 1 AS a")
    for name in ("delta/_delta_log/0.json", "plain/0.parquet", "hive/day=1/000000_0"):
        put(root / "a" / name)
    (root / "link").symlink_to(root / "a/iceberg/data")
    places = ["", "iceberg", "iceberg/data", "iceberg/x/y", "delta/x", "plain", "plain/x"]
    for place in [*places, "hive/day=2", "hive/day=1/x"]:
        assert outcomes(db, f"{root}/a/{place}") == {"55000"}, place
    assert outcomes(db, f"{root}/link/x") == {"55000"}
    db.execute(f"CREATE TABLE beside (a int) WITH (location = 'file://{root}/a/iceberg2')")


def test_no_link_or_spelling_leaves_the_roots(db, root, tmp_path):
    root.mkdir()
    (tmp_path / "outside").mkdir()
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "dangling").symlink_to(tmp_path / "absent")
    for place in (f"{root}/link/t", f"{root}/dangling", f"{root}/%2E%2E/t", f"file:/{root}/t"):
        assert outcomes(db, place) == {"42501"}, place
    (root / "trap").mkdir()
    (root / "trap/data").symlink_to(tmp_path / "outside")
    assert outcomes(db, root / "trap") == {"55000"}


def test_tables_share_a_data_path_only_with_hashed_prefixes(db, root):
    path = f"\"write.data.path\" = '{root}/shared'"
    for table in "tu":
        db.execute(f"CREATE TABLE {table} WITH ({path}, {HASHED}) AS SELECT 1 AS a")
    assert outcomes(db, root / "shared") == {"55000"}
    db.execute(f"ALTER TABLE mine SET ({path}, {HASHED})")
    db.execute("DROP TABLE t")
    assert db.execute("TABLE u").fetchall() == [(1,)]


def test_a_table_may_return_to_its_own_folders(db, root):
    db.execute(f"CREATE TABLE t WITH (location = '{root}/t') AS SELECT 1 AS a")
    for place in ("t/data/more", "elsewhere", "t/data", "elsewhere"):
        db.execute(f"ALTER TABLE t SET (\"write.data.path\" = '{root}/{place}')")
        db.execute("INSERT INTO t VALUES (1)")
    assert db.execute("SELECT sum(a) FROM t").fetchall() == [(5,)]


def test_a_folder_that_cannot_be_listed_is_refused(lab, proxy, start_gateway, oracle):
    with Schema(start_gateway(lab.config(proxy.endpoint)), "hive", oracle) as schema:
        create = f"CREATE TABLE t (a int) WITH (location = 's3://lake/{schema.name}/t')"
        proxy.faults(slowdown=1, kinds=["LIST"])
        assert outcome(schema.db, create) == "58030"
        proxy.reset()
        assert outcome(schema.db, create) == "CREATE TABLE"


def test_a_folder_that_only_its_catalog_shows_to_be_a_tables_is_refused(start_gateway, root):
    put(root / "files/prices/list.csv", "a\n1\n")
    files = f'[catalogs.files]\ntype = "files"\npath = "{root}/files"\n'
    db = start_gateway(EMBEDDED + files).connect()
    db.execute("CREATE TABLE mine (a int)")
    create = f"CREATE TABLE IF NOT EXISTS empty (a int) WITH (\"write.data.path\" = '{root}/a/b')"
    db.execute(create)
    for place in ("files/prices/x", "a", "a/b", "a/b/c"):
        assert outcomes(db, root / place) == {"55000"}, place
    assert outcome(db, create) == "CREATE TABLE"


def test_a_schema_lies_around_tables_but_in_none(writing_gateway, oracle):
    with Schema(writing_gateway, "hive", oracle) as schema:
        folder = f"s3://lake/{schema.name}"
        schema.db.execute(f"CREATE TABLE t WITH (location = '{folder}/t') AS SELECT 1 AS a")
        create = f"CREATE SCHEMA {schema.name}_2 WITH (location = '{{}}')"
        for place in (f"{folder}/t", f"{folder}/t/x"):
            assert outcome(schema.db, create.format(place)) == "55000"
        schema.db.execute(create.format(folder))
        schema.db.execute(f"DROP SCHEMA {schema.name}_2")
        assert schema.rows("TABLE t") == [(1,)]


def test_a_location_that_readers_spell_differently_is_refused(embedded):
    create = f"CREATE TABLE t (a int) WITH (location = 's3://lake/{embedded.name}//t')"
    assert outcome(embedded.db, create) == "22023"


def test_a_folder_beside_loose_files_is_free(db, root):
    for name in ("a/export.parquet", "a/00-README.txt", "b/2024/notes.txt"):
        put(root / name)
    for name, place in enumerate(["a/t", "b/t", "c/tenant=1", "c/tenant=2"]):
        path = f"\"write.data.path\" = '{root}/{place}'"
        assert outcome(db, f"CREATE TABLE t{name} WITH ({path}) AS SELECT 1 AS a") == "SELECT 1"


def test_the_folder_of_an_empty_hive_table_is_taken(embedded):
    with HiveTable("id bigint", folder="/landing") as hive:
        create = "CREATE TABLE t (a int) WITH (location = 's3://lake/{}/landing{}')"
        for inner in ("", "/x"):
            assert outcome(embedded.db, create.format(hive.schema, inner)) == "55000"


def test_a_catalog_that_has_no_files_there_is_not_asked(start_gateway, root):
    down = '[catalogs.pg]\ntype = "postgres"\nuri = "postgresql://nobody@127.0.0.1:1/none"\n'
    db = start_gateway(EMBEDDED + down).connect()
    assert outcome(db, f"CREATE TABLE t (a int) WITH (location = '{root}/t')") == "CREATE TABLE"


def test_a_name_does_not_steer_the_location(writing_gateway, oracle):
    with Schema(writing_gateway, "java_rest", oracle) as schema:
        for name in ("t/data", "../other/t"):
            assert outcome(schema.db, f'CREATE TABLE "{name}" (a int)') == "42602"
