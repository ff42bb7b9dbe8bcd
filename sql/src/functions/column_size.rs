//! `pg_column_size`: the bytes that a value takes in PostgreSQL's memory, uncompressed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use itertools::Itertools;

use crate::number::{Numeric, numerics};
use crate::registry::{Body, Kernel, Param, Registry};
use crate::types::Type;
use crate::values::json::{elements, kind, members, unquote};
use crate::values::nested;
use crate::{Error, Result};

/// The length that leads every value of varying size.
const LENGTH_WORD: usize = 4;
const ARRAY_HEADER: usize = 16;
const ROW_HEADER: usize = 23;
/// Within a row, a value with at most so many bytes has a length of one byte, and no padding.
const LONGEST_SHORT: usize = 126;
/// The data of arrays and rows starts at a multiple of this.
const WIDEST_ALIGNMENT: usize = 8;

pub(super) fn register(registry: &mut Registry) {
    let body = Body::scalar(|call| {
        let ty = call.args[0].ty.clone();
        let kernel = Kernel::new("pg_column_size", Type::Int4, move |arrays, _| {
            let sizes = sizes(&arrays[0], &ty)?.into_iter().map(|size| size?.try_into().ok());
            Ok(Arc::new(sizes.collect::<Int32Array>()) as ArrayRef)
        });
        Ok(kernel.call(call.args))
    });
    registry.add("pg_column_size", [Param::Any], Type::Int4, body);
}

fn sizes(values: &dyn Array, ty: &Type) -> Result<Vec<Option<usize>>> {
    let each = |size: &dyn Fn(usize) -> Result<usize>| {
        (0..values.len()).map(|row| values.is_valid(row).then(|| size(row)).transpose()).collect()
    };
    match ty {
        Type::Array(_) | Type::Int2Vector | Type::OidVector => {
            let (depth, element) = (nested::depth(ty), nested::scalar_of(ty));
            let lists = nested::flatten(values, depth)?;
            let (items, alignment) = (sizes(lists.values(), element)?, element.alignment());
            each(&|row| {
                let items = &items[nested::range(&lists, row)];
                let bounds = 8 * nested::dimensions(values.as_list(), row, depth).len();
                let data = items.iter().flatten().map(|size| size.next_multiple_of(alignment));
                Ok(with_null_bitmap(ARRAY_HEADER + bounds, items) + data.sum::<usize>())
            })
        }
        Type::Record(fields) => {
            let columns = fields
                .iter()
                .enumerate()
                .map(|(index, (_, ty))| sizes(&nested::field(values.as_struct(), index)?, ty));
            let columns: Vec<_> = columns.try_collect()?;
            each(&|row| {
                let items = columns.iter().map(|column| column[row]).collect_vec();
                let present = items.iter().zip(fields.iter());
                let present = present.filter_map(|(size, (_, ty))| Some(((*size)?, ty)));
                Ok(present.fold(with_null_bitmap(ROW_HEADER, &items), with_field))
            })
        }
        Type::Numeric(_) => {
            let read = numerics(values);
            each(&|row| Ok(numeric_size(&read(row))))
        }
        Type::Text | Type::Varchar | Type::Bpchar | Type::Json | Type::Unknown => {
            each(&|row| Ok(LENGTH_WORD + values.as_string_view().value(row).len()))
        }
        Type::Bytea => each(&|row| Ok(LENGTH_WORD + values.as_binary_view().value(row).len())),
        Type::Jsonb => each(&|row| match values.as_string_view().value(row) {
            json if json.starts_with(['[', '{']) => with_json(LENGTH_WORD, json),
            // A scalar is stored as an array of one element.
            scalar => with_json(LENGTH_WORD + 8, scalar),
        }),
        _ => match usize::try_from(ty.definition().length) {
            Ok(length) => each(&|_| Ok(length)),
            Err(_) => Err(Error::unsupported(format_args!("pg_column_size of type {ty}"))),
        },
    }
}

/// Where the data starts. Only a value that holds a NULL has the bitmap.
fn with_null_bitmap(header: usize, items: &[Option<usize>]) -> usize {
    let bitmap = if items.contains(&None) { items.len().div_ceil(8) } else { 0 };
    (header + bitmap).next_multiple_of(WIDEST_ALIGNMENT)
}

/// Where a row's field ends, if the one before it ended at `start`.
fn with_field(start: usize, (size, ty): (usize, &Type)) -> usize {
    let varies =
        matches!(ty, Type::Array(_)) || (ty.element().is_none() && ty.definition().length < 0);
    if varies && size - LENGTH_WORD <= LONGEST_SHORT {
        start + 1 + size - LENGTH_WORD
    } else {
        start.next_multiple_of(ty.alignment()) + size
    }
}

/// Two bytes for each four digits, after a header that is longer for extreme values.
fn numeric_size(value: &Numeric) -> usize {
    let Some(value) = value.finite() else { return LENGTH_WORD + 2 };
    let (first, last) = value.spell(|spelling| spelling.group_weights());
    let header = if value.scale < 64 && (-64..64).contains(&first) { 2 } else { 4 };
    LENGTH_WORD + header + 2 * (first - last + 1) as usize
}

/// Where a part of a `jsonb` ends. A container has a word for itself and one for each of its parts.
fn with_json(start: usize, json: &str) -> Result<usize> {
    let aligned = start.next_multiple_of(4);
    let parts = match kind(json) {
        "array" => elements(json).collect_vec(),
        "object" => {
            let (keys, values): (Vec<_>, Vec<_>) = members(json).unzip();
            [keys, values].concat()
        }
        "string" => return Ok(start + unquote(json)?.len()),
        "number" => return Ok(aligned + numeric_size(&json.parse()?)),
        _ => return Ok(start),
    };
    parts.iter().try_fold(aligned + 4 * (1 + parts.len()), |end, part| with_json(end, part))
}
