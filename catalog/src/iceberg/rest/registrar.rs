//! Changes a REST catalog, which applies a list of updates if a list of requirements holds.

use async_trait::async_trait;
use iceberg::spec::{MAIN_BRANCH, TableMetadata};
use iceberg::{TableRequirement as Requirement, TableUpdate as Update};
use lakegate_cache::Meter;
use lakegate_sql::{Error, Result, bail, error};
use reqwest::StatusCode;
use serde_json::json;

use super::client::{Answer, Change, Route};
use super::storage::Access;
use super::{RestCatalog, is_addressable, may_mean_bad_name};
use crate::iceberg::IcebergView;
use crate::iceberg::write::{
    Outcome, Proposal, Registrar, Stored, duplicate_schema, missing_schema, overtaken,
    schema_in_use,
};
use crate::{Catalog, Lookup, TableName};

const LAST_ADDED: i32 = -1;

impl RestCatalog {
    async fn levels(&self, schema: &str, table: Option<&str>) -> Result<Vec<String>> {
        let levels = self.namespace(schema, &Lookup::default()).await?;
        let is_valid = |levels: &Vec<String>| {
            levels.iter().map(String::as_str).chain(table).all(is_addressable)
        };
        levels
            .filter(is_valid)
            .ok_or_else(|| error!(InvalidName, "a REST catalog cannot have this name"))
    }

    async fn stored(&self, answer: &Answer, levels: &[String], table: &str) -> Result<Stored> {
        let (client, environment) = (&self.client, &self.environment);
        let (access, server) =
            (client.decode::<Access>(answer)?, client.server(&Meter::default()).await?);
        let stores = access.stores(&environment.stores, &server, client, (levels, table))?;
        let json = client.table_metadata(answer)?;
        Stored::parse(json.as_bytes(), &stores, &environment.iceberg)
    }

    fn succeeded(&self, answer: &Answer) -> Result<()> {
        if answer.status.is_success() { Ok(()) } else { Err(self.client.failure(answer)) }
    }
}

#[async_trait]
impl Registrar for RestCatalog {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        let properties = location.map_or(json!({}), |location| json!({"location": location}));
        let body = json!({"namespace": self.levels(schema, None).await?, "properties": properties});
        match self.client.change(Change::CreateNamespace, Some(&body)).await?? {
            answer if answer.status == StatusCode::CONFLICT => Err(duplicate_schema(schema)),
            answer => self.succeeded(&answer),
        }
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        let levels = self.levels(schema, None).await?;
        let answer = self.client.change(Change::DropNamespace(&levels), None).await??;
        match answer.status {
            StatusCode::NOT_FOUND => Err(missing_schema(schema)),
            StatusCode::CONFLICT => Err(schema_in_use(schema)),
            _ => self.succeeded(&answer),
        }
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        let answer = self
            .client
            .get(Route::Table(&levels, &name.table), None, None, &Meter::default())
            .await?;
        match answer.status {
            StatusCode::NOT_FOUND => {
                match self.view_metadata(&levels, &name.table, &Meter::default()).await? {
                    Some(_) => bail!(WrongObjectType, "\"{name}\" is not a table"),
                    None => Ok(None),
                }
            }
            status if may_mean_bad_name(status) && self.lacks(name, &Lookup::default()).await => {
                Ok(None)
            }
            _ => self.stored(&answer, &levels, &name.table).await.map(Some),
        }
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        // Some catalogs would make the namespace up.
        if self.schemas(&Lookup::default()).await.is_ok_and(|all| !all.contains(&name.schema)) {
            return Err(missing_schema(&name.schema));
        }
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        let mut body = json!({
            "name": name.table,
            "schema": table.current_schema().as_ref(),
            "partition-spec": table.default_partition_spec().as_ref(),
            "write-order": table.default_sort_order().as_ref(),
            "properties": table.properties(),
            "stage-create": true,
        });
        body["properties"]["format-version"] = "2".into();
        if !table.location().is_empty() {
            body["location"] = table.location().into();
        }
        let answer = self.client.change(Change::CreateTable(&levels), Some(&body)).await??;
        match answer.status {
            StatusCode::NOT_FOUND => return Err(missing_schema(&name.schema)),
            StatusCode::CONFLICT => {
                bail!(DuplicateTable, "relation \"{}\" already exists", name.table)
            }
            _ => {}
        }
        let staged = self.stored(&answer, &levels, &name.table).await?;
        let mut added = staged.metadata.properties().clone();
        added.retain(|key, _| key != "format-version" && !table.properties().contains_key(key));
        let table = table.into_builder(None).assign_uuid(staged.metadata.uuid());
        let table = table.set_location(staged.metadata.location().to_owned()).set_properties(added);
        let table = table.and_then(|table| table.build()).map_err(Error::internal)?;
        Ok(Stored { metadata: table.metadata, ..staged })
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        let base = &proposal.base.metadata;
        let (requirements, mut updates) = match proposal.is_new {
            true => (vec![Requirement::NotExist], creation(base)),
            false => (unchanged(base), Vec::new()),
        };
        updates.extend(proposal.updates.iter().cloned());
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        let identifier = json!({"namespace": levels, "name": name.table});
        let body =
            json!({"identifier": identifier, "requirements": requirements, "updates": updates});
        match self.client.change(Change::Commit(&levels, &name.table), Some(&body)).await? {
            Err(cause) => Ok(Outcome::Unknown(cause)),
            Ok(answer) if answer.status == StatusCode::CONFLICT => Ok(Outcome::Conflict),
            Ok(answer) => self.succeeded(&answer).map(|()| Outcome::Acknowledged),
        }
    }

    async fn forget(&self, name: &TableName, table: &Stored) -> Result<bool> {
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        // The request can only name the table, and another may have taken the name.
        let now = Registrar::load(self, name).await?;
        if now.is_none_or(|now| now.metadata.uuid() != table.metadata.uuid()) {
            return Err(overtaken("drop", name));
        }
        let drop = |purge| self.client.change(Change::DropTable(&levels, &name.table, purge), None);
        let purges = table.owns_files() && !table.borrows_files();
        let mut answer = drop(purges).await??;
        // Some catalogs let nobody purge.
        if purges && matches!(answer.status.as_u16(), 400 | 403) {
            answer = drop(false).await??;
        }
        self.succeeded(&answer).map(|()| table.borrows_files())
    }

    async fn put_view(&self, name: &TableName, view: &IcebergView, replaces: bool) -> Result<()> {
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        let old = match replaces {
            true => self.view_metadata(&levels, &name.table, &Meter::default()).await?,
            false => None,
        };
        let (schema, mut version) = view.after(old.as_ref().unwrap_or_default())?;
        let (change, body) = match old {
            None => {
                let body = json!({"name": name.table, "schema": schema, "view-version": version, "properties": {}});
                (Change::CreateView(&levels), body)
            }
            Some(old) => {
                version["schema-id"] = LAST_ADDED.into();
                let body = json!({
                    "requirements": [{"type": "assert-view-uuid", "uuid": old["view-uuid"]}],
                    "updates": [
                        {"action": "add-schema", "schema": schema},
                        {"action": "add-view-version", "view-version": version},
                        {"action": "set-current-view-version", "view-version-id": LAST_ADDED},
                    ],
                });
                (Change::ReplaceView(&levels, &name.table), body)
            }
        };
        let answer = self.client.change(change, Some(&body)).await??;
        match answer.status {
            StatusCode::NOT_FOUND => Err(missing_schema(&name.schema)),
            StatusCode::CONFLICT => Err(overtaken("create", name)),
            _ => self.succeeded(&answer),
        }
    }

    async fn drop_view(&self, name: &TableName) -> Result<()> {
        let levels = self.levels(&name.schema, Some(&name.table)).await?;
        self.succeeded(&self.client.change(Change::DropView(&levels, &name.table), None).await??)
    }
}

fn unchanged(table: &TableMetadata) -> Vec<Requirement> {
    vec![
        Requirement::UuidMatch { uuid: table.uuid() },
        Requirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.into(),
            snapshot_id: table.current_snapshot_id(),
        },
        Requirement::CurrentSchemaIdMatch { current_schema_id: table.current_schema_id() },
        Requirement::LastAssignedFieldIdMatch { last_assigned_field_id: table.last_column_id() },
        Requirement::DefaultSpecIdMatch { default_spec_id: table.default_partition_spec_id() },
        Requirement::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: table.last_partition_id(),
        },
        Requirement::DefaultSortOrderIdMatch {
            default_sort_order_id: table.default_sort_order_id(),
        },
    ]
}

/// The updates that make a table out of nothing.
fn creation(table: &TableMetadata) -> Vec<Update> {
    vec![
        Update::AssignUuid { uuid: table.uuid() },
        Update::UpgradeFormatVersion { format_version: table.format_version() },
        Update::AddSchema { schema: table.current_schema().as_ref().clone() },
        Update::SetCurrentSchema { schema_id: LAST_ADDED },
        Update::AddSpec { spec: table.default_partition_spec().as_ref().clone().into_unbound() },
        Update::SetDefaultSpec { spec_id: LAST_ADDED },
        Update::AddSortOrder { sort_order: table.default_sort_order().as_ref().clone() },
        Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        Update::SetLocation { location: table.location().to_owned() },
        Update::SetProperties { updates: table.properties().clone() },
    ]
}
