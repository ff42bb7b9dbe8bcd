//! Casts between the number types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::cast as lossless_cast;

use super::float::{self, in_range};
use super::modifier::Modifier;
use super::units::{POWERS_OF_TEN, div_rounded};
use super::{
    Numeric, NumericBuilder, digits_of, not_a_number, numeric_type, numerics, out_of_range,
    unbounded,
};
use crate::registry::Kernel;
use crate::types::{NO_TYPMOD, Type};
use crate::{Result, Typed};

/// `CAST(value AS to(typmod))`, in the storage that suits the result.
pub fn cast(value: Typed, to: &Type, typmod: i32) -> Typed {
    if !matches!(to, Type::Numeric(_)) {
        return stored_as(value, to);
    }
    let Some(modifier) = Modifier::from_typmod(typmod) else {
        let storage = Type::Numeric(digits_of(&value.ty));
        return Typed { typmod: NO_TYPMOD, ..narrow(stored_as(value, &storage)) };
    };
    // NaN is within any limits, but only the free form holds it.
    let finite = match value.as_constant() {
        Some(ScalarValue::Float32(Some(float))) => !float.is_nan(),
        Some(ScalarValue::Float64(Some(float))) => !float.is_nan(),
        Some(constant) => Numeric::from_scalar(constant) != Some(Numeric::NaN),
        None => digits_of(&value.ty).is_some(),
    };
    let result = match if finite { modifier.storage() } else { Type::NUMERIC } {
        Type::Numeric(Some(digits)) if Modifier::from(digits) == modifier => {
            stored_as(value, &Type::Numeric(Some(digits)))
        }
        storage => {
            let name = format!("numeric({},{})", modifier.precision, modifier.scale);
            let limited = map(name, value, Type::NUMERIC, move |array| {
                to_free_form(array, |value| modifier.apply(&value))
            });
            stored_as(limited, &storage)
        }
    };
    Typed { typmod, ..result }
}

/// A `numeric` constant in its own digits, where they fit. Anything else is left as it is.
pub fn narrow(constant: Typed) -> Typed {
    if let Type::Numeric(_) = constant.ty
        && let Some(Numeric::Finite(value)) = constant.as_constant().and_then(Numeric::from_scalar)
        && let ty @ Type::Numeric(Some(digits)) =
            numeric_type(value.exponent().map_or(0, |first| first + 1), value.scale.cast_signed())
    {
        let units = value.units.small();
        let value = ScalarValue::Decimal128(units, digits.precision, digits.scale.cast_signed());
        return Typed { typmod: constant.typmod, ..Typed::constant(value, ty) };
    }
    constant
}

/// Converts a number to exactly `to`.
pub(crate) fn stored_as(value: Typed, to: &Type) -> Typed {
    if value.ty == *to {
        return value;
    }
    if value.as_constant().is_none() && never_fails(&value.ty, to) {
        return Typed::new(lossless_cast(value.expr, to.storage()), to.clone());
    }
    let target = to.clone();
    if value.ty == Type::NUMERIC && value.as_constant().is_none() && to.oid() != value.ty.oid() {
        let convert = move |arrays: &[ArrayRef], _| convert_array(&arrays[0], &target);
        let kernel = Kernel::new(to.definition().name, to.clone(), convert);
        return kernel.with_shortcut(unbounded::units_of).call([value]);
    }
    map(to.definition().name, value, to.clone(), move |array| convert_array(array, &target))
}

/// Whether Arrow's cast gives PostgreSQL's result for every value.
fn never_fails(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Int2, Type::Int4)
        | (Type::Int2 | Type::Int4, Type::Int8)
        | (Type::Int2 | Type::Int4 | Type::Int8 | Type::Float4, Type::Float4 | Type::Float8) => {
            true
        }
        (_, Type::Numeric(Some(to))) => digits_of(from).is_some_and(|from| {
            from.scale <= to.scale && from.precision - from.scale <= to.precision - to.scale
        }),
        _ => false,
    }
}

/// Applies a function of one array. A constant is converted at once, unless that fails: it may
/// stand in a branch that is never taken.
pub(super) fn map(
    name: impl Into<String>,
    value: Typed,
    returns: Type,
    function: impl Fn(&dyn Array) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Typed {
    let fold = |constant: &ScalarValue| {
        ScalarValue::try_from_array(&function(&constant.to_array().ok()?).ok()?, 0).ok()
    };
    match value.as_constant().and_then(fold) {
        Some(constant) => Typed::constant(constant, returns),
        None => Kernel::new(name, returns, move |arrays, _| function(&arrays[0])).call([value]),
    }
}

/// Converts an array of numbers, whose Arrow type tells their SQL type.
fn convert_array(array: &dyn Array, to: &Type) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (_, Type::Int2) => to_integers::<Int16Type>(array, to),
        (_, Type::Int4) => to_integers::<Int32Type>(array, to),
        (_, Type::Int8) => to_integers::<Int64Type>(array, to),
        (DataType::Float64, Type::Float4) => {
            let narrow = |wide: f64| in_range(wide as f32, wide.is_infinite(), wide == 0.0);
            Ok(Arc::new(
                array.as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(narrow)?,
            ))
        }
        (DataType::Decimal128(_, scale), Type::Float8) => {
            let divisor = POWERS_OF_TEN[*scale as usize] as f64;
            let divide = |units: i128| match i64::try_from(units) {
                Ok(exact) if exact.unsigned_abs() < 1 << 53 && *scale <= 22 => {
                    exact as f64 / divisor
                }
                _ => match unbounded::read(units, *scale as u16) {
                    Numeric::Finite(value) => value.to_f64(),
                    _ => f64::INFINITY.copysign(units as f64),
                },
            };
            Ok(Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, Float64Type>(divide)))
        }
        (DataType::BinaryView, Type::Float8) => {
            to_primitives::<Float64Type>(array, to, &Numeric::to_f64)
        }
        (DataType::Decimal128(..) | DataType::BinaryView, Type::Float4) => {
            to_primitives::<Float32Type>(array, to, &|value| float::parse(&value.to_string()))
        }
        (_, Type::Float4 | Type::Float8) => Ok(arrow::compute::cast(array, &to.storage())?),
        (DataType::Decimal128(_, scale), Type::Numeric(Some(digits))) => {
            let rescaled = rescale(array.as_primitive(), (*scale).into(), (*digits).into())?;
            Ok(Arc::new(rescaled.with_data_type(to.storage())))
        }
        (_, Type::Numeric(Some(digits))) => to_primitives::<Decimal128Type>(array, to, &|value| {
            Modifier::from(*digits).units(value)
        }),
        (_, Type::Numeric(None)) => to_free_form(array, Ok),
        _ => Err(not_a_number(to)),
    }
}

fn to_integers<T>(array: &dyn Array, to: &Type) -> Result<ArrayRef>
where
    T: ArrowPrimitiveType<Native: TryFrom<i128> + TryFrom<i64>>,
{
    let fit = |value: i64| T::Native::try_from(value).map_err(|_| out_of_range(to));
    let integers: PrimitiveArray<T> = match array.data_type() {
        DataType::Decimal128(..) | DataType::BinaryView => {
            return to_primitives::<T>(array, to, &|value| value.to_integer(to));
        }
        DataType::Float32 | DataType::Float64 => {
            let floats = arrow::compute::cast(array, &DataType::Float64)?;
            floats.as_primitive::<Float64Type>().try_unary(|float| {
                let whole = float.round_ties_even();
                let fits = (i64::MIN as f64..-(i64::MIN as f64)).contains(&whole);
                if fits { fit(whole as i64) } else { Err(out_of_range(to)) }
            })?
        }
        _ => arrow::compute::cast(array, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .try_unary(fit)?,
    };
    Ok(Arc::new(integers))
}

fn rescale(
    array: &PrimitiveArray<Decimal128Type>,
    scale: i32,
    to: Modifier,
) -> Result<PrimitiveArray<Decimal128Type>> {
    let factor = POWERS_OF_TEN[scale.abs_diff(to.scale) as usize];
    let limit = POWERS_OF_TEN[to.precision as usize];
    array.try_unary(|units| {
        let units = if to.scale < scale {
            Some(div_rounded(units, factor))
        } else {
            units.checked_mul(factor)
        };
        units.filter(|units| (1 - limit..limit).contains(units)).ok_or_else(|| to.too_large())
    })
}

/// As [`numerics`], for floats too.
fn any_numerics(array: &dyn Array) -> Box<dyn Fn(usize) -> Numeric + Send + Sync + '_> {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        return Box::new(|row| Numeric::from_float(floats.value(row).into(), f32::DIGITS));
    }
    match array.as_primitive_opt::<Float64Type>() {
        Some(floats) => Box::new(|row| Numeric::from_f64(floats.value(row))),
        None => numerics(array),
    }
}

fn to_primitives<T: ArrowPrimitiveType>(
    array: &dyn Array,
    to: &Type,
    convert: &dyn Fn(&Numeric) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let read = any_numerics(array);
    let values = (0..array.len())
        .map(|row| if array.is_valid(row) { convert(&read(row)) } else { Ok(Default::default()) })
        .collect::<Result<Vec<_>>>()?;
    let converted = PrimitiveArray::<T>::new(values.into(), array.nulls().cloned());
    Ok(Arc::new(converted.with_data_type(to.storage())))
}

fn to_free_form(
    array: &dyn Array,
    adjust: impl Fn(Numeric) -> Result<Numeric>,
) -> Result<ArrayRef> {
    let read = any_numerics(array);
    let mut builder = NumericBuilder::with_capacity(array.len());
    for row in 0..array.len() {
        builder.push(array.is_valid(row).then(|| adjust(read(row))).transpose()?.as_ref());
    }
    Ok(builder.finish())
}
