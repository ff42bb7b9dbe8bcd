//! Reads a configuration file. An error's position is the offset of its key or value.

use std::borrow::Cow;

use lakegate_catalog::CatalogConfig;
use lakegate_sql::{Error, Result, bail, error};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::Config;

pub(super) fn parse(text: &str) -> Result<Config> {
    let document = DeTable::parse(text).map_err(|cause| invalid(&cause))?;
    let mut document = Spanned::new(document.span(), DeValue::Table(document.into_inner()));
    expand_variables(&mut document)?;
    let mut config = Config::deserialize(ValueDeserializer::from(document.clone()))
        .map_err(|cause| invalid(&cause))?;
    let sections = document.get_ref().get("catalogs").and_then(|value| value.get_ref().as_table());
    let mut sections: Vec<_> = sections.into_iter().flatten().collect();
    sections.sort_by_key(|(name, _)| name.span().start);
    for (name, section) in &sections {
        let tables = section.get_ref().get("tables").and_then(|value| value.get_ref().as_table());
        let keys = tables.into_iter().flatten().map(|(key, _)| key.get_ref().to_string());
        config.option_sections.extend(keys.map(|key| (name.get_ref().to_string(), key)));
    }
    config.catalogs = (sections.into_iter())
        .map(|(name, section)| Ok((name.get_ref().to_string(), catalog(section)?)))
        .collect::<Result<_>>()?;
    if config.catalogs.is_empty() {
        config.catalogs = Config::default().catalogs;
    }
    Ok(config)
}

fn catalog(section: &Spanned<DeValue<'_>>) -> Result<CatalogConfig> {
    CatalogConfig::deserialize(ValueDeserializer::from(section.clone())).map_err(|cause| {
        // serde buffers a tagged enum's keys, and so blames the whole section for a wrong one.
        let named =
            cause.message().strip_prefix("unknown field `").and_then(|m| m.split('`').next());
        let error = invalid(&cause);
        match named.and_then(|key| find_key(section.get_ref(), key)) {
            Some(offset) => error.without_position().at(offset),
            None => error.at(section.span().start),
        }
    })
}

/// The offset of a key at any depth, the shallowest first.
fn find_key(value: &DeValue<'_>, name: &str) -> Option<usize> {
    let table = value.as_table()?;
    let own = table.get_key_value(name).map(|(key, _)| key.span().start);
    own.or_else(|| table.values().find_map(|inner| find_key(inner.get_ref(), name)))
}

/// Replaces `${NAME}` in every string. Doing so after parsing keeps the values from being TOML.
fn expand_variables(value: &mut Spanned<DeValue<'_>>) -> Result<()> {
    let offset = value.span().start;
    match value.get_mut() {
        DeValue::String(text) => {
            *text = Cow::Owned(expand(text).map_err(|error| error.at(offset))?);
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(expand_variables),
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, item)| expand_variables(item)),
        _ => Ok(()),
    }
}

fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let Some((name, rest)) = after.split_once('}') else {
            bail!(ConfigFileError, "\"${{\" is not closed by \"}}\"");
        };
        let value = std::env::var(name)
            .map_err(|cause| error!(ConfigFileError, "cannot expand ${{{name}}}: {cause}"))?;
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}

/// The parser's complaint, without the line that it would quote, which may hold a secret.
fn invalid(cause: &toml::de::Error) -> Error {
    let message = without_value(cause.message()).replace(" field `", " key `");
    let error = error!(ConfigFileError, "{message}");
    cause.span().into_iter().fold(error, |error, span| error.at(span.start))
}

/// serde quotes a value of the wrong type, such as a password where a section belongs.
fn without_value(message: &str) -> String {
    let parts =
        message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let Some((found, expected)) = parts else { return message.to_owned() };
    let kind = found.split(['"', '`']).next().unwrap_or_default().trim_end();
    format!("invalid type: {kind}, expected {expected}")
}
