//! Writes numbers in their text and binary forms.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
};

use super::decimal::Decimal;
use super::spelling::Spelling;
use super::units::POWERS_OF_TEN;
use super::{Numeric, float, not_a_number, packed};
use crate::types::Type;
use crate::values::{Encoder, Format};
use crate::{Context, Result, digits};

/// The encoder for an array of numbers.
pub fn encoder<'a>(
    array: &'a dyn Array,
    ty: &'a Type,
    format: Format,
    context: &'a Context,
) -> Result<Encoder<'a>> {
    use Format::{Binary, Text};
    let extra = context.style.reduced_float_digits;
    Ok(match (ty, format) {
        (Type::Int2, Text) => each::<Int16Type>(array, write_integer),
        (Type::Int4, Text) => each::<Int32Type>(array, write_integer),
        (Type::Int8, Text) => each::<Int64Type>(array, write_integer),
        (Type::Float4, Text) => each::<Float32Type>(array, move |v, o| float::write(v, extra, o)),
        (Type::Float8, Text) => each::<Float64Type>(array, move |v, o| float::write(v, extra, o)),
        (Type::Int2, Binary) => each::<Int16Type>(array, |v, out| out.extend(v.to_be_bytes())),
        (Type::Int4, Binary) => each::<Int32Type>(array, |v, out| out.extend(v.to_be_bytes())),
        (Type::Int8, Binary) => each::<Int64Type>(array, |v, out| out.extend(v.to_be_bytes())),
        (Type::Float4, Binary) => each::<Float32Type>(array, |v, out| out.extend(v.to_be_bytes())),
        (Type::Float8, Binary) => each::<Float64Type>(array, |v, out| out.extend(v.to_be_bytes())),
        (Type::Numeric(Some(digits)), Text) => {
            each::<Decimal128Type>(array, |units, out| write_fixed(units, digits.scale, out))
        }
        (Type::Numeric(Some(digits)), Binary) => each::<Decimal128Type>(array, |units, out| {
            Decimal::new(units, digits.scale.into()).spell(|value| value.write_binary(out));
        }),
        (Type::Numeric(None), _) => {
            let array = array.as_binary_view();
            Box::new(move |row, out| {
                packed::spell(array.value(row), |value| write_finite(value, format, out))
                    .unwrap_or_else(|special| write_special(&special, format, out));
                Ok(())
            })
        }
        _ => return Err(not_a_number(ty)),
    })
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'a,
) -> Encoder<'a> {
    let values: &[T::Native] = array.as_primitive::<T>().values();
    Box::new(move |row, out| {
        write(values[row], out);
        Ok(())
    })
}

fn write_integer(value: impl Into<i64>, out: &mut Vec<u8>) {
    let value = value.into();
    if value < 0 {
        out.push(b'-');
    }
    digits::write(value.unsigned_abs(), 1, out);
}

/// `units / 10^scale`
fn write_fixed(units: i128, scale: u8, out: &mut Vec<u8>) {
    let unit = u64::try_from(POWERS_OF_TEN[usize::from(scale)]);
    let (Ok(magnitude), Ok(unit)) = (u64::try_from(units.unsigned_abs()), unit) else {
        return Decimal::new(units, scale.into()).spell(|value| value.write_text(out));
    };
    if units < 0 {
        out.push(b'-');
    }
    digits::write(magnitude / unit, 1, out);
    if scale > 0 {
        out.push(b'.');
        digits::write(magnitude % unit, scale.into(), out);
    }
}

fn write_finite(value: Spelling<'_>, format: Format, out: &mut Vec<u8>) {
    match format {
        Format::Text => value.write_text(out),
        Format::Binary => value.write_binary(out),
    }
}

fn write_special(value: &Numeric, format: Format, out: &mut Vec<u8>) {
    match (format, value) {
        (Format::Text, _) => out.extend(value.to_string().as_bytes()),
        // PostgreSQL sends the infinities with a scale of 32.
        (_, Numeric::Infinity) => out.extend([0, 0, 0, 0, 0xd0, 0, 0, 32]),
        (_, Numeric::NegativeInfinity) => out.extend([0, 0, 0, 0, 0xf0, 0, 0, 32]),
        _ => out.extend([0, 0, 0, 0, 0xc0, 0, 0, 0]),
    }
}
