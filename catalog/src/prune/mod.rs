//! Decides from bounds alone whether rows may pass a filter, and whether all do.
//!
//! The same code judges manifests, partitions, files, row groups and pages.

mod extent;
mod judge;
mod predicate;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;
use lakegate_sql::Result;

pub(crate) use self::predicate::successor;
use self::predicate::{Operand, Predicate, Translator};

/// A condition on a table's rows.
#[derive(Clone, Debug, Default)]
pub struct Filter(Arc<Translated>);

#[derive(Debug, Default)]
struct Translated {
    predicate: Predicate,
    operands: Vec<Operand>,
    columns: Vec<usize>,
}

/// What is known of some containers of rows, such as files.
pub trait Bounds {
    /// How many containers there are.
    fn containers(&self) -> usize;
    /// What is known of the table's column with this index, if anything.
    fn column(&self, index: usize) -> Option<ColumnBounds>;

    /// What is known of a field within a struct column, which is NULL where a parent is.
    fn field(&self, _index: usize, _path: &[String]) -> Option<ColumnBounds> {
        None
    }

    /// Whether each container's column may hold one of `values`, as a bucket number tells.
    /// The values are in the column's storage type, and none is NULL.
    fn may_hold(&self, _index: usize, _values: &ArrayRef) -> Option<BooleanBuffer> {
        None
    }
}

/// What is known of one column in each container. A NULL entry means unknown.
#[derive(Clone, Debug)]
pub struct ColumnBounds {
    /// No value is smaller. In the column's storage type; NaN is left out of both bounds.
    pub lower: ArrayRef,
    /// No value is greater.
    pub upper: ArrayRef,
    /// Whether it holds a NULL.
    pub has_null: BooleanArray,
    /// Whether it holds a NaN. Read only for floats.
    pub has_nan: BooleanArray,
    /// Whether it holds nothing but NULLs.
    pub all_null: BooleanArray,
    /// Further figures, which pruning has no use for.
    pub counts: Option<Counts>,
}

/// The figures of one column in each container. A NULL entry means unknown.
#[derive(Clone, Debug)]
pub struct Counts {
    /// How many of its values are NULL.
    pub nulls: Int64Array,
    /// The bytes that it takes in its file.
    pub bytes: Int64Array,
}

/// A judgement of each container.
#[derive(Clone, Debug)]
pub struct Verdicts {
    /// Whether a row may pass.
    pub may: BooleanBuffer,
    /// Whether every row passes.
    pub all: BooleanBuffer,
}

/// Row counts and column bounds of files, as Arrow columns.
#[derive(Clone, Debug)]
pub struct FileIndex {
    /// Each file's row count, where it is known.
    pub rows: UInt64Array,
    /// The bounds of each of the table's columns.
    pub columns: Vec<Option<ColumnBounds>>,
}

impl Bounds for FileIndex {
    fn containers(&self) -> usize {
        self.rows.len()
    }

    fn column(&self, index: usize) -> Option<ColumnBounds> {
        self.columns.get(index)?.clone()
    }
}

impl ColumnBounds {
    /// The bounds of a column that has one value, or NULL, in each container: a partition key.
    pub fn constant(values: ArrayRef) -> Self {
        let nulls = BooleanBuffer::collect_bool(values.len(), |row| values.is_null(row));
        let nulls = BooleanArray::new(nulls, None);
        Self {
            has_nan: BooleanArray::new(extent::nans(&values), None),
            has_null: nulls.clone(),
            all_null: nulls,
            lower: Arc::clone(&values),
            upper: values,
            counts: None,
        }
    }
}

impl Filter {
    /// All of `conditions`, whose column indexes are the table's. The default passes every row.
    /// A dynamic filter counts as it stands now.
    pub fn new(conditions: &[Arc<dyn PhysicalExpr>]) -> Self {
        let mut translator = Translator::default();
        let parts = conditions.iter().map(|condition| translator.translate(condition, false));
        let predicate = Predicate::and(parts.collect());
        let columns = conditions.iter().flat_map(collect_columns).map(|column| column.index());
        let columns = columns.sorted_unstable().dedup().collect();
        Self(Arc::new(Translated { predicate, operands: translator.operands, columns }))
    }

    /// The indexes of the columns that it reads, in order.
    pub fn columns(&self) -> &[usize] {
        &self.0.columns
    }

    /// The indexes of the columns whose bounds can rule rows out.
    pub fn bounded_columns(&self) -> Vec<usize> {
        self.0.operands.iter().filter_map(Operand::plain_column).sorted_unstable().dedup().collect()
    }

    /// Judges containers by their bounds. Where a condition's columns each have one known value in
    /// a container, as partition keys do, any expression is decided, unless it is volatile or fails.
    pub fn judge(&self, bounds: &dyn Bounds) -> Result<Verdicts> {
        judge::judge(&self.0.predicate, &self.0.operands, bounds)
    }
}
