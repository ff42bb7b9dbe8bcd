//! Time zones as Java names them and as it applies them.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use lakegate_sql::{Error, Result};

use super::calendar::{SECONDS_PER_DAY, across_the_reform, gregorian_time};

/// 1900-01-01, before which `java.util.TimeZone` knows no history.
pub(super) const JAVA_HISTORY_START: i64 = -2_208_988_800;
/// The last year whose changes of the clocks are tabulated.
const LAST_YEAR: i32 = 2099;
const MICROS_PER_SECOND: i64 = 1_000_000;

/// Java's three-letter names.
#[rustfmt::skip]
const SHORT_NAMES: &[(&str, &str)] = &[
    ("ACT", "Australia/Darwin"), ("AET", "Australia/Sydney"), ("AGT", "America/Buenos_Aires"),
    ("ART", "Africa/Cairo"), ("AST", "America/Anchorage"), ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"), ("CAT", "Africa/Harare"), ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"), ("CTT", "Asia/Shanghai"), ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"), ("IET", "America/Indianapolis"), ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"), ("MIT", "Pacific/Apia"), ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"), ("PLT", "Asia/Karachi"), ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"), ("PST", "America/Los_Angeles"), ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// A zone's offsets, in seconds east of UTC.
pub(super) struct JavaZone {
    rules: Tz,
    /// The offset before [`JAVA_HISTORY_START`] under the legacy rules: today's standard time.
    before_history: Option<i64>,
}

impl JavaZone {
    /// Whether times in this zone need no conversion.
    pub(super) fn is_utc(name: &str) -> bool {
        matches!(name, "UTC" | "GMT" | "Etc/UTC" | "Z")
    }

    /// The legacy rules are those of `java.util`, and the others those of `java.time`.
    pub(super) fn named(name: &str, is_legacy: bool) -> Result<Self> {
        let standard_name = match SHORT_NAMES.iter().find(|(short, _)| *short == name) {
            Some((_, region)) => region,
            None if matches!(name, "" | "Z") => "UTC",
            None if name.contains(':') => name.trim_start_matches(char::is_alphabetic),
            None => name,
        };
        let rules = standard_name.parse().map_err(|_| unknown(name))?;
        let zone = Self { rules, before_history: None };
        let standard = zone.on_first_of(LAST_YEAR, 1).min(zone.on_first_of(LAST_YEAR, 7));
        Ok(Self { before_history: standard.filter(|_| is_legacy), ..zone })
    }

    /// The offset at the midnight that starts a month.
    pub(super) fn on_first_of(&self, year: i32, month: u32) -> Option<i64> {
        let midnight = NaiveDate::from_ymd_opt(year, month, 1)?.and_hms_opt(0, 0, 0)?;
        let offset = self.rules.offset_from_local_datetime(&midnight).earliest()?;
        Some(offset.fix().local_minus_utc().into())
    }

    /// The offset at so many seconds after 1970.
    pub(super) fn offset_at(&self, instant: i64) -> Option<i64> {
        if instant < JAVA_HISTORY_START && self.before_history.is_some() {
            return self.before_history;
        }
        let mut time = DateTime::from_timestamp(instant, 0)?.naive_utc();
        if time.year() > LAST_YEAR {
            // The clocks change by month and weekday, which repeat within 28 years.
            let mut earlier = (0..28).filter_map(|back| time.with_year(LAST_YEAR - back));
            time = earlier.find(|earlier| earlier.weekday() == time.weekday())?;
        }
        Some(self.rules.offset_from_utc_datetime(&time).fix().local_minus_utc().into())
    }
}

/// The zone of a Spark that wrote in the hybrid calendar. Of an early instant, it kept the date and
/// time of day in that zone, and stored the instant that those have under the legacy rules.
pub(super) struct SparkZone {
    legacy: JavaZone,
    modern: JavaZone,
}

impl SparkZone {
    /// The one that Spark names in a file's notes, unless that is UTC.
    pub(super) fn noted<'a>(note: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let name = note("org.apache.spark.timeZone").filter(|name| !JavaZone::is_utc(name))?;
        let rules = |is_legacy| JavaZone::named(name, is_legacy).ok();
        Some(Self { legacy: rules(true)?, modern: rules(false)? })
    }

    /// The instant that `stored` stands for, in ticks of which a day has `per_day`.
    pub(super) fn instant(&self, stored: i64, per_day: i64) -> Option<i64> {
        let per_second = per_day / SECONDS_PER_DAY;
        let offset = |zone: &JavaZone, at: i64| {
            Some(zone.offset_at(at.div_euclid(per_second))? * per_second)
        };
        if stored.div_euclid(per_second) >= JAVA_HISTORY_START {
            return Some(stored);
        }
        let local = gregorian_time(stored.checked_add(offset(&self.legacy, stored)?)?, per_day)?;
        let nearly = local.checked_sub(offset(&self.modern, local)?)?;
        local.checked_sub(offset(&self.modern, nearly)?)
    }
}

pub(super) fn unknown(name: &str) -> Error {
    Error::unsupported(format!("the writer's time zone \"{name}\""))
}

/// The clocks of a writer that stored what they showed as instants, as Hive does in Parquet and Avro.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Clock {
    pub(super) zone: Arc<str>,
    pub(super) is_legacy: bool,
    /// Whether it went from 4 to 15 October 1582.
    pub(super) is_hybrid: bool,
}

impl Clock {
    /// The one that Hive names in a file's notes.
    pub(super) fn noted<'a>(note: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let is_legacy = note("writer.zone.conversion.legacy") == Some("true");
        Some(Self { zone: note("writer.time.zone")?.into(), is_legacy, is_hybrid: is_legacy })
    }

    /// What it showed at these instants, which are in microseconds.
    pub(super) fn readings(&self, instants: &ArrayRef) -> Result<ArrayRef> {
        let zone = JavaZone::named(&self.zone, self.is_legacy)?;
        let reading = |instant: i64| {
            let offset = zone.offset_at(instant.div_euclid(MICROS_PER_SECOND))?;
            let shown = instant.checked_add(offset * MICROS_PER_SECOND)?;
            Some(if self.is_hybrid { across_the_reform(instant, shown) } else { shown })
        };
        let instants = instants.as_primitive::<TimestampMicrosecondType>();
        let readings = instants.try_unary::<_, TimestampMicrosecondType, _>(|instant| {
            let infinity = matches!(instant, i64::MIN | i64::MAX).then_some(instant);
            let shown = infinity.or_else(|| reading(instant));
            shown.ok_or_else(|| error!(DataException, "a timestamp is out of range"))
        })?;
        Ok(Arc::new(readings))
    }
}
