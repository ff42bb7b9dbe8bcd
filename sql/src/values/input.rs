//! Reads values from their text and binary forms.

use arrow::array::{ArrayRef, new_empty_array};
use datafusion::common::ScalarValue;

use super::array_input::ArrayInput;
use super::output::JSONB_VERSION;
use super::{Family, Format, is_space, json, nested};
use crate::types::{ObjectKind, Oid, Type};
use crate::{Context, Error, Result, Typed, datetime, number};

/// `pg_node_tree`, the one opaque type whose binary form is its text.
pub(super) const NODE_TREE: Oid = 194;

/// Reads a value's text form, into exactly `ty`'s storage.
pub fn parse(text: &str, ty: &Type, context: &Context) -> Result<ScalarValue> {
    match Family::of(ty) {
        Family::Number => return number::parse(text, ty),
        Family::DateTime => return datetime::parse(text, ty, context),
        Family::Other => {}
    }
    let invalid =
        || error!(InvalidTextRepresentation, "invalid input syntax for type {ty}: \"{text}\"");
    let string = |text: String| ScalarValue::Utf8View(Some(text));
    Ok(match ty {
        Type::Bool => parse_bool(text).ok_or_else(invalid)?.into(),
        Type::Bytea => ScalarValue::BinaryView(Some(parse_bytes(text)?)),
        Type::Uuid => ScalarValue::FixedSizeBinary(16, Some(parse_uuid(text).ok_or_else(invalid)?)),
        Type::Char => string(char_text(char_byte(text))),
        Type::Void => string(String::new()),
        Type::Oid | Type::Xid => {
            let number: i128 = text.trim_matches(is_space).parse().map_err(|_| invalid())?;
            let oid = u32::try_from(number).or(i32::try_from(number).map(i32::cast_unsigned));
            let out_of_range = |_| {
                error!(NumericValueOutOfRange, "value \"{text}\" is out of range for type {ty}")
            };
            oid.map_err(out_of_range)?.into()
        }
        Type::Reg(kind) if text == "-" && *kind != ObjectKind::Operator => 0_u32.into(),
        Type::Reg(_) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            parse(text, &Type::Oid, context)?
        }
        Type::Reg(kind) => context.resolver().object_oid(*kind, text)?.into(),
        Type::Json => {
            json::validate(text)?;
            string(text.to_owned())
        }
        Type::JsonPath => string(json::path::Path::parse(text)?.to_string()),
        Type::Jsonb => string(json::Value::parse(text)?.to_text()),
        Type::Int2Vector | Type::OidVector => {
            ArrayInput::vector(text, ty, context)?.stored_as(ty)?
        }
        Type::Array(_) => ArrayInput::parse(text, ty.innermost(), context)?.stored_as(ty)?,
        Type::Record(_) | Type::Nested(_) => return Err(composite_input()),
        // Their text would be neither checked nor compared as PostgreSQL does it.
        Type::Opaque(_) => return Err(Error::unsupported(format_args!("input of type {ty}"))),
        _ => string(text.to_owned()),
    })
}

/// Reads a value's binary form, into exactly `ty`'s storage.
pub fn receive(bytes: &[u8], ty: &Type, context: &Context) -> Result<ScalarValue> {
    match Family::of(ty) {
        Family::Number => return number::receive(bytes, ty),
        Family::DateTime => return datetime::receive(bytes, ty),
        Family::Other => {}
    }
    Ok(match (ty, bytes) {
        (Type::Bool, [byte]) => (*byte != 0).into(),
        (Type::Char, [byte]) => ScalarValue::Utf8View(Some(char_text(*byte))),
        (Type::Bytea, _) => ScalarValue::BinaryView(Some(bytes.to_vec())),
        (Type::Uuid, _) if bytes.len() == 16 => {
            ScalarValue::FixedSizeBinary(16, Some(bytes.to_vec()))
        }
        (Type::Oid | Type::Xid | Type::Reg(_), _) => {
            u32::from_be_bytes(bytes.try_into().map_err(|_| bad_binary(ty))?).into()
        }
        (Type::Jsonb | Type::JsonPath, [JSONB_VERSION, text @ ..]) => {
            parse(utf8(text)?, ty, context)?
        }
        (Type::Bool | Type::Char | Type::Uuid | Type::Jsonb | Type::JsonPath, _) => {
            return Err(bad_binary(ty));
        }
        (Type::Array(_) | Type::Int2Vector | Type::OidVector, _) => {
            ArrayInput::receive(bytes, nested::scalar_of(ty), context)?.stored_as(ty)?
        }
        (Type::Record(_) | Type::Nested(_), _) => return Err(composite_input()),
        (Type::Opaque(_), _) => {
            bail!(UndefinedFunction, "no binary input function available for type {ty}")
        }
        _ => parse(utf8(bytes)?, ty, context)?,
    })
}

/// Reads either form of a value, into exactly `ty`'s storage.
pub fn read(bytes: &[u8], format: Format, ty: &Type, context: &Context) -> Result<ScalarValue> {
    match format {
        Format::Text => parse(utf8(bytes)?, ty, context),
        Format::Binary => receive(bytes, ty, context),
    }
}

/// A constant from its text or binary form, as a literal or a parameter gives it. The result has
/// `ty`'s OID, in the storage that suits the value: a `numeric` gets its own digits where they fit,
/// and an array its own dimensions.
pub fn constant(bytes: &[u8], format: Format, ty: &Type, context: &Context) -> Result<Typed> {
    let scalar = match ty.innermost() {
        Type::Numeric(_) => Type::NUMERIC,
        Type::Nested(_) => Type::Jsonb,
        other => other.clone(),
    };
    if matches!(ty, Type::Array(_)) {
        let input = match format {
            Format::Text => ArrayInput::parse(utf8(bytes)?, &scalar, context)?,
            Format::Binary => ArrayInput::receive(bytes, &scalar, context)?,
        };
        let ty = input.own_type(&scalar);
        return Ok(Typed::constant(input.stored_as(&ty)?, ty));
    }
    let value = read(bytes, format, &scalar, context)?;
    let constant = Typed::constant(value, scalar);
    Ok(if constant.ty == Type::NUMERIC { number::narrow(constant) } else { constant })
}

/// Reads `true`, `yes`, `on`, `1` or an opposite, or any prefix that can mean only one of them.
pub fn parse_bool(text: &str) -> Option<bool> {
    const WORDS: [(&str, bool); 8] = [
        ("true", true),
        ("false", false),
        ("yes", true),
        ("no", false),
        ("on", true),
        ("off", false),
        ("1", true),
        ("0", false),
    ];
    let text = text.trim_matches(is_space);
    let mut meanings = WORDS.iter().filter(|(word, _)| {
        word.get(..text.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(text))
    });
    meanings.next().filter(|_| meanings.next().is_none()).map(|(_, value)| *value)
}

/// Values that have `ty`'s storage, as one array.
pub(super) fn gather(values: Vec<ScalarValue>, ty: &Type) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_empty_array(&ty.storage()));
    }
    Ok(ScalarValue::iter_to_array(values)?)
}

/// The byte that the text of a `"char"` stands for.
pub(super) fn char_byte(text: &str) -> u8 {
    match text.as_bytes() {
        [b'\\', digits @ ..] if digits.len() == 3 => octal(digits).unwrap_or(b'\\'),
        bytes => bytes.first().copied().unwrap_or(0),
    }
}

/// How a `"char"` is printed and stored.
pub(crate) fn char_text(byte: u8) -> String {
    match byte {
        0 => String::new(),
        1..0x80 => char::from(byte).into(),
        _ => format!("\\{byte:o}"),
    }
}

pub(super) fn bad_binary(ty: &Type) -> Error {
    error!(InvalidBinaryRepresentation, "incorrect binary data format for type {ty}")
}

fn composite_input() -> Error {
    Error::unsupported("input of anonymous composite types")
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    let culprit = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => 0,
        Err(error) => bytes[error.valid_up_to()],
    };
    bail!(CharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\": {culprit:#04x}")
}

fn octal(digits: &[u8]) -> Option<u8> {
    match *digits {
        [high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
            Some((high & 7) << 6 | (middle & 7) << 3 | low & 7)
        }
        _ => None,
    }
}

fn parse_bytes(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    if let Some(digits) = text.strip_prefix("\\x") {
        for run in digits.split([' ', '\t', '\n', '\r']) {
            if let Some(other) = run.chars().find(|c| !c.is_ascii_hexdigit()) {
                bail!(InvalidParameterValue, "invalid hexadecimal digit: \"{other}\"");
            }
            let invalid =
                |_| error!(InvalidParameterValue, "invalid hexadecimal data: odd number of digits");
            bytes.extend(hex::decode(run).map_err(invalid)?);
        }
        return Ok(bytes);
    }
    let mut rest = text.as_bytes();
    loop {
        let (byte, length) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', digits @ ..] => match octal(digits) {
                Some(byte) => (byte, 4),
                None => bail!(InvalidTextRepresentation, "invalid input syntax for type bytea"),
            },
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// PostgreSQL allows braces, and a hyphen after any group of four digits.
fn parse_uuid(text: &str) -> Option<Vec<u8>> {
    let mut rest = match text.strip_prefix('{') {
        Some(inner) => inner.strip_suffix('}')?,
        None => text,
    };
    let mut bytes = vec![0; 16];
    for (index, pair) in bytes.chunks_mut(2).enumerate() {
        if index > 0 {
            rest = rest.strip_prefix('-').unwrap_or(rest);
        }
        let (digits, tail) = rest.split_at_checked(4)?;
        hex::decode_to_slice(digits, pair).ok()?;
        rest = tail;
    }
    rest.is_empty().then_some(bytes)
}
