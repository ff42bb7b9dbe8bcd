//! `generate_series`: a list for each row or, of constant arguments, a table that is streamed.

mod numbers;
mod timestamps;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;

use crate::registry::Registry;
use crate::types::Type;
use crate::{Error, Result};

const CHUNK_ROWS: usize = 8192;

/// A column's values, some thousands at a time.
type Chunks = Box<dyn Iterator<Item = Result<ArrayRef>> + Send>;

pub(super) fn register(registry: &mut Registry) {
    timestamps::register(registry);
    numbers::register(registry);
}

fn too_many_values() -> Error {
    error!(ProgramLimitExceeded, "generate_series would give too many values")
        .with_hint("Call it in FROM, with constant arguments.")
}

/// A table of one column, whose values are produced only as they are read.
fn streamed(
    ty: &Type,
    chunks: impl Fn() -> Chunks + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let schema = Arc::new(Schema::new(vec![ty.field("generate_series")]));
    let stream = Stream { schema: Arc::clone(&schema), chunks: Box::new(chunks) };
    Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(stream)])?))
}

struct Stream {
    schema: SchemaRef,
    chunks: Box<dyn Fn() -> Chunks + Send + Sync>,
}

impl PartitionStream for Stream {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.schema);
        let batches = (self.chunks)()
            .map(move |chunk| Ok(RecordBatch::try_new(schema.clone(), vec![chunk?])?));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("generate_series")
    }
}
