//! `.datetime(template)`, which reads the patterns of `to_timestamp` by the standard's strict rules.
//!
//! The text is cut into its fields here, where any mismatch with the template is an error.
//! `to_timestamp` then makes a date and time of those fields.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;

use crate::datetime::Zone;
use crate::datetime::input::Cursor;
use crate::registry::native::{Native, Text, Timestamptz};
use crate::registry::{Body, Call, Registry};
use crate::types::Type;
use crate::values::Lambda;
use crate::{Context, Error, Result, Typed};

const SEPARATORS: &str = "-./,':; ";
const BAD_SEPARATOR: &str = "invalid datetime format separator";

/// What a template finds in a text.
pub(super) struct Reading {
    pub(super) ty: Type,
    /// The date and time as they are written, as an array of one `timestamptz` in UTC.
    pub(super) local: ArrayRef,
    /// Seconds east of UTC.
    pub(super) offset: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Date,
    Time,
    Zone,
}

#[derive(Clone, Copy)]
enum Form {
    /// So many digits, if another number follows at once.
    Number(usize),
    /// So many characters.
    Letters(usize),
    /// A name of any length.
    Name,
    /// `Y,YYY`
    Thousands,
}

enum Item {
    Field { spelling: &'static str, part: Part, form: Form, unpadded: bool, ordinal: bool },
    Literal(char),
}

/// No spelling follows another that it starts with.
#[rustfmt::skip]
const PATTERNS: &[(&str, Part, Form)] = {
    use Form::*;
    use Part::*;
    &[
        ("TZH TZM OF TZ", Zone, Number(2)),
        ("A.D. B.C.", Date, Letters(4)), ("AD BC", Date, Letters(2)),
        ("A.M. P.M.", Time, Letters(4)), ("AM PM", Time, Letters(2)),
        ("MONTH Month DAY Day RM", Date, Name), ("MON Mon DY Dy", Date, Letters(3)),
        ("Y,YYY", Date, Thousands), ("YYYY IYYY", Date, Number(4)),
        ("YYY IYY IDDD DDD", Date, Number(3)), ("YY IY CC MM DD WW IW", Date, Number(2)),
        ("Y ID I D W Q J", Date, Number(1)),
        ("US FF6", Time, Number(6)), ("SSSSS FF5", Time, Number(5)), ("SSSS FF4", Time, Number(4)),
        ("MS FF3", Time, Number(3)), ("HH24 HH12 HH MI SS FF2", Time, Number(2)),
        ("FF1", Time, Number(1)),
    ]
};

/// Whether an error lies in a template rather than in the text that it reads.
pub(super) fn is_bad_template(error: &Error) -> bool {
    error.message.starts_with(BAD_SEPARATOR)
}

pub(super) fn read(text: &str, template: &str) -> Result<Reading> {
    let items = items(template)?;
    let (mut rest, mut offset) = (Cursor(text), Offset::default());
    let (mut fields, mut patterns) = (String::new(), String::new());
    for (index, item) in items.iter().enumerate() {
        match *item {
            _ if rest.is_empty() => {
                bail!(InvalidDatetimeFormat, "input string is too short for datetime format")
            }
            Item::Literal(c) if rest.take() == Some(c) => {}
            Item::Literal(c) => bail!(InvalidDatetimeFormat, "unmatched format character \"{c}\""),
            Item::Field { spelling, part, form, unpadded, ordinal } => {
                let is_fixed = !(unpadded || ordinal) && starts_with_digit(items.get(index + 1));
                let invalid = || error!(InvalidDatetimeFormat, "invalid value for \"{spelling}\"");
                if part == Part::Zone {
                    offset.read(&mut rest, spelling, is_fixed).ok_or_else(invalid)?;
                    continue;
                }
                fields.extend([field(&mut rest, form, is_fixed).ok_or_else(invalid)?, "|"]);
                patterns.extend([spelling, "|"]);
                if ordinal {
                    field(&mut rest, Form::Letters(2), false);
                }
            }
        }
    }
    if !rest.0.trim_ascii_start().is_empty() {
        bail!(
            InvalidDatetimeFormat,
            "trailing characters remain in input string after datetime format"
        );
    }
    let has =
        |wanted| items.iter().any(|it| matches!(it, Item::Field { part, .. } if *part == wanted));
    let ty = match [Part::Date, Part::Time, Part::Zone].map(has) {
        [true, true, true] => Type::Timestamptz,
        [true, true, false] => Type::Timestamp,
        [true, false, false] => Type::Date,
        [false, true, true] => Type::Timetz,
        [false, true, false] => Type::Time,
        [true, false, true] => {
            bail!(InvalidDatetimeFormat, "datetime format is zoned but not timed")
        }
        [false, false, _] => {
            bail!(InvalidDatetimeFormat, "datetime format is not dated and not timed")
        }
    };
    let local = to_timestamp(fields, format!("FX{patterns}"))?;
    let instant = Timestamptz::downcast(&local).value(0);
    Ok(Reading { ty, offset: offset.seconds(instant, text)?, local })
}

fn items(template: &str) -> Result<Vec<Item>> {
    let (mut rest, mut items) = (Cursor(template), Vec::new());
    let keyword =
        |rest: &mut Cursor<'_>, word: &str| rest.eat(word) || rest.eat(&word.to_ascii_lowercase());
    while !rest.is_empty() {
        let unpadded = keyword(&mut rest, "FM");
        let _without_effect = keyword(&mut rest, "TM") || keyword(&mut rest, "FX");
        let found = PATTERNS.iter().find_map(|&(spellings, part, form)| {
            Some((spellings.split(' ').find(|word| keyword(&mut rest, word))?, part, form))
        });
        if let Some((spelling, part, form)) = found {
            let ordinal = keyword(&mut rest, "TH");
            items.push(Item::Field { spelling, part, form, unpadded, ordinal });
            continue;
        }
        match rest.take() {
            Some('"') => {
                while let Some(c) = rest.take().filter(|c| *c != '"') {
                    items.push(Item::Literal(if c == '\\' { rest.take().unwrap_or(c) } else { c }));
                }
            }
            Some(c) if SEPARATORS.contains(c) => items.push(Item::Literal(c)),
            Some(c) => bail!(InvalidDatetimeFormat, "{BAD_SEPARATOR}: \"{c}\""),
            None => {}
        }
    }
    Ok(items)
}

fn starts_with_digit(item: Option<&Item>) -> bool {
    match item {
        Some(Item::Field { spelling, part: Part::Zone, .. }) => *spelling == "TZM",
        Some(Item::Field { form, .. }) => matches!(form, Form::Number(_) | Form::Thousands),
        Some(Item::Literal(c)) => c.is_ascii_digit(),
        None => false,
    }
}

/// Passes over a field, and returns it.
fn field<'a>(rest: &mut Cursor<'a>, form: Form, is_fixed: bool) -> Option<&'a str> {
    let start = rest.0;
    let skip =
        |rest: &mut Cursor<'a>, length: usize| rest.0.get(length..).map(|tail| rest.0 = tail);
    match form {
        Form::Letters(length) => skip(rest, length)?,
        Form::Name => _ = rest.take_while(|c| c.is_ascii_alphabetic()),
        Form::Thousands => _ = rest.take_while(|c| c.is_ascii_digit() || c == ','),
        Form::Number(width) => {
            rest.take_while(|c| c.is_ascii_whitespace());
            if is_fixed {
                rest.0.get(..width)?.parse::<i32>().ok()?;
                skip(rest, width)?;
            } else {
                rest.sign();
                rest.number()?;
            }
        }
    }
    Some(&start[..start.len() - rest.0.len()])
}

/// What the fields of a time zone have said.
#[derive(Default)]
struct Offset {
    is_west: bool,
    hours: i32,
    minutes: i32,
    named: Option<Zone>,
}

impl Offset {
    fn read(&mut self, rest: &mut Cursor<'_>, spelling: &str, is_fixed: bool) -> Option<()> {
        let number =
            |rest: &mut Cursor<'_>| field(rest, Form::Number(2), is_fixed)?.trim().parse().ok();
        match spelling {
            "TZM" => self.minutes = number(rest)?,
            "TZ" if rest.at(char::is_alphabetic) => {
                self.named = Some(Zone::abbreviated(field(rest, Form::Name, false)?)?);
            }
            _ => {
                self.is_west = rest.sign() == Some(-1);
                self.hours = number(rest)?;
                if spelling != "TZH" && rest.eat(":") {
                    self.minutes = number(rest)?;
                }
            }
        }
        Some(())
    }

    fn seconds(&self, local: i64, text: &str) -> Result<i32> {
        match (&self.named, self.hours, self.minutes) {
            (Some(zone), ..) => Ok(zone.offset_of_local(local)),
            (None, hours @ 0..16, minutes @ 0..60) => {
                Ok((hours * 3600 + minutes * 60) * if self.is_west { -1 } else { 1 })
            }
            _ => bail!(
                InvalidTimeZoneDisplacement,
                "time zone displacement out of range: \"{text}\""
            ),
        }
    }
}

/// `to_timestamp(text, template)` in UTC.
fn to_timestamp(text: String, template: String) -> Result<ArrayRef> {
    static FUNCTION: LazyLock<Result<Lambda>> = LazyLock::new(|| {
        let mut registry = Registry::default();
        crate::functions::datetime::register(&mut registry);
        let overload = registry.overloads("to_timestamp").iter().find(|it| it.params.len() == 2);
        let Some(Body::Scalar(build)) = overload.map(|it| &it.body) else {
            return Err(Error::internal("to_timestamp takes no template"));
        };
        let args: [Typed; 2] = [0, 1].map(|index| Lambda::parameter(index, &Type::Text));
        let body = build(Call::new(args.into(), &Arc::new(Context::detached())))?;
        Lambda::new(&[&Type::Text, &Type::Text], body)
    });
    let args = [text, template].map(|text| Text::collect(vec![Some(text.into())]));
    FUNCTION.as_ref().map_err(Clone::clone)?.apply(&args)
}
