//! Changes a REST catalog. A change counts as made once the catalog shows it, whatever its status says.

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use lakegate_cache::{Meter, Stores};
use lakegate_sql::{Error, Result, bail, error};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::{Answer, Change, Route};
use super::storage::Access;
use super::{RestCatalog, is_addressable, may_mean_bad_name, updates};
use crate::iceberg::IcebergView;
use crate::iceberg::write::{
    Disposal, Draft, Outcome, Proposal, Registered, Registrar, Stored, duplicate_schema,
    missing_schema, overtaken, schema_in_use,
};
use crate::{Catalog, Lookup, TableName};

/// Which table an answer holds.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Identity {
    pub(super) metadata: Identified,
    pub(super) metadata_location: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Identified {
    pub(super) table_uuid: Option<String>,
}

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

    pub(super) async fn levels_of(&self, name: &TableName) -> Result<Vec<String>> {
        self.levels(&name.schema, Some(&name.table)).await
    }

    pub(super) async fn ask_for_table(
        &self,
        levels: &[String],
        name: &TableName,
    ) -> Result<Answer> {
        self.client.get(Route::Table(levels, &name.table), None, None, &Meter::default()).await
    }

    pub(super) async fn is_listed(&self, name: &TableName) -> Result<bool> {
        Ok(self.list_tables(&name.schema, &Lookup::default()).await?.contains(&name.table))
    }

    /// Whether the answer means that nothing has the name. A view is refused.
    pub(super) async fn is_absent(
        &self,
        answer: &Answer,
        levels: &[String],
        name: &TableName,
    ) -> Result<bool> {
        let is_absent = answer.status == StatusCode::NOT_FOUND
            || (may_mean_bad_name(answer.status) && self.is_listed(name).await == Ok(false));
        if answer.status == StatusCode::NOT_FOUND
            && self.view_metadata(levels, &name.table, &Meter::default()).await?.is_some()
        {
            bail!(WrongObjectType, "\"{name}\" is not a table");
        }
        Ok(is_absent)
    }

    pub(super) async fn stores(
        &self,
        answer: &Answer,
        levels: &[String],
        name: &TableName,
    ) -> Result<Stores> {
        let (client, environment, table) = (&self.client, &self.environment, name.table.as_str());
        let (access, server) =
            (client.decode::<Access>(answer)?, client.server(&Meter::default()).await?);
        access.stores(&environment.stores, &server, client, (levels, table))
    }

    pub(super) async fn stored(
        &self,
        answer: &Answer,
        levels: &[String],
        name: &TableName,
    ) -> Result<Stored> {
        let stores = self.stores(answer, levels, name).await?;
        let json = self.client.table_metadata(answer)?;
        Stored::parse(json.as_bytes(), &stores, &self.environment.iceberg)
    }

    /// Succeeds if the answer to a change `shows` it, or else a `look` at the catalog does.
    pub(super) async fn confirm(
        &self,
        change: &str,
        sent: Result<Answer>,
        shows: impl Fn(&Answer) -> bool,
        look: impl Future<Output = Result<bool>>,
    ) -> Result<()> {
        let cause = match sent {
            Ok(answer) if !answer.status.is_success() => return Err(self.client.failure(&answer)),
            Ok(answer) if shows(&answer) => return Ok(()),
            Ok(_) => self.not_shown(),
            Err(cause) => cause,
        };
        if look.await == Ok(true) { Ok(()) } else { Err(unknown_outcome(change, &cause)) }
    }

    pub(super) fn not_shown(&self) -> Error {
        error!(
            IoError,
            "catalog \"{}\" reported success, but does not show the change", self.client.name
        )
    }

    async fn has_schema(&self, schema: &str) -> Result<bool> {
        Ok(self.schemas(&Lookup::default()).await?.iter().any(|name| name == schema))
    }

    async fn commit(&self, name: &TableName, proposal: &Proposal<'_>) -> Result<Outcome> {
        let levels = self.levels_of(name).await?;
        let body = json!({
            "identifier": {"namespace": levels, "name": name.table},
            "requirements": updates::requirements(proposal)?,
            "updates": updates::updates(proposal)?,
        });
        let answer =
            match self.client.change(Change::Commit(&levels, &name.table), Some(&body)).await? {
                Ok(answer) => answer,
                Err(cause) => return Ok(Outcome::Unknown(cause)),
            };
        match answer.status {
            status if status.is_success() => {
                let json = self.client.table_metadata(&answer).ok();
                Ok(match json.and_then(|json| serde_json::from_str(json).ok()) {
                    Some(table) if proposal.is_in(&table) => Outcome::Acknowledged,
                    _ => Outcome::Unknown(self.not_shown()),
                })
            }
            StatusCode::CONFLICT => Ok(Outcome::Conflict),
            // No requirement covers a sequence number that another branch has taken, and Java
            // refuses the update instead.
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::UNPROCESSABLE_ENTITY
                if !proposal.is_new && self.has_changed(name, proposal.base).await =>
            {
                Ok(Outcome::Conflict)
            }
            _ => Err(self.client.failure(&answer)),
        }
    }

    async fn has_changed(&self, name: &TableName, base: &Stored) -> bool {
        let now = Registrar::load(self, name).await;
        now.is_ok_and(|now| now.is_none_or(|now| now.metadata != base.metadata))
    }

    /// Commits to a table that was created when it was placed, and may need nothing more.
    async fn complete(&self, name: &TableName, proposal: &Proposal<'_>) -> Result<Outcome> {
        if !proposal.is_in(&proposal.base.metadata) {
            return self.commit(name, proposal).await;
        }
        match Registrar::load(self, name).await? {
            Some(now) if now.metadata.uuid() == proposal.metadata.uuid() => {
                Ok(Outcome::Acknowledged)
            }
            _ => Err(overtaken("create", name)),
        }
    }
}

#[async_trait]
impl Registrar for RestCatalog {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        if let Some(location) = location {
            Draft::check_schema_folder(&self.environment.stores, location).await?;
        }
        let properties = location.map_or(json!({}), |location| json!({"location": location}));
        let body = json!({"namespace": self.levels(schema, None).await?, "properties": properties});
        let sent = self.client.change(Change::CreateNamespace, Some(&body)).await?;
        if sent.as_ref().is_ok_and(|answer| answer.status == StatusCode::CONFLICT) {
            return Err(duplicate_schema(schema));
        }
        let shows = |answer: &Answer| {
            self.client.decode::<Json>(answer).is_ok_and(|it| it["namespace"] == body["namespace"])
        };
        let change = format!("creating schema \"{schema}\"");
        self.confirm(&change, sent, shows, self.has_schema(schema)).await
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        self.reservations.settle(|reserved| reserved.schema == schema).await;
        let levels = self.levels(schema, None).await?;
        let sent = self.client.change(Change::DropNamespace(&levels), None).await?;
        match sent.as_ref().map(|answer| answer.status) {
            Ok(StatusCode::NOT_FOUND) => return Err(missing_schema(schema)),
            Ok(StatusCode::CONFLICT) => return Err(schema_in_use(schema)),
            _ => {}
        }
        let look = async { Ok(!self.has_schema(schema).await?) };
        self.confirm(&format!("dropping schema \"{schema}\""), sent, shows_drop, look).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        if self.reservations.hides(name) {
            return Ok(None);
        }
        let levels = self.levels_of(name).await?;
        let answer = self.ask_for_table(&levels, name).await?;
        if self.is_absent(&answer, &levels, name).await? {
            return Ok(None);
        }
        self.stored(&answer, &levels, name).await.map(Some)
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        self.stage(name, table).await
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        let Some(reservation) = &proposal.base.reservation else {
            return self.commit(name, proposal).await;
        };
        reservation.keep(true);
        let outcome = self.complete(name, proposal).await;
        match outcome {
            Err(_) => reservation.keep(false),
            // The commit may yet turn out to be in the table, which is then not empty and stays.
            Ok(Outcome::Conflict) => reservation.keep(!updates::adds_snapshot(proposal)),
            Ok(_) => {}
        }
        outcome
    }

    async fn find(&self, name: &TableName) -> Result<Option<Registered>> {
        if self.reservations.hides(name) { Ok(None) } else { self.registered(name).await }
    }

    async fn forget(
        &self,
        name: &TableName,
        table: &Registered,
        may_purge: bool,
    ) -> Result<Disposal> {
        self.unregister(name, table, may_purge).await
    }

    async fn put_view(&self, name: &TableName, view: &IcebergView, replaces: bool) -> Result<()> {
        self.write_view(name, view, replaces).await
    }

    async fn drop_view(&self, name: &TableName) -> Result<()> {
        let levels = self.levels_of(name).await?;
        let sent = self.client.change(Change::DropView(&levels, &name.table), None).await?;
        let look = async {
            let view = Route::View(&levels, &name.table);
            Ok(self.client.get(view, None, None, &Meter::default()).await?.status
                == StatusCode::NOT_FOUND)
        };
        self.confirm(&format!("dropping view \"{name}\""), sent, shows_drop, look).await
    }
}

/// The protocol's own answer to a drop, which no login page or other stray success has.
fn shows_drop(answer: &Answer) -> bool {
    answer.status == StatusCode::NO_CONTENT
}

/// Whether a catalog may mean that it lacks an option which the request has.
pub(super) fn is_declined(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 405 | 406 | 422 | 501)
}

pub(super) fn unknown_outcome(change: &str, cause: &Error) -> Error {
    error!(TransactionResolutionUnknown, "the outcome of {change} is unknown: {}", cause.message)
        .with_hint("Look at the catalog before you try again.")
}
