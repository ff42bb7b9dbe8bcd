//! Finds the client for a location, and reads objects through it.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::account::{Ambient, Client};
use crate::blocks::{Blocks, Source};
use crate::clients::{Clients, Target};
use crate::download::download;
use crate::listing::Listings;
use crate::location::{Location, Store};
use crate::route::Route;
use crate::{
    CacheRegistry, Confinement, DiskConfig, Layer, Meter, Object, S3Config, Scope, StorageConfig,
    StoreError, StoreErrorKind, StoreKind, Traffic, meter, ranges,
};

/// The widest gap in a local file that is read rather than skipped.
const LOCAL_GAP: u64 = 16 << 10;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What the caches of [`Stores`] may hold.
#[derive(Clone, Debug)]
pub struct CacheSizes {
    /// The memory for listings.
    pub listings: u64,
    /// The memory for blocks of objects.
    pub blocks: u64,
    /// The disk for them.
    pub disk: Option<DiskConfig>,
}

/// Reaches objects by location. Clones share connections and caches. Its futures may be polled on
/// any runtime: the I/O runs on the one that made it.
#[derive(Clone)]
pub struct Stores {
    shared: Arc<Shared>,
    pub(crate) route: Arc<Route>,
    meter: Arc<Meter>,
}

struct Shared {
    runtime: Handle,
    clients: Clients,
    ambient: Ambient,
    listings: Listings,
    blocks: Blocks,
}

impl Stores {
    /// Makes no request.
    pub async fn open(
        config: StorageConfig,
        sizes: CacheSizes,
        registry: &CacheRegistry,
    ) -> Result<Self> {
        config.s3.validate()?;
        let sections = [S3Config::from_environment(), config.s3.clone()];
        let (ambient, all_of_s3) = (config.ambient(), Scope::all(StoreKind::S3));
        let mut layers = vec![Layer::of_profile(&all_of_s3, None)];
        layers.extend(sections.into_iter().flat_map(Layer::of_section));
        let route = Route::new(layers, &ambient);
        let home_region = route.accounts.covering(&all_of_s3).settings.s3.region.clone();
        let shared = Arc::new(Shared {
            runtime: Handle::current(),
            clients: Clients::new(config, home_region),
            ambient,
            listings: Listings::new(registry, sizes.listings),
            blocks: Blocks::open(registry, sizes.blocks, sizes.disk).await?,
        });
        Ok(Self { shared, route: Arc::new(route), meter: Arc::default() })
    }

    /// Waits for the disk cache to take what is bound for it.
    pub async fn close(&self) {
        self.shared.blocks.close().await;
    }

    /// The same stores, counting requests in `meter`.
    pub fn metered(&self, meter: Arc<Meter>) -> Self {
        Self { meter, ..self.clone() }
    }

    /// The requests that they and their clones have made.
    pub fn traffic(&self) -> &Traffic {
        &self.shared.clients.traffic
    }

    /// Reads a whole object as it is now.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        self.get(&Location::parse(location)?, None, None).await
    }

    /// What `decode` makes of a whole object that never changes. Once it has decoded, the object is
    /// kept in the disk cache.
    pub async fn read_unchanging<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        location: &str,
        decode: impl FnOnce(Bytes) -> F,
    ) -> Result<Result<T, E>> {
        let location = Location::parse(location)?;
        let (blocks, identity) = (&self.shared.blocks, self.identity(&location));
        if let Some(content) = blocks.whole(&identity).await {
            return Ok(decode(content).await);
        }
        let content = self.get(&location, None, None).await?;
        let decoded = decode(content.clone()).await;
        if decoded.is_ok() && location.store != Store::Local {
            blocks.keep_whole(identity, content);
        }
        Ok(decoded)
    }

    /// Reads parts of an object. Remote ones come through the block cache, in as few requests as
    /// is worth while.
    pub async fn read_ranges(&self, object: &Object, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = Location::parse(&object.location)?;
        if ranges.iter().any(|range| !range.is_empty() && range.end > object.size) {
            return Err(self.too_short(&location));
        }
        if location.store == Store::Local {
            return self.read_local(&location, object, ranges).await;
        }
        let Object { size, etag, .. } = object.clone();
        let identity = format!("{}\0{size}\0{etag:?}", self.identity(&location)).into();
        let stores = self.clone();
        let fetch = Arc::new(move |range| {
            let (stores, location, etag) = (stores.clone(), location.clone(), etag.clone());
            async move { stores.get(&location, Some(range), etag.as_deref()).await }.boxed()
        });
        let source = Source { identity, size, meter: Arc::clone(&self.meter), fetch };
        self.shared.blocks.read(source, ranges).await
    }

    async fn read_local(
        &self,
        location: &Location,
        object: &Object,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let merged = ranges::merge(ranges, LOCAL_GAP);
        let read =
            |range: &Range<u64>| self.get(location, Some(range.clone()), object.etag.as_deref());
        let parts = try_join_all(merged.iter().map(read)).await?;
        let cut = |range: &Range<u64>| {
            if range.is_empty() {
                return Bytes::new();
            }
            let part = merged.partition_point(|part| part.end <= range.start);
            let origin = merged[part].start;
            parts[part].slice((range.start - origin) as usize..(range.end - origin) as usize)
        };
        Ok(ranges.iter().map(cut).collect())
    }

    async fn get(
        &self,
        location: &Location,
        range: Option<Range<u64>>,
        etag: Option<&str>,
    ) -> Result<Bytes> {
        let length = range.as_ref().map(|range| range.end - range.start);
        let (etag, rules) = (etag.map(str::to_owned), Arc::clone(&self.route.confinement));
        let read = |client: Client, at: Location| {
            async move { download(client.as_ref(), &at.key, range, etag, &rules).await }.boxed()
        };
        match self.run("read", location, read).await {
            Ok(bytes) if length.is_some_and(|length| bytes.len() as u64 != length) => {
                Err(self.too_short(location))
            }
            Ok(bytes) => {
                if location.store == Store::Local {
                    self.meter.count_get(bytes.len());
                }
                Ok(bytes)
            }
            Err(error) => {
                if matches!(error.kind, StoreErrorKind::NotFound | StoreErrorKind::Changed) {
                    self.forget_listings_around(location).await;
                }
                Err(error)
            }
        }
    }

    /// Runs an operation on the I/O runtime, for as long as the caller waits for it.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        verb: &str,
        location: &Location,
        operation: impl FnOnce(Client, Location) -> BoxFuture<'static, object_store::Result<T>>,
    ) -> Result<T> {
        let account = self.route.accounts.at(location);
        let attempt = async {
            account.permit(verb)?;
            self.confine(location, Confinement::check_links).await?;
            let client = self.shared.clients.get(location, account)?;
            let work =
                meter::CURRENT.scope(Arc::clone(&self.meter), operation(client, location.clone()));
            Ok(AbortOnDropHandle::new(self.shared.runtime.spawn(work)).await.map_err(ended)??)
        };
        attempt
            .await
            .map_err(|error| account.explain(error).context(&self.describe(verb, location)))
    }

    /// Refuses a local path that is out of bounds by its name or, within a root, by `inspect`.
    pub(crate) async fn confine(
        &self,
        location: &Location,
        inspect: fn(&Confinement, &Path) -> Result<()>,
    ) -> Result<()> {
        let Some(path) = location.local_path() else { return Ok(()) };
        let rules = Arc::clone(&self.route.confinement);
        if !rules.check_name(&path)? {
            return Ok(());
        }
        self.shared.runtime.spawn_blocking(move || inspect(&rules, &path)).await.map_err(ended)?
    }

    pub(crate) fn ambient(&self) -> &Ambient {
        &self.shared.ambient
    }

    pub(crate) fn listings(&self) -> &Listings {
        &self.shared.listings
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Tells a location and its reader from all others, across runs too, however it is spelt.
    fn identity(&self, location: &Location) -> String {
        let (target, key) = (Target::of(location), &location.key);
        format!("{}\0{target:?}\0{key}", self.route.accounts.at(location).identity)
    }

    /// What failed, and where.
    pub(crate) fn describe(&self, verb: &str, location: &Location) -> String {
        let Location { text, store, .. } = location;
        match (store, self.route.accounts.at(location).settings.s3.address()) {
            (Store::S3 { .. }, Ok(address)) => format!("could not {verb} \"{text}\" at {address}"),
            _ => format!("could not {verb} \"{text}\""),
        }
    }

    fn too_short(&self, location: &Location) -> StoreError {
        StoreError::new(StoreErrorKind::Other, "it is shorter than expected")
            .context(&self.describe("read", location))
    }
}

fn ended(task: JoinError) -> StoreError {
    StoreError::new(StoreErrorKind::Other, task.to_string())
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stores").field("catalog", &self.route.owner.catalog).finish_non_exhaustive()
    }
}
