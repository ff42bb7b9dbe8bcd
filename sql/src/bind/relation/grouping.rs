//! Aggregation, by one grouping set or several.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use itertools::Itertools;

use super::group_keys::Groups;
use super::values::constant_rows;
use crate::bind::binder::Binder;
use crate::bind::expression::choose;
use crate::bind::plan;
use crate::bind::subquery::Deferred;
use crate::functions::aggregate::any_value;
use crate::types::Type;
use crate::{Error, Result, Typed};

impl Binder<'_> {
    /// Aggregates `input`, and restates `exprs` over the groups. A key that is a plain column keeps
    /// its name, so that subqueries can go on referring to it.
    pub(super) fn group(
        &mut self,
        input: LogicalPlan,
        mut groups: Groups,
        exprs: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let set = self.fresh_column("grouping_set");
        let names = groups.keys.iter().map(|key| match &key.expr {
            Expr::Column(column) => column.clone(),
            _ => self.fresh_column("key"),
        });
        let names = names.collect_vec();
        let (mut calls, results) = self.over_groups(exprs, &groups, &names, &set)?;

        let keys = groups.keys.iter_mut().map(|key| &mut key.expr);
        let mut plan = self.lower(input, keys.chain(&mut calls))?;
        let (mut keys, mut outputs) =
            (Vec::new(), results.iter().cloned().map(Expr::from).collect_vec());
        if groups.sets.len() > 1 {
            plan = self.repeat_for_sets(plan, &mut groups, &mut calls, &set)?;
            keys.push(set.clone().into());
            outputs.push(set.into());
        }
        plan = self.compute(plan, groups.keys.iter_mut().map(|key| &mut key.expr))?;
        let mut calls =
            calls.into_iter().zip(&results).map(|(call, it)| plan::named(call, it)).collect_vec();
        for (value, name) in groups.keys.into_iter().zip(&names) {
            let key = self.key(value.clone())?;
            let mut shown = value.expr.clone();
            // Values that are equal but not alike, as 1.0 and 1.00 are, show one of their forms.
            if key != value.expr {
                let column = self.fresh_column("shown");
                calls.push(plan::named(any_value(value).expr, &column));
                shown = column.into();
            }
            outputs.push(if shown.try_as_col() == Some(name) {
                shown
            } else {
                plan::named(shown, name)
            });
            keys.push(key);
        }
        plan = self.compute(plan, &mut keys)?;
        plan::project(plan::aggregate(plan, keys, calls)?, outputs)
    }

    /// Replaces keys and aggregate calls by columns. Returns the calls, and their columns.
    fn over_groups(
        &mut self,
        exprs: Vec<&mut Expr>,
        groups: &Groups,
        names: &[Column],
        set: &Column,
    ) -> Result<(Vec<Expr>, Vec<Column>)> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        plan::replace_in(exprs, |node| {
            Ok(Some(match node {
                Expr::Literal(..) => return Ok(None),
                _ if let Some(key) = groups.position(node) => names[key].clone().into(),
                Expr::AggregateFunction(call) => {
                    let index = calls.iter().position(|it| it == node).unwrap_or_else(|| {
                        calls.push(node.clone());
                        results.push(self.fresh_column(call.func.name()));
                        calls.len() - 1
                    });
                    results[index].clone().into()
                }
                _ if let Some(args) = Deferred::as_grouping(node) => {
                    groups.mask(&set.clone().into(), &args)?
                }
                Expr::Column(column) if !self.scope.has_lifted(column) => {
                    self.merged_from_keys(column, groups, names)?
                }
                _ => return Ok(None),
            }))
        })?;
        Ok((calls, results))
    }

    /// A column that is no key itself is still grouped if `USING` has merged it from keys.
    fn merged_from_keys(&self, column: &Column, groups: &Groups, names: &[Column]) -> Result<Expr> {
        let definition = self.merged.get(column).ok_or_else(|| self.ungrouped(column))?;
        let restated =
            plan::replace(definition.clone(), |node| match (groups.position(node), node) {
                (Some(key), _) => Ok(Some(names[key].clone().into())),
                (_, Expr::Column(part)) => self.merged_from_keys(part, groups, names).map(Some),
                _ => Ok(None),
            });
        restated.map_err(|_| self.ungrouped(column))
    }

    fn ungrouped(&self, column: &Column) -> Error {
        let mention = self.mentions.get(column);
        let name = mention.map_or(&column.name, |(name, _)| name);
        let error = error!(
            GroupingError,
            "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
        );
        mention.map_or(error.clone(), |(_, at)| error.at(*at))
    }

    /// Repeats each row for each grouping set, with the keys that the set lacks made NULL.
    fn repeat_for_sets(
        &mut self,
        input: LogicalPlan,
        groups: &mut Groups,
        calls: &mut [Expr],
        set: &Column,
    ) -> Result<LogicalPlan> {
        let numbers = (0_i32..).take(groups.sets.len()).map(|number| vec![lit(number)]).collect();
        let sets = constant_rows(&[(set.clone(), Type::Int4)], numbers)?;
        let set = Expr::from(set.clone());
        let input = self.compute(input, groups.keys.iter_mut().map(|key| &mut key.expr))?;
        for index in 0..groups.keys.len() {
            let key = groups.keys[index].clone();
            groups.keys[index] =
                choose(vec![(groups.lacks(&set, index), Typed::null(key.ty.clone())?)], key);
        }
        let totals = (0_i32..).zip(&groups.sets).filter(|(_, keys)| keys.is_empty());
        let totals = totals.map(|(number, _)| lit(number)).collect_vec();
        if totals.is_empty() {
            return plan::join(sets, input, JoinType::Inner, Vec::new());
        }
        // An empty set gives a row even for no input: a padding row, which no aggregate counts.
        let mut real = lit(true);
        let input = self.compute(input, [&mut real])?;
        let real = real.is_not_null();
        for call in calls {
            *call = plan::without_padding(std::mem::take(call), &real)?;
        }
        let repeated = plan::join(sets, input, JoinType::Left, Vec::new())?;
        plan::filter(repeated, vec![real.or(set.in_list(totals, false))])
    }
}
