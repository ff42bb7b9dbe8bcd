//! Shortens a table's history, and deletes the files that nothing reaches.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use lakegate_sql::{Error, Result, bail, error};

use crate::iceberg::write::cleanup::reach::spelt;
use crate::iceberg::write::conflict;
use crate::iceberg::write::draft::Draft;
use crate::iceberg::write::registrar::Stored;
use crate::iceberg::write::settings::Properties;
use crate::store_error;

/// A file that is younger may belong to a transaction that has yet to commit.
const YOUNGEST_ORPHAN: Duration = Duration::from_secs(24 * 3600);

/// What a clean-up did away with.
#[derive(Debug, Default)]
pub struct Removed {
    /// How many snapshots.
    pub snapshots: usize,
    /// The locations of the files.
    pub files: Vec<String>,
}

impl Draft {
    /// Commits the removal of snapshots older than `age`, but for those that a branch or tag keeps,
    /// and then deletes the files that only they reached.
    pub async fn expire_snapshots(mut self, age: Duration) -> Result<Removed> {
        self.check_owns_files()?;
        let now = chrono::Utc::now().timestamp_millis();
        let limit = now.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        let least =
            Properties(self.metadata.properties()).get("history.expire.min-snapshots-to-keep")?;
        let mut kept = HashSet::new();
        for reference in self.base.current()?.metadata.refs.values() {
            let count =
                reference.min_snapshots_to_keep.or(least.filter(|_| reference.kind == "branch"));
            let since =
                reference.max_snapshot_age_ms.map_or(i64::MAX, |age| now.saturating_sub(age));
            let by_id = |id| self.metadata.snapshot_by_id(id);
            let line = std::iter::successors(by_id(reference.snapshot_id), |it| {
                by_id(it.parent_snapshot_id()?)
            });
            let line = line.take(self.metadata.snapshots().len()).zip(0..);
            let line = line.take_while(|(it, depth)| {
                *depth < count.unwrap_or(1).max(1) || it.timestamp_ms() >= since
            });
            kept.extend(line.map(|(snapshot, _)| snapshot.snapshot_id()));
        }
        let old = self.metadata.snapshots().filter(|snapshot| snapshot.timestamp_ms() <= limit);
        let expired = old
            .map(|snapshot| snapshot.snapshot_id())
            .filter(|id| !kept.contains(id))
            .collect_vec();
        if expired.is_empty() {
            return Ok(Removed::default());
        }
        let mut files = self.base.reach(|id| expired.contains(&id)).await?;
        self.update(|mut table| {
            for id in &expired {
                table = table.remove_statistics(*id).remove_partition_statistics(*id);
            }
            Ok(table.remove_snapshots(&expired))
        })?;
        self.commit().await?;
        // What is deleted is judged by the table as it now is, whatever the catalog made of our request.
        let table = self.registrar.load(&self.name).await?;
        let table = table.filter(|table| table.metadata.uuid() == self.metadata.uuid());
        let table = table.ok_or_else(|| conflict(&self.name, "It was dropped"))?;
        let used = table.reach(|_| true).await?;
        files.retain(|key, _| !used.contains_key(key));
        let files = table.own(files)?;
        table.stores.delete(files.clone()).await.map_err(store_error)?;
        Ok(Removed { snapshots: expired.len(), files })
    }

    /// Deletes the files under the table's location that nothing reaches and that are older than `age`.
    pub async fn remove_orphan_files(&self, age: Duration, dry_run: bool) -> Result<Removed> {
        self.check_owns_files()?;
        if age < YOUNGEST_ORPHAN {
            return Err(error!(InvalidParameterValue, "retention_threshold must be at least 1d")
                .with_detail("A younger file may belong to a write that has yet to commit."));
        }
        let (table, limit) =
            (&self.base, SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH));
        let listed =
            table.stores.list_older(self.metadata.location(), limit).await.map_err(store_error)?;
        let mut files = spelt(listed.iter().map(|object| &*object.location))?;
        let used = table.reach(|_| true).await?;
        // A catalog may use metadata files that it does not tell us of.
        let is_metadata =
            |path: &str| path.contains(".metadata.json") || path.ends_with("version-hint.text");
        let own_metadata = format!("{}/metadata/", self.metadata.location());
        let is_foreign = |path: &&String| {
            is_metadata(path)
                && path.strip_prefix(&own_metadata).is_none_or(|name| name.contains('/'))
        };
        if !self.metadata.properties().contains_key("write.metadata.path")
            && let Some(path) = files.values().find(is_foreign)
        {
            bail!(
                ObjectNotInPrerequisiteState,
                "another table lies within the location of \"{}\": {path}",
                self.name
            );
        }
        let known = table.metadata_files()?;
        let unknown = files
            .iter()
            .filter(|(key, path)| path.contains(".metadata.json") && !known.contains_key(*key));
        for (_, path) in unknown.collect_vec() {
            let other = Stored::read(path, &table.stores, &table.cache).await?;
            if other.metadata.uuid() != self.metadata.uuid() {
                bail!(
                    ObjectNotInPrerequisiteState,
                    "another table shares the location of \"{}\": {path}",
                    self.name
                );
            }
        }
        files.retain(|key, path| !used.contains_key(key) && !is_metadata(path));
        let files = table.own(files)?.into_iter().sorted().collect_vec();
        if !dry_run {
            table.stores.delete(files.clone()).await.map_err(store_error)?;
        }
        Ok(Removed { snapshots: 0, files })
    }

    fn check_owns_files(&self) -> Result<()> {
        if self.base.owns_files() {
            return Ok(());
        }
        Err(Error::unsupported(format!("deleting files of \"{}\"", self.name))
            .with_detail("Its gc.enabled is false, so other tables may use them."))
    }
}
