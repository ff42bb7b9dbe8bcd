"""Random typed expressions over the columns in scope.

No expression shows how a number is written, or can fail, or gives an inexact float.
"""

import random
from collections.abc import Sequence
from typing import TypeVar

from querygen.tables import BIGINT, BOOL, DATE, FLOAT, INT, NUMBERS, NUMERIC, REAL, SCALARS, TEXT
from querygen.tree import Call, Expr, Key, Role, Window, has_role

T = TypeVar("T")
Scope = Sequence[Expr]
#: A result's type, a template, and its arguments' types. SAME stands for any one scalar type.
Signature = tuple[str, str, tuple[str, ...]]

SAME = "same"
INTS, TEXTS = "int[]", "text[]"
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
DIRECTIONS = ["", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
CONSTANTS = {
    INT: ["1", "0", "2", "3"],
    BIGINT: ["1::bigint", "2::bigint", "4::bigint"],
    NUMERIC: ["1.0", "2.50", "0.0"],
    REAL: ["1::float4", "0::float4"],
    FLOAT: ["1::float8", "0::float8", "0.25::float8"],
    TEXT: ["'a'::text", "'b'::text", "''::text"],
    BOOL: ["true", "false"],
    DATE: ["'2024-01-31'::date", "'2024-03-01'::date"],
    INTS: ["'{{1,2,2}}'::int[]", "'{{}}'::int[]", "'{{3,NULL}}'::int[]"],
    TEXTS: ["'{{a,b}}'::text[]"],
}
FUNCTIONS: list[Signature] = [
    (SAME, "coalesce({0}, {1})", (SAME, SAME)),
    (SAME, "nullif({0}, {1})", (SAME, SAME)),
    (SAME, "greatest({0}, {1})", (SAME, SAME)),
    (SAME, "CASE WHEN {0} THEN {1} END", (BOOL, SAME)),
    (SAME, "CASE WHEN {0} THEN {1} ELSE {2} END", (BOOL, SAME, SAME)),
    (SAME, "CASE WHEN 'no' = 'yes' THEN {0} END", (SAME,)),
    *((of, "({0} + {1})", (of, of)) for of in (INT, BIGINT, NUMERIC, FLOAT)),
    *((of, "({0} - {1})", (of, INT)) for of in (INT, BIGINT, NUMERIC, FLOAT, DATE)),
    *((of, template, (of,)) for of in NUMBERS for template in ("(- {0})", "abs({0})")),
    *((of, template, (of,)) for of in (INT, BIGINT) for template in ("({0} % 2)", "({0} / 2)")),
    *((of, f"({{0}})::{of}", (INT,)) for of in (BIGINT, NUMERIC, FLOAT, TEXT)),
    (INT, "({0} % 3)", (INT,)),
    (INT, "({0} * -2)", (INT,)),
    (INT, "CASE WHEN {0} <> 0 THEN 12 / nullif({0}, 0) END", (INT,)),
    (INT, "length({0})", (TEXT,)),
    (INT, "({0})::int", (BOOL,)),
    (INT, "({0} % 5)::int", (BIGINT,)),
    (INT, "cardinality({0})", (INTS,)),
    (NUMERIC, "round({0})", (NUMERIC,)),
    (NUMERIC, "extract(month FROM {0})", (DATE,)),
    (FLOAT, "floor({0})", (FLOAT,)),
    (FLOAT, "({0})::float8", (REAL,)),
    (TEXT, "({0} || {1})", (TEXT, TEXT)),
    (TEXT, "upper({0})", (TEXT,)),
    (TEXT, "left({0}, 1)", (TEXT,)),
    (TEXT, "({0})::varchar", (TEXT,)),
    (DATE, "date_trunc('month', ({0})::timestamp)::date", (DATE,)),
    (INTS, "ARRAY[{0}, {1}]", (INT, INT)),
    (TEXTS, "ARRAY[{0}, {1}]::text[]", (TEXT, TEXT)),
]
AGGREGATES: list[Signature] = [
    *[(BIGINT, "count(*){filter}", ())] * 6,
    *((BIGINT, f"count({how}{{0}}){{filter}}", (SAME,)) for how in ("", "DISTINCT ") * 2),
    *((of, f"{f}({{0}}){{filter}}", (of,)) for of in SCALARS if of != BOOL for f in ("min", "max")),
    *((BIGINT, f"sum({how}{{0}}){{filter}}", (INT,)) for how in ("", "", "DISTINCT ")),
    *((NUMERIC, "sum({0}){filter}", (of,)) for of in (BIGINT, NUMERIC)),
    (FLOAT, "sum({0}){filter}", (FLOAT,)),
    *((NUMERIC, "avg({0}){filter}", (of,)) for of in (INT, INT, INT, BIGINT)),
    (NUMERIC, "round(avg({0}){filter}, 3)", (NUMERIC,)),
    *((BOOL, f"{name}({{0}}){{filter}}", (BOOL,)) for name in ("bool_and", "bool_or")),
]
ORDERED_AGGREGATES: list[Signature] = [
    (TEXT, "string_agg({0}, ',' ORDER BY {1} DESC, {0}){filter}", (TEXT, SAME)),
    (TEXT, "string_agg(DISTINCT {0}, ',' ORDER BY {0}){filter}", (TEXT,)),
    (INTS, "array_agg({0} ORDER BY {1}, {0} DESC){filter}", (INT, SAME)),
    (INTS, "array_agg(DISTINCT {0} ORDER BY {0}){filter}", (INT,)),
    (TEXTS, "array_agg({0} ORDER BY {0} NULLS FIRST){filter}::text[]", (TEXT,)),
    (INT, "percentile_disc(0.5) WITHIN GROUP (ORDER BY {0}){filter}", (INT,)),
]
RANKINGS: list[Signature] = [
    *[(BIGINT, "rank() {over}", ())] * 3,
    (BIGINT, "dense_rank() {over}", ()),
    (NUMERIC, "round((percent_rank() {over})::numeric, 6)", ()),
    (NUMERIC, "round((cume_dist() {over})::numeric, 6)", ()),
]
POSITIONS: list[Signature] = [
    *[(BIGINT, "row_number() {over}", ())] * 4,
    (INT, "ntile(3) {over}", ()),
    (SAME, "lag({0}) {over}", (SAME,)),
    (SAME, "lead({0}, 2, {1}) {over}", (SAME, SAME)),
]
FRAME_VALUES: list[Signature] = [
    (SAME, f"{call} {{over}}", (SAME,))
    for call in ("first_value({0})", "last_value({0})", "nth_value({0}, 2)")
]
WINDOW_AGGREGATES = [it for it in AGGREGATES if "DISTINCT" not in it[1]]
BOUNDS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
BOUNDS += ["UNBOUNDED FOLLOWING"]
EXCLUSIONS = ["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]


class Dice(random.Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def one_of(self, *choices: T) -> T:
        return self.choice(choices)

    def some(self, choices: Sequence[T], least: int, most: int) -> list[T]:
        return self.sample(choices, min(len(choices), self.randint(least, most)))


def comparable(left: str, right: str) -> bool:
    return left == right or (left in NUMBERS and right in NUMBERS)


def compare(left: Expr, operator: str, right: Expr) -> Call:
    return Call(BOOL, f"({{0}} {operator} {{1}})", (left, right))


class Expressions:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice

    def constant(self, of: str) -> Call:
        return Call(
            of, f"NULL::{of}" if self.dice.chance(0.08) else self.dice.choice(CONSTANTS[of])
        )

    def value(self, scope: Scope, of: str, depth: int = 0) -> Expr:
        """A column of that type if there is one; with `depth`, often something computed."""
        columns = [column for column in scope if column.type == of]
        if columns and self.dice.chance(0.6 if depth else 0.9):
            return self.dice.choice(columns)
        if depth and of == BOOL:
            return self.condition(scope, depth - 1)
        if depth and self.dice.chance(0.8):
            results = (of, SAME) if of in SCALARS else (of,)
            fitting = [it for it in FUNCTIONS if it[0] in results]
            return Call(*self.applied(fitting, scope, depth - 1, same=of))
        return self.constant(of)

    def computed(self, scope: Scope) -> Expr:
        if self.dice.chance(0.2):
            return self.condition(scope)
        return Call(*self.applied(FUNCTIONS, scope, self.dice.one_of(0, 0, 1)))

    def applied(
        self, signatures: list[Signature], scope: Scope, depth: int = 0, same: str = ""
    ) -> tuple[str, str, tuple[Expr, ...]]:
        """A signature with its arguments, favouring those that the scope has columns for."""
        types = [column.type for column in scope]
        same = same or self.dice.choice([of for of in types if of in SCALARS] or [INT])
        fitting = [it for it in signatures if not it[2] or it[2][0] in (SAME, BOOL, *types)]
        result, template, parameters = self.dice.choice(fitting or signatures)
        args = tuple(
            self.condition(scope, 0) if of == BOOL else self.value(scope, of, depth)
            for of in (same if of == SAME else of for of in parameters)
        )
        return same if result == SAME else result, template, args

    def partner(self, column: Expr, scope: Scope) -> Expr:
        """Something to compare the column with."""
        others = [it for it in scope if it != column and comparable(it.type, column.type)]
        return self.dice.choice(others) if others else self.constant(column.type)

    def pair(self, left: Scope, right: Scope) -> tuple[Expr, Expr]:
        """A value of each scope, mostly of one type, that can be compared."""
        pairs = [(a, b) for a in left for b in right if comparable(a.type, b.type)]
        alike = [(a, b) for a, b in pairs if a.type == b.type]
        if pairs:
            return self.dice.choice(alike if alike and self.dice.chance(0.8) else pairs)
        flags = (Call(BOOL, "({0} IS NULL)", (self.dice.choice(side),)) for side in (left, right))
        return next(flags), next(flags)

    def condition(self, scope: Scope, depth: int = 1) -> Expr:
        dice = self.dice
        column, negated = dice.choice(scope), dice.one_of("", "NOT ")
        if depth and dice.chance(0.15):
            column = self.computed(scope)
        constant = self.constant(column.type)
        match dice.randrange(15 if depth else 11):
            case 0:
                return compare(column, "=", constant)
            case 1 | 2 | 3:
                return compare(column, dice.one_of("<>", ">=", ">", "<="), constant)
            case 4:
                return compare(column, "=", self.partner(column, scope))
            case 5 | 6:
                return compare(column, dice.choice(COMPARISONS), self.partner(column, scope))
            case 7:
                return compare(column, f"IS {negated}DISTINCT FROM", self.partner(column, scope))
            case 8 if column.type in SCALARS:
                listed = (constant, self.constant(column.type), self.value(scope, column.type))
                return Call(BOOL, f"({{0}} {negated}IN ({{1}}, {{2}}, {{3}}))", (column, *listed))
            case 9 if column.type == TEXT:
                return Call(BOOL, f"({{0}} {negated}LIKE 'a%')", (column,))
            case 9 if column.type in NUMBERS:
                return Call(BOOL, f"({{0}} {negated}BETWEEN 1 AND 3)", (column,))
            case 11 | 12 | 13:
                operator = dice.one_of("OR", "OR", "AND")
                return compare(self.condition(scope, 0), operator, self.condition(scope, 0))
            case 14:
                test = dice.one_of("(NOT {0})", "({0} IS NOT TRUE)", "({0} IS NOT FALSE)")
                return Call(BOOL, test, (self.condition(scope),))
        return Call(BOOL, f"({{0}} IS {dice.one_of('', 'NOT ', 'NOT ')}NULL)", (column,))

    def aggregate(self, scope: Scope, *, ordered: bool = True) -> Call:
        signatures = ORDERED_AGGREGATES if ordered and self.dice.chance(0.18) else AGGREGATES
        return Call(*self._filtered(signatures, scope, ""), Role.AGGREGATE)

    def _filtered(
        self, signatures: list[Signature], scope: Scope, suffix: str
    ) -> tuple[str, str, tuple[Expr, ...]]:
        result, template, args = self.applied(signatures, scope, self.dice.one_of(0, 0, 0, 1))
        if self.dice.chance(0.15) and not any(has_role(it, Role.AGGREGATE) for it in scope):
            suffix = f" FILTER (WHERE {{{len(args)}}}){suffix}"
            args = (*args, self.condition(scope, 0))
        return result, template.replace("{filter}", suffix), args

    def key(self, expr: Expr) -> Key:
        return Key(expr, self.dice.choice(DIRECTIONS))

    def window(self, scope: Scope, *, frames: bool) -> Window:
        dice = self.dice
        partition = tuple(dice.some(scope, 0, dice.one_of(1, 1, 2)))
        order = tuple(map(self.key, dice.some(scope, dice.one_of(0, 1, 1), dice.one_of(1, 2))))
        family = dice.one_of(RANKINGS, POSITIONS, FRAME_VALUES, *[WINDOW_AGGREGATES] * 2)
        if family is WINDOW_AGGREGATES:
            call = self._filtered(family, scope, " {over}")
        else:
            call = self.applied(family, scope)
        positional, frame = family in (POSITIONS, FRAME_VALUES), ""
        if frames and family in (FRAME_VALUES, WINDOW_AGGREGATES) and dice.chance(0.55):
            unit = dice.one_of("ROWS", "RANGE", "GROUPS" if order else "ROWS")
            positional |= unit == "ROWS"
            has_distance = len(order) == 1 and order[0].expr.type in NUMBERS and not positional
            bounds = (
                BOUNDS if unit != "RANGE" or has_distance else [BOUNDS[0], BOUNDS[3], BOUNDS[5]]
            )
            start = dice.randrange(len(bounds) - 1)
            end = bounds[dice.randrange(max(1, start), len(bounds))]
            exclusion = dice.choice(EXCLUSIONS)
            # Under EXCLUDE TIES, PostgreSQL's nth_value can pick a current row outside the frame.
            lacks_current_row = "FOLLOWING" in bounds[start] or "PRECEDING" in end
            if family is FRAME_VALUES and lacks_current_row and "TIES" in exclusion:
                exclusion = ""
            frame = f"{unit} BETWEEN {bounds[start]} AND {end}{exclusion}"
        return Window(*call, partition, order, frame, positional)

    def set_call(self, scope: Scope) -> Call:
        """A call that returns a few rows."""
        arrays = [column for column in scope if column.type in (INTS, TEXTS)]
        if arrays or self.dice.chance(0.5):
            array = self.dice.choice(arrays or [self.value(scope, INTS, 1)])
            return Call(array.type.removesuffix("[]"), "unnest({0})", (array,), Role.SET)
        template = self.dice.one_of(
            "generate_series(0, {0} % 4)", "generate_series({0} % 3, 0, -1)"
        )
        return Call(INT, template, (self.value(scope, INT, 1),), Role.SET)
