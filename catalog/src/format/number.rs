//! Numbers as people and spreadsheets write them.

use std::borrow::Cow;

use lakegate_sql::number::Numeric;
use lakegate_sql::types::Type;
use serde::{Deserialize, Serialize};

/// What may set thousands apart.
pub(crate) const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}'];

/// The marks among a number's digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marks {
    /// Whether one and a half is `1,5`.
    pub decimal_comma: bool,
    /// Whether the other mark, a space or an apostrophe may set thousands apart.
    pub groups: bool,
}

impl Marks {
    pub(crate) fn decimal(self) -> char {
        if self.decimal_comma { ',' } else { '.' }
    }

    /// A number of JSON, which has one meaning, as it would be written with these marks.
    pub fn spell(self, json: &str) -> Cow<'_, str> {
        let text: Cow<'_, str> = match json.split_once(['e', 'E']) {
            Some((whole, power)) if !whole.contains('.') => match json.parse::<Numeric>() {
                Ok(number) if power.len() <= 4 => number.to_string().into(),
                _ => json.into(),
            },
            _ => json.into(),
        };
        if self.decimal_comma { text.replace('.', ",").into() } else { text }
    }

    /// `text` as a program would write it, unless its marks are out of place.
    pub(crate) fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        let is_plain = |byte: u8| {
            byte.is_ascii_alphanumeric()
                || matches!(byte, b'-' | b'+')
                || (byte == b'.' && !self.decimal_comma)
        };
        if text.bytes().all(is_plain) && !text.ends_with('-') {
            return Some(text.into());
        }
        // Accountants' ways to write a loss. With no fraction, `(1)` may be a footnote.
        let loss =
            || text.strip_prefix('(').map_or(text.strip_suffix('-'), |t| t.strip_suffix(')'));
        let negated = (text.strip_prefix(['-', '\u{2212}']))
            .or_else(|| loss().filter(|_| text.contains(self.decimal())));
        let unsigned = negated.unwrap_or(text);
        let (whole, fraction) =
            unsigned.split_at(unsigned.find(self.decimal()).unwrap_or(unsigned.len()));
        let mut groups = whole.split(GROUP_MARKS);
        let first = groups.next()?;
        let mut plain = format!("{}{first}", if negated.is_some() { "-" } else { "" });
        for group in groups {
            let may_lead = (1..=3).contains(&first.len()) && !first.starts_with('0');
            (self.groups && may_lead && group.len() == 3).then(|| plain.push_str(group))?;
        }
        Some((plain + &fraction.replacen(',', ".", 1)).into())
    }
}

/// The type of a plain number, unless it may be a code that would not survive as one: `007`,
/// `+4930123`, `12E3` or `1.`.
pub(crate) fn exact_type(plain: &str) -> Option<Type> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let unsigned = plain.strip_prefix('-').unwrap_or(plain);
    if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    if is_digits(unsigned) {
        return Some(if plain.parse::<i64>().is_ok() { Type::Int8 } else { Type::NUMERIC });
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let power = exponent.strip_prefix(['-', '+']);
    let is_number = match mantissa.split_once('.') {
        Some((whole, fraction)) => (whole.is_empty() || is_digits(whole)) && is_digits(fraction),
        // Programs write `1e-05`, with one digit and a sign.
        None => mantissa.len() == 1 && is_digits(mantissa) && power.is_some(),
    };
    let power = power.unwrap_or(exponent);
    (is_number && is_digits(power) && power.len() <= 3).then_some(Type::NUMERIC)
}

/// Whether a word such as `NaN` stands for a number, where it is among numbers.
pub(crate) fn is_non_finite(text: &str) -> bool {
    let word = text.strip_prefix('-').unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|known| known.eq_ignore_ascii_case(word))
}
