//! Holds the folders that a statement names against those that the catalogs give their tables.

use itertools::Itertools;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::{Result, bail};

use super::census::{Catalogs, lies_in_table_of_files, neighbours};
use super::folders::{among_others, any_table_in, hashes_prefixes};
use super::paths::overlap;
use super::territory::{Folder, Territory};
use crate::iceberg::write::Draft;
use crate::iceberg::write::settings::{DATA_PATHS, HASHES_PREFIXES};

impl Draft {
    /// Refuses `places` that overlap a folder of a table in `catalogs`, other than the `altered`
    /// one. Tables may share a data path if they all hash their prefixes. `options` are all that
    /// the statement gives.
    pub async fn check_unclaimed(
        catalogs: &Catalogs,
        places: &[&CommandOption],
        options: &[&CommandOption],
        altered: Option<&Self>,
    ) -> Result<()> {
        let hashes = match options.iter().rfind(|option| option.name == HASHES_PREFIXES) {
            Some(option) => option.text()?.eq_ignore_ascii_case("true"),
            None => altered.is_some_and(|it| hashes_prefixes(it.metadata.properties())),
        };
        let own = altered.map(|it| Territory::of(&it.metadata, None)).transpose()?;
        let mut folders = Vec::new();
        for place in places {
            let folder = Folder::new(place.text()?)?;
            // Hadoop reads two slashes as one, and Iceberg's own S3 client does not.
            if folder.text.split_once("://").is_some_and(|(_, path)| path.contains("//")) {
                bail!(
                    InvalidParameterValue,
                    "location \"{}\" has two slashes in a row",
                    folder.text
                );
            }
            if !own.iter().flat_map(Territory::all_folders).any(|it| it.key == folder.key) {
                folders.push((folder, hashes && DATA_PATHS.contains(&place.name.as_str())));
            }
        }
        if folders.is_empty() {
            return Ok(());
        }
        for (folder, _) in &folders {
            if lies_in_table_of_files(catalogs, folder).await? {
                return Err(among_others(folder));
            }
        }
        let keys = folders.iter().map(|(folder, _)| folder.key.as_str()).collect_vec();
        let neighbours = neighbours(catalogs, &keys).await?;
        for (folder, _) in &folders {
            if neighbours.plain.iter().any(|it| overlap(&it.key, &folder.key)) {
                return Err(among_others(folder));
            }
        }
        for other in neighbours.iceberg {
            let (table, theirs) = (&other.table.metadata, &other.territory);
            if altered.is_some_and(|it| it.metadata.uuid() == table.uuid()) {
                continue;
            }
            for (folder, may_share) in &folders {
                let is_shared = |it: &Folder| {
                    *may_share && hashes_prefixes(table.properties()) && it.key == folder.key
                };
                let data = theirs.data.iter().filter(|it| !is_shared(it));
                let mut claimed = data.chain(&theirs.metadata).chain([&theirs.location]);
                if claimed.any(|it| overlap(&it.key, &folder.key)) {
                    return Err(among_others(folder));
                }
            }
        }
        Ok(())
    }

    /// The same for the location of a schema, which may hold tables but not lie in one.
    pub async fn check_schema_unclaimed(
        catalogs: &Catalogs,
        places: &[&CommandOption],
    ) -> Result<()> {
        for place in places {
            let table =
                CommandOption { values: vec![any_table_in(place.text()?)], ..(*place).clone() };
            Self::check_unclaimed(catalogs, &[&table], &[], None).await?;
        }
        Ok(())
    }
}
