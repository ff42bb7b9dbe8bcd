//! Finds, by page indexes, the few rows of a row group that are worth fetching.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow::array::{Array, AsArray, UInt32Array};
use itertools::Itertools;
use lakegate_catalog::prune::ColumnBounds;
use lakegate_sql::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowSelection};
use parquet::basic::Encoding;

use super::{RowGroup, bounds, streamed};
use crate::scan::adapter::Source;
use crate::scan::file::Piece;

/// Beyond this share of the rows, the whole row group is read, and can be cached.
const WORTHWHILE_SHARE: f64 = 0.25;

/// The pieces to read, if the indexes rule out most of the row group.
pub(super) async fn pieces(group: &RowGroup) -> Result<Option<Vec<Piece>>> {
    let (file, scan) = (&group.file, &group.file.scan);
    let leaves = &file.leaves;
    let has_offsets = |&leaf: &usize| group.metadata().column(leaf).offset_index_offset().is_some();
    let has_reason = scan.enough_rows.is_some() || !scan.pruning.filter.columns().is_empty();
    if !has_reason || !leaves.iter().all(has_offsets) {
        return Ok(None);
    }
    let footers = &scan.access.caches.footers;
    let footer =
        footers.with_page_indexes(&file.footer, &scan.file.object, &scan.access.stores).await?;
    let rows = match scan.enough_rows {
        Some(enough) => {
            std::iter::once(0..group.rows().min((enough - group.first) as usize)).collect()
        }
        None => matching_rows(group, &footer)?,
    };
    let Some(rows) = from_starts_of_delta_pages(group, &footer, rows) else { return Ok(None) };
    let kept: usize = rows.iter().map(Range::len).sum();
    if kept as f64 > WORTHWHILE_SHARE * group.rows() as f64 {
        return Ok(None);
    }
    let Some(ranges) = page_ranges(group, &footer, leaves, &rows) else { return Ok(None) };
    scan.skipped.indexed_rows.add(kept, group.rows());
    let piece = (kept > 0).then(|| streamed::part(group.clone(), footer, rows, ranges));
    Ok(Some(piece.into_iter().collect()))
}

/// Cuts the row group wherever a page of a tested column starts, and judges each stretch.
fn matching_rows(group: &RowGroup, footer: &ArrowReaderMetadata) -> Result<Vec<Range<usize>>> {
    let (adapter, filter) = (&group.file.adapter, &group.file.scan.pruning.filter);
    let indexes = filter.columns().iter().filter_map(|&column| match adapter.source(column)? {
        Source::Field(field, _) => Some((*field, bounds::of_pages(footer, group.index, *field)?)),
        Source::Constant(_) => None,
    });
    let indexes = indexes.collect_vec();
    let cuts = indexes.iter().flat_map(|(_, (_, starts))| starts.iter().copied());
    let cuts = cuts.filter(|&cut| cut < group.rows()).chain([0, group.rows()]).sorted().dedup();
    let stretches = cuts.tuple_windows().map(|(start, end)| start..end).collect_vec();
    let of_field = |field| {
        let (_, (bounds, starts)) = indexes.iter().find(|(other, _)| *other == field)?;
        let page = |rows: &Range<usize>| {
            starts.partition_point(|&start| start <= rows.start).checked_sub(1)
        };
        of_stretches(
            bounds,
            stretches.iter().map(|rows| page(rows).map(|page| page as u32)).collect(),
        )
    };
    let may_match = adapter.may_match(filter, stretches.len(), &|field, members| {
        of_field(field).filter(|_| members.is_empty())
    })?;
    Ok(may_match
        .set_slices()
        .map(|(from, to)| stretches[from].start..stretches[to - 1].end)
        .collect())
}

/// A page's bounds hold for any stretch of it, though its NULLs may lie elsewhere.
fn of_stretches(bounds: &ColumnBounds, pages: UInt32Array) -> Option<ColumnBounds> {
    let take = |values: &dyn Array| arrow::compute::take(values, &pages, None).ok();
    let has_null = take(&bounds.has_null)?;
    Some(ColumnBounds {
        lower: take(&bounds.lower)?,
        upper: take(&bounds.upper)?,
        has_null: has_null.as_boolean().iter().map(|has| has.filter(|has| !has)).collect(),
        has_nan: take(&bounds.has_nan)?.as_boolean().clone(),
        all_null: take(&bounds.all_null)?.as_boolean().clone(),
        counts: None,
    })
}

/// Widens stretches so that none starts within a page of deltas. Arrow's decoder reads every such
/// page, but cannot skip in those with long miniblocks, as Databricks writes them, or long strides.
fn from_starts_of_delta_pages(
    group: &RowGroup,
    footer: &ArrowReaderMetadata,
    rows: Vec<Range<usize>>,
) -> Option<Vec<Range<usize>>> {
    let indexes = footer.metadata().offset_index()?.get(group.index)?;
    let has_deltas = |&&leaf: &&usize| {
        group.metadata().column(leaf).encodings().contains(&Encoding::DELTA_BINARY_PACKED)
    };
    let mut shared: Option<BTreeSet<usize>> = None;
    for &leaf in group.file.leaves.iter().filter(has_deltas) {
        let pages = indexes.get(leaf)?.page_locations().iter();
        let starts = pages.filter_map(|page| usize::try_from(page.first_row_index).ok());
        let is_shared = |start: &usize| shared.as_ref().is_none_or(|all| all.contains(start));
        shared = Some(starts.filter(is_shared).collect());
    }
    let Some(starts) = shared else { return Some(rows) };
    let start = |row| starts.range(..=row).next_back().copied().unwrap_or(0);
    let widened = rows.into_iter().map(|rows| start(rows.start)..rows.end);
    let merge = |a: Range<usize>, b: Range<usize>| {
        if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) }
    };
    Some(widened.coalesce(merge).collect())
}

/// Where the pages that hold `rows` lie, with the dictionaries that they need.
fn page_ranges(
    group: &RowGroup,
    footer: &ArrowReaderMetadata,
    leaves: &[usize],
    rows: &[Range<usize>],
) -> Option<Vec<Range<u64>>> {
    let selection = RowSelection::from_consecutive_ranges(rows.iter().cloned(), group.rows());
    let indexes = footer.metadata().offset_index()?.get(group.index)?;
    let mut ranges = Vec::new();
    for &leaf in leaves {
        let pages = indexes.get(leaf)?.page_locations();
        ranges.push(group.chunk_range(leaf).start..pages.first()?.offset.unsigned_abs());
        ranges.extend(selection.scan_ranges(pages));
    }
    Some(ranges)
}
