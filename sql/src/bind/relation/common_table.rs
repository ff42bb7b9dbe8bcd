//! `WITH`, recursive or not.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{Expr, LogicalPlan, RecursiveQuery};
use itertools::Itertools;

use super::Output;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::bind::scope::Namespace;
use crate::nodes::{self, Shared};
use crate::syntax::ast::{self, QueryBody, SetOperator};
use crate::types::Type;
use crate::{Error, Result, Typed};

/// A name that `WITH` has defined.
pub(in crate::bind) struct CommonTable {
    name: String,
    state: State,
}

enum State {
    /// In a recursive query, outside its recursive term.
    Undefined,
    /// In the recursive term, where it means the rows of the last round.
    Working {
        rows: Output,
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
            let state = std::mem::replace(&mut self.common_tables[index].state, State::Undefined);
            let recurs = matches!(state, State::Working { .. });
            if item.mentions - usize::from(recurs) > 1
                && item.materialized.unwrap_or_else(|| must_run_once(&rows.plan))
            {
                rows.plan = self.shared(rows.plan);
            }
            self.common_tables[index].state = State::Defined(rows);
        }
        let output = bind(self);
        self.common_tables.truncate(first);
        output
    }

    /// The rows of the common table with this name, if one is in scope.
    pub(super) fn common_table(&mut self, name: &str) -> Result<Option<Output>> {
        let Some(table) = self.common_tables.iter_mut().rfind(|table| table.name == name) else {
            return Ok(None);
        };
        let rows = match &mut table.state {
            State::Undefined => {
                return Err(error!(InvalidRecursion, "query \"{name}\" is referred to before it is defined")
                    .with_hint("A recursive query has the form non-recursive-term UNION [ALL] recursive-term, and stands before the queries that read it."));
            }
            State::Working { read: true, .. } => {
                bail!(
                    InvalidRecursion,
                    "recursive reference to query \"{name}\" must not appear more than once"
                )
            }
            State::Working { rows, read } => {
                *read = true;
                rows.clone()
            }
            State::Defined(rows) => rows.clone(),
        };
        let mut nodes = 0;
        rows.plan.apply(|node| {
            nodes += 1 + node.schema().fields().len();
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.charge(nodes)?;
        self.renamed(rows).map(Some)
    }

    /// Whether a plan that is bound now may read the last round of a recursive query.
    pub(in crate::bind) fn is_in_recursion(&self) -> bool {
        self.common_tables.iter().any(|table| matches!(table.state, State::Working { .. }))
    }

    fn maybe_recursive(&mut self, item: &ast::CommonTable, index: usize) -> Result<Output> {
        let query = &item.query;
        let QueryBody::SetOperation { operator: SetOperator::Union, all, operands, at } =
            &query.body
        else {
            return self.query(query);
        };
        let Some((last, others)) = operands.split_last() else { return self.query(query) };
        let recursive = self.with_common_tables(query.with.as_ref(), |binder| {
            binder.within(Namespace::default(), |binder| {
                let others = others.iter().map(|operand| binder.query(operand)).try_collect()?;
                let first = binder.set_operation(SetOperator::Union, true, others)?;
                binder
                    .recursion(first.aliased(Some(&item.alias))?, last, !all, index)
                    .map_err(|e| e.at(*at))
            })
        });
        match self.common_tables[index].state {
            // Not recursive after all. The second binding is charged, since nesting doubles it.
            State::Working { read: false, .. } => {
                self.common_tables[index].state = State::Undefined;
                self.charge(1000)?;
                self.query(query)
            }
            _ if recursive.is_ok()
                && !(query.order_by.is_empty()
                    && query.limit.is_none()
                    && query.offset.is_none()) =>
            {
                Err(Error::unsupported("ORDER BY, LIMIT or OFFSET in a recursive query").at(*at))
            }
            _ => recursive,
        }
    }

    fn recursion(
        &mut self,
        mut first: Output,
        step: &ast::Query,
        distinct: bool,
        index: usize,
    ) -> Result<Output> {
        // Later rounds may need more digits than the first.
        for field in &mut first.fields {
            let general = Type::from_oid(field.value.ty.oid())
                .filter(|ty| matches!(ty.innermost(), Type::Numeric(_)));
            if let Some(general) = general {
                field.value = self.convert(field.value.clone(), &general)?;
            }
        }
        let first = self.renamed(first)?;
        let table = self.fresh_table(&self.common_tables[index].name.clone());
        let fields =
            first.plan.schema().fields().iter().map(|it| it.as_ref().clone().with_nullable(true));
        let work_table =
            CteWorkTable::new(table.table(), Arc::new(Schema::new(fields.collect_vec())));
        let scan = plan::scan(table.clone(), Arc::new(work_table))?;
        let mut fields = first.fields.clone();
        fields
            .iter_mut()
            .zip(plan::columns(&scan))
            .for_each(|(field, column)| field.value.expr = column);
        self.common_tables[index].state =
            State::Working { rows: Output::unordered(scan, fields), read: false };

        let step = self.query(step)?;
        if step.fields.len() != first.fields.len() {
            bail!(SyntaxError, "each UNION query must have the same number of columns");
        }
        let pairs = first.fields.iter().zip(step.fields).zip(first.plan.schema().columns());
        let exprs = pairs.map(|((wanted, found), name)| {
            Ok(plan::named(
                self.as_in_first_round(found.value, &wanted.value, &wanted.name)?,
                &name,
            ))
        });
        let step = plan::project(step.plan, exprs.collect::<Result<_>>()?)?;
        let query = RecursiveQuery::try_new(
            table.table().into(),
            first.plan.into(),
            step.into(),
            distinct,
        )?;
        // The optimiser would drop the columns that only the next round reads, but for this fence.
        let fenced = nodes::plan_of(Shared { id: None, input: LogicalPlan::RecursiveQuery(query) });
        Ok(Output::unordered(fenced, first.fields))
    }

    fn as_in_first_round(&mut self, found: Typed, wanted: &Typed, column: &str) -> Result<Expr> {
        let overall = self.unify(vec![wanted.clone(), found], "UNION")?.remove(1);
        if overall.ty.oid() != wanted.ty.oid() {
            let (first, overall) = (&wanted.ty, &overall.ty);
            return Err(error!(DatatypeMismatch, "recursive query column \"{column}\" has type {first} in non-recursive term but type {overall} overall")
                .with_hint("Cast the output of the non-recursive term to the correct type."));
        }
        Ok(self.convert(overall, &wanted.ty)?.expr)
    }
}

/// Whether two runs of a plan could give different rows, or it has work that is worth sharing.
/// Other common tables are better copied, so that each reader's filters reach the scans.
fn must_run_once(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Limit, RecursiveQuery, Window};
    let decisive =
        |node: &_| Ok(matches!(node, Aggregate(_) | Window(_) | Limit(_) | RecursiveQuery(_)));
    nodes::is_volatile(plan) || plan.exists(decisive).unwrap_or(true)
}
