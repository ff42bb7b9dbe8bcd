//! The commits of this process take turns at each table, rather than undo each other's work.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::draft::Draft;

/// A table goes by its UUID, and a new one by the name that it competes for.
static QUEUES: parking_lot::Mutex<BTreeMap<String, Weak<Mutex<()>>>> =
    parking_lot::Mutex::new(BTreeMap::new());

/// Keeps this process's other writers from committing to a table, until its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Turn {
    table: String,
    _guard: Arc<OwnedMutexGuard<()>>,
}

impl Draft {
    /// Waits for the table's turn, unless that is the one which is `held`.
    pub async fn turn(&self, held: Option<Turn>) -> Turn {
        let table = match self.is_new {
            true => self.name.to_string(),
            false => self.metadata.uuid().to_string(),
        };
        if let Some(turn) = held.filter(|turn| turn.table == table) {
            return turn;
        }
        let guard = queue(&table).lock_owned().await;
        Turn { table, _guard: Arc::new(guard) }
    }
}

fn queue(table: &str) -> Arc<Mutex<()>> {
    let mut all = QUEUES.lock();
    all.retain(|_, queue| queue.strong_count() > 0);
    let queue = all.get(table).and_then(Weak::upgrade).unwrap_or_default();
    all.insert(table.to_owned(), Arc::downgrade(&queue));
    queue
}
