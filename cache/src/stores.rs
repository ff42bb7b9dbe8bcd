//! Finds the client for a location, and reads objects through it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use object_store::aws::AwsCredentialProvider;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::account::{Account, Client};
use crate::blocks::{Blocks, Source};
use crate::download::download;
use crate::listing::Listings;
use crate::location::{Location, Store};
use crate::transport::Transport;
use crate::{
    CacheRegistry, DiskConfig, Meter, Object, S3Config, StorageConfig, StoreError, StoreErrorKind,
    Traffic, meter, ranges,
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

/// Where some [`Stores`] lead. A location means the same object under equal origins, so one belongs
/// in the key of whatever is derived from objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(Arc<[(String, Option<String>)]>);

/// What another process needs to reach S3 as some [`Stores`] do. It holds secrets.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Credentials {
    account: S3Config,
    /// By prefix.
    grants: Vec<(String, S3Config)>,
}

/// Reaches objects by location. Clones share connections and caches. Its futures may be polled on
/// any runtime: the I/O runs on the one that made it.
#[derive(Clone)]
pub struct Stores {
    shared: Arc<Shared>,
    account: Arc<Account>,
    /// Other accounts, for some prefixes.
    grants: Arc<[Arc<Account>]>,
    origin: Origin,
    meter: Arc<Meter>,
}

struct Shared {
    runtime: Handle,
    config: StorageConfig,
    /// The clients of stores other than S3, for which there is one account.
    clients: Mutex<HashMap<Store, Client>>,
    /// Made at first use, since loading the system's certificates takes a while.
    transport: OnceLock<Result<Transport>>,
    traffic: Arc<Traffic>,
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
        let s3 = config.s3.clone();
        let account = Arc::new(Account::new("", S3Config::from_environment().await, None));
        let shared = Arc::new(Shared {
            runtime: Handle::current(),
            config,
            clients: Mutex::default(),
            transport: OnceLock::new(),
            traffic: Arc::default(),
            listings: Listings::new(registry, sizes.listings),
            blocks: Blocks::open(registry, sizes.blocks, sizes.disk).await?,
        });
        let (grants, origin, meter) = Default::default();
        Ok(Self { shared, account, grants, origin, meter }.with_s3(s3))
    }

    /// Waits for the disk cache to take what is bound for it.
    pub async fn close(&self) {
        self.shared.blocks.close().await;
    }

    /// The same stores, counting requests in `meter`.
    pub fn metered(&self, meter: Arc<Meter>) -> Self {
        Self { meter, ..self.clone() }
    }

    /// The same stores under settings that override ours.
    pub fn with_s3(&self, mut overrides: S3Config) -> Self {
        let buckets = std::mem::take(&mut overrides.buckets).into_iter();
        buckets.fold(self.with_settings(overrides.or(&self.account.s3)), |stores, (name, s3)| {
            stores.with_grant(&format!("{name}/"), s3, None)
        })
    }

    /// The same stores, with `defaults` for the settings that ours leave out.
    pub fn with_s3_defaults(&self, defaults: S3Config) -> Self {
        self.with_settings(self.account.s3.clone().or(&defaults))
    }

    /// The same stores, where locations that start with `prefix` use other settings and, if given,
    /// ask `keys` before each request. The longest prefix wins, and of equals the last.
    pub fn with_grant(
        &self,
        prefix: &str,
        overrides: S3Config,
        keys: Option<AwsCredentialProvider>,
    ) -> Self {
        let grant = Account::new(prefix, overrides.or(&self.account(prefix).s3), keys);
        let grants = self.grants.iter().cloned().chain([Arc::new(grant)]).collect();
        self.with_accounts(Arc::clone(&self.account), grants)
    }

    /// Their settings and keys, for [`Self::with_credentials`].
    pub async fn credentials(&self) -> Result<Credentials> {
        let mut grants = Vec::new();
        for grant in self.grants.iter() {
            grants.push((grant.prefix.clone(), grant.settings().await?));
        }
        Ok(Credentials { account: self.account.s3.clone(), grants })
    }

    /// The same stores, under another process's settings and keys instead of ours.
    pub fn with_credentials(&self, Credentials { account, grants }: Credentials) -> Self {
        let grant = |(prefix, s3): (String, S3Config)| {
            let same = self.grants.iter().find(|ours| ours.prefix == prefix && ours.s3 == s3);
            same.cloned().unwrap_or_else(|| Arc::new(Account::new(&prefix, s3, None)))
        };
        let account = self.with_settings(account).account;
        self.with_accounts(account, grants.into_iter().map(grant).collect())
    }

    fn with_settings(&self, s3: S3Config) -> Self {
        // An account that is kept keeps the keys that its role has given it.
        let account = match s3 == self.account.s3 {
            true => Arc::clone(&self.account),
            false => Arc::new(Account::new("", s3, None)),
        };
        self.with_accounts(account, Arc::clone(&self.grants))
    }

    fn with_accounts(&self, account: Arc<Account>, grants: Arc<[Arc<Account>]>) -> Self {
        let accounts = std::iter::once(&account).chain(grants.iter());
        let endpoints: BTreeMap<_, _> =
            accounts.map(|account| (account.prefix.clone(), account.s3.endpoint.clone())).collect();
        Self { origin: Origin(endpoints.into_iter().collect()), account, grants, ..self.clone() }
    }

    /// The requests that they and their clones have made.
    pub fn traffic(&self) -> &Traffic {
        &self.shared.traffic
    }

    /// Where these stores lead.
    pub fn origin(&self) -> &Origin {
        &self.origin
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
        let etag = etag.map(str::to_owned);
        let read = |client: Client, at: Location| {
            async move { download(client.as_ref(), &at.key, range, etag).await }.boxed()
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
        let explain = |error: StoreError| error.context(&self.describe(verb, location));
        let work = operation(self.client(location).map_err(explain)?, location.clone());
        let task = self.shared.runtime.spawn(meter::CURRENT.scope(Arc::clone(&self.meter), work));
        match AbortOnDropHandle::new(task).await {
            Ok(outcome) => outcome.map_err(|error| explain(error.into())),
            Err(error) => Err(explain(StoreError::new(StoreErrorKind::Other, error.to_string()))),
        }
    }

    fn client(&self, location: &Location) -> Result<Client> {
        let Shared { config, clients, transport, traffic, .. } = self.shared.as_ref();
        let transport =
            || transport.get_or_init(|| Ok(Transport::new(Arc::clone(traffic))?)).clone();
        if let Some(client) = clients.lock().get(&location.store) {
            return Ok(Arc::clone(client));
        }
        let client: Client = match &location.store {
            Store::S3 { bucket } => {
                return self.account(&location.text).client(bucket, &transport()?);
            }
            Store::Local => Arc::new(LocalFileSystem::new()),
            Store::Gcs { bucket } => config.gcs(bucket, transport()?)?,
            Store::Azure { account, container } => {
                config.azure(account.as_deref(), container, transport()?)?
            }
        };
        Ok(Arc::clone(clients.lock().entry(location.store.clone()).or_insert(client)))
    }

    pub(crate) fn account(&self, location: &str) -> &Account {
        let grants = self.grants.iter().filter(|grant| grant.covers(location));
        grants.max_by_key(|grant| grant.prefix.len()).unwrap_or(&self.account)
    }

    pub(crate) fn listings(&self) -> &Listings {
        &self.shared.listings
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Tells a location from all others, across runs too, however it is spelt.
    fn identity(&self, Location { text, store, key }: &Location) -> String {
        format!("{:?}\0{store:?}\0{key}", self.account(text).s3.endpoint)
    }

    /// What failed, and where.
    fn describe(&self, verb: &str, Location { text, store, .. }: &Location) -> String {
        match (store, self.account(text).s3.address()) {
            (Store::S3 { .. }, Ok(address)) => format!("could not {verb} \"{text}\" at {address}"),
            _ => format!("could not {verb} \"{text}\""),
        }
    }

    fn too_short(&self, location: &Location) -> StoreError {
        StoreError::new(StoreErrorKind::Other, "it is shorter than expected")
            .context(&self.describe("read", location))
    }
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stores").field("s3", &self.account.s3).finish_non_exhaustive()
    }
}
