//! Keeps a subquery that may fail from the rows that no outer row asks for.
//!
//! Joined, a subquery is computed for all its keys, where PostgreSQL runs it for the outer rows' alone.
//! So before anything that may fail, its rows are matched against a copy of the outer ones. The copy
//! is of one table with its own conditions, so it costs little, but may have rows that a join drops.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, JoinType, LogicalPlan, Operator, lit};
use itertools::Itertools;

use super::correlation::{Outer, outer_references};
use super::has_one_row;
use crate::Result;
use crate::bind::binder::Binder;
use crate::bind::plan::{self, contains};
use crate::guard::may_fail;
use crate::nodes::{self, Apply, Fence, Shared};

/// A larger plan is not copied, lest copies within copies double it at each level.
const MOST_COPIED_NODES: usize = 64;

/// A plan, and a copy that has at least its values of some columns.
struct Copied {
    original: LogicalPlan,
    copy: LogicalPlan,
}

impl Binder<'_> {
    /// `left` and the subquery `right`, as they are to be joined. The join has the same rows.
    pub(super) fn on_demand(
        &mut self,
        left: &LogicalPlan,
        right: &LogicalPlan,
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        let read = outer_references(right).into_iter().map(|(column, _)| column);
        let read = read.filter(|column| left.schema().has_column(column)).collect_vec();
        // Rows that are computed again and again cannot be shared with a copy.
        let is_needed = !read.is_empty() && fails_before_join(right) && !self.is_in_recursion();
        let copied = if is_needed { self.copied(left, &read)? } else { None };
        let Some(Copied { original, copy }) = copied else {
            return Ok((left.clone(), right.clone()));
        };
        let right = right.clone().transform_up(|node| match node {
            LogicalPlan::Filter(filter) => {
                Ok(Transformed::yes(self.only_asked(filter, &copy, Outer(left.schema()))?))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok((original, right.data))
    }

    /// Follows `columns` down to the input that they come from, and copies that.
    fn copied(&mut self, node: &LogicalPlan, columns: &[Column]) -> Result<Option<Copied>> {
        let definitions = match node {
            LogicalPlan::Projection(it) => it.expr.clone(),
            LogicalPlan::Aggregate(it) => it.group_expr.clone(),
            _ => plan::columns(node),
        };
        let define = |column| definitions.get(node.schema().maybe_index_of_column(column)?);
        let read: Option<Vec<_>> = columns.iter().map(define).collect();
        let read = read.map(|it| it.into_iter().flat_map(Expr::column_refs).cloned().collect_vec());
        let source = read.as_ref().and_then(|read| source_of(node, read));
        let Some((side, read)) = source.zip(read) else { return Ok(self.copied_whole(node)) };
        let Some(Copied { original, mut copy }) = self.copied(node.inputs()[side], &read)? else {
            return Ok(None);
        };

        let schema = copy.schema().clone();
        let can_copy = |expr: &Expr| {
            is_safe(expr)
                && !expr.contains_outer()
                && expr.column_refs().iter().all(|it| schema.has_column(it))
        };
        match node {
            LogicalPlan::Filter(it) => {
                let conditions = split_conjunction_owned(it.predicate.clone());
                copy = plan::filter(copy, conditions.into_iter().filter(can_copy).collect())?;
            }
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
                copy = plan::project(copy, definitions.into_iter().filter(can_copy).collect())?;
            }
            // An outer join adds rows of NULLs.
            LogicalPlan::Join(it) if is_padded(it.join_type, side) => {
                copy = plan::join(copy, plan::one_row(), JoinType::Full, vec![lit(false)])?;
            }
            // Above it, a list's name means an element.
            LogicalPlan::Unnest(it) => {
                let others =
                    schema.columns().into_iter().filter(|name| !it.exec_columns.contains(name));
                copy = plan::project(copy, others.map(Expr::Column).collect())?;
            }
            _ => {}
        }
        if !columns.iter().all(|column| copy.schema().has_column(column)) {
            return Ok(None);
        }
        let mut inputs = node.inputs().into_iter().cloned().collect_vec();
        inputs[side] = original;
        let mut inputs = inputs.into_iter();
        let original =
            node.clone().map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?;
        Ok(Some(Copied { original: original.data, copy }))
    }

    /// Two runs of a limit or an aggregate may differ, so the copy then reads the original's rows.
    fn copied_whole(&mut self, node: &LogicalPlan) -> Option<Copied> {
        let mut nodes = 0;
        let is_large = node.exists(|_| {
            nodes += 1;
            Ok(nodes > MOST_COPIED_NODES)
        });
        let rows = match node {
            _ if is_large.unwrap_or(true) || !outer_references(node).is_empty() => return None,
            _ if nodes::as_node::<Shared>(node).is_some() => node.clone(),
            // Without the conditions above it, a join may be a product of its tables.
            LogicalPlan::Join(_) => return None,
            _ if plan::must_run_once(node) => self.shared(node.clone()),
            _ => node.clone(),
        };
        Some(Copied { original: rows.clone(), copy: rows })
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

/// The input of `node` that has these columns, and all but NULL of the values that `node` gives in them.
fn source_of(node: &LogicalPlan, columns: &[Column]) -> Option<usize> {
    use JoinType::{Full, Inner, Left, Right};
    let passes_on = |side: usize| match node {
        LogicalPlan::Join(it) => side == 0 || matches!(it.join_type, Inner | Left | Right | Full),
        LogicalPlan::Unnest(it) => !it.exec_columns.iter().any(|list| columns.contains(list)),
        // A total has a row even if its input has none.
        LogicalPlan::Aggregate(it) => !it.group_expr.is_empty(),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_) => true,
        _ => nodes::as_node::<Apply>(node).is_some() || nodes::as_node::<Fence>(node).is_some(),
    };
    let has_all = |input: &LogicalPlan| columns.iter().all(|it| input.schema().has_column(it));
    node.inputs()
        .into_iter()
        .enumerate()
        .position(|(side, input)| passes_on(side) && has_all(input))
}

fn is_padded(join: JoinType, side: usize) -> bool {
    matches!((join, side), (JoinType::Full, _) | (JoinType::Right, 0) | (JoinType::Left, 1))
}

/// What stands above the aggregate of a subquery with one row is computed after the join.
pub(super) fn fails_before_join(plan: &LogicalPlan) -> bool {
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
