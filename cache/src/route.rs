//! What tells one [`Stores`] from another: whose they are, and under which settings and limits.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::account::{Accounts, Ambient};
use crate::{Confinement, Digest, Layer, S3Config, Stores};

/// Where some [`Stores`] lead, and with what right. Under equal origins a location means the same
/// object and is open to the same readers, so one belongs in the key of whatever is derived from
/// objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(Digest);

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) owner: Owner,
    pub(crate) layers: Vec<Layer>,
    /// What the layers come to.
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) confinement: Arc<Confinement>,
    origin: Origin,
}

/// The catalog that some stores belong to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) catalog: String,
    /// Whether its section of the configuration names keys.
    pub(crate) has_keys: bool,
}

impl Route {
    pub(crate) fn new(layers: Vec<Layer>, ambient: &Ambient) -> Self {
        let accounts = Arc::new(Accounts::of_layers(&layers, ambient));
        let (owner, confinement, origin) = Default::default();
        Self { owner, layers, accounts, confinement, origin }.with_origin()
    }

    fn with_origin(self) -> Self {
        let readers: Vec<_> =
            self.accounts.iter().map(|(scope, it)| (scope, it.identity)).collect();
        Self { origin: Origin(Digest::of(&(readers, &self.confinement))), ..self }
    }
}

impl Stores {
    /// The same stores, as those of the catalog with this name.
    pub fn of_catalog(&self, name: &str) -> Self {
        self.rerouted(|route| route.owner.catalog = name.to_owned())
    }

    /// The same stores under a catalog's own section of the configuration.
    pub fn with_s3(&self, s3: S3Config) -> Self {
        let layers: Vec<_> = Layer::of_section(s3).collect();
        let has_keys = layers.iter().any(|layer| layer.settings.s3.has_keys());
        self.with_layers(layers).rerouted(|route| route.owner.has_keys |= has_keys)
    }

    /// The same stores under further settings and keys.
    pub fn with_layers(&self, layers: Vec<Layer>) -> Self {
        if layers.is_empty() {
            return self.clone();
        }
        self.rerouted(|route| {
            route.layers.extend(layers);
            route.accounts = Arc::new(Accounts::of_layers(&route.layers, self.ambient()));
        })
    }

    /// The same stores, with only some local files.
    pub fn confined(&self, confinement: Confinement) -> Self {
        self.rerouted(|route| route.confinement = Arc::new(confinement.resolved()))
    }

    /// Where these stores lead, and with what right.
    pub fn origin(&self) -> &Origin {
        &self.route.origin
    }

    pub(crate) fn rerouted(&self, change: impl FnOnce(&mut Route)) -> Self {
        let (mut stores, mut route) = (self.clone(), Route::clone(&self.route));
        change(&mut route);
        stores.route = Arc::new(route.with_origin());
        stores
    }
}
