//! Values to and from strings, as Java spells them.

use std::fmt::{Display, LowerExp};
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Float32Array,
    Float64Array, Int16Array, Int32Array, Int64Array, StringViewArray, TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, TimestampMicrosecondType};
use chrono::{DateTime, NaiveDate, NaiveDateTime, Timelike};
use itertools::Itertools;
use lakegate_sql::number::Numeric;
use lakegate_sql::types::Type;
use lakegate_sql::{Error, Result};

/// Outside ORC, every other string is true.
const FALSE_WORDS: [&str; 5] = ["false", "off", "no", "0", ""];

/// Strings as values of type `to`, or NULL where they are none.
pub(super) fn parse(strings: &ArrayRef, to: &Type, is_orc: bool) -> Result<ArrayRef> {
    fn each<T, A: FromIterator<Option<T>> + Array + 'static>(
        strings: &ArrayRef,
        parse: impl Fn(&str) -> Option<T>,
    ) -> A {
        strings.as_string_view().iter().map(|text| parse(text?)).collect()
    }
    let strings = &cast(strings, &DataType::Utf8View)?;
    Ok(match to.storage() {
        DataType::Boolean => Arc::new(each::<_, BooleanArray>(strings, |text| match is_orc {
            true => Some(text.parse::<i64>().ok()? != 0),
            false => Some(!FALSE_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))),
        })),
        DataType::Int16 => Arc::new(each::<_, Int16Array>(strings, |text| match is_orc {
            true => text.parse::<i16>().ok(),
            // Hive reads an `int`, and keeps its low bits.
            false => Some(text.parse::<i32>().ok()? as i16),
        })),
        DataType::Int32 => Arc::new(each::<i32, Int32Array>(strings, |text| text.parse().ok())),
        DataType::Int64 => Arc::new(each::<i64, Int64Array>(strings, |text| text.parse().ok())),
        DataType::Float32 => Arc::new(each::<f32, Float32Array>(strings, |it| float(it, is_orc))),
        DataType::Float64 => Arc::new(each::<f64, Float64Array>(strings, |it| float(it, is_orc))),
        DataType::Decimal128(precision, scale) => {
            let units = each::<_, Decimal128Array>(strings, |text| {
                let number: Numeric = is_decimal(text.trim()).then_some(text)?.parse().ok()?;
                let units = number.to_units(scale.try_into().ok()?)?;
                (units.unsigned_abs() < 10_u128.pow(precision.into())).then_some(units)
            });
            Arc::new(units.with_precision_and_scale(precision, scale)?)
        }
        DataType::Date32 => Arc::new(each::<_, Date32Array>(strings, |text| {
            NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().map(Date32Type::from_naive_date)
        })),
        DataType::Timestamp(..) => {
            Arc::new(each::<_, TimestampMicrosecondArray>(strings, |text| {
                Some(timestamp(text)?.and_utc().timestamp_micros())
            }))
        }
        _ => return Err(Error::internal(format!("strings are not coerced to {to}"))),
    })
}

/// Booleans, floats, bytes or timestamps in microseconds, as strings.
pub(super) fn print(values: &ArrayRef, is_orc: bool) -> Result<ArrayRef> {
    let strings: StringViewArray = match values.data_type() {
        DataType::Boolean => {
            values.as_boolean().iter().map(|it| Some(if it? { "TRUE" } else { "FALSE" })).collect()
        }
        DataType::Float32 => {
            values.as_primitive::<Float32Type>().iter().map(|x| float_text(x?, is_orc)).collect()
        }
        DataType::Float64 => {
            values.as_primitive::<Float64Type>().iter().map(|x| float_text(x?, is_orc)).collect()
        }
        DataType::Timestamp(..) => {
            let times = values.as_primitive::<TimestampMicrosecondType>();
            times.iter().map(|micros| timestamp_text(micros?)).collect()
        }
        _ => {
            let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).join(" ");
            let bytes = cast(values, &DataType::BinaryView)?;
            bytes.as_binary_view().iter().map(|bytes| bytes.map(hex)).collect()
        }
    };
    Ok(Arc::new(strings))
}

/// Rust and PostgreSQL also read words, other bases or underscores, which Java does not.
fn is_decimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
}

fn float<T: FromStr>(text: &str, is_orc: bool) -> Option<T> {
    let text = text.trim();
    match text.trim_start_matches(['+', '-']) {
        "NaN" if is_orc => None,
        "NaN" | "Infinity" => text.parse().ok(),
        _ => {
            let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
            digits.parse().ok().filter(|_| is_decimal(digits))
        }
    }
}

fn float_text<T: Copy + Display + LowerExp + Into<f64>>(x: T, is_orc: bool) -> Option<String> {
    let with_point = |digits: &str| match digits.contains('.') {
        true => digits.to_owned(),
        false => format!("{digits}.0"),
    };
    Some(match x.into() {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        wide if wide.is_nan() => return (!is_orc).then(|| "NaN".to_owned()),
        wide if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) => with_point(&x.to_string()),
        _ => {
            let scientific = format!("{x:e}");
            let (digits, exponent) = scientific.split_once('e')?;
            format!("{}E{exponent}", with_point(digits))
        }
    })
}

/// Hive takes the seconds, and the whole time of day, to be optional.
fn timestamp(text: &str) -> Option<NaiveDateTime> {
    let forms = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M"];
    let time = forms.iter().find_map(|form| NaiveDateTime::parse_from_str(text, form).ok());
    time.or_else(|| NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0))
}

fn timestamp_text(micros: i64) -> Option<String> {
    let time = DateTime::from_timestamp_micros(micros)?;
    let fraction = format!(".{:09}", time.nanosecond());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    Some(format!("{}{fraction}", time.format("%Y-%m-%d %H:%M:%S")))
}
