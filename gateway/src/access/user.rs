//! The section `[users]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::pattern::Patterns;
use super::scram::Verifier;

/// The users by name. If there are none, anybody may connect and do anything.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Users(BTreeMap<String, Arc<User>>);

/// What a user may do. The default is nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct User {
    #[serde(deserialize_with = "Verifier::required")]
    password: Option<Verifier>,
    #[serde(default)]
    pub(crate) read: Patterns,
    #[serde(default)]
    pub(crate) write: Patterns,
    /// Whether they see and stop the queries of others, and call the procedures of `system`.
    #[serde(default)]
    pub(crate) admin: bool,
}

impl Users {
    pub(crate) fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Arc<User>)> {
        self.0.iter()
    }

    /// One who has been removed since logging in may do nothing.
    pub(crate) fn get(&self, name: &str) -> Arc<User> {
        if self.is_open() {
            let (read, write) = (Patterns::everything(), Patterns::everything());
            return Arc::new(User { read, write, ..User::default() });
        }
        self.0.get(name).cloned().unwrap_or_default()
    }

    /// What a client must prove. For an unknown name it looks real, and no password fits it.
    pub(crate) fn verifier(&self, name: &str) -> Verifier {
        let decoy =
            Verifier::decoy(name, self.0.values().filter_map(|user| user.password.as_ref()));
        self.password(name).cloned().unwrap_or(decoy)
    }

    /// Whether one who logged in under `earlier` may stay. Without users, nobody proved a name.
    pub(crate) fn keeps(&self, name: &str, earlier: &Self) -> bool {
        self.is_open() || (!earlier.is_open() && self.0.contains_key(name))
    }

    /// Whether a login that began under `earlier` has proved what these ask for.
    pub(crate) fn admits(&self, name: &str, earlier: &Self) -> bool {
        self.keeps(name, earlier) && self.password(name) == earlier.password(name)
    }

    fn password(&self, name: &str) -> Option<&Verifier> {
        self.0.get(name)?.password.as_ref()
    }
}
