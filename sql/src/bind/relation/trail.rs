//! `SEARCH` and `CYCLE`: columns that record how a recursive query came to each row.

use std::borrow::Cow;

use datafusion::logical_expr::{Operator, lit};
use itertools::Itertools;

use super::Output;
use crate::bind::binder::Binder;
use crate::bind::expression::choose;
use crate::bind::plan;
use crate::bind::scope::Field;
use crate::functions::array;
use crate::syntax::ast::{self, ExprKind, QueryBody, Source};
use crate::types::Type;
use crate::{Error, Result, Typed};

/// The clauses of one query. It adds no column if there are none.
pub(super) struct Trail<'q> {
    table: &'q str,
    /// The clause, and the indexes of the columns that it names.
    search: Option<(&'q ast::Search, Vec<usize>)>,
    cycle: Option<Cycle<'q>>,
}

struct Cycle<'q> {
    clause: &'q ast::Cycle,
    columns: Vec<usize>,
    marked: Typed,
    unmarked: Typed,
}

impl<'q> Trail<'q> {
    pub(super) fn of(
        binder: &mut Binder<'_>,
        item: &'q ast::CommonTable,
        fields: &[Field],
    ) -> Result<Self> {
        let mut trail = Self { table: &item.alias.name, search: None, cycle: None };
        if let Some(search) = &item.search {
            trail.search = Some((search, positions(&search.columns, fields, "search")?));
        }
        if let Some(clause) = &item.cycle {
            let columns = positions(&clause.columns, fields, "cycle")?;
            let marks = binder.exprs(&clause.marks)?;
            let mut marks = binder.unify(marks, "CYCLE")?;
            let (marked, unmarked) = (marks.remove(0), marks.remove(0));
            trail.cycle = Some(Cycle { clause, columns, marked, unmarked });
        }
        let names = fields.iter().map(|field| &field.name).unique().chain(trail.names());
        if let Some(name) = names.duplicates().next() {
            bail!(SyntaxError, "column name \"{name}\" of SEARCH or CYCLE is already in use");
        }
        Ok(trail)
    }

    fn names(&self) -> impl Iterator<Item = &'q String> + use<'q> {
        let cycle = self.cycle.as_ref().map(|it| [&it.clause.mark, &it.clause.path]);
        self.search
            .as_ref()
            .map(|(it, _)| &it.sequence)
            .into_iter()
            .chain(cycle.into_iter().flatten())
    }

    fn named(&self, values: Vec<Typed>) -> impl Iterator<Item = Field> {
        self.names().zip(values).map(|(name, value)| Field::new(name, value))
    }

    /// The columns to add to a row of the first round.
    pub(super) fn start(&self, fields: &[Field]) -> Result<Vec<Field>> {
        let list_of = |row: Typed| array::construct(vec![row.clone()], &row.ty);
        let mut values = Vec::new();
        if let Some((search, columns)) = &self.search {
            values.push(match search.depth_first {
                true => list_of(row(None, fields, columns)?)?,
                false => row(Some(Typed::new(lit(0_i64), Type::Int8)), fields, columns)?,
            });
        }
        if let Some(cycle) = &self.cycle {
            values.extend([cycle.unmarked.clone(), list_of(row(None, fields, &cycle.columns)?)?]);
        }
        Ok(self.named(values).collect())
    }

    /// The recursive term, which also selects the added columns of the row that it continues.
    pub(super) fn carried_through<'s>(&self, step: &'s ast::Query) -> Result<Cow<'s, ast::Query>> {
        if self.names().next().is_none() {
            return Ok(Cow::Borrowed(step));
        }
        let mut step = step.clone();
        let QueryBody::Select(select) = &mut step.body else {
            bail!(
                SyntaxError,
                "with a SEARCH or CYCLE clause, the right side of the UNION must be a SELECT"
            );
        };
        let (range, at) =
            select.from.iter().find_map(|it| self.reference_in(it)).ok_or_else(|| {
                Error::unsupported(
                    "with a SEARCH or CYCLE clause, a recursive reference within a subquery",
                )
            })?;
        let column =
            |name: &String| (ExprKind::Name(vec![range.clone(), name.clone()]).at(at), None);
        select.items.extend(self.names().map(column));
        Ok(Cow::Owned(step))
    }

    /// The name under which `item` reads the recursive table, and where.
    fn reference_in(&self, item: &ast::FromItem) -> Option<(String, usize)> {
        match &item.source {
            Source::Table(table) if table.name == [self.table] => {
                Some((item.alias.as_ref().map_or(self.table, |it| &it.name).into(), item.at))
            }
            Source::Join(join) => {
                self.reference_in(&join.left).or_else(|| self.reference_in(&join.right))
            }
            _ => None,
        }
    }

    /// Adds the columns to a later round, given those of the rows `before`. A cycle is not followed.
    pub(super) fn extend(
        &self,
        binder: &mut Binder<'_>,
        mut step: Output,
        before: Vec<Field>,
    ) -> Result<Output> {
        let mut before = before.into_iter().map(|field| field.value);
        let mut values = Vec::new();
        if let Some((search, columns)) = &self.search
            && let Some(sequence) = before.next()
        {
            values.push(if search.depth_first {
                binder.invoke("array_append", vec![sequence, row(None, &step.fields, columns)?])?
            } else {
                let depth = Typed::new(array::field(sequence, 0)?.expr + lit(1_i64), Type::Int8);
                row(Some(depth), &step.fields, columns)?
            });
        }
        if let Some((cycle, (mark, path))) = self.cycle.as_ref().zip(before.collect_tuple()) {
            let goes_on = binder.compare(mark, Operator::NotEq, cycle.marked.clone())?;
            step.plan = plan::filter(step.plan, vec![goes_on])?;
            let here = vec![path, row(None, &step.fields, &cycle.columns)?];
            let was_here = binder.invoke("array_position", here.clone())?.expr.is_not_null();
            values.push(choose(vec![(was_here, cycle.marked.clone())], cycle.unmarked.clone()));
            values.push(binder.invoke("array_append", here)?);
        }
        step.fields.extend(self.named(values));
        Ok(step)
    }
}

fn positions(names: &[String], fields: &[Field], clause: &str) -> Result<Vec<usize>> {
    if let Some(name) = names.iter().duplicates().next() {
        bail!(DuplicateColumn, "{clause} column \"{name}\" specified more than once");
    }
    let position = |name: &String| {
        let missing =
            || error!(SyntaxError, "{clause} column \"{name}\" not in WITH query column list");
        fields.iter().position(|field| field.name == *name).ok_or_else(missing)
    };
    names.iter().map(position).collect()
}

/// A row of some of the `fields`, after their depth in a search by breadth.
fn row(depth: Option<Typed>, fields: &[Field], columns: &[usize]) -> Result<Typed> {
    let values = columns.iter().map(|&it| (fields[it].name.clone(), fields[it].value.clone()));
    array::row(depth.map(|depth| ("*DEPTH*".into(), depth)).into_iter().chain(values).collect())
}
