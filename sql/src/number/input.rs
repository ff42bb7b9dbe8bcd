//! Reads numbers from their text and binary forms.

use std::borrow::Cow;
use std::num::IntErrorKind;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use datafusion::common::ScalarValue;

use super::decimal::Decimal;
use super::float::{self, Float};
use super::modifier::Modifier;
use super::numeric::{MAX_SCALE, MAX_WHOLE_DIGITS, overflow};
use super::spelling::Spelling;
use super::{Numeric, not_a_number};
use crate::types::Type;
use crate::{Error, Result};

/// Reads a number's text form, into exactly `ty`'s storage.
pub fn parse(text: &str, ty: &Type) -> Result<ScalarValue> {
    Ok(match ty {
        Type::Int2 => integer::<i16>(text, ty)?.into(),
        Type::Int4 => integer::<i32>(text, ty)?.into(),
        Type::Int8 => integer::<i64>(text, ty)?.into(),
        Type::Float4 => float::parse::<f32>(text)?.into(),
        Type::Float8 => float::parse::<f64>(text)?.into(),
        _ => stored(&text.parse()?, ty)?,
    })
}

/// Reads a number's binary form, into exactly `ty`'s storage.
pub fn receive(bytes: &[u8], ty: &Type) -> Result<ScalarValue> {
    Ok(match ty {
        Type::Int2 => i16::from_be_bytes(exactly(bytes)?).into(),
        Type::Int4 => i32::from_be_bytes(exactly(bytes)?).into(),
        Type::Int8 => i64::from_be_bytes(exactly(bytes)?).into(),
        Type::Float4 => f32::from_be_bytes(exactly(bytes)?).canonical().into(),
        Type::Float8 => f64::from_be_bytes(exactly(bytes)?).canonical().into(),
        _ => stored(&receive_numeric(bytes)?, ty)?,
    })
}

fn stored(value: &Numeric, ty: &Type) -> Result<ScalarValue> {
    match ty {
        Type::Numeric(Some(digits)) => {
            let units = Modifier::from(*digits).units(value)?;
            Ok(ScalarValue::Decimal128(Some(units), digits.precision, digits.scale.cast_signed()))
        }
        Type::Numeric(None) => Ok(value.to_scalar()),
        _ => Err(not_a_number(ty)),
    }
}

fn check_length(bytes: &[u8], expected: usize) -> Result<()> {
    if bytes.len() < expected {
        bail!(ProtocolViolation, "insufficient data left in message");
    }
    if bytes.len() > expected {
        bail!(InvalidBinaryRepresentation, "incorrect binary data format");
    }
    Ok(())
}

fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    check_length(bytes, N)?;
    bytes.try_into().map_err(Error::internal)
}

fn receive_numeric(bytes: &[u8]) -> Result<Numeric> {
    let invalid =
        |part| error!(InvalidBinaryRepresentation, "invalid {part} in external \"numeric\" value");
    let words: Vec<u16> =
        bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    check_length(bytes, 8 + 2 * usize::from(words.first().copied().unwrap_or(0)))?;
    let (weight, scale, groups) = (i32::from(words[1].cast_signed()), words[3], &words[4..]);
    let negative = match words[2] {
        0 => false,
        0x4000 => true,
        0xc000 => return Ok(Numeric::NaN),
        0xd000 => return Ok(Numeric::Infinity),
        0xf000 => return Ok(Numeric::NegativeInfinity),
        _ => return Err(invalid("sign")),
    };
    if i32::from(scale) > MAX_SCALE {
        return Err(invalid("scale"));
    }
    if groups.iter().any(|group| *group > 9999) {
        return Err(invalid("digit"));
    }
    let spell = |group: &u16| [1000, 100, 10, 1].map(|place| b'0' + (group / place % 10) as u8);
    let digits: Vec<u8> = groups.iter().flat_map(spell).collect();
    Numeric::checked(Spelling::new(negative, &digits, 4 * (weight + 1), scale.into()).to_decimal())
}

pub(super) fn invalid_syntax(text: &str, ty: &Type) -> Error {
    error!(InvalidTextRepresentation, "invalid input syntax for type {ty}: \"{text}\"")
}

/// Strips what C calls space.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c'])
}

pub(super) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Splits off `0x`, `0o` or `0b`, and the underscore that may follow it.
fn split_radix(text: &str) -> (u32, &str) {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return (10, text),
    };
    (radix, text[2..].strip_prefix('_').unwrap_or(&text[2..]))
}

/// Digits, if there are only those, perhaps with single underscores between them.
fn plain_digits(text: &str, radix: u32) -> Option<Cow<'_, str>> {
    let all_digits = |part: &str| part.chars().all(|c| c.is_digit(radix));
    if all_digits(text) {
        return Some(text.into());
    }
    let grouped = text.split('_').all(|part| !part.is_empty() && all_digits(part));
    grouped.then(|| text.replace('_', "").into())
}

fn integer<T: TryFrom<i128>>(text: &str, ty: &Type) -> Result<T> {
    let too_large =
        || error!(NumericValueOutOfRange, "value \"{text}\" is out of range for type {ty}");
    let (negative, unsigned) = split_sign(trim(text));
    let (radix, digits) = split_radix(unsigned);
    let digits = plain_digits(digits, radix).ok_or_else(|| {
        // PostgreSQL gives up on too many digits before it sees what follows them.
        let leading = digits.chars().map_while(|digit| digit.to_digit(radix));
        let read = leading.fold(0u128, |sum, digit| {
            sum.saturating_mul(radix.into()).saturating_add(digit.into())
        });
        let limit = 1 << (8 * size_of::<T>() - 1);
        if read / u128::from(radix) > limit / u128::from(radix) {
            too_large()
        } else {
            invalid_syntax(text, ty)
        }
    })?;
    let magnitude = match u64::from_str_radix(&digits, radix) {
        Ok(magnitude) => i128::from(magnitude),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => return Err(too_large()),
        Err(_) => return Err(invalid_syntax(text, ty)),
    };
    T::try_from(if negative { -magnitude } else { magnitude }).map_err(|_| too_large())
}

impl FromStr for Numeric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let trimmed = trim(text);
        let (negative, unsigned) = split_sign(trimmed);
        if trimmed.eq_ignore_ascii_case("nan") {
            return Ok(Self::NaN);
        }
        if unsigned.eq_ignore_ascii_case("inf") || unsigned.eq_ignore_ascii_case("infinity") {
            return Ok(if negative { Self::NegativeInfinity } else { Self::Infinity });
        }
        let magnitude = match split_radix(unsigned) {
            (10, digits) => decimal(digits),
            (radix, digits) => non_decimal(digits, radix),
        };
        let magnitude = magnitude.ok_or_else(|| invalid_syntax(text, &Type::NUMERIC))??;
        Self::checked(if negative { -&magnitude } else { magnitude })
    }
}

/// `None` is bad syntax. Size is checked first, since reading digits takes quadratic time.
fn decimal(text: &str) -> Option<Result<Decimal>> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (whole, fraction) = (plain_digits(whole, 10)?, plain_digits(fraction, 10)?);
    let (downwards, exponent) = split_sign(exponent);
    let exponent = plain_digits(exponent, 10).filter(|digits| !digits.is_empty())?;
    let digits = [whole.as_bytes(), fraction.as_bytes()].concat();
    if digits.is_empty() {
        return None;
    }
    let Some(exponent) = exponent.parse::<i32>().ok().filter(|size| *size <= i32::MAX / 2) else {
        return Some(Err(overflow()));
    };
    let exponent = if downwards { -exponent } else { exponent };
    let scale = (fraction.len() as i32).saturating_sub(exponent).max(0);
    let point = (whole.len() as i32).saturating_add(exponent);
    let spelling = Spelling::new(false, &digits, point, scale.cast_unsigned());
    let fits = scale <= MAX_SCALE && spelling.point <= MAX_WHOLE_DIGITS;
    Some(if fits { Ok(spelling.to_decimal()) } else { Err(overflow()) })
}

fn non_decimal(text: &str, radix: u32) -> Option<Result<Decimal>> {
    let units = BigInt::parse_bytes(plain_digits(text, radix)?.as_bytes(), radix)?;
    let fits = units.bits() <= 4 * MAX_WHOLE_DIGITS as u64;
    Some(if fits { Ok(Decimal { units: units.into(), scale: 0 }) } else { Err(overflow()) })
}
