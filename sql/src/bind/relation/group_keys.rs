//! The keys and grouping sets that `GROUP BY` lists.

use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::targets::{Targets, is_same, result_column};
use crate::bind::binder::Binder;
use crate::bind::expression::choose;
use crate::bind::plan::contains;
use crate::bind::scope::{Clause, field_named};
use crate::bind::subquery::Deferred;
use crate::syntax::ast::{self, ExprKind, Grouping};
use crate::types::Type;
use crate::{Result, Typed};

/// PostgreSQL's own limit.
const MAX_SETS: usize = 4096;

/// Each grouping set, as indexes of keys.
type Sets = Vec<Vec<usize>>;

pub(super) struct Groups {
    pub(super) keys: Vec<Typed>,
    pub(super) sets: Sets,
    /// Each key as the query has it, and the target that shows it.
    written: Vec<(Typed, Option<usize>)>,
    /// Known before `sets` is.
    has_several_sets: bool,
}

impl Groups {
    pub(super) fn by(keys: Vec<Typed>) -> Self {
        let keys = keys.into_iter().unique_by(|key| key.expr.clone()).collect_vec();
        Self {
            sets: vec![(0..keys.len()).collect()],
            keys,
            written: Vec::new(),
            has_several_sets: false,
        }
    }

    pub(super) fn position(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|key| key.expr == *expr)
    }

    /// Whether the set that `set` numbers lacks a key.
    pub(super) fn lacks(&self, set: &Expr, key: usize) -> Expr {
        let lacking = (0_i32..).zip(&self.sets).filter(|(_, keys)| !keys.contains(&key));
        match lacking.map(|(number, _)| lit(number)).collect_vec() {
            none if none.is_empty() => lit(false),
            numbers => set.clone().in_list(numbers, false),
        }
    }

    /// `GROUPING(args)`
    pub(super) fn mask(&self, set: &Expr, args: &[Typed]) -> Result<Expr> {
        let key_of = |arg: &Typed| {
            self.written.iter().position(|(key, _)| is_same(key, arg)).or(self.position(&arg.expr))
        };
        let keys: Vec<_> = args.iter().map(key_of).collect::<Option<_>>().ok_or_else(|| {
            error!(
                GroupingError,
                "arguments to GROUPING must be grouping expressions of the associated query level"
            )
        })?;
        let mask = |set: &[usize]| {
            let bits = keys.iter().fold(0, |bits, key| bits << 1 | i32::from(!set.contains(key)));
            Typed::new(lit(bits), Type::Int4)
        };
        let arms = (0_i32..).zip(&self.sets).skip(1);
        let arms = arms.map(|(number, keys)| (set.clone().eq(lit(number)), mask(keys)));
        Ok(choose(arms.collect(), mask(&self.sets[0])).expr)
    }
}

impl Binder<'_> {
    pub(super) fn groups(&mut self, select: &ast::Select, targets: &mut Targets) -> Result<Groups> {
        let has_several_sets = select.group_by.iter().any(|it| !matches!(it, Grouping::Keys(_)));
        let mut groups = Groups { has_several_sets, ..Groups::by(Vec::new()) };
        let clause = Clause { sets: true, ..Clause::plain("GROUP BY") };
        for element in &select.group_by {
            let sets =
                self.in_clause(clause, |binder| binder.sets(element, targets, &mut groups))?;
            limit_sets(groups.sets.len() * sets.len())?;
            let pairs = groups.sets.iter().cartesian_product(&sets);
            groups.sets = pairs.map(|(one, other)| [&one[..], other].concat()).collect();
        }
        if has_several_sets {
            self.tell_keys_apart(&mut groups, targets);
        }
        if select.distinct_groups {
            let normal = |set: Vec<usize>| set.into_iter().sorted().dedup().collect_vec();
            groups.sets = groups.sets.into_iter().map(normal).unique().collect();
        }
        Ok(groups)
    }

    fn sets(&mut self, element: &Grouping, targets: &Targets, groups: &mut Groups) -> Result<Sets> {
        let mut keys = |exprs: &Vec<ast::Expr>| -> Result<Vec<usize>> {
            exprs.iter().map(|expr| self.group_key(expr, targets, groups)).collect()
        };
        Ok(match element {
            Grouping::Keys(exprs) => vec![keys(exprs)?],
            Grouping::Rollup(units) => {
                let units: Sets = units.iter().map(keys).try_collect()?;
                limit_sets(units.len())?;
                (0..=units.len()).rev().map(|length| units[..length].concat()).collect()
            }
            Grouping::Cube(units) => {
                let units: Sets = units.iter().map(keys).try_collect()?;
                limit_sets(1 << units.len().min(31))?;
                units.into_iter().powerset().map(|chosen| chosen.concat()).collect()
            }
            Grouping::Sets(elements) => {
                let mut sets = Sets::new();
                for element in elements {
                    sets.extend(self.sets(element, targets, groups)?);
                    limit_sets(sets.len())?;
                }
                sets
            }
        })
    }

    /// The index of a key. Here an input column comes before a result column.
    fn group_key(
        &mut self,
        expr: &ast::Expr,
        targets: &Targets,
        groups: &mut Groups,
    ) -> Result<usize> {
        let is_input = matches!(&expr.kind, ExprKind::Name(parts)
            if !matches!(field_named(&self.scope.names.fields, &parts[0]), Ok(None)));
        let named = if is_input { None } else { result_column(expr, targets.shown(), "GROUP BY")? };
        let key = named.map_or_else(|| self.expr(expr), |it| Ok(targets.value(it)))?;
        let target = named.or_else(|| targets.position(&key));
        let key = target.map_or(key, |it| targets.value(it));
        if contains(&key.expr, |node| {
            matches!(node, Expr::AggregateFunction(_)) || Deferred::as_grouping(node).is_some()
        }) {
            return Err(error!(GroupingError, "aggregate functions are not allowed in GROUP BY")
                .at(expr.at));
        }
        if contains(&key.expr, |node| matches!(node, Expr::WindowFunction(_))) {
            return Err(
                error!(WindowingError, "window functions are not allowed in GROUP BY").at(expr.at)
            );
        }
        let key = self.settle(key)?;
        let known = match groups.has_several_sets {
            true => {
                groups.written.iter().position(|(it, shown)| *shown == target && is_same(it, &key))
            }
            false => groups.position(&key.expr),
        };
        Ok(known.unwrap_or_else(|| {
            groups.written.push((key.clone(), target));
            groups.keys.push(key);
            groups.keys.len() - 1
        }))
    }

    /// A target shows NULL in the sets that lack its key, even where it equals a constant, or another
    /// key as `a::varchar` equals `a`. So each such key becomes a column of its own.
    fn tell_keys_apart(&mut self, groups: &mut Groups, targets: &mut Targets) {
        let inputs = self.scope.names.ranges.iter().flat_map(|range| &range.fields);
        let is_cast = |key: &Typed| {
            inputs.clone().any(|it| it.value.expr == key.expr && it.value.ty != key.ty)
        };
        // Of equal keys, this is the one that the query's other expressions read.
        let plain = |expr: &Expr| {
            let equal = groups.written.iter().enumerate().filter(|(_, (it, _))| it.expr == *expr);
            equal
                .min_by_key(|(_, (it, shown))| (is_cast(it), shown.unwrap_or(usize::MAX)))
                .map(|it| it.0)
        };
        let apart = groups.written.iter().enumerate().filter(|(index, (key, _))| {
            key.as_constant().is_some() || plain(&key.expr) != Some(*index)
        });
        for (index, (key, target)) in apart.collect_vec() {
            groups.keys[index] = self.precomputed(key.clone());
            if let Some(target) = *target {
                targets.fields[target].value = groups.keys[index].clone();
            }
        }
    }
}

fn limit_sets(count: usize) -> Result<()> {
    if count > MAX_SETS {
        bail!(StatementTooComplex, "too many grouping sets present (maximum {MAX_SETS})");
    }
    Ok(())
}
