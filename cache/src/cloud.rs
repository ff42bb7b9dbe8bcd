//! The `[storage]` section, and the clients for Google's and Azure's stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::RetryConfig;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::account::Client;
use crate::transport::Transport;
use crate::{S3Config, StoreError};

/// The `[storage]` section.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageConfig {
    pub(crate) s3: S3Config,
    #[serde(deserialize_with = "options")]
    gcs: Vec<(GoogleConfigKey, String)>,
    #[serde(deserialize_with = "options")]
    azure: Vec<(AzureConfigKey, String)>,
}

/// The transport does the retrying.
pub(crate) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl StorageConfig {
    pub(crate) fn gcs(&self, bucket: &str, transport: Transport) -> Result<Client, StoreError> {
        let mut builder = GoogleCloudStorageBuilder::from_env();
        for (key, value) in &self.gcs {
            builder = builder.with_config(*key, value);
        }
        let builder = builder.with_bucket_name(bucket).with_retry(no_retries());
        Ok(Arc::new(builder.with_http_connector(transport).build()?))
    }

    pub(crate) fn azure(
        &self,
        account: Option<&str>,
        container: &str,
        transport: Transport,
    ) -> Result<Client, StoreError> {
        let mut builder = MicrosoftAzureBuilder::from_env();
        for (key, value) in &self.azure {
            builder = builder.with_config(*key, value);
        }
        if let Some(account) = account {
            builder = builder.with_account(account);
        }
        let builder = builder.with_container_name(container).with_retry(no_retries());
        Ok(Arc::new(builder.with_http_connector(transport).build()?))
    }
}

/// A table of object_store's own options.
fn options<'de, D: Deserializer<'de>, K: std::str::FromStr>(
    table: D,
) -> Result<Vec<(K, String)>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a Boolean")]
    enum Value {
        Text(String),
        Switch(bool),
    }

    let option = |(key, value): (String, Value)| {
        let known = key.parse().map_err(|_| D::Error::custom(format!("unknown field `{key}`")))?;
        Ok(match value {
            Value::Text(text) => (known, text),
            Value::Switch(switch) => (known, switch.to_string()),
        })
    };
    BTreeMap::deserialize(table)?.into_iter().map(option).collect()
}
