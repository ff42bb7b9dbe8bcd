//! What follows a backslash.

use regex_syntax::hir::ClassUnicode;

use super::{Anchor, Parser, chars, invalid};
use crate::Result;

pub(super) enum Escape {
    Char(char),
    Class(ClassUnicode),
    Anchor(Anchor),
    Backreference(usize),
}

pub(super) fn invalid_escape() -> crate::Error {
    invalid("invalid escape \\ sequence")
}

impl Parser<'_> {
    pub(super) fn escape(&mut self) -> Result<Escape> {
        let start = self.rest.0;
        let letter = self.rest.take().ok_or_else(invalid_escape)?;
        Ok(match letter {
            '1'..='9' if self.is_basic() => Escape::Backreference(letter as usize - '0' as usize),
            _ if !self.is_advanced() || !letter.is_ascii_alphanumeric() => Escape::Char(letter),
            'a' => Escape::Char('\x07'),
            'b' => Escape::Char('\x08'),
            'B' => Escape::Char('\\'),
            'e' => Escape::Char('\x1B'),
            'f' => Escape::Char('\x0C'),
            'n' => Escape::Char('\n'),
            'r' => Escape::Char('\r'),
            't' => Escape::Char('\t'),
            'v' => Escape::Char('\x0B'),
            'c' => Escape::Char((self.rest.take().ok_or_else(invalid_escape)? as u8 & 0x1F).into()),
            'u' => self.code_point(16, 4, 4)?,
            'U' => self.code_point(16, 8, 8)?,
            'x' => self.code_point(16, 1, usize::MAX)?,
            'd' | 'D' => class("digit", letter)?,
            's' | 'S' => class("space", letter)?,
            'w' | 'W' => class("word", letter)?,
            'A' => Escape::Anchor(Anchor::Start),
            'Z' => Escape::Anchor(Anchor::End),
            'm' => Escape::Anchor(Anchor::WordStart),
            'M' => Escape::Anchor(Anchor::WordEnd),
            'y' => Escape::Anchor(Anchor::WordBoundary),
            'Y' => Escape::Anchor(Anchor::NotWordBoundary),
            '0'..='9' => {
                // Several digits are a back reference if there is such a group, and else octal.
                self.rest.0 = start;
                let number = self.rest.digits().parse().unwrap_or(usize::MAX);
                if letter != '0' && number <= self.groups.len().max(9) {
                    return Ok(Escape::Backreference(number));
                }
                self.rest.0 = start;
                self.code_point(8, 1, if letter <= '3' { 3 } else { 2 })?
            }
            _ => return Err(invalid_escape()),
        })
    }

    fn code_point(&mut self, radix: u32, min_digits: usize, max_digits: usize) -> Result<Escape> {
        let length = self.rest.0.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.0.split_at(length);
        self.rest.0 = rest;
        let code = u32::from_str_radix(digits, radix).ok();
        let code = code.filter(|code| length >= min_digits && *code < i32::MAX.cast_unsigned());
        // No text holds NUL, nor a surrogate or a code beyond Unicode.
        Ok(Escape::Char(char::from_u32(code.ok_or_else(invalid_escape)?).unwrap_or('\0')))
    }
}

fn class(name: &str, letter: char) -> Result<Escape> {
    let mut ranges = chars::class(name, false).ok_or_else(invalid_escape)?;
    if letter.is_ascii_uppercase() {
        ranges.negate();
    }
    Ok(Escape::Class(ranges))
}
