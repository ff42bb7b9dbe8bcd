"""Completes an order wherever a tie would give a query more than one right answer.

This is done as a tree is rendered, so it holds for whatever the shrinker makes of the tree.
"""

from collections.abc import Iterable, Iterator

from querygen import tables
from querygen.tree import (
    NO_CUT,
    Call,
    Expr,
    Item,
    Join,
    Key,
    Node,
    Output,
    Query,
    Ref,
    Role,
    Select,
    Source,
    Table,
    Window,
    has_role,
    walk,
)


class Ambiguous(Exception):
    """No order can give the query one right answer."""


def needs_total_order(query: Query, *, outermost: bool) -> bool:
    """The outermost LIMIT needs none, since the comparison knows which rows it may keep."""
    cuts = bool(query.offset) or (query.limit not in (None, NO_CUT) and not query.with_ties)
    return query.total or query.distinct_on > 0 or (cuts and not outermost)


def sort_keys(query: Query, *, outermost: bool) -> tuple[Key, ...]:
    if not needs_total_order(query, outermost=outermost):
        return query.order
    sets = [item for item in query.items if has_role(item.expr, Role.SET)]
    sorted_by = {key.expr.name for key in query.order if isinstance(key.expr, Output)}
    # Unless a set is sorted, rows are sorted first and each then yields its set in order.
    is_late = isinstance(query.body, Select) and not query.body.distinct
    late = sets if is_late and not any(item.name in sorted_by for item in sets) else []
    rest: list[Expr] = [
        Output(item.expr.type, item.name)
        for item in query.items
        if item.name not in sorted_by and item not in late
    ]
    return completed(query.order, [*rest, *set_arguments(late)])


def set_arguments(items: list[Item]) -> Iterator[Expr]:
    for item in items:
        for node in walk(item.expr, into_queries=False):
            if isinstance(node, Call) and node.role is Role.SET:
                yield from (arg for arg in node.args if isinstance(arg, Expr))


def completed(keys: tuple[Key, ...], tiebreakers: Iterable[Expr]) -> tuple[Key, ...]:
    present = {key.expr for key in keys}
    return (*keys, *(Key(expr) for expr in dict.fromkeys(tiebreakers) if expr not in present))


def unique_key(select: Select) -> tuple[Expr, ...] | None:
    """What tells apart the rows that the select's windows see, if that is known."""
    if select.group:
        return select.group.keys if select.group.form == "plain" else None
    if isinstance(select.source, Table) and select.source.name in tables.NAMES:
        return (Ref(tables.INT, select.source.alias, tables.KEY),)
    return None


def window_tiebreakers(select: Select, order: tuple[Key, ...]) -> tuple[Expr, ...]:
    """Rows that agree in every column that is used may swap places unseen."""
    used: list[Node] = [*select.items, *order]
    nodes = [node for root in used for node in walk(root, into_queries=False)]
    orders = {(it.partition, it.order) for it in nodes if isinstance(it, Window) and it.positional}
    if not orders:
        return ()
    if (key := unique_key(select)) is not None:
        return key
    # Two orders could each number a pair of identical rows either way.
    if len(orders) > 1 or select.group:
        raise Ambiguous
    own = aliases(select.source)
    # A column without an alias is this select's only outside its subqueries.
    refs = (node for root in used for node in walk(root) if isinstance(node, Ref))
    return tuple(ref for ref in refs if ref.alias in own or (not ref.alias and ref in nodes))


def aliases(source: Source) -> list[str]:
    if isinstance(source, Join):
        return aliases(source.left) + aliases(source.right)
    return [vars(source)["alias"]]
