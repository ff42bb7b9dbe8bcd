//! The settings of a REST catalog.

use std::collections::BTreeMap;

use lakegate_cache::S3Config;
use serde::Deserialize;

/// The settings of a REST catalog.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestConfig {
    /// Its address, up to `/v1`.
    pub uri: String,
    /// Which of the server's warehouses to use.
    pub warehouse: Option<String>,
    /// The prefix of its routes, where the server does not give one.
    pub prefix: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// `client_id:client_secret`, to be exchanged for tokens.
    pub credential: Option<String>,
    /// Where that is done, if not at the catalog.
    pub oauth2_server_uri: Option<String>,
    /// The OAuth2 scope, if not `catalog`.
    pub scope: Option<String>,
    /// The OAuth2 audience.
    pub audience: Option<String>,
    /// Whether to ask the catalog for storage keys, as is the default.
    pub vended_credentials: Option<bool>,
    /// How long a call may take, with its retries.
    pub timeout: Option<String>,
    /// Headers for every request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Its own store.
    pub s3: Option<S3Config>,
}
