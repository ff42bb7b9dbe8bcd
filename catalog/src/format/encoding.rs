//! Turns text in another character set into UTF-8.

use bytes::Bytes;
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use lakegate_sql::{Error, Result, error};

/// Decodes a file piece by piece.
pub struct Decoder(Option<encoding_rs::Decoder>);

impl Decoder {
    /// A decoder of the character set so named, unless that is UTF-8, which needs none.
    pub fn new(name: &str) -> Result<Option<Self>> {
        // The library follows browsers, which take these names for Windows-1252.
        if ["ISO-8859-1", "latin1"].iter().any(|label| label.eq_ignore_ascii_case(name)) {
            return Ok(Some(Self(None)));
        }
        let encoding = Encoding::for_label_no_replacement(name.as_bytes())
            .ok_or_else(|| Error::unsupported(format!("the text encoding {name}")))?;
        Ok((encoding != UTF_8).then(|| Self(Some(encoding.new_decoder()))))
    }

    /// The next piece as UTF-8. A character may be cut between two pieces.
    pub fn decode(&mut self, piece: &[u8], is_last: bool) -> Result<Bytes> {
        let Some(decoder) = &mut self.0 else {
            return Ok(encoding_rs::mem::decode_latin1(piece).into_owned().into());
        };
        let room = decoder.max_utf8_buffer_length_without_replacement(piece.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        match decoder.decode_to_string_without_replacement(piece, &mut text, is_last).0 {
            DecoderResult::InputEmpty => Ok(text.into()),
            _ => Err(not_in_encoding(decoder.encoding().name())),
        }
    }
}

/// The character set that a byte order mark announces.
pub(crate) fn announced_encoding(start: &[u8]) -> Result<Option<&'static str>> {
    if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::unsupported("the text encoding UTF-32"));
    }
    Ok(Encoding::for_bom(start).map(|(encoding, _)| encoding.name()))
}

/// A field as text.
pub fn utf8(field: &[u8]) -> Result<&str> {
    str::from_utf8(field).map_err(|_| not_in_encoding("UTF-8"))
}

fn not_in_encoding(name: &str) -> Error {
    error!(CharacterNotInRepertoire, "it is not valid {name}").with_hint(
        "Save the file as UTF-8 or, in a files catalog, set the table's option encoding, as to \
         \"windows-1252\".",
    )
}
