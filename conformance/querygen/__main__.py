"""Runs generated queries on Lakegate and on PostgreSQL, and shrinks those that disagree."""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness.lab import export_environment
from querygen import check, layouts, render
from querygen.operators import generate


def seeds(text: str) -> range:
    first, _, end = text.partition("..")
    return range(int(first), int(end) if end else int(first) + 1)


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="check-queries", description=__doc__)
    add = made.add_argument
    add("--seeds", type=seeds, default=range(1000), help="N, or FIRST..END without END")
    add("--layout", choices=layouts.LAYOUTS, default="one")
    add("--binary", default=os.environ.get("LAKEGATE_BIN"), help="by default, LAKEGATE_BIN")
    add("--jobs", type=int, default=1, help="processes, each with a Lakegate of its own")
    add("--shrink-seconds", type=float, default=10, help="for each failure; 0 shrinks none")
    add("--per-signature", type=int, default=2, help="how many like failures each job shrinks")
    add("--print", action="store_true", help="print the queries, and run none")
    add("--serve", action="store_true", help="serve the tables on both servers until Enter")
    return made


def job(options: argparse.Namespace, oracle: str, number: int) -> Counter[str]:
    with (
        tempfile.TemporaryDirectory(prefix="querygen-") as folder,
        layouts.Target(layouts.LAYOUTS[options.layout], Path(folder)) as target,
    ):
        if options.serve:
            input(f"PostgreSQL: {oracle}\nLakegate: {target.gateway.dsn('lake')}\n")
            return Counter()
        checker = check.Checker(
            oracle,
            target,
            partial(print, flush=True),
            shrink_seconds=options.shrink_seconds,
            per_signature=options.per_signature,
        )
        return checker.run(options.seeds[number :: options.jobs])


def main() -> int:
    options = parser().parse_args()
    if options.print:
        for seed in options.seeds:
            query = generate(seed, large=bool(layouts.LAYOUTS[options.layout].memory))
            print(f"{render.sql(query)};")
        return 0
    if not options.binary:
        parser().error("name a binary with --binary or LAKEGATE_BIN")
    os.environ["LAKEGATE_BIN"] = str(Path(options.binary).resolve())
    export_environment()
    # Leaves through the blocks that stop the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with layouts.oracle() as oracle:
        started, work = time.monotonic(), partial(job, options, oracle)
        if options.jobs == 1 or options.serve:
            counts = work(0)
        else:
            with ProcessPoolExecutor(options.jobs) as pool:
                counts = sum(pool.map(work, range(options.jobs)), Counter())
        print(f"-- {options.layout}, {time.monotonic() - started:.0f} s: {check.summary(counts)}")
    return 1 if check.faults(counts) else 0


if __name__ == "__main__":
    sys.exit(main())
