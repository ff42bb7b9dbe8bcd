//! Physical operators for the binder's own plan nodes.

mod apply;
mod shared;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use lakegate_sql::nodes::{Apply, Shared};
use parking_lot::Mutex;

pub(crate) use self::apply::ApplyExec;
use self::shared::{SharedExec, Spool};

/// The planners of the binder's extension nodes, for one plan.
pub(crate) fn planners() -> Vec<Arc<dyn ExtensionPlanner + Send + Sync>> {
    vec![Arc::new(Planner::default())]
}

#[derive(Default)]
struct Planner {
    spools: Mutex<HashMap<usize, Arc<Spool>>>,
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        state: &SessionState,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let [input] = inputs else { return Ok(None) };
        let input = Arc::clone(input);
        if let Some(apply) = node.as_any().downcast_ref::<Apply>() {
            return Ok(Some(Arc::new(ApplyExec::new(apply, input, state)?)));
        }
        Ok(node.as_any().downcast_ref::<Shared>().map(|shared| match shared.id {
            Some(id) => {
                Arc::new(SharedExec::new(input, self.spools.lock().entry(id).or_default().clone()))
            }
            None => input,
        }))
    }
}

/// The properties of an operator that has its input's number of partitions, and promises no more.
fn plain_properties(schema: SchemaRef, input: &Arc<dyn ExecutionPlan>) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}
