//! Integers, floats and `numeric`.
//!
//! A `numeric` whose scale is the same in every row is a Decimal128, and its arithmetic is
//! vectorised. Any other is in the free form, which is computed row by row as a [`Numeric`].

mod cast;
mod decimal;
pub(crate) mod domain;
mod exact;
pub(crate) mod float;
mod hexadecimal;
mod input;
mod key;
mod modifier;
mod numeric;
mod output;
mod packed;
mod powers;
pub(crate) mod scale;
mod spelling;
#[cfg(test)]
mod tests;
pub(crate) mod unbounded;
pub(crate) mod units;

pub(crate) use cast::stored_as;
pub use cast::{cast, narrow};
pub use decimal::Decimal;
pub use exact::{from_fixed_point, to_fixed_point};
pub use float::float_text;
pub use input::{parse, receive};
pub use key::{key, of_key};
pub use modifier::typmod;
pub(crate) use modifier::within_precision;
pub(crate) use numeric::{MAX_SCALE, MAX_WHOLE_DIGITS, NumericBuilder, overflow};
pub use numeric::{Numeric, numerics};
pub use output::encoder;
pub use packed::pack_plain;

use crate::Error;
use crate::types::{Digits, Type};

/// The digits that hold every value of an integer or fixed-point type.
pub fn digits_of(ty: &Type) -> Option<Digits> {
    match ty {
        Type::Int2 => Some(Digits { precision: 5, scale: 0 }),
        Type::Int4 => Some(Digits { precision: 10, scale: 0 }),
        Type::Int8 => Some(Digits { precision: 19, scale: 0 }),
        Type::Numeric(digits) => *digits,
        _ => None,
    }
}

/// The storage for so many digits before and after the point.
pub(crate) fn numeric_type(whole: i32, scale: i32) -> Type {
    match u8::try_from((whole.max(0) + scale).max(1)) {
        Ok(precision @ ..=Digits::MAX) => Type::decimal(precision, scale as u8),
        _ => Type::NUMERIC,
    }
}

pub(crate) fn division_by_zero() -> Error {
    error!(DivisionByZero, "division by zero")
}

/// The error for a result that an integer type cannot hold.
pub(crate) fn out_of_range(ty: &Type) -> Error {
    error!(NumericValueOutOfRange, "{ty} out of range")
}

/// The error for a fixed-point result that outgrew a Decimal128.
pub(crate) fn too_many_digits() -> Error {
    error!(NumericValueOutOfRange, "numeric result has more than {} digits", Digits::MAX)
        .with_hint("Cast an operand to a wider type, such as numeric(100, 10).")
}

fn not_a_number(ty: &Type) -> Error {
    Error::internal(format_args!("{ty} is not a number type"))
}
