//! `extract` and `date_part`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, TimestampMicrosecondType as Micros,
};

use crate::datetime::calendar::{
    Civil, DAY, HOUR, JULIAN_1970, MINUTE, SECOND, is_finite, is_finite_date, iso_week,
    iso_weekday, signed_year, split, weekday,
};
use crate::datetime::monotonic::{Order, Whole, apply};
use crate::datetime::{Span, Timetz, Unit, Zone, convert};
use crate::number::{Numeric, unbounded};
use crate::registry::native::{Date, Float8, Native, Text, Time, Timestamp};
use crate::registry::{Body, Call, Kernel, Registry};
use crate::types::Type;
use crate::{Context, Error, Result, Typed};

pub(super) fn register(registry: &mut Registry) {
    for ty in
        [Type::Date, Type::Time, Type::Timetz, Type::Timestamp, Type::Timestamptz, Type::Interval]
    {
        registry.add("extract", [Type::Text, ty.clone()], Type::NUMERIC, Body::scalar(extract));
        registry.add("date_part", [Type::Text, ty], Type::Float8, Body::scalar(date_part));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Unit(Unit),
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
    Timezone,
    TimezoneHour,
    TimezoneMinute,
}

impl Field {
    pub(super) fn parse(name: &str, ty: &Type) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "dow" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "julian" | "j" | "jd" => Self::Julian,
            "epoch" => Self::Epoch,
            "mm" => Self::Unit(Unit::Minute),
            "timezone" => Self::Timezone,
            word if word.starts_with("timezone_h") => Self::TimezoneHour,
            word if word.starts_with("timezone_m") => Self::TimezoneMinute,
            word => Self::Unit(Unit::parse(word).ok_or_else(|| Self::unknown(name, ty))?),
        })
    }

    pub(super) fn unknown(name: &str, ty: &Type) -> Error {
        error!(InvalidParameterValue, "unit \"{name}\" not recognized for type {ty}")
    }

    pub(super) fn unsupported(name: &str, ty: &Type) -> Error {
        error!(FeatureNotSupported, "unit \"{name}\" not supported for type {ty}")
    }

    /// The field, if values of the type have it.
    fn of_type(name: &str, ty: &Type) -> Result<Self> {
        let field = Self::parse(name, ty)?;
        let dated = matches!(ty, Type::Date | Type::Timestamp | Type::Timestamptz);
        let present = match field {
            Self::Epoch => true,
            Self::Timezone | Self::TimezoneHour | Self::TimezoneMinute => {
                matches!(ty, Type::Timetz | Type::Timestamptz)
            }
            Self::Unit(unit) if unit < Unit::Day => *ty != Type::Date,
            Self::Unit(unit) if unit != Unit::Week => dated || *ty == Type::Interval,
            _ => dated,
        };
        if present { Ok(field) } else { Err(Self::unsupported(name, ty)) }
    }

    /// The precision and scale of the result. All values below are in units of its last digit.
    fn digits(self, ty: &Type) -> (u8, u8) {
        match (self, ty) {
            (Self::Epoch, Type::Date) => (15, 0),
            (Self::Epoch, _) => (22, 6),
            (Self::Julian, Type::Timestamp | Type::Timestamptz) => (29, 20),
            (Self::Unit(Unit::Second), _) => (8, 6),
            (Self::Unit(Unit::Millisecond), _) => (8, 3),
            _ => (10, 0),
        }
    }

    /// Whether the field grows without end. Any other is NULL for an infinite value.
    fn is_unbounded(self, ty: &Type) -> bool {
        match self {
            Self::Unit(Unit::Hour | Unit::Day) => *ty == Type::Interval,
            Self::Unit(unit) => unit >= Unit::Year,
            _ => matches!(self, Self::IsoYear | Self::Julian | Self::Epoch),
        }
    }

    #[inline]
    fn of_days(self, days: i64) -> i64 {
        let date = || Civil::of(days);
        match self {
            Self::Unit(Unit::Day) => date().day,
            Self::Unit(Unit::Week) => iso_week(days).1,
            Self::Unit(Unit::Month) => date().month,
            Self::Unit(Unit::Quarter) => (date().month + 2) / 3,
            Self::Unit(Unit::Decade) => date().year.div_euclid(10),
            Self::Unit(Unit::Century) => signed_year((date().year + 99).div_euclid(100)),
            Self::Unit(Unit::Millennium) => signed_year((date().year + 999).div_euclid(1000)),
            Self::Weekday => weekday(days),
            Self::IsoWeekday => iso_weekday(days),
            Self::DayOfYear => date().day_of_year(),
            Self::IsoYear => signed_year(iso_week(days).0),
            Self::Julian => days + JULIAN_1970,
            Self::Epoch => days * (DAY / SECOND),
            _ => signed_year(date().year),
        }
    }

    #[inline]
    fn of_time(self, time: i64, offset: i32) -> Option<i64> {
        let offset = i64::from(offset);
        Some(match self {
            Self::Unit(Unit::Microsecond | Unit::Millisecond | Unit::Second) => time % MINUTE,
            Self::Unit(Unit::Minute) => time % HOUR / MINUTE,
            Self::Unit(Unit::Hour) => time / HOUR,
            Self::Timezone => offset,
            Self::TimezoneHour => offset / 3600,
            Self::TimezoneMinute => offset / 60 % 60,
            _ => return None,
        })
    }

    #[inline]
    fn of_date(self, date: i32) -> Extracted {
        if is_finite_date(date) {
            Ok(self.of_days(date.into()).into())
        } else {
            Err(Infinity(date > 0))
        }
    }

    #[inline]
    fn of_timestamp(self, timestamp: i64, zone: &Zone) -> Extracted {
        if !is_finite(timestamp) {
            return Err(Infinity(timestamp > 0));
        }
        if self == Self::Epoch {
            return Ok(timestamp.into());
        }
        let offset = zone.offset_at(timestamp);
        let (days, time) = split(timestamp.saturating_add(i64::from(offset) * SECOND));
        let whole = self.of_time(time, offset).unwrap_or_else(|| self.of_days(days));
        if self != Self::Julian {
            return Ok(whole.into());
        }
        let (one, day) = (10_i128.pow(20), i128::from(DAY));
        Ok(i128::from(whole) * one + (i128::from(time) * one + day / 2) / day)
    }

    fn of_timetz(self, value: Timetz) -> Extracted {
        Ok(self.of_time(value.time, value.offset).unwrap_or(value.utc()).into())
    }

    fn of_span(self, span: Span) -> Extracted {
        if !span.is_finite() {
            return Err(Infinity(span.months > 0));
        }
        let (months, days, _) = span.widened();
        Ok(match self {
            Self::Unit(Unit::Day) => days,
            Self::Unit(Unit::Month) => months % 12,
            Self::Unit(Unit::Quarter) => months % 12 / 3 + 1,
            Self::Unit(unit) if unit >= Unit::Year => months / i128::from(unit.size()),
            // Here a year has 365.25 days rather than 360.
            Self::Epoch => span.length() + months / 12 * i128::from(DAY * 21 / 4),
            _ => self.of_time(span.micros, 0).unwrap_or_default().into(),
        })
    }

    fn of_row(self, array: &dyn Array, row: usize, ty: &Type, zone: &Zone) -> Option<Extracted> {
        let extracted = match ty {
            Type::Date => self.of_date(Date::read(Date::downcast(array), row)?),
            Type::Time => {
                self.of_timetz(Timetz { time: Time::read(Time::downcast(array), row)?, offset: 0 })
            }
            Type::Timetz => self.of_timetz(Timetz::read(Timetz::downcast(array), row)?),
            Type::Interval => self.of_span(Span::read(Span::downcast(array), row)?),
            _ => self.of_timestamp(Timestamp::read(Timestamp::downcast(array), row)?, zone),
        };
        (extracted.is_ok() || self.is_unbounded(ty)).then_some(extracted)
    }
}

/// Whether it is the positive one.
struct Infinity(bool);

type Extracted = Result<i128, Infinity>;

/// In the form that [`unbounded`] describes.
#[inline]
fn units(extracted: Extracted) -> i128 {
    match extracted {
        Ok(units) => units,
        Err(Infinity(true)) => unbounded::INFINITY,
        Err(Infinity(false)) => -unbounded::INFINITY,
    }
}

/// A known field of a column has a known scale, which is quick to compute with.
fn extract(Call { mut args, context, .. }: Call<'_>) -> Result<Typed> {
    let Some(name) = args[0].as_str().filter(|_| args[1].as_constant().is_none()) else {
        return Ok(any_field::<Numeric>("extract", args, context, |extracted, scale| {
            unbounded::read(units(extracted), scale.into())
        }));
    };
    let ty = args[1].ty.clone();
    let field = Field::of_type(name, &ty)?;
    let (precision, scale) = field.digits(&ty);
    let returns = Type::decimal(precision, scale);
    let values = known_field::<Decimal128Type>(field, args.remove(1), returns, context, units);
    let may_be_infinite = field.is_unbounded(&ty) && !matches!(ty, Type::Time | Type::Timetz);
    Ok(if may_be_infinite { unbounded::of_units(values) } else { values })
}

fn date_part(Call { mut args, context, .. }: Call<'_>) -> Result<Typed> {
    if args[1].ty == Type::Date {
        let midnight = convert(args.remove(1), &Type::Timestamp, context)?;
        args.push(midnight);
    }
    let Some(name) = args[0].as_str() else {
        return Ok(any_field::<Float8>("date_part", args, context, float));
    };
    let field = Field::of_type(name, &args[1].ty)?;
    let (_, scale) = field.digits(&args[1].ty);
    Ok(known_field::<Float64Type>(field, args.remove(1), Type::Float8, context, move |units| {
        float(units, scale)
    }))
}

#[inline]
fn float(extracted: Extracted, scale: u8) -> f64 {
    match extracted {
        Ok(units) if scale == 0 => units as i64 as f64,
        Ok(units) => units as f64 / 10_f64.powi(scale.into()),
        Err(Infinity(true)) => f64::INFINITY,
        Err(Infinity(false)) => f64::NEG_INFINITY,
    }
}

fn known_field<O: ArrowPrimitiveType<Native: Whole>>(
    field: Field,
    value: Typed,
    returns: Type,
    context: &Context,
    number: impl Fn(Extracted) -> O::Native + Copy + Send + Sync + 'static,
) -> Typed {
    let (ty, zone) = (value.ty.clone(), context.zone.of_type(&value.ty));
    let name = format!("extract[{field:?}]");
    match ty {
        Type::Date if field.is_unbounded(&ty) => {
            apply::<Date32Type, O>(name, value, returns, Order::Rising, move |date| {
                Ok(number(field.of_date(date)))
            })
        }
        Type::Timestamp | Type::Timestamptz if field.is_unbounded(&ty) => {
            let fractional = returns == Type::Float8 && field.digits(&ty).1 > 0;
            let order = if fractional { Order::Unknown } else { Order::RisingIn(zone.clone()) };
            apply::<Micros, O>(name, value, returns, order, move |timestamp| {
                Ok(number(field.of_timestamp(timestamp, &zone)))
            })
        }
        _ => {
            let storage = returns.storage();
            let finite = move |extracted: Extracted| extracted.is_ok().then(|| number(extracted));
            let kernel = Kernel::new(name, returns, move |arrays, rows| {
                let values = &arrays[0];
                let results: PrimitiveArray<O> = match ty {
                    Type::Date => values
                        .as_primitive::<Date32Type>()
                        .unary_opt(|date| finite(field.of_date(date))),
                    Type::Timestamp | Type::Timestamptz => values
                        .as_primitive::<Micros>()
                        .unary_opt(|timestamp| finite(field.of_timestamp(timestamp, &zone))),
                    _ => (0..rows)
                        .map(|row| field.of_row(values, row, &ty, &zone).map(number))
                        .collect(),
                };
                Ok(Arc::new(results.with_data_type(storage.clone())) as ArrayRef)
            });
            kernel.call([value])
        }
    }
}

/// The field that each row names, as a number that may be infinite.
fn any_field<R: Native>(
    name: &str,
    args: Vec<Typed>,
    context: &Context,
    number: fn(Extracted, u8) -> R::Out<'static>,
) -> Typed {
    let (ty, zone) = (args[1].ty.clone(), context.zone.of_type(&args[1].ty));
    let kernel = Kernel::new(name, R::ty(), move |arrays, rows| {
        let (names, values) = (Text::downcast(&arrays[0]), &arrays[1]);
        let mut field = None;
        let mut results = Vec::with_capacity(rows);
        for row in 0..rows {
            if row < names.len() {
                field = Text::read(names, row).map(|name| Field::of_type(name, &ty)).transpose()?;
            }
            results.push(field.and_then(|field| {
                let extracted = field.of_row(values, row.min(values.len() - 1), &ty, &zone)?;
                Some(number(extracted, field.digits(&ty).1))
            }));
        }
        Ok(R::collect(results))
    });
    kernel.with_short_constants().call(args)
}
