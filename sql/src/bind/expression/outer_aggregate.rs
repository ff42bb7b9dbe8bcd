//! An aggregate of only an outer query's columns, which that query computes.

use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::bind::binder::Binder;
use crate::bind::plan::{self, contains};
use crate::bind::scope::Scope;
use crate::bind::subquery::{Deferred, as_outer};
use crate::syntax::ast;
use crate::{Result, Typed};

impl Binder<'_> {
    /// `GROUPING(args)`, which belongs to a query level as an aggregate does.
    pub(super) fn grouping_call(&mut self, args: &[ast::Expr]) -> Result<Typed> {
        if args.len() > 31 {
            bail!(TooManyArguments, "GROUPING must have fewer than 32 arguments");
        }
        let args = self.exprs(args)?;
        let owner = self.aggregating_scope(&args.iter().map(|arg| &arg.expr).collect_vec());
        let place = owner.map_or(self.scope.clause, |level| self.outer_scopes[level].clause);
        if !place.aggregates {
            bail!(GroupingError, "grouping operations are not allowed in {}", place.name);
        }
        self.scope.aggregated |= owner.is_none();
        match owner {
            Some(level) => self.lift_aggregate(Deferred::grouping(args), level),
            None => Ok(Deferred::grouping(args)),
        }
    }

    /// The index of the outer scope that an aggregate of `inputs` belongs to, if it is not ours.
    pub(super) fn aggregating_scope(&self, inputs: &[&Expr]) -> Option<usize> {
        if inputs.iter().any(|input| input.any_column_refs()) {
            return None;
        }
        let is_read = |scope: &Scope| {
            let is_own =
                |node: &Expr| matches!(node, Expr::OuterReferenceColumn(_, it) if scope.owns(it));
            inputs.iter().any(|input| contains(input, is_own))
        };
        self.outer_scopes.iter().rposition(is_read)
    }

    /// Hands an aggregate to an outer scope, and refers to its result.
    pub(super) fn lift_aggregate(&mut self, value: Typed, level: usize) -> Result<Typed> {
        let column = self.fresh_column("outer_aggregate");
        let scope = &mut self.outer_scopes[level];
        let call = plan::replace(value.expr, |node| match node {
            Expr::OuterReferenceColumn(_, it) if scope.owns(it) => Ok(Some(it.clone().into())),
            _ => Ok(None),
        })?;
        if call.column_refs().into_iter().any(|it| scope.has_lifted(it)) {
            bail!(GroupingError, "aggregate function calls cannot be nested");
        }
        scope.aggregated = true;
        scope.lifted.push((column.clone(), call));
        Ok(Typed { expr: as_outer(column, value.ty.storage()), ..value })
    }
}
