//! Races a stalled read against a second request for the same.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::client::HttpRequest;
use tokio::sync::Notify;

use super::attempt::{Answer, Exchange, SILENCE};
use super::{Fault, is_listing};

/// A hedge may stall too.
const HEDGES: usize = 2;

#[derive(Debug)]
pub(super) struct Hedge<T>(pub(super) T);

#[async_trait]
impl<T: Exchange> Exchange for Hedge<T> {
    async fn exchange(&self, request: HttpRequest, stalled: &Notify) -> Result<Answer, Fault> {
        let mut hedges = if request.method() == "GET" { HEDGES } else { 0 };
        let mut racing = FuturesUnordered::from_iter([self.0.exchange(request.clone(), stalled)]);
        // A silent listing is waited for rather than retried, so it is raced now and then too.
        let (is_listing, mut interval) = (is_listing(&request), SILENCE);
        loop {
            tokio::select! {
                biased;
                // After a failure, a retry is a better hope than the requests that have stalled.
                Some(outcome) = racing.next() => return outcome,
                () = stalled.notified(), if hedges > 0 => hedges -= 1,
                () = tokio::time::sleep(interval), if is_listing => interval *= 2,
            }
            racing.push(self.0.exchange(request.clone(), stalled));
        }
    }
}
