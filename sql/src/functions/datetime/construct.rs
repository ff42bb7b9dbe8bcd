//! Values from their fields, and intervals in their usual proportions.

use crate::Result;
use crate::datetime::calendar::{
    Civil, DAY, DAYS_TO_2000, HOUR, MINUTE, SECOND, checked_date, checked_timestamp, is_finite,
    is_finite_date, time_of_day,
};
use crate::datetime::{Span, Zone, input};
use crate::number::float::in_range;
use crate::registry::Registry;
use crate::registry::native::{Bool, Date, Float8, Int4, Text, Time, Timestamp, Timestamptz};

type Fields = (Int4, Int4, Int4, Int4, Int4, Float8);

pub(super) fn register(registry: &mut Registry) {
    static NAMES: [&str; 7] = ["year", "month", "mday", "hour", "min", "sec", "timezone"];
    registry
        .scalar::<(Int4, Int4, Int4), Date>("make_date", |_, (year, month, day)| {
            checked_date(days(year, month, day)?)
        })
        .named(&["year", "month", "day"]);
    registry
        .scalar::<(Int4, Int4, Float8), Time>("make_time", |_, (hour, minute, seconds)| {
            time(hour, minute, seconds)
        })
        .named(&NAMES[3..6]);
    registry
        .scalar::<Fields, Timestamp>("make_timestamp", |_, fields| timestamp(fields, &Zone::UTC))
        .named(&NAMES[..6]);
    registry
        .scalar::<Fields, Timestamptz>("make_timestamptz", |context, fields| {
            timestamp(fields, &context.zone)
        })
        .named(&NAMES[..6]);
    registry
        .scalar::<(Int4, Int4, Int4, Int4, Int4, Float8, Text), Timestamptz>(
            "make_timestamptz",
            |_, (year, month, day, hour, minute, seconds, zone)| {
                timestamp((year, month, day, hour, minute, seconds), &offset_or_zone(zone)?)
            },
        )
        .named(&NAMES);
    registry
        .scalar::<(Int4, Int4, Int4, Int4, Int4, Int4, Float8), Span>(
            "make_interval",
            |_, (years, months, weeks, days, hours, minutes, seconds)| {
                if !seconds.is_finite() {
                    return Err(Span::out_of_range());
                }
                let micros = in_range(seconds * 1e6, false, true)?;
                let clock = i128::from(i64::from(hours) * HOUR + i64::from(minutes) * MINUTE);
                Span::checked(
                    i128::from(years) * 12 + i128::from(months),
                    i128::from(weeks) * 7 + i128::from(days),
                    clock.saturating_add(micros.round_ties_even() as i128),
                )
            },
        )
        .named(&["years", "months", "weeks", "days", "hours", "mins", "secs"])
        .defaults(&["0"; 7]);
    registry.scalar::<(Float8,), Timestamptz>("to_timestamp", |_, (seconds,)| from_epoch(seconds));

    registry.scalar::<(Date,), Bool>("isfinite", |_, (date,)| Ok(is_finite_date(date)));
    registry.scalar::<(Timestamp,), Bool>("isfinite", |_, (local,)| Ok(is_finite(local)));
    registry.scalar::<(Timestamptz,), Bool>("isfinite", |_, (instant,)| Ok(is_finite(instant)));
    registry.scalar::<(Span,), Bool>("isfinite", |_, (span,)| Ok(span.is_finite()));

    registry.scalar::<(Span,), Span>("justify_hours", |_, (span,)| {
        justified(span, |(months, days, micros)| {
            let (days, micros) = carry(days, micros, DAY.into());
            (months, days, micros)
        })
    });
    registry.scalar::<(Span,), Span>("justify_days", |_, (span,)| {
        justified(span, |(months, days, micros)| {
            let (months, days) = carry(months, days, 30);
            (months, days, micros)
        })
    });
    registry.scalar::<(Span,), Span>("justify_interval", |_, (span,)| {
        justified(span, |(months, days, micros)| {
            let (days, micros) = carry(months * 30 + days, micros, DAY.into());
            (days / 30, days % 30, micros)
        })
    });
}

fn days(year: i32, month: i32, day: i32) -> Result<i64> {
    let date = Civil::new(i64::from(year) + i64::from(year < 0), month.into(), day.into());
    if year == 0 || !date.exists() {
        bail!(DatetimeFieldOverflow, "date field value out of range: {year}-{month:02}-{day:02}");
    }
    Ok(date.days())
}

fn time(hour: i32, minute: i32, seconds: f64) -> Result<i64> {
    let micros = (seconds * 1e6).round_ties_even();
    time_of_day(hour.into(), minute.into(), micros as i64).filter(|_| micros <= 60e6).ok_or_else(
        || {
            error!(
                DatetimeFieldOverflow,
                "time field value out of range: {hour}:{minute:02}:{seconds:02}"
            )
        },
    )
}

fn timestamp(
    (year, month, day, hour, minute, seconds): (i32, i32, i32, i32, i32, f64),
    zone: &Zone,
) -> Result<i64> {
    zone.instant_on(days(year, month, day)?, time(hour, minute, seconds)?)
}

/// Here `+02` is east of UTC, though as a zone's name it would be west.
fn offset_or_zone(text: &str) -> Result<Zone> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(error!(
            InvalidParameterValue,
            "invalid input syntax for type numeric time zone: \"{text}\""
        )
        .with_hint("Numeric time zones must have \"-\" or \"+\" as first character."));
    }
    if !text.starts_with(['+', '-']) {
        return Zone::lookup(text);
    }
    let offset = input::offset(text);
    offset
        .map(Zone::unnamed)
        .map_err(|_| error!(InvalidParameterValue, "numeric time zone \"{text}\" out of range"))
}

fn from_epoch(seconds: f64) -> Result<i64> {
    if seconds.is_nan() {
        bail!(DatetimeFieldOverflow, "timestamp cannot be NaN");
    }
    // PostgreSQL rounds the microseconds since 2000.
    let micros = ((seconds - (DAYS_TO_2000 * DAY / SECOND) as f64) * 1e6).round_ties_even() as i64;
    if seconds.is_infinite() { Ok(micros) } else { checked_timestamp(DAYS_TO_2000, micros) }
}

type Parts = (i128, i128, i128);

fn justified(span: Span, justify: fn(Parts) -> Parts) -> Result<Span> {
    if !span.is_finite() {
        return Ok(span);
    }
    let (months, days, micros) = justify(span.widened());
    Span::checked(months, days, micros)
}

/// Moves whole large units out of the small ones, and gives both one sign.
fn carry(large: i128, small: i128, ratio: i128) -> (i128, i128) {
    let total = large * ratio + small;
    (total / ratio, total % ratio)
}
