//! The names in a catalog, as far as they can be listed in a short time.

use std::time::Duration;

use futures::{StreamExt, stream};
use lakegate_catalog::{Catalog, Lookup, TableEntry};
use lakegate_sql::{Result, error};
use tokio::time::{Instant, timeout_at};

const LISTING_TIME: Duration = Duration::from_secs(10);
const SCHEMAS_AT_ONCE: usize = 8;

pub(super) struct Inventory<'a> {
    pub(super) name: &'a str,
    pub(super) catalog: &'a dyn Catalog,
    /// `None` if the catalog has failed, and so was not asked.
    pub(super) schemas: Option<Result<Vec<Schema>>>,
}

pub(super) struct Schema {
    pub(super) name: String,
    /// `None` if time ran out.
    pub(super) tables: Option<Result<Vec<TableEntry>>>,
}

impl<'a> Inventory<'a> {
    pub(super) fn unknown(name: &'a str, catalog: &'a dyn Catalog) -> Self {
        Self { name, catalog, schemas: None }
    }

    pub(super) async fn fill(&mut self) {
        self.schemas = Some(list(self.catalog).await);
    }

    /// Whether it has a schema that is wanted, or may have one.
    pub(super) fn may_have_schema(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let Some(Ok(schemas)) = &self.schemas else { return true };
        schemas.iter().any(|schema| is_wanted(&schema.name))
    }

    /// The same for a table. `may_hold` says in which schemas to look.
    pub(super) fn may_have_table(
        &self,
        may_hold: impl Fn(&str) -> bool,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> bool {
        let Some(Ok(schemas)) = &self.schemas else { return true };
        schemas.iter().filter(|schema| may_hold(&schema.name)).any(|schema| match &schema.tables {
            Some(Ok(tables)) => tables.iter().any(|table| is_wanted(&schema.name, &table.name)),
            _ => true,
        })
    }
}

async fn list(catalog: &dyn Catalog) -> Result<Vec<Schema>> {
    let (deadline, lookup) = (Instant::now() + LISTING_TIME, &Lookup::default());
    let names = timeout_at(deadline, catalog.schemas(lookup)).await;
    let names =
        names.map_err(|_| error!(IoError, "its schemas were not listed in {LISTING_TIME:?}"))??;
    let schemas = stream::iter(names).map(|name| async move {
        let tables = by(deadline, catalog.tables(&name, lookup)).await;
        Schema { name, tables }
    });
    Ok(schemas.buffered(SCHEMAS_AT_ONCE).collect().await)
}

/// The outcome of work that ends by the deadline. After that, none is begun.
pub(super) async fn by<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    if Instant::now() >= deadline {
        return None;
    }
    timeout_at(deadline, work).await.ok()
}
