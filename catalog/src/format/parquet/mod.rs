//! The footer of a Parquet file.

mod mend;

use lakegate_cache::Object;
use lakegate_sql::{Error, Result};
pub use mend::Intervals;
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader,
    RowGroupMetaData,
};

use self::mend::Mended;
use super::corrupt;

/// The most that a dictionary page's header takes.
const DICTIONARY_HEADER_BYTES: i64 = 100;

/// How much of its end a file's footer takes, told from the last bytes.
pub fn footer_length(file: &Object, tail: &[u8]) -> Result<usize> {
    let end = tail.last_chunk().and_then(|end| FooterTail::try_new(end).ok());
    match end.map(|end| (end.is_encrypted_footer(), end.metadata_length() + FOOTER_SIZE)) {
        Some((true, _)) => Err(encrypted(file)),
        Some((_, length)) if length as u64 <= file.size => Ok(length),
        _ => Err(corrupt(file, "Parquet", &"it is truncated, or of another format")),
    }
}

/// Decodes the footer that `tail` ends with.
pub fn decode_footer(file: &Object, tail: &[u8], intervals: Intervals) -> Result<ParquetMetaData> {
    let damaged = |cause: &dyn std::fmt::Display| corrupt(file, "Parquet", cause);
    let length = footer_length(file, tail)?;
    let footer = tail.len().checked_sub(length).map(|start| &tail[start..tail.len() - FOOTER_SIZE]);
    let footer = footer.and_then(|footer| Mended::new(footer, intervals));
    let footer = footer.ok_or_else(|| damaged(&"its footer is invalid"))?;
    if footer.is_encrypted {
        return Err(encrypted(file));
    }
    let (mut head, mut groups) = (None, Vec::new());
    for part in footer.parts() {
        let part = ParquetMetaDataReader::decode_metadata(&part).map_err(|it| damaged(&it))?;
        head.get_or_insert_with(|| part.file_metadata().clone());
        groups.extend(part.into_builder().take_row_groups());
    }
    let head = head.ok_or_else(|| Error::internal("a footer has no part"))?;
    let head = counted(head, &groups);
    let head = head.ok_or_else(|| damaged(&"the row counts in its footer disagree"))?;
    if is_from_parquet_mr_before(&head, [1, 2, 9]) {
        let end = (file.size - length as u64).cast_signed();
        add_dictionary_headers(&mut groups, end).map_err(|it| damaged(&it))?;
    }
    Ok(ParquetMetaData::new(head, groups))
}

/// Whether Parquet's library for Java wrote it, in an earlier version. The first ones give none.
pub fn is_from_parquet_mr_before(file: &FileMetaData, version: [u32; 3]) -> bool {
    let Some(rest) = file.created_by().and_then(|by| by.strip_prefix("parquet-mr")) else {
        return false;
    };
    let numbers = rest.strip_prefix(" version ").map(|rest| rest.split(['.', '-', ' ']));
    let numbers = numbers.map(|each| each.map_while(|number| number.parse::<u32>().ok()));
    rest.is_empty() || numbers.is_some_and(|numbers| numbers.lt(version))
}

fn encrypted(file: &Object) -> Error {
    Error::unsupported(format!("the encrypted Parquet file \"{}\"", file.location))
}

/// `file` with the row count of its groups, which it must give, or else leave at zero.
fn counted(file: FileMetaData, groups: &[RowGroupMetaData]) -> Option<FileMetaData> {
    let rows = groups.iter().try_fold(0_i64, |rows, group| {
        rows.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0)
    })?;
    if file.num_rows() == rows {
        return Some(file);
    }
    (file.num_rows() == 0).then(|| {
        FileMetaData::new(
            file.version(),
            rows,
            file.created_by().map(str::to_owned),
            file.key_value_metadata().cloned(),
            file.schema_descr_ptr(),
            file.column_orders().cloned(),
        )
    })
}

/// Early writers left the header of a chunk's dictionary out of its size. Chunks adjoin, and the
/// last reaches to `end`.
fn add_dictionary_headers(
    groups: &mut [RowGroupMetaData],
    mut end: i64,
) -> Result<(), ParquetError> {
    let start = |chunk: &ColumnChunkMetaData| {
        chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
    };
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut).rev() {
        let room = end.saturating_sub(start(chunk));
        end = start(chunk);
        if (1..=DICTIONARY_HEADER_BYTES).contains(&room.saturating_sub(chunk.compressed_size())) {
            *chunk = chunk.clone().into_builder().set_total_compressed_size(room).build()?;
        }
    }
    Ok(())
}
