//! What every kind of catalog offers.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use lakegate_cache::{Freshness, Meter};
use lakegate_sql::{AsOf, Error, Result};
use tokio::time::Instant;

use crate::Table;
use crate::iceberg::write::Registrar;
use crate::postgres::Snapshots;

/// How old a listing or a metastore's answer may be, unless a lookup says otherwise.
pub(crate) const DEFAULT_STALENESS: Duration = Duration::from_secs(60);

/// The requests that one lookup keeps in flight.
pub(crate) const CONCURRENT_REQUESTS: usize = 32;

/// A source of tables, served as one database.
#[async_trait]
pub trait Catalog: fmt::Debug + Send + Sync {
    /// The names of its schemas.
    async fn schemas(&self, lookup: &Lookup) -> Result<Vec<String>>;

    /// The tables of a schema, none of which is loaded. A schema that does not exist has none.
    async fn tables(&self, schema: &str, lookup: &Lookup) -> Result<Vec<TableEntry>>;

    /// A table's current version, or an earlier one. Reads no data and lists no partition.
    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>>;

    /// Tries the catalog and a store that it uses, and says in a few words what it found.
    async fn check(&self) -> Result<String>;

    /// The catalogs that it shows, in order, if it is a union.
    fn members(&self) -> &[(String, Arc<dyn Catalog>)] {
        &[]
    }

    /// The folder whose layout makes up its tables, if nothing else lists them.
    fn root(&self) -> Option<&str> {
        None
    }

    /// The way to change it, if it can be written.
    fn registrar(self: Arc<Self>) -> Option<Arc<dyn Registrar>> {
        None
    }
}

/// How a question is put to a catalog.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    /// How old an answer may be; `None` leaves it to the catalog.
    pub max_staleness: Option<Duration>,
    /// No answer may be from before this, however young it is.
    pub not_before: Option<Instant>,
    /// Where requests are counted.
    pub meter: Arc<Meter>,
    /// Those of the transaction that asks, if it repeats its reads and has not ended.
    pub snapshots: Weak<Snapshots>,
}

impl Lookup {
    /// How old an answer may be, in a catalog that would allow `default`.
    pub(crate) fn freshness(&self, default: Duration) -> Freshness {
        Freshness { max_age: self.max_staleness.unwrap_or(default), not_before: self.not_before }
    }
}

/// A table's name within its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    /// The schema.
    pub schema: String,
    /// The table.
    pub table: String,
}

/// A table in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableEntry {
    /// Its name.
    pub name: String,
    /// Whether clients should list it among the views.
    pub is_view: bool,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

/// Refuses an earlier version of a table that keeps none.
pub(crate) fn no_time_travel(name: &TableName, as_of: Option<&AsOf>) -> Result<()> {
    match as_of {
        None => Ok(()),
        Some(_) => Err(Error::unsupported(format!("time travel on {name}"))
            .with_detail("Only Iceberg tables keep earlier versions.")),
    }
}
