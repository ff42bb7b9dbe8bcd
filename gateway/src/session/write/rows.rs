//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use lakegate_catalog::iceberg::write::{Draft, RowIds};
use lakegate_exec::{QueryOptions, Written};
use lakegate_sql::bind::{self, BoundQuery, Parameters};
use lakegate_sql::syntax::write::{Action, Change, Effect, Write};
use lakegate_sql::types::{Column, Type};
use lakegate_sql::{Context, Error, Relation, RelationRows, Result, Typed};
use tokio_util::sync::DropGuard;

use super::pending::Staged;
use super::target::{Destination, missing_table};
use crate::access::Guarded;
use crate::pg_catalog;
use crate::server::Server;
use crate::session::Session;
use crate::session::planning::{on_planner_thread, query_options};

/// A change that is ready to run.
pub(super) struct BoundChange {
    pub(super) query: BoundQuery,
    options: QueryOptions,
    _alive: DropGuard,
}

impl Session {
    /// Gives the command tag.
    pub(super) async fn change_rows(
        &mut self,
        write: &Write,
        change: &Arc<Change>,
        values: Vec<Typed>,
    ) -> Result<String> {
        let (destination, mut draft) = match change.is_blind() {
            true => self.blind_draft(&write.target).await?,
            false => self.existing_draft(&write.target).await?,
        };
        let (effect, ids) = (change.effect(), Arc::<RowIds>::default());
        let command = match effect {
            Effect::Delete => "delete",
            Effect::Update => "update",
            // An `INSERT` that reads its own table does what `MERGE` does.
            Effect::Merge | Effect::Insert => "merge",
        };
        draft.watch_scans(Some(command));
        self.stage(&destination, Staged::Table(draft.clone()));
        let rows = (effect != Effect::Insert).then_some((&ids, effect));
        let table = self.target(&destination, &draft, rows).await?;
        let bound = self.bind_change(change, Some(table), values).await?;
        let Written { files, deleted, rows } = self.run_change(bound, effect, &draft).await?;
        draft.delete(command, &ids, deleted.into_files()).await?;
        draft.append(files);
        draft.watch_scans(None);
        self.stage(&destination, Staged::Table(draft));
        let oid = if effect == Effect::Insert { " 0" } else { "" };
        Ok(format!("{}{oid} {rows}", write.verb))
    }

    /// The types of a statement's parameters, if it can have any.
    pub(in crate::session) async fn write_parameters(
        &mut self,
        write: &Write,
        declared: &[Option<Type>],
    ) -> Result<Option<Vec<Type>>> {
        let (change, name) = match &write.action {
            Action::Change(change) | Action::Execute { filter: Some(change), .. } => {
                (change, Some(write.target.clone()))
            }
            Action::CreateTableAs { rows, .. } => (rows, None),
            _ => return Ok(None),
        };
        let (change, declared) = (Arc::clone(change), declared.to_vec());
        let table = match name {
            Some(name) => {
                let (destination, draft) =
                    self.look_up(&name, false).await?.ok_or_else(|| missing_table(&name))?;
                Some(self.target(&destination, &draft, None).await?)
            }
            None => None,
        };
        let infer = async move |server: &Server, context: &Arc<Context>| {
            bind::bind_change(
                &change,
                table.as_ref(),
                Parameters::Declared(&declared),
                &server.registry,
                context,
            )
            .await
        };
        let (context, _alive) = self.statement_context()?;
        Ok(Some(on_planner_thread(context, infer).await?.parameters))
    }

    /// The table as the binder sees it: with `ids`, its rows, and otherwise only its columns.
    pub(super) async fn target(
        &mut self,
        destination: &Destination,
        draft: &Draft,
        ids: Option<(&Arc<RowIds>, Effect)>,
    ) -> Result<Relation> {
        let (scope, catalog, name) = (self.scope()?, &destination.catalog, draft.name());
        let (columns, rows) = match ids {
            Some(_) if !scope.catalog_named(catalog)?.may_name(name) => {
                return Err(Guarded::denial(name));
            }
            Some((ids, effect)) => {
                let table = draft.table_with_ids(ids, effect).await?;
                let (columns, label) = (Arc::clone(table.columns()), format!("{catalog}.{name}"));
                (columns, scope.server().engine.scan(label, table, scope.lookup.clone()))
            }
            None => {
                let columns = draft.columns()?;
                let schema = Schema::new(Vec::from_iter(columns.iter().map(Column::field)));
                (columns, Arc::new(EmptyTable::new(schema.into())) as Arc<dyn TableProvider>)
            }
        };
        Ok(Relation {
            oid: pg_catalog::table_oid(&scope, catalog, name),
            path: [catalog, &name.schema, &name.table].map(String::clone),
            columns,
            rows: RelationRows::Table(rows),
        })
    }

    pub(super) async fn bind_change(
        &mut self,
        change: &Arc<Change>,
        table: Option<Relation>,
        values: Vec<Typed>,
    ) -> Result<BoundChange> {
        let change = Arc::clone(change);
        let bind = async move |server: &Server, context: &Arc<Context>| {
            bind::bind_change(
                &change,
                table.as_ref(),
                Parameters::Values(&values),
                &server.registry,
                context,
            )
            .await
        };
        let (context, _alive) = self.statement_context()?;
        let query = on_planner_thread(context, bind).await?;
        Ok(BoundChange { query, options: self.write_options()?, _alive })
    }

    pub(super) async fn run_change(
        &mut self,
        bound: BoundChange,
        effect: Effect,
        draft: &Draft,
    ) -> Result<Written> {
        self.transaction().pins.settle();
        let engine = &self.shared.server.engine;
        let written = async {
            let rows = engine.run(bound.query.plan, &bound.options).await?;
            engine.write(rows, effect, draft.writer()?, &bound.options).await
        };
        written.await.map_err(Error::without_position)
    }

    /// A write skips no archived file, since that would lose its rows.
    pub(super) fn write_options(&mut self) -> Result<QueryOptions> {
        let options = query_options(&self.context()?, self.latest_query()?)?;
        Ok(QueryOptions { reuse: None, skip_archived: None, ..options })
    }
}
