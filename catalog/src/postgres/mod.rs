//! The tables and views of another PostgreSQL server, which runs the queries that read them.

mod cancel;
mod config;
mod decode;
mod describe;
mod lease;
mod rows;
mod snapshot;
mod source;
mod tls;

use std::sync::Arc;

use async_trait::async_trait;
use lakegate_sql::types::Column;
use lakegate_sql::{AsOf, Error, Result};

pub use self::config::PostgresConfig;
pub use self::snapshot::{Snapshot, Snapshots};
pub use self::source::Source;
use crate::connector::no_time_travel;
use crate::prune::Filter;
use crate::{Catalog, Lookup, Selection, Table, TableEntry, TableName};

/// Asks the source every time, so no answer is stale.
#[derive(Debug)]
pub(crate) struct PostgresCatalog(Arc<Source>);

/// A relation of a [`Source`].
#[derive(Clone, Debug)]
pub struct PostgresTable {
    /// The view of the server through which its rows are read.
    pub snapshot: Arc<Snapshot>,
    /// Its name there.
    pub name: TableName,
    /// For each column, how to get a value that behaves there as the column's type does here.
    pub readings: Arc<[Reading]>,
    /// Whether the source holds text as UTF-8, so that its bytes sort as they do here.
    pub is_utf8: bool,
    /// Its size when the source last analysed it.
    pub bytes: u64,
    /// Whether the rows of its partitions and heirs are left out.
    pub is_only: bool,
    columns: Arc<[Column]>,
    comment: Option<String>,
    estimated_rows: Option<u64>,
}

/// What surrounds a column's name in SQL.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The text before the name.
    pub before: String,
    /// The text after it.
    pub after: String,
}

impl PostgresTable {
    /// The table, as the statement or transaction that has these snapshots reads it.
    pub fn within(&self, snapshots: &Snapshots) -> Self {
        Self { snapshot: snapshots.of(&self.snapshot.source), ..self.clone() }
    }

    /// What `ONLY` makes of it.
    pub fn only(&self) -> Self {
        Self { is_only: true, ..self.clone() }
    }
}

impl PostgresCatalog {
    pub(crate) fn new(name: &str, config: &PostgresConfig) -> Result<Self> {
        Ok(Self(Arc::new(Source::new(name, config.settings()?)?)))
    }
}

#[async_trait]
impl Catalog for PostgresCatalog {
    async fn schemas(&self, lookup: &Lookup) -> Result<Vec<String>> {
        describe::schemas(&self.0, lookup).await
    }

    async fn tables(&self, schema: &str, lookup: &Lookup) -> Result<Vec<TableEntry>> {
        describe::tables(&self.0, schema, lookup).await
    }

    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>> {
        let Some(table) = describe::table(&self.0, name, lookup).await? else { return Ok(None) };
        no_time_travel(name, as_of)?;
        Ok(Some(Arc::new(table)))
    }

    async fn check(&self) -> Result<String> {
        describe::server(&self.0).await
    }
}

#[async_trait]
impl Table for PostgresTable {
    fn columns(&self) -> &Arc<[Column]> {
        &self.columns
    }

    fn comment(&self) -> Option<&str> {
        self.comment.as_deref()
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.estimated_rows
    }

    fn remote(&self) -> Option<&PostgresTable> {
        Some(self)
    }

    async fn select(&self, _: &Filter, _: &Lookup) -> Result<Selection> {
        Err(Error::unsupported(format!("listing the files of the PostgreSQL table {}", self.name)))
    }
}
