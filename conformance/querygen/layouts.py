"""The ways in which Lakegate is given the tables, and the servers for each."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psycopg

from harness.cluster import Cluster
from harness.gateway import Gateway
from harness.postgres import Postgres
from querygen import tables
from querygen.answers import LOST, Answer, Error, ask

OPTIONS = "-c lakegate.result_cache=off -c statement_timeout=30s"
ORACLE_OPTIONS = "-c statement_timeout=10s -c max_parallel_workers_per_gather=0 -c work_mem=32MB"
RETRIED = "running a query again"


@dataclass(frozen=True)
class Layout:
    files: int
    #: A query's memory. A layout that limits it reads the large tables.
    memory: str = ""
    workers: bool = False


LAYOUTS = {
    "one": Layout(files=1),
    "many": Layout(files=4),
    "spill": Layout(files=4, memory="512KiB"),
    "workers": Layout(files=4, workers=True),
}


@contextmanager
def oracle() -> Iterator[str]:
    """The DSN of a new PostgreSQL that holds the tables."""
    with Postgres() as server:
        with server.connect() as db:
            tables.load(db)
        yield server.uri()


class Target:
    """Lakegate serving the tables in a layout. It is started again if it dies."""

    def __init__(self, layout: Layout, folder: Path) -> None:
        self.layout, self._folder, self._starts = layout, folder, 0
        tables.write_parquet(folder / "tables", layout.files)
        self._start()

    def _start(self) -> None:
        self._starts += 1
        (folder := self._folder / f"server{self._starts}").mkdir()
        config = f'limits.query_memory = "{self.layout.memory}"\n' if self.layout.memory else ""
        config += f'[catalogs.lake]\ntype = "files"\npath = "{self._folder / "tables"}"\n'
        with ExitStack() as stack:
            if self.layout.workers:
                self.gateway = stack.enter_context(Cluster(folder, config)).gateway
            else:
                self.gateway = stack.enter_context(Gateway(folder, config))
            self._log = stack.enter_context(self.gateway.log_file.open(errors="replace"))
            self._db = psycopg.connect(self.gateway.dsn("lake"), options=OPTIONS)
            stack.callback(self._db.close)
            self._running = stack.pop_all()
        self._counted = 0

    def ask(self, sql: str) -> Answer | Error:
        answer = ask(self._db, sql)
        logged = self._log.read()
        if isinstance(answer, Error) and answer.sqlstate == LOST:
            self._running.close()
            self._start()
            return Error(LOST, logged[-400:] or answer.message)
        # The gateway runs again what fails on workers, which would hide the failure.
        if RETRIED in logged:
            return Error("XX000", logged[logged.index(RETRIED) :])
        return answer

    def usage(self) -> Counter[str]:
        """How many queries have spilled, and run on workers, since it was last asked."""
        figures = self._db.pgconn.exec_(
            b"SELECT count(*) FILTER (WHERE spilled_bytes > 0),"
            b" count(*) FILTER (WHERE workers > 0), max(query_id)"
            b" FROM system.queries WHERE query_id > %d" % self._counted
        )
        spilled, distributed, last = (int(figures.get_value(0, it) or 0) for it in range(3))
        self._counted = max(self._counted, last)
        return Counter({"spilled": spilled, "on workers": distributed})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
