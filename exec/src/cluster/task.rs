//! A stage as it runs on one worker.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use datafusion::error::Result as DataFusionResult;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{FutureExt, TryStreamExt, stream};
use lakegate_sql::fingerprint::Reuse;
use lakegate_sql::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::failure::{arrived, departing};
use super::parcel::{Parcel, Step};
use super::report::Report;
use super::worker::Shop;
use super::{Codec, Plan};
use crate::memory::in_our_words;
use crate::scan::{ScanExec, Site};
use crate::{OpenQuery, plan};

/// What a worker sets aside for one task.
#[derive(Clone, Debug)]
pub(super) struct Bench {
    pub(super) shop: Arc<Shop>,
    pub(super) record: Arc<OpenQuery>,
    /// Is cancelled when the gateway has finished with the query, or has gone.
    pub(super) ended: CancellationToken,
}

#[derive(Debug)]
pub(super) struct Task {
    bench: Bench,
    stage: usize,
    /// Its operators and their memory go when it ends, however long it is kept.
    body: Weak<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    reuse: Reuse,
}

impl Bench {
    pub(super) fn assemble(
        &self,
        parcel: &Parcel,
        inputs: &[Plan],
        context: &TaskContext,
    ) -> Result<Task> {
        let assignment = parcel.open()?;
        let (functions, statement) = assignment.recipe.follow(&self.shop.registry)?;
        if functions.digest != assignment.digest {
            bail!(SystemError, "it binds the query otherwise than the gateway does");
        }
        let (codec, reuse) = (Codec::new(functions), Reuse::new(&statement));
        let site = Site {
            keyring: Arc::clone(&self.shop.keyring.lock()),
            caches: Arc::clone(&self.shop.engine.caches),
            usage: Arc::clone(&self.record.query().usage),
            memory: Arc::clone(context.memory_pool()),
        };
        let scans =
            assignment.scans.into_iter().map(|it| Ok(Arc::new(it.unpack(&codec, &site)?) as Plan));
        let body = Step::build(&assignment.steps, &codec, scans, inputs.iter().cloned())?;
        let body = plan::make_ready(body, context.session_config().options(), Some(&self.ended))?;
        tracing::debug!(query_id = assignment.query_id, stage = assignment.stage, "took a task");
        let task = Task {
            bench: self.clone(),
            stage: assignment.stage,
            body: Arc::downgrade(&body),
            properties: Arc::clone(body.properties()),
            reuse,
        };
        self.shop.status.lock().running_tasks += 1;
        tokio::spawn(self.clone().hold(body));
        Ok(task)
    }

    async fn hold(self, body: Plan) {
        self.ended.cancelled().await;
        let mut status = self.shop.status.lock();
        status.running_tasks -= 1;
        status.finished_tasks += 1;
        status.rows_read +=
            ScanExec::all_in(&body).into_iter().map(ScanExec::rows_read).sum::<u64>();
        status.bytes_read += self.record.query().figures().bytes_read;
    }
}

fn abandoned() -> Error {
    error!(SystemError, "a worker lost its gateway")
}

impl ExecutionPlan for Task {
    fn name(&self) -> &str {
        "Task"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> DataFusionResult<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let probe = MemoryConsumer::new("the exchange of rows").register(context.memory_pool());
        let failed = |error| departing(&in_our_words(arrived(error)));
        let body = self.body.upgrade().ok_or_else(|| departing(&abandoned()))?;
        let batches = body.execute(partition, context).map_err(failed)?;
        let state = (batches, probe, self.bench.ended.clone());
        let batches = stream::try_unfold(state, |(mut batches, probe, ended)| async move {
            // Exchanges take memory without asking.
            probe.try_grow(0)?;
            // They would also take a panic for the end of the rows.
            let next =
                ended.run_until_cancelled(AssertUnwindSafe(batches.try_next()).catch_unwind());
            let next = next.await.ok_or_else(abandoned)?;
            let batch = next.map_err(|_| Error::internal("a task panicked"))??;
            Ok(batch.map(|batch| (batch, (batches, probe, ended))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(failed))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let (body, figures) = (self.body.upgrade()?, self.bench.record.query().figures());
        let report = Report {
            stage: self.stage,
            scans: ScanExec::all_in(&body).into_iter().map(ScanExec::figures).collect(),
            files_read: figures.files_read,
            peak_memory_bytes: figures.peak_memory_bytes,
            spilled_bytes: figures.spilled_bytes,
            is_sound: self.reuse.is_sound(),
        };
        report.as_metrics()
    }
}

impl DisplayAs for Task {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
