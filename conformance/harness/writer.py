"""One of several concurrent writers, which records what it did for `serial_order` to explain."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from pyiceberg.exceptions import CommitFailedException

from harness.gateway import Gateway
from harness.java import JavaError
from harness.serial import Event, sight
from harness.workload import Row, Sending, State, Transaction, state_of
from harness.writing import Schema

EXPIRY = "expire_snapshots(retention_threshold => '0s')"
#: How often a writer tries what may lose to others.
ATTEMPTS = 4


@dataclass(frozen=True)
class Failure:
    message: str
    missed_a_file: bool
    began: float
    ended: float


class Writer:
    """What fails leaves no event, so it must have had no effect."""

    def __init__(self, schema: Schema, gateway: Gateway) -> None:
        self.schema, self.db = schema, schema.connect(gateway)
        self.events: list[Event] = []
        #: For each event that wrote, statements that do the same in PostgreSQL.
        self.replays: dict[Event, str] = {}
        self.failures: list[Failure] = []
        #: When each expiry began and ended.
        self.expiries: list[tuple[float, float]] = []
        #: The rows that procedures returned.
        self.reports: list[tuple[str, str]] = []

    def play(self, steps: Iterable[Transaction | Row | str]) -> None:
        """Runs transactions, procedures and Java's upserts of rows, and reads after each."""
        with self.db:
            for step in steps:
                if isinstance(step, Transaction):
                    self._write(step)
                elif isinstance(step, Row):
                    self._upsert_in_java(step)
                else:
                    self._run_procedure(step)
                with self._attempt("TABLE t") as began:
                    state = state_of(self.db.execute("TABLE t"))
                    self.events.append(sight(f"a read of {state}", state, began, time.monotonic()))

    @contextmanager
    def _attempt(self, what: str, *, may_conflict: bool = False) -> Iterator[float]:
        """Gives the time, and records a failure rather than raise it."""
        began = time.monotonic()
        try:
            yield began
        except psycopg.Error as error:
            self.db.rollback()
            if not (may_conflict and error.sqlstate == "40001"):
                message, missed = f"{what}: {error.sqlstate} {error}", error.sqlstate == "58P01"
                self.failures.append(Failure(message, missed, began, time.monotonic()))
        except (JavaError, FileNotFoundError) as error:
            missed = isinstance(error, FileNotFoundError) or "NotFoundException" in str(error)
            self.failures.append(Failure(f"{what}: {error}", missed, began, time.monotonic()))

    def _write(self, transaction: Transaction) -> None:
        name = f"{transaction.sending.value}: {transaction.sql}"
        for _ in range(ATTEMPTS):
            # Lakegate runs again all but a block, whose results the client has already seen.
            with self._attempt(name, may_conflict=transaction.is_block) as began:
                counts = self._send(transaction)
                break
        else:
            return

        def apply(state: State) -> State | None:
            after, expected = transaction.apply(state)
            return after if counts == expected else None

        self._wrote(Event(f"{name} gave {counts}", apply, began, time.monotonic()), transaction.sql)

    def _send(self, transaction: Transaction) -> list[int]:
        """Gives each statement's row count."""
        if not transaction.is_block:
            prepare = transaction.sending is Sending.PREPARED
            cursor = self.db.execute(transaction.sql, prepare=prepare)
            return [result.rowcount for result in cursor.results()]
        self.db.execute(transaction.sending.value)
        counts = [self.db.execute(statement.sql).rowcount for statement in transaction.statements]
        assert self.db.execute("COMMIT").statusmessage == "COMMIT"
        return counts

    def _upsert_in_java(self, row: Row) -> None:
        def apply(state: State) -> State:
            return state_of([*(each for each in state if (each.d, each.k) != (row.d, row.k)), row])

        name = f"Java upserts {row}"
        replay = f"""DELETE FROM t WHERE d = '{row.d}' AND k = {row.k};
                     INSERT INTO t VALUES ('{row.d}', {row.k}, {row.v})"""
        for _ in range(ATTEMPTS):
            with self._attempt(name) as began, suppress(CommitFailedException):
                self.schema.java("t").upsert(["d", "k"], [row._asdict()])
                self._wrote(Event(name, apply, began, time.monotonic()), replay)
                return

    def _wrote(self, event: Event, replay: str) -> None:
        self.events.append(event)
        self.replays[event] = replay

    def _run_procedure(self, procedure: str) -> None:
        # `optimize` gives way to writers that keep changing its files.
        with self._attempt(procedure, may_conflict=procedure == "optimize") as began:
            self.reports += self.db.execute(f"ALTER TABLE t EXECUTE {procedure}").fetchall()
        if procedure == EXPIRY:
            self.expiries.append((began, time.monotonic()))


def unexcused_failures(writers: Sequence[Writer]) -> list[str]:
    """The one excuse: an expiry that keeps no history may take files that are being read."""
    expiries = [span for writer in writers for span in writer.expiries]
    return [
        failure.message
        for writer in writers
        for failure in writer.failures
        if not failure.missed_a_file
        or not any(began < failure.ended and failure.began < ended for began, ended in expiries)
    ]
