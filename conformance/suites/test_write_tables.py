"""New tables and their files: types, partitions, order, bounds and settings."""

import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes

from harness.writing import bag, outcome

COLUMNS = """
    id int NOT NULL, b boolean, l bigint, r real, f float8, n numeric(9,2), w numeric(38,10),
    s text, y bytea, d date, t time, ts timestamp, tz timestamptz, u uuid, a int[]"""
ROWS = r"""
    (1, true, 9223372036854775807, 1.5, 'NaN', 1.285, 9999999999999999999999999999.9999999999,
     'a string of more than sixteen letters', '\xffffffffffffffffffffffffffffffffff01',
     '1969-12-31', '23:59:59.999999', '1969-12-31 23:59:59.999999', '2024-02-29 23:30-02',
     'f79c3e09-677c-4bbd-a479-3f349cb785e7', '{1,NULL}'),
    (2, false, -34, -0.25, '-Infinity', -1.28, -0.0000000001, 'é/ü =%', '\x00', '2024-03-01',
     '00:00', '2024-03-01 00:00', '1960-01-01 00:00+00', '00000000-0000-0000-0000-000000000001',
     '{}'),
    (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (4, true, 0, 0, 2.5, 0, 0, '', '', '1970-01-01', '12:00', '1969-12-30 23:59:59.999999',
     '1970-01-01 00:00+00', '80000000-0000-0000-0000-000000000000', ARRAY[7])"""
FILTERS = (
    "true",
    "l < 0",
    "n = -1.28",
    "s >= 'a string of more than sixteen letters'",
    "s IS NULL",
    "d = '1969-12-31'",
    "ts < '1970-01-01T00:00:00'",
    "tz > '2024-03-01T00:00:00+00:00'",
)


def files(table):
    return [task.file for task in table.scan().plan_files()]


def test_every_type_is_read_by_others_and_we_read_their_next_write(anywhere):
    anywhere.create("t", COLUMNS, "partitioning = ARRAY['month(d)'], sorted_by = ARRAY['s DESC']")
    assert anywhere.both(f"INSERT INTO t VALUES {ROWS}") == "INSERT 0 4"
    for condition in FILTERS:
        anywhere.others_agree("t", condition)

    assert anywhere.both("CREATE TABLE u AS SELECT id, s, d FROM t WHERE id > 1") == "SELECT 3"
    anywhere.pyiceberg("u").append(pa.table({"id": pa.array([9], pa.int32()), "s": ["theirs"]}))
    anywhere.oracle.execute("INSERT INTO u VALUES (9, 'theirs')")
    anywhere.both("INSERT INTO u (d, id) SELECT '2001-02-03', id + 10 FROM u")
    anywhere.others_agree("u")


@pytest.mark.parametrize(
    "terms",
    [
        "'b', 'l', 's', 'd', 'n'",
        "'ts', 'tz', 'w', 'r'",
        "'year(d)', 'day(ts)', 'hour(tz)'",
        "'day(d)', 'month(ts)', 'year(tz)'",
        "'bucket(l, 7)', 'bucket(s, 5)', 'bucket(n, 3)', 'bucket(d, 9)', 'bucket(u, 4)'",
        "'truncate(l, 10)', 'truncate(s, 3)', 'truncate(w, 50)', 'truncate(y, 2)'",
        "'u', 'y', 't', 'f'",
    ],
)
def test_partition_values_are_those_of_the_specification(embedded, terms):
    embedded.create("t", COLUMNS, f"partitioning = ARRAY[{terms}]")
    embedded.both(f"INSERT INTO t VALUES {ROWS}")
    for condition in FILTERS:
        embedded.others_agree("t", condition)
    for column in re.findall(r"(\w+) [a-z]", COLUMNS):
        query = f"SELECT DISTINCT {column}::text FROM t WHERE {column} IS NOT NULL"
        for (text,) in embedded.oracle.execute(query).fetchall():
            embedded.agree("t", f"{column} = '{text}'")


def test_bounds_hold_every_value(embedded):
    embedded.create("t", COLUMNS, '"write.metadata.metrics.column.l" = counts')
    embedded.both(f"INSERT INTO t VALUES {ROWS}")
    table = embedded.pyiceberg("t")
    (file,) = files(table)

    def bounds(name):
        field = table.schema().find_field(name)
        both = file.lower_bounds.get(field.field_id), file.upper_bounds.get(field.field_id)
        return [None if bound is None else from_bytes(field.field_type, bound) for bound in both]

    assert bounds("l") == [None, None]
    assert bounds("f") == [float("-inf"), 2.5]
    assert bounds("n") == [Decimal("-1.28"), Decimal("1.29")]
    assert bounds("s") == ["", "é/ü =%"]
    assert bounds("y") == [b"", None]
    assert bounds("d") == [-1, (date(2024, 3, 1) - date(1970, 1, 1)).days]
    assert (file.nan_value_counts[5], file.null_value_counts[3], file.value_counts[3]) == (1, 1, 4)

    embedded.db.execute("CREATE TABLE u AS SELECT repeat('é', 15) || chr(1114111) || 'x' AS s")
    table = embedded.pyiceberg("u")
    (file,) = files(table)
    assert bounds("s") == ["é" * 15 + "\U0010ffff", "é" * 14 + "ê"]


def test_files_follow_the_tables_settings(embedded):
    embedded.db.execute("""
        CREATE TABLE t WITH (
            partitioning = ARRAY['p'], sorted_by = ARRAY['k DESC'],
            "write.target-file-size-bytes" = 30000, "write.parquet.compression-codec" = 'gzip',
            "write.object-storage.enabled" = true)
        AS SELECT i % 2 AS p, i * 7919 % 20011 AS k, md5(i::text) AS s
        FROM generate_series(1, 20000) i""")
    written = files(embedded.pyiceberg("t"))
    assert len(written) > 4 and sum(file.record_count for file in written) == 20000
    runs = {0: [], 1: []}
    for file in written:
        assert re.search(r"/data/([01]{4}/){3}[01]{8}/p=[01]/[^/]+\.parquet$", file.file_path)
        parquet = pq.ParquetFile(file.file_path.removeprefix("file://"))
        assert parquet.metadata.row_group(0).column(0).compression == "GZIP"
        chunks = map(parquet.metadata.row_group(0).column, range(3))
        assert [chunk.has_dictionary_page for chunk in chunks] == [True, False, False]
        runs[file.partition[0]].append(parquet.read()["k"].to_pylist())
    for run in runs.values():
        keys = [key for part in sorted(run, reverse=True) for key in part]
        assert keys == sorted(keys, reverse=True)


def test_a_file_of_several_parts_is_uploaded(anywhere):
    anywhere.db.execute("""
        CREATE TABLE t WITH ("write.parquet.compression-codec" = uncompressed)
        AS SELECT i, repeat(md5(i::text), 64) AS s FROM generate_series(1, 10000) i""")
    assert anywhere.value('SELECT file_size_in_bytes FROM "t$files"') > 20_000_000
    assert anywhere.value("SELECT count(*) FROM t WHERE s = repeat(md5(i::text), 64)") == 10000


def test_nested_columns_are_copied(embedded):
    data = pa.table(
        {
            "s": [{"a": 1, "b": ["x", None]}, None, {"a": None, "b": None}],
            "m": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int64())),
        }
    )
    embedded.pyiceberg_catalog().create_table((embedded.name, "t"), data.schema).append(data)
    embedded.db.execute("CREATE TABLE u WITH (partitioning = ARRAY['s.a']) AS TABLE t")
    embedded.db.execute("INSERT INTO u SELECT * FROM t")
    copied = embedded.pyiceberg("u").scan().to_arrow().to_pylist()
    assert sorted(map(repr, copied)) == sorted(map(repr, data.to_pylist() * 2))
    # Java takes `s.a` of `u` from the partition, and then cannot tell that `s` is NULL.
    embedded.db.execute("CREATE TABLE v AS TABLE u")
    assert bag(embedded.java("v").rows()) == bag(row.values() for row in copied)
    assert outcome(embedded.db, "INSERT INTO u (s) VALUES ('{}')") == "0A000"


def test_statements_fail_and_convert_as_in_postgresql(embedded):
    embedded.create("t", "id int NOT NULL, n numeric(4,1), s text, d date")
    for statement in (
        "INSERT INTO t VALUES (1.5, 2.25, 3, '2020-01-01'::timestamp), ('7', DEFAULT, 'x', NULL)",
        "INSERT INTO t (s, id) VALUES (true, (SELECT max(id) + 1 FROM t)), ('y', 40)",
        "WITH x AS (SELECT 50 AS i) INSERT INTO t SELECT i, 1e1::float8 / 3 FROM x",
        "INSERT INTO t VALUES (61), (60) ORDER BY 1 LIMIT 1",
        "INSERT INTO t (SELECT 70)",
        "INSERT INTO t SELECT 1 WHERE false",
        "INSERT INTO t VALUES (80), (NULL)",
        "INSERT INTO t DEFAULT VALUES",
        "INSERT INTO t VALUES (1, 1000)",
        "INSERT INTO t VALUES (1, 'x')",
        "INSERT INTO t VALUES (3000000000)",
        "INSERT INTO t VALUES ('1'::text)",
        "INSERT INTO t VALUES (1, 2, 3, NULL, 5)",
        "INSERT INTO t VALUES (1), (2, 3)",
        "INSERT INTO t (id, id) VALUES (1, 2)",
        "INSERT INTO t (id, s) VALUES (1)",
        "INSERT INTO t (nope) VALUES (1)",
        "INSERT INTO t VALUES (count(*))",
        "INSERT INTO t SELECT 1 / (5 - i) FROM generate_series(1, 9) i",
        "INSERT INTO nope VALUES (1)",
        "CREATE TABLE t (a int)",
        "CREATE TABLE IF NOT EXISTS t (a int)",
        "CREATE TABLE u (a int, a int)",
        "CREATE TABLE nope.u (a int)",
        "CREATE TABLE u (x, y) AS SELECT id, s, n FROM t WITH NO DATA",
        "DROP TABLE u",
        "DROP TABLE u",
        "DROP TABLE IF EXISTS u",
        "DROP SCHEMA nope",
    ):
        embedded.both(statement)
        embedded.java_agrees("t")
    embedded.both("INSERT INTO t VALUES (%s, %s, %s, %s)", [90, 1.25, "it's", "2020-02-02"])
    embedded.java_agrees("t")


def test_a_cast_gives_a_new_column_its_digits(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT (random() + 1)::numeric(9,2) AS n")
    column = embedded.db.execute("SELECT n FROM t").description[0]
    assert (column.precision, column.scale) == (9, 2)


def test_fields_of_dates_and_sums_of_mixed_scales_need_no_cast(embedded):
    embedded.db.execute("""
        CREATE TABLE t AS
        SELECT extract(year FROM d) * 100 + extract(month FROM d) AS month,
            sum(coalesce(n, 0)) AS total, sum(coalesce(n, 0))::text AS shown
        FROM (VALUES (date '2024-05-06', 1.25), ('2023-01-02', NULL)) v(d, n) GROUP BY 1""")
    rows = embedded.db.execute("SELECT month::text, total::text, shown FROM t ORDER BY 1")
    assert rows.fetchall() == [("202301", "0.00", "0"), ("202405", "1.25", "1.25")]


def test_what_iceberg_cannot_hold_is_refused(embedded):
    embedded.db.execute("CREATE TABLE t (d date)")
    for statement, state in {
        "CREATE TABLE u (a int PRIMARY KEY)": "0A000",
        "CREATE TABLE u (a int DEFAULT 1)": "0A000",
        "CREATE TABLE u (a numeric)": "0A000",
        "CREATE TABLE u (a interval)": "0A000",
        "CREATE TEMP TABLE u (a int)": "0A000",
        "CREATE TABLE u (a int) WITH (format_version = 3)": "0A000",
        "CREATE TABLE u (a int) WITH (partitioning = ARRAY['day(a)'])": "42P17",
        "CREATE TABLE u (a int) WITH (partitioning = ARRAY['bucket(a, 0)'])": "22023",
        "CREATE TABLE u (a int) WITH (sorted_by = ARRAY['b'])": "42703",
        'CREATE TABLE u (a int) WITH ("write.target-file-size-bytes" = big)': "22023",
        'CREATE TABLE "u$files" (a int)': "42602",
        'CREATE TABLE "all".public.u (a int)': "0A000",
        "INSERT INTO t VALUES ('infinity')": "22008",
        "INSERT INTO t VALUES (NULL) RETURNING d": "0A000",
        "INSERT INTO t VALUES (NULL) ON CONFLICT DO NOTHING": "0A000",
        "INSERT INTO hive.zoo.part_multi DEFAULT VALUES": "0A000",
        "DROP TABLE hive.zoo.part_multi": "0A000",
        "CREATE SCHEMA public": "42P06",
        "CREATE SCHEMA pg_x": "42939",
        f"DROP SCHEMA {embedded.name}": "2BP01",
        f"DROP SCHEMA {embedded.name} CASCADE": "0A000",
    }.items():
        assert outcome(embedded.db, statement) == state, statement
    schema = pa.schema([("a", pa.int32())])
    embedded.pyiceberg_catalog().create_table(
        (embedded.name, "old"), schema, properties={"format-version": "1"}
    )
    assert outcome(embedded.db, "INSERT INTO old VALUES (1)") == "0A000"
    warnings = embedded.notices()
    embedded.db.execute("CREATE TABLE u (a varchar(3), b numeric(5,2))")
    assert warnings == ['column "a" is stored as plain text']


def test_dropping_a_table_deletes_only_its_own_files(embedded, tmp_path):
    foreign = tmp_path / "theirs.parquet"
    pq.write_table(pa.table({"a": pa.array([1], pa.int32())}), foreign)
    with embedded.leaving_no_file():
        embedded.db.execute("CREATE TABLE t AS SELECT 2 AS a")
        embedded.pyiceberg("t").add_files([f"file://{foreign}"])
        assert embedded.value("SELECT sum(a) FROM t") == 3
        embedded.db.execute("DROP TABLE t")
    assert foreign.exists()
    embedded.db.execute('CREATE TABLE t WITH ("gc.enabled" = false) AS SELECT 1 AS a')
    before = embedded.local_files()
    embedded.db.execute("DROP TABLE t")
    assert embedded.local_files() == before
