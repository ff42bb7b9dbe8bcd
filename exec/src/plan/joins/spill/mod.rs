//! Lets a hash join outgrow memory.
//!
//! DataFusion's cannot. So its build side is gathered here first, and handed over if it fits.
//! If not, both sides are split into buckets on disk, and the same join runs on each pair. That is
//! decided as the rows arrive: an estimate can be far off, and knows nothing of other queries.

mod buckets;
mod run;

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryFutureExt};
use parking_lot::Mutex;

use self::run::Run;

/// The rule that wraps each hash join in a [`SpillingJoin`], once the plan is otherwise settled.
#[derive(Debug)]
pub(in crate::plan) struct LetJoinsSpill;

impl PhysicalOptimizerRule for LetJoinsSpill {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            // A NULL in one bucket would decide the fate of the rows in all others.
            Ok(match node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
                Some(join) => Transformed::yes(SpillingJoin::around(join.builder().build()?)),
                None => Transformed::no(node),
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        "let_joins_spill"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes for the join that it wraps.
struct SpillingJoin {
    planned: HashJoinExec,
    /// The run of a join whose partitions share one build side.
    shared: Mutex<Option<Arc<Run>>>,
    spills: ExecutionPlanMetricsSet,
}

impl SpillingJoin {
    fn around(planned: HashJoinExec) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { planned, shared: Mutex::default(), spills: ExecutionPlanMetricsSet::new() })
    }

    /// A run that builds on one partition of the left input, for so many of the right.
    fn start(&self, left: usize, probes: usize, context: &Arc<TaskContext>) -> Result<Arc<Run>> {
        let rows = self.planned.left().execute(left, Arc::clone(context))?.boxed();
        Run::new(&self.planned, rows, probes, SpillMetrics::new(&self.spills, left), context)
    }
}

impl ExecutionPlan for SpillingJoin {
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

    fn fetch(&self) -> Option<usize> {
        self.planned.fetch()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::around(self.planned.builder().reset_state().with_new_children(children)?.build()?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let right = self.planned.right();
        let (run, probe) = if *self.planned.partition_mode() == PartitionMode::CollectLeft {
            let mut shared = self.shared.lock();
            let probes = right.properties().partitioning.partition_count();
            let run = shared.take().map_or_else(|| self.start(0, probes, &context), Ok)?;
            (Arc::clone(shared.insert(run)), partition)
        } else {
            (self.start(partition, 1, &context)?, 0)
        };
        let rows = run.probe(probe, right.execute(partition, context)?.boxed());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.try_flatten_stream())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut metrics = self.planned.metrics()?;
        self.spills.clone_inner().iter().for_each(|metric| metrics.push(Arc::clone(metric)));
        Some(metrics)
    }
}

impl DisplayAs for SpillingJoin {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt_as(format, f)
    }
}

impl fmt::Debug for SpillingJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt(f)
    }
}
