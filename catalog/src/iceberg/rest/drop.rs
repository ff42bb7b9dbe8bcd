//! Drops a table from a REST catalog, even one whose metadata the catalog cannot read.

use lakegate_cache::Stores;
use lakegate_sql::{Result, SqlState, error};
use reqwest::StatusCode;

use super::RestCatalog;
use super::client::{Answer, Change};
use super::registrar::{Identity, is_declined, unknown_outcome};
use crate::TableName;
use crate::iceberg::write::{Disposal, Registered, Stored, overtaken};

/// How catalogs say that a metadata file is gone or garbled. The protocol has no status for that,
/// and any other failure may pass.
const SIGNS_OF_BREAKAGE: [&str; 8] = [
    "NotFoundException",
    "NoSuchKey",
    "Location does not exist",
    "File does not exist",
    "Cannot parse",
    "Cannot read unsupported version",
    "JsonParseException",
    "JsonEOFException",
];

impl RestCatalog {
    pub(super) async fn registered(&self, name: &TableName) -> Result<Option<Registered>> {
        let levels = self.levels_of(name).await?;
        let answer = self.ask_for_table(&levels, name).await?;
        if self.tells_of_breakage(&answer).await && self.is_listed(name).await? {
            let cause = error!(DataCorrupted, "its catalog cannot read it: {}", answer.cause());
            return Registered::new(None, Err(cause)).map(Some);
        }
        if self.is_absent(&answer, &levels, name).await? {
            return Ok(None);
        }
        let Identity { metadata, metadata_location: file } = self.client.decode(&answer)?;
        let file = file.filter(|file| Stores::canonical(file).is_ok());
        let json = self.client.table_metadata(&answer)?.as_bytes();
        let table = self.stores(&answer, &levels, name).await.and_then(|stores| {
            Stored::salvage(json, file.as_deref(), &stores, &self.environment.iceberg)
        });
        Registered::new(metadata.table_uuid, table).map(Some)
    }

    async fn tells_of_breakage(&self, answer: &Answer) -> bool {
        if !matches!(answer.status.as_u16(), 400 | 404 | 422 | 500) {
            return false;
        }
        let (body, cause) = (String::from_utf8_lossy(&answer.body), answer.cause());
        if SIGNS_OF_BREAKAGE.iter().any(|sign| body.contains(sign)) {
            return true;
        }
        // Java says "Failed to read file" of an outage too, but names the file.
        let Some(file) = cause.split(' ').find(|word| word.ends_with(".metadata.json")) else {
            return false;
        };
        let read = Registered::read(file.to_owned(), &self.environment).await;
        read.is_ok_and(|it| {
            it.table.is_err_and(|error| error.state != SqlState::FeatureNotSupported)
        })
    }

    pub(super) async fn unregister(
        &self,
        name: &TableName,
        table: &Registered,
        may_purge: bool,
    ) -> Result<Disposal> {
        let levels = self.levels_of(name).await?;
        let send = |purge| self.client.change(Change::DropTable(&levels, &name.table, purge), None);
        let mut sent = send(may_purge).await?;
        let mut disposal = if may_purge { Disposal::Purged } else { Disposal::LeftToUs };
        if let Some(answer) = sent.as_ref().ok().filter(|_| may_purge) {
            if answer.status == StatusCode::FORBIDDEN {
                // What the catalog forbids, we do not do behind its back.
                disposal = Disposal::Kept(self.client.failure(answer));
                sent = send(false).await?;
            } else if is_declined(answer.status) {
                disposal = Disposal::LeftToUs;
                sent = send(false).await?;
            }
        }
        match &sent {
            Ok(answer) if answer.status == StatusCode::NOT_FOUND => {
                return Err(overtaken("drop", name));
            }
            Ok(answer) if !answer.status.is_success() => {
                let error = self.client.failure(answer);
                if may_purge || !answer.cause().to_lowercase().contains("purge") {
                    return Err(error);
                }
                return Err(error
                    .with_detail("It was not asked to purge, since the table may reach files that are not its own.")
                    .with_hint("If they may all be deleted, drop the table in the catalog itself."));
            }
            _ => {}
        }
        // Files are deleted next, so the answer alone counts only if we cannot look.
        let is_gone = match self.registered(name).await {
            Ok(now) => {
                now.is_none_or(|now| now.identity.is_some() && now.identity != table.identity)
            }
            Err(_) => sent.as_ref().is_ok_and(|answer| answer.status == StatusCode::NO_CONTENT),
        };
        match (sent, is_gone) {
            (Ok(_), true) => Ok(disposal),
            // It may have been renamed instead.
            (Err(cause), true) => Ok(Disposal::Kept(cause)),
            (sent, false) => {
                let cause = sent.err().unwrap_or_else(|| self.not_shown());
                Err(unknown_outcome(&format!("dropping table \"{name}\""), &cause))
            }
        }
    }
}
