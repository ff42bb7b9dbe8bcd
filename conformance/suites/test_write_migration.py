"""`system.snapshot_table`: Iceberg tables over the files of Hive tables, which stay Hive's."""

import os
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.hive_table import HiveTable
from harness.iceberg.lake import kept
from harness.writing import EMBEDDED, Schema, bag, outcome

NULL = "__HIVE_DEFAULT_PARTITION__"
#: Field ids that Iceberg would follow to the wrong columns.
SWAPPED = (("a", "2"), ("b", "1"))


def snapshot(source, target="t"):
    return f"CALL system.snapshot_table('{source}', '{target}')"


def rows(first):
    """Hive ignores the case of names, and Iceberg does not."""
    price = pa.array([Decimal(first) / 4, None], pa.decimal128(9, 2))
    return pa.table({"Id": [first, first + 1], "price": price, "s": [f"s{first}", None]})


@pytest.mark.parametrize("orc", [False, True], ids=["parquet", "orc"])
def test_a_twin_has_statistics_and_never_deletes_hives_files(anywhere, orc):
    with HiveTable("id bigint, price decimal(9,2), s string", "day date", orc=orc) as hive:
        hive.add([rows(0), rows(10)], "2024-01-01")
        hive.add([rows(20), rows(30)], NULL)
        files, original = hive.objects(), anywhere.rows(f"TABLE {hive.name}")
        anywhere.oracle.execute("CREATE TABLE t (id int8, price numeric(9,2), s text, day date)")
        anywhere.oracle.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s, %s)", original)

        notices = anywhere.notices()
        anywhere.db.execute(snapshot(hive.name))
        assert notices[-1] == f"{anywhere.name}.t has 4 files with 8 rows"
        paths = anywhere.rows('SELECT file_path FROM "t$files"')
        assert sorted(paths) == [(f"s3://lake/{key}",) for key in sorted(files)]
        for condition, count in {"id = 11": 1, "s = 's20'": 1, "day IS NULL": 2}.items():
            assert kept(anywhere.db, f"SELECT * FROM t WHERE {condition}", "files") == count
            assert len(anywhere.java("t").files(condition)) == count
            (anywhere.agree if orc else anywhere.others_agree)("t", condition)

        anywhere.both("DELETE FROM t WHERE id IN (0, 1, 10)")
        anywhere.both("ALTER TABLE t RENAME id TO key")
        (anywhere.agree if orc else anywhere.java_agrees)("t")
        assert len(anywhere.java("t").files("key = 21")) == 1
        assert anywhere.execute("optimize")["rewritten_data_files"] == "3"
        assert anywhere.execute("expire_snapshots('0s')")["expired_snapshots"] == "2"
        anywhere.others_agree("t")
        anywhere.db.execute("DROP TABLE t")

        anywhere.db.execute(snapshot(hive.name))
        assert anywhere.pyiceberg("t").properties["gc.enabled"] == "false"
        assert outcome(anywhere.db, 'ALTER TABLE t RESET ("lakegate.snapshot-of")') == "0A000"
        anywhere.db.execute('ALTER TABLE t SET ("gc.enabled" = true)')
        anywhere.db.execute("DROP TABLE t")
        assert hive.objects() == files


def test_the_zoos_columnar_tables_keep_their_rows(embedded, subtests):
    listed = "SELECT tablename FROM pg_tables WHERE schemaname = 'zoo'"
    with embedded.gateway.connect("hive") as hive:
        names = [name for (name,) in hive.execute(listed)]
    names = [name for name in names if name.endswith(("_parquet", "_orc"))]
    assert len(names) > 10
    for name in [*names, "timestamps_int96", "part_custom_location", "empty_partitioned"]:
        with subtests.test(name), embedded.db.transaction(force_rollback=True):
            embedded.db.execute(snapshot(f"hive.zoo.{name}"))
            source = embedded.db.execute(f"TABLE hive.zoo.{name}")
            # Iceberg has no `char(n)`, so nothing is padded.
            padded = [column.type_display.startswith("bpchar") for column in source.description]
            expected = (
                [it.rstrip() if it and pads else it for it, pads in zip(row, padded, strict=True)]
                for row in source
            )
            assert bag(embedded.rows("TABLE t")) == bag(expected)


def test_orphans_are_sought_only_among_the_twins_own_files(start_gateway, oracle, tmp_path):
    source = tmp_path / "logs"
    source.mkdir()
    for first in (0, 10):
        pq.write_table(rows(first), source / f"{first}.parquet")
    gateway = start_gateway(f'{EMBEDDED}[catalogs.files]\ntype = "files"\npath = "{tmp_path}"')
    with Schema(gateway, "lake", oracle) as schema, schema.leaving_no_file():
        schema.db.execute(snapshot("files.public.logs"))
        schema.execute("optimize")
        schema.execute("expire_snapshots('0s')")
        orphan = min(schema.local_files()).with_name("orphan")
        orphan.touch()
        for path in [*schema.local_files(), *source.iterdir()]:
            os.utime(path, (0, 0))
        removed = schema.execute("remove_orphan_files")
        assert removed == {"orphan_file": f"file://{orphan}", "deleted_files": "1"}
        assert schema.value("SELECT count(s) FROM t") == 2
        schema.db.execute("DROP TABLE t")
    assert len(list(source.iterdir())) == 2


def test_a_file_that_was_added_a_moment_ago_is_not_left_out(embedded):
    with HiveTable("id bigint, day date") as hive:
        hive.add([pa.table({"id": [1]})])
        assert embedded.rows(f"TABLE {hive.name}") == [(1, None)]
        hive.add([pa.table({"day": [date(2024, 1, 1)], "id": [2]})])
        embedded.db.execute(snapshot(hive.name))
        assert embedded.rows("SELECT id FROM t WHERE day IS NULL") == [(1,)]
        assert embedded.rows("SELECT id FROM t WHERE day IS NOT NULL") == [(2,)]


def test_what_cannot_be_taken_over_is_refused(embedded):
    embedded.db.execute("CREATE TABLE taken (a int)")
    with HiveTable("a bigint, b bigint", folder="") as hive:
        hive.add([pa.table({"a": [1], "b": [2]})])
        files = hive.objects()
        for source, target, state in (
            ("hive.zoo.types_text", "t", "0A000"),
            ("hive.zoo.nope", "t", "42P01"),
            ("taken", "t", "42809"),
            ("pg_catalog.pg_class", "t", "42809"),
            (hive.name, "taken", "42P07"),
            (hive.name, "nope.t", "3F000"),
            # Hive would take the twin's files for its own.
            (hive.name, f"{hive.name}_iceberg", "0A000"),
        ):
            assert outcome(embedded.db, snapshot(source, target)) == state, (source, target)
        assert hive.objects() == files

        ids = [
            pa.field(name, pa.int64(), metadata={"PARQUET:field_id": id}) for name, id in SWAPPED
        ]
        hive.add([pa.table([[3], [4]], schema=pa.schema(ids))])
        assert outcome(embedded.db, snapshot(hive.name)) == "0A000"
