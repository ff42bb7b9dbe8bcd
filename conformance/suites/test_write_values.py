"""Columns keep the types that they were given, and every statement converts values alike."""

import json
import random
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest

from harness.writing import outcome

PROPERTY = "lakegate.declared-type.2"
LIMITED = """id int, small smallint, name varchar(3), code char(4), at timestamp(0),
             zoned timestamptz(2), hour time(1), tags varchar(2)[], codes char(2)[], n numeric"""
TYPES = """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
#: By column, and by a wider type in which they are also computed.
VALUES = {
    ("small", "int"): ["1", "-32768", "32768"],
    ("name", "text"): ["ab", "abc  ", "äöü", "abcd", "a "],
    ("code", "varchar"): ["", "ab", "ab  ", "abcd   ", "abcde"],
    ("at", "timestamp"): ["2024-01-01 00:00:00.5", "1969-12-31 23:59:59.4"],
    ("zoned", "timestamptz"): ["2024-01-01 00:00:00.995+02"],
    ("hour", "time"): ["10:00:00.25"],
    ("tags", "text[]"): ["{a,NULL,bc}", "{abc}"],
    ("codes", "text[]"): ["{a,bc}", "{abc}"],
    ("n", "numeric"): ["0.15", "-123456789012345678.12345678901234567891", "100"],
}


def same_types(schema, table):
    assert schema.db.execute(TYPES, [table]).fetchall() == list(
        schema.oracle.execute(TYPES, [table])
    )


def copy(db, column, value):
    try:
        with db.cursor().copy(f"COPY t ({column}) FROM STDIN") as stream:
            stream.write_row([value])
    except psycopg.Error as error:
        return error.sqlstate


def test_every_statement_enforces_what_was_declared(embedded):
    embedded.create("t", LIMITED)
    same_types(embedded, "t")
    for (column, wide), values in VALUES.items():
        embedded.both("TRUNCATE t")
        embedded.both("INSERT INTO t (id) VALUES (1), (2)")
        for value in values:
            computed = f"(SELECT max('{value}'::text)::{wide} FROM generate_series(1, 2))"
            embedded.both(f"INSERT INTO t ({column}) VALUES ('{value}')")
            embedded.both(f"INSERT INTO t ({column}) VALUES (%s)", [value])
            embedded.both(f"INSERT INTO t ({column}) SELECT {computed}")
            embedded.both(f"UPDATE t SET {column} = {computed} WHERE id = 1")
            embedded.both(f"""MERGE INTO t USING (SELECT {computed} AS v) s ON id = 2
                              WHEN MATCHED THEN UPDATE SET {column} = v""")
            assert copy(embedded.db, column, value) == copy(embedded.oracle, column, value), value
            embedded.agree("t")


def test_a_new_table_has_the_types_and_values_of_its_query(anywhere):
    anywhere.both("""CREATE TABLE t AS
        SELECT 'EU'::char(3) AS k, 'ab'::varchar(5) AS v, 7::smallint AS s, 0.0 AS discount,
            g::numeric AS score, 1.5::numeric(4,2) AS price, 12.50 * g AS total, ARRAY[0.5] AS parts
        FROM generate_series(1, 2) g""")
    for statement in (
        "UPDATE t SET discount = 0.15, score = 123456789012.4, parts = '{10.25}' WHERE score = 1",
        "INSERT INTO t (k, price, total) VALUES ('US ', 1.005, 1.125)",
        """MERGE INTO t USING (SELECT 'EU'::char(3) AS k) x ON t.k = x.k
           WHEN MATCHED THEN UPDATE SET s = 8 WHEN NOT MATCHED THEN INSERT (k) VALUES (x.k)""",
    ):
        anywhere.both(statement)
        anywhere.agree("t")
    same_types(anywhere, "t")
    anywhere.agree("t", "k = 'EU' AND discount > 0.1")
    assert {row[0] for row in anywhere.java("t").rows()} == {"EU", "US"}
    anywhere.both("CREATE TABLE u AS SELECT k, sum(score) AS score FROM t GROUP BY k")
    anywhere.agree("u")


def test_quotients_and_wide_results_are_stored(embedded):
    embedded.both("""CREATE TABLE t AS SELECT avg(i % 2) AS mean, max(1e25::numeric(38,0) + i) AS w,
        min(i)::bigint::numeric AS id FROM generate_series(1, 3) i""")
    embedded.both("UPDATE t SET mean = 1 / 3.0, w = w + 0.25, id = 9223372036854775807")
    embedded.agree("t")


def test_a_plain_numeric_is_never_rounded(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 0.0 AS n")
    for value in ("1 / 3e9", "1e18", "'NaN'", "'Infinity'"):
        assert outcome(embedded.db, f"UPDATE t SET n = {value}") == "22003", value
    assert embedded.rows("SELECT n::text FROM t") == [("0.0",)]


@pytest.mark.parametrize(
    "terms",
    ["", "'small', 'code', 'n'", "'bucket(small, 3)', 'bucket(code, 3)', 'truncate(name, 1)'"],
)
def test_filters_on_declared_types_skip_no_row(embedded, terms):
    columns = "small smallint, name varchar(3), code char(3), n numeric"
    embedded.create("t", columns, terms and f"partitioning = ARRAY[{terms}]")
    chance = random.Random(1)
    constants = {
        "small": ["-3", "0", "2", "300"],
        "name": ["''", "'a'", "'a '", "'abc'"],
        "code": ["''", "'a'", "'a  '", "E'a\\t'", "'ab'"],
        "n": ["0", "0.5", "1", "-2.25", "100"],
    }
    for _ in range(12):
        rows = [
            ", ".join(map(chance.choice, constants.values())) for _ in range(chance.randint(1, 2))
        ]
        embedded.both(f"INSERT INTO t VALUES ({'), ('.join(rows)})")
    for column, values in constants.items():
        for value in values:
            for operator in ("=", "<", ">=", "<>"):
                collated = ' COLLATE "C"' if "'" in value else ""
                embedded.agree("t", f"{column} {operator} {value}{collated}")
        extremes = f"SELECT min({column}), max({column}), count(DISTINCT {column}) FROM t"
        assert embedded.rows(extremes) == list(embedded.oracle.execute(extremes))
    for condition in ("code LIKE 'a  '", "octet_length(code) = 3", "n = 1.00", "small = 70000"):
        embedded.agree("t", condition)
    embedded.both("DELETE FROM t WHERE code = 'a' OR small = 300")
    embedded.execute("optimize")
    embedded.agree("t")


def test_declared_types_are_only_widened(embedded):
    embedded.create("t", "small smallint, name varchar(3), code char(2), at timestamp(0), s text")
    embedded.both("INSERT INTO t VALUES (1, 'abc', 'x', '2024-01-01', 'long')")
    for change in ("name TYPE varchar(2)", "s TYPE varchar(2)", "s TYPE char(9)", "at TYPE date"):
        assert outcome(embedded.db, f"ALTER TABLE t ALTER {change}") == "0A000", change
    for statement in (
        "ALTER TABLE t ALTER name TYPE varchar(4), ALTER code TYPE char(3), ADD more varchar(1)",
        "ALTER TABLE t ADD list smallint[]; ALTER TABLE t ALTER list TYPE int[]",
        "ALTER TABLE t RENAME name TO label",
        "INSERT INTO t (label, code) VALUES ('abcd', 'xyz')",
        "INSERT INTO t (more) VALUES ('ab')",
        "ALTER TABLE t ALTER small TYPE int, ALTER code TYPE text, ALTER at TYPE timestamp(1)",
        "ALTER TABLE t DROP more, ADD more text",
        "INSERT INTO t VALUES (70000, '', 'wxyz ','2024-01-01 00:00:00.26', '', '{70000}', 'ab')",
    ):
        embedded.both(statement)
        embedded.agree("t")
        same_types(embedded, "t")
    embedded.java_agrees("t")


def test_what_another_engine_wrote_beyond_a_limit_is_kept(embedded):
    embedded.db.execute("CREATE TABLE t (id int, name varchar(3), at timestamp(0))")
    row = (1, "too long", datetime(2024, 1, 1, 0, 0, 0, 900000))
    table = embedded.pyiceberg("t")
    columns = [[value] for value in row]
    table.append(pa.table(columns, schema=table.schema().as_arrow()))
    embedded.db.execute("INSERT INTO t (id) VALUES (2); UPDATE t SET id = id + 1")
    embedded.execute("optimize")
    assert embedded.rows("SELECT * FROM t WHERE id = 2") == [(2, *row[1:])]


def test_keys_that_another_engine_pads_stay_apart(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 'a'::char(4) AS k, 0 AS v")
    for v in (1, 2):
        embedded.java("t").upsert(["k"], [{"k": "a   ", "v": v}])
        assert embedded.rows("SELECT v FROM t ORDER BY v") == [(0,), (v,)]
        embedded.execute("optimize")
        assert sorted(embedded.java("t").rows()) == [("a", 0), ("a   ", v)]


def test_the_stored_form_of_version_1(embedded):
    stored = json.loads((Path(__file__).parent / "declared_types/version_1.json").read_text())
    embedded.db.execute("""CREATE TABLE t AS SELECT 1 AS id, 2::smallint AS s, 'a'::varchar(3) AS v,
        'b'::char(4) AS c, NULL::timestamp(0) AS at, '{}'::varchar(2)[] AS tags, 1.50 AS n""")
    table = embedded.pyiceberg("t")
    assert table.properties == stored
    assert embedded.rows("TABLE t") == [(1, 2, "a", "b   ", None, [], Decimal("1.50"))]
    assert outcome(embedded.db, f"""ALTER TABLE t SET ("{PROPERTY}" = '')""") == "0A000"
    later = stored[PROPERTY].replace('"version":1', '"version":2')
    table.transaction().set_properties({PROPERTY: later}).commit_transaction()
    assert outcome(embedded.db, "INSERT INTO t (id) VALUES (2)") == "0A000"


def test_a_fixed_size_within_a_struct_or_a_list_is_rewritten(embedded):
    types = {"s": pa.struct([("hash", pa.binary(2))]), "l": pa.list_(pa.binary(2))}
    row = {"n": 1, "s": {"hash": b"ab"}, "l": [b"cd", None]}
    rows = pa.Table.from_pylist([row], pa.schema({"n": pa.int64(), **types}))
    embedded.pyiceberg_catalog().create_table((embedded.name, "t"), rows.schema).append(rows)
    embedded.db.execute("UPDATE t SET n = 2")
    assert embedded.pyiceberg("t").scan().to_arrow().to_pylist() == [row | {"n": 2}]
