//! What a catalog must offer for its tables to be written.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use lakegate_cache::Stores;
use lakegate_sql::{Error, Result, SqlState, error};

use super::drop::{Disposal, Registered};
use super::invalid;
use super::proposal::{Proposal, encode};
use crate::iceberg::metadata::{Metadata, Reference, inflate, with_operations};
use crate::iceberg::version::Version;
use crate::iceberg::{IcebergView, MetadataCache};
use crate::{Catalog, Environment, TableName, store_error};

/// A catalog that keeps track of Iceberg tables. None of its answers comes from a cache.
#[async_trait]
pub trait Registrar: Catalog {
    /// Creates a schema.
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()>;

    /// Drops a schema, if it is empty.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// A table as it is now. One that is not Iceberg's is refused, and a view with 42809.
    async fn load(&self, name: &TableName) -> Result<Option<Stored>>;

    /// The folder of a table that is not Iceberg's, in a catalog that has such.
    async fn plain_location(&self, _name: &TableName) -> Result<Option<String>> {
        Ok(None)
    }

    /// The other names under which `table` may be registered, if the catalog can tell without
    /// loading all its tables.
    async fn twins(&self, _name: &TableName, _table: &Stored) -> Result<Vec<Stored>> {
        Ok(Vec::new())
    }

    /// Finds a place for a new table, unless it has a location. Nobody sees the table yet,
    /// unless the catalog needs a [`Reservation`].
    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored>;

    /// Applies a proposal whole or not at all. An error means that it never will be applied.
    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome>;

    /// A table as [`Self::load`] finds it, but even if it is broken or cannot be written.
    async fn find(&self, name: &TableName) -> Result<Option<Registered>>;

    /// Forgets a table that was just found. If it `may_purge`, a catalog that can is asked to
    /// delete all that the table reaches.
    async fn forget(
        &self,
        name: &TableName,
        table: &Registered,
        may_purge: bool,
    ) -> Result<Disposal>;

    /// Creates a view, or gives one that exists a new version.
    async fn put_view(&self, name: &TableName, view: &IcebergView, replaces: bool) -> Result<()>;

    /// Drops a view.
    async fn drop_view(&self, name: &TableName) -> Result<()>;
}

/// A table as its catalog gave it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub(crate) metadata: TableMetadata,
    /// Where that lies, if the catalog keeps only a pointer to it.
    pub(crate) file: Option<String>,
    pub(crate) stores: Stores,
    pub(crate) cache: MetadataCache,
    pub(crate) reservation: Option<Arc<dyn Reservation>>,
}

/// A new table that its catalog already has, empty, since it could not be placed otherwise.
/// It is dropped from the catalog once nothing holds this, unless it is kept.
pub(crate) trait Reservation: Debug + Send + Sync {
    fn keep(&self, keep: bool);
}

/// What became of a [`Proposal`].
#[derive(Debug)]
pub enum Outcome {
    /// It is the table now.
    Applied,
    /// The catalog says that it is the table now. Some say so to two writers at once.
    Acknowledged,
    /// The table was not as it assumed.
    Conflict,
    /// It may have been applied, or may yet be.
    Unknown(Error),
}

impl Stored {
    fn new(metadata: TableMetadata, stores: &Stores, cache: &MetadataCache) -> Self {
        let (stores, cache) = (stores.clone(), cache.clone());
        Self { metadata, file: None, stores, cache, reservation: None }
    }

    pub(crate) fn parse(content: &[u8], stores: &Stores, cache: &MetadataCache) -> Result<Self> {
        let json = inflate(content)?;
        let completed = |_| with_operations(&json).and_then(serde_json::from_value);
        let metadata = serde_json::from_slice(&json).or_else(completed).map_err(|cause| {
            Error::unsupported("writing a table with this metadata")
                .with_detail(format!("{cause}."))
        })?;
        Ok(Self::new(metadata, stores, cache))
    }

    pub(crate) async fn read(file: &str, stores: &Stores, cache: &MetadataCache) -> Result<Self> {
        let content = stores.read(file).await.map_err(store_error)?;
        Ok(Self { file: Some(file.to_owned()), ..Self::parse(&content, stores, cache)? })
    }

    /// The table whose metadata file `pointer` gives. Later commits may delete that file before
    /// it is read.
    pub(crate) async fn follow<F: Future<Output = Result<Option<String>>>>(
        pointer: impl Fn() -> F,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let mut next = pointer().await?;
        while let Some(file) = next {
            match Self::read(&file, &environment.stores, &environment.iceberg).await {
                Err(error) if error.state == SqlState::UndefinedFile => {
                    next = pointer().await?;
                    if next == Some(file) {
                        return Err(error);
                    }
                }
                read => return read.map(Some),
            }
        }
        Ok(None)
    }

    /// A new table, in a folder of its own within `parent` unless it has a location.
    pub(crate) fn within(
        parent: &str,
        name: &TableName,
        mut metadata: TableMetadata,
        stores: &Stores,
        cache: &MetadataCache,
    ) -> Result<Self> {
        if metadata.location().is_empty() {
            let (table, id) = (harmless(&name.table), metadata.uuid().simple());
            let location = format!("{}/{table}-{id}", parent.trim_end_matches('/'));
            let moved = metadata.into_builder(None).set_location(location).build();
            metadata = moved.map_err(invalid)?.metadata;
        }
        Ok(Self::new(metadata, stores, cache))
    }

    /// What reading makes of `metadata`, were `snapshot` its current one.
    pub(super) fn version(
        &self,
        metadata: &TableMetadata,
        snapshot: Option<i64>,
    ) -> Result<Version> {
        let mut read = Metadata::parse(&encode(metadata)?)?;
        let main = read.refs.remove("main").unwrap_or_default();
        let main =
            snapshot.map(|snapshot_id| Reference { snapshot_id, kind: "branch".into(), ..main });
        read.refs.extend(main.map(|main| ("main".into(), main)));
        Version::new(Arc::new(read), None, self.stores.clone(), self.cache.clone())
    }

    pub(super) fn current(&self) -> Result<Version> {
        self.version(&self.metadata, self.metadata.current_snapshot_id())
    }

    /// The snapshot of each branch and tag, which the iceberg crate does not list.
    pub(crate) fn references(&self) -> Result<Vec<(String, i64)>> {
        let metadata = self.current()?.metadata;
        Ok(metadata.refs.iter().map(|(name, it)| (name.clone(), it.snapshot_id)).collect())
    }
}

/// A name as one harmless part of a path.
pub(crate) fn harmless(name: &str) -> String {
    const LONGEST: usize = 48;
    let harmless = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(LONGEST).map(harmless).collect()
}

pub(crate) fn missing_schema(schema: &str) -> Error {
    error!(InvalidSchemaName, "schema \"{schema}\" does not exist")
}

pub(crate) fn duplicate_schema(schema: &str) -> Error {
    error!(DuplicateSchema, "schema \"{schema}\" already exists")
}

pub(crate) fn schema_in_use(schema: &str) -> Error {
    error!(DependentObjectsStillExist, "cannot drop schema {schema} because it is not empty")
        .with_hint("Drop its tables first.")
}

/// The failure to `create` or `drop` a name that another writer has changed meanwhile.
pub(crate) fn overtaken(verb: &str, name: &TableName) -> Error {
    error!(SerializationFailure, "could not {verb} \"{name}\" due to concurrent update")
}
