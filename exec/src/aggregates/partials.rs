//! The cache of single files' partial results.
//!
//! A key is the fragment, the file with its deletes, and those conditions that some of the file's
//! rows may fail. So a range of time is part of it only for the files at the range's ends.

use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use lakegate_cache::{Cache, CacheRegistry, Keep};
use lakegate_catalog::prune::{FileIndex, Filter};
use lakegate_sql::Result;
use lakegate_sql::fingerprint::{Fingerprint, Fingerprinter, Reuse};

use super::fragment::{Expr, Fragment};
use crate::batch::batch_of;
use crate::results::Rows;

/// The aggregates whose partial results are small whatever their input. An average is two of them.
const CACHED: &[&str] = &["count", "sum", "min", "max", "any_value", "bool_and", "bool_or"];
/// Each recorded file runs a plan of its own, so one query records only this many.
const MOST_RECORDED: usize = 4096;
/// The most groups that are kept for one file.
const MOST_GROUPS: usize = 100_000;

/// Partial results by key, or `None` for one that is too large. Clones share their entries.
#[derive(Clone, Debug)]
pub(crate) struct Partials(Cache<Fingerprint, Option<Arc<Rows>>>);

/// The partial results of one fragment.
#[derive(Clone, Debug)]
pub(super) struct Series {
    partials: Partials,
    fragment: Fingerprint,
    conditions: Vec<Fingerprint>,
    reuse: Reuse,
}

impl Partials {
    pub(crate) fn new(registry: &CacheRegistry, bytes: u64) -> Self {
        let weigh =
            |_: &Fingerprint, rows: &Option<Arc<Rows>>| rows.as_ref().map_or(0, |rows| rows.bytes);
        Self(Cache::new(registry, "partial aggregates", bytes, Keep::Recent, weigh))
    }

    /// `None` if the fragment's results are not to be kept.
    pub(super) fn series(&self, fragment: &Fragment, reuse: &Reuse) -> Option<Series> {
        let mut print = reuse.fingerprinter();
        print.add(&(fragment.files.table.signature(), fragment.groups.len(), fragment.calls.len()));
        fragment.groups.iter().try_for_each(|key| print.add_expr(key))?;
        for call in &fragment.calls {
            let function = call.function.fun();
            if call.function.is_distinct() || !CACHED.contains(&function.name()) {
                return None;
            }
            print.add(&(function, call.args.len(), call.filter.is_some()));
            call.args.iter().chain(&call.filter).try_for_each(|expr| print.add_expr(expr))?;
        }
        let of_condition = |condition: &Expr| {
            let mut print = reuse.fingerprinter();
            print.add_expr(condition).map(|()| print.finish())
        };
        Some(Series {
            partials: self.clone(),
            fragment: print.finish(),
            conditions: fragment
                .files
                .conditions
                .iter()
                .map(of_condition)
                .collect::<Option<_>>()?,
            reuse: reuse.clone(),
        })
    }
}

impl Series {
    /// Moves out of `files` those whose results are at hand, which it adds to `known`, and those
    /// that are to be recorded, which it returns with their keys.
    pub(super) async fn look_up(
        &self,
        fragment: &Fragment,
        index: &FileIndex,
        files: &mut Vec<usize>,
        known: &mut Vec<RecordBatch>,
    ) -> Result<Vec<(usize, Fingerprint)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (selection, schema) = (&fragment.files.selection, fragment.root.schema());
        let identities = selection.identities();
        let judge = |condition| Filter::new(std::slice::from_ref(condition)).judge(index);
        let verdicts: Vec<_> = fragment.files.conditions.iter().map(judge).try_collect()?;
        let mut to_record = Vec::new();
        for n in std::mem::take(files) {
            let is_inside = selection.files[n].all_rows_match;
            let open = self.conditions.iter().zip(&verdicts);
            let open = open.filter(|(_, verdict)| !is_inside && !verdict.all.value(n));
            let mut key = Fingerprinter::default();
            key.add(&(
                self.fragment,
                identities[n],
                open.map(|(print, _)| print).sorted().collect_vec(),
            ));
            let key = key.finish();
            match self.partials.0.get(&key).await {
                Some(Some(rows)) => {
                    // Another statement gives the same columns other names.
                    for batch in &rows.batches {
                        known.push(batch_of(&schema, batch.columns().to_vec(), batch.num_rows())?);
                    }
                }
                None if to_record.len() < MOST_RECORDED => to_record.push((n, key)),
                _ => files.push(n),
            }
        }
        Ok(to_record)
    }

    /// Whether it is worth keeping a file's result, and others of `bytes` with it.
    pub(super) fn has_room(&self, rows: &Rows, bytes: usize) -> bool {
        rows.batches.iter().map(RecordBatch::num_rows).sum::<usize>() <= MOST_GROUPS
            && (rows.bytes + bytes) as u64 <= self.partials.0.capacity() / 2
    }

    /// Keeps a file's result, which must be whole; or notes that it is not worth recording again.
    pub(super) async fn keep(&self, key: Fingerprint, rows: Option<Rows>) {
        if self.reuse.is_sound() {
            self.partials.0.insert(key, rows.map(Arc::new)).await;
        }
    }
}
