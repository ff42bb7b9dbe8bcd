//! The `[storage]` section, and the client for Google's store.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, RetryConfig};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::account::{Ambient, Client};
use crate::transport::Transport;
use crate::{Digest, RetryTimeout, S3Config, StoreError, StoreKind, Vended};

/// The variables that choose an AWS profile or role.
const AWS_IDENTITY: [&str; 4] =
    ["AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];

/// The `[storage]` section.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageConfig {
    pub(crate) s3: S3Config,
    gcs: Options<GoogleConfigKey>,
    pub(crate) azure: Options<AzureConfigKey>,
}

/// A table of object_store's own options, and `retry_timeout`.
#[derive(Clone)]
pub(crate) struct Options<K> {
    pub(crate) values: Vec<(K, String)>,
    pub(crate) retry_timeout: Option<RetryTimeout>,
}

/// The transport does the retrying.
pub(crate) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl StorageConfig {
    pub(crate) fn ambient(&self) -> Ambient {
        let variables = |starts: &[&str]| {
            let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
            let all = std::env::vars_os();
            all.filter(|(name, _)| name.to_str().is_some_and(is_wanted)).collect::<BTreeMap<_, _>>()
        };
        StoreKind::ALL.map(|kind| match kind {
            StoreKind::Local => Digest::default(),
            StoreKind::S3 => Digest::of(&variables(&AWS_IDENTITY)),
            StoreKind::Gcs => {
                Digest::of(&(&self.gcs.values, variables(&["GOOGLE_", "SERVICE_ACCOUNT"])))
            }
            StoreKind::Azure => Digest::of(&(&self.azure.values, variables(&["AZURE_"]))),
        })
    }

    /// The settings for connections to a kind of store, such as a proxy: the environment's, and
    /// then this section's.
    pub(crate) fn connections(&self, kind: StoreKind) -> Vec<(ClientConfigKey, String)> {
        match kind {
            StoreKind::Local => Vec::new(),
            StoreKind::S3 => connections("AWS_", &[], |key| match key {
                AmazonS3ConfigKey::Client(key) => Some(key),
                _ => None,
            }),
            StoreKind::Gcs => connections("GOOGLE_", &self.gcs.values, |key| match key {
                GoogleConfigKey::Client(key) => Some(key),
                _ => None,
            }),
            StoreKind::Azure => connections("AZURE_", &self.azure.values, |key| match key {
                AzureConfigKey::Client(key) => Some(key),
                _ => None,
            }),
        }
    }

    pub(crate) fn gcs(
        &self,
        bucket: &str,
        vended: Option<&Vended>,
        transport: Transport,
    ) -> Result<Client, StoreError> {
        let mut builder = GoogleCloudStorageBuilder::from_env();
        for (key, value) in &self.gcs.values {
            builder = builder.with_config(*key, value);
        }
        if let Some(vended) = vended {
            builder = builder.with_credentials(vended.gcs()).with_skip_signature(false);
            if let Some(endpoint) = &vended.endpoint {
                builder = builder.with_config(GoogleConfigKey::BaseUrl, address(endpoint)?);
            }
        }
        transport.permit(builder.get_config_value(&GoogleConfigKey::BaseUrl).as_deref())?;
        let transport = transport.retrying_for(self.gcs.retry_timeout);
        let builder = builder.with_bucket_name(bucket).with_retry(no_retries());
        Ok(Arc::new(builder.with_http_connector(transport).build()?))
    }
}

fn connections<K: FromStr + Clone>(
    prefix: &str,
    configured: &[(K, String)],
    pick: fn(K) -> Option<ClientConfigKey>,
) -> Vec<(ClientConfigKey, String)> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        let value = value.into_string().ok().filter(|value| !value.is_empty())?;
        Some((name.to_ascii_lowercase().parse::<K>().ok()?, value))
    });
    let all = variables.chain(configured.iter().cloned());
    all.filter_map(|(key, value)| Some((pick(key)?, value))).collect()
}

/// Whether object_store takes an option's value for true.
pub(crate) fn is_on(value: &str) -> bool {
    matches!(value.to_ascii_lowercase().as_str(), "1" | "true" | "on" | "yes" | "y")
}

/// An endpoint in a form that is fit for requests, and to be shown.
pub(crate) fn address(endpoint: &str) -> Result<String, StoreError> {
    match Url::parse(endpoint) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err(StoreError::misconfigured("the endpoint must look like http://host:port")),
    }
}

impl<K> Default for Options<K> {
    fn default() -> Self {
        Self { values: Vec::new(), retry_timeout: None }
    }
}

impl<'de, K: FromStr> Deserialize<'de> for Options<K> {
    fn deserialize<D: Deserializer<'de>>(table: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a string or a Boolean")]
        enum Value {
            Text(String),
            Switch(bool),
        }

        let mut options = Self::default();
        for (name, value) in BTreeMap::<String, Value>::deserialize(table)? {
            let value = match value {
                Value::Text(text) => text,
                Value::Switch(switch) => switch.to_string(),
            };
            if name == "retry_timeout" {
                options.retry_timeout = Some(value.try_into().map_err(D::Error::custom)?);
                continue;
            }
            // Each location names its own bucket or container, so such an option would do nothing.
            let names_bucket = name.contains("bucket") || name.contains("container");
            let key = name.parse().ok().filter(|_| !names_bucket);
            let key = key.ok_or_else(|| D::Error::custom(format!("unknown field `{name}`")))?;
            options.values.push((key, value));
        }
        Ok(options)
    }
}
