//! Changes the Iceberg tables of a metastore, as Iceberg's own Hive catalog does.

use async_trait::async_trait;
use hive_metastore::{FieldSchema, SerDeInfo, StorageDescriptor, Table};
use iceberg::spec::{PrimitiveType, TableMetadata, Type};
use itertools::Itertools;
use lakegate_cache::Meter;
use lakegate_sql::{Error, Result, error};
use pilota::FastStr;

use super::metastore::{Changes, Lock};
use super::properties::Properties;
use super::{HiveCatalog, is_plain};
use crate::TableName;
use crate::iceberg::IcebergView;
use crate::iceberg::write::{Outcome, Proposal, Registrar, Stored, overtaken};

impl HiveCatalog {
    /// A table's entry, and its `metadata_location`.
    async fn entry(&self, name: &TableName) -> Result<Option<(Table, String)>> {
        if !is_plain(&name.schema) || !is_plain(&name.table) {
            return Ok(None);
        }
        let Some(table) = self.metastore.table(name, &Meter::default()).await? else {
            return Ok(None);
        };
        let properties = Properties::new(&[table.parameters.as_ref()]);
        match properties.get("metadata_location").filter(|_| properties.is("table_type", "iceberg"))
        {
            Some(file) => Ok(Some((table, file.to_owned()))),
            None => Err(Error::unsupported(format!("changing the Hive table {name}")).with_hint(
                "Only Iceberg tables are written. Copy it to one with CREATE TABLE AS.",
            )),
        }
    }

    async fn swap_locked(
        &self,
        changes: &Changes<'_>,
        lock: &Lock,
        name: &TableName,
        proposal: &Proposal<'_>,
        file: &str,
    ) -> Result<Outcome> {
        let entry =
            self.entry(name).await?.filter(|(_, old)| proposal.base.file.as_ref() == Some(old));
        let Some((mut table, old)) = entry else { return Ok(Outcome::Conflict) };
        let parameters = table.parameters.get_or_insert_default();
        parameters.insert("metadata_location".into(), FastStr::new(file));
        parameters.insert("previous_metadata_location".into(), FastStr::new(&old));
        if proposal.metadata.current_schema_id() != proposal.base.metadata.current_schema_id() {
            let mut described = table.clone();
            described.sd.get_or_insert_default().cols = Some(columns(&proposal.metadata));
            changes.renew(name, lock).await?;
            // A metastore may refuse columns that have moved. Its copy of them is only for show.
            if let Ok(outcome) = changes.alter_table(name, described, &old).await {
                return Ok(outcome);
            }
        }
        changes.renew(name, lock).await?;
        changes.alter_table(name, table, &old).await
    }
}

#[async_trait]
impl Registrar for HiveCatalog {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        check_name(schema)?;
        self.metastore.changes().await?.create_database(schema, location).await
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        check_name(schema)?;
        self.metastore.changes().await?.drop_database(schema).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        let Some((_, file)) = self.entry(name).await? else { return Ok(None) };
        Stored::read(&file, &self.environment.stores, &self.environment.iceberg).await.map(Some)
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        check_name(&name.schema).and(check_name(&name.table))?;
        let database = self.metastore.changes().await?.database(&name.schema).await?;
        let parent = database.location_uri.unwrap_or_default();
        Stored::within(&parent, name, table, &self.environment.stores, &self.environment.iceberg)
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        let file = proposal.write_file().await?;
        let changes = self.metastore.changes().await?;
        if proposal.is_new {
            return changes.create_table(name, new_entry(name, &proposal.metadata, &file)).await;
        }
        let lock = changes.lock(name).await?;
        let outcome = self.swap_locked(&changes, &lock, name, proposal, &file).await;
        let was_held = changes.unlock(lock).await;
        match outcome? {
            Outcome::Applied if !was_held => {
                Ok(Outcome::Unknown(error!(IoError, "the metastore's lock on \"{name}\" was lost")))
            }
            outcome => Ok(outcome),
        }
    }

    async fn forget(&self, name: &TableName, table: &Stored) -> Result<bool> {
        let changes = self.metastore.changes().await?;
        let lock = changes.lock(name).await?;
        let dropped = async {
            if self.entry(name).await?.map(|(_, file)| file) != table.file {
                return Err(overtaken("drop", name));
            }
            changes.drop_table(name).await
        };
        let dropped = dropped.await;
        changes.unlock(lock).await;
        dropped.map(|()| true)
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

fn new_entry(name: &TableName, table: &TableMetadata, file: &str) -> Table {
    let parameters = [("EXTERNAL", "TRUE"), ("table_type", "ICEBERG"), ("metadata_location", file)];
    let serde = SerDeInfo {
        serialization_lib: Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into()),
        ..SerDeInfo::default()
    };
    let descriptor = StorageDescriptor {
        cols: Some(columns(table)),
        location: Some(FastStr::new(table.location())),
        input_format: Some("org.apache.hadoop.mapred.FileInputFormat".into()),
        output_format: Some("org.apache.hadoop.mapred.FileOutputFormat".into()),
        serde_info: Some(serde),
        ..StorageDescriptor::default()
    };
    Table {
        db_name: Some(FastStr::new(&name.schema)),
        table_name: Some(FastStr::new(&name.table)),
        owner: Some("lakegate".into()),
        table_type: Some("EXTERNAL_TABLE".into()),
        sd: Some(descriptor),
        partition_keys: Some(Vec::new()),
        parameters: Some(
            parameters.into_iter().map(|(key, value)| (key.into(), FastStr::new(value))).collect(),
        ),
        ..Table::default()
    }
}

fn columns(table: &TableMetadata) -> Vec<FieldSchema> {
    let fields = table.current_schema().as_struct().fields().iter();
    let columns = fields.map(|field| FieldSchema {
        name: Some(FastStr::new(&field.name)),
        r#type: Some(hive_type(&field.field_type).into()),
        comment: None,
    });
    columns.collect()
}

fn hive_type(ty: &Type) -> String {
    match ty {
        Type::List(list) => format!("array<{}>", hive_type(&list.element_field.field_type)),
        Type::Map(map) => {
            format!(
                "map<{},{}>",
                hive_type(&map.key_field.field_type),
                hive_type(&map.value_field.field_type)
            )
        }
        Type::Struct(inner) => {
            let mut fields = inner
                .fields()
                .iter()
                .map(|it| format!("{}:{}", it.name, hive_type(&it.field_type)));
            format!("struct<{}>", fields.join(","))
        }
        Type::Primitive(PrimitiveType::Decimal { precision, scale }) => {
            format!("decimal({precision},{scale})")
        }
        Type::Primitive(PrimitiveType::Long) => "bigint".into(),
        Type::Primitive(PrimitiveType::Timestamp | PrimitiveType::Timestamptz) => {
            "timestamp".into()
        }
        Type::Primitive(PrimitiveType::Binary | PrimitiveType::Fixed(_)) => "binary".into(),
        Type::Primitive(
            same @ (PrimitiveType::Boolean
            | PrimitiveType::Int
            | PrimitiveType::Float
            | PrimitiveType::Double
            | PrimitiveType::Date),
        ) => same.to_string(),
        _ => "string".into(),
    }
}
