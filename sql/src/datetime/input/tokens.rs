//! Splits a date, time or interval into tokens, and reads those that need no context.

use super::{Cursor, Fault};
use crate::datetime::calendar::{MONTHS, SECOND, WEEKDAYS};

const MAX_TOKENS: usize = 25;

#[derive(Clone, Copy, Debug)]
pub(super) enum Token<'a> {
    /// `12`, `1.5`
    Number(&'a str),
    /// `04:05:06.7`
    Clock(&'a str),
    /// Parts joined by punctuation: `2024-06-01`, `1-jun-24`, `europe/paris`, `040506-08`.
    Joined(&'a str),
    /// A sign, and the digits that follow it: `-08:00`, `+1.5`.
    Signed(i64, &'a str),
    Word(&'a str),
    SignedWord(i64, &'a str),
}

/// Splits a text that is in lower case.
pub(super) fn split(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let mut rest = Cursor(text);
    let mut tokens = Vec::new();
    while let Some(first) = rest.peek() {
        let start = rest.0;
        let taken = |rest: &Cursor<'_>| &start[..start.len() - rest.0.len()];
        let token = match first {
            '0'..='9' => numeric(&mut rest)(taken(&rest)),
            '.' => {
                rest.fraction();
                Token::Number(taken(&rest))
            }
            'a'..='z' => {
                let word = rest.take_while(|c| c.is_ascii_alphabetic());
                let glued = rest.at(|c| c == '+' || c.is_ascii_digit()) && !is_keyword(word);
                if glued || rest.at(|c| "-/.".contains(c)) {
                    rest.take_while(|c| c.is_ascii_alphanumeric() || "+-/_.:".contains(c));
                    Token::Joined(taken(&rest))
                } else {
                    Token::Word(word)
                }
            }
            '+' | '-' => {
                let sign = rest.sign().unwrap_or(1);
                rest.take_while(|c| c.is_ascii_whitespace());
                match rest.peek() {
                    Some('0'..='9') => Token::Signed(
                        sign,
                        rest.take_while(|c| c.is_ascii_digit() || ":.-".contains(c)),
                    ),
                    Some('a'..='z') => {
                        Token::SignedWord(sign, rest.take_while(|c| c.is_ascii_alphabetic()))
                    }
                    _ => return Err(Fault::Syntax),
                }
            }
            _ if first.is_ascii_whitespace() || first.is_ascii_punctuation() => {
                rest.take();
                continue;
            }
            _ => return Err(Fault::Syntax),
        };
        if tokens.len() == MAX_TOKENS {
            return Err(Fault::Syntax);
        }
        tokens.push(token);
    }
    Ok(tokens)
}

/// Passes over a token that starts with a digit, and tells its kind.
fn numeric<'a>(rest: &mut Cursor<'_>) -> fn(&'a str) -> Token<'a> {
    rest.digits();
    match rest.peek() {
        Some(':') => {
            rest.take_while(|c| c.is_ascii_digit() || c == ':' || c == '.');
            Token::Clock
        }
        Some(mark @ ('-' | '/' | '.')) => {
            rest.take();
            if rest.digits().is_empty() {
                rest.take_while(|c| c.is_ascii_alphanumeric() || c == mark);
            } else if rest.peek() == Some(mark) {
                rest.take_while(|c| c.is_ascii_digit() || c == mark);
            } else if mark == '.' {
                return Token::Number;
            }
            Token::Joined
        }
        _ => Token::Number,
    }
}

/// Whether a word may have a number right after it without becoming a zone such as `est5edt`.
fn is_keyword(word: &str) -> bool {
    #[rustfmt::skip]
    const WORDS: &[&str] = &[
        "ad", "allballs", "am", "at", "bc", "d", "dst", "epoch", "h", "j", "jd", "julian", "m",
        "mm", "now", "on", "pm", "s", "t", "today", "tomorrow", "y", "yesterday",
    ];
    WORDS.contains(&word) || month(word).is_some() || is_weekday(word)
}

fn spells(word: &str, name: &str) -> bool {
    word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3])
}

pub(super) fn month(word: &str) -> Option<i64> {
    let word = if word == "sept" { "sep" } else { word };
    (1..).zip(MONTHS).find_map(|(number, name)| spells(word, name).then_some(number))
}

pub(super) fn is_weekday(word: &str) -> bool {
    WEEKDAYS.iter().any(|name| spells(word, name))
        || matches!(word, "tues" | "weds" | "thur" | "thurs")
}

/// A fraction of a second in microseconds.
pub(super) fn micros(fraction: f64) -> i64 {
    (fraction * 1e6).round_ties_even() as i64
}

/// The hours, minutes and microseconds of a [`Token::Clock`]. Two parts are minutes and seconds
/// if they have a fraction, or if `minutes_first`.
pub(super) fn clock(text: &str, minutes_first: bool) -> Result<(i64, i64, i64), Fault> {
    let mut rest = Cursor(text);
    let first = rest.number().ok_or(Fault::Syntax)?;
    let mut next = || rest.eat(":").then(|| rest.number().unwrap_or(0));
    let (second, third) = (next().ok_or(Fault::Syntax)?, next());
    let fraction = rest.fraction();
    if !rest.is_empty() {
        return Err(Fault::Syntax);
    }
    let (hours, minutes, seconds) = match third {
        Some(third) => (first, second, third),
        None if minutes_first || fraction.is_some() => (0, first, second),
        None => (first, second, 0),
    };
    if minutes > 59 || seconds > 60 {
        return Err(Fault::FieldRange);
    }
    Ok((hours, minutes, seconds * SECOND + fraction.map_or(0, micros)))
}

/// Seconds east of UTC, from a text that starts with its sign.
pub(super) fn offset(text: &str) -> Result<i32, Fault> {
    let mut rest = Cursor(text);
    signed_offset(rest.sign().ok_or(Fault::Syntax)?, rest.0)
}

pub(super) fn signed_offset(sign: i64, text: &str) -> Result<i32, Fault> {
    let mut rest = Cursor(text);
    let first = rest.number().ok_or(Fault::Syntax)?;
    let mut next = || rest.eat(":").then(|| rest.number().unwrap_or(0));
    let (hours, minutes, seconds) = match (next(), next()) {
        (None, _) if text.len() > 2 && rest.is_empty() => (first / 100, first % 100, 0),
        (minutes, seconds) => (first, minutes.unwrap_or(0), seconds.unwrap_or(0)),
    };
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Fault::OffsetRange);
    }
    if !rest.is_empty() {
        return Err(Fault::Syntax);
    }
    Ok((sign * (hours * 3600 + minutes * 60 + seconds)) as i32)
}
