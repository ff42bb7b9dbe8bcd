//! How a worker reaches the stores of a gateway's catalog, with no long-lived key passing between them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::account::Accounts;
use crate::route::Owner;
use crate::{
    Confinement, Digest, Keys, S3Config, Scope, Settings, StoreError, StoreErrorKind, Stores,
    Vended,
};

/// What another process needs, beside keys of its own, to reach locations as some [`Stores`] do.
/// Its only secrets are those that a catalog vended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    owner: Owner,
    /// Each comes before those whose scopes it covers.
    accounts: Vec<PortableAccount>,
    confinement: Confinement,
}

#[derive(Clone, Serialize, Deserialize)]
struct PortableAccount {
    scope: Scope,
    settings: Settings,
    /// The grant, the endpoint and the present keys of a [`Vended`].
    vended: Option<(Digest, Option<String>, Keys)>,
}

/// A process's own keys.
#[derive(Clone, Debug)]
pub struct Keyring {
    /// The stores under its `[storage]` and its environment.
    pub shared: Stores,
    /// The stores under the settings of each catalog that it knows, by name.
    pub catalogs: HashMap<String, Stores>,
}

impl Stores {
    /// Their settings and vended keys, for [`Keyring::stores`].
    pub async fn credentials(&self) -> Result<Credentials, StoreError> {
        let mut accounts = Vec::new();
        for (scope, account) in self.route.accounts.iter().collect::<Vec<_>>() {
            let vended = match &account.vended {
                Some(it) => Some((it.grant, it.endpoint.clone(), it.source.keys().await?)),
                None => None,
            };
            let settings =
                Settings { s3: account.settings.s3.without_keys(), ..account.settings.clone() };
            accounts.push(PortableAccount { scope, settings, vended });
        }
        let confinement = Confinement::clone(&self.route.confinement);
        Ok(Credentials { owner: self.route.owner.clone(), accounts, confinement })
    }
}

impl Keyring {
    /// The stores that `credentials` describe, with our own keys wherever none are vended.
    pub fn stores(&self, credentials: Credentials) -> Result<Stores, StoreError> {
        let Credentials { owner, accounts: theirs, confinement } = credentials;
        let ours = match self.catalogs.get(&owner.catalog) {
            Some(ours) => ours,
            // The shared keys may open what the catalog's were chosen to keep shut.
            None if owner.has_keys => {
                let message = format!("its file lacks catalog \"{}\" and its keys", owner.catalog);
                return Err(StoreError::new(StoreErrorKind::Denied, message));
            }
            None => &self.shared,
        };
        let scopes = ours.route.layers.iter().map(|layer| &layer.scope);
        let scopes = scopes.chain(theirs.iter().map(|account| &account.scope));
        let accounts = Accounts::new(scopes, ours.ambient(), |scope| {
            let own = &ours.route.accounts.covering(scope).settings.s3;
            let keys = S3Config { anonymous: own.anonymous, ..own.only_keys() };
            let given = theirs.iter().rfind(|account| account.scope.covers(scope));
            let settings = given.map(|it| it.settings.clone()).unwrap_or_default();
            let vended = given.and_then(|it| it.vended.clone());
            let vended = vended.map(|(grant, endpoint, keys)| Vended {
                grant,
                endpoint,
                source: Arc::new(keys),
            });
            (Settings { s3: settings.s3.or(&keys), ..settings }, vended)
        });
        Ok(ours.rerouted(|route| {
            route.accounts = Arc::new(accounts);
            route.confinement = Arc::new(confinement.resolved());
        }))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("catalog", &self.owner.catalog).finish_non_exhaustive()
    }
}
