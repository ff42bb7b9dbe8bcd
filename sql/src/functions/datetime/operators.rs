//! Arithmetic on dates, times and intervals.

use std::sync::Arc;

use arrow::datatypes::{Date32Type, TimestampMicrosecondType as Micros};
use datafusion::common::ScalarValue;

use crate::datetime::calendar::{
    DAY, checked_date, checked_timestamp, is_finite, is_finite_date, midnight,
};
use crate::datetime::monotonic::{Order, apply};
use crate::datetime::{Span, Timetz, Zone, convert};
use crate::registry::native::{Date, Float8, Int4, Native, Text, Time, Timestamp, Timestamptz};
use crate::registry::{Body, Call, Kernel, Registry};
use crate::types::Type;
use crate::{Context, Result, Typed};

pub(super) fn register(registry: &mut Registry) {
    registry.add("+", [Type::Date, Type::Int4], Type::Date, shift_days(0, 1));
    registry.add("+", [Type::Int4, Type::Date], Type::Date, shift_days(1, 1));
    registry.add("-", [Type::Date, Type::Int4], Type::Date, shift_days(0, -1));
    registry.scalar::<(Date, Date), Int4>("-", |_, (end, start)| {
        let days = end.checked_sub(start).filter(|_| is_finite_date(end) && is_finite_date(start));
        days.ok_or_else(|| error!(DatetimeFieldOverflow, "cannot subtract infinite dates"))
    });

    registry.scalar::<(Date, Time), Timestamp>("+", |_, (date, time)| on_date(date, time));
    registry.scalar::<(Time, Date), Timestamp>("+", |_, (time, date)| on_date(date, time));
    registry.scalar::<(Date, Time), Timestamp>("timestamp", |_, (date, time)| on_date(date, time));
    registry.scalar::<(Date, Time), Timestamptz>("timestamptz", |context, (date, time)| {
        context.zone.instant(on_date(date, time)?)
    });
    for name in ["+", "timestamptz"] {
        registry.scalar::<(Date, Timetz), Timestamptz>(name, |_, (date, time)| {
            on_date(date, time.utc())
        });
    }
    registry
        .scalar::<(Timetz, Date), Timestamptz>("+", |_, (time, date)| on_date(date, time.utc()));

    registry.scalar::<(Time, Time), Span>("-", |_, (end, start)| Ok(Span::of_micros(end - start)));
    registry.scalar::<(Timestamp, Timestamp), Span>("-", |_, (end, start)| difference(end, start));
    registry
        .scalar::<(Timestamptz, Timestamptz), Span>("-", |_, (end, start)| difference(end, start));

    registry.scalar::<(Span, Span), Span>("+", |_, (left, right)| left.plus(right));
    registry.scalar::<(Span, Span), Span>("-", |_, (left, right)| left.minus(right));
    registry.scalar::<(Span,), Span>("-", |_, (span,)| span.negated());
    registry.scalar::<(Span, Float8), Span>("*", |_, (span, factor)| span.times(factor));
    registry.scalar::<(Float8, Span), Span>("*", |_, (factor, span)| span.times(factor));
    registry.scalar::<(Span, Float8), Span>("/", |_, (span, divisor)| span.divided_by(divisor));

    for ty in [Type::Date, Type::Time, Type::Timetz, Type::Timestamp, Type::Timestamptz] {
        let returns = if ty == Type::Date { Type::Timestamp } else { ty.clone() };
        registry.add(
            "+",
            [ty.clone(), Type::Interval],
            returns.clone(),
            shift(0, Direction::Later),
        );
        registry.add(
            "+",
            [Type::Interval, ty.clone()],
            returns.clone(),
            shift(1, Direction::Later),
        );
        registry.add("-", [ty, Type::Interval], returns, shift(0, Direction::Earlier));
    }
    for (name, direction) in [("date_add", Direction::Later), ("date_subtract", Direction::Earlier)]
    {
        registry.add(
            name,
            [Type::Timestamptz, Type::Interval],
            Type::Timestamptz,
            shift(0, direction),
        );
        registry.scalar::<(Timestamptz, Span, Text), Timestamptz>(
            name,
            move |_, (instant, span, zone)| {
                direction.of(span)?.after(instant, &Zone::for_calendar(zone)?)
            },
        );
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Direction {
    Later,
    Earlier,
}

impl Direction {
    fn of(self, span: Span) -> Result<Span> {
        match self {
            Self::Later => Ok(span),
            Self::Earlier => span.negated(),
        }
    }
}

/// Moves the argument at `position` by the other, an interval.
fn shift(position: usize, direction: Direction) -> Body {
    Body::scalar(move |Call { mut args, context, .. }| {
        shifted(args.remove(position), args.remove(0), direction, context)
    })
}

/// A date, time or timestamp plus or minus an interval.
pub(super) fn shifted(
    value: Typed,
    span: Typed,
    direction: Direction,
    context: &Arc<Context>,
) -> Result<Typed> {
    let name = format!("shift[{direction:?}]");
    let kernel = match value.ty {
        Type::Date => {
            return shifted(convert(value, &Type::Timestamp, context)?, span, direction, context);
        }
        Type::Time => {
            Kernel::by_row::<(Time, Span), Time>(name, context, move |_, (time, span)| {
                around_the_clock(time, direction.of(span)?)
            })
        }
        Type::Timetz => {
            Kernel::by_row::<(Timetz, Span), Timetz>(name, context, move |_, (value, span)| {
                Ok(Timetz { time: around_the_clock(value.time, direction.of(span)?)?, ..value })
            })
        }
        Type::Timestamp => {
            return shifted_timestamp::<Timestamp>(value, span, direction, Zone::UTC, context);
        }
        _ => {
            return shifted_timestamp::<Timestamptz>(
                value,
                span,
                direction,
                context.zone.clone(),
                context,
            );
        }
    };
    Ok(kernel.call([value, span]))
}

fn shifted_timestamp<T: for<'a> Native<Out<'a> = i64>>(
    value: Typed,
    span: Typed,
    direction: Direction,
    zone: Zone,
    context: &Arc<Context>,
) -> Result<Typed> {
    let Some(ScalarValue::IntervalMonthDayNano(Some(constant))) = span.as_constant() else {
        let name = format!("shift[{direction:?}]");
        let kernel =
            Kernel::by_row::<(Timestamp, Span), T>(name, context, move |_, (timestamp, span)| {
                direction.of(span)?.after(timestamp, &zone)
            });
        return Ok(kernel.call([value, span]));
    };
    let span = direction.of((*constant).into())?;
    // Months, and days across a change of the clocks, may swap two timestamps.
    let exact = span.months == 0 && (span.days == 0 || zone.fixed_offset().is_some());
    let order = if exact { Order::Rising } else { Order::Unknown };
    let name = format!("shift[{} mons {} days {} us]", span.months, span.days, span.micros);
    Ok(apply::<Micros, Micros>(name, value, T::ty(), order, move |timestamp| {
        span.after(timestamp, &zone)
    }))
}

fn around_the_clock(time: i64, span: Span) -> Result<i64> {
    if !span.is_finite() {
        bail!(DatetimeFieldOverflow, "cannot add infinite interval to time");
    }
    Ok((time + span.micros % DAY).rem_euclid(DAY))
}

/// Moves the date at `position` by the other argument, a number of days.
fn shift_days(position: usize, sign: i64) -> Body {
    Body::scalar(move |Call { mut args, context, .. }| {
        let (date, days) = (args.remove(position), args.remove(0));
        if let Some(&ScalarValue::Int32(Some(days))) = days.as_constant() {
            let days = sign * i64::from(days);
            let name = format!("shift[{days} days]");
            return Ok(apply::<Date32Type, Date32Type>(
                name,
                date,
                Type::Date,
                Order::Rising,
                move |date| plus_days(date, days),
            ));
        }
        let name = if sign > 0 { "+" } else { "-" };
        let kernel = Kernel::by_row::<(Date, Int4), Date>(name, context, move |_, (date, days)| {
            plus_days(date, sign * i64::from(days))
        });
        Ok(kernel.call([date, days]))
    })
}

#[inline]
fn plus_days(date: i32, days: i64) -> Result<i32> {
    if is_finite_date(date) { checked_date(i64::from(date) + days) } else { Ok(date) }
}

fn on_date(date: i32, time: i64) -> Result<i64> {
    if is_finite_date(date) { checked_timestamp(date.into(), time) } else { midnight(date) }
}

/// The time between two timestamps, in days of 24 hours and a rest.
pub(super) fn difference(end: i64, start: i64) -> Result<Span> {
    if !is_finite(end) || !is_finite(start) {
        return if end == start {
            Err(Span::out_of_range())
        } else {
            Ok(Span::infinite(end > start))
        };
    }
    let micros = end.checked_sub(start).ok_or_else(Span::out_of_range)?;
    Ok(Span { months: 0, days: (micros / DAY) as i32, micros: micros % DAY })
}
