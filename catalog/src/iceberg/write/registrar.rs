//! What a catalog must offer for its tables to be written.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use lakegate_cache::Stores;
use lakegate_sql::{Error, Result, error};

use super::invalid;
use super::proposal::{Proposal, encode};
use crate::iceberg::metadata::{Metadata, Reference, inflate};
use crate::iceberg::version::Version;
use crate::iceberg::{IcebergView, MetadataCache};
use crate::{Catalog, TableName, store_error};

/// A catalog that keeps track of Iceberg tables. None of its answers comes from a cache.
#[async_trait]
pub trait Registrar: Catalog {
    /// Creates a schema.
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()>;

    /// Drops a schema, if it is empty.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// A table as it is now. One that is not Iceberg's is refused, and a view with 42809.
    async fn load(&self, name: &TableName) -> Result<Option<Stored>>;

    /// Finds a place for a new table, unless it has a location. Nobody sees the table yet.
    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored>;

    /// Applies a proposal whole or not at all. An error means that it never will be applied.
    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome>;

    /// Forgets a table, and says whether deleting its files is left to us.
    async fn forget(&self, name: &TableName, table: &Stored) -> Result<bool>;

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
    pub(crate) fn parse(content: &[u8], stores: &Stores, cache: &MetadataCache) -> Result<Self> {
        let json = inflate(content)?;
        let metadata = serde_json::from_slice(&json).map_err(|cause| {
            Error::unsupported("writing a table with this metadata")
                .with_detail(format!("{cause}."))
        })?;
        Ok(Self { metadata, file: None, stores: stores.clone(), cache: cache.clone() })
    }

    pub(crate) async fn read(file: &str, stores: &Stores, cache: &MetadataCache) -> Result<Self> {
        let content = stores.read(file).await.map_err(store_error)?;
        Ok(Self { file: Some(file.to_owned()), ..Self::parse(&content, stores, cache)? })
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
        Ok(Self { metadata, file: None, stores: stores.clone(), cache: cache.clone() })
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
