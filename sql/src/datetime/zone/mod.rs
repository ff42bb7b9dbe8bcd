//! Time zones: their names, and the mapping between instants and wall clocks.

mod abbreviations;
mod posix;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::calendar::{Civil, DAY, SECOND, checked_timestamp, is_finite};
use super::{IntervalStyle, input, output};
use crate::Result;
use posix::Posix;

/// A time zone, as the `TimeZone` setting or `AT TIME ZONE` names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    name: Cow<'static, str>,
    rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Rules {
    /// Seconds east of UTC, and the abbreviation.
    Fixed(i32, Cow<'static, str>),
    Region(TimeZone),
    /// What the zone's name, an abbreviation, has meant in a region.
    Abbreviated(TimeZone),
    Posix(Arc<Posix>),
}

/// What a zone's clocks are set to at some instant.
#[derive(Debug)]
pub struct Observance {
    /// Such as `CEST` or `+04`.
    pub abbreviation: String,
    /// Seconds east of UTC.
    pub offset: i32,
    /// Whether this is daylight saving time.
    pub is_daylight: bool,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::constant("UTC", 0);

    const fn constant(name: &'static str, offset: i32) -> Self {
        Self { name: Cow::Borrowed(name), rules: Rules::Fixed(offset, Cow::Borrowed(name)) }
    }

    /// Reads the `TimeZone` setting: a name, a POSIX rule, hours east, or `INTERVAL '+05:30'`.
    pub fn parse(text: &str) -> Result<Self> {
        let interval = || {
            let quoted = text.get(8..).filter(|_| text[..8].eq_ignore_ascii_case("interval"))?;
            let literal = quoted.trim_start().strip_prefix('\'')?.strip_suffix('\'')?;
            let span = input::interval(literal, input::ALL_FIELDS, IntervalStyle::Postgres).ok()?;
            (span.months == 0 && span.days == 0).then_some(span.micros as f64 / 1e6)
        };
        let seconds = text.trim().parse::<f64>().ok().map(|hours| hours * 3600.0).or_else(interval);
        let zone = match seconds {
            Some(seconds) => (seconds.abs() < 168.0 * 3600.0).then(|| Self::fixed(seconds as i32)),
            None => Self::named(text),
        };
        zone.ok_or_else(|| {
            error!(InvalidParameterValue, "invalid value for parameter \"TimeZone\": \"{text}\"")
        })
    }

    /// Reads the zone argument of a function, where abbreviations come before names.
    pub(crate) fn lookup(text: &str) -> Result<Self> {
        Self::abbreviated(text)
            .or_else(|| Self::named(text))
            .ok_or_else(|| error!(InvalidParameterValue, "time zone \"{text}\" not recognized"))
    }

    /// The zone whose calendar a function follows: an abbreviation stands for its whole region.
    pub(crate) fn for_calendar(text: &str) -> Result<Self> {
        let zone = Self::lookup(text)?;
        Ok(zone.whole_region().unwrap_or(zone))
    }

    fn whole_region(&self) -> Option<Self> {
        let Rules::Abbreviated(region) = &self.rules else { return None };
        let name = region.iana_name()?.to_owned();
        Some(Self { name: name.into(), rules: Rules::Region(region.clone()) })
    }

    /// A name from the IANA database, or a POSIX rule.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::region(name).or_else(|| Self::posix(name))
    }

    fn posix(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let rule = Posix::parse(&name)?;
        let rules = match rule.fixed() {
            Some((offset, abbreviation)) => Rules::Fixed(offset, abbreviation.to_owned().into()),
            None => Rules::Posix(Arc::new(rule)),
        };
        Some(Self { name: name.into(), rules })
    }

    fn region(name: &str) -> Option<Self> {
        let region = TimeZoneDatabase::bundled().get(name).ok()?;
        let name = region.iana_name()?.to_owned();
        let rules = if region.following(Timestamp::MIN).next().is_some() {
            Rules::Region(region)
        } else {
            let always = region.to_offset_info(Timestamp::UNIX_EPOCH);
            Rules::Fixed(always.offset().seconds(), always.abbreviation().to_owned().into())
        };
        Some(Self { name: name.into(), rules })
    }

    /// The zone that is always so many seconds east of UTC.
    fn fixed(offset: i32) -> Self {
        let iso = output::to_string(|out| output::offset(out, offset));
        let name = format!("<{iso}>{}{}", if offset > 0 { '-' } else { '+' }, &iso[1..]);
        Self { name: name.into(), rules: Rules::Fixed(offset, iso.into()) }
    }

    /// The same without a name, which costs no allocation.
    pub(crate) const fn unnamed(offset: i32) -> Self {
        Self::constant("", offset)
    }

    /// Every zone of the IANA database, for `pg_timezone_names`.
    pub fn regions() -> impl Iterator<Item = Self> {
        let database = TimeZoneDatabase::bundled();
        Vec::from_iter(database.available().filter_map(|name| Self::region(name.as_str())))
            .into_iter()
    }

    /// The offset, if the zone is known never to change it.
    pub(crate) fn fixed_offset(&self) -> Option<i32> {
        if let Rules::Fixed(offset, _) = self.rules { Some(offset) } else { None }
    }

    /// Whether a time of day alone is too little to tell the offset.
    pub(super) fn needs_date(&self) -> bool {
        self.fixed_offset().is_none() && Self::abbreviated(&self.name).is_none()
    }

    /// Seconds east of UTC at an instant.
    #[inline]
    pub(crate) fn offset_at(&self, instant: i64) -> i32 {
        match &self.rules {
            Rules::Fixed(offset, _) => *offset,
            Rules::Region(region) => region.to_offset(equivalent(instant)).seconds(),
            Rules::Abbreviated(region) => {
                abbreviations::offset_named(&self.name, region, equivalent(instant))
            }
            Rules::Posix(rule) => rule.at(instant).offset,
        }
    }

    /// The offset and its name at an instant, given in microseconds since 1970.
    pub fn observance(&self, instant: i64) -> Observance {
        let (abbreviation, is_daylight) = match &self.rules {
            Rules::Fixed(_, abbreviation) => (abbreviation.to_string(), false),
            Rules::Abbreviated(_) => (self.to_string(), false),
            Rules::Region(region) => {
                let clock = region.to_offset_info(equivalent(instant));
                (clock.abbreviation().to_owned(), clock.dst().is_dst())
            }
            Rules::Posix(rule) => (rule.at(instant).name.clone(), rule.is_daylight(instant)),
        };
        Observance { abbreviation, offset: self.offset_at(instant), is_daylight }
    }

    /// The offset that a wall-clock reading has. A reading that was skipped takes the offset from
    /// before the change, and one that was repeated the offset from after it.
    pub(crate) fn offset_of_local(&self, local: i64) -> i32 {
        if let Some(offset) = self.fixed_offset() {
            return offset;
        }
        if let Some(region) = self.whole_region() {
            let offset = i64::from(region.offset_of_local(local));
            return self.offset_at(local.saturating_sub(offset * SECOND));
        }
        let before = self.offset_at(local.saturating_sub(DAY));
        let after = self.offset_at(local.saturating_add(DAY));
        let holds = || self.offset_at(local.saturating_sub(i64::from(after) * SECOND)) == after;
        if before == after || holds() { after } else { before }
    }

    /// What the zone's clocks show at an instant. Infinities stay.
    #[inline]
    pub(crate) fn local(&self, instant: i64) -> i64 {
        if !is_finite(instant) {
            return instant;
        }
        instant.saturating_add(i64::from(self.offset_at(instant)) * SECOND)
    }

    /// The instant at which the zone's clocks show `local`. Infinities stay.
    #[inline]
    pub(crate) fn instant(&self, local: i64) -> Result<i64> {
        if is_finite(local) { self.instant_on(0, local) } else { Ok(local) }
    }

    /// The instant of a time on a day.
    #[inline]
    pub(crate) fn instant_on(&self, days: i64, time: i64) -> Result<i64> {
        let offset = self.offset_of_local(days.saturating_mul(DAY).saturating_add(time));
        checked_timestamp(days, time.saturating_sub(i64::from(offset) * SECOND))
    }
}

/// An instant within the library's range that has the same offsets: the calendar repeats every
/// 400 years, and no zone changed its clocks before 1700.
fn equivalent(instant: i64) -> Timestamp {
    const fn new_year(year: i64) -> i64 {
        Civil::new(year, 1, 1).days() * DAY
    }
    const FIRST: i64 = new_year(1700);
    const CYCLE: Range<i64> = new_year(2400)..new_year(2800);
    let instant = match instant.max(FIRST) {
        late if late >= CYCLE.end => CYCLE.start + (late - CYCLE.start) % (CYCLE.end - CYCLE.start),
        instant => instant,
    };
    Timestamp::from_second(instant.div_euclid(SECOND)).unwrap_or_default()
}

/// The name that `SHOW TimeZone` prints.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
