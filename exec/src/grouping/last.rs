//! The last stage of an aggregate: DataFusion's, run on one bucket of the keys after another.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use datafusion::common::HashSet;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use crate::feed::{Feed, Rows};
use crate::memory::compacted;

const BUCKETS: usize = 64;
/// Not the seed of an exchange or of a hash table, whose rows would all fall in a few buckets.
const SEED: u64 = 0x2545_f491_4f6c_dd1d;
/// States are gathered up to this many before they are dealt. Fewer in all need no buckets.
const CHUNK_ROWS: usize = 128 << 10;
/// Where a group has more states than this, a table holds them in less memory than buckets do.
const MOST_STATES_PER_GROUP: usize = 4;
/// The buckets of all threads may take this part of the query's memory, since they cannot spill.
const MEMORY_PART: usize = 4;

/// DataFusion's operator, over an input that can be supplied again and again.
#[derive(Clone)]
pub(super) struct Merger {
    operator: Arc<dyn ExecutionPlan>,
    feed: Arc<Feed>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
}

impl Merger {
    pub(super) fn new(planned: &AggregateExec) -> Result<Self> {
        let input = planned.input();
        let partitions = input.output_partitioning().partition_count();
        let feed = Feed::new(input.schema(), partitions);
        let operator = Arc::new(planned.clone()).with_new_children(vec![Arc::clone(&feed) as _])?;
        Ok(Self { operator, feed, keys: planned.group_expr().input_exprs() })
    }

    pub(super) fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }

    /// The results of the groups whose states `input` has.
    pub(super) fn results(self, input: Rows, partition: usize, context: Arc<TaskContext>) -> Rows {
        let parts = async move {
            let threads = self.operator.output_partitioning().partition_count();
            let parts = Buckets::new(self.keys.clone(), threads, &context).fill(input).await?;
            let merged = stream::iter(parts).map(move |part| {
                self.feed.supply(partition, part);
                self.operator.execute(partition, Arc::clone(&context))
            });
            Ok::<_, DataFusionError>(merged.try_flatten())
        };
        parts.try_flatten_stream().boxed()
    }
}

struct Buckets {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    dealt: Vec<Vec<RecordBatch>>,
    /// The hashes in the first bucket, which stands for all, and its rows.
    sample: (HashSet<u64>, usize),
    memory: MemoryReservation,
    most_bytes: usize,
}

impl Buckets {
    fn new(keys: Vec<Arc<dyn PhysicalExpr>>, threads: usize, context: &TaskContext) -> Self {
        let most_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit / MEMORY_PART / threads,
            MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
        };
        let memory = MemoryConsumer::new("An aggregate's buckets").with_can_spill(true);
        let (memory, sample) = (memory.register(context.memory_pool()), Default::default());
        Self { keys, dealt: vec![Vec::new(); BUCKETS], sample, memory, most_bytes }
    }

    /// The same rows, in parts that share no key. There is only one if buckets turn out not to pay.
    async fn fill(mut self, mut input: Rows) -> Result<Vec<Rows>> {
        let (mut chunk, mut rows) = (Vec::new(), 0);
        while let Some(batch) = input.try_next().await? {
            let batch = compacted(batch)?;
            let has_room = self.reserve(get_record_batch_memory_size(&batch))?;
            rows += batch.num_rows();
            chunk.push(batch);
            if has_room && rows >= CHUNK_ROWS {
                self.deal(&std::mem::take(&mut chunk))?;
                rows = 0;
            }
            if !has_room || self.sample.1 > MOST_STATES_PER_GROUP * self.sample.0.len() {
                chunk.extend(self.dealt.into_iter().flatten());
                return Ok(vec![replay(chunk, self.memory).chain(input).boxed()]);
            }
        }
        if self.dealt.iter().all(Vec::is_empty) {
            return Ok(vec![replay(chunk, self.memory)]);
        }
        self.deal(&chunk)?;
        let share = self.memory.size() / BUCKETS;
        Ok(self.dealt.into_iter().map(|bucket| replay(bucket, self.memory.split(share))).collect())
    }

    fn reserve(&self, bytes: usize) -> Result<bool> {
        if self.memory.size() + bytes > self.most_bytes {
            return Ok(false);
        }
        match self.memory.try_grow(bytes) {
            Err(DataFusionError::ResourcesExhausted(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn deal(&mut self, chunk: &[RecordBatch]) -> Result<()> {
        let mut members = vec![Vec::new(); BUCKETS];
        for (number, batch) in chunk.iter().enumerate() {
            let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(&keys, &RandomState::with_seed(SEED), &mut hashes)?;
            for (row, hash) in hashes.into_iter().enumerate() {
                let bucket = hash as usize % BUCKETS;
                members[bucket].push((number, row));
                if bucket == 0 {
                    self.sample.0.insert(hash);
                }
            }
        }
        self.sample.1 += members[0].len();
        let chunk: Vec<_> = chunk.iter().collect();
        for (bucket, rows) in self.dealt.iter_mut().zip(members) {
            if !rows.is_empty() {
                bucket.push(interleave_record_batch(&chunk, &rows)?);
            }
        }
        Ok(())
    }
}

/// Gives back the memory of `batches` as they are read.
fn replay(batches: Vec<RecordBatch>, memory: MemoryReservation) -> Rows {
    let share = memory.size() / batches.len().max(1);
    let batches = stream::iter(batches).then(move |batch| {
        memory.shrink(share);
        async {
            tokio::task::consume_budget().await;
            Ok(batch)
        }
    });
    batches.boxed()
}
