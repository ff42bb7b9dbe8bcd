//! Decides which files are a table's own, and deletes those that it no longer needs.
//!
//! In doubt nothing is deleted. A file goes only if it lies in the table's `territory`, and neither
//! the table nor another can `reach` it. Others are known by the `strays` among its metadata files,
//! and by a `census` of the catalogs. `expiry` follows the table's `retention`, `orphans` are found
//! by listing, a `purge` follows a drop, and each commit trims the `metadata_log`. New `folders`
//! are kept apart from the files and the `claims` of other tables.

mod census;
mod claims;
mod expiry;
mod folders;
mod metadata_log;
mod orphans;
mod paths;
mod purge;
mod reach;
mod retention;
mod strays;
mod territory;

use lakegate_sql::{Error, Result};

use super::{Draft, SOURCE, Stored};

const GC_ENABLED: &str = "gc.enabled";

/// What a clean-up did away with.
#[derive(Debug, Default)]
pub struct Removed {
    /// How many snapshots.
    pub snapshots: usize,
    /// The names of the branches and tags.
    pub refs: Vec<String>,
    /// The locations of the files.
    pub files: Vec<String>,
    /// What it left in doubt, for the client.
    pub warnings: Vec<Error>,
}

impl Stored {
    /// Whether files that the table no longer uses may be deleted. Others may use them if not.
    pub(crate) fn owns_files(&self) -> bool {
        collects_garbage(|key| self.metadata.properties().get(key))
    }

    /// Whether it was made over another table's files. Only we know to delete none of those.
    pub(crate) fn borrows_files(&self) -> bool {
        self.metadata.properties().contains_key(SOURCE)
    }
}

impl Draft {
    fn check_owns_files(&self, table: &Stored) -> Result<()> {
        if table.owns_files() {
            return Ok(());
        }
        Err(Error::unsupported(format!("deleting files of \"{}\"", self.name))
            .with_detail("Its gc.enabled is false, so other tables may use them."))
    }
}

fn collects_garbage<'a>(property: impl Fn(&str) -> Option<&'a String>) -> bool {
    property(GC_ENABLED).is_none_or(|enabled| enabled.eq_ignore_ascii_case("true"))
        || property(SOURCE).is_some()
}
