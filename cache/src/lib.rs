//! Object stores and their caches. Internal to Lakegate: no stable API.
//!
//! [`Stores`] is the way in. It finds the `object_store` client for a location, reads through the
//! cache of `blocks`, and keeps listings `fresh`. Under each remote client lies one `transport`, so
//! that every real request is counted and every fault is handled in one place.
//!
//! Settings and keys come in `layer`s, which add up to one `account` for each location. Nothing that
//! is cached under one account's identity is served under another's.

mod account;
mod azure;
mod blocks;
mod bounded;
mod clients;
mod cloud;
mod confinement;
mod digest;
mod download;
mod error;
mod flights;
mod fresh;
mod keyring;
mod layer;
mod listing;
mod location;
mod meter;
mod ranges;
mod registry;
mod route;
mod s3;
mod scope;
mod stores;
mod survey;
mod transport;
mod upload;
mod vended;
mod weigh;

pub use blocks::DiskConfig;
pub use bounded::{Cache, Keep};
pub use cloud::StorageConfig;
pub use confinement::Confinement;
pub use digest::Digest;
pub use error::{StoreError, StoreErrorKind};
pub use fresh::{FreshCache, Freshness};
pub use keyring::{Credentials, Keyring};
pub use layer::{Layer, Rank, Settings};
pub use location::{Children, Object};
pub use meter::{Meter, Traffic};
pub use registry::{CacheRegistry, CacheStats};
pub use route::Origin;
pub use s3::{S3Config, Sse};
pub use scope::{Scope, StoreKind};
pub use stores::{CacheSizes, Stores};
pub use survey::{Found, Names};
pub use transport::RetryTimeout;
pub use upload::Upload;
pub use vended::{KeySource, Keys, Vended};
pub use weigh::Weigh;
