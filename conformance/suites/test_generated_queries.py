"""Generated queries give PostgreSQL's answers in every layout. See querygen/README.md."""

import os

import pytest

from querygen import check, layouts, render
from querygen.answers import WRONG_ORDER, WRONG_ROWS, WRONG_TYPES, Answer, Fault, judge
from querygen.operators import generate
from querygen.render import Reference
from querygen.shrink import features, shrink

TIMES = int(os.environ.get("GENERATED_QUERIES", "1"))
#: Each layout's first seed, and how many queries it runs.
SLICES = {"one": (0, 500), "many": (10**6, 500), "spill": (0, 80), "workers": (2 * 10**6, 150)}


@pytest.fixture(scope="module")
def tables_in_postgresql():
    with layouts.oracle() as dsn:
        yield dsn


@pytest.mark.timeout(300 * TIMES)
@pytest.mark.parametrize("name", layouts.LAYOUTS)
def test_answers_are_postgresqls(name, tables_in_postgresql, tmp_path):
    layout, (first, count) = layouts.LAYOUTS[name], SLICES[name]
    count *= TIMES
    with layouts.Target(layout, tmp_path) as target:
        checker = check.Checker(tables_in_postgresql, target, print, shrink_seconds=3)
        counts = checker.run(range(first, first + count))
    print(check.summary(counts))
    assert not check.faults(counts)
    assert counts["skipped"] < count * 0.02
    assert counts["agreed"] - counts["empty"] > count / 2
    assert counts["spilled"] > count / 4 or not layout.memory
    assert counts["on workers"] > count / 2 or not layout.workers


@pytest.mark.parametrize(
    ("cut", "rows", "fault"),
    [
        ({}, "bacde", None),
        ({}, "acbde", WRONG_ORDER),
        ({}, "abcd", WRONG_ROWS),
        ({"limit": 3}, "bad", None),
        ({"limit": 3}, "abe", WRONG_ROWS),
        ({"limit": 2}, "aa", WRONG_ROWS),
        ({"limit": 2, "offset": 1}, "ad", None),
        ({"limit": 2, "offset": 1}, "ab", WRONG_ORDER),
        ({"limit": 3, "with_ties": True}, "abdc", None),
        ({"limit": 3, "with_ties": True}, "abc", WRONG_ROWS),
    ],
)
def test_only_rows_that_tie_may_swap_places(cut, rows, fault):
    keyed = [(row[:1], row[1:]) for row in b"a1 b1 c2 d2 e3".split()]
    reference, expected = Reference("", 1, (1,), **cut), Answer((25, 23), keyed)
    actual = [(row.encode(),) for row in rows]
    assert judge(reference, expected, Answer((25,), actual)) == (fault and Fault(fault))
    assert judge(reference, expected, Answer((1043,), actual)) == Fault(WRONG_TYPES)


def test_the_shrinker_keeps_only_what_fails():
    query = next(it for it in map(generate, range(1000)) if {"window", "join"} < features(it))
    smallest = shrink(query, lambda it: "window" in features(it), seconds=60)
    assert features(smallest) == {"window"}
    assert len(render.sql(smallest)) < 150
