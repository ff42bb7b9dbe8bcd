//! A catalog that speaks Iceberg's REST protocol.

mod auth;
mod client;
mod config;
mod create;
mod drop;
mod listing;
mod registrar;
mod reservation;
mod storage;
mod updates;
mod view;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use lakegate_cache::{Meter, Stores, Weigh};
use lakegate_sql::{AsOf, Error, Result};
use parking_lot::RwLock;
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use serde_json::Value as Json;

use self::client::{Answer, Client, Route};
pub use self::config::RestConfig;
use self::reservation::Reservations;
use self::storage::Access;
use super::cache::Cached;
use super::metadata::Metadata;
use super::version::Version;
use super::write::Registrar;
use super::{IcebergView, base_name, open_table, open_view};
use crate::environment::Answers;
use crate::wording::counted;
use crate::{Catalog, Environment, Lookup, Table, TableEntry, TableName};

/// How many tables `check` tries, in search of one that has files.
const CHECKED_TABLES: usize = 10;

/// A catalog that speaks Iceberg's REST protocol. A nested namespace is a schema with dots in its name.
#[derive(Clone)]
pub struct RestCatalog {
    client: Arc<Client>,
    environment: Arc<Environment>,
    /// The levels of each schema, as last listed: a level may itself hold a dot.
    namespaces: Arc<RwLock<BTreeMap<String, Vec<String>>>>,
    /// The schemas, and the tables and the views of each.
    names: Answers<Arc<[String]>>,
    /// Absence is kept too: a search path asks for it all the time.
    loaded: Answers<Option<Loaded>>,
    reservations: Reservations,
    hasher: RandomState,
}

#[derive(Clone)]
enum Loaded {
    Table(LoadedTable),
    View(IcebergView),
}

#[derive(Clone)]
struct LoadedTable {
    etag: Option<HeaderValue>,
    /// The hash of its JSON. Locations will not do: some catalogs reuse them.
    digest: u64,
    metadata: Arc<Metadata>,
    stores: Stores,
}

impl RestCatalog {
    /// Makes no request.
    pub fn new(name: &str, config: RestConfig, environment: Environment) -> Result<Self> {
        Ok(Self {
            names: environment.answers(1),
            loaded: environment.answers(7),
            environment: Arc::new(environment.with_s3(config.s3.clone())),
            client: Arc::new(Client::new(name, config)?),
            namespaces: Arc::default(),
            reservations: Reservations::default(),
            hasher: RandomState::new(),
        })
    }

    async fn load(&self, name: &TableName, lookup: &Lookup) -> Result<Option<Loaded>> {
        if self.reservations.hides(name) {
            return Ok(None);
        }
        let (key, freshness) = (format!("{name:?}"), lookup.freshness(Duration::ZERO));
        let (this, name, lookup) = (self.clone(), name.clone(), lookup.clone());
        let fetch = move || async move {
            let known = this.loaded.last(&format!("{name:?}")).await.flatten();
            this.fetch(&name, known.and_then(Loaded::into_table), &lookup).await
        };
        self.loaded.get(&key, freshness, fetch).await
    }

    async fn fetch(
        &self,
        name: &TableName,
        known: Option<LoadedTable>,
        lookup: &Lookup,
    ) -> Result<Option<Loaded>> {
        let (client, meter) = (&self.client, &*lookup.meter);
        let namespace = self.namespace(&name.schema, lookup).await?;
        let Some(namespace) = namespace.filter(|_| is_addressable(&name.table)) else {
            return Ok(None);
        };

        let etag = known.as_ref().and_then(|known| known.etag.as_ref());
        let answer = client.get(Route::Table(&namespace, &name.table), None, etag, meter).await?;
        match (answer.status, known) {
            (StatusCode::NOT_MODIFIED, Some(known)) => Ok(Some(Loaded::Table(known))),
            (StatusCode::NOT_FOUND, _) => {
                let view = self.view_metadata(&namespace, &name.table, meter).await?;
                view.map(|metadata| IcebergView::read(name, &metadata).map(Loaded::View))
                    .transpose()
            }
            (status, _) if may_mean_bad_name(status) && self.lacks(name, lookup).await => Ok(None),
            (_, known) => {
                let in_table = |error: Error| error.context(format!("table \"{name}\""));
                let (access, server) =
                    (client.decode::<Access>(&answer)?, client.server(meter).await?);
                let ours = &self.environment.stores;
                let stores = access
                    .stores(ours, &server, client, (&namespace, &name.table))
                    .map_err(in_table)?;
                let (digest, metadata) =
                    self.metadata(&answer, known.as_ref()).await.map_err(in_table)?;
                Ok(Some(Loaded::Table(LoadedTable { etag: answer.etag, digest, metadata, stores })))
            }
        }
    }

    async fn view_metadata(
        &self,
        levels: &[String],
        name: &str,
        meter: &Meter,
    ) -> Result<Option<Json>> {
        let route = Route::View(levels, name);
        if !self.client.server(meter).await?.offers(route) {
            return Ok(None);
        }
        let answer = self.client.get(route, None, None, meter).await?;
        // One who may not see views must still be told that a table does not exist.
        if answer.status.is_client_error() || answer.status == StatusCode::NOT_IMPLEMENTED {
            return Ok(None);
        }
        Ok(self.client.decode::<Json>(&answer)?.get_mut("metadata").map(Json::take))
    }

    async fn metadata(
        &self,
        answer: &Answer,
        known: Option<&LoadedTable>,
    ) -> Result<(u64, Arc<Metadata>)> {
        let json = self.client.table_metadata(answer)?;
        let digest = self.hasher.hash_one(json);
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok((digest, Arc::clone(&known.metadata)));
        }
        let json = answer.body.slice_ref(json.as_bytes());
        let parsing = tokio::task::spawn_blocking(move || Metadata::parse(&json));
        Ok((digest, Arc::new(parsing.await.map_err(Error::internal)??)))
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    fn registrar(self: Arc<Self>) -> Option<Arc<dyn Registrar>> {
        Some(self)
    }

    async fn schemas(&self, lookup: &Lookup) -> Result<Vec<String>> {
        let (this, asker) = (self.clone(), lookup.clone());
        let fetch = move || async move { this.list_schemas(&asker).await };
        Ok(self.names.get("", lookup.freshness(Duration::ZERO), fetch).await?.to_vec())
    }

    async fn tables(&self, schema: &str, lookup: &Lookup) -> Result<Vec<TableEntry>> {
        let list = async |is_view: bool| {
            let (this, asker, key) =
                (self.clone(), lookup.clone(), format!("{:?}", (schema, is_view)));
            let schema = schema.to_owned();
            let fetch = move || async move {
                match is_view {
                    true => this.list_views(&schema, &asker).await,
                    false => this.list_tables(&schema, &asker).await,
                }
            };
            let names = self.names.get(&key, lookup.freshness(Duration::ZERO), fetch).await?;
            Ok::<_, Error>(
                names.iter().map(|name| TableEntry { name: name.clone(), is_view }).collect_vec(),
            )
        };
        let (mut tables, views) = futures::try_join!(list(false), list(true))?;
        let hidden = self.reservations.hidden_in(schema);
        tables.retain(|table| !hidden.contains(&table.name));
        Ok([tables, views].concat())
    }

    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>> {
        match self.load(&base_name(name), lookup).await? {
            Some(Loaded::Table(LoadedTable { metadata, stores, .. })) => {
                open_table(name, metadata, as_of, &stores, &self.environment.iceberg).map(Some)
            }
            Some(Loaded::View(view)) => open_view(name, view, as_of),
            None => Ok(None),
        }
    }

    async fn check(&self) -> Result<String> {
        let lookup = &Lookup::default();
        let schemas = self.schemas(lookup).await?;
        let found = format!("{} at {}", counted(schemas.len(), "schema"), self.client.address);
        let mut tried = 0;
        for schema in schemas {
            let tables = self.tables(&schema, lookup).await?.into_iter().filter(|it| !it.is_view);
            for table in tables.take(CHECKED_TABLES - tried) {
                tried += 1;
                let name = TableName { schema: schema.clone(), table: table.name };
                let Some(Loaded::Table(loaded)) = self.load(&name, lookup).await? else { continue };
                let (metadata, cache) =
                    (Arc::clone(&loaded.metadata), self.environment.iceberg.clone());
                let version = Version::new(metadata, None, loaded.stores.clone(), cache)?;
                if version.snapshot.is_some() {
                    version.manifest_list(&loaded.stores).await?;
                    return Ok(format!("{found}; the store of {name} is readable"));
                }
            }
            if tried == CHECKED_TABLES {
                break;
            }
        }
        Ok(format!("{found}; found no table with files, so tried no store"))
    }
}

/// Some catalogs fail on a name that breaks their rules, rather than say that it is not found.
fn may_mean_bad_name(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 500)
}

/// However they are escaped, these would change the route rather than name something in it.
fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

impl Loaded {
    fn into_table(self) -> Option<LoadedTable> {
        match self {
            Self::Table(table) => Some(table),
            Self::View(_) => None,
        }
    }
}

impl Weigh for Loaded {
    fn weight(&self) -> usize {
        let held = match self {
            Self::Table(table) => table.metadata.bytes(),
            Self::View(view) => view.sql.len() + size_of_val(&*view.columns),
        };
        size_of::<Self>() + held
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").field("name", &self.client.name).finish_non_exhaustive()
    }
}
