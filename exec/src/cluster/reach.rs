//! Says where each operator of a plan can run.
//!
//! A plan is right for any number of partitions above one. So operators that have several can be
//! *spread*: each worker runs them on its share, as if its partitions were further ones of the same
//! plan. That holds so long as every exchange by hash reaches all workers, and every join has all of
//! its build side. An operator with one partition assumes that it sees all rows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;

use super::{Codec, Plan};
use crate::operators::Opaque;
use crate::scan::ScanExec;

/// Where an operator can run, together with all beneath it. Each allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Gateway,
    OneWorker,
    AllWorkers,
}

/// Remembers its verdicts, and keeps each operator alive so that its address stays its own.
pub(super) struct Judge<'a> {
    codec: &'a Codec,
    verdicts: HashMap<usize, (Plan, Reach)>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(codec: &'a Codec) -> Self {
        Self { codec, verdicts: HashMap::new() }
    }

    pub(super) fn reach(&mut self, plan: &Plan) -> Reach {
        let address = Arc::as_ptr(plan).cast::<()>().addr();
        if let Some((_, reach)) = self.verdicts.get(&address) {
            return *reach;
        }
        let reach = self.judge(plan);
        self.verdicts.insert(address, (Arc::clone(plan), reach));
        reach
    }

    fn judge(&mut self, plan: &Plan) -> Reach {
        let inputs: Vec<_> = plan.children().into_iter().map(|input| self.reach(input)).collect();
        if inputs.contains(&Reach::Gateway) || !self.can_send(plan) {
            return Reach::Gateway;
        }
        let spreads = match (inputs.as_slice(), shared_build(plan)) {
            ([], _) => plan.is::<ScanExec>(),
            ([_, probe], Some(kind)) => emits_by_probe_row(kind) && *probe == Reach::AllWorkers,
            _ if is_shuffle(plan) => true,
            _ => inputs.iter().all(|input| *input == Reach::AllWorkers),
        };
        match spreads && plan.output_partitioning().partition_count() > 1 {
            true => Reach::AllWorkers,
            false => Reach::OneWorker,
        }
    }

    fn can_send(&self, plan: &Plan) -> bool {
        if let Some(scan) = plan.downcast_ref::<ScanExec>() {
            return scan.is_portable(self.codec);
        }
        let is_known = takes_any_partitions(plan)
            || shared_build(plan).is_some()
            || plan.is::<AggregateExec>()
            || plan.is::<HashJoinExec>()
            || plan.is::<ProjectionExec>()
            || plan.is::<FilterExec>()
            || plan.is::<SortExec>()
            || plan.is::<LocalLimitExec>()
            || plan.is::<GlobalLimitExec>()
            || plan.is::<DataSourceExec>()
            || plan.is::<PlaceholderRowExec>()
            || plan.is::<EmptyExec>();
        let refuse = |cause: &_| tracing::debug!("{} stays on the gateway: {cause}", plan.name());
        plan.is::<Opaque>() || (is_known && self.codec.encode(plan).inspect_err(refuse).is_ok())
    }
}

/// Whether an operator is indifferent to how its inputs are partitioned, so that they may be gathered.
pub(super) fn takes_any_partitions(plan: &Plan) -> bool {
    plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>()
        || plan.is::<UnionExec>()
}

pub(super) fn is_shuffle(plan: &Plan) -> bool {
    plan.is::<RepartitionExec>()
}

/// The kind of a join whose partitions all use the whole of its left input.
pub(super) fn shared_build(plan: &Plan) -> Option<JoinType> {
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return (join.mode != PartitionMode::Partitioned).then_some(*join.join_type());
    }
    let nested = plan.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    nested.or(plan.is::<CrossJoinExec>().then_some(JoinType::Inner))
}

/// Any other join gives rows of its build side alone, and would do so once on every worker.
pub(super) fn emits_by_probe_row(kind: JoinType) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}
