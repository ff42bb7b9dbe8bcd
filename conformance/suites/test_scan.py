"""Parquet and ORC files as pyarrow writes them: conversions, damage, and what is skipped."""

import math
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from harness.parquet import with_footer
from harness.writing import duckdb

ROWS = 200_000


@pytest.fixture
def lake(tmp_path, start_gateway):
    class Lake:
        def write(self, path, columns, **options):
            file = tmp_path / "public" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), file, **options)
            return file

        def connect(self, cache="256MiB"):
            config = f'[catalogs.files]\ntype = "files"\npath = "{tmp_path}"\n'
            gateway = start_gateway(f'{config}[cache]\nmemory = "{cache}"\n')
            options = "-c lakegate.result_cache=off"
            return gateway.connect("files", prepare_threshold=None, options=options)

    return Lake()


def rows(db, query):
    return db.execute(query).fetchall()


def plan(db, query):
    return "\n".join(line for (line,) in rows(db, f"EXPLAIN ANALYZE {query}"))


def kept(db, query, unit):
    return tuple(map(int, re.search(rf"(\d+) of (\d+) {unit}", plan(db, query)).groups()))


@pytest.mark.parametrize(
    ("notes", "is_julian"),
    [
        ({"org.apache.spark.version": "2.4.8"}, True),
        ({"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}, True),
        ({"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyINT96": ""}, False),
        ({"org.apache.spark.version": "10.0.0"}, False),
    ],
)
def test_julian_days_keep_their_dates(lake, notes, is_julian):
    # The Julian 1 January 1000 is our 6 January.
    stored, modern = datetime(1000, 1, 6, 12), datetime(2020, 1, 1)
    meant = datetime(1000, 1, 1, 12) if is_julian else stored
    stamps = [stored, modern]
    table = pa.table({"d": [it.date() for it in stamps], "list": [[it] for it in stamps]})
    lake.write("t.parquet", table.replace_schema_metadata(notes), row_group_size=1)
    db = lake.connect()
    assert rows(db, f"SELECT * FROM t WHERE d = '{meant.date()}'") == [(meant.date(), [meant])]
    assert rows(db, "SELECT min(d), max(d) FROM t") == [(meant.date(), modern.date())]
    assert kept(db, "SELECT * FROM t WHERE d < '2000-01-01'", "row groups") == (1, 2)


def test_a_column_that_is_named_twice_is_refused(lake):
    lake.write("t/1.parquet", {"a": [1]})
    lake.write("t/2.parquet", pa.table([[2], [3]], names=["a", "a"]))
    with pytest.raises(psycopg.errors.DuplicateColumn, match=r"2\.parquet"):
        rows(lake.connect(), "SELECT * FROM t")


def test_int96_reaches_every_year(lake):
    stamps = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 5), datetime(9999, 12, 31)]
    columns = {"at": stamps, "list": [[stamp] for stamp in stamps]}
    lake.write("t/0.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    db = lake.connect()
    assert rows(db, "SELECT at, list FROM t") == [(stamp, [stamp]) for stamp in stamps]
    assert rows(db, "SELECT count(*) FROM t WHERE at > '2300-01-01'") == [(1,)]


def test_units_and_unsigned_integers_are_converted(lake):
    columns = {
        "ms": pa.array([-1], pa.timestamp("ms")),
        "ns": pa.array([-1], pa.timestamp("ns")),
        "clock": pa.array([1500], pa.time32("ms")),
        "u32": pa.array([2**32 - 1], pa.uint32()),
        "u64": pa.array([2**64 - 1], pa.uint64()),
        "word": pa.array(["x"]).dictionary_encode(),
    }
    lake.write("t/0.parquet", columns)
    before = datetime(1970, 1, 1) - timedelta(microseconds=1)
    assert rows(lake.connect(), "SELECT * FROM t WHERE u32 > 5 AND u64 > 5") == [
        (
            before.replace(microsecond=999000),
            before,
            time(0, 0, 1, 500000),
            2**32 - 1,
            2**64 - 1,
            "x",
        )
    ]


def test_nan_is_greatest_though_bounds_leave_it_out(lake):
    lake.write("t/0.parquet", {"x": [1.0, -math.nan, 0.0, -0.0]}, row_group_size=2)
    db = lake.connect()
    assert rows(db, "SELECT x::text FROM t WHERE x > 2") == [("NaN",)]
    assert rows(db, "SELECT x::text FROM t ORDER BY t.x DESC LIMIT 1") == [("NaN",)]
    assert rows(db, "SELECT count(*) FROM t WHERE x = 0") == [(2,)]


def test_a_signalling_nan_of_half_precision_is_a_nan(lake):
    halves = pa.array([0xFC01, 0x3E00], pa.uint16()).view(pa.float16())
    lake.write("t/0.parquet", {"x": halves})
    assert rows(lake.connect(), "SELECT x::text FROM t ORDER BY t.x") == [("1.5",), ("NaN",)]


def write_orc_in_zone(file, times, zone, compression="uncompressed"):
    """Writes the seconds since 2015 that `times` have in UTC, as if they counted in `zone`."""
    table = pa.table({"id": range(len(times)), "at": pa.array(times, pa.timestamp("us"))})
    pyarrow.orc.write_table(table, file, compression=compression)
    content = file.read_bytes().replace(b"\x1a\x03GMT", b"\x1a%c%s" % (len(zone), zone.encode()))
    # The length of the stripe's footer stands before the number of its rows.
    length = re.compile(rb"(?s)(?<=\x20).(?=\x28%c)" % len(times))
    file.write_bytes(length.sub(lambda old: bytes([old[0][0] + len(zone) - 3]), content, count=1))


def mark_orc_as_from_java(file, calendar=1):
    """Adds a writer and a calendar to the footer, whose length is the postscript's first field."""
    content = file.read_bytes()
    cut, added = len(content) - 1 - content[-1], b"\x48\x00\x58%c" % calendar
    script = bytes([content[cut], content[cut + 1] + len(added)]) + content[cut + 2 :]
    file.write_bytes(content[:cut] + added + script)


@pytest.mark.parametrize(
    ("zone", "compression", "summer_hours"),
    [
        ("America/Los_Angeles", "uncompressed", 1),
        ("Australia/Sydney", "uncompressed", -1),
        ("GMT+08:00", "uncompressed", 0),
        ("PST", "snappy", 1),
    ],
)
def test_orc_timestamps_are_what_the_writers_clocks_showed(
    lake, tmp_path, zone, compression, summer_hours
):
    januaries = [datetime(year, 1, 15, 12, 0, 0, 500) for year in (2024, 2100, 9999)]
    julys = [january.replace(month=7) for january in januaries]
    stored = januaries + [july - timedelta(hours=summer_hours) for july in julys]
    write_orc_in_zone(tmp_path / "t.orc", stored, zone, compression)
    found = rows(lake.connect(), "SELECT at FROM t ORDER BY id")
    assert found == [(moment,) for moment in januaries + julys]


def test_orc_from_java_has_standard_time_before_1900(lake, tmp_path):
    times = [datetime(1753, 1, 1), datetime(1899, 12, 30)]
    write_orc_in_zone(tmp_path / "t.orc", times, "Asia/Shanghai")
    mark_orc_as_from_java(tmp_path / "t.orc")
    assert rows(lake.connect(), "SELECT at FROM t ORDER BY id") == [(moment,) for moment in times]


def test_an_unknown_orc_zone_is_refused_only_for_timestamps(lake, tmp_path):
    write_orc_in_zone(tmp_path / "t.orc", [datetime(2024, 1, 1)] * 3, "Mars/Olympus")
    db = lake.connect()
    assert rows(db, "SELECT id FROM t ORDER BY id") == [(0,), (1,), (2,)]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"t\.orc.*Mars/Olympus"):
        db.execute("SELECT at FROM t")


def test_orc_from_java_is_julian_unless_it_says_otherwise(lake, tmp_path):
    pyarrow.orc.write_table(pa.table({"d": [date(1000, 1, 6)]}), tmp_path / "t.orc")
    mark_orc_as_from_java(tmp_path / "t.orc", calendar=0)
    assert rows(lake.connect(), "SELECT d FROM t WHERE d < '1000-01-02'") == [(date(1000, 1, 1),)]


def test_orc_decimals_of_hive_0_11_have_no_declared_digits(lake, tmp_path):
    file = tmp_path / "t.orc"
    pyarrow.orc.write_table(pa.table({"n": pa.array([Decimal("1.25")], pa.decimal128(9, 2))}), file)
    file.write_bytes(file.read_bytes().replace(b"\x28\x09\x30\x02", b"\x28\x00\x30\x00"))
    assert rows(lake.connect(), "SELECT n::text FROM t") == [("1.2500000000",)]


def test_duckdbs_intervals_and_infinities(lake, tmp_path):
    duckdb().execute(f"""
        COPY (SELECT d::date AS d, d::timestamp AS at, i::interval AS i, [i::interval] AS list
              FROM (VALUES ('-infinity', '14 months 2 days 3 ms'), ('2024-01-01', NULL),
                           ('infinity', '30 hours')) v(d, i))
        TO '{tmp_path}/t.parquet'""")
    db = lake.connect()
    assert rows(db, "SELECT d::text, at::text, i::text, list[1] = i FROM t ORDER BY t.d") == [
        ("-infinity", "-infinity", "1 year 2 mons 2 days 00:00:00.003", True),
        ("2024-01-01", "2024-01-01 00:00:00", None, None),
        ("infinity", "infinity", "30:00:00", True),
    ]
    assert rows(db, "SELECT count(*) FROM t WHERE d = '-infinity' AND at = '-infinity'") == [(1,)]
    assert rows(db, "SELECT min(d)::text, min(at)::text FROM t") == [("-infinity", "-infinity")]


def test_decimals_of_more_than_38_digits(lake):
    values = [Decimal("-1.50"), Decimal("9" * 70 + ".25")]
    lake.write("t.parquet", {"n": pa.array(values, pa.decimal256(76, 2))})
    assert rows(lake.connect(), "SELECT n FROM t WHERE n > -2 ORDER BY n") == [(n,) for n in values]


def test_more_row_groups_than_16_bits_count(lake):
    lake.write("t.parquet", {"n": range(33_000)}, row_group_size=1, compression="none")
    query = "SELECT n FROM t WHERE n IN (0, 32766, 32767, 32999) ORDER BY n"
    assert rows(lake.connect(), query) == [(0,), (32766,), (32767,), (32999,)]


@pytest.mark.parametrize("flags", [b"\x12\x11", b"\x11\x12"])
def test_bounds_that_are_not_exact_answer_nothing(lake, flags):
    file = lake.write("t.parquet", {"n": [10, 20]})
    least, greatest, below, above = (n.to_bytes(8, "little") for n in (10, 20, 0, 99))
    exact = greatest + b"\x18\x08" + least + b"\x11\x11"
    loose = (above, least) if flags[0] == 0x12 else (greatest, below)
    file.write_bytes(with_footer(file.read_bytes(), exact, b"\x18\x08".join(loose) + flags))
    assert rows(lake.connect(), "SELECT min(n), max(n) FROM t") == [(10, 20)]


def test_a_dictionary_offset_of_zero_means_none(lake):
    file = lake.write("t.parquet", {"n": [5, 6]}, use_dictionary=False)
    # The offset of the first page, 4, is followed by the statistics.
    file.write_bytes(with_footer(file.read_bytes(), b"\x26\x08\x3c", b"\x26\x08\x26\x00\x1c"))
    assert rows(lake.connect(), "SELECT n::text FROM t ORDER BY 1") == [("5",), ("6",)]


def test_a_footer_may_leave_its_row_count_at_zero(lake):
    file = lake.write("t.parquet", {"n": [1, 2, 3]})
    file.write_bytes(with_footer(file.read_bytes(), b"\x16\x06\x19\x1c", b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(file).num_rows == 0
    assert rows(lake.connect(), "SELECT count(*), sum(n) FROM t") == [(3, 6)]


@pytest.mark.parametrize("footer", ["encrypted", "plain"])
def test_an_encrypted_file_is_refused_by_name(lake, footer):
    file = lake.write("t.parquet", {"n": [1]})
    content = file.read_bytes()
    # After the orders of the columns comes the algorithm, here AES_GCM_V1.
    signed = with_footer(content, b"\x1c\0\0\0", b"\x1c\0\0\x1c\x1c\0\0\0")
    file.write_bytes(signed if footer == "plain" else content[:-4] + b"PARE")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"encrypted Parquet.*t\.parquet"):
        rows(lake.connect(), "SELECT * FROM t")


@pytest.mark.parametrize("binary", [False, True])
def test_a_nul_in_text_is_never_sent(lake, binary):
    lake.write("t.parquet", {"id": [1, 2], "s": ["a\0b", "fine"]})
    db = lake.connect()
    for value in ("s", "s::varchar(9)", "ARRAY[s]", "ROW(id, s)"):
        with pytest.raises(psycopg.errors.CharacterNotInRepertoire, match="NUL"):
            db.execute(f"SELECT {value} FROM t", binary=binary)
    copying = f"COPY t TO STDOUT (FORMAT {'binary' if binary else 'csv'})"
    with pytest.raises(psycopg.errors.CharacterNotInRepertoire), db.cursor().copy(copying) as copy:
        list(copy)
    cleaned = r"SELECT ARRAY[regexp_replace(s, '\x00', '', 'g')] FROM t ORDER BY id"
    assert db.execute(cleaned, binary=binary).fetchall() == [(["ab"],), (["fine"],)]


def test_members_of_a_null_struct_are_null(lake):
    inner = pa.struct([pa.field("n", pa.int32(), nullable=False)])
    outer = pa.struct([pa.field("inner", inner, nullable=False)])
    lake.write("t/0.parquet", {"s": pa.array([{"inner": {"n": 7}}, None], outer)})
    assert rows(lake.connect(), "SELECT ((s).inner).n FROM t") == [(7,), (None,)]


def test_an_inexact_conversion_names_file_and_column(lake):
    lake.write("t/0.parquet", {"amount": [0.5]})
    lake.write("t/1.parquet", {"amount": [2**53 + 1]})
    with pytest.raises(psycopg.errors.DataException, match=r'1\.parquet.*"amount"'):
        lake.connect().execute("SELECT * FROM t")


@pytest.mark.parametrize("cache", ["256MiB", "0MiB"])
def test_a_damaged_file_fails_with_its_path(lake, cache):
    columns = {"id": range(5000), "word": [f"word {i}" for i in range(5000)]}
    files = [lake.write(f"t/{name}.parquet", columns, compression="zstd") for name in range(3)]
    good = files[1].read_bytes()
    db = lake.connect(cache)
    db.execute("SET lakegate.max_staleness = 0")
    for bad in [good[:-1], good[:3], good[:100] + good[5000:], good[:4] + bytes(99) + good[103:]]:
        files[1].write_bytes(bad)
        with pytest.raises(psycopg.Error, match=r"1\.parquet") as raised:
            db.execute("SELECT sum(id), max(word) FROM t")
        assert raised.value.sqlstate == "XX001"
    files[1].write_bytes(good)
    assert rows(db, "SELECT count(word) FROM t") == [(15000,)]


def test_a_truncated_orc_file_fails_with_its_path(lake, tmp_path):
    file = tmp_path / "t.orc"
    pyarrow.orc.write_table(pa.table({"id": range(5000)}), file, compression="zlib")
    good = file.read_bytes()
    db = lake.connect()
    assert rows(db, "SELECT count(id) FROM t") == [(5000,)]
    for length in random.Random(1).sample(range(1, len(good)), 20):
        file.write_bytes(good[:length])
        with pytest.raises(psycopg.errors.DataCorrupted, match=r"t\.orc"):
            db.execute("SELECT sum(id) FROM t")


def test_page_checksums_are_verified(lake):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    file = lake.write("t/0.parquet", {"word": ["right"]}, write_page_checksum=True, **plain)
    file.write_bytes(file.read_bytes().replace(b"right", b"wrong"))
    with pytest.raises(psycopg.errors.DataCorrupted, match=r"0\.parquet.*checksum"):
        lake.connect().execute("SELECT * FROM t")


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_json_that_is_not_utf8_is_damage(lake, use_dictionary):
    plain = {"compression": "none", "use_dictionary": use_dictionary, "write_statistics": False}
    file = lake.write("t/0.parquet", {"doc": pa.array(['"right"'], pa.json_())}, **plain)
    file.write_bytes(file.read_bytes().replace(b"right", b"righ\xf0"))
    with pytest.raises(psycopg.errors.DataCorrupted, match=r"0\.parquet.*UTF-8"):
        lake.connect().execute("SELECT upper(doc::text) FROM t")


def test_a_rewritten_file_is_not_served_from_the_cache(lake):
    lake.write("t/0.parquet", {"id": [1, 2]})
    db = lake.connect()
    db.execute("SET lakegate.max_staleness = 0")
    assert kept(db, "SELECT sum(id) FROM t", "column chunks") == (0, 1)
    assert kept(db, "SELECT sum(id) FROM t", "column chunks") == (1, 1)
    lake.write("t/0.parquet", {"id": [3, 4]})
    assert rows(db, "SELECT sum(id) FROM t") == [(7,)]


def test_page_indexes_skip_most_of_a_row_group(lake):
    columns = {"id": range(ROWS), "word": [f"word {i}" for i in range(ROWS)]}
    lake.write("t/0.parquet", columns, write_page_index=True, data_page_size=8192)
    db = lake.connect()
    query = "SELECT id, word FROM t WHERE id IN (5, 77777, 199999)"
    read, total = kept(db, query, "rows by page index")
    assert (read < ROWS / 20, total) == (True, ROWS)
    assert rows(db, query) == [(i, f"word {i}") for i in (5, 77777, 199999)]
    assert kept(db, "SELECT * FROM t LIMIT 7", "rows by page index") == (7, ROWS)


def test_page_indexes_serve_deltas_in_which_the_decoder_cannot_skip(lake):
    """The stride wraps around, so that the sum of the skipped deltas would overflow."""
    hashes = [(i * 2654435761 + 2**31) % 2**32 - 2**31 for i in range(ROWS)]
    columns = {"id": range(ROWS), "hash": pa.array(hashes, pa.int32())}
    options = {"use_dictionary": False, "column_encoding": {"hash": "DELTA_BINARY_PACKED"}}
    lake.write("t/0.parquet", columns, write_page_index=True, data_page_size=8192, **options)
    db = lake.connect("0MiB")
    wanted = (5, 77777, 79900, 199999)
    query = f"SELECT id, hash FROM t WHERE id IN {wanted} ORDER BY id"
    assert rows(db, query) == [(i, hashes[i]) for i in wanted]
    assert kept(db, query, "rows by page index")[0] < ROWS / 4


def test_bloom_filters_skip_row_groups(lake):
    ids = random.Random(1).sample(range(10**9), ROWS)
    columns = {"id": ids, "word": [f"word {i}" for i in ids]}
    filters = {name: {"ndv": ROWS, "fpp": 0.0001} for name in columns}
    lake.write("t/0.parquet", columns, row_group_size=ROWS // 4, bloom_filter_options=filters)
    db = lake.connect("0MiB")
    for condition in (f"id = {ids[-1]}", f"word IN ('word {ids[-1]}', 'word 5')"):
        query = f"SELECT id, word FROM t WHERE {condition}"
        assert kept(db, query, "row groups") == (1, 4)
        assert rows(db, query) == [(ids[-1], f"word {ids[-1]}")]


def random_table(rng, count):
    """Columns that are sorted or scattered, narrow or wide, and have runs of NULLs."""

    def column(make, kind=None):
        return pa.array([None if i // 700 % 9 == 4 else make(i) for i in range(count)], kind)

    return {
        "id": pa.array(range(count)),
        "small": column(lambda _: rng.randrange(-3, 4), pa.int16()),
        "wide": column(lambda _: rng.choice([-(2**63), 2**63 - 1, 0, rng.getrandbits(40)])),
        "price": column(lambda i: Decimal(i // 3 - 500) / 100, pa.decimal128(12, 2)),
        "day": column(lambda i: date(1969, 1, 1) + timedelta(i // 50)),
        "ratio": column(
            lambda i: rng.choice([i / 7, i / 7, -0.0, math.nan]) if i % 9000 < 9 else i
        ),
        "kind": column(lambda _: rng.choice(["", "é", "a longer kind of thing", "b"])),
        "word": column(lambda i: f"w{i:06}"),
    }


def random_condition(rng, table, depth):
    if depth and rng.random() < 0.7:
        left, right = (random_condition(rng, table, depth - 1) for _ in range(2))
        return rng.choice([f"({left} AND {right})"] * 2 + [f"({left} OR {right})", f"NOT {left}"])
    name = rng.choice(list(table))
    values = (rng.choice(table[name]).as_py() for _ in range(2))
    a, b = ("NULL" if value is None else f"'{value}'" for value in values)
    tests = [f"{operator} {a}" for operator in ("=", "<>", "<", "<=", ">", ">=")]
    tests += [f"IN ({a}, {b})", f"BETWEEN {a} AND {b}", "IS NULL", "IS NOT NULL"]
    return f"({name} {rng.choice(tests)})"


@pytest.mark.parametrize("cache", ["256MiB", "0MiB"])
def test_random_filters_agree_with_evaluating_every_row(lake, cache):
    rng = random.Random(7)
    table = random_table(rng, 60_000)
    options = {"write_page_index": True, "data_page_size": 4096, "compression": "none"}
    lake.write("t/0.parquet", table, row_group_size=25_000, **options)
    db = lake.connect(cache)
    for _ in range(60):
        condition = random_condition(rng, table, 2)
        aggregates = ["count(*)", "sum(id)", "max(word)", "min(kind)", "sum(price)", "count(wide)"]
        pushed = f"SELECT {', '.join(aggregates)} FROM t WHERE {condition}"
        plain = ", ".join(f"{each} FILTER (WHERE {condition})" for each in aggregates)
        assert rows(db, pushed) == rows(db, f"SELECT {plain} FROM t"), condition


@pytest.mark.parametrize("cache", ["256MiB", "0MiB"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_columns_that_change_their_encoding_midway(lake, cache, version):
    """Dictionaries overflow, NULLs begin, and decimals outgrow 64 bits, all after some batches."""
    rng, count = random.Random(5), 30_000

    def column(value, kind):
        return pa.array([None if n > 9000 and n % 7 == 0 else value(n) for n in range(count)], kind)

    table = {
        "id": pa.array(range(count)),
        "wide": column(lambda n: rng.randrange(-(2**63), 2**63), pa.int64()),
        "price": column(lambda n: Decimal(rng.randrange(-n - 1, n + 1)) / 100, pa.decimal128(9, 2)),
        "huge": column(lambda n: Decimal(-n) * (10**22 if n > 20_000 else 1), pa.decimal128(38, 1)),
        "day": column(lambda n: date(1, 1, 1) + timedelta(n * 120), pa.date32()),
        "kind": column(lambda n: f"a kind of thing, {n // 200:>80}", pa.string()),
        "mark": column(lambda n: "é" * (n % 9), pa.string()),
    }
    options = {"data_page_size": 3000, "dictionary_pagesize_limit": 8000}
    lake.write("t/0.parquet", table, data_page_version=version, **options)
    expected = list(zip(*(values.to_pylist() for values in table.values()), strict=True))
    assert rows(lake.connect(cache), "SELECT * FROM t ORDER BY id") == expected
