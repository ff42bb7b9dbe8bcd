//! A cache of answers that go stale, such as listings.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use moka::ops::compute::Op;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::flights::Flights;
use crate::{Cache, CacheRegistry, Keep, Weigh};

/// An answer in use is renewed until it has not been asked for in this many lifetimes.
const IDLE_LIFETIMES: u32 = 5;
/// Answers that must be newer, or may be older, are fetched only when they are asked for.
const RENEWED_LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(500)..=Duration::from_secs(86_400);
/// Thousands of answers can fall due together, and must not crowd out the callers who are waiting.
const CONCURRENT_RENEWALS: usize = 4;

/// How old an answer may be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Freshness {
    /// Its greatest age.
    pub max_age: Duration,
    /// A moment at which the source is known to have changed.
    pub not_before: Option<Instant>,
}

impl Freshness {
    /// Whether a caller who came at `now` takes the answer to a question put at `asked`.
    fn accepts(self, asked: Instant, now: Instant) -> bool {
        now.saturating_duration_since(asked) <= self.max_age && self.not_before <= Some(asked)
    }
}

/// Answers by key, bounded in bytes. Each caller says how old an answer it accepts, concurrent
/// callers share one fetch, and answers in use are renewed before they expire. Failures are not
/// kept. Clones share their entries.
#[derive(Clone)]
pub struct FreshCache<V, E>(Arc<Shared<V, E>>);

struct Shared<V, E> {
    entries: Cache<String, Entry<V>>,
    /// Each gives the moment at which it began, and its outcome.
    flights: Flights<String, (Instant, Result<V, E>)>,
    /// For each key that is being renewed, when it was last asked for and how fresh.
    in_use: Mutex<HashMap<String, (Instant, Duration)>>,
    renewals: Semaphore,
    runtime: Option<Handle>,
}

#[derive(Clone)]
struct Entry<V> {
    /// Taken before the fetch, since the answer may be as old as that.
    asked: Instant,
    took: Duration,
    value: V,
}

impl<V, E> FreshCache<V, E>
where
    V: Weigh + Clone + Send + Sync + 'static,
    E: Clone + Send + Sync + 'static,
{
    /// A cache of at most `bytes`, which renews its answers on the current runtime.
    pub fn new(registry: &CacheRegistry, name: &'static str, bytes: u64) -> Self {
        let weigh = |key: &String, entry: &Entry<V>| key.weight() + entry.value.weight();
        Self(Arc::new(Shared {
            entries: Cache::new(registry, name, bytes, Keep::Recent, weigh),
            flights: Flights::new(),
            in_use: Mutex::default(),
            renewals: Semaphore::new(CONCURRENT_RENEWALS),
            runtime: Handle::try_current().ok(),
        }))
    }

    /// An answer for `key` that is fresh enough.
    pub async fn get<F: Future<Output = Result<V, E>> + Send + 'static>(
        &self,
        key: &str,
        freshness: Freshness,
        fetch: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> Result<V, E> {
        let now = Instant::now();
        let Cache { entries, counts, .. } = &self.0.entries;
        let known = entries.get(key).await;
        // A burst of queries is no sign that there will be another.
        if known.as_ref().is_some_and(|known| now - known.asked >= freshness.max_age / 4) {
            self.keep_renewed(key, freshness.max_age, fetch.clone());
        }
        let known = known.filter(|known| freshness.accepts(known.asked, now));
        counts.lookup(known.is_some());
        match known {
            Some(known) => Ok(known.value),
            None => Box::pin(self.fetch(key, freshness, now, fetch)).await,
        }
    }

    /// The answer for `key`, if one that is fresh enough is at hand.
    pub async fn peek(&self, key: &str, freshness: Freshness) -> Option<V> {
        let entry = self.0.entries.entries.get(key).await?;
        freshness.accepts(entry.asked, Instant::now()).then_some(entry.value)
    }

    /// The last answer for `key`, however old.
    pub async fn last(&self, key: &str) -> Option<V> {
        Some(self.0.entries.entries.get(key).await?.value)
    }

    /// When the last answer for `key` arrived.
    pub(crate) async fn answered(&self, key: &str) -> Option<Instant> {
        let entry = self.0.entries.entries.get(key).await?;
        Some(entry.asked + entry.took)
    }

    /// Drops the answer for `key`.
    pub async fn forget(&self, key: &str) {
        self.0.entries.remove(key).await;
    }

    /// Joins the fetch that is under way, and the next if that began too early.
    async fn fetch<F: Future<Output = Result<V, E>> + Send + 'static>(
        &self,
        key: &str,
        freshness: Freshness,
        now: Instant,
        fetch: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> Result<V, E> {
        loop {
            let (entries, key, fetch) = (self.0.entries.clone(), key.to_owned(), fetch.clone());
            let keys = vec![key.clone()];
            let fetch = async move {
                // Another fetch may have ended since the caller looked.
                let known = entries.entries.get(&key).await;
                if let Some(known) = known.filter(|known| freshness.accepts(known.asked, now)) {
                    return (known.asked, Ok(known.value));
                }
                let asked = Instant::now();
                let outcome = fetch().await;
                if let Ok(value) = outcome.clone() {
                    store(&entries, key, Entry { asked, took: asked.elapsed(), value }).await;
                }
                (asked, outcome)
            };
            for flight in self.0.flights.cover(keys, |_| fetch.boxed()) {
                let (asked, outcome) = flight.await;
                if outcome.is_err() || freshness.accepts(asked, now) {
                    return outcome;
                }
            }
        }
    }

    fn keep_renewed<F: Future<Output = Result<V, E>> + Send + 'static>(
        &self,
        key: &str,
        max_age: Duration,
        fetch: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) {
        if let Some(runtime) = &self.0.runtime
            && RENEWED_LIFETIMES.contains(&max_age)
            && self.0.in_use.lock().insert(key.to_owned(), (Instant::now(), max_age)).is_none()
        {
            runtime.spawn(Self::renew(Arc::downgrade(&self.0), key.to_owned(), fetch));
        }
    }

    /// Ends when the answer falls out of use, or cannot be had.
    async fn renew<F: Future<Output = Result<V, E>> + Send + 'static>(
        shared: Weak<Shared<V, E>>,
        key: String,
        fetch: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) {
        while let Some(cache) = shared.upgrade().map(Self) {
            let (due, now) = (cache.due(&key).await, Instant::now());
            let goes_on = match due {
                Some((due, _)) if due > now => {
                    drop(cache);
                    sleep_until(due).await;
                    continue;
                }
                Some((_, max_age)) => {
                    let _turn = cache.0.renewals.acquire().await;
                    let newer = Freshness { max_age: max_age / 8, not_before: None };
                    // The queue stays short only if what was evicted or went idle in it is skipped.
                    cache.due(&key).await.is_some()
                        && cache.fetch(&key, newer, now, fetch.clone()).await.is_ok()
                }
                None => false,
            };
            if !goes_on {
                cache.0.in_use.lock().remove(&key);
                return;
            }
        }
    }

    /// When an answer that is still in use should be renewed, and its lifetime.
    async fn due(&self, key: &str) -> Option<(Instant, Duration)> {
        let (used, max_age) = *self.0.in_use.lock().get(key)?;
        let Entry { asked, took, .. } = self.0.entries.entries.get(key).await?;
        let age = max_age.saturating_sub(2 * took).clamp(max_age / 4, max_age / 4 * 3);
        (used.elapsed() < IDLE_LIFETIMES * max_age).then_some((asked + age, max_age))
    }
}

/// Keeps an entry, unless a newer one has overtaken it.
async fn store<V: Clone + Send + Sync + 'static>(
    cache: &Cache<String, Entry<V>>,
    key: String,
    entry: Entry<V>,
) {
    let newest = |known: Option<moka::Entry<String, Entry<V>>>| {
        let is_overtaken = known.is_some_and(|known| known.value().asked > entry.asked);
        std::future::ready(if is_overtaken { Op::Nop } else { Op::Put(entry) })
    };
    cache.entries.entry(key).and_compute_with(newest).await;
}

impl<V, E> fmt::Debug for FreshCache<V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.entries.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::sleep;

    use super::*;

    const MINUTE: Freshness = Freshness { max_age: Duration::from_secs(60), not_before: None };

    /// A source that takes a moment to say how often it was asked before.
    struct Source(FreshCache<String, ()>, Arc<AtomicUsize>);

    impl Source {
        fn new() -> Self {
            Self(FreshCache::new(&CacheRegistry::default(), "test", 1 << 20), Arc::default())
        }

        async fn ask(&self, freshness: Freshness) -> String {
            let fetches = Arc::clone(&self.1);
            let fetch = move || async move {
                sleep(Duration::from_millis(5)).await;
                Ok(fetches.fetch_add(1, Ordering::Relaxed).to_string())
            };
            self.0.get("key", freshness, fetch).await.expect("it never fails")
        }
    }

    #[tokio::test]
    async fn callers_share_a_fetch_unless_they_want_a_newer_one() {
        let source = Source::new();
        let all = futures::future::join_all((0..50).map(|_| source.ask(MINUTE))).await;
        assert!(all.iter().all(|answer| answer == "0"));
        assert_eq!(source.ask(Freshness::default()).await, "1");
        assert_eq!(source.ask(MINUTE).await, "1");
        assert_eq!(source.ask(Freshness { not_before: Some(Instant::now()), ..MINUTE }).await, "2");
    }

    #[tokio::test]
    async fn answers_that_fall_due_together_are_renewed_in_turn() {
        let Source(cache, _) = Source::new();
        let second = Freshness { max_age: Duration::from_secs(1), not_before: None };
        // The first fetch of each key ends at once; later ones wait here for ever.
        let (first_fetches, renewals) =
            (Arc::new(Semaphore::new(50)), Arc::new(AtomicUsize::new(0)));
        let waiting = Arc::clone(&renewals);
        let fetch = move || async move {
            if first_fetches.forget_permits(1) == 0 {
                waiting.fetch_add(1, Ordering::Relaxed);
                std::future::pending::<()>().await;
            }
            Ok(String::new())
        };
        for key in (0..50).map(|key| key.to_string()) {
            cache.get(&key, second, fetch.clone()).await.expect("it never fails");
            cache.keep_renewed(&key, second.max_age, fetch.clone());
        }
        sleep(second.max_age).await;
        while renewals.load(Ordering::Relaxed) < CONCURRENT_RENEWALS {
            sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(renewals.load(Ordering::Relaxed), CONCURRENT_RENEWALS);
    }

    #[tokio::test]
    async fn an_answer_that_is_dropped_while_it_waits_is_not_renewed() {
        let source = Source::new();
        let (cache, second) = (&source.0, Freshness { max_age: Duration::from_secs(1), ..MINUTE });
        let all_turns = cache.0.renewals.acquire_many(CONCURRENT_RENEWALS as u32).await;
        source.ask(second).await;
        cache.keep_renewed("key", second.max_age, || async { Ok("renewed".to_owned()) });
        sleep(second.max_age).await;
        cache.forget("key").await;
        drop(all_turns);
        while !cache.0.in_use.lock().is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(cache.last("key").await, None);
    }

    #[tokio::test]
    async fn a_fetch_that_began_too_early_is_not_taken() {
        let source = Source::new();
        let late = async {
            sleep(Duration::from_millis(1)).await;
            source.ask(Freshness::default()).await
        };
        assert_eq!(tokio::join!(source.ask(MINUTE), late), ("0".into(), "1".into()));
    }
}
