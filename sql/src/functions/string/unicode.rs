//! Unicode's normal forms, and which characters it assigns.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_public_assigned;

use crate::Result;
use crate::registry::Registry;
use crate::registry::native::{Bool, Text};

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar::<(Text, Text), Text>("normalize", |_, (text, form)| normalize(text, form))
        .defaults(&["NFC"]);
    registry
        .scalar::<(Text, Text), Bool>("is_normalized", |_, (text, form)| {
            Ok(normalize(text, form)? == text)
        })
        .defaults(&["NFC"]);
    registry.scalar::<(Text,), Bool>("unicode_assigned", |_, (text,)| {
        Ok(text.chars().all(|c| is_public_assigned(c) || is_private_use(c)))
    });
    registry.scalar::<(), Text>("unicode_version", |_, ()| {
        let (major, minor, _) = char::UNICODE_VERSION;
        Ok(format!("{major}.{minor}").into())
    });
}

fn normalize<'a>(text: &'a str, form: &str) -> Result<Cow<'a, str>> {
    Ok(match form.to_ascii_uppercase().as_str() {
        "NFC" | "NFD" | "NFKC" | "NFKD" if text.is_ascii() => text.into(),
        "NFC" => text.nfc().collect(),
        "NFD" => text.nfd().collect(),
        "NFKC" => text.nfkc().collect(),
        "NFKD" => text.nfkd().collect(),
        _ => bail!(InvalidParameterValue, "invalid normalization form: {form}"),
    })
}

fn is_private_use(c: char) -> bool {
    matches!(c, '\u{E000}'..='\u{F8FF}' | '\u{F0000}'..='\u{FFFFD}' | '\u{100000}'..='\u{10FFFD}')
}
