//! Counts requests on behalf of whoever caused them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The requests made on behalf of one scan or lookup. A retry is a request like any other.
#[derive(Debug, Default)]
pub struct Meter {
    /// LIST requests.
    pub lists: AtomicU64,
    /// GET requests.
    pub gets: AtomicU64,
    /// Bytes received.
    pub bytes: AtomicU64,
    /// Calls to a catalog of any kind but files.
    pub catalog_calls: AtomicU64,
    /// Requests that the store answered by asking us to slow down.
    pub throttled: AtomicU64,
}

/// All the requests that a process has made of remote stores.
#[derive(Debug, Default)]
pub struct Traffic {
    /// Those that read.
    pub reads: Meter,
    /// Those that write or delete.
    pub writes: AtomicU64,
}

impl Meter {
    /// Moves the counts so far to a new meter.
    pub fn take(&self) -> Self {
        let take = |count: &AtomicU64| count.swap(0, Ordering::Relaxed).into();
        Self {
            lists: take(&self.lists),
            gets: take(&self.gets),
            bytes: take(&self.bytes),
            catalog_calls: take(&self.catalog_calls),
            throttled: take(&self.throttled),
        }
    }

    pub(crate) fn count_list(&self) {
        self.lists.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn count_get(&self, bytes: usize) {
        self.gets.fetch_add(1, Ordering::Relaxed);
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

tokio::task_local! {
    /// `object_store` carries nothing of ours down to a listing's requests, so the task does.
    pub(crate) static CURRENT: Arc<Meter>;
}
