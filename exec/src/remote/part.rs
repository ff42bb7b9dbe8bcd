//! Restates a piece of a plan as one query, and what is left to do with its rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, Filter, Join, Limit, LogicalPlan, Projection, SkipType, Sort,
    SortExpr, TableScan,
};

use super::function::may_fail;
use super::guard::{Conjunct, divides, in_order};
use super::scan::{RemoteQuery, RemoteTable};
use super::select::{Names, Select, Term, qualifier, terms_in};

/// How many nodes an expression may gain when its columns are spelt out. Each projection could
/// double them.
const MAX_GROWTH: usize = 2000;
/// The share of rows that a condition, or a grouping, is assumed to leave.
const SELECTIVITY: f64 = 0.2;

/// All its expressions are over the terms of `select`, and run here. So a projection that cannot be
/// sent keeps nothing above it from being sent, until something needs its result.
pub(super) struct Part {
    select: Select,
    /// One for each of the plan's columns.
    columns: Vec<Expr>,
    /// The conditions that could not be sent.
    conditions: Vec<Expr>,
    /// The order of `select`, which is restored here since no plan relies on that of a scan.
    order: Vec<SortExpr>,
    /// How many joins still lack an equality. Their product would be more to send than their inputs.
    products: usize,
}

impl Part {
    /// One that leaves nothing to do here but compute its columns.
    fn new(select: Select, columns: Vec<Expr>) -> Self {
        Self { select, columns, conditions: Vec::new(), order: Vec::new(), products: 0 }
    }

    /// `None` unless one source can compute all that matters of `plan`.
    pub(super) fn of(plan: &LogicalPlan, names: &mut Names) -> Option<Self> {
        let part = match plan {
            LogicalPlan::TableScan(scan) if scan.filters.is_empty() => {
                let table = RemoteTable::scanned_by(plan)?;
                let (select, columns) = Select::of_table(&table, scan.projection.as_ref(), names);
                Self::new(select, columns)
            }
            LogicalPlan::Projection(Projection { input, expr, .. }) => {
                let part = Self::of(input, names)?;
                let columns = expr.iter().map(|expr| inline(expr, input.schema(), &part.columns));
                Self { columns: columns.collect::<Option<_>>()?, ..part }
            }
            LogicalPlan::Filter(filter) => Self::filter(filter, names)?,
            LogicalPlan::Aggregate(aggregate) => Self::aggregate(aggregate, names)?,
            LogicalPlan::Sort(sort) => Self::top(sort, names)?,
            LogicalPlan::Limit(limit) => Self::limit(limit, names)?,
            LogicalPlan::Join(join) => Self::join(join, names)?,
            _ => return None,
        };
        (!part.select.is_too_wide()).then_some(part)
    }

    /// A plan with the columns of `schema`, if the query is worth sending.
    pub(super) fn into_plan(self, schema: &DFSchema) -> Option<LogicalPlan> {
        if self.products > 0 || self.columns.len() != schema.fields().len() {
            return None;
        }
        let keys = self.order.iter().map(|key| &key.expr);
        let outputs = terms_in(self.columns.iter().chain(&self.conditions).chain(keys));
        let query = provider_as_source(Arc::new(RemoteQuery::new(self.select, outputs)));
        let scan = TableScan::try_new(qualifier(), query, None, Vec::new(), None).ok()?;
        let mut plan = LogicalPlan::TableScan(scan);
        if let Some(condition) = conjunction(self.conditions) {
            plan = LogicalPlan::Filter(Filter::try_new(condition, plan.into()).ok()?);
        }
        if !self.order.is_empty() {
            plan = LogicalPlan::Sort(Sort { expr: self.order, input: plan.into(), fetch: None });
        }
        let named = (self.columns.into_iter().zip(schema.iter()))
            .map(|(expr, (table, field))| expr.alias_qualified(table.cloned(), field.name()));
        let plan = Projection::try_new(named.collect(), plan.into()).ok()?;
        let mut fields = plan.schema.fields().iter().zip(schema.fields());
        let has_its_types = fields.all(|(new, old)| new.data_type() == old.data_type());
        has_its_types.then_some(LogicalPlan::Projection(plan))
    }

    /// [`Self::of`], if the source itself yields exactly the plan's rows.
    fn exact(plan: &LogicalPlan, names: &mut Names) -> Option<Self> {
        Self::of(plan, names).filter(|part| part.conditions.is_empty())
    }

    /// The same, in a form that takes further clauses.
    fn open(self, names: &mut Names) -> Self {
        if self.select.is_open() { self } else { self.nested(names) }
    }

    fn nested(self, names: &mut Names) -> Self {
        let kept = terms_in(self.columns.iter().chain(&self.conditions));
        Self { select: self.select.nested(&kept, names), order: Vec::new(), ..self }
    }

    /// As a side of an outer join that is padded: its columns must be computed before that.
    fn padded(mut self, names: &mut Names) -> Option<Self> {
        if self.columns.iter().any(|column| !matches!(column, Expr::Column(_))) {
            self = self.open(names);
        }
        for column in self.columns.iter_mut().filter(|it| !matches!(it, Expr::Column(_))) {
            let term = self.select.keyed(column).or_else(|| self.select.value(column))?;
            let is_key = self.select.keyed(column).is_some();
            *column = computed(column, is_key, self.select.add("value", term, names));
        }
        Some(self.nested(names))
    }

    fn filter(filter: &Filter, names: &mut Names) -> Option<Self> {
        let mut part = Self::of(&filter.input, names)?.open(names);
        let mut sent = Vec::new();
        for condition in split_conjunction(&filter.predicate) {
            let condition = inline(condition, filter.input.schema(), &part.columns)?;
            // An earlier condition that stays here may be what keeps this one from failing.
            let is_guarded = !part.conditions.is_empty() && may_fail(&condition);
            match part.select.condition(&condition).filter(|_| !is_guarded) {
                Some(sql) => {
                    sent.push(Conjunct::new(sql, &condition));
                    part.select.rows *= SELECTIVITY;
                }
                None => part.conditions.push(condition),
            }
        }
        let sent = in_order(&mut part.select.guards, sent);
        part.select.conditions.extend(sent);
        Some(part)
    }

    fn aggregate(aggregate: &Aggregate, names: &mut Names) -> Option<Self> {
        let Self { mut select, columns, .. } = Self::exact(&aggregate.input, names)?.open(names);
        let inline = |expr: &Expr| inline(expr, aggregate.input.schema(), &columns);
        let keys = aggregate.group_expr.iter().map(|key| {
            let key = inline(key)?;
            Some((select.key(&key)?, select.keyed(&key).is_some(), key))
        });
        let keys: Vec<_> = keys.collect::<Option<_>>()?;
        let calls = aggregate.aggr_expr.iter().map(|call| select.aggregate(&inline(call)?));
        let calls: Vec<Term> = calls.collect::<Option<_>>()?;

        select.terms.clear();
        select.groups = Some(keys.iter().map(|(term, ..)| term.sql.clone()).collect());
        select.rows = if keys.is_empty() { 1.0 } else { select.rows * SELECTIVITY };
        let mut columns = Vec::new();
        for (term, is_key, expr) in keys {
            columns.push(computed(&expr, is_key, select.add("key", term, names)));
        }
        columns.extend(calls.into_iter().map(|call| select.add("aggregate", call, names)));
        Some(Self::new(select, columns))
    }

    /// A sort is sent only with a limit: otherwise it spares no row the journey.
    fn top(sort: &Sort, names: &mut Names) -> Option<Self> {
        let fetch = sort.fetch?;
        let mut part = Self::exact(&sort.input, names)?.open(names);
        for key in &sort.expr {
            let key = key.with_expr(inline(&key.expr, sort.input.schema(), &part.columns)?);
            let direction = match (key.asc, key.nulls_first) {
                (true, false) => "",
                (true, true) => " NULLS FIRST",
                (false, true) => " DESC",
                (false, false) => " DESC NULLS LAST",
            };
            let sql = part.select.ordered(&part.select.key(&key.expr)?)?;
            part.select.order.push(sql + direction);
            part.order.push(key);
        }
        Some(part.limited(0, Some(fetch)))
    }

    fn limit(limit: &Limit, names: &mut Names) -> Option<Self> {
        match (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?) {
            (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                Some(Self::exact(&limit.input, names)?.limited(skip, fetch))
            }
            _ => None,
        }
    }

    fn limited(mut self, skip: usize, fetch: Option<usize>) -> Self {
        let select = &mut self.select;
        let left = select.fetch.map(|rows| rows.saturating_sub(skip));
        select.skip = select.skip.saturating_add(skip);
        select.fetch = left.into_iter().chain(fetch).min();
        if let Some(rows) = select.fetch {
            select.rows = select.rows.min(rows as f64);
            self.products = 0;
        }
        self
    }

    fn join(join: &Join, names: &mut Names) -> Option<Self> {
        let kind = join.join_type;
        // Without an equality, or with one that matches NULLs, the source could only loop.
        if join.null_aware
            || join.null_equality != NullEquality::NullEqualsNothing
            || (join.on.is_empty() && kind != JoinType::Inner)
        {
            return None;
        }
        let (left, right) = (Self::exact(&join.left, names)?, Self::exact(&join.right, names)?);
        if !Arc::ptr_eq(&left.select.snapshot, &right.select.snapshot) {
            return None;
        }
        let has_guards = !left.select.guards.is_empty() || !right.select.guards.is_empty();
        let is_one_row = |side: &Self| side.select.groups.as_ref().is_some_and(Vec::is_empty);
        let multiplies = usize::from(!is_one_row(&left) && !is_one_row(&right));
        let products = (left.products + right.products + multiplies).saturating_sub(join.on.len());
        let mut side = |side: Self, is_padded: bool| match kind {
            _ if is_padded => side.padded(names),
            JoinType::Left | JoinType::Right if side.select.from.len() > 1 => {
                Some(side.nested(names))
            }
            _ => Some(side.open(names)),
        };
        let left = side(left, matches!(kind, JoinType::Right | JoinType::Full))?;
        let right = side(right, matches!(kind, JoinType::Left | JoinType::Full))?;

        let (mut select, mut other, mut columns) = (left.select, right.select, left.columns);
        let left_columns = columns.len();
        columns.extend(right.columns);
        select.terms.extend(other.terms.drain());
        let schema = join.left.schema().join(join.right.schema()).ok()?;
        let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
        let others = join.filter.iter().flat_map(split_conjunction).cloned();
        let is_outer = matches!(kind, JoinType::Left | JoinType::Right | JoinType::Full);
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for (index, condition) in equalities.chain(others).enumerate() {
            let (condition, is_key) =
                (inline(&condition, &schema, &columns)?, index < join.on.len());
            // Within a `CASE` a key could not be hashed, and a subquery's guards are out of reach.
            if has_guards && (is_key || is_outer) && divides(&condition) {
                return None;
            }
            let sql = select.condition(&condition)?;
            if is_key { keys.push(sql) } else { rest.push(Conjunct::new(sql, &condition)) }
        }
        let mut guards = [&select.guards[..], &other.guards, &keys].concat();
        let conditions = [keys, in_order(&mut guards, rest)].concat();
        match kind {
            JoinType::Inner => {
                select.from.extend(other.from);
                select.conditions.extend(other.conditions.into_iter().chain(conditions));
                select.guards = guards;
                select.rows = select.rows.max(other.rows);
            }
            JoinType::Left | JoinType::Right | JoinType::Full => {
                let (left, right) = (select.from.pop()?, other.from.pop()?);
                let (kind, on) = (kind.to_string().to_uppercase(), conditions.join(" AND "));
                select.from.push(format!("({left} {kind} JOIN {right} ON {on})"));
                // Only a side that is not padded has any.
                select.conditions.extend(other.conditions);
                select.guards.extend(other.guards);
                select.rows = select.rows.max(other.rows);
            }
            JoinType::LeftSemi | JoinType::LeftAnti => {
                other.conditions.extend(conditions);
                let not = if kind == JoinType::LeftAnti { "NOT " } else { "" };
                select.conditions.push(format!("{not}EXISTS ({})", other.sql(&[])));
                columns.truncate(left_columns);
            }
            _ => return None,
        }
        Some(Self { products, ..Self::new(select, columns) })
    }
}

/// What stands for `expr` once the source computes `term` for it. The source has no use for our
/// comparison keys, so a key's term is the value that it is made from.
fn computed(expr: &Expr, is_key: bool, term: Expr) -> Expr {
    match expr {
        Expr::ScalarFunction(key) if is_key => key.func.call(vec![term]),
        _ => term,
    }
}

/// `expr`, with each column of `schema` replaced by its definition. `None` if it is volatile, and so
/// must run where it stands.
fn inline(expr: &Expr, schema: &DFSchema, columns: &[Expr]) -> Option<Expr> {
    if expr.is_volatile() {
        return None;
    }
    let (mut growth, mut is_complete) = (0, true);
    let inlined = expr.clone().transform_up(|node| {
        Ok(match node {
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            Expr::Column(column) => {
                let definition =
                    schema.maybe_index_of_column(&column).and_then(|it| columns.get(it));
                growth += definition.map_or(0, |definition| size(definition) - 1);
                is_complete &= definition.is_some() && growth <= MAX_GROWTH;
                Transformed::yes(definition.filter(|_| is_complete).cloned().unwrap_or_default())
            }
            other => Transformed::no(other),
        })
    });
    inlined.ok().filter(|_| is_complete).map(|inlined| inlined.data)
}

fn size(expr: &Expr) -> usize {
    let mut nodes = 0;
    let _ = expr.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    nodes
}
