"""Measures small queries from many connections beside Trino, and the wire beside PostgreSQL."""

import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

import clients
import oracle
from benchmarks import engines, launch, report, tpch
from harness import lab, process
from harness.gateway import Gateway

CONNECTIONS, SECONDS, PARTITIONS = 32, 15, 2000
CHUNK_ROWS, ROUNDS = 100, 3
SELECTIVE = "SELECT sum(id) FROM hive.partitions_2000.events WHERE day = DATE '{}' AND shard = {}"
UNCACHED = "options=-c%20lakegate.result_cache%3Doff"


def ask_for_partitions(cursor: Any, seed: int) -> list[float]:
    """The seconds that each query took. Partition n holds the ids 10n to 10n + 9."""
    choice, end = random.Random(seed), time.perf_counter() + SECONDS
    seconds = []
    while (start := time.perf_counter()) < end:
        n = choice.randrange(PARTITIONS)
        query = SELECTIVE.format(date(2020, 1, 1) + timedelta(n // 10), n % 10)
        if (total := cursor.execute(query).fetchall()[0][0]) != 100 * n + 45:
            raise SystemExit(f"{query} gave {total}")
        seconds.append(time.perf_counter() - start)
    return seconds


def selective(connect: Callable[[], Any]) -> tuple[float, float]:
    """Queries a second and their 99th percentile in ms, in the last of three rounds."""
    cursors = [connect() for _ in range(CONNECTIONS)]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for first in range(0, 3 * CONNECTIONS, CONNECTIONS):
            start, seeds = time.perf_counter(), range(first, first + CONNECTIONS)
            seconds = [it for each in pool.map(ask_for_partitions, cursors, seeds) for it in each]
    rate = len(seconds) / (time.perf_counter() - start)
    return rate, statistics.quantiles(seconds, n=100)[-1] * 1000


def pgbench(dsn: str, script: str, *options: str) -> float:
    command = [str(oracle.bin_dir() / "pgbench"), "--no-vacuum", "--file=-", *options, dsn]
    printed = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    return float(re.findall(r"tps = ([\d.]+)", printed.stdout)[0])


def select_one(protocol: str, dsn: str) -> float:
    return pgbench(dsn, "SELECT 1", f"--protocol={protocol}", "--client=4", "--time=5")


def as_rows(table: str, count: int, dsn: str) -> float:
    return count * pgbench(dsn, f"SELECT * FROM {table}", "--transactions=1")


def as_streamed_rows(table: str, count: int, dsn: str) -> float:
    """libpq parses every row, and frees each chunk of them rather than holding all."""
    with psycopg.connect(dsn) as db:
        start, received = time.perf_counter(), 0
        db.pgconn.send_query(f"SELECT * FROM {table}".encode())
        db.pgconn.set_chunked_rows_mode(CHUNK_ROWS)
        while chunk := db.pgconn.get_result():
            received += chunk.ntuples
        seconds = time.perf_counter() - start
    if received != count:
        raise SystemExit(f"{received} rows came instead of {count}")
    return count / seconds


def by_copy(table: str, count: int, dsn: str) -> float:
    command = [str(oracle.bin_dir() / "psql"), "-X", dsn, "-c", f"COPY {table} TO STDOUT"]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return count / (time.perf_counter() - start)


@contextmanager
def postgres_with(table: str, ours: str) -> Iterator[str]:
    """A PostgreSQL with a copy of one of Lakegate's tables."""
    port = process.free_port()
    oracle.start(port)
    try:
        dsn = oracle.dsn(port, user="postgres")
        with psycopg.connect(ours) as source, psycopg.connect(dsn, autocommit=True) as db:
            columns = source.execute(f"SELECT * FROM {table} LIMIT 0").description or []
            declared = ", ".join(f"{it.name} {it.type_display}" for it in columns)
            db.execute(f"CREATE SCHEMA {table.split('.')[0]}")
            db.execute(f"CREATE UNLOGGED TABLE {table} ({declared})")
            with (
                source.cursor().copy(f"COPY {table} TO STDOUT") as rows,
                db.cursor().copy(f"COPY {table} FROM STDIN") as sink,
            ):
                for data in rows:
                    sink.write(data)
            db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")
        yield dsn
    finally:
        oracle.stop(port)


def medians(work: Callable[[str], float], *servers: str) -> list[float]:
    """The servers take turns, so that a slow spell of the machine falls on all."""
    rounds = [[work(dsn) for dsn in servers] for _ in range(ROUNDS)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def wire(ours: str) -> None:
    table = f"{tpch.seed('1')}.lineitem"
    with postgres_with(table, ours) as theirs, psycopg.connect(theirs) as db:
        [(count,)] = db.execute(f"SELECT count(*) FROM {table}").fetchall()
        works = {
            "`SELECT 1`, simple": partial(select_one, "simple"),
            "`SELECT 1`, prepared": partial(select_one, "prepared"),
            "rows of `lineitem`, streamed": partial(as_streamed_rows, table, count),
            "rows of `lineitem`, all held by pgbench": partial(as_rows, table, count),
            "rows of `lineitem` by `COPY`": partial(by_copy, table, count),
        }
        rates = {name: medians(work, ours, theirs) for name, work in works.items()}
    report.print_table(
        ["a second", "Lakegate", "PostgreSQL 17", "ratio"],
        ([name, round(a), round(b), f"{a / b:.2f}"] for name, (a, b) in rates.items()),
    )


def main() -> int:
    parser = launch.parser("benchmark serving", __doc__)
    parser.add_argument("--no-trino", action="store_true", help="leave Trino out")
    options = parser.parse_args()
    launch.prepare(options.binary)
    with lab.running() as servers:
        with TemporaryDirectory() as folder, Gateway(Path(folder), servers.config()) as gateway:
            dsn = f"{gateway.dsn(engines.CATALOG)}?{UNCACHED}"
            wire(dsn)
            connect = partial(psycopg.connect, dsn, autocommit=True, prepare_threshold=None)
            figures = {"Lakegate": selective(connect)}
        if not options.no_trino:
            with engines.services("trino"):
                figures["Trino"] = selective(clients.trino_cursor)
    header = [f"{CONNECTIONS} connections", "queries a second", "p99, ms"]
    report.print_table(header, ([name, *each] for name, each in figures.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
