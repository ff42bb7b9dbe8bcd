//! The time zone of a stripe's writer, in which its timestamps without a zone are counted.
//!
//! orc-rust would convert them, but it panics at the names that only Java has, knows no daylight
//! saving after 2099, and gives early times the local mean time that Java's writer never applied.

use lakegate_sql::Result;

use crate::scan::zone::{JavaZone, unknown};

/// A stripe counts its seconds from the start of this year in the writer's zone.
const EPOCH_YEAR: i32 = 2015;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A zone other than UTC.
pub(super) struct WriterZone {
    zone: JavaZone,
    /// The offset at the start of [`EPOCH_YEAR`], in seconds east of UTC.
    at_epoch: i64,
}

impl WriterZone {
    /// It has Java's legacy rules, by which Hive and Spark read the files of every writer.
    pub(super) fn named(name: &str) -> Result<Self> {
        let zone = JavaZone::named(name, true)?;
        Ok(Self { at_epoch: zone.on_first_of(EPOCH_YEAR, 1).ok_or_else(|| unknown(name))?, zone })
    }

    /// What the writer's clocks showed, given the nanoseconds that orc-rust decoded as if in UTC.
    pub(super) fn wall_clock(&self, nanos: i128) -> Option<i128> {
        let fraction = nanos.rem_euclid(NANOS_PER_SECOND);
        let decoded = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
        // Writers round the seconds of a time before 1970 up, if it has a millisecond or more.
        let rounding = |seconds: i64| i64::from(seconds < 0 && fraction >= 1_000_000);
        let written = (decoded + rounding(decoded)).checked_sub(self.at_epoch)?;
        let instant = written.checked_sub(rounding(written))?;
        let seconds = i128::from(instant) + i128::from(self.zone.offset_at(instant)?);
        Some(seconds * NANOS_PER_SECOND + fraction)
    }
}
