//! Failures of stores, in plain words.

use std::error::Error;
use std::io::ErrorKind;

use crate::transport::Fault;

/// Why a store failed, in words that name the store, the object and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    /// The kind of failure.
    pub kind: StoreErrorKind,
    /// The words.
    pub message: String,
}

/// A kind of [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreErrorKind {
    /// No such object.
    NotFound,
    /// The object is no longer the one that was listed.
    Changed,
    /// The object must be restored before it can be read.
    Archived,
    /// The keys were refused.
    Denied,
    /// The store did not answer.
    Unreachable,
    /// The location is of a kind that cannot be read.
    Unsupported,
    /// Anything else.
    Other,
}

const CHANGED: &str = "it changed after it was listed";

impl StoreError {
    pub(crate) fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn misconfigured(message: impl Into<String>) -> Self {
        Self::new(StoreErrorKind::Other, message)
    }

    pub(crate) fn context(self, action: &str) -> Self {
        Self::new(self.kind, format!("{action}: {}", self.message))
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        let cause = root_cause(&error);
        if let Some(ours) = cause.downcast_ref::<Self>() {
            return ours.clone();
        }
        if let Some(fault) = cause.downcast_ref::<Fault>() {
            return fault.into();
        }
        let io_kind = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        match (&error, io_kind) {
            (object_store::Error::NotFound { .. }, _) => {
                Self::new(StoreErrorKind::NotFound, "it does not exist")
            }
            (object_store::Error::Precondition { .. }, _) => {
                Self::new(StoreErrorKind::Changed, CHANGED)
            }
            (_, Some(ErrorKind::PermissionDenied)) => {
                Self::new(StoreErrorKind::Denied, "permission denied")
            }
            _ => Self::new(StoreErrorKind::Other, cause.to_string()),
        }
    }
}

impl From<&Fault> for StoreError {
    fn from(fault: &Fault) -> Self {
        use StoreErrorKind::{Archived, Changed, Denied, NotFound, Other, Unreachable};
        let Fault::Refused { status, code, region } = fault else {
            return Self::new(Unreachable, fault.to_string());
        };
        let (kind, cause) = match (*status, code.as_deref()) {
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => (Other, "the bucket does not exist"),
            (_, Some("NoSuchKey" | "BlobNotFound")) => (NotFound, "it does not exist"),
            (_, Some("InvalidAccessKeyId")) => (Denied, "the store does not know the access key"),
            (_, Some("SignatureDoesNotMatch")) => (Denied, "the secret access key is wrong"),
            (_, Some("ExpiredToken" | "TokenRefreshRequired")) => (Denied, "the keys have expired"),
            (_, Some("InvalidToken" | "InvalidTokenId")) => (Denied, "the session token is wrong"),
            (_, Some("RequestTimeTooSkewed")) => (Denied, "its clock and ours disagree"),
            (_, Some("InvalidObjectState" | "BlobArchived")) => {
                (Archived, "it is archived, and must be restored first")
            }
            (301, _) | (_, Some("AuthorizationHeaderMalformed")) => {
                let region = region.as_deref().unwrap_or("another");
                return Self::new(Other, format!("the region is wrong: the bucket is in {region}"));
            }
            (status, code)
                if fault.is_throttling() && (status != 503 || code == Some("SlowDown")) =>
            {
                (Unreachable, "the store keeps asking to slow down")
            }
            _ if fault.is_transient() => (Unreachable, "the store keeps failing"),
            (401 | 403, _) => (Denied, "access is denied to these keys"),
            (412, _) => (Changed, CHANGED),
            (416, _) => (Other, "it is shorter than expected"),
            (500.., _) => (Unreachable, "the store keeps failing"),
            (404, None) => (NotFound, "it does not exist, or this is not an S3 endpoint"),
            _ => (Other, "the store refused the request"),
        };
        Self::new(kind, format!("{cause} ({fault})"))
    }
}

/// The innermost cause, which is the one that says something.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
