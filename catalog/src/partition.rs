//! Partitions named by `key=value` folders, as Hive and the files catalog both have them.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, UInt64Array};
use datafusion::common::ScalarValue;
use lakegate_sql::types::{Column, Type};
use lakegate_sql::values::pad;
use lakegate_sql::{Error, Result, SqlState};

use crate::format::Notation;
use crate::prune::{ColumnBounds, FileIndex};

const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// A key, and its value unless that is NULL.
pub(crate) type Segment<'a> = (Cow<'a, str>, Option<Cow<'a, str>>);

/// The key and value in a folder's name. Hive escapes with `%XX` alone: a plus is a plus.
pub(crate) fn parse_segment(segment: &str) -> Option<Segment<'_>> {
    let unescape = |text| {
        percent_encoding::percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
    };
    let (key, text) = segment.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescape(key), value(text).map(unescape)))
}

/// A key's value, unless it is the one that stands for NULL.
pub(crate) fn value(text: &str) -> Option<&str> {
    (text != NULL_VALUE).then_some(text)
}

/// Whether readers skip this file or folder: writers keep markers and unfinished work in such.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// The values of the partition keys, for each of some partitions or files.
#[derive(Debug)]
pub(crate) struct KeyValues {
    count: usize,
    /// Each key's index in the table, with its values.
    keys: Vec<(usize, ArrayRef)>,
}

impl KeyValues {
    pub(crate) fn new(count: usize) -> Self {
        Self { count, keys: Vec::new() }
    }

    /// Adds the key that is the table's column `index`. All of its values must be valid.
    pub(crate) fn add(&mut self, index: usize, key: &Column, texts: &[Option<&str>]) -> Result<()> {
        let faults = self.add_with_faults(index, key, texts)?;
        faults.into_iter().next().map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// The same, but invalid values become NULL. Gives their rows, and what is wrong with each.
    pub(crate) fn add_with_faults(
        &mut self,
        index: usize,
        key: &Column,
        texts: &[Option<&str>],
    ) -> Result<Vec<(usize, Error)>> {
        let Column { name, ty, .. } = key;
        let mut values = Notation::default().parse(texts, ty)?;
        let fault = |(row, text): (usize, &Option<&str>)| {
            let text = text.filter(|text| values.is_null(row) && !matches!(*text, "" | "\\N"))?;
            let fault = format!("partition value \"{text}\" of \"{name}\" is not a valid {ty}");
            Some((row, Error::new(SqlState::DataException, fault)))
        };
        let faults = texts.iter().enumerate().filter_map(fault).collect();
        if key.ty == Type::Bpchar {
            values = pad(values, key.typmod);
        }
        self.keys.push((index, values));
        Ok(faults)
    }

    /// The values at `rows`, in that order.
    pub(crate) fn take(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let rows = UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32));
        let take = |(index, values): &(usize, ArrayRef)| {
            Ok((*index, arrow::compute::take(values, &rows, None)?))
        };
        Ok(Self { count: rows.len(), keys: self.keys.iter().map(take).collect::<Result<_>>()? })
    }

    /// These values as bounds on a table of `width` columns, with no row counts.
    pub(crate) fn index(&self, width: usize) -> FileIndex {
        let mut columns = vec![None; width];
        for (index, values) in &self.keys {
            columns[*index] = Some(ColumnBounds::constant(Arc::clone(values)));
        }
        FileIndex { rows: UInt64Array::new_null(self.count), columns }
    }

    pub(crate) fn constants(&self, row: usize) -> Result<Arc<[(usize, ScalarValue)]>> {
        let constant = |(index, values): &(usize, ArrayRef)| {
            Ok((*index, ScalarValue::try_from_array(values, row)?))
        };
        self.keys.iter().map(constant).collect()
    }

    pub(crate) fn weight(&self) -> usize {
        self.keys.iter().map(|(_, values)| values.get_array_memory_size()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_is_not_url_encoding() {
        for (written, value) in [
            ("a%2Fb", "a/b"),
            ("a+b", "a+b"),
            ("a b", "a b"),
            ("100%25", "100%"),
            ("100%", "100%"),
            ("a%252Fb", "a%2Fb"),
            ("é", "é"),
            ("k%3Dv", "k=v"),
            ("2023-01-01 00%3A00%3A00", "2023-01-01 00:00:00"),
        ] {
            let segment = format!("p={written}");
            assert_eq!(parse_segment(&segment), Some(("p".into(), Some(value.into()))));
        }
        assert_eq!(parse_segment("p=__HIVE_DEFAULT_PARTITION__"), Some(("p".into(), None)));
        assert_eq!(parse_segment("2024"), None);
    }
}
