//! Creates and replaces the views of a REST catalog.

use iceberg::spec::Schema;
use lakegate_cache::Meter;
use lakegate_sql::Result;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::RestCatalog;
use super::client::{Answer, Change};
use super::updates::{LAST_ADDED, is_same_schema};
use crate::TableName;
use crate::iceberg::IcebergView;
use crate::iceberg::write::{missing_schema, overtaken};

impl RestCatalog {
    pub(super) async fn write_view(
        &self,
        name: &TableName,
        view: &IcebergView,
        replaces: bool,
    ) -> Result<()> {
        let (levels, meter) = (self.levels_of(name).await?, Meter::default());
        let load = || self.view_metadata(&levels, &name.table, &meter);
        let old = if replaces { load().await? } else { None };
        let (schema, version) = view.after(old.as_ref().unwrap_or_default())?;
        let (change, body) = match &old {
            None => {
                let body = json!({"name": name.table, "schema": schema, "view-version": version, "properties": {}});
                (Change::CreateView(&levels), body)
            }
            Some(old) => {
                let body = json!({
                    "requirements": [{"type": "assert-view-uuid", "uuid": old["view-uuid"]}],
                    "updates": replacement(old, schema, version.clone()),
                });
                (Change::ReplaceView(&levels, &name.table), body)
            }
        };
        let sent = self.client.change(change, Some(&body)).await?;
        match sent.as_ref().map(|answer| answer.status) {
            Ok(StatusCode::NOT_FOUND) => return Err(missing_schema(&name.schema)),
            Ok(StatusCode::CONFLICT) => return Err(overtaken("create", name)),
            _ => {}
        }
        let is_ours = |metadata: &Json| {
            let mut versions = list(metadata, "versions");
            let current = versions.find(|it| it["version-id"] == metadata["current-version-id"]);
            current.is_some_and(|it| it["representations"] == version["representations"])
        };
        let shows = |answer: &Answer| {
            self.client.decode::<Json>(answer).is_ok_and(|body| is_ours(&body["metadata"]))
        };
        let look = async { Ok(load().await?.as_ref().is_some_and(is_ours)) };
        self.confirm(&format!("creating view \"{name}\""), sent, shows, look).await
    }
}

/// The updates that make `version` current. What the view already has goes by its id, as in a
/// table's updates.
fn replacement(old: &Json, schema: Json, mut version: Json) -> Vec<Json> {
    let mut updates = Vec::new();
    let is_same = |other: &&Json| match (Schema::deserialize(*other), Schema::deserialize(&schema))
    {
        (Ok(other), Ok(schema)) => is_same_schema(&other, &schema),
        _ => false,
    };
    version["schema-id"] = match list(old, "schemas").find(is_same) {
        Some(same) => same["schema-id"].clone(),
        None => {
            updates.push(json!({"action": "add-schema", "schema": schema}));
            LAST_ADDED.into()
        }
    };
    let meaning =
        ["schema-id", "summary", "representations", "default-catalog", "default-namespace"];
    let id =
        match list(old, "versions").find(|it| meaning.iter().all(|key| it[key] == version[key])) {
            Some(same) => same["version-id"].clone(),
            None => {
                updates.push(json!({"action": "add-view-version", "view-version": version}));
                LAST_ADDED.into()
            }
        };
    updates.push(json!({"action": "set-current-view-version", "view-version-id": id}));
    updates
}

fn list<'a>(metadata: &'a Json, key: &str) -> impl Iterator<Item = &'a Json> + use<'a> {
    metadata[key].as_array().into_iter().flatten()
}
