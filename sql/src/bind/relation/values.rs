//! `VALUES`.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan, Values, lit};
use itertools::Itertools;

use super::Output;
use crate::bind::binder::Binder;
use crate::bind::expression::{choose, fold};
use crate::bind::plan;
use crate::bind::scope::{Clause, Field};
use crate::functions::array;
use crate::syntax::ast;
use crate::types::Type;
use crate::{Result, Typed};

pub(super) fn constant_rows(
    columns: &[(Column, Type)],
    values: Vec<Vec<Expr>>,
) -> Result<LogicalPlan> {
    let fields = columns.iter().map(|(column, ty)| (None, Arc::new(ty.field(&column.name))));
    let schema = DFSchema::new_with_metadata(fields.collect(), Default::default())?.into();
    Ok(LogicalPlan::Values(Values { schema, values }))
}

impl Binder<'_> {
    pub(super) fn values(&mut self, written: &[Vec<ast::Expr>]) -> Result<Output> {
        let mut columns = vec![Vec::new(); written[0].len()];
        for row in written {
            if row.len() != columns.len() {
                return Err(
                    error!(SyntaxError, "VALUES lists must all be the same length").at(row[0].at)
                );
            }
            let row = self.in_clause(Clause::plain("VALUES"), |binder| binder.exprs(row))?;
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        let columns = columns.into_iter().zip(&written[0]).map(|(column, first)| {
            self.unify(column, "VALUES").map_err(|error| error.at(first.at))
        });
        let columns = columns.try_collect()?;
        self.typed_values(columns)
    }

    /// Rows from columns whose values each have one type.
    pub(super) fn typed_values(&mut self, columns: Vec<Vec<Typed>>) -> Result<Output> {
        let (mut fields, mut names) = (Vec::new(), Vec::new());
        let mut rows = vec![Vec::new(); columns[0].len()];
        for (number, column) in (1..).zip(columns) {
            let name = self.fresh_column("column");
            let value = Typed { expr: name.clone().into(), ..column[0].clone() };
            names.push((name, value.ty.clone()));
            fields.push(Field::new(format!("column{number}"), value));
            rows.iter_mut().zip(column).for_each(|(row, value)| row.push(value.expr));
        }
        if rows.iter().flatten().all(|value| value.as_literal().is_some()) {
            return Ok(Output::unordered(constant_rows(&names, rows)?, fields));
        }
        if rows.len() > 1 && rows.iter().flatten().any(Expr::contains_outer) {
            return self.rows_by_position(rows, &names, fields);
        }
        // Each row becomes a query of its own, and a number keeps them in order.
        let position = self.fresh_column("position");
        let queries = (0_i64..).zip(rows).map(|(number, mut row)| {
            let input = self.lower(plan::one_row(), &mut row)?;
            let row =
                row.into_iter().zip(&names).map(|(value, (name, _))| plan::named(value, name));
            plan::project(input, row.chain([plan::named(lit(number), &position)]).collect())
        });
        let plan = plan::union(queries.try_collect()?)?;
        Ok(Output { plan, fields, order: vec![Expr::from(position).sort(true, false)] })
    }

    /// Rows that read an outer one. Each picks its values by its position in a list, which can be
    /// unnested for all outer rows at once.
    fn rows_by_position(
        &mut self,
        rows: Vec<Vec<Expr>>,
        names: &[(Column, Type)],
        fields: Vec<Field>,
    ) -> Result<Output> {
        let numbers = (0_i32..).take(rows.len()).map(|it| Typed::new(lit(it), Type::Int4));
        let list = fold(array::construct(numbers.collect(), &Type::Int4)?);
        let (plan, mut positions) = self.unnest(plan::one_row(), vec![list.expr], false)?;
        let position = positions.remove(0);
        let picked = names.iter().enumerate().map(|(index, (name, ty))| {
            let arms = (0_i32..).zip(&rows).map(|(number, row)| {
                (position.clone().eq(lit(number)), Typed::new(row[index].clone(), ty.clone()))
            });
            Ok(plan::named(choose(arms.collect(), Typed::null(ty.clone())?).expr, name))
        });
        let mut picked = picked.collect::<Result<Vec<_>>>()?;
        let plan = self.lower(plan, &mut picked)?;
        Ok(Output {
            plan: plan::extend(plan, picked)?,
            fields,
            order: vec![position.sort(true, false)],
        })
    }
}
