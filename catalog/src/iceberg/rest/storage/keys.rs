//! Finds the keys to S3, Google Cloud Storage and Azure among a catalog's properties.

use std::time::{Duration, SystemTime};

use lakegate_cache::{Keys, Rank, Scope, StoreKind};

use super::{Section, effective};

/// Each of these is followed by an Azure storage account, or by its host.
const SAS: &str = "adls.sas-token.";
const SAS_EXPIRY: &str = "adls.sas-token-expires-at-ms.";
const AZURE_ENDPOINT: &str = "adls.connection-string.";

/// Keys for some locations.
pub(super) struct Offer {
    pub(super) rank: Rank,
    pub(super) scope: Scope,
    pub(super) keys: Keys,
    pub(super) expires_at: Option<SystemTime>,
    /// The address of Google's or Azure's store, if the catalog names one.
    pub(super) endpoint: Option<String>,
}

/// The keys in a section, for the table at `location`. Endpoints may be in the `general` sections.
pub(super) fn offers(section: Section<'_>, general: &[Section<'_>], location: &str) -> Vec<Offer> {
    let offer = |kind, keys, expiry: Option<&str>, endpoint: Option<&str>| {
        let since_1970 = expiry.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        Some(Offer {
            rank: section.rank,
            scope: Scope::under(kind, section.prefix)?,
            keys,
            expires_at: since_1970.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time)),
            endpoint: endpoint.map(str::to_owned),
        })
    };
    let s3 = s3(section).and_then(|keys| {
        offer(StoreKind::S3, keys, section.get("s3.session-token-expires-at-ms"), None)
    });
    let gcs = section.get("gcs.oauth2.token").and_then(|token| {
        let (keys, host) = (Keys::GcsToken(token.to_owned()), "gcs.service.host");
        let endpoint = section.get(host).or_else(|| effective(general, host));
        offer(StoreKind::Gcs, keys, section.get("gcs.oauth2.token-expires-at"), endpoint)
    });
    let azure = azure(section).filter_map(|(account, keys)| {
        let expiry = of_account(section, SAS_EXPIRY, account);
        let mut sections = std::iter::once(&section).chain(general.iter().rev());
        let endpoint = sections.find_map(|it| of_account(*it, AZURE_ENDPOINT, account));
        // Iceberg's clients take an address there. Ours speaks to the Blob service only.
        let endpoint = endpoint.filter(|it| it.starts_with("http"));
        let endpoint = endpoint.map(|it| it.replacen(".dfs.", ".blob.", 1));
        let mut offer = offer(StoreKind::Azure, keys, expiry, endpoint.as_deref())?;
        // An `az://` location names no account.
        if let Some(account) = account.filter(|_| !location.starts_with("az:")) {
            offer.scope = offer.scope.intersection(Scope::azure_account(account))?;
        }
        Some(offer)
    });
    s3.into_iter().chain(gcs).chain(azure).collect()
}

/// Half a pair of keys is left for the store to refuse, so that ours do not take its place.
fn s3(section: Section<'_>) -> Option<Keys> {
    let [id, secret, token] = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"]
        .map(|name| section.get(name).map(str::to_owned));
    let has_keys = id.is_some() || secret.is_some();
    has_keys.then(|| Keys::S3(id.unwrap_or_default(), secret.unwrap_or_default(), token))
}

/// Azure's keys, each with its account if one is named. The most specific come last.
fn azure(section: Section<'_>) -> impl Iterator<Item = (Option<&str>, Keys)> {
    let found = |name, account, keys: fn(String) -> Keys| {
        Some((section.get(account), keys(section.get(name)?.to_owned())))
    };
    let (shared_key, shared_name) =
        ("adls.auth.shared-key.account.key", "adls.auth.shared-key.account.name");
    let plain = [
        found("adls.token", "adls.account-name", Keys::AzureToken),
        found("adls.account-key", "adls.account-name", Keys::AzureAccountKey),
        found(shared_key, shared_name, Keys::AzureAccountKey),
        found("adls.sas-token", "adls.account-name", Keys::AzureSignature),
    ];
    let signatures = by_account(section, SAS)
        .map(|(account, token)| (Some(account), Keys::AzureSignature(token.to_owned())));
    plain.into_iter().flatten().chain(signatures)
}

/// The value of the property under `start` that is for this account.
fn of_account<'a>(section: Section<'a>, start: &str, account: Option<&str>) -> Option<&'a str> {
    let is_wanted = |(named, _): &(&str, &str)| account.is_none_or(|account| account == *named);
    by_account(section, start).find(is_wanted).map(|(_, value)| value)
}

fn by_account<'a>(section: Section<'a>, start: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    section.properties.keys().filter_map(move |name| {
        Some((name.strip_prefix(start)?.split('.').next()?, section.get(name)?))
    })
}
