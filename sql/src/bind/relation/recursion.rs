//! A common table that reads itself.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{LogicalPlan, lit};
use itertools::Itertools;

use super::Output;
use super::common_table::State;
use super::trail::Trail;
use crate::bind::binder::Binder;
use crate::bind::plan;
use crate::bind::scope::{Field, Namespace};
use crate::nodes::{self, Recursion};
use crate::syntax::ast::{self, QueryBody, SetOperator};
use crate::types::Type;
use crate::{Error, Result};

impl Binder<'_> {
    /// An item of `WITH RECURSIVE`, which has this `index` among the common tables.
    pub(super) fn maybe_recursive(
        &mut self,
        item: &ast::CommonTable,
        index: usize,
    ) -> Result<Output> {
        let query = &item.query;
        let QueryBody::SetOperation { operator: SetOperator::Union, all, operands, at } =
            &query.body
        else {
            return self.query(query);
        };
        let Some((last, others)) = operands.split_last().filter(|_| item.reads_itself) else {
            return self.query(query);
        };
        if !(query.order_by.is_empty() && query.limit.is_none() && query.offset.is_none()) {
            return Err(
                Error::unsupported("ORDER BY, LIMIT or OFFSET in a recursive query").at(*at)
            );
        }
        self.with_common_tables(query.with.as_ref(), |binder| {
            binder.within(Namespace::default(), |binder| {
                let others = others.iter().map(|operand| binder.query(operand)).try_collect()?;
                let first = binder.set_operation(SetOperator::Union, true, others)?;
                let first = first.aliased(Some(&item.alias))?;
                binder.recursion(item, first, last, !all, index).map_err(|error| error.at(*at))
            })
        })
    }

    fn recursion(
        &mut self,
        item: &ast::CommonTable,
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
        let (width, trail) = (first.fields.len(), Trail::of(self, item, &first.fields)?);
        let started = trail.start(&first.fields)?;
        let carried = started.len();
        first.fields.extend(started);
        let first = self.renamed(first)?;

        let fields = first.plan.schema().fields().iter();
        let fields = fields.map(|it| it.as_ref().clone().with_nullable(true)).collect_vec();
        let schema = Arc::new(Schema::new(fields));
        let table = self.fresh_table(&item.alias.name);
        let name = table.table().to_owned();
        let scan = plan::scan(table, Arc::new(CteWorkTable::new(&name, Arc::clone(&schema))))?;
        let mut fields = first.fields.clone();
        fields.iter_mut().zip(plan::columns(&scan)).for_each(|(it, column)| it.value.expr = column);
        let rows = Output::unordered(scan, fields);
        self.common_tables[index].state = State::Working { rows, hidden: carried, read: false };

        let mut step = self.query(trail.carried_through(step)?.as_ref())?;
        if step.fields.len() != first.fields.len() {
            bail!(SyntaxError, "each UNION query must have the same number of columns");
        }
        let before = step.fields.split_off(width);
        self.as_in_first_round(&mut step.fields, &first.fields)?;
        let step = trail.extend(self, step, before)?;
        let step = self.later_round(step, &first)?;

        let keys = first.fields.iter().filter(|_| distinct).map(|it| self.key(it.value.clone()));
        let mut keys: Vec<_> = keys.try_collect()?;
        // Rows without columns are all alike.
        keys.extend(keys.is_empty().then(|| lit(true)));
        let (keys, schema) = (distinct.then_some(keys), DFSchema::try_from(schema)?.into());
        let plan = nodes::plan_of(Recursion { name, keys, first: first.plan, step, schema });
        Ok(Output::unordered(plan, first.fields))
    }

    /// The plan of `step`, with the names and types of the first round's columns.
    fn later_round(&mut self, mut step: Output, first: &Output) -> Result<LogicalPlan> {
        self.as_in_first_round(&mut step.fields, &first.fields)?;
        let named = step.fields.into_iter().zip(first.plan.schema().columns());
        let exprs = named.map(|(it, name)| plan::named(it.value.expr, &name)).collect();
        plan::project(step.plan, exprs)
    }

    fn as_in_first_round(&mut self, fields: &mut [Field], first: &[Field]) -> Result<()> {
        for (field, Field { name, value: wanted, .. }) in fields.iter_mut().zip(first) {
            let overall = self.unify(vec![wanted.clone(), field.value.clone()], "UNION")?.remove(1);
            if overall.ty.oid() != wanted.ty.oid() {
                let (first, overall) = (&wanted.ty, &overall.ty);
                return Err(error!(DatatypeMismatch, "recursive query column \"{name}\" has type {first} in non-recursive term but type {overall} overall")
                    .with_hint("Cast the output of the non-recursive term to the correct type."));
            }
            field.value = self.convert(overall, &wanted.ty)?;
        }
        Ok(())
    }
}
