"""Writes a tree as SQL."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from querygen import ordering
from querygen.tree import (
    Call,
    Derived,
    Expr,
    Function,
    Grouping,
    Item,
    Join,
    Key,
    Output,
    Query,
    Ref,
    Role,
    Select,
    Source,
    Table,
    Window,
    has_role,
)

commas = ", ".join
BARE_CONSTANT = re.compile(r"[-(). \d]+|true|false")

GROUPINGS: dict[str, Callable[[list[str]], str]] = {
    "plain": commas,
    "rollup": lambda keys: f"ROLLUP ({commas(keys)})",
    "cube": lambda keys: f"CUBE ({commas(keys)})",
    "partial rollup": lambda keys: commas([*keys[:-1], f"ROLLUP ({keys[-1]})"]),
    "each": lambda keys: f"GROUPING SETS ({commas(f'({key})' for key in keys)}, ())",
    "repeated": lambda keys: f"GROUPING SETS (({commas(keys)}), ({keys[0]}), ({keys[0]}))",
}


def sql(query: Query) -> str:
    return Writer().query(query, outermost=True)


@dataclass(frozen=True)
class Reference:
    """What PostgreSQL is asked in order to judge an answer.

    Its first `width` columns are the query's, and those at `keys` are the sort keys. What the query
    cuts off at will is left in, for the comparison to cut.
    """

    sql: str
    width: int
    keys: tuple[int, ...]
    offset: int = 0
    limit: int | None = None
    with_ties: bool = False


def reference(query: Query) -> Reference:
    names = [item.name for item in query.items]
    hidden: list[Item] = []
    keys = []
    for key in ordering.sort_keys(query, outermost=True):
        if not isinstance(key.expr, Output):
            hidden.append(Item(f"key{len(hidden)}", key.expr))
            keys.append(len(names) + len(hidden) - 1)
        elif key.expr.name in names:
            keys.append(names.index(key.expr.name))
    is_total = ordering.needs_total_order(query, outermost=True)
    asked = query if is_total else replace(query, limit=None, offset=None, with_ties=False)
    text = Writer(fenced=True).query(asked, outermost=True, hidden=tuple(hidden))
    if is_total:
        return Reference(text, len(names), tuple(keys))
    return Reference(text, len(names), tuple(keys), query.offset or 0, query.limit, query.with_ties)


@dataclass(frozen=True)
class Writer:
    #: Gives every subquery an OFFSET 0, so that PostgreSQL plans each level apart. Otherwise it
    #: confuses those keys of grouping sets that turn out to be constant, or copies of a column.
    fenced: bool = False
    #: Of the select that is being written.
    tiebreakers: tuple[Expr, ...] = ()
    names: tuple[str, ...] = ()

    def query(self, query: Query, *, outermost: bool = False, hidden: tuple[Item, ...] = ()) -> str:
        body, keys = query.body, ordering.sort_keys(query, outermost=outermost)
        ties = ordering.window_tiebreakers(body, query.order) if isinstance(body, Select) else ()
        inner = Writer(self.fenced, ties, tuple(item.name for item in query.items))
        text, offset = self.common_tables(query), query.offset
        if isinstance(body, Select):
            text += inner.select(body, keys[: query.distinct_on], hidden)
            if self.fenced and not outermost:
                offset = offset or 0
        else:
            text += f"({self.query(body.left)}) {body.operator} ({self.query(body.right)})"
        text += clause(" ORDER BY ", map(inner.key, keys))
        if query.limit is not None and not query.with_ties:
            text += f" LIMIT {query.limit}"
        if offset is not None:
            text += f" OFFSET {offset}"
        if query.limit is not None and query.with_ties:
            text += f" FETCH FIRST {query.limit} ROWS WITH TIES"
        return text

    def common_tables(self, query: Query) -> str:
        if not query.common:
            return ""
        recursive = "RECURSIVE " * any(table.recursive for table in query.common)
        tables = (f"{it.name} AS {it.hint}({self.query(it.query)})" for it in query.common)
        return f"WITH {recursive}{commas(tables)} "

    def select(self, select: Select, distinct_on: tuple[Key, ...], hidden: tuple[Item, ...]) -> str:
        text = "SELECT DISTINCT " if select.distinct else "SELECT "
        if distinct_on:
            text = f"SELECT DISTINCT ON ({commas(self.term(key.expr) for key in distinct_on)}) "
        text += commas(f"{self.expr(it.expr)} AS {it.name}" for it in (*select.items, *hidden))
        text += f" FROM {self.source(select.source)}"
        text += clause(" WHERE ", map(self.expr, select.where), " AND ")
        if select.group and select.group.keys:
            keys = self.group_keys(select.group, select.items)
            text += f" GROUP BY {GROUPINGS[select.group.form](keys)}"
        elif select.group and not any(has_role(it, Role.AGGREGATE) for it in select.items):
            text += " GROUP BY ()"
        return text + clause(" HAVING ", map(self.expr, select.having), " AND ")

    def group_keys(self, group: Grouping, items: tuple[Item, ...]) -> list[str]:
        unused: list[Expr | None] = [item.expr for item in items] if group.by_position else []
        keys = []
        for key in group.keys:
            if key in unused:
                keys.append(str((index := unused.index(key)) + 1))
                unused[index] = None
            else:
                keys.append(self.term(key))
        return keys

    def source(self, source: Source) -> str:
        match source:
            case Table(alias, name):
                return f"{name} {alias}"
            case Derived(alias, query, lateral):
                return f"{'LATERAL ' * lateral}({self.query(query)}) {alias}"
            case Function(alias, template, args):
                return template.format(*map(self.expr, args), alias=alias)
            case Join(kind, left, right, on, using):
                text = f"{self.source(left)} {kind} JOIN {self.source(right)}"
                if using:
                    return f"{text} USING ({using})"
                condition = " AND ".join(map(self.expr, on)) or "true"
                return text if kind == "CROSS" else f"{text} ON {condition}"
        raise TypeError(source)

    def key(self, key: Key) -> str:
        return self.term(key.expr) + key.direction

    def term(self, expr: Expr) -> str:
        """A key of a sort or a group, where a bare constant would be taken for a position."""
        text = self.expr(expr)
        return (
            f"{text}::{expr.type}"
            if isinstance(expr, Call) and BARE_CONSTANT.fullmatch(text)
            else text
        )

    def expr(self, expr: Expr | Query) -> str:
        match expr:
            case Ref(_, alias, name):
                return f"{alias}.{name}" if alias else name
            case Call(_, template, args):
                return template.format(*map(self.expr, args))
            case Output(_, name, by_position):
                return (
                    str(self.names.index(name) + 1) if by_position and name in self.names else name
                )
            case Query():
                return f"({self.query(expr)})"
            case Window():
                return self.window(expr)
        raise TypeError(expr)

    def window(self, window: Window) -> str:
        ties = self.tiebreakers if window.positional else ()
        keys = ordering.completed(window.order, (it for it in ties if it not in window.partition))
        parts = [
            clause("PARTITION BY ", map(self.term, window.partition)),
            clause("ORDER BY ", map(self.key, keys)),
            window.frame,
        ]
        over = f"OVER ({' '.join(filter(None, parts))})"
        return window.template.format(*map(self.expr, window.args), over=over)


def clause(keyword: str, parts: Iterable[str], separator: str = ", ") -> str:
    text = separator.join(parts)
    return keyword + text if text else ""
