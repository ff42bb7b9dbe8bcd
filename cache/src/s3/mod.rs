//! S3's settings, and the client for one bucket.

mod encryption;
mod keys;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};

pub use self::encryption::Sse;
use self::keys::AmbientKeys;
use crate::cloud::{address, no_retries};
use crate::transport::Transport;
use crate::{StoreError, StoreErrorKind};

/// How the name of an Express One Zone bucket ends.
const EXPRESS_SUFFIX: &str = "--x-s3";

/// `[storage.s3]`. What it leaves out comes from the standard AWS variables and files.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct S3Config {
    /// The address of a store other than AWS's.
    pub endpoint: Option<String>,
    /// The region.
    pub region: Option<String>,
    /// The access key.
    pub access_key_id: Option<String>,
    /// Its secret.
    pub secret_access_key: Option<String>,
    /// The token of temporary keys.
    pub session_token: Option<String>,
    /// The AWS profile that holds the keys.
    pub profile: Option<String>,
    /// How S3 is to encrypt new objects.
    pub sse: Option<Sse>,
    /// The KMS key for that, if not the account's default.
    pub sse_kms_key_id: Option<String>,
    /// Other settings for some buckets.
    #[serde(default)]
    pub buckets: BTreeMap<String, S3Config>,
}

impl S3Config {
    pub(crate) async fn from_environment() -> Self {
        let variables = AmazonS3Builder::from_env();
        let get = |key| variables.get_config_value(&key).filter(|value| !value.is_empty());
        let variables = Self {
            endpoint: get(Key::S3Endpoint).or_else(|| get(Key::Endpoint)),
            region: get(Key::Region),
            access_key_id: get(Key::AccessKeyId),
            secret_access_key: get(Key::SecretAccessKey),
            session_token: get(Key::Token),
            ..Self::default()
        };
        variables.or(&keys::profile_settings().await)
    }

    /// These settings, with their gaps filled from `base`. Keys are never mixed.
    pub(crate) fn or(self, base: &Self) -> Self {
        let keys = if self.has_keys() { self.only_keys() } else { base.only_keys() };
        let (sse, sse_kms_key_id) = self.encryption_or(base);
        Self {
            endpoint: self.endpoint.or_else(|| base.endpoint.clone()),
            region: self.region.or_else(|| base.region.clone()),
            sse,
            sse_kms_key_id,
            ..keys
        }
    }

    /// Whether it holds keys, or names a profile.
    pub(crate) fn has_keys(&self) -> bool {
        self.access_key_id.is_some() || self.secret_access_key.is_some() || self.profile.is_some()
    }

    pub(crate) fn only_keys(&self) -> Self {
        let Self { access_key_id, secret_access_key, session_token, profile, .. } = self.clone();
        Self { access_key_id, secret_access_key, session_token, profile, ..Self::default() }
    }

    pub(crate) fn without_keys(&self) -> Self {
        let Self { endpoint, region, sse, sse_kms_key_id, .. } = self.clone();
        Self { endpoint, region, sse, sse_kms_key_id, ..Self::default() }
    }

    fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("us-east-1")
    }

    /// Where requests go, fit to be shown.
    pub(crate) fn address(&self) -> Result<String, StoreError> {
        match &self.endpoint {
            Some(endpoint) => address(endpoint),
            None => Ok(format!("https://s3.{}.amazonaws.com", self.region())),
        }
    }

    pub(crate) fn client(
        &self,
        bucket: &str,
        keys: AwsCredentialProvider,
        customer_key: Option<&str>,
        transport: Transport,
    ) -> Result<AmazonS3, StoreError> {
        // object_store panics on what cannot go into an address or a header.
        let signed = [&self.region, &self.access_key_id, &self.session_token, &self.sse_kms_key_id];
        if !signed.into_iter().flatten().all(|text| is_plain(text)) {
            return Err(misconfigured("the S3 region or key holds a space or a line break"));
        }
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_region(self.region())
            .with_retry(no_retries())
            .with_credentials(keys)
            .with_http_connector(transport);
        // Sessions are made at AWS's own address, so another endpoint has none.
        let builder = match self.endpoint {
            Some(_) => builder.with_config(Key::S3Endpoint, self.address()?).with_s3_express(false),
            None => builder.with_s3_express(bucket.ends_with(EXPRESS_SUFFIX)),
        };
        Ok(self.encrypt(builder, customer_key)?.build()?)
    }

    pub(crate) fn keys(&self, transport: &Transport) -> Result<AwsCredentialProvider, StoreError> {
        match (self.access_key_id.clone(), self.secret_access_key.clone()) {
            (Some(key_id), Some(secret_key)) => {
                let token = self.session_token.clone();
                let keys = AwsCredential { key_id, secret_key, token };
                Ok(Arc::new(StaticCredentialProvider::new(keys)))
            }
            (None, None) => {
                let (profile, region) = (self.profile.clone(), self.region().to_owned());
                Ok(Arc::new(AmbientKeys::new(profile, region, transport.plain.clone())))
            }
            _ => Err(misconfigured("an access key and its secret must be given together")),
        }
    }
}

impl fmt::Debug for S3Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Config").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// Whether it can go into an address or a header as it is.
pub(crate) fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn misconfigured(message: &str) -> StoreError {
    StoreError::new(StoreErrorKind::Other, message)
}
