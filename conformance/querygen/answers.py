"""Asks a server, and judges Lakegate's answer by PostgreSQL's."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import psycopg
from psycopg import pq

from querygen.render import Reference

Row = tuple[bytes | None, ...]

NUMBER_OIDS = {700, 701, 1700}
WRONG_ROWS, WRONG_ORDER, WRONG_TYPES = "wrong rows", "wrong order", "wrong types"
LOST = "08006"
KINDS = {"XX000": "XX000", "0A000": "refused", "57014": "timed out", LOST: "crashed"}


@dataclass(frozen=True)
class Answer:
    types: tuple[int, ...]
    rows: list[Row]

    def __str__(self) -> str:
        cells = (("NULL" if it is None else it.decode() for it in row) for row in self.rows[:12])
        return "\n".join([f"{len(self.rows)} rows of types {self.types}", *map(" | ".join, cells)])


@dataclass(frozen=True)
class Error:
    sqlstate: str
    message: str

    def __str__(self) -> str:
        return f"{self.sqlstate}: {self.message[:600]}"


@dataclass(frozen=True)
class Fault:
    """Two queries fail in the same way if their faults are equal."""

    kind: str
    detail: str = ""


def ask(db: psycopg.Connection[Any], sql: str) -> Answer | Error:
    try:
        result = db.pgconn.exec_(sql.encode())
    except psycopg.OperationalError as error:
        return Error(LOST, str(error))
    if result.status != pq.ExecStatus.TUPLES_OK:
        state = result.error_field(pq.DiagnosticField.SQLSTATE)
        message = result.error_message.decode(errors="replace").removeprefix("ERROR:").strip()
        return Error(state.decode() if state else LOST, message)
    types = tuple(map(result.ftype, range(result.nfields)))
    columns = []
    for column, oid in enumerate(types):
        cells = [result.get_value(row, column) for row in range(result.ntuples)]
        columns.append([it and _canonical(it) for it in cells] if oid in NUMBER_OIDS else cells)
    return Answer(types, list(zip(*columns, strict=True)))


def _canonical(number: bytes) -> bytes:
    """Which of 1.0 and 1.00, or of 0 and -0, stands for its group is not specified."""
    if b"." in number and b"e" not in number:
        number = number.rstrip(b"0").rstrip(b".")
    return b"0" if number == b"-0" else number


def judge(reference: Reference, expected: Answer, actual: Answer | Error) -> Fault | None:
    if isinstance(actual, Error):
        words = re.sub(r'"[^"]*"|\S*[\d_@]\S*', "_", actual.message)
        kind = KINDS.get(actual.sqlstate, "error")
        return Fault(kind, f"{actual.sqlstate} {' '.join(words.split()[:10])}")
    if actual.types != expected.types[: reference.width]:
        return Fault(WRONG_TYPES)
    ties = _ties(reference, expected.rows)
    if sum(places for places, _ in ties) != len(actual.rows):
        return Fault(WRONG_ROWS)
    start = 0
    for places, candidates in ties:
        if Counter(actual.rows[start : start + places]) - Counter(candidates):
            allowed = Counter(row for _, rows in ties for row in rows)
            return Fault(WRONG_ROWS if Counter(actual.rows) - allowed else WRONG_ORDER)
        start += places
    return None


def _ties(reference: Reference, rows: list[Row]) -> list[tuple[int, list[Row]]]:
    """Each run of rows with equal sort keys, with how many of them the answer must have."""
    first = reference.offset
    last = len(rows) if reference.limit is None else first + reference.limit
    runs, start = [], 0
    for _, tied in groupby(rows, lambda row: [row[key] for key in reference.keys]):
        run = [row[: reference.width] for row in tied]
        end = start + len(run)
        stop = end if reference.with_ties and start < last else min(end, last)
        if (places := stop - max(start, first)) > 0:
            runs.append((places, run))
        start = end
    return runs
