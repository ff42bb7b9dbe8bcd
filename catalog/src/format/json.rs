//! Takes JSON apart, as strictly as its reader does. Values stay text, so no digit is lost.

use std::borrow::Cow;

use lakegate_sql::{Error, Result, error};
use serde::{Deserialize, Serialize};

/// Far beyond any real record, and far within the stack.
const DEEPEST: usize = 128;

/// What passes for JSON. All take `NaN` and `Infinity`, which many programs write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Grammar {
    /// RFC 8259.
    #[default]
    Standard,
    /// With single quotes too, and anything after the value.
    Spark,
    /// As Spark's, and with comments, bare words, `=` or `=>` for `:`, and `;` for `,`.
    OpenX,
}

/// A value as it is written.
#[derive(Clone, Copy, Debug)]
pub struct JsonValue<'a> {
    /// With its quotes or brackets.
    pub text: &'a str,
    grammar: Grammar,
}

impl<'a> JsonValue<'a> {
    /// A record, which is checked when it is taken apart.
    pub fn new(text: &'a str, grammar: Grammar) -> Self {
        Self { text: text.trim_ascii(), grammar }
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.text.eq_ignore_ascii_case("null")
    }

    /// Whether it is a string.
    pub fn is_quoted(self) -> bool {
        self.text.starts_with(['"', '\''])
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.text.starts_with('{')
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.text.starts_with('[')
    }

    /// Whether it is a number with no fraction and no exponent.
    pub fn is_integer(self) -> bool {
        is_digits(self.text.strip_prefix('-').unwrap_or(self.text))
    }

    /// An object's keys and values, in order.
    pub fn members(self) -> Result<Vec<(Self, Self)>> {
        let mut members = Vec::new();
        self.scan(b'{', "an object", |scanner| scanner.object(0, &mut |pair| members.push(pair)))?;
        Ok(members)
    }

    /// An array's items.
    pub fn items(self) -> Result<Vec<Self>> {
        let mut items = Vec::new();
        self.scan(b'[', "an array", |scanner| scanner.array(0, &mut |item| items.push(item)))?;
        Ok(items)
    }

    /// A string's content, or any other value as it is written.
    pub fn content(self) -> Cow<'a, str> {
        let inner = self.text.get(1..self.text.len().saturating_sub(1));
        match inner.filter(|_| self.is_quoted()) {
            None => self.text.into(),
            Some(inner) if inner.contains('\\') => unescape(inner).into(),
            Some(inner) => inner.into(),
        }
    }

    fn scan(
        self,
        opening: u8,
        kind: &str,
        read: impl FnOnce(&mut Scanner<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut scanner = Scanner { text: self.text, at: 0, grammar: self.grammar };
        if scanner.peek() != Some(opening) {
            return Err(scanner.expected(kind));
        }
        read(&mut scanner)?;
        if self.grammar == Grammar::Standard && scanner.peek().is_some() {
            return Err(scanner.expected("the end of the line"));
        }
        Ok(())
    }
}

/// The failure of a record that should be a JSON object.
pub(crate) fn invalid_json(cause: impl std::fmt::Display) -> Error {
    error!(BadCopyFileFormat, "invalid JSON: {cause}")
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_literal(word: &str) -> bool {
    if matches!(word, "null" | "true" | "false" | "NaN" | "Infinity" | "-Infinity") {
        return true;
    }
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
    [whole, fraction, exponent].into_iter().all(is_digits)
        && (whole == "0" || !whole.starts_with('0'))
}

/// Escapes are of UTF-16, in which one character may take two.
fn unescape(text: &str) -> String {
    let mut units = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let mut after = escaped.chars();
        let letter = after.next().unwrap_or('\\');
        rest = after.as_str();
        let code = rest.get(..4).and_then(|hex| u16::from_str_radix(hex, 16).ok());
        match (letter, code) {
            ('u', Some(code)) => {
                units.push(code);
                rest = &rest[4..];
            }
            ('a', _) => units.push(7),
            ('b', _) => units.push(8),
            // The OpenX SerDe takes `\v` for a tab.
            ('t' | 'v', _) => units.push(9),
            ('n', _) => units.push(10),
            ('f', _) => units.push(12),
            ('r', _) => units.push(13),
            _ => units.extend_from_slice(letter.encode_utf16(&mut [0; 2])),
        }
    }
    units.extend(rest.encode_utf16());
    String::from_utf16_lossy(&units)
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    grammar: Grammar,
}

impl<'a> Scanner<'a> {
    fn is_loose(&self) -> bool {
        self.grammar == Grammar::OpenX
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The first byte of the next token.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b' ' | b'\t' | b'\n' | b'\r', ..] => self.at += 1,
                [b'#', ..] | [b'/', b'/', ..] if self.is_loose() => self.at = self.text.len(),
                [b'/', b'*', comment @ ..] if self.is_loose() => {
                    let length = memchr::memmem::find(comment, b"*/");
                    self.at = length.map_or(self.text.len(), |length| self.at + length + 4);
                }
                rest => return rest.first().copied(),
            }
        }
    }

    fn eat(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        self.at += usize::from(is_next);
        is_next
    }

    fn eat_separator(&mut self) -> bool {
        self.eat(b',') || (self.is_loose() && self.eat(b';'))
    }

    fn expected(&self, what: &str) -> Error {
        match self.text.get(self.at..).and_then(|rest| rest.lines().next()) {
            Some(rest) => invalid_json(format_args!("expected {what} at \"{rest:.30}\"")),
            None => invalid_json(format_args!("it ends where {what} should follow")),
        }
    }

    fn value(&mut self, depth: usize) -> Result<JsonValue<'a>> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'{' | b'[') if depth >= DEEPEST => {
                return Err(invalid_json(format_args!("it nests more than {DEEPEST} deep")));
            }
            Some(b'{') => self.object(depth + 1, &mut drop)?,
            Some(b'[') => self.array(depth + 1, &mut drop)?,
            Some(b'"') => self.string(b'"')?,
            Some(b'\'') if self.grammar != Grammar::Standard => self.string(b'\'')?,
            _ => self.word()?,
        }
        Ok(JsonValue { text: &self.text[start..self.at], grammar: self.grammar })
    }

    fn word(&mut self) -> Result<()> {
        let is_end = |byte: &u8| byte.is_ascii_whitespace() || b",}]{[/\\:=;#".contains(byte);
        let length = self.rest().iter().position(is_end).unwrap_or(self.rest().len());
        if length == 0 || !(self.is_loose() || is_literal(&self.text[self.at..self.at + length])) {
            return Err(self.expected("a value"));
        }
        self.at += length;
        Ok(())
    }

    fn string(&mut self, quote: u8) -> Result<()> {
        self.at += 1;
        loop {
            let rest = self.rest();
            let Some(length) = memchr::memchr2(quote, b'\\', rest) else {
                return Err(invalid_json("a string is never closed"));
            };
            if !self.is_loose() && rest[..length].iter().any(|byte| *byte < b' ') {
                return Err(invalid_json("a string holds a control character with no escape"));
            }
            self.at += length + 1;
            if rest[length] == quote {
                return Ok(());
            }
            self.at += match self.rest() {
                [b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 5,
                [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 1,
                [b'\'', ..] if self.grammar == Grammar::Spark => 1,
                [letter, ..] if self.is_loose() && *letter != b'u' => 1,
                _ => return Err(self.expected("an escape after the backslash")),
            };
        }
    }

    fn object(
        &mut self,
        depth: usize,
        visit: &mut dyn FnMut((JsonValue<'a>, JsonValue<'a>)),
    ) -> Result<()> {
        self.at += 1;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            match self.peek() {
                Some(b'"' | b'\'') => {}
                Some(first) if self.is_loose() && !b"{[".contains(&first) => {}
                _ => return Err(self.expected("a key after the comma or brace")),
            }
            let key = self.value(depth)?;
            if self.is_loose() && self.eat(b'=') {
                self.at += usize::from(self.rest().starts_with(b">"));
            } else if !self.eat(b':') {
                return Err(self.expected("a colon"));
            }
            visit((key, self.value(depth)?));
            let has_more = self.eat_separator();
            if (!has_more || self.is_loose()) && self.eat(b'}') {
                return Ok(());
            }
            if !has_more {
                return Err(self.expected("a comma or a closing brace"));
            }
        }
    }

    fn array(&mut self, depth: usize, visit: &mut dyn FnMut(JsonValue<'a>)) -> Result<()> {
        self.at += 1;
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            if self.is_loose() && matches!(self.peek(), Some(b',' | b';' | b']')) {
                visit(JsonValue::new("null", self.grammar));
            } else {
                visit(self.value(depth)?);
            }
            if self.eat(b']') {
                return Ok(());
            }
            if !self.eat_separator() {
                return Err(self.expected("a comma or a closing bracket"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn the_standard_grammar_agrees_with_serde(
            inner in r#"([\[\]{},: 01.e'é\\-]|"a"|"\\u00e9\\n"|"|null){0,6}"#,
        ) {
            let text = format!("[{inner}]");
            let ours = JsonValue::new(&text, Grammar::Standard).items();
            let theirs = serde_json::from_str::<Vec<Value>>(&text);
            prop_assert_eq!(ours.is_ok(), theirs.is_ok());
            for (ours, theirs) in ours.into_iter().flatten().zip(theirs.into_iter().flatten()) {
                prop_assert!(theirs.as_str().is_none_or(|text| text == ours.content()));
            }
        }
    }
}
