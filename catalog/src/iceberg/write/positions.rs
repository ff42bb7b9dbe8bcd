//! Tells whether two writers have deleted the same row.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use lakegate_cache::Stores;
use lakegate_sql::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::files::ContentFile;
use crate::format::avro::malformed;
use crate::iceberg::manifest::Format;
use crate::store_error;

/// Beyond so many deleted rows, to compare them would hold up the table's other commits.
const MOST_POSITIONS: u64 = 1 << 20;
const MOST_BYTES: u64 = 64 << 20;

/// Whether position delete files of `ours` and of `theirs` are known to name no row in common.
pub(super) async fn are_apart(
    stores: &Stores,
    ours: &[&ContentFile],
    theirs: &[&ContentFile],
) -> Result<bool> {
    let all = || ours.iter().chain(theirs);
    if all().any(|file| file.format != Format::Parquet)
        || all().map(|file| file.rows).sum::<u64>() > MOST_POSITIONS
        || all().map(|file| file.size).sum::<u64>() > MOST_BYTES
    {
        return Ok(false);
    }
    let (mut deleted, mut overlaps) = (HashSet::new(), false);
    for file in ours {
        each_row(stores, file, |row| _ = deleted.insert(row)).await?;
    }
    for file in theirs {
        each_row(stores, file, |row| overlaps |= deleted.contains(&row)).await?;
    }
    Ok(!overlaps)
}

/// Visits a hash of each row's path and position. Two that collide only make a needless conflict.
async fn each_row(stores: &Stores, file: &ContentFile, mut visit: impl FnMut(u64)) -> Result<()> {
    let content = stores.read(&file.path).await.map_err(store_error)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(content, options)
        .map_err(malformed)?;
    let wanted = ProjectionMask::columns(reader.parquet_schema(), ["file_path", "pos"]);
    for batch in reader.with_projection(wanted).build().map_err(malformed)? {
        let batch = batch.map_err(malformed)?;
        let paths = batch.column_by_name("file_path").and_then(|it| it.as_string_opt::<i32>());
        let rows = batch.column_by_name("pos").and_then(|it| it.as_primitive_opt::<Int64Type>());
        let (paths, rows) = (paths.zip(rows))
            .ok_or_else(|| malformed(format!("\"{}\" holds no positions", file.path)))?;
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        paths.iter().zip(rows).for_each(|row| visit(hasher.hash_one(row)));
    }
    Ok(())
}
