//! Splits one side of a join into files by the hash of its keys, and reads them back.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::RefCountedTempFile;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::{ExecutionPlan, SpillManager};
use futures::{StreamExt, TryStreamExt, stream};

use crate::batch::batch_of;
use crate::feed::Rows;
use crate::memory::compacted;

/// Each split goes by this many further bits of the hash.
const BITS: u32 = 4;
pub(super) const BUCKETS: usize = 1 << BITS;
/// Not the seed of an exchange or of a hash table, whose rows would all fall in a few buckets.
const SEED: u64 = 0x5bd1_e995_9e37_79b9;
/// Rows are gathered up to this size before they are split, so that files have useful batches.
const CHUNK_BYTES: usize = 2 << 20;

/// A file for each bucket that has rows.
pub(super) type Buckets = Vec<Option<RefCountedTempFile>>;

/// How one input of a join is spilled.
pub(super) struct Side {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) files: SpillManager,
    context: Arc<TaskContext>,
}

impl Side {
    pub(super) fn new(
        input: &Arc<dyn ExecutionPlan>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        metrics: SpillMetrics,
        context: &Arc<TaskContext>,
    ) -> Self {
        let files = SpillManager::new(context.runtime_env(), metrics, input.schema())
            .with_compression_type(context.session_config().spill_compression());
        Self { keys, files, context: Arc::clone(context) }
    }

    /// Writes rows that have been through `level` splits already.
    pub(super) async fn split(&self, mut rows: Rows, level: u32) -> Result<Buckets> {
        let files = (0..BUCKETS).map(|_| self.files.create_in_progress_file("joining"));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        let memory = MemoryConsumer::new("A join's buckets").with_can_spill(true);
        let memory = memory.register(self.context.memory_pool());
        loop {
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            while bytes < CHUNK_BYTES
                && let Some(batch) = rows.try_next().await?
            {
                let batch = compacted(batch)?;
                bytes += get_record_batch_memory_size(&batch) + batch.num_rows() * size_of::<u64>();
                chunk.push(batch);
            }
            let chunk = concat_batches(self.files.schema(), &{ chunk })?;
            for (file, rows) in files.iter_mut().zip(self.bucket_rows(&chunk, level)?) {
                if !rows.is_empty() {
                    file.append_batch(&picked(&chunk, rows)?)?;
                }
            }
            if bytes < CHUNK_BYTES {
                return files.iter_mut().map(|file| file.finish()).collect();
            }
            // A refusal changes nothing, but asking lets the pool check the quota on disk.
            memory.free();
            match memory.try_grow(bytes) {
                Ok(()) | Err(DataFusionError::ResourcesExhausted(_)) => {}
                Err(error) => return Err(error),
            }
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn read(&self, files: Vec<RefCountedTempFile>) -> Rows {
        let manager = self.files.clone();
        let open = move |file| manager.read_spill_as_stream_unbuffered(file, None);
        stream::iter(files).map(open).try_flatten().boxed()
    }

    fn bucket_rows(&self, batch: &RecordBatch, level: u32) -> Result<Vec<Vec<u32>>> {
        let mut buckets = vec![Vec::new(); BUCKETS];
        let mut hashes = vec![0; batch.num_rows()];
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        create_hashes(&keys, &RandomState::with_seed(SEED), &mut hashes)?;
        for (row, hash) in (0..).zip(hashes) {
            buckets[(hash >> (level * BITS)) as usize % BUCKETS].push(row);
        }
        Ok(buckets)
    }
}

fn picked(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    batch_of(batch.schema_ref(), take_arrays(batch.columns(), &rows, None)?, rows.len())
}
