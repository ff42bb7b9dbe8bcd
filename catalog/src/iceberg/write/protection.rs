//! The table properties that promise to protect files.

use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result};

use crate::protection::asks_for_protection;

/// Refuses a table whose files we would write with less protection than it asks for. Not
/// checked on opening one, so that the property can be reset.
pub(super) fn check(table: &TableMetadata) -> Result<()> {
    let asking = table.properties().iter().filter(|(name, value)| asks_for_protection(name, value));
    let Some(name) = asking.map(|(name, _)| name).min() else { return Ok(()) };
    let error = Error::unsupported(format!("table property \"{name}\""))
        .with_detail("The table's files would lack the protection that it asks for.");
    Err(match name.starts_with("s3.sse.") {
        true => error.with_hint("Set sse in [storage.s3], or s3.sse.type in the REST catalog."),
        false => error,
    })
}
