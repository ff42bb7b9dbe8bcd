//! Drops a table.

use lakegate_sql::Result;

use super::registrar::{Registrar, Stored};
use crate::{TableName, store_error};

/// Drops a table, and deletes its own files where that is up to us.
pub async fn drop_table(registrar: &dyn Registrar, name: &TableName, table: &Stored) -> Result<()> {
    if registrar.forget(name, table).await? {
        let purged =
            async { table.stores.delete(table.purge().await?.files).await.map_err(store_error) };
        if let Err(error) = purged.await {
            tracing::warn!(table = %name, %error, "left files of a dropped table");
        }
    }
    Ok(())
}
