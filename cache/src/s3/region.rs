//! Follows a bucket to the region that S3 names when it refuses a request for another.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;

use super::S3Config;
use crate::StoreError;
use crate::error::root_cause;
use crate::transport::Fault;

/// The region that S3 last named for a bucket. All of the bucket's clients share it.
pub(crate) type KnownRegion = Arc<Mutex<Option<String>>>;

/// Lies between one bucket's client, which signs for the region in its settings, and the transport.
#[derive(Clone, Debug)]
pub(super) struct Regional {
    pub(super) settings: S3Config,
    pub(super) bucket: String,
    pub(super) keys: Option<AwsCredentialProvider>,
    pub(super) known: KnownRegion,
    pub(super) inner: HttpClient,
}

#[async_trait]
impl HttpService for Regional {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let known = self.known.lock().clone();
        let region = known.as_deref().unwrap_or(self.settings.region());
        let outcome = self.send(request.clone(), region).await;
        let named = outcome.as_ref().err().and_then(named_region);
        let Some(named) = named.filter(|named| named != region) else { return outcome };
        *self.known.lock() = Some(named.clone());
        self.send(request, &named).await
    }
}

impl Regional {
    async fn send(
        &self,
        mut request: HttpRequest,
        region: &str,
    ) -> Result<HttpResponse, HttpError> {
        if region != self.settings.region() {
            let moved = self.redirect(&mut request, region).await;
            moved.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?;
        }
        self.inner.execute(request).await
    }

    /// Addresses and signs a request anew. An endpoint that was given stays as it is.
    async fn redirect(&self, request: &mut HttpRequest, region: &str) -> Result<(), StoreError> {
        let there = S3Config { region: Some(region.to_owned()), ..self.settings.clone() };
        let old = self.settings.bucket_address(&self.bucket)?;
        let uri = request.uri().to_string().replacen(&old, &there.bucket_address(&self.bucket)?, 1);
        *request.uri_mut() = uri
            .parse()
            .map_err(|_| StoreError::misconfigured("the bucket's region is malformed"))?;

        let Some(keys) = &self.keys else { return Ok(()) };
        let keys = keys.get_credential().await?;
        let headers = request.headers_mut();
        headers.remove("authorization");
        headers.remove("x-amz-security-token");
        let digest = headers.get("x-amz-content-sha256").and_then(|it| hex::decode(it).ok());
        let signer = AwsAuthorizer::new(&keys, "s3", region).with_sign_payload(digest.is_some());
        signer.authorize(request, digest.as_deref());
        Ok(())
    }
}

/// The region in a redirect or in the refusal of a signature, if it is fit to be part of a host.
fn named_region(error: &HttpError) -> Option<String> {
    let Fault::Refused { status: 301 | 302 | 307 | 400, region: Some(region), .. } =
        root_cause(error).downcast_ref::<Fault>()?
    else {
        return None;
    };
    let is_plain = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (is_plain && (1..64).contains(&region.len())).then(|| region.clone())
}

impl HttpConnector for Regional {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
