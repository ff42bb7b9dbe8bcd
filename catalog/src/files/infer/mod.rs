//! Learns the columns of a CSV or JSON file from its start.

mod csv;
mod header;
mod json;
mod values;

use std::borrow::Cow;

use lakegate_sql::{Error, Result};

pub(super) use self::csv::csv;
pub(super) use self::json::json;
use crate::format::{self, Records, Syntax};

/// The start of a file, decompressed and decoded.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) text: &'a [u8],
    pub(super) is_whole: bool,
}

/// A record of a sample.
struct Row<'a> {
    /// How many records lie before it.
    number: usize,
    /// Where it starts in the sample.
    start: usize,
    fields: Vec<Option<Cow<'a, str>>>,
}

impl Row<'_> {
    /// A field without its spaces. NULL is empty.
    fn cell(&self, position: usize) -> &str {
        self.fields.get(position).and_then(Option::as_deref).unwrap_or_default().trim_ascii()
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.fields.len()).map(|position| self.cell(position))
    }

    /// How many fields hold something.
    fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }
}

impl<'a> Sample<'a> {
    /// The records after the first `skipped`, but for blank lines. A failure names its line.
    fn rows(self, syntax: &'a Syntax, skipped: usize) -> impl Iterator<Item = Result<Row<'a>>> {
        let mut records = Records::new(self.text, self.is_whole, syntax);
        let mut numbers = 0..;
        let mut fields = Vec::new();
        std::iter::from_fn(move || {
            loop {
                let (number, start) = (numbers.next()?, self.text.len() - records.rest().len());
                if number < skipped {
                    records.skip(&mut fields).then_some(())?;
                    continue;
                }
                let fields = match records.read(&mut fields) {
                    Ok(false) => return None,
                    Ok(true) if fields.is_empty() => continue,
                    Ok(true) => fields.drain(..).map(|it| it.map(text).transpose()).collect(),
                    Err(error) => Err(error),
                };
                let row = fields.map(|fields| Row { number, start, fields });
                return Some(row.map_err(|error| self.blame(start, error)));
            }
        })
    }

    /// Names the line of the record at `start`.
    fn blame(self, start: usize, error: Error) -> Error {
        let breaks = |mark| memchr::memchr_iter(mark, &self.text[..start]).count();
        error.context(format!("line {}", breaks(b'\n').max(breaks(b'\r')) + 1))
    }
}

fn text(field: Cow<'_, [u8]>) -> Result<Cow<'_, str>> {
    Ok(match field {
        Cow::Borrowed(bytes) => format::utf8(bytes)?.into(),
        Cow::Owned(bytes) => format::utf8(&bytes)?.to_owned().into(),
    })
}
