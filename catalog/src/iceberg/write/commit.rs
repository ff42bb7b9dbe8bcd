//! Publishes a draft: validates it against what others have committed, and swaps until it holds.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, TableMetadata};
use lakegate_sql::fingerprint::Fingerprint;
use lakegate_sql::{Error, Result, SqlState, bail, error};
use parking_lot::Mutex;
use uuid::Uuid;

use super::draft::{Draft, check_writable};
use super::proposal::Proposal;
use super::registrar::{Outcome, Stored};
use super::{conflict, invalid, snapshot};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::prune::Filter;
use crate::{Lookup, Table};

const ATTEMPTS: u32 = 24;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// When to look for a commit whose outcome is unknown.
const LOOKS: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// The commits of this process take turns at each table, rather than undo each other's work.
/// A table goes by its UUID, and a new one by the name that it competes for.
static TURNS: Mutex<BTreeMap<String, Weak<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

impl Draft {
    /// Makes the changes everybody's, whole or not at all. Only SQLSTATE 08007 leaves it open which.
    pub async fn commit(&self) -> Result<()> {
        if !self.is_new && self.updates.is_empty() && self.delta.is_empty() {
            return Ok(());
        }
        let turns = match self.is_new {
            true => turns(self.name.to_string()),
            false => turns(self.metadata.uuid().to_string()),
        };
        let _turn = turns.lock().await;
        let id = (!self.delta.is_empty()).then(snapshot::new_id);
        let mut table = if self.is_new { Stored::clone(&self.base) } else { self.reload().await? };
        for attempt in 0..ATTEMPTS {
            self.validate(&table).await?;
            let mut proposal = self.propose(&table, id).await?;
            // If we are stopped from here on, the files may be the table's.
            proposal.keep_files(true);
            let outcome = self.registrar.swap(&self.name, &mut proposal).await;
            match outcome.inspect_err(|_| proposal.keep_files(false))? {
                Outcome::Applied => {
                    proposal.retire_metadata_files().await;
                    return Ok(());
                }
                Outcome::Acknowledged if self.stands(&proposal, id).await? => return Ok(()),
                Outcome::Acknowledged => {
                    tracing::warn!(table = %self.name, "the catalog lost a commit that it acknowledged");
                    // Whoever saw it in between may bring it back, by the same fault.
                    proposal.files.iter().for_each(|file| file.keep_for_good());
                }
                Outcome::Unknown(cause) => return self.look_for(&proposal, id, cause).await,
                Outcome::Conflict => {}
            }
            let longest = LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(attempt));
            tokio::time::sleep(longest * u32::from(Uuid::new_v4().as_bytes()[0]) / 255).await;
            // Something on the way may have sent our request twice, and so made the conflict.
            let current = match self.registrar.load(&self.name).await {
                Ok(Some(current)) if proposal.is_in(&current.metadata) => return Ok(()),
                Ok(current) => current,
                // What has the name is no table of ours.
                Err(cause)
                    if self.is_new
                        && matches!(
                            cause.state,
                            SqlState::FeatureNotSupported | SqlState::WrongObjectType
                        ) =>
                {
                    None
                }
                Err(cause) => return self.look_for(&proposal, id, cause).await,
            };
            proposal.keep_files(false);
            if self.is_new {
                bail!(DuplicateTable, "relation \"{}\" already exists", self.name.table);
            }
            table = current.ok_or_else(|| conflict(&self.name, "It was dropped"))?;
        }
        Err(conflict(&self.name, format!("Others committed first {ATTEMPTS} times")))
    }

    async fn reload(&self) -> Result<Stored> {
        self.registrar.load(&self.name).await?.ok_or_else(|| conflict(&self.name, "It was dropped"))
    }

    /// Whether the changes mean the same on top of `table` as where they were made.
    async fn validate(&self, table: &Stored) -> Result<()> {
        let (then, now) = (&self.base.metadata, &table.metadata);
        let refuse = |cause| Err(conflict(&self.name, cause));
        if now.uuid() != then.uuid() {
            return refuse("It was replaced");
        }
        check_writable(now)?;
        if now.current_schema_id() != then.current_schema_id()
            || (!self.updates.is_empty() && definition_ids(now) != definition_ids(then))
        {
            return refuse("It was altered");
        }
        for update in &self.updates {
            if let TableUpdate::RemoveSnapshots { snapshot_ids } = update
                && table
                    .current()?
                    .metadata
                    .refs
                    .values()
                    .any(|it| snapshot_ids.contains(&it.snapshot_id))
            {
                return refuse("A branch or tag now names one of the snapshots");
            }
        }
        if now.current_snapshot_id() == self.snapshot {
            return Ok(());
        }
        if self.is_serializable {
            return refuse("Its rows were changed");
        }
        if self.delta.touched.is_empty() && self.delta.removed.is_empty() {
            return Ok(());
        }
        let parent = |id: &i64| now.snapshot_by_id(*id)?.parent_snapshot_id();
        let ancestors = std::iter::successors(now.current_snapshot_id(), parent);
        if let Some(read) = self.snapshot
            && !ancestors.take(now.snapshots().len() + 1).any(|id| id == read)
        {
            return refuse("It was rolled back, or the version that was read has expired");
        }
        let before = self.touched_files(self.base.version(then, self.snapshot)?).await?;
        if self.touched_files(table.current()?).await? != before {
            return refuse("Rows in the same files were deleted, updated or moved");
        }
        Ok(())
    }

    /// All that decides the rows of the files that we take rows from.
    async fn touched_files(&self, version: Version) -> Result<HashMap<Arc<str>, Fingerprint>> {
        let mut selection =
            IcebergTable::new(version)?.select(&Filter::default(), &Lookup::default()).await?;
        // Each load may come with other keys, which change no row.
        selection.stores = self.base.stores.clone();
        let paths = selection.files.iter().map(|file| Arc::clone(&file.object.location));
        Ok(paths
            .zip(selection.identities())
            .filter(|(path, _)| self.delta.touched.contains(path))
            .collect())
    }

    async fn propose<'a>(&self, base: &'a Stored, id: Option<i64>) -> Result<Proposal<'a>> {
        let updated = |previous: Option<String>| {
            let builder = base.metadata.clone().into_builder(previous);
            self.updates
                .iter()
                .try_fold(builder, |builder, update| update.clone().apply(builder))
                .map_err(invalid)
        };
        let (mut builder, mut files) = (updated(base.file.clone())?, Vec::new());
        if let Some(id) = id {
            let table = updated(None)?.build().map_err(invalid)?.metadata;
            let parent = base.version(&table, table.current_snapshot_id())?;
            let (snapshot, written) = self.delta.write(id, &table, &parent).await?;
            builder = builder.set_branch_snapshot(snapshot, MAIN_BRANCH).map_err(invalid)?;
            files = written.into_iter().chain(self.new_files()).collect();
        }
        let built = builder.build().map_err(invalid)?;
        Ok(Proposal {
            base,
            is_new: self.is_new,
            metadata: built.metadata,
            updates: built.changes,
            snapshot: id,
            files,
        })
    }

    /// Whether an acknowledged commit holds. That it is missing proves nothing, since it may have
    /// expired or the answer may be old; only another snapshot with its sequence number does.
    async fn stands(&self, proposal: &Proposal<'_>, id: Option<i64>) -> Result<bool> {
        let Some(ours) = id.and_then(|id| proposal.metadata.snapshot_by_id(id)) else {
            return Ok(true);
        };
        let now = match self.registrar.load(&self.name).await {
            Ok(Some(now)) if !proposal.is_in(&now.metadata) => now.metadata,
            _ => return Ok(true),
        };
        let (base, number) = (&proposal.base.metadata, ours.sequence_number());
        let is_in_doubt = if now.uuid() != base.uuid() {
            self.is_new
        } else if now.snapshots().any(|snapshot| snapshot.sequence_number() == number) {
            return Ok(false);
        } else {
            now.last_sequence_number() < number && now.last_updated_ms() > base.last_updated_ms()
        };
        if is_in_doubt {
            let cause = error!(IoError, "The catalog acknowledged it, but shows another change");
            self.look_for(proposal, id, cause).await?;
        }
        Ok(true)
    }

    /// Not finding a commit proves nothing, since its request may still be on the way.
    async fn look_for(&self, proposal: &Proposal<'_>, id: Option<i64>, cause: Error) -> Result<()> {
        for pause in LOOKS {
            tokio::time::sleep(pause).await;
            if let Ok(Some(current)) = self.registrar.load(&self.name).await
                && proposal.is_in(&current.metadata)
            {
                return Ok(());
            }
        }
        let sign = id.map_or("the table".into(), |id| {
            format!("\"{}$snapshots\" for snapshot {id}", self.name.table)
        });
        Err(error!(
            TransactionResolutionUnknown,
            "the outcome of the commit to \"{}\" is unknown", self.name
        )
        .with_detail(format!("{}. No file was deleted.", cause.message))
        .with_hint(format!("Look at {sign} before you try again.")))
    }
}

/// What decides the ids that a change of definition assigns.
fn definition_ids(table: &TableMetadata) -> impl PartialEq + use<> {
    let counts = [
        table.schemas_iter().len(),
        table.partition_specs_iter().len(),
        table.sort_orders_iter().len(),
    ];
    let last = [table.last_column_id(), table.last_partition_id()];
    (counts, last, table.default_partition_spec_id(), table.default_sort_order_id())
}

fn turns(table: String) -> Arc<tokio::sync::Mutex<()>> {
    let mut all = TURNS.lock();
    all.retain(|_, turns| turns.strong_count() > 0);
    let turns = all.get(&table).and_then(Weak::upgrade).unwrap_or_default();
    all.insert(table, Arc::downgrade(&turns));
    turns
}
