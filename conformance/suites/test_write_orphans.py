"""`remove_orphan_files` deletes what a table's writers left, and nothing of anybody else."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import clients
from harness.history import age, files_in, folder_of, local, put
from harness.hive_table import HiveTable
from harness.writing import EMBEDDED, Schema, outcome

COLUMNS = pa.schema([("a", pa.int64())])


@pytest.fixture
def lake(start_gateway, oracle):
    """A schema on a server with no other catalog to ask."""
    with Schema(start_gateway(EMBEDDED), "lake", oracle) as schema:
        yield schema


@pytest.fixture
def unknown(tmp_path):
    """A catalog that the server is not told of."""
    catalog = SqlCatalog("unknown", uri=f"sqlite:///{tmp_path}/unknown.db")
    catalog.create_namespace("s")
    return catalog


def swept(schema, *folders):
    """Ages the folders, removes the orphans of `t`, and gives the files that went."""
    age(*folders)
    before = set().union(*map(files_in, folders))
    schema.execute("remove_orphan_files")
    return {path for path in before if not path.exists()}


def values(table):
    return sorted(table.refresh().scan().to_arrow()["a"].to_pylist())


def test_hidden_files_and_tables_of_other_formats_stay(lake):
    lake.db.execute("CREATE TABLE t WITH (partitioning = ARRAY['_p']) AS SELECT 1 AS _p, 2 AS a")
    folder = folder_of(lake)
    for name in (
        "_checkpoints/offsets",
        "data/_SUCCESS",
        "data/_q=1/file.parquet",
        "metadata/.00000-a.metadata.json.crc",
        "metadata/version-hint.text",
        "export/day=1/file.parquet",
        "data/k=delta/_delta_log/0.json",
        "data/k=delta/file.parquet",
        "data/k=hudi/.hoodie/hoodie.properties",
        "data/k=hudi/day=1/file.parquet",
    ):
        put(folder / name)
    names = ["data/_p=7/left.parquet", "metadata/left.avro", "metadata/00001-cut.metadata.json"]
    orphans = {put(folder / name) for name in [*names, "left.parquet"]}
    assert swept(lake, folder) == orphans
    put(folder / "_delta_log/0.json")
    put(folder / "deltas.parquet")
    assert swept(lake, folder) == set()


def test_only_the_tables_folders_in_a_broad_location_are_swept(lake, tmp_path):
    folder = tmp_path / "everything"
    lake.pyiceberg_catalog().create_table((lake.name, "t"), COLUMNS, f"file://{folder}")
    for name in ("report.csv", "sales/day=1/file.parquet", "data/raw/file.parquet"):
        put(folder / name)
    orphan = put(folder / "data/left.parquet")
    assert swept(lake, folder) == {orphan}


@pytest.mark.parametrize("place", ["", "/inner", "/data/k=1"])
def test_a_table_of_an_unknown_catalog_keeps_its_files(lake, unknown, place):
    lake.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    folder = folder_of(lake)
    other = unknown.create_table("s.other", COLUMNS, f"file://{folder}{place}")
    other.append(pa.table({"a": [7]}))
    orphan = put(folder / "data/left.parquet")
    age(folder)
    other.append(pa.table({"a": [8]}))
    assert lake.execute("remove_orphan_files")["deleted_files"] == "1"
    assert not orphan.exists() and values(other) == [7, 8]


def test_what_is_left_of_a_dropped_table_is_no_obstacle(lake):
    catalog, name = lake.pyiceberg_catalog(), (lake.name, "t")
    dropped = catalog.create_table(name, COLUMNS)
    dropped.append(pa.table({"a": [1]}))
    catalog.drop_table(name)
    folder = local(catalog.create_table(name, COLUMNS).location())
    (manifest,) = files_in(folder, "*-m0.avro")
    manifest.unlink()
    orphan = put(folder / "data/left.parquet")
    assert orphan in swept(lake, folder)


def test_a_second_registration_keeps_its_files(lake, unknown):
    lake.db.execute("CREATE TABLE t AS SELECT 1::bigint AS a")
    folder, first = folder_of(lake), lake.pyiceberg("t").metadata_location
    moved = unknown.register_table("s.moved", first)
    moved.append(pa.table({"a": [2]}))
    notices = lake.notices()
    assert swept(lake, folder) == set()
    assert notices[-1] == "left 3 files that another table may use"
    assert values(moved) == [1, 2]


def test_a_second_name_that_has_stood_still_keeps_its_metadata(lake):
    options = '"write.metadata.delete-after-commit.enabled" = false'
    options += ', "write.metadata.previous-versions-max" = 1'
    lake.db.execute(f"CREATE TABLE t WITH ({options}) AS SELECT 1 AS a")
    first = lake.pyiceberg("t").metadata_location
    lake.pyiceberg_catalog().register_table((lake.name, "twin"), first)
    for n in range(3):
        lake.db.execute(f"INSERT INTO t VALUES ({n})")
    assert [path.name[:5] for path in swept(lake, folder_of(lake))] == ["00001"]
    assert values(lake.pyiceberg("twin")) == [1]
    lake.pyiceberg_catalog().drop_table((lake.name, "twin"))


def test_another_tables_data_path_within_the_location_is_spared(lake):
    lake.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    folder = folder_of(lake)
    properties = {"write.data.path": f"file://{folder}/data"}
    other = lake.pyiceberg_catalog().create_table((lake.name, "u"), COLUMNS, properties=properties)
    other.append(pa.table({"a": [7]}))
    orphan = put(folder / "metadata/left.avro")
    assert swept(lake, folder) == {orphan}
    assert values(other) == [7]


def test_links_are_not_followed_and_spellings_do_not_matter(lake, tmp_path):
    lake.db.execute("CREATE TABLE t (a bigint)")
    folder, outside = folder_of(lake), put(tmp_path / "outside/only copy.txt").parent
    orphan = put(folder / "data/left.parquet")
    (folder / "data/k=1").symlink_to(outside)
    (tmp_path / "mount").symlink_to(folder)
    for n in range(3):
        pq.write_table(pa.table({"a": [n]}), folder / f"data/{n}.parquet")
    (folder / "data/alias.parquet").symlink_to("1.parquet")
    spellings = ["{0}/mount/data/0.parquet", "{1}/data/alias.parquet", "{1}/data//2.parquet"]
    table = lake.pyiceberg("t")
    table.add_files([it.format(tmp_path, folder) for it in spellings])
    assert swept(lake, folder, outside) == {orphan}
    assert values(table) == [0, 1, 2]


def test_in_a_shared_data_path_only_files_named_for_the_table_are_orphans(lake, tmp_path):
    shared = tmp_path / "shared"
    options = f""""write.data.path" = '{shared}', "write.object-storage.enabled" = true"""
    left = {}
    for table in "tu":
        lake.db.execute(f"CREATE TABLE {table} WITH ({options}) AS SELECT 1 AS a")
        live = local(lake.value(f'SELECT file_path FROM "{table}$files"'))
        left[table] = put(live.with_suffix(".left.parquet"))
        put(live.with_name("anybodys.parquet"))
    assert swept(lake, shared) == {left["t"]}
    assert lake.rows("TABLE t UNION ALL TABLE u") == [(1,), (1,)]


def test_nothing_is_deleted_while_a_manifest_or_a_catalog_is_out_of_reach(start_gateway, oracle):
    silent = '[catalogs.silent]\ntype = "hive"\nuri = "thrift://127.0.0.1:9"\n'
    with Schema(start_gateway(EMBEDDED + silent), "lake", oracle) as lake:
        lake.pyiceberg_catalog().create_table((lake.name, "t"), COLUMNS).append(
            pa.table({"a": [1]})
        )
        folder = folder_of(lake)
        put(folder / "data/left.parquet")
        age(folder)
        (manifest,) = files_in(folder, "*-m0.avro")
        content, before = manifest.read_bytes(), files_in(folder)
        manifest.unlink()
        assert outcome(lake.db, "ALTER TABLE t EXECUTE remove_orphan_files") == "58P01"
        manifest.write_bytes(content)
        assert outcome(lake.db, "ALTER TABLE t EXECUTE remove_orphan_files") == "58030"
        assert files_in(folder) == before


def test_a_hive_table_in_the_location_keeps_its_files(lab, start_gateway, oracle, tmp_path):
    folder, gateway = tmp_path / "t", start_gateway(f"{lab.config()}\n{EMBEDDED}")
    with Schema(gateway, "lake", oracle) as schema, HiveTable("a bigint") as hive:
        with clients.metastore() as hms:
            table = hms.get_table(hive.schema, "t")
            table.sd.location = f"file:{folder}"
            hms.alter_table(hive.schema, "t", table)
        catalog = schema.pyiceberg_catalog()
        catalog.create_table((schema.name, "t"), COLUMNS, location=f"file://{folder}")
        for name in ("000000_0", "day=1/000000_0", "data/orphan.parquet"):
            put(folder / name)
        assert swept(schema, folder) == {folder / "data/orphan.parquet"}
