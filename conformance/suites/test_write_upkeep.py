"""ALTER TABLE, COMMENT, and the procedures that keep a table healthy."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness.writing import outcome


def test_columns_change_as_in_postgresql(anywhere):
    anywhere.create("t", "id int NOT NULL, a real, n numeric(4,1), s text")
    anywhere.both("INSERT INTO t VALUES (1, 0.5, 2.5, 'old'), (2, NULL, NULL, 'old')")
    for statement in (
        "ALTER TABLE t ADD COLUMN d date, ALTER id TYPE bigint, ALTER a TYPE float8",
        "ALTER TABLE t ALTER COLUMN n SET DATA TYPE numeric(9,1), ALTER id DROP NOT NULL",
        "INSERT INTO t VALUES (5000000000, 0.1, 123456.7, 'new'), (NULL, 1, 1, '')",
        "ALTER TABLE t RENAME a TO b",
        "BEGIN; ALTER TABLE t DROP s, ADD s int; UPDATE t SET s = 7 WHERE id = 1; COMMIT",
        "ALTER TABLE t ADD s int",
        "ALTER TABLE t ADD IF NOT EXISTS s int, DROP COLUMN IF EXISTS nope",
        "ALTER TABLE t ADD e int, DROP nope",
        "ALTER TABLE t RENAME b TO s",
        "ALTER TABLE IF EXISTS nope ADD a int",
        "COMMENT ON TABLE t IS 'it''s a table'",
        "COMMENT ON COLUMN t.b IS 'a column'",
        "COMMENT ON COLUMN t.nope IS NULL",
    ):
        anywhere.both(statement)
        anywhere.java_agrees("t")
    anywhere.others_agree("t", "id < 3000000000")
    comments = "SELECT obj_description('t'::regclass), col_description('t'::regclass, 2)"
    assert anywhere.rows(comments) == [("it's a table", "a column")]
    for change in ("ALTER id TYPE int", "ADD c int NOT NULL", "ADD c int DEFAULT 1", "RENAME TO u"):
        assert outcome(anywhere.db, f"ALTER TABLE t {change}") == "0A000"


def test_optimize_brings_old_files_into_the_new_layout(anywhere):
    anywhere.create("t", "id int, p int", "partitioning = ARRAY['p']")
    for _ in range(2):
        anywhere.both("INSERT INTO t SELECT i, i % 2 FROM generate_series(1, 12) i")
    anywhere.both("DELETE FROM t WHERE id = 4")
    contents = 'SELECT content, count(*) FROM "t$files" GROUP BY 1 ORDER BY 1'
    assert anywhere.execute("optimize WHERE p = 1")["rewritten_data_files"] == "2"
    assert anywhere.rows(contents) == [(0, 3), (1, 2)]
    anywhere.db.execute("""ALTER TABLE t SET PROPERTIES
        partitioning = ARRAY['truncate(id, 5)'], sorted_by = ARRAY['id DESC']""")
    anywhere.both("UPDATE t SET p = 5 WHERE id = 7")
    anywhere.others_agree("t", "id > 5")
    assert outcome(anywhere.db, "ALTER TABLE t DROP p") == "2BP01"
    anywhere.execute("optimize(file_size_threshold => '128MB')")
    assert anywhere.rows(contents) == [(0, 3)]
    assert anywhere.execute("optimize")["commits"] == "0"
    anywhere.both("INSERT INTO t VALUES (20, 0)")
    anywhere.execute("optimize_manifests")
    assert anywhere.value('SELECT count(*) FROM "t$manifests"') == 1
    assert int(anywhere.execute("expire_snapshots('0s')")["deleted_files"]) > 10
    assert anywhere.value('SELECT count(*) FROM "t$snapshots"') == 1
    anywhere.others_agree("t")
    assert outcome(anywhere.db, "BEGIN; ALTER TABLE t EXECUTE optimize") == "25001"


def test_a_large_partition_is_optimized_in_groups_with_notices(embedded):
    embedded.create("t", "id int", '"write.target-file-size-bytes" = 1')
    embedded.both("INSERT INTO t SELECT generate_series(1, 6000)")
    embedded.both("DELETE FROM t WHERE id % 100 = 0")
    notices = embedded.notices()
    assert embedded.execute("optimize")["commits"] == "3"
    assert notices == [f"rewriting files {n} to {n} of 3" for n in (1, 2, 3)]
    assert embedded.execute("optimize")["commits"] == "0"
    assert embedded.value('SELECT max(content) FROM "t$files"') == 0
    embedded.others_agree("t")


def test_optimize_beside_eight_writers_loses_and_repeats_nothing(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT i AS id, 0 AS n FROM generate_series(0, 7) i")

    def write(writer):
        with embedded.connect() as db:
            for step in range(3):
                db.execute("INSERT INTO t VALUES (%s, 1)", [100 + writer * 3 + step])
                while outcome(db, f"UPDATE t SET n = n + 1 WHERE id = {writer}") == "40001":
                    pass

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, writer) for writer in range(8)]
        while not all(writer.done() for writer in writers):
            assert outcome(embedded.db, "ALTER TABLE t EXECUTE optimize") in (
                "ALTER TABLE",
                "40001",
            )
        for writer in writers:
            writer.result()
    expected = [(id, 3) for id in range(8)] + [(id, 1) for id in range(100, 124)]
    assert embedded.rows("SELECT * FROM t ORDER BY id") == expected
    assert embedded.value("""SELECT count(*) FROM "t$snapshots" WHERE operation = 'replace'""") > 0


def test_expiry_keeps_tags_and_rollback_restores(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 1 AS a")
    table = embedded.pyiceberg("t")
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").commit()
    for value in (2, 3):
        embedded.db.execute(f"UPDATE t SET a = {value}")
    assert embedded.execute("expire_snapshots")["expired_snapshots"] == "0"
    assert embedded.execute("expire_snapshots('0s')")["expired_snapshots"] == "1"
    assert len([path for path in embedded.local_files() if path.suffix == ".parquet"]) == 2
    assert embedded.rows("SELECT * FROM t FOR VERSION AS OF 'first'") == [(1,)]
    assert embedded.rows("TABLE t") == [(3,)]
    embedded.execute(f"rollback_to_snapshot({first})")
    embedded.db.execute("INSERT INTO t VALUES (4)")
    assert sorted(embedded.pyiceberg("t").scan().to_arrow()["a"].to_pylist()) == [1, 4]
    assert sorted(embedded.java("t").rows()) == [(1,), (4,)]
    assert outcome(embedded.db, "ALTER TABLE t EXECUTE rollback_to_snapshot(1)") == "42704"


def test_only_old_files_that_nothing_reaches_are_orphans(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT generate_series(1, 2) AS a")
    embedded.db.execute("DELETE FROM t WHERE a = 1")
    folder = next(path for path in embedded.local_files() if path.suffix == ".parquet").parent
    orphan, neighbour = folder / "orphan.parquet", folder.parent.with_suffix(".other")
    for path in (orphan, neighbour):
        path.write_text("unused")

    def age_all():
        for path in embedded.local_files():
            os.utime(path, (0, 0))

    age_all()
    (folder / "young.parquet").write_text("unused")
    before = embedded.local_files()
    found = embedded.execute("remove_orphan_files(dry_run => true)")
    assert found == {"orphan_file": f"file://{orphan}", "deleted_files": "0"}
    assert embedded.execute("remove_orphan_files('7d')")["deleted_files"] == "1"
    assert embedded.local_files() == before - {orphan}
    assert outcome(embedded.db, "ALTER TABLE t EXECUTE remove_orphan_files('1h')") == "22023"
    taken = f"CREATE TABLE u (a int) WITH (location = 'file://{folder.parent}')"
    assert outcome(embedded.db, taken) == "55000"
    catalog, columns = embedded.pyiceberg_catalog(), embedded.pyiceberg("t").schema()
    for location in (folder.parent, folder / "inner"):
        catalog.create_table((embedded.name, "u"), columns, f"file://{location}")
        age_all()
        assert outcome(embedded.db, "ALTER TABLE t EXECUTE remove_orphan_files") == "55000"
        embedded.db.execute("DROP TABLE u")
    assert embedded.rows("TABLE t") == [(2,)]
