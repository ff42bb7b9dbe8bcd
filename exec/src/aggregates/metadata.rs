//! A file's partial result, from its row count, partition values, NULL counts and bounds.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;
use lakegate_catalog::prune::{ColumnBounds, FileIndex};
use lakegate_catalog::{DataFile, FileFormat};
use lakegate_sql::Result;
use lakegate_sql::types::Type;

use super::fragment::{Call, Expr, Fragment};
use crate::batch::batch_of;
use crate::scan::renumber;

/// The aggregates to which a value that repeats means no more than it does once.
const IDEMPOTENT: &[&str] =
    &["min", "max", "any_value", "bool_and", "bool_or", "every", "bit_and", "bit_or"];

/// A fragment that metadata may answer.
pub(super) struct Question<'a> {
    fragment: &'a Fragment,
    /// The columns that must have one value throughout a file.
    keys: Vec<usize>,
    needs: Vec<Need>,
    trust_bounds: bool,
}

/// What an aggregate needs to know of a file.
#[derive(Clone, Copy)]
enum Need {
    /// Its row count, for a count of an expression of the keys.
    Rows,
    /// How many of this column's values are not NULL.
    Values(usize),
    /// This column's least value, or its greatest.
    Extreme { column: usize, greatest: bool },
    /// Only the keys.
    Keys,
}

impl<'a> Question<'a> {
    pub(super) fn of(fragment: &'a Fragment, trust_bounds: bool) -> Option<Self> {
        let needs: Vec<Need> = fragment.calls.iter().map(need).collect::<Option<_>>()?;
        let calls = fragment.calls.iter().zip(&needs).flat_map(|(call, need)| {
            let args = call.args.iter().filter(move |_| matches!(need, Need::Rows | Need::Keys));
            args.chain(&call.filter)
        });
        let keys = fragment.groups.iter().chain(calls).flat_map(collect_columns);
        let keys = keys.map(|column| column.index()).sorted().dedup().collect();
        Some(Self { fragment, keys, needs, trust_bounds })
    }

    /// The columns whose bounds and counts it needs.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.needs.iter().filter_map(|need| match need {
            Need::Values(column) | Need::Extreme { column, .. } => Some(*column),
            Need::Rows | Need::Keys => None,
        })
    }

    /// Whether a file's metadata could answer, if it were complete.
    pub(super) fn suits(&self, file: &DataFile) -> bool {
        file.deletes.is_none() && self.keys.iter().all(|key| constant(file, *key).is_some())
    }

    /// Those of the files, all of whose rows count, that metadata answers for, and their partial
    /// results. An expression that fails is left for a scan to meet.
    pub(super) fn answer(
        &self,
        files: impl Iterator<Item = usize>,
        index: &FileIndex,
    ) -> Option<(Vec<usize>, RecordBatch)> {
        let (mut answered, mut rows) = (Vec::new(), Vec::new());
        for n in files {
            let file = &self.fragment.files.selection.files[n];
            // A file with no rows would make a group that has none.
            let count =
                index.rows.is_valid(n).then(|| index.rows.value(n)).filter(|rows| *rows > 0);
            let Some(count) = count.filter(|_| self.suits(file)) else { continue };
            let facts = self.needs.iter().map(|need| self.fact(*need, file, count, index, n));
            if let Some(facts) = facts.collect::<Option<Vec<_>>>() {
                answered.push(n);
                rows.push((file, facts));
            }
        }
        let partials = self.partials(&rows).ok().filter(|_| !rows.is_empty())?;
        Some((answered, partials))
    }

    fn fact(
        &self,
        need: Need,
        file: &DataFile,
        rows: u64,
        index: &FileIndex,
        n: usize,
    ) -> Option<ScalarValue> {
        let rows = i64::try_from(rows).ok()?;
        let bounds = |column: usize| index.columns.get(column)?.as_ref();
        match need {
            Need::Rows | Need::Keys => Some(rows.into()),
            Need::Values(column) => {
                let nulls = match constant(file, column) {
                    Some(value) => Some(if value.is_null() { rows } else { 0 }),
                    None => bounds(column)?.counts.as_ref()?.nulls.slice(n, 1).iter().next()?,
                };
                Some((rows - nulls.filter(|nulls| (0..=rows).contains(nulls))?).into())
            }
            Need::Extreme { column, greatest } => constant(file, column).cloned().or_else(|| {
                let ty = &self.fragment.files.columns()[column].ty;
                let bounds = bounds(column).filter(|_| self.trust_bounds)?;
                extreme(bounds, n, greatest, ty, &file.format)
            }),
        }
    }

    fn partials(&self, files: &[(&DataFile, Vec<ScalarValue>)]) -> Result<RecordBatch> {
        let values = |key: &usize| {
            ScalarValue::iter_to_array(
                files.iter().filter_map(|(file, _)| constant(file, *key)).cloned(),
            )
        };
        let keys: Vec<ArrayRef> = self.keys.iter().map(values).try_collect()?;
        let fields = keys.iter().map(|key| Field::new("", key.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let keys = batch_of(&schema, keys, files.len())?;
        let evaluate = |expr: &Expr| -> Result<ArrayRef> {
            let expr = renumber(expr, |column| self.keys.partition_point(|key| *key < column))?;
            Ok(expr.evaluate(&keys)?.into_array(files.len())?)
        };

        let mut columns: Vec<ArrayRef> = self.fragment.groups.iter().map(evaluate).try_collect()?;
        for (position, (call, need)) in self.fragment.calls.iter().zip(&self.needs).enumerate() {
            let facts =
                ScalarValue::iter_to_array(files.iter().map(|(_, facts)| facts[position].clone()))?;
            let filter = call.filter.as_ref().map(evaluate).transpose()?;
            let filter = filter.as_ref().map(AsArray::as_boolean);
            let args = || call.args.iter().map(evaluate).collect::<Result<Vec<_>>>();
            columns.extend(match need {
                Need::Rows => vec![counts(facts.as_primitive(), &args()?, filter)],
                Need::Values(_) => vec![counts(facts.as_primitive(), &[], filter)],
                Need::Extreme { .. } => states(call, &[facts], filter)?,
                Need::Keys => states(call, &args()?, filter)?,
            });
        }
        Ok(batch_of(&self.fragment.root.schema(), columns, files.len())?)
    }
}

fn need(call: &Call) -> Option<Need> {
    let column = match call.args.as_slice() {
        [only] => only.downcast_ref::<Column>().map(Column::index),
        _ => None,
    };
    match (call.function.fun().name(), column) {
        _ if call.function.is_distinct() => Some(Need::Keys),
        ("count", Some(column)) => Some(Need::Values(column)),
        ("count", None) => Some(Need::Rows),
        (name @ ("min" | "max"), Some(column)) => {
            Some(Need::Extreme { column, greatest: name == "max" })
        }
        (name, _) => IDEMPOTENT.contains(&name).then_some(Need::Keys),
    }
}

fn constant(file: &DataFile, column: usize) -> Option<&ScalarValue> {
    file.constants.iter().find(|(of, _)| *of == column).map(|(_, value)| value)
}

/// A bound of file `n`, if it is a value that the file holds. Those of strings may be cut short.
fn extreme(
    bounds: &ColumnBounds,
    n: usize,
    greatest: bool,
    ty: &Type,
    format: &FileFormat,
) -> Option<ScalarValue> {
    let is = |facts: &BooleanArray, truth| facts.is_valid(n) && facts.value(n) == truth;
    if is(&bounds.all_null, true) {
        return ScalarValue::try_from(bounds.lower.data_type()).ok();
    }
    let value =
        |bounds| ScalarValue::try_from_array(bounds, n).ok().filter(|value| !value.is_null());
    let (lower, upper) = (value(&bounds.lower)?, value(&bounds.upper)?);
    // Parquet has its writers give either zero for the other.
    let is_ordinary = |bound: &ScalarValue| match bound {
        ScalarValue::Float32(Some(x)) => *x != 0.0 && !x.is_nan(),
        ScalarValue::Float64(Some(x)) => *x != 0.0 && !x.is_nan(),
        _ => false,
    };
    let is_exact = match ty {
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric(Some(_)) | Type::Date | Type::Time => {
            true
        }
        // ORC's count milliseconds.
        Type::Timestamp | Type::Timestamptz => *format == FileFormat::Parquet,
        Type::Float4 | Type::Float8 => {
            is(&bounds.has_nan, false) && is_ordinary(&lower) && is_ordinary(&upper)
        }
        _ => false,
    };
    (is_exact && lower <= upper).then_some(if greatest { upper } else { lower })
}

/// Each file's count, or zero where an argument is NULL or the filter is not passed.
fn counts(counts: &Int64Array, args: &[ArrayRef], filter: Option<&BooleanArray>) -> ArrayRef {
    let nulls = args.iter().filter_map(|arg| arg.logical_nulls()).collect_vec();
    let counted = |n: usize| {
        nulls.iter().all(|nulls| nulls.is_valid(n))
            && filter.is_none_or(|filter| filter.is_valid(n) && filter.value(n))
    };
    let each = (0..counts.len()).map(|n| if counted(n) { counts.value(n) } else { 0 });
    Arc::new(Int64Array::from_iter_values(each))
}

/// The partial results of groups that have one row each.
fn states(call: &Call, args: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
    let groups = (0..args.first().map_or(0, |arg| arg.len())).collect_vec();
    let mut accumulator = call.function.create_groups_accumulator()?;
    accumulator.update_batch(args, &groups, filter, groups.len())?;
    Ok(accumulator.state(EmitTo::All)?)
}
