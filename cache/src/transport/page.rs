//! Checks that a reply is the page of a listing that was asked for.
//!
//! object_store takes any XML for an empty page, and any page without a token for the last. Either
//! would silently lose a table's files.

use std::borrow::Cow;

use quick_xml::escape::unescape;

use super::{Fault, xml};

/// `query` is that of the request.
pub(super) fn check(query: &str, page: &str) -> Result<(), Fault> {
    let parameter = |wanted: &str| {
        let mut parameters = url::form_urlencoded::parse(query.as_bytes());
        parameters.find(|(name, _)| name == wanted).map(|(_, value)| value)
    };
    let is_azure = parameter("comp").is_some();
    let (root, sent_token, next_token) = match is_azure {
        true => ("EnumerationResults", "marker", "NextMarker"),
        false => ("ListBucketResult", "continuation-token", "NextContinuationToken"),
    };
    let refuse = |flaw| Err(Fault::BadListing(flaw));
    if xml::root(page) != Some(root) {
        return refuse("is not a listing: check the endpoint and any proxy");
    }
    let closes = |tag: &str| match tag.strip_prefix('/') {
        Some(name) => name.trim_end() == root,
        None => tag.starts_with(root) && tag.ends_with('/'),
    };
    if !xml::tags(page).rev().any(|(tag, _)| closes(tag)) {
        return Err(Fault::Broken("a listing was cut short".into()));
    }

    let prefix = parameter("prefix").unwrap_or_default();
    let (mut is_truncated, mut token) = (false, None);
    for (tag, text) in xml::tags(page).filter(|(_, text)| !text.trim().is_empty()) {
        let value = || unescape(text).unwrap_or(Cow::Borrowed(text));
        match tag {
            _ if tag == next_token => token = Some(value()),
            "IsTruncated" => is_truncated |= !text.trim().eq_ignore_ascii_case("false"),
            "NextMarker" => is_truncated |= xml::element(page, "IsTruncated").is_none(),
            // On S3, `Name` is the bucket's.
            "Name" if !is_azure => {}
            "Key" | "Name" if !value().starts_with(&*prefix) => {
                return refuse("lists objects outside the folder that was asked for");
            }
            _ => {}
        }
    }
    match token {
        None if is_truncated => refuse(
            "is part of a listing, with no token for the rest: the store must support ListObjectsV2",
        ),
        Some(_) if token == parameter(sent_token) => refuse("repeats a page of the listing"),
        _ => Ok(()),
    }
}
