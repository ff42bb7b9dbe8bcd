//! The item methods of a path, such as `.floor()`.

use std::borrow::Cow;
use std::fmt::Display;

use datafusion::common::ScalarValue;

use crate::number::Numeric;
use crate::types::Type;
use crate::values::json::Value;
use crate::values::{parse, parse_bool, typmod};
use crate::{Context, Result};

pub(super) fn number(value: impl Display) -> Value<'static> {
    Value::Number(value.to_string().into())
}

/// The item that a method makes of another.
pub(super) fn call_method<'a>(
    name: &str,
    arguments: &[Value<'_>],
    item: &Value<'a>,
    context: &Context,
) -> Result<Value<'a>> {
    let only = |kinds: &str| {
        error!(
            NonNumericSqlJsonItem,
            "jsonpath item method .{name}() can only be applied to {kinds}"
        )
    };
    Ok(match (name, item) {
        ("type", _) => Value::String(type_name(item).into()),
        ("keyvalue", _) => {
            bail!(
                SqlJsonObjectNotFound,
                "jsonpath item method .keyvalue() can only be applied to an object"
            )
        }
        ("abs", Value::Number(digits)) => number(digits.trim_start_matches('-')),
        ("floor", Value::Number(digits)) => number(digits.parse::<Numeric>()?.floor()),
        ("ceiling", Value::Number(digits)) => number(digits.parse::<Numeric>()?.ceil()),
        ("abs" | "floor" | "ceiling", _) => return Err(only("a numeric value")),
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => item.clone(),
        ("string", Value::Number(_) | Value::Bool(_)) => Value::String(item.to_text().into()),
        ("string", Value::Moment(moment)) => Value::String(moment.1.clone().into()),
        (_, Value::Number(text) | Value::String(text)) => {
            let is_string = matches!(item, Value::String(_));
            let modifiers = arguments.iter().map(|digits| digits.to_text().parse::<i32>());
            let modifiers = modifiers.collect::<Result<Vec<_>, _>>().map_err(|_| {
                error!(
                    NonNumericSqlJsonItem,
                    "an argument of jsonpath item method .{name}() is out of range for type integer"
                )
            })?;
            typmod(&Type::NUMERIC, &modifiers)?;
            conversion(name, &modifiers, text, is_string, context).ok_or_else(|| {
                error!(
                    NonNumericSqlJsonItem,
                    "argument \"{text}\" of jsonpath item method .{name}() is invalid"
                )
            })?
        }
        ("string" | "boolean", _) => return Err(only("a boolean, string, or numeric value")),
        _ => return Err(only("a string or numeric value")),
    })
}

fn type_name(item: &Value<'_>) -> &'static str {
    match item {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::Moment(moment) => moment.0.definition().sql_name,
    }
}

/// What `.keyvalue()` makes of a member of the object with this id.
pub(super) fn key_value<'a>((key, value): &(Cow<'a, str>, Value<'a>), id: usize) -> Value<'a> {
    let members =
        [("id", number(id)), ("key", Value::String(key.clone())), ("value", value.clone())];
    Value::Object(members.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// Converts a number or a string to the type that a method is named for.
fn conversion(
    name: &str,
    modifiers: &[i32],
    text: &str,
    is_string: bool,
    context: &Context,
) -> Option<Value<'static>> {
    let numeric = || text.parse::<Numeric>().ok().filter(Numeric::is_finite);
    let integer = || match is_string {
        true => i64::try_from(parse(text, &Type::Int8, context).ok()?).ok(),
        false => numeric()?.to_i64().ok(),
    };
    Some(match name {
        "boolean" if is_string => Value::Bool(parse_bool(text).filter(|_| text.trim() == text)?),
        "boolean" => Value::Bool(text.parse::<i32>().ok()? != 0),
        "bigint" => number(integer()?),
        "integer" => number(i32::try_from(integer()?).ok()?),
        "double" => match parse(text, &Type::Float8, context).ok()? {
            ScalarValue::Float64(Some(value)) if !value.is_finite() => return None,
            ScalarValue::Float64(Some(value)) if is_string => number(Numeric::from_f64(value)),
            _ => number(text),
        },
        _ => {
            let Some(precision) = modifiers.first() else { return Some(number(numeric()?)) };
            let scale = modifiers.get(1).copied().unwrap_or(0);
            let rounded = numeric()?.round(scale).ok()?;
            let limit: Numeric = format!("1e{}", precision - scale).parse().ok()?;
            number(Some(&rounded).filter(|value| value.abs() < limit)?)
        }
    })
}
