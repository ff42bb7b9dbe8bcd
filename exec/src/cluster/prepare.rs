//! Rewrites a plan before it is cut, so that more of it can run on workers.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::reach::emits_by_probe_row;
use super::{Codec, Plan};
use crate::scan::ScanExec;

/// Before exchanges are placed: gives scans several partitions, and partitions the joins that could
/// not be spread otherwise.
pub(super) fn widen(plan: Plan, partitions: usize, codec: &Codec) -> Result<Plan> {
    plan.transform_up(|node| {
        if let Some(scan) = node.downcast_ref::<ScanExec>().filter(|scan| scan.is_portable(codec)) {
            return Ok(Transformed::yes(Arc::new(scan.with_partitions(partitions)) as Plan));
        }
        Ok(match node.downcast_ref::<HashJoinExec>() {
            Some(join) if !emits_by_probe_row(*join.join_type()) && !join.null_aware => {
                let join = join.builder().with_partition_mode(PartitionMode::Partitioned);
                Transformed::yes(join.recompute_properties().build_exec()?)
            }
            _ => Transformed::no(node),
        })
    })
    .data()
}

/// After they are placed: takes out of hash joins what datafusion-proto would lose, namely a limit
/// and a projection of no columns.
pub(super) fn simplify_joins(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>() else {
            return Ok(Transformed::no(node));
        };
        let (mut plain, limit) = (join.builder().with_fetch(None), node.fetch());
        let has_no_columns = node.schema().fields().is_empty();
        if has_no_columns {
            plain = plain.with_projection(None);
        }
        let mut plain = plain.recompute_properties().build_exec()?;
        if has_no_columns {
            plain = Arc::new(ProjectionExec::try_new(Vec::<ProjectionExpr>::new(), plain)?);
        }
        if let Some(rows) = limit {
            plain = Arc::new(LocalLimitExec::new(plain, rows));
        }
        Ok(Transformed::yes(plain))
    })
    .data()
}
