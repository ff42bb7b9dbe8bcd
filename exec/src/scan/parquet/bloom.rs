//! Skips row groups whose Bloom filters lack every value that a condition allows.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use lakegate_sql::Result;
use lakegate_sql::types::Type;
use parquet::basic::Type as PhysicalType;
use parquet::bloom_filter::Sbbf;

use super::{RowGroup, bounds, julian};
use crate::integers;
use crate::scan::adapter::Source;
use crate::scan::file::corrupt;
use crate::scan::matching::Conversion;

pub(super) async fn rules_out(group: &RowGroup) -> Result<bool> {
    let (file, scan) = (&group.file, &group.file.scan);
    if group.metadata().columns().iter().all(|chunk| chunk.bloom_filter_offset().is_none()) {
        return Ok(false);
    }
    let guarantees: Vec<_> =
        scan.pruning.conditions.iter().flat_map(LiteralGuarantee::analyze).collect();
    for guarantee in guarantees.iter().filter(|each| each.guarantee == Guarantee::In) {
        let wanted = scan.wanted.iter().find(|wanted| wanted.column.name == guarantee.column.name);
        let source = wanted.and_then(|wanted| file.adapter.source(wanted.index?));
        let Some(Source::Field(field, reader)) = source else { continue };
        let Some(leaf) = bounds::leaf(&file.footer, *field) else { continue };
        let chunk = group.metadata().column(leaf);
        let stored = file.footer.schema().field(*field).data_type();
        let is_coerced = matches!(reader.conversion, Conversion::Coerced(_));
        if is_coerced || (stored.is_temporal() && julian::applies(&file.footer, leaf)) {
            continue;
        }
        let encode = |value| plain(value, stored, chunk.column_type());
        let values: Option<Vec<_>> = guarantee.literals.iter().map(encode).collect();
        let (Some(values), Some(start), false) =
            (values, chunk.bloom_filter_offset(), *reader.ty() == Type::Bpchar)
        else {
            continue;
        };
        let start = start.unsigned_abs();
        let end = match chunk.bloom_filter_length() {
            Some(length) => start + u64::from(length.unsigned_abs()),
            None => next_structure(group, start),
        };
        let range = std::iter::once(start..end).collect();
        let fetched = file.fetch(range).await?;
        if let Some(filter) = Sbbf::read_from_column_chunk(chunk, &fetched).map_err(corrupt)?
            && !values.iter().any(|value| filter.check(value))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Older writers do not say how long a filter is, but it ends before whatever follows it.
fn next_structure(group: &RowGroup, start: u64) -> u64 {
    let chunks = group.file.footer.metadata().row_groups().iter().flat_map(|each| each.columns());
    let offsets =
        chunks.flat_map(|each| [each.bloom_filter_offset(), Some(each.data_page_offset())]);
    let later = offsets.flatten().map(i64::unsigned_abs).filter(|&offset| offset > start);
    later.min().unwrap_or(group.file.scan.file.object.size)
}

/// The bytes that the writer hashed for this value.
fn plain(value: &ScalarValue, stored: &DataType, physical: PhysicalType) -> Option<Vec<u8>> {
    let ty = value.data_type();
    if ty != *stored && !(ty.is_signed_integer() && stored.is_signed_integer()) {
        return None;
    }
    match (value, physical) {
        // Writers differ on the number that stands for -infinity.
        (ScalarValue::Date32(Some(i32::MIN)), _)
        | (ScalarValue::TimestampMicrosecond(Some(i64::MIN), _), _) => None,
        (ScalarValue::Utf8View(Some(text)), _) => Some(text.as_bytes().to_vec()),
        (ScalarValue::BinaryView(bytes) | ScalarValue::FixedSizeBinary(_, bytes), _) => {
            bytes.clone()
        }
        (_, PhysicalType::INT64) => Some(integers::of_scalar(value)?.to_le_bytes().to_vec()),
        (_, PhysicalType::INT32) => {
            Some(i32::try_from(integers::of_scalar(value)?).ok()?.to_le_bytes().to_vec())
        }
        _ => None,
    }
}
