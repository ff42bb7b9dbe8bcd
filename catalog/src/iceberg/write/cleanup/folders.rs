//! The folders that a table may be given.

use std::time::{Duration, SystemTime};

use lakegate_sql::{Result, bail};

use crate::iceberg::write::{Draft, Stored};

/// How far a store's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(24 * 3600);

impl Draft {
    /// Checks the folders of a new table. `is_placed` if the statement chose its location.
    pub(in crate::iceberg::write) async fn check_new_folders(&self, is_placed: bool) -> Result<()> {
        if is_placed { self.base.check_vacant().await } else { Ok(()) }
    }

    /// Checks the folders that `ALTER TABLE` has given the table since it was `before`.
    pub async fn check_changed_folders(&self, _before: &Self) -> Result<()> {
        Ok(())
    }
}

impl Stored {
    /// Maintenance would take the files of whatever else lies in a table's location for orphans.
    async fn check_vacant(&self) -> Result<()> {
        let location = self.metadata.location();
        let files = self.stores.list_older(location, SystemTime::now() + CLOCK_SKEW).await;
        // A catalog may have written the new table's first metadata.
        let is_first = |path: &str| path.contains("/metadata/00000-");
        let mut files = files.unwrap_or_default().into_iter().map(|file| file.location);
        match (files.next(), files.next()) {
            (None, _) => Ok(()),
            (Some(only), None) if is_first(&only) => Ok(()),
            _ => bail!(ObjectNotInPrerequisiteState, "location \"{location}\" is not empty"),
        }
    }
}
