//! The text form of `real` and `double precision`, and the rules that their arithmetic shares.

use std::fmt::LowerExp;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::str::FromStr;

use super::hexadecimal;
use super::input::{invalid_syntax, split_sign, trim};
use super::spelling::Spelling;
use crate::types::Type;
use crate::{Error, Result};

/// `f32` or `f64`.
pub(crate) trait Float:
    ryu::Float
    + Into<f64>
    + FromStr
    + LowerExp
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const TYPE: Type;
    /// The decimal digits that always survive a round trip.
    const DIGITS: u32;
    const MANTISSA_BITS: u32;
    /// The power of two of the smallest positive value.
    const LEAST_EXPONENT: i32;

    /// The nearest value.
    fn narrow(value: f64) -> Self;

    /// Replaces any NaN with the positive one.
    fn canonical(self) -> Self {
        if self.into().is_nan() { Self::narrow(f64::NAN) } else { self }
    }
}

impl Float for f32 {
    const TYPE: Type = Type::Float4;
    const DIGITS: u32 = Self::DIGITS;
    const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS;
    const LEAST_EXPONENT: i32 = Self::MIN_EXP - Self::MANTISSA_DIGITS.cast_signed();

    fn narrow(value: f64) -> Self {
        value as Self
    }
}

impl Float for f64 {
    const TYPE: Type = Type::Float8;
    const DIGITS: u32 = Self::DIGITS;
    const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS;
    const LEAST_EXPONENT: i32 = Self::MIN_EXP - Self::MANTISSA_DIGITS.cast_signed();

    fn narrow(value: f64) -> Self {
        value
    }
}

pub(crate) fn overflow() -> Error {
    error!(NumericValueOutOfRange, "value out of range: overflow")
}

pub(crate) fn underflow() -> Error {
    error!(NumericValueOutOfRange, "value out of range: underflow")
}

pub(super) fn input_out_of_range(text: &str, ty: &Type) -> Error {
    error!(NumericValueOutOfRange, "\"{text}\" is out of range for type {ty}")
}

/// A result, unless it is infinite or zero without its operands giving cause.
pub(crate) fn in_range<F: Float>(result: F, may_be_infinite: bool, may_be_zero: bool) -> Result<F> {
    match result.into() {
        wide if wide.is_infinite() && !may_be_infinite => Err(overflow()),
        0.0 if !may_be_zero => Err(underflow()),
        _ => Ok(result.canonical()),
    }
}

pub(super) fn parse<F: Float>(text: &str) -> Result<F> {
    let trimmed = trim(text);
    let (negative, unsigned) = split_sign(trimmed);
    let (value, mantissa) = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        Some(hex) => {
            let value = hexadecimal::parse::<F>(hex).map(|v| if negative { -v } else { v });
            (value, hex.split(['p', 'P']).next())
        }
        None if is_tagged_nan(unsigned) => return Ok(F::narrow(f64::NAN)),
        None => (trimmed.parse().ok(), unsigned.split(['e', 'E']).next()),
    };
    let value: F = value.ok_or_else(|| invalid_syntax(text, &F::TYPE))?;
    let zero = mantissa.is_some_and(|digits| digits.bytes().all(|b| matches!(b, b'0' | b'.')));
    in_range(value, unsigned.starts_with(['i', 'I']), zero)
        .map_err(|_| input_out_of_range(trimmed, &F::TYPE))
}

/// C's `nan(...)`, whose letters and digits say nothing here.
fn is_tagged_nan(text: &str) -> bool {
    let tag = text.strip_suffix(')').and_then(|text| text.split_once('('));
    tag.is_some_and(|(name, tag)| {
        name.eq_ignore_ascii_case("nan")
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// A `double precision` in its shortest text form.
pub fn float_text(value: f64) -> String {
    let mut text = Vec::new();
    write(value, None, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Writes the shortest text that reads back exactly, or else `DIGITS + extra_digits` digits.
pub(super) fn write<F: Float>(value: F, extra_digits: Option<i8>, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        return out.extend(b"NaN");
    }
    if wide.is_sign_negative() {
        out.push(b'-');
    }
    if wide.is_infinite() {
        return out.extend(b"Infinity");
    }
    let precision = F::DIGITS.saturating_add_signed(extra_digits.unwrap_or(0).into()).max(1);
    let (units, exponent) = match extra_digits {
        Some(_) => rounded_digits(wide.abs(), precision),
        None => shortest_digits(F::narrow(wide.abs())),
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units).as_bytes();
    let first = digits.len() as i32 + exponent - 1;
    if (-4..precision.cast_signed()).contains(&first) {
        return Spelling::new(false, digits, first + 1, (-exponent).max(0) as u32).write_text(out);
    }
    Spelling::new(false, digits, 1, digits.len() as u32 - 1).write_text(out);
    out.extend(if first < 0 { b"e-" } else { b"e+" });
    if first.abs() < 10 {
        out.push(b'0');
    }
    out.extend(buffer.format(first.abs()).as_bytes());
}

/// A magnitude as `units × 10^exponent`, rounded to at most 17 digits.
pub(super) fn rounded_digits(value: f64, digits: u32) -> (u64, i32) {
    let shortest = read_digits(ryu::Buffer::new().format_finite(value));
    if digits <= f64::DIGITS && shortest.0 < 10u64.pow(digits) && value.is_normal() {
        return shortest;
    }
    read_digits(&format!("{value:.*e}", digits as usize - 1))
}

/// Unlike Ryū, PostgreSQL never prints a decimal that lies halfway between two floats.
fn shortest_digits<F: Float>(value: F) -> (u64, i32) {
    let halfway = |(units, exponent): (u64, i32)| {
        (0..24).contains(&exponent) && units != 0 && {
            let odd = u128::from(units >> units.trailing_zeros()) * 5u128.pow(exponent as u32);
            odd.ilog2() == F::MANTISSA_BITS
        }
    };
    let shortest = read_digits(ryu::Buffer::new().format_finite(value));
    if !halfway(shortest) {
        return shortest;
    }
    (shortest.0.ilog10() as usize + 1..17)
        .map(|decimals| format!("{value:.decimals$e}"))
        .filter(|text| text.parse().is_ok_and(|parsed: F| parsed == value))
        .map(|text| read_digits(&text))
        .find(|digits| !halfway(*digits))
        .unwrap_or(shortest)
}

/// Reads a magnitude that Rust or Ryū printed, dropping trailing zeros.
fn read_digits(text: &str) -> (u64, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let decimals = mantissa.find('.').map_or(0, |point| mantissa.len() - point - 1);
    let mut exponent = exponent.parse().unwrap_or(0) - decimals as i32;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let mut units = digits.fold(0, |units, digit| units * 10 + u64::from(digit - b'0'));
    if units == 0 {
        return (0, 0);
    }
    while units % 10 == 0 {
        (units, exponent) = (units / 10, exponent + 1);
    }
    (units, exponent)
}
