//! The files that a table's metadata leads to.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::{AsOf, Error, Result, SqlState};
use percent_encoding::percent_decode_str;

use super::paths::name;
use crate::iceberg::manifest_list::Listed;
use crate::iceberg::metadata::Metadata;
use crate::iceberg::version::Version;
use crate::iceberg::write::{Draft, Registrar, Stored, conflict};
use crate::{TableName, store_error};

/// How often a table is read again because others expire its snapshots meanwhile.
const READINGS: usize = 16;

/// Some files.
#[derive(Debug, Default)]
pub(super) struct Reached {
    /// Their locations, by key: the canonical spelling of where each leads.
    pub(super) files: HashMap<String, String>,
    /// The paths of those that their manifests list as deleted.
    pub(super) former: Vec<String>,
    /// Set if a manifest or a list of them is gone, so that there may be more.
    pub(super) gap: Option<Error>,
}

/// The paths that have been met so far.
#[derive(Default)]
struct Walk {
    paths: HashSet<Arc<str>>,
    former: Vec<String>,
    gap: Option<Error>,
}

impl Reached {
    pub(super) async fn add(&mut self, paths: Vec<String>) -> Result<()> {
        let keyed = |path: String| match Stores::canonical(&path) {
            Ok(_) => Ok((Stores::canonical(&Stores::followed(&path)?)?, path)),
            // It lies in no folder of ours, but its name still counts.
            Err(_) => Ok((path.clone(), path)),
        };
        let keying = tokio::task::spawn_blocking(move || paths.into_iter().map(keyed).collect());
        let keyed: Result<Vec<_>, _> = keying.await.map_err(Error::internal)?;
        self.files.extend(keyed.map_err(store_error)?);
        Ok(())
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.gap = self.gap.take().or(other.gap);
    }

    /// Takes these files out of `doomed`. A mount, a bucket's alias or an escape can give a file a
    /// second key, so each that is not `located` at its own also saves those that share its name.
    pub(super) fn spare(&self, doomed: &mut HashMap<String, String>, located: &HashSet<String>) {
        let elsewhere = self.files.keys().filter(|key| !located.contains(*key));
        let names: HashSet<_> = elsewhere.map(|key| unescaped(key)).collect();
        doomed.retain(|key, _| !self.files.contains_key(key) && !names.contains(&*unescaped(key)));
    }
}

impl Stored {
    /// The lists, manifests, statistics and live files of some snapshots.
    pub(super) async fn reach(&self, wanted: impl Fn(i64) -> bool + Sync) -> Result<Reached> {
        let table = &self.metadata;
        let of_columns = table.statistics_iter().map(|it| (it.snapshot_id, &it.statistics_path));
        let of_partitions =
            table.partition_statistics_iter().map(|it| (it.snapshot_id, &it.statistics_path));
        let statistics = of_columns.chain(of_partitions).filter(|(id, _)| wanted(*id));
        let statistics = statistics.map(|(_, path)| path.clone()).collect();
        let mut reached = self.reach_from(self.current()?.metadata, wanted).await?;
        reached.add(statistics).await?;
        Ok(reached)
    }

    /// The same but for statistics, from any metadata that this table's keys can follow.
    pub(super) async fn reach_from(
        &self,
        metadata: Arc<Metadata>,
        wanted: impl Fn(i64) -> bool + Sync,
    ) -> Result<Reached> {
        let mut walk = Walk::default();
        for snapshot in &metadata.snapshots {
            if wanted(snapshot.snapshot_id) {
                let as_of = AsOf::Snapshot(snapshot.snapshot_id);
                let (stores, cache) = (self.stores.clone(), self.cache.clone());
                walk.paths.extend(snapshot.manifest_list.as_deref().map(Arc::from));
                walk.snapshot(&Version::new(Arc::clone(&metadata), Some(&as_of), stores, cache)?)
                    .await?;
            }
        }
        let mut reached = Reached { gap: walk.gap, former: walk.former, ..Reached::default() };
        reached.add(walk.paths.into_iter().map(|path| path.to_string()).collect()).await?;
        Ok(reached)
    }

    /// The current metadata file, if the catalog tells of it, and those in its log.
    pub(super) fn metadata_files(&self) -> Vec<String> {
        let earlier = self.metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone());
        earlier.chain(self.file.clone()).collect()
    }

    pub(super) fn has_snapshot(&self, id: i64) -> bool {
        self.metadata.snapshot_by_id(id).is_some()
    }
}

impl Walk {
    async fn snapshot(&mut self, version: &Version) -> Result<()> {
        let list = version.manifest_list(&version.stores).await;
        let Some(list) = self.unless_gone(list)? else { return Ok(()) };
        let new = list.0.iter().filter(|it| self.paths.insert(Arc::clone(&it.path))).collect_vec();
        if !self.manifests(version, &new).await? {
            for manifest in new {
                self.manifests(version, &[manifest]).await?;
            }
        }
        Ok(())
    }

    /// Says whether all were there.
    async fn manifests(&mut self, version: &Version, manifests: &[&Listed]) -> Result<bool> {
        let runs = version.runs(&version.stores, manifests, |runs| {
            for run in runs {
                self.paths.extend(run.entries().map(|(_, entry)| Arc::clone(&entry.path)));
                let entries = run.manifest.entries.iter().enumerate();
                let deleted = entries.filter(|(row, _)| run.rows.binary_search(row).is_err());
                self.former.extend(deleted.map(|(_, entry)| entry.path.to_string()));
                run.rows.clear();
            }
            Ok(())
        });
        let outcome = runs.await;
        Ok(self.unless_gone(outcome)?.is_some())
    }

    fn unless_gone<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.state == SqlState::UndefinedFile => {
                self.gap = Some(error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// A table as it now is, with all that it uses. A gap in that is no passing effect of an expiry.
pub(super) async fn in_use(
    registrar: &dyn Registrar,
    name: &TableName,
) -> Result<Option<(Stored, Reached)>> {
    let Some(mut table) = registrar.load(name).await? else { return Ok(None) };
    for _ in 0..READINGS {
        let mut used = table.reach(|_| true).await?;
        let Some(now) = registrar.load(name).await? else { return Ok(None) };
        let has_shrunk = table.metadata.snapshots().any(|it| !now.has_snapshot(it.snapshot_id()));
        let is_broken = used.gap.is_some() && !has_shrunk;
        // What was committed meanwhile may have taken in a file that is old.
        used.extend(now.reach(|id| !table.has_snapshot(id)).await?);
        if used.gap.is_none() || is_broken {
            used.add(now.metadata_files()).await?;
            return Ok(Some((now, used)));
        }
        table = now;
    }
    Err(conflict(name, "Others kept expiring its snapshots"))
}

impl Draft {
    /// The table as it now is, with all that it uses. Fails if any of that is in doubt.
    pub(super) async fn in_use(&self) -> Result<(Stored, Reached)> {
        let found = in_use(self.registrar.as_ref(), &self.name).await?;
        let found = found.filter(|(table, _)| table.metadata.uuid() == self.metadata.uuid());
        let (table, mut used) = found.ok_or_else(|| conflict(&self.name, "It was dropped"))?;
        self.check_owns_files(&table)?;
        used.gap.take().map_or(Ok((table, used)), Err)
    }
}

fn unescaped(key: &str) -> Cow<'_, str> {
    percent_decode_str(name(key)).decode_utf8_lossy()
}
