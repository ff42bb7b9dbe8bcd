//! The time zone of a stripe's writer, in which its timestamps without a zone are counted.
//!
//! orc-rust would convert them, but it panics at the names that only Java has, knows no daylight
//! saving after 2099, and gives early times the local mean time that Java's writer never applied.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use lakegate_sql::{Error, Result};

/// A stripe counts its seconds from the start of this year in the writer's zone.
const EPOCH_YEAR: i32 = 2015;
/// 1900-01-01, before which `java.util.TimeZone` knows no history.
const JAVA_HISTORY_START: i64 = -2_208_988_800;
/// The last year whose changes of the clocks are tabulated.
const LAST_YEAR: i32 = 2099;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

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

/// A zone other than UTC. Offsets are in seconds east of UTC.
pub(super) struct WriterZone {
    rules: Tz,
    /// The offset at the start of [`EPOCH_YEAR`].
    at_epoch: i64,
    /// The offset before [`JAVA_HISTORY_START`], if Java's rules apply: today's standard time.
    before_history: Option<i64>,
}

impl WriterZone {
    /// Whether a stripe that names this zone needs no conversion.
    pub(super) fn is_utc(name: &str) -> bool {
        matches!(name, "UTC" | "GMT" | "Etc/UTC")
    }

    pub(super) fn named(name: &str, is_from_java: bool) -> Result<Self> {
        let unknown = || Error::unsupported(format!("the writer's time zone \"{name}\""));
        let standard_name = match SHORT_NAMES.iter().find(|(short, _)| *short == name) {
            Some((_, region)) => region,
            None if matches!(name, "" | "Z") => "UTC",
            None if name.contains(':') => name.trim_start_matches(char::is_alphabetic),
            None => name,
        };
        let rules: Tz = standard_name.parse().map_err(|_| unknown())?;
        let on_first_of = |year, month| {
            let midnight = NaiveDate::from_ymd_opt(year, month, 1)?.and_hms_opt(0, 0, 0)?;
            let offset = rules.offset_from_local_datetime(&midnight).earliest()?;
            Some(i64::from(offset.fix().local_minus_utc()))
        };
        let standard = on_first_of(LAST_YEAR, 1).min(on_first_of(LAST_YEAR, 7));
        let at_epoch = on_first_of(EPOCH_YEAR, 1).ok_or_else(unknown)?;
        Ok(Self { rules, at_epoch, before_history: standard.filter(|_| is_from_java) })
    }

    /// What the writer's clocks showed, given the nanoseconds that orc-rust decoded as if in UTC.
    pub(super) fn wall_clock(&self, nanos: i128) -> Option<i128> {
        let fraction = nanos.rem_euclid(NANOS_PER_SECOND);
        let decoded = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
        // Writers round the seconds of a time before 1970 up, if it has a millisecond or more.
        let rounding = |seconds: i64| i64::from(seconds < 0 && fraction >= 1_000_000);
        let written = (decoded + rounding(decoded)).checked_sub(self.at_epoch)?;
        let instant = written.checked_sub(rounding(written))?;
        let seconds = i128::from(instant) + i128::from(self.offset_at(instant)?);
        Some(seconds * NANOS_PER_SECOND + fraction)
    }

    fn offset_at(&self, instant: i64) -> Option<i64> {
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
