//! Vectorised functions of one date or timestamp, and the preimages that let filters on them prune.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::ArrowPrimitiveType;
use datafusion::common::ScalarValue;

use super::Zone;
use super::calendar::DAY;
use super::codec::timestamp_scalar;
use crate::registry::Kernel;
use crate::types::Type;
use crate::{Result, Typed};

/// What is known of a function's order.
pub(crate) enum Order {
    Unknown,
    /// It never falls.
    Rising,
    /// It is a function of instants that can fall only where this zone changes its offset.
    RisingIn(Zone),
}

/// A result as an integer. A function whose order is known must give only whole or infinite ones.
pub(crate) trait Whole {
    fn whole(self) -> Option<i128>;
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Whole for $integer {
            fn whole(self) -> Option<i128> {
                Some(self.into())
            }
        }
    )+};
}

integers!(i32, i64, i128);

impl Whole for f64 {
    fn whole(self) -> Option<i128> {
        (self.fract() == 0.0).then_some(self as i128)
    }
}

/// Applies `function` to each value. `name` must tell it from all other functions.
pub(crate) fn apply<I, O>(
    name: impl Into<String>,
    value: Typed,
    returns: Type,
    order: Order,
    function: impl Fn(I::Native) -> Result<O::Native> + Clone + Send + Sync + 'static,
) -> Typed
where
    I: ArrowPrimitiveType<Native: TryFrom<i64>>,
    O: ArrowPrimitiveType<Native: Whole>,
{
    let (storage, each) = (returns.storage(), function.clone());
    let kernel = Kernel::new(name, returns, move |arrays, _| {
        let results = arrays[0].as_primitive::<I>().try_unary::<_, O, _>(&each)?;
        Ok(Arc::new(results.with_data_type(storage.clone())) as ArrayRef)
    });
    let widened = move |input: i64| function(input.try_into().ok()?).ok()?.whole();
    with_preimage(kernel, &value.ty, order, Box::new(widened)).call([value])
}

/// A function on plain numbers, with `None` for an input that is out of range.
type Widened = dyn Fn(i64) -> Option<i128> + Send + Sync;

fn with_preimage(kernel: Kernel, input: &Type, order: Order, function: Box<Widened>) -> Kernel {
    let zone = match order {
        Order::Unknown => return kernel,
        Order::Rising => Zone::UTC,
        Order::RisingIn(zone) => zone,
    };
    let input = input.clone();
    kernel.with_preimage(move |result| {
        let result: i128 = match *result {
            ScalarValue::Date32(days) => days?.into(),
            ScalarValue::TimestampMicrosecond(micros, _) => micros?.into(),
            ScalarValue::Decimal128(digits, ..) => digits?,
            ScalarValue::Float64(number) => number?.whole()?,
            _ => return None,
        };
        let bound = |result| first_input_reaching(result, &input, &zone, &function);
        Some((bound(result)?, bound(result.checked_add(1)?)?))
    })
}

/// The input that parts those with a smaller result from all others, if one does.
fn first_input_reaching(
    result: i128,
    input: &Type,
    zone: &Zone,
    function: &Widened,
) -> Option<ScalarValue> {
    let (low, high) = match input {
        Type::Date => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    };
    let reaches = |input: i64| function(input).map_or(input > 0, |value| value >= result);
    if reaches(low) || !reaches(high) {
        return None;
    }
    let first = bisect(low, high, reaches);
    function(first - 1).and(function(first))?;
    // Clocks that are set back near the bound may cross it twice.
    let (before, after) = (first.checked_sub(2 * DAY)?, first.checked_add(2 * DAY)?);
    if zone.offset_at(before) != zone.offset_at(after) {
        let change =
            bisect(before, after, |instant| zone.offset_at(instant) != zone.offset_at(before));
        if function(change - 1)? > function(change)? {
            return None;
        }
    }
    Some(match input {
        Type::Date => ScalarValue::Date32(Some(first.try_into().ok()?)),
        _ => timestamp_scalar(first, input),
    })
}

/// The first number that passes a test which `low` fails and `high` passes.
fn bisect(mut low: i64, mut high: i64, test: impl Fn(i64) -> bool) -> i64 {
    while low.abs_diff(high) > 1 {
        let middle = low.midpoint(high);
        if test(middle) { high = middle } else { low = middle }
    }
    high
}
