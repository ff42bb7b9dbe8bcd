//! What is wrong with a table, and the statements that mend it, in the order in which to run them.

use arrow::array::AsArray;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Date32Type};
use bytesize::ByteSize;
use itertools::Itertools;
use lakegate_catalog::Selection;
use lakegate_catalog::iceberg::{Health, Transform};
use lakegate_catalog::prune::Bounds;
use lakegate_sql::syntax::quote_identifier;
use lakegate_sql::types::{Column, Type};

use super::habits::{Filtered, Habits};

const TARGET_FILE_BYTES: u64 = 512 << 20;
/// A file or a partition is small below this part of the target size.
const SMALL_PART: u64 = 16;
/// A partition is large above so many files of the target size.
const LARGE_PARTITION_FILES: u64 = 16;
const MANY_FILES: usize = 8;
const MANY_PARTITIONS: usize = 100;
const MANY_MANIFESTS: usize = 32;
const MANY_SNAPSHOTS: usize = 50;
const MANY_OLD_SNAPSHOTS: usize = 10;
/// One row group, within which an order skips little.
const FEW_ROWS: u64 = 1 << 17;
/// With this, `optimize` rewrites files of any size.
const ALL_FILES: &str = "(file_size_threshold => '1TiB')";

/// A row of `system.advice`.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub(crate) kind: &'static str,
    pub(crate) evidence: String,
    pub(crate) sql: String,
}

/// A table under examination.
pub(super) struct Patient<'a> {
    pub(super) sql_name: String,
    pub(super) columns: &'a [Column],
    /// All of its files.
    pub(super) selection: &'a Selection,
    pub(super) habits: &'a Habits,
}

/// A kind of finding, and its evidence.
type Symptom = (&'static str, String);

impl Patient<'_> {
    /// Hive's files cannot be rewritten, so whatever is wrong, the first step is an Iceberg `twin`.
    pub(super) fn as_hive(&self, twin: &str, missing_schema: Option<&String>) -> Vec<Finding> {
        let files = self.selection.files.iter();
        let partitions = files.map(|file| (&file.constants, file.object.size)).into_group_map();
        let health = Health { partitions: partitions.into_values().collect(), ..Health::default() };
        let keys = self.selection.files.iter().take(1).flat_map(|file| file.constants.iter());
        let keys = keys.map(|(key, _)| self.columns[*key].name.as_str()).collect_vec();
        let unsorted = self.unsorted(&keys).map(|filter| self.poor_order(filter));
        let symptoms =
            [small_files(&health), self.many_partitions(&health), unsorted, self.throttling()];
        let Some((kind, evidence)) = symptoms.into_iter().flatten().next() else {
            return Vec::new();
        };
        let call =
            format!("CALL system.snapshot_table({}, {})", literal(&self.sql_name), literal(twin));
        let steps = missing_schema
            .map(|it| format!("CREATE SCHEMA IF NOT EXISTS {it}"))
            .into_iter()
            .chain([call]);
        steps.map(|sql| Finding { kind, evidence: evidence.clone(), sql }).collect()
    }

    pub(super) fn as_iceberg(&self, health: &Health) -> Vec<Finding> {
        // The changes of layout, which one `optimize` after them applies to the files.
        let mut changes: Vec<(Symptom, String)> = Vec::new();
        let repartitioned = self.fewer_partitions(health).or_else(|| self.more_partitions(health));
        let terms = repartitioned.as_ref().map_or(&health.partitioning, |(_, terms)| terms);
        let whole = terms
            .iter()
            .filter(|(_, it)| *it == Transform::Identity)
            .map(|(column, _)| column.as_str());
        let is_well_sorted =
            health.sorted_by.first().is_some_and(|column| self.habits.tests(column));
        // An order takes over the filter that a partition's term has served.
        let displaced = repartitioned.as_ref().and_then(|(symptom, terms)| {
            let mut lost = health.partitioning.iter().filter(|term| !terms.contains(term));
            let (column, _) = lost.find(|(column, _)| self.habits.tests(column))?;
            Some((symptom.clone(), column))
        });
        let unsorted = self.unsorted(&whole.collect_vec());
        let order = displaced.or(unsorted.map(|filter| (self.poor_order(filter), &filter.column)));
        if let Some((symptom, terms)) =
            repartitioned.clone().filter(|(_, terms)| *terms != health.partitioning)
        {
            changes.push((
                symptom,
                format!("partitioning = {}", array(terms.iter().filter_map(term))),
            ));
        }
        if let Some((symptom, column)) = order.filter(|_| !is_well_sorted) {
            let order = array([quote_identifier(column).into_owned()]);
            changes.push((symptom, format!("sorted_by = {order}")));
        }
        if let Some(symptom) = self.throttling().filter(|_| !health.hashes_prefixes) {
            changes.push((symptom, "\"write.object-storage.enabled\" = true".to_owned()));
        }

        let rewrite =
            changes.first().map(|(symptom, _)| (symptom.clone(), format!("optimize{ALL_FILES}")));
        let ailments = [small_files(health), self.deletes(health)].into_iter().flatten();
        let rewrites =
            rewrite.into_iter().chain(ailments.map(|symptom| (symptom, "optimize".to_owned())));
        // Expiry goes first, while the snapshot that queries are reading is still the current one.
        let calls =
            many_snapshots(health).into_iter().chain(rewrites).chain(many_manifests(health));
        let changes = changes
            .into_iter()
            .map(|(symptom, change)| (symptom, format!("SET PROPERTIES {change}")));
        let procedures = calls.map(|(symptom, call)| (symptom, format!("EXECUTE {call}")));
        let finding = |((kind, evidence), action)| Finding {
            kind,
            evidence,
            sql: format!("ALTER TABLE {} {action}", self.sql_name),
        };
        changes.chain(procedures).map(finding).collect()
    }

    fn bytes(&self) -> u64 {
        self.selection.files.iter().map(|file| file.object.size).sum()
    }

    fn many_partitions(&self, health: &Health) -> Option<Symptom> {
        let count = health.partitions.len();
        let each = self.bytes() / count.max(1) as u64;
        // Even a few multiply the cost of a filter that has to look into each.
        let is_unused = !health.partitioning.is_empty()
            && !health.partitioning.iter().any(|(column, _)| self.habits.tests(column))
            && self.unsorted(&[]).is_some();
        let is_many = count >= if is_unused { 2 } else { MANY_PARTITIONS };
        let remark = if is_unused { ", and recent filters skip none" } else { "" };
        let evidence = || format!("{count} partitions hold {} each{remark}.", ByteSize(each));
        (is_many && each < target(health) / SMALL_PART).then(|| ("too many partitions", evidence()))
    }

    /// Keeps only the terms that filters use, each a step coarser, and none in a small table.
    fn fewer_partitions(&self, health: &Health) -> Option<(Symptom, Vec<(String, Transform)>)> {
        let symptom = self.many_partitions(health)?;
        let wanted = u32::try_from(self.bytes() / target(health)).unwrap_or(u32::MAX);
        let is_used = |column: &str| self.habits.filters.is_empty() || self.habits.tests(column);
        let kept = health.partitioning.iter().filter(|(column, _)| wanted > 1 && is_used(column));
        let coarser = kept.filter_map(|(column, transform)| {
            let transform = match transform {
                Transform::Identity if !self.is_temporal(column) => Transform::Bucket(wanted),
                Transform::Identity | Transform::Hour | Transform::Day | Transform::Month => {
                    self.period(column, health)?
                }
                Transform::Bucket(count) => Transform::Bucket(wanted.min(*count)),
                _ => return None,
            };
            Some((column.clone(), transform))
        });
        Some((symptom, coarser.take(1).collect()))
    }

    fn more_partitions(&self, health: &Health) -> Option<(Symptom, Vec<(String, Transform)>)> {
        let each = self.bytes() / health.partitions.len().max(1) as u64;
        let mut filters =
            self.habits.unserved().filter(|_| each > LARGE_PARTITION_FILES * target(health));
        let is_key =
            |column: &String| health.partitioning.contains(&(column.clone(), Transform::Identity));
        let filter = filters.find(|it| self.is_temporal(&it.column) && !is_key(&it.column))?;
        let others =
            health.partitioning.iter().filter(|(column, _)| *column != filter.column).cloned();
        let terms = others.chain([(filter.column.clone(), self.period(&filter.column, health)?)]);
        let evidence =
            format!("Each partition holds {}. {}", ByteSize(each), self.poor_order(filter).1);
        Some((("too few partitions", evidence), terms.collect()))
    }

    /// The shortest period in which a column's values fill a file.
    fn period(&self, column: &str, health: &Health) -> Option<Transform> {
        let bounds =
            self.selection.index.column(self.columns.iter().position(|it| it.name == column)?)?;
        let [lower, upper] =
            [bounds.lower, bounds.upper].map(|it| cast(&it, &DataType::Date32).ok());
        let days = max(upper?.as_primitive::<Date32Type>())?
            .abs_diff(min(lower?.as_primitive::<Date32Type>())?);
        let daily = self.bytes() / (u64::from(days) + 1);
        let periods = [(Transform::Day, 1), (Transform::Month, 30), (Transform::Year, 365)];
        periods
            .into_iter()
            .find(|(_, days)| daily * days >= target(health))
            .map(|(period, _)| period)
    }

    fn is_temporal(&self, column: &str) -> bool {
        let is_it = |it: &Column| matches!(it.ty, Type::Date | Type::Timestamp | Type::Timestamptz);
        self.columns.iter().any(|it| it.name == column && is_it(it))
    }

    /// The filter that an order would help most. `keys` have one value in each file already.
    fn unsorted(&self, keys: &[&str]) -> Option<&Filtered> {
        let rows: u64 = self.selection.files.iter().filter_map(|file| file.rows).sum();
        let is_large = rows > FEW_ROWS || self.selection.files.len() >= MANY_FILES;
        let is_scalar = |name: &str| {
            self.columns
                .iter()
                .any(|it| it.name == name && !matches!(it.ty, Type::Nested(_) | Type::Array(_)))
        };
        self.habits
            .unserved()
            .find(|it| is_large && is_scalar(&it.column) && !keys.contains(&it.column.as_str()))
    }

    fn poor_order(&self, Filtered { column, scans, kept }: &Filtered) -> Symptom {
        let all = self.habits.scans;
        let evidence = format!(
            "{scans} of {all} recent scans filter on {column}, and still select {kept}% of the files."
        );
        ("unsorted filter column", evidence)
    }

    fn throttling(&self) -> Option<Symptom> {
        let Habits { requests, throttled, .. } = *self.habits;
        let evidence = || {
            format!("The store answered {throttled} of {requests} recent requests with Slow Down.")
        };
        (throttled >= 5 && 100 * throttled >= requests).then(|| ("throttled prefix", evidence()))
    }

    fn deletes(&self, health: &Health) -> Option<Symptom> {
        let (files, count) = (&self.selection.files, health.delete_files);
        let touched = files.iter().filter(|file| file.deletes.is_some()).count();
        let evidence =
            || format!("{count} delete files apply to {touched} of {} data files.", files.len());
        (count >= MANY_FILES && touched > 0).then(|| ("piled-up deletes", evidence()))
    }
}

fn target(health: &Health) -> u64 {
    health.target_file_bytes.unwrap_or(TARGET_FILE_BYTES).max(1)
}

fn small_files(health: &Health) -> Option<Symptom> {
    let limit = target(health) / SMALL_PART;
    let small =
        health.partitions.iter().map(|sizes| sizes.iter().filter(|size| **size < limit).count());
    let (count, all) = (small.filter(|count| *count > 1).sum::<usize>(), file_count(health));
    let evidence =
        || format!("{count} of {all} files are under {} and could be merged.", ByteSize(limit));
    (count >= MANY_FILES).then(|| ("small files", evidence()))
}

fn file_count(health: &Health) -> usize {
    health.partitions.iter().map(Vec::len).sum()
}

fn many_manifests(health: &Health) -> Option<(Symptom, String)> {
    let (count, files) = (health.manifests, file_count(health) + health.delete_files);
    let symptom = ("too many manifests", format!("{count} manifests list {files} files."));
    (count >= MANY_MANIFESTS && files / count < 1000)
        .then(|| (symptom, "optimize_manifests".to_owned()))
}

/// Leaves it to the table's retention which snapshots go, since readers may be using the others.
fn many_snapshots(health: &Health) -> Option<(Symptom, String)> {
    let (count, old) = (health.snapshots, health.expirable_snapshots);
    let evidence = format!("{old} of {count} snapshots are past the table's retention.");
    (count >= MANY_SNAPSHOTS && old >= MANY_OLD_SNAPSHOTS)
        .then(|| (("too many snapshots", evidence), "expire_snapshots".to_owned()))
}

/// A partition's term, as `partitioning` spells it.
fn term((column, transform): &(String, Transform)) -> Option<String> {
    let column = quote_identifier(column);
    Some(match transform {
        Transform::Identity => column.into_owned(),
        Transform::Hour => format!("hour({column})"),
        Transform::Day => format!("day({column})"),
        Transform::Month => format!("month({column})"),
        Transform::Year => format!("year({column})"),
        Transform::Bucket(count) => format!("bucket({column}, {count})"),
        Transform::Truncate(width) => format!("truncate({column}, {width})"),
        Transform::Void | Transform::Unknown => return None,
    })
}

fn array(items: impl IntoIterator<Item = String>) -> String {
    format!("ARRAY[{}]", items.into_iter().map(|item| literal(&item)).join(", "))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
