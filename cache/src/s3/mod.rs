//! S3's settings, and the client for one bucket.

mod addressing;
mod encryption;
mod keys;
pub(crate) mod profile;
mod region;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};

pub use self::encryption::Sse;
use self::keys::AmbientKeys;
pub(crate) use self::region::KnownRegion;
use self::region::Regional;
use crate::cloud::{is_on, no_retries};
use crate::transport::Transport;
use crate::{RetryTimeout, StoreError};

/// How the name of an Express One Zone bucket ends.
const EXPRESS_SUFFIX: &str = "--x-s3";

const NOBODY_PAYS: &str = "requester_pays needs keys, so it cannot be combined with anonymous";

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
    /// The AWS profile that holds the keys, and perhaps an endpoint and a region.
    pub profile: Option<String>,
    /// Whether requests go unsigned, as a public bucket allows.
    pub anonymous: Option<bool>,
    /// Whether the bucket is named in the host rather than in the path.
    pub virtual_hosted: Option<bool>,
    /// Whether we agree to pay for requests, as some buckets demand.
    pub requester_pays: Option<bool>,
    /// How long a failing request is retried.
    pub retry_timeout: Option<RetryTimeout>,
    /// How S3 is to encrypt new objects.
    pub sse: Option<Sse>,
    /// The KMS key for that, if not the account's default.
    pub sse_kms_key_id: Option<String>,
    /// Other settings for some buckets.
    #[serde(default)]
    pub buckets: BTreeMap<String, S3Config>,
}

impl S3Config {
    pub(crate) fn from_environment() -> Self {
        let variables = AmazonS3Builder::from_env();
        let get = |key| variables.get_config_value(&key).filter(|value| !value.is_empty());
        let switch = |key| get(key).is_some_and(|value| is_on(&value)).then_some(true);
        Self {
            endpoint: get(Key::S3Endpoint).or_else(|| get(Key::Endpoint)),
            region: get(Key::Region),
            access_key_id: get(Key::AccessKeyId),
            secret_access_key: get(Key::SecretAccessKey),
            session_token: get(Key::Token),
            anonymous: switch(Key::SkipSignature),
            virtual_hosted: switch(Key::VirtualHostedStyleRequest),
            requester_pays: switch(Key::RequestPayer),
            ..Self::default()
        }
    }

    /// Refuses settings that contradict each other.
    pub fn validate(&self) -> Result<(), StoreError> {
        let flaw = if self.sse_kms_key_id.is_some() && self.sse.is_some_and(|it| !it.takes_key()) {
            "sse_kms_key_id needs sse to be \"kms\" or \"dsse-kms\""
        } else if self.is_anonymous() && self.has_keys() {
            "anonymous cannot be given with keys or a profile"
        } else if self.is_anonymous() && self.requester_pays == Some(true) {
            NOBODY_PAYS
        } else if self.session_token.as_ref().is_some_and(|it| !it.is_empty())
            && self.access_key_id.is_none()
        {
            "session_token needs access_key_id and secret_access_key beside it"
        } else if self.virtual_hosted == Some(true) && self.has_numeric_host() {
            "virtual_hosted needs an endpoint with a host name, not an IP address"
        } else if self.buckets.values().any(|bucket| !bucket.buckets.is_empty()) {
            "a bucket's settings cannot have buckets"
        } else {
            return self.buckets.values().try_for_each(Self::validate);
        };
        Err(StoreError::misconfigured(flaw))
    }

    /// These settings, with their gaps filled from `base`. Keys are never mixed.
    pub(crate) fn or(self, base: &Self) -> Self {
        let keys = if self.has_keys() { self.only_keys() } else { base.only_keys() };
        let (sse, sse_kms_key_id) = self.encryption_or(base);
        Self {
            anonymous: self.anonymous.or(base.anonymous.filter(|_| !self.has_keys())),
            virtual_hosted: self.virtual_hosted.or(base.virtual_hosted),
            requester_pays: self.requester_pays.or(base.requester_pays),
            retry_timeout: self.retry_timeout.or(base.retry_timeout),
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

    pub(crate) fn is_anonymous(&self) -> bool {
        self.anonymous == Some(true)
    }

    pub(crate) fn only_keys(&self) -> Self {
        let Self { access_key_id, secret_access_key, session_token, profile, .. } = self.clone();
        Self { access_key_id, secret_access_key, session_token, profile, ..Self::default() }
    }

    pub(crate) fn without_keys(&self) -> Self {
        Self {
            access_key_id: None,
            secret_access_key: None,
            session_token: None,
            profile: None,
            anonymous: self.anonymous.filter(|is_on| *is_on),
            ..self.clone()
        }
    }

    fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("us-east-1")
    }

    /// With no `keys`, requests go unsigned.
    pub(crate) fn client(
        &self,
        bucket: &str,
        keys: Option<AwsCredentialProvider>,
        customer_key: Option<&str>,
        known_region: KnownRegion,
        transport: Transport,
    ) -> Result<AmazonS3, StoreError> {
        // object_store panics on what cannot go into an address or a header.
        let signed = [&self.region, &self.access_key_id, &self.session_token, &self.sse_kms_key_id];
        if !signed.into_iter().flatten().all(|text| is_plain(text)) {
            let message = "the S3 region or key holds a space or a line break";
            return Err(StoreError::misconfigured(message));
        }
        let pays = self.requester_pays == Some(true);
        if pays && keys.is_none() {
            return Err(StoreError::misconfigured(NOBODY_PAYS));
        }
        let address = self.bucket_address(bucket)?;
        transport.permit(Some(&address))?;
        let transport = transport.retrying_for(self.retry_timeout);
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_region(self.region())
            .with_retry(no_retries())
            .with_config(Key::RequestPayer, pays.to_string())
            .with_skip_signature(keys.is_none());
        let builder = match &keys {
            Some(keys) => builder.with_credentials(Arc::clone(keys)),
            None => builder,
        };
        // Sessions are made at AWS's own address, so another endpoint has none.
        let builder = if self.endpoint.is_none() && bucket.ends_with(EXPRESS_SUFFIX) {
            builder.with_s3_express(true).with_http_connector(transport)
        } else {
            let regional = Regional {
                settings: self.without_keys(),
                bucket: bucket.to_owned(),
                keys,
                known: known_region,
                inner: transport.client(),
            };
            // In this style, object_store takes the endpoint for the bucket's whole address.
            builder
                .with_virtual_hosted_style_request(true)
                .with_config(Key::S3Endpoint, address)
                .with_s3_express(false)
                .with_http_connector(regional)
        };
        Ok(self.encrypt(builder, customer_key)?.build()?)
    }

    /// A role's keys are asked for in `region`, or else in that of these settings.
    pub(crate) fn keys(
        &self,
        region: Option<&str>,
        transport: &Transport,
    ) -> Result<AwsCredentialProvider, StoreError> {
        match (self.access_key_id.clone(), self.secret_access_key.clone()) {
            (Some(key_id), Some(secret_key)) => {
                let token = self.session_token.clone();
                let keys = AwsCredential { key_id, secret_key, token };
                Ok(Arc::new(StaticCredentialProvider::new(keys)))
            }
            (None, None) => {
                let (profile, region) =
                    (self.profile.clone(), region.unwrap_or(self.region()).to_owned());
                Ok(Arc::new(AmbientKeys::new(profile, region, transport.plain.clone())))
            }
            _ => Err(StoreError::misconfigured(
                "an access key and its secret must be given together",
            )),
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
