//! Iceberg tables on this machine, listed in SQLite as Iceberg's JDBC catalog lists them.

mod registrar;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use lakegate_sql::{AsOf, Error, Result, SqlState, error};
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use super::write::{Registrar, harmless};
use super::{IcebergView, base_name, load_table, open_view};
use crate::format::avro::malformed;
use crate::wording::counted;
use crate::{Catalog, Environment, Lookup, Table, TableEntry, TableName};

/// Kept in `PRAGMA user_version`, where 0 means a new file.
const LAYOUT_VERSION: i32 = 1;

const LAYOUT: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL,
        PRIMARY KEY (catalog_name, namespace, property_key));";

const ADD_SCHEMA: &str =
    "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES (?1, ?2, 'exists', 'true')";

/// Iceberg tables under `DATA_DIR/catalogs/NAME`, which other programs may use at the same time.
#[derive(Debug)]
pub struct EmbeddedCatalog {
    name: String,
    folder: PathBuf,
    database: Arc<Mutex<Connection>>,
    environment: Environment,
}

impl EmbeddedCatalog {
    /// Opens the catalog, and creates it with a schema `public` if it does not exist.
    pub fn open(name: &str, environment: Environment) -> Result<Self> {
        let folder = environment.data_dir.join("catalogs").join(harmless(name));
        let folder = std::fs::create_dir_all(&folder)
            .and_then(|()| folder.canonicalize())
            .map_err(|cause| failure("create", &folder, &cause))?;
        let path = folder.join("catalog.db");
        let (database, version) =
            connect(&path, name).map_err(|cause| failure("open", &path, &cause))?;
        if version > LAYOUT_VERSION {
            return Err(failure("open", &path, &"a newer version of Lakegate wrote it"));
        }
        Ok(Self {
            name: name.to_owned(),
            folder,
            database: Arc::new(Mutex::new(database)),
            environment,
        })
    }

    /// A table's metadata location and its kind.
    async fn entry(&self, name: &TableName) -> Result<Option<[String; 2]>> {
        let query = "SELECT metadata_location, coalesce(iceberg_type, 'TABLE') FROM iceberg_tables
                     WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";
        Ok(self.query(query, &[&name.schema, &name.table]).await?.pop())
    }

    async fn view_metadata(&self, location: &str) -> Result<serde_json::Value> {
        let content = self.environment.stores.read(location).await.map_err(crate::store_error)?;
        serde_json::from_slice(&content).map_err(malformed)
    }

    /// Runs a query whose first parameter is the catalog's name.
    async fn query<const N: usize>(
        &self,
        query: &'static str,
        parameters: &[&str],
    ) -> Result<Vec<[String; N]>> {
        let parameters = parameters.iter().map(|parameter| (*parameter).to_owned());
        let parameters: Vec<_> = std::iter::once(self.name.clone()).chain(parameters).collect();
        self.run(move |database| {
            let mut statement = database.prepare_cached(query)?;
            let rows = statement.query_map(params_from_iter(parameters), |row| {
                Ok(std::array::from_fn(|column| row.get(column).unwrap_or_default()))
            })?;
            rows.collect()
        })
        .await
    }

    /// SQLite may wait for another program's lock, which must not hold up an I/O thread.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = Arc::clone(&self.database);
        let outcome = tokio::task::spawn_blocking(move || work(&mut database.lock())).await;
        outcome
            .map_err(Error::internal)?
            .map_err(|cause| failure("use the catalog in", &self.folder, &cause))
    }
}

#[async_trait]
impl Catalog for EmbeddedCatalog {
    fn registrar(self: Arc<Self>) -> Option<Arc<dyn Registrar>> {
        Some(self)
    }

    async fn schemas(&self, _: &Lookup) -> Result<Vec<String>> {
        let query = "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = ?1
                     UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = ?1 ORDER BY 1";
        Ok(self.query(query, &[]).await?.into_iter().map(|[name]| name).collect())
    }

    async fn tables(&self, schema: &str, _: &Lookup) -> Result<Vec<TableEntry>> {
        let query = "SELECT table_name, iceberg_type FROM iceberg_tables
                     WHERE catalog_name = ?1 AND table_namespace = ?2 ORDER BY 1";
        let entries = self.query(query, &[schema]).await?.into_iter();
        Ok(entries.map(|[name, kind]| TableEntry { name, is_view: kind == "VIEW" }).collect())
    }

    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>> {
        lookup.meter.catalog_calls.fetch_add(1, Ordering::Relaxed);
        let base = base_name(name);
        loop {
            let Some([location, kind]) = self.entry(&base).await? else { return Ok(None) };
            let opened = match kind == "VIEW" {
                true => (self.view_metadata(&location).await).and_then(|metadata| {
                    open_view(name, IcebergView::read(name, &metadata)?, as_of)
                }),
                false => {
                    load_table(name, &location, as_of, &self.environment, lookup).await.map(Some)
                }
            };
            // A commit may delete the metadata files before its own.
            let is_gone =
                opened.as_ref().is_err_and(|error| error.state == SqlState::UndefinedFile);
            if !is_gone || self.entry(&base).await? == Some([location, kind]) {
                return opened;
            }
        }
    }

    async fn check(&self) -> Result<String> {
        let query = "SELECT metadata_location FROM iceberg_tables WHERE catalog_name = ?1";
        let tables = self.query(query, &[]).await?;
        if let Some([location]) = tables.first() {
            self.environment.stores.read(location).await.map_err(crate::store_error)?;
        }
        Ok(format!("{} in {}", counted(tables.len(), "table"), self.folder.display()))
    }
}

fn connect(path: &Path, catalog: &str) -> rusqlite::Result<(Connection, i32)> {
    let mut database = Connection::open(path)?;
    let version = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(LAYOUT)?;
        transaction.execute(ADD_SCHEMA, [catalog, "public"])?;
        transaction.pragma_update(None, "user_version", LAYOUT_VERSION)?;
        transaction.commit()?;
    }
    Ok((database, version))
}

fn failure(action: &str, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    error!(IoError, "could not {action} \"{}\": {cause}", path.display())
}
