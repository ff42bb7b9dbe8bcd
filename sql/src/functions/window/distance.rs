//! The offsets of a `RANGE` frame, which are distances between values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Date32Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::common::ScalarValue;

use crate::datetime::calendar;
use crate::datetime::{Span, Timetz, Zone};
use crate::number::float::Float;
use crate::number::{Numeric, numerics, stored_as};
use crate::registry::native::Native;
use crate::types::Type;
use crate::values::{self, Coercion, Format};
use crate::{Context, Error, Result, Typed};

/// How far above or below a row's value its frame ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Distance {
    /// The type of the values.
    ty: Type,
    /// A `bigint`, `double precision`, `numeric` or `interval` that is not negative.
    size: ScalarValue,
    upwards: bool,
    zone: Zone,
}

impl Distance {
    pub(super) fn new(
        ty: &Type,
        offset: &Typed,
        which: &str,
        upwards: bool,
        context: &Arc<Context>,
    ) -> Result<Self> {
        const FEATURE: &str = "RANGE with offset PRECEDING/FOLLOWING is not supported";
        let size_type = match ty {
            Type::Int2 | Type::Int4 | Type::Int8 => Type::Int8,
            Type::Float4 | Type::Float8 => Type::Float8,
            Type::Numeric(_) => Type::NUMERIC,
            Type::Date | Type::Timestamp | Type::Timestamptz => Type::Interval,
            Type::Time | Type::Timetz | Type::Interval => Type::Interval,
            _ => bail!(FeatureNotSupported, "{FEATURE} for column type {ty}"),
        };
        let size = match &offset.ty {
            Type::Unknown => typed_as(offset, &size_type, context)?,
            Type::Interval if size_type == Type::Interval => offset.clone(),
            given if size_type != Type::Interval && converts(given, &size_type) => offset.clone(),
            given => {
                let refusal = error!(
                    FeatureNotSupported,
                    "{FEATURE} for column type {ty} and offset type {given}"
                );
                return Err(refusal.with_hint("Cast the offset value to an appropriate type."));
            }
        };
        let size = stored_as(size, &size_type).as_constant().cloned();
        let size = size.filter(|size| !size.is_null()).ok_or_else(|| null_offset(which))?;
        let valid = match &size {
            ScalarValue::Float64(Some(size)) => *size >= 0.0,
            ScalarValue::IntervalMonthDayNano(Some(span)) => match ty {
                Type::Time | Type::Timetz => Span::from(*span).micros >= 0,
                _ => Span::from(*span).length() >= 0,
            },
            exact => Numeric::from_scalar(exact).is_some_and(|n| !n.is_negative() && !n.is_nan()),
        };
        if !valid {
            bail!(
                InvalidPrecedingOrFollowingSize,
                "invalid preceding or following size in window function"
            );
        }
        Ok(Self { ty: ty.clone(), size, upwards, zone: context.zone.of_type(ty) })
    }

    /// For each of the sorted values, the first row of its frame, or the first beyond it.
    pub(super) fn edges(
        &self,
        all: &ArrayRef,
        order: SortOptions,
        is_end: bool,
    ) -> Result<Vec<usize>> {
        // NULLs are at no distance from each other, and out of reach of all else.
        let (nulls, count) = (all.null_count(), all.len() - all.null_count());
        let (first, first_null) = if order.nulls_first { (nulls, 0) } else { (0, count) };
        let values = all.slice(first, count);
        let scan = Scan { descending: order.descending, is_end };
        let edges = match self.size {
            ScalarValue::Float64(Some(size)) => self.among_floats(&values, size, scan)?,
            ScalarValue::IntervalMonthDayNano(Some(size)) => {
                self.in_time(&values, size.into(), scan)?
            }
            ScalarValue::Int64(Some(size)) => {
                let values = integers(&values)?;
                scan.edges(&values, &|row| Ok(values[row] + self.sign() * i128::from(size)))?
            }
            _ => self.among_numerics(&values, scan)?,
        };
        let mut result = vec![first_null + if is_end { nulls } else { 0 }; all.len()];
        result.splice(first..first + count, edges.into_iter().map(|edge| first + edge));
        Ok(result)
    }

    fn sign(&self) -> i128 {
        if self.upwards { 1 } else { -1 }
    }

    fn among_floats(&self, values: &ArrayRef, size: f64, scan: Scan) -> Result<Vec<usize>> {
        let rank = |value: f64| {
            let bits = (value + 0.0).canonical().to_bits().cast_signed();
            i128::from(if bits < 0 { bits ^ i64::MAX } else { bits })
        };
        let values = cast(values, &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>().values();
        let ranks: Vec<i128> = values.iter().copied().map(rank).collect();
        scan.edges(&ranks, &|row| match values[row] + self.sign() as f64 * size {
            lost if lost.is_nan() && !values[row].is_nan() => {
                Ok(rank(scan.outwards() as f64 * size))
            }
            target => Ok(rank(target)),
        })
    }

    fn among_numerics(&self, values: &ArrayRef, scan: Scan) -> Result<Vec<usize>> {
        let size = Numeric::from_scalar(&self.size).unwrap_or(Numeric::ZERO);
        let size = if self.upwards { size } else { size.neg() };
        let values: Vec<Numeric> = (0..values.len()).map(numerics(values)).collect();
        scan.edges(&values, &|row| match values[row].add(&size)? {
            Numeric::NaN if !values[row].is_nan() => Ok(Numeric::infinite(scan.outwards())),
            target => Ok(target),
        })
    }

    fn in_time(&self, values: &ArrayRef, size: Span, scan: Scan) -> Result<Vec<usize>> {
        let step = if self.upwards { size } else { size.negated()? };
        let everything = scan.outwards() * i128::MAX;
        match self.ty {
            Type::Time => {
                let times = integers(values)?;
                scan.edges(&times, &|row| Ok(times[row] + i128::from(step.micros)))
            }
            Type::Timetz => {
                let rank = |time: Timetz| (i128::from(time.utc()) << 32) - i128::from(time.offset);
                let times = (0..values.len())
                    .filter_map(|row| Timetz::read(values.as_fixed_size_binary(), row));
                let ranks: Vec<i128> = times.map(rank).collect();
                scan.edges(&ranks, &|row| Ok(ranks[row] + (i128::from(step.micros) << 32)))
            }
            Type::Interval => {
                let spans = values.as_primitive::<IntervalMonthDayNanoType>().values();
                let lengths: Vec<i128> =
                    spans.iter().map(|span| Span::from(*span).length()).collect();
                scan.edges(&lengths, &|row| match Span::from(spans[row]) {
                    span if !step.is_finite() && span == step.negated()? => Ok(everything),
                    span => Ok(span.plus(step)?.length()),
                })
            }
            _ => {
                let instants = match values.as_primitive_opt::<Date32Type>() {
                    Some(dates) => (dates.values().iter())
                        .map(|date| calendar::midnight(*date).map(i128::from))
                        .collect::<Result<_>>()?,
                    None => integers(values)?,
                };
                scan.edges(&instants, &|row| match instants[row] as i64 {
                    at if !step.is_finite() && at == step.negated()?.micros => Ok(everything),
                    at => Ok(step.after(at, &self.zone)?.into()),
                })
            }
        }
    }
}

fn integers(values: &ArrayRef) -> Result<Vec<i128>> {
    let values = cast(values, &DataType::Int64)?;
    Ok(values.as_primitive::<Int64Type>().values().iter().copied().map(i128::from).collect())
}

/// The search for one end of the frames.
#[derive(Clone, Copy)]
struct Scan {
    descending: bool,
    is_end: bool,
}

impl Scan {
    /// The direction in which this end widens a frame. An infinite distance from the opposite
    /// infinity reaches everything on that side.
    fn outwards(self) -> i128 {
        if self.is_end == self.descending { -1 } else { 1 }
    }

    fn edges<T: Ord>(
        self,
        values: &[T],
        target: &dyn Fn(usize) -> Result<T>,
    ) -> Result<Vec<usize>> {
        let mut edge = 0;
        let advance = |row| {
            let target = target(row)?;
            let passed = |value: &T| match value.cmp(&target) {
                order if order.is_eq() => self.is_end,
                order => order.is_gt() == self.descending,
            };
            edge += values[edge..].iter().take_while(|value| passed(value)).count();
            Ok(edge)
        };
        (0..values.len()).map(advance).collect()
    }
}

fn converts(from: &Type, to: &Type) -> bool {
    from.oid() == to.oid() || values::coercion(from, to) == Some(Coercion::Implicit)
}

/// Gives a type to an untyped literal.
pub(super) fn typed_as(literal: &Typed, ty: &Type, context: &Context) -> Result<Typed> {
    match literal.as_str() {
        Some(text) => values::constant(text.as_bytes(), Format::Text, ty, context),
        None => Typed::null(ty.clone()),
    }
}

pub(super) fn null_offset(which: &str) -> Error {
    error!(NullValueNotAllowed, "frame {which} offset must not be null")
}

impl Hash for Distance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.size, self.upwards).hash(state);
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.upwards { "+" } else { "-" })?;
        match Numeric::from_scalar(&self.size) {
            Some(exact) => write!(f, "{exact}"),
            None => write!(f, "{}", self.size),
        }
    }
}
