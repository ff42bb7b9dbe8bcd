//! Subqueries in an arm of a `CASE`, which must neither fail nor toil for the rows of other arms.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Case, Expr, JoinType, LogicalPlan, lit, when};
use itertools::Itertools;

use super::correlation::{as_outer, outer_references, refers_to};
use super::deferred::{Deferred, Subquery, Work, has_deferred};
use super::demand::fails_before_join;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::{Result, guard};

impl Binder<'_> {
    /// Joins those subqueries in `expr` that need a guard, and replaces them by their values.
    pub(super) fn attach_guarded(&mut self, plan: &mut LogicalPlan, expr: &mut Expr) -> Result<()> {
        plan::replace_in([expr], |node| {
            let Expr::Case(case) = node else { return Ok(None) };
            let conditions = || case.when_then_expr.iter().map(|(condition, _)| condition);
            if conditions().any(|it| has_deferred(it) || it.is_volatile()) {
                return Ok(None);
            }
            let numbered = conditions().cloned().zip((1_i32..).map(|it| lit(it).into()));
            let arm = Expr::Case(Case::new(None, numbered.collect(), Some(lit(0_i32).into())));
            let mut case = case.clone();
            let results = case.when_then_expr.iter_mut().map(|(_, result)| result);
            let otherwise = case.else_expr.iter_mut().map(|result| (0, result));
            for (number, result) in (1_i32..).zip(results).chain(otherwise) {
                let taken = || arm.clone().eq(lit(number));
                plan::replace_in([result.as_mut()], |it| self.attach_where(plan, it, &taken))?;
            }
            Ok(Some(Expr::Case(case)))
        })
    }

    /// Joins `node`, if it is a subquery that may fail or that runs once for each outer value.
    /// It sees NULLs for the rows that have not `taken` its arm.
    fn attach_where(
        &mut self,
        plan: &mut LogicalPlan,
        node: &Expr,
        taken: &dyn Fn() -> Expr,
    ) -> Result<Option<Expr>> {
        let Some((Work::Subquery { plan: inner, kind, .. }, args)) =
            Deferred::of(node).map(|(call, args)| (&call.work, args))
        else {
            return Ok(None);
        };
        let is_exposed = |expr: &Expr| expr.contains_outer() && guard::may_fail(expr);
        let is_joined =
            inner.schema().columns().iter().any(|column| plan.schema().has_column(column));
        if is_joined || matches!(kind, Subquery::Any) {
            return Ok(None);
        }
        let may_fail = inner.exists(|it| Ok(it.expressions().iter().any(is_exposed)))?
            || (refers_to(inner, plan) && fails_before_join(inner));
        if !may_fail && self.graft(plan, inner, JoinType::Left)?.is_some() {
            return Ok(None);
        }
        let read = outer_references(inner).into_iter().map(|(column, _)| column);
        let read = read.filter(|column| plan.schema().has_column(column)).collect_vec();
        let masks = self.new_names(read);
        let masked = masks.iter().map(|(column, name)| {
            Ok(plan::named(when(taken(), column.clone().into()).end()?, name))
        });
        *plan = plan::extend(plan.clone(), masked.collect::<Result<_>>()?)?;
        let inner = inner.clone().transform_up(|node| {
            node.map_expressions(|expr| {
                expr.transform_up(|it| {
                    Ok(match &it {
                        Expr::OuterReferenceColumn(field, column)
                            if let Some(name) = new_name(&masks, column) =>
                        {
                            Transformed::yes(as_outer(name, field.data_type().clone()))
                        }
                        _ => Transformed::no(it),
                    })
                })
            })
        })?;

        let Subquery::Value(value) = kind else {
            return self.attach(plan, &inner.data, kind, &args[0], JoinType::Left).map(Some);
        };
        // The same subquery may stand under another guard too.
        let names = self.new_names(inner.data.schema().columns());
        let renamed = names.iter().map(|(column, name)| plan::named(column.clone().into(), name));
        let inner = plan::project(inner.data, renamed.collect())?;
        let value = plan::replace(value.clone(), |it| {
            Ok(it.try_as_col().and_then(|column| new_name(&names, column)).map(Expr::Column))
        })?;
        self.attach(plan, &inner, &Subquery::Value(value), &args[0], JoinType::Left).map(Some)
    }

    fn new_names(&mut self, columns: Vec<Column>) -> Vec<(Column, Column)> {
        columns.into_iter().map(|column| (column, self.fresh_column("guarded"))).collect()
    }
}

fn new_name(names: &[(Column, Column)], column: &Column) -> Option<Column> {
    names.iter().find(|(old, _)| old == column).map(|(_, new)| new.clone())
}
