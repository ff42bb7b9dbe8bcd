//! How rows are written as text.

use std::sync::Arc;

use lakegate_sql::types::Column;
use lakegate_sql::{Error, error};
use serde::{Deserialize, Serialize};

use super::{Grammar, Notation, SparkCsvSyntax};
use crate::wording::counted;

/// All that it takes to read a text file, which says nothing of itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextFormat {
    /// A record's fields, in order.
    pub fields: Arc<[Column]>,
    /// How records are written.
    pub syntax: Syntax,
    /// The records at the start of each file that are not rows.
    pub header_records: usize,
    /// Those at its end.
    pub footer_records: usize,
    /// How values are spelt.
    pub notation: Notation,
}

/// A way to write records.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Syntax {
    /// Hive's `LazySimpleSerDe`: one record a line, with no quotes.
    Delimited(DelimitedSyntax),
    /// Hive's `OpenCSVSerde`: one record a line, and no NULL.
    OpenCsv(CsvSyntax),
    /// RFC 4180, where a quoted field may span lines.
    Csv(CsvSyntax),
    /// Spark's CSV.
    SparkCsv(SparkCsvSyntax),
    /// JSON objects.
    Json(JsonSyntax),
}

impl Syntax {
    /// Whether every line break ends a record.
    pub fn is_by_line(&self) -> bool {
        match self {
            Self::Delimited(_) | Self::OpenCsv(_) => true,
            Self::Csv(_) => false,
            Self::SparkCsv(csv) => !csv.is_multiline,
            Self::Json(json) => json.layout == JsonLayout::Lines,
        }
    }
}

/// The settings of [`Syntax::Delimited`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DelimitedSyntax {
    /// What separates fields, then the items in a field, and so on inwards.
    pub separators: Vec<u8>,
    /// What makes the next byte an ordinary one.
    pub escape: Option<u8>,
    /// How NULL is written.
    pub null: String,
    /// Whether the last field takes the rest of the line, separators and all.
    pub last_takes_rest: bool,
}

/// The settings of both kinds of CSV.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CsvSyntax {
    /// What separates fields.
    pub delimiter: u8,
    /// What encloses a field.
    pub quote: Option<u8>,
    /// What makes a quote an ordinary byte, as doubling it does.
    pub escape: Option<u8>,
    /// The unquoted field that stands for NULL.
    pub null: String,
    /// Whether spaces after a delimiter are only for looks.
    pub skips_spaces: bool,
}

impl CsvSyntax {
    /// The length of `text` without the empty rows at its end, which spreadsheets save as bare
    /// delimiters.
    pub fn content_length(&self, text: &[u8]) -> usize {
        let is_content = |byte: &u8| *byte != self.delimiter && !byte.is_ascii_whitespace();
        text.iter().rposition(is_content).map_or(0, |last| last + 1)
    }
}

/// The settings of [`Syntax::Json`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JsonSyntax {
    /// How objects follow each other.
    pub layout: JsonLayout,
    /// What passes for JSON.
    pub grammar: Grammar,
    /// Fields, at any depth, that are read from a key with another name, each with that key.
    /// They are sorted.
    pub renamed: Vec<(String, String)>,
    /// Whether a key must have its field's case.
    pub is_case_sensitive: bool,
    /// Whether the key `a.b` stands for the field `a_b`.
    pub has_dots_in_keys: bool,
    /// Whether a line that is not JSON is a row of NULLs.
    pub ignores_malformed: bool,
    /// Whether a key that no field has is passed over, as it is where the fields were declared.
    pub ignores_other_keys: bool,
}

/// How the objects of a JSON file follow each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JsonLayout {
    /// One a line.
    #[default]
    Lines,
    /// One after another, whatever the lines.
    Sequence,
    /// As the items of an array.
    Array,
}

/// The failure of a CSV record that does not fit its header.
pub fn wrong_field_count(found: usize, expected: usize) -> Error {
    let found = counted(found, "field");
    error!(BadCopyFileFormat, "it has {found}, but the first line has {expected}").with_hint(
        "Quote fields that hold the delimiter, or set the table's option delimiter or skip_rows.",
    )
}
