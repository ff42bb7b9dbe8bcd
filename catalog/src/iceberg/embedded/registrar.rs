//! Changes the embedded catalog, each time in one SQLite transaction.

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result, bail};
use rusqlite::{Transaction, TransactionBehavior};
use serde_json::json;
use uuid::Uuid;

use super::{ADD_SCHEMA, EmbeddedCatalog};
use crate::iceberg::IcebergView;
use crate::iceberg::write::{
    Disposal, Outcome, Proposal, Registered, Registrar, Stored, duplicate_schema, harmless,
    missing_schema, overtaken, schema_in_use,
};
use crate::{Catalog, Lookup, TableName, store_error};

const HAS_PROPERTIES: &str =
    "SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = ?1 AND namespace = ?2";
const HAS_TABLES: &str =
    "SELECT 1 FROM iceberg_tables WHERE catalog_name = ?1 AND table_namespace = ?2";
const ADD_ENTRY: &str = "INSERT OR IGNORE INTO iceberg_tables VALUES (?1, ?2, ?3, ?4, NULL, ?5)";
const MOVE_ENTRY: &str = "
    UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5
    WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?5";
const REMOVE_ENTRY: &str = "
    DELETE FROM iceberg_tables
    WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?4";

impl EmbeddedCatalog {
    /// `work` is given the catalog's name and `schema`, as the first parameters of its statements.
    async fn change<T: Send + 'static>(
        &self,
        schema: &str,
        work: impl FnOnce(&Transaction<'_>, [&str; 2]) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (catalog, schema) = (self.name.clone(), schema.to_owned());
        self.run(move |database| {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = work(&transaction, [&catalog, &schema])?;
            transaction.commit().map(|()| outcome)
        })
        .await
    }

    /// Points a name at `new`, and says whether it pointed at `old`, as it must. Only after the
    /// outer error may anything have changed.
    async fn point(
        &self,
        name: &TableName,
        kind: &'static str,
        old: Option<String>,
        new: String,
    ) -> Result<Result<bool>> {
        let table = name.table.clone();
        self.change(&name.schema, move |transaction, [catalog, schema]| {
            let rows = match old {
                None if !has_schema(transaction, [catalog, schema])? => {
                    return Ok(Err(missing_schema(schema)));
                }
                None => transaction.execute(ADD_ENTRY, (catalog, schema, table, new, kind))?,
                Some(old) => transaction.execute(MOVE_ENTRY, (catalog, schema, table, new, old))?,
            };
            Ok(Ok(rows > 0))
        })
        .await
    }

    async fn remove(&self, name: &TableName, file: Option<String>) -> Result<()> {
        let table = name.table.clone();
        let dropped = self.change(&name.schema, move |transaction, [catalog, schema]| {
            let dropped = transaction.execute(REMOVE_ENTRY, (catalog, schema, table, file))?;
            // A schema that another program only implied must outlive its last table.
            transaction.execute(ADD_SCHEMA, [catalog, schema]).map(|_| dropped)
        });
        if dropped.await? == 0 {
            return Err(overtaken("drop", name));
        }
        Ok(())
    }

    async fn table_file(&self, name: &TableName) -> Result<Option<String>> {
        match self.entry(name).await? {
            Some([_, kind]) if kind == "VIEW" => {
                bail!(WrongObjectType, "\"{name}\" is not a table")
            }
            entry => Ok(entry.map(|[file, _]| file)),
        }
    }

    async fn view_file(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.entry(name).await?.filter(|[_, kind]| kind == "VIEW").map(|[file, _]| file))
    }
}

fn has_schema(transaction: &Transaction<'_>, schema: [&str; 2]) -> rusqlite::Result<bool> {
    Ok(transaction.prepare(HAS_PROPERTIES)?.exists(schema)?
        || transaction.prepare(HAS_TABLES)?.exists(schema)?)
}

#[async_trait]
impl Registrar for EmbeddedCatalog {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        if location.is_some() {
            return Err(Error::unsupported("a schema's location in an embedded catalog"));
        }
        let added = self.change(schema, |transaction, schema| {
            Ok(!has_schema(transaction, schema)? && transaction.execute(ADD_SCHEMA, schema)? > 0)
        });
        if added.await? { Ok(()) } else { Err(duplicate_schema(schema)) }
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        let dropped = self.change(schema, |transaction, schema| {
            if transaction.prepare(HAS_TABLES)?.exists(schema)? {
                return Ok(Err(schema_in_use(schema[1])));
            }
            let delete = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = ?1 AND namespace = ?2";
            Ok(if transaction.execute(delete, schema)? > 0 { Ok(()) } else { Err(missing_schema(schema[1])) })
        });
        dropped.await?
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        Stored::follow(|| self.table_file(name), &self.environment).await
    }

    async fn twins(&self, name: &TableName, table: &Stored) -> Result<Vec<Stored>> {
        let query = "SELECT metadata_location FROM iceberg_tables
            WHERE catalog_name = ?1 AND (table_namespace, table_name) <> (?2, ?3)
            AND iceberg_type IS NOT 'VIEW' AND instr(metadata_location, ?4) = 1";
        let Some((folder, _)) = table.file.as_deref().and_then(|file| file.rsplit_once('/')) else {
            return Ok(Vec::new());
        };
        let mut twins = Vec::new();
        for [file] in self.query(query, &[&name.schema, &name.table, &format!("{folder}/")]).await?
        {
            // One that is broken has nothing left to lose.
            twins.extend(Registered::read(file, &self.environment).await?.table.ok());
        }
        Ok(twins)
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        if !self.schemas(&Lookup::default()).await?.contains(&name.schema) {
            return Err(missing_schema(&name.schema));
        }
        let parent = format!("file://{}/tables/{}", self.folder.display(), harmless(&name.schema));
        Stored::within(&parent, name, table, &self.environment.stores, &self.environment.iceberg)
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        let (old, new) = (proposal.base.file.clone(), proposal.write_file().await?);
        Ok(match self.point(name, "TABLE", old, new).await {
            Ok(Ok(true)) => Outcome::Applied,
            Ok(Ok(false)) => Outcome::Conflict,
            Ok(Err(refusal)) => return Err(refusal),
            Err(cause) => Outcome::Unknown(cause),
        })
    }

    async fn find(&self, name: &TableName) -> Result<Option<Registered>> {
        let Some(file) = self.table_file(name).await? else { return Ok(None) };
        Registered::read(file, &self.environment).await.map(Some)
    }

    async fn forget(&self, name: &TableName, table: &Registered, _: bool) -> Result<Disposal> {
        self.remove(name, table.identity.clone()).await.map(|()| Disposal::LeftToUs)
    }

    async fn put_view(&self, name: &TableName, view: &IcebergView, replaces: bool) -> Result<()> {
        let old = self.view_file(name).await?.filter(|_| replaces);
        let id = Uuid::new_v4();
        let folder = format!("file://{}/views/{}", self.folder.display(), harmless(&name.schema));
        let mut metadata = match &old {
            Some(file) => self.view_metadata(file).await?,
            None => json!({"view-uuid": id.to_string(), "format-version": 1, "location": folder}),
        };
        view.add_to(&mut metadata)?;
        let (stores, new) = (&self.environment.stores, format!("{folder}/{id}.metadata.json"));
        stores.write(&new, metadata.to_string().as_bytes()).await.map_err(store_error)?;
        let outcome = self.point(name, "VIEW", old.clone(), new.clone()).await?;
        // A file holds all of a view's versions, so only the current one is needed.
        let unused = if matches!(outcome, Ok(true)) { old } else { Some(new) };
        unused.into_iter().for_each(|file| stores.discard(file));
        match outcome? {
            true => Ok(()),
            false => Err(overtaken("create", name)),
        }
    }

    async fn drop_view(&self, name: &TableName) -> Result<()> {
        let file = self.view_file(name).await?;
        self.remove(name, file.clone()).await?;
        file.into_iter().for_each(|file| self.environment.stores.discard(file));
        Ok(())
    }
}
