//! The counts and bounds that a manifest gives of a file's columns.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::kernels::aggregate as kernels;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use itertools::Itertools;
use lakegate_sql::{Error, Result};

use super::files::ContentFile;
use super::layout::Leaf;
use super::settings::Metrics;
use crate::iceberg::value::{Primitive, Value};
use crate::prune::successor;

/// The least and the greatest value.
pub(super) type Extremes<'a> = Option<(Value<'a>, Value<'a>)>;

/// What has been seen of one field.
pub(super) struct Tally {
    leaf: Leaf,
    nulls: usize,
    nans: usize,
    extremes: Extremes<'static>,
    uuid_signs: BTreeSet<[bool; 2]>,
}

impl Tally {
    pub(super) fn all(leaves: &[Leaf]) -> Vec<Self> {
        let measured = leaves.iter().filter(|leaf| leaf.metrics != Metrics::None);
        measured
            .map(|leaf| Self {
                leaf: leaf.clone(),
                nulls: 0,
                nans: 0,
                extremes: None,
                uuid_signs: BTreeSet::new(),
            })
            .collect()
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = self.leaf.values(batch)?;
        self.nulls += values.null_count();
        self.nans += floats(&values).filter(|value| value.is_nan()).count();
        if let (Primitive::Uuid, Some(uuids)) = (self.leaf.ty, values.as_fixed_size_binary_opt()) {
            self.uuid_signs.extend(uuids.iter().flatten().filter_map(uuid_signs));
        }
        if let Some((least, greatest)) = extremes(&values)? {
            widen(&mut self.extremes, least);
            widen(&mut self.extremes, greatest);
        }
        Ok(())
    }

    pub(super) fn record(self, file: &mut ContentFile) {
        let Leaf { id, ty, .. } = self.leaf;
        let [_, values, nulls, nans] = &mut file.counts;
        values.push((id, file.rows.cast_signed()));
        nulls.push((id, self.nulls as i64));
        if matches!(ty, Primitive::Float | Primitive::Double) {
            nans.push((id, self.nans as i64));
        }
        record_bounds(&self.leaf, self.extremes.filter(|_| self.uuid_signs.len() < 2), file);
    }
}

/// Iceberg's Java library compares a UUID as two signed numbers, and other readers as bytes. They
/// agree on the order of those whose halves have the same signs.
pub(super) fn uuid_signs(uuid: &[u8]) -> Option<[bool; 2]> {
    Some([uuid.first()?, uuid.get(8)?].map(|byte| byte.cast_signed() < 0))
}

pub(super) fn record_bounds(leaf: &Leaf, extremes: Extremes<'_>, file: &mut ContentFile) {
    let Leaf { id, ty, metrics, .. } = *leaf;
    let (Metrics::Bounds(length), Some((least, greatest))) = (metrics, extremes) else { return };
    let (lower, upper) = shortened(ty, length, encode(ty, &least), encode(ty, &greatest));
    file.bounds[0].push((id, lower));
    file.bounds[1].extend(upper.map(|upper| (id, upper)));
}

pub(super) fn widen(extremes: &mut Extremes<'static>, value: Value<'_>) {
    match extremes {
        None => *extremes = Some((value.clone().into_owned(), value.into_owned())),
        Some((least, _)) if value.order(least).is_lt() => *least = value.into_owned(),
        Some((_, greatest)) if value.order(greatest).is_gt() => *greatest = value.into_owned(),
        Some(_) => {}
    }
}

/// One value of an array that has a file's type.
pub(super) fn value_at(values: &ArrayRef, row: usize) -> Result<Option<Value<'static>>> {
    let value = values.slice(row, 1);
    if floats(&value).any(f64::is_nan) {
        return Ok(Some(Value::Float(f64::NAN.to_bits())));
    }
    Ok(extremes(&value)?.map(|(only, _)| only.into_owned()))
}

/// Iceberg's binary form of a value.
pub(super) fn encode(ty: Primitive, value: &Value<'_>) -> Vec<u8> {
    match (ty, value) {
        (Primitive::Boolean, Value::Integer(n)) => vec![u8::from(*n != 0)],
        (Primitive::Int | Primitive::Date, Value::Integer(n)) => n.to_le_bytes()[..4].to_vec(),
        (Primitive::Decimal(_), Value::Integer(n)) => {
            let redundant_bits = if *n < 0 { n.leading_ones() } else { n.leading_zeros() } - 1;
            n.to_be_bytes()[redundant_bits as usize / 8..].to_vec()
        }
        (_, Value::Integer(n)) => n.to_le_bytes()[..8].to_vec(),
        (Primitive::Float, Value::Float(bits)) => {
            (f64::from_bits(*bits) as f32).to_le_bytes().to_vec()
        }
        (_, Value::Float(bits)) => bits.to_le_bytes().to_vec(),
        (_, Value::Bytes(bytes)) => bytes.to_vec(),
    }
}

/// Bounds of at most `length` characters or bytes. There may be no such upper bound.
fn shortened(
    ty: Primitive,
    length: usize,
    mut lower: Vec<u8>,
    mut upper: Vec<u8>,
) -> (Vec<u8>, Option<Vec<u8>>) {
    let end = |bytes: &[u8]| match ty {
        Primitive::String => Some(str::from_utf8(bytes).ok()?.char_indices().nth(length)?.0),
        Primitive::Binary => (bytes.len() > length).then_some(length),
        _ => None,
    };
    lower.truncate(end(&lower).unwrap_or(usize::MAX));
    let Some(end) = end(&upper) else { return (lower, Some(upper)) };
    upper.truncate(end);
    let upper = match ty {
        Primitive::String => {
            str::from_utf8(&upper).ok().and_then(successor).map(String::into_bytes)
        }
        _ => (upper.iter().rposition(|byte| *byte < u8::MAX))
            .map(|last| [&upper[..last], &[upper[last] + 1]].concat()),
    };
    (lower, upper)
}

/// The values that are not NULL, if they are floats.
fn floats(values: &ArrayRef) -> impl Iterator<Item = f64> {
    let narrow = values.as_primitive_opt::<Float32Type>().into_iter().flatten().flatten();
    let wide = values.as_primitive_opt::<Float64Type>().into_iter().flatten().flatten();
    narrow.map(f64::from).chain(wide)
}

/// Bounds leave out NULL and NaN.
fn extremes(values: &ArrayRef) -> Result<Extremes<'_>> {
    fn integers<T: ArrowPrimitiveType<Native: Into<i128>>>(values: &ArrayRef) -> Extremes<'static> {
        let values = values.as_primitive::<T>();
        let (least, greatest) = kernels::min(values).zip(kernels::max(values))?;
        Some((Value::Integer(least.into()), Value::Integer(greatest.into())))
    }
    fn bytes<'a>(all: impl Iterator<Item = &'a [u8]>) -> Extremes<'a> {
        let (least, greatest) = all.minmax().into_option()?;
        Some((Value::Bytes(least.into()), Value::Bytes(greatest.into())))
    }
    Ok(match values.data_type() {
        DataType::Boolean => {
            let all = values.as_boolean().iter().flatten().map(i128::from);
            all.minmax().into_option().map(|(a, b)| (Value::Integer(a), Value::Integer(b)))
        }
        DataType::Int32 => integers::<Int32Type>(values),
        DataType::Int64 => integers::<Int64Type>(values),
        DataType::Date32 => integers::<Date32Type>(values),
        DataType::Time64(_) => integers::<Time64MicrosecondType>(values),
        DataType::Timestamp(..) => integers::<TimestampMicrosecondType>(values),
        DataType::Decimal128(..) => integers::<Decimal128Type>(values),
        DataType::Float32 | DataType::Float64 => {
            let numbers = floats(values).filter(|value| !value.is_nan());
            let both = numbers.minmax_by(f64::total_cmp).into_option();
            both.map(|(a, b)| (Value::Float(a.to_bits()), Value::Float(b.to_bits())))
        }
        DataType::Utf8 => bytes(values.as_string::<i32>().iter().flatten().map(str::as_bytes)),
        DataType::Binary => bytes(values.as_binary::<i32>().iter().flatten()),
        DataType::LargeBinary => bytes(values.as_binary::<i64>().iter().flatten()),
        DataType::FixedSizeBinary(_) => bytes(values.as_fixed_size_binary().iter().flatten()),
        other => return Err(Error::internal(format!("no file holds values of type {other}"))),
    })
}
