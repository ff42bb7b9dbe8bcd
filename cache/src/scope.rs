//! The locations to which some settings or keys apply.

use serde::{Deserialize, Serialize};

use crate::location::{Location, Store};

/// A kind of store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum StoreKind {
    /// This machine's files.
    Local,
    /// S3 and its equals.
    S3,
    /// Google Cloud Storage.
    Gcs,
    /// Azure Blob Storage.
    Azure,
}

impl StoreKind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Local, Self::S3, Self::Gcs, Self::Azure];
}

/// The locations in one kind of store that start with a prefix, however their scheme is spelt. A
/// scope sorts before those that it covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub(crate) kind: StoreKind,
    /// The start of `bucket/key/`, or on Azure of `account/container/key/`.
    start: String,
}

impl Scope {
    /// Every location in stores of this kind.
    pub fn all(kind: StoreKind) -> Self {
        Self { kind, start: String::new() }
    }

    /// The locations that start with `prefix`, if it can start one of this kind. A bare scheme
    /// stands for all.
    pub fn under(kind: StoreKind, prefix: &str) -> Option<Self> {
        if prefix.split_once("://").is_none_or(|(_, rest)| rest.is_empty()) {
            return Some(Self::all(kind));
        }
        let mut scope = Self::of(&Location::parse(prefix).ok()?);
        if !prefix.ends_with('/') {
            scope.start.pop();
        }
        (scope.kind == kind).then_some(scope)
    }

    /// The locations that name this Azure storage account.
    pub fn azure_account(account: &str) -> Self {
        Self { kind: StoreKind::Azure, start: format!("{account}/") }
    }

    pub(crate) fn s3_bucket(bucket: &str) -> Self {
        Self { kind: StoreKind::S3, start: format!("{bucket}/") }
    }

    /// A location, and all beneath it.
    pub(crate) fn of(Location { store, key, .. }: &Location) -> Self {
        let (kind, root) = match store {
            Store::Local => (StoreKind::Local, String::new()),
            Store::S3 { bucket } => (StoreKind::S3, bucket.clone()),
            Store::Gcs { bucket } => (StoreKind::Gcs, bucket.clone()),
            Store::Azure { account, container } => {
                let account = account.as_deref().unwrap_or_default();
                (StoreKind::Azure, format!("{account}/{container}"))
            }
        };
        let slash = if key.as_ref().is_empty() { "" } else { "/" };
        Self { kind, start: format!("{root}/{key}{slash}") }
    }

    /// The kind of store that its locations are in.
    pub fn kind(&self) -> StoreKind {
        self.kind
    }

    /// Whether it holds every location that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.kind == other.kind && other.start.starts_with(&self.start)
    }

    /// The locations that both hold, if there are any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        if self.covers(&other) { Some(other) } else { other.covers(&self).then_some(self) }
    }
}
