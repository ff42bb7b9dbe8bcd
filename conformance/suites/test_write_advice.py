"""`system.advice`: each finding is made, and its SQL mends it and changes no row."""

import re

import pyarrow as pa

from harness.history import DAY_MS, backdate
from harness.hive_table import HiveTable
from harness.iceberg.lake import kept
from harness.writing import EMBEDDED, Schema, bag

SMALL_TARGET = '"write.target-file-size-bytes" = 1'


def advice(db, schema):
    query = "SELECT finding, evidence, sql FROM system.advice WHERE table_schema = %s"
    return db.execute(query, [schema]).fetchall()


def follow(schema):
    """Runs the advice, which must leave none. Gives the evidence of each finding."""
    before, found = bag(schema.rows("TABLE t")), advice(schema.db, schema.name)
    for _, _, statement in found:
        schema.db.execute(statement)
    assert advice(schema.db, schema.name) == []
    assert bag(schema.rows("TABLE t")) == before
    return {finding: evidence for finding, evidence, _ in found}


def count(schema, part):
    return schema.value(f'SELECT count(*) FROM "t${part}"')


def test_a_table_of_many_small_commits(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 0 AS a")
    assert follow(embedded) == {}
    for a in range(1, 50):
        embedded.db.execute("INSERT INTO t VALUES (%s)", [a])
    assert follow(embedded) == {
        "small files": "50 of 50 files are under 32.0 MiB and could be merged.",
        "too many manifests": "50 manifests list 50 files.",
    }
    assert (count(embedded, "files"), count(embedded, "manifests")) == (1, 1)


def test_only_snapshots_past_the_retention_are_too_many(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT 0 AS a")
    for a in range(1, 50):
        embedded.db.execute("DELETE FROM t; INSERT INTO t VALUES (0)")
        if a == 19:
            backdate(embedded, 2)
    backdate(embedded, 6)
    for setting in ('"gc.enabled" = false', f'"history.expire.max-snapshot-age-ms" = {9 * DAY_MS}'):
        embedded.db.execute(f"ALTER TABLE t SET ({setting})")
        assert follow(embedded) == {}
        embedded.db.execute(f"ALTER TABLE t RESET ({setting.split()[0]})")
    assert follow(embedded) == {
        "too many snapshots": "20 of 50 snapshots are past the table's retention."
    }
    assert count(embedded, "snapshots") == 30


def test_piled_up_deletes(embedded):
    embedded.db.execute("CREATE TABLE t AS SELECT generate_series(1, 20) AS a")
    for a in range(1, 9):
        embedded.db.execute("DELETE FROM t WHERE a = %s", [a])
    assert follow(embedded) == {"piled-up deletes": "8 delete files apply to 1 of 1 data files."}
    assert count(embedded, "files") == 1


def test_too_many_partitions_give_way_to_an_order(embedded):
    embedded.db.execute("""CREATE TABLE t WITH (partitioning = ARRAY['"Key"'])
                           AS SELECT generate_series(1, 100) AS "Key" """)
    embedded.rows('SELECT * FROM t WHERE "Key" = 5')
    (evidence,) = follow(embedded).values()
    assert evidence.startswith("100 partitions hold")
    assert count(embedded, "files") == 1
    assert [field.source_id for field in embedded.pyiceberg("t").sort_order().fields] == [1]


def test_small_partitions_that_no_filter_uses(embedded):
    embedded.db.execute("""CREATE TABLE t WITH (partitioning = ARRAY['p'])
                           AS SELECT i % 8 AS p, i AS k FROM generate_series(1, 80) i""")
    assert follow(embedded) == {}
    embedded.rows("SELECT * FROM t WHERE k = 40")
    found = follow(embedded)
    assert list(found) == ["too many partitions", "unsorted filter column"]
    assert found["too many partitions"].endswith("recent filters skip none.")
    assert count(embedded, "files") == 1


def test_too_few_partitions(embedded):
    embedded.db.execute("""CREATE TABLE t WITH ("write.target-file-size-bytes" = 1000) AS
        SELECT date '2024-01-01' + i % 4 AS day, md5(i::text) FROM generate_series(1, 2000) i""")
    query = "SELECT * FROM t WHERE day = '2024-01-02'"
    embedded.rows(query)
    assert "too few partitions" in follow(embedded)
    assert (count(embedded, "partitions"), kept(embedded.db, query, "files")) == (4, 1)


def test_a_filtered_column_worth_sorting_by(embedded):
    embedded.db.execute(f"""CREATE TABLE t WITH ({SMALL_TARGET})
                            AS SELECT i, i % 100 AS k FROM generate_series(1, 16384) i""")
    embedded.rows("SELECT * FROM t WHERE i = 7")
    assert follow(embedded) == {}
    for k in (1, 2):
        embedded.rows(f"SELECT * FROM t WHERE k = {k}")
    (evidence,) = follow(embedded).values()
    assert re.match(r"2 of \d recent scans filter on k, and still select 100% ", evidence)
    assert kept(embedded.db, "SELECT * FROM t WHERE k = 1", "files") == 1


def test_a_throttled_prefix(lab, proxy, start_gateway, oracle):
    with Schema(start_gateway(lab.config(proxy.endpoint)), "hive", oracle) as schema:
        schema.db.execute("""CREATE TABLE t WITH (partitioning = ARRAY['p'])
                             AS SELECT i AS p, i FROM generate_series(1, 6) i""")
        proxy.faults(slowdown=1, limit=6, kinds=["GET"], match=".parquet")
        assert list(follow(schema)) == ["throttled prefix"]
        for (path,) in schema.rows('SELECT file_path FROM "t$files"'):
            assert re.search(r"/data/[01]{4}/", path)


def test_a_hive_table_is_migrated_and_laid_out_for_its_queries(lab, start_gateway):
    hive_only = f'[catalogs.hive]\ntype = "hive"\nuri = "{lab.hms_uri}"\n'
    store = lab.config().partition("[catalogs")[0]
    db = start_gateway(store + hive_only + EMBEDDED).connect("lake")
    with HiveTable("id bigint, k bigint") as hive:
        hive.add(pa.table({"id": [n, n + 100], "k": [9, 1]}) for n in range(8))
        expected = bag(db.execute(f"SELECT * FROM {hive.name} WHERE k = 1"))
        twin, statements = f"lake.{hive.schema}.t", []
        while found := advice(db, hive.schema):
            statements += [statement for _, _, statement in found]
            assert len(statements) < 10, statements
            for _, _, statement in found:
                db.execute(statement)
        assert statements[:3] == [
            f"CREATE SCHEMA IF NOT EXISTS lake.{hive.schema}",
            f"CALL system.snapshot_table('{hive.name}', '{twin}')",
            f"ALTER TABLE {twin} SET PROPERTIES sorted_by = ARRAY['k']",
        ]
        assert bag(db.execute(f"SELECT * FROM {twin} WHERE k = 1")) == expected
        assert db.execute(f"SELECT k FROM {twin}").fetchall() == [(1,)] * 8 + [(9,)] * 8
