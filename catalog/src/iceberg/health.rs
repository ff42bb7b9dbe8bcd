//! What a table's metadata says of how well it is laid out and kept.

use std::sync::Arc;

use itertools::Itertools;
use lakegate_sql::Result;

use super::manifest::Content;
use super::metadata::Term;
use super::partition::Transform;
use super::version::Version;
use super::write::{Removed, SOURCE};
use crate::Lookup;

/// The layout and the upkeep of an Iceberg table.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// The sizes of the data files in each partition.
    pub partitions: Vec<Vec<u64>>,
    /// How many delete files it has.
    pub delete_files: usize,
    /// How many manifests.
    pub manifests: usize,
    /// How many snapshots.
    pub snapshots: usize,
    /// How many of them `expire_snapshots` would remove, given no argument.
    pub expirable_snapshots: usize,
    /// What it is partitioned by: each is a column and a transform.
    pub partitioning: Vec<(String, Transform)>,
    /// The columns that it is sorted by.
    pub sorted_by: Vec<String>,
    /// The size that its files should have, if it says.
    pub target_file_bytes: Option<u64>,
    /// Whether its files' paths start with a hash.
    pub hashes_prefixes: bool,
    /// The full name of the table over whose files it was made.
    pub source: Option<String>,
}

impl Health {
    /// `None` for a table that we could not mend.
    pub(super) async fn of(version: &Version, lookup: &Lookup) -> Result<Option<Self>> {
        let metadata = &version.metadata;
        if metadata.format_version != 2 {
            return Ok(None);
        }
        let stores = version.stores.metered(Arc::clone(&lookup.meter));
        let list = version.manifest_list(&stores).await?;
        let runs = version.runs(&stores, &list.0.iter().collect_vec(), |_| Ok(())).await?;
        let entries = runs.iter().flat_map(|run| run.entries().zip(run.partition_keys(version)));
        let (data, deletes): (Vec<_>, Vec<_>) =
            entries.partition(|((_, entry), _)| entry.content == Content::Data);
        let sizes = data.into_iter().map(|((_, entry), partition)| (partition, entry.size));

        let column = |id: i32| Some(version.schema().path(id)?.iter().map(|it| &it.name).join("."));
        let spec =
            metadata.partition_specs.iter().find(|it| it.spec_id == metadata.default_spec_id);
        let fields = spec.into_iter().flat_map(|spec| &spec.fields);
        let order =
            metadata.sort_orders.iter().find(|it| it.order_id == metadata.default_sort_order_id);
        let terms = order.into_iter().flat_map(|order| &order.fields);
        let property = |name: &str| metadata.properties.get(name);
        Ok(Some(Self {
            partitions: sizes.into_group_map().into_values().collect(),
            delete_files: deletes.len(),
            manifests: list.0.len(),
            snapshots: metadata.snapshots.len(),
            expirable_snapshots: Removed::expirable(metadata),
            partitioning: fields
                .filter_map(|it| Some((column(it.source_id?)?, it.transform)))
                .collect(),
            sorted_by: terms.filter_map(|Term { source_id }| column((*source_id)?)).collect(),
            target_file_bytes: property("write.target-file-size-bytes")
                .and_then(|it| it.parse().ok()),
            hashes_prefixes: property("write.object-storage.enabled")
                .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            source: property(SOURCE).cloned(),
        }))
    }
}
