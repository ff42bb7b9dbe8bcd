"""Views, in the embedded catalog and in a REST catalog that offers them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors
from pyiceberg.view.metadata import ViewMetadata

from harness.iceberg.rest import ENDPOINTS_WITH_VIEWS, foreign_view
from harness.iceberg.table import Table
from harness.writing import Schema, outcome


@pytest.fixture
def filled(embedded):
    embedded.create("t", "id int, s text")
    embedded.both("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)")
    return embedded


def test_views_behave_as_in_postgresql(filled):
    filled.both("CREATE VIEW v (key) AS SELECT id, upper(s) FROM t WHERE id > 1 -- a remark")
    for statement in (
        "INSERT INTO t VALUES (4, 'd')",
        "CREATE OR REPLACE VIEW v (key) AS SELECT id, upper(s), id % 2 AS odd FROM t",
        "BEGIN; CREATE OR REPLACE VIEW v AS SELECT 1 key, '' upper, 1 odd; TABLE v; ROLLBACK",
        "BEGIN; DROP VIEW v; ROLLBACK",
        "CREATE VIEW w AS SELECT odd, count(*) FROM v GROUP BY 1 ORDER BY 1 LIMIT 1",
        "INSERT INTO t SELECT odd + 10, count::text FROM w",
        "DELETE FROM t WHERE id IN (SELECT key FROM v WHERE upper = 'B')",
        "CREATE VIEW v AS SELECT 1",
        "CREATE VIEW t AS SELECT 1",
        "CREATE OR REPLACE VIEW t AS SELECT 1",
        "CREATE TABLE v (a int)",
        "CREATE TABLE IF NOT EXISTS v (a int)",
        "CREATE VIEW x AS SELECT 1 a, 2 a",
        "CREATE VIEW x (a, b) AS SELECT 1",
        "CREATE VIEW x AS TABLE nope",
        "CREATE VIEW nope.x AS SELECT 1",
        "DROP TABLE v",
        "DROP VIEW t",
        "TRUNCATE v",
        "DROP VIEW w",
        "DROP VIEW w",
        "DROP VIEW IF EXISTS w",
    ):
        filled.both(statement)
        filled.agree("v")
    for source in (
        "v a JOIN v b USING (odd)",
        "t, LATERAL (SELECT max(key) FROM v WHERE key < id) x",
        "(WITH t AS (SELECT 0 AS id, '' AS s) TABLE v) x",
        "(SELECT v::text FROM v) x",
    ):
        filled.agree(source)
    filled.db.execute("BEGIN; DROP VIEW v")
    assert outcome(filled.db, "TABLE v") == "42P01"
    filled.db.execute("ROLLBACK")
    assert outcome(filled.db, "DELETE FROM v") == "42809"
    assert outcome(filled.db, f"DROP SCHEMA {filled.name}") == "2BP01"


def test_a_view_is_listed_with_its_text_and_types_that_iceberg_lacks(filled):
    query = """SELECT id::int2, s::varchar(3), id / 3.0 AS n, 1.5::numeric(4,1) AS d, ARRAY[s] AS a,
               interval '1 day' AS i, to_jsonb(id) AS j, 'x' AS u, NULL AS z FROM t"""
    filled.both(f"CREATE VIEW v AS {query}")
    filled.agree("v")
    columns = """SELECT attname, format_type(atttypid, atttypmod), relkind
                 FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
                 WHERE attrelid = 'v'::regclass AND attnum > 0 ORDER BY attnum"""
    assert filled.rows(columns) == filled.oracle.execute(columns).fetchall()
    here = f"'{filled.name}'"
    for text in (
        "SELECT pg_get_viewdef('v')",
        "SELECT pg_get_viewdef('v'::regclass, true)",
        f"SELECT definition FROM pg_views WHERE schemaname = {here}",
        f"SELECT view_definition FROM information_schema.views WHERE table_schema = {here}",
    ):
        assert filled.rows(text) == [(f"{query};",)], text
    kinds = f"SELECT table_type FROM information_schema.tables WHERE table_schema = {here}"
    assert sorted(filled.rows(kinds)) == [("BASE TABLE",), ("VIEW",)]
    (file,) = (filled.gateway.data_dir / "catalogs/lake/views" / filled.name).iterdir()
    (version,) = ViewMetadata.model_validate(json.loads(file.read_text())).versions
    assert version.representations[0].root.dialect == "postgresql"


def test_a_view_means_the_same_from_anywhere(filled):
    filled.db.execute("CREATE VIEW v AS SELECT sum(id) FROM t")
    for database, name in (("hive", f"lake.{filled.name}.v"), ("all", f"{filled.name}.v")):
        with filled.gateway.connect(database) as db:
            assert db.execute(f"TABLE {name}").fetchall() == [(6,)]
    with filled.gateway.connect("hive", options="-c search_path=zoo") as db:
        db.execute(f"CREATE VIEW lake.{filled.name}.w AS SELECT count(*) FROM part_multi")
    assert filled.rows("TABLE w") == filled.rows("SELECT count(*) FROM hive.zoo.part_multi")


def test_a_view_follows_its_tables_or_says_what_it_lacks(filled):
    db = filled.db

    def first():
        return db.execute("SELECT * FROM v ORDER BY 1", prepare=True).fetchone()

    db.execute("CREATE VIEW v AS TABLE t")
    assert first() == (1, "a")
    db.execute("ALTER TABLE t ADD extra int")
    assert first() == (1, "a")
    db.execute("CREATE OR REPLACE VIEW v AS SELECT * FROM t WHERE id > 1")
    assert filled.rows("TABLE v ORDER BY 1")[0] == (2, "b", None)
    db.execute("CREATE OR REPLACE VIEW v AS SELECT id + 10 AS id, s FROM t")
    assert first() == (11, "a")
    db.execute("CREATE VIEW w AS TABLE t")
    db.execute("ALTER TABLE t DROP s")
    assert [outcome(db, f"TABLE {view}") for view in "vw"] == ["42703", "42703"]
    db.execute("DROP TABLE t")
    with pytest.raises(errors.UndefinedTable, match='view "v"'):
        db.execute("TABLE v")
    db.execute("CREATE OR REPLACE VIEW w AS SELECT 1 AS a")
    db.execute("CREATE OR REPLACE VIEW v AS TABLE w")
    db.execute("CREATE OR REPLACE VIEW w AS TABLE v")
    assert outcome(db, "TABLE v") == "42P17"


def test_a_view_is_read_while_it_is_replaced(embedded):
    def replace(db):
        for n in range(30):
            db.execute(f"CREATE OR REPLACE VIEW v AS SELECT {n} AS a")

    embedded.db.execute("CREATE VIEW v AS SELECT 0 AS a")
    with embedded.connect() as db, ThreadPoolExecutor() as pool:
        replacing, seen = pool.submit(replace, db), []
        while not replacing.done():
            seen.append(embedded.value("TABLE v"))
        replacing.result()
    assert seen == sorted(seen) and embedded.value("TABLE v") == 29


@pytest.mark.parametrize("catalog", ["iceberg_rest", "java_rest", "hive"])
def test_a_catalog_without_views_refuses_them(writing_gateway, oracle, catalog):
    with Schema(writing_gateway, catalog, oracle) as schema:
        assert outcome(schema.db, "CREATE VIEW v AS SELECT 1 AS a") == "0A000"


def test_views_in_a_rest_catalog(rest_server, start_gateway, tmp_path):
    rest_server.config["endpoints"] = ENDPOINTS_WITH_VIEWS
    table = rest_server.tables["public", "t"] = Table(tmp_path, {"id": "int"})
    table.append([{"id": 1}, {"id": 2}])
    rest_server.views["public", "ours"] = foreign_view("postgresql", "TABLE t", id="int")
    rest_server.views["public", "theirs"] = foreign_view("spark", "SELECT 1 / 2 a", a="double")
    db = start_gateway(rest_server.section()).connect()
    db.execute("CREATE VIEW v AS SELECT sum(id) FROM ours")
    assert db.execute("TABLE v").fetchall() == [(3,)]
    db.execute("CREATE OR REPLACE VIEW v AS SELECT max(id), interval '1 day'::text FROM t")
    assert db.execute("TABLE v").fetchall() == [(2, "1 day")]
    assert len(rest_server.views["public", "v"]["versions"]) == 2
    listed = "SELECT viewname FROM pg_views WHERE schemaname = 'public' ORDER BY 1"
    assert db.execute(listed).fetchall() == [("ours",), ("theirs",), ("v",)]
    with pytest.raises(errors.FeatureNotSupported, match="written for spark"):
        db.execute("TABLE theirs")
    for statement, expected in (
        ("CREATE VIEW v AS SELECT 1", "42P07"),
        ("CREATE VIEW nope.v AS SELECT 1", "3F000"),
        ("DROP TABLE v", "42809"),
        ("DROP VIEW v", "DROP VIEW"),
        ("TABLE v", "42P01"),
    ):
        assert outcome(db, statement) == expected, statement
    assert ("public", "v") not in rest_server.views
