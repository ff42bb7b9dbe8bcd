//! Data files in the form in which they are sent to another process.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use lakegate_cache::Object;
use lakegate_sql::{Constant, Error, Result};
use serde::{Deserialize, Serialize};

use crate::format::HiveRules;
use crate::{ColumnMatch, DataFile, Deletes, EqualityDeletes, FileFormat, PositionDeletes};

/// Some files. What they share is sent once, and they name it by its index.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortableFiles {
    formats: Vec<FileFormat>,
    matchings: Vec<Arc<ColumnMatch>>,
    equalities: Vec<Arc<EqualityDeletes>>,
    files: Vec<PortableFile>,
}

#[derive(Debug, Serialize, Deserialize)]
struct PortableFile {
    object: Object,
    format: usize,
    matching: usize,
    rows: Option<u64>,
    constants: Vec<(usize, Constant)>,
    all_rows_match: bool,
    deletes: Option<(i64, Vec<PositionDeletes>, Vec<usize>)>,
    hive: Option<HiveRules>,
}

/// Gives each distinct item an index.
struct Pool<K, T>(HashMap<K, usize>, Vec<T>);

impl<K: Hash + Eq, T: Clone> Pool<K, T> {
    fn new() -> Self {
        Self(HashMap::new(), Vec::new())
    }

    fn index(&mut self, key: K, item: &T) -> usize {
        *self.0.entry(key).or_insert_with(|| {
            self.1.push(item.clone());
            self.1.len() - 1
        })
    }
}

impl PortableFiles {
    /// All that reading these files takes.
    pub fn new<'a>(files: impl Iterator<Item = &'a DataFile>) -> Self {
        let (mut formats, mut matchings, mut equalities) = (Pool::new(), Pool::new(), Pool::new());
        let files = files.map(|file| {
            // Spelt out, so that a new field cannot be left behind.
            let DataFile {
                object,
                format,
                matching,
                rows,
                constants,
                all_rows_match,
                deletes,
                hive,
            } = file;
            let deletes = deletes.as_deref().map(|deletes| {
                let Deletes { sequence_number, positions, equalities: groups } = deletes;
                let groups = groups.iter().map(|group| equalities.index(Arc::as_ptr(group), group));
                (*sequence_number, positions.clone(), groups.collect())
            });
            PortableFile {
                object: object.clone(),
                format: formats.index(format, format),
                matching: matchings.index(Arc::as_ptr(matching), matching),
                rows: *rows,
                constants: constants.iter().map(|(n, it)| (*n, Constant(it.clone()))).collect(),
                all_rows_match: *all_rows_match,
                deletes,
                hive: hive.clone(),
            }
        });
        let files = files.collect();
        Self { formats: formats.1, matchings: matchings.1, equalities: equalities.1, files }
    }

    /// The files as they were.
    pub fn unpack(self) -> Result<Vec<DataFile>> {
        fn item<T: Clone>(items: &[T], index: usize) -> Result<T> {
            items.get(index).cloned().ok_or_else(|| Error::internal("a file lacks a part"))
        }
        let deletes = |(sequence_number, positions, groups): (i64, _, Vec<usize>)| {
            let equalities = groups.into_iter().map(|group| item(&self.equalities, group));
            let equalities = equalities.collect::<Result<_>>()?;
            Ok::<_, Error>(Arc::new(Deletes { sequence_number, positions, equalities }))
        };
        let files = self.files.into_iter().map(|file| {
            Ok(DataFile {
                object: file.object,
                format: item(&self.formats, file.format)?,
                matching: item(&self.matchings, file.matching)?,
                rows: file.rows,
                constants: file.constants.into_iter().map(|(n, it)| (n, it.0)).collect(),
                all_rows_match: file.all_rows_match,
                deletes: file.deletes.map(deletes).transpose()?,
                hive: file.hive,
            })
        });
        files.collect()
    }
}

pub(crate) mod optional_constant {
    use datafusion::common::ScalarValue;
    use lakegate_sql::Constant;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        it: &Option<ScalarValue>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        it.clone().map(Constant).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<ScalarValue>, D::Error> {
        Ok(Option::<Constant>::deserialize(from)?.map(|constant| constant.0))
    }
}
