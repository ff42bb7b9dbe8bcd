//! A table as a transaction sees it, whose rows may have ids by which to delete them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use lakegate_sql::bind::ROW_ID;
use lakegate_sql::types::{Column, Type};
use lakegate_sql::{Error, Result};
use parking_lot::Mutex;

use super::files::Uncommitted;
use super::reads::Recorder;
use crate::prune::{FileIndex, Filter};
use crate::{Lookup, Selection, Table};

/// A row's id is its position in its file, beneath the number of that file.
pub const POSITION_BITS: u32 = 40;

/// The numbers of the files that a statement has selected.
#[derive(Debug, Default)]
pub struct RowIds(Mutex<HashMap<Arc<str>, i64>>);

#[derive(Debug)]
pub(super) struct DraftTable {
    inner: Arc<dyn Table>,
    columns: Arc<[Column]>,
    ids: Option<Arc<RowIds>>,
    /// The only files to read.
    only: Option<HashSet<Arc<str>>>,
    recorder: Option<Recorder>,
    /// A cursor may read on after the transaction has changed or dropped these.
    _files: Vec<Arc<Uncommitted>>,
}

impl RowIds {
    /// The path of each file, by its number.
    pub(super) fn paths(&self) -> HashMap<i64, Arc<str>> {
        self.0.lock().iter().map(|(path, number)| (*number, Arc::clone(path))).collect()
    }

    fn first_of(&self, path: &Arc<str>) -> Result<i64> {
        let mut numbers = self.0.lock();
        let next = numbers.len() as i64;
        let number = *numbers.entry(Arc::clone(path)).or_insert(next);
        let first = number.checked_mul(1 << POSITION_BITS);
        first.ok_or_else(|| {
            Error::unsupported(format!("changing rows in over {number} files at once"))
        })
    }
}

impl DraftTable {
    pub(super) fn new(inner: Arc<dyn Table>, files: Vec<Arc<Uncommitted>>) -> Self {
        Self {
            columns: Arc::clone(inner.columns()),
            inner,
            ids: None,
            only: None,
            recorder: None,
            _files: files,
        }
    }

    pub(super) fn with_ids(self, ids: Arc<RowIds>) -> Self {
        let columns = self.columns.iter().cloned().chain([Column::new(ROW_ID, Type::Int8)]);
        Self { columns: columns.collect(), ids: Some(ids), ..self }
    }

    pub(super) fn with_recorder(self, recorder: Option<Recorder>) -> Self {
        Self { recorder, ..self }
    }

    pub(super) fn with_only(self, paths: HashSet<Arc<str>>) -> Self {
        Self { only: Some(paths), ..self }
    }
}

#[async_trait]
impl Table for DraftTable {
    fn columns(&self) -> &Arc<[Column]> {
        &self.columns
    }

    fn comment(&self) -> Option<&str> {
        self.inner.comment()
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.inner.estimated_rows()
    }

    fn row_id_column(&self) -> Option<usize> {
        self.ids.as_ref().map(|_| self.columns.len() - 1)
    }

    async fn select(&self, filter: &Filter, lookup: &Lookup) -> Result<Selection> {
        if let Some(recorder) = &self.recorder {
            recorder.record(filter);
        }
        let mut selection = self.inner.select(filter, lookup).await?;
        if let Some(only) = &self.only {
            selection.files.retain(|file| only.contains(&file.object.location));
            let rows = selection.files.iter().map(|file| file.rows).collect();
            selection.index = FileIndex { rows, columns: vec![None; self.columns.len()] };
        }
        if let Some(ids) = &self.ids {
            for file in &mut selection.files {
                let first = (self.columns.len() - 1, ids.first_of(&file.object.location)?.into());
                file.constants = file.constants.iter().cloned().chain([first]).collect();
            }
            selection.index.columns.push(None);
        }
        Ok(selection)
    }
}
