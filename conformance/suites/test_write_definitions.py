"""What `ALTER TABLE` keeps in step with the columns, and commits after a clock that is ahead."""

import json
import sqlite3
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.writing import bag, outcome


def test_the_name_mapping_gains_names_and_moves_none(embedded, tmp_path):
    def add_file(**columns):
        path = tmp_path / f"{columns['id']}.parquet"
        pq.write_table(pa.table({name: [value] for name, value in columns.items()}), path)
        embedded.pyiceberg("t").add_files([f"file://{path}"])

    embedded.db.execute("CREATE TABLE t (id bigint, a text, gone text)")
    add_file(id=1, a="one", gone="secret")
    embedded.db.execute("ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD c text, ADD l bigint[]")
    add_file(id=2, b="two", c="new", l=[2])
    embedded.db.execute("ALTER TABLE t DROP gone, ADD a text, ADD gone text")
    expected = [(1, "one", None, None, None, None), (2, "two", "new", [2], None, None)]
    assert embedded.rows("SELECT * FROM t ORDER BY id") == expected
    scanned = embedded.pyiceberg("t").scan().to_arrow().sort_by("id").to_pylist()
    assert [tuple(row.values()) for row in scanned] == expected
    assert len(embedded.java("t").files()) == 2
    invalid = """ALTER TABLE t SET ("schema.name-mapping.default" = '{')"""
    assert outcome(embedded.db, invalid) == "XX001"


def test_the_properties_of_a_column_follow_it(anywhere):
    metrics, bloom = "write.metadata.metrics.column.", "write.parquet.bloom-filter-enabled.column."
    options = f""""{metrics}card" = 'none', "{metrics}s" = 'full', "{bloom}card" = false"""
    anywhere.create("t", "id int, card text, s text", options)
    anywhere.both("ALTER TABLE t RENAME card TO number")
    anywhere.both("ALTER TABLE t DROP s, ADD card text")
    anywhere.both("INSERT INTO t VALUES (1, 'hush', 'open')")
    properties = anywhere.pyiceberg("t").properties
    assert {key: value for key, value in properties.items() if ".column." in key} == {
        f"{metrics}number": "none",
        f"{bloom}number": "false",
    }
    bounds = anywhere.value('SELECT lower_bounds::text FROM "t$files"')
    assert "open" in bounds and "hush" not in bounds
    anywhere.java_agrees("t")


@pytest.mark.parametrize(
    "statement",
    [
        "COMMENT ON TABLE t IS 'x'",
        "INSERT INTO t VALUES (3)",
        "ALTER TABLE t ADD s text; UPDATE t SET s = 'x'; DELETE FROM t WHERE id = 1",
        "ALTER TABLE t EXECUTE expire_snapshots('0s')",
        "ALTER TABLE t EXECUTE rollback_to_snapshot({})",
    ],
)
def test_java_loads_what_follows_a_writer_whose_clock_is_ahead(embedded, statement):
    def commit_from_the_future():
        old = Path(embedded.pyiceberg("t").metadata_location.removeprefix("file://"))
        metadata = json.loads(old.read_text())
        metadata["last-updated-ms"] += 3_600_000
        new = old.with_name(f"9{old.name}")
        new.write_text(json.dumps(metadata))
        move = "UPDATE iceberg_tables SET metadata_location = ? WHERE metadata_location = ?"
        with sqlite3.connect(embedded.gateway.data_dir / "catalogs/lake/catalog.db") as catalog:
            assert catalog.execute(move, (f"file://{new}", f"file://{old}")).rowcount == 1

    embedded.db.execute("CREATE TABLE t AS SELECT 1 AS id")
    first = embedded.value('SELECT snapshot_id FROM "t$snapshots"')
    embedded.db.execute("INSERT INTO t VALUES (2)")
    commit_from_the_future()
    for each in (statement.format(first), "INSERT INTO t VALUES (4)"):
        embedded.db.execute(each)
        assert bag(embedded.java("t").rows()) == bag(embedded.rows("TABLE t"))


def test_a_table_that_asks_for_protection_is_written_only_once_that_is_reset(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 1 AS id")
    embedded.pyiceberg("t").transaction().set_properties(
        {"s3.sse.type": "kms"}
    ).commit_transaction()
    with embedded.leaving_no_file():
        for statement in ("INSERT INTO t VALUES (2)", "TRUNCATE t", "ALTER TABLE t ADD a int"):
            assert outcome(embedded.db, statement) == "0A000", statement
    embedded.db.execute('ALTER TABLE t RESET ("s3.sse.type")')
    assert outcome(embedded.db, "INSERT INTO t VALUES (2)") == "INSERT 0 1"


def test_one_commit_changes_a_property_twice(anywhere):
    anywhere.both("CREATE TABLE t (id int)")
    anywhere.both("ALTER TABLE t ADD c varchar(3), ADD d text; ALTER TABLE t ALTER c TYPE text")
    anywhere.both("COMMENT ON TABLE t IS 'first'; COMMENT ON TABLE t IS 'second'")
    anywhere.db.execute("""ALTER TABLE t SET ("a.b" = 1); ALTER TABLE t RESET ("a.b")""")
    assert anywhere.value("SELECT obj_description('t'::regclass)") == "second"
