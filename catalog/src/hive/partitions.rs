//! A table's partitions: all their names, and the details of those that a query wants.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use lakegate_cache::Weigh;
use lakegate_sql::{Error, Result, error};
use tokio::time::Instant;

use super::definition::{Encoding, PlainTable, location};
use super::freshness;
use super::metastore::Metastore;
use super::miss::misses;
use super::properties::Properties;
use crate::environment::Answers;
use crate::partition::{KeyValues, parse_segment};
use crate::prune::Filter;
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
    /// A value that is invalid is NULL here, as in Hive.
    pub(super) keys: KeyValues,
    /// For the partitions that have invalid values: the index of each such column, and the fault.
    pub(super) faults: HashMap<usize, Vec<(usize, Error)>>,
    /// When the names were last seen to change. A listing from before may lack a new partition.
    pub(super) changed: Option<Instant>,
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

impl Partition {
    pub(super) fn new(location: &str, encoding: Encoding) -> Self {
        Self {
            location: location.into(),
            encoding: encoding.into(),
            file_count: None,
            changed: None,
        }
    }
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

    /// The names, asked for again if those that are cached lack what `filter` is after.
    pub(super) async fn names(
        &self,
        table: &Arc<PlainTable>,
        filter: &Filter,
        lookup: &Lookup,
    ) -> Result<Arc<PartitionNames>> {
        let anew = anew(lookup);
        let known = self.cached_names(table, lookup).await?;
        match misses(filter, &known.keys.index(table.columns.len()))? {
            true => self.cached_names(table, &anew).await,
            false => Ok(known),
        }
    }

    async fn cached_names(
        &self,
        table: &Arc<PlainTable>,
        lookup: &Lookup,
    ) -> Result<Arc<PartitionNames>> {
        let key = format!("{} {:x}", table.name, table.fingerprint);
        let (metastore, meter) = (Arc::clone(&self.metastore), Arc::clone(&lookup.meter));
        let (table, last) = (Arc::clone(table), self.names.last(&key).await);
        let fetch = move || async move {
            let names = metastore.partition_names(&table.name, &meter).await?;
            match last {
                Some(last) if last.names == names => Ok(last),
                _ => Ok(Arc::new(parse_names(names, &table, last.map(|_| Instant::now()))?)),
            }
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

    /// Like [`Self::get`], by places in `all`. One that the cache has as dropped is asked for again.
    pub(super) async fn at(
        &self,
        table: &Arc<PlainTable>,
        all: &[String],
        rows: &[usize],
        lookup: &Lookup,
    ) -> Result<Vec<Option<Partition>>> {
        let anew = anew(lookup);
        let found = self.cached_at(table, all, rows, lookup).await?;
        match found.iter().all(Option::is_some) {
            true => Ok(found),
            false => self.cached_at(table, all, rows, &anew).await,
        }
    }

    /// Partitions that lie in one page come with the rest of it, so that queries of a partition
    /// each share few calls and few renewals.
    async fn cached_at(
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

/// A lookup that takes only what is fetched from now on.
fn anew(lookup: &Lookup) -> Lookup {
    Lookup { not_before: Some(Instant::now()), ..lookup.clone() }
}

/// The values that a partition's name spells.
pub(super) fn values(name: &str) -> Vec<Option<String>> {
    let pairs = name.split('/').filter_map(parse_segment);
    pairs.map(|(_, value)| value.map(String::from)).collect()
}

fn parse_names(
    names: Arc<[String]>,
    table: &PlainTable,
    changed: Option<Instant>,
) -> Result<PartitionNames> {
    let rows = names.iter().map(|name| values(name)).collect_vec();
    let (mut keys, mut faults) = (KeyValues::new(names.len()), Vec::new());
    for (position, key) in table.keys().iter().enumerate() {
        let index = table.data_columns.len() + position;
        if table.rules.refusals.iter().any(|(refused, _)| *refused == index) {
            continue;
        }
        let texts = rows.iter().map(|values| values.get(position)?.as_deref()).collect_vec();
        let invalid = keys.add_with_faults(index, key, &texts)?;
        let lacking = rows.iter().positions(|values| values.len() <= position).map(|row| {
            (row, error!(DataCorrupted, "partition \"{}\" lacks \"{}\"", names[row], key.name))
        });
        faults.extend(lacking.chain(invalid).map(|(row, fault)| (row, (index, fault))));
    }
    Ok(PartitionNames { names, keys, faults: faults.into_iter().into_group_map(), changed })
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
        let Some((descriptor, location)) = located else {
            let encoding = Encoding { format: Err(unfit("has no location")), bucketing: None };
            arranged[place] = Some(Partition::new("", encoding));
            continue;
        };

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
        let faults = self.faults.values().flatten();
        let faults = faults.map(|(_, fault)| size_of_val(&**fault) + fault.message.len());
        self.names.weight() + self.keys.weight() + faults.sum::<usize>()
    }
}

impl Weigh for Partition {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.location.len()
    }
}
