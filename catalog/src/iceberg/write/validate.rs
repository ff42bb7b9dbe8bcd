//! Decides whether a draft means the same after what others have committed since it read the table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{Operation, SnapshotRef, TableMetadata};
use itertools::Itertools;
use lakegate_sql::fingerprint::Fingerprint;
use lakegate_sql::{Result, SqlState};

use super::draft::{Draft, check_writable};
use super::files::ContentFile;
use super::reads::{Isolation, Read};
use super::registrar::Stored;
use super::{conflict, positions};
use crate::iceberg::declared::DeclaredTypes;
use crate::iceberg::manifest::Content;
use crate::iceberg::schema::NAME_MAPPING;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::prune::Filter;
use crate::{DataFile, Lookup, Selection, Table};

/// Why a draft cannot be committed, if there is a reason.
type Cause = Option<&'static str>;

const OUT_OF_HISTORY: &str = "It was rolled back, or the version that was read has expired";
const SAME_ROWS: &str = "The same rows were deleted, updated or moved";

impl Draft {
    /// Fails with 40001 unless the changes can be made on top of `table`.
    pub(super) async fn validate(&self, table: &Stored) -> Result<()> {
        let cause = match self.changed_definition(table)? {
            None => match self.changed_rows(table).await {
                Err(error) if error.state == SqlState::UndefinedFile => Some(OUT_OF_HISTORY),
                cause => cause?,
            },
            cause => cause,
        };
        cause.map_or(Ok(()), |cause| Err(conflict(&self.name, cause)))
    }

    fn changed_definition(&self, table: &Stored) -> Result<Cause> {
        let (then, now) = (&self.base.metadata, &table.metadata);
        if now.uuid() != then.uuid() {
            return Ok(Some("It was replaced"));
        }
        check_writable(now)?;
        if now.current_schema_id() != then.current_schema_id()
            || DeclaredTypes::of(now.properties())? != DeclaredTypes::of(then.properties())?
            || (!self.updates.is_empty() && definition(now) != definition(then))
        {
            return Ok(Some("It was altered"));
        }
        Ok(self.expires_what_is_named(table)?.then_some("A branch or tag was moved"))
    }

    /// Whether we remove a branch or tag that has moved, or a snapshot that one has come to name.
    fn expires_what_is_named(&self, table: &Stored) -> Result<bool> {
        let (mut snapshots, mut names) = (HashSet::<&i64>::new(), HashSet::new());
        for update in &self.updates {
            match update {
                TableUpdate::RemoveSnapshots { snapshot_ids } => snapshots.extend(snapshot_ids),
                TableUpdate::RemoveSnapshotRef { ref_name } => _ = names.insert(ref_name),
                _ => {}
            }
        }
        if snapshots.is_empty() && names.is_empty() {
            return Ok(false);
        }
        let then = refs(&self.base)?;
        Ok(refs(table)?.iter().any(|(name, id)| match names.contains(name) {
            true => then.get(name) != Some(id),
            false => snapshots.contains(id),
        }))
    }

    async fn changed_rows(&self, table: &Stored) -> Result<Cause> {
        if table.metadata.current_snapshot_id() == self.snapshot {
            return Ok(None);
        }
        if self.rolls_back {
            return Ok(Some("Its rows were changed"));
        }
        let reads = self.reads.all();
        let watched = reads.iter().filter(|it| it.isolation == Isolation::Serializable);
        let watched = watched.collect_vec();
        if watched.is_empty() && self.delta.touched.is_empty() && self.delta.removed.is_empty() {
            return Ok(None);
        }
        let Some(since) = snapshots_since(self.snapshot, &table.metadata) else {
            return Ok(Some(OUT_OF_HISTORY));
        };
        let version = |id: Option<i64>| match id == self.snapshot {
            true => self.base.version(&self.base.metadata, id),
            false => table.version(&table.metadata, id),
        };
        // A compaction changes files but no row, so only what lies between compactions is compared.
        let compacts = |it: &&SnapshotRef| it.summary().operation == Operation::Replace;
        let runs = since.chunk_by(|a, b| compacts(a) == compacts(b));
        for run in runs.filter(|run| !compacts(&run[0]) && !watched.is_empty()) {
            let before = version(run[0].parent_snapshot_id())?;
            let after = version(run.last().map(|last| last.snapshot_id()))?;
            for read in &watched {
                if let Some(cause) = self.changed_within(read, &before, &after).await? {
                    return Ok(Some(cause));
                }
            }
        }
        if self.delta.touched.is_empty() {
            return Ok(None);
        }
        self.changed_touched(&reads, &version(self.snapshot)?, &table.current()?).await
    }

    /// Compares the files that may hold rows which a scan would find.
    async fn changed_within(
        &self,
        read: &Read,
        before: &Version,
        after: &Version,
    ) -> Result<Cause> {
        let identities = |mut selection: Selection| -> HashMap<Arc<str>, Fingerprint> {
            // Each load may come with other keys, which change no row.
            selection.stores = self.base.stores.clone();
            let paths = selection.files.iter().map(|file| Arc::clone(&file.object.location));
            paths.zip(selection.identities()).collect()
        };
        let before = identities(select(before, &read.filter).await?);
        let after = identities(select(after, &read.filter).await?);
        if after.keys().any(|path| !before.contains_key(path)) {
            return Ok(Some("Rows that this transaction may have read were added or updated"));
        }
        let has_lost_rows = !read.is_of_targets && before != after;
        Ok(has_lost_rows.then_some("Rows that this transaction may have read were deleted"))
    }

    /// Looks for new deletes in the files that we take rows from. The filters of `reads` rule out
    /// the equality deletes of other keys.
    async fn changed_touched(
        &self,
        reads: &[Read],
        then: &Version,
        now: &Version,
    ) -> Result<Cause> {
        let touched = |selection: Selection| -> HashMap<Arc<str>, DataFile> {
            let files = selection.files.into_iter().map(|it| (Arc::clone(&it.object.location), it));
            files.filter(|(path, _)| self.delta.touched.contains(path)).collect()
        };
        let everything = reads.is_empty().then(Filter::default);
        let (mut thinned, mut theirs) = (HashSet::new(), HashSet::new());
        let mut unseen = self.delta.touched.clone();
        self.delta.added.iter().for_each(|file| _ = unseen.remove(&file.path));
        for filter in reads.iter().map(|read| &read.filter).chain(&everything) {
            let after = touched(select(now, filter).await?);
            for (path, before) in touched(select(then, filter).await?) {
                unseen.remove(&path);
                let Some(after) = after.get(&path) else { return Ok(Some(SAME_ROWS)) };
                // Rewritten rows keep their sequence number, so equality deletes still reach them.
                if !self.delta.keeps_rows
                    && !after.equality_files().is_subset(&before.equality_files())
                {
                    return Ok(Some(SAME_ROWS));
                }
                let new = &after.position_files() - &before.position_files();
                if new.is_empty() {
                    continue;
                }
                if self.delta.removed.contains(&path) {
                    return Ok(Some(SAME_ROWS));
                }
                theirs.extend(new);
                thinned.insert(path);
            }
        }
        // A scan has found each of them, so its filter must have.
        if !unseen.is_empty() {
            return Ok(Some(SAME_ROWS));
        }
        if theirs.is_empty() {
            return Ok(None);
        }
        let theirs = ContentFile::find(now, |entry, _| theirs.contains(&entry.path)).await?;
        let ours = self.delta.added.iter().map(Arc::as_ref).filter(|file| {
            file.content == Content::PositionDeletes
                && file.referenced.as_deref().is_some_and(|of| thinned.contains(of))
        });
        let (ours, theirs) = (ours.collect_vec(), theirs.iter().collect_vec());
        Ok((!positions::are_apart(&now.stores, &ours, &theirs).await?).then_some(SAME_ROWS))
    }
}

async fn select(version: &Version, filter: &Filter) -> Result<Selection> {
    IcebergTable::new(version.clone())?.select(filter, &Lookup::default()).await
}

/// The snapshots that lead from `read` to the current one, oldest first, if all are still there.
fn snapshots_since(read: Option<i64>, table: &TableMetadata) -> Option<Vec<&SnapshotRef>> {
    let (mut line, mut id) = (Vec::new(), table.current_snapshot_id());
    while id != read {
        let snapshot =
            table.snapshot_by_id(id?).filter(|_| line.len() < table.snapshots().len())?;
        line.push(snapshot);
        id = snapshot.parent_snapshot_id();
    }
    line.reverse();
    Some(line)
}

/// The snapshot of each branch and tag.
fn refs(table: &Stored) -> Result<HashMap<String, i64>> {
    let metadata = table.current()?.metadata;
    Ok(metadata.refs.iter().map(|(name, it)| (name.clone(), it.snapshot_id)).collect())
}

/// What a change of definition builds on: the ids in use, and the name mapping.
fn definition(table: &TableMetadata) -> impl PartialEq {
    let counts = [
        table.schemas_iter().len(),
        table.partition_specs_iter().len(),
        table.sort_orders_iter().len(),
    ];
    let last = [table.last_column_id(), table.last_partition_id()];
    let mapping = table.properties().get(NAME_MAPPING);
    (counts, last, table.default_partition_spec_id(), table.default_sort_order_id(), mapping)
}
