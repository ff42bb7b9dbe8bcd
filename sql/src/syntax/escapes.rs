//! The escapes of `E'...'` and `U&'...'` constants.

use crate::{Error, Result};

/// Decodes the content of `E'...'`, in which quotes are still doubled.
pub(super) fn backslashes(raw: &str) -> Result<String> {
    let mut decoded = Decoded::default();
    let mut rest = raw.as_bytes();
    loop {
        rest = match rest {
            [] => return decoded.finish(),
            [b'\\', letter @ (b'u' | b'U'), tail @ ..] => {
                let digits = if *letter == b'u' { 4 } else { 8 };
                if leading_number(tail, 16, digits).1 < digits {
                    bail!(InvalidEscapeSequence, "invalid Unicode escape");
                }
                decoded.push_code_point(tail, digits)?
            }
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                decoded.push_number(&rest[2..], 16, 2)?
            }
            [b'\\', b'0'..=b'7', ..] => decoded.push_number(&rest[1..], 8, 3)?,
            [b'\\', letter, tail @ ..] => {
                decoded.push(match letter {
                    b'b' => 0x08,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    b'v' => 0x0b,
                    other => *other,
                })?;
                tail
            }
            [byte @ b'\'', b'\'', tail @ ..] | [byte, tail @ ..] => {
                decoded.push(*byte)?;
                tail
            }
        };
    }
}

/// Decodes the content of `U&'...'` or `U&"..."`.
pub(super) fn unicode(raw: &str, escape: char) -> Result<String> {
    let escape = u8::try_from(escape).map_err(|_| invalid_escape())?;
    let mut decoded = Decoded::default();
    let mut rest = raw.as_bytes();
    loop {
        rest = match rest {
            [] => return decoded.finish(),
            [first, second, tail @ ..] if *first == escape && *second == escape => {
                decoded.push(escape)?;
                tail
            }
            [first, b'+', tail @ ..] if *first == escape => decoded.push_code_point(tail, 6)?,
            [first, tail @ ..] if *first == escape => decoded.push_code_point(tail, 4)?,
            [byte, tail @ ..] => {
                decoded.push(*byte)?;
                tail
            }
        };
    }
}

#[derive(Default)]
struct Decoded {
    bytes: Vec<u8>,
    high_surrogate: Option<u32>,
}

impl Decoded {
    fn push(&mut self, byte: u8) -> Result<()> {
        self.refuse_lone_surrogate()?;
        self.bytes.push(byte);
        Ok(())
    }

    fn push_number<'a>(&mut self, text: &'a [u8], radix: u32, most: usize) -> Result<&'a [u8]> {
        let (value, length) = leading_number(text, radix, most);
        self.push(value.to_le_bytes()[0])?;
        Ok(&text[length..])
    }

    fn push_code_point<'a>(&mut self, text: &'a [u8], digits: usize) -> Result<&'a [u8]> {
        let (mut code, length) = leading_number(text, 16, digits);
        if length < digits {
            return Err(invalid_escape());
        }
        if let (Some(high), 0xDC00..0xE000) = (self.high_surrogate, code) {
            self.high_surrogate = None;
            code = 0x10000 + ((high - 0xD800) << 10) + (code - 0xDC00);
        }
        self.refuse_lone_surrogate()?;
        match char::from_u32(code) {
            None if (0xD800..0xDC00).contains(&code) => self.high_surrogate = Some(code),
            None | Some('\0') => bail!(SyntaxError, "invalid Unicode escape value"),
            Some(c) => self.bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        Ok(&text[length..])
    }

    fn refuse_lone_surrogate(&self) -> Result<()> {
        match self.high_surrogate {
            Some(_) => bail!(SyntaxError, "invalid Unicode surrogate pair"),
            None => Ok(()),
        }
    }

    fn finish(self) -> Result<String> {
        self.refuse_lone_surrogate()?;
        String::from_utf8(self.bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            error!(CharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\"")
        })
    }
}

fn leading_number(text: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, length), digit| (value * radix + digit, length + 1))
}

fn invalid_escape() -> Error {
    error!(SyntaxError, "invalid Unicode escape")
}
