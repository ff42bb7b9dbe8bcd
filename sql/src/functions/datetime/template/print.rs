//! Prints a timestamp or an interval by a template.

use std::iter::repeat_n;

use super::syntax::{Field, Item, Pattern, Quantity, ROMAN_MONTHS, Template};
use crate::Result;
use crate::datetime::calendar::{
    Civil, HOUR, MINUTE, SECOND, WEEKDAYS, iso_weekday, signed_year, split, weekday,
};
use crate::datetime::{Span, Zone};

/// The length of "September" and of "Wednesday".
const NAME_WIDTH: usize = 9;

/// A value in its fields. Those of an interval may be negative.
pub(super) struct Moment<'a> {
    date: Civil,
    days: i64,
    time: i64,
    /// The zone and the instant of a `timestamptz`.
    zoned: Option<(&'a Zone, i64)>,
    is_interval: bool,
}

impl<'a> Moment<'a> {
    pub(super) fn of_timestamp(timestamp: i64, zone: Option<&'a Zone>) -> Self {
        let (days, time) = split(zone.map_or(timestamp, |zone| zone.local(timestamp)));
        Self {
            date: Civil::of(days),
            days,
            time,
            zoned: zone.map(|zone| (zone, timestamp)),
            is_interval: false,
        }
    }

    pub(super) fn of_span(span: Span) -> Self {
        let date =
            Civil::new((span.months / 12).into(), (span.months % 12).into(), span.days.into());
        Self { date, days: date.days(), time: span.micros, zoned: None, is_interval: true }
    }

    pub(super) fn print(&self, out: &mut String, template: &Template) -> Result<()> {
        for item in &template.items {
            match *item {
                Item::Field(field) => self.field(out, field)?,
                Item::Separator(c) | Item::Literal(c) => out.push(c),
                Item::Exact => {}
            }
        }
        Ok(())
    }

    fn field(&self, out: &mut String, field: Field) -> Result<()> {
        let offset = || self.zoned.map_or(0, |(zone, instant)| i64::from(zone.offset_at(instant)));
        let day_name = || WEEKDAYS[weekday(self.days) as usize];
        let dotted = |plain, dotted| if field.spelling.ends_with('.') { dotted } else { plain };
        match field.pattern {
            Pattern::Number(Quantity::Quarter) if self.date.month == 0 => {}
            Pattern::Number(quantity)
                if !self.is_interval
                    || !matches!(quantity, Quantity::Weekday | Quantity::IsoWeekday) =>
            {
                self.number(out, quantity, field);
            }
            Pattern::YearWithComma => {
                let year = self.shown_year(self.date.year);
                padded(out, year / 1000, 1);
                out.push(',');
                padded(out, year % 1000, 3 - usize::from(year % 1000 < 0));
                ordinal(out, year, field);
            }
            Pattern::Meridiem if self.time / HOUR % 24 >= 12 => {
                name(out, dotted("PM", "P.M."), 0, field)
            }
            Pattern::Meridiem => name(out, dotted("AM", "A.M."), 0, field),
            Pattern::RomanMonth => {
                let index = match (self.date.year, self.date.month) {
                    (0, 0) => return Ok(()),
                    (year, 0) => {
                        if year > 0 {
                            11
                        } else {
                            0
                        }
                    }
                    (_, month @ ..0) => 12 + month,
                    (_, month) => month - 1,
                };
                name(out, ROMAN_MONTHS[index as usize], 4, Field { translated: false, ..field });
            }
            Pattern::Number(_) => return Err(not_for_intervals()),
            _ if self.is_interval => return Err(not_for_intervals()),
            Pattern::Era if self.date.year <= 0 => name(out, dotted("BC", "B.C."), 0, field),
            Pattern::Era => name(out, dotted("AD", "A.D."), 0, field),
            Pattern::MonthName => name(out, self.date.month_name(), NAME_WIDTH, field),
            Pattern::MonthAbbreviation => name(out, &self.date.month_name()[..3], 0, field),
            Pattern::DayName => name(out, day_name(), NAME_WIDTH, field),
            Pattern::DayAbbreviation => name(out, &day_name()[..3], 0, field),
            Pattern::ZoneName => {
                if let Some((zone, instant)) = self.zoned {
                    // "ChST" keeps its small letter.
                    name(
                        out,
                        &zone.observance(instant).abbreviation,
                        0,
                        Field { spelling: "Tz", ..field },
                    );
                }
            }
            Pattern::OffsetMinutes => padded(out, offset().abs() / 60 % 60, 2),
            Pattern::Offset | Pattern::OffsetHours => {
                let whole = field.pattern == Pattern::Offset;
                out.push(if offset() < 0 { '-' } else { '+' });
                padded(out, offset().abs() / 3600, if whole && field.unpadded { 1 } else { 2 });
                if whole && offset() % 3600 != 0 {
                    out.push(':');
                    padded(out, offset().abs() / 60 % 60, 2);
                }
            }
        }
        Ok(())
    }

    fn shown_year(&self, year: i64) -> i64 {
        if self.is_interval { year } else { signed_year(year).abs() }
    }

    fn number(&self, out: &mut String, quantity: Quantity, field: Field) {
        let Self { date, days, time, .. } = *self;
        let last_digits = |year, digits| {
            self.shown_year(year) % if digits == 4 { i64::MAX } else { 10_i64.pow(digits) }
        };
        let day_of_year = || {
            if self.is_interval {
                (date.year * 12 + date.month) * 30 + date.day
            } else {
                date.day_of_year()
            }
        };
        let value = match quantity {
            Quantity::Century if self.is_interval => date.year / 100,
            Quantity::Century => signed_year((date.year + 99).div_euclid(100)),
            Quantity::Year(digits) => last_digits(date.year, digits),
            Quantity::IsoYear(digits) => last_digits(iso_year_and_day(date).0, digits),
            Quantity::Quarter => (date.month - 1) / 3 + 1,
            Quantity::Month => date.month,
            Quantity::WeekOfYear => (day_of_year() - 1) / 7 + 1,
            Quantity::IsoWeek => iso_year_and_day(date).1 / 7 + 1,
            Quantity::WeekOfMonth => (date.day - 1) / 7 + 1,
            Quantity::DayOfYear => day_of_year(),
            Quantity::IsoDayOfYear => iso_year_and_day(date).1 + 1,
            Quantity::Day => date.day,
            Quantity::Weekday => weekday(days) + 1,
            Quantity::IsoWeekday => iso_weekday(days),
            Quantity::Julian => julian_day(date),
            Quantity::Hour12 if time / HOUR % 12 == 0 => 12,
            Quantity::Hour12 => time / HOUR % 12,
            Quantity::Hour24 => time / HOUR,
            Quantity::Minute => time % HOUR / MINUTE,
            Quantity::Second => time % MINUTE / SECOND,
            Quantity::SecondOfDay => time / SECOND,
            Quantity::Fraction(digits) => time % SECOND / 10_i64.pow(6 - digits),
        };
        // In some fields a minus sign takes the place of a digit.
        let width = match quantity {
            Quantity::Fraction(_) => quantity.width() - usize::from(value < 0),
            _ if field.unpadded => 1,
            Quantity::Day
            | Quantity::DayOfYear
            | Quantity::IsoDayOfYear
            | Quantity::WeekOfYear
            | Quantity::IsoWeek => quantity.width() - usize::from(value < 0),
            Quantity::Year(_) | Quantity::IsoYear(_) => {
                let shown = self.shown_year(date.year);
                quantity.width() + usize::from(shown < 0) - usize::from(value < 0)
            }
            _ => quantity.width(),
        };
        padded(out, value, width);
        ordinal(out, value, field);
    }
}

/// An interval's fields need not be a date. Only this way of rounding gives PostgreSQL's numbers
/// for those that are negative.
fn julian_day(Civil { year, month, day }: Civil) -> i64 {
    // Years start in March, and are counted from 4801 BC.
    let (year, month) = if month > 2 { (year + 4800, month) } else { (year + 4799, month + 12) };
    let leap_days = year / 4 - year / 100 + year / 400;
    year * 365 + leap_days + (month + 1) * 7834 / 256 + day - 32_167
}

/// The ISO year, and the days since its start. It is at most one from the year in the fields,
/// however many days an interval has.
fn iso_year_and_day(date: Civil) -> (i64, i64) {
    let start = |year| {
        let fourth = julian_day(Civil::new(year, 1, 4));
        fourth - fourth.rem_euclid(7)
    };
    let day = julian_day(date);
    let year =
        date.year - i64::from(day < start(date.year)) + i64::from(day >= start(date.year + 1));
    (year, day - start(year))
}

fn not_for_intervals() -> crate::Error {
    error!(InvalidDatetimeFormat, "invalid format specification for an interval value")
        .with_hint("Intervals are not tied to specific calendar dates.")
}

fn padded(out: &mut String, value: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    out.extend((value < 0).then_some('-'));
    out.extend(repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn ordinal(out: &mut String, value: i64, field: Field) {
    let Some(capitals) = field.ordinal_in_capitals else { return };
    let suffix = match (value.abs() / 10 % 10, value.abs() % 10) {
        (1, _) | (_, 0 | 4..) => "TH",
        (_, 1) => "ST",
        (_, 2) => "ND",
        _ => "RD",
    };
    name(out, suffix, 0, Field { lower_case: !capitals, ..field });
}

/// A word in the pattern's letter case.
fn name(out: &mut String, word: &str, width: usize, field: Field) {
    let start = out.len();
    out.push_str(word);
    if field.lower_case {
        out[start..].make_ascii_lowercase();
    } else if !field.spelling.contains(|c: char| c.is_ascii_lowercase()) {
        out[start..].make_ascii_uppercase();
    }
    if !field.unpadded && !field.translated {
        out.extend(repeat_n(' ', width.saturating_sub(word.len())));
    }
}
