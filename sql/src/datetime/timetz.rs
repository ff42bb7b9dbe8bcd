//! `time with time zone`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};

use super::Zone;
use super::calendar::{DAY, SECOND};
use crate::registry::native::{Native, sixteens};
use crate::types::Type;

/// A time of day and its offset. Also the marker of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timetz {
    /// Local microseconds since midnight.
    pub time: i64,
    /// Seconds east of UTC.
    pub offset: i32,
}

/// Keeps both stored numbers positive, so that bytes compare as numbers do.
const BIAS: i64 = 1 << 48;

impl Timetz {
    /// What a zone's clocks show at an instant.
    pub(crate) fn at(instant: i64, zone: &Zone) -> Self {
        Self { time: zone.local(instant).rem_euclid(DAY), offset: zone.offset_at(instant) }
    }

    /// The same moment under another offset.
    pub(crate) fn with_offset(self, offset: i32) -> Self {
        Self { time: (self.utc() + i64::from(offset) * SECOND).rem_euclid(DAY), offset }
    }

    /// Microseconds since midnight in UTC, not wrapped into one day.
    pub(crate) fn utc(self) -> i64 {
        self.time - i64::from(self.offset) * SECOND
    }

    /// Values are ordered by their time in UTC, then from east to west.
    pub(super) fn to_storage(self) -> [u8; 16] {
        let (moment, west) = (BIAS + self.utc(), BIAS - i64::from(self.offset));
        (i128::from(moment) << 64 | i128::from(west)).to_be_bytes()
    }

    fn from_storage(bytes: &[u8]) -> Self {
        let both = i128::from_be_bytes(bytes.try_into().unwrap_or_default());
        let (moment, offset) = ((both >> 64) as i64 - BIAS, (BIAS - both as i64) as i32);
        Self { time: moment + i64::from(offset) * SECOND, offset }
    }
}

impl Native for Timetz {
    type Array = FixedSizeBinaryArray;
    type In<'a> = Self;
    type Out<'a> = Self;

    fn ty() -> Type {
        Type::Timetz
    }

    fn downcast(array: &dyn Array) -> &Self::Array {
        array.as_fixed_size_binary()
    }

    fn read(array: &Self::Array, row: usize) -> Option<Self> {
        array.is_valid(row).then(|| Self::from_storage(array.value(row)))
    }

    fn collect(values: Vec<Option<Self>>) -> ArrayRef {
        Arc::new(sixteens(values.into_iter().map(|value| value.map(Self::to_storage)).collect()))
    }
}
