//! Runs a common table once, and replays its rows to each reader.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::plain_properties;
use crate::batch::batch_of;

/// The rows, as the first reader to start computes them.
type Spool = OnceLock<Shared<BoxFuture<'static, Result<Arc<Rows>, Arc<DataFusionError>>>>>;

struct Rows {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

/// The rows of a plan's shared tables, by their ids.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spools(HashMap<usize, Arc<Spool>>);

impl Spools {
    /// Those that a subquery, which is planned anew for each row, takes over from its query.
    pub(crate) fn inherited(state: &SessionState) -> Self {
        state.config().get_extension().map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    /// The state in which to plan a subquery that reads these tables. Were it given all, a table that
    /// holds the subquery would keep itself running.
    pub(crate) fn lend(&mut self, ids: Vec<usize>, state: &SessionState) -> SessionState {
        let lent = Self(ids.into_iter().map(|id| (id, self.spool(id))).collect());
        let mut state = state.clone();
        state.config_mut().set_extension(Arc::new(lent));
        state
    }

    pub(crate) fn has(&self, id: usize) -> bool {
        self.0.contains_key(&id)
    }

    /// One reader of a table, whose own copy of the plan is `input`.
    pub(crate) fn reader(
        &mut self,
        id: usize,
        input: Arc<dyn ExecutionPlan>,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(SharedExec::new(input, self.spool(id)))
    }

    fn spool(&mut self, id: usize) -> Arc<Spool> {
        Arc::clone(self.0.entry(id).or_default())
    }
}

#[derive(Debug)]
struct SharedExec {
    input: Arc<dyn ExecutionPlan>,
    spool: Arc<Spool>,
    properties: Arc<PlanProperties>,
}

impl SharedExec {
    fn new(input: Arc<dyn ExecutionPlan>, spool: Arc<Spool>) -> Self {
        Self { properties: plain_properties(input.schema(), &input), input, spool }
    }
}

async fn collect(input: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<Arc<Rows>> {
    let memory = MemoryConsumer::new("common table").register(context.memory_pool());
    let mut stream = execute_stream(input, context)?;
    let mut batches = Vec::new();
    while let Some(batch) = stream.try_next().await? {
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        memory.try_grow(sizes.sum::<Result<usize, _>>()?)?;
        batches.push(batch);
    }
    Ok(Arc::new(Rows { batches, _memory: memory }))
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shared")
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "Shared"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.swap_remove(0), Arc::clone(&self.spool))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, spool, schema) =
            (Arc::clone(&self.input), Arc::clone(&self.spool), self.schema());
        let partitions = self.properties.partitioning.partition_count();
        let batches = async move {
            let rows = spool.get_or_init(|| {
                // A task of its own goes on even while the reader that started it is not polled.
                let task = AbortOnDropHandle::new(tokio::spawn(collect(input, context)));
                let joined = task
                    .map(|it| it.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?);
                joined.map_err(Arc::new).boxed().shared()
            });
            let rows = rows.clone().await.map_err(DataFusionError::Shared)?;
            let own = (partition..rows.batches.len()).step_by(partitions).map(move |index| {
                // Copies of a plan may disagree on which columns can be NULL.
                batch_of(
                    &schema,
                    rows.batches[index].columns().to_vec(),
                    rows.batches[index].num_rows(),
                )
            });
            Ok(stream::iter(own))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}
