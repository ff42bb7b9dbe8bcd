//! Decodes the commonest columns straight into blocks: those stored as integers, and strings that
//! have a small dictionary. Arrow's decoder would first widen each value, only to have it packed.
//!
//! It has no errors. At anything unusual or damaged it declines, and Arrow's decoder goes on.

mod pages;
mod plain;
mod runs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use self::pages::{Pages, Values};
use self::plain::Layout;
use crate::scan::block::Block;
use crate::scan::convert;

/// A decoder of one column chunk.
pub(super) struct FlatColumn {
    pages: Pages,
    kind: Kind,
    indexes: Vec<u32>,
}

enum Kind {
    Integers(Integers),
    Strings(Strings),
}

struct Integers {
    ty: DataType,
    layout: Layout,
    dictionary: Vec<i64>,
    values: Vec<i64>,
}

struct Strings {
    dictionary: ArrayRef,
    /// The same with a NULL at its end, if the column may have one.
    with_null: Option<ArrayRef>,
}

impl FlatColumn {
    /// `types` are the Arrow type of the file's field and that of the table's column, and `convert`
    /// turns the one into the other.
    pub(super) fn open(
        file: impl ChunkReader + 'static,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        types: [&DataType; 2],
        convert: impl Fn(ArrayRef) -> Option<ArrayRef>,
    ) -> Option<Self> {
        let has = |wanted: [Encoding; 2]| chunk.encodings().any(|it| wanted.contains(&it));
        let (pages, kind) = if *types[0] == DataType::Utf8View {
            has([Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY]).then_some(())?;
            let (pages, dictionary) = Pages::open(file, chunk, rows)?;
            let (count, bytes) = dictionary.filter(|(count, _)| *count <= u8::MAX.into())?;
            let texts = plain::strings(&bytes, count)?;
            let column = |null: Option<Option<&str>>| {
                let texts = texts.iter().copied().map(Some).chain(null);
                convert(Arc::new(texts.collect::<StringViewArray>().gc()))
            };
            let strings = Strings { dictionary: column(None)?, with_null: column(Some(None)) };
            (pages, Kind::Strings(strings))
        } else {
            let layout = Layout::of(chunk.column_descr(), types)?;
            (!has([Encoding::DELTA_BINARY_PACKED, Encoding::BYTE_STREAM_SPLIT])).then_some(())?;
            let (pages, stored) = Pages::open(file, chunk, rows)?;
            let (ty, mut dictionary) = (types[1].clone(), Vec::new());
            if let Some((count, mut bytes)) = stored {
                layout.read(&mut bytes, count, &mut dictionary)?;
            }
            (pages, Kind::Integers(Integers { ty, layout, dictionary, values: Vec::new() }))
        };
        Some(Self { pages, kind, indexes: Vec::new() })
    }

    /// The next `rows` rows. Once it has declined, it is of no more use.
    pub(super) fn next(&mut self, rows: usize, admits_null: bool) -> Option<Block> {
        let Self { pages, kind, indexes } = self;
        indexes.clear();
        match kind {
            Kind::Integers(Integers { ty, layout, dictionary, values }) => {
                values.clear();
                let nulls = pages.read(rows, |page, count| match page {
                    Values::Plain(bytes) => layout.read(bytes, count, values),
                    Values::Indexed(runs) => {
                        indexes.clear();
                        runs.read(count, indexes)?;
                        are_below(indexes, dictionary.len())?;
                        values.extend(indexes.iter().map(|&index| dictionary[index as usize]));
                        Some(())
                    }
                })?;
                if let Some(nulls) = &nulls {
                    *values = admits_null.then(|| spread(values, nulls, 0))?;
                }
                let block = Block::of_integers(ty, values, nulls);
                match (&block, convert::foreign_infinity(ty)) {
                    // DuckDB's -infinity has to be converted.
                    (Block::Integers(packed), Some(infinity)) if packed.least <= infinity => None,
                    _ => Some(block),
                }
            }
            Kind::Strings(Strings { dictionary, with_null }) => {
                let nulls = pages.read(rows, |page, count| match page {
                    Values::Indexed(runs) => runs.read(count, indexes),
                    Values::Plain(_) => None,
                })?;
                are_below(indexes, dictionary.len())?;
                let keys: Vec<u8> = indexes.iter().map(|&index| index as u8).collect();
                let (values, keys) = match nulls {
                    Some(nulls) => {
                        (with_null.as_ref()?, spread(&keys, &nulls, dictionary.len() as u8))
                    }
                    None => (&*dictionary, keys),
                };
                Some(Block::Dictionary { values: Arc::clone(values), keys: keys.into() })
            }
        }
    }
}

fn are_below(indexes: &[u32], end: usize) -> Option<()> {
    let end = u32::try_from(end).ok()?;
    // Without an early exit, the loop is vectorised.
    indexes.iter().fold(true, |all, &index| all & (index < end)).then_some(())
}

/// One of `values` for each row that is not NULL, and `filler` for the others.
fn spread<T: Copy>(values: &[T], nulls: &NullBuffer, filler: T) -> Vec<T> {
    let mut rows = vec![filler; nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = *value);
    rows
}
