//! Numbers of one scale that may also be infinite, such as the years of dates.
//!
//! Only the free form holds an infinity, so that is their type. But they are first computed as
//! *units*: a Decimal128 in which two values beyond any precision stand for the infinities.
//! Comparisons, casts and arithmetic go back to the units, which are quicker and can prune files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use arrow::datatypes::Decimal128Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::units::POWERS_OF_TEN;
use super::{Numeric, digits_of, packed};
use crate::registry::Kernel;
use crate::types::Type;
use crate::{Error, Typed};

/// The units of `Infinity`. Those of `-Infinity` are their negation.
pub(crate) const INFINITY: i128 = i128::MAX;

const NAME: &str = "unbounded";
/// How many packed values are remembered. Years and their like repeat.
const REMEMBERED: usize = 64;

/// The number that units stand for.
#[inline]
pub(crate) fn read(units: i128, scale: u16) -> Numeric {
    if units.unsigned_abs() == INFINITY.unsigned_abs() {
        Numeric::infinite(units)
    } else {
        Numeric::new(units, scale)
    }
}

/// The `numeric` of an expression that gives units.
pub(crate) fn of_units(units: Typed) -> Typed {
    let scale = digits_of(&units.ty).map_or(0, |digits| digits.scale.into());
    let kernel = Kernel::new(NAME, Type::NUMERIC, move |arrays, rows| {
        let mut recent = vec![(None, Vec::new()); REMEMBERED];
        let mut results = BinaryViewBuilder::with_capacity(rows);
        for units in arrays[0].as_primitive::<Decimal128Type>() {
            let Some(units) = units else {
                results.append_null();
                continue;
            };
            let (known, bytes) = &mut recent[units as usize % REMEMBERED];
            if known.replace(units) != Some(units) {
                bytes.clear();
                packed::pack(&read(units, scale), bytes);
            }
            results.append_value(bytes);
        }
        Ok(Arc::new(results.finish()) as ArrayRef)
    });
    kernel.call([units])
}

/// Units as an ordinary fixed-point number. That fails for an infinity.
pub(crate) fn finite(units: Typed) -> Typed {
    let check = |arrays: &[ArrayRef], _| {
        let units = arrays[0].as_primitive::<Decimal128Type>();
        let is_infinite = |units: i128| units.unsigned_abs() == INFINITY.unsigned_abs();
        // The slot of a NULL may hold anything, so it is looked at only after a find.
        if units.values().iter().any(|it| is_infinite(*it))
            && units.iter().flatten().any(is_infinite)
        {
            return Err(Error::unsupported("extracting from an infinity that a lake's file holds")
                .with_hint("Use date_part(), or test the value with isfinite()."));
        }
        Ok(Arc::clone(&arrays[0]))
    };
    let same = |value: &ScalarValue| match *value {
        ScalarValue::Decimal128(Some(units), precision, scale) => {
            Some((value.clone(), ScalarValue::Decimal128(Some(units + 1), precision, scale)))
        }
        _ => None,
    };
    Kernel::new("finite", units.ty.clone(), check).with_preimage(same).call([units])
}

/// The inverse of [`of_units`]. Only [`super::numerics`] and comparisons read the result rightly.
pub(crate) fn units_of(value: &Expr) -> Option<Typed> {
    Kernel::arguments_in(value, NAME)?.pop()
}

/// The units behind a value, and the range of them that has a comparison key. It may be empty.
pub(super) fn units_with_key(
    value: &Expr,
    key: &ScalarValue,
) -> Option<(Expr, Range<ScalarValue>)> {
    let (units, ScalarValue::BinaryView(Some(key))) = (units_of(value)?, key) else { return None };
    let digits = digits_of(&units.ty)?;
    let wanted = packed::of_key(key).finite()?.clone().times_ten_to(digits.scale.into());
    let limit = POWERS_OF_TEN[usize::from(digits.precision)] - 1;
    let floor = wanted.floor().units.small().filter(|floor| (-limit..limit).contains(floor))?;
    let bound =
        |units| ScalarValue::Decimal128(Some(units), digits.precision, digits.scale.cast_signed());
    Some((units.expr, bound(floor + i128::from(!wanted.is_integer()))..bound(floor + 1)))
}
