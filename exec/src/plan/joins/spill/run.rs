//! One build side of a join, and the partitions that probe it.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::buckets::{BUCKETS, Buckets, Side};
use crate::feed::{Feed, Rows};
use crate::memory::{compacted, task_context};

/// What a hash table takes for each row, at most.
const TABLE_BYTES_PER_ROW: usize = 42;
/// What is still too large after this many splits has too few keys, and must fit or fail.
const MOST_SPLITS: u32 = 4;

pub(super) struct Run {
    joiner: Arc<Joiner>,
    /// The join for a build side that fits, which reads `probes`.
    whole: HashJoinExec,
    probes: Arc<Feed>,
    build: Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>,
    /// The buckets of the partitions that have ended, where all must be joined together.
    ended: Mutex<Vec<Buckets>>,
}

enum Build {
    /// The rows have been supplied to the join.
    Held(Arc<MemoryReservation>),
    Spilled(Buckets),
}

enum Gathered {
    Held(Rows, MemoryReservation),
    Spilled(Buckets),
}

/// Joins what has been spilled.
struct Joiner {
    /// The join, with stand-ins for its inputs.
    pattern: HashJoinExec,
    left: Side,
    right: Side,
    context: Arc<TaskContext>,
    /// For DataFusion's join, whose memory has been reserved before it starts.
    prepaid: Arc<TaskContext>,
}

impl Run {
    /// `left` is the build side of `planned`, for so many probing `partitions`.
    pub(super) fn new(
        planned: &HashJoinExec,
        left: Rows,
        partitions: usize,
        metrics: SpillMetrics,
        context: &Arc<TaskContext>,
    ) -> Result<Arc<Self>> {
        let built = Feed::new(planned.left().schema(), 1);
        let probes = Feed::new(planned.right().schema(), partitions);
        let inputs = vec![Arc::clone(&built) as _, Arc::clone(&probes) as _];
        let whole = planned.builder().with_new_children(inputs)?.build()?;
        let (left_keys, right_keys) = planned.on().iter().cloned().unzip();
        let joiner = Arc::new(Joiner {
            pattern: whole.builder().build()?,
            left: Side::new(planned.left(), left_keys, metrics.clone(), context),
            right: Side::new(planned.right(), right_keys, metrics, context),
            context: Arc::clone(context),
            prepaid: without_limit(context),
        });
        let gatherer = Arc::clone(&joiner);
        let build = async move {
            Ok(Arc::new(match gatherer.gather(left, 0).await.map_err(Arc::new)? {
                Gathered::Held(rows, memory) => {
                    built.supply(0, rows);
                    Build::Held(Arc::new(memory))
                }
                Gathered::Spilled(buckets) => Build::Spilled(buckets),
            }))
        };
        let build = build.boxed().shared();
        Ok(Arc::new(Self { joiner, whole, probes, build, ended: Mutex::default() }))
    }

    /// One partition of the join's rows.
    pub(super) async fn probe(self: Arc<Self>, partition: usize, right: Rows) -> Result<Rows> {
        match self.build.clone().await.map_err(DataFusionError::Shared)?.as_ref() {
            Build::Held(memory) => {
                self.probes.supply(partition, right);
                let rows = self.whole.execute(partition, Arc::clone(&self.joiner.prepaid))?;
                Ok(holding(rows.boxed(), Arc::clone(memory)))
            }
            Build::Spilled(left) => {
                let Some(right) = self.to_join(self.joiner.right.split(right, 0).await?) else {
                    return Ok(stream::empty().boxed());
                };
                self.as_planned(Arc::clone(&self.joiner).join_buckets(left.clone(), right, 1))
            }
        }
    }

    /// What a partition is to join, given its own buckets. Whether a build row has a match depends
    /// on all partitions, so a join that asks that is left to the last of them.
    fn to_join(&self, own: Buckets) -> Option<Vec<Buckets>> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi};
        use JoinType::{Right, RightAnti, RightMark, RightSemi};
        match self.whole.join_type() {
            Inner | Right | RightSemi | RightAnti | RightMark => Some(vec![own]),
            Left | Full | LeftSemi | LeftAnti | LeftMark => {
                let mut ended = self.ended.lock();
                ended.push(own);
                let partitions = self.probes.properties().partitioning.partition_count();
                (ended.len() == partitions).then(|| std::mem::take(&mut *ended))
            }
        }
    }

    /// Restores the limit, which joining bucket by bucket loses.
    fn as_planned(&self, rows: Rows) -> Result<Rows> {
        let mut plan = Feed::of(self.whole.schema(), rows);
        if let Some(limit) = self.whole.fetch() {
            plan = Arc::new(LocalLimitExec::new(plan, limit));
        }
        Ok(plan.execute(0, Arc::clone(&self.joiner.context))?.boxed())
    }
}

impl Joiner {
    /// Reads build rows that have been through `level` splits, into memory if they fit.
    async fn gather(&self, mut rows: Rows, level: u32) -> Result<Gathered> {
        let memory = MemoryConsumer::new("A hash join").with_can_spill(level < MOST_SPLITS);
        let memory = memory.register(self.context.memory_pool());
        let mut held = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            let batch = held.push_mut(compacted(batch)?);
            // The rows are there twice while they are being joined into one batch.
            let bytes = 2 * get_record_batch_memory_size(batch);
            match memory.try_grow(bytes + batch.num_rows() * TABLE_BYTES_PER_ROW) {
                Err(DataFusionError::ResourcesExhausted(_)) => {
                    let all = holding(stream::iter(held).map(Ok).boxed(), memory).chain(rows);
                    return self.left.split(all.boxed(), level).map_ok(Gathered::Spilled).await;
                }
                outcome => outcome?,
            }
        }
        Ok(Gathered::Held(stream::iter(held).map(Ok).boxed(), memory))
    }

    fn join_buckets(self: Arc<Self>, left: Buckets, mut right: Vec<Buckets>, level: u32) -> Rows {
        // A split that parted nothing has met a single key.
        let level = if left.iter().flatten().count() > 1 { level } else { MOST_SPLITS };
        let pairs = (0..BUCKETS).zip(left).map(move |(bucket, left)| {
            let right = right.iter_mut().filter_map(|buckets| buckets[bucket].take()).collect();
            let (left, right) = (self.left.read(Vec::from_iter(left)), self.right.read(right));
            Arc::clone(&self).join_pair(left, right, level)
        });
        stream::iter(pairs).then(|pair| pair).try_flatten().boxed()
    }

    async fn join_pair(self: Arc<Self>, left: Rows, right: Rows, level: u32) -> Result<Rows> {
        match self.gather(left, level).await? {
            Gathered::Held(left, memory) => {
                let inputs = vec![
                    Feed::of(Arc::clone(self.left.files.schema()), left),
                    Feed::of(Arc::clone(self.right.files.schema()), right),
                ];
                // In this mode a join shares nothing with its pattern but the metrics.
                let join = self.pattern.builder().with_partition_mode(PartitionMode::Partitioned);
                let join = join.with_fetch(None).with_new_children(inputs)?.build()?;
                Ok(holding(join.execute(0, Arc::clone(&self.prepaid))?.boxed(), memory))
            }
            Gathered::Spilled(left) => {
                let right = self.right.split(right, level).await?;
                Ok(self.join_buckets(left, vec![right], level + 1))
            }
        }
    }
}

/// `rows`, which keep `memory` until they end or are dropped.
fn holding<T: Send + 'static>(rows: Rows, memory: T) -> Rows {
    let next = |(mut rows, memory): (Rows, T)| async { Some((rows.next().await?, (rows, memory))) };
    stream::unfold((rows, memory), next).fuse().boxed()
}

fn without_limit(context: &TaskContext) -> Arc<TaskContext> {
    let memory_pool = Arc::new(UnboundedMemoryPool::default());
    let resources = RuntimeEnv { memory_pool, ..context.runtime_env().as_ref().clone() };
    task_context(context.session_config().clone(), Arc::new(resources))
}
