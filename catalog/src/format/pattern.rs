//! Java's patterns for dates and times, such as `dd/MM/yyyy HH:mm`.

use chrono::{Datelike, Month, NaiveDate, TimeDelta, Utc, Weekday};
use itertools::Itertools;
use lakegate_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use super::java::{fraction_micros, offset_seconds, take_digits};

/// A pattern that is known to hold only what we follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pattern {
    parts: Vec<Part>,
    /// Joda-Time, unlike `java.time`, takes `3` for `HH`, and `69` for 1969.
    is_joda: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Part {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// Hive's `millis`: milliseconds since 1970.
    Millis,
}

/// A date and time on some clock, and how many seconds that clock is ahead of UTC.
pub(super) type Reading = (chrono::NaiveDateTime, i64);

impl Pattern {
    /// A pattern of `java.time`, or of Joda-Time as Hive has it.
    pub fn new(pattern: &str, is_joda: bool) -> Result<Self> {
        if is_joda && pattern.eq_ignore_ascii_case("millis") {
            return Ok(Self { parts: vec![Part::Millis], is_joda });
        }
        let (mut parts, mut is_quoted) = (Vec::new(), false);
        for (count, letter) in pattern.chars().dedup_with_count() {
            match letter {
                '\'' => {
                    parts.extend(vec![Part::Literal(letter); count / 2]);
                    is_quoted ^= count % 2 == 1;
                }
                _ if is_quoted || !(letter.is_ascii_alphabetic() || "[]".contains(letter)) => {
                    parts.extend(vec![Part::Literal(letter); count]);
                }
                'Y' if is_joda => parts.push(Part::Field('y', count)),
                _ if "yMdHhmsSaE".contains(letter)
                    || (letter == 'Z' && !(is_joda && count > 2))
                    || ("Xx".contains(letter) && !is_joda) =>
                {
                    parts.push(Part::Field(letter, count));
                }
                _ => {
                    return Err(Error::unsupported(format!("{letter} in the pattern {pattern}")));
                }
            }
        }
        Ok(Self { parts, is_joda })
    }

    /// What the pattern leaves out is as at the start of 1970.
    pub(super) fn read(&self, mut text: &str) -> Option<Reading> {
        let (mut year, mut month, mut day) = (1970, 1, 1);
        let (mut hour, mut minute, mut second, mut micros, mut offset) = (0, 0, 0, 0, 0);
        let mut is_afternoon = false;
        for (position, part) in self.parts.iter().enumerate() {
            let (letter, count) = match *part {
                Part::Field(letter, count) => (letter, count),
                Part::Literal(mark) => {
                    text = text.strip_prefix(|next: char| next.eq_ignore_ascii_case(&mark))?;
                    continue;
                }
                Part::Millis => {
                    let millis = text.split('.').next()?.parse().ok()?;
                    return Some((chrono::DateTime::from_timestamp_millis(millis)?.naive_utc(), 0));
                }
            };
            let least = if self.is_joda { 1 } else { count };
            let is_packed = matches!(self.parts.get(position + 1), Some(Part::Field(..)));
            let mut number = |most| take_digits(&mut text, least..=most);
            match (letter, count) {
                ('y', 2) => year = self.full_year(number(2)?),
                ('y', _) => year = number(if is_packed { count.max(4) } else { 6 })? as i32,
                ('M', ..=2) => month = number(2)?,
                ('M', _) => month = word(&mut text).parse::<Month>().ok()?.number_from_month(),
                ('d', _) => day = number(2)?,
                ('H', _) => hour = number(2)?,
                ('h', _) => hour = number(2).filter(|hour| (1..=12).contains(hour))? % 12,
                ('m', _) => minute = number(2)?,
                ('s', _) => second = number(2)?,
                ('S', _) => micros = fraction_micros(&mut text, 1..=count)?,
                ('E', _) => _ = word(&mut text).parse::<Weekday>().ok()?,
                ('a', _) => {
                    let half = word(&mut text).to_ascii_lowercase();
                    is_afternoon = ["am", "pm"].iter().position(|name| *name == half)? == 1;
                }
                _ => offset = offset_seconds(&mut text)?,
            }
        }
        let hour = if is_afternoon { hour % 12 + 12 } else { hour };
        let time = NaiveDate::from_ymd_opt(year, month, day)?.and_hms_opt(hour, minute, second)?;
        text.is_empty()
            .then_some((time.checked_add_signed(TimeDelta::microseconds(micros))?, offset))
    }

    fn full_year(&self, two_digits: u32) -> i32 {
        let earliest = if self.is_joda { Utc::now().year() - 80 } else { 2000 };
        earliest + (two_digits as i32 - earliest).rem_euclid(100)
    }
}

fn word<'a>(text: &mut &'a str) -> &'a str {
    let (word, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    *text = rest;
    word
}
