//! Tells the operators beneath a limit how few rows are wanted, where they would wait for more.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, LimitOptions};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::Plan;
use crate::operators::Opaque;

/// `plan`, each of whose partitions may end once it has given so many rows.
pub(super) fn stop_after(plan: Plan, rows: usize) -> Result<Plan> {
    // These give nothing until they have filled a batch.
    if plan.is::<FilterExec>() || plan.is::<HashJoinExec>() {
        return Ok(plan.with_fetch(Some(rows)).unwrap_or(plan));
    }
    if plan.is::<ProjectionExec>() || plan.is::<Opaque>() {
        return with_input(plan, |input| stop_after(input, rows));
    }
    stop_distinct(plan, rows)
}

/// Lets both stages of a `DISTINCT` stop reading once they have seen so many groups.
fn stop_distinct(plan: Plan, rows: usize) -> Result<Plan> {
    if plan.is::<RepartitionExec>() {
        return with_input(plan, |input| stop_distinct(input, rows));
    }
    let distinct = plan.downcast_ref::<AggregateExec>();
    let Some(distinct) = distinct.filter(|it| it.is_unordered_unfiltered_group_by_distinct())
    else {
        return Ok(plan);
    };
    let limited = Arc::new(distinct.clone().with_limit_options(Some(LimitOptions::new(rows))));
    match distinct.mode() {
        AggregateMode::FinalPartitioned => with_input(limited, |input| stop_distinct(input, rows)),
        _ => Ok(limited),
    }
}

fn with_input(plan: Plan, change: impl FnOnce(Plan) -> Result<Plan>) -> Result<Plan> {
    let input = change(Arc::clone(plan.children()[0]))?;
    plan.with_new_children(vec![input])
}
