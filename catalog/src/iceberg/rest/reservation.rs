//! Tables that a catalog had to create before their transaction commits, since it stages none.
//!
//! Other programs see such a table, empty. This one hides it until it is committed, and drops it if
//! it never is.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lakegate_sql::Result;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::RestCatalog;
use crate::TableName;
use crate::iceberg::write::{Disposal, Reservation};

/// The pauses before each further try to drop a table.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(5)];

/// The tables that are hidden.
#[derive(Clone, Default)]
pub(super) struct Reservations(watch::Sender<HashMap<TableName, State>>);

#[derive(PartialEq)]
enum State {
    Uncommitted,
    BeingDropped,
}

#[derive(Debug)]
struct Guard {
    table: Reserved,
    is_kept: AtomicBool,
}

#[derive(Clone, Debug)]
struct Reserved {
    catalog: RestCatalog,
    name: TableName,
    uuid: Option<String>,
    /// Whether the statement chose the location, which may then hold files of others.
    is_placed: bool,
}

impl Reservations {
    pub(super) fn hides(&self, name: &TableName) -> bool {
        self.0.borrow().contains_key(name)
    }

    pub(super) fn hidden_in(&self, schema: &str) -> Vec<String> {
        let all = self.0.borrow();
        all.keys().filter(|name| name.schema == schema).map(|name| name.table.clone()).collect()
    }

    /// Waits until none of the `wanted` tables is being dropped.
    pub(super) async fn settle(&self, wanted: impl Fn(&TableName) -> bool) {
        let is_settled = |all: &HashMap<TableName, State>| {
            !all.iter().any(|(name, state)| *state == State::BeingDropped && wanted(name))
        };
        let _ = self.0.subscribe().wait_for(is_settled).await;
    }

    fn hide(&self, name: &TableName, state: State) {
        self.0.send_modify(|all| _ = all.insert(name.clone(), state));
    }

    fn show(&self, name: &TableName) {
        self.0.send_modify(|all| _ = all.remove(name));
    }
}

impl RestCatalog {
    /// Takes charge of a table that was just created.
    pub(super) fn reserve(
        &self,
        name: &TableName,
        uuid: Option<String>,
        is_placed: bool,
    ) -> Arc<dyn Reservation> {
        self.reservations.hide(name, State::Uncommitted);
        let table = Reserved { catalog: self.clone(), name: name.clone(), uuid, is_placed };
        Arc::new(Guard { table, is_kept: AtomicBool::new(false) })
    }
}

impl Reservation for Guard {
    fn keep(&self, keep: bool) {
        self.is_kept.store(keep, Ordering::SeqCst);
        // Its commit has begun, and must be able to load it.
        self.table.catalog.reservations.show(&self.table.name);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            self.table.catalog.reservations.hide(&self.table.name, State::BeingDropped);
            runtime.spawn(self.table.clone().give_up());
        }
    }
}

impl Reserved {
    async fn give_up(self) {
        let mut delays = RETRY_DELAYS.into_iter();
        while let Err(error) = self.drop_if_empty().await {
            let Some(delay) = delays.next() else {
                tracing::warn!(table = %self.name, %error, "left an empty table that was never committed");
                break;
            };
            tokio::time::sleep(delay).await;
        }
        self.catalog.reservations.show(&self.name);
    }

    /// Another program may have written to it, or replaced it.
    async fn drop_if_empty(&self) -> Result<()> {
        let Self { catalog, name, .. } = self;
        let found = catalog.registered(name).await?.filter(|found| {
            let has_rows = found.table.as_ref().is_ok_and(|it| it.metadata.snapshots().len() > 0);
            found.identity == self.uuid && !has_rows
        });
        let Some(found) = found else { return Ok(()) };
        // Some catalogs purge a whole location, and some drop nothing unless they may purge.
        let disposal = match catalog.unregister(name, &found, false).await {
            Err(_) if !self.is_placed => catalog.unregister(name, &found, true).await?,
            disposal => disposal?,
        };
        if let (Disposal::LeftToUs, Ok(table)) = (disposal, found.table)
            && let Some(file) = table.file
        {
            table.stores.discard(file);
        }
        Ok(())
    }
}
