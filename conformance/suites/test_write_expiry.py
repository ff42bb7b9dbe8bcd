"""Expiry, DROP TABLE and commits delete what is the table's, as its retention allows."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.history import DAY_MS, backdate, edit, files_in, folder_of, local
from harness.writing import outcome

MAX_AGE = '"history.expire.max-snapshot-age-ms"'
DELETE_AFTER_COMMIT = '"write.metadata.delete-after-commit.enabled"'
PREVIOUS_VERSIONS = '"write.metadata.previous-versions-max"'
JSON = "*.metadata.json"


def snapshots(schema):
    query = 'SELECT snapshot_id FROM "t$snapshots" ORDER BY committed_at'
    return [id for (id,) in schema.rows(query)]


def history(schema, days):
    """Makes `t`, with a snapshot of each of these ages. Each replaces all rows."""
    schema.db.execute("CREATE TABLE t (a int)")
    for older, newer in zip(days, [*days[1:], 0], strict=True):
        schema.db.execute(f"DELETE FROM t; INSERT INTO t VALUES ({older})")
        backdate(schema, older - newer)
    return snapshots(schema)


@pytest.mark.parametrize(
    ("properties", "argument", "left"),
    [
        ("", "", 2),
        ("", "('10d')", 3),
        ("", "('0s')", 1),
        (f"{MAX_AGE} = {30 * DAY_MS}", "", 4),
        (f"{MAX_AGE} = {DAY_MS}", "", 1),
        (f"{MAX_AGE} = {DAY_MS}", "('10d')", 3),
        ('"history.expire.min-snapshots-to-keep" = 3', "('0s')", 3),
    ],
)
def test_a_tables_retention(embedded, properties, argument, left):
    ids = history(embedded, [40, 20, 8, 6, 2])
    if properties:
        embedded.db.execute(f"ALTER TABLE t SET ({properties})")
    embedded.execute(f"expire_snapshots{argument}")
    assert snapshots(embedded) == ids[-left:]
    assert len(files_in(folder_of(embedded), "*.parquet")) == left


def test_no_argument_shortens_the_tables_retention(embedded):
    ids = history(embedded, [20, 0])
    embedded.db.execute(f"ALTER TABLE t SET ({MAX_AGE} = {30 * DAY_MS})")
    assert outcome(embedded.db, "ALTER TABLE t EXECUTE expire_snapshots('7d')") == "22023"
    for bad in (f"{MAX_AGE} = '7d'", f"{MAX_AGE} = '-1'", f"{DELETE_AFTER_COMMIT} = 'maybe'"):
        assert outcome(embedded.db, f"ALTER TABLE t SET ({bad})") == "22023"
    assert snapshots(embedded) == ids


def test_each_branch_and_tag_has_its_own_retention(embedded):
    ids = history(embedded, [60, 50, 40, 30, 20, 3, 2, 0])
    long = {"max-ref-age-ms": 90 * DAY_MS}
    refs = {
        "outlived": {"type": "tag", "snapshot-id": ids[0]},
        "audit": {"type": "branch", "snapshot-id": ids[3], "min-snapshots-to-keep": 2, **long},
        "monthly": {"type": "tag", "snapshot-id": ids[4]},
        "daily": {"type": "tag", "snapshot-id": ids[5], "max-ref-age-ms": DAY_MS},
        "main": {"type": "branch", "snapshot-id": ids[7], "max-snapshot-age-ms": 60 * 3_600_000},
    }
    edit(embedded, lambda metadata: metadata.update(refs=refs))
    embedded.db.execute(f'ALTER TABLE t SET ("history.expire.max-ref-age-ms" = {25 * DAY_MS})')
    report = embedded.rows("ALTER TABLE t EXECUTE expire_snapshots")
    assert [name for metric, name in report if metric == "expired_ref"] == ["daily", "outlived"]
    assert snapshots(embedded) == [ids[n] for n in (2, 3, 4, 6, 7)]
    assert embedded.rows("SELECT * FROM t FOR VERSION AS OF 'audit'") == [(30,)]


def test_a_tag_expires_in_each_catalog(anywhere):
    anywhere.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    tags = anywhere.pyiceberg("t").manage_snapshots()
    tags.create_tag(snapshots(anywhere)[0], "brief", max_ref_age_ms=1).commit()
    anywhere.db.execute("UPDATE t SET a = 2")
    assert anywhere.execute("expire_snapshots('0s')") == {
        "expired_ref": "brief",
        "expired_snapshots": "1",
        "deleted_files": "3",
    }
    assert anywhere.rows('SELECT name FROM "t$refs"') == [("main",)]


def test_expiries_beside_writers_and_rollbacks_all_succeed(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 0 AS a")

    def expire():
        with embedded.connect() as db:
            while not writer.done():
                db.execute("ALTER TABLE t EXECUTE expire_snapshots('0s')")

    def write():
        with embedded.connect() as db:
            for n in range(15):
                before = snapshots(embedded)[-1]
                outcome(db, f"INSERT INTO t VALUES ({n})")
                outcome(db, f"ALTER TABLE t EXECUTE rollback_to_snapshot({before})")

    with ThreadPoolExecutor(3) as pool:
        writer = pool.submit(write)
        for task in [pool.submit(expire), pool.submit(expire), writer]:
            task.result()
    table = embedded.pyiceberg("t")
    for id in snapshots(embedded):
        assert 0 in table.scan(snapshot_id=id).to_arrow()["a"].to_pylist()


def test_files_under_the_tables_paths_go_and_added_ones_stay(embedded, tmp_path):
    data, metadata = tmp_path / "first", tmp_path / "about"
    embedded.db.execute(f"""CREATE TABLE t WITH ("write.data.path" = '{data}',
        "write.metadata.path" = '{metadata}') AS SELECT 1::bigint AS a""")
    added = data / "theirs.parquet"
    pq.write_table(pa.table({"a": [2]}), added)
    embedded.pyiceberg("t").add_files([str(added)])
    embedded.db.execute(f"""ALTER TABLE t SET ("write.data.path" = '{tmp_path}/second')""")
    embedded.db.execute("DELETE FROM t; INSERT INTO t VALUES (3)")
    notices = embedded.notices()
    embedded.execute("expire_snapshots('0s')")
    assert files_in(data) == {added}
    assert notices[-1] == "left 1 file outside the table's folders"
    assert embedded.rows("TABLE t") == [(3,)]
    embedded.db.execute("DROP TABLE t")
    assert files_in(tmp_path) == {added}


def test_a_second_name_that_has_moved_on_keeps_its_files(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    location = embedded.pyiceberg("t").metadata_location
    embedded.pyiceberg_catalog().register_table((embedded.name, "twin"), location)
    embedded.db.execute("INSERT INTO twin VALUES (2)")
    embedded.db.execute("UPDATE t SET a = 5")
    embedded.execute("expire_snapshots('0s')")
    embedded.db.execute("DROP TABLE t")
    assert sorted(embedded.pyiceberg("twin").scan().to_arrow()["a"].to_pylist()) == [1, 2]


def test_commits_keep_a_hundred_earlier_metadata_files(embedded):
    embedded.db.execute("CREATE TABLE t (a int)")
    for n in range(105):
        embedded.db.execute(f"COMMENT ON TABLE t IS '{n}'")
    folder = folder_of(embedded)
    assert len(files_in(folder, JSON)) == 101
    embedded.db.execute(f"ALTER TABLE t SET ({PREVIOUS_VERSIONS} = 2)")
    log = [entry.metadata_file for entry in embedded.pyiceberg("t").metadata.metadata_log]
    assert len(files_in(folder, JSON) - {local(file) for file in log}) == 1


@pytest.mark.parametrize("statement", ["ALTER TABLE t EXECUTE expire_snapshots", "DROP TABLE t"])
def test_metadata_files_that_left_the_log_long_ago_go_too(embedded, statement):
    options = f"{DELETE_AFTER_COMMIT} = false, {PREVIOUS_VERSIONS} = 2"
    embedded.db.execute(f"CREATE TABLE t (a int) WITH ({options})")
    for n in range(9):
        embedded.db.execute(f"INSERT INTO t VALUES ({n})")
    folder = folder_of(embedded)
    embedded.execute("expire_snapshots")
    assert len(files_in(folder, JSON)) == 10
    embedded.db.execute(f"ALTER TABLE t RESET ({DELETE_AFTER_COMMIT})")
    for n in range(4):
        embedded.db.execute(f"INSERT INTO t VALUES ({n})")
    embedded.db.execute(statement)
    assert len(files_in(folder, JSON)) == (0 if "DROP" in statement else 3)


def test_the_log_of_a_copied_table_deletes_nothing_of_the_original(embedded, tmp_path):
    embedded.db.execute("CREATE TABLE t (a int)")
    original = local(embedded.pyiceberg("t").metadata_location)
    elsewhere = shutil.copy(original, tmp_path)
    entry = {"metadata-file": elsewhere, "timestamp-ms": 0}
    edit(embedded, lambda metadata: metadata["metadata-log"].insert(0, entry))
    embedded.db.execute(f"ALTER TABLE t SET ({PREVIOUS_VERSIONS} = 1)")
    assert not original.exists()
    assert local(elsewhere).exists()


def test_a_second_name_in_the_same_catalog_outlives_the_first(embedded):
    db, few = embedded.db, '"write.metadata.previous-versions-max" = 1'
    db.execute(f"CREATE TABLE t WITH ({few}) AS SELECT 1 AS a")
    file = embedded.pyiceberg("t").metadata_location
    embedded.pyiceberg_catalog().register_table((embedded.name, "twin"), file)
    for statement in (
        *["UPDATE t SET a = a + 1"] * 3,
        "ALTER TABLE t EXECUTE expire_snapshots('0s')",
        "DROP TABLE t",
    ):
        db.execute(statement)
        assert embedded.java("twin").rows() == [(1,)], statement
