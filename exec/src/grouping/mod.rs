//! Keeps the hash tables of `GROUP BY` small enough for the processor's caches.
//!
//! DataFusion gives each thread one table in each stage, and with millions of groups every row waits
//! for memory several times. Here the `first` stage empties its table whenever the old groups have
//! stopped recurring, and the `last` one merges a bucket of the keys at a time.

mod first;
mod last;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties,
};
use futures::StreamExt;

use self::last::Merger;

/// The rule that wraps the stages of aggregates in a [`Grouping`], once the plan is settled.
#[derive(Debug)]
pub(crate) struct KeepGroupsInCache;

impl PhysicalOptimizerRule for KeepGroupsInCache {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(wrapped).data()
    }

    fn name(&self) -> &str {
        "keep_groups_in_cache"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn wrapped(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let Some(planned) = node.downcast_ref::<AggregateExec>().filter(|it| is_plain(it)) else {
        return Ok(Transformed::no(node));
    };
    // States that are lists would cost more to deal into buckets than they could gain.
    let is_flat = planned.input().schema().fields().iter().all(|it| !it.data_type().is_nested());
    let stage = match planned.mode() {
        AggregateMode::Partial => Stage::First(ExecutionPlanMetricsSet::new()),
        AggregateMode::Final | AggregateMode::FinalPartitioned if is_flat => {
            Stage::Last(Merger::new(planned)?)
        }
        _ => return Ok(Transformed::no(node)),
    };
    Ok(Transformed::yes(Arc::new(Grouping { planned: planned.clone(), stage })))
}

/// Whether it has keys, and neither needs an order nor makes use of one or of a limit.
fn is_plain(aggregate: &AggregateExec) -> bool {
    let (keys, mut calls) = (aggregate.group_expr(), aggregate.aggr_expr().iter());
    keys.is_single()
        && !keys.is_empty()
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && calls.all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

/// Passes for the aggregate that it wraps.
struct Grouping {
    planned: AggregateExec,
    stage: Stage,
}

enum Stage {
    First(ExecutionPlanMetricsSet),
    Last(Merger),
}

impl ExecutionPlan for Grouping {
    fn name(&self) -> &str {
        self.planned.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&self.planned)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.planned.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.planned.children()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        wrapped(Arc::new(self.planned.clone()).with_new_children(children)?).data()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.planned.input().execute(partition, Arc::clone(&context))?.boxed();
        let rows = match &self.stage {
            Stage::First(metrics) => {
                let metrics = BaselineMetrics::new(metrics, partition);
                first::states(&self.planned, input, &context, metrics)?
            }
            Stage::Last(merger) => merger.clone().results(input, partition, context),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        match &self.stage {
            Stage::First(metrics) => Some(metrics.clone_inner()),
            Stage::Last(merger) => merger.metrics(),
        }
    }
}

impl DisplayAs for Grouping {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt_as(format, f)
    }
}

impl fmt::Debug for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt(f)
    }
}
