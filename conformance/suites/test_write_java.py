"""After each kind of write, Iceberg's Java library loads the table, plans it and reads our rows."""

import re

import pytest
from test_write_tables import COLUMNS, ROWS

from harness.writing import Schema, bag, outcome

FILL = """INSERT INTO t SELECT i, nullif(i % 4, 3), date '2024-01-30' + i % 5, 's' || i
          FROM generate_series({}, {}) i"""
FILTERS = ("true", "id > 20 AND p = 2", "p IS NULL OR s = 's12'", "d < '2024-02-01'")


@pytest.fixture
def filled(anywhere):
    layout = "partitioning = ARRAY['p', 'month(d)']"
    anywhere.create("t", "id int NOT NULL, p int, d date, s text", layout)
    anywhere.java_agrees("t")
    anywhere.both(FILL.format(1, 30))
    return anywhere


@pytest.fixture(params=["lake", "java_rest"])
def either(request, writing_gateway, oracle):
    """A schema in which we write the metadata file, and one in which Java does."""
    with Schema(writing_gateway, request.param, oracle) as schema:
        yield schema


def test_each_change_of_rows(filled):
    for statement in (
        "UPDATE t SET p = 2, d = d + 40 WHERE id % 7 = 0",
        "DELETE FROM t WHERE id IN (2, 21, 22)",
        "DELETE FROM t WHERE p = 1",
        "MERGE INTO t USING generate_series(25, 35) i ON id = i WHEN MATCHED AND p = 0 THEN DELETE"
        " WHEN MATCHED THEN UPDATE SET s = 's12' WHEN NOT MATCHED THEN INSERT VALUES (i, 2)",
        f"BEGIN; {FILL.format(41, 50)}; DELETE FROM t WHERE id IN (4, 42, 46); COMMIT",
        "TRUNCATE t",
    ):
        filled.both(statement)
        filled.java_agrees("t", *FILTERS)
    for db in (filled.oracle, filled.db):
        with db.cursor().copy("COPY t FROM STDIN") as stream:
            stream.write("21\t2\t2024-01-31\ts12\n22\t\\N\t\\N\t\\N\n")
    filled.java_agrees("t", *FILTERS)
    for table, data in (("u", "DATA"), ("v", "NO DATA")):
        filled.both(f"CREATE TABLE {table} AS TABLE t WITH {data}")
        filled.java_agrees(table, *FILTERS)


def test_each_procedure(filled):
    filled.both("DELETE FROM t WHERE id % 9 = 0")
    earlier, rows = filled.pyiceberg("t").current_snapshot().snapshot_id, filled.rows("TABLE t")
    filled.db.execute("UPDATE t SET s = 'undone'")
    filled.execute(f"rollback_to_snapshot({earlier})")
    filled.java_agrees("t", *FILTERS)
    filled.both(FILL.format(31, 40))
    for procedure in ("optimize_manifests", "optimize WHERE p = 2", "optimize"):
        filled.execute(procedure)
        filled.java_agrees("t", *FILTERS)
    assert bag(filled.java("t").rows(snapshot=earlier)) == bag(rows)
    for procedure in ("expire_snapshots('0s')", "remove_orphan_files"):
        filled.execute(procedure)
        filled.java_agrees("t", *FILTERS)


def test_java_skips_the_files_that_we_do(filled):
    filled.both(FILL.format(31, 60))
    java = filled.java("t")
    for condition, wanted in {
        "p = 1": "partition ->> 'p' = '1'",
        "id > 30": "(lower_bounds ->> '1')::int > 30",
    }.items():
        paths = filled.rows(f'SELECT file_path FROM "t$files" WHERE {wanted} ORDER BY 1')
        assert paths and java.files(condition) == [path for (path,) in paths]


def test_our_writes_follow_javas_upserts(filled):
    def upsert(id, removed):
        row = {"id": id, "p": 2, "d": "2024-02-01", "s": "theirs"}
        filled.java("t").upsert(["id"], [row], deleted=[row | {"id": removed}])
        filled.oracle.execute(f"""
            DELETE FROM t WHERE id IN ({id}, {removed}) AND p = 2 AND d >= '2024-02-01';
            INSERT INTO t VALUES ({id}, 2, '2024-02-01', 'theirs')""")
        filled.java_agrees("t")

    upsert(2, removed=14)
    filled.both("INSERT INTO t VALUES (14, 2, '2024-02-02', 'after the delete')")
    filled.both("UPDATE t SET s = s || '!' WHERE id IN (2, 18)")
    upsert(18, removed=22)
    for procedure in ("optimize_manifests", "optimize"):
        filled.execute(procedure)
        filled.java_agrees("t", *FILTERS)
    upsert(2, removed=14)


def layout(terms):
    return f"SET PROPERTIES partitioning = ARRAY[{terms}]"


@pytest.mark.parametrize(
    "changes",
    [
        [
            "ADD e date",
            "ALTER id DROP NOT NULL",
            "ALTER a TYPE bigint",
            "ALTER n TYPE numeric(20,1)",
        ],
        ["DROP s", "ADD s text", "DROP s", "DROP n"],
        ["RENAME s TO z", "RENAME z TO s", "RENAME a TO b", "RENAME s TO z", "RENAME n TO s"],
        [layout("'bucket(a, 2)', 's'"), "RESET (partitioning)", layout("'a'")],
        [layout("'truncate(a, 2)'"), layout("'truncate(a, 3)'"), "ALTER a TYPE bigint"],
        [
            "SET (sorted_by = ARRAY['s DESC'])",
            "RESET (sorted_by)",
            "SET (sorted_by = ARRAY['s DESC'])",
        ],
        ["SET (\"write.metadata.metrics.column.s\" = 'full')", "RENAME s TO z", "DROP z"],
        [
            "SET (\"write.parquet.compression-codec\" = 'gzip')",
            'RESET ("write.parquet.compression-codec")',
        ],
    ],
    ids=["wider", "dropped", "renamed", "specs", "transforms", "orders", "metrics", "properties"],
)
def test_each_alter(anywhere, changes):
    columns = "id int NOT NULL, a int, n numeric(4,1), s text"
    anywhere.create("t", columns, "partitioning = ARRAY['a']")
    anywhere.both("INSERT INTO t SELECT i, i % 2, i / 2.0, 's' || i FROM generate_series(1, 8) i")
    for step, change in enumerate(changes):
        if change.startswith(("SET", "RESET")):
            anywhere.db.execute(f"ALTER TABLE t {change}")
        else:
            assert anywhere.both(f"ALTER TABLE t {change}") == "ALTER TABLE"
        anywhere.java_agrees("t")
        anywhere.both(f"UPDATE t SET id = id + 10 WHERE id = {step + 1}")
        anywhere.java_agrees("t", "true", "id > 10")
    # Java checks more of a table that it writes to than of one that it reads.
    anywhere.java("t").upsert(["id"], [{"id": 100}])
    anywhere.oracle.execute("INSERT INTO t (id) VALUES (100)")
    anywhere.java_agrees("t")


@pytest.mark.parametrize(
    "changes",
    [["RENAME a TO b", "ADD a text"], ["RENAME a TO b", "RENAME s TO a"], ["DROP a"]],
    ids=["added", "renamed", "dropped"],
)
def test_an_alter_that_meets_an_earlier_partitioning_is_refused_or_readable(either, changes):
    either.create("t", "id int, a int, s text", "partitioning = ARRAY['a']")
    either.both("INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y')")
    either.db.execute("ALTER TABLE t SET PROPERTIES partitioning = ARRAY['id']")
    for change in changes:
        result = outcome(either.db, f"ALTER TABLE t {change}")
        assert result in ("ALTER TABLE", "0A000", "2BP01", "42701", "42P16", "42P17"), change
        if result == "ALTER TABLE":
            either.oracle.execute(f"ALTER TABLE t {change}")
        either.java_agrees("t", "true", "id = 2")


def comparisons(schema, column):
    """Conditions with each of a column's values, which a wrong bound or summary would fail."""
    yield from (f"{column} IS NULL", f"{column} IS NOT NULL")
    query = f"SELECT DISTINCT {column}::text FROM t WHERE {column} IS NOT NULL"
    # PyIceberg's parser refuses the usual spelling of empty bytes.
    values = ["" if text == "\\x" else text for (text,) in schema.oracle.execute(query)]
    for text in values:
        yield f"{column} = '{text}'"
        # Java orders UUIDs as signed numbers, and does not take NaN for the greatest number.
        if column != "u" and text != "NaN":
            yield f"{column} <= '{text}'"
            if "NaN" not in values:
                yield f"{column} >= '{text}'"


@pytest.mark.parametrize("columns", ["b l r f n w s y", "d t ts tz", "u"])
def test_java_finds_each_value_within_our_bounds(embedded, columns):
    embedded.create("t", COLUMNS)
    embedded.both(f"INSERT INTO t VALUES {ROWS}")
    embedded.both("INSERT INTO t SELECT * FROM t WHERE id = 1")
    for column in columns.split():
        embedded.java_agrees("t", *comparisons(embedded, column))


@pytest.mark.parametrize(
    "terms",
    [
        "'b', 'l', 'r', 'f', 'n', 'w'",
        "'s', 'y', 'd', 't', 'ts', 'tz'",
        "'u'",
        "'year(d)', 'month(ts)', 'day(tz)'",
        "'month(d)', 'day(ts)', 'hour(tz)'",
        "'day(d)', 'hour(ts)', 'year(tz)'",
        "'year(ts)', 'month(tz)'",
        "'bucket(id, 2)', 'bucket(l, 7)', 'bucket(n, 3)', 'bucket(w, 5)', 'bucket(s, 5)'",
        "'bucket(y, 6)', 'bucket(d, 9)', 'bucket(t, 8)', 'bucket(ts, 7)', 'bucket(tz, 11)'",
        "'bucket(u, 4)'",
        "'truncate(id, 3)', 'truncate(l, 10)', 'truncate(n, 50)', 'truncate(w, 7)'",
        "'truncate(s, 3)', 'truncate(y, 2)'",
    ],
)
def test_java_finds_each_value_in_our_partitions(either, terms):
    either.create("t", COLUMNS, f"partitioning = ARRAY[{terms}]")
    either.both(f"INSERT INTO t VALUES {ROWS}")
    columns = re.findall(r"(\w+)(?:, \d+)?\)?'", terms)
    conditions = [each for column in columns for each in comparisons(either, column)]
    either.java_agrees("t", *conditions)

    # A delete applies only in its own partition, and rewritten manifests get new summaries.
    either.both("UPDATE t SET a = '{0}'")
    either.both(f"INSERT INTO t VALUES {ROWS}")
    either.execute("optimize")
    either.both("DELETE FROM t WHERE a = '{0}'")
    either.execute("optimize_manifests")
    either.java_agrees("t", "true", *(each for each in conditions if " = " in each))
