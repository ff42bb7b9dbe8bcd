//! What a transaction has read of the table that it writes, which others must not change meanwhile.

use std::sync::Arc;

use iceberg::spec::TableMetadata;
use parking_lot::Mutex;

use super::draft::Draft;
use super::settings::Properties;
use crate::iceberg::declared::DeclaredTypes;
use crate::prune::Filter;

/// With more scans than this, the whole table counts as read.
const MOST_READS: usize = 64;

/// Which commits of others are conflicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Isolation {
    /// Those that change the rows which we change.
    Snapshot,
    /// Those too that may add or delete rows which we read.
    Serializable,
}

/// One scan.
#[derive(Clone, Debug)]
pub(super) struct Read {
    pub(super) filter: Filter,
    pub(super) isolation: Isolation,
    /// Whether a row that it found matters only if it is changed, as in `UPDATE` and `DELETE`.
    pub(super) is_of_targets: bool,
}

/// The scans so far. Savepoints share them, since the client may have seen what it rolled back.
#[derive(Clone, Debug, Default)]
pub(super) struct Reads(Arc<Mutex<Vec<Read>>>);

/// Enters the scans of one table in [`Reads`].
#[derive(Clone, Debug)]
pub(super) struct Recorder {
    reads: Reads,
    isolation: Isolation,
    is_of_targets: bool,
    /// False once the transaction has changed the columns, by whose indexes filters go.
    keeps_filters: bool,
}

impl Isolation {
    /// The level that a table asks of `delete`, `update` or `merge`.
    fn of(command: &str, table: &Properties<'_>) -> Self {
        match table.is(&format!("write.{command}.isolation-level"), "snapshot") {
            true => Self::Snapshot,
            false => Self::Serializable,
        }
    }
}

impl Reads {
    pub(super) fn all(&self) -> Vec<Read> {
        self.0.lock().clone()
    }
}

impl Recorder {
    pub(super) fn record(&self, filter: &Filter) {
        let Self { isolation, is_of_targets, .. } = *self;
        let filter = if self.keeps_filters { filter.clone() } else { Filter::default() };
        let mut reads = self.reads.0.lock();
        reads.push(Read { filter, isolation, is_of_targets });
        if reads.len() > MOST_READS {
            *reads = vec![Read {
                filter: Filter::default(),
                isolation: reads.iter().map(|read| read.isolation).fold(isolation, Ord::max),
                is_of_targets: reads.iter().all(|read| read.is_of_targets),
            }];
        }
    }
}

impl Draft {
    /// Has the commit check all the transaction's scans, whatever the table's properties say.
    /// `was_read` if there were some before the draft, whose filters are not known.
    pub fn require_serializable(&mut self, was_read: bool) {
        self.transaction = Some(Isolation::Serializable);
        if was_read {
            self.record_reading_all(false);
        }
    }

    /// Has the commit check the scans from now on, at the isolation level that the table gives
    /// `command`: `delete`, `update` or `merge`. `None` ends that.
    pub fn watch_scans(&mut self, command: Option<&str>) {
        let properties = Properties(self.metadata.properties());
        self.statement = command.map(|command| Isolation::of(command, &properties));
    }

    pub(super) fn recorder(&self, is_of_targets: bool) -> Option<Recorder> {
        let types = |table: &TableMetadata| DeclaredTypes::of(table.properties()).ok();
        Some(Recorder {
            reads: self.reads.clone(),
            isolation: self.statement.max(self.transaction)?,
            is_of_targets,
            keeps_filters: self.metadata.current_schema_id()
                == self.base.metadata.current_schema_id()
                && types(&self.metadata) == types(&self.base.metadata),
        })
    }

    pub(super) fn record_reading_all(&self, is_of_targets: bool) {
        self.recorder(is_of_targets).inspect(|recorder| recorder.record(&Filter::default()));
    }
}
