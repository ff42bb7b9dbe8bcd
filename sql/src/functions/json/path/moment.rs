//! The dates and times that a path's methods read from strings.
//!
//! An item keeps its type and its ISO text. That text reads as any type that the item converts to.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use regex::Regex;

use super::evaluate::Query;
use super::template::{self, Reading};
use crate::types::{NO_TYPMOD, Type};
use crate::values::json::{Value, export};
use crate::values::{Lambda, cast, parse, typmod};
use crate::{Context, Error, Result};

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
            [Value::Number(digits)] => typmod(&to, &[digits.parse().unwrap_or(i32::MAX)])?,
            [Value::String(template)] => return by_template(text, template),
            _ => NO_TYPMOD,
        };
        let unrecognized = || {
            error!(InvalidArgumentForSqlJsonDatetime, "{name} format is not recognized: \"{text}\"")
        };
        let (from, offset) = recognize(text)?.ok_or_else(unrecognized)?;
        parse(text, &from, self.context).map_err(|_| unrecognized())?;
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

        // A `timestamptz` that stays one is shown at the offset that it was written with.
        let text = if from == Type::Timestamptz && from == to {
            let (local, offset) = text.split_at(offset);
            let zoned =
                self.restated(&format!("00:00{offset}"), &Type::Timetz, &Type::Timetz, NO_TYPMOD)?;
            self.restated(local, &Type::Timestamp, &Type::Timestamp, precision)?
                + &zoned["00:00:00".len()..]
        } else {
            self.restated(text, &from, &to, precision)?
        };
        Ok(Value::Moment(Box::new((to, text))))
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
            (true, true) => Type::Timestamptz,
            (true, false) => Type::Timestamp,
            (false, true) => Type::Timetz,
            (false, false) => Type::Time,
        };
        Ok(parse(left, &common, self.context)?.partial_cmp(&parse(right, &common, self.context)?))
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
        restated(value, from, to, precision, self.context)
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

/// The ISO text of `value::to(precision)`, for an array of one value of type `from`.
fn restated(
    value: ArrayRef,
    from: &Type,
    to: &Type,
    precision: i32,
    context: &Arc<Context>,
) -> Result<String> {
    let value =
        Lambda::unary(from, |value| cast(value, to, precision, context))?.apply(&[value])?;
    Ok(iso_text(export(&value, to, context)?.value(0), to))
}

fn by_template(text: &str, template: &str) -> Result<Value<'static>> {
    let Reading { ty, local, offset } = template::read(text, template)?;
    let local_type = match &ty {
        Type::Timestamptz => &Type::Timestamp,
        Type::Timetz => &Type::Time,
        other => other,
    };
    let utc = Arc::new(Context::detached());
    let mut text = restated(local, &Type::Timestamptz, local_type, NO_TYPMOD, &utc)?;
    if has_zone(&ty) {
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
        let end = text.trim_end_matches(" BC").len();
        text.insert_str(end, &format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60));
    }
    Ok(Value::Moment(Box::new((ty, text))))
}

/// The type that ISO text has the parts of, and where its offset starts.
fn recognize(text: &str) -> Result<Option<(Type, usize)>> {
    static PARTS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r"^(\d+-\d+-\d+)?(?:(?:^|[ T])(\d+:\d+:\d+(?:\.\d{1,6})?) ?([+-]\d+(?::\d+)?|Z|UTC|GMT)?)?$",
        )
    });
    let Some(parts) = PARTS.as_ref().map_err(Error::internal)?.captures(text) else {
        return Ok(None);
    };
    let ty = match [1, 2, 3].map(|group| parts.get(group).is_some()) {
        [true, false, _] => Type::Date,
        [true, true, false] => Type::Timestamp,
        [true, true, true] => Type::Timestamptz,
        [false, true, false] => Type::Time,
        [false, true, true] => Type::Timetz,
        [false, false, _] => return Ok(None),
    };
    Ok(Some((ty, parts.get(3).map_or(text.len(), |offset| offset.start()))))
}
