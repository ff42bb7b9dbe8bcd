//! The types of settings: how a value is read, stored and shown.

use lakegate_sql::datetime::{DateStyle, Zone};
use lakegate_sql::{Error, Result, bail, error, values};

use super::{Settings, list};

/// A setting's type. Values are stored as the text that `pg_settings.setting` shows.
#[derive(Debug)]
pub(super) enum Kind {
    Bool,
    /// A count of a unit, between two bounds.
    Integer(Unit, i64, i64),
    Real(f64, f64),
    Choice(&'static [&'static str]),
    Text,
    /// Text that others will see, so printable ASCII only.
    Label,
    /// A list of identifiers.
    Names,
    Encoding,
    TimeZone,
    DateStyle,
    /// The connected user; or `none`, where that is allowed.
    Role,
}

/// What an integer setting counts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    None,
    Milliseconds,
    Seconds,
    Bytes,
    Kilobytes,
    Blocks,
}

/// Suffixes and their sizes, largest first.
type Suffixes = &'static [(&'static str, i64)];

const TIMES: Suffixes = &[
    ("d", 86_400_000_000),
    ("h", 3_600_000_000),
    ("min", 60_000_000),
    ("s", 1_000_000),
    ("ms", 1_000),
    ("us", 1),
];
const SIZES: Suffixes =
    &[("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)];

impl Unit {
    /// Its name, its size, and the suffixes that convert to it.
    fn describe(self) -> (Option<&'static str>, i64, Suffixes) {
        match self {
            Self::None => (None, 1, &[]),
            Self::Milliseconds => (Some("ms"), 1_000, TIMES),
            Self::Seconds => (Some("s"), 1_000_000, TIMES),
            Self::Bytes => (Some("B"), 1, SIZES),
            Self::Kilobytes => (Some("kB"), 1 << 10, SIZES),
            Self::Blocks => (Some("8kB"), 8 << 10, SIZES),
        }
    }

    fn parse(self, name: &str, text: &str) -> Result<i64> {
        let (_, size, suffixes) = self.describe();
        let trimmed = text.trim_ascii();
        let digits = trimmed.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let number: f64 = digits.trim_ascii_end().parse().map_err(|_| invalid(name, text))?;
        let scale = match &trimmed[digits.len()..] {
            "" => size,
            given => match suffixes.iter().find(|(suffix, _)| *suffix == given) {
                Some((_, scale)) => *scale,
                None if suffixes.is_empty() => return Err(invalid(name, text)),
                None => {
                    let valid = itertools::join(suffixes.iter().rev().map(|unit| unit.0), ", ");
                    let hint = format!("Valid units for this parameter are {valid}.");
                    return Err(invalid(name, text).with_hint(hint));
                }
            },
        };
        Ok((number * scale as f64 / size as f64).round_ties_even() as i64)
    }

    /// `count` in the largest unit that divides it.
    fn display(self, count: i64) -> Option<String> {
        let (_, size, suffixes) = self.describe();
        let total = count.checked_mul(size).filter(|total| *total > 0)?;
        let (suffix, scale) = suffixes.iter().find(|(_, scale)| total % scale == 0)?;
        Some(format!("{}{suffix}", total / scale))
    }
}

impl Kind {
    /// The value to store for `text`, given the settings so far.
    pub(super) fn parse(&self, name: &str, text: &str, settings: &Settings) -> Result<String> {
        Ok(match *self {
            Self::Bool => match parse_bool(text) {
                Some(value) => on_or_off(value).to_owned(),
                None => {
                    bail!(InvalidParameterValue, "parameter \"{name}\" requires a Boolean value")
                }
            },
            Self::Integer(unit, min, max) => within(name, unit.parse(name, text)?, min, max)?,
            Self::Real(min, max) => {
                let value = text.trim_ascii().parse().map_err(|_| invalid(name, text))?;
                within::<f64>(name, value, min, max)?
            }
            Self::Choice(choices) => {
                let find = |text: &str| choices.iter().find(|c| c.eq_ignore_ascii_case(text));
                let Some(choice) = find(text).or_else(|| find(on_or_off(parse_bool(text)?))) else {
                    let hint = format!("Available values: {}.", choices.join(", "));
                    return Err(invalid(name, text).with_hint(hint));
                };
                (*choice).to_owned()
            }
            Self::Text => text.to_owned(),
            Self::Label => (text[..text.floor_char_boundary(63)].bytes())
                .map(|byte| match byte {
                    b' '..=b'~' => char::from(byte).to_string(),
                    _ => format!("\\x{byte:02x}"),
                })
                .collect(),
            Self::Names if list::split_names(text).is_some() => text.to_owned(),
            Self::Names => return Err(invalid(name, text).with_detail("List syntax is invalid.")),
            Self::Encoding => {
                let letters = text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
                match letters.to_ascii_uppercase().as_str() {
                    "UTF8" | "UNICODE" => "UTF8".to_owned(),
                    "SQLASCII" => "SQL_ASCII".to_owned(),
                    other => other.to_owned(),
                }
            }
            Self::TimeZone => Zone::parse(text)?.to_string(),
            Self::DateStyle => DateStyle::parse(text, settings.style()?.date)?.to_string(),
            Self::Role if text == settings.value("session_authorization") => text.to_owned(),
            Self::Role if text == "none" && name == "role" => text.to_owned(),
            Self::Role => bail!(InvalidParameterValue, "role \"{text}\" does not exist"),
        })
    }

    /// A stored value as `SHOW` prints it.
    pub(super) fn display(&self, value: &str) -> String {
        let with_unit = match self {
            Self::Integer(unit, ..) => value.parse().ok().and_then(|count| unit.display(count)),
            _ => None,
        };
        with_unit.unwrap_or_else(|| value.to_owned())
    }

    pub(super) fn vartype(&self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Integer(..) => "integer",
            Self::Real(..) => "real",
            Self::Choice(_) => "enum",
            _ => "string",
        }
    }

    pub(super) fn unit(&self) -> Option<&'static str> {
        if let Self::Integer(unit, ..) = self { unit.describe().0 } else { None }
    }

    pub(super) fn bounds(&self) -> Option<(String, String)> {
        match self {
            Self::Integer(_, min, max) => Some((min.to_string(), max.to_string())),
            Self::Real(min, max) => Some((min.to_string(), max.to_string())),
            _ => None,
        }
    }

    pub(super) fn choices(&self) -> Option<&'static [&'static str]> {
        if let Self::Choice(choices) = self { Some(choices) } else { None }
    }
}

/// A Boolean as SQL reads it, but with no space around it.
fn parse_bool(text: &str) -> Option<bool> {
    values::parse_bool(text).filter(|_| text.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

fn on_or_off(value: bool) -> &'static str {
    if value { "on" } else { "off" }
}

fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    min: T,
    max: T,
) -> Result<String> {
    if !(&min..=&max).contains(&&value) {
        bail!(
            InvalidParameterValue,
            "{value} is outside the valid range for parameter \"{name}\" ({min} .. {max})"
        );
    }
    Ok(value.to_string())
}

fn invalid(name: &str, text: &str) -> Error {
    error!(InvalidParameterValue, "invalid value for parameter \"{name}\": \"{text}\"")
}
