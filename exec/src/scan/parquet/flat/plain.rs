//! Parquet's plain encoding of integers, decimals and strings.

use arrow::datatypes::{DataType, TimeUnit};
use bytes::{Buf, Bytes};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::ColumnDescriptor;

/// How a file stores an integer.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Int32,
    Int64,
    /// In two's complement, in so many bytes.
    BigEndian(usize),
}

impl Layout {
    /// The layout of a column that Arrow would read as `from`, if the same integers mean the same
    /// as `to`.
    pub(super) fn of(column: &ColumnDescriptor, [from, to]: [&DataType; 2]) -> Option<Self> {
        use DataType::{Date32, Decimal128, Int32, Int64, Timestamp};
        use TimeUnit::Microsecond;
        let are_timestamps =
            matches!((from, to), (Timestamp(Microsecond, _), Timestamp(Microsecond, _)));
        match (column.physical_type(), from) {
            _ if from != to && !are_timestamps => None,
            (PhysicalType::INT32, Int32 | Date32 | Decimal128(..)) => Some(Self::Int32),
            (PhysicalType::INT64, Int64 | Timestamp(Microsecond, _) | Decimal128(..)) => {
                Some(Self::Int64)
            }
            (PhysicalType::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) => match column.type_length() {
                length @ 1..=16 => Some(Self::BigEndian(length as usize)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Moves `count` integers from `bytes` to `out`, if it has them and they fit.
    pub(super) fn read(self, bytes: &mut Bytes, count: usize, out: &mut Vec<i64>) -> Option<()> {
        let width = match self {
            Self::Int32 => 4,
            Self::Int64 => 8,
            Self::BigEndian(width) => width,
        };
        let stored = bytes.get(..count * width)?;
        match self {
            Self::Int32 => {
                let each = stored.as_chunks().0.iter();
                out.extend(each.map(|value| i64::from(i32::from_le_bytes(*value))));
            }
            Self::Int64 => out.extend(stored.as_chunks().0.iter().map(|x| i64::from_le_bytes(*x))),
            Self::BigEndian(..=8) => {
                out.extend((0..count).map(|n| leading(&bytes[n * width..], width)))
            }
            Self::BigEndian(_) => {
                for value in stored.chunks_exact(width) {
                    let (high, low) = value.split_last_chunk()?;
                    let low = i64::from_be_bytes(*low);
                    out.push(high.iter().all(|&byte| byte == (low >> 63) as u8).then_some(low)?);
                }
            }
        }
        bytes.advance(count * width);
        Some(())
    }
}

/// The signed big-endian integer in the first `width` bytes, of which there are at most eight.
#[inline]
fn leading(bytes: &[u8], width: usize) -> i64 {
    let byte = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let word = bytes.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(byte));
    i64::from_be_bytes(word) >> (8 * (8 - width))
}

/// `count` strings, each after its length.
pub(super) fn strings(mut bytes: &[u8], count: usize) -> Option<Vec<&str>> {
    let next = |_| {
        let (length, rest) = bytes.split_first_chunk()?;
        let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        bytes = rest;
        str::from_utf8(text).ok()
    };
    (0..count).map(next).collect()
}
