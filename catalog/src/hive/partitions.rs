//! A table's partitions: all their names, and the details of those that a query wants.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use lakegate_cache::Weigh;
use lakegate_sql::{Result, error};

use super::definition::{Encoding, PlainTable, location};
use super::freshness;
use super::metastore::Metastore;
use super::properties::Properties;
use crate::environment::Answers;
use crate::partition::{KeyValues, parse_segment};
use crate::{Environment, Lookup, TableName};

/// The metastore's own batch size.
const BATCH: usize = 300;
const CONCURRENT_BATCHES: usize = 4;
/// A call for this many partitions costs the metastore little more than a call for one.
const PAGE: usize = 32;

/// The names of all of a table's partitions, and the values that they spell. The metastore's own
/// filters are right only on strings, so partitions are pruned here.
#[derive(Debug)]
pub(super) struct PartitionNames {
    pub(super) names: Arc<[String]>,
    pub(super) keys: KeyValues,
}

/// Where a partition's files lie and how they are read. Neither follows from its name.
#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub(super) location: Arc<str>,
    pub(super) encoding: Arc<Encoding>,
    /// Only a hint: writers need not keep it true.
    pub(super) file_count: Option<usize>,
    /// When it was added or last altered. A hint as well.
    pub(super) changed: Option<SystemTime>,
}

#[derive(Clone, Debug)]
pub(super) struct Partitions {
    metastore: Arc<Metastore>,
    names: Answers<Arc<PartitionNames>>,
    batches: Answers<Arc<[Option<Partition>]>>,
}

impl Partitions {
    pub(super) fn new(metastore: Arc<Metastore>, environment: &Environment) -> Self {
        Self { metastore, names: environment.answers(3), batches: environment.answers(3) }
    }

    pub(super) async fn names(
        &self,
        table: &Arc<PlainTable>,
        lookup: &Lookup,
    ) -> Result<Arc<PartitionNames>> {
        let key = format!("{} {:x}", table.name, table.fingerprint);
        let (metastore, meter) = (Arc::clone(&self.metastore), Arc::clone(&lookup.meter));
        let table = Arc::clone(table);
        let fetch = move || async move {
            let names = metastore.partition_names(&table.name, &meter).await?;
            let keys = parse_names(&names, &table)
                .map_err(|error| error.context(format!("table {}", table.name)))?;
            Ok(Arc::new(PartitionNames { names, keys }))
        };
        self.names.get(&key, freshness(lookup), fetch).await
    }

    /// Where a table lies now.
    pub(super) async fn table_location(
        &self,
        name: &TableName,
        lookup: &Lookup,
    ) -> Result<Option<Arc<str>>> {
        let Some(table) = self.metastore.table(name, &lookup.meter).await? else { return Ok(None) };
        let properties = Properties::new(&[table.parameters.as_ref()]);
        Ok(table
            .sd
            .as_ref()
            .and_then(|descriptor| location(descriptor, &properties))
            .map(Arc::from))
    }

    /// Like [`Self::get`], by places in `all`. Those that lie in one page come with the rest of
    /// it, so that queries of a partition each share few calls and few renewals.
    pub(super) async fn at(
        &self,
        table: &Arc<PlainTable>,
        all: &[String],
        rows: &[usize],
        lookup: &Lookup,
    ) -> Result<Vec<Option<Partition>>> {
        if let Ok(page) = rows.iter().map(|row| row / PAGE).all_equal_value()
            && !freshness(lookup).max_age.is_zero()
        {
            let names = all[page * PAGE..].iter().take(PAGE).map(String::as_str).collect_vec();
            // Any failure may be a neighbour's, so only that of the call below is reported.
            if let Ok(found) = self.batch(table, &names, lookup).await {
                return Ok(rows.iter().map(|row| found[row % PAGE].clone()).collect());
            }
        }
        self.get(table, &rows.iter().map(|row| all[*row].as_str()).collect_vec(), lookup).await
    }

    /// The partition with each name, unless it was dropped after the names were listed.
    pub(super) async fn get(
        &self,
        table: &Arc<PlainTable>,
        names: &[&str],
        lookup: &Lookup,
    ) -> Result<Vec<Option<Partition>>> {
        let batches =
            names.chunks(BATCH).map(|names| self.batch(table, names, lookup)).collect_vec();
        let batches: Vec<_> =
            futures::stream::iter(batches).buffered(CONCURRENT_BATCHES).try_collect().await?;
        Ok(batches.iter().flat_map(|batch| batch.iter().cloned()).collect())
    }

    async fn batch(
        &self,
        table: &Arc<PlainTable>,
        names: &[&str],
        lookup: &Lookup,
    ) -> Result<Arc<[Option<Partition>]>> {
        let key = format!("{} {:x}\n{}", table.name, table.fingerprint, names.join("\n"));
        let (metastore, meter) = (Arc::clone(&self.metastore), Arc::clone(&lookup.meter));
        let names: Arc<[String]> = names.iter().map(|name| (*name).to_owned()).collect();
        let table = Arc::clone(table);
        let fetch = move || async move {
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            arrange(&table, &names, &metastore.partitions(&table.name, &names, &meter).await?)
        };
        self.batches.get(&key, freshness(lookup), fetch).await
    }
}

fn values(name: &str) -> Vec<Option<String>> {
    let pairs = name.split('/').filter_map(parse_segment);
    pairs.map(|(_, value)| value.map(String::from)).collect()
}

fn parse_names(names: &[String], table: &PlainTable) -> Result<KeyValues> {
    let rows = names.iter().map(|name| values(name)).collect_vec();
    if let Some(row) = rows.iter().position(|values| values.len() != table.keys().len()) {
        return Err(error!(DataCorrupted, "partition \"{}\" does not fit its keys", names[row]));
    }
    let mut keys = KeyValues::new(names.len());
    for (position, key) in table.keys().iter().enumerate() {
        let texts: Vec<_> = rows.iter().map(|values| values[position].as_deref()).collect();
        keys.add(table.data_columns.len() + position, key, &texts)?;
    }
    Ok(keys)
}

/// Puts the partitions that the metastore sent in the order of the names that were asked for.
fn arrange(
    table: &PlainTable,
    names: &[&str],
    found: &[hive_metastore::Partition],
) -> Result<Arc<[Option<Partition>]>> {
    let places: HashMap<_, _> = names.iter().map(|name| values(name)).zip(0..).collect();
    let mut arranged = vec![None; names.len()];
    let mut previous: Option<Arc<Encoding>> = None;
    for partition in found {
        let texts = partition.values.iter().flatten();
        let values =
            texts.map(|text| crate::partition::value(text).map(str::to_owned)).collect_vec();
        let unfit = |fault| error!(DataCorrupted, "partition {values:?} of {} {fault}", table.name);
        let place: usize = *places.get(&values).ok_or_else(|| unfit("does not fit its name"))?;
        let located = partition.sd.as_ref().and_then(|sd| Some((sd, sd.location.as_ref()?)));
        let (descriptor, location) = located.ok_or_else(|| unfit("has no location"))?;

        let encoding = table.encoding(descriptor);
        let encoding =
            previous.filter(|last| **last == encoding).unwrap_or_else(|| encoding.into());
        previous = Some(Arc::clone(&encoding));
        let properties = Properties::new(&[partition.parameters.as_ref()]);
        let changed = properties.number("transient_lastddltime").map(Duration::from_secs);
        arranged[place] = Some(Partition {
            location: location.trim_end_matches('/').into(),
            encoding,
            file_count: properties.number("numfiles"),
            changed: changed.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time)),
        });
    }
    Ok(arranged.into())
}

impl Weigh for PartitionNames {
    fn weight(&self) -> usize {
        self.names.weight() + self.keys.weight()
    }
}

impl Weigh for Partition {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.location.len()
    }
}
