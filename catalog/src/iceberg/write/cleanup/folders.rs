//! Keeps the folders that a statement gives a table or a schema apart from other tables.
//!
//! A folder leads around a table unless it is vacant, and into one if a folder above it looks like
//! a table. That finds tables of any format and catalog. What the files do not show is left
//! to `claims`.

use std::collections::HashMap;

use futures::future::try_join_all;
use itertools::Itertools;
use lakegate_cache::{Found, StoreError, StoreErrorKind, Stores};
use lakegate_sql::{Error, Result, error};

use super::metadata_log::{DELETE_AFTER_COMMIT, PREVIOUS_VERSIONS};
use super::paths::{OTHER_FORMATS, is_hash, is_metadata, parent, version};
use super::retention;
use super::territory::{Folder, Territory};
use crate::iceberg::write::settings::{DATA_PATHS, HASHES_PREFIXES, METADATA_PATH, Properties};
use crate::iceberg::write::{Draft, Stored};
use crate::partition::is_hidden;
use crate::store_error;

/// How many files of a shared folder are looked at: one page of a listing.
const SAMPLE: usize = 1000;
/// How many levels of partitions are followed to see what they hold.
const PARTITION_DEPTH: usize = 16;

impl Draft {
    /// Checks the folders of a new table. `is_placed` if the statement chose its location.
    pub(in crate::iceberg::write) async fn check_new_folders(&self, is_placed: bool) -> Result<()> {
        let before = HashMap::new();
        self.check_cleanup_properties(&before)?;
        let (stores, given) = (&self.base.stores, self.changed_paths(&before));
        // Some catalogs make a path of a name, which could then lead to any other table's folder.
        let names = [&self.name.schema, &self.name.table];
        let steers =
            |name: &&String| name.contains('/') && self.metadata.location().contains(*name);
        if let Some(name) = names.into_iter().find(steers).filter(|_| !is_placed) {
            let error = error!(InvalidName, "this catalog cannot have the name \"{name}\"");
            return Err(
                error.with_detail("It would take the slash for the end of a folder's name.")
            );
        }
        if !is_placed && given.is_empty() {
            return Ok(());
        }
        let mut territory = Territory::of(&self.metadata, None)?;
        if is_placed {
            // A catalog may have written the new table's first metadata.
            let found = stores.survey(&territory.location.text, 2).await.map_err(store_error)?;
            if found.len() > 1 || !(found.is_empty() || self.is_first_metadata(&found[0]).await) {
                return Err(not_empty(&territory.location));
            }
            check_outside_tables(stores, &territory.location, None).await?;
        }
        territory.data.truncate(1);
        territory.metadata.truncate(1);
        self.check_paths(given, &territory).await
    }

    /// Checks the folders that `ALTER TABLE` has given the table since it was `before`.
    pub async fn check_changed_folders(&self, before: &Self) -> Result<()> {
        self.check_cleanup_properties(before.metadata.properties())?;
        let given = self.changed_paths(before.metadata.properties());
        if given.is_empty() {
            return Ok(());
        }
        self.check_paths(given, &Territory::of(&before.metadata, None)?).await
    }

    /// Checks the location of a new schema, in which its catalog will place tables unchecked.
    pub async fn check_schema_folder(stores: &Stores, location: &str) -> Result<()> {
        check_outside_tables(stores, &Folder::new(&any_table_in(location))?, None).await
    }

    async fn is_first_metadata(&self, file: &Found) -> bool {
        let location = format!("{}/{}", self.metadata.location(), file.path);
        let (stores, cache) = (&self.base.stores, &self.base.cache);
        let is_first = parent(&file.path) == "metadata/" && version(&file.path).is_some();
        is_first
            && (Stored::read(&location, stores, cache).await)
                .is_ok_and(|table| table.metadata.uuid() == self.metadata.uuid())
    }

    /// The properties that name a folder and differ from those `before`, with their values.
    fn changed_paths(&self, before: &HashMap<String, String>) -> Vec<(&'static str, &String)> {
        let keys = DATA_PATHS.into_iter().chain([METADATA_PATH]);
        keys.filter_map(|key| Some((key, self.changed(key, before)?))).collect()
    }

    fn changed(&self, key: &str, before: &HashMap<String, String>) -> Option<&String> {
        self.metadata.properties().get(key).filter(|value| before.get(key) != Some(value))
    }

    fn check_cleanup_properties(&self, before: &HashMap<String, String>) -> Result<()> {
        for key in retention::PROPERTIES.into_iter().chain([PREVIOUS_VERSIONS]) {
            self.changed(key, before).map(|text| retention::number(key, text)).transpose()?;
        }
        if self.changed(DELETE_AFTER_COMMIT, before).is_some() {
            Properties(self.metadata.properties()).get::<bool>(DELETE_AFTER_COMMIT)?;
        }
        Ok(())
    }

    /// `own` is what the table had without them.
    async fn check_paths(&self, given: Vec<(&str, &String)>, own: &Territory) -> Result<()> {
        let stores = &self.base.stores;
        for (key, text) in given {
            let folder = Folder::new(text)?;
            if own.all_folders().any(|it| it.key == folder.key) {
                continue;
            }
            let may_share = key != METADATA_PATH && hashes_prefixes(self.metadata.properties());
            let found = stores.survey(&folder.text, SAMPLE).await.map_err(store_error)?;
            for file in &found {
                let is_hashed = file.path.split_once('/').is_some_and(|(first, _)| is_hash(first));
                if !(own.is_marked(&file.path) || (may_share && is_hashed)) {
                    return Err(not_empty(&folder));
                }
            }
            check_outside_tables(stores, &folder, Some(own)).await?;
        }
        Ok(())
    }
}

/// Stands for the folder that a schema will give a table, whose name is unlike any other.
pub(super) fn any_table_in(schema: &str) -> String {
    format!("{}/*", schema.trim_end_matches('/'))
}

/// Looks at the folders above one, as it is spelt and as links lead, up to any that is our `own`.
async fn check_outside_tables(
    stores: &Stores,
    folder: &Folder,
    own: Option<&Territory>,
) -> Result<()> {
    let mut above = Vec::new();
    for text in [folder.text.clone(), Stores::followed(&folder.text).map_err(store_error)?] {
        let texts = std::iter::successors(Some(text.as_str()), |it| Some(it.rsplit_once('/')?.0));
        let texts = texts.skip(1).take_while(|text| !text.trim_end_matches('/').ends_with(':'));
        let folders = texts.map_while(|text| Folder::new(text).ok());
        let is_own =
            |it: &Folder| own.is_some_and(|own| own.all_folders().any(|own| own.key == it.key));
        above.extend(folders.take_while(|it| !is_own(it)));
    }
    let above = above.into_iter().unique_by(|it| it.key.clone()).collect_vec();
    let looks = above.iter().map(|it| is_table(stores, it)).collect_vec();
    if try_join_all(looks).await?.contains(&true) { Err(among_others(folder)) } else { Ok(()) }
}

async fn is_table(stores: &Stores, folder: &Folder) -> Result<bool> {
    let mut names = unless_denied(stores.names(&folder.text).await)?;
    let has = |folder: &str| names.folders.iter().any(|name| name == folder);
    if OTHER_FORMATS.into_iter().any(has) {
        return Ok(true);
    }
    if has("metadata") {
        let inner = unless_denied(stores.names(&format!("{}/metadata", folder.text)).await)?;
        return Ok(inner.files.iter().any(|name| is_metadata(name)));
    }
    // Loose files at the top of a bucket are no table's.
    if folder.is_bucket() {
        return Ok(false);
    }
    // A plain table has nothing but partitions and data files.
    let mut text = folder.text.clone();
    for _ in 0..PARTITION_DEPTH {
        names.files.retain(|name| !is_hidden(name) && !name.ends_with("_$folder$"));
        names.folders.retain(|name| !is_hidden(name) || name.contains('='));
        let is_partition = |name: &String| {
            name.contains('=') || name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
        };
        if !names.folders.iter().all(is_partition) {
            break;
        }
        if names.files.iter().any(|name| is_numbered(name)) {
            return Ok(true);
        }
        let Some(partition) = names.folders.iter().max() else { break };
        text = format!("{text}/{partition}");
        names = unless_denied(stores.names(&text).await)?;
    }
    Ok(false)
}

/// Keys are often confined to a prefix, and vended ones to the table. What lies above that is hidden
/// from every try, so it counts as empty.
fn unless_denied<T: Default>(listing: Result<T, StoreError>) -> Result<T> {
    match listing {
        Err(error) if error.kind == StoreErrorKind::Denied => Ok(T::default()),
        listing => listing.map_err(store_error),
    }
}

/// Files lie about in all kinds of folders, so they count only if a writer has numbered them.
fn is_numbered(name: &str) -> bool {
    let stem = name.trim_start_matches("part-").split(['.', '_']).next().unwrap_or_default();
    stem == "0" || stem.starts_with("00000")
}

pub(super) fn hashes_prefixes(properties: &HashMap<String, String>) -> bool {
    Properties(properties).is(HASHES_PREFIXES, "true")
}

fn not_empty(folder: &Folder) -> Error {
    error!(ObjectNotInPrerequisiteState, "location \"{}\" is not empty", folder.text)
}

pub(super) fn among_others(folder: &Folder) -> Error {
    error!(ObjectNotInPrerequisiteState, "location \"{}\" overlaps another table's", folder.text)
        .with_hint("Choose a folder that lies neither in nor around another table.")
}
