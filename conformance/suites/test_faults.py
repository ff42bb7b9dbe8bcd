"""A store that throttles, cuts and stalls its answers changes no row."""

import psycopg
import pytest

from benchmarks import tpch

UNCACHED = {"options": "-c lakegate.result_cache=off -c search_path=tpch_sf0_01"}
SCAN = "SELECT sum(l_quantity), max(l_comment) FROM lineitem"


@pytest.fixture
def faulty(lab, proxy, start_gateway):
    return start_gateway(lab.config(proxy.endpoint))


@pytest.mark.parametrize(
    ("catalog", "fault", "share"),
    [("hive", "slowdown", 0.3), ("iceberg_rest", "cut", 0.1), ("iceberg_rest", "stall", 0.03)],
)
def test_tpch_gives_the_same_rows(lab_gateway, faulty, proxy, catalog, fault, share):
    sound, db = (gateway.connect(catalog, **UNCACHED) for gateway in (lab_gateway, faulty))
    proxy.faults(**{fault: share})
    for query in tpch.queries().values():
        db.execute("CALL system.flush_cache()")
        assert db.execute(query).fetchall() == sound.execute(query).fetchall()
    assert proxy.stats()[fault] > 0


def gets(proxy):
    return [entry for entry in proxy.log() if entry["kind"] == "GET"]


def test_a_cut_body_resumes_where_it_ended(lab_gateway, faulty, proxy):
    proxy.faults(cut=1, limit=1, kinds=["GET"])
    rows = faulty.connect("hive", **UNCACHED).execute(SCAN).fetchall()
    assert rows == lab_gateway.connect("hive", **UNCACHED).execute(SCAN).fetchall()
    cut, resumed, *_ = (entry["range"].removeprefix("bytes=").split("-") for entry in gets(proxy))
    assert int(cut[0]) < int(resumed[0]) and cut[1] == resumed[1]


def test_a_stalled_read_is_overtaken(faulty, proxy):
    proxy.faults(stall=1, limit=2, kinds=["GET"], stall_ms=600_000)
    faulty.connect("hive", **UNCACHED).execute(SCAN)
    first, second, third, *_ = gets(proxy)
    assert first["range"] == second["range"] == third["range"]
    assert [first["fault"], second["fault"], third["fault"]] == ["stall", "stall", None]


def test_when_retries_run_out_the_error_names_the_store_the_object_and_the_cause(
    lab, proxy, start_gateway
):
    brief = 's3.retry_timeout = "1s"'
    db = start_gateway(lab.config(proxy.endpoint) + brief).connect("hive", **UNCACHED)
    proxy.faults(slowdown=1, kinds=["GET"])
    with pytest.raises(psycopg.errors.IoError) as failure:
        db.execute(SCAN)
    assert all(word in str(failure.value) for word in [proxy.endpoint, "lineitem/", "SlowDown"])
    proxy.faults()
    db.execute(SCAN)
