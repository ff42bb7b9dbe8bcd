"""Reduces a failing query while it still fails."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from querygen import render
from querygen.expressions import CONSTANTS
from querygen.ordering import Ambiguous
from querygen.tree import (
    Call,
    CommonTable,
    Derived,
    Expr,
    Grouping,
    Item,
    Join,
    Key,
    Node,
    Output,
    Query,
    Ref,
    Role,
    Select,
    SetOperation,
    Table,
    Window,
    has_role,
    rewrite,
    walk,
)

#: The lists whose members can go one by one.
LISTS = ("where", "having", "on", "order", "partition", "keys", "common")
#: What each option is when it is absent.
DEFAULTS = {"limit": None, "offset": None, "with_ties": False, "distinct_on": 0, "distinct": False}
DEFAULTS |= {"group": None, "by_position": False, "lateral": False}
TEXT_DEFAULTS = {"direction": "", "frame": "", "hint": "", "form": "plain"}
FENCES = ("offset", "hint")


def shrink(query: Query, fails: Callable[[Query], bool], seconds: float) -> Query:
    deadline, tried, size = time.monotonic() + seconds, set(), len(render.sql(query))
    resume = 0
    while True:
        candidates = list(_candidates(query))
        # What could not go a moment ago is tried last.
        for index in (*range(resume, len(candidates)), *range(min(resume, len(candidates)))):
            if time.monotonic() > deadline:
                return query
            candidate = candidates[index]()
            try:
                text = render.sql(candidate)
            except Ambiguous:
                continue
            if len(text) < size and text not in tried and all(_has_columns(candidate)):
                tried.add(text)
                if fails(candidate):
                    query, size, resume = candidate, len(text), index
                    break
        else:
            return query


def _has_columns(query: Query) -> Iterator[bool]:
    return (bool(node.items) for node in walk(query) if isinstance(node, Select))


def _candidates(query: Query) -> Iterator[Callable[[], Query]]:
    """Smaller queries, the boldest first. PostgreSQL rejects those that make no sense."""
    nodes = list(dict.fromkeys(walk(query)))
    for node in reversed(nodes[1:]):
        if isinstance(node, Query):
            yield partial(replace, node)
            yield partial(replace, node, common=query.common + node.common)
    for node in nodes:
        if isinstance(node, Derived):
            yield partial(_inlined, query, node)
        elif isinstance(node, CommonTable) and not node.recursive and not _guards(node):
            yield partial(_unshared, query, node)
        if not isinstance(node, Expr):
            yield from (partial(_swapped, query, node, it) for it in _simpler(node))
    for name in dict.fromkeys(node.name for node in nodes if isinstance(node, Item)):
        yield partial(_without_column, query, name)
    for node in nodes:
        if isinstance(node, Call | Window):
            yield from (partial(_swapped, query, node, it) for it in _simpler(node))
    yield partial(replace, query, total=False)


def _simpler(node: Node) -> Iterator[Node]:
    match node:
        case Query(body=SetOperation(_, left, right)):
            yield from (replace(node, body=side.body) for side in (left, right))
            yield from (replace(side, common=node.common + side.common) for side in (left, right))
        case Join():
            yield from (node.left, node.right, replace(node, kind="INNER"))
        case Call() | Window() if not has_role(node, Role.GUARD):
            if node.type in CONSTANTS:
                yield Call(node.type, CONSTANTS[node.type][0])
            beneath = list(walk(node, into_queries=False))[1:]
            yield from (it for it in beneath if isinstance(it, Expr) and it.type == node.type)
    fields = vars(node)
    for name in LISTS:
        for index, member in enumerate(members := fields.get(name, ())):
            if not has_role(member, Role.GUARD):
                yield replace(node, **{name: members[:index] + members[index + 1 :]})
    for name, absent in (*DEFAULTS.items(), *TEXT_DEFAULTS.items()):
        if fields.get(name, absent) != absent and not (name in FENCES and _guards(node)):
            yield replace(node, **{name: absent})


def _guards(node: Node) -> bool:
    """Whether it is a subquery whose filter must come before those of the query that reads it."""
    query = node.query if isinstance(node, CommonTable | Derived) else node
    body = query.body if isinstance(query, Query) else None
    return isinstance(body, Select) and any(has_role(it, Role.GUARD) for it in body.where)


def _swapped(query: Query, old: Node, new: Node) -> Query:
    """Replaces every copy, so that a grouping key changes together with its uses."""
    if old is query and isinstance(new, Query):
        return new
    return rewrite(query, lambda node: new if node == old else node)


def _without_column(query: Query, name: str) -> Query:
    def change(node: Node) -> Node | None:
        named = node.expr if isinstance(node, Key) else node
        is_column = isinstance(node, Item) or (node is not named and isinstance(named, Output))
        return None if is_column and vars(named)["name"] == name else node

    return rewrite(query, change)


def _inlined(query: Query, derived: Derived) -> Query:
    """Reads a subquery's FROM in its place."""
    body = derived.query.body
    if not isinstance(body, Select) or _guards(derived):
        return query
    # A window must not come to stand within another, or in a grouping key.
    plain = (it for it in body.items if not any(isinstance(node, Window) for node in walk(it)))
    columns = {item.name: item.expr for item in plain}

    def change(node: Node) -> Node:
        if isinstance(node, Ref) and node.alias == derived.alias:
            return columns.get(node.name, node)
        return body.source if node == derived else node

    return rewrite(query, change)


def _unshared(query: Query, table: CommonTable) -> Query:
    def change(node: Node) -> Node | None:
        if isinstance(node, Table) and node.name == table.name:
            return Derived(node.alias, table.query)
        return None if node == table else node

    return rewrite(query, change)


def features(query: Query) -> frozenset[str]:
    """The operators of a query, by which wrong answers are roughly told apart."""
    found = set()
    for node in walk(query):
        match node:
            case Query():
                clauses = {"ORDER BY": node.order, "DISTINCT ON": node.distinct_on}
                found |= {name for name, value in clauses.items() if value}
                found |= (
                    {"LIMIT"} if node.limit is not None else {"OFFSET"} if node.offset else set()
                )
            case Select(distinct=True):
                found.add("DISTINCT")
            case Grouping():
                found.add("GROUP BY" if node.form == "plain" else "grouping sets")
            case SetOperation():
                found.add(node.operator)
            case Join():
                found.add("outer join" if node.kind in ("LEFT", "RIGHT", "FULL") else "join")
            case Derived(lateral=True):
                found.add("LATERAL")
            case CommonTable():
                found.add("recursion" if node.recursive else "WITH")
            case Window():
                found.add("window")
            case Call(role=Role.SET):
                found.add("set in select list")
            case Call() if any(isinstance(arg, Query) for arg in node.args):
                found.add("subquery")
            case Call() if "random()" in node.template:
                found.add("volatile")
    return frozenset(found)
