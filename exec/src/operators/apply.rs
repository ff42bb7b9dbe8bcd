//! Runs a subquery for each outer row. It is planned anew for each distinct set of values, which
//! then prune files as any constant does.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::UserDefinedLogicalNodeCore;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream,
};
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use lakegate_sql::nodes::Apply;

use super::plain_properties;
use crate::batch::batch_of;

/// How much of earlier results a partition keeps.
const MEMO_BYTES: usize = 64 << 20;
/// The most outer rows in a batch. Each is costly, and a LIMIT above may need only a few.
const OUTER_ROWS: usize = 64;

#[derive(Debug)]
pub(crate) struct ApplyExec {
    input: Arc<dyn ExecutionPlan>,
    subquery: Arc<Subquery>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug)]
struct Subquery {
    node: Apply,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    schema: SchemaRef,
    state: SessionState,
}

impl ApplyExec {
    pub(crate) fn new(
        node: &Apply,
        input: Arc<dyn ExecutionPlan>,
        state: SessionState,
    ) -> Result<Self> {
        let outer = node.input.schema();
        let arguments = node
            .arguments
            .iter()
            .map(|it| create_physical_expr(it, outer, state.execution_props()));
        let arguments = arguments.try_collect()?;
        let subquery = Subquery {
            node: node.clone(),
            arguments,
            schema: Arc::new(Schema::new(node.schema().fields()[outer.fields().len()..].to_vec())),
            state,
        };
        Ok(Self::over(input, Arc::new(subquery)))
    }

    fn over(input: Arc<dyn ExecutionPlan>, subquery: Arc<Subquery>) -> Self {
        let schema = Schema::new([&input.schema().fields()[..], subquery.schema.fields()].concat());
        Self { properties: plain_properties(schema.into(), &input), input, subquery }
    }
}

impl DisplayAs for ApplyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subquery.node.fmt_for_explain(f)
    }
}

impl ExecutionPlan for ApplyExec {
    fn name(&self) -> &str {
        "Apply"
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
        Ok(Arc::new(Self::over(children.swap_remove(0), Arc::clone(&self.subquery))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let run = Run {
            subquery: Arc::clone(&self.subquery),
            schema: self.schema(),
            batch: RecordBatch::new_empty(self.input.schema()),
            input: self.input.execute(partition, Arc::clone(&context))?,
            arguments: Vec::new(),
            next_row: 0,
            memo: HashMap::new(),
            memory: MemoryConsumer::new("subquery results").register(context.memory_pool()),
            context,
        };
        let batches = stream::try_unfold(run, |mut run| async {
            Ok(run.next_batch().await?.map(|it| (it, run)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// One partition's progress.
struct Run {
    subquery: Arc<Subquery>,
    schema: SchemaRef,
    input: SendableRecordBatchStream,
    batch: RecordBatch,
    arguments: Vec<ArrayRef>,
    next_row: usize,
    memo: HashMap<Vec<ScalarValue>, RecordBatch>,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
}

impl Run {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.next_row == self.batch.num_rows() {
            let Some(batch) = self.input.try_next().await? else { return Ok(None) };
            let arguments = self.subquery.arguments.iter();
            self.arguments = arguments
                .map(|it| it.evaluate(&batch)?.into_array(batch.num_rows()))
                .try_collect()?;
            (self.batch, self.next_row) = (batch, 0);
        }
        let last_row = self.batch.num_rows().min(self.next_row + OUTER_ROWS);
        let (mut outer_rows, mut results) = (Vec::new(), Vec::new());
        while self.next_row < last_row
            && outer_rows.len() < self.context.session_config().batch_size()
        {
            let values =
                self.arguments.iter().map(|it| ScalarValue::try_from_array(it, self.next_row));
            let result = self.result_for(values.try_collect()?).await?;
            outer_rows.extend(std::iter::repeat_n(self.next_row as u64, result.num_rows()));
            results.push(result);
            self.next_row += 1;
        }
        let inner = concat_batches(&self.subquery.schema, &results)?;
        let mut columns = take_arrays(self.batch.columns(), &UInt64Array::from(outer_rows), None)?;
        columns.extend_from_slice(inner.columns());
        batch_of(&self.schema, columns, inner.num_rows()).map(Some)
    }

    async fn result_for(&mut self, values: Vec<ScalarValue>) -> Result<RecordBatch> {
        if let Some(known) = self.memo.get(&values) {
            return Ok(known.clone());
        }
        if self.memory.size() > MEMO_BYTES {
            self.memo.clear();
            self.memory.free();
        }
        // A plan may never wait, and a cancelled query stops only where it does.
        tokio::task::yield_now().await;
        let Subquery { node, schema, state, .. } = self.subquery.as_ref();
        let plan = state.create_physical_plan(&node.subquery_for(&values)?).await?;
        let mut stream = execute_stream(plan, Arc::clone(&self.context))?;
        let mut batches = Vec::new();
        while let Some(batch) = stream.try_next().await? {
            self.memory.try_grow(batch.get_array_memory_size())?;
            batches.push(batch);
        }
        let mut result = concat_batches(schema, &batches)?;
        if result.num_rows() == 0 && node.keeps_unmatched {
            let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), 1));
            result = batch_of(schema, nulls.collect(), 1)?;
        }
        if !node.is_volatile() {
            self.memory.try_grow(ScalarValue::size_of_vec(&values))?;
            self.memo.insert(values, result.clone());
        }
        Ok(result)
    }
}
