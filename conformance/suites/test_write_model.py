"""Concurrent writers and upkeep end as some serial order would, and every snapshot stays readable.

In each round, clients work through a shuffled deck of writes and procedures, and read the table
after each. One order must then explain every row count, every read and every retained snapshot.
The seed fixes what each client sends, though not the timing.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from harness.gateway import Gateway
from harness.serial import Event, serial_order, sight
from harness.workload import COLUMNS, DAYS, KEYS, Row, Workload, insert, state_of
from harness.writer import EXPIRY, Writer, unexcused_failures
from harness.writing import configuration

SEEDS = range(int(os.environ.get("MODEL_SEEDS", "2")))
ROUNDS, WRITERS = 3, 5
LAYOUTS = (
    "partitioning = ARRAY['d']",
    "sorted_by = ARRAY['k']",
    "partitioning = ARRAY['bucket(k, 2)']",
)
PROCEDURES = ("optimize", "optimize", "optimize_manifests", EXPIRY, "remove_orphan_files")


@pytest.fixture(scope="module")
def second_gateway(lab, writing_gateway, tmp_path_factory):
    folder = tmp_path_factory.mktemp("second")
    (folder / "data/catalogs").mkdir(parents=True)
    (folder / "data/catalogs/lake").symlink_to(writing_gateway.data_dir / "catalogs/lake")
    with Gateway(folder, configuration(lab)) as gateway:
        yield gateway


def retained_snapshots(schema):
    """Each one's rows, on which we and Java agree, from the oldest to the newest."""
    snapshots = sorted(schema.pyiceberg("t").snapshots(), key=lambda each: each.sequence_number)
    java, states = schema.java("t"), {}
    for id in (snapshot.snapshot_id for snapshot in snapshots):
        states[id] = state_of(schema.rows(f"SELECT * FROM t FOR VERSION AS OF {id}"))
        assert state_of(java.rows(snapshot=id)) == states[id], f"Java: snapshot {id}"
    return states


def plant_orphan_and_age_files(folder):
    """Afterwards, only being in use protects a file of the earlier rounds from orphan removal."""
    (folder / "data/orphan.parquet").write_text("unused")
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def play(schema, gateways, deck):
    """Deals the deck to writers that run at once, and gives them with their records."""
    writers = [Writer(schema, gateways[n % len(gateways)]) for n in range(WRITERS)]
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(Writer.play, writers, (deck[n::WRITERS] for n in range(WRITERS))))
    return writers


def check_serial(schema, initial, writers, new_snapshots):
    history = [sight(f"a snapshot of {state}", state) for state in new_snapshots]
    final = state_of(schema.rows("TABLE t"))
    end = sight(f"the end, with {final}", final, began=time.monotonic())
    order = serial_order(initial, [*(writer.events for writer in writers), history, [end]])
    # PostgreSQL vouches for the model.
    replays = {event: sql for writer in writers for event, sql in writer.replays.items()}
    for event in order:
        if event in replays:
            schema.oracle.execute(replays[event])
    assert any(event.name.startswith("BEGIN") for event in order), "no block ever committed"
    schema.java_agrees("t", "true", f"d = '{DAYS[0]}'", "k = 3")


@pytest.mark.parametrize("seed", SEEDS)
def test_concurrent_writers_end_as_some_serial_order(anywhere, second_gateway, tmp_path, seed):
    schema, chance = anywhere, Random(seed)
    workload = Workload(chance)
    # SeaweedFS may lose one of two commits that overlap, so one process must make them all.
    seaweed = schema.catalog == "iceberg_rest"
    gateways = [schema.gateway] if seaweed else [schema.gateway, second_gateway]
    options = [LAYOUTS[seed % len(LAYOUTS)], '"commit.manifest.min-count-to-merge" = 6']
    # Only local files can be made to look old, and SeaweedFS takes no local table.
    if local := seed % 2 == 0 and not seaweed:
        options.append(f"location = 'file://{tmp_path}/t'")
    schema.create("t", COLUMNS, ", ".join(options))
    for day in DAYS[1:]:
        schema.both(insert(day, range(KEYS), workload.salt()).sql)

    known, tagged, reports = retained_snapshots(schema), set(), []
    for round in range(ROUNDS):
        table = schema.pyiceberg("t")
        current = table.current_snapshot().snapshot_id
        table.manage_snapshots().create_tag(current, f"round{round}").commit()
        tagged.add(current)
        if local:
            plant_orphan_and_age_files(tmp_path / "t")
        deck = [*workload.one_of_each(), *PROCEDURES]
        if not seaweed:
            deck += [Row(workload.day(), k, workload.salt()) for k in chance.sample(range(KEYS), 2)]
        chance.shuffle(deck)
        writers = play(schema, gateways, deck)

        retained = retained_snapshots(schema)
        assert tagged <= retained.keys()
        assert all(retained[id] == known[id] for id in retained.keys() & known.keys())
        new = [state for id, state in retained.items() if id not in known]
        check_serial(schema, known[current], writers, new)
        failures = unexcused_failures(writers)
        assert not failures, "\n".join(failures)
        known = retained
        reports += [line for writer in writers for line in writer.reports]

    done = {key for key, value in reports if value != "0"}
    assert {"rewritten_data_files", "expired_snapshots"} <= done
    assert not local or ("orphan_file", f"file://{tmp_path}/t/data/orphan.parquet") in reports


def test_the_search_accepts_only_what_some_order_explains():
    def times(factor, began, ended):
        return Event(f"times {factor}, plus 1", lambda n: n * factor + 1, began, ended)

    overlapping = [[times(2, 0, 2)], [times(3, 1, 3)]]
    for result, first in ((10, 0), (9, 1)):
        order = serial_order(1, [*overlapping, [sight("end", result, 4, 5)]])
        assert order[0] is overlapping[first][0]
    for clients in (
        [*overlapping, [sight("a lost update", 4, 4, 5)]],
        [[times(2, 0, 1)], [times(3, 2, 3)], [sight("the later one first", 9, 4, 5)]],
        [*overlapping, [sight("one order", 3)], [sight("the other", 9)]],
    ):
        with pytest.raises(AssertionError, match="no serial order"):
            serial_order(1, clients)
