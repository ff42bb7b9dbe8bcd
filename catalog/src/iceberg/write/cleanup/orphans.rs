//! `remove_orphan_files`: deletes what a table's writers have left behind.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::{Result, bail, error};

use super::Removed;
use super::census::{Catalogs, Neighbours, neighbours};
use super::paths::{OTHER_FORMATS, folders_around, is_metadata, name, parent};
use super::reach::in_use;
use super::retention::DEFAULT_AGE;
use super::strays::Strays;
use super::territory::{Folder, Territory};
use crate::iceberg::write::Draft;
use crate::store_error;

/// A file that is younger may belong to a transaction that has yet to commit.
const YOUNGEST_ORPHAN: Duration = Duration::from_secs(24 * 3600);

/// What lies in a table's folders.
#[derive(Default)]
struct Listing {
    /// The keys of all files.
    all: HashSet<String>,
    /// The locations of the old ones, by key.
    old: HashMap<String, String>,
}

impl Draft {
    /// Deletes the table's files that are older than `age`, and that no table reaches. `catalogs`
    /// are all that the server has, as nobody's grants narrow them.
    pub async fn remove_orphan_files(
        &self,
        age: Option<Duration>,
        dry_run: bool,
        catalogs: &Catalogs,
    ) -> Result<Removed> {
        self.check_owns_files(&self.base)?;
        let age = age.unwrap_or(DEFAULT_AGE);
        if age < YOUNGEST_ORPHAN {
            return Err(error!(InvalidParameterValue, "retention_threshold must be at least 1d")
                .with_detail("A younger file may belong to a write that has yet to commit."));
        }
        let limit = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
        let mut territory = Territory::of(&self.metadata, Some(&self.name))?;
        let Listing { all, old: mut doomed } = self.list(&territory, limit).await?;

        let mut nested: HashSet<_> =
            all.iter().filter_map(|key| table_around(key, &territory)).collect();
        territory.is_exclusive &= !nested.remove(territory.location.key.as_str());
        // Some stores list a folder's marker as a file, and delete the folder with it.
        let folders: HashSet<_> = all.iter().flat_map(|key| folders_around(key)).collect();
        doomed.retain(|key, _| {
            !folders_around(key).any(|folder| nested.contains(folder))
                && !folders.contains(format!("{key}/").as_str())
                && name(key) != "version-hint.text"
                && (territory.may_have_left(key) || is_metadata(name(key)))
        });

        // The table is read after the listing, so that it shows each commit that the listing does.
        let (table, used) = self.in_use().await?;
        used.spare(&mut doomed, &all);
        let strays = Strays::of(&table, &territory, &HashSet::new()).await?;
        doomed.retain(|key, _| {
            let is_cut = strays.cut.contains_key(key) && territory.may_have_left(key);
            !is_metadata(name(key)) || strays.retired.contains_key(key) || is_cut
        });
        let warnings = strays.spare(&mut doomed, &all);
        if !doomed.is_empty() {
            self.spare_neighbours(&territory, catalogs, &mut doomed, &all).await?;
        }
        let files = doomed.into_values().sorted().collect_vec();
        if !dry_run {
            table.stores.delete(files.clone()).await.map_err(store_error)?;
        }
        Ok(Removed { files, warnings, ..Removed::default() })
    }

    async fn list(&self, territory: &Territory, limit: SystemTime) -> Result<Listing> {
        let location = territory.is_exclusive.then_some(&territory.location);
        let folders = territory.folders().chain(location).sorted_by_key(|folder| folder.key.len());
        let (mut listing, mut listed) = (Listing::default(), Vec::<&Folder>::new());
        for folder in folders {
            if listed.iter().any(|outer| outer.holds(&folder.key)) {
                continue;
            }
            listed.push(folder);
            let found = self.base.stores.survey(&folder.text, usize::MAX).await;
            for file in found.map_err(store_error)? {
                let key = format!("{}{}", folder.key, file.path);
                let location = format!("{}/{}", folder.text, file.path);
                // A `#` marks a local upload in progress, which the store refuses to delete.
                let is_plain = Stores::canonical(&location).is_ok() && !name(&key).contains('#');
                if file.modified < limit && is_plain && !file.is_link {
                    listing.old.insert(key.clone(), location);
                }
                listing.all.insert(key);
            }
        }
        Ok(listing)
    }

    /// Takes out of `doomed` what the catalogs' tables use, and what their writers may have left.
    async fn spare_neighbours(
        &self,
        ours: &Territory,
        catalogs: &Catalogs,
        doomed: &mut HashMap<String, String>,
        located: &HashSet<String>,
    ) -> Result<()> {
        let keys = ours.all_folders().map(|folder| folder.key.as_str()).collect_vec();
        let Neighbours { iceberg, plain } = neighbours(catalogs, &keys).await?;
        // Any file in a Hive table's folder may be its own, but for those in folders of ours within it.
        doomed.retain(|key, _| {
            let is_ours =
                |theirs: &Folder| ours.folders().any(|it| it.holds(key) && !it.holds(&theirs.key));
            ours.is_marked(key) || plain.iter().filter(|it| it.holds(key)).all(is_ours)
        });
        let (same, others): (Vec<_>, Vec<_>) =
            iceberg.into_iter().partition(|it| it.table.metadata.uuid() == self.metadata.uuid());
        let mut readers = Vec::new();
        for other in others {
            let theirs = &other.territory;
            let mut own = ours.folders().filter(|folder| ours.location.holds(&folder.key));
            if theirs.location.key == ours.location.key
                || own.any(|folder| folder.holds(&theirs.location.key))
            {
                bail!(
                    ObjectNotInPrerequisiteState,
                    "another table lies among the files of \"{}\": {}",
                    self.name,
                    theirs.location.text
                );
            }
            let is_around = |folder: &Folder| folder.holds(&ours.location.key);
            let inner =
                theirs.all_folders().filter(|it| ours.location.holds(&it.key)).collect_vec();
            doomed.retain(|key, _| ours.is_marked(key) || !inner.iter().any(|it| it.holds(key)));
            if theirs.all_folders().any(is_around) {
                readers.push(other);
            }
        }
        // The table itself comes last, so that little time lies between this look and the deletion.
        for reader in readers.into_iter().chain(same) {
            if let Some((_, used)) = in_use(reader.registrar.as_ref(), &reader.name).await? {
                used.spare(doomed, located);
            }
        }
        Ok(())
    }
}

/// The folder of the other table that a file is a sign of.
fn table_around<'a>(key: &'a str, territory: &Territory) -> Option<&'a str> {
    let is_foreign_metadata =
        is_metadata(name(key)) && territory.metadata.iter().all(|it| it.key != parent(key));
    folders_around(key).find_map(|folder| {
        let folder = folder.trim_end_matches('/');
        let is_sign = OTHER_FORMATS.contains(&name(folder))
            || (is_foreign_metadata
                && name(folder) == "metadata"
                && parent(key).len() == folder.len() + 1);
        (is_sign && territory.location.holds(folder)).then(|| parent(folder))
    })
}
