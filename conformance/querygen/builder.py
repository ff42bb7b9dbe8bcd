"""Names things, reads tables, and turns drafts into subqueries."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from querygen import tables
from querygen.draft import Context, Draft, Shared, Stage
from querygen.expressions import Dice, Expressions
from querygen.tree import (
    NO_CUT,
    CommonTable,
    Derived,
    Expr,
    Function,
    Output,
    Query,
    Ref,
    SetOperation,
    Table,
)

#: Above this many rows, a relation is spared whatever costs more than a pass over it.
MANY_ROWS = 400

Operator = Callable[["Builder", Draft], Draft]


class Builder:
    """Builds one stack of operators. The builders of its subqueries share its dice and names."""

    def __init__(self, seed: int, operators: dict[Operator, int], *, large: bool) -> None:
        self.dice = Dice(seed)
        self.make = Expressions(self.dice)
        # A fault takes several things at once, which is likelier where a query has fewer to choose
        # from. So each seed favours some operators, and most seeds keep to a few columns.
        self.operators = {
            operator: weight * self.dice.one_of(1, 1, 1, 8)
            for operator, weight in operators.items()
        }
        self.width = self.dice.one_of(2, 3, 3, 3, 4, 6)
        self.deepest = self.dice.one_of(0, 2, 2)
        self.large = large
        self.context = Context()
        #: An estimate of each column's distinct values.
        self.spread: dict[Expr, float] = {}
        #: The direction of each column that some subquery is sorted by.
        self._sorted: dict[str, str] = {}
        self._names = 0

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def stack(self, height: int) -> Draft:
        draft = self.scan()
        for operator in self.dice.choices([*self.operators], [*self.operators.values()], k=height):
            draft = operator(self, draft)
        return draft

    def subquery(
        self,
        build: Callable[[], Draft],
        outer: tuple[Expr, ...] = (),
        *,
        large: bool = False,
        names: Sequence[str] = (),
    ) -> tuple[Query, float]:
        """What `build` makes one level down, with the common tables that it adds, and its size."""
        before, was_large = self.context, self.large
        self.context = Context(before.outer + outer, before.common, before.depth + 1)
        self.large &= large
        draft = build()
        query = self.finish(draft, len(before.common), names)
        self.context, self.large = before, was_large
        return query, draft.rows

    def height(self) -> int:
        """How many operators a subquery stacks."""
        return self.dice.one_of(0, 0, 1, 1, 2) if self.context.depth < 2 else 0

    def finish(self, draft: Draft, inherited: int = 0, names: Sequence[str] = ()) -> Query:
        common = tuple(shared.table for shared in self.context.common[inherited:])
        return replace(self.close(draft, names), common=common)

    def close(self, draft: Draft, first_names: Sequence[str] = ()) -> Query:
        """A column that passes through keeps its name, which lets the shrinker drop the level."""
        names = list(first_names)
        for column in draft.columns[len(names) :]:
            kept = column.name if isinstance(column, Ref) and column.name[0] == "c" else ""
            names.append(kept if kept and kept not in names else self.name("c"))
        query = draft.query(names)
        for item, column in zip(query.items, draft.columns, strict=True):
            self.spread[Ref("", "", item.name)] = self.spread.get(column, 3)
        for key in query.order:
            if isinstance(key.expr, Output):
                self._sorted[key.expr.name] = key.direction
        return query

    def earlier_order(self, draft: Draft) -> list[tuple[int, str]]:
        """The draft's columns that were sorted further down, as sort keys."""
        names = [column.name if isinstance(column, Ref) else "" for column in draft.columns]
        return [(index, self._sorted[it]) for index, it in enumerate(names) if it in self._sorted]

    def presorted(self, draft: Draft) -> Draft:
        """Sorts by one column in a subquery, whose LIMIT only keeps the sort from being dropped."""
        draft = self.at_most(Stage.DISTINCT, draft)
        draft.order = [(self.dice.randrange(len(draft.columns)), self.dice.one_of("", "", " DESC"))]
        draft.limit = NO_CUT
        return self.nest(draft)

    def read(self, source: Table | Derived, query: Query, rows: float) -> Draft:
        columns: list[Expr] = []
        for item in query.items:
            columns.append(Ref(item.expr.type, source.alias, item.name))
            self.spread[columns[-1]] = min(rows, self.spread.get(Ref("", "", item.name), 3))
        return Draft(source, columns, rows)

    def derived(self, query: Query, rows: float, *, lateral: bool = False) -> Draft:
        return self.read(Derived(self.name("q"), query, lateral), query, rows)

    def nest(self, draft: Draft) -> Draft:
        return self.derived(self.close(draft), draft.rows)

    def at_most(self, stage: Stage, draft: Draft) -> Draft:
        """A draft that has no clause after that one. Now and then it is nested without need."""
        is_bare = draft.stage is Stage.FROM and isinstance(draft.source, Table | Derived)
        must = draft.stage > stage or isinstance(draft.source, SetOperation)
        return self.nest(draft) if must or (not is_bare and self.dice.chance(0.35)) else draft

    def bounded(self, draft: Draft, rows: int) -> Draft:
        if draft.rows <= rows:
            return draft
        draft = self.at_most(Stage.DISTINCT, draft)
        draft.limit, draft.rows = rows, rows
        return self.nest(draft)

    def share(self, table: CommonTable, rows: float) -> Draft:
        self.context = replace(self.context, common=(*self.context.common, Shared(table, rows)))
        return self.read(Table(self.name("t"), table.name), table.query, rows)

    def scan(self) -> Draft:
        common = [it for it in self.context.common if self.large or it.rows <= MANY_ROWS]
        if common and self.dice.chance(0.6):
            shared = self.dice.choice(common)
            source = Table(self.name("t"), shared.table.name)
            return self.read(source, shared.table.query, shared.rows)
        if self.large:
            return self.stored(self.dice.choice(tables.LARGE))
        if self.dice.chance(0.04):
            return self.values(())
        return self.stored(
            tables.EMPTY if self.dice.chance(0.02) else self.dice.choice(tables.SMALL)
        )

    def stored(self, table: tables.Stored) -> Draft:
        alias = self.name("t")
        names = [
            self.dice.one_of("k", "t", "id") if self.large else self.dice.one_of("a", "b", "s")
        ]
        names += self.dice.some(
            [name for name in tables.COLUMNS if name not in names], 1, min(3, self.width - 1)
        )
        self.dice.shuffle(names)
        columns: list[Expr] = [Ref(tables.COLUMNS[name], alias, name) for name in names]
        self.spread.update(zip(columns, map(table.distinct_values, names), strict=True))
        return Draft(Table(alias, table.name), columns, max(1, table.rows))

    def values(self, scope: tuple[Expr, ...]) -> Draft:
        """A VALUES list, which is LATERAL if it has a scope."""
        types = [self.dice.choice([it.type for it in scope] or [tables.INT]), tables.TEXT]
        rows, alias, names = (
            self.dice.randint(1, 4),
            self.name("v"),
            [self.name("c") for _ in types],
        )
        args = tuple(self.make.value(scope, of) for _ in range(rows) for of in types)
        cells = ", ".join(f"({{{2 * row}}}, {{{2 * row + 1}}})" for row in range(rows))
        template = f"{'LATERAL ' * bool(scope)}(VALUES {cells}) {{alias}}({', '.join(names)})"
        columns: list[Expr] = [Ref(of, alias, name) for of, name in zip(types, names, strict=True)]
        return Draft(Function(alias, template, args), columns, rows)

    def add(self, draft: Draft, columns: list[Expr]) -> None:
        """Puts each column anywhere among the draft's, and drops old ones to make room."""
        while len(draft.columns) > 1 and len(draft.columns) + len(columns) > self.width:
            draft.columns.pop(self.dice.randrange(len(draft.columns)))
        for column in columns:
            draft.columns.insert(self.dice.randint(0, len(draft.columns)), column)
