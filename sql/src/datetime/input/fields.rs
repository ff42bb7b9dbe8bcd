//! Assigns the tokens of a date or time to its fields, by the rules of the manual's appendix B.

use super::tokens::{self, Token};
use super::{Cursor, Fault};
use crate::Context;
use crate::datetime::Zone;
use crate::datetime::calendar::{
    Civil, DAY, HOUR, JULIAN_1970, MINUTE, SECOND, split, time_of_day,
};
use crate::datetime::style::Order;

type Result<T = ()> = std::result::Result<T, Fault>;

/// The part that the text must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Date,
    Time,
}

pub(super) enum Reading {
    /// The timestamp that stands for the infinity.
    Infinite(i64),
    /// With no date it is today, and with no time midnight.
    Finite { days: i64, time: i64, zone: Option<Zone> },
}

/// A word that tells what the next token is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prefix {
    Julian,
    Time,
}

#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    /// Hours, minutes and microseconds.
    clock: Option<(i64, i64, i64)>,
    zone: Option<Zone>,
    /// `DST`, and whether it came after the zone. Only then does it add an hour.
    daylight: Option<bool>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    weekday: Option<()>,
    prefix: Option<Prefix>,
    /// Whether the year had two digits at most, and so needs a century.
    short_year: bool,
    /// Whether the year may be 0 or less: it was computed, not written.
    computed_year: bool,
    named_month: bool,
    /// Whether `day` counts from the start of the year.
    day_of_year: bool,
    order: Order,
}

pub(super) fn read(text: &str, wanted: Wanted, context: &Context) -> Result<Reading> {
    let text = text.to_ascii_lowercase();
    let tokens = tokens::split(&text)?;
    match tokens[..] {
        [Token::Word("infinity") | Token::SignedWord(1, "infinity")] => {
            return Ok(Reading::Infinite(i64::MAX));
        }
        [Token::SignedWord(_, "infinity")] => return Ok(Reading::Infinite(i64::MIN)),
        [Token::Word("epoch")] if wanted == Wanted::Date => {
            return Ok(Reading::Finite { days: 0, time: 0, zone: Some(Zone::UTC) });
        }
        _ => {}
    }
    // A time may be preceded by a date, which picks the offset of a named zone.
    let dated = match tokens[..] {
        [Token::Joined(_), Token::Clock(_), ..] | [Token::Joined(_), .., Token::Joined(_)] => true,
        [Token::Number(text), .., Token::Joined(_)] => text.contains('.'),
        _ => false,
    };
    let mut fields = Fields { order: context.style.date.order, ..Fields::default() };
    for (index, token) in tokens.into_iter().enumerate() {
        let date_may_follow = wanted == Wanted::Date || (index == 0 && dated);
        match (fields.prefix.take(), token) {
            (Some(Prefix::Julian), Token::Number(text) | Token::Joined(text)) => {
                fields.julian(text)?
            }
            (Some(Prefix::Time), Token::Number(text)) => fields.packed_time(text)?,
            (Some(Prefix::Time), Token::Joined(text)) => fields.packed_time_and_offset(text)?,
            (Some(Prefix::Time) | None, Token::Clock(text)) => {
                set(&mut fields.clock, tokens::clock(text, false)?)?;
            }
            (None, Token::Joined(text)) => fields.joined(text, date_may_follow)?,
            (None, Token::Number(text)) => fields.number(text, date_may_follow)?,
            (None, Token::Signed(sign, text)) => {
                set(&mut fields.zone, Zone::unnamed(tokens::signed_offset(sign, text)?))?;
            }
            (None, Token::Word(word)) => fields.word(word, wanted, context)?,
            _ => return Err(Fault::Syntax),
        }
    }
    fields.finish(wanted, context)
}

/// Fills a field that must not be given twice.
fn set<T>(field: &mut Option<T>, value: T) -> Result {
    if field.replace(value).is_some() { Err(Fault::Syntax) } else { Ok(()) }
}

fn integer(digits: &str) -> Result<i64> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse::<i32>().map(i64::from).map_err(|_| Fault::FieldRange)
}

impl Fields {
    fn given(&self) -> (bool, bool, bool) {
        (self.year.is_some(), self.month.is_some(), self.day.is_some())
    }

    fn has_date(&self) -> bool {
        self.given() == (true, true, true)
    }

    fn set_days(&mut self, days: i64) -> Result {
        let date = Civil::of(days);
        self.computed_year = true;
        set(&mut self.year, date.year)?;
        set(&mut self.month, date.month)?;
        set(&mut self.day, date.day)
    }

    fn set_time(&mut self, time: i64) -> Result {
        set(&mut self.clock, (time / HOUR, time % HOUR / MINUTE, time % MINUTE))
    }

    fn word(&mut self, word: &str, wanted: Wanted, context: &Context) -> Result {
        let now = || split(context.zone.local(context.started().transaction));
        match word {
            "at" | "on" => {}
            "t" => self.prefix = Some(Prefix::Time),
            "j" | "jd" | "julian" => self.prefix = Some(Prefix::Julian),
            "am" | "pm" => set(&mut self.afternoon, word == "pm")?,
            "ad" | "bc" => set(&mut self.before_christ, word == "bc")?,
            "dst" => set(&mut self.daylight, self.zone.is_some())?,
            "yesterday" => self.set_days(now().0 - 1)?,
            "today" => self.set_days(now().0)?,
            "tomorrow" => self.set_days(now().0 + 1)?,
            "now" => {
                self.set_days(now().0)?;
                self.set_time(now().1)?;
                set(
                    &mut self.zone,
                    Zone::unnamed(context.zone.offset_at(context.started().transaction)),
                )?;
            }
            "allballs" => {
                self.set_time(0)?;
                set(&mut self.zone, Zone::UTC)?;
            }
            _ if wanted == Wanted::Date && tokens::is_weekday(word) => set(&mut self.weekday, ())?,
            _ => match tokens::month(word).filter(|_| wanted == Wanted::Date) {
                Some(month) => self.month_name(month)?,
                None => set(&mut self.zone, Zone::lookup(word).map_err(|_| Fault::Syntax)?)?,
            },
        }
        Ok(())
    }

    fn month_name(&mut self, month: i64) -> Result {
        // In `8 January`, the number was first taken for the month.
        if !self.named_month && self.day.is_none() {
            self.day = self.month.take_if(|number| (1..=31).contains(number));
        }
        self.named_month = true;
        set(&mut self.month, month)
    }

    fn joined(&mut self, text: &str, date_may_follow: bool) -> Result {
        if date_may_follow && (self.month.is_none() || self.day.is_none()) {
            self.whole_date(text)
        } else if text.starts_with(|c: char| c.is_ascii_digit()) {
            self.packed_time_and_offset(text)
        } else {
            set(&mut self.zone, Zone::named(text).ok_or_else(|| Fault::UnknownZone(text.into()))?)
        }
    }

    /// `2024-06-01`, `01-jun-2024`, `2024.153`
    fn whole_date(&mut self, text: &str) -> Result {
        let parts =
            || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.starts_with(|c: char| c.is_ascii_alphabetic());
        for word in parts().filter(is_word) {
            self.named_month = true;
            set(&mut self.month, tokens::month(word).ok_or(Fault::Syntax)?)?;
        }
        parts().filter(|part| !is_word(part)).try_for_each(|digits| self.date_part(digits))?;
        let alone = self.clock.is_none()
            && self.weekday.is_none()
            && self.afternoon.or(self.before_christ).is_none();
        if self.has_date() && alone { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn number(&mut self, text: &str, date_may_follow: bool) -> Result {
        let undated = self.given() == (false, false, false);
        if !date_may_follow || self.has_date() {
            self.packed_time(text)
        } else if text.contains('.') {
            if undated { self.whole_date(text) } else { self.packed_time(text) }
        } else if text.len() >= 6 && (undated || self.clock.is_none()) {
            let (year, rest) = text.split_at(text.len() - 4);
            self.short_year = year.len() == 2;
            set(&mut self.year, integer(year)?)?;
            set(&mut self.month, integer(&rest[..2])?)?;
            set(&mut self.day, integer(&rest[2..])?)
        } else {
            self.date_part(text)
        }
    }

    /// Takes a number for the year, month or day, by what is known so far.
    fn date_part(&mut self, digits: &str) -> Result {
        let value = integer(digits)?;
        let long = digits.len() >= 3;
        let is_year = match self.given() {
            (true, false, false) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.month, self.day, self.day_of_year) = (Some(1), Some(value), true);
                return Ok(());
            }
            (false, false, false) => long || self.order == Order::Year,
            (false, true, false) => self.named_month && (long || self.order == Order::Year),
            (false, true, true) => true,
            (true, true, false) if self.named_month && long && self.short_year => {
                self.day = self.year.take();
                true
            }
            (true, false, true) | (true, true, true) => return Err(Fault::Syntax),
            _ => false,
        };
        if is_year {
            (self.year, self.short_year) = (Some(value), !long);
        } else if self.month.is_some()
            || (self.given() == (false, false, false) && self.order == Order::Day)
        {
            self.day = Some(value);
        } else {
            self.month = Some(value);
        }
        Ok(())
    }

    /// `0405`, `040506.789`
    fn packed_time(&mut self, text: &str) -> Result {
        let mut rest = Cursor(text);
        let (digits, fraction) = (rest.digits(), rest.fraction().map_or(0, tokens::micros));
        let packed = match digits.len() {
            4 if rest.is_empty() => integer(digits)? * 100,
            6 if rest.is_empty() => integer(digits)?,
            _ => return Err(Fault::Syntax),
        };
        set(
            &mut self.clock,
            (packed / 10_000, packed / 100 % 100, packed % 100 * SECOND + fraction),
        )
    }

    /// `040506-08`
    fn packed_time_and_offset(&mut self, text: &str) -> Result {
        let (time, offset) =
            text.split_once('-').filter(|_| self.clock.is_none()).ok_or(Fault::Syntax)?;
        set(&mut self.zone, Zone::unnamed(tokens::signed_offset(-1, offset)?))?;
        self.packed_time(time)
    }

    /// `2451187`, `2451187.5`, `2451187-08`
    fn julian(&mut self, text: &str) -> Result {
        let mut rest = Cursor(text);
        self.set_days(integer(rest.digits())? - JULIAN_1970)?;
        if let Some(fraction) = rest.fraction() {
            self.set_time((fraction * DAY as f64) as i64)?;
        }
        if rest.is_empty() {
            Ok(())
        } else {
            set(&mut self.zone, Zone::unnamed(tokens::offset(rest.0)?))
        }
    }

    fn days(&self) -> Result<Option<i64>> {
        let year = match self.year {
            Some(year) if self.computed_year => year,
            Some(year @ 1..) if self.before_christ == Some(true) => 1 - year,
            Some(year) if self.short_year && self.before_christ != Some(true) => {
                year + if year < 70 { 2000 } else { 1900 }
            }
            Some(0) => return Err(Fault::FieldRange),
            year => year.unwrap_or(0),
        };
        let date = Civil::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        if !self.day_of_year && !date.exists() {
            return Err(Fault::FieldRange);
        }
        Ok(self.has_date().then(|| date.days()))
    }

    fn time(&self) -> Result<Option<i64>> {
        let (hour, minute, micros) = self.clock.unwrap_or_default();
        let hour = match self.afternoon {
            Some(_) if hour > 12 => return Err(Fault::FieldRange),
            Some(afternoon) => hour % 12 + 12 * i64::from(afternoon),
            None => hour,
        };
        let time = time_of_day(hour, minute, micros).ok_or(Fault::FieldRange)?;
        Ok((self.clock.is_some() || self.afternoon.is_some()).then_some(time))
    }

    fn finish(self, wanted: Wanted, context: &Context) -> Result<Reading> {
        let (days, time) = match (self.days()?, self.time()?, wanted) {
            _ if self.prefix.is_some() => return Err(Fault::Syntax),
            (Some(days), time, Wanted::Date) => (days, time.unwrap_or(0)),
            (Some(days), Some(time), Wanted::Time) => (days, time),
            // A region's offset depends on the date, which is missing.
            (None, Some(time), Wanted::Time)
                if self.clock.is_some() && !self.zone.as_ref().is_some_and(Zone::needs_date) =>
            {
                (split(context.zone.local(context.started().transaction)).0, time)
            }
            _ => return Err(Fault::Syntax),
        };
        let Some(follows_zone) = self.daylight else {
            return Ok(Reading::Finite { days, time, zone: self.zone });
        };
        let standard = self.zone.as_ref().and_then(Zone::standard_offset).ok_or(Fault::Syntax)?;
        let zone = Zone::unnamed(standard + if follows_zone { 3600 } else { 0 });
        Ok(Reading::Finite { days, time, zone: Some(zone) })
    }
}
