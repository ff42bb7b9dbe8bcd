//! Decodes a row group a batch at a time, keeping nothing.

use std::ops::Range;

use futures::{FutureExt, StreamExt, stream};
use lakegate_sql::Result;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::column::{self, Blocks, batches, wrong_row_count};
use super::{RowGroup, bytes};
use crate::scan::BATCH_ROWS;
use crate::scan::adapter::Source;
use crate::scan::block::Block;
use crate::scan::file::{Piece, Rows};

pub(super) fn whole(group: RowGroup) -> Piece {
    let ranges = group.chunk_ranges(&group.file.leaves);
    let (bytes, first, rows) = (bytes::total(&ranges), group.first, group.rows());
    let fetch = async move {
        let fetched = group.file.fetch(ranges).await?;
        let columns = group.file.adapter.sources().map(|source| match source {
            Source::Constant(value) => {
                Box::new(std::iter::repeat(Ok(Block::Constant(value.clone())))) as Blocks
            }
            Source::Field(field, reader) => {
                column::blocks(&group, *field, reader, fetched.clone(), |it| Ok(Block::Plain(it)))
            }
        });
        let mut columns: Vec<_> = columns.collect();
        let batches = (0..rows).step_by(BATCH_ROWS).map(move |start| {
            let next =
                |blocks: &mut Blocks| blocks.next().unwrap_or_else(|| Err(wrong_row_count()));
            let columns = columns.iter_mut().map(next).collect::<Result<_>>()?;
            Ok(Rows { first: first + start as u64, len: BATCH_ROWS.min(rows - start), columns })
        });
        Ok(stream::iter(batches).boxed())
    };
    Piece { bytes, rows: Some(rows as u64), fetch: fetch.boxed() }
}

/// Reads stretches of `rows`, which the bytes in `ranges` hold.
pub(super) fn part(
    group: RowGroup,
    footer: ArrowReaderMetadata,
    rows: Vec<Range<usize>>,
    ranges: Vec<Range<u64>>,
) -> Piece {
    let (bytes, count) = (bytes::total(&ranges), rows.iter().map(|rows| rows.len() as u64).sum());
    let fetch = async move {
        let fetched = group.file.fetch(ranges).await?;
        let stretches = rows.into_iter().flat_map(move |rows| {
            let (file, mut first) = (group.file.clone(), group.first + rows.start as u64);
            batches(&group, &footer, &file.leaves, rows, fetched.clone()).map(move |batch| {
                let rows = file.adapter.adapt(&batch?, first)?;
                first += rows.len as u64;
                Ok(rows)
            })
        });
        Ok(stream::iter(stretches).boxed())
    };
    Piece { bytes, rows: Some(count), fetch: fetch.boxed() }
}
