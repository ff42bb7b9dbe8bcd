//! Tells what the metadata files are that lie among a table's, and that its log does not name.
//!
//! Most are its own past. The rest belong to a table that shares the folder, or once did, or to this
//! one under a second name. Any catalog may still point at those, so all that they reach is spared.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use lakegate_cache::StoreErrorKind;
use lakegate_sql::{Error, Result, error};
use serde::Deserialize;
use uuid::Uuid;

use super::paths::{has_uuid, is_metadata, name, version};
use super::reach::Reached;
use super::territory::Territory;
use crate::format::avro::malformed;
use crate::iceberg::metadata::{Metadata, inflate, or_default};
use crate::iceberg::write::Stored;
use crate::store_error;
use crate::wording::counted;

/// How often the folders are listed, if files keep vanishing before they are read.
const LISTINGS: usize = 8;

/// Each map gives locations by key.
#[derive(Debug, Default)]
pub(super) struct Strays {
    /// The table's own files from before its log begins.
    pub(super) retired: HashMap<String, String>,
    /// Its other ones, which its catalog may use without telling us.
    pub(super) recent: HashMap<String, String>,
    /// Files that hold no JSON, as a writer that died leaves them.
    pub(super) cut: HashMap<String, String>,
    /// The newest file of each other table, and all that it reaches.
    others: Vec<(String, Reached)>,
}

/// What tells whose a metadata file is, and where it stands in that table's history.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Header {
    table_uuid: Option<String>,
    last_updated_ms: i64,
    #[serde(deserialize_with = "or_default")]
    snapshots: Vec<Mention>,
    #[serde(deserialize_with = "or_default")]
    metadata_log: Vec<Mention>,
    #[serde(deserialize_with = "or_default")]
    statistics: Vec<Mention>,
    #[serde(deserialize_with = "or_default")]
    partition_statistics: Vec<Mention>,
}

/// An entry of any of those lists.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Mention {
    snapshot_id: i64,
    sequence_number: i64,
    timestamp_ms: i64,
    #[serde(alias = "manifest-list", alias = "metadata-file", alias = "statistics-path")]
    file: Option<String>,
}

struct Search<'a> {
    table: &'a Stored,
    /// Snapshots that it had until a moment ago.
    expired: &'a HashSet<i64>,
    /// The numbers of the files in its log.
    versions: HashSet<u64>,
    /// Whether a file is the table's, by name. One that a log names need not be read.
    is_own: HashMap<String, bool>,
    strays: Strays,
}

impl Strays {
    pub(super) async fn of(
        table: &Stored,
        territory: &Territory,
        expired: &HashSet<i64>,
    ) -> Result<Self> {
        let log = table.metadata_files();
        let versions = log.iter().filter_map(|file| version(file)).collect();
        let mut search =
            Search { table, expired, versions, is_own: HashMap::new(), strays: Self::default() };
        let mut logged = Reached::default();
        logged.add(log.clone()).await?;
        let mut seen: HashSet<_> = logged.files.into_keys().collect();
        let mut oldest = log.first();
        for _ in 0..LISTINGS {
            let mut new = Vec::new();
            for folder in &territory.metadata {
                let names = table.stores.names(&folder.text).await.map_err(store_error)?;
                let files = names.files.iter().filter(|file| is_metadata(file));
                let files =
                    files.map(|it| (folder.key.clone() + it, format!("{}/{it}", folder.text)));
                new.extend(files.filter(|(key, _)| seen.insert(key.clone())));
            }
            if let Some(oldest) = oldest.take().filter(|_| !new.is_empty()) {
                search.trace_back(oldest, &new).await?;
            }
            new.sort_by_key(|(key, _)| Reverse(version(key)));
            let mut is_whole = true;
            for (key, location) in new {
                is_whole &= search.sort(key, location).await?;
            }
            // Whatever has vanished may have given way to a file that is newer than the listing.
            if is_whole {
                return Ok(search.strays);
            }
        }
        let folder = &territory.location.text;
        Err(error!(
            ObjectNotInPrerequisiteState,
            "another table keeps changing the files in \"{folder}\""
        ))
    }

    /// Counts among the other tables those that the catalog knows to share the table's folder.
    pub(super) async fn add_twins(&mut self, twins: Vec<Stored>) -> Result<()> {
        for twin in twins {
            let mut reached = twin.reach(|_| true).await?;
            reached.add(twin.metadata_files()).await?;
            self.others.push((twin.file.unwrap_or_default(), reached));
        }
        Ok(())
    }

    /// Takes what other tables reach out of `doomed`, and gives a warning for each that had any.
    pub(super) fn spare(
        &self,
        doomed: &mut HashMap<String, String>,
        located: &HashSet<String>,
    ) -> Vec<Error> {
        let warnings = self.others.iter().filter_map(|(file, reached)| {
            let before = doomed.len();
            reached.spare(doomed, located);
            let count = counted(Some(before - doomed.len()).filter(|count| *count > 0)?, "file");
            let warning = error!(Warning, "left {count} that another table may use");
            Some(warning.with_detail(format!("Its metadata is {file}.")).with_hint(
                "If no catalog has that table, delete its metadata files and run remove_orphan_files.",
            ))
        });
        warnings.collect()
    }
}

impl Search<'_> {
    /// Follows the logs back from the table's oldest file, for as long as they lead to `listed` ones.
    async fn trace_back(&mut self, oldest: &str, listed: &[(String, String)]) -> Result<()> {
        let listed: HashMap<_, _> = listed.iter().map(|(key, file)| (name(key), file)).collect();
        let mut next = Some(oldest.to_owned());
        while let Some(file) = next.take() {
            let Some(content) = self.read(&file).await? else { break };
            let header = Header::parse(&file, content).await?.unwrap_or_default();
            for earlier in header.log().rev() {
                if self.is_own.insert(name(earlier).to_owned(), true).is_none() {
                    next = listed.get(name(earlier)).map(|file| (*file).clone()).or(next);
                }
            }
        }
        Ok(())
    }

    /// Notes what a file is. Says whether it was there, with all that it leads to.
    async fn sort(&mut self, key: String, location: String) -> Result<bool> {
        // Tables that share a folder may each have had a `v1.metadata.json`.
        let known = self.is_own.get(name(&key)).filter(|_| has_uuid(name(&key)));
        match known {
            Some(true) => {}
            Some(false) => return Ok(true),
            None => {
                let Some(content) = self.read(&location).await? else { return Ok(false) };
                let Some(header) = Header::parse(&location, content.clone()).await? else {
                    self.strays.cut.insert(key, location);
                    return Ok(true);
                };
                let is_own = self.is_in_line(&header, &location).await?;
                for earlier in header.log() {
                    self.is_own.entry(name(earlier).to_owned()).or_insert(is_own);
                }
                if !is_own {
                    return self.add_other(location, &header, &content).await;
                }
            }
        }
        let first = self.versions.iter().min();
        match version(&key).zip(first).is_some_and(|(number, first)| number < *first) {
            true => self.strays.retired.insert(key, location),
            false => self.strays.recent.insert(key, location),
        };
        Ok(true)
    }

    /// Whether a file shows the table as it is or was, and not where it has gone under another name.
    async fn is_in_line(&self, header: &Header, location: &str) -> Result<bool> {
        let table = &self.table.metadata;
        let uuid = header.table_uuid.as_deref().and_then(|text| Uuid::parse_str(text).ok());
        if uuid != Some(table.uuid()) {
            return Ok(false);
        }
        if self.is_own.get(name(location)) == Some(&true) {
            return Ok(true);
        }
        let newest = header.snapshots.iter().max_by_key(|it| (it.sequence_number, it.timestamp_ms));
        let is_known = |id| self.table.has_snapshot(id) || self.expired.contains(&id);
        // An expiry deletes a snapshot's list, and so does a writer whose commit has failed.
        if let Some(unknown) = newest.filter(|it| !is_known(it.snapshot_id)) {
            let Some(list) = &unknown.file else { return Ok(false) };
            return Ok(self.read(list).await?.is_none());
        }
        let is_rival = version(location).is_some_and(|number| self.versions.contains(&number));
        let (theirs, ours) = (header.last_updated_ms, table.last_updated_ms());
        Ok(theirs == ours || (theirs < ours && !is_rival))
    }

    async fn add_other(
        &mut self,
        location: String,
        header: &Header,
        content: &[u8],
    ) -> Result<bool> {
        let metadata = Metadata::parse(content).map_err(|error| error.context(location.clone()))?;
        let mut reached = self.table.reach_from(Arc::new(metadata), |_| true).await?;
        let lists = [&header.metadata_log, &header.statistics, &header.partition_statistics];
        let files = lists.into_iter().flatten().filter_map(|it| it.file.clone());
        reached.add(files.chain([location.clone()]).collect_vec()).await?;
        let is_whole = reached.gap.is_none();
        self.strays.others.push((location, reached));
        Ok(is_whole)
    }

    async fn read(&self, location: &str) -> Result<Option<Bytes>> {
        match self.table.stores.read(location).await {
            Err(error) if error.kind == StoreErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(store_error),
        }
    }
}

impl Header {
    /// `None` for what is not JSON to its end.
    async fn parse(location: &str, content: Bytes) -> Result<Option<Self>> {
        let parsing = tokio::task::spawn_blocking(move || {
            match inflate(&content).map(|json| serde_json::from_slice(&json)) {
                Ok(Err(cause)) if cause.is_data() => Err(malformed(cause)),
                parsed => Ok(parsed.ok().and_then(Result::ok)),
            }
        });
        parsing.await.map_err(Error::internal)?.map_err(|error| error.context(location.to_owned()))
    }

    fn log(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.metadata_log.iter().filter_map(|entry| entry.file.as_deref())
    }
}
