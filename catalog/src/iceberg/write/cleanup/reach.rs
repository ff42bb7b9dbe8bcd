//! The files that a table's metadata leads to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::TableMetadata;
use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::{AsOf, Result};

use crate::iceberg::version::Version;
use crate::iceberg::write::Stored;
use crate::store_error;

/// Locations, by their canonical spelling.
pub(super) type Reached = HashMap<String, String>;

impl Stored {
    /// The lists, manifests, statistics and live files of some snapshots.
    pub(super) async fn reach(&self, wanted: impl Fn(i64) -> bool + Sync) -> Result<Reached> {
        let metadata = self.current()?.metadata;
        let (mut paths, mut opened) = (HashSet::<Arc<str>>::new(), HashSet::<Arc<str>>::new());
        paths.extend(
            statistics(&self.metadata)
                .filter(|(id, _)| wanted(*id))
                .map(|(_, path)| Arc::<str>::from(path)),
        );
        for snapshot in &metadata.snapshots {
            if !wanted(snapshot.snapshot_id) {
                continue;
            }
            let as_of = AsOf::Snapshot(snapshot.snapshot_id);
            let version = Version::new(
                Arc::clone(&metadata),
                Some(&as_of),
                self.stores.clone(),
                self.cache.clone(),
            )?;
            let list = version.manifest_list(&self.stores).await?;
            let manifests =
                list.0.iter().filter(|it| opened.insert(Arc::clone(&it.path))).collect_vec();
            paths.extend(snapshot.manifest_list.as_deref().map(Arc::<str>::from));
            let runs = version.runs(&self.stores, &manifests, |runs| {
                for run in runs {
                    paths.extend(run.entries().map(|(_, entry)| Arc::clone(&entry.path)));
                    run.rows.clear();
                }
                Ok(())
            });
            runs.await?;
        }
        spelt(paths.iter().chain(&opened).map(|path| &**path))
    }

    /// The current metadata file and those before it.
    pub(super) fn metadata_files(&self) -> Result<Reached> {
        let earlier = self.metadata.metadata_log().iter().map(|entry| entry.metadata_file.as_str());
        spelt(earlier.chain(self.file.as_deref()))
    }

    /// Those of `files` that lie under the table's location. Others may be another table's.
    pub(super) fn own(&self, files: Reached) -> Result<Vec<String>> {
        let folder = Stores::canonical(self.metadata.location()).map_err(store_error)? + "/";
        Ok(files
            .into_iter()
            .filter(|(key, _)| key.starts_with(&folder))
            .map(|(_, path)| path)
            .collect())
    }

    /// Whether files that the table no longer uses may be deleted. Others may use them if not.
    pub(crate) fn owns_files(&self) -> bool {
        let setting = self.metadata.properties().get("gc.enabled");
        setting.is_none_or(|enabled| enabled.eq_ignore_ascii_case("true")) || self.borrows_files()
    }

    /// Whether it was made over another table's files. Only we know to delete none of those.
    pub(crate) fn borrows_files(&self) -> bool {
        self.metadata.properties().contains_key(crate::iceberg::write::SOURCE)
    }

    /// What dropping the table does to its files.
    pub(in crate::iceberg::write) async fn purge(&self) -> Result<Purge> {
        if !self.owns_files() {
            return Ok(Purge::default());
        }
        let mut reached = self.reach(|_| true).await?;
        reached.extend(self.metadata_files()?);
        let (count, files) = (reached.len(), self.own(reached)?);
        Ok(Purge { is_all: files.len() == count, files })
    }
}

/// The files that go with a dropped table.
#[derive(Debug, Default)]
pub(in crate::iceberg::write) struct Purge {
    pub(in crate::iceberg::write) files: Vec<String>,
    /// Whether they are all that it reaches, so that its catalog may be left to delete them.
    pub(in crate::iceberg::write) is_all: bool,
}

fn statistics(table: &TableMetadata) -> impl Iterator<Item = (i64, &str)> {
    let of_partitions =
        table.partition_statistics_iter().map(|it| (it.snapshot_id, it.statistics_path.as_str()));
    table
        .statistics_iter()
        .map(|it| (it.snapshot_id, it.statistics_path.as_str()))
        .chain(of_partitions)
}

pub(super) fn spelt<'a>(paths: impl Iterator<Item = &'a str>) -> Result<Reached> {
    paths.map(|path| Ok((Stores::canonical(path).map_err(store_error)?, path.to_owned()))).collect()
}
