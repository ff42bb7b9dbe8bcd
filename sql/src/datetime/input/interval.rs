//! Reads intervals: in PostgreSQL's own form, SQL's, or that of ISO 8601.

use super::tokens::{self, Token};
use super::{Cursor, Fault};
use crate::datetime::calendar::{DAY, HOUR, MINUTE};
use crate::datetime::{IntervalField, IntervalStyle, Span, Unit};
use crate::types::Type;

type Result<T = ()> = std::result::Result<T, Fault>;

/// The qualifier of a plain `interval`.
pub(crate) const ALL_FIELDS: (IntervalField, IntervalField) =
    (IntervalField::Year, IntervalField::Second);

/// Reads an interval whose qualifier, such as `DAY TO HOUR`, gives the unit of bare numbers.
pub(crate) fn interval(
    text: &str,
    fields: (IntervalField, IntervalField),
    style: IntervalStyle,
) -> crate::Result<Span> {
    let lower = text.to_ascii_lowercase();
    let sum = match (text.strip_prefix('P'), tokens::split(&lower)) {
        (Some(rest), _) => iso_8601(Cursor(rest)),
        (None, Err(fault)) => Err(fault),
        (None, Ok(tokens)) => match tokens[..] {
            [Token::Word("infinity")] => return Ok(Span::INFINITY),
            [Token::SignedWord(sign, "infinity")] => return Ok(Span::infinite(sign > 0)),
            _ => quantities(&tokens, fields, style),
        },
    };
    let sum = sum.map_err(|fault| match fault {
        Fault::FieldRange => Fault::IntervalRange.report(text, &Type::Interval),
        other => other.report(text, &Type::Interval),
    })?;
    // The extremes of all three parts together read as an infinity.
    let months = i64::from(sum.years) * 12 + i64::from(sum.months);
    let months = months.try_into().map_err(|_| Span::out_of_range())?;
    Ok(Span { months, days: sum.days, micros: sum.micros })
}

#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
}

fn increase<T: Copy + Into<i128> + TryFrom<i128>>(part: &mut T, amount: i128) -> Result {
    *part = ((*part).into() + amount).try_into().map_err(|_| Fault::FieldRange)?;
    Ok(())
}

impl Sum {
    /// A fraction of a year becomes months; any other becomes days and time.
    fn add(&mut self, unit: Unit, whole: i64, fraction: f64) -> Result {
        let (whole, size) = (i128::from(whole), unit.size());
        let days = match unit {
            Unit::Quarter => return Err(Fault::Syntax),
            Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium => {
                increase(&mut self.years, whole * i128::from(size / 12))?;
                return increase(
                    &mut self.months,
                    (fraction * size as f64).round_ties_even() as i128,
                );
            }
            Unit::Month => {
                increase(&mut self.months, whole)?;
                fraction * 30.0
            }
            Unit::Week | Unit::Day => {
                increase(&mut self.days, whole * i128::from(size / DAY))?;
                fraction * (size / DAY) as f64
            }
            _ => {
                return increase(
                    &mut self.micros,
                    whole * i128::from(size) + nearest(fraction * size as f64),
                );
            }
        };
        increase(&mut self.days, days as i128)?;
        increase(&mut self.micros, nearest(days.fract() * DAY as f64))
    }

    fn negated(self) -> Option<Self> {
        Some(Self {
            years: self.years.checked_neg()?,
            months: self.months.checked_neg()?,
            days: self.days.checked_neg()?,
            micros: self.micros.checked_neg()?,
        })
    }
}

/// Rounds, with halves towards zero.
fn nearest(micros: f64) -> i128 {
    micros as i128 + micros.fract().round_ties_even() as i128
}

/// Reads from the right, where each number has just met its unit.
fn quantities(
    tokens: &[Token<'_>],
    fields: (IntervalField, IntervalField),
    style: IntervalStyle,
) -> Result<Sum> {
    let (tokens, ago) = match tokens {
        [
            ..,
            Token::Number(text) | Token::Signed(_, text) | Token::Joined(text),
            Token::Word("ago"),
        ] if !text.contains([':', '-']) => {
            return Err(Fault::Syntax);
        }
        [rest @ .., Token::Word("ago")] => (rest, true),
        _ => (tokens, false),
    };
    // In SQL, a lone leading minus covers every field.
    let all_negative = style == IntervalStyle::SqlStandard
        && matches!(tokens, [Token::Signed(-1, _), rest @ ..] if !rest.iter().any(|token| matches!(token, Token::Signed(..))));
    let mut unit = match fields.1 {
        IntervalField::Year => Unit::Year,
        IntervalField::Month => Unit::Month,
        IntervalField::Day => Unit::Day,
        IntervalField::Hour => Unit::Hour,
        IntervalField::Minute => Unit::Minute,
        IntervalField::Second => Unit::Second,
    };
    let (mut sum, mut used, mut unit_waits) = (Sum::default(), 0_u16, false);
    for token in tokens.iter().rev() {
        let (sign, text) = match *token {
            Token::Word(word) if !unit_waits => {
                (unit, unit_waits) = (Unit::parse(word).ok_or(Fault::Syntax)?, true);
                continue;
            }
            Token::Word(_) | Token::SignedWord(..) => return Err(Fault::Syntax),
            Token::Signed(sign, text) => (sign, text),
            Token::Number(text) | Token::Clock(text) | Token::Joined(text) => {
                (if all_negative { -1 } else { 1 }, text)
            }
        };
        let (smallest, largest) = if text.contains(':') {
            let minutes_first = fields == (IntervalField::Minute, IntervalField::Second);
            let (hours, minutes, micros) = tokens::clock(text, minutes_first)?;
            let time = i128::from(hours) * i128::from(HOUR) + i128::from(minutes * MINUTE + micros);
            // As in PostgreSQL, this replaces the time that a fraction of a day to its right gave.
            sum.micros = (i128::from(sign) * time).try_into().map_err(|_| Fault::FieldRange)?;
            (Unit::Microsecond, Unit::Hour)
        } else {
            let (whole, fraction) = quantity(sign, text, &mut unit)?;
            sum.add(unit, whole, fraction)?;
            (if unit == Unit::Second && fraction != 0.0 { Unit::Microsecond } else { unit }, unit)
        };
        let covered = (2 << largest as u16) - (1 << smallest as u16);
        if used & covered != 0 {
            return Err(Fault::Syntax);
        }
        (used, unit_waits) = (used | covered, false);
        if largest == Unit::Hour {
            unit = Unit::Day;
        }
    }
    if used == 0 || unit_waits {
        return Err(Fault::Syntax);
    }
    if ago { sum.negated().ok_or(Fault::FieldRange) } else { Ok(sum) }
}

/// A number's whole part and fraction. SQL's `years-months` changes the unit to months.
fn quantity(sign: i64, text: &str, unit: &mut Unit) -> Result<(i64, f64)> {
    let mut rest = Cursor(text);
    let digits = rest.digits();
    let whole =
        if digits.is_empty() { 0 } else { digits.parse::<u64>().map_err(|_| Fault::FieldRange)? };
    let mut whole = i128::from(whole);
    if rest.eat("-") {
        let months = rest.number().unwrap_or(0);
        if months >= 12 {
            return Err(Fault::FieldRange);
        }
        (whole, *unit) = (whole * 12 + i128::from(months), Unit::Month);
    }
    let fraction = rest.fraction().unwrap_or(0.0);
    let whole = (i128::from(sign) * whole).try_into().map_err(|_| Fault::FieldRange)?;
    if rest.is_empty() { Ok((whole, sign as f64 * fraction)) } else { Err(Fault::Syntax) }
}

/// Reads what follows the `P`.
fn iso_8601(rest: Cursor<'_>) -> Result<Sum> {
    const DATE: [(char, Unit); 4] =
        [('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)];
    const TIME: [(char, Unit); 3] = [('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)];
    if rest.is_empty() {
        return Err(Fault::Syntax);
    }
    let mut parts = rest.0.split('T');
    let mut sum = Sum::default();
    iso_8601_part(&mut sum, parts.next().unwrap_or_default(), &DATE, '-', 8)?;
    parts.try_for_each(|time| iso_8601_part(&mut sum, time, &TIME, ':', 6))?;
    Ok(sum)
}

/// The date or the time: `1Y2M`, or by position `0001-02-03`, or packed `00010203`.
fn iso_8601_part(
    sum: &mut Sum,
    text: &str,
    units: &[(char, Unit)],
    separator: char,
    packed_width: usize,
) -> Result {
    let mut rest = Cursor(text);
    let (mut position, mut labelled) = (0, false);
    while !rest.is_empty() {
        let start = rest.0;
        rest.eat("-");
        let width = rest.digits().len();
        rest.fraction();
        if rest.eat("e") || rest.eat("E") {
            rest.sign();
            rest.digits();
        }
        let value: f64 = start[..start.len() - rest.0.len()].parse().map_err(|_| Fault::Syntax)?;
        if value.abs() > 1e15 {
            return Err(Fault::FieldRange);
        }
        let (whole, fraction) = (value as i64, value.fract());
        let label = rest.take();
        if let Some((_, unit)) =
            units.iter().find(|(letter, _)| position == 0 && label == Some(*letter))
        {
            labelled = true;
            sum.add(*unit, whole, fraction)?;
        } else if labelled
            || position == 3
            || label.is_some_and(|c| c != separator || rest.is_empty())
        {
            return Err(Fault::Syntax);
        } else if position == 0 && label.is_none() && width == packed_width {
            sum.add(units[0].1, whole / 10_000, 0.0)?;
            sum.add(units[1].1, whole / 100 % 100, 0.0)?;
            sum.add(units[2].1, whole % 100, fraction)?;
        } else {
            sum.add(units[position].1, whole, fraction)?;
            position += 1;
        }
    }
    Ok(())
}
