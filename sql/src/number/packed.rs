//! The free form of `numeric`: a byte string that sorts as its value does.
//!
//! Three bytes give the sign and the position of the point. Each further byte holds two digits,
//! plus one, and a zero byte ends them; for a negative number all of these are inverted. The last
//! two bytes are the display scale, and what precedes them is the comparison key.

use super::Numeric;
use super::spelling::Spelling;

const NEGATIVE_INFINITY: i32 = 0;
const ZERO: i32 = 0x80_0000;
const INFINITY: i32 = 0xff_fffe;
const NAN: i32 = 0xff_ffff;
/// Added to the position of the point, to keep it positive.
const BIAS: i32 = 0x40_0000;

const SCALE_BYTES: usize = 2;

pub(super) fn pack(value: &Numeric, out: &mut Vec<u8>) {
    let header = match value {
        Numeric::Finite(value) => return value.spell(|spelling| pack_finite(spelling, out)),
        Numeric::NegativeInfinity => NEGATIVE_INFINITY,
        Numeric::Infinity => INFINITY,
        Numeric::NaN => NAN,
    };
    out.extend(&header.to_be_bytes()[1..]);
    out.extend([0; 1 + SCALE_BYTES]);
}

/// Appends the free form of a short number such as `-12.50`, and says whether `text` is one. Files
/// hold millions of these, which need no arithmetic.
pub fn pack_plain(text: &str, out: &mut Vec<u8>) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (mut digits, mut count, mut point) = ([0; 40], 0, None);
    for &byte in unsigned {
        match byte {
            b'0'..=b'9' if count < digits.len() => (digits[count], count) = (byte, count + 1),
            b'.' if point.is_none() => point = Some(count),
            _ => return false,
        }
    }
    // `007`, `.5` and `1.` are left to the caller's own rules.
    let whole = point.unwrap_or(count);
    if whole == 0 || (whole > 1 && digits[0] == b'0') || point == Some(count) {
        return false;
    }
    let (negative, scale) = (unsigned.len() < text.len(), (count - whole) as u32);
    pack_finite(Spelling::new(negative, &digits[..count], whole as i32, scale), out);
    true
}

fn pack_finite(value: Spelling<'_>, out: &mut Vec<u8>) {
    let distance = if value.digits.is_empty() { 0 } else { BIAS + value.point };
    let (header, mask) = if value.negative { (ZERO - distance, !0) } else { (ZERO + distance, 0) };
    out.extend(&header.to_be_bytes()[1..]);
    out.extend(value.digits.chunks(2).map(|pair| {
        ((pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0') + 1) ^ mask
    }));
    out.push(mask);
    out.extend((value.scale as u16).to_be_bytes());
}

/// Lends the digits of a finite value, or gives the value that has none.
pub(super) fn spell<R>(bytes: &[u8], read: impl FnOnce(Spelling<'_>) -> R) -> Result<R, Numeric> {
    // The slot of a NULL may hold anything.
    let &[high, middle, low, ref pairs @ .., _, scale_high, scale_low] = bytes else {
        return Err(Numeric::NaN);
    };
    let header = match i32::from_be_bytes([0, high, middle, low]) {
        NEGATIVE_INFINITY => return Err(Numeric::NegativeInfinity),
        INFINITY => return Err(Numeric::Infinity),
        NAN => return Err(Numeric::NaN),
        finite => finite,
    };
    let (mut short, mut long) = ([[0; 2]; 20], Vec::new());
    let digits = short.get_mut(..pairs.len()).unwrap_or_else(|| {
        long.resize(pairs.len(), [0; 2]);
        &mut long
    });
    let mask = if header < ZERO { !0 } else { 0 };
    for (digits, byte) in digits.iter_mut().zip(pairs) {
        let pair = (byte ^ mask).wrapping_sub(1);
        *digits = [b'0' + pair / 10, b'0' + pair % 10];
    }
    let point = (header - ZERO).abs() - BIAS;
    let scale = u16::from_be_bytes([scale_high, scale_low]).into();
    Ok(read(Spelling::new(header < ZERO, digits.as_flattened(), point, scale)))
}

/// The part that equal values share.
pub(super) fn key(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().saturating_sub(SCALE_BYTES)]
}

/// The inverse of [`key`], with the least scale.
pub(super) fn of_key(key: &[u8]) -> Numeric {
    let shortest =
        |it: Spelling<'_>| Spelling { scale: it.least_scale() as u32, ..it }.to_decimal();
    spell(&[key, &[0; SCALE_BYTES]].concat(), shortest).map_or_else(|it| it, Numeric::Finite)
}
