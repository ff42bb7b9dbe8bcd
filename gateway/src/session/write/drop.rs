//! `DROP TABLE`.

use lakegate_catalog::TableName;
use lakegate_catalog::iceberg::write::{self, Registered, Registrar};
use lakegate_sql::syntax::write::Write;
use lakegate_sql::{Result, bail};

use super::pending::Staged;
use super::target::{Destination, Found};
use crate::session::Session;

/// A table that the transaction's end is to drop.
pub(super) struct Dropping {
    pub(super) name: TableName,
    table: Registered,
}

impl Dropping {
    /// Gives the warnings for the client.
    pub(super) async fn commit(
        &self,
        registrar: &dyn Registrar,
    ) -> Result<Vec<lakegate_sql::Error>> {
        write::drop_table(registrar, &self.name, &self.table).await.map(Vec::from_iter)
    }
}

impl Session {
    pub(super) async fn drop_table(&mut self, write: &Write) -> Result<()> {
        let load = |to: Destination, name: TableName| async move {
            Ok(to.registrar.find(&name).await?.map(|table| (name, table)))
        };
        let (destination, found) = self.find(&write.target, load).await?;
        let found = match found {
            Some(Found::Written(draft)) if draft.is_new() => {
                self.shared.writes.pending.lock().take();
                return Ok(());
            }
            Some(Found::Written(draft)) => load(destination.clone(), draft.name().clone()).await?,
            Some(Found::Committed(found)) => Some(found),
            None => None,
        };
        match found {
            Some((name, table)) => {
                self.stage(&destination, Staged::DropTable(Dropping { name, table }.into()))
            }
            None if write.conditional => {}
            None => bail!(UndefinedTable, "table \"{}\" does not exist", write.target.join(".")),
        }
        Ok(())
    }
}
