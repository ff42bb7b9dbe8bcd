//! Computes columns, and spares a filter or a join the copying of those that nothing reads.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::{EmbeddedProjection, ProjectionExec};
use itertools::Itertools;

use super::{Plan, Value};
use crate::scan::renumber;

/// The named `outputs` of each row of `input`.
pub(super) fn project(mut input: Plan, mut outputs: Vec<(Value, String)>) -> Result<Plan> {
    let read = outputs.iter().flat_map(|(value, _)| columns_of(value)).unique().collect_vec();
    if let Some(narrower) = with_only(&input, read.clone())? {
        let mut places = vec![0; input.schema().fields().len()];
        read.iter().enumerate().for_each(|(place, column)| places[*column] = place);
        for (value, _) in &mut outputs {
            *value = renumber(value, |column| places[column])?;
        }
        input = narrower;
    }
    if outputs == all_columns(&input) {
        return Ok(input);
    }
    Ok(Arc::new(ProjectionExec::try_new(outputs, input)?))
}

/// The outputs that leave `plan`'s rows as they are.
pub(super) fn all_columns(plan: &Plan) -> Vec<(Value, String)> {
    let schema = plan.schema();
    let names = schema.fields().iter().map(|field| field.name().clone());
    names
        .enumerate()
        .map(|(index, name)| (Arc::new(Column::new(&name, index)) as _, name))
        .collect()
}

/// The columns that `value` reads, in ascending order.
pub(super) fn columns_of(value: &Value) -> impl Iterator<Item = usize> + use<> {
    collect_columns(value).into_iter().map(|column| column.index()).sorted()
}

/// `plan` with only these of its columns, if it can drop the others itself.
fn with_only(plan: &Plan, columns: Vec<usize>) -> Result<Option<Plan>> {
    let columns = Some(columns);
    Ok(Some(if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Arc::new(EmbeddedProjection::with_projection(filter, columns)?)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        Arc::new(join.with_projection(columns)?)
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        Arc::new(join.with_projection(columns)?)
    } else {
        return Ok(None);
    }))
}
