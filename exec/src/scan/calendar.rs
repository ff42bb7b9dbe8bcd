//! Converts from the hybrid calendar of older Java writers, which is Julian before October 1582.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use chrono::NaiveDate;

use super::zone::SparkZone;

/// 1582-10-15.
pub(super) const FIRST_GREGORIAN_DAY: i32 = -141_427;

pub(super) const SECONDS_PER_DAY: i64 = 86_400;
pub(super) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// How many days October 1582 lacks in the hybrid calendar.
const SKIPPED_DAYS: i64 = 10;

/// Whether Spark used the hybrid calendar, if a file's notes give its version.
pub(super) fn is_hybrid_in_spark<'a>(
    note: impl Fn(&str) -> Option<&'a str>,
    is_int96: bool,
) -> Option<bool> {
    let (gregorian_since, legacy) = match is_int96 {
        true => ([3, 1], "org.apache.spark.legacyINT96"),
        false => ([3, 0], "org.apache.spark.legacyDateTime"),
    };
    let version = note("org.apache.spark.version")?.split('.');
    let version = version.map_while(|part| part.parse::<u32>().ok());
    Some(note(legacy).is_some() || version.lt(gregorian_since))
}

/// `values` in our calendar. `is_hybrid` is asked about each scalar within them, depth first.
pub(super) fn gregorian(
    values: &ArrayRef,
    zone: Option<&SparkZone>,
    is_hybrid: &mut dyn FnMut(&DataType) -> bool,
) -> Result<ArrayRef, ArrowError> {
    let ty = values.data_type();
    if ty.is_nested() {
        let data = values.to_data();
        let children = data.child_data().iter();
        let children = children
            .map(|child| Ok(gregorian(&make_array(child.clone()), zone, is_hybrid)?.to_data()));
        let children = children.collect::<Result<_, ArrowError>>()?;
        return Ok(make_array(data.into_builder().child_data(children).build()?));
    }
    match (is_hybrid(ty), ticks_per_day(ty)) {
        (true, Some(1)) => {
            Ok(Arc::new(values.as_primitive::<Date32Type>().unary::<_, Date32Type>(gregorian_day)))
        }
        (true, Some(per_day)) => {
            let out_of_range = || ArrowError::CastError("a timestamp is out of range".into());
            let ticks = cast(values, &DataType::Int64)?;
            let ticks =
                ticks.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|ticks| {
                    let ticks = match zone {
                        Some(zone) => zone.instant(ticks, per_day),
                        None => gregorian_time(ticks, per_day),
                    };
                    ticks.ok_or_else(out_of_range)
                })?;
            cast(&ticks, ty)
        }
        _ => Ok(Arc::clone(values)),
    }
}

/// For the types that reach back to the Julian calendar, as nanoseconds do not.
pub(super) fn ticks_per_day(ty: &DataType) -> Option<i64> {
    match ty {
        DataType::Date32 => Some(1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(MICROS_PER_DAY / 1000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(MICROS_PER_DAY),
        _ => None,
    }
}

/// Where a step of some hours, in microseconds, ends if the days that 1582 lacked are passed over.
pub(super) fn across_the_reform(from: i64, to: i64) -> i64 {
    let end = i64::from(FIRST_GREGORIAN_DAY) * MICROS_PER_DAY;
    let skipped = SKIPPED_DAYS * MICROS_PER_DAY;
    if (end - skipped..end).contains(&to) { to + (to - from).signum() * skipped } else { to }
}

/// The same time of day on the [`gregorian_day`], for ticks of which a day has `per_day`.
pub(super) fn gregorian_time(ticks: i64, per_day: i64) -> Option<i64> {
    let day = i32::try_from(ticks.div_euclid(per_day)).ok()?;
    ticks.checked_add(i64::from(gregorian_day(day) - day) * per_day)
}

/// The day that has the same year, month and day in our calendar as `day` has in the hybrid one.
pub(super) fn gregorian_day(day: i32) -> i32 {
    /// The Julian 1 March of year 0, from which leap days fall at the ends of four-year cycles.
    const ORIGIN: i64 = -719_470;
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    let elapsed = i64::from(day) - ORIGIN;
    let year = (4 * elapsed + 3).div_euclid(1461);
    let day_of_year = elapsed - (1461 * year).div_euclid(4);
    let march = NaiveDate::from_ymd_opt(year as i32, 3, 1);
    march.map_or(day, |march| Date32Type::from_naive_date(march) + day_of_year as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_dates() {
        let date = |day| Date32Type::to_naive_date_opt(gregorian_day(day)).unwrap().to_string();
        assert_eq!(date(FIRST_GREGORIAN_DAY), "1582-10-15");
        assert_eq!(date(FIRST_GREGORIAN_DAY - 1), "1582-10-04");
        assert_eq!(date(-719_164), "0001-01-01");
    }
}
