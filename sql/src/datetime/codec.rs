//! The text and binary forms of the family's types, on Arrow values.

use arrow::array::Array;
use datafusion::common::ScalarValue;

use super::calendar::{
    DAY, DAYS_TO_2000, checked_date, checked_timestamp, is_finite, is_finite_date,
};
use super::{DateStyle, Span, Timetz, input, output};
use crate::registry::native::{Date, Native, Time, Timestamp};
use crate::types::Type;
use crate::values::{Encoder, Format};
use crate::{Context, Error, Result};

const MICROS_TO_2000: i64 = DAYS_TO_2000 * DAY;

fn foreign(ty: &Type) -> Error {
    Error::internal(format_args!("{ty} is not a date or time type"))
}

fn each<'a, T: Native>(
    array: &'a dyn Array,
    write: impl Fn(&mut Vec<u8>, T::In<'a>) + Send + Sync + 'a,
) -> Encoder<'a> {
    let array = T::downcast(array);
    Box::new(move |row, out| {
        if let Some(value) = T::read(array, row) {
            write(out, value);
        }
        Ok(())
    })
}

pub(crate) fn encoder<'a>(
    array: &'a dyn Array,
    ty: &'a Type,
    format: Format,
    context: &'a Context,
) -> Result<Encoder<'a>> {
    let style = &context.style;
    let zone = (*ty == Type::Timestamptz).then_some(&context.zone);
    Ok(match (ty, format) {
        (Type::Date, Format::Text) => {
            each::<Date>(array, |out, days| output::date(out, days, style.date))
        }
        (Type::Date, Format::Binary) => each::<Date>(array, |out, days| {
            let shift = if is_finite_date(days) { DAYS_TO_2000 as i32 } else { 0 };
            out.extend(days.saturating_sub(shift).to_be_bytes());
        }),
        (Type::Time, Format::Text) => each::<Time>(array, output::time),
        (Type::Time, Format::Binary) => {
            each::<Time>(array, |out, time| out.extend(time.to_be_bytes()))
        }
        (Type::Timetz, Format::Text) => each::<Timetz>(array, |out, value| {
            output::time(out, value.time);
            output::offset(out, value.offset);
        }),
        (Type::Timetz, Format::Binary) => each::<Timetz>(array, |out, value| {
            out.extend(value.time.to_be_bytes());
            out.extend((-value.offset).to_be_bytes());
        }),
        (Type::Timestamp | Type::Timestamptz, Format::Text) => {
            each::<Timestamp>(array, move |out, value| {
                output::timestamp(out, value, zone, style.date)
            })
        }
        (Type::Timestamp | Type::Timestamptz, Format::Binary) => {
            each::<Timestamp>(array, |out, value| {
                let shift = if is_finite(value) { MICROS_TO_2000 } else { 0 };
                out.extend(value.saturating_sub(shift).to_be_bytes());
            })
        }
        (Type::Interval, Format::Text) => {
            each::<Span>(array, |out, span| output::interval(out, span, style.interval))
        }
        (Type::Interval, Format::Binary) => each::<Span>(array, |out, span| {
            out.extend(span.micros.to_be_bytes());
            out.extend(span.days.to_be_bytes());
            out.extend(span.months.to_be_bytes());
        }),
        _ => return Err(foreign(ty)),
    })
}

/// The text that goes between the quotes of a JSON string: ISO 8601, whatever the `DateStyle`.
pub(crate) fn json_encoder<'a>(
    array: &'a dyn Array,
    ty: &'a Type,
    context: &'a Context,
) -> Result<Encoder<'a>> {
    let zone = (*ty == Type::Timestamptz).then_some(&context.zone);
    Ok(match ty {
        Type::Date => {
            each::<Date>(array, |out, days| output::date(out, days, DateStyle::default()))
        }
        Type::Timestamp | Type::Timestamptz => {
            each::<Timestamp>(array, move |out, value| output::iso_8601_timestamp(out, value, zone))
        }
        _ => encoder(array, ty, Format::Text, context)?,
    })
}

pub(super) fn timestamp_scalar(value: i64, ty: &Type) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(Some(value), (*ty == Type::Timestamptz).then(|| "UTC".into()))
}

fn timetz_scalar(value: Timetz) -> ScalarValue {
    ScalarValue::FixedSizeBinary(16, Some(value.to_storage().into()))
}

pub(crate) fn parse(text: &str, ty: &Type, context: &Context) -> Result<ScalarValue> {
    Ok(match ty {
        Type::Date => ScalarValue::Date32(Some(input::date(text, context)?)),
        Type::Time => ScalarValue::Time64Microsecond(Some(input::time(text, ty, context)?.time)),
        Type::Timetz => timetz_scalar(input::time(text, ty, context)?),
        Type::Timestamp | Type::Timestamptz => {
            timestamp_scalar(input::timestamp(text, ty, context)?, ty)
        }
        Type::Interval => {
            let span = input::interval(text, input::ALL_FIELDS, context.style.interval)?;
            ScalarValue::IntervalMonthDayNano(Some(span.into()))
        }
        _ => return Err(foreign(ty)),
    })
}

pub(crate) fn receive(bytes: &[u8], ty: &Type) -> Result<ScalarValue> {
    let length = usize::try_from(ty.definition().length).unwrap_or(0);
    if bytes.len() < length {
        bail!(ProtocolViolation, "insufficient data left in message");
    }
    if bytes.len() > length {
        bail!(InvalidBinaryRepresentation, "incorrect binary data format for type {ty}");
    }
    let int4 = |at: usize| i32::from_be_bytes(std::array::from_fn(|index| bytes[at + index]));
    let int8 = || i64::from_be_bytes(std::array::from_fn(|index| bytes[index]));
    let time = || match int8() {
        time @ 0..=DAY => Ok(time),
        _ => Err(error!(DatetimeFieldOverflow, "time out of range")),
    };
    Ok(match ty {
        Type::Date => ScalarValue::Date32(Some(match int4(0) {
            days if is_finite_date(days) => checked_date(i64::from(days) + DAYS_TO_2000)?,
            infinite => infinite,
        })),
        Type::Time => ScalarValue::Time64Microsecond(Some(time()?)),
        Type::Timetz if int4(8).unsigned_abs() >= 16 * 3600 => {
            bail!(InvalidTimeZoneDisplacement, "time zone displacement out of range")
        }
        Type::Timetz => timetz_scalar(Timetz { time: time()?, offset: -int4(8) }),
        Type::Timestamp | Type::Timestamptz => match int8() {
            micros if is_finite(micros) => {
                timestamp_scalar(checked_timestamp(DAYS_TO_2000, micros)?, ty)
            }
            infinite => timestamp_scalar(infinite, ty),
        },
        Type::Interval => {
            let span = Span { months: int4(12), days: int4(8), micros: int8() };
            ScalarValue::IntervalMonthDayNano(Some(span.into()))
        }
        _ => return Err(foreign(ty)),
    })
}
