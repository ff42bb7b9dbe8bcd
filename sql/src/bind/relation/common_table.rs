//! `WITH`.

use itertools::Itertools;

use super::Output;
use crate::Result;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::bind::scope::Field;
use crate::syntax::ast;

/// A name that `WITH` has defined.
pub(in crate::bind) struct CommonTable {
    name: String,
    pub(super) state: State,
}

pub(super) enum State {
    /// In a recursive query, outside its recursive term.
    Undefined,
    /// In the recursive term, where it means the rows of the last round.
    Working {
        rows: Output,
        /// How many of its last columns `*` leaves out, since `SEARCH` or `CYCLE` added them.
        hidden: usize,
        read: bool,
    },
    Defined(Output),
}

impl Binder<'_> {
    pub(super) fn with_common_tables(
        &mut self,
        with: Option<&ast::With>,
        bind: impl FnOnce(&mut Self) -> Result<Output>,
    ) -> Result<Output> {
        let Some(with) = with else { return bind(self) };
        if let Some(twice) =
            with.items.iter().map(|item| &item.alias).duplicates_by(|it| &it.name).next()
        {
            let error = error!(
                DuplicateAlias,
                "WITH query name \"{}\" specified more than once", twice.name
            );
            return Err(error.at(twice.at));
        }
        let first = self.common_tables.len();
        let entry = |item: &ast::CommonTable| CommonTable {
            name: item.alias.name.clone(),
            state: State::Undefined,
        };
        if with.recursive {
            self.common_tables.extend(with.items.iter().map(entry));
        }
        for (index, item) in (first..).zip(&with.items) {
            let rows = if with.recursive {
                self.maybe_recursive(item, index)?
            } else {
                self.query(&item.query)?
            };
            let mut rows = self.renamed(rows)?.aliased(Some(&item.alias))?;
            if !with.recursive {
                self.common_tables.push(entry(item));
            }
            // One that is cheap to repeat is copied, so that each reader's filters reach the scans.
            let is_read_again = item.mentions > 1 + usize::from(item.reads_itself);
            if is_read_again && item.materialized.unwrap_or_else(|| plan::must_run_once(&rows.plan))
            {
                rows.plan = self.shared(rows.plan);
            } else if item.materialized.unwrap_or(is_read_again) {
                rows.plan = plan::fence(rows.plan);
            }
            self.common_tables[index].state = State::Defined(rows);
        }
        let output = bind(self);
        self.common_tables.truncate(first);
        output
    }

    /// The rows of the common table with this name, if one is in scope, and its hidden columns.
    pub(super) fn common_table(&mut self, name: &str) -> Result<Option<(Output, Vec<Field>)>> {
        let Some(table) = self.common_tables.iter_mut().rfind(|table| table.name == name) else {
            return Ok(None);
        };
        let (rows, hidden) = match &mut table.state {
            State::Undefined => {
                return Err(error!(
                    InvalidRecursion,
                    "recursive reference to query \"{name}\" must be in its recursive term"
                )
                .with_hint(
                    "A recursive query has the form non-recursive-term UNION [ALL] recursive-term.",
                ));
            }
            State::Working { read: true, .. } => {
                bail!(
                    InvalidRecursion,
                    "recursive reference to query \"{name}\" must not appear more than once"
                )
            }
            State::Working { rows, hidden, read } => {
                *read = true;
                (rows.clone(), *hidden)
            }
            State::Defined(rows) => (rows.clone(), 0),
        };
        let plan = self.copy_of(&rows.plan)?;
        let mut rows = self.renamed(Output { plan, ..rows })?;
        let hidden = rows.fields.split_off(rows.fields.len() - hidden);
        Ok(Some((rows, hidden)))
    }

    /// Whether a plan that is bound now may read the last round of a recursive query.
    pub(in crate::bind) fn is_in_recursion(&self) -> bool {
        self.common_tables.iter().any(|table| matches!(table.state, State::Working { .. }))
    }
}
