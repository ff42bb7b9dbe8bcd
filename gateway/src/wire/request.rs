//! Decodes a client's messages. pgwire's decoders will not do: they replace invalid UTF-8 silently.

use lakegate_sql::types::Oid;
use lakegate_sql::values::Format;
use lakegate_sql::{Result, bail, error};

/// A message after start-up.
pub(super) enum Request<'a> {
    Query(&'a str),
    Parse {
        name: &'a str,
        text: &'a str,
        types: Vec<Oid>,
    },
    Bind(Bind<'a>),
    Describe(Target<'a>),
    Execute {
        portal: &'a str,
        limit: Option<i64>,
    },
    Close(Target<'a>),
    Flush,
    Sync,
    FunctionCall,
    /// The rest of a `COPY FROM` that has failed, which the protocol says to ignore.
    CopyData,
}

pub(super) struct Bind<'a> {
    pub(super) portal: &'a str,
    pub(super) statement: &'a str,
    pub(super) value_formats: Formats,
    pub(super) values: Vec<Option<&'a [u8]>>,
    pub(super) result_formats: Formats,
}

pub(super) enum Target<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

/// Format codes: none for all text, one for all alike, or one for each.
pub(super) struct Formats(Vec<i16>);

/// The unread part of a message's body.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Request<'a> {
    pub(super) fn decode(tag: u8, body: &'a [u8]) -> Result<Self> {
        let mut fields = Fields(body);
        let request = match tag {
            b'Q' => Self::Query(fields.string()?),
            b'P' => Self::Parse {
                name: fields.string()?,
                text: fields.string()?,
                types: fields.list(|fields| fields.array().map(Oid::from_be_bytes))?,
            },
            b'B' => Self::Bind(Bind {
                portal: fields.string()?,
                statement: fields.string()?,
                value_formats: fields.formats()?,
                values: fields.list(Fields::value)?,
                result_formats: fields.formats()?,
            }),
            b'D' => Self::Describe(fields.target()?),
            b'E' => Self::Execute {
                portal: fields.string()?,
                limit: Some(fields.int32()?.into()).filter(|rows| *rows > 0),
            },
            b'C' => Self::Close(fields.target()?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'F' => return Ok(Self::FunctionCall),
            _ => return Ok(Self::CopyData),
        };
        fields.end().map(|()| request)
    }
}

impl Formats {
    /// The format of each of `count` values, which are `what`.
    pub(super) fn expand(&self, count: usize, what: &str) -> Result<Vec<Format>> {
        let format = |code: &i16| match code {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            _ => bail!(InvalidParameterValue, "unsupported format code: {code}"),
        };
        match self.0.as_slice() {
            [] => Ok(vec![Format::Text; count]),
            [code] => std::iter::repeat_n(code, count).map(format).collect(),
            codes if codes.len() == count => codes.iter().map(format).collect(),
            codes => {
                bail!(
                    ProtocolViolation,
                    "bind message has {} formats but {count} {what}",
                    codes.len()
                )
            }
        }
    }
}

impl<'a> Fields<'a> {
    pub(super) fn int32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(super) fn string(&mut self) -> Result<&'a str> {
        let Some(length) = self.0.iter().position(|byte| *byte == 0) else {
            bail!(ProtocolViolation, "invalid string in message");
        };
        let bytes = &self.bytes(length + 1)?[..length];
        str::from_utf8(bytes).map_err(|invalid| {
            let byte = bytes[invalid.valid_up_to()];
            error!(
                CharacterNotInRepertoire,
                "invalid byte sequence for encoding \"UTF8\": {byte:#04x}"
            )
        })
    }

    pub(super) fn end(&self) -> Result<()> {
        if !self.0.is_empty() {
            bail!(ProtocolViolation, "invalid message format");
        }
        Ok(())
    }

    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        let bytes = self.0.split_off(..length);
        bytes.ok_or_else(|| error!(ProtocolViolation, "insufficient data left in message"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.bytes(N)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..u16::from_be_bytes(self.array()?)).map(|_| item(self)).collect()
    }

    fn formats(&mut self) -> Result<Formats> {
        self.list(|fields| fields.array().map(i16::from_be_bytes)).map(Formats)
    }

    fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.int32()? {
            -1 => Ok(None),
            length => self.bytes(usize::try_from(length).unwrap_or(usize::MAX)).map(Some),
        }
    }

    fn target(&mut self) -> Result<Target<'a>> {
        match self.array()? {
            [b'S'] => self.string().map(Target::Statement),
            [b'P'] => self.string().map(Target::Portal),
            [other] => bail!(ProtocolViolation, "invalid message subtype {other}"),
        }
    }
}
