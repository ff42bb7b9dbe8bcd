//! Casts within the family, precision, and comparison keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, IntervalMonthDayNanoType, TimestampMicrosecondType as Micros,
};
use datafusion::logical_expr::Expr;

use super::calendar::{DAY, DAYS_TO_2000, checked_timestamp, date_of, is_finite, midnight};
use super::monotonic::{Order, apply};
use super::{IntervalField, Span, Timetz, input};
use crate::registry::Kernel;
use crate::registry::native::{Nullable, Text, Time, Timestamp};
use crate::types::Type;
use crate::{Context, Result, Typed};

/// Each field's bit in the upper half of an interval's typmod, from the smallest.
const FIELD_BITS: [(IntervalField, i32); 6] = [
    (IntervalField::Second, 12),
    (IntervalField::Minute, 11),
    (IntervalField::Hour, 10),
    (IntervalField::Day, 3),
    (IntervalField::Month, 1),
    (IntervalField::Year, 2),
];
const ANY_PRECISION: i32 = 0xFFFF;

impl IntervalField {
    /// The typmod of `interval first TO last`, with the precision that `typmod` has, if any.
    pub(crate) fn typmod((first, last): (Self, Self), typmod: i32) -> i32 {
        let named = FIELD_BITS.iter().filter(|(field, _)| (first..=last).contains(field));
        named.fold(typmod & ANY_PRECISION, |typmod, (_, bit)| typmod | 1 << (16 + bit))
    }

    /// The first and last fields of the qualifier that a typmod holds, if it holds one.
    pub fn of_typmod(typmod: i32) -> Option<(Self, Self)> {
        let named = || FIELD_BITS.iter().filter(|(_, bit)| typmod >> 16 & 1 << bit != 0);
        let fields = (named().next_back()?.0, named().next()?.0);
        (Self::typmod(fields, typmod) == typmod).then_some(fields)
    }
}

pub(crate) fn convert(value: Typed, to: &Type, context: &Arc<Context>) -> Result<Typed> {
    let name = to.definition().name;
    let zone = context.zone.clone();
    let returns = to.clone();
    let kernel = match (&value.ty, to) {
        (from, to) if from == to => return Ok(value),
        (Type::Date, Type::Timestamp) => {
            return Ok(apply::<Date32Type, Micros>(name, value, returns, Order::Rising, midnight));
        }
        (Type::Date, Type::Timestamptz) => {
            let start = move |date| zone.instant(midnight(date)?);
            return Ok(apply::<Date32Type, Micros>(name, value, returns, Order::Rising, start));
        }
        (Type::Timestamp, Type::Date) => {
            let date = |local| Ok(date_of(local));
            return Ok(apply::<Micros, Date32Type>(name, value, returns, Order::Rising, date));
        }
        (Type::Timestamptz, Type::Date) => {
            let order = Order::RisingIn(zone.clone());
            let date = move |instant| Ok(date_of(zone.local(instant)));
            return Ok(apply::<Micros, Date32Type>(name, value, returns, order, date));
        }
        (Type::Timestamp, Type::Timestamptz) => return Ok(zone.to_instants(value)),
        (Type::Timestamptz, Type::Timestamp) => return Ok(zone.to_wall_clock(value)),
        (Type::Timestamp, Type::Time) => {
            Kernel::by_row::<(Timestamp,), Nullable<Time>>(name, context, |_, (local,)| {
                Ok(is_finite(local).then(|| local.rem_euclid(DAY)))
            })
        }
        (Type::Timestamptz, Type::Time) => return convert(zone.to_wall_clock(value), to, context),
        (Type::Timestamptz, Type::Timetz) => Kernel::by_row::<(Timestamp,), Nullable<Timetz>>(
            name,
            context,
            |context, (instant,)| Ok(is_finite(instant).then(|| Timetz::at(instant, &context.zone))),
        ),
        (Type::Time, Type::Timetz) => {
            Kernel::by_row::<(Time,), Timetz>(name, context, |context, (time,)| {
                let today = context.zone.local(context.started().transaction).div_euclid(DAY) * DAY;
                Ok(Timetz {
                    time,
                    offset: context.zone.offset_of_local(today.saturating_add(time)),
                })
            })
        }
        (Type::Timetz, Type::Time) => {
            Kernel::by_row::<(Timetz,), Time>(name, context, |_, (value,)| Ok(value.time))
        }
        (Type::Time, Type::Interval) => {
            Kernel::by_row::<(Time,), Span>(name, context, |_, (time,)| Ok(Span::of_micros(time)))
        }
        (Type::Interval, Type::Time) => {
            Kernel::by_row::<(Span,), Time>(name, context, |_, (span,)| {
                if !span.is_finite() {
                    bail!(DatetimeFieldOverflow, "cannot convert infinite interval to time");
                }
                Ok(span.micros.rem_euclid(DAY))
            })
        }
        (from, to) => bail!(CannotCoerce, "cannot cast type {from} to {to}"),
    };
    Ok(kernel.call([value]))
}

impl super::Zone {
    /// The `timestamp` that this zone's clocks show at each `timestamptz`.
    pub(crate) fn to_wall_clock(&self, instants: Typed) -> Typed {
        let (zone, order) = (self.clone(), Order::RisingIn(self.clone()));
        let local = move |instant| Ok(zone.local(instant));
        apply::<Micros, Micros>(
            format!("wall_clock[{}]", self.key()),
            instants,
            Type::Timestamp,
            order,
            local,
        )
    }

    /// The `timestamptz` at which this zone's clocks show each `timestamp`.
    pub(crate) fn to_instants(&self, locals: Typed) -> Typed {
        let zone = self.clone();
        let order = if zone.fixed_offset().is_some() { Order::Rising } else { Order::Unknown };
        let instant = move |local| zone.instant(local);
        apply::<Micros, Micros>(
            format!("instant[{}]", self.key()),
            locals,
            Type::Timestamptz,
            order,
            instant,
        )
    }

    /// The zone whose calendar values of a type follow. Only `timestamptz` has one of its own.
    pub(crate) fn of_type(&self, ty: &Type) -> Self {
        if *ty == Type::Timestamptz { self.clone() } else { Self::UTC }
    }

    /// A name for kernels. `CET` alone could be a region or an abbreviation.
    pub(crate) fn key(&self) -> String {
        self.fixed_offset().map_or_else(|| self.to_string(), |offset| offset.to_string())
    }
}

/// `typmod` is a precision or, for an interval, may also name fields.
pub(crate) fn cast(value: Typed, to: &Type, typmod: i32, context: &Arc<Context>) -> Result<Typed> {
    let mut value = convert(value, to, context)?;
    if typmod >= 0 {
        if let Some((_, last)) = IntervalField::of_typmod(typmod) {
            value = truncated(value, last, context);
        }
        value = round_to_precision(value, typmod & ANY_PRECISION, context);
    }
    Ok(Typed { typmod, ..value })
}

/// Keeps so many digits of the second. Halves round away from zero, or from the year 2000.
fn round_to_precision(value: Typed, digits: i32, context: &Arc<Context>) -> Typed {
    if !(0..6).contains(&digits) {
        return value;
    }
    let step = 10_i128.pow((6 - digits).unsigned_abs());
    let round = move |micros: i64| {
        (i128::from(micros) + i128::from(micros.signum()) * step / 2) / step * step
    };
    let name = format!("round_seconds[{digits}]");
    let kernel = match value.ty.clone() {
        Type::Time => {
            Kernel::by_row::<(Time,), Time>(name, context, move |_, (time,)| Ok(round(time) as i64))
        }
        Type::Timetz => Kernel::by_row::<(Timetz,), Timetz>(name, context, move |_, (value,)| {
            Ok(Timetz { time: round(value.time) as i64, ..value })
        }),
        Type::Interval => Kernel::by_row::<(Span,), Span>(name, context, move |_, (span,)| {
            if !span.is_finite() {
                return Ok(span);
            }
            Span::checked(span.months.into(), span.days.into(), round(span.micros))
        }),
        ty @ (Type::Timestamp | Type::Timestamptz) => {
            return apply::<Micros, Micros>(name, value, ty, Order::Rising, move |timestamp| {
                if !is_finite(timestamp) {
                    return Ok(timestamp);
                }
                checked_timestamp(
                    DAYS_TO_2000,
                    round(timestamp.saturating_sub(DAYS_TO_2000 * DAY)) as i64,
                )
            });
        }
        _ => return value,
    };
    kernel.call([value])
}

fn truncated(intervals: Typed, last: IntervalField, context: &Arc<Context>) -> Typed {
    if last == IntervalField::Second {
        return intervals;
    }
    let name = format!("interval[{last:?}]");
    Kernel::by_row::<(Span,), Span>(name, context, move |_, (span,)| Ok(span.truncated_to(last)))
        .call([intervals])
}

/// Reads a literal in the light of a qualifier, which gives the unit of its bare numbers.
pub(crate) fn qualified_interval(
    literal: Typed,
    fields: (IntervalField, IntervalField),
    context: &Arc<Context>,
) -> Typed {
    let name = format!("read_interval{fields:?}");
    Kernel::by_row::<(Text,), Span>(name, context, move |context, (text,)| {
        input::interval(text, fields, context.style.interval)
    })
    .call([literal])
}

pub(crate) fn key(value: &Typed) -> Result<Expr> {
    if value.ty != Type::Interval {
        return Ok(value.expr.clone());
    }
    const LENGTH: Type = Type::decimal(38, 0);
    let kernel = Kernel::new("interval_length", LENGTH, |arrays, _| {
        let intervals = arrays[0].as_primitive::<IntervalMonthDayNanoType>();
        let lengths = intervals.unary::<_, Decimal128Type>(|stored| Span::from(stored).length());
        Ok(Arc::new(lengths.with_data_type(LENGTH.storage())) as ArrayRef)
    });
    Ok(kernel.call([value.clone()]).expr)
}
