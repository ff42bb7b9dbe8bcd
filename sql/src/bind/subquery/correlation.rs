//! References from a subquery to the rows around it.
//!
//! A reference bears the name of its column. As no two columns share a name, it belongs to whichever
//! enclosing plan has that column, however many levels lie between.

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::Result;
use crate::bind::plan::{contains, replace};

pub(in crate::bind) fn as_outer(column: Column, storage: DataType) -> Expr {
    Expr::OuterReferenceColumn(Field::new(&column.name, storage, true).into(), column)
}

/// Each column that `plan` refers to and does not have, with the reference to it.
pub(super) fn outer_references(plan: &LogicalPlan) -> Vec<(Column, Expr)> {
    let mut found: Vec<(Column, Expr)> = Vec::new();
    let mut note = |node: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = node
            && found.iter().all(|(known, _)| known != column)
        {
            found.push((column.clone(), node.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitors cannot fail.
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}

/// Whether `plan` refers to the rows of `outer`.
pub(in crate::bind) fn refers_to(plan: &LogicalPlan, outer: &LogicalPlan) -> bool {
    Outer(outer.schema()).is_read_in(plan)
}

/// The columns of the rows that a subquery is joined to.
#[derive(Clone, Copy)]
pub(super) struct Outer<'a>(pub(super) &'a DFSchema);

impl Outer<'_> {
    fn column_of(self, node: &Expr) -> Option<&Column> {
        match node {
            Expr::OuterReferenceColumn(_, column) if self.0.has_column(column) => Some(column),
            _ => None,
        }
    }

    pub(super) fn is_read_by(self, expr: &Expr) -> bool {
        contains(expr, |node| self.column_of(node).is_some())
    }

    /// Whether `expr` reads these rows, and none further out.
    pub(super) fn is_only_read_by(self, expr: &Expr) -> bool {
        let is_further = |node: &Expr| {
            matches!(node, Expr::OuterReferenceColumn(..)) && self.column_of(node).is_none()
        };
        self.is_read_by(expr) && !contains(expr, is_further)
    }

    pub(super) fn is_read_in(self, plan: &LogicalPlan) -> bool {
        outer_references(plan).iter().any(|(column, _)| self.0.has_column(column))
    }

    /// Restates a subquery's expression over the join.
    pub(super) fn joined(self, expr: Expr) -> Result<Expr> {
        replace(expr, |node| Ok(self.column_of(node).cloned().map(Expr::Column)))
    }

    pub(super) fn all_joined(self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.joined(expr)).collect()
    }

    /// Restates an expression over the join as the subquery must say it.
    pub(super) fn referred(self, expr: Expr) -> Result<Expr> {
        replace(expr, |node| match node {
            Expr::Column(column) if self.0.has_column(column) => {
                Ok(Some(as_outer(column.clone(), node.get_type(self.0)?)))
            }
            _ => Ok(None),
        })
    }
}
