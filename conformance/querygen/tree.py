"""A query as an immutable tree, and ways to walk and rewrite one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeVar

#: A LIMIT that no generated query reaches, so it needs no total order.
NO_CUT = 99_999


class Role(Enum):
    SCALAR = auto()
    AGGREGATE = auto()
    #: Returns a set.
    SET = auto()
    #: Ends a recursion or guards against an error, so the shrinker must leave it.
    GUARD = auto()


@dataclass(frozen=True)
class Node:
    pass


@dataclass(frozen=True)
class Expr(Node):
    type: str


@dataclass(frozen=True)
class Ref(Expr):
    """A column of a FROM item. One that USING has merged has no alias."""

    alias: str
    name: str


@dataclass(frozen=True)
class Call(Expr):
    """Any other expression: `template` has a `{n}` for each argument. A constant has none."""

    template: str
    args: tuple[Expr | Query, ...] = ()
    role: Role = Role.SCALAR


@dataclass(frozen=True)
class Output(Expr):
    """A sort key that is a column of the select list."""

    name: str
    by_position: bool = False


@dataclass(frozen=True)
class Key(Node):
    expr: Expr
    direction: str = ""


@dataclass(frozen=True)
class Window(Expr):
    """It is `positional` if its value depends on the order among peers."""

    template: str
    args: tuple[Expr, ...]
    partition: tuple[Expr, ...]
    order: tuple[Key, ...]
    frame: str
    positional: bool


@dataclass(frozen=True)
class Source(Node):
    pass


@dataclass(frozen=True)
class Table(Source):
    """A stored or common table."""

    alias: str
    name: str


@dataclass(frozen=True)
class Derived(Source):
    alias: str
    query: Query
    lateral: bool = False


@dataclass(frozen=True)
class Function(Source):
    """A function or VALUES in FROM: `template` is all of it, with `{alias}`."""

    alias: str
    template: str
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class Join(Source):
    kind: str
    left: Source
    right: Source
    on: tuple[Expr, ...] = ()
    using: str = ""


@dataclass(frozen=True)
class Item(Node):
    name: str
    expr: Expr


@dataclass(frozen=True)
class Grouping(Node):
    """`form` is one of `render.GROUPINGS`."""

    keys: tuple[Expr, ...]
    form: str = "plain"
    by_position: bool = False


@dataclass(frozen=True)
class Select(Node):
    items: tuple[Item, ...]
    source: Source
    where: tuple[Expr, ...] = ()
    group: Grouping | None = None
    having: tuple[Expr, ...] = ()
    distinct: bool = False


@dataclass(frozen=True)
class SetOperation(Node):
    """Both sides give their columns the same names."""

    operator: str
    left: Query
    right: Query


@dataclass(frozen=True)
class CommonTable(Node):
    name: str
    query: Query
    hint: str = ""
    recursive: bool = False


@dataclass(frozen=True)
class Query(Node):
    body: Select | SetOperation
    common: tuple[CommonTable, ...] = ()
    order: tuple[Key, ...] = ()
    #: How many of the first sort keys are those of DISTINCT ON.
    distinct_on: int = 0
    limit: int | None = None
    offset: int | None = None
    with_ties: bool = False
    #: Asks for a total order even where the answer is certain without one.
    total: bool = False

    @property
    def items(self) -> tuple[Item, ...]:
        return self.body.items if isinstance(self.body, Select) else self.body.left.items


N = TypeVar("N", bound=Node)


def children(node: Node) -> Iterator[Node]:
    for value in vars(node).values():
        if isinstance(value, Node):
            yield value
        elif isinstance(value, tuple):
            yield from value


def walk(node: Node, *, into_queries: bool = True) -> Iterator[Node]:
    """The node and all beneath it, parents first."""
    yield node
    for child in children(node):
        if into_queries or not isinstance(child, Query):
            yield from walk(child, into_queries=into_queries)


def has_role(expr: Node, role: Role) -> bool:
    return any(isinstance(it, Call) and it.role is role for it in walk(expr, into_queries=False))


def rewrite(node: N, change: Callable[[Node], Node | None]) -> N:
    """Applies `change` beneath the node, parents first. None removes a member of a list."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(it for it in map(visit, value) if it is not None)
        if not isinstance(value, Node):
            return value
        changed = change(value)
        return rewrite(value, change) if changed is value else changed

    return replace(node, **{name: visit(value) for name, value in vars(node).items()})
