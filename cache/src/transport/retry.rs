//! The retry policy. Every request that we make is safe to repeat.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::attempt::{Exchange, Patience};
use super::{Fault, is_listing, odd_keys};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// An address at which nothing listens is most often a wrong one, so by default it is given up sooner.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A request is signed once, and stores take a signature for a quarter of an hour.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);

/// A throttled request may spend its time in the queue, which costs it none of its first tries.
const THROTTLED_TRIES: usize = 12;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How long after a request's first failure another attempt may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RetryTimeout(Duration);

impl TryFrom<String> for RetryTimeout {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = humantime::parse_duration(&text).ok().filter(|time| *time <= LONGEST_TIMEOUT);
        time.map(Self).ok_or("retry_timeout must be a time such as \"2min\", of at most 10min")
    }
}

impl From<RetryTimeout> for String {
    fn from(RetryTimeout(time): RetryTimeout) -> Self {
        humantime::format_duration(time).to_string()
    }
}

#[derive(Debug)]
pub(super) struct Retry {
    pub(super) inner: Arc<dyn Exchange>,
    pub(super) timeout: Option<RetryTimeout>,
}

#[async_trait]
impl HttpService for Retry {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // To list, or to join an upload's parts, is slow work that a retry would only begin again.
        let names_upload = request.uri().query().is_some_and(|query| query.contains("uploadId="));
        if is_listing(&request) || names_upload && request.method() == "POST" {
            request.extensions_mut().insert(Patience(self.timeout_or(DEFAULT_TIMEOUT)));
        }
        let (mut first_failure, mut pause, mut paused) = (None, FIRST_PAUSE, Duration::ZERO);
        let mut tries = 0;
        loop {
            tries += 1;
            let fault = match self.inner.exchange(request.clone(), &Notify::new()).await {
                Ok(answer) if is_listing(&request) => {
                    return Ok(answer.head.map(|_| odd_keys::disguise(answer.body).into()));
                }
                Ok(answer) => return Ok(answer.head.map(|_| answer.body.into())),
                Err(fault) => fault,
            };
            let silence = if let Fault::Silent(time) = fault { Some(time) } else { None };
            let (since, first_silence) = first_failure.get_or_insert((Instant::now(), silence));
            let failing = since.elapsed() + first_silence.unwrap_or_default();
            let limit = self.limit(&fault);
            let was_queued = fault.is_throttling() && tries < THROTTLED_TRIES && paused < limit;
            // A write can outlast the limit in one silence, and still deserves a second try.
            let was_write = tries == 1 && silence.is_some() && request.method() != "GET";
            if failing >= limit && !was_queued && !was_write {
                return Err(fault.into());
            }
            if let Some(silence) = silence {
                // The store may be slow rather than gone.
                let longer = (2 * silence).min(limit.saturating_sub(failing));
                request.extensions_mut().insert(Patience(longer));
            }
            tracing::debug!(path = request.uri().path(), %fault, "retrying a request");
            // Jitter keeps throttled requests from returning in step.
            let jittered = pause.mul_f64(rand::random());
            tokio::time::sleep(jittered).await;
            (paused, pause) = (paused + jittered, LONGEST_PAUSE.min(pause * 2));
        }
    }
}

impl Retry {
    fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout.map_or(default, |RetryTimeout(time)| time)
    }

    /// How long a request is retried while it fails in this way.
    fn limit(&self, fault: &Fault) -> Duration {
        match fault {
            Fault::Connect(_) => self.timeout_or(DEFAULT_CONNECT_TIMEOUT),
            Fault::Silent(_) | Fault::Broken(_) => self.timeout_or(DEFAULT_TIMEOUT),
            Fault::Refused { .. } if fault.is_transient() => self.timeout_or(DEFAULT_TIMEOUT),
            Fault::Refused { .. } | Fault::Cut { .. } | Fault::BadListing(_) => Duration::ZERO,
        }
    }
}
