//! Intervals and their arithmetic.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::IntervalMonthDayNano;
use serde::{Deserialize, Serialize};

use super::Zone;
use super::calendar::{self, Civil, DAY, HOUR, MINUTE, checked_timestamp, is_finite, split};
use crate::number::division_by_zero;
use crate::registry::native::Native;
use crate::types::Type;
use crate::{Error, Result};

/// A field that SQL's interval qualifiers name, as in `INTERVAL '3' DAY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "SQL's own words")]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// An `interval`. Also the marker of its type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Span {
    pub(crate) const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub(crate) const NEG_INFINITY: Self =
        Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    pub(crate) fn of_micros(micros: i64) -> Self {
        Self { micros, ..Self::default() }
    }

    /// A finite interval, if each part fits.
    pub(crate) fn checked(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) if (Self { months, days, micros }).is_finite() => {
                Ok(Self { months, days, micros })
            }
            _ => Err(Self::out_of_range()),
        }
    }

    pub(crate) fn out_of_range() -> Error {
        error!(DatetimeFieldOverflow, "interval out of range")
    }

    pub(crate) fn infinite(positive: bool) -> Self {
        if positive { Self::INFINITY } else { Self::NEG_INFINITY }
    }

    pub(crate) fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// Months, days and microseconds, with room to compute.
    pub(crate) fn widened(self) -> (i128, i128, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// The microseconds by which intervals compare: a month has 30 days, and a day 24 hours.
    pub(crate) fn length(self) -> i128 {
        let (months, days, micros) = self.widened();
        (months * 30 + days) * i128::from(DAY) + micros
    }

    pub(crate) fn negated(self) -> Result<Self> {
        if !self.is_finite() {
            return Ok(Self::infinite(self.months < 0));
        }
        let (months, days, micros) = self.widened();
        Self::checked(-months, -days, -micros)
    }

    pub(crate) fn plus(self, other: Self) -> Result<Self> {
        match (self.is_finite(), other.is_finite()) {
            (true, true) => {
                let (a, b) = (self.widened(), other.widened());
                Self::checked(a.0 + b.0, a.1 + b.1, a.2 + b.2)
            }
            (false, false) if self != other => Err(Self::out_of_range()),
            (false, _) => Ok(self),
            (true, false) => Ok(other),
        }
    }

    pub(crate) fn minus(self, other: Self) -> Result<Self> {
        if !self.is_finite() || !other.is_finite() {
            return self.plus(other.negated()?);
        }
        let (a, b) = (self.widened(), other.widened());
        Self::checked(a.0 - b.0, a.1 - b.1, a.2 - b.2)
    }

    pub(crate) fn times(self, factor: f64) -> Result<Self> {
        if self.is_finite() && factor.is_finite() {
            return self.scaled(|part| part * factor);
        }
        let product = self.length().signum() as f64 * factor;
        if product.is_nan() || product == 0.0 {
            return Err(Self::out_of_range());
        }
        Ok(Self::infinite(product > 0.0))
    }

    pub(crate) fn divided_by(self, divisor: f64) -> Result<Self> {
        if divisor == 0.0 {
            return Err(division_by_zero());
        }
        if divisor.is_nan() || (!self.is_finite() && !divisor.is_finite()) {
            return Err(Self::out_of_range());
        }
        if self.is_finite() { self.scaled(|part| part / divisor) } else { self.times(divisor) }
    }

    /// Scales each part. Fractions of months flow down into days, and those of days into time.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        if !months.is_finite() || !days.is_finite() {
            return Err(Self::out_of_range());
        }
        let spare_days = six_places(months.fract() * 30.0);
        let spare_seconds = six_places((days.fract() + spare_days - spare_days.trunc()) * 86_400.0);
        let carried_days = (spare_seconds / 86_400.0).trunc();
        let micros = scale(self.micros as f64) + (spare_seconds - carried_days * 86_400.0) * 1e6;
        let days = days.trunc() + spare_days.trunc() + carried_days;
        Self::checked(months as i128, days as i128, micros.round_ties_even() as i128)
    }

    /// Drops the fields after `last`.
    pub(super) fn truncated_to(self, last: IntervalField) -> Self {
        let keep = |unit: i64| Self { micros: self.micros / unit * unit, ..self };
        match last {
            _ if !self.is_finite() => self,
            IntervalField::Year => Self { months: self.months / 12 * 12, ..Self::default() },
            IntervalField::Month => Self { months: self.months, ..Self::default() },
            IntervalField::Day => Self { micros: 0, ..self },
            IntervalField::Hour => keep(HOUR),
            IntervalField::Minute => keep(MINUTE),
            IntervalField::Second => self,
        }
    }

    /// Hours, minutes, and the microseconds of the seconds, each with the time's sign.
    pub(crate) fn clock(self) -> (i64, i64, i64) {
        (self.micros / HOUR, self.micros % HOUR / MINUTE, self.micros % MINUTE)
    }

    /// Adds months and then days on the zone's calendar, and then time.
    pub(crate) fn after(self, timestamp: i64, zone: &Zone) -> Result<i64> {
        if !self.is_finite() {
            let opposed = !is_finite(timestamp) && timestamp != self.micros;
            return if opposed { Err(calendar::timestamp_out_of_range()) } else { Ok(self.micros) };
        }
        if !is_finite(timestamp) {
            return Ok(timestamp);
        }
        let mut instant = timestamp;
        if self.months != 0 {
            let (days, time) = split(zone.local(instant));
            instant =
                zone.instant_on(Civil::of(days).plus_months(self.months.into()).days(), time)?;
        }
        if self.days != 0 {
            let (days, time) = split(zone.local(instant));
            instant = zone.instant_on(days + i64::from(self.days), time)?;
        }
        checked_timestamp(0, instant.saturating_add(self.micros))
    }
}

impl From<IntervalMonthDayNano> for Span {
    fn from(stored: IntervalMonthDayNano) -> Self {
        Self { months: stored.months, days: stored.days, micros: stored.nanoseconds }
    }
}

impl From<Span> for IntervalMonthDayNano {
    fn from(span: Span) -> Self {
        Self::new(span.months, span.days, span.micros)
    }
}

impl Native for Span {
    type Array = IntervalMonthDayNanoArray;
    type In<'a> = Self;
    type Out<'a> = Self;

    fn ty() -> Type {
        Type::Interval
    }

    fn downcast(array: &dyn Array) -> &Self::Array {
        array.as_primitive()
    }

    #[inline]
    fn read(array: &Self::Array, row: usize) -> Option<Self> {
        array.is_valid(row).then(|| array.value(row).into())
    }

    fn collect(values: Vec<Option<Self>>) -> ArrayRef {
        let stored = values.into_iter().map(|value| value.map(IntervalMonthDayNano::from));
        Arc::new(stored.collect::<Self::Array>())
    }
}
