//! A table's next metadata, as it is put to its catalog.

use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result};
use serde_json::Value as Json;
use uuid::Uuid;

use super::files::Uncommitted;
use super::registrar::Stored;
use crate::iceberg::declared;

/// A table's next metadata.
#[derive(Debug)]
pub struct Proposal<'a> {
    pub(crate) base: &'a Stored,
    /// Whether the table must not exist. Otherwise it must still be `base`.
    pub(crate) is_new: bool,
    pub(crate) metadata: TableMetadata,
    /// The steps from `base` to `metadata`.
    pub(crate) updates: Vec<TableUpdate>,
    /// The snapshot that it adds.
    pub(super) snapshot: Option<i64>,
    /// The files that are the table's if it is applied.
    pub(super) files: Vec<Arc<Uncommitted>>,
}

impl Proposal<'_> {
    /// Writes the metadata file, for a catalog that keeps a pointer to it.
    pub(crate) async fn write_file(&mut self) -> Result<String> {
        let previous = self.base.file.as_deref().and_then(|file| {
            file.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok()?.checked_add(1)
        });
        let name = format!("{:05}-{}.metadata.json", previous.unwrap_or(0), Uuid::new_v4());
        let file = Uncommitted::of_metadata(&self.base.stores, &self.metadata, &name);
        file.write(&encode(&self.metadata)?).await?;
        // The swap that follows may be abandoned at any point.
        file.keep(true);
        self.files.push(Arc::clone(&file));
        Ok(file.location.clone())
    }

    pub(super) fn keep_files(&self, keep: bool) {
        self.files.iter().for_each(|file| file.keep(keep));
    }

    /// Whether `table` shows that this was applied.
    pub(crate) fn is_in(&self, table: &TableMetadata) -> bool {
        let (ours, theirs) = (&self.metadata, table.properties());
        // A later update may have changed the same property again.
        let has_ours = |key: &String| theirs.get(key) == ours.properties().get(key);
        let shows = |update: &TableUpdate| match update {
            TableUpdate::SetProperties { updates } => updates.keys().all(has_ours),
            TableUpdate::RemoveProperties { removals } => removals.iter().all(has_ours),
            TableUpdate::RemoveSnapshots { snapshot_ids } => {
                snapshot_ids.iter().all(|id| table.snapshot_by_id(*id).is_none())
            }
            TableUpdate::RemoveSnapshotRef { ref_name } => {
                table.snapshot_for_ref(ref_name).is_none()
            }
            TableUpdate::SetSnapshotRef { .. } => {
                table.current_snapshot_id() == ours.current_snapshot_id()
            }
            _ => {
                table.current_schema().as_struct() == ours.current_schema().as_struct()
                    && theirs.keys().filter(|key| key.starts_with(declared::PREFIX)).all(has_ours)
                    && table.default_partition_spec() == ours.default_partition_spec()
                    && table.default_sort_order() == ours.default_sort_order()
            }
        };
        match self.snapshot {
            Some(id) => table.snapshot_by_id(id).is_some(),
            None => table.uuid() == ours.uuid() && self.updates.iter().all(shows),
        }
    }
}

/// The iceberg crate lists these in no order, and readers take the last for the newest.
pub(super) fn encode(metadata: &TableMetadata) -> Result<Vec<u8>> {
    let mut json = serde_json::to_value(metadata).map_err(Error::internal)?;
    let lists = [
        ("snapshots", "sequence-number"),
        ("schemas", "schema-id"),
        ("partition-specs", "spec-id"),
        ("sort-orders", "order-id"),
    ];
    for (list, key) in lists {
        if let Some(items) = json.get_mut(list).and_then(|list| list.as_array_mut()) {
            items.sort_by_key(|item| (item[key].as_i64(), item["timestamp-ms"].as_i64()));
        }
    }
    keep_time_in_order(&mut json);
    serde_json::to_vec(&json).map_err(Error::internal)
}

/// Java refuses metadata whose times go back, as they would after a writer whose clock is ahead.
fn keep_time_in_order(metadata: &mut Json) {
    let mut updated = metadata["last-updated-ms"].as_i64();
    for log in ["snapshot-log", "metadata-log"] {
        let mut latest = None;
        for entry in metadata.get_mut(log).and_then(Json::as_array_mut).into_iter().flatten() {
            latest = latest.max(entry["timestamp-ms"].as_i64());
            entry["timestamp-ms"] = latest.into();
        }
        updated = updated.max(latest);
    }
    metadata["last-updated-ms"] = updated.into();
}
