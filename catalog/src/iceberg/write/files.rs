//! Files as manifests describe them, and those that no commit has yet made a table's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use arrow::array::{Array, BinaryArray, Int64Array};
use iceberg::spec::TableMetadata;
use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::Result;

use crate::iceberg::manifest::{ByField, Content, Entry, Format};
use crate::iceberg::value::Value;
use crate::iceberg::version::{Run, Version, bytes_at, encryption};
use crate::store_error;

/// The values of a spec's fields.
pub(super) type Partition = Vec<Option<Value<'static>>>;

/// A new file, which is deleted once nothing holds it, unless it is kept.
#[derive(Debug)]
pub(super) struct Uncommitted {
    stores: Stores,
    pub(super) location: String,
    pub(super) begun: SystemTime,
    kept: AtomicBool,
    kept_for_good: AtomicBool,
}

/// A data file or a delete file.
#[derive(Debug, Default)]
pub(super) struct ContentFile {
    pub(super) content: Content,
    pub(super) path: Arc<str>,
    pub(super) format: Format,
    pub(super) spec_id: i32,
    pub(super) partition: Partition,
    pub(super) rows: u64,
    pub(super) size: u64,
    /// Column sizes, and counts of values, NULLs and NaNs, by field id.
    pub(super) counts: [Vec<(i32, i64)>; 4],
    /// Lower and upper, by field id.
    pub(super) bounds: [Vec<(i32, Vec<u8>)>; 2],
    pub(super) split_offsets: Vec<i64>,
    pub(super) equality_ids: Vec<i32>,
    pub(super) sort_order_id: Option<i32>,
    /// The one data file that its deletes are for.
    pub(super) referenced: Option<String>,
    pub(super) uncommitted: Option<Arc<Uncommitted>>,
}

impl Uncommitted {
    pub(super) fn new(stores: &Stores, location: String) -> Arc<Self> {
        let (kept, kept_for_good) = Default::default();
        Arc::new(Self {
            stores: stores.clone(),
            location,
            begun: SystemTime::now(),
            kept,
            kept_for_good,
        })
    }

    pub(super) fn of_metadata(stores: &Stores, table: &TableMetadata, name: &str) -> Arc<Self> {
        let location = match table.properties().get("write.metadata.path") {
            Some(folder) => format!("{}/{name}", folder.trim_end_matches('/')),
            None => format!("{}/metadata/{name}", table.location()),
        };
        Self::new(stores, location)
    }

    pub(super) async fn write(&self, content: &[u8]) -> Result<()> {
        self.stores.write(&self.location, content).await.map_err(store_error)
    }

    pub(super) fn keep(&self, keep: bool) {
        self.kept.store(keep, Ordering::SeqCst);
    }

    /// Overrides every later `keep`.
    pub(super) fn keep_for_good(&self) {
        self.kept_for_good.store(true, Ordering::SeqCst);
    }
}

impl Drop for Uncommitted {
    fn drop(&mut self) {
        if !*self.kept.get_mut() && !*self.kept_for_good.get_mut() {
            self.stores.discard(std::mem::take(&mut self.location));
        }
    }
}

impl ContentFile {
    /// The entries of a run, in order.
    pub(super) fn of_run(run: &Run<'_>, version: &Version) -> Result<Vec<Self>> {
        let manifest = &run.manifest;
        let entries = run.entries().zip(run.partition_keys(version));
        let files = entries.map(|((row, entry), (spec_id, partition))| {
            if !entry.key_metadata.is_empty() {
                return Err(encryption());
            }
            let counts = |fields: &ByField<Int64Array>| {
                let known = fields.iter().filter(|(_, counts)| counts.is_valid(row));
                known.map(|(id, counts)| (*id, counts.value(row))).collect()
            };
            let bounds = |fields: &ByField<BinaryArray>| {
                let bound = |(id, all): (&i32, _)| Some((*id, bytes_at(Some(all), row)?.to_vec()));
                fields.iter().filter_map(bound).collect()
            };
            let counted = [
                &manifest.column_sizes,
                &manifest.value_counts,
                &manifest.null_counts,
                &manifest.nan_counts,
            ];
            Ok(Self {
                content: entry.content,
                path: Arc::clone(&entry.path),
                format: entry.format,
                spec_id,
                partition: partition
                    .into_iter()
                    .map(|value| value.map(Value::into_owned))
                    .collect(),
                rows: entry.rows,
                size: entry.size,
                counts: counted.map(counts),
                bounds: [&manifest.lower_bounds, &manifest.upper_bounds].map(bounds),
                split_offsets: entry.split_offsets.to_vec(),
                equality_ids: entry.equality_ids.to_vec(),
                sort_order_id: entry.sort_order_id,
                referenced: referenced(run, row).map(str::to_owned),
                uncommitted: None,
            })
        });
        files.collect()
    }

    /// The files of a version that are `wanted`, given their entry and the file that they refer to.
    pub(super) async fn find(
        version: &Version,
        wanted: impl Fn(&Entry, Option<&str>) -> bool + Sync,
    ) -> Result<Vec<Self>> {
        let list = version.manifest_list(&version.stores).await?;
        let manifests = list.0.iter().collect_vec();
        let runs = version.runs(&version.stores, &manifests, |runs| {
            for run in runs {
                let rows =
                    run.entries().filter(|(row, entry)| wanted(entry, referenced(run, *row)));
                run.rows = rows.map(|(row, _)| row).collect();
            }
            Ok(())
        });
        runs.await?.iter().map(|run| Self::of_run(run, version)).flatten_ok().collect()
    }
}

fn referenced<'a>(run: &'a Run<'_>, row: usize) -> Option<&'a str> {
    let (lower, upper) = run.path_bounds(row);
    let only = lower.filter(|_| lower == upper).and_then(|path| str::from_utf8(path).ok());
    run.manifest.entries[row].referenced_file.as_deref().or(only)
}
