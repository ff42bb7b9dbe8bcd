//! Computes the window functions of one stream of sorted batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{StandardWindowExpr, WindowExpr, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, stream};
use lakegate_sql::{Error, OverPartition};

use super::boundaries::{Boundaries, Runs};

/// An allowance for the frame, partial result and result that a function has for each row.
const WORKING_BYTES_PER_ROW: usize = 80;

pub(super) enum Function {
    Rank(Rank),
    OverPartition(Box<OverPartition>, Arc<dyn WindowExpr>),
}

impl Function {
    pub(super) fn new(call: &Arc<dyn WindowExpr>) -> Result<Self> {
        let unknown = || Error::internal(format_args!("unknown window function {}", call.name()));
        let function = (call.as_any().downcast_ref::<StandardWindowExpr>())
            .and_then(|call| call.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>())
            .ok_or_else(unknown)?
            .fun();
        if let Some(ours) = function.inner().downcast_ref::<OverPartition>() {
            return Ok(Self::OverPartition(Box::new(ours.clone()), Arc::clone(call)));
        }
        let peers =
            || Boundaries::new(call.order_by().iter().map(|key| key.expr.clone()).collect());
        let (peers, dense) = match function.name() {
            "row_number" => (None, false),
            "rank" => (Some(peers()), false),
            "dense_rank" => (Some(peers()), true),
            _ => return Err(unknown().into()),
        };
        Ok(Self::Rank(Rank { peers, dense, row: 0, rank: 0 }))
    }

    pub(super) fn is_row_number(&self) -> bool {
        matches!(self, Self::Rank(Rank { peers: None, .. }))
    }
}

/// `row_number`, `rank` or `dense_rank`, with the values that it gave last.
pub(super) struct Rank {
    /// Without them, no two rows tie.
    peers: Option<Boundaries>,
    dense: bool,
    row: u64,
    rank: u64,
}

impl Rank {
    fn next(&mut self, batch: &RecordBatch, partitions: &Runs) -> Result<ArrayRef> {
        let mut rises = vec![self.peers.is_none(); batch.num_rows()];
        if let Some(peers) = &mut self.peers {
            peers.next(batch)?.starts().for_each(|row| rises[row] = true);
        }
        let mut restarts = partitions.starts().peekable();
        let ranks = rises.into_iter().enumerate().map(|(row, rises)| {
            self.row += 1;
            if restarts.next_if_eq(&row).is_some() {
                (self.row, self.rank) = (1, 1);
            } else if rises {
                self.rank = if self.dense { self.rank + 1 } else { self.row };
            }
            self.rank
        });
        Ok(Arc::new(UInt64Array::from_iter_values(ranks)))
    }
}

pub(super) struct Windows {
    schema: SchemaRef,
    functions: Vec<Function>,
    /// The partitions of the rows as they arrive, and as they are computed.
    arriving: Boundaries,
    computed: Boundaries,
    /// The rows of the partition that has not ended yet.
    held: Vec<RecordBatch>,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
}

impl Windows {
    pub(super) fn new(
        schema: SchemaRef,
        partition_by: &[Arc<dyn PhysicalExpr>],
        functions: Vec<Function>,
        memory: MemoryReservation,
        metrics: BaselineMetrics,
    ) -> Self {
        let [arriving, computed] = [(); 2].map(|()| Boundaries::new(partition_by.to_vec()));
        Self { schema, functions, arriving, computed, held: Vec::new(), memory, metrics }
    }

    pub(super) fn over(
        mut self,
        input: SendableRecordBatchStream,
        batch_rows: usize,
    ) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.schema);
        let ended = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        let results = ended.map(move |batch| -> Result<_> {
            let result = self.accept(batch?)?;
            let slices = (0..result.num_rows()).step_by(batch_rows).map(move |start| {
                Ok(result.slice(start, batch_rows.min(result.num_rows() - start)))
            });
            Ok(stream::iter(slices))
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, results.try_flatten()))
    }

    /// Takes the next batch, or the end of the input, and gives the rows that are now complete.
    fn accept(&mut self, batch: Option<RecordBatch>) -> Result<RecordBatch> {
        let elapsed = self.metrics.elapsed_compute().clone();
        let _timer = elapsed.timer();
        let streams = self.functions.iter().all(|function| matches!(function, Function::Rank(_)));
        let complete = match batch {
            None => std::mem::take(&mut self.held),
            Some(batch) if batch.num_rows() == 0 => Vec::new(),
            Some(batch) if streams => vec![batch],
            Some(batch) => self.hold(&batch)?,
        };
        match complete.first() {
            Some(first) => self.compute(&concat_batches(first.schema_ref(), &complete)?),
            None => Ok(RecordBatch::new_empty(Arc::clone(&self.schema))),
        }
    }

    /// Keeps the last partition, and gives up those before it.
    fn hold(&mut self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let (mut complete, mut rest) = (Vec::new(), batch.clone());
        if let Some(last) = self.arriving.next(batch)?.starts().next_back() {
            complete = std::mem::take(&mut self.held);
            complete.extend((last > 0).then(|| batch.slice(0, last)));
            rest = batch.slice(last, batch.num_rows() - last);
            self.memory.free();
        }
        let mut bytes = rest.num_rows() * self.functions.len() * WORKING_BYTES_PER_ROW;
        for column in rest.columns() {
            // The rows are there twice while they are being joined into one batch.
            bytes += 2 * column.to_data().get_slice_memory_size()?;
        }
        self.memory.try_grow(bytes)?;
        self.held.push(rest);
        Ok(complete)
    }

    fn compute(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let partitions = self.computed.next(batch)?;
        let mut columns = batch.columns().to_vec();
        for function in &mut self.functions {
            columns.push(match function {
                Function::Rank(rank) => rank.next(batch, &partitions)?,
                Function::OverPartition(function, call) => {
                    function.evaluate(&call.evaluate_args(batch)?, &partitions.ranges)?
                }
            });
        }
        self.metrics.record_output(batch.num_rows());
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}
