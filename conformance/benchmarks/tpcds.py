"""Times TPC-DS on Iceberg tables beside DuckDB, and checks the answers."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import catalogs
import clients
from benchmarks import comparison, engines, launch
from benchmarks.comparison import REFERENCE, US
from harness import lab, tpcds


def seed(scale: str) -> str:
    """Writes the tables unless the lab has them, and returns their schema."""
    schema, catalog = f"tpcds_sf{scale.replace('.', '_')}", clients.iceberg(engines.CATALOG)
    if not catalog.table_exists((schema, "web_site")):
        catalogs.recreate_rest_namespace(schema)
        with tpcds.generator() as db:
            db.execute(f"CALL dsdgen(sf = {float(scale)})")
            for (name,) in sorted(db.execute("SHOW TABLES").fetchall()):
                rows = db.table(name).to_arrow_table()
                catalog.create_table((schema, name), rows.schema).append(rows)
        catalogs.publish_rest_metadata(schema)
    return schema


@contextmanager
def duck(schema: str, memory_mib: int) -> Iterator[engines.Engine]:
    with engines.duck(schema, memory_mib) as engine:
        engine.run(tpcds.AS_POSTGRES)
        yield engine


def disagreements(schema: str, memory_mib: int, queries: dict[int, str]) -> Iterator[str]:
    with engines.lakegate(schema, memory_mib) as ours, duck(schema, memory_mib) as theirs:
        for number, query in queries.items():
            why = tpcds.disagreement(
                number, query, lambda sql: theirs.run(sql).rows, lambda sql: ours.run(sql).rows
            )
            if why:
                yield f"the answers to query {number} differ: {why}"


def main() -> int:
    options = comparison.parser("benchmark tpcds", __doc__).parse_args()
    launch.prepare(options.binary)
    queries = comparison.chosen(tpcds.queries(), options.queries)
    with engines.services(*lab.SERVICES):
        schema, memory = seed(options.scale), options.memory_mib
        contenders = {US: engines.lakegate(schema, memory), REFERENCE: duck(schema, memory)}
        results = {
            name: comparison.measure(name, contender, queries, options.runs)
            for name, contender in contenders.items()
        }
        print(f"TPC-DS scale {options.scale}, {os.cpu_count()} cores, median of {options.runs}\n")
        comparison.print_times(results)
        wrong = list(disagreements(schema, memory, queries))
    print(*wrong or ["All answers agree."], sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
