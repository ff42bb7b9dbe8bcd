//! Iceberg tables, and the REST and embedded catalogs.
//!
//! A catalog gives a table's `metadata`, from which a `version` is chosen. Its `manifest_list` and
//! `manifest`s are decoded once into the `cache`. A `table` selects files by judging their `bounds`,
//! and attaches their `deletes`. All that changes a table is in [`mod@write`].

mod bounds;
mod cache;
mod declared;
mod deletes;
mod embedded;
mod health;
mod inspect;
mod manifest;
mod manifest_list;
mod metadata;
mod partition;
mod rest;
mod schema;
mod table;
mod value;
mod version;
mod view;
pub mod write;

use std::sync::Arc;

use lakegate_cache::Stores;
use lakegate_sql::{AsOf, Result};

pub use self::cache::MetadataCache;
pub use self::embedded::EmbeddedCatalog;
pub use self::health::Health;
use self::inspect::{Inspection, Kind};
use self::metadata::Metadata;
pub use self::partition::Transform;
pub use self::rest::{RestCatalog, RestConfig};
use self::table::IcebergTable;
use self::version::Version;
pub use self::view::IcebergView;
use crate::connector::no_time_travel;
use crate::{Environment, Lookup, Table, TableName};

/// The name to look up in a catalog: `t` for `t$snapshots` and the other metadata tables.
pub fn base_name(name: &TableName) -> TableName {
    let table = Kind::split(&name.table).map_or(name.table.as_str(), |(table, _)| table);
    TableName { schema: name.schema.clone(), table: table.to_owned() }
}

/// The table whose metadata file is at `metadata_location`. `name` may end in `$snapshots` or the
/// like, for a metadata table.
pub(crate) async fn load_table(
    name: &TableName,
    metadata_location: &str,
    as_of: Option<&AsOf>,
    environment: &Environment,
    lookup: &Lookup,
) -> Result<Arc<dyn Table>> {
    let Environment { stores, iceberg: cache, .. } = environment;
    let metered = stores.metered(Arc::clone(&lookup.meter));
    let metadata = cache.metadata(&metered, metadata_location).await?;
    open_table(name, metadata, as_of, stores, cache)
}

/// A view under a name, which may be that of a metadata table that it lacks.
fn open_view(
    name: &TableName,
    view: IcebergView,
    as_of: Option<&AsOf>,
) -> Result<Option<Arc<dyn Table>>> {
    no_time_travel(name, as_of)?;
    Ok((base_name(name) == *name).then(|| Arc::new(view) as _))
}

fn open_table(
    name: &TableName,
    metadata: Arc<Metadata>,
    as_of: Option<&AsOf>,
    stores: &Stores,
    cache: &MetadataCache,
) -> Result<Arc<dyn Table>> {
    let open = || -> Result<Arc<dyn Table>> {
        let version = Version::new(metadata, as_of, stores.clone(), cache.clone())?;
        Ok(match Kind::split(&name.table) {
            Some((_, kind)) => Arc::new(Inspection::new(kind, version)),
            None => Arc::new(IcebergTable::new(version)?),
        })
    };
    open().map_err(|error| error.context(format!("table \"{name}\"")))
}
