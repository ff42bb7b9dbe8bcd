//! Walks the pages of a flat column chunk, and tells its NULLs from its values.

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::runs::Runs;

/// The values that are left of a page. NULLs have none.
pub(super) enum Values {
    Plain(Bytes),
    /// Indexes into the chunk's dictionary.
    Indexed(Runs),
}

/// A position in a column chunk.
pub(super) struct Pages {
    reader: Box<dyn PageReader>,
    is_optional: bool,
    /// The rows that should be left of the chunk.
    unread: usize,
    /// The rows that are left of the page.
    left: usize,
    /// A 1 for each of them that has a value, if the column is optional.
    levels: Option<Runs>,
    values: Values,
    /// The levels of the last read.
    present: Vec<u32>,
}

impl Pages {
    /// The chunk's data pages, and the size and content of its dictionary if it has one.
    pub(super) fn open(
        file: impl ChunkReader + 'static,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Option<(Self, Option<(usize, Bytes)>)> {
        let column = chunk.column_descr();
        if column.max_rep_level() > 0 || column.max_def_level() > 1 {
            return None;
        }
        let mut pages = Self {
            reader: Box::new(SerializedPageReader::new(Arc::new(file), chunk, rows, None).ok()?),
            is_optional: column.max_def_level() == 1,
            unread: rows,
            left: 0,
            levels: None,
            values: Values::Plain(Bytes::new()),
            present: Vec::new(),
        };
        let dictionary = match pages.reader.get_next_page().ok()?? {
            Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                ..
            } => Some((num_values as usize, buf)),
            page => pages.enter(page).map(|()| None)?,
        };
        Some((pages, dictionary))
    }

    /// Has `take` consume the values of the next `rows` rows, so many from each page, and says which
    /// of the rows are NULL if any is.
    pub(super) fn read(
        &mut self,
        mut rows: usize,
        mut take: impl FnMut(&mut Values, usize) -> Option<()>,
    ) -> Option<Option<NullBuffer>> {
        self.unread = self.unread.checked_sub(rows)?;
        self.present.clear();
        let mut has_nulls = false;
        while rows > 0 {
            if self.left == 0 {
                let page = self.reader.get_next_page().ok()??;
                self.enter(page)?;
            }
            let (count, start) = (rows.min(self.left), self.present.len());
            let mut values = count;
            if let Some(levels) = &mut self.levels {
                levels.read(count, &mut self.present)?;
                let levels = &self.present[start..];
                if levels.iter().fold(0, |all, level| all | level) > 1 {
                    return None;
                }
                values = levels.iter().sum::<u32>() as usize;
                has_nulls |= values < count;
            }
            take(&mut self.values, values)?;
            self.left -= count;
            rows -= count;
        }
        // A page that claims too many rows has shifted all that came after it.
        if self.unread == 0 && (self.left > 0 || self.reader.get_next_page().ok()?.is_some()) {
            return None;
        }
        let present = &self.present;
        let valid = || BooleanBuffer::collect_bool(present.len(), |row| present[row] == 1);
        Some(has_nulls.then(|| valid().into()))
    }

    fn enter(&mut self, page: Page) -> Option<()> {
        let (mut body, levels) = match &page {
            Page::DataPage { buf, .. } if !self.is_optional => (buf.clone(), 0),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*buf.first_chunk()?);
                (buf.slice(size_of::<u32>()..), length)
            }
            Page::DataPageV2 { buf, rep_levels_byte_len: 0, def_levels_byte_len, .. } => {
                (buf.clone(), *def_levels_byte_len)
            }
            _ => return None,
        };
        let levels = (levels as usize <= body.len()).then(|| body.split_to(levels as usize))?;
        self.levels = if self.is_optional { Some(Runs::new(levels, 1)?) } else { None };
        self.values = match page.encoding() {
            Encoding::PLAIN => Values::Plain(body),
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                let width = *body.first()?;
                Values::Indexed(Runs::new(body.slice(1..), width)?)
            }
            _ => return None,
        };
        self.left = page.num_values() as usize;
        Some(())
    }
}
