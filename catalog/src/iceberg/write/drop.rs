//! Drops a table, however broken it is, and deletes the files that are surely its own.

use lakegate_cache::Stores;
use lakegate_sql::{Error, Result, SqlState, bail, error};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::registrar::{Registrar, Stored, overtaken};
use crate::format::avro::malformed;
use crate::iceberg::MetadataCache;
use crate::iceberg::metadata::inflate;
use crate::{Environment, TableName, store_error};

/// How often a table's files are listed, if others commit to it meanwhile.
const ATTEMPTS: usize = 8;

/// What a catalog has under a table's name.
#[derive(Clone, Debug)]
pub struct Registered {
    /// What must not change before it is dropped: the catalog's pointer, or else the table's UUID.
    pub(crate) identity: Option<String>,
    /// Enough of the table to find its files, or how it is broken.
    pub(crate) table: Result<Stored>,
}

/// What a catalog does with the files of a table that it has forgotten.
#[derive(Debug)]
pub enum Disposal {
    /// It has agreed to delete those that the table reached.
    Purged,
    /// It leaves them for us to delete.
    LeftToUs,
    /// They must stay, for this reason.
    Kept(Error),
}

/// Drops a table. Gives a warning if it leaves files behind.
pub async fn drop_table(
    registrar: &dyn Registrar,
    name: &TableName,
    found: &Registered,
) -> Result<Option<Error>> {
    let mut found = found.clone();
    for _ in 0..ATTEMPTS {
        let purge = match &found.table {
            Ok(table) => breakage(
                table.purge(registrar.twins(name, table).await?).await.map(|purge| (table, purge)),
            ),
            Err(cause) => Ok(Err(cause.clone())),
        };
        let now = registrar.find(name).await?.filter(|now| now.identity == found.identity);
        let now = now.ok_or_else(|| overtaken("drop", name))?;
        if now.version() != found.version() {
            found = now;
            continue;
        }
        let purge = purge?;
        let may_purge = purge.as_ref().is_ok_and(|(_, purge)| purge.is_all);
        let disposal = registrar.forget(name, &now, may_purge).await?;
        let deleted = async {
            let (table, mut purge) = purge?;
            match disposal {
                Disposal::Kept(cause) => return Err(cause),
                // The catalog may be keeping them so that the drop can be undone.
                Disposal::Purged if table.has_manifest_list().await => {
                    bail!(Warning, "its catalog was asked to delete them, and has not yet")
                }
                Disposal::Purged => purge.files.retain(|file| table.is_unlogged(file)),
                Disposal::LeftToUs => {}
            }
            table.stores.delete(purge.files).await.map_err(store_error)?;
            match (purge.is_all, table.owns_files()) {
                (true, _) => Ok(()),
                (false, true) => Err(error!(Warning, "some may be another table's")),
                (false, false) => Err(error!(Warning, "its gc.enabled is false")),
            }
        };
        return Ok(deleted.await.err().map(|cause| {
            tracing::warn!(table = %name, %cause, "left files of a dropped table");
            let warning =
                error!(Warning, "left files of dropped table \"{name}\": {}", cause.message);
            match &now.table {
                Ok(table) => {
                    warning.with_detail(format!("Its location was {}.", table.metadata.location()))
                }
                Err(_) => warning,
            }
        }));
    }
    Err(overtaken("drop", name))
}

impl Registered {
    /// The table whose metadata is in `file`, for a catalog that keeps a pointer to it.
    pub(crate) async fn read(file: String, environment: &Environment) -> Result<Self> {
        let Environment { stores, iceberg: cache, .. } = environment;
        let content = stores.read(&file).await.map_err(store_error);
        let table =
            content.and_then(|content| Stored::salvage(&content, Some(&file), stores, cache));
        Self::new(Some(file), table)
    }

    /// Fails unless `table` was read, or its failure is for good.
    pub(crate) fn new(identity: Option<String>, table: Result<Stored>) -> Result<Self> {
        Ok(Self { identity, table: breakage(table)? })
    }

    fn version(&self) -> Option<&iceberg::spec::TableMetadata> {
        self.table.as_ref().ok().map(|table| &table.metadata)
    }
}

/// The inner failure is the table's own. The outer one, such as a store that is down or denies us,
/// says nothing about the table, whose files a later try could still delete.
fn breakage<T>(read: Result<T>) -> Result<Result<T>> {
    use SqlState::{DataCorrupted, FeatureNotSupported, UndefinedFile, UndefinedObject};
    match read.as_ref().map_err(|error| error.state) {
        Ok(_) | Err(UndefinedFile | DataCorrupted | FeatureNotSupported | UndefinedObject) => {
            Ok(read)
        }
        Err(_) => read.map(Ok),
    }
}

impl Stored {
    /// The table, or if the iceberg crate cannot parse it, one that only has the same files.
    pub(crate) fn salvage(
        content: &[u8],
        file: Option<&str>,
        stores: &Stores,
        cache: &MetadataCache,
    ) -> Result<Self> {
        let table = Self::parse(content, stores, cache).or_else(|_| {
            let table = serde_json::from_slice(&inflate(content)?).ok();
            let outline = table.as_ref().and_then(outline).unwrap_or_default().to_string();
            Self::parse(outline.as_bytes(), stores, cache)
        });
        let table = table.map_err(|_| {
            malformed(format!("could not parse {}", file.unwrap_or("its metadata")))
        })?;
        Ok(Self { file: file.map(str::to_owned), ..table })
    }

    /// Whether the store still has the current snapshot's list of manifests.
    async fn has_manifest_list(&self) -> bool {
        match self.metadata.current_snapshot() {
            Some(snapshot) => self.stores.read(snapshot.manifest_list()).await.is_ok(),
            None => false,
        }
    }

    /// Whether that is a metadata file too old for a catalog to know of it.
    fn is_unlogged(&self, file: &str) -> bool {
        let logged = self.metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
        let name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        file.ends_with(".metadata.json")
            && self.file.is_some()
            && logged.chain(&self.file).all(|known| name(known) != name(file))
    }
}

/// Metadata of version 2 that has a table's files, and nothing of its columns. A later version
/// than 3 may keep files in other ways.
fn outline(table: &Json) -> Option<Json> {
    table["format-version"].as_u64().filter(|version| *version <= 3)?;
    let list = |key: &str| table[key].as_array().into_iter().flatten();
    let specs =
        list("partition-specs").map(|spec| json!({"spec-id": spec["spec-id"], "fields": []}));
    let snapshots = list("snapshots").map(|snapshot| {
        json!({
            "snapshot-id": snapshot["snapshot-id"],
            "timestamp-ms": snapshot["timestamp-ms"],
            "manifest-list": snapshot["manifest-list"],
            "sequence-number": 0,
            "summary": {"operation": "append"},
        })
    });
    let mut outline = json!({
        "format-version": 2,
        "table-uuid": Uuid::nil().to_string(),
        "last-sequence-number": 0,
        "last-column-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": []}],
        "current-schema-id": 0,
        "partition-specs": Json::from_iter(specs),
        "default-spec-id": 0,
        "last-partition-id": 0,
        "sort-orders": [],
        "default-sort-order-id": 0,
        "snapshots": Json::from_iter(snapshots),
    });
    let kept = [
        "table-uuid",
        "location",
        "last-updated-ms",
        "properties",
        "metadata-log",
        "statistics",
        "partition-statistics",
    ];
    for key in kept.into_iter().filter(|key| !table[key].is_null()) {
        outline[key] = table[key].clone();
    }
    Some(outline)
}
