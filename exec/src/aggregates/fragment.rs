//! The first stage of an aggregate over one scan, in terms of the table's columns.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use lakegate_sql::{Error, Result};

use super::Plan;
use crate::operators::Opaque;
use crate::scan::{Files, ScanExec, renumber};

pub(super) type Expr = Arc<dyn PhysicalExpr>;

/// Expressions that are shared would grow exponentially if deep layers were written out.
const MOST_PROJECTIONS: usize = 6;

pub(super) struct Fragment {
    /// The partial aggregate.
    pub(super) root: Plan,
    pub(super) files: Arc<Files>,
    pub(super) groups: Vec<Expr>,
    pub(super) calls: Vec<Call>,
}

pub(super) struct Call {
    pub(super) function: Arc<AggregateFunctionExpr>,
    pub(super) args: Vec<Expr>,
    pub(super) filter: Option<Expr>,
}

impl Fragment {
    /// The fragment that begins at `root`, if one does.
    pub(super) fn of(root: &Plan) -> Option<Self> {
        let aggregate = root.downcast_ref::<AggregateExec>()?;
        let (mut projections, mut input) = (Vec::new(), aggregate.input());
        if input.is::<Opaque>() {
            input = input.children()[0];
        }
        while let Some(projection) = input.downcast_ref::<ProjectionExec>() {
            projections.push(projection);
            input = projection.input();
        }
        let (files, outputs) = input.downcast_ref::<ScanExec>()?.whole_files()?;
        let is_plain = *aggregate.mode() == AggregateMode::Partial
            && !aggregate.group_expr().has_grouping_set()
            && aggregate.aggr_expr().iter().all(|function| function.order_bys().is_empty());
        if !is_plain || projections.len() > MOST_PROJECTIONS {
            return None;
        }

        let of_table = |expr: &Expr| {
            let inlined = projections.iter().try_fold(Arc::clone(expr), inline)?;
            renumber(&inlined, |output| outputs[output]).ok().filter(|expr| !is_volatile(expr))
        };
        let call = |(function, filter): (&Arc<AggregateFunctionExpr>, &Option<Expr>)| {
            Some(Call {
                function: Arc::clone(function),
                args: function.expressions().iter().map(of_table).collect::<Option<_>>()?,
                filter: filter.as_ref().map_or(Some(None), |filter| of_table(filter).map(Some))?,
            })
        };
        let groups = aggregate.group_expr().expr().iter().map(|(key, _)| of_table(key));
        let calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr()).map(call);
        Some(Self {
            root: Arc::clone(root),
            files: Arc::clone(files),
            groups: groups.collect::<Option<_>>()?,
            calls: calls.collect::<Option<_>>()?,
        })
    }

    pub(super) fn scan(&self) -> Result<&ScanExec> {
        Self::scan_of(&self.root)
    }

    pub(super) fn scan_of(plan: &Plan) -> Result<&ScanExec> {
        match plan.children().as_slice() {
            [input] => Self::scan_of(input),
            _ => plan.downcast_ref().ok_or_else(|| Error::internal("a fragment has no scan")),
        }
    }

    /// A fragment's plan with another scan.
    pub(super) fn over(plan: &Plan, scan: ScanExec) -> Result<Plan> {
        Ok(match plan.children().as_slice() {
            [input] => Arc::clone(plan).with_new_children(vec![Self::over(input, scan)?])?,
            _ => Arc::new(scan),
        })
    }
}

/// An expression over a projection's output, as one over its input.
fn inline(expr: Expr, projection: &&ProjectionExec) -> Option<Expr> {
    let inlined = expr.transform_up(|node| {
        Ok(match node.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(Arc::clone(&projection.expr()[column.index()].expr)),
            None => Transformed::no(node),
        })
    });
    Some(inlined.ok()?.data)
}
