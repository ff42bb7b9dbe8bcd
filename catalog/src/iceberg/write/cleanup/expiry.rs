//! `expire_snapshots`: shortens a table's history, and deletes the files that only that reached.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use lakegate_sql::{Error, Result, SqlState, error};

use super::Removed;
use super::metadata_log::deletes_retired;
use super::reach::Reached;
use super::retention::Expired;
use super::strays::Strays;
use super::territory::Territory;
use crate::iceberg::write::{Draft, Stored, conflict};
use crate::store_error;
use crate::wording::counted;

/// How often an expiry is planned, if others keep moving branches and tags meanwhile.
const ATTEMPTS: usize = 8;

impl Draft {
    /// Commits the removal of what the table's retention no longer keeps, and then deletes the
    /// files that only that reached. A `threshold` replaces the default age, or lengthens the table's.
    pub async fn expire_snapshots(self, threshold: Option<Duration>) -> Result<Removed> {
        let mut attempts = 1;
        let (expired, reached) = loop {
            match self.commit_expiry(threshold).await {
                Err(error)
                    if error.state == SqlState::SerializationFailure && attempts < ATTEMPTS =>
                {
                    attempts += 1
                }
                outcome => break outcome?,
            }
        };
        let (files, warnings) = self.delete_expired(&expired, reached).await?;
        Ok(Removed { snapshots: expired.snapshots.len(), refs: expired.refs, files, warnings })
    }

    /// Gives what it removed, and at least the files that this reached.
    async fn commit_expiry(&self, threshold: Option<Duration>) -> Result<(Expired, Reached)> {
        let (first, planned) = self.plan_expiry(threshold).await?;
        if planned.snapshots.is_empty() && planned.refs.is_empty() {
            return Ok(Default::default());
        }
        let reached = first.base.reach(|id| planned.snapshots.contains(&id)).await?;
        // That may have taken long enough for a rollback, a new tag or a longer retention.
        let (mut draft, mut expired) = self.plan_expiry(threshold).await?;
        expired.snapshots.retain(|id| planned.snapshots.contains(id));
        let ids = expired.snapshots.iter().copied().collect_vec();
        draft.update(|mut table| {
            for name in &expired.refs {
                table = table.remove_ref(name);
            }
            for id in &ids {
                table = table.remove_statistics(*id).remove_partition_statistics(*id);
            }
            Ok(table.remove_snapshots(&ids))
        })?;
        draft.commit().await?;
        Ok((expired, reached))
    }

    /// A draft of the table as it now is, and what has expired in it.
    async fn plan_expiry(&self, threshold: Option<Duration>) -> Result<(Self, Expired)> {
        let draft = Self::open(Arc::clone(&self.registrar), &self.name, None).await?;
        let draft = draft.filter(|draft| draft.metadata.uuid() == self.metadata.uuid());
        let draft = draft.ok_or_else(|| conflict(&self.name, "It was dropped"))?;
        self.check_owns_files(&draft.base)?;
        let now = chrono::Utc::now().timestamp_millis();
        let expired = Expired::of(&draft.base.current()?.metadata, threshold, now)?;
        Ok((draft, expired))
    }

    /// Judges by the table as it now is, whatever the catalog made of our request. Gives the files
    /// that it deleted, and warnings of those that it left.
    async fn delete_expired(
        &self,
        expired: &Expired,
        reached: Reached,
    ) -> Result<(Vec<String>, Vec<Error>)> {
        let (mut doomed, nowhere) = (reached.files, HashSet::new());
        let table = match doomed.is_empty() {
            true => Stored::clone(&self.base),
            false => {
                let (table, used) = self.in_use().await?;
                used.spare(&mut doomed, &nowhere);
                table
            }
        };
        // A folder that only has the table's name may be that of a Hive table whose files it added.
        let territory = Territory::of(&table.metadata, None)?;
        let mut strays = Strays::of(&table, &territory, &expired.snapshots).await?;
        strays.add_twins(self.registrar.twins(&self.name, &table).await?).await?;
        if deletes_retired(&table.metadata) {
            doomed.extend(strays.retired.clone());
        }
        let mut warnings = strays.spare(&mut doomed, &nowhere);
        let (own, foreign): (Vec<_>, Vec<_>) =
            doomed.into_iter().partition(|(key, _)| territory.owns(key));
        if let Some((_, example)) = foreign.iter().min().filter(|_| !table.borrows_files()) {
            let count = counted(foreign.len(), "file");
            let warning = error!(Warning, "left {count} outside the table's folders");
            warnings.push(warning.with_detail(format!("Another table may own {example}.")));
        }
        let files = own.into_iter().map(|(_, location)| location).collect_vec();
        table.stores.delete(files.clone()).await.map_err(store_error)?;
        Ok((files, warnings))
    }
}
