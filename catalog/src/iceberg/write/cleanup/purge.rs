//! The files that go with a dropped table.

use std::collections::HashSet;

use lakegate_sql::{Result, SqlState};

use super::reach::Reached;
use super::strays::Strays;
use super::territory::Territory;
use crate::iceberg::write::Stored;

/// The files that go with a dropped table.
#[derive(Debug, Default)]
pub(in crate::iceberg::write) struct Purge {
    pub(in crate::iceberg::write) files: Vec<String>,
    /// Whether they are all that it reaches, so that its catalog may be left to delete them.
    pub(in crate::iceberg::write) is_all: bool,
}

impl Stored {
    /// What dropping the table does to its files.
    pub(in crate::iceberg::write) async fn purge(&self, twins: Vec<Self>) -> Result<Purge> {
        if !self.owns_files() {
            return Ok(Purge::default());
        }
        let territory = Territory::of(&self.metadata, None)?;
        let mut reached = self.reach(|_| true).await?;
        reached.add(self.metadata_files()).await?;
        let mut strays = match Strays::of(self, &territory, &HashSet::new()).await {
            // Keys that may not list would otherwise never drop a table.
            Err(error) if error.state == SqlState::InsufficientPrivilege => {
                return Ok(Purge::default());
            }
            strays => strays?,
        };
        strays.add_twins(twins).await?;
        // A catalog's purge also takes the files that manifests list as deleted.
        let mut former = Reached::default();
        former.add(std::mem::take(&mut reached.former)).await?;
        let mut files = reached.files;
        files.extend(strays.retired.clone().into_iter().chain(strays.recent.clone()));
        let count = files.len();
        files.retain(|key, _| territory.owns(key));
        strays.spare(&mut files, &HashSet::new());
        let is_all = files.len() == count
            && reached.gap.is_none()
            && former.files.keys().all(|key| territory.owns(key));
        Ok(Purge { files: files.into_values().collect(), is_all })
    }
}
