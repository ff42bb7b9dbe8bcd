//! Rewrites a table's files and manifests into fewer, with the same rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use lakegate_sql::{Result, bail};

use super::data::{DataWriter, NewFiles};
use super::draft::Draft;
use super::files::ContentFile;
use super::row_ids::RowIds;
use super::settings::Settings;
use crate::iceberg::declared;
use crate::iceberg::manifest::Content;
use crate::prune::Filter;
use crate::{DataFile, Lookup, Table};

/// About how much one commit of `optimize` rewrites, in files of the target size.
const GROUP_FILES: u64 = 8;
/// Files of different groups overlap in their order, so a sorted partition is split only at this size.
const SORTED_GROUP_BYTES: u64 = 64 << 30;
/// Below this a file is small, unless the target size is far from the usual one.
const SMALL_FILE_BYTES: u64 = 100 << 20;

impl Draft {
    /// The data files that are worth rewriting, in groups that can be committed one by one: those
    /// below `threshold` that share a partition, those with deletes or an outdated partitioning,
    /// and those that still belong to the table which this one was migrated from.
    /// `among` limits them to some numbered files.
    pub async fn groups_to_optimize(
        &self,
        threshold: Option<u64>,
        among: Option<(&RowIds, &[i64])>,
    ) -> Result<Vec<HashSet<Arc<str>>>> {
        let settings = Settings::of(&self.metadata)?;
        let target = settings.file_bytes as u64;
        let threshold =
            threshold.unwrap_or(SMALL_FILE_BYTES.clamp(target / 8, target - target / 4));
        let among: Option<HashSet<_>> = among.map(|(ids, numbers)| {
            let mut paths = ids.paths();
            numbers.iter().filter_map(|number| paths.remove(number)).collect()
        });
        let with_deletes =
            self.data_files().await?.into_iter().filter(|file| file.deletes.is_some());
        let with_deletes: HashSet<_> = with_deletes.map(|file| file.object.location).collect();
        let files = ContentFile::find(&self.staged().await?.0, |entry, _| {
            entry.content == Content::Data
                && among.as_ref().is_none_or(|paths| paths.contains(&entry.path))
        });
        let files = files.await?;
        let folders = [self.metadata.location(), &settings.data_folder].map(|it| format!("{it}/"));
        let is_borrowed = |path: &str| {
            self.base.borrows_files() && !folders.iter().any(|folder| path.starts_with(folder))
        };
        let is_outdated = |file: &ContentFile| {
            with_deletes.contains(&file.path)
                || is_borrowed(&file.path)
                || file.spec_id != self.metadata.default_partition_spec_id()
        };
        let order = self.metadata.default_sort_order();
        let is_astray = |file: &ContentFile| {
            (!order.is_unsorted() && file.sort_order_id.map(i64::from) != Some(order.order_id))
                || settings.is_misplaced(&file.path)
        };
        let candidates = files.iter().filter(|file| file.size < threshold || is_outdated(file));
        let partitions: HashMap<_, Vec<_>> =
            candidates.into_group_map_by(|file| (file.spec_id, &file.partition));
        // Rows of an earlier partitioning may come to share any file's partition.
        let may_gain_rows =
            partitions.keys().any(|(spec, _)| *spec != self.metadata.default_partition_spec_id());
        let between = GROUP_FILES.saturating_mul(target);
        let within = if order.is_unsorted() { between } else { SORTED_GROUP_BYTES.max(between) };
        let (mut groups, mut bytes) = (Vec::<HashSet<_>>::new(), 0);
        for files in partitions.into_values() {
            if files.len() == 1 && !may_gain_rows && !is_outdated(files[0]) && !is_astray(files[0])
            {
                continue;
            }
            for (index, file) in files.into_iter().enumerate() {
                let (path, limit) =
                    (Arc::clone(&file.path), if index == 0 { between } else { within });
                match groups.last_mut().filter(|_| bytes < limit) {
                    Some(group) => group.extend([path]),
                    None => {
                        groups.push([path].into());
                        bytes = 0;
                    }
                }
                bytes += file.size;
            }
        }
        Ok(groups)
    }

    /// The rows of some files and a writer for them. Neither converts to the declared types, so
    /// that no stored value changes.
    pub async fn rewriter(
        &self,
        paths: &HashSet<Arc<str>>,
    ) -> Result<(Arc<dyn Table>, DataWriter)> {
        let keys = self.metadata.properties().keys();
        let keys = keys.filter(|key| key.starts_with(declared::PREFIX)).cloned().collect_vec();
        let mut stored = self.clone();
        if !keys.is_empty() {
            stored.update(|table| table.remove_properties(&keys))?;
        }
        let table = stored.readable(&self.name).await?.with_only(paths.clone());
        Ok((Arc::new(table), stored.writer()?))
    }

    /// Puts new files in the place of those whose rows they hold. Delete files that apply to no
    /// other file go too. Gives how many of `paths` the table still had.
    pub async fn replace(&mut self, paths: &HashSet<Arc<str>>, files: NewFiles) -> Result<usize> {
        let (old, others): (Vec<_>, Vec<_>) = self
            .data_files()
            .await?
            .into_iter()
            .partition(|file| paths.contains(&file.object.location));
        let stored: u64 = old.iter().filter_map(|file| file.rows).sum();
        if files.rows() > stored
            || (files.rows() < stored && old.iter().all(|file| file.deletes.is_none()))
        {
            let found = files.rows();
            bail!(
                DataCorrupted,
                "files of \"{}\" that should hold {stored} rows hold {found}",
                self.name
            );
        }
        let needed: HashSet<_> = others
            .iter()
            .flat_map(|it| it.position_files().into_iter().chain(it.equality_files()))
            .collect();
        let gone = ContentFile::find(&self.staged().await?.0, |entry, _| match entry.content {
            Content::Data => paths.contains(&entry.path),
            _ => !needed.contains(&entry.path),
        });
        let gone = gone.await?;
        self.change().remove(&gone);
        self.change().keeps_rows = true;
        let read = self.snapshot.and_then(|id| self.metadata.snapshot_by_id(id));
        self.change().sequence_number = read.map(|snapshot| snapshot.sequence_number());
        self.append(files);
        Ok(old.len())
    }

    /// Has the commit write all manifests anew, ordered by partition. Gives how many there are.
    pub async fn rewrite_manifests(&mut self) -> Result<usize> {
        let count = self.staged().await?.0.manifest_list(&self.base.stores).await?.0.len();
        self.change().rewrites_manifests = count > 1;
        self.change().keeps_rows = true;
        Ok(count)
    }

    async fn data_files(&self) -> Result<Vec<DataFile>> {
        let table = self.readable(&self.name).await?;
        Ok(table.select(&Filter::default(), &Lookup::default()).await?.files)
    }
}
