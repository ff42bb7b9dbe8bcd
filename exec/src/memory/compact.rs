//! Copies batches that are windows on much larger buffers, before an operator holds them.
//!
//! An operator is charged for the whole of each buffer that a batch points into, once for each
//! batch. The slices of one large aggregate would seem to fill any memory.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, make_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use lakegate_sql::Error;

use crate::batch::batch_of;

/// Waste that is not worth a copy.
const SLACK_BYTES: usize = 64 << 10;
/// Where only a few batches are kept, each may waste this part of the query's memory.
const FEW_BATCHES_SLACK_PART: usize = 512;
/// A top-k cannot spill, so one of more rows than this becomes a sort and a limit.
const MOST_TOP_ROWS: usize = 100_000;

/// The rule that puts a [`Compact`] beneath DataFusion's operators that hold batches.
#[derive(Debug)]
pub(crate) struct CompactHeldBatches;

impl PhysicalOptimizerRule for CompactHeldBatches {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            if let Some(sort) = node.downcast_ref::<SortExec>()
                && let Some(rows) = sort.fetch().filter(|rows| *rows > MOST_TOP_ROWS)
            {
                let sort = over_compact(Arc::new(sort.with_fetch(None)), false)?;
                return Ok(Transformed::yes(Arc::new(LocalLimitExec::new(sort, rows)) as _));
            }
            let keeps_few = if node.is::<SortExec>() {
                node.fetch().is_some()
            } else if node.is::<SortPreservingMergeExec>() {
                true
            } else if node.is::<NestedLoopJoinExec>() || node.is::<CrossJoinExec>() {
                false
            } else {
                return Ok(Transformed::no(node));
            };
            over_compact(node, keeps_few).map(Transformed::yes)
        })
        .data()
    }

    fn name(&self) -> &str {
        "compact_held_batches"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// `holder`, with a [`Compact`] on its first input.
fn over_compact(holder: Arc<dyn ExecutionPlan>, keeps_few: bool) -> Result<Arc<dyn ExecutionPlan>> {
    let mut children: Vec<_> = holder.children().into_iter().cloned().collect();
    children[0] = Arc::new(Compact { input: Arc::clone(&children[0]), keeps_few });
    holder.with_new_children(children)
}

/// Passes on batches that waste little, and are no longer than the query's.
///
/// It also makes the error for lack of memory ours. A nested loop answers DataFusion's own by
/// running its input again, which would lose the rows that a scan has already handed out.
#[derive(Debug)]
pub(crate) struct Compact {
    input: Arc<dyn ExecutionPlan>,
    keeps_few: bool,
}

impl ExecutionPlan for Compact {
    fn name(&self) -> &str {
        "Compact"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), keeps_few: self.keeps_few }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let slack = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) if self.keeps_few => limit / FEW_BATCHES_SLACK_PART,
            _ => SLACK_BYTES,
        };
        let rows = context.session_config().batch_size();
        let batches = self.input.execute(partition, context)?;
        let pieces = move |batch: Result<RecordBatch>| -> Result<_> {
            let batch = batch.map_err(|error| match error.find_root() {
                DataFusionError::ResourcesExhausted(_) => Error::from(error).into(),
                _ => error,
            })?;
            Ok(stream::iter((0..batch.num_rows()).step_by(rows).map(move |start| {
                within(slack, batch.slice(start, rows.min(batch.num_rows() - start)))
            })))
        };
        let batches = batches.map(pieces).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for Compact {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// `batch`, or a copy if it keeps much more alive than it uses.
pub(crate) fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    within(SLACK_BYTES, batch)
}

fn within(slack: usize, batch: RecordBatch) -> Result<RecordBatch> {
    let held = get_record_batch_memory_size(&batch);
    if held <= slack || held - slack <= 2 * batch.columns().iter().map(used_bytes).sum::<usize>() {
        return Ok(batch);
    }
    let all = UInt64Array::from_iter_values(0..batch.num_rows() as u64);
    let columns = batch.columns().iter().map(|column| with_own_strings(take(column, &all, None)?));
    let columns = columns.collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}

/// The least that a copy of `column` would take.
fn used_bytes(column: &ArrayRef) -> usize {
    let views = column.len() * size_of::<u128>();
    match column.data_type() {
        DataType::Utf8View => views + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + column.as_binary_view().total_buffer_bytes_used(),
        other => column.len() * other.primitive_width().unwrap_or(0),
    }
}

/// `array`, with copies of the strings within it, which keep no other bytes alive.
pub(crate) fn with_own_strings(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() => {
            let data = array.to_data();
            let children = data.child_data().iter();
            let children =
                children.map(|child| Ok(with_own_strings(make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array,
    })
}
