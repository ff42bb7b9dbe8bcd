//! How rows are written as text.

use std::sync::Arc;

use lakegate_sql::types::Column;
use lakegate_sql::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::Notation;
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
    /// One JSON object a line.
    Json(JsonSyntax),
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

/// The settings of [`Syntax::Json`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JsonSyntax {
    /// Columns that are read from a key with another name, each with that key.
    pub renamed: Vec<(String, String)>,
    /// Whether a line that is not JSON is a row of NULLs.
    pub ignores_malformed: bool,
    /// Whether a key that no field has is passed over, as it is where the fields were declared.
    pub ignores_other_keys: bool,
}

/// A field as text.
pub fn utf8(field: &[u8]) -> Result<&str> {
    str::from_utf8(field).map_err(|_| {
        error!(CharacterNotInRepertoire, "it is not valid UTF-8")
            .with_hint("Save the file as UTF-8.")
    })
}

/// The failure of a CSV record that does not fit its header.
pub fn wrong_field_count(found: usize, expected: usize) -> Error {
    let found = counted(found, "field");
    error!(BadCopyFileFormat, "it has {found}, but the first line has {expected}").with_hint(
        "Quote fields that hold the delimiter, or set the table's option delimiter or skip_rows.",
    )
}

/// The failure of a line that should be a JSON object.
pub fn invalid_json(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string().replace(" at line 1 column", " at column");
    error!(BadCopyFileFormat, "invalid JSON Lines: {cause}")
        .with_hint("Each line must hold one whole JSON object.")
}
