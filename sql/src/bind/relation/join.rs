//! `JOIN`.

use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, lit};
use itertools::Itertools;

use super::from::Item;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::bind::scope::{Clause, Field, Namespace, Range, field_named};
use crate::bind::subquery::{Deferred, has_deferred, refers_to};
use crate::syntax::ast::{self, ExprKind, JoinCondition, JoinKind, Source};
use crate::{Error, Result, Typed};

impl Binder<'_> {
    pub(super) fn join(&mut self, join: &ast::Join, lateral: &Namespace) -> Result<Item> {
        let mut left = self.item(&join.left, lateral)?;
        let mut visible = lateral.clone();
        visible.extend(left.names.clone());
        self.charge(visible.fields.len())?;
        let mut kind = join.kind;
        let mut right = match (&join.right.source, &join.condition) {
            // Functions can pad their own empty results, which is far quicker than a join per row.
            (Source::Functions { calls, ordinality }, JoinCondition::On(on))
                if kind == JoinKind::Left && matches!(on.kind, ExprKind::Bool(true)) =>
            {
                kind = JoinKind::Inner;
                let padded =
                    self.functions(calls, *ordinality, join.right.alias.as_ref(), &visible, true);
                padded.map_err(|error| error.at(join.right.at))?
            }
            _ => self.item(&join.right, &visible)?,
        };
        if matches!(kind, JoinKind::Right | JoinKind::Full) {
            left = self.marked_present(left)?;
        }
        if matches!(kind, JoinKind::Left | JoinKind::Full) {
            right = self.marked_present(right)?;
        }
        let mut names = left.names.clone();
        names.append(right.names.clone())?;
        let (shared, alias) = match &join.condition {
            JoinCondition::Cross | JoinCondition::On(_) => (Vec::new(), None),
            JoinCondition::Using { columns, alias } => (columns.clone(), alias.as_ref()),
            JoinCondition::Natural => {
                let in_right =
                    |name: &&String| right.names.fields.iter().any(|it| it.name == **name);
                (
                    left.names.fields.iter().map(|it| &it.name).filter(in_right).cloned().collect(),
                    None,
                )
            }
        };
        let (mut merged, mut conditions) = self.using(&shared, &left.names, &right.names, kind)?;
        if let JoinCondition::On(on) = &join.condition {
            let clause = Clause::plain("JOIN conditions");
            conditions
                .push(self.within(names.clone(), |binder| binder.clause_condition(on, clause))?);
        }
        let plan = self.join_plans(left.plan, right.plan, kind, plan::all_of(conditions))?;
        let definitions = merged.iter().map(|field| field.value.expr.clone()).collect_vec();
        let plan = self.compute(plan, merged.iter_mut().map(|field| &mut field.value.expr))?;
        let computed = merged.iter().zip(definitions).filter(|(it, was)| it.value.expr != *was);
        self.merged.extend(
            computed.filter_map(|(it, was)| Some((it.value.expr.try_as_col()?.clone(), was))),
        );
        let ranges = alias.map(|alias| Range::new(vec![alias.clone()], merged.clone()));
        names.append(Namespace { ranges: Vec::from_iter(ranges), fields: Vec::new() })?;
        names.fields.retain(|field| !shared.contains(&field.name));
        names.fields.splice(..0, merged);
        Ok(Item { plan, names, order: Vec::new() })
    }

    /// Marks the rows of a side that the join may pad. The optimiser drops a mark that nothing reads.
    fn marked_present(&mut self, mut side: Item) -> Result<Item> {
        let mut mark = lit(true);
        side.plan = self.compute(side.plan, [&mut mark])?;
        for range in &mut side.names.ranges {
            range.presence.get_or_insert_with(|| Field::new("*", Typed::boolean(mark.clone())));
        }
        Ok(side)
    }

    /// The column that stands for each pair with a shared name, and the pair's equality.
    fn using(
        &mut self,
        shared: &[String],
        left: &Namespace,
        right: &Namespace,
        kind: JoinKind,
    ) -> Result<(Vec<Field>, Vec<Expr>)> {
        if let Some(name) = shared.iter().duplicates().next() {
            bail!(DuplicateColumn, "column name \"{name}\" appears more than once in USING clause");
        }
        let merge = |name: &String| {
            let find = |names: &Namespace, side: &str| match field_named(&names.fields, name)? {
                Some(field) => Ok::<_, Error>(field.value.clone()),
                None => bail!(
                    UndefinedColumn,
                    "column \"{name}\" specified in USING clause does not exist in {side} table"
                ),
            };
            let (left, right) = (find(left, "left")?, find(right, "right")?);
            let mut pair = self.unify(vec![left.clone(), right.clone()], "JOIN/USING")?;
            let value = match kind {
                JoinKind::Inner | JoinKind::Left => pair.remove(0),
                JoinKind::Right => pair.remove(1),
                JoinKind::Full => self.coalesce(pair)?,
            };
            Ok((Field::new(name, value), self.compare(left, Operator::Eq, right)?))
        };
        shared.iter().map(merge).collect()
    }

    pub(super) fn join_plans(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinKind,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        let kind = match kind {
            JoinKind::Left => JoinType::Left,
            JoinKind::Right => JoinType::Right,
            JoinKind::Full => JoinType::Full,
            JoinKind::Inner => {
                let pairs = self.join_laterally(left, right, JoinType::Inner, Vec::new())?;
                return self.restrict(pairs, condition);
            }
        };
        if kind != JoinType::Left && refers_to(&right, &left) {
            bail!(
                InvalidColumnReference,
                "the right side of a RIGHT or FULL join cannot refer to its left side"
            );
        }
        // An outer join cannot filter afterwards, so each subquery goes to the side that it reads.
        let mut conditions = split_conjunction_owned(condition);
        plan::replace_in(&mut conditions, |node| {
            let reads_only = |side: &LogicalPlan| {
                node.column_refs().iter().all(|it| side.schema().has_column(it))
            };
            let side = match Deferred::of(node) {
                Some(_) if reads_only(&left) => &mut left,
                Some(_) if reads_only(&right) => &mut right,
                _ => return Ok(None),
            };
            let mut value = node.clone();
            *side = self.lower(side.clone(), [&mut value])?;
            Ok(Some(value))
        })?;
        let (nested, conditions): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_deferred);
        if !nested.is_empty() {
            return match kind {
                JoinType::Left => self.left_join_on_subqueries(left, right, nested, conditions),
                JoinType::Right => self.left_join_on_subqueries(right, left, nested, conditions),
                _ => Err(Error::unsupported("a subquery that reads both sides of a FULL join")),
            };
        }
        self.join_laterally(left, right, kind, conditions)
    }
}
