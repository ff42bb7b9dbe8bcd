//! The table properties that promise to protect files.

use iceberg::spec::TableMetadata;
use lakegate_sql::Result;

use crate::iceberg::version::encryption;

/// Refuses a table whose files we would write with less protection than it asks for.
pub(super) fn check(table: &TableMetadata) -> Result<()> {
    if table.properties().contains_key("encryption.key-id") {
        return Err(encryption());
    }
    Ok(())
}
