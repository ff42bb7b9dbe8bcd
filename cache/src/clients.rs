//! Makes the client for each store and account, and keeps it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use object_store::aws::AwsCredentialProvider;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;

use crate::account::{Account, Client};
use crate::location::{Location, Store};
use crate::s3::KnownRegion;
use crate::transport::Transport;
use crate::{S3Config, Settings, StorageConfig, StoreError, StoreKind, Traffic, azure};

type Result<T> = std::result::Result<T, StoreError>;

/// What one client reaches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    store: Store,
    /// On Azure, an account's name is unique only within the cloud that its host names.
    host: Option<String>,
}

impl Target {
    pub(crate) fn of(location: &Location) -> Self {
        Self { store: location.store.clone(), host: azure::blob_host(location) }
    }
}

pub(crate) struct Clients {
    config: StorageConfig,
    /// The process's own region on AWS.
    home_region: Option<String>,
    pub(crate) traffic: Arc<Traffic>,
    /// Made at first use, since loading the system's certificates takes a while.
    transports: [OnceLock<Result<Transport>>; StoreKind::ALL.len()],
    /// Those with the process's own keys. They outlive an account, which may last for one query.
    own: Mutex<HashMap<(Target, Settings), Client>>,
    /// Shared by all buckets and regions, so that a role is asked for keys once.
    s3_keys: Mutex<HashMap<S3Config, AwsCredentialProvider>>,
    /// By endpoint and bucket.
    regions: Mutex<HashMap<(Option<String>, String), KnownRegion>>,
}

impl Clients {
    pub(crate) fn new(config: StorageConfig, home_region: Option<String>) -> Self {
        let (traffic, transports, own, s3_keys, regions) = Default::default();
        Self { config, home_region, traffic, transports, own, s3_keys, regions }
    }

    pub(crate) fn get(&self, location: &Location, account: &Account) -> Result<Client> {
        let target = Target::of(location);
        let make = || self.make(&target, account);
        match account.vended {
            Some(_) => kept(&account.clients, target.clone(), make),
            None => kept(&self.own, (target.clone(), account.settings.clone()), make),
        }
    }

    fn make(&self, target: &Target, Account { settings, vended, .. }: &Account) -> Result<Client> {
        let (Settings { s3, customer_key, .. }, vended) = (settings, vended.as_ref());
        match &target.store {
            Store::Local => Ok(Arc::new(LocalFileSystem::new())),
            Store::S3 { bucket } => {
                let transport = self.transport(StoreKind::S3)?;
                let own_keys = || s3.keys(self.home_region.as_deref(), &transport);
                let keys: Option<AwsCredentialProvider> = match vended {
                    Some(vended) => Some(vended.s3()),
                    None if s3.is_anonymous() => None,
                    None => Some(kept(&self.s3_keys, s3.only_keys(), own_keys)?),
                };
                let place = (s3.endpoint.clone(), bucket.clone());
                let region = Arc::clone(self.regions.lock().entry(place).or_default());
                Ok(Arc::new(s3.client(bucket, keys, customer_key.as_deref(), region, transport)?))
            }
            Store::Gcs { bucket } => {
                self.config.gcs(bucket, vended, self.transport(StoreKind::Gcs)?)
            }
            Store::Azure { account, container } => {
                let (account, host) = (account.as_deref(), target.host.as_deref());
                let transport = self.transport(StoreKind::Azure)?;
                azure::client(&self.config.azure, account, host, container, vended, transport)
            }
        }
    }

    fn transport(&self, kind: StoreKind) -> Result<Transport> {
        let make = || Ok(Transport::new(self.config.connections(kind), Arc::clone(&self.traffic))?);
        self.transports[kind as usize].get_or_init(make).clone()
    }
}

fn kept<K: Hash + Eq, V: Clone>(
    known: &Mutex<HashMap<K, V>>,
    key: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<V> {
    match known.lock().entry(key) {
        Entry::Occupied(found) => Ok(found.get().clone()),
        Entry::Vacant(place) => Ok(place.insert(make()?).clone()),
    }
}
