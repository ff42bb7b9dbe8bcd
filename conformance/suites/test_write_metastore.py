"""What a commit leaves in a Hive Metastore: the table's entry, and no lock."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hive_metastore import ttypes

import clients
from harness.fronts import MetastoreFront, hang_up
from harness.process import wait_for
from harness.relay import Relay
from harness.writing import Schema, outcome

ALTER = "alter_table_with_environment_context"


@pytest.fixture
def front(lab):
    with MetastoreFront() as started:
        yield started


@pytest.fixture
def hive(lab, front, start_gateway, oracle):
    gateway = start_gateway(lab.config(hive_timeout="5s").replace(lab.hms_uri, front.uri))
    with Schema(gateway, "hive", oracle) as schema:
        schema.db.execute("CREATE TABLE t AS SELECT 1 AS a")
        yield schema
        front.hooks.clear()


def entry(schema, table="t"):
    with clients.metastore() as metastore:
        return metastore.get_table_req(ttypes.GetTableRequest(schema.name, table)).table


def locks(schema):
    with clients.metastore() as metastore:
        return metastore.show_locks(ttypes.ShowLocksRequest(schema.name, "t")).locks


def test_the_parameters_follow_the_table(hive):
    with clients.metastore() as metastore:
        table = entry(hive)
        table.parameters |= {"COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}', "steward": "ann"}
        metastore.alter_table(hive.name, "t", table)
    hive.db.execute("INSERT INTO t VALUES (2), (3)")
    hive.db.execute("""ALTER TABLE t SET ("gc.enabled" = true, "a.b" = 'c', sorted_by = 'a')""")
    hive.db.execute("ALTER TABLE t ADD COLUMN b text; COMMENT ON COLUMN t.b IS 'why'")
    table, iceberg = entry(hive), hive.pyiceberg("t")
    snapshot = iceberg.current_snapshot()
    expected = {
        "numRows": "3",
        "numFiles": "2",
        "totalSize": str(hive.value('SELECT sum(file_size_in_bytes) FROM "t$files"')),
        "snapshot-count": "2",
        "current-snapshot-id": str(snapshot.snapshot_id),
        "current-snapshot-timestamp-ms": str(snapshot.timestamp_ms),
        "uuid": str(iceberg.metadata.table_uuid),
        "external.table.purge": "true",
        "a.b": "c",
        "steward": "ann",
        "COLUMN_STATS_ACCURATE": None,
        "default-partition-spec": None,
    }
    assert {key: table.parameters.get(key) for key in expected} == expected
    assert json.loads(table.parameters["current-snapshot-summary"])["added-records"] == "2"
    assert len(json.loads(table.parameters["current-schema"])["fields"]) == 2
    assert [(it.name, it.comment) for it in table.sd.cols] == [("a", None), ("b", "why")]
    assert table.sd.location.endswith(iceberg.location().partition(":")[2])

    assert "default-sort-order" in table.parameters
    hive.db.execute("""ALTER TABLE t RESET ("gc.enabled", "a.b", sorted_by)""")
    assert not {"external.table.purge", "a.b", "default-sort-order"} & set(entry(hive).parameters)


def test_a_table_names_its_owner_and_its_engine(hive):
    options = """"hive.metastore.table.owner" = 'ann', "engine.hive.enabled" = true"""
    hive.db.execute(f"CREATE TABLE u (a int) WITH ({options})")
    table = entry(hive, "u")
    assert (entry(hive).owner, table.owner) == ("lakegate", "ann")
    assert table.parameters["storage_handler"].endswith("HiveIcebergStorageHandler")
    assert table.sd.serdeInfo.serializationLib.endswith("HiveIcebergSerDe")


def test_fields_of_later_metastores_survive(front, hive):
    given, received = [], []

    def as_hive_4(real, request):
        found = real(request)
        table = found.table
        table.ownerType, table.catName, table.id = ttypes.PrincipalType.GROUP, "hive", 7
        table.sd.serdeInfo.description = "ours"
        given.append(table)
        return found

    def record(real, database, name, table, context):
        received.append(table)
        real(database, name, table, context)

    front.hooks = {"get_table_req": as_hive_4, ALTER: record}
    hive.db.execute("ALTER TABLE t ADD COLUMN b int")
    (new,), old = received, given[0]
    assert len(new.sd.cols) == 2
    new.sd.cols, new.parameters = old.sd.cols, old.parameters
    assert new == old


def test_a_framed_metastore_is_written(lab, start_gateway, oracle):
    with Relay(int(lab.hms_uri.rpartition(":")[2]), framed=True) as relay:
        address = f'"thrift://127.0.0.1:{relay.port}"\ntransport = "framed"'
        gateway = start_gateway(lab.config().replace(f'"{lab.hms_uri}"', address))
        with Schema(gateway, "hive", oracle) as schema:
            schema.db.execute("CREATE TABLE t AS SELECT 1 AS a")
            schema.db.execute("INSERT INTO t VALUES (2)")
            assert schema.value("SELECT sum(a) FROM t") == 3


def test_a_writer_that_takes_no_lock_is_a_conflict(front, hive):
    def overtaken(real, *arguments):
        with clients.metastore() as metastore:
            metastore.unlock(ttypes.UnlockRequest(locks(hive)[0].lockid))
        hive.pyiceberg("t").transaction().set_properties({"a.b": "c"}).commit_transaction()
        real(*arguments)

    front.once(ALTER, overtaken)
    assert outcome(hive.db, "INSERT INTO t VALUES (2)") == "INSERT 0 1"
    assert hive.value("SELECT sum(a) FROM t") == 3
    assert hive.pyiceberg("t").properties["a.b"] == "c"


@pytest.mark.parametrize("call", ["lock", "heartbeat", ALTER, "unlock"])
def test_a_lost_answer_leaves_no_lock(front, hive, call):
    front.once(call, lambda real, *arguments: hang_up(real(*arguments)))
    assert outcome(hive.db, "INSERT INTO t VALUES (2)") == "INSERT 0 1"
    assert (hive.value("SELECT sum(a) FROM t"), locks(hive), front.hooks) == (3, [], {})


def test_a_lock_that_is_granted_late_is_released(front, hive):
    delayed = []
    front.once("lock", lambda real, request: hang_up(delayed.append(lambda: real(request))))
    hive.db.execute("INSERT INTO t VALUES (2)")
    assert delayed[0]().state == ttypes.LockState.ACQUIRED
    wait_for(lambda: not locks(hive), "the lock to go")


def test_a_lock_is_released_after_an_outage(front, hive):
    front.hooks["unlock"] = hang_up
    assert outcome(hive.db, "INSERT INTO t VALUES (2)") == "INSERT 0 1"
    assert len(locks(hive)) == 1
    front.hooks.clear()
    wait_for(lambda: not locks(hive), "the lock to go")


def test_waiting_for_a_lock_ends_and_leaves_none(lab, front, hive, start_gateway):
    hive.db.execute("INSERT INTO t VALUES (2)")
    hive.db.execute('ALTER TABLE t SET ("history.expire.max-snapshot-age-ms" = 1)')
    part = ttypes.LockComponent(ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE, hive.name, "t")
    with clients.metastore() as metastore, ThreadPoolExecutor() as pool:
        theirs = metastore.lock(ttypes.LockRequest([part], user="other", hostname="other")).lockid

        def only_theirs_is_left():
            wait_for(lambda: [it.lockid for it in locks(hive)] == [theirs], "our lock to go")

        try:
            with hive.connect(start_gateway(lab.config(hive_timeout="2s"))) as hasty:
                began = time.monotonic()
                assert outcome(hasty, "INSERT INTO t VALUES (4)") == "55P03"
                assert time.monotonic() - began >= 6
            only_theirs_is_left()

            front.hooks["check_lock"] = hang_up
            assert outcome(hive.db, "INSERT INTO t VALUES (4)") == "58030"
            only_theirs_is_left()

            waits = threading.Event()
            front.hooks["check_lock"] = lambda real, request: waits.set() or real(request)
            expiry = pool.submit(outcome, hive.db, "ALTER TABLE t EXECUTE expire_snapshots('1ms')")
            assert waits.wait(30)
            hive.db.cancel_safe()
            assert expiry.result() == "57014"
            only_theirs_is_left()
        finally:
            metastore.unlock(ttypes.UnlockRequest(theirs))
    assert hive.value("SELECT sum(a) FROM t") == 3
