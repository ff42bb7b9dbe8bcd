"""With users, a catalog that others can change leads to no local file outside `local_roots`."""

import itertools
import json
import os
from uuid import uuid4

import pyarrow as pa
import pytest
from hive_metastore.ttypes import FieldSchema, Partition

import catalogs
import clients
from harness.access import RELOADED, answer, everything_said, log_in, reload, user
from harness.activity import last_query
from harness.cluster import section
from harness.gateway import Gateway
from harness.iceberg.table import Table
from harness.parquet import parquet
from harness.writing import EMBEDDED

ANN = user("ann", read=["*"], write=["*"], admin=True)
SUM = "SELECT sum(id) FROM t"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def outside(tmp_path):
    """Its name starts as the root's does."""
    (tmp_path / "root2").mkdir()
    (tmp_path / "root2/unlisted.parquet").write_bytes(parquet(id=[9]))
    return tmp_path / "root2"


def roots(*folders):
    return f"local_roots = {[str(folder) for folder in folders]}\n"


def table_at(folder, rest_server):
    table = rest_server.tables["public", "t"] = Table(folder, {"id": "int"})
    return table, table.append([{"id": 1}, {"id": 2}])[0]


def test_roots_hold_only_with_users_and_are_reloaded(rest_server, root, start_gateway):
    table_at(root / "t", rest_server)
    gateway, config = start_gateway(rest_server.section()), rest_server.section() + ANN
    assert answer(gateway.connect(), SUM) == [(3,)]
    (root.parent / "alias").symlink_to(root)
    for given, expected in [
        ([], "42501"),
        ([root], [(3,)]),
        ([root / "t/metadata"], "42501"),
        ([os.path.relpath(root)], [(3,)]),
        ([root.parent / "alias"], [(3,)]),
    ]:
        assert reload(gateway, roots(*given) + config) == RELOADED
        assert answer(log_in(gateway, "ann"), SUM) == expected, given
    assert "is not a local path" in reload(gateway, roots("s3://bucket") + config)


@pytest.mark.parametrize("part", ["manifest list", "manifest", "data", "deletes"])
@pytest.mark.parametrize("way", ["path", "link"])
def test_no_file_of_a_table_lies_outside(rest_server, root, outside, start_gateway, part, way):
    (root / "link").symlink_to(outside)
    table = rest_server.tables["public", "t"] = Table(root, {"id": "int"})

    def place(name):
        stray = outside if way == "path" else root / "link"
        table.location = str(stray if name == part else root)

    place("data")
    (data,) = table.data([{"id": 1}, {"id": 2}])
    place("deletes")
    deletes = table.position_deletes((data, [0]))
    place("manifest")
    manifests = [table.manifest([data]), table.manifest([deletes])]
    place("manifest list")
    table.commit_manifests(manifests)
    assert answer(start_gateway(rest_server.section()).connect(), SUM) == [(2,)]
    gateway = start_gateway(roots(root) + rest_server.section() + ANN)
    assert answer(log_in(gateway, "ann"), SUM) == "42501"


@pytest.mark.parametrize("way", ["path", "link"])
def test_nothing_is_written_or_deleted_outside(rest_server, root, outside, start_gateway, way):
    (root / "link").symlink_to(outside)
    stray = str(outside if way == "path" else root / "link")
    table, _ = table_at(root / "t", rest_server)
    table.metadata["location"] = stray
    os.utime(outside / "unlisted.parquet", (0, 0))
    db = log_in(start_gateway(roots(root) + rest_server.section() + ANN), "ann")
    assert answer(db, "INSERT INTO t VALUES (3)") == "42501"
    assert "local_roots" in everything_said(db, "ALTER TABLE t EXECUTE remove_orphan_files")
    assert os.listdir(outside) == ["unlisted.parquet"]


def test_what_another_catalog_has_cached_stays_out_of_reach(rest_server, tmp_path, start_gateway):
    """Even a root that holds the data directory does not open it."""
    gateway = start_gateway(roots("/") + EMBEDDED + rest_server.section() + ANN)
    db = log_in(gateway, "ann", "lake")
    db.execute("CREATE TABLE t AS SELECT 3 AS id")
    assert answer(db, SUM) == [(3,)]
    twin = rest_server.tables["public", "t"] = Table(tmp_path / "twin", {"id": "int"})
    (newest,) = gateway.data_dir.rglob("*.metadata.json")
    twin.metadata = json.loads(newest.read_text())
    assert "data_dir" in everything_said(db, "SELECT sum(id) FROM rest.public.t")


@pytest.mark.parametrize("home", [".", "t"])
def test_a_folder_of_files_passes_over_the_data_directory(tmp_path, home):
    (tmp_path / "t").mkdir()
    (tmp_path / "t/a.parquet").write_bytes(parquet(id=[3]))
    files = f'[catalogs.files]\ntype = "files"\npath = "{tmp_path}"\ntables.t.format = "parquet"\n'
    with Gateway(tmp_path / home, files + EMBEDDED + ANN) as gateway:
        db = log_in(gateway, "ann")
        db.execute("CREATE TABLE lake.public.pay AS SELECT 100::bigint AS id")
        for own in ["log", "lakegate.toml"]:
            (tmp_path / home / own).unlink()
        assert answer(db, SUM) == [(3,)]
        listed = "SELECT tablename FROM pg_tables WHERE schemaname NOT LIKE ALL ('{pg_%,info%}')"
        assert answer(db, listed) == [("t",)]


def test_workers_keep_to_the_gateways_roots(rest_server, root, outside, start_gateway):
    table, _ = table_at(root / "t", rest_server)
    worker = start_gateway(section(), command=["worker"])
    gateway = start_gateway(roots(root) + rest_server.section() + ANN + section([worker.port]))
    db = log_in(gateway, "ann")
    assert (answer(db, SUM), last_query(db)["workers"]) == ([(3,)], 1)
    table.location = str(outside)
    stray = table.data([{"id": 4}])
    table.location = str(root)
    table.commit(*stray)
    assert answer(db, SUM) == "42501"


@pytest.fixture
def hive(lab, root, start_gateway):
    """Registers a table `t` at a location, and says what comes of reading it."""
    schema = f"h{uuid4().hex[:12]}"
    catalogs.recreate_hive_database(schema, f"s3://lake/{schema}")
    db = log_in(start_gateway(roots(root) + lab.config() + ANN), "ann", "hive")
    names = (f"t{n}" for n in itertools.count())

    def read(location, partition=None, serde=None, **parameters):
        name, columns = next(names), pa.schema({"id": pa.int64()})
        keys = [FieldSchema("p", "int")] if partition else []
        table = catalogs.external_table(
            schema, name, catalogs.parquet_storage(columns, location), keys
        )
        table.parameters |= parameters
        table.sd.serdeInfo.serializationLib = serde or table.sd.serdeInfo.serializationLib
        with clients.metastore() as hms:
            hms.create_table(table)
            if partition:
                storage = catalogs.parquet_storage(columns, partition)
                hms.add_partition(Partition(["1"], schema, name, sd=storage, parameters={}))
        return everything_said(db, f"SELECT sum(id) FROM {schema}.{name}")

    yield read
    with clients.metastore() as hms:
        hms.drop_database(schema, deleteData=False, cascade=True)


def test_a_metastore_names_nothing_outside(hive, root, outside):
    for folder in ["plain", "within", "leaky/deep"]:
        (root / folder).mkdir(parents=True)
    (root / "plain/a.parquet").write_bytes(parquet(id=[3]))
    (root / "within/a.parquet").symlink_to(root / "plain/a.parquet")
    (root / "leaky/deep/link").symlink_to(outside)
    inside, iceberg = f"file:{root}/plain", Table(outside / "iceberg", {"id": "int"})
    assert hive(inside) == hive(f"file:{root}/within") == "[[b'3']]"
    avro = "org.apache.hadoop.hive.serde2.avro.AvroSerDe"
    for said in [
        hive(f"file:{outside}"),
        hive(f"file:{root}/../root2"),
        hive(f"file:{root}/leaky"),
        hive(inside, partition=f"file:{outside}"),
        hive(inside, table_type="ICEBERG", metadata_location=iceberg.publish()),
        hive(inside, serde=avro, **{"avro.schema.url": f"file://{outside}/unlisted.avsc"}),
    ]:
        assert "local_roots" in said or "dot segment" in said
        assert "unlisted.parquet" not in said
