//! Lists folders, and remembers what was in them.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use object_store::ObjectMeta;
use tokio::time::Instant;

use crate::account::Client;
use crate::location::{Location, Store};
use crate::{CacheRegistry, Children, Digest, FreshCache, Freshness, Object, StoreError, Stores};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Listings {
    deep: FreshCache<Arc<[Object]>, StoreError>,
    shallow: FreshCache<Arc<Children>, StoreError>,
}

impl Listings {
    pub(crate) fn new(registry: &CacheRegistry, bytes: u64) -> Self {
        Self {
            deep: FreshCache::new(registry, "listings", bytes - bytes / 8),
            shallow: FreshCache::new(registry, "listings", bytes / 8),
        }
    }
}

impl Stores {
    /// All the objects under a folder, at any depth. They are sorted, and their locations begin
    /// with `folder` as it is spelt here.
    pub async fn list(&self, folder: &str, freshness: Freshness) -> Result<Arc<[Object]>> {
        let (stores, folder) = (self.clone(), Location::parse(folder)?);
        let key = self.listing_key(&folder);
        let fetch = move || async move {
            let inspection = stores.confine(&folder, |rules, path| {
                rules.check_links(path).and_then(|()| rules.check_contents(path))
            });
            inspection.await.map_err(|error| error.context(&stores.describe("list", &folder)))?;
            let rules = Arc::clone(&stores.route.confinement);
            let is_local = folder.store == Store::Local;
            let listing = stores.list_with(folder, |client, at| {
                async move {
                    let found: Vec<_> = client.list(Some(&at.key)).try_collect().await?;
                    Ok(sorted_objects(&at, found))
                }
                .boxed()
            });
            let mut objects = listing.await?;
            objects.retain(|object| !(is_local && rules.hides(&object.location)));
            Ok(objects.into())
        };
        self.listings().deep.get(&key, freshness, fetch).await
    }

    /// What [`Self::list`] would give, if that takes no request.
    pub async fn cached_list(&self, folder: &str, freshness: Freshness) -> Option<Arc<[Object]>> {
        self.listings()
            .deep
            .peek(&self.listing_key(&Location::parse(folder).ok()?), freshness)
            .await
    }

    /// When the last [`Self::list`] of a folder ended, if that is remembered.
    pub async fn listed_at(&self, folder: &str) -> Option<Instant> {
        self.listings().deep.answered(&self.listing_key(&Location::parse(folder).ok()?)).await
    }

    /// What lies directly in a folder.
    pub async fn children(&self, folder: &str, freshness: Freshness) -> Result<Arc<Children>> {
        if self.route.confinement.hides(folder) {
            return Ok(Arc::default());
        }
        let (stores, folder) = (self.clone(), Location::parse(folder)?);
        let key = self.listing_key(&folder);
        let fetch = move || {
            stores.list_with(folder, |client, at| {
                async move {
                    let found = client.list_with_delimiter(Some(&at.key)).await?;
                    let names = found.common_prefixes.iter().filter_map(|path| at.inner_path(path));
                    let mut folders: Vec<_> = names.collect();
                    folders.sort_unstable();
                    Ok(Arc::new(Children { folders, objects: sorted_objects(&at, found.objects) }))
                }
                .boxed()
            })
        };
        self.listings().shallow.get(&key, freshness, fetch).await
    }

    /// Checks that a folder can be listed, with one request whatever its size.
    pub async fn probe(&self, folder: &str) -> Result<()> {
        let first_page = |client: Client, at: Location| {
            async move { client.list(Some(&at.key)).try_next().await.map(drop) }.boxed()
        };
        self.clone().list_with(Location::parse(folder)?, first_page).await
    }

    /// Drops the listings that a change to this object has made wrong.
    pub(crate) async fn forget_listings_around(&self, object: &Location) {
        for (end, _) in object.text.match_indices('/') {
            let Ok(folder) = Location::parse(&object.text[..end]) else { continue };
            let key = self.listing_key(&folder);
            self.listings().deep.forget(&key).await;
            self.listings().shallow.forget(&key).await;
        }
    }

    async fn list_with<T: Send + 'static>(
        self,
        folder: Location,
        operation: fn(Client, Location) -> BoxFuture<'static, object_store::Result<T>>,
    ) -> Result<T> {
        if folder.store == Store::Local {
            self.meter().count_list();
        }
        self.run("list", &folder, operation).await
    }

    /// Keys differ in what they may list, so they share no listing.
    fn listing_key(&self, folder: &Location) -> String {
        let reader = match folder.store {
            Store::Local => Digest::of(&self.route.confinement),
            _ => self.route.accounts.at(folder).identity,
        };
        format!("{reader} {}", folder.text)
    }
}

/// Express One Zone lists in no order.
fn sorted_objects(folder: &Location, found: Vec<ObjectMeta>) -> Vec<Object> {
    let mut objects: Vec<_> = found.into_iter().filter_map(|meta| folder.object(meta)).collect();
    objects.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    // Pages that overlap would double a file's rows.
    objects.dedup_by(|a, b| a.location == b.location);
    objects
}
