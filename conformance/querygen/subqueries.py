"""Subqueries in expressions, correlated or not."""

from collections.abc import Callable

from querygen.builder import MANY_ROWS, Builder
from querygen.draft import Draft, Stage
from querygen.expressions import COMPARISONS, compare
from querygen.tables import BOOL, INT, SCALARS, TEXT
from querygen.tree import Call, Expr, Grouping, Query


def correlated(b: Builder) -> Draft:
    """A stack in which some level is filtered by the outer row, if there is one."""
    draft = b.stack(b.height())
    if b.context.outer:
        draft = b.at_most(Stage.WHERE, draft)
        for _ in range(b.dice.one_of(1, 1, 1, 2)):
            own, outer = b.make.pair(draft.columns, b.context.outer)
            operator = b.dice.one_of(*["="] * 6, *COMPARISONS, "IS NOT DISTINCT FROM")
            draft.where.append(compare(own, operator, outer))
        draft.stage = Stage.WHERE
        if b.context.depth < 2 and b.dice.chance(0.3):
            draft = b.dice.choice([*b.operators])(b, draft)
    return draft


def _subquery(b: Builder, of: Draft, shape: Callable[[Draft], Draft], large: bool = False) -> Query:
    outer = of.refs if of.rows <= MANY_ROWS and b.dice.chance(0.7) else ()
    return b.subquery(lambda: shape(correlated(b)), outer, large=large)[0]


def _selecting(b: Builder, types: list[str]) -> Callable[[Draft], Draft]:
    def shape(draft: Draft) -> Draft:
        draft = b.at_most(Stage.WINDOW, draft)
        draft.columns = [b.make.value(draft.columns, of) for of in types]
        return draft

    return shape


def scalar(b: Builder, of: Draft) -> Expr:
    def aggregated(draft: Draft) -> Draft:
        draft = b.at_most(Stage.WHERE, draft)
        draft.columns, draft.group = [b.make.aggregate(draft.columns)], Grouping(())
        return draft

    def first(draft: Draft) -> Draft:
        draft = b.at_most(Stage.WINDOW, draft)
        draft.order = [(b.dice.choice(draft.columns), b.dice.one_of("", " DESC"))]
        draft.columns, draft.limit = [b.dice.choice(draft.columns)], 1
        return draft

    def listed(draft: Draft) -> Draft:
        draft = _selecting(b, [b.dice.one_of(INT, INT, TEXT)])(draft)
        draft.total = True
        return draft

    shape = b.dice.one_of(aggregated, aggregated, aggregated, first, first, listed)
    query = _subquery(b, of, shape)
    result = query.items[0].expr.type
    if shape is listed:
        return Call(f"{result}[]", f"(ARRAY{{0}}::{result}[])", (query,))
    return Call(result, "{0}", (query,))


def predicate(b: Builder, of: Draft) -> Expr:
    dice, negated = b.dice, b.dice.one_of("", "NOT ")
    columns = [it for it in of.columns if it.type in SCALARS] or [b.make.constant(INT)]
    left, second, operator = dice.choice(columns), dice.choice(columns), dice.choice(COMPARISONS)
    match dice.randrange(10):
        case 0 | 1:
            return Call(BOOL, f"({negated}EXISTS {{0}})", (_subquery(b, of, lambda it: it),))
        case 2 | 3:
            rows = _subquery(b, of, _selecting(b, [left.type]), large=not negated)
            return Call(BOOL, f"({{0}} {negated}IN {{1}})", (left, rows))
        case 4:
            rows = _subquery(b, of, _selecting(b, [left.type, second.type]))
            return Call(BOOL, f"(({{0}}, {{1}}) {negated}IN {{2}})", (left, second, rows))
        case 5:
            rows = _subquery(b, of, _selecting(b, [left.type]))
            return Call(BOOL, f"({{0}} {operator} {dice.one_of('ANY', 'ALL')} {{1}})", (left, rows))
    value = scalar(b, of)
    other = b.make.partner(value, of.columns if dice.chance(0.4) else ())
    return compare(other, operator, value)
