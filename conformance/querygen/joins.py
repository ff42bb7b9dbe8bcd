"""Operators that combine two relations: joins, set operations and recursion."""

from dataclasses import replace

from querygen import subqueries, tables
from querygen.builder import MANY_ROWS, Builder
from querygen.draft import Draft, Stage
from querygen.expressions import COMPARISONS, compare
from querygen.tables import BIGINT, BOOL, INT, TEXT
from querygen.tree import (
    Call,
    CommonTable,
    Derived,
    Expr,
    Function,
    Join,
    Query,
    Ref,
    Role,
    SetOperation,
    Source,
    Table,
)

MOST_ROWS, MOST_LARGE_ROWS = 300, 15_000


def _joined(
    b: Builder, left: Draft, right: Draft, kind: str, on: list[Expr], using: str = ""
) -> Draft:
    assert isinstance(left.source, Source) and isinstance(right.source, Source)
    left.source = Join(kind, left.source, right.source, tuple(on), using)
    presorted = [right.columns[key] for key, _ in b.earlier_order(right)]
    b.add(left, presorted or b.dice.some(right.columns, 1, 3))
    return left


def _joinable(b: Builder, draft: Draft) -> Draft:
    """A further FROM item could have a column of the name that USING has left unqualified."""
    has_using = isinstance(draft.source, Join) and draft.source.using
    return b.nest(draft) if has_using else b.at_most(Stage.WHERE, draft)


def _other_side(b: Builder, left: Draft) -> Draft:
    if isinstance(left.source, Derived) and b.dice.chance(0.15):
        return b.derived(left.source.query, left.rows)
    if b.dice.chance(0.45):
        return b.scan()
    return b.derived(*b.subquery(lambda: b.stack(b.height() or 1), large=True))


def join(b: Builder, left: Draft) -> Draft:
    dice, left = b.dice, _joinable(b, left)
    right = _other_side(b, left)
    if not b.large and dice.chance(0.12):
        left, right = b.presorted(left), b.presorted(right)
    kind = dice.one_of("INNER", "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "CROSS")
    operator = dice.one_of(*["="] * 12, *COMPARISONS, *["IS NOT DISTINCT FROM"] * 2)
    operator = "=" if kind == "FULL" or (b.large and kind != "CROSS") else operator

    def spread(pair: tuple[Expr, Expr]) -> float:
        is_equi = operator == "=" and kind != "CROSS"
        return max(1, *(b.spread.get(it, 1) for it in pair)) if is_equi else 1

    pairs = [b.make.pair(left.columns, right.columns) for _ in range(6 if b.large else 1)]
    pair, most = max(pairs, key=spread), MOST_LARGE_ROWS if b.large else MOST_ROWS
    if left.rows * right.rows / spread(pair) > most:
        right = b.bounded(right, max(2, int(most * spread(pair) / left.rows)))
        pair = b.make.pair([pair[0]], right.columns)
    left.rows = max(left.rows, left.rows * right.rows / spread(pair))
    if kind == "CROSS":
        return _joined(b, left, right, kind, [])
    shared = [it for it in left.refs if isinstance(it, Ref) and it == pair[0]]
    if shared and operator == "=" and _can_use(shared[0], left, right) and dice.chance(0.6):
        _joined(b, left, right, kind, [], shared[0].name)
        b.add(left, [replace(shared[0], alias="")])
        return left
    on: list[Expr] = [compare(pair[0], operator, pair[1])]
    if dice.chance(0.2):
        first, second = b.make.pair(dice.one_of([pair[0]], left.columns), right.columns)
        on.append(compare(first, dice.one_of("=", *COMPARISONS), second))
    if dice.chance(0.2):
        on.append(b.make.condition([*left.columns, *right.columns, *b.context.outer]))
    if kind in ("INNER", "LEFT") and not b.large and b.context.depth < 2 and dice.chance(0.06):
        on.append(subqueries.predicate(b, replace(left, columns=left.columns + right.columns)))
    return _joined(b, left, right, kind, on)


def _can_use(column: Ref, left: Draft, right: Draft) -> bool:
    """Whether the sides are stored tables, which have the same columns."""
    sources = (left.source, right.source)
    are_tables = all(isinstance(it, Table) and it.name in tables.NAMES for it in sources)
    return are_tables and (left.rows <= MANY_ROWS or column.name in ("id", "k", "t"))


def join_using(b: Builder, left: Draft) -> Draft:
    """Joins two subqueries on a column to which both give one name."""
    left = b.bounded(left, 40)
    left = b.at_most(Stage.WINDOW, left)
    name, of = b.name("u"), left.columns[0].type

    def build() -> Draft:
        draft = b.at_most(Stage.WINDOW, b.bounded(b.stack(b.height()), 25))
        draft.columns.insert(0, b.make.value(draft.columns, of, 1))
        return draft

    left, right = (
        b.derived(b.close(left, [name]), left.rows),
        b.derived(*b.subquery(build, names=[name])),
    )
    kind = b.dice.one_of("INNER", "LEFT", "RIGHT", "FULL")
    draft = _joined(b, left, right, kind, [], name)
    draft.rows *= max(1, right.rows / 4)
    b.add(draft, [Ref(of, "", name)])
    return draft


def lateral(b: Builder, left: Draft) -> Draft:
    dice, form = b.dice, b.dice.one_of("query", "query", "values", "function", "function")
    left = _joinable(b, b.bounded(left, 60) if form == "query" else left)
    if form == "query":
        query, rows = b.subquery(lambda: b.bounded(subqueries.correlated(b), 30), left.refs)
        right = b.derived(query, rows / 3, lateral=True)
    elif form == "values":
        right = b.values(left.refs)
    else:
        call, alias, names = b.make.set_call(left.columns), b.name("f"), [b.name("c")]
        columns: list[Expr] = [Ref(call.type, alias, names[0])]
        if numbered := dice.chance(0.3):
            names.append(b.name("c"))
            columns.append(Ref(BIGINT, alias, names[1]))
        template = f"{call.template}{' WITH ORDINALITY' * numbered} {{alias}}({', '.join(names)})"
        args = tuple(arg for arg in call.args if isinstance(arg, Expr))
        right = Draft(Function(alias, template, args), columns, 2)
    left.rows *= max(1, right.rows)
    kind = dice.one_of("CROSS", "CROSS", "LEFT", "INNER")
    has_condition = kind != "CROSS" and dice.chance(0.4)
    on = [b.make.condition([*left.columns, *right.columns])] if has_condition else []
    return _joined(b, left, right, kind, on)


def set_operation(b: Builder, left: Draft) -> Draft:
    dice = b.dice
    operator = dice.one_of("UNION", "UNION", "UNION", "INTERSECT", "EXCEPT")
    operator += dice.one_of("", " ALL", " ALL")
    if operator.startswith("UNION") and dice.chance(0.5):
        left = b.at_most(Stage.WINDOW, left)
        label, labels = dice.randint(0, len(left.columns)), dice.sample(["'x'", "'y'", "'z'"], 2)
        left.columns.insert(label, Call(TEXT, f"{labels[0]}::text"))
    else:
        label, labels = -1, []
    query, types = b.close(left), [column.type for column in left.columns]
    names = [item.name for item in query.items]

    def build() -> Draft:
        if dice.chance(0.7 if operator.startswith("INTERSECT") else 0.2):
            draft = b.derived(query, left.rows)
            if operator.startswith("EXCEPT") or dice.chance(0.5):
                draft.where.append(b.make.condition(draft.columns))
        else:
            draft = b.at_most(Stage.WINDOW, b.stack(b.height()))
            draft.columns = [b.make.value(draft.columns, of, dice.one_of(0, 0, 1)) for of in types]
        if labels:
            draft.columns[label] = Call(TEXT, f"{labels[1]}::text")
        return draft

    other, rows = b.subquery(build, large=True, names=names)
    sides = (query, other) if operator.startswith("EXCEPT") or dice.chance(0.6) else (other, query)
    rows = left.rows + rows * operator.startswith("UNION")
    return Draft(SetOperation(operator, *sides), left.columns, rows, Stage.DISTINCT)


def recursion(b: Builder, start: Draft) -> Draft:
    """Walks two steps from each row, along a table or in place."""
    start = b.nest(b.bounded(start, 20))
    name, depth = b.name("w"), b.name("c")
    names = [*(b.name("c") for _ in start.columns), depth]
    start.columns.append(Call(INT, "0"))
    anchor = start.query(names)
    step = b.read(Table(alias := b.name("t"), name), anchor, start.rows)
    columns = [*step.columns[:-1], Call(INT, f"({alias}.{depth} + 1)", role=Role.GUARD)]
    step.where.append(Call(BOOL, f"({alias}.{depth} < 2)", role=Role.GUARD))
    if b.dice.chance(0.6):
        edges = b.stored(tables.SMALL[-1])
        near, far = b.make.pair(step.columns, edges.columns)
        columns[:-1] = [
            b.make.value([it, *edges.columns], INT) if it.type == INT else it for it in columns[:-1]
        ]
        _joined(b, step, edges, b.dice.one_of("INNER", "LEFT"), [compare(near, "=", far)])
    step.columns = columns
    body = SetOperation(b.dice.one_of("UNION", "UNION ALL"), anchor, step.query(names))
    return b.share(CommonTable(name, Query(body), recursive=True), start.rows * 6)
