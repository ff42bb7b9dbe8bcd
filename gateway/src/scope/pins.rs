//! Holds a transaction to one version of each table, and to one snapshot of each source.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use lakegate_cache::Meter;
use lakegate_catalog::iceberg::write::Revision;
use lakegate_catalog::postgres::Snapshots;
use lakegate_catalog::{Flushes, Table, TableName};
use lakegate_sql::AsOf;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::realm::Realm;

/// What a transaction has read.
pub(crate) struct Pins {
    pub(super) versions: Arc<Versions>,
    /// They hold connections, and a prepared statement may keep its scope long after the
    /// transaction. So no scope owns them.
    pub(super) snapshots: Arc<Snapshots>,
}

/// The table versions that a transaction has read.
#[derive(Default)]
pub(crate) struct Versions(Mutex<HashMap<PinKey, Arc<Pin>>>);

type PinKey = (String, TableName, Option<AsOf>);

/// The demand of a statement that writes: to see all that was there when it began.
#[derive(Clone, Copy)]
pub(crate) struct Afresh {
    pub(crate) since: Instant,
    /// Whether the versions that the transaction has read are exempt.
    pub(crate) keeps_settled: bool,
}

#[derive(Default)]
pub(super) struct Pin {
    /// When the statement that made it began, if that writes.
    since: Option<Instant>,
    /// A table's version, or its absence, so that a name means the same throughout.
    pub(super) version: OnceCell<Option<Arc<dyn Table>>>,
    /// The realm by whose grants it was found.
    pub(super) realm: OnceLock<Weak<Realm>>,
    /// The requests that finding it took, for `EXPLAIN ANALYZE`.
    pub(super) meter: Arc<Meter>,
    /// Whether the client has been given something that depends on it.
    is_settled: AtomicBool,
}

impl Pin {
    fn revision(&self) -> Option<Revision> {
        self.version.get()?.as_ref().filter(|_| self.is_settled.load(Ordering::Relaxed))?.revision()
    }
}

impl Default for Pins {
    fn default() -> Self {
        Self { versions: Arc::default(), snapshots: Arc::new(Snapshots::of_transaction()) }
    }
}

impl Deref for Pins {
    type Target = Versions;

    fn deref(&self) -> &Versions {
        &self.versions
    }
}

impl Versions {
    /// The pin of a name, which is empty until the table has been looked up.
    pub(super) fn of(
        &self,
        catalog: &str,
        name: &TableName,
        as_of: Option<&AsOf>,
        afresh: Option<Afresh>,
    ) -> Arc<Pin> {
        let key = (catalog.to_owned(), name.clone(), as_of.cloned());
        let mut pins = self.0.lock();
        let pin = pins.entry(key).or_default();
        if let Some(Afresh { since, keeps_settled }) = afresh
            && pin.since != Some(since)
            && !(keeps_settled && pin.is_settled.load(Ordering::Relaxed))
        {
            *pin = Arc::new(Pin { since: Some(since), ..Pin::default() });
        }
        Arc::clone(pin)
    }

    /// Holds the transaction to the versions that it has now.
    pub(crate) fn settle(&self) {
        self.0.lock().values().for_each(|pin| pin.is_settled.store(true, Ordering::Relaxed));
    }

    /// The version of a table that the transaction has read, if it has.
    pub(crate) fn revision(&self, catalog: &str, name: &TableName) -> Option<Revision> {
        let pins = self.0.lock();
        pins.get(&(catalog.to_owned(), name.clone(), None))?.revision()
    }

    /// Those of all tables, but for past ones that it asked for.
    pub(crate) fn revisions(&self) -> Vec<Revision> {
        let pins = self.0.lock();
        let is_main = |as_of: &AsOf| matches!(as_of, AsOf::Reference(name) if name == "main");
        let current = pins.iter().filter(|((.., as_of), _)| as_of.as_ref().is_none_or(is_main));
        current.filter_map(|(_, pin)| pin.revision()).collect()
    }

    /// Whether the client has been given anything of a table.
    pub(crate) fn any_settled(&self) -> bool {
        self.0.lock().values().any(|pin| pin.is_settled.load(Ordering::Relaxed))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Has the tables looked up afresh: at once if they are not settled, or else by others.
    pub(crate) fn doubt(&self, flushes: &Flushes) {
        self.0.lock().retain(|(_, name, _), pin| {
            flushes.table(name);
            pin.is_settled.load(Ordering::Relaxed)
        });
    }
}
