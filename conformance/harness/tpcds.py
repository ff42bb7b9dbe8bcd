"""TPC-DS's tables and queries, and what it means for two answers to one of them to agree."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from importlib.resources import files
from itertools import accumulate
from typing import Any

import duckdb

Rows = Sequence[Sequence[Any]]
Run = Callable[[str], Rows]

ENDING = re.compile(r"(?i)(LIMIT\s+(?P<limit>\d+)\s*)?;?\s*$")
DIFFERENCE = "sum_sales - avg_monthly_sales"

# DuckDB's own defaults would give other answers.
AS_POSTGRES = "SET default_null_order = 'postgres'; SET integer_division = true"


def generator() -> duckdb.DuckDBPyConnection:
    """An empty DuckDB that has `dsdgen`."""
    folder = files("duckdb_extension_tpcds") / "extensions" / f"v{duckdb.__version__}"
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.load_extension(str(folder / "tpcds.duckdb_extension"))
    return db


def queries() -> dict[int, str]:
    with generator() as db:
        return dict(db.execute("SELECT query_nr, query FROM tpcds_queries()").fetchall())


def disagreement(number: int, query: str, duck: Run, ours: Run) -> str | None:
    """How our answers depart from DuckDB's, without the query's LIMIT and as it is written."""
    ending = ENDING.search(query)
    assert ending is not None
    unlimited = query[: ending.start()]
    expected, actual = duck(unlimited), ours(unlimited)
    if why := difference(number, expected, actual):
        return f"without its LIMIT: {why}"
    runs = ties(unlimited, expected, duck)
    if why := misplaced(number, runs, actual):
        return f"without its LIMIT: {why}"
    if not ending["limit"]:
        return None
    top, count = ours(query), min(len(expected), int(ending["limit"]))
    return misplaced(number, runs, top) if len(top) == count else f"{len(top)} rows, not {count}"


def ties(query: str, rows: Rows, duck: Run) -> list[Rows]:
    """The query's rows in order, in runs that its ORDER BY does not tell apart.

    Its sort keys need not be among its columns. So ties are broken one way and then the opposite
    way, and a run ends wherever both answers have had the same rows.
    """
    _, *after = re.split(r"(?i)ORDER\s+BY", query)
    is_sorted = after and all(depth >= 0 for depth in accumulate(map(nesting, after[-1])))
    if not is_sorted or not rows:
        return [rows]
    # As floats, which is how DuckDB averages, equal differences need not tie.
    keys = after[-1].replace(DIFFERENCE, f"round({DIFFERENCE}, 8)")
    query = query.removesuffix(after[-1]) + keys
    up, down = (
        duck(query + "".join(f", {column + 1} {way}" for column in range(len(rows[0]))))
        for way in ("ASC", "DESC")
    )
    runs, start, balance = [], 0, Counter[tuple[str, ...]]()
    for end, pair in enumerate(zip(up, down, strict=True), 1):
        for key, sign in zip(map(rounded, pair), (1, -1), strict=True):
            balance[key] += sign
            if not balance[key]:
                del balance[key]
        if not balance:
            runs.append(up[start:end])
            start = end
    assert start == len(rows), "DuckDB gave other rows the second time"
    return runs


def nesting(character: str) -> int:
    return {"(": 1, ")": -1}.get(character, 0)


def misplaced(number: int, runs: list[Rows], actual: Rows) -> str | None:
    """The first row that is not one of those that may stand in its place."""
    start = 0
    for run in runs:
        left = list(in_order(run))
        for row in in_order(actual[start : start + len(run)]):
            twin = next((i for i, it in enumerate(left) if rows_agree(number, row, it)), None)
            if twin is None:
                return f"{row} is out of place among rows {start + 1} to {start + len(run)}"
            del left[twin]
        start += len(run)
    return None


def difference(number: int, expected: Rows, actual: Rows) -> str | None:
    """How `actual` departs from DuckDB's answer, if it does."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows instead of {len(expected)}"
    for ours, theirs in zip(in_order(actual), in_order(expected), strict=True):
        if not rows_agree(number, ours, theirs):
            return f"{ours} instead of {theirs}"
    return None


def rows_agree(number: int, ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    # Query 78 rounds a quotient to cents: 41 / 40 is 1.03 in PostgreSQL, and 1.02 as floats.
    tolerance = 0.011 if number == 78 else 1e-9
    return all(agree(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal)


def rounded(row: Sequence[Any]) -> tuple[str, ...]:
    """DuckDB divides in floating point, so numbers are known by their first digits."""
    return tuple(f"{float(value) + 0.0:.6g}" if is_number(value) else str(value) for value in row)


def in_order(rows: Rows) -> Rows:
    return sorted(rows, key=rounded)


def agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    if is_number(ours) and is_number(theirs):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=tolerance)
    return bool(ours == theirs)
