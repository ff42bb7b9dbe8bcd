//! Holds a `numeric` of no declared scale in fixed point, as files must, without losing a digit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type};

use super::{Numeric, NumericBuilder, numerics};
use crate::Result;
use crate::types::Digits;
use crate::values::nested::map_elements;

/// Numbers, or arrays of them, with these digits. One that has more is an error.
pub fn to_fixed_point(values: &ArrayRef, digits: Digits) -> Result<ArrayRef> {
    let (scale, limit) = (u16::from(digits.scale), 10_u128.pow(digits.precision.into()));
    let units = |value: Numeric| {
        let fits =
            |units: &i128| units.unsigned_abs() < limit && Numeric::new(*units, scale) == value;
        value.to_units(scale).filter(fits).ok_or_else(|| {
            let whole = digits.precision - digits.scale;
            error!(NumericValueOutOfRange, "numeric value cannot be stored without losing digits")
                .with_detail(format!(
                    "The column holds finite numbers of {whole} digits before the point and {scale} after it."
                ))
                .with_hint("Round the value, or declare the column as numeric(precision, scale).")
        })
    };
    map_elements(values, depth(values.data_type()), &|numbers| {
        let read = numerics(numbers);
        let each = (0..numbers.len()).map(|row| numbers.is_valid(row).then(|| units(read(row))));
        let fixed: Decimal128Array = each.map(Option::transpose).collect::<Result<_>>()?;
        Ok(Arc::new(fixed.with_precision_and_scale(digits.precision, digits.scale.cast_signed())?))
    })
}

/// The reverse, if `values` are in fixed point. Trailing zeros are left only up to `least_scale`.
pub fn from_fixed_point(values: &ArrayRef, least_scale: u8) -> Option<Result<ArrayRef>> {
    let mut element = values.data_type();
    while let DataType::List(item) = element {
        element = item.data_type();
    }
    let DataType::Decimal128(_, stored) = *element else { return None };
    let stored = u16::try_from(stored).ok()?;
    let trimmed = |mut units: i128| {
        let mut scale = stored;
        for step in [16, 8, 4, 2, 1] {
            let power = 10_i128.pow(step.into());
            while scale >= u16::from(least_scale) + step && units % power == 0 {
                (units, scale) = (units / power, scale - step);
            }
        }
        Numeric::new(units, scale)
    };
    Some(map_elements(values, depth(values.data_type()), &|numbers| {
        let mut free = NumericBuilder::with_capacity(numbers.len());
        for units in numbers.as_primitive::<Decimal128Type>() {
            free.push(units.map(trimmed).as_ref());
        }
        Ok(free.finish())
    }))
}

fn depth(ty: &DataType) -> usize {
    if let DataType::List(item) = ty { 1 + depth(item.data_type()) } else { 0 }
}
