//! The memory and the disk that queries share.
//!
//! Each query has a `pool` of its own, which charges what its operators hold to the query, to its
//! resource group and to the server. An operator that is refused writes to the `spill` folder.

mod compact;
mod pool;
mod spill;

use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::prelude::SessionConfig;
use lakegate_sql::{Error, Result, SqlState};

pub(crate) use self::compact::{Compact, CompactHeldBatches, compacted, with_own_strings};
pub(crate) use self::pool::Budget;
use self::pool::QueryPool;
use self::spill::SpillFolder;
use crate::{EngineConfig, Query};

/// A batch has a row for each this much of a thread's memory, up to its usual size.
const BYTES_PER_BATCH_ROW: usize = 8 << 10;
const LEAST_BATCH_ROWS: usize = 256;

const OUT_OF_MEMORY_HINT: &str = "Select fewer rows or columns, or raise the limit.";

/// What all queries draw on.
#[derive(Debug)]
pub(crate) struct Memory {
    server: Arc<Budget>,
    query_bytes: u64,
    folder: Arc<SpillFolder>,
}

impl Memory {
    pub(crate) fn new(config: &EngineConfig) -> Result<Self> {
        let limits = &config.limits;
        let folder = SpillFolder::open(&config.spill_dir, limits.spill, limits.total_spill);
        let folder = folder.map_err(|cause| {
            error!(IoError, "could not create \"{}\": {cause}", config.spill_dir.display())
        })?;
        Ok(Self {
            server: Arc::new(Budget::new("limits.memory", limits.memory)),
            query_bytes: limits.query_memory,
            folder: Arc::new(folder),
        })
    }

    pub(crate) fn used_and_limit(&self) -> (usize, usize) {
        (self.server.used(), self.server.limit)
    }

    /// `shared`, with the memory and disk of one query.
    pub(crate) fn lend(&self, query: &Query, shared: &RuntimeEnv) -> RuntimeEnv {
        let group = &query.group;
        let own = match group.config.query_memory.filter(|size| size.0 < self.query_bytes) {
            Some(size) => {
                Budget::new(format!("resource_groups.{}.query_memory", group.name), size.0)
            }
            None => Budget::new("limits.query_memory", self.query_bytes),
        };
        let disk = self.folder.lend().unwrap_or_else(|| Arc::clone(&shared.disk_manager));
        let pool = QueryPool {
            own,
            shared: [Arc::clone(&group.memory), Arc::clone(&self.server)],
            disk: Arc::clone(&disk),
            folder: Arc::clone(&self.folder),
            usage: Arc::clone(&query.usage),
        };
        RuntimeEnv { memory_pool: Arc::new(pool), disk_manager: disk, ..shared.clone() }
    }
}

/// Gives a query with little memory fewer threads and smaller batches, since every operator needs
/// room for a few batches on each thread.
pub(crate) fn fit_to_memory(state: &mut SessionState) {
    let MemoryLimit::Finite(limit) = state.runtime_env().memory_pool.memory_limit() else { return };
    let threads = pool::threads(limit);
    let rows = (limit / threads / BYTES_PER_BATCH_ROW).max(LEAST_BATCH_ROWS);
    if rows < state.config().batch_size() {
        let execution = &mut state.config_mut().options_mut().execution;
        (execution.batch_size, execution.target_partitions) = (rows, threads);
    }
}

/// What operators run with. They need no registry, since each holds its functions.
pub(crate) fn task_context(config: SessionConfig, resources: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    let (scalars, higher_order, aggregates, windows) = Default::default();
    let context = TaskContext::new(
        None,
        String::new(),
        config,
        scalars,
        higher_order,
        aggregates,
        windows,
        resources,
    );
    Arc::new(context)
}

/// Rewords DataFusion's refusals, which are bare strings that name its own settings.
pub(crate) fn in_our_words(error: Error) -> Error {
    if error.state != SqlState::OutOfMemory || error.hint.is_some() {
        return error;
    }
    if error.detail.as_ref().is_some_and(|detail| detail.contains("max_temp_directory_size")) {
        return error!(ConfigurationLimitExceeded, "the query's spill files exceed limits.spill")
            .with_hint(OUT_OF_MEMORY_HINT);
    }
    error.with_hint(OUT_OF_MEMORY_HINT)
}
