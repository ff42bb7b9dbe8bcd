//! Runs a common table once, and replays its rows to each reader.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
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
pub(crate) type Spool =
    OnceLock<Shared<BoxFuture<'static, Result<Arc<Rows>, Arc<DataFusionError>>>>>;

pub(crate) struct Rows {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

#[derive(Debug)]
pub(crate) struct SharedExec {
    input: Arc<dyn ExecutionPlan>,
    spool: Arc<Spool>,
    properties: Arc<PlanProperties>,
}

impl SharedExec {
    pub(crate) fn new(input: Arc<dyn ExecutionPlan>, spool: Arc<Spool>) -> Self {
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
