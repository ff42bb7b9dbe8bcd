//! Keys that a catalog hands out with a table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::{AzureAccessKey, AzureCredential};
use object_store::gcp::GcpCredential;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::s3::is_plain;
use crate::{Digest, StoreError, StoreErrorKind};

/// Keys to one kind of store.
#[derive(Clone, Serialize, Deserialize)]
pub enum Keys {
    /// An access key, its secret, and the token of its session.
    S3(String, String, Option<String>),
    /// An OAuth2 token for Google Cloud Storage.
    GcsToken(String),
    /// Azure's shared access signature, as a query string.
    AzureSignature(String),
    /// An OAuth2 token for Azure.
    AzureToken(String),
    /// The key of an Azure storage account, in Base64.
    AzureAccountKey(String),
}

/// Is asked before each request, so that a scan may outlive the keys that it began with.
#[async_trait]
pub trait KeySource: Send + Sync {
    /// Keys that are valid now.
    async fn keys(&self) -> Result<Keys, StoreError>;
}

/// Keys that take the place of the process's own.
#[derive(Clone)]
pub struct Vended {
    /// Stands for who was given them, and for what. Renewal does not change it, so what was cached
    /// under earlier keys stays in use.
    pub grant: Digest,
    /// Another address for Google's or Azure's store. The process's own tokens never go there.
    pub endpoint: Option<String>,
    /// Where they come from.
    pub source: Arc<dyn KeySource>,
}

/// Keys that are never renewed.
#[async_trait]
impl KeySource for Keys {
    async fn keys(&self) -> Result<Keys, StoreError> {
        Ok(self.clone())
    }
}

impl Vended {
    pub(crate) fn s3(&self) -> Arc<Provider<AwsCredential>> {
        self.provider(|keys| {
            let Keys::S3(key_id, secret_key, token) = keys else { return None };
            let is_usable = is_plain(&key_id) && token.as_deref().is_none_or(is_plain);
            is_usable.then_some(AwsCredential { key_id, secret_key, token })
        })
    }

    pub(crate) fn gcs(&self) -> Arc<Provider<GcpCredential>> {
        self.provider(|keys| match keys {
            Keys::GcsToken(bearer) if is_plain(&bearer) => Some(GcpCredential { bearer }),
            _ => None,
        })
    }

    pub(crate) fn azure(&self) -> Arc<Provider<AzureCredential>> {
        self.provider(|keys| match keys {
            Keys::AzureSignature(query) => parameters(&query).map(AzureCredential::SASToken),
            Keys::AzureToken(token) if is_plain(&token) => {
                Some(AzureCredential::BearerToken(token))
            }
            Keys::AzureAccountKey(key) => {
                AzureAccessKey::try_new(&key).ok().map(AzureCredential::AccessKey)
            }
            _ => None,
        })
    }

    fn provider<C>(&self, convert: fn(Keys) -> Option<C>) -> Arc<Provider<C>> {
        Arc::new(Provider { source: Arc::clone(&self.source), convert })
    }
}

/// The names and values of a query string. A plus stays a plus, since signatures are in Base64.
fn parameters(query: &str) -> Option<Vec<(String, String)>> {
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let pairs = query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| {
        let (name, value) = pair.split_once('=')?;
        Some((decode(name)?, decode(value)?))
    });
    pairs.collect()
}

/// A [`KeySource`] in the form that one of object_store's clients takes.
pub(crate) struct Provider<C> {
    source: Arc<dyn KeySource>,
    /// Refuses what cannot go into a header, at which object_store would panic.
    convert: fn(Keys) -> Option<C>,
}

#[async_trait]
impl<C: Send + Sync> CredentialProvider for Provider<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let malformed = || StoreError::new(StoreErrorKind::Denied, "the vended keys are malformed");
        let keys = self.source.keys().await;
        let keys = keys.and_then(|keys| (self.convert)(keys).ok_or_else(malformed));
        keys.map(Arc::new)
            .map_err(|cause| object_store::Error::Generic { store: "vended", source: cause.into() })
    }
}

impl<C> fmt::Debug for Provider<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("vended keys")
    }
}
