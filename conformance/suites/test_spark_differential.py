"""Spark writes and reads random tables, and Lakegate gives the same rows.

`SPARK_SEEDS` is how many tables of each kind to make, and `SPARK_FIRST_SEED` where to start.
"""

import json
import os
from decimal import Decimal
from functools import partial
from random import Random
from uuid import uuid4

import pytest

import clients
from harness import spark
from harness.spark_values import (
    ANY_TEXT,
    MODERN,
    SCALARS,
    TYPES,
    Values,
    comparable,
    quoted,
)

FIRST_SEED = int(os.environ.get("SPARK_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SPARK_SEEDS", "1")))
SETTINGS = {
    "hive.exec.dynamic.partition.mode": "nonstrict",
    "spark.sql.hive.convertMetastoreParquet": "false",
    "spark.sql.hive.convertMetastoreOrc": "false",
    "spark.sql.streaming.fileSink.log.compactInterval": "2",
    # The vectorised reader misreads long decimals in Parquet's second version.
    "spark.sql.parquet.enableVectorizedReader": "false",
    # Compiling a query takes longer than interpreting it over a few rows.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
AS_JSON = "map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS', 'ignoreNullFields', 'false')"


class Case:
    """The steps that make the table `name`, and the columns that it ends up with."""

    def __init__(self, kind, seed, folder):
        self.name, self.random = f"{kind}_{seed}", Random(f"{kind} {seed}")
        self.folder, self.steps, self.columns, self.rows = folder / self.name, [], {}, 0
        self.values = Values(self.random, ANY_TEXT, MODERN)
        KINDS[kind](self)
        self.sql(f"SELECT to_json(struct(*), {AS_JSON}) FROM {self.name}")

    def sql(self, statement):
        self.steps.append(("sql", statement))

    def choose_columns(self, types):
        shuffled = self.random.sample(types, len(types))
        self.columns = {"id": "int"} | {f"c{n}": kind for n, kind in enumerate(shuffled)}

    def create(self, storage, options=None, *, suffix="", folder="", more=""):
        """Each of `options` has a list of values to choose from, in which None leaves it out."""
        chosen = {name: self.random.choice(values) for name, values in (options or {}).items()}
        pairs = [f"'{name}' = {quoted(it)}" for name, it in chosen.items() if it is not None]
        clause = "OPTIONS" if storage.startswith("USING") else "TBLPROPERTIES"
        more += f" {clause} ({', '.join(pairs)})" if pairs else ""
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        place = f"LOCATION 'file:{self.folder}{folder}'"
        self.sql(f"CREATE TABLE {self.name}{suffix} ({columns}) {storage} {more} {place}")

    def some_rows(self):
        first, self.rows = self.rows, self.rows + 12
        kinds = list(self.columns.values())[1:]
        rows = ([str(n), *map(self.values.sql, kinds)] for n in range(first, self.rows))
        rows = ", ".join(f"({', '.join(row)})" for row in rows)
        return f"SELECT * FROM VALUES {rows} AS given ({', '.join(self.columns)})"

    def insert(self, suffix=""):
        self.sql(f"INSERT INTO {self.name}{suffix} {self.some_rows()}")

    def write(self, folder, file_format="parquet", options=""):
        target = f"DIRECTORY 'file:{self.folder}{folder}' USING {file_format} {options}"
        self.sql(f"INSERT OVERWRITE {target} {self.some_rows()}")


def plain(case, storage, options=None, *, types=TYPES, text=ANY_TEXT, years=MODERN, zones=("UTC",)):
    """A table that is written in one of `zones`, and read in UTC."""
    case.values = Values(case.random, text, years)
    case.choose_columns(types)
    case.create(storage, options)
    case.steps.append(("zone", case.random.choice(zones)))
    case.insert()
    case.steps.append(("zone", "UTC"))


def partitioned(case):
    keys = case.random.sample(["int", "boolean", "string", "date", "decimal(9,2)"], 2)
    case.columns = {"id": "int", "a": keys[0], "b": keys[1]}
    case.create("USING parquet", more="PARTITIONED BY (a, b)")
    case.insert()


def changed(case, storage, changes):
    """A table over the files of one whose columns had other types."""
    case.columns = {"id": "int"} | {f"c{n}": old for n, (old, _) in enumerate(changes)}
    case.create(storage, suffix="_old")
    case.insert("_old")
    case.columns |= {f"c{n}": new for n, (_, new) in enumerate(changes)}
    case.create(storage)
    case.insert()


def defaults(case):
    case.columns = {"id": "int"}
    case.create(case.random.choice(["USING parquet", "USING orc"]))
    case.insert()
    case.choose_columns([*SCALARS, "binary"])
    added = [f"{c} {kind} DEFAULT {case.values.sql(kind)}" for c, kind in case.columns.items()]
    case.sql(f"ALTER TABLE {case.name} ADD COLUMNS ({', '.join(added[1:])})")
    case.insert()


def unnamed_orc(case):
    """Hive 1 named ORC's fields by their position."""
    case.choose_columns(TYPES)
    named = case.columns
    kept = list(named.values())[: case.random.randint(2, len(named))]
    case.columns = {f"_col{n}": kind for n, kind in enumerate(kept)}
    case.write("", "orc")
    case.columns = named
    case.create("USING orc")
    case.insert()


def chosen_files(case, globs, options):
    case.choose_columns(["string"])
    for folder, codec in [("a1", "snappy"), ("a2", "gzip"), ("b1", "gzip")]:
        case.write(f"/{folder}", options=f"OPTIONS (compression '{codec}')")
    case.create("USING parquet", options, folder=case.random.choice(globs))


def streamed(case):
    """The folder also holds a file that the streaming query did not commit."""
    case.choose_columns(["string"])
    case.create("USING parquet", suffix="_source", folder="_source")
    for _ in range(3):
        case.insert("_source")
    file_format = case.random.choice(["parquet", "orc"])
    case.write("", file_format)
    case.steps.append(("stream", f"file:{case.folder}_source", f"file:{case.folder}", file_format))
    case.create(f"USING {file_format}")


PARQUET = {
    "compression": ["none", "snappy", "gzip", "zstd", "lz4_raw"],
    "parquet.enable.dictionary": [None, "false"],
    "parquet.writer.version": [None, "v2"],
    "mergeSchema": [None, "true"],
}
ORC = {"compression": ["none", "snappy", "zlib", "zstd", "lz4"], "orc.stripe.size": [None, "1000"]}
CSV = {
    "header": [None, "true"],
    "sep": [None, ";", "\t"],
    "escape": [None, '"'],
    "nullValue": [None, "NA"],
    "compression": [None, "gzip"],
}
GLOBS = ["/*", "/a?", "/[!a]*", "/{a2,b1}", "/*1/*.parquet"]
NAMES = {"pathGlobFilter": ["*.gz.parquet", "*.{snappy,x}.*"], "recursiveFileLookup": ["true"]}
ZONES = ("America/Los_Angeles", "Asia/Kolkata", "Australia/Lord_Howe", "PST", "GMT+08:00")
WIDER = [("tinyint", "int"), ("int", "bigint"), ("int", "double"), ("float", "double")]
WIDER += [("decimal(9,2)", "decimal(20,4)")]
RETYPED = [("int", "string"), ("date", "string"), ("timestamp", "date")]

KINDS = {
    "parquet": partial(plain, storage="USING parquet", options=PARQUET, years=(1900, 9999)),
    "orc": partial(plain, storage="USING orc", options=ORC),
    "csv": partial(plain, storage="USING csv", options=CSV, types=SCALARS),
    "json": partial(plain, storage="USING json"),
    "hive_parquet": partial(plain, storage="STORED AS parquet"),
    "hive_orc": partial(plain, storage="STORED AS orc"),
    "hive_avro": partial(plain, storage="STORED AS avro"),
    "hive_text": partial(plain, storage="STORED AS textfile"),
    "zoned_parquet": partial(plain, storage="USING parquet", years=(1, 2400), zones=ZONES),
    "zoned_orc": partial(plain, storage="USING orc", years=(1600, 2400), zones=ZONES),
    "wider_parquet": partial(changed, storage="USING parquet", changes=WIDER),
    "wider_orc": partial(changed, storage="USING orc", changes=WIDER),
    "old_hive_parquet": partial(plain, storage="STORED AS parquet", years=(1, 1582)),
    "retyped_orc": partial(changed, storage="STORED AS orc", changes=RETYPED),
    "partitioned": partitioned,
    "defaults": defaults,
    "unnamed_orc": unnamed_orc,
    "glob": partial(chosen_files, globs=GLOBS, options={}),
    "filtered": partial(chosen_files, globs=[""], options=NAMES),
    "streamed": streamed,
}


@pytest.fixture
def database(lab):
    name = f"spark_{uuid4().hex[:12]}"
    yield name
    with clients.metastore() as hms:
        if name in hms.get_all_databases():
            hms.drop_database(name, deleteData=False, cascade=True)


@pytest.fixture
def written(database, tmp_path):
    """Each case, with what Spark read from its table."""
    cases = [Case(kind, seed, tmp_path) for seed in SEEDS for kind in KINDS]
    setup = [f"CREATE DATABASE {database} LOCATION 'file:{tmp_path}'", f"USE {database}"]
    setup += [f"SET {name} = {value}" for name, value in SETTINGS.items()]
    scripts = [[("sql", statement) for statement in setup], *(case.steps for case in cases)]
    ready, *results = spark.run(tmp_path, scripts)
    assert not isinstance(ready, spark.SparkError)
    return zip(cases, results, strict=True)


def test_random_tables_read_as_in_spark(lab_db, database, written, subtests):
    for case, lines in written:
        with subtests.test(case.name):
            if isinstance(lines, spark.SparkError):
                raise lines
            objects = [json.loads(line, parse_float=Decimal) for line in lines]
            theirs = sorted([it[name] for name in case.columns] for it in objects)
            ours = lab_db.execute(f"SELECT * FROM hive.{database}.{case.name} ORDER BY id")
            assert theirs
            for our, their in zip(ours, theirs, strict=True):
                for kind, a, b in zip(case.columns.values(), our, their, strict=True):
                    assert comparable(a, kind) == comparable(b, kind), f"{kind} of row {our[0]}"
