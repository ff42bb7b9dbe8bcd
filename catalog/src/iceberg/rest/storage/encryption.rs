//! The protection that a catalog demands for a table's files. What we cannot give bars writing.

use lakegate_cache::{Layer, Rank, Scope, Settings, Sse, StoreKind};
use lakegate_sql::{Error, Result};

use super::{Section, effective};
use crate::protection::asks_for_protection;

const SSE_TYPE: &str = "s3.sse.type";
const SSE_KEY: &str = "s3.sse.key";
/// The digest of a customer's key, which the client computes anew.
const SSE_MD5: &str = "s3.sse.md5";
/// Under these, a catalog's configuration holds properties for the tables that are made in it.
const FOR_NEW_TABLES: [&str; 2] = ["table-default.", "table-override."];

/// The layers that protect the locations under `prefix` as `sections` together demand.
pub(super) fn layers(sections: &[Section<'_>], prefix: &str) -> Vec<Layer> {
    let layer = |rank, kind, settings| {
        Some(Layer { rank, scope: Scope::under(kind, prefix)?, settings, vended: None })
    };
    let names_sse = |it: &&Section<'_>| it.get(SSE_TYPE).or(it.get(SSE_KEY)).is_some();
    let sse = sections.iter().rfind(names_sse);
    let sse = sse.and_then(|section| layer(section.rank, StoreKind::S3, server_side(sections)));

    let mut layers = Vec::from_iter(sse);
    for (name, value) in properties(sections) {
        if [SSE_TYPE, SSE_KEY, SSE_MD5].contains(&name) || !asks_for_protection(name, value) {
            continue;
        }
        let kinds = match name.split('.').next() {
            Some("s3") => &[StoreKind::S3][..],
            Some("gcs") => &[StoreKind::Gcs],
            Some("adls") => &[StoreKind::Azure],
            _ => &StoreKind::ALL,
        };
        let bars_reads = (name == "gcs.decryption-key").then(|| demand(name));
        let settings = Settings { bars_reads, ..unmet(demand(name)) };
        layers.extend(kinds.iter().filter_map(|it| layer(Rank::Override, *it, settings.clone())));
    }
    layers
}

/// Refuses to make a table to which the catalog's clients are to give a protective property.
pub(super) fn check_new_table(sections: &[Section<'_>]) -> Result<()> {
    let is_protective = |(name, value): &(&str, &str)| {
        let mut given = FOR_NEW_TABLES.iter().filter_map(|start| name.strip_prefix(start));
        given.any(|name| asks_for_protection(name, value))
    };
    match properties(sections).find(is_protective) {
        Some((name, _)) => Err(Error::unsupported(demand(name))),
        None => Ok(()),
    }
}

/// What `s3.sse.*` comes to. The type `none` demands nothing, so it leaves our own setting alone.
fn server_side(sections: &[Section<'_>]) -> Settings {
    let kind = effective(sections, SSE_TYPE).map(str::to_ascii_lowercase);
    let key = effective(sections, SSE_KEY).map(str::to_owned);
    let mut settings = Settings::default();
    (settings.s3.sse, settings.s3.sse_kms_key_id) = match kind.as_deref() {
        Some("none") => (None, None),
        Some("s3") => (Some(Sse::S3), None),
        Some("kms") => (Some(Sse::Kms), key),
        Some("dsse-kms") => (Some(Sse::DsseKms), key),
        Some("custom") if key.is_some() => return Settings { customer_key: key, ..settings },
        Some("custom") => return unmet(format!("{} without \"{SSE_KEY}\"", demand(SSE_TYPE))),
        Some(other) => return unmet(format!("the value \"{other}\" of {}", demand(SSE_TYPE))),
        None => return unmet(format!("{} without \"{SSE_TYPE}\"", demand(SSE_KEY))),
    };
    settings
}

/// Each property, with the value that it ends up having.
fn properties<'a>(sections: &[Section<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let names = sections.iter().flat_map(|section| section.properties.keys());
    names.filter_map(|name| Some((name.as_str(), effective(sections, name)?)))
}

fn unmet(demand: String) -> Settings {
    Settings { bars_writes: Some(demand), ..Settings::default() }
}

fn demand(name: &str) -> String {
    format!("the catalog's setting \"{name}\"")
}
