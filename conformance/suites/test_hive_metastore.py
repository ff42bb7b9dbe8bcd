"""What a metastore says that is faulty, out of date, very long, or new in Hive 4."""

import datetime as dt

import psycopg
import pytest
import test_hive
from hive_metastore.ttypes import MetaException, NoSuchObjectException
from test_hive import TEXT

from harness.activity import last_query
from harness.fronts import MetastoreFront
from harness.parquet import parquet

hive = test_hive.hive


def add(hive, value, number):
    hive.put(f"t/p={number}/a", parquet(id=[number]))
    hive.partition(value, f"t/p={number}")


@pytest.fixture
def behind(hive, lab, start_gateway):
    """Connects to `hive`'s database through a front."""

    def connect(front, settings=""):
        config = lab.config().replace(lab.hms_uri, front.uri) + settings
        return start_gateway(config).connect("hive", options=f"-c search_path={hive.name}")

    return connect


def test_a_bad_partition_value_fails_only_the_queries_that_need_it(hive):
    hive.table("id int", keys="p date")
    add(hive, "2024-01-01", 1)
    add(hive, "yesterday", 2)
    assert hive.rows("SELECT * FROM t WHERE p > '2000-01-01'") == [(1, dt.date(2024, 1, 1))]
    assert hive.rows("SELECT count(*), sum(id) FROM t") == [(2, 3)]
    for query in [
        "TABLE t",
        "SELECT count(*) FROM t WHERE p IS NULL",
        "SELECT count(p) FROM t",
        "SELECT p, count(*) FROM t GROUP BY p",
        "SELECT DISTINCT p FROM t",
    ]:
        with pytest.raises(psycopg.DataError, match='"yesterday" of "p" is not a valid date'):
            hive.rows(query)


def test_a_partition_whose_name_lacks_a_key_fails_no_other(hive, behind):
    hive.table("id int", keys="p int")
    add(hive, "1", 1)
    with MetastoreFront() as front:
        front.hooks["get_partition_names"] = lambda real, *call: [*real(*call), "nameless"]
        assert behind(front).execute("SELECT * FROM t WHERE p = 1").fetchall() == [(1, 1)]


def test_a_type_that_is_not_read_fails_only_the_queries_that_use_it(hive):
    hive.table("u uniontype<int,string>, id int", TEXT, keys="p array<int>")
    hive.partition("x", "t/p=x")
    hive.put("t/p=x/a", b"0\x025\x011\n")
    assert hive.rows("SELECT id FROM t") == [(1,)]
    for query, words in [
        ("SELECT count(u) FROM t", 'column "u": type uniontype'),
        ("SELECT id FROM t WHERE u IS NULL", 'column "u": type uniontype'),
        ("SELECT id FROM t WHERE p = 'y'", 'column "p": type array'),
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=words):
            hive.rows(query)


def test_a_table_that_was_missing_is_found_at_once(hive):
    with pytest.raises(psycopg.errors.UndefinedTable):
        hive.rows()
    hive.table("id int")
    hive.put("t/a", parquet(id=[1]))
    assert hive.rows() == [(1,)]


@pytest.mark.parametrize("condition", ["p = 4", "p > 3", "p IN (3, 4)", "p = 3 OR p = 4"])
def test_a_partition_that_the_cache_lacks_is_found_at_once(hive, condition):
    hive.table("id int", keys="p int")
    for number in range(4):
        add(hive, str(number), number)
    query = f"SELECT max(id) FROM {hive.name}.t"
    assert hive.rows(query) == [(3,)]
    add(hive, "4", 4)
    assert hive.rows(query) == [(3,)]
    for calls in (2, 0):
        assert hive.rows(f"{query} WHERE {condition}") == [(4,)]
        assert last_query(hive.db)["catalog_requests"] == calls
    assert hive.rows(query) == [(4,)]


@pytest.mark.parametrize("refusal", [MetaException, NoSuchObjectException])
def test_hive_4_is_understood_when_it_refuses(hive, behind, refusal):
    def refuse(*_):
        raise refusal("not for you")

    hive.table("id int", keys="p int")
    with MetastoreFront() as front:
        front.hooks["get_partition_names"] = refuse
        with pytest.raises(psycopg.errors.IoError, match="failed: not for you"):
            behind(front).execute("TABLE t")


def test_a_frame_may_exceed_16_mib(hive, behind):
    def padded(real, *call):
        partitions = real(*call)
        partitions[0].parameters["note"] = "x" * (17 << 20)
        return partitions

    hive.table("id int", keys="p int")
    add(hive, "1", 1)
    with MetastoreFront(framed=True) as front:
        front.hooks["get_partitions_by_names"] = padded
        assert behind(front, 'transport = "framed"').execute("TABLE t").fetchall() == [(1, 1)]
