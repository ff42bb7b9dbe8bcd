//! All that a scan needs to know in order to read one file.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use lakegate_cache::Object;
use lakegate_sql::types::Column;
use lakegate_sql::{Constant, Error, Result};
use serde::{Deserialize, Serialize};

use crate::FileFormat;
use crate::format::HiveRules;

/// A file of rows.
#[derive(Clone, Debug)]
pub struct DataFile {
    /// Where it lies.
    pub object: Object,
    /// How it is encoded.
    pub format: FileFormat,
    /// How its columns are matched with the table's.
    pub matching: Arc<ColumnMatch>,
    /// Its row count before deletes, where the catalog knows it exactly.
    pub rows: Option<u64>,
    /// Columns, by their index in the table, that have one value throughout: partition values.
    pub constants: Arc<[(usize, ScalarValue)]>,
    /// Whether every row is known to pass the filter.
    pub all_rows_match: bool,
    /// What removes rows from it, if anything may.
    pub deletes: Option<Arc<Deletes>>,
    /// Present if it belongs to a Hive table.
    pub hive: Option<HiveRules>,
}

impl DataFile {
    /// The locations of the files that delete its rows by their position.
    pub(crate) fn position_files(&self) -> HashSet<Arc<str>> {
        let sources = self.deletes.iter().flat_map(|deletes| &deletes.positions);
        let location = |source: &PositionDeletes| {
            let (PositionDeletes::File(object, _) | PositionDeletes::Vector(object, _)) = source;
            Arc::clone(&object.location)
        };
        sources.map(location).collect()
    }

    /// The locations of those that delete its rows by their values.
    pub(crate) fn equality_files(&self) -> HashSet<Arc<str>> {
        let Some(deletes) = &self.deletes else { return HashSet::new() };
        let files = deletes.equalities.iter().flat_map(|group| &group.files);
        let later = files.filter(|(.., number)| *number > deletes.sequence_number);
        later.map(|(object, ..)| Arc::clone(&object.location)).collect()
    }
}

/// How a file's columns are matched with its table's. A column that the file lacks is NULL.
#[derive(Debug, Serialize, Deserialize)]
pub enum ColumnMatch {
    /// By name, ignoring case where no name is exactly equal.
    Name,
    /// By name, with exceptions.
    NameWith(NameRules),
    /// By Iceberg's field ids, with an entry for each of the table's columns.
    FieldId(Vec<FieldIdentity>),
}

/// What a Hive or Spark table adds to matching by name. Columns go by their index in the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NameRules {
    /// If fields that are all named like `_col0` go by position: how many columns they may fill.
    pub positions: Option<usize>,
    /// The values of columns in files that lack them, or why such files cannot give them.
    pub defaults: Vec<(usize, Result<Constant>)>,
    /// The columns that cannot be read, each with the cause. Only a scan that wants one fails.
    pub refusals: Vec<(usize, Error)>,
}

impl From<NameRules> for ColumnMatch {
    fn from(rules: NameRules) -> Self {
        match (rules.positions, &*rules.defaults, &*rules.refusals) {
            (None, [], []) => Self::Name,
            _ => Self::NameWith(rules),
        }
    }
}

/// How an Iceberg field is found in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldIdentity {
    /// Its id.
    pub id: i32,
    /// Its names under the table's name mapping, for files that have no ids.
    pub mapped_names: Vec<String>,
    /// Its value in files that lack it, if not NULL.
    #[serde(with = "crate::portable::optional_constant")]
    pub initial_default: Option<ScalarValue>,
    /// Whether files hold it in the variant encoding.
    pub is_variant: bool,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<FieldIdentity>,
}

/// The Iceberg deletes that apply to one file.
#[derive(Debug)]
pub struct Deletes {
    /// The file's data sequence number.
    pub sequence_number: i64,
    /// Deletes that name rows by their position.
    pub positions: Vec<PositionDeletes>,
    /// Deletes that name rows by their values. The files of a partition share them.
    pub equalities: Vec<Arc<EqualityDeletes>>,
}

/// Where the positions of deleted rows are stored.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub enum PositionDeletes {
    /// A file of paths and positions, which may name other data files too.
    File(Object, FileFormat),
    /// A deletion vector: part of a Puffin file.
    Vector(Object, Range<u64>),
}

/// Equality delete files with the same key.
#[derive(Debug, Serialize, Deserialize)]
pub struct EqualityDeletes {
    /// Tells it from the others in its selection.
    pub id: usize,
    /// The key's fields.
    pub key: Vec<KeyField>,
    /// The files, each with its sequence number. One deletes only from files with a lower number.
    pub files: Vec<(Object, FileFormat, i64)>,
}

/// A field of an equality key. The table may have dropped it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyField {
    /// The column that holds it; if that is a struct, cut down to the one field at each level.
    pub column: Column,
    /// How that column is found in a file.
    pub identity: FieldIdentity,
    /// Its index in the table, under which [`DataFile::constants`] may give its value.
    pub index: Option<usize>,
}
