//! Selects a Hive table's files: partitions by name, then files by bucket.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use itertools::{Itertools, izip};
use lakegate_cache::{Object, Stores};
use lakegate_sql::types::Column;
use lakegate_sql::{Result, bail, error};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::bucket::BucketedFiles;
use super::definition::PlainTable;
use super::freshness;
use super::listing::{Lister, after_changes};
use super::partitions::{Partition, PartitionNames, Partitions};
use crate::partition::KeyValues;
use crate::prune::Filter;
use crate::{ColumnMatch, DataFile, FileFormat, Lookup, Pruned, Selection, Table, store_error};

/// Hive keeps no versions, so this one is made of what its scans saw first.
#[derive(Debug)]
pub(super) struct HiveTable {
    table: Arc<PlainTable>,
    partitions: Partitions,
    stores: Stores,
    names: OnceCell<Arc<PartitionNames>>,
    /// By their place in `names`. `None` for one that was dropped after the names were listed.
    seen: Mutex<HashMap<usize, Option<Listed>>>,
}

/// A partition and its files.
type Listed = Arc<(Partition, Vec<Object>)>;

/// The partitions that a filter leaves. A table that has none counts as one.
struct Wanted {
    partitions: Vec<Listed>,
    keys: KeyValues,
    total: usize,
}

impl HiveTable {
    pub(super) fn new(table: Arc<PlainTable>, partitions: Partitions, stores: Stores) -> Self {
        Self { table, partitions, stores, names: OnceCell::new(), seen: Mutex::default() }
    }

    async fn wanted(&self, filter: &Filter, lookup: &Lookup) -> Result<Wanted> {
        let table = &self.table;
        let (rows, keys, total) = if table.keys().is_empty() {
            if self.seen.lock().is_empty() {
                let location = table.location();
                let location = location
                    .ok_or_else(|| error!(DataCorrupted, "{} has no location", table.name))?;
                let encoding = Arc::new(table.encoding(table.descriptor()));
                let whole = Partition {
                    location: location.into(),
                    encoding,
                    file_count: None,
                    changed: None,
                };
                self.list(&[0], vec![Some(whole)], 1, lookup).await?;
            }
            (vec![0], &KeyValues::new(1), 1)
        } else {
            let all = self.names.get_or_try_init(|| self.partitions.names(table, lookup)).await?;
            let may = filter.judge(&all.keys.index(table.columns.len()))?.may;
            let is_new = |row: &usize| !self.seen.lock().contains_key(row);
            let new = may.set_indices().filter(is_new).collect_vec();
            let found = self.partitions.at(table, &all.names, &new, lookup).await?;
            self.list(&new, found, all.names.len(), lookup).await?;
            (may.set_indices().collect(), &all.keys, all.names.len())
        };
        let seen = self.seen.lock();
        let (rows, partitions): (Vec<_>, _) =
            rows.into_iter().filter_map(|row| Some((row, seen.get(&row)?.clone()?))).unzip();
        Ok(Wanted { partitions, keys: keys.take(rows)?, total })
    }

    /// Lists the partitions at `rows`, and notes those that no other scan has noted meanwhile.
    async fn list(
        &self,
        rows: &[usize],
        partitions: Vec<Option<Partition>>,
        total: usize,
        lookup: &Lookup,
    ) -> Result<()> {
        let existing = partitions.iter().flatten().cloned().collect_vec();
        for partition in &existing {
            partition.encoding.format.clone()?;
        }
        let lister = Lister {
            stores: self.stores.metered(Arc::clone(&lookup.meter)),
            freshness: after_changes(freshness(lookup), &existing),
            root: self.table.location(),
            total,
        };
        let listings = lister.list(&existing).await.map_err(store_error)?;
        let found =
            rows.iter().zip(&partitions).filter_map(|(row, found)| Some((*row, found.as_ref()?)));
        let empty = found.zip(&listings).filter(|(_, files)| files.is_empty());
        self.check_unmoved(&empty.map(|(found, _)| found).collect_vec(), lookup).await?;
        let mut listings = listings.into_iter();
        let mut seen = self.seen.lock();
        for (row, partition) in rows.iter().zip(partitions) {
            let listed = partition.and_then(|partition| Some((partition, listings.next()?)));
            seen.entry(*row).or_insert(listed.map(Arc::new));
        }
        Ok(())
    }

    /// A folder may be empty because its rows have moved since the metastore named it. So that is
    /// believed only if the metastore still names it after it was listed.
    async fn check_unmoved(&self, empty: &[(usize, &Partition)], lookup: &Lookup) -> Result<()> {
        let locations: Vec<Option<Arc<str>>> = match self.names.get() {
            _ if empty.is_empty() => return Ok(()),
            None => vec![self.partitions.table_location(&self.table.name, lookup).await?],
            Some(all) => {
                let mut not_before = lookup.not_before;
                let folders = empty.iter().map(|(_, partition)| &*partition.location);
                for folder in self.table.location().into_iter().chain(folders).collect_vec() {
                    not_before = not_before.max(self.stores.listed_at(folder).await);
                }
                let names = empty.iter().map(|(row, _)| all.names[*row].as_str()).collect_vec();
                let lookup = Lookup { not_before, ..lookup.clone() };
                let now = self.partitions.get(&self.table, &names, &lookup).await?;
                now.into_iter().map(|partition| Some(partition?.location)).collect()
            }
        };
        for ((_, Partition { location, .. }), now) in empty.iter().zip(locations) {
            if now.is_some_and(|now| now != *location) {
                bail!(UndefinedFile, "the rows of {} have left \"{location}\"", self.table.name);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Table for HiveTable {
    fn columns(&self) -> &Arc<[Column]> {
        &self.table.columns
    }

    fn comment(&self) -> Option<&str> {
        self.table.properties.get("comment")
    }

    fn estimated_rows(&self) -> Option<u64> {
        let count = |name| self.table.properties.number(name).filter(|rows| *rows > 0);
        count("numrows").or_else(|| count("spark.sql.statistics.numrows"))
    }

    async fn select(&self, filter: &Filter, lookup: &Lookup) -> Result<Selection> {
        let width = self.table.columns.len();
        let Wanted { partitions, keys, total } = self.wanted(filter, lookup).await?;

        let by_name = Arc::new(ColumnMatch::Name);
        let mut buckets = BucketedFiles::default();
        let (mut listed, mut owners) = (Vec::new(), Vec::new());
        for (row, (partition, listing)) in partitions.iter().map(Arc::as_ref).enumerate() {
            let format = partition.encoding.format.clone()?;
            buckets.add(partition.encoding.bucketing, listing);
            let of_avro = self.table.avro_matching.as_ref().filter(|_| format == FileFormat::Avro);
            let constants = keys.constants(row)?;
            for object in listing.iter().filter(|object| object.size > 0).cloned() {
                owners.push(row);
                listed.push(DataFile {
                    object,
                    format: format.clone(),
                    matching: Arc::clone(of_avro.unwrap_or(&by_name)),
                    rows: None,
                    constants: Arc::clone(&constants),
                    all_rows_match: false,
                    deletes: None,
                });
            }
        }

        let verdicts = buckets.judge(filter, &keys.take(owners.iter().copied())?.index(width))?;
        let judged = izip!(listed, &verdicts.may, &verdicts.all);
        let files = judged.filter(|(_, may, _)| *may);
        let files =
            files.map(|(file, _, all)| DataFile { all_rows_match: all, ..file }).collect_vec();
        let index = keys.take(verdicts.may.set_indices().map(|file| owners[file]))?.index(width);

        let mut pruning = Vec::new();
        if !self.table.keys().is_empty() {
            pruning.push(Pruned { unit: "partitions", kept: partitions.len(), total });
        }
        pruning.push(Pruned { unit: "files", kept: files.len(), total: owners.len() });
        Ok(Selection { files, index, rows: Vec::new(), pruning, stores: self.stores.clone() })
    }
}
