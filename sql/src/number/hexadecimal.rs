//! Reads C's hexadecimal floats, such as `0x1.8p3`.

use super::float::Float;
use super::input::split_sign;

/// Far beyond any float's exponent, yet safe to compute with.
const HUGE_EXPONENT: i64 = 1 << 40;

/// The nearest float to what follows the `0x`, which is infinite or zero if that is out of range.
pub(super) fn parse<F: Float>(text: &str) -> Option<F> {
    let (mantissa, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (downwards, exponent) = split_sign(exponent);
    if whole.len() + fraction.len() == 0 || exponent.is_empty() {
        return None;
    }
    let size = exponent.chars().try_fold(0, |size, digit| {
        Some((size * 10 + i64::from(digit.to_digit(10)?)).min(HUGE_EXPONENT))
    })?;
    let mut exponent = if downwards { -size } else { size } - 4 * fraction.len() as i64;
    let mut units = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if units >> 60 == 0 {
            units = units << 4 | digit;
        } else {
            // Digits that no float holds only break ties.
            units |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    Some(nearest(units, exponent))
}

/// Rounds `units × 2^exponent` once, with halves to even.
fn nearest<F: Float>(units: u64, exponent: i64) -> F {
    let surplus = i64::from(u64::BITS - units.leading_zeros()) - i64::from(F::MANTISSA_BITS);
    let dropped = surplus.max(i64::from(F::LEAST_EXPONENT) - exponent).clamp(0, 65);
    let (units, step) = (u128::from(units), 1_u128 << dropped);
    let (kept, twice_rest) = (units / step, units % step * 2);
    let rounded = kept + u128::from(twice_rest + kept % 2 > step);
    F::narrow(libm::ldexp(rounded as f64, (exponent + dropped).clamp(-9999, 9999) as i32))
}
