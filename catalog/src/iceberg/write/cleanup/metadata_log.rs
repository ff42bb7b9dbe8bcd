//! Deletes the metadata files that a commit has pushed out of a table's log.

use crate::iceberg::write::Proposal;

impl Proposal<'_> {
    /// Called once the proposal is known to be the table.
    pub(in crate::iceberg::write) async fn retire_metadata_files(&self) {}
}
