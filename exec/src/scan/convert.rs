//! Converts a file's scalars to the storage of a SQL type, exactly or not at all.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BinaryViewArray, Int64Array,
    IntervalMonthDayNanoArray, new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Field, Float32Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use lakegate_sql::Result;
use lakegate_sql::number::Numeric;
use lakegate_sql::types::Type;

/// `values` as the storage of `to`. Only nanoseconds are lost, by rounding down.
pub(super) fn scalars(values: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let (from, storage) = (values.data_type(), to.storage());
    if *from == storage {
        return Ok(with_our_infinity(with_positive_nans(values)));
    }
    if values.logical_null_count() == values.len() {
        return Ok(new_null_array(&storage, values.len()));
    }
    let converted = match (from, to) {
        (DataType::Dictionary(_, plain), _) => return scalars(&cast(values, plain)?, to),
        (DataType::Float16, _) => return scalars(&cast(values, &DataType::Float32)?, to),
        (DataType::Timestamp(unit, _), Type::Timestamp | Type::Timestamptz)
        | (DataType::Time32(unit) | DataType::Time64(unit), Type::Time) => {
            microseconds(values, *unit).and_then(|micros| cast(&micros, &storage))
        }
        (DataType::Date32, Type::Timestamp) => values
            .as_primitive::<Date32Type>()
            .try_unary::<_, Int64Type, _>(|days| match days {
                i32::MAX => Ok(i64::MAX),
                _ if days <= -i32::MAX => Ok(i64::MIN),
                _ => scale(days.into(), 86_400_000_000),
            })
            .and_then(|micros| cast(&micros, &storage)),
        (DataType::Duration(unit), Type::Interval) => microseconds(values, *unit).map(|micros| {
            let interval = |micros| IntervalMonthDayNano::new(0, 0, micros);
            Arc::new(micros.unary::<_, IntervalMonthDayNanoType>(interval)) as ArrayRef
        }),
        (DataType::FixedSizeBinary(12), Type::Interval) => {
            let stored = values.as_fixed_size_binary().iter();
            let intervals = stored.map(|bytes| bytes.map(parquet_interval).transpose());
            intervals.collect::<Result<IntervalMonthDayNanoArray, _>>().map(|it| Arc::new(it) as _)
        }
        (DataType::Decimal256(..), Type::Numeric(None)) => {
            let texts = cast(values, &DataType::Utf8View)?;
            let number = |text: &str| text.parse().map(|number: Numeric| number.to_bytes());
            let numbers = texts.as_string_view().iter().map(|text| text.map(number).transpose());
            Ok(Arc::new(numbers.collect::<Result<BinaryViewArray>>()?) as ArrayRef)
        }
        (DataType::Date64, Type::Date) => reversibly(values, &storage),
        (DataType::FixedSizeBinary(_), _) if is_text(to) || *to == Type::Bytea => {
            cast(values, &DataType::Binary).and_then(|bytes| cast(&bytes, &storage))
        }
        _ if is_bytes(from) && (is_text(to) || *to == Type::Bytea) => cast(values, &storage),
        (DataType::Binary | DataType::BinaryView, Type::Uuid) => {
            cast(values, &DataType::Binary).and_then(|bytes| cast(&bytes, &storage))
        }
        _ if from.is_integer() && storage.is_integer() => cast(values, &storage),
        (DataType::Boolean | DataType::Date32, _) if is_text(to) => cast(values, &storage),
        _ if from.is_numeric() && is_text(to) => cast(values, &storage),
        _ if from.is_numeric() && storage.is_numeric() => {
            reversibly(&with_positive_nans(values), &storage)
        }
        _ => bail!(DatatypeMismatch, "values of type {} cannot be read as {to}", type_name(from)),
    };
    converted.map(|values| with_our_infinity(with_positive_nans(&values))).map_err(|cause| {
        error!(DataException, "a value of type {} cannot be read as {to}", type_name(from))
            .with_detail(format!("{cause}."))
    })
}

/// Lower or upper bounds as the storage of `to`, if the conversion keeps the values' order.
pub(super) fn bound(bounds: &ArrayRef, to: &Type) -> Option<ArrayRef> {
    let reorders = matches!(to, Type::Bpchar | Type::Interval | Type::Numeric(None))
        || (is_text(to) && !is_bytes(bounds.data_type()));
    if reorders { None } else { scalars(bounds, to).ok() }
}

fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::Text | Type::Varchar | Type::Bpchar | Type::Json)
}

fn is_bytes(ty: &DataType) -> bool {
    ty.is_string() || matches!(ty, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

fn type_name(ty: &DataType) -> String {
    let field = Field::new("", ty.clone(), true);
    Type::of_file_field(&field).map_or_else(|| ty.to_string(), |ty| ty.to_string())
}

fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn reversibly(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let converted = cast(values, to)?;
    let back = with_positive_nans(&cast(&converted, values.data_type())?);
    if distinct(values, &back)?.true_count() > 0 {
        return Err(ArrowError::CastError("it would be rounded".into()));
    }
    Ok(converted)
}

fn microseconds(values: &ArrayRef, unit: TimeUnit) -> Result<Int64Array, ArrowError> {
    let counts = match values.data_type() {
        DataType::Time32(_) => cast(&cast(values, &DataType::Int32)?, &DataType::Int64)?,
        _ => cast(values, &DataType::Int64)?,
    };
    let counts = counts.as_primitive::<Int64Type>();
    match unit {
        TimeUnit::Second => counts.try_unary(|seconds| scale(seconds, 1_000_000)),
        TimeUnit::Millisecond => counts.try_unary(|millis| scale(millis, 1000)),
        TimeUnit::Microsecond => Ok(counts.clone()),
        TimeUnit::Nanosecond => Ok(counts.unary(|nanos| nanos.div_euclid(1000))),
    }
}

fn scale(count: i64, factor: i64) -> Result<i64, ArrowError> {
    // The infinities are the same numbers in every unit.
    let infinity = (count.unsigned_abs() == i64::MAX.unsigned_abs()).then_some(count);
    infinity
        .or(count.checked_mul(factor))
        .ok_or_else(|| ArrowError::CastError("it is out of range".into()))
}

/// Parquet's interval: months, days and milliseconds, each unsigned.
fn parquet_interval(bytes: &[u8]) -> Result<IntervalMonthDayNano, ArrowError> {
    let invalid = || ArrowError::CastError("it is out of range".into());
    let &[months, days, millis] = bytes.as_chunks().0 else { return Err(invalid()) };
    let count = |bytes| i32::try_from(u32::from_le_bytes(bytes)).map_err(|_| invalid());
    let micros = i64::from(u32::from_le_bytes(millis)) * 1000;
    Ok(IntervalMonthDayNano::new(count(months)?, count(days)?, micros))
}

/// The number by which DuckDB means -infinity in this storage. Ours is one less.
pub(super) fn foreign_infinity(storage: &DataType) -> Option<i64> {
    match storage {
        DataType::Date32 => Some((-i32::MAX).into()),
        DataType::Timestamp(..) => Some(-i64::MAX),
        _ => None,
    }
}

fn with_our_infinity(values: ArrayRef) -> ArrayRef {
    fn lowered<T: ArrowPrimitiveType>(values: &ArrayRef) -> Option<ArrayRef> {
        let (values, foreign) =
            (values.as_primitive_opt::<T>()?, T::Native::MAX_TOTAL_ORDER.neg_wrapping());
        let lower = |value| if value == foreign { T::Native::MIN_TOTAL_ORDER } else { value };
        values.values().contains(&foreign).then(|| {
            Arc::new(values.unary::<_, T>(lower).with_data_type(values.data_type().clone())) as _
        })
    }
    lowered::<Date32Type>(&values)
        .or_else(|| lowered::<TimestampMicrosecondType>(&values))
        .unwrap_or(values)
}

/// Arrow orders and compares NaNs by their bits; PostgreSQL has one, which sorts last.
fn with_positive_nans(values: &ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
        Arc::new(floats.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }))
    } else if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }))
    } else {
        Arc::clone(values)
    }
}
