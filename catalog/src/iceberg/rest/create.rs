//! Has a REST catalog place a new table: by staging it, or if it cannot, by creating it at once.

use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result, bail};
use reqwest::StatusCode;
use serde_json::{Value as Json, json};

use super::RestCatalog;
use super::client::{Answer, Change};
use super::registrar::{Identity, is_declined, unknown_outcome};
use crate::iceberg::write::{Stored, missing_schema};
use crate::{Catalog, Lookup, TableName};

impl RestCatalog {
    pub(super) async fn stage(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        // Some catalogs would make the namespace up.
        if self.schemas(&Lookup::default()).await.is_ok_and(|all| !all.contains(&name.schema)) {
            return Err(missing_schema(&name.schema));
        }
        self.reservations.settle(|reserved| reserved == name).await;
        // A canceled statement must still learn of a table that was created, so as to drop it.
        let (this, name) = (self.clone(), name.clone());
        let task = tokio::spawn(async move { this.request_table(&name, table).await });
        task.await.map_err(Error::internal)?
    }

    async fn request_table(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        let levels = self.levels_of(name).await?;
        let send = |is_staged| {
            let (body, change) = (request(name, &table, is_staged), Change::CreateTable(&levels));
            async move { self.client.change(change, Some(&body)).await }
        };
        let (answer, is_staged) = match send(true).await? {
            Ok(answer) if !is_declined(answer.status) => (answer, true),
            Err(cause) if !cause.message.to_lowercase().contains("stage create") => {
                return Err(cause);
            }
            _ => {
                let unknown =
                    |cause| unknown_outcome(&format!("creating table \"{name}\""), &cause);
                (send(false).await?.map_err(unknown)?, false)
            }
        };
        match answer.status {
            StatusCode::NOT_FOUND => return Err(missing_schema(&name.schema)),
            StatusCode::CONFLICT => {
                bail!(DuplicateTable, "relation \"{}\" already exists", name.table)
            }
            _ => {}
        }
        let identity: Identity = self.client.decode(&answer)?;
        // A catalog may also ignore the request to stage, and then has a metadata file to show.
        if !is_staged || (identity.metadata_location.is_some() && self.has(name, &identity).await) {
            let is_placed = !table.location().is_empty();
            let reservation = Some(self.reserve(name, identity.metadata.table_uuid, is_placed));
            return Ok(Stored { reservation, ..self.stored(&answer, &levels, name).await? });
        }
        self.staged(&answer, &levels, name, table).await
    }

    async fn has(&self, name: &TableName, table: &Identity) -> bool {
        let found = self.registered(name).await.ok().flatten();
        found.is_some_and(|found| found.identity == table.metadata.table_uuid)
    }

    /// Our table, with what the catalog has chosen for it.
    async fn staged(
        &self,
        answer: &Answer,
        levels: &[String],
        name: &TableName,
        table: TableMetadata,
    ) -> Result<Stored> {
        let staged = self.stored(answer, levels, name).await?;
        let mut added = staged.metadata.properties().clone();
        added.retain(|key, _| key != "format-version" && !table.properties().contains_key(key));
        let table = table.into_builder(None).assign_uuid(staged.metadata.uuid());
        let table = table.set_location(staged.metadata.location().to_owned()).set_properties(added);
        let table = table.and_then(|table| table.build()).map_err(Error::internal)?;
        Ok(Stored { metadata: table.metadata, ..staged })
    }
}

fn request(name: &TableName, table: &TableMetadata, is_staged: bool) -> Json {
    let mut body = json!({
        "name": name.table,
        "schema": table.current_schema().as_ref(),
        "partition-spec": table.default_partition_spec().as_ref(),
        "write-order": table.default_sort_order().as_ref(),
        "properties": table.properties(),
        "stage-create": is_staged,
    });
    body["properties"]["format-version"] = "2".into();
    if !table.location().is_empty() {
        body["location"] = table.location().into();
    }
    body
}
