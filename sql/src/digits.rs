//! Writes decimal digits eight at a time, within a register.
//!
//! Formatting into a buffer and copying it out costs more than the digits do: the copy is a call,
//! and its wide loads wait for the narrow stores before them.

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Appends `value`, with zeros in front up to `width` digits, and at least one digit.
#[inline]
pub(crate) fn write(value: u64, width: usize, out: &mut Vec<u8>) {
    if value >= EIGHT_DIGITS || width > 8 {
        return write_long(value, width, out);
    }
    let digits = eight(value);
    let unused = (digits.trailing_zeros() as usize / 8).min(8 - width.max(1));
    let end = out.len() + 8 - unused;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * unused)).to_le_bytes());
    out.truncate(end);
}

fn write_long(value: u64, width: usize, out: &mut Vec<u8>) {
    write(value / EIGHT_DIGITS, width.saturating_sub(8), out);
    out.extend_from_slice(&ascii(value % EIGHT_DIGITS).to_le_bytes());
}

/// The characters of a number of up to eight digits, with the first in the lowest byte.
#[inline]
pub(crate) fn ascii(value: u64) -> u64 {
    eight(value) | ZEROS
}

/// Halves each lane twice more, dividing by multiplication.
#[inline]
fn eight(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let pairs = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((pairs - 10 * tens) << 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_those_of_the_standard_library() {
        let lanes = (0..10_000).map(|n| n * 10_000 + (9_999 - n));
        let edges = (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
        for value in lanes.chain(edges).chain([u64::MAX]) {
            for width in [0, 1, 4, 8, 9, 17, 30] {
                let mut out = vec![b'x'];
                write(value, width, &mut out);
                assert_eq!(out, format!("x{value:0width$}").as_bytes());
            }
        }
    }
}
