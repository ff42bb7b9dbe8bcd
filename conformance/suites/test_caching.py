"""How many requests reach the store, how old an answer may be, and what the caches hold."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.activity import last_query
from harness.parquet import parquet
from harness.process import wait_for

EVENTS = "hive.partitions_2000.events"
LINEITEM = "iceberg_rest.tpch_sf0_01.lineitem"
UNCACHED = {"options": "-c lakegate.result_cache=off"}


def requests(proxy):
    stats = proxy.stats()
    proxy.reset()
    assert stats.get("HEAD", 0) == 0
    return stats.get("LIST", 0), stats.get("GET", 0)


def caches(db):
    with db.cursor(row_factory=psycopg.rows.namedtuple_row) as cursor:
        return {row.name: row for row in cursor.execute("SELECT * FROM system.caches")}


def total(db, table="t"):
    return db.execute(f"SELECT sum(id) FROM {table}").fetchone()[0]


@pytest.fixture
def counted(lab, proxy, start_gateway):
    return start_gateway(lab.config(proxy.endpoint))


def test_a_scan_of_many_partitions_reads_each_file_once(counted, proxy):
    db = counted.connect("hive", **UNCACHED)
    db.execute("SET lakegate.max_staleness = '1h'")
    assert total(db, EVENTS) == sum(range(20_000))
    lists, gets = requests(proxy)
    assert lists <= 20 and gets == 2000
    assert total(db, EVENTS) == sum(range(20_000))
    day, shard = db.execute(f"SELECT day, shard FROM {EVENTS} WHERE id = 5").fetchone()
    one = f"SELECT count(id) FROM {EVENTS} WHERE day = %s AND shard = %s"
    assert db.execute(one, [day, shard]).fetchone() == (10,)
    assert requests(proxy) == (0, 0)

    db.execute("CALL system.flush_cache()")
    assert db.execute(one, [day, shard]).fetchone() == (10,)
    assert requests(proxy) == (1, 1)


def test_queries_of_neighbouring_partitions_share_a_call_to_the_metastore(counted):
    db = counted.connect("hive", **UNCACHED)
    db.execute("SET lakegate.max_staleness = '1h'")
    calls = []
    for n in range(70):
        query = f"SELECT sum(id) FROM {EVENTS} WHERE day = '2020-01-0{n // 10 + 1}'"
        query += f" AND shard = {n % 10}"
        assert db.execute(query).fetchone() == (100 * n + 45,)
        calls.append(last_query(db)["catalog_requests"])
    assert [n for n, count in enumerate(calls) if count] == [0, 32, 64]


@pytest.mark.parametrize("table", [LINEITEM, "hive.tpch_sf0_01.lineitem"])
def test_identical_cold_queries_make_the_requests_of_one(counted, proxy, table):
    query = f"SELECT sum(l_quantity), max(l_comment) FROM {table}"
    connections = [counted.connect(**UNCACHED) for _ in range(50)]
    expected = connections[0].execute(query).fetchall()
    alone = requests(proxy)
    connections[0].execute("CALL system.flush_cache()")
    proxy.faults(latency_ms=100)
    with ThreadPoolExecutor(50) as pool:
        assert (
            list(pool.map(lambda db: db.execute(query).fetchall(), connections)) == [expected] * 50
        )
    assert requests(proxy) == alone


def test_a_warm_iceberg_query_asks_only_the_catalog(counted, proxy):
    db = counted.connect(**UNCACHED)
    query = f"EXPLAIN ANALYZE SELECT sum(l_quantity) FROM {LINEITEM}"
    db.execute(query)
    requests(proxy)
    assert "Requests: 0 GET, 0 LIST, 1 catalog" in [line.strip() for (line,) in db.execute(query)]
    assert requests(proxy) == (0, 0)


def test_an_outside_commit_shows_at_once_or_within_the_staleness(iceberg):
    table, db = iceberg.table({"id": "int"}), iceberg.db
    table.append([{"id": 1}])
    assert total(db) == 1
    table.append([{"id": 2}])
    assert total(db) == 3
    table.append([{"id": 4}])
    db.execute("SET lakegate.max_staleness = '1h'")
    assert total(db) == 3
    db.execute("CALL system.flush_cache('rest.public.t')")
    assert total(db) == 7


@pytest.mark.parametrize(
    ("target", "flushed"),
    [
        ("'files.a.t'", ["a.t"]),
        ("'a.t'", ["a.t"]),
        ("'files.a'", ["a.t", "a.u"]),
        ("'\"a\"'", ["a.t", "a.u"]),
        ("'files'", ["a.t", "a.u", "b.t"]),
        ("", ["a.t", "a.u", "b.t"]),
    ],
)
def test_flush_cache_reaches_what_it_names(store, start_gateway, target, flushed):
    tables = ["a.t", "a.u", "b.t"]
    store.objects = {f"{name.replace('.', '/')}/1.parquet": parquet(id=[1]) for name in tables}
    db = start_gateway(store.section()).connect()
    assert [total(db, name) for name in tables] == [1, 1, 1]
    store.objects |= {key.replace("1", "2"): parquet(id=[2]) for key in store.objects}
    assert db.execute(f"CALL system.flush_cache({target})").statusmessage == "CALL"
    assert [name for name in tables if total(db, name) == 3] == flushed


@pytest.mark.parametrize(
    ("call", "sqlstate"),
    [
        ("system.flush_cache('nowhere.a.t')", "3D000"),
        ("system.flush_cache(NULL)", "22023"),
        ("system.flush_cache('a', 'b')", "42883"),
        ("nothing()", "42883"),
    ],
)
def test_a_wrong_call_is_refused(db, call, sqlstate):
    with pytest.raises(psycopg.Error) as failure:
        db.execute(f"CALL {call}")
    assert failure.value.sqlstate == sqlstate


def test_a_listing_in_use_is_renewed_unasked(store, start_gateway):
    store.objects["t/1.parquet"] = parquet(id=[1])
    db = start_gateway(store.section()).connect(**UNCACHED)
    db.execute("SET lakegate.max_staleness = '1s'")
    assert total(db, "public.t") == 1
    time.sleep(0.3)
    assert total(db, "public.t") == 1
    store.objects["t/2.parquet"] = parquet(id=[2])
    store.log.clear()
    wait_for(lambda: sum("prefix=t" in line[1] for line in store.log) >= 4, "renewals")
    # The last query was long ago, so this answer can only come from a renewal.
    db.execute("SET lakegate.max_staleness = '1h'")
    assert total(db, "public.t") == 3


def noise(seed, rows=250_000):
    rng = random.Random(seed)
    return [rng.getrandbits(40) for _ in range(rows)]


@pytest.fixture
def on_disk(store, start_gateway):
    """A gateway that was stopped with a table of 6 MB in its disk cache, and the table's total."""
    columns = [noise(seed) for seed in range(3)]
    store.objects = {f"t/{n}.parquet": parquet(id=ids) for n, ids in enumerate(columns)}
    gateway = start_gateway(store.section() + '[cache]\ndisk = "64MiB"')
    expected = sum(map(sum, columns))
    assert total(gateway.connect()) == expected
    gateway.stop()
    store.log.clear()
    return gateway, expected


def test_the_disk_cache_is_warm_after_a_restart(store, on_disk):
    gateway, expected = on_disk
    gateway.start()
    db = gateway.connect()
    assert total(db) == expected
    assert store.count("GET") == 0
    assert caches(db)["blocks on disk"].hits > 0


@pytest.mark.parametrize("damage", ["flipped", "overwritten", "cut", "a file"])
def test_a_damaged_disk_cache_costs_only_requests(store, on_disk, damage):
    gateway, expected = on_disk
    folder = gateway.data_dir / "cache"
    for file in list(folder.glob("blocks-*/*")):
        content = bytearray(file.read_bytes())
        if damage == "flipped":
            content[20_000::50_000] = bytes(byte ^ 1 for byte in content[20_000::50_000])
        file.write_bytes(
            {"overwritten": os.urandom(1 << 20), "cut": content[:9999]}.get(damage, content)
        )
    if damage == "a file":
        folder.rename(folder.with_name("aside"))
        folder.touch()
    gateway.start()
    assert total(gateway.connect()) == expected
    assert store.count("GET") > 0


def test_caches_keep_to_their_size_and_to_the_hot_set(store, start_gateway):
    ids = noise(0)
    store.objects = {f"large/{n}.parquet": parquet(id=ids) for n in range(40)}
    store.objects["hot.csv"] = b"id\n" + b"1\n" * 100_000
    assert sum(map(len, store.objects.values())) > 10 * (7 << 20)
    db = start_gateway(store.section() + '[cache]\nmemory = "7MiB"').connect(**UNCACHED)
    assert total(db, "hot") == 100_000
    assert total(db, "large") == 40 * sum(ids)

    found = caches(db)
    assert sum(cache.capacity_bytes for cache in found.values()) <= 7 << 20
    assert all(cache.size_bytes <= cache.capacity_bytes for cache in found.values())
    assert found["blocks"].evictions > 0
    store.log.clear()
    assert total(db, "hot") == 100_000
    assert store.count("GET") == 0
