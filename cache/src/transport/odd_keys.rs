//! Carries keys such as `a//b` through object_store, which would fail their whole page.
//!
//! They are listed under their own names. One that a query has to read is refused then, by name.

use std::borrow::Cow;

use bytes::Bytes;
use quick_xml::escape::{escape, unescape};

/// Put before an odd segment. It is a noncharacter, so no real key holds it.
const MARK: char = '\u{FDD0}';
/// Another, put before the printable character that stands for a control character.
const CONTROL_MARK: char = '\u{FDD1}';

/// A page of a listing, in which no key has an empty or dot segment, or a control character.
pub(super) fn disguise(page: Bytes) -> Bytes {
    let Ok(xml) = std::str::from_utf8(&page) else { return page };
    let mut disguised = String::with_capacity(xml.len());
    for node in xml.split_inclusive('<') {
        match node.split_once('>') {
            Some((tag @ ("Key" | "Prefix" | "Name"), text)) => {
                disguised.extend([tag, ">"]);
                for segment in without_controls(text).split_inclusive('/') {
                    let is_odd = matches!(segment, "/" | "./" | "../" | ".<" | "..<");
                    disguised.extend(is_odd.then_some(MARK));
                    disguised.push_str(segment);
                }
            }
            _ => disguised.push_str(node),
        }
    }
    disguised.into()
}

/// `text` is escaped, and ends with the bracket of the next tag.
fn without_controls(text: &str) -> Cow<'_, str> {
    let key = text.strip_suffix('<').and_then(|key| unescape(key).ok());
    let Some(key) = key.filter(|key| key.contains(|c: char| c.is_ascii_control())) else {
        return text.into();
    };
    let mut printable = String::new();
    for c in key.chars() {
        match c.is_ascii_control() {
            true => printable.extend([CONTROL_MARK, caret(c)]),
            false => printable.push(c),
        }
    }
    format!("{}<", escape(printable)).into()
}

/// Turns a control character into its letter in caret notation, and back.
fn caret(c: char) -> char {
    char::from(c as u8 ^ 0x40)
}

/// A listed key as the store has it.
pub(crate) fn reveal(key: &str) -> String {
    let (mut revealed, mut chars) = (String::with_capacity(key.len()), key.chars());
    while let Some(c) = chars.next() {
        match c {
            MARK => {}
            CONTROL_MARK => revealed.extend(chars.next().map(caret)),
            _ => revealed.push(c),
        }
    }
    revealed
}
