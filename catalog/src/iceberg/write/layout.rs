//! How a table's rows are stored: their types in files, their partitions and their order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{
    CastOptions, SortOptions, can_cast_types, cast_with_options, is_null, nullif,
};
use arrow::datatypes::{
    DataType, Date32Type, Field, FieldRef, Int32Type, Int64Type, SchemaRef, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow::row::{RowConverter, SortField};
use chrono::{Datelike, NaiveDate, TimeDelta};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{
    NestedFieldRef, NullOrder, Schema, SortDirection, TableMetadata, Transform, Type,
};
use iceberg::transform::create_transform_function;
use itertools::Itertools;
use lakegate_sql::number::to_fixed_point;
use lakegate_sql::types::Digits;
use lakegate_sql::types::Type::Bpchar;
use lakegate_sql::{Error, Result, bail, error};

use super::invalid;
use super::settings::{Metrics, Properties, Settings};
use crate::iceberg::declared::DeclaredTypes;
use crate::iceberg::value::{MICROS_PER_DAY, Primitive};

const DAY: i64 = MICROS_PER_DAY as i64;

/// What the files of one version of a table look like.
#[derive(Debug)]
pub struct Layout {
    pub(super) table: Arc<TableMetadata>,
    pub(super) settings: Settings,
    pub(super) stored: SchemaRef,
    pub(super) leaves: Vec<Leaf>,
    /// The indexes of the `character` columns, which files hold without their padding.
    padded: Vec<usize>,
    /// Each partition field's source, as an index into `leaves`.
    partitioning: Vec<(usize, Transform)>,
    order: Vec<(usize, Transform, SortOptions)>,
}

/// A primitive field that lies in no list or map.
#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub(super) id: i32,
    pub(super) ty: Primitive,
    pub(super) metrics: Metrics,
    /// Its column's index, then its index in each struct.
    pub(super) path: Vec<usize>,
}

impl Layout {
    pub(super) fn new(table: Arc<TableMetadata>) -> Result<Self> {
        let schema = table.current_schema();
        let mut leaves = Vec::new();
        let properties = Properties(table.properties());
        find_leaves(schema, schema.as_struct().fields(), &[], &properties, &mut leaves)?;
        let source = |id: i32, transform: Transform| {
            let found = leaves.iter().position(|leaf| leaf.id == id);
            found.filter(|_| transform != Transform::Unknown).ok_or_else(|| {
                Error::unsupported("writing a table that is partitioned or sorted by an unknown transform or a dropped column")
            })
        };
        let partitioning = (table.default_partition_spec().fields().iter())
            .map(|field| Ok((source(field.source_id, field.transform)?, field.transform)))
            .collect::<Result<_>>()?;
        let order = table.default_sort_order().fields.iter().map(|field| {
            let descending = field.direction == SortDirection::Descending;
            let options =
                SortOptions { descending, nulls_first: field.null_order == NullOrder::First };
            Ok((source(field.source_id, field.transform)?, field.transform, options))
        });
        let order = order.collect::<Result<_>>()?;
        let stored = Arc::new(schema_to_arrow_schema(schema).map_err(invalid)?);
        let types = DeclaredTypes::of(table.properties())?;
        let is_padded =
            |field: &NestedFieldRef| types.get(field.id).is_some_and(|it| it.ty == Bpchar);
        let padded = schema.as_struct().fields().iter().positions(is_padded).collect();
        let settings = Settings::of(&table)?;
        Ok(Self { settings, table, stored, leaves, padded, partitioning, order })
    }

    /// The schema of what [`Self::conform`] gives.
    pub fn schema(&self) -> &SchemaRef {
        &self.stored
    }

    /// Whether rows must be sorted by [`Self::sort_keys`] to make good files.
    pub fn needs_sorting(&self) -> bool {
        !self.partitioning.is_empty() || !self.order.is_empty()
    }

    /// Checks values of the table's columns, and gives them the types that files have.
    pub fn conform(&self, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let columns = columns.iter().take(self.stored.fields().len()).enumerate();
        let conformed = columns.map(|(index, values)| self.conform_column(index, values));
        Ok(RecordBatch::try_new(Arc::clone(&self.stored), conformed.collect::<Result<_>>()?)?)
    }

    pub(super) fn conform_column(&self, index: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let field = self.stored.field(index);
        let name = field.name();
        if !field.is_nullable() && values.logical_null_count() > 0 {
            bail!(NotNullViolation, "null value in column \"{name}\" violates not-null constraint");
        }
        if is_beyond_iceberg(values) {
            let error = error!(DatetimeFieldOverflow, "value out of range for column \"{name}\"");
            return Err(error.with_detail("Iceberg has no infinite dates or times, and no 24:00."));
        }
        let in_column = |error: Error| error.context(format!("column \"{name}\""));
        let (from, to) = (values.data_type(), field.data_type());
        let values = match (scalar(from), scalar(to)) {
            (
                stored @ (DataType::BinaryView | DataType::Decimal128(..)),
                &DataType::Decimal128(precision, scale),
            ) if stored != scalar(to) => {
                // Arrow's cast is the quicker one, where it can do it.
                let digits = Digits { precision, scale: scale.cast_unsigned() };
                let is_exact = matches!(stored, DataType::Decimal128(_, from) if *from <= scale);
                let quick = is_exact.then(|| cast(values, to).ok()).flatten();
                quick.map_or_else(|| to_fixed_point(values, digits), Ok)
            }
            _ if self.padded.contains(&index) && *from == DataType::Utf8View => {
                let texts = values.as_string_view().iter();
                let trimmed = texts.map(|text| Some(text?.trim_end_matches(' ')));
                Ok(Arc::new(trimmed.collect::<StringArray>()) as ArrayRef)
            }
            // Arrow casts no view of bytes to a fixed size in one step.
            _ if !can_cast_types(from, to) => cast(values, &without_fixed_sizes(to)),
            _ => Ok(Arc::clone(values)),
        };
        values.and_then(|values| cast(&values, to)).map_err(in_column)
    }

    /// Byte strings that order conformed rows by their partition, and then as the table does.
    pub fn sort_keys(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let mut keys = self.partitions(batch)?;
        let mut fields: Vec<_> =
            keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        for (leaf, transform, options) in &self.order {
            let key = apply(*transform, self.leaves[*leaf].values(batch)?)?;
            fields.push(SortField::new_with_options(key.data_type().clone(), *options));
            keys.push(key);
        }
        Ok(Arc::new(RowConverter::new(fields)?.convert_columns(&keys)?.try_into_binary()?))
    }

    /// The values of each partition field.
    pub(super) fn partitions(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let fields = self.partitioning.iter();
        fields
            .map(|(leaf, transform)| apply(*transform, self.leaves[*leaf].values(batch)?))
            .collect()
    }
}

impl Leaf {
    /// Its values, which are NULL wherever a struct around it is.
    pub(super) fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let column = Arc::clone(batch.column(self.path[0]));
        self.path[1..].iter().try_fold(column, |parent, index| {
            Ok(nullif(parent.as_struct().column(*index), &is_null(&parent)?)?)
        })
    }
}

fn find_leaves(
    schema: &Schema,
    fields: &[NestedFieldRef],
    parent: &[usize],
    properties: &Properties<'_>,
    leaves: &mut Vec<Leaf>,
) -> Result<()> {
    for (index, field) in fields.iter().enumerate() {
        let path = [parent, &[index]].concat();
        match field.field_type.as_ref() {
            Type::Struct(inner) => find_leaves(schema, inner.fields(), &path, properties, leaves)?,
            Type::Primitive(ty) => {
                let unknown = || Error::unsupported(format!("writing Iceberg type {ty}"));
                let ty = Primitive::parse(&ty.to_string()).ok_or_else(unknown)?;
                let name = schema.name_by_field_id(field.id).unwrap_or_default();
                let metrics = properties.metrics(name, path[0])?;
                leaves.push(Leaf { id: field.id, ty, metrics, path });
            }
            _ => {}
        }
    }
    Ok(())
}

fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(values, to, &strict).map_err(|cause| {
        error!(DataException, "a value cannot be stored").with_detail(format!("{cause}."))
    })
}

fn scalar(ty: &DataType) -> &DataType {
    if let DataType::List(item) = ty { scalar(item.data_type()) } else { ty }
}

fn without_fixed_sizes(ty: &DataType) -> DataType {
    let field = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(without_fixed_sizes(field.data_type())))
    };
    match ty {
        DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::List(item) => DataType::List(field(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(field(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

fn is_beyond_iceberg(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Date32 => values
            .as_primitive::<Date32Type>()
            .iter()
            .any(|day| matches!(day, Some(i32::MIN | i32::MAX))),
        DataType::Timestamp(..) => (values.as_primitive_opt::<TimestampMicrosecondType>())
            .is_some_and(|all| all.iter().any(|time| matches!(time, Some(i64::MIN | i64::MAX)))),
        DataType::Time64(_) => (values.as_primitive_opt::<Time64MicrosecondType>())
            .is_some_and(|all| all.iter().flatten().any(|time| time >= DAY)),
        DataType::List(_) => {
            values.as_list::<i32>().iter().flatten().any(|elements| is_beyond_iceberg(&elements))
        }
        _ => false,
    }
}

/// The iceberg crate's own periods and truncation go wrong at the edges, before 1970 above all.
fn apply(transform: Transform, values: ArrayRef) -> Result<ArrayRef> {
    Ok(match (transform, values.data_type()) {
        (Transform::Identity, _) => values,
        (Transform::Void, ty) => new_null_array(ty, values.len()),
        (Transform::Year | Transform::Month | Transform::Day | Transform::Hour, _) => {
            let periods = match values.as_primitive_opt::<Date32Type>() {
                Some(days) => {
                    days.try_unary::<_, Int32Type, _>(|day| period(transform, day.into(), 0))
                }
                None => (values.as_primitive::<TimestampMicrosecondType>()).try_unary(|time| {
                    period(transform, time.div_euclid(DAY), time.rem_euclid(DAY))
                }),
            };
            Arc::new(periods?)
        }
        (Transform::Truncate(width), DataType::Int32) => {
            let truncate = |n: i32| n.wrapping_sub(n.rem_euclid(width.cast_signed()));
            Arc::new(values.as_primitive::<Int32Type>().unary::<_, Int32Type>(truncate))
        }
        (Transform::Truncate(width), DataType::Int64) => {
            let truncate = |n: i64| n.wrapping_sub(n.rem_euclid(width.into()));
            Arc::new(values.as_primitive::<Int64Type>().unary::<_, Int64Type>(truncate))
        }
        (_, DataType::LargeBinary) => return apply(transform, cast(&values, &DataType::Binary)?),
        _ => create_transform_function(&transform)
            .and_then(|it| it.transform(values))
            .map_err(invalid)?,
    })
}

fn period(transform: Transform, day: i64, micros: i64) -> Result<i32> {
    let date = || NaiveDate::default().checked_add_signed(TimeDelta::try_days(day)?);
    let period = match transform {
        Transform::Hour => i32::try_from(day * 24 + micros / (DAY / 24)).ok(),
        Transform::Day => i32::try_from(day).ok(),
        Transform::Month => {
            date().map(|date| (date.year() - 1970) * 12 + date.month0().cast_signed())
        }
        _ => date().map(|date| date.year() - 1970),
    };
    period.ok_or_else(|| {
        error!(DatetimeFieldOverflow, "value out of range for a partition by {transform}")
    })
}
