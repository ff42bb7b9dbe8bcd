//! Finds the sources that a plan reads more than once.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use lakegate_sql::nodes::{Apply, Recursion, as_node};

use super::scan::snapshot_read_by;

/// Has the scans of such a source share its snapshot, and with that one connection.
pub(super) fn share_snapshots(plan: &LogicalPlan) {
    let (mut seen, mut pending) = (HashSet::new(), vec![(plan, false)]);
    while let Some((node, repeats)) = pending.pop() {
        if let Some(snapshot) = snapshot_read_by(node)
            && (!seen.insert(Arc::as_ptr(&snapshot)) || repeats)
        {
            snapshot.share();
        }
        let repeats = repeats || as_node::<Recursion>(node).is_some();
        pending.extend(node.inputs().into_iter().map(|input| (input, repeats)));
        pending.extend(as_node::<Apply>(node).map(|apply| (apply.subquery(), true)));
    }
}
