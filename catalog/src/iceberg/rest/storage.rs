//! The storage settings that come with a table: addresses, vended keys and encryption.

mod encryption;
mod keys;
mod renewal;

use std::sync::Arc;

use lakegate_cache::{Layer, Rank, S3Config, Scope, Settings, StoreKind, Stores};
use lakegate_sql::{Error, Result};
use serde::Deserialize;

use self::keys::Offer;
use self::renewal::{Outline, Vendor};
use super::client::{Client, Properties, ServerConfig};
use crate::iceberg::metadata::or_default;

/// The part of a loaded table that says how to reach its files.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Access {
    #[serde(default, deserialize_with = "or_default")]
    config: Properties,
    #[serde(default, deserialize_with = "or_default")]
    storage_credentials: Vec<Grant>,
    #[serde(default, deserialize_with = "or_default")]
    metadata: Outline,
    /// A table that is only staged has none.
    metadata_location: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    prefix: String,
    config: Properties,
}

/// Properties for the locations that start with a prefix.
#[derive(Clone, Copy)]
struct Section<'a> {
    rank: Rank,
    prefix: &'a str,
    properties: &'a Properties,
}

impl Access {
    /// The stores with this table's settings, or the reason why it cannot be read.
    pub(super) fn stores(
        &self,
        ours: &Stores,
        server: &ServerConfig,
        client: &Arc<Client>,
        (namespace, table): (&[String], &str),
    ) -> Result<Stores> {
        let general = self.general(server);
        let is = |name: &str, value: &str| {
            effective(&general, name).is_some_and(|actual| actual.eq_ignore_ascii_case(value))
        };
        if is("scan-planning-mode", "server") {
            return Err(Error::unsupported("server-side scan planning"));
        }
        if self.metadata_location.is_none() {
            encryption::check_new_table(&general)?;
        }

        let mut layers: Vec<_> = self.sections(server).filter_map(Section::address).collect();
        if is("s3.remote-signing-enabled", "true") {
            let settings = Settings { has_remote_signer: true, ..Settings::default() };
            let scope = Scope::all(StoreKind::S3);
            layers.push(Layer { rank: Rank::Override, scope, settings, vended: None });
        }
        layers.extend(encryption::layers(&general, ""));
        for section in self.specific() {
            layers.extend(encryption::layers(&[&general[..], &[section]].concat(), section.prefix));
        }
        let offers = self.offers(server, self.metadata.location());
        if !offers.is_empty() {
            let vendor = Vendor::new(client, (namespace, table), self);
            layers.extend(offers.into_iter().map(|offer| vendor.layer(offer)));
        }
        Ok(ours.with_layers(layers))
    }

    /// The keys that come with the table at `location`. Later ones win a tie.
    fn offers(&self, server: &ServerConfig, location: &str) -> Vec<Offer> {
        let general = self.general(server);
        self.sections(server).flat_map(|it| keys::offers(it, &general, location)).collect()
    }

    /// All sections, from the lowest to the highest.
    fn sections<'a>(&'a self, server: &'a ServerConfig) -> impl Iterator<Item = Section<'a>> {
        self.general(server).into_iter().chain(self.specific())
    }

    /// Those that are for every location.
    fn general<'a>(&'a self, server: &'a ServerConfig) -> [Section<'a>; 3] {
        let sections = [
            (Rank::Default, &server.defaults),
            (Rank::Override, &server.overrides),
            (Rank::Override, &self.config),
        ];
        sections.map(|(rank, properties)| Section { rank, prefix: "", properties })
    }

    fn specific(&self) -> impl Iterator<Item = Section<'_>> {
        self.storage_credentials.iter().map(|Grant { prefix, config }| Section {
            rank: Rank::Override,
            prefix,
            properties: config,
        })
    }
}

impl<'a> Section<'a> {
    /// A property's value. An empty one counts as none.
    fn get(self, name: &str) -> Option<&'a str> {
        self.properties.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Where it says that S3 is, if it does.
    fn address(self) -> Option<Layer> {
        let endpoint = self.get("s3.endpoint").map(str::to_owned);
        let region = self.get("client.region").or_else(|| self.get("s3.region")).map(str::to_owned);
        let switch = |name| self.get(name).map(|value| value.eq_ignore_ascii_case("true"));
        let virtual_hosted = switch("s3.path-style-access").map(|is_on| !is_on);
        let virtual_hosted = virtual_hosted.or_else(|| switch("s3.force-virtual-addressing"));
        let s3 = S3Config { endpoint, region, virtual_hosted, ..S3Config::default() };
        if s3 == S3Config::default() {
            return None;
        }
        let (scope, settings) =
            (Scope::under(StoreKind::S3, self.prefix)?, Settings { s3, ..Settings::default() });
        Some(Layer { rank: self.rank, scope, settings, vended: None })
    }
}

/// A property's value in the last of `sections` that has one.
fn effective<'a>(sections: &[Section<'a>], name: &str) -> Option<&'a str> {
    sections.iter().rev().find_map(|section| section.get(name))
}
