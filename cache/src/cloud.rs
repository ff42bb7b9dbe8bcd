//! The `[storage]` section, and the clients for Google's and Azure's stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::RetryConfig;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::account::{Ambient, Client};
use crate::transport::Transport;
use crate::{Digest, S3Config, StoreError, StoreErrorKind, StoreKind, Vended};

/// The variables that choose an AWS profile or role.
const AWS_IDENTITY: [&str; 4] =
    ["AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];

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
    pub(crate) fn ambient(&self) -> Ambient {
        let variables = |starts: &[&str]| {
            let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
            let all = std::env::vars_os();
            all.filter(|(name, _)| name.to_str().is_some_and(is_wanted)).collect::<BTreeMap<_, _>>()
        };
        StoreKind::ALL.map(|kind| match kind {
            StoreKind::Local => Digest::default(),
            StoreKind::S3 => Digest::of(&variables(&AWS_IDENTITY)),
            StoreKind::Gcs => Digest::of(&(&self.gcs, variables(&["GOOGLE_", "SERVICE_ACCOUNT"]))),
            StoreKind::Azure => Digest::of(&(&self.azure, variables(&["AZURE_"]))),
        })
    }

    pub(crate) fn gcs(
        &self,
        bucket: &str,
        vended: Option<&Vended>,
        transport: Transport,
    ) -> Result<Client, StoreError> {
        let mut builder = GoogleCloudStorageBuilder::from_env();
        for (key, value) in &self.gcs {
            builder = builder.with_config(*key, value);
        }
        if let Some(vended) = vended {
            builder = builder.with_credentials(vended.gcs()).with_skip_signature(false);
            if let Some(endpoint) = &vended.endpoint {
                builder = builder.with_config(GoogleConfigKey::BaseUrl, address(endpoint)?);
            }
        }
        let builder = builder.with_bucket_name(bucket).with_retry(no_retries());
        Ok(Arc::new(builder.with_http_connector(transport).build()?))
    }

    pub(crate) fn azure(
        &self,
        account: Option<&str>,
        container: &str,
        vended: Option<&Vended>,
        transport: Transport,
    ) -> Result<Client, StoreError> {
        let mut builder = MicrosoftAzureBuilder::from_env();
        for (key, value) in &self.azure {
            builder = builder.with_config(*key, value);
        }
        if let Some(account) = account {
            builder = builder.with_account(account);
        }
        if let Some(vended) = vended {
            // For the emulator, object_store would sign with a key of its own choosing.
            let emulates = builder.get_config_value(&AzureConfigKey::UseEmulator);
            if emulates.is_some_and(|switch| switch != "false") {
                let message = "vended keys are not supported with use_emulator: give an endpoint";
                return Err(StoreError::new(StoreErrorKind::Unsupported, message));
            }
            builder = builder.with_credentials(vended.azure()).with_skip_signature(false);
            if let Some(endpoint) = &vended.endpoint {
                builder = builder.with_endpoint(address(endpoint)?);
            }
        }
        let builder = builder.with_container_name(container).with_retry(no_retries());
        Ok(Arc::new(builder.with_http_connector(transport).build()?))
    }
}

/// An endpoint in a form that is fit for requests, and to be shown.
pub(crate) fn address(endpoint: &str) -> Result<String, StoreError> {
    match Url::parse(endpoint) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => {
            let message = "the endpoint must look like http://host:port";
            Err(StoreError::new(StoreErrorKind::Other, message))
        }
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
