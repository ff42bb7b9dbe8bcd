//! Reads the little that the transport needs of a store's XML.

/// Each tag, less its brackets, with the text that follows it. That text is still escaped.
pub(super) fn tags(xml: &str) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    xml.split('<').filter_map(|node| node.split_once('>'))
}

/// The name of the outermost element.
pub(super) fn root(xml: &str) -> Option<&str> {
    let (tag, _) = tags(xml).find(|(tag, _)| !tag.starts_with(['?', '!']))?;
    tag.trim_end_matches('/').split_whitespace().next()
}

/// The text of the first element with this name.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0)
}
