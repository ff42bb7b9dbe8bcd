//! Settings and keys for some locations, from one source among several.

use serde::{Deserialize, Serialize};

use crate::s3::profile;
use crate::{S3Config, Scope, StoreKind, Vended};

/// What one source, such as the configuration or a catalog, says of the locations in a scope.
#[derive(Clone)]
pub struct Layer {
    /// Of the layers that cover a location, the highest rank wins, then the narrowest scope, and
    /// then the last.
    pub rank: Rank,
    /// The locations.
    pub scope: Scope,
    /// What it leaves out comes from the layers beneath.
    pub settings: Settings,
    /// The keys, if a catalog vends them.
    pub vended: Option<Vended>,
}

/// How a [`Layer`] stands to the process's own configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// It fills gaps in that.
    Default,
    /// It is that.
    Own,
    /// It overrides that.
    Override,
}

/// How locations are read and written.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Settings {
    /// S3's settings.
    pub s3: S3Config,
    /// The key, in Base64, with which S3 encrypts and decrypts each object (SSE-C).
    pub customer_key: Option<String>,
    /// Names a demand that we cannot meet, for which reading is refused.
    pub bars_reads: Option<String>,
    /// Names one for which writing is refused.
    pub bars_writes: Option<String>,
    /// Whether a catalog offers to sign requests, which explains why our own keys are refused.
    pub has_remote_signer: bool,
    /// Whether an AWS profile gave them. Of several profiles only the highest counts, so that one's
    /// keys never go to another's endpoint.
    pub is_from_profile: bool,
}

impl Settings {
    /// These settings, with their gaps filled from `base`.
    pub(crate) fn or(self, base: Self) -> Self {
        Self {
            s3: self.s3.or(&base.s3),
            customer_key: self.customer_key.or(base.customer_key),
            bars_reads: self.bars_reads.or(base.bars_reads),
            bars_writes: self.bars_writes.or(base.bars_writes),
            has_remote_signer: self.has_remote_signer || base.has_remote_signer,
            is_from_profile: false,
        }
    }
}

impl Layer {
    /// The layers of a section of the configuration: its own, and one for each of its buckets.
    pub(crate) fn of_section(mut s3: S3Config) -> impl Iterator<Item = Self> {
        let buckets = std::mem::take(&mut s3.buckets).into_iter();
        let buckets = buckets.map(|(name, s3)| (Scope::s3_bucket(&name), s3));
        std::iter::once((Scope::all(StoreKind::S3), s3)).chain(buckets).flat_map(|(scope, s3)| {
            let profile = s3.profile.as_deref().map(|name| Self::of_profile(&scope, Some(name)));
            let settings = Settings { s3, ..Settings::default() };
            profile.into_iter().chain([Self { rank: Rank::Own, scope, settings, vended: None }])
        })
    }

    /// The layer of an AWS profile, or with no name of the environment's.
    pub(crate) fn of_profile(scope: &Scope, name: Option<&str>) -> Self {
        let s3 = profile::settings(name);
        let settings = Settings { s3, is_from_profile: true, ..Settings::default() };
        Self { rank: Rank::Own, scope: scope.clone(), settings, vended: None }
    }
}
