//! Tells whether a filter asks for partitions that are not known.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, SortField};
use lakegate_sql::Result;

use crate::prune::{Bounds, ColumnBounds, FileIndex, Filter};

/// Whether `filter` leaves none of the partitions that have these `keys`, or none with some value
/// that it names by `=` or `IN`.
pub(super) fn misses(filter: &Filter, keys: &FileIndex) -> Result<bool> {
    let left = BooleanArray::new(filter.judge(keys)?.may, None);
    if left.true_count() == 0 {
        return Ok(true);
    }
    let named = NamedValues::default();
    filter.judge(&named)?;
    for (column, values) in named.0.into_inner() {
        let Some(key) = keys.column(column) else { continue };
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let held = converter.convert_columns(&[arrow::compute::filter(&key.lower, &left)?])?;
        let held: HashSet<_> = held.iter().collect();
        if converter.convert_columns(&[values])?.iter().any(|value| !held.contains(&value)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One container of which nothing is known. It notes the values that it is asked about, by column.
#[derive(Default)]
struct NamedValues(RefCell<Vec<(usize, ArrayRef)>>);

impl Bounds for NamedValues {
    fn containers(&self) -> usize {
        1
    }

    fn column(&self, _: usize) -> Option<ColumnBounds> {
        None
    }

    fn may_hold(&self, index: usize, values: &ArrayRef) -> Option<BooleanBuffer> {
        self.0.borrow_mut().push((index, Arc::clone(values)));
        None
    }
}
