//! Makes the client for each store and account, and keeps it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use object_store::aws::AwsCredentialProvider;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;

use crate::account::{Account, Client};
use crate::location::Store;
use crate::transport::Transport;
use crate::{S3Config, Settings, StorageConfig, StoreError, Traffic};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Clients {
    config: StorageConfig,
    pub(crate) traffic: Arc<Traffic>,
    /// Made at first use, since loading the system's certificates takes a while.
    transport: OnceLock<Result<Transport>>,
    /// Those with the process's own keys. They outlive an account, which may last for one query.
    own: Mutex<HashMap<(Store, Settings), Client>>,
    /// Shared by all buckets, so that a role is asked for keys once.
    s3_keys: Mutex<HashMap<S3Config, AwsCredentialProvider>>,
}

impl Clients {
    pub(crate) fn new(config: StorageConfig) -> Self {
        let (traffic, transport, own, s3_keys) = Default::default();
        Self { config, traffic, transport, own, s3_keys }
    }

    pub(crate) fn get(&self, store: &Store, account: &Account) -> Result<Client> {
        let make = || self.make(store, account);
        match account.vended {
            Some(_) => kept(&account.clients, store.clone(), make),
            None => kept(&self.own, (store.clone(), account.settings.clone()), make),
        }
    }

    fn make(&self, store: &Store, Account { settings, vended, .. }: &Account) -> Result<Client> {
        let (Settings { s3, customer_key, .. }, vended) = (settings, vended.as_ref());
        match store {
            Store::Local => Ok(Arc::new(LocalFileSystem::new())),
            Store::S3 { bucket } => {
                let transport = self.transport()?;
                let keys = match vended {
                    Some(vended) => vended.s3(),
                    None => {
                        let source = S3Config { region: s3.region.clone(), ..s3.only_keys() };
                        kept(&self.s3_keys, source, || s3.keys(&transport))?
                    }
                };
                Ok(Arc::new(s3.client(bucket, keys, customer_key.as_deref(), transport)?))
            }
            Store::Gcs { bucket } => self.config.gcs(bucket, vended, self.transport()?),
            Store::Azure { account, container } => {
                self.config.azure(account.as_deref(), container, vended, self.transport()?)
            }
        }
    }

    fn transport(&self) -> Result<Transport> {
        self.transport.get_or_init(|| Ok(Transport::new(Arc::clone(&self.traffic))?)).clone()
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
