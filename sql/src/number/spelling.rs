//! A finite number as a string of digits: the common step of its text, binary and stored forms.

use super::decimal::Decimal;
use super::units::Units;

/// `±0.digits × 10^point`, shown with `scale` digits after the point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spelling<'a> {
    pub(super) negative: bool,
    /// In ASCII, without leading or trailing zeros. Zero has none.
    pub(super) digits: &'a [u8],
    pub(super) point: i32,
    pub(super) scale: u32,
}

impl<'a> Spelling<'a> {
    pub(super) fn new(negative: bool, digits: &'a [u8], point: i32, scale: u32) -> Self {
        let significant = |digit: &u8| *digit != b'0';
        match digits.iter().position(significant).zip(digits.iter().rposition(significant)) {
            Some((first, last)) => {
                Self { negative, digits: &digits[first..=last], point: point - first as i32, scale }
            }
            None => Self { negative: false, digits: &[], point: 0, scale },
        }
    }

    /// The fewest digits after the point that show the whole value.
    pub(super) fn least_scale(self) -> i32 {
        (self.digits.len() as i32 - self.point).max(0)
    }

    /// The value. Digits beyond the scale are cut off.
    pub(super) fn to_decimal(self) -> Decimal {
        let length = (self.point + self.scale.cast_signed()).max(0) as usize;
        let digits = &self.digits[..length.min(self.digits.len())];
        let units = Units::from_digits(digits).shifted((length - digits.len()) as u32);
        Decimal { units: if self.negative { -&units } else { units }, scale: self.scale }
    }

    /// The base-10,000 digit that counts `10000^weight`.
    pub(super) fn group(self, weight: i32) -> u16 {
        let end = self.point - 4 * weight;
        (end - 4..end).fold(0, |group, index| group * 10 + u16::from(self.digit(index) - b'0'))
    }

    fn digit(self, index: i32) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).map_or(b'0', |d| *d)
    }

    pub(super) fn write_text(self, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        out.extend((self.point.min(1) - 1..self.point).map(|index| self.digit(index)));
        if self.scale > 0 {
            out.push(b'.');
            let fraction = self.point..self.point + self.scale.cast_signed();
            out.extend(fraction.map(|index| self.digit(index)));
        }
    }

    /// The weights of the first and last base-10,000 digits. Zero has an empty range.
    pub(crate) fn group_weights(self) -> (i32, i32) {
        match self.digits.len() as i32 {
            0 => (0, 1),
            length => ((self.point - 1).div_euclid(4), (self.point - length).div_euclid(4)),
        }
    }

    /// Writes what `numeric_send` does.
    pub(super) fn write_binary(self, out: &mut Vec<u8>) {
        let (first, last) = self.group_weights();
        let sign = if self.negative { 0x4000 } else { 0 };
        let header = [(first - last + 1) as u16, first as u16, sign, self.scale as u16];
        let groups = (last..=first).rev().map(|weight| self.group(weight));
        header.into_iter().chain(groups).for_each(|word| out.extend(word.to_be_bytes()));
    }
}
