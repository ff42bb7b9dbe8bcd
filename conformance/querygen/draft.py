"""A SELECT under construction, which further operators join or wrap."""

from dataclasses import dataclass, field
from enum import IntEnum, auto

from querygen.tree import (
    CommonTable,
    Expr,
    Grouping,
    Item,
    Key,
    Output,
    Query,
    Ref,
    Select,
    SetOperation,
    Source,
)


class Stage(IntEnum):
    """The last clause that a draft has, in the order of their evaluation."""

    FROM = auto()
    WHERE = auto()
    COMPUTED = auto()
    GROUP = auto()
    WINDOW = auto()
    SETS = auto()
    DISTINCT = auto()
    SORTED = auto()


@dataclass(frozen=True)
class Context:
    """What a query can see of those around it."""

    outer: tuple[Expr, ...] = ()
    common: tuple["Shared", ...] = ()
    #: How many subqueries deep it is.
    depth: int = 0


@dataclass(frozen=True)
class Shared:
    """A common table, and an estimate of its size."""

    table: CommonTable
    rows: float


@dataclass
class Draft:
    source: Source | SetOperation
    columns: list[Expr]
    #: An estimate, which keeps joins from growing without bound.
    rows: float
    stage: Stage = Stage.FROM
    where: list[Expr] = field(default_factory=list)
    group: Grouping | None = None
    having: list[Expr] = field(default_factory=list)
    distinct: bool = False
    #: A number is the index of a column.
    order: list[tuple[Expr | int, str]] = field(default_factory=list)
    by_position: bool = False
    distinct_on: int = 0
    limit: int | None = None
    offset: int | None = None
    with_ties: bool = False
    total: bool = False

    @property
    def refs(self) -> tuple[Expr, ...]:
        """The columns that a subquery may name."""
        return tuple(it for it in self.columns if isinstance(it, Ref) and it.alias)

    def query(self, names: list[str]) -> Query:
        body: Select | SetOperation
        if isinstance(self.source, SetOperation):
            body, names = self.source, [item.name for item in self.source.left.items]
        else:
            items = tuple(map(Item, names, self.columns))
            where, having = tuple(self.where), tuple(self.having)
            body = Select(items, self.source, where, self.group, having, self.distinct)

        def sorted_by(key: Expr | int) -> Expr:
            if isinstance(key, int):
                return Output(self.columns[key].type, names[key], self.by_position)
            return key

        order = tuple(Key(sorted_by(key), direction) for key, direction in self.order)
        cut = (self.limit, self.offset, self.with_ties)
        return Query(body, (), order, self.distinct_on, *cut, self.total)
