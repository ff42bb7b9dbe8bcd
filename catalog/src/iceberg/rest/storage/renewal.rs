//! Renews vended keys before they expire.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use lakegate_cache::{
    Digest, KeySource, Keys, Layer, Meter, Scope, Settings, StoreError, StoreErrorKind, Vended,
};
use lakegate_sql::{Result, bail, error};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::Access;
use super::keys::Offer;
use crate::iceberg::rest::RestConfig;
use crate::iceberg::rest::client::{Change, Client, Route};

/// How long before they expire keys are renewed, at most.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// How long keys are used if the catalog does not say when they expire. STS's least is 15 minutes.
const UNSTATED_LIFETIME: Duration = Duration::from_secs(600);

/// What renewal needs of a table's metadata. Judging that is left to those who read it all.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Outline {
    table_uuid: Json,
    location: Json,
    current_snapshot_id: Json,
    schemas: Option<Box<RawValue>>,
    partition_specs: Option<Box<RawValue>>,
    sort_orders: Option<Box<RawValue>>,
    properties: Option<Box<RawValue>>,
}

/// The catalog, as the source of one table's keys.
pub(super) struct Vendor {
    client: Arc<Client>,
    namespace: Vec<String>,
    name: String,
    table: Outline,
    /// Whether it has no snapshot. Some catalogs name a metadata file even for a staged table.
    may_be_staged: bool,
    grant: Digest,
}

/// Keys that are asked for at each request, so that a scan may outlive them.
struct Renewed {
    vendor: Arc<Vendor>,
    scope: Scope,
    lease: Mutex<Lease>,
}

struct Lease {
    keys: Keys,
    expires_at: SystemTime,
    is_expiry_stated: bool,
    renew_at: SystemTime,
}

impl Outline {
    pub(super) fn location(&self) -> &str {
        self.location.as_str().unwrap_or_default()
    }

    /// The request that stages the table in the same place. A new table has one of each part.
    fn staging(&self, name: &str) -> Json {
        let parse = |raw: &Option<Box<RawValue>>| -> Json {
            raw.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
        };
        json!({
            "name": name,
            "location": self.location,
            "schema": parse(&self.schemas)[0],
            "partition-spec": parse(&self.partition_specs)[0],
            "write-order": parse(&self.sort_orders)[0],
            "properties": parse(&self.properties).as_object().cloned().unwrap_or_default(),
            "stage-create": true,
        })
    }
}

impl Vendor {
    pub(super) fn new(
        client: &Arc<Client>,
        (namespace, name): (&[String], &str),
        access: &Access,
    ) -> Arc<Self> {
        let RestConfig { uri, warehouse, prefix, token, credential, scope, headers, .. } =
            &client.config;
        let asker = (&client.name, uri, warehouse, prefix, token, credential, scope, headers);
        let table = access.metadata.clone();
        // Keys are vended for one table, and another's metadata may name its files.
        let subject = (namespace, name, table.table_uuid.as_str(), table.location());
        let is_empty = table.current_snapshot_id.as_i64().is_none_or(|id| id == -1);
        Arc::new(Self {
            grant: Digest::of(&(asker, subject)),
            client: Arc::clone(client),
            namespace: namespace.to_vec(),
            name: name.to_owned(),
            may_be_staged: is_empty,
            table,
        })
    }

    /// The layer that puts an offer's keys, and those that follow them, in the place of ours.
    pub(super) fn layer(self: &Arc<Self>, offer: Offer) -> Layer {
        let (rank, scope, endpoint) = (offer.rank, offer.scope.clone(), offer.endpoint.clone());
        let lease = Mutex::new(Lease::of(offer));
        let source = Arc::new(Renewed { vendor: Arc::clone(self), scope: scope.clone(), lease });
        let vended = Some(Vended { grant: self.grant, endpoint, source });
        Layer { rank, scope, settings: Settings::default(), vended }
    }

    /// New keys for a scope, or failing that for the table's folder.
    async fn renew(&self, scope: &Scope) -> Result<Offer> {
        let (access, location) = (self.ask().await?, self.table.location());
        let server = self.client.server(&Meter::default()).await?;
        let mut offers = access.offers(&server, location);
        offers.sort_by(|a, b| (a.rank, &a.scope).cmp(&(b.rank, &b.scope)));
        let folder = Scope::under(scope.kind(), &format!("{}/", location.trim_end_matches('/')));
        let best = |wanted: &Scope| offers.iter().rposition(|offer| offer.scope.covers(wanted));
        let found = best(scope).or_else(|| best(&folder?)).ok_or_else(|| {
            error!(InsufficientPrivilege, "catalog \"{}\" vends them no more", self.client.name)
        })?;
        Ok(offers.swap_remove(found))
    }

    /// Every catalog that vends keys does so when the table is loaded without an ETag. One that is
    /// only staged cannot be loaded. Its keys may be offered apart, or else come from staging it again.
    async fn ask(&self) -> Result<Access> {
        let Self { client, namespace, name, table, .. } = self;
        let route = Route::Table(namespace, name);
        let loaded = client.get(route, None, None, &Meter::default()).await?;
        if loaded.status != StatusCode::NOT_FOUND || !self.may_be_staged {
            let access: Access = client.decode(&loaded)?;
            let now = &access.metadata;
            if now.table_uuid != table.table_uuid && now.location != table.location {
                bail!(InsufficientPrivilege, "another table has taken the name \"{name}\"");
            }
            return Ok(access);
        }
        let apart = client.credentials(namespace, name).await?;
        let answer = match apart.filter(|answer| answer.status.is_success()) {
            Some(answer) => answer,
            None => {
                client.change(Change::CreateTable(namespace), Some(&table.staging(name))).await??
            }
        };
        client.decode(&answer)
    }
}

impl Lease {
    fn of(Offer { keys, expires_at: stated, .. }: Offer) -> Self {
        let expires_at = stated.unwrap_or_else(|| SystemTime::now() + UNSTATED_LIFETIME);
        Self { keys, expires_at, is_expiry_stated: stated.is_some(), renew_at: renewal(expires_at) }
    }
}

fn renewal(expires_at: SystemTime) -> SystemTime {
    let left = expires_at.duration_since(SystemTime::now()).unwrap_or_default();
    expires_at - RENEWAL_MARGIN.min(left / 2)
}

#[async_trait]
impl KeySource for Renewed {
    async fn keys(&self) -> Result<Keys, StoreError> {
        let mut lease = self.lease.lock().await;
        if lease.renew_at <= SystemTime::now() {
            match self.vendor.renew(&self.scope).await {
                Ok(offer) => *lease = Lease::of(offer),
                Err(_) if SystemTime::now() < lease.expires_at => {
                    lease.renew_at = renewal(lease.expires_at);
                }
                // The end was only our guess, and the catalog may have no way to give others.
                Err(_) if self.vendor.may_be_staged && !lease.is_expiry_stated => {
                    lease.renew_at = SystemTime::now() + RENEWAL_MARGIN;
                }
                Err(cause) => {
                    let message = format!("the vended keys have expired: {}", cause.message);
                    return Err(StoreError { kind: StoreErrorKind::Denied, message });
                }
            }
        }
        Ok(lease.keys.clone())
    }
}
