//! Changes the Iceberg tables of a metastore, as Iceberg's own Hive catalog does.

use std::sync::Arc;

use async_trait::async_trait;
use hive_metastore::Table;
use iceberg::spec::TableMetadata;
use lakegate_cache::Meter;
use lakegate_sql::{Error, Result, error};

use super::metastore::Lock;
use super::properties::Properties;
use super::{HiveCatalog, entry, is_plain};
use crate::TableName;
use crate::iceberg::IcebergView;
use crate::iceberg::write::{
    Disposal, Draft, Outcome, Proposal, Registered, Registrar, Stored, overtaken,
};

impl HiveCatalog {
    /// A table's `metadata_location`.
    async fn pointer(&self, name: &TableName) -> Result<Option<String>> {
        if !is_plain(&name.schema) || !is_plain(&name.table) {
            return Ok(None);
        }
        let table = self.metastore.table(name, &Meter::default()).await?;
        table.map(|table| metadata_location(name, &table)).transpose()
    }

    async fn swap_locked(
        &self,
        (name, lock): (&TableName, &Arc<Lock>),
        proposal: &Proposal<'_>,
        file: &str,
    ) -> Result<Outcome> {
        let changes = self.metastore.changes().await?;
        let Some(old) = changes.entry(name).await? else { return Ok(Outcome::Conflict) };
        let expected = metadata_location(name, &old.table)?;
        if proposal.base.file.as_ref() != Some(&expected) {
            return Ok(Outcome::Conflict);
        }
        let alter = |has_columns| {
            let changed = entry::changed(&old.table, proposal, file, has_columns);
            changes.alter_table((name, lock), (&old, &expected), changed)
        };
        // A metastore may refuse columns that have moved. Its copy of them is only for show.
        if proposal.metadata.current_schema_id() != proposal.base.metadata.current_schema_id()
            && let Ok(outcome) = alter(true).await
        {
            return Ok(outcome);
        }
        alter(false).await
    }
}

fn metadata_location(name: &TableName, table: &Table) -> Result<String> {
    let properties = Properties::new(&[table.parameters.as_ref()]);
    let file =
        properties.get("metadata_location").filter(|_| properties.is("table_type", "iceberg"));
    file.map(str::to_owned).ok_or_else(|| {
        Error::unsupported(format!("changing the Hive table {name}"))
            .with_hint("Only Iceberg tables are written. Copy it to one with CREATE TABLE AS.")
    })
}

#[async_trait]
impl Registrar for HiveCatalog {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        check_name(schema)?;
        if let Some(location) = location {
            Draft::check_schema_folder(&self.environment.stores, location).await?;
        }
        self.metastore.changes().await?.create_database(schema, location).await
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        check_name(schema)?;
        self.metastore.changes().await?.drop_database(schema).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        Stored::follow(|| self.pointer(name), &self.environment).await
    }

    async fn plain_location(&self, name: &TableName) -> Result<Option<String>> {
        let table = self.metastore.table(name, &Meter::default()).await?;
        let plain = table.filter(|table| metadata_location(name, table).is_err());
        Ok(plain.and_then(|table| Some(table.sd?.location?.to_string())))
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        check_name(&name.schema).and(check_name(&name.table))?;
        let database = self.metastore.changes().await?.database(&name.schema).await?;
        let parent = database.location_uri.unwrap_or_default();
        Stored::within(&parent, name, table, &self.environment.stores, &self.environment.iceberg)
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        let file = proposal.write_file().await?;
        if proposal.is_new {
            let entry = entry::created(name, proposal, &file);
            return self.metastore.changes().await?.create_table(name, entry).await;
        }
        let lock = self.metastore.lock(name).await?;
        let outcome = self.swap_locked((name, &lock), proposal, &file).await;
        let was_held = lock.release().await;
        match outcome? {
            Outcome::Applied if !was_held => Ok(Outcome::Unknown(lock.lost())),
            outcome => Ok(outcome),
        }
    }

    async fn find(&self, name: &TableName) -> Result<Option<Registered>> {
        let Some(file) = self.pointer(name).await? else { return Ok(None) };
        Registered::read(file, &self.environment).await.map(Some)
    }

    async fn forget(&self, name: &TableName, table: &Registered, _: bool) -> Result<Disposal> {
        let lock = self.metastore.lock(name).await?;
        let dropped = async {
            if self.pointer(name).await? != table.identity {
                return Err(overtaken("drop", name));
            }
            match self.metastore.changes().await?.drop_table(name).await {
                Ok(()) => Ok(Disposal::LeftToUs),
                // It may have been renamed instead, so its files must stay.
                Err(cause) if self.pointer(name).await == Ok(None) => Ok(Disposal::Kept(cause)),
                Err(cause) => Err(cause),
            }
        };
        let dropped = dropped.await;
        lock.release().await;
        dropped
    }

    async fn put_view(&self, _: &TableName, _: &IcebergView, _: bool) -> Result<()> {
        Err(Error::unsupported("creating a view in a Hive Metastore"))
    }

    async fn drop_view(&self, _: &TableName) -> Result<()> {
        Err(Error::unsupported("dropping a view in a Hive Metastore"))
    }
}

/// The metastore would fold other names, or refuse them obscurely.
fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    {
        return Err(error!(InvalidName, "a Hive Metastore cannot have the name \"{name}\"")
            .with_hint("Use lower-case letters, digits and underscores."));
    }
    Ok(())
}
