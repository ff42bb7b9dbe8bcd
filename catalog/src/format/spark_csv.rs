//! Splits CSV as Spark does, which takes any text for some row.

use std::borrow::Cow;

use memchr::{memchr2, memchr3};
use serde::{Deserialize, Serialize};

use super::Field;

/// The settings of [`Syntax::SparkCsv`](super::Syntax::SparkCsv).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SparkCsvSyntax {
    /// What separates fields.
    pub delimiter: u8,
    /// What encloses a field.
    pub quote: Option<u8>,
    /// What makes a quote an ordinary byte. Doubling it does so only if this is the quote.
    pub escape: Option<u8>,
    /// What starts a line that is no row.
    pub comment: Option<u8>,
    /// The field that stands for NULL, even in quotes. So does an empty one with none.
    pub null: String,
    /// Whether spaces before a field are dropped.
    pub trims_start: bool,
    /// Whether those after it are.
    pub trims_end: bool,
    /// Whether a quoted field may span lines.
    pub is_multiline: bool,
}

impl SparkCsvSyntax {
    /// Reads fields up to the end of their record, or of the piece, and returns that place.
    pub(super) fn record<'a>(&self, piece: &'a [u8], fields: &mut Vec<Field<'a>>) -> usize {
        let line = &piece[..memchr2(b'\n', b'\r', piece).unwrap_or(piece.len())];
        let is_blank = line.iter().all(|byte| *byte <= b' ' && !self.is_multiline);
        if is_blank || line.first() == self.comment.as_ref() {
            return line.len();
        }
        let text = if self.is_multiline { piece } else { line };
        let mut at = 0;
        loop {
            at += if self.trims_start { self.spaces(&text[at..]) } else { 0 };
            let (value, length) = match self.quote.filter(|quote| text.get(at) == Some(quote)) {
                Some(quote) => {
                    let (value, length) = self.quoted(&text[at + 1..], quote);
                    (Some(Cow::from(value)), length + 1)
                }
                None => {
                    let (value, length) = self.unquoted(&text[at..]);
                    ((!value.is_empty()).then_some(value.into()), length)
                }
            };
            fields.push(value.filter(|value| **value != *self.null.as_bytes()));
            at += length;
            if text.get(at) != Some(&self.delimiter) {
                break;
            }
            at += 1;
        }
        if text[at..].starts_with(b"\r\n") {
            for value in fields.iter_mut().flatten().filter(|value| value.contains(&b'\r')) {
                *value = String::from_utf8_lossy(value).replace("\r\n", "\n").into_bytes().into();
            }
        }
        at
    }

    fn is_end(&self, byte: u8) -> bool {
        byte == self.delimiter || matches!(byte, b'\n' | b'\r')
    }

    fn spaces(&self, text: &[u8]) -> usize {
        text.iter().take_while(|byte| **byte <= b' ' && !self.is_end(**byte)).count()
    }

    fn unquoted<'a>(&self, text: &'a [u8]) -> (&'a [u8], usize) {
        let value = &text[..memchr3(self.delimiter, b'\n', b'\r', text).unwrap_or(text.len())];
        (if self.trims_end { value.trim_ascii_end() } else { value }, value.len())
    }

    /// The value that follows an opening quote, and how much text it takes.
    fn quoted(&self, text: &[u8], quote: u8) -> (Vec<u8>, usize) {
        if text.is_empty() {
            return (vec![quote], 0);
        }
        let mut value = Vec::new();
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            at += 1;
            let (next, is_escape) = (text.get(at).copied(), Some(byte) == self.escape);
            if is_escape && (next == Some(quote) || next == self.escape) {
                value.extend(next);
                at += 1;
            } else if byte != quote {
                value.extend((!is_escape || next.is_some()).then_some(byte));
            } else if next == Some(quote) {
                value.push(quote);
            } else {
                let end = at + self.spaces(&text[at..]);
                if text.get(end).is_none_or(|byte| self.is_end(*byte)) {
                    return (value, end);
                }
                // Text follows, so the quotes were part of a field that ends at the next delimiter.
                let (rest, length) = self.unquoted(&text[at..]);
                return ([&[quote], &value[..], &[quote], rest].concat(), at + length);
            }
        }
        (value, at)
    }
}
