//! Subqueries and set-returning functions within expressions.
//!
//! Each is first bound to a [`Deferred`] call, which stays in its expression through grouping.
//! `lower` then joins its rows to the plan, and leaves columns in its place.

mod correlation;
mod deferred;
mod demand;
mod guarded;
mod lateral;
mod lower;
mod pull_up;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use self::correlation::outer_references;
pub(super) use self::correlation::{as_outer, refers_to};
use self::deferred::Subquery;
pub(super) use self::deferred::{Deferred, has_deferred};
use super::binder::Binder;
use super::plan;
use super::relation::Output;
use crate::functions::aggregate::{any_value, count_rows};
use crate::functions::array;
use crate::nodes::{self, Fence, Shared};
use crate::registry::{Call, Kernel};
use crate::syntax::ast;
use crate::types::Type;
use crate::{Result, Typed};

/// `left symbol ANY`, or `ALL`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Comparison {
    left: Vec<Typed>,
    symbol: String,
    all: bool,
}

impl Binder<'_> {
    /// Makes subqueries that are spelt alike equal, as `GROUP BY` and `DISTINCT` need them to be.
    pub(super) fn bound_once(
        &mut self,
        query: &ast::Query,
        bind: fn(&mut Self, &ast::Query) -> Result<Typed>,
    ) -> Result<Typed> {
        self.remembered((query.spelling, None), |binder| bind(binder, query))
    }

    fn remembered(
        &mut self,
        key: (u64, Option<Comparison>),
        bind: impl FnOnce(&mut Self) -> Result<Typed>,
    ) -> Result<Typed> {
        if let Some(known) = self.scope.subqueries.get(&key) {
            return Ok(known.clone());
        }
        let value = bind(self)?;
        if !Deferred::of(&value.expr).is_some_and(|(call, _)| call.is_volatile()) {
            self.scope.subqueries.insert(key, value.clone());
        }
        Ok(value)
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        match <[Typed; 1]>::try_from(self.row_subquery(query)?) {
            Ok([value]) => Ok(value),
            Err(_) => bail!(SyntaxError, "subquery must return only one column"),
        }
    }

    /// The columns of a query that may give one row at most. They are NULL if it gives none.
    pub(super) fn row_subquery(&mut self, query: &ast::Query) -> Result<Vec<Typed>> {
        let Output { mut plan, fields, .. } = self.subquery(query)?;
        let mut values: Vec<_> = fields.into_iter().map(|field| field.value).collect();
        if !has_one_row(&plan) {
            let mut count = count_rows();
            values =
                values.into_iter().map(|it| Typed { typmod: it.typmod, ..any_value(it) }).collect();
            plan =
                self.total(plan, values.iter_mut().chain([&mut count]).map(|it| &mut it.expr))?;
            // The check runs where the value is read, so that a CASE can guard against it.
            values = values.into_iter().map(|value| only_value(count.clone(), value)).collect();
        }
        Ok(values.into_iter().map(|value| self.defer_value(plan.clone(), value)).collect())
    }

    pub(super) fn array_of_query(&mut self, query: &ast::Query) -> Result<Typed> {
        let Output { plan, fields, order } = self.subquery(query)?;
        let [field] = fields.as_slice() else {
            bail!(SyntaxError, "subquery must return only one column")
        };
        let element = self.plain(field.value.clone())?;
        let empty = array::construct(Vec::new(), &element.ty)?;
        let mut list = array::gather(
            element,
            &Call { order_by: order, ..Call::new(Vec::new(), self.context) },
        )?;
        let plan = self.total(plan, [&mut list.expr])?;
        let list = self.coalesce(vec![list, empty])?;
        Ok(self.defer_value(plan, list))
    }

    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Typed> {
        let mut plan = self.query(query)?.plan;
        while let Some(input) = input_that_decides_emptiness(&plan) {
            plan = input.clone();
        }
        let plan = plan::project(plan, Vec::new())?;
        Ok(self.defer(plan, Subquery::Exists, Type::Bool, None))
    }

    pub(super) fn quantified_subquery(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        all: bool,
        query: &ast::Query,
    ) -> Result<Typed> {
        let left = self.operand(left)?;
        let comparison = Comparison { left, symbol: symbol.into(), all };
        let key = (query.spelling, Some(comparison.clone()));
        let any = self.remembered(key, |binder| binder.any_row(comparison, query))?;
        Ok(if all { Typed::boolean(!any.expr) } else { any })
    }

    /// Whether some row passes the comparison or, under `ALL`, fails it.
    fn any_row(&mut self, comparison: Comparison, query: &ast::Query) -> Result<Typed> {
        let Comparison { left, symbol, all } = comparison;
        let symbol = symbol.as_str();
        let Output { plan, fields, .. } = self.subquery(query)?;
        if fields.len() != left.len() {
            let amount = if fields.len() > left.len() { "many" } else { "few" };
            bail!(SyntaxError, "subquery has too {amount} columns");
        }
        // Grouping must not take the subquery's columns for this level's.
        let right = fields.into_iter().zip(plan.schema().fields()).map(|(field, column)| Typed {
            expr: plan::placeholder(column.name().clone(), &field.value.ty),
            ..field.value
        });
        let test = match (all, symbol) {
            (false, _) => self.test_rows(left, symbol, right.collect())?,
            (true, "<>") => self.test_rows(left, "=", right.collect())?,
            (true, _) => !self.test_rows(left, symbol, right.collect())?,
        };
        Ok(self.defer(plan, Subquery::Any, Type::Bool, Some(test)))
    }

    /// Aggregates all of `input` into one row, and restates `exprs` over it.
    fn total<'e>(
        &mut self,
        input: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut calls = Vec::new();
        plan::replace_in(exprs, |node| {
            let Expr::AggregateFunction(call) = node else { return Ok(None) };
            let column = self.fresh_column(call.func.name());
            calls.push(plan::named(node.clone(), &column));
            Ok(Some(column.into()))
        })?;
        plan::aggregate(input, Vec::new(), calls)
    }

    fn defer_value(&mut self, plan: LogicalPlan, value: Typed) -> Typed {
        Typed {
            typmod: value.typmod,
            ..self.defer(plan, Subquery::Value(value.expr), value.ty, None)
        }
    }

    /// The call's arguments are `test`, and the columns of this level that the subquery reads.
    fn defer(&mut self, plan: LogicalPlan, kind: Subquery, ty: Type, test: Option<Expr>) -> Typed {
        let references = outer_references(&plan).into_iter().map(|(column, reference)| {
            if self.scope.owns(&column) { column.into() } else { reference }
        });
        let args = [test.unwrap_or(lit(true))].into_iter().chain(references).collect();
        Deferred::subquery(self.next_id(), plan, kind, ty, args)
    }

    /// Lets all copies of `plan` read one run of it. A plan that runs repeatedly has no one result.
    pub(super) fn shared(&mut self, plan: LogicalPlan) -> LogicalPlan {
        if self.is_in_recursion() || !outer_references(&plan).is_empty() {
            return plan;
        }
        nodes::plan_of(Shared { id: self.next_id(), input: plan })
    }
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => has_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ if let Some(fence) = nodes::as_node::<Fence>(plan) => has_one_row(&fence.input),
        other => plan::is_one_row(other),
    }
}

/// The input of a node that is empty exactly if its input is.
fn input_that_decides_emptiness(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Projection(projection) => Some(&projection.input),
        LogicalPlan::Sort(sort) => Some(&sort.input),
        LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => {
            Some(&aggregate.input)
        }
        LogicalPlan::Limit(limit)
            if limit.skip.is_none() && limit.fetch.as_deref() != Some(&lit(0_i64)) =>
        {
            Some(&limit.input)
        }
        _ => nodes::as_node::<Fence>(plan).map(|fence| &fence.input),
    }
}

/// `value`, unless `count` is more than one.
fn only_value(count: Typed, value: Typed) -> Typed {
    let check = |arrays: &[ArrayRef], _| {
        if arrow::compute::max(arrays[0].as_primitive::<Int64Type>()) > Some(1) {
            bail!(
                CardinalityViolation,
                "more than one row returned by a subquery used as an expression"
            );
        }
        Ok(arrays[1].clone())
    };
    Typed {
        typmod: value.typmod,
        ..Kernel::new("only_value", value.ty.clone(), check).call([count, value])
    }
}
