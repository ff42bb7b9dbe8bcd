//! The dates and times that a path's methods read from strings.
//!
//! An item keeps its type and its ISO text. That text reads as any type that the item converts to.

use std::cmp::Ordering;

use super::evaluate::Query;
use super::template::{self, Reading};
use crate::Result;
use crate::types::{NO_TYPMOD, Type};
use crate::values::json::{Value, export};
use crate::values::{Lambda, cast, parse, typmod};

/// The type that a method makes, if it is one of these. `Unknown` lets the text decide.
pub(super) fn type_of_method(name: &str) -> Option<Type> {
    Some(match name {
        "datetime" => Type::Unknown,
        "date" => Type::Date,
        "time" => Type::Time,
        "time_tz" => Type::Timetz,
        "timestamp" => Type::Timestamp,
        "timestamp_tz" => Type::Timestamptz,
        _ => return None,
    })
}

fn has_zone(ty: &Type) -> bool {
    matches!(ty, Type::Timetz | Type::Timestamptz)
}

fn has_date(ty: &Type) -> bool {
    !matches!(ty, Type::Time | Type::Timetz)
}

impl Query<'_> {
    /// `item.name(arguments)`, for a method that makes `to`.
    pub(super) fn moment(
        &self,
        name: &str,
        arguments: &[Value<'_>],
        item: &Value<'_>,
        to: Type,
    ) -> Result<Value<'static>> {
        let Value::String(text) = item else {
            bail!(
                InvalidArgumentForSqlJsonDatetime,
                "jsonpath item method .{name}() can only be applied to a string"
            );
        };
        let precision = match arguments {
            [Value::Number(digits)] => {
                let digits = digits.parse().map_err(|_| {
                    error!(InvalidArgumentForSqlJsonDatetime, "precision of jsonpath item method .{name}() is out of range for type integer")
                })?;
                typmod(&to, &[digits])?
            }
            [Value::String(template)] => return template::read(text, template).map(item_of),
            _ => NO_TYPMOD,
        };
        let unrecognized = || {
            error!(InvalidArgumentForSqlJsonDatetime, "{name} format is not recognized: \"{text}\"")
        };
        let mut reading = template::read(text, &iso_template(text)).map_err(|_| unrecognized())?;
        let from = reading.ty.clone();
        let to = if to == Type::Unknown { from.clone() } else { to };
        let converts = match (&from, &to) {
            (Type::Date, _) => has_date(&to),
            (Type::Timestamp, _) => to != Type::Timetz,
            (Type::Timestamptz, _) => true,
            _ => !has_date(&to),
        };
        if !converts {
            return Err(unrecognized());
        }
        self.check_zone(&from, &to)?;

        if from != to {
            let text = self.restated(&reading.text(), &from, &to, precision)?;
            return Ok(Value::Moment(Box::new((to, text))));
        }
        // A value that keeps its type is shown at the offset that it was written with.
        if precision != NO_TYPMOD {
            let local = if has_date(&to) { Type::Timestamp } else { Type::Time };
            reading.local = self.restated(&reading.local, &local, &local, precision)?;
        }
        Ok(item_of(reading))
    }

    /// The order of two items, unless only one has a date.
    pub(super) fn compare_moments(
        &self,
        (left_type, left): &(Type, String),
        (right_type, right): &(Type, String),
    ) -> Result<Option<Ordering>> {
        if has_date(left_type) != has_date(right_type) {
            return Ok(None);
        }
        self.check_zone(left_type, right_type)?;
        let common = match (has_date(left_type), has_zone(left_type) || has_zone(right_type)) {
            _ if left_type == right_type => left_type.clone(),
            (true, true) => Type::Timestamptz,
            (true, false) => Type::Timestamp,
            (false, true) => Type::Timetz,
            (false, false) => Type::Time,
        };
        Ok(match [left, right].map(|text| parse(text, &common, self.context)) {
            [Ok(left), Ok(right)] => left.partial_cmp(&right),
            // Dates reach further than timestamps.
            [Err(_), Ok(_)] if *left_type == Type::Date => Some(Ordering::Greater),
            [Ok(_), Err(_)] if *right_type == Type::Date => Some(Ordering::Less),
            [Err(error), _] | [_, Err(error)] => return Err(error),
        })
    }

    fn check_zone(&self, from: &Type, to: &Type) -> Result<()> {
        if has_zone(from) == has_zone(to) || self.uses_zone {
            return Ok(());
        }
        let (from, to) = (from.definition().name, to.definition().name);
        Err(error!(
            FeatureNotSupported,
            "cannot convert value from {from} to {to} without time zone usage"
        )
        .with_hint("Use *_tz() function for time zone support."))
    }

    /// The ISO text of `text::from::to(precision)`.
    fn restated(&self, text: &str, from: &Type, to: &Type, precision: i32) -> Result<String> {
        let value = parse(text, from, self.context)?.to_array()?;
        let convert = Lambda::unary(from, |value| cast(value, to, precision, self.context))?;
        Ok(iso_text(export(&convert.apply(&[value])?, to, self.context)?.value(0), to))
    }
}

/// Whether values of a type are dates or times to a path.
pub(super) fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Time | Type::Timetz | Type::Timestamp | Type::Timestamptz)
}

/// The text of an item, from what `to_json` makes of its value.
pub(super) fn iso_text(json: &str, ty: &Type) -> String {
    let text = json.trim_matches('"').to_owned();
    // Unlike `to_json`, a path always shows the minutes of a time's offset.
    let lacks_minutes = *ty == Type::Timetz && text.matches(':').count() == 2;
    if lacks_minutes { text + ":00" } else { text }
}

fn item_of(reading: Reading) -> Value<'static> {
    Value::Moment(Box::new((reading.ty.clone(), reading.text())))
}

/// The one of the ISO templates that may fit a text.
fn iso_template(text: &str) -> String {
    let Some((before, after)) = text.split_once(':') else { return "YYYY-MM-DD".into() };
    let date = match (before.contains('-'), before.contains('T')) {
        (false, _) => "",
        (true, false) => "YYYY-MM-DD ",
        (true, true) => "YYYY-MM-DD\"T\"",
    };
    let fraction = if after.contains('.') { ".US" } else { "" };
    let has_zone = after.trim_end().contains(|c: char| !c.is_ascii_digit() && c != ':' && c != '.');
    format!("{date}HH24:MI:SS{fraction}{}", if has_zone { "TZ" } else { "" })
}
