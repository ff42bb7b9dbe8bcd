//! `UNION`, `INTERSECT` and `EXCEPT`.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::Output;
use super::group_keys::Groups;
use crate::bind::binder::Binder;
use crate::bind::expression::choose;
use crate::bind::plan;
use crate::bind::scope::Field;
use crate::functions::aggregate::count_rows;
use crate::syntax::ast::SetOperator;
use crate::types::Type;
use crate::{Result, Typed};

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        mut operands: Vec<Output>,
    ) -> Result<Output> {
        let fields = self.match_columns(&mut operands, operator.name())?;
        let side = self.fresh_column("side");
        let sides = (0_i64..).take(operands.len()).map(lit).collect_vec();
        let inputs = operands.into_iter().zip(&sides).map(|(operand, number)| {
            let columns = operand.fields.into_iter().zip(&fields);
            let columns = columns.filter_map(|(own, it)| {
                Some(plan::named(own.value.expr, it.value.expr.try_as_col()?))
            });
            plan::project(
                operand.plan,
                columns.chain([plan::named(number.clone(), &side)]).collect(),
            )
        });
        let rows = plan::union(inputs.try_collect()?)?;
        let groups = Groups::by(fields.iter().map(|field| field.value.clone()).collect());
        let plan = match (operator, all) {
            (SetOperator::Union, true) => rows,
            (SetOperator::Union, false) if fields.is_empty() => plan::limit(rows, None, Some(1)),
            (SetOperator::Union, false) => self.group(rows, groups, Vec::new())?,
            _ => self.by_counts(rows, groups, (operator, all), &side, sides)?,
        };
        Ok(Output::unordered(plan, fields))
    }

    /// Converts each column of the operands to one type, and returns the result's columns.
    fn match_columns(&mut self, operands: &mut [Output], name: &str) -> Result<Vec<Field>> {
        let Ok(width) = operands.iter().map(|operand| operand.fields.len()).all_equal_value()
        else {
            bail!(SyntaxError, "each {name} query must have the same number of columns");
        };
        let mut fields = Vec::new();
        for index in 0..width {
            let values = operands.iter().map(|operand| operand.fields[index].value.clone());
            let values = self.unify(values.collect(), name)?;
            let name = operands[0].fields[index].name.clone();
            let value = Typed { expr: self.fresh_column(&name).into(), ..values[0].clone() };
            fields.push(Field::new(name, value));
            operands
                .iter_mut()
                .zip(values)
                .for_each(|(operand, value)| operand.fields[index].value = value);
        }
        Ok(fields)
    }

    /// Counts how often each side has each row, and gives it as often as the operator says.
    fn by_counts(
        &mut self,
        rows: LogicalPlan,
        groups: Groups,
        (operator, all): (SetOperator, bool),
        side: &Column,
        sides: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let count =
            |number| plan::filtered(count_rows().expr, &Expr::from(side.clone()).eq(number));
        let mut counts: Vec<_> = sides.into_iter().map(count).try_collect()?;
        let mut plan = self.group(rows, groups, counts.iter_mut().collect())?;
        let mut copies = counts.remove(0);
        let bigint = |expr| Typed::new(expr, Type::Int8);
        for count in counts {
            copies = match (operator, all) {
                (SetOperator::Except, true) => copies - count,
                (SetOperator::Except, false) => {
                    choose(vec![(count.gt(lit(0_i64)), bigint(lit(0_i64)))], bigint(copies)).expr
                }
                _ => {
                    choose(vec![(count.clone().lt(copies.clone()), bigint(count))], bigint(copies))
                        .expr
                }
            };
            plan = self.compute(plan, [&mut copies])?;
        }
        if !all {
            return plan::filter(plan, vec![copies.gt(lit(0_i64))]);
        }
        let mut repeats =
            self.invoke("generate_series", vec![bigint(lit(1_i64)), bigint(copies)])?;
        self.lower(plan, [&mut repeats.expr])
    }
}
