//! Deletes the metadata files that a commit has pushed out of a table's log.

use std::collections::HashSet;
use std::time::Duration;

use iceberg::spec::TableMetadata;
use itertools::Itertools;
use lakegate_cache::Stores;

use super::collects_garbage;
use super::paths::{is_metadata, name, parent};
use super::territory::Territory;
use crate::iceberg::write::{Draft, Proposal, Stored};

pub(super) const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";
pub(super) const PREVIOUS_VERSIONS: &str = "write.metadata.previous-versions-max";

/// How long a commit waits for the deletion, which goes on without it.
const PATIENCE: Duration = Duration::from_millis(250);

impl Proposal<'_> {
    /// Called once the proposal is known to be the table.
    pub(in crate::iceberg::write) async fn retire_metadata_files(&self, draft: &Draft) {
        let log = self.metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
        let log: HashSet<_> = log.map(|file| name(file)).collect();
        let earlier = self.base.metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
        let retired = earlier.filter(|file| !log.contains(name(file))).collect_vec();
        if retired.is_empty() || !deletes_retired(&self.metadata) {
            return;
        }
        // The log of a table that was copied or moved begins with the files of the original.
        let Ok(territory) = Territory::of(&self.base.metadata, None) else { return };
        let Ok(twins) = draft.registrar.twins(&draft.name, self.base).await else { return };
        let in_use = twins.iter().flat_map(Stored::metadata_files).collect_vec();
        let is_own = |file: &&String| {
            let folder = Stores::folder_key(parent(file)).unwrap_or_default();
            is_metadata(name(file))
                && !in_use.contains(file)
                && territory.metadata.iter().any(|it| it.key == folder)
        };
        let (stores, files) = (self.base.stores.clone(), retired.into_iter().filter(is_own));
        let files = files.cloned().collect();
        let deletion = tokio::spawn(async move {
            if let Err(error) = stores.delete(files).await {
                tracing::warn!(%error, "left a metadata file that no table uses");
            }
        });
        drop(tokio::time::timeout(PATIENCE, deletion).await);
    }
}

/// Whether files go once they have left the log. Each lists all snapshots so far, so to keep them,
/// as Iceberg does by default, takes space in the square of the commits.
pub(super) fn deletes_retired(table: &TableMetadata) -> bool {
    match table.properties().get(DELETE_AFTER_COMMIT) {
        Some(enabled) => enabled.eq_ignore_ascii_case("true"),
        None => collects_garbage(|key| table.properties().get(key)),
    }
}
