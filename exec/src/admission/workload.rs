//! Tells the queries that must take their turn from those that must never wait.

use std::sync::Arc;

use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use lakegate_sql::nodes::{self, Apply};

use crate::operators::ApplyExec;

/// How much a query can cost, going by what it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Workload {
    /// Reads system relations, which are the tables of type `View`, or only constants.
    Lookup,
    /// Reads stored tables, or generates rows for its own sake.
    Scan,
}

impl Workload {
    pub(crate) fn of(plan: &LogicalPlan) -> Self {
        let (mut generates, mut looks_up) = (false, false);
        let mut pending = vec![plan];
        while let Some(node) = pending.pop() {
            pending.extend(node.inputs());
            pending.extend(nodes::as_node(node).map(Apply::subquery));
            let LogicalPlan::TableScan(scan) = node else { continue };
            match source_as_provider(&scan.source) {
                Ok(table) if table.is::<StreamingTable>() || table.is::<CteWorkTable>() => {
                    generates = true;
                }
                Ok(table) if table.table_type() == TableType::View => looks_up = true,
                _ => return Self::Scan,
            }
        }
        // Clients' catalog queries use series and recursion too.
        if generates && !looks_up { Self::Scan } else { Self::Lookup }
    }
}

/// Whether planning left nothing to read, as when a client asks only for a table's columns.
pub(crate) fn reads_nothing(plan: &Arc<dyn ExecutionPlan>) -> bool {
    match plan.children().as_slice() {
        [] => plan.is::<EmptyExec>(),
        [only] if !plan.is::<ApplyExec>() => reads_nothing(only),
        _ => false,
    }
}
