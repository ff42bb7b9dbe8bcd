//! Picks the operator for a join, whose left input is the one that it holds in memory.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinSide, JoinType, Result};
use datafusion::logical_expr::{Expr, Join};
use datafusion::physical_expr::expressions::{CaseExpr, Column};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use lakegate_sql::guard;

use super::project::{all_columns, columns_of, project};
use super::{Plan, Planner, Value};
use crate::explain::sql;
use crate::plan::joins::is_large;
use crate::scan::renumber;

/// An input, and the columns to be added to it for the join to read.
struct Side {
    plan: Plan,
    added: Vec<(Value, String)>,
}

impl Planner<'_> {
    pub(super) fn join(&self, join: &Join, left: &Plan, right: &Plan) -> Result<Plan> {
        let [mut left, mut right] =
            [left, right].map(|plan| Side { plan: Arc::clone(plan), added: Vec::new() });
        let mut on = Vec::new();
        for (left_key, right_key) in &join.on {
            let left_key = left.column(self.value(left_key, join.left.schema())?);
            let right_key = right.column(self.value(right_key, join.right.schema())?);
            on.push((Arc::new(left_key) as Value, Arc::new(right_key) as Value));
        }
        let filter = join.filter.as_ref();
        let filter =
            filter.map(|it| self.join_filter(it, join, &mut left, &mut right)).transpose()?;

        let kind = join.join_type;
        let outputs = kept_columns(kind, &left, &right);
        let (left, right) = (left.finish()?, right.finish()?);
        let joined: Plan = if !on.is_empty() {
            let mode = match is_large(&join.left) {
                true => PartitionMode::Partitioned,
                false => PartitionMode::CollectLeft,
            };
            let builder = HashJoinExecBuilder::new(left, right, on, kind).with_filter(filter);
            builder.with_partition_mode(mode).with_null_equality(join.null_equality).build_exec()?
        } else if filter.is_none() && kind == JoinType::Inner {
            Arc::new(CrossJoinExec::new(left, right))
        } else {
            Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &kind, None)?)
        };
        let columns = all_columns(&joined);
        if outputs.len() == columns.len() {
            return Ok(joined);
        }
        project(joined, outputs.into_iter().map(|index| columns[index].clone()).collect())
    }

    /// A nested loop tests every pair of rows, so what reads only one side is computed beforehand.
    fn join_filter(
        &self,
        condition: &Expr,
        join: &Join,
        left: &mut Side,
        right: &mut Side,
    ) -> Result<JoinFilter> {
        let (mut fields, mut places) = (Vec::new(), Vec::new());
        for column in condition.column_refs().into_iter().sorted() {
            let (side, schema) = match join.left.schema().has_column(column) {
                true => (JoinSide::Left, join.left.schema()),
                false => (JoinSide::Right, join.right.schema()),
            };
            let index = schema.index_of_column(column)?;
            let (table, field) = schema.qualified_field(index);
            fields.push((table.cloned(), Arc::clone(field)));
            places.push(ColumnIndex { index, side });
        }
        let read = DFSchema::new_with_metadata(fields, Default::default())?;
        let condition = self.value(&guard::in_order(condition), &read)?;

        let (mut fields, mut operands) = (Vec::new(), Vec::new());
        let mut operand = |value: &Value, side: JoinSide| -> Result<Value> {
            let input = if side == JoinSide::Left { &mut *left } else { &mut *right };
            let value = renumber(value, |column| places[column].index)?;
            let field = value.return_field(&input.plan.schema())?;
            let column = input.column(value);
            let place = ColumnIndex { index: column.index(), side };
            let number = operands.iter().position(|it| *it == place).unwrap_or_else(|| {
                fields.push(field.as_ref().clone().with_name(column.name()));
                operands.push(place);
                operands.len() - 1
            });
            Ok(Arc::new(Column::new(column.name(), number)))
        };
        let side_of = |value: &Value| columns_of(value).map(|it| places[it].side).all_equal_value();
        let condition = with_operands(condition, join.on.is_empty(), &mut |value| {
            side_of(value).ok().map(|side| operand(value, side)).transpose()
        })?;
        Ok(JoinFilter::new(condition, operands, Arc::new(Schema::new(fields))))
    }
}

/// Replaces the columns of `value` by what `operand` makes of them, or with `computed` the largest
/// parts for which it has an answer. What a `CASE` guards is not computed early.
fn with_operands(
    value: Value,
    computed: bool,
    operand: &mut dyn FnMut(&Value) -> Result<Option<Value>>,
) -> Result<Value> {
    if (value.is::<Column>() || (computed && !is_volatile(&value)))
        && let Some(column) = operand(&value)?
    {
        return Ok(column);
    }
    let computed = computed && !value.is::<CaseExpr>();
    let replace = |child| with_operands(child, computed, operand).map(Transformed::yes);
    value.map_children(replace).data()
}

impl Side {
    fn width(&self) -> usize {
        self.plan.schema().fields().len()
    }

    /// The column that holds `value`, which is added if there is none.
    fn column(&mut self, value: Value) -> Column {
        if let Some(column) = value.downcast_ref::<Column>() {
            return column.clone();
        }
        let name = sql(&value);
        let known = self.added.iter().position(|(known, _)| known.eq(&value));
        let place = known.unwrap_or_else(|| {
            self.added.push((value, name.clone()));
            self.added.len() - 1
        });
        Column::new(&name, self.width() + place)
    }

    fn finish(self) -> Result<Plan> {
        if self.added.is_empty() {
            return Ok(self.plan);
        }
        let outputs = all_columns(&self.plan).into_iter().chain(self.added);
        Ok(Arc::new(ProjectionExec::try_new(outputs, self.plan)?))
    }
}

/// The columns of the operator's rows, but for those that were added to its inputs.
fn kept_columns(kind: JoinType, left: &Side, right: &Side) -> Vec<usize> {
    let right_start = left.width() + left.added.len();
    match kind {
        JoinType::LeftSemi | JoinType::LeftAnti => (0..left.width()).collect(),
        JoinType::RightSemi | JoinType::RightAnti => (0..right.width()).collect(),
        _ => (0..left.width()).chain(right_start..right_start + right.width()).collect(),
    }
}
