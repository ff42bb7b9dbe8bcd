//! Converts text to and from the bytes of a character set.

use std::borrow::Cow;

use super::parts::char_count;
use crate::registry::Registry;
use crate::registry::native::{Bytea, Int4, Name, Text};
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    registry.scalar::<(Bytea, Name), Text>("convert_from", |_, (bytes, from)| {
        Charset::named(from)?.decode(bytes)
    });
    registry.scalar::<(Text, Name), Bytea>("convert_to", |_, (text, to)| {
        Ok(Charset::named(to)?.encode(text)?.into())
    });
    registry.scalar::<(Bytea, Name, Name), Bytea>("convert", |_, (bytes, from, to)| {
        Ok(Charset::named(to)?.encode(&Charset::named(from)?.decode(bytes)?)?.into())
    });
    registry.scalar::<(Bytea, Name), Int4>("length", |_, (bytes, charset)| {
        Ok(char_count(&Charset::named(charset)?.decode(bytes)?) as i32)
    });
    registry.scalar::<(Text,), Text>("to_ascii", |_, _| {
        Err(Error::unsupported("encoding conversion from UTF8 to ASCII"))
    });
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    Latin1,
    Windows1252,
}

/// Where Windows-1252 differs from Latin-1: bytes 0x80 to 0x9F. NUL marks those that are unused.
const WINDOWS_1252: &str = "€\0‚ƒ„…†‡ˆ‰Š‹Œ\0Ž\0\0‘’“”•–—˜™š›œ\0žŸ";

impl Charset {
    fn named(name: &str) -> Result<Self> {
        const OTHERS: [&str; 13] = [
            "latin", "iso8859", "win", "euc", "koi8", "sjis", "shiftjis", "big5", "gbk", "gb18030",
            "uhc", "johab", "mule",
        ];
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        match plain.as_str() {
            "utf8" | "unicode" | "sqlascii" => Ok(Self::Utf8),
            "latin1" | "iso88591" => Ok(Self::Latin1),
            "win1252" | "windows1252" => Ok(Self::Windows1252),
            _ if OTHERS.iter().any(|family| plain.starts_with(family)) => {
                Err(Error::unsupported(format_args!("encoding \"{name}\""))
                    .with_hint("Use UTF8, LATIN1 or WIN1252."))
            }
            _ => bail!(InvalidParameterValue, "invalid encoding name \"{name}\""),
        }
    }

    /// The character of a byte, in a set that has one byte for each.
    fn char_of(self, byte: u8) -> Option<char> {
        match (self, byte) {
            (Self::Windows1252, 0x80..=0x9F) => {
                WINDOWS_1252.chars().nth(usize::from(byte - 0x80)).filter(|c| *c != '\0')
            }
            _ => Some(byte.into()),
        }
    }

    fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let invalid = |byte: u8| {
            error!(CharacterNotInRepertoire, "invalid byte sequence for the encoding: 0x{byte:02x}")
        };
        let unmapped = |byte: u8| {
            error!(
                UntranslatableCharacter,
                "byte 0x{byte:02x} has no equivalent in encoding \"UTF8\""
            )
        };
        match self {
            _ if bytes.contains(&0) => Err(invalid(0)),
            Self::Utf8 => str::from_utf8(bytes)
                .map(Cow::from)
                .map_err(|cause| invalid(bytes[cause.valid_up_to()])),
            _ => {
                bytes.iter().map(|&byte| self.char_of(byte).ok_or_else(|| unmapped(byte))).collect()
            }
        }
    }

    fn encode(self, text: &str) -> Result<Vec<u8>> {
        let byte_of = |c: char| {
            let mut candidates = u8::try_from(c).into_iter().chain(0x80..=0x9F);
            candidates.find(|&byte| self.char_of(byte) == Some(c)).ok_or_else(|| {
                error!(
                    UntranslatableCharacter,
                    "character \"{c}\" has no equivalent in the encoding"
                )
            })
        };
        match self {
            Self::Utf8 => Ok(text.into()),
            _ => text.chars().map(byte_of).collect(),
        }
    }
}
