//! Decodes fetched column chunks.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use lakegate_sql::{Error, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::basic::{ConvertedType, Type as PhysicalType};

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
    let (group, reader, rows) = (group.clone(), reader.clone(), group.rows());
    let leaves = leaves(&group.file.footer, field, &reader);
    // Decoders hold decompressed pages, so they are made only when a block is asked for.
    let (mut flat, mut general) = (None, None);
    Box::new((0..rows).step_by(BATCH_ROWS).map(move |start| {
        if start == 0 {
            flat = open_flat(&group, field, &leaves, &reader, fetched.clone());
        }
        let len = BATCH_ROWS.min(rows - start);
        if let Some(block) = flat.as_mut().and_then(|it| it.next(len, reader.admits_null())) {
            return Ok(block);
        }
        flat = None;
        let general = match &mut general {
            Some(general) => general,
            None => {
                // Only a reading of the whole chunk notices that it has too many rows.
                let mut all =
                    batches(&group, &group.file.footer, &leaves, 0..rows, fetched.clone());
                all.by_ref().take(start / BATCH_ROWS).try_for_each(|batch| batch.map(drop))?;
                general.insert(all)
            }
        };
        hold(reader.read(general.next().ok_or_else(wrong_row_count)??.column(0))?)
    }))
}

fn open_flat(
    group: &RowGroup,
    field: usize,
    leaves: &[usize],
    reader: &FieldReader,
    fetched: Fetched,
) -> Option<FlatColumn> {
    let (footer, &[leaf]) = (&group.file.footer, leaves) else { return None };
    let ty = footer.schema().field(field).data_type();
    if reader.conversion.changes_values() || (ty.is_temporal() && julian::applies(footer, leaf)) {
        return None;
    }
    let (storage, chunk) = (reader.ty().storage(), group.metadata().column(leaf));
    let convert = |values: ArrayRef| reader.read(&values).ok();
    FlatColumn::open(fetched, chunk, group.rows(), [ty, &storage], convert)
}

pub(super) fn wrong_row_count() -> Error {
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
    // The decoder checks the UTF-8 of plain strings only, and would make a string of any JSON.
    let is_unchecked = leaves.iter().any(|&leaf| {
        let column = footer.parquet_schema().column(leaf);
        column.physical_type() == PhysicalType::BYTE_ARRAY
            && !matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::DECIMAL)
    });
    let (footer, leaves) = (footer.clone(), leaves.to_vec());
    std::iter::from_fn(move || {
        let expected = left.min(BATCH_ROWS);
        left -= expected;
        (expected > 0).then(|| {
            let batch = reader.as_mut().map_err(|error| error.clone())?.next();
            let batch = batch.transpose().map_err(corrupt)?;
            let batch =
                batch.filter(|batch| batch.num_rows() == expected).ok_or_else(wrong_row_count)?;
            if is_unchecked {
                let check = |column: &ArrayRef| column.to_data().validate_full();
                batch.columns().iter().try_for_each(check).map_err(corrupt)?;
            }
            julian::convert(batch, &footer, &leaves).map_err(corrupt)
        })
    })
}
