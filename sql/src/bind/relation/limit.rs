//! `LIMIT`, `OFFSET` and `FETCH`.

use datafusion::common::ScalarValue;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::{Expr, lit};

use super::Output;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::registry::Kernel;
use crate::registry::native::Int8;
use crate::syntax::ast;
use crate::types::Type;
use crate::{Error, Result, SqlState, Typed};

/// More rows than any query has, and so few that the optimiser's sums of counts cannot overflow.
const MOST_ROWS: i64 = 1 << 52;

impl Binder<'_> {
    pub(super) fn limit(&mut self, output: Output, query: &ast::Query) -> Result<Output> {
        let skip =
            self.row_count(query.offset.as_ref(), "OFFSET", SqlState::InvalidRowCountInOffset)?;
        let fetch =
            self.row_count(query.limit.as_ref(), "LIMIT", SqlState::InvalidRowCountInLimit)?;
        let plan = match (skip.as_literal(), fetch.as_literal()) {
            (Some(ScalarValue::Int64(None | Some(0))), Some(ScalarValue::Int64(None))) => {
                let is_written = query.offset.is_some() || query.limit.is_some();
                if is_written { plan::fence(output.plan) } else { output.plan }
            }
            (Some(&ScalarValue::Int64(skip)), Some(&ScalarValue::Int64(fetch)))
                if !query.with_ties =>
            {
                let [skip, fetch] = [skip, fetch].map(|rows| rows.map(|it| it.min(MOST_ROWS)));
                plan::limit(plan::sort(output.plan, output.order.clone()), skip, fetch)
            }
            _ => return self.limit_by_rank(output, [skip, fetch], query.with_ties),
        };
        Ok(Output { plan, ..output })
    }

    /// A `bigint` that is NULL for no bound, and fails if it is negative.
    fn row_count(
        &mut self,
        count: Option<&ast::Expr>,
        clause: &'static str,
        state: SqlState,
    ) -> Result<Expr> {
        let Some(count) = count else { return Ok(lit(ScalarValue::Int64(None))) };
        let value = self.standalone(count, &Type::Int8, clause)?;
        let check = move |count: i64| match count {
            0.. => Ok(count),
            _ => Err(Error::new(state, format!("{clause} must not be negative"))),
        };
        Ok(match value.as_constant() {
            Some(ScalarValue::Int64(count)) => {
                lit(ScalarValue::Int64(count.map(check).transpose()?))
            }
            _ => {
                Kernel::by_row::<(Int8,), Int8>(clause, self.context, move |_, (count,)| {
                    check(count)
                })
                .call([value])
                .expr
            }
        })
    }

    /// Serves ties, and counts that are not constant.
    fn limit_by_rank(
        &mut self,
        output: Output,
        mut counts: [Expr; 2],
        with_ties: bool,
    ) -> Result<Output> {
        let plan = self.lower(output.plan, &mut counts)?;
        let [skip, fetch] = counts;
        let skip = self
            .coalesce(vec![Typed::new(skip, Type::Int8), Typed::new(lit(0_i64), Type::Int8)])?
            .expr;
        let (mut plan, number) = self.number_rows(plan, Vec::new(), output.order.clone())?;
        let mut rank = number.clone();
        if with_ties {
            (plan, rank) = self.rank_rows(plan, rank_udwf(), Vec::new(), output.order.clone())?;
        }
        let fetched = (rank - skip.clone()).lt_eq(fetch.clone()).and(fetch.not_eq(lit(0_i64)));
        let plan = plan::filter(plan, vec![number.gt(skip), fetched.is_not_false()])?;
        Ok(Output { plan, ..output })
    }
}
