//! Reads the tables of a PostgreSQL source, and has it do all the work that means the same there.
//!
//! `part` turns the largest pieces of a plan that it can into one `select` each. `expression`,
//! `function` and `literal` hold the list of shapes that are safe to send; the rest runs here.
//! `guard` keeps conditions in order there, and `sharing` has a plan's queries read one snapshot.

mod expression;
mod function;
mod guard;
mod literal;
mod part;
mod scan;
mod select;
mod sharing;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerRule;

use self::part::Part;
pub(crate) use self::scan::{RemoteExec, RemoteTable};
use self::select::Names;
use crate::QueryOptions;
use crate::plan::PruneColumns;

/// `plan`, with a query in place of each piece that one source can compute.
pub(crate) fn push_down(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let plan = with_queries(plan, state)?;
    sharing::share_snapshots(&plan);
    Ok(plan)
}

fn with_queries(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(RemoteTable::scanned_by(node).is_some()))? {
        return Ok(plan);
    }
    let options = state.config().get_extension::<QueryOptions>();
    if options.is_some_and(|options| !options.pushdown) {
        return Ok(plan);
    }
    let mut names = Names::default();
    let pushed = plan.transform_down(|node| {
        // A scan reads only its columns anyway, and computing on them saves no transfer.
        if matches!(node, LogicalPlan::TableScan(_) | LogicalPlan::Projection(_)) {
            return Ok(Transformed::no(node));
        }
        let mut attempt = names.clone();
        Ok(match Part::of(&node, &mut attempt).and_then(|part| part.into_plan(node.schema())) {
            Some(query) => {
                names = attempt;
                Transformed::new(query, true, TreeNodeRecursion::Jump)
            }
            None => Transformed::no(node),
        })
    })?;
    // Columns that only the source needed now need not travel.
    Ok(PruneColumns.rewrite(pushed.data, state)?.data)
}
