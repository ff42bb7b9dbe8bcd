//! Keeps a subquery that may fail from the rows that no outer row asks for.
//!
//! Joined, a subquery is computed for all its keys, where PostgreSQL runs it for the outer rows' alone.
//! So before anything that may fail, its rows are matched against a copy of the outer ones.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, JoinType, LogicalPlan, Operator};
use itertools::Itertools;

use super::correlation::{Outer, outer_references};
use super::has_one_row;
use crate::Result;
use crate::bind::binder::Binder;
use crate::bind::plan::{self, contains};
use crate::guard::may_fail;
use crate::nodes::{self, Apply, Shared};

impl Binder<'_> {
    /// `left` and the subquery `right`, as they are to be joined. The join has the same rows.
    pub(super) fn on_demand(
        &mut self,
        left: &LogicalPlan,
        right: &LogicalPlan,
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        let read = outer_references(right).into_iter().map(|(column, _)| column);
        let read = read.filter(|column| left.schema().has_column(column)).collect_vec();
        let unchanged = || Ok((left.clone(), right.clone()));
        // Rows that are computed again and again cannot be shared with a copy.
        if read.is_empty() || !fails_before_join(right) || self.is_in_recursion() {
            return unchanged();
        }
        let (joined, asking) = self.asking_rows(left.clone(), &read)?;
        if !outer_references(&asking).is_empty() {
            return unchanged();
        }
        let right = right.clone().transform_up(|node| match node {
            LogicalPlan::Filter(filter) => {
                Ok(Transformed::yes(self.only_asked(filter, &asking, Outer(left.schema()))?))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok((joined, right.data))
    }

    /// `plan`, and the part of it that decides the values of `columns`, fit to be copied. Leaving out
    /// the subqueries that were joined earlier keeps each from doubling the plan.
    fn asking_rows(
        &mut self,
        plan: LogicalPlan,
        columns: &[Column],
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        // The copy cannot see the rows further out, so it has all that any of them might keep.
        if let LogicalPlan::Filter(filter) = &plan
            && filter.predicate.contains_outer()
        {
            let rows = self.repeatable_rows(filter.input.as_ref().clone())?;
            let mut conditions = split_conjunction_owned(filter.predicate.clone());
            let joined = plan::filter(rows.clone(), conditions.clone())?;
            conditions.retain(|it| !it.contains_outer() && is_safe(it));
            return Ok((joined, plan::filter(rows, conditions)?));
        }
        let only_adds_columns = match &plan {
            LogicalPlan::Projection(it) => {
                columns.iter().all(|column| it.expr.contains(&column.clone().into()))
            }
            LogicalPlan::Join(it) => it.join_type == JoinType::Left || it.filter.is_none(),
            _ => nodes::as_node::<Apply>(&plan).is_some(),
        };
        let first = plan.inputs().into_iter().next().filter(|_| only_adds_columns);
        match first.filter(|input| columns.iter().all(|it| input.schema().has_column(it))) {
            Some(input) => {
                let (input, asking) = self.asking_rows(input.clone(), columns)?;
                let mut input = Some(input);
                let plan =
                    plan.map_children(|old| Ok(Transformed::yes(input.take().unwrap_or(old))))?;
                Ok((plan.data, asking))
            }
            None => self.repeatable_rows(plan).map(|rows| (rows.clone(), rows)),
        }
    }

    /// `plan`, in a form whose copies all have the same rows.
    fn repeatable_rows(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if nodes::as_node::<Shared>(&plan).is_some() || !plan::must_run_once(&plan) {
            return Ok(plan);
        }
        let only_pairs_rows = matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Filter(_))
            && !plan.expressions().iter().any(Expr::is_volatile);
        if !only_pairs_rows {
            return Ok(self.shared(plan));
        }
        Ok(plan.map_children(|input| Ok(Transformed::yes(self.repeatable_rows(input)?)))?.data)
    }

    /// A filter of the subquery. If it ties rows to the outer one, it sees only those that match some.
    fn only_asked(
        &mut self,
        filter: Filter,
        asking: &LogicalPlan,
        outer: Outer<'_>,
    ) -> Result<LogicalPlan> {
        let conditions = split_conjunction_owned(filter.predicate.clone());
        let is_tie = |condition: &&Expr| {
            condition.any_column_refs() && outer.is_only_read_by(condition) && is_safe(condition)
        };
        let mut ties = conditions.iter().filter(is_tie).cloned().collect_vec();
        if ties.is_empty() {
            return Ok(LogicalPlan::Filter(filter));
        }
        let mut keys = Vec::new();
        plan::replace_in(&mut ties, |node| {
            let Expr::OuterReferenceColumn(_, column) = node else { return Ok(None) };
            let name = self.fresh_column("asked");
            keys.push(plan::named(column.clone().into(), &name));
            Ok(Some(name.into()))
        })?;
        let asked = plan::project(self.copy_of(asking)?, keys)?;
        let (early, late) = (conditions.into_iter())
            .partition(|it| !it.contains_outer() && (is_safe(it) || could_join(it)));
        let rows = plan::filter(filter.input.as_ref().clone(), early)?;
        plan::filter(plan::fence(plan::join(rows, asked, JoinType::LeftSemi, ties)?), late)
    }
}

/// What stands above the aggregate of a subquery with one row is computed after the join.
fn fails_before_join(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(it) if has_one_row(plan) => fails_before_join(&it.input),
        _ => plan.exists(|node| Ok(node.expressions().iter().any(may_fail))).unwrap_or(true),
    }
}

fn is_safe(condition: &Expr) -> bool {
    !may_fail(condition) && !contains(condition, Expr::is_volatile_node)
}

/// Held back, the key of a join would leave a product of its tables.
fn could_join(condition: &Expr) -> bool {
    matches!(condition, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
        if left.any_column_refs() && right.any_column_refs())
}
