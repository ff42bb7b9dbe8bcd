"""DROP TABLE: which files go, what the client is told, and tables that are broken."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.listing import files_under
from harness.writing import Schema, configuration, outcome

LEFT = "left files of dropped table"
ROW = pa.table({"a": pa.array([2], pa.int32())})


def drop(schema):
    """Drops `t`, and says whether the client was warned of files."""
    notices = schema.notices()
    schema.db.execute("DROP TABLE t")
    assert schema.pyiceberg_catalog().list_tables(schema.name) == []
    return any(notice.startswith(LEFT) for notice in notices)


def created(schema):
    schema.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    return schema.pyiceberg("t")


def overwrite(table, location, content):
    with table.io.new_output(location).create(overwrite=True) as file:
        file.write(content)


def data_files(table):
    return [name for name in files_under(table.location()) if name.endswith(".parquet")]


def ignores_purge(schema):
    """SeaweedFS agrees to purge a table, and deletes nothing from another store."""
    return schema.catalog == "iceberg_rest"


def test_a_table_goes_with_its_files_or_a_warning(anywhere):
    table = created(anywhere)
    anywhere.db.execute("UPDATE t SET a = 2")
    assert data_files(table)
    assert drop(anywhere) == bool(data_files(table)) == ignores_purge(anywhere)


def test_a_file_from_elsewhere_stays(anywhere):
    table = created(anywhere)
    outside = f"{table.location()}-source/a.parquet"
    with table.io.new_output(outside).create() as file:
        pq.write_table(ROW, file)
    anywhere.db.execute("BEGIN; DROP TABLE t")
    table.add_files([outside])
    notices = anywhere.notices()
    # A catalog that keeps a pointer notices any commit since the statement.
    if outcome(anywhere.db, "COMMIT") == "40001":
        anywhere.db.execute("DROP TABLE t")
    assert [notice.startswith(LEFT) for notice in notices] == [True]
    assert table.io.new_input(outside).exists()
    assert data_files(table) == []
    table.io.delete(outside)


@pytest.mark.parametrize("content", [None, b"garbage"])
def test_a_table_without_its_manifest_list_is_dropped(anywhere, content):
    anywhere.db.execute("CREATE TABLE t (a int)")
    table = anywhere.pyiceberg("t")
    table.append(ROW)
    location = table.current_snapshot().manifest_list
    overwrite(table, location, content) if content else table.io.delete(location)
    assert drop(anywhere)
    assert data_files(table)


@pytest.mark.parametrize("catalog", ["lake", "hive"])
def test_a_table_without_its_metadata_file_is_dropped(writing_gateway, oracle, catalog):
    with Schema(writing_gateway, catalog, oracle) as schema:
        table = created(schema)
        table.io.delete(table.metadata_location)
        assert drop(schema)
        assert data_files(table)


@pytest.mark.parametrize("catalog", ["lake", "hive"])
@pytest.mark.parametrize(
    ("changes", "are_files_left"),
    [
        ({"format-version": 3, "next-row-id": 0}, False),
        ({"current-schema-id": 9}, False),
        ({"format-version": 4}, True),
        (None, True),
    ],
)
def test_a_table_that_cannot_be_written_is_dropped(
    writing_gateway, oracle, catalog, changes, are_files_left
):
    with Schema(writing_gateway, catalog, oracle) as schema:
        table = created(schema)
        with table.io.new_input(table.metadata_location).open() as file:
            metadata = json.loads(file.read())
        metadata["schemas"][0]["fields"][0]["type"] = "geometry"
        content = json.dumps(metadata | changes).encode() if changes else b'{"format-vers'
        overwrite(table, table.metadata_location, content)
        assert drop(schema) == bool(data_files(table)) == are_files_left


def test_a_table_of_version_1_is_dropped(anywhere):
    catalog, name = anywhere.pyiceberg_catalog(), (anywhere.name, "t")
    table = catalog.create_table(name, ROW.schema, properties={"format-version": "1"})
    table.append(ROW)
    assert drop(anywhere) == bool(data_files(table)) == ignores_purge(anywhere)


@pytest.mark.parametrize(("catalog", "file"), [("hive", ".metadata.json"), ("java_rest", ".avro")])
def test_a_failing_store_breaks_no_table(
    lab, proxy, start_gateway, writing_gateway, oracle, catalog, file
):
    config = configuration(lab).replace(lab.s3_endpoint, proxy.endpoint)
    denied = start_gateway(config, env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    with Schema(writing_gateway, catalog, oracle) as schema:
        table = created(schema)
        with schema.connect(denied) as db:
            assert outcome(db, "DROP TABLE t") == "42501"
        proxy.faults(slowdown=1, kinds=["GET"], match=file)
        with schema.connect(start_gateway(config)) as db:
            assert outcome(db, "DROP TABLE t") == "58030"
        assert not drop(schema)
        assert data_files(table) == []


def test_a_file_from_elsewhere_stays_though_a_manifest_lists_it_as_deleted(anywhere):
    table = created(anywhere)
    outside = f"{table.location()}-source/a.parquet"
    with table.io.new_output(outside).create() as file:
        pq.write_table(ROW, file)
    table.add_files([outside])
    anywhere.db.execute("TRUNCATE t")
    anywhere.execute("expire_snapshots('0s')")
    anywhere.db.execute("DROP TABLE t")
    assert table.io.new_input(outside).exists()
    table.io.delete(outside)
