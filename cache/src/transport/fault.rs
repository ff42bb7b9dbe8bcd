//! The ways in which a request fails, and which of them pass.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use object_store::client::{HttpError, HttpErrorKind};

use super::xml;

/// The codes with which AWS's SDKs know that they are throttled, whatever the status.
const THROTTLING_CODES: [&str; 13] = [
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "LimitExceededException",
    "PriorRequestNotComplete",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// The codes of other failures that pass.
const TRANSIENT_CODES: [&str; 7] = [
    "BadDigest",
    "IDPCommunicationError",
    "InternalError",
    "RequestTimeout",
    "RequestTimeoutException",
    "ServiceUnavailable",
    "TransactionInProgressException",
];

/// Why one request failed. It keeps nothing of an error's body but its code, since S3 echoes keys
/// and tokens there.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The store answered with an error.
    Refused { status: u16, code: Option<String>, region: Option<String> },
    /// The store fell silent for this long.
    Silent(Duration),
    /// No connection could be made.
    Connect(String),
    /// The connection broke.
    Broken(String),
    /// An object's body ended after some of it had arrived.
    Cut { received: Bytes, etag: String },
    /// The reply to a listing has this flaw.
    BadListing(&'static str),
}

impl Fault {
    pub(crate) fn refusal(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let region = headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        Self::Refused {
            status: status.as_u16(),
            code: xml::element(body, "Code").map(str::to_owned),
            region: region.or_else(|| xml::element(body, "Region")).map(str::to_owned),
        }
    }

    pub(crate) fn is_throttling(&self) -> bool {
        matches!(self, Self::Refused { status: 429 | 503 | 509, .. })
            || self.has_code(&THROTTLING_CODES)
    }

    /// Whether the store gave an error that the same request may not meet again.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Refused { status: 408 | 500 | 502 | 504, .. })
            || self.is_throttling()
            || self.has_code(&TRANSIENT_CODES)
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        let Self::Refused { code: Some(code), .. } = self else { return false };
        // S3 passes on the errors of its key service under this prefix.
        codes.contains(&code.trim_start_matches("KMS."))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { status, code: Some(code), .. } => write!(f, "HTTP {status} {code}"),
            Self::Refused { status, code: None, .. } => write!(f, "HTTP {status}"),
            Self::Silent(time) => write!(f, "the store did not answer in {} s", time.as_secs()),
            Self::Connect(cause) => write!(f, "could not connect to the store: {cause}"),
            Self::Broken(cause) => write!(f, "the connection to the store broke: {cause}"),
            Self::Cut { .. } => f.write_str("the connection to the store broke"),
            Self::BadListing(flaw) => write!(f, "the store's reply {flaw}"),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for HttpError {
    fn from(fault: Fault) -> Self {
        Self::new(HttpErrorKind::Unknown, fault)
    }
}
