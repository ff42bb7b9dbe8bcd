//! `.datetime(template)`, which reads the patterns of `to_timestamp` by the standard's strict rules.
//!
//! The text is cut into its fields here, where any mismatch with the template is an error.
//! `to_timestamp` then makes a date and time of those fields.

use std::sync::{Arc, LazyLock};

use crate::datetime::Zone;
use crate::datetime::calendar::{MONTHS, WEEKDAYS};
use crate::datetime::input::Cursor;
use crate::registry::native::{Native, Text, Timestamptz};
use crate::registry::{Body, Call, Registry};
use crate::types::Type;
use crate::values::Lambda;
use crate::values::json::export;
use crate::{Context, Error, Result};

const SEPARATORS: &str = "-./,':; ";
const BAD_SEPARATOR: &str = "invalid datetime format separator";

/// What a template finds in a text.
pub(super) struct Reading {
    pub(super) ty: Type,
    /// The ISO text of the date and time as they are written.
    pub(super) local: String,
    /// Seconds east of UTC, if the type has a zone.
    offset: Option<i32>,
}

impl Reading {
    /// The ISO text, with any offset.
    pub(super) fn text(&self) -> String {
        let mut text = self.local.clone();
        if let Some(offset) = self.offset {
            let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
            let end = text.trim_end_matches(" BC").len();
            text.insert_str(end, &format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60));
        }
        text
    }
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
    /// The longest of these names that comes next.
    Name(&'static [&'static str]),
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
        ("MONTH Month", Date, Name(&MONTHS)), ("DAY Day", Date, Name(&WEEKDAYS)),
        ("RM", Date, Name(&["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"])),
        ("MON Mon DY Dy", Date, Letters(3)),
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
    let functions = FUNCTIONS.as_ref().map_err(Clone::clone)?;
    let function = if ty == Type::Date { &functions.to_date } else { &functions.to_timestamp };
    let args = [fields, format!("FX{patterns}")].map(|text| Text::collect(vec![Some(text.into())]));
    let value = function.apply(&args)?;
    let exported = export(&value, &function.body().ty, &functions.utc)?;
    let local = exported.value(0).trim_matches('"').replace("+00:00", "");
    let local = match local.split_once('T') {
        Some((_, time)) if !has(Part::Date) => time.trim_end_matches(" BC").into(),
        _ => local,
    };
    let offset =
        has(Part::Zone).then(|| offset.seconds(Timestamptz::downcast(&value).value(0), text));
    Ok(Reading { ty, local, offset: offset.transpose()? })
}

/// Passes over a word as it is given, or all in lower case.
fn keyword(rest: &mut Cursor<'_>, word: &str) -> bool {
    let lower = word.bytes().map(|byte| byte.to_ascii_lowercase());
    let written = rest.0.get(..word.len()).filter(|it| *it == word || it.bytes().eq(lower));
    written.is_some_and(|written| rest.eat(written))
}

fn items(template: &str) -> Result<Vec<Item>> {
    let (mut rest, mut items) = (Cursor(template), Vec::new());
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
        Form::Name(names) => {
            let comes_next = |name: &&&str| {
                start.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name))
            };
            skip(rest, names.iter().filter(comes_next).map(|name| name.len()).max()?)?;
        }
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
                self.named = Some(Zone::abbreviated(rest.take_while(char::is_alphabetic))?);
            }
            _ => {
                self.named = None;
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

/// The SQL functions of a text and a template, in UTC.
struct Functions {
    to_date: Lambda,
    to_timestamp: Lambda,
    utc: Arc<Context>,
}

static FUNCTIONS: LazyLock<Result<Functions>> = LazyLock::new(|| {
    let (mut registry, utc) = (Registry::default(), Arc::new(Context::detached()));
    crate::functions::datetime::register(&mut registry);
    let compile = |name: &str| {
        let overload = registry.overloads(name).iter().find(|it| it.params.len() == 2);
        let Some(Body::Scalar(build)) = overload.map(|it| &it.body) else {
            return Err(Error::internal(format_args!("{name} takes no template")));
        };
        let args = [0, 1].map(|index| Lambda::parameter(index, &Type::Text));
        Lambda::new(&[&Type::Text, &Type::Text], build(Call::new(args.into(), &utc))?)
    };
    Ok(Functions { to_date: compile("to_date")?, to_timestamp: compile("to_timestamp")?, utc })
});
