//! `date_trunc` and `date_bin`.

use arrow::datatypes::TimestampMicrosecondType as Micros;
use datafusion::common::ScalarValue;

use super::extract::Field;
use crate::datetime::calendar::{Civil, SECOND, checked_timestamp, is_finite, iso_weekday, split};
use crate::datetime::monotonic::{Order, apply};
use crate::datetime::{Span, Unit, Zone};
use crate::registry::native::{Text, Timestamp, Timestamptz};
use crate::registry::{Body, Call, Kernel, Registry};
use crate::types::Type;
use crate::{Result, Typed};

pub(super) fn register(registry: &mut Registry) {
    for ty in [Type::Timestamp, Type::Timestamptz] {
        registry.add("date_trunc", [Type::Text, ty.clone()], ty.clone(), Body::scalar(date_trunc));
        registry.add(
            "date_bin",
            [Type::Interval, ty.clone(), ty.clone()],
            ty,
            Body::scalar(date_bin),
        );
    }
    registry.add(
        "date_trunc",
        [Type::Text, Type::Timestamptz, Type::Text],
        Type::Timestamptz,
        Body::scalar(date_trunc),
    );
    registry.scalar::<(Text, Span), Span>("date_trunc", |_, (name, span)| {
        match unit(name, &Type::Interval)? {
            Unit::Week => Err(Field::unsupported(name, &Type::Interval)),
            _ if !span.is_finite() => Ok(span),
            Unit::Day => Ok(Span { micros: 0, ..span }),
            unit if unit < Unit::Day => {
                Ok(Span { micros: span.micros - span.micros % unit.size(), ..span })
            }
            unit => Ok(Span {
                months: span.months - span.months % unit.size() as i32,
                ..Span::default()
            }),
        }
    });
}

fn unit(name: &str, ty: &Type) -> Result<Unit> {
    match Field::parse(name, ty)? {
        // Only `extract` knows this spelling of minutes.
        Field::Unit(unit) if !name.eq_ignore_ascii_case("mm") => Ok(unit),
        Field::Timezone | Field::TimezoneHour | Field::TimezoneMinute => {
            Err(Field::unsupported(name, ty))
        }
        _ => Err(Field::unknown(name, ty)),
    }
}

fn date_trunc(Call { mut args, context, .. }: Call<'_>) -> Result<Typed> {
    let ty = args[1].ty.clone();
    let zone = match args.get(2) {
        Some(name) => name.as_str().map(Zone::for_calendar).transpose()?,
        None => Some(context.zone.of_type(&ty)),
    };
    if let Some((name, zone)) = args[0].as_str().zip(zone) {
        let (unit, order) = (unit(name, &ty)?, Order::RisingIn(zone.clone()));
        let name = format!("date_trunc[{unit:?} {}]", zone.key());
        return Ok(apply::<Micros, Micros>(name, args.remove(1), ty, order, move |value| {
            truncate(value, unit, &zone)
        }));
    }
    const NAME: &str = "date_trunc";
    let kernel = match (ty, args.len()) {
        (Type::Timestamp, _) => {
            Kernel::by_row::<(Text, Timestamp), Timestamp>(NAME, context, |_, (name, local)| {
                truncate(local, unit(name, &Type::Timestamp)?, &Zone::UTC)
            })
        }
        (_, 2) => Kernel::by_row::<(Text, Timestamptz), Timestamptz>(
            NAME,
            context,
            |context, (name, instant)| {
                truncate(instant, unit(name, &Type::Timestamptz)?, &context.zone)
            },
        ),
        _ => Kernel::by_row::<(Text, Timestamptz, Text), Timestamptz>(
            NAME,
            context,
            |_, (name, instant, zone)| {
                truncate(instant, unit(name, &Type::Timestamptz)?, &Zone::for_calendar(zone)?)
            },
        ),
    };
    Ok(kernel.call(args))
}

#[inline]
fn truncate(timestamp: i64, unit: Unit, zone: &Zone) -> Result<i64> {
    if !is_finite(timestamp) {
        return Ok(timestamp);
    }
    let (days, time) =
        split(timestamp.saturating_add(i64::from(zone.offset_at(timestamp)) * SECOND));
    let start = match unit {
        // The offset is kept, so that a repeated hour stays two hours.
        _ if unit < Unit::Day => return Ok(timestamp.saturating_sub(time % unit.size())),
        Unit::Day => days,
        Unit::Week => days - iso_weekday(days) + 1,
        _ => {
            let date = Civil::of(days);
            // Centuries and millennia start with their year 1.
            let years = date.year - i64::from(unit >= Unit::Century);
            let surplus = (years * 12 + date.month - 1).rem_euclid(unit.size());
            Civil { day: 1, ..date }.plus_months(-surplus).days()
        }
    };
    zone.instant_on(start, 0)
}

fn date_bin(Call { mut args, context, .. }: Call<'_>) -> Result<Typed> {
    type Row = (Span, Timestamp, Timestamp);
    let ty = args[1].ty.clone();
    if let Some(&ScalarValue::IntervalMonthDayNano(Some(stride))) = args[0].as_constant()
        && let Some(&ScalarValue::TimestampMicrosecond(Some(origin), _)) = args[2].as_constant()
    {
        let stride = stride_micros(stride.into())?;
        let name = format!("date_bin[{stride} {origin}]");
        return Ok(apply::<Micros, Micros>(
            name,
            args.remove(1),
            ty,
            Order::Rising,
            move |value| bin(stride, value, origin),
        ));
    }
    let each = |_: &_, (stride, value, origin)| bin(stride_micros(stride)?, value, origin);
    let kernel = match ty {
        Type::Timestamp => Kernel::by_row::<Row, Timestamp>("date_bin", context, each),
        _ => Kernel::by_row::<Row, Timestamptz>("date_bin", context, each),
    };
    Ok(kernel.call(args))
}

fn stride_micros(stride: Span) -> Result<i64> {
    if !stride.is_finite() {
        bail!(DatetimeFieldOverflow, "timestamps cannot be binned into infinite intervals");
    }
    if stride.months != 0 {
        bail!(
            FeatureNotSupported,
            "timestamps cannot be binned into intervals containing months or years"
        );
    }
    match i64::try_from(stride.length()) {
        Ok(micros @ 1..) => Ok(micros),
        Ok(_) => bail!(DatetimeFieldOverflow, "stride must be greater than zero"),
        Err(_) => Err(Span::out_of_range()),
    }
}

#[inline]
fn bin(stride: i64, timestamp: i64, origin: i64) -> Result<i64> {
    if !is_finite(timestamp) {
        return Ok(timestamp);
    }
    if !is_finite(origin) {
        bail!(DatetimeFieldOverflow, "origin out of range");
    }
    let distance = timestamp.checked_sub(origin).ok_or_else(Span::out_of_range)?;
    checked_timestamp(0, timestamp.saturating_sub(distance.rem_euclid(stride)))
}
