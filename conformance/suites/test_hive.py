"""Hive tables that the zoo lacks, written straight to the metastore, and the requests they cost."""

import bz2
import datetime as dt
import gzip
import io
import json
import re
import struct
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from hive_metastore.ttypes import (
    EnvironmentContext,
    FieldSchema,
    Partition,
    SerDeInfo,
    StorageDescriptor,
)

import catalogs
import clients
from harness.parquet import parquet

HIVE = "org.apache.hadoop.hive."
LINES = "org.apache.hadoop.mapred.TextInputFormat"
PARQUET = (
    HIVE + "ql.io.parquet.MapredParquetInputFormat",
    HIVE + "ql.io.parquet.serde.ParquetHiveSerDe",
)
ORC = (HIVE + "ql.io.orc.OrcInputFormat", HIVE + "ql.io.orc.OrcSerde")
AVRO = (HIVE + "ql.io.avro.AvroContainerInputFormat", HIVE + "serde2.avro.AvroSerDe")
TEXT = (LINES, HIVE + "serde2.lazy.LazySimpleSerDe")
CSV = (LINES, HIVE + "serde2.OpenCSVSerde")
JSON = (LINES, "org.openx.data.jsonserde.JsonSerDe")
ACID_STORAGE = {
    "kind": ORC,
    "outputFormat": HIVE + "ql.io.orc.OrcOutputFormat",
    "numBuckets": 2,
    "bucketCols": ["id"],
}
EVENTS = "hive.partitions_2000.events"
UNCACHED = {"options": "-c lakegate.result_cache=off"}


def orc(columns, **options):
    file = io.BytesIO()
    pyarrow.orc.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def fields(columns):
    return [FieldSchema(*column.split(" ", 1)) for column in columns.split(", ") if column]


class Warehouse:
    """A database of its own, with one table `t`."""

    def __init__(self, hms, db):
        self.hms, self.db, self.s3 = hms, db, clients.s3()
        self.name = f"test_{uuid.uuid4().hex}"
        self.root = f"s3://lake/{self.name}"
        catalogs.recreate_hive_database(self.name, self.root)
        db.execute(f"SET search_path = {self.name}")

    def storage(self, columns, kind, folder, serde=None):
        serde = SerDeInfo(serializationLib=kind[1], parameters=serde or {})
        location = f"{self.root}/{folder}"
        return StorageDescriptor(fields(columns), location, kind[0], serdeInfo=serde)

    def table(self, columns, kind=PARQUET, *, keys="", serde=None, properties=None, **storage):
        self.default = columns, kind
        descriptor = self.storage(columns, kind, "t", serde)
        vars(descriptor).update(storage)
        table = catalogs.external_table(self.name, "t", descriptor, fields(keys))
        table.parameters |= properties or {}
        if "transactional" in table.parameters:
            table.tableType = "MANAGED_TABLE"
            del table.parameters["EXTERNAL"]
        self.hms.create_table(table)

    def partition(self, value, folder, columns=None, kind=None, **changes):
        storage = self.storage(columns or self.default[0], kind or self.default[1], folder)
        vars(storage).update(changes)
        self.hms.add_partition(Partition([value], self.name, "t", sd=storage, parameters={}))

    def put(self, path, content):
        self.s3.put_object(Bucket="lake", Key=f"{self.name}/{path}", Body=content)

    def rows(self, query="SELECT * FROM t ORDER BY 1"):
        return self.db.execute(query).fetchall()

    def drop(self):
        self.hms.drop_database(self.name, deleteData=False, cascade=True)
        for found in self.s3.list_objects_v2(Bucket="lake", Prefix=self.name).get("Contents", []):
            self.s3.delete_object(Bucket="lake", Key=found["Key"])


@pytest.fixture
def hive(lab_gateway):
    with clients.metastore() as hms, lab_gateway.connect("hive", **UNCACHED) as db:
        warehouse = Warehouse(hms, db)
        yield warehouse
        warehouse.drop()


def explain(db, query):
    return "\n".join(line for (line,) in db.execute(f"EXPLAIN ANALYZE {query}"))


def test_hidden_and_empty_files_are_skipped(hive):
    hive.table("foobar int")
    for value, path in enumerate(["000000_0", "HIVE_UNION_SUBDIR_1/a", "_tmp/a", ".a", "x/_a"]):
        hive.put(f"t/{path}", parquet(fooBar=[value]))
    hive.put("t/empty", b"")
    hive.put("t2/neighbour", parquet(fooBar=[9]))
    assert hive.rows() == [(0,), (1,)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("string", {v: v for v in ["a/b", "a+b", "a b", "100%", "a%2Fb", "é", "k=v", "a:b"]}),
        ("int", {"-1": -1, "2": 2, "10": 10, "__HIVE_DEFAULT_PARTITION__": None}),
        ("timestamp", {"2023-01-01 00:00:00": dt.datetime(2023, 1, 1)}),
        ("decimal(4,2)", {"1.5": Decimal("1.50"), "-10": Decimal("-10.00")}),
        ("boolean", {"true": True, "FALSE": False}),
        ("char(3)", {"a": "a  "}),
        ("double", {"1.0E10": 1e10, "-0.5": -0.5}),
    ],
)
def test_partition_values(hive, kind, values):
    hive.table("id int", keys=f"p {kind}")
    for number, text in enumerate(values):
        hive.partition(text, f"t/{number}%2F +é")
        hive.put(f"t/{number}%2F +é/file", parquet(id=[number]))
    assert hive.rows() == list(enumerate(values.values()))
    for number, value in enumerate(values.values()):
        query = "SELECT id FROM t WHERE p IS NOT DISTINCT FROM %s"
        assert hive.db.execute(query, [value]).fetchall() == [(number,)]


def test_partitions_have_their_own_format_and_schema(hive):
    hive.table("id bigint, note string", keys="p int")
    hive.partition("1", "t/a", "id int")
    hive.put("t/a/file", parquet(id=pa.array([1], pa.int32())))
    hive.partition("2", "elsewhere", kind=TEXT)
    hive.put("elsewhere/file", b"2\x01text\n")
    hive.partition("3", "t/c", "id smallint, old int", ORC)
    hive.put("t/c/file", orc({"_col0": pa.array([3], pa.int16()), "_col1": [7]}))
    hive.partition("4", "t/d", kind=("org.apache.hadoop.mapred.SequenceFileInputFormat", TEXT[1]))
    rows = hive.rows("SELECT * FROM t WHERE p < 4 ORDER BY 1")
    assert rows == [(1, None, 1), (2, "text", 2), (3, "7", 3)]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="SequenceFile"):
        hive.rows()


def test_a_damaged_partition_fails_only_the_queries_that_read_it(hive):
    hive.table("id int", keys="p int")
    for number in (1, 2):
        hive.partition(str(number), f"t/{number}")
        hive.put(f"t/{number}/file", parquet(id=[number]))
    damaged = hive.hms.get_partition(hive.name, "t", ["2"])
    damaged.sd.location = None
    unchecked = EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
    hive.hms.alter_partition_with_environment_context(hive.name, "t", damaged, unchecked)
    hive.db.execute("SET lakegate.max_staleness = '1h'")
    assert hive.rows("SELECT * FROM t WHERE p = 1") == [(1, 1)]
    with pytest.raises(psycopg.errors.DataCorrupted, match="has no location"):
        hive.rows("SELECT * FROM t WHERE p = 2")


def test_orc_matches_by_position_unless_names_disagree(hive):
    hive.table("a int, b int", ORC)
    hive.put("t/numbered", orc({"_col0": [1], "_col1": [10]}))
    hive.put("t/renamed", orc({"a": [2], "old_b": [20], "dropped": [0]}))
    hive.put("t/reordered", orc({"B": [30], "A": [3]}))
    assert hive.rows() == [(1, 10), (2, 20), (3, 30)]


def test_an_acid_file_is_refused_whatever_its_table_says(hive):
    hive.table("id int", ORC)
    names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction"]
    hive.put("t/bucket_0", orc({name: [0] for name in names} | {"row": [{"id": 7}]}))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="ACID"):
        hive.rows()


def test_orc_stripes_are_skipped(hive):
    hive.table("id bigint, name string, at timestamp", ORC)
    ids = range(100_000)
    at = pa.array([10**9 + i * 1001 for i in ids], pa.timestamp("ns"))
    columns = {"id": ids, "name": [f"{i:06}" for i in ids], "at": at}
    hive.put("t/file", orc(columns, stripe_size=10_000, compression="zstd"))
    for condition in ["id = 70000", "name = '070000'"]:
        query = f"SELECT id, at FROM t WHERE {condition}"
        assert hive.rows(query) == [(70_000, dt.datetime(1970, 1, 1, 0, 0, 1, 70_070))]
        assert re.search(r"\b1 of (?!1 )\d+ row groups", explain(hive.db, query))
    assert hive.rows("SELECT count(*), sum(id) FROM t") == [(len(ids), sum(ids))]


def test_pyarrows_negative_fractions_are_not_misread(hive):
    hive.table("at timestamp", ORC)
    hive.put("t/a", orc({"at": [dt.datetime(1940, 1, 1)]}))
    assert hive.rows() == [(dt.datetime(1940, 1, 1),)]
    hive.put("t/b", orc({"at": [dt.datetime(1940, 1, 1, microsecond=500_000)]}))
    hive.db.execute("SET lakegate.max_staleness = 0")
    with pytest.raises(psycopg.errors.DataCorrupted, match="t/b"):
        hive.rows()


def hadoop_blocks(codec):
    def compress(data):
        chunk = pa.compress(data, codec, asbytes=True)
        return struct.pack(">II", len(data), len(chunk)) + chunk

    return lambda data: compress(data[:5]) + compress(data[5:])


@pytest.mark.parametrize(
    ("extension", "compress"),
    [
        ("gz", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
        ("bz2", bz2.compress),
        ("deflate", zlib.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("snappy", hadoop_blocks("snappy")),
        ("lz4", hadoop_blocks("lz4_raw")),
        ("lz4", lambda data: b"".join(pa.compress(part, "lz4") for part in (data[:5], data[5:]))),
    ],
)
def test_compressed_text_is_read_whole_or_not_at_all(hive, extension, compress):
    hive.table("id int", TEXT)
    content = compress("".join(f"{i}\n" for i in range(1000)).encode())
    hive.put(f"t/file.{extension}", content)
    assert hive.rows("SELECT count(*) FROM t") == [(1000,)]
    hive.put(f"t/file.{extension}", content[:-20])
    hive.db.execute("SET lakegate.max_staleness = 0")
    with pytest.raises(psycopg.errors.DataCorrupted, match=f"t/file.{extension}"):
        hive.rows("SELECT count(*) FROM t")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_split_file_has_each_line_once_and_one_header(hive, ending):
    """Lines of 1024 bytes end right at the splits; with CRLF, a split falls between the two."""
    hive.table("id int, pad string", TEXT, properties={"skip.header.line.count": "1"})
    lines = ["h" * 1023] + [f"{i}\x01".ljust(1024 - len(ending), "x") for i in range(20_000)]
    hive.put("t/file", ending.join(lines).encode())
    assert hive.rows("SELECT count(*), sum(id) FROM t") == [(20_000, sum(range(20_000)))]


def test_an_lz4_frame_needs_its_end_mark(hive):
    hive.table("id int", TEXT)
    hive.put("t/file.lz4", pa.compress(b"1\n", "lz4", asbytes=True)[:-4])
    with pytest.raises(psycopg.errors.DataCorrupted, match=r"t/file\.lz4"):
        hive.rows()


def test_headers_and_footers_are_per_file(hive):
    counts = {"skip.header.line.count": "2", "skip.footer.line.count": "1"}
    hive.table("id string", TEXT, properties=counts)
    hive.put("t/a", b"h\nh\n1\n2\nf\n")
    hive.put("t/b.gz", gzip.compress(b"h\nh\n3\nf"))
    hive.put("t/c", b"h\n")
    assert hive.rows() == [("1",), ("2",), ("3",)]


def test_delimited_text_follows_hives_rules(hive):
    serde = {"field.delim": "|", "colelction.delim": ",", "mapkey.delim": ":", "escape.delim": "\\"}
    hive.table("id int, n int, s varchar(3), l array<int>, m map<string,int>", TEXT, serde=serde)
    hive.put("t/file", b"1|1.9|a\\|bc|1,\\N,x|a:1,b|extra\n2|x|\xff||\n3\n")
    assert hive.rows() == [
        (1, 1, "a|b", [1, None, None], {"a": 1, "b": None}),
        (2, None, "\ufffd", [], {}),
        (3, None, None, None, None),
    ]


def test_open_csv(hive):
    hive.table("id string, note string", CSV, serde={"separatorChar": ";"})
    hive.put("t/file", b'1;"a;""b"" \\"c\\""\n2;\n3\n')
    assert hive.rows() == [("1", 'a;"b" "c"'), ("2", ""), ("3", None)]


def test_json(hive):
    hive.table("id int, ts decimal(38,0), s struct<a:string>", JSON, serde={"mapping.ts": "time"})
    hive.put("t/a", b'{"ID": "1", "time": 123456789012345678901, "x": 1, "s": {"A": [1]}}\n{}')
    assert hive.rows() == [(1, 123456789012345678901, {"a": "[1]"}), (None, None, None)]
    hive.put("t/b", b'{"id": 1}\n{"id": [2]}\n')
    hive.db.execute("SET lakegate.max_staleness = 0")
    with pytest.raises(psycopg.errors.InvalidTextRepresentation, match='t/b": line 2: column "id"'):
        hive.rows()


def avro(schema, *records):
    """Strings and numbers in `records` are already encoded."""

    def sized(data):
        length, out = len(data) << 1, b""
        while length > 127:
            length, out = length >> 7, out + bytes([length & 127 | 128])
        return out + bytes([length]) + data

    marker = b"m" * 16
    header = b"Obj\x01\x02" + sized(b"avro.schema") + sized(json.dumps(schema).encode()) + b"\0"
    return header + marker + bytes([len(records) << 1]) + sized(b"".join(records)) + marker


def record(**members):
    members = [{"name": name, **field} for name, field in members.items()]
    return {"type": "record", "name": "r", "fields": members}


def test_an_avro_table_follows_its_own_schema(hive):
    suit = {"type": {"type": "enum", "name": "suit", "symbols": ["HEARTS", "SPADES"]}}
    current = record(
        userId={"type": "long", "aliases": ["uid"]},
        suit=suit,
        level={"type": "int", "default": 7},
        note={"type": ["null", "string"], "default": None},
        tags={"type": {"type": "map", "values": "int"}, "default": {"a": 1}},
    )
    hive.table("userid bigint", AVRO, properties={"avro.schema.literal": json.dumps(current)})
    hive.put("t/old", avro(record(suit=suit, uid={"type": "int"}), b"\x02\x02"))
    hive.put("t/new", avro(current, b"\x04\x00\x06\x02\x02x\x00"))
    assert hive.rows() == [(1, "SPADES", 7, None, {"a": 1}), (2, "HEARTS", 3, "x", {})]


def test_a_spark_table_with_a_placeholder_schema(hive):
    members = [{"name": "Id", "type": "long"}, {"name": "note", "type": "string"}]
    schema = json.dumps({"type": "struct", "fields": members})
    properties = {
        "spark.sql.sources.provider": "csv",
        "spark.sql.sources.schema.numParts": "2",
        "spark.sql.sources.schema.part.0": schema[:20],
        "spark.sql.sources.schema.part.1": schema[20:],
    }
    serde = {"path": f"{hive.root}/real/one.csv", "header": "true", "sep": ";"}
    hive.table("col array<string>", TEXT, serde=serde, properties=properties)
    hive.put("real/one.csv", b'Id;note\n1;"a\\"b"\n2;\n')
    assert hive.rows("SELECT id, note FROM t ORDER BY 1") == [(1, 'a"b'), (2, None)]


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"properties": {"transactional": "true"}, **ACID_STORAGE}, "ACID"),
        ({"properties": {"spark.sql.sources.provider": "DELTA"}}, "Delta Lake"),
        ({"inputFormat": "org.apache.hudi.hadoop.HoodieParquetInputFormat"}, "Hudi"),
        ({"inputFormat": HIVE + "ql.io.SymlinkTextInputFormat"}, "symlink"),
        ({"properties": {"projection.enabled": "true"}}, "partition projection"),
        ({"properties": {"storage_handler": "x.HBaseStorageHandler"}}, "HBase"),
        ({"kind": (LINES, HIVE + "serde2.RegexSerDe")}, "RegexSerDe"),
        ({"kind": TEXT, "serde": {"serialization.encoding": "UTF-16"}}, "UTF-16"),
    ],
)
def test_what_is_not_read_is_refused_by_name(hive, definition, words):
    hive.table("id int", **definition)
    hive.put("t/file", parquet(id=[1]))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=words):
        hive.rows("SELECT count(*) FROM t")


@pytest.mark.parametrize(
    ("table", "key", "value", "plan"),
    [("bucketed", "nationkey", 7, "1 of 4"), ("bucketed_partitioned", "name", "'PERU'", "of 10")],
)
def test_buckets_are_skipped(lab_db, table, key, value, plan):
    query = f"SELECT name FROM hive.zoo.{table} WHERE {key} = "
    assert plan in explain(lab_db, f"{query}{value}")
    for held, name in lab_db.execute(f"SELECT {key}, name FROM hive.zoo.{table}").fetchall():
        assert lab_db.execute(f"{query}%s", [held]).fetchall() == [(name,)]


@pytest.mark.parametrize("names", [["000000_0"], ["a", "b"], ["000000_0", "000001_0", "000002_0"]])
def test_files_that_do_not_fit_the_buckets_are_all_read(hive, names):
    hive.table("id int", numBuckets=2, bucketCols=["id"])
    for name in names:
        hive.put(f"t/{name}", parquet(id=[1]))
    assert hive.rows("SELECT count(*) FROM t WHERE id = 1") == [(len(names),)]


def test_a_partition_has_its_own_bucket_count(hive):
    hive.table("id int", keys="p int", numBuckets=2, bucketCols=["id"])
    hive.partition("1", "t/a", numBuckets=3, bucketCols=["id"])
    for bucket in range(3):
        hive.put(f"t/a/00000{bucket}_0", parquet(id=[3 + bucket]))
    assert hive.rows("SELECT id FROM t WHERE id = 5") == [(5,)]
    assert "1 of 3 files" in explain(hive.db, "SELECT id FROM t WHERE id = 5")


@pytest.mark.parametrize("rows", ["0", "99"])
def test_a_row_count_is_only_a_hint(hive, rows):
    hive.table("id int", properties={"numRows": rows, "DO_NOT_UPDATE_STATS": "true"})
    hive.put("t/file", parquet(id=[1, 2]))
    assert hive.hms.get_table(hive.name, "t").parameters["numRows"] == rows
    assert hive.rows("SELECT count(*) FROM t") == [(2,)]


@pytest.mark.parametrize("scheme", ["s3", "s3a", "s3n"])
def test_every_spelling_of_s3(hive, scheme):
    serde = {"path": f"{hive.root}/real".replace("s3", scheme, 1)}
    hive.table("id int", serde=serde, properties={"spark.sql.sources.provider": "parquet"})
    hive.put("real/a b+c%20é#?", parquet(id=[1]))
    assert hive.rows() == [(1,)]


def test_staleness_is_bounded_and_a_replaced_file_is_never_misread(hive):
    hive.table("id int", TEXT)
    hive.put("t/a", b"1\n")
    assert hive.rows() == [(1,)]
    hive.put("t/b", b"2\n")
    assert hive.rows() == [(1,)]
    hive.db.execute("SET lakegate.max_staleness = 0")
    assert hive.rows() == [(1,), (2,)]
    hive.db.execute("RESET lakegate.max_staleness")
    hive.put("t/c", b"3\n")
    hive.db.execute("CALL system.flush_cache('t'); EXPLAIN SELECT * FROM t")
    hive.put("t/c", b"4\n")
    hive.put("t/d", b"5\n")
    assert hive.rows() == [(1,), (2,), (4,), (5,)]


@pytest.mark.parametrize("keys", ["", "p int"])
def test_rows_that_moved_are_followed(hive, keys):
    hive.table("id int", keys=keys)
    folder = "t/p=1" if keys else "t"
    hive.put(f"{folder}/a", parquet(id=[1]))
    if keys:
        hive.partition("1", "t/p=1")
    assert hive.rows("SELECT id FROM t") == [(1,)]

    hive.put("moved/a", parquet(id=[2]))
    moved = (
        hive.hms.get_partition(hive.name, "t", ["1"])
        if keys
        else hive.hms.get_table(hive.name, "t")
    )
    moved.sd.location = f"{hive.root}/moved"
    (hive.hms.alter_partition if keys else hive.hms.alter_table)(hive.name, "t", moved)
    hive.s3.delete_object(Bucket="lake", Key=f"{hive.name}/{folder}/a")
    # Another table over the old folder has its listing renewed, while `t` is remembered as it was.
    storage = hive.storage("id int", PARQUET, folder)
    hive.hms.create_table(catalogs.external_table(hive.name, "other", storage, []))
    hive.db.execute("CALL system.flush_cache('other')")
    assert hive.rows("SELECT id FROM other") == []
    assert hive.rows("SELECT id FROM t") == [(2,)]


def test_a_transaction_keeps_the_files_that_it_saw(hive):
    hive.table("id int", TEXT, keys="p int")
    hive.put("t/p=1/a", b"1\n")
    hive.partition("1", "t/p=1")
    hive.db.execute("SET lakegate.max_staleness = 0")
    with hive.db.transaction():
        assert hive.rows() == [(1, 1)]
        hive.put("t/p=1/b", b"2\n")
        hive.put("t/p=2/a", b"3\n")
        hive.partition("2", "t/p=2")
        assert hive.rows() == [(1, 1)]
    assert hive.rows() == [(1, 1), (2, 1), (3, 2)]


@pytest.mark.parametrize(("log", "name"), [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")])
def test_a_plain_table_over_another_format_is_refused(hive, log, name):
    hive.table("id int")
    hive.put("t/a", parquet(id=[1]))
    hive.put(f"t/{log}/0", b"{}")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=name):
        hive.rows()


def test_a_partition_that_moved_is_not_sought_in_an_older_listing(hive):
    hive.table("id int", keys="p int")
    for value in range(4):
        hive.put(f"t/p={value}/a", parquet(id=[value]))
        hive.partition(str(value), f"t/p={value}")
    assert len(hive.rows()) == 4
    hive.put("t/moved/a", parquet(id=[100]))
    partition = hive.hms.get_partition(hive.name, "t", ["1"])
    partition.sd.location = f"{hive.root}/t/moved"
    partition.parameters = {"transient_lastDdlTime": "1"}
    hive.hms.alter_partition(hive.name, "t", partition)
    assert hive.rows("SELECT id FROM t WHERE p = 1") in ([(1,)], [(100,)])


def test_a_union_shows_the_first_table_of_each_name(lab, start_gateway):
    union = '[catalogs.both]\ntype = "union"\nof = ["iceberg_rest", "hive"]'
    db = start_gateway(lab.config() + union).connect("both")
    assert db.execute("SELECT count(*) FROM zoo.part_multi").fetchone() == (7,)
    assert db.execute('SELECT * FROM tpch_sf0_01."nation$snapshots"').fetchall()
    listed = "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'tpch_sf0_01'"
    assert db.execute(listed).fetchone() == (8,)


def test_a_full_scan_makes_one_flat_listing_and_a_warm_one_none(lab, proxy, start_gateway):
    db = start_gateway(lab.config(proxy.endpoint)).connect(**UNCACHED)
    query, answer = f"SELECT sum(id) FROM {EVENTS}", (sum(range(20_000)),)
    assert db.execute(query).fetchone() == answer
    assert (proxy.stats()["LIST"], proxy.stats()["GET"]) == (2, 2000)
    assert not proxy.stats().get("HEAD")
    proxy.reset()
    assert db.execute(query).fetchone() == answer
    assert db.execute(f"SELECT count(*) FROM {EVENTS} WHERE shard = 1").fetchone() == (2000,)
    assert not proxy.stats().get("LIST")


def test_concurrent_queries_of_one_partition_make_one_list(lab, proxy, start_gateway):
    gateway = start_gateway(lab.config(proxy.endpoint))
    query = f"SELECT min(id) FROM {EVENTS} WHERE day = '2020-01-02' AND shard = 3"
    with ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda _: gateway.connect().execute(query).fetchone(), range(20))
        assert set(answers) == {(130,)}
    assert proxy.stats()["LIST"] == 1
