//! The encodings of data files.

pub mod avro;
mod codec;
mod encoding;
mod java;
mod json;
pub(crate) mod number;
pub mod orc;
mod pattern;
mod records;
mod scalar;
mod spark_csv;
mod text;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
pub use codec::Codec;
pub(crate) use encoding::announced_encoding;
pub use encoding::{Decoder, utf8};
pub use java::radix_integer;
pub use json::{Grammar, JsonValue};
use lakegate_cache::{Object, Stores};
use lakegate_sql::{Error, Result, error};
pub use number::Marks;
pub use pattern::Pattern;
pub use records::{Field, Records, start_of_text};
pub use scalar::{Dialect, Notation, ScalarReader};
use serde::{Deserialize, Serialize};
pub use spark_csv::SparkCsvSyntax;
pub use text::{
    CsvSyntax, DelimitedSyntax, JsonLayout, JsonSyntax, Syntax, TextFormat, wrong_field_count,
};

use crate::store_error;

/// A file's encoding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileFormat {
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
    /// ORC in a Hive table, whose fields stand by their position for the columns named here.
    HiveOrc(Arc<[String]>),
    /// Apache Avro's container files.
    Avro,
    /// Delimited text, CSV or JSON Lines, compressed or not.
    Text(Arc<TextFormat>),
}

impl FileFormat {
    /// Its usual name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Orc | Self::HiveOrc(_) => "ORC",
            Self::Avro => "Avro",
            Self::Text(text) => match text.syntax {
                Syntax::Delimited(_) => "text",
                Syntax::OpenCsv(_) | Syntax::Csv(_) | Syntax::SparkCsv(_) => "CSV",
                Syntax::Json(_) => "JSON",
            },
        }
    }
}

/// The failure of a file that is damaged, cut short or of another format.
pub fn corrupt(file: &Object, format: &str, cause: &dyn fmt::Display) -> Error {
    error!(DataCorrupted, "\"{}\" is not a valid {format} file: {cause}", file.location)
}

/// Reads as much of `range` as the file has.
pub async fn read_range(stores: &Stores, file: &Object, range: Range<u64>) -> Result<Bytes> {
    let range = range.start..range.end.min(file.size);
    let mut parts = stores.read_ranges(file, &[range]).await.map_err(store_error)?;
    Ok(parts.pop().unwrap_or_default())
}

pub(crate) async fn read_tail(stores: &Stores, file: &Object, length: u64) -> Result<Bytes> {
    read_range(stores, file, file.size.saturating_sub(length)..file.size).await
}
