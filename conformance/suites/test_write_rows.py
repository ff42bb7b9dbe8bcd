"""DELETE, UPDATE, MERGE, TRUNCATE and COPY FROM, with PostgreSQL as the oracle of their effect."""

import random
from datetime import date
from decimal import Decimal

import psycopg
import pytest

from harness.writing import outcome

COLUMNS = "id int NOT NULL, p int, v numeric(12,2), s text"
FILL = "INSERT INTO t SELECT i, nullif(i % 4, 3), i / 4.0, 's' || i FROM generate_series(1, 40) i"
UPKEEP = (
    "EXECUTE optimize",
    "EXECUTE optimize WHERE p = 1",
    "EXECUTE optimize_manifests",
    "EXECUTE expire_snapshots('0s')",
    "SET PROPERTIES partitioning = ARRAY['p'], sorted_by = ARRAY['s']",
)


def test_statements_have_postgresqls_effect(embedded):
    embedded.create("t", COLUMNS, "partitioning = ARRAY['p']")
    embedded.create("src", "id int, s text")
    embedded.both(FILL)
    embedded.both("INSERT INTO src VALUES (1, 'a'), (2, 'b'), (2, 'b'), (99, NULL), (NULL, 'n')")
    merge = "MERGE INTO t USING (SELECT DISTINCT * FROM src WHERE id > 0) x ON t.id = x.id"
    for statement in (
        "UPDATE t SET v = v / 3, p = p + 1 WHERE id < 10",
        "UPDATE t AS x SET (id, p) = (coalesce(p, 0) + 100, id), s = DEFAULT WHERE x.id = 11",
        "UPDATE t SET s = src.s FROM src WHERE src.id = t.id",
        "UPDATE t SET v = (SELECT count(*) FROM src WHERE src.id = t.id) WHERE id < 4",
        "UPDATE t SET id = NULL WHERE id = 5",
        "UPDATE t SET v = 1 / (id - 20)",
        "UPDATE t SET s = 'a', s = 'b'",
        "UPDATE t SET nope = 1",
        "UPDATE t SET v = sum(v)",
        "UPDATE t SET s = t::text WHERE id = 12",
        "DELETE FROM t WHERE id NOT IN (SELECT id FROM src)",
        "DELETE FROM t x WHERE EXISTS (SELECT FROM t y WHERE y.id = x.id + 20 AND y.p = 1)",
        "DELETE FROM t USING src WHERE t.id = src.id + 30",
        "WITH b AS (SELECT id FROM t ORDER BY id DESC LIMIT 2) DELETE FROM t WHERE id IN (TABLE b)",
        "DELETE FROM t WHERE false",
        "MERGE INTO t USING src ON t.id = src.id WHEN MATCHED THEN UPDATE SET s = 'twice'",
        "MERGE INTO t USING src ON t.id = src.id WHEN MATCHED THEN DO NOTHING",
        "MERGE INTO t USING src ON t.id = src.id WHEN NOT MATCHED THEN INSERT VALUES (src.id)",
        f"{merge} WHEN MATCHED AND x.s = 'a' THEN DELETE WHEN MATCHED THEN UPDATE SET v = -v"
        " WHEN NOT MATCHED AND 1 / (x.id - 2) >= 0 THEN INSERT (id, s) VALUES (id, s)",
        f"{merge} WHEN NOT MATCHED BY SOURCE AND id > 35 THEN DELETE"
        " WHEN NOT MATCHED BY SOURCE THEN UPDATE SET s = s || '!'",
        f"{merge} WHEN NOT MATCHED BY SOURCE AND p IS NULL THEN DELETE"
        " WHEN NOT MATCHED THEN INSERT VALUES (x.id, 7) WHEN MATCHED THEN UPDATE SET p = 8",
        f"{merge} WHEN NOT MATCHED THEN INSERT VALUES (t.id)",
        f"{merge} WHEN MATCHED THEN DELETE WHEN MATCHED THEN DELETE",
        "MERGE INTO t USING (SELECT 500 id) x ON false WHEN NOT MATCHED THEN INSERT VALUES (id)",
    ):
        embedded.both(statement)
        embedded.java_agrees("t")
    embedded.both("UPDATE t SET s = %s WHERE id > %s", ["given", 20])
    embedded.others_agree("t")
    embedded.both("TRUNCATE t")
    embedded.others_agree("t")


def test_whole_files_are_dropped_and_other_rows_deleted_by_position(anywhere):
    anywhere.create("t", COLUMNS, "partitioning = ARRAY['p']")
    anywhere.both(FILL)
    contents = 'SELECT content, count(*), sum(record_count) FROM "t$files" GROUP BY 1 ORDER BY 1'
    anywhere.both("DELETE FROM t WHERE p = 1")
    assert anywhere.rows(contents) == [(0, 3, 30)]
    anywhere.both("UPDATE t SET p = 9 WHERE id IN (2, 3)")
    assert anywhere.rows(contents) == [(0, 4, 32), (1, 2, 2)]
    for condition in ("true", "p IS NULL", "id < 4"):
        anywhere.others_agree("t", condition)
    operations = [each.summary.operation.value for each in anywhere.pyiceberg("t").snapshots()]
    assert sorted(operations) == ["append", "delete", "overwrite"]


def test_positions_count_from_the_start_of_the_file(embedded):
    options = '"write.parquet.row-group-size-bytes" = 100000'
    embedded.create("t", "id int, s text", options)
    embedded.both("INSERT INTO t SELECT i, 'row ' || i FROM generate_series(1, 50000) i")
    embedded.both("DELETE FROM t WHERE id BETWEEN 41000 AND 41010 OR id = 9000")
    embedded.both("UPDATE t SET s = 'new' WHERE id > 40990 AND id % 2 = 0 AND id < 41100")
    embedded.others_agree("t", "id > 40900 AND id < 41200")
    assert embedded.value("SELECT count(s) FROM t WHERE id <> 9000") == 50000 - 12


def test_only_changes_to_the_same_files_conflict(anywhere):
    anywhere.create("t", COLUMNS, "partitioning = ARRAY['p']")
    anywhere.both(FILL)
    db, other = anywhere.db, anywhere.connect()
    for ours, theirs, expected in (
        ("UPDATE t SET v = 0 WHERE id = 1", "UPDATE t SET v = 1 WHERE id = 1", "40001"),
        ("DELETE FROM t WHERE p = 2", "UPDATE t SET p = 0 WHERE id = 2", "40001"),
        ("UPDATE t SET v = 0 WHERE id = 3", "DELETE FROM t WHERE p IS NULL", "40001"),
        ("UPDATE t SET v = 0 WHERE id = 4", "DELETE FROM t WHERE id = 5", "COMMIT"),
        ("DELETE FROM t WHERE p = 1", "INSERT INTO t VALUES (41, 1)", "COMMIT"),
    ):
        db.execute(f"BEGIN; {ours}")
        other.execute(theirs)
        assert outcome(db, "COMMIT") == expected, ours
        anywhere.oracle.execute(f"{ours}; {theirs}" if expected == "COMMIT" else theirs)
        anywhere.java_agrees("t")
    db.execute("BEGIN; TABLE t")
    other.execute("UPDATE t SET v = v + 1 WHERE id = 8")
    assert outcome(db, "UPDATE t SET v = 5 WHERE id = 8; COMMIT") == "40001"


@pytest.mark.parametrize("seed", range(2))
def test_a_random_history_agrees(embedded, seed):
    chance = random.Random(seed)
    layout = ("partitioning = ARRAY['bucket(id, 3)']", "sorted_by = ARRAY['v']")[seed]
    embedded.create("t", COLUMNS, layout)

    def statement():
        n, m = chance.randrange(40), chance.randrange(2, 6)
        where = chance.choice([f"id % {m} = 0", f"p = {m}", f"id > {n + 20}", f"v < {m}"])
        source = f"generate_series({n}, {n + 9}) i"
        return chance.choice(
            [
                f"INSERT INTO t SELECT i, i % {m}, i / 3.0 FROM {source}",
                f"DELETE FROM t WHERE {where}",
                f"UPDATE t SET id = id + {m}, v = v + 0.5 WHERE {where}",
                f"MERGE INTO t USING {source} ON id = i WHEN MATCHED AND {where} THEN DELETE"
                f" WHEN MATCHED THEN UPDATE SET s = i WHEN NOT MATCHED THEN INSERT VALUES (i, {m})",
            ]
        )

    for upkeep in chance.sample(UPKEEP * 2, 2 * len(UPKEEP)):
        embedded.both("BEGIN; SAVEPOINT s")
        for _ in range(chance.randrange(1, 5)):
            embedded.both(chance.choice([statement()] * 6 + ["SAVEPOINT s", "ROLLBACK TO s"]))
            embedded.agree("t")
        embedded.both(chance.choice(["COMMIT"] * 4 + ["ROLLBACK"]))
        embedded.java_agrees("t")
        embedded.db.execute(f"ALTER TABLE t {upkeep}")
        embedded.others_agree("t", f"id > {chance.randrange(20)}")
    embedded.others_agree("t")


def copy(db, statement, data, step):
    try:
        with db.cursor() as cursor:
            with cursor.copy(statement) as stream:
                for start in range(0, len(data), step):
                    stream.write(data[start : start + step])
            return cursor.statusmessage
    except psycopg.Error as error:
        return error.sqlstate


def test_copy_reads_what_postgresql_reads(embedded):
    embedded.create("t", "id int NOT NULL, s text, n numeric(5,2)")
    for options, data in (
        ("", b"1\ta\\tb\\\\N\\101\\x42\\\n\t1.005\n2\t\\N\t\\N\n3\t\t0"),
        ("", "4\té\t1\r\n5\tx\t2\r\n\\.\r\n".encode()),
        ("(DELIMITER '|', NULL '')", b"6|a\\|b|\n"),
        ("CSV HEADER", b'id,s,n\n7,"a,""b""\nc",1\n8,,\n9,"",\n10,x"y,"z,2'),
        ("(FORMAT csv, QUOTE '''', ESCAPE '\\')", b"11,'it\\'s \\\\ \\n',3\n"),
        ("(FORMAT csv, FORCE_NULL (n), FORCE_NOT_NULL (s))", b'12,,""\n'),
        ("", b""),
        ("", b"13\tfine\t1\n14\tshort\n"),
        ("", b"13\ta\t1\textra\n"),
        ("", b"x\ta\t1\n"),
        ("", b"\\N\ta\t1\n"),
        ("", b"13\ta\t1000\n"),
        ("", b"13\t\xff\t1\n"),
        ("", b"13\ta\\000\t1\n"),
        ("CSV", b'13,"open,1\n'),
        ("BINARY", b"not binary at all, however long"),
    ):
        for step in (1, 1000):
            statement = f"COPY t FROM STDIN {options}"
            expected = copy(embedded.oracle, statement, data, step)
            assert copy(embedded.db, statement, data, step) == expected, data
        embedded.java_agrees("t")


def test_copy_is_binary_long_partial_or_abandoned(embedded):
    embedded.create("t", "id int, d date, n numeric(9,2), a text[], s text")
    for db in (embedded.oracle, embedded.db):
        with db.cursor().copy("COPY t (a, n, d, id) FROM STDIN BINARY") as stream:
            stream.set_types(["text[]", "numeric", "date", "int4"])
            for id in range(9000):
                row = ["x", None], Decimal(id) / 8, date(2020, 1, 1 + id % 28), id
                stream.write_row(row if id % 5 else (None, None, None, id))
    with (
        embedded.leaving_no_file(),
        pytest.raises(KeyError),
        embedded.db.cursor().copy("COPY t (id) FROM STDIN") as stream,
    ):
        stream.write("1\n" * 20000)
        raise KeyError
    embedded.java_agrees("t")
