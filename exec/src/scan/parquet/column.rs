//! Decodes fetched column chunks.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use lakegate_sql::{Error, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};

use super::bytes::Fetched;
use super::flat::FlatColumn;
use super::{RowGroup, julian, leaves};
use crate::scan::BATCH_ROWS;
use crate::scan::adapter::FieldReader;
use crate::scan::block::Block;
use crate::scan::file::corrupt;

pub(super) type Blocks = Box<dyn Iterator<Item = Result<Block>> + Send>;

/// A block of one field for each batch of a row group. Arrow's decoder takes over wherever the flat
/// one declines, and `hold` makes blocks of its arrays.
pub(super) fn blocks(
    group: &RowGroup,
    field: usize,
    reader: &FieldReader,
    fetched: Fetched,
    hold: fn(ArrayRef) -> Result<Block>,
) -> Blocks {
    let (group, reader) = (group.clone(), reader.clone());
    let (footer, rows) = (group.file.footer.clone(), group.rows());
    let leaves = leaves(&footer, field, &reader);
    let ty = footer.schema().field(field).data_type();
    let mut flat = match leaves[..] {
        [leaf] if !(ty.is_temporal() && julian::applies(&footer, leaf)) => {
            let (storage, chunk) = (reader.ty().storage(), group.metadata().column(leaf));
            let convert = |values: ArrayRef| reader.read(&values).ok();
            FlatColumn::open(fetched.clone(), chunk, rows, [ty, &storage], convert)
        }
        _ => None,
    };
    let mut general = None;
    Box::new((0..rows).step_by(BATCH_ROWS).map(move |start| {
        let len = BATCH_ROWS.min(rows - start);
        if let Some(block) = flat.as_mut().and_then(|it| it.next(len, reader.admits_null())) {
            return Ok(block);
        }
        flat = None;
        let rest = || batches(&group, &footer, &leaves, start..rows, fetched.clone());
        let batch = general.get_or_insert_with(rest).next().ok_or_else(too_few_rows)??;
        hold(reader.read(batch.column(0))?)
    }))
}

pub(super) fn too_few_rows() -> Error {
    corrupt("a row group does not have the rows that its footer says")
}

/// Some column chunks of consecutive rows, in batches that are all full but the last.
pub(super) fn batches(
    group: &RowGroup,
    footer: &ArrowReaderMetadata,
    leaves: &[usize],
    rows: Range<usize>,
    fetched: Fetched,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let mut left = rows.len();
    let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, footer.clone())
        .with_row_groups(vec![group.index])
        .with_projection(ProjectionMask::leaves(footer.parquet_schema(), leaves.iter().copied()))
        .with_batch_size(BATCH_ROWS);
    if left < group.rows() {
        let selection = RowSelection::from_consecutive_ranges([rows].into_iter(), group.rows());
        // A mask would have it decode pages that were not fetched.
        builder = builder
            .with_row_selection(selection)
            .with_row_selection_policy(RowSelectionPolicy::Selectors);
    }
    let mut reader = builder.build().map_err(corrupt);
    let (footer, leaves) = (footer.clone(), leaves.to_vec());
    std::iter::from_fn(move || {
        let expected = left.min(BATCH_ROWS);
        left -= expected;
        (expected > 0).then(|| {
            let batch = reader.as_mut().map_err(|error| error.clone())?.next();
            let batch = batch.transpose().map_err(corrupt)?;
            let batch =
                batch.filter(|batch| batch.num_rows() == expected).ok_or_else(too_few_rows)?;
            julian::convert(batch, &footer, &leaves).map_err(corrupt)
        })
    })
}
