//! The text that the OpenX SerDe gives a string column for a value that is no string.

use std::fmt::Write;

use lakegate_catalog::format::{JsonValue, radix_integer};
use lakegate_sql::Result;

/// A bare word, or an object or array as standard JSON with no spaces.
pub(super) fn text(value: JsonValue<'_>) -> Result<String> {
    if !value.is_object() && !value.is_array() {
        return Ok(literal(value.text).unwrap_or_else(|| value.text.to_owned()));
    }
    let mut json = String::new();
    write(value, &mut json)?;
    Ok(json)
}

fn write(value: JsonValue<'_>, json: &mut String) -> Result<()> {
    let (brackets, parts): (_, Vec<_>) = if value.is_object() {
        (['{', '}'], value.members()?.into_iter().map(|(key, part)| (Some(key), part)).collect())
    } else if value.is_array() {
        (['[', ']'], value.items()?.into_iter().map(|item| (None, item)).collect())
    } else {
        *json += &literal(value.text).unwrap_or_else(|| quoted(value));
        return Ok(());
    };
    json.push(brackets[0]);
    for (position, (key, part)) in parts.into_iter().enumerate() {
        json.extend((position > 0).then_some(','));
        json.extend(key.map(|key| quoted(key) + ":"));
        write(part, json)?;
    }
    json.push(brackets[1]);
    Ok(())
}

fn quoted(value: JsonValue<'_>) -> String {
    serde_json::Value::from(value.content()).to_string().replace("</", "<\\/")
}

fn literal(word: &str) -> Option<String> {
    let keyword = ["null", "true", "false"].into_iter().find(|it| it.eq_ignore_ascii_case(word));
    let integer = || radix_integer(word).map(|integer| integer.to_string());
    keyword.map(str::to_owned).or_else(integer).or_else(|| decimal(word))
}

/// A number as Java's `BigDecimal` prints it.
fn decimal(word: &str) -> Option<String> {
    let (mantissa, exponent) = word.split_once(['e', 'E']).unwrap_or((word, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = [whole, fraction].concat();
    if all.is_empty() || !all.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let digits = &all[all.find(|digit| digit != '0').unwrap_or(all.len() - 1)..];
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let power = digits.len() as i64 - 1 - scale;
    let is_plain = scale >= 0 && power >= -6;
    let places = if is_plain { scale as usize } else { digits.len() - 1 };
    let mut text = "0".repeat((places + 1).saturating_sub(digits.len())) + digits;
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    if !is_plain {
        write!(text, "E{power:+}").ok()?;
    }
    Some(if mantissa.starts_with('-') && digits != "0" { format!("-{text}") } else { text })
}
