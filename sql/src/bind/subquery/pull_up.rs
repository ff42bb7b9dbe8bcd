//! Lifts the conditions that tie a subquery to its outer row out of its plan.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, Limit, LogicalPlan, Operator, SortExpr, lit,
};
use itertools::Itertools;

use super::correlation::Outer;
use crate::Result;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::nodes::{self, Fence};

/// A plan that does not read the outer row. Those of its rows that pass `conditions` are the
/// subquery's for that row.
pub(super) struct Lifted {
    pub(super) plan: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
}

impl Binder<'_> {
    /// `None` if the plan reads the outer row in another way.
    pub(super) fn pull_up(
        &mut self,
        node: &LogicalPlan,
        outer: Outer<'_>,
    ) -> Result<Option<Lifted>> {
        if !outer.is_read_in(node) {
            return Ok(Some(Lifted { plan: node.clone(), conditions: Vec::new() }));
        }
        let own = match node {
            LogicalPlan::Limit(limit) => {
                sorted_input(limit).1.into_iter().map(|key| key.expr).collect()
            }
            _ => node.expressions(),
        };
        let filters = matches!(node, LogicalPlan::Filter(_))
            || matches!(node, LogicalPlan::Join(join) if join.join_type == JoinType::Inner);
        if own.iter().any(Expr::is_volatile)
            || (!filters && own.iter().any(|it| outer.is_read_by(it)))
        {
            return Ok(None);
        }
        let input = match node {
            LogicalPlan::Limit(limit) => sorted_input(limit).0,
            _ => node.inputs()[0],
        };
        let Some(Lifted { plan: input, mut conditions }) = self.pull_up(input, outer)? else {
            return Ok(None);
        };
        let mut keep_local = |condition: &Expr| {
            let (lifted, local): (Vec<_>, Vec<_>) = split_conjunction_owned(condition.clone())
                .into_iter()
                .partition(|it| outer.is_read_by(it));
            conditions.extend(lifted);
            local
        };
        let plan = match node {
            LogicalPlan::Filter(filter) => plan::filter(input, keep_local(&filter.predicate))?,
            LogicalPlan::Projection(projection) => {
                // The columns get new names, since a common table's plan may be lifted twice.
                let mut exprs = projection.expr.clone();
                plan::replace_in(&mut conditions, |it| {
                    let Expr::Column(column) = it else { return Ok(None) };
                    let name = self.fresh_column(&column.name);
                    exprs.push(plan::named(it.clone(), &name));
                    Ok(Some(name.into()))
                })?;
                plan::project(input, exprs)?
            }
            LogicalPlan::Join(join) => {
                let local = join.filter.as_ref().map(keep_local).unwrap_or_default();
                let right = match (join.join_type, self.pull_up(&join.right, outer)?) {
                    (JoinType::Inner, Some(right)) => right,
                    (JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti, Some(right))
                        if right.conditions.is_empty() =>
                    {
                        right
                    }
                    _ => return Ok(None),
                };
                conditions.extend(right.conditions);
                plan::join(input, right.plan, join.join_type, local)?
            }
            LogicalPlan::Unnest(unnest) => {
                plan::unnest(input, unnest.exec_columns.clone(), unnest.options.preserve_nulls)?
            }
            LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => {
                let Some((input, keys)) = self.partitioned(input, &mut conditions, outer)? else {
                    return Ok(None);
                };
                let keys = aggregate.group_expr.iter().cloned().chain(keys).unique().collect();
                plan::aggregate(input, keys, aggregate.aggr_expr.clone())?
            }
            LogicalPlan::Limit(limit) => {
                let Some((input, keys)) = self.partitioned(input, &mut conditions, outer)? else {
                    return Ok(None);
                };
                let (numbered, number) = self.number_rows(input, keys, sorted_input(limit).1)?;
                let skip = count(limit.skip.as_deref()).unwrap_or(0);
                let last = count(limit.fetch.as_deref())
                    .map_or(i64::MAX, |fetch| fetch.saturating_add(skip));
                plan::filter(numbered, vec![number.clone().gt(lit(skip)), number.lt_eq(lit(last))])?
            }
            LogicalPlan::Sort(sort) => plan::sort(input, sort.expr.clone()),
            LogicalPlan::Window(window) if nodes::only_keeps_order(window) => {
                plan::window(input, window.window_expr.clone())?
            }
            _ if nodes::as_node::<Fence>(node).is_some() => plan::fence(input),
            _ => return Ok(None),
        };
        Ok(Some(Lifted { plan, conditions }))
    }

    /// If all conditions equate something of the inner row with something of the outer one, each
    /// outer row sees one partition of the input. Returns the input with its keys as columns.
    pub(super) fn partitioned(
        &mut self,
        input: LogicalPlan,
        conditions: &mut Vec<Expr>,
        outer: Outer<'_>,
    ) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        let (mut keys, mut probes, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for condition in conditions.iter().flat_map(split_conjunction) {
            let sides = match condition {
                _ if !condition.any_column_refs() => {
                    others.push(condition.clone());
                    continue;
                }
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    [(left, right), (right, left)]
                }
                _ => return Ok(None),
            };
            match sides
                .into_iter()
                .find(|(key, probe)| !outer.is_read_by(key) && !probe.any_column_refs())
            {
                Some((key, probe)) => {
                    keys.push(key.as_ref().clone());
                    probes.push(probe.as_ref().clone());
                }
                None => return Ok(None),
            }
        }
        if keys.is_empty() {
            return Ok(None);
        }
        let names = keys.iter().map(|_| self.fresh_column("key")).collect_vec();
        let input = plan::extend(
            input,
            keys.into_iter().zip(&names).map(|(key, it)| plan::named(key, it)).collect(),
        )?;
        let keys = names.into_iter().map(Expr::Column).collect_vec();
        *conditions = probes
            .into_iter()
            .zip(&keys)
            .map(|(probe, key)| probe.eq(key.clone()))
            .chain(others)
            .collect();
        Ok(Some((input, keys)))
    }
}

fn sorted_input(limit: &Limit) -> (&LogicalPlan, Vec<SortExpr>) {
    match limit.input.as_ref() {
        LogicalPlan::Sort(sort) => (&sort.input, sort.expr.clone()),
        input => (input, Vec::new()),
    }
}

fn count(bound: Option<&Expr>) -> Option<i64> {
    match bound?.as_literal()? {
        ScalarValue::Int64(count) => *count,
        _ => None,
    }
}
