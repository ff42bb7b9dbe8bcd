//! The settings and keys under which each location is reached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::Mutex;

use crate::clients::Target;
use crate::location::Location;
use crate::{Digest, Layer, Scope, Settings, StoreError, StoreErrorKind, StoreKind, Vended};

pub(crate) type Client = Arc<dyn ObjectStore>;

/// For each kind of store, a digest of what decides the keys that no [`Layer`] holds.
pub(crate) type Ambient = [Digest; StoreKind::ALL.len()];

/// What the layers that cover some locations come to.
pub(crate) struct Account {
    pub(crate) settings: Settings,
    /// Keys that stand in for the process's own.
    pub(crate) vended: Option<Vended>,
    /// Stands for the store's address and for who asks it. Keys differ in what they may read, so
    /// whatever is cached is cached under this.
    pub(crate) identity: Digest,
    /// Those with vended keys, which go when the keys do.
    pub(crate) clients: Mutex<HashMap<Target, Client>>,
}

/// An account for every location.
pub(crate) struct Accounts {
    /// For all of each kind of store.
    widest: [Account; StoreKind::ALL.len()],
    narrower: BTreeMap<Scope, Account>,
}

impl Accounts {
    pub(crate) fn of_layers(layers: &[Layer], ambient: &Ambient) -> Self {
        let mut layers: Vec<_> = layers.iter().collect();
        layers.sort_by_key(|layer| (layer.rank, &layer.scope));
        Self::new(layers.iter().map(|layer| &layer.scope), ambient, |scope| {
            let (mut settings, mut vended) = (Settings::default(), None);
            let covering = || layers.iter().filter(|layer| layer.scope.covers(scope)).enumerate();
            let profile =
                covering().filter(|(_, it)| it.settings.is_from_profile).map(|it| it.0).last();
            for (place, layer) in covering() {
                if layer.settings.is_from_profile && Some(place) != profile {
                    continue;
                }
                settings = layer.settings.clone().or(settings);
                let s3 = &layer.settings.s3;
                if layer.vended.is_some() || s3.has_keys() || s3.is_anonymous() {
                    vended = layer.vended.clone();
                }
            }
            (settings, vended)
        })
    }

    /// An account for each of `scopes`, and for all of each kind of store.
    pub(crate) fn new<'a>(
        scopes: impl Iterator<Item = &'a Scope>,
        ambient: &Ambient,
        terms: impl Fn(&Scope) -> (Settings, Option<Vended>),
    ) -> Self {
        let account = |scope: &Scope| {
            let (settings, vended) = terms(scope);
            Account::new(settings, vended, ambient[scope.kind as usize])
        };
        let scopes: BTreeSet<_> = scopes.filter(|it| **it != Scope::all(it.kind)).collect();
        Self {
            widest: StoreKind::ALL.map(|kind| account(&Scope::all(kind))),
            narrower: scopes.into_iter().map(|scope| (scope.clone(), account(scope))).collect(),
        }
    }

    pub(crate) fn at(&self, location: &Location) -> &Account {
        self.covering(&Scope::of(location))
    }

    /// The account of the narrowest scope that covers this one.
    pub(crate) fn covering(&self, scope: &Scope) -> &Account {
        let found = self.narrower.range(..=scope).rfind(|(known, _)| known.covers(scope));
        found.map_or(&self.widest[scope.kind as usize], |(_, account)| account)
    }

    /// Each account, before those whose scopes it covers.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Scope, &Account)> {
        let widest = StoreKind::ALL.into_iter().map(Scope::all).zip(&self.widest);
        widest.chain(self.narrower.iter().map(|(scope, account)| (scope.clone(), account)))
    }
}

impl Account {
    fn new(settings: Settings, vended: Option<Vended>, ambient: Digest) -> Self {
        let Settings { s3, customer_key, bars_reads, .. } = &settings;
        let reader = match &vended {
            Some(vended) => Digest::of(&(vended.grant, &vended.endpoint)),
            None if s3.is_anonymous() => Digest::of(&"anonymous"),
            None if s3.access_key_id.is_some() => Digest::of(&s3.only_keys()),
            None => Digest::of(&(s3.only_keys(), ambient)),
        };
        let pays = s3.requester_pays == Some(true);
        let identity = Digest::of(&(&s3.endpoint, reader, pays, customer_key, bars_reads));
        Self { settings, vended, identity, clients: Mutex::default() }
    }

    /// Refuses an action that would leave a demand unmet.
    pub(crate) fn permit(&self, verb: &str) -> Result<(), StoreError> {
        let Settings { bars_reads, bars_writes, .. } = &self.settings;
        let adds_nothing = matches!(verb, "read" | "list" | "delete");
        match bars_reads.as_ref().or(bars_writes.as_ref().filter(|_| !adds_nothing)) {
            None => Ok(()),
            Some(demand) => Err(unsupported(format!("{demand} is not supported"))),
        }
    }

    /// A failure, with the likely reason why the store refused our own keys.
    pub(crate) fn explain(&self, error: StoreError) -> StoreError {
        let relies_on_signer = self.settings.has_remote_signer && self.vended.is_none();
        if !relies_on_signer || error.kind != StoreErrorKind::Denied {
            return error;
        }
        unsupported(format!(
            "{error}; the catalog offers remote signing, which is not supported: \
             have it vend keys, or give the gateway keys of its own"
        ))
    }
}

fn unsupported(message: String) -> StoreError {
    StoreError::new(StoreErrorKind::Unsupported, message)
}
