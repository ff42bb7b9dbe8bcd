"""The operators that a query stacks, and how often each is drawn."""

from dataclasses import replace

from querygen import joins, ordering, subqueries, tables
from querygen.builder import MANY_ROWS, Builder, Operator
from querygen.draft import Draft, Stage
from querygen.expressions import DIRECTIONS, compare
from querygen.render import GROUPINGS
from querygen.tables import BOOL, INT, SCALARS
from querygen.tree import (
    NO_CUT,
    Call,
    CommonTable,
    Expr,
    Grouping,
    Key,
    Query,
    Role,
    Select,
    Window,
)


def generate(seed: int, *, large: bool = False) -> Query:
    """The query of a seed. With `large` it reads tables that are worth spilling."""
    b = Builder(seed, OPERATORS, large=large)
    is_sorted = b.dice.chance(0.7)
    draft = b.stack(b.dice.one_of(2, 3, 3, 3, 4, 4, 5, 6) - is_sorted)
    if is_sorted:
        draft = sort(b, draft)
    elif b.dice.chance(0.1):
        draft = group(b, draft, outermost=True)
    elif draft.stage < Stage.SORTED and b.dice.chance(0.3):
        draft.limit = b.dice.one_of(1, 3, 10, 1000)
    return b.finish(draft)


def _may_nest(b: Builder) -> bool:
    return b.context.depth < b.deepest


def project(b: Builder, draft: Draft) -> Draft:
    dice, draft = b.dice, b.at_most(Stage.WINDOW, draft)
    scope = [*draft.columns, *dice.some(b.context.outer, 0, 1)]
    added: list[Expr] = []
    for _ in range(dice.randint(1, 2)):
        match dice.randrange(10):
            case 0 | 1:
                added.append(b.make.constant(dice.choice(SCALARS)))
            case 2 | 3:
                added.append(dice.choice(scope))
            case 4 | 5 if _may_nest(b):
                added.append(dice.one_of(*[subqueries.scalar] * 3, subqueries.predicate)(b, draft))
            case _:
                added += [b.make.computed(scope)] * dice.one_of(1, 1, 1, 2)
    if dice.chance(0.5):
        draft.columns = dice.some(draft.columns, 1, 5)
    b.add(draft, added)
    draft.stage = max(draft.stage, Stage.COMPUTED)
    return draft


def restrict(b: Builder, draft: Draft) -> Draft:
    draft = b.at_most(Stage.GROUP, draft)
    if _may_nest(b) and b.dice.chance(0.35):
        condition = subqueries.predicate(b, draft)
        if b.dice.chance(0.2):
            condition = compare(condition, "OR", b.make.condition(draft.columns))
    elif b.dice.chance(0.2):
        # An optimiser takes an equality for a fact about the column.
        column = b.dice.choice(draft.columns)
        condition = compare(column, "=", b.make.partner(column, b.dice.some(draft.columns, 0, 2)))
    elif b.dice.chance(0.02):
        # Always true, unless its operand is drawn twice.
        condition = Call(BOOL, "(floor(random() * 2) IN (0, 1))")
    else:
        condition = b.make.condition([*draft.columns, *b.dice.some(b.context.outer, 0, 1)])
    (draft.having if draft.group else draft.where).append(condition)
    draft.stage = max(draft.stage, Stage.WHERE)
    return draft


def group(b: Builder, draft: Draft, *, outermost: bool = False) -> Draft:
    # An aggregate of outer columns alone would belong to the outer query.
    dice, draft = b.dice, b.at_most(Stage.WHERE if b.context.outer else Stage.COMPUTED, draft)
    form = dice.choice([*GROUPINGS]) if dice.chance(0.7 if outermost else 0.25) else "plain"
    if form != "plain" and draft.stage is Stage.COMPUTED:
        draft = b.nest(draft)
    scope = draft.columns
    keys = dice.some(
        scope, dice.one_of(0, 1, 1, 1, 1, 1) or form != "plain", dice.one_of(1, 1, 2, 3)
    )
    if keys and dice.chance(0.25):
        extra = dice.one_of(*[b.make.computed(scope)] * 3, b.make.constant(INT), keys[0])
        keys.insert(dice.randint(0, len(keys)), extra)
    count = min(b.width - 1, dice.one_of(0, 1, 1, 2, 3)) or not keys
    results: list[Expr] = [b.make.aggregate(scope, ordered=not b.large) for _ in range(count)]
    if form != "plain" and dice.chance(0.6):
        named = tuple(dice.some(keys, 1, 2))
        template = f"grouping({', '.join(f'{{{index}}}' for index in range(len(named)))})"
        results.append(Call(INT, template, named, Role.AGGREGATE))
    if dice.chance(0.15):
        draft.having.append(b.make.condition([b.make.aggregate(scope, ordered=False)]))
    # Positions make two keys of one expression, which PostgreSQL mixes up in any level above.
    may_number = outermost or form == "plain" or len(set(keys)) == len(keys)
    draft.group = Grouping(tuple(keys), form, may_number and dice.chance(0.3))
    draft.columns = dice.some(keys, 1, 3) if dice.chance(0.15) else keys[:]
    for result in results:
        draft.columns.insert(dice.randint(0, len(draft.columns)), result)
    groups = 1.0
    for key in keys:
        groups *= b.spread.get(key, 3) + 1
    draft.rows = min(draft.rows, groups) * (1 if form == "plain" else 2)
    draft.stage = Stage.GROUP
    # PostgreSQL 17 itself holds false beliefs about the keys of grouping sets in the same select.
    return draft if outermost or form == "plain" else b.nest(draft)


def window(b: Builder, draft: Draft) -> Draft:
    draft = b.at_most(Stage.GROUP, draft)
    body = draft.query([]).body
    is_keyed = isinstance(body, Select) and ordering.unique_key(body) is not None
    windows: list[Window] = []
    for _ in range(b.dice.one_of(1, 1, 2, 2, 3)):
        new = b.make.window(draft.columns, frames=draft.rows <= MANY_ROWS)
        if windows and b.dice.chance(0.2):
            new = _mirrored(windows[-1])
        first = next((it for it in windows if it.positional), None)
        if first and new.positional and not is_keyed:
            frame = new.frame if new.frame.startswith("ROWS") else ""
            new = replace(new, partition=first.partition, order=first.order, frame=frame)
        windows.append(new)
    draft.columns = b.dice.some(draft.columns, 1, 4)
    b.add(draft, [*windows])
    draft.stage = Stage.WINDOW
    return draft


def _mirrored(window: Window) -> Window:
    """The same call, partitioned by what it was ordered by, and the reverse."""
    partition = tuple(key.expr for key in window.order)
    return replace(window, partition=partition, order=tuple(map(Key, window.partition)), frame="")


def expand(b: Builder, draft: Draft) -> Draft:
    """Puts set-returning calls in the select list."""
    draft = b.at_most(Stage.WINDOW, draft)
    b.add(draft, [b.make.set_call(draft.columns) for _ in range(b.dice.one_of(1, 1, 1, 2))])
    draft.stage, draft.rows = Stage.SETS, draft.rows * 2
    return draft


def distinct(b: Builder, draft: Draft) -> Draft:
    draft = b.at_most(Stage.SETS, draft)
    draft.columns = b.dice.some(draft.columns, b.dice.one_of(1, 2, 2), 4)
    draft.distinct, draft.stage = True, Stage.DISTINCT
    return draft


def distinct_on(b: Builder, draft: Draft) -> Draft:
    draft = b.at_most(Stage.SETS, draft)
    # PostgreSQL takes a repeated column for one key, and then misses the second in DISTINCT ON.
    draft.columns = list(dict.fromkeys(draft.columns))
    _order(b, draft)
    draft.distinct_on = b.dice.randint(1, min(2, len(draft.order)))
    return draft


def _order(b: Builder, draft: Draft) -> None:
    dice = b.dice
    indexes = dice.some(range(len(draft.columns)), dice.one_of(1, 2), dice.one_of(2, 3, 6))
    keys: list[Expr | int] = [*(sorted(indexes) if dice.chance(0.4) else indexes)]
    if draft.stage <= Stage.WINDOW and dice.chance(0.25):
        hidden = b.make.computed(draft.columns)
        if len(draft.columns) > 1 and dice.chance(0.4):
            hidden = draft.columns.pop()
            keys = [it for it in keys if it != len(draft.columns)]
        elif _may_nest(b) and dice.chance(0.15):
            hidden = subqueries.scalar(b, draft)
        keys.insert(dice.randint(0, len(keys)), hidden)
    directions = [""] if dice.chance(0.35) else DIRECTIONS
    draft.order = [(key, dice.choice(directions)) for key in keys]
    # An optimiser skips a sort that it believes a subquery has done.
    if (earlier := b.earlier_order(draft)) and dice.chance(0.6):
        dice.shuffle(earlier)
        done = {key for key, _ in earlier}
        draft.order = [*earlier, *(it for it in draft.order[:1] if it[0] not in done)]
    draft.by_position, draft.stage = dice.chance(0.3), Stage.SORTED


def sort(b: Builder, draft: Draft) -> Draft:
    dice = b.dice
    if draft.stage is Stage.SORTED or dice.chance(0.25):
        draft = b.nest(draft)
    has_sets = draft.stage is Stage.SETS
    _order(b, draft)
    limit, offset = dice.one_of(1, 2, 3, 5, 8, 20), dice.one_of(0, 1, 1, 2, 4)
    limit *= 100 if draft.rows > MANY_ROWS else 1
    match dice.randrange(10):
        case 0 | 1:
            draft.limit = limit
        case 2:
            draft.limit, draft.offset = limit, offset
        case 3 | 6:
            draft.offset = offset
        case 4:
            draft.limit, draft.with_ties = limit, True
        case 5 if not b.large:
            draft.limit = NO_CUT
    if not draft.with_ties:
        draft.total = dice.chance(0.6 if has_sets else 0.1)
        draft.rows = min(draft.rows, draft.limit or draft.rows)
    return draft


def common_table(b: Builder, draft: Draft) -> Draft:
    hint = b.dice.one_of("", "", "MATERIALIZED ", "NOT MATERIALIZED ")
    draft = b.share(CommonTable(b.name("w"), b.close(draft), hint), draft.rows)
    return b.dice.one_of(joins.join, joins.set_operation)(b, draft) if b.dice.chance(0.4) else draft


def guarded_division(b: Builder, draft: Draft) -> Draft:
    """Divides by a column whose zeros were removed behind MATERIALIZED or OFFSET 0."""
    draft = b.at_most(Stage.WHERE, draft)
    divisor = b.make.value(draft.columns, INT)
    nonzero = f"({{0}} IN (SELECT {tables.KEY} FROM {tables.SMALL[0].name}))"
    draft.where.append(Call(BOOL, nonzero, (divisor,), Role.GUARD))
    draft.columns.insert(0, divisor)
    if b.dice.chance(0.5):
        draft = b.share(CommonTable(b.name("w"), b.close(draft), "MATERIALIZED "), draft.rows)
    else:
        draft.offset = 0
        draft = b.nest(draft)
    draft.where.append(Call(BOOL, "(12 / {0} > 3)", (draft.columns[0],)))
    draft.stage = Stage.WHERE
    return draft


def unasked_division(b: Builder, draft: Draft) -> Draft:
    """Adds a subquery that would divide by zero for a key that no outer row has."""
    draft = b.at_most(Stage.WHERE, draft)
    key = b.make.value(draft.columns, INT)
    rows = f"{tables.SMALL[0].name} z WHERE z.{tables.KEY} = nullif({{0}}, 2)"
    template = f"(SELECT sum(12 / (z.{tables.KEY} - 2)) FROM {rows})"
    b.add(draft, [Call(tables.BIGINT, template, (key,))])
    draft.stage = Stage.COMPUTED
    return draft


OPERATORS: dict[Operator, int] = {
    project: 30,
    restrict: 24,
    group: 32,
    window: 20,
    distinct: 14,
    distinct_on: 6,
    sort: 16,
    expand: 5,
    common_table: 8,
    guarded_division: 1,
    unasked_division: 1,
    joins.join: 26,
    joins.join_using: 3,
    joins.lateral: 12,
    joins.set_operation: 16,
    joins.recursion: 3,
}
