//! The conversion of a value that is written to a column, by whichever statement.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::cast::each_element;
use super::typmod::check_length;
use super::{Lambda, cast, convert};
use crate::types::{Column, NO_TYPMOD, Type};
use crate::{Context, Result, Typed};

/// As a cast to the column's type, but a string that is too long is an error.
pub(crate) fn assign(mut value: Typed, column: &Column, context: &Arc<Context>) -> Result<Typed> {
    let Column { ty, typmod, .. } = column;
    if matches!(ty.innermost(), Type::Varchar | Type::Bpchar) {
        value = cast(value, ty, NO_TYPMOD, context)?;
        let check = |string| Ok(check_length(string, *typmod, context));
        value = if ty.element().is_some() { each_element(value, &check)? } else { check(value)? };
    }
    cast(value, ty, *typmod, context)
}

/// The same for values that were read as the column's type, without its modifier.
pub fn assign_all(values: ArrayRef, column: &Column, context: &Arc<Context>) -> Result<ArrayRef> {
    if column.typmod == NO_TYPMOD {
        return Ok(values);
    }
    let assigned = |value| convert(assign(value, column, context)?, &column.ty, context);
    Lambda::unary(&column.ty, assigned)?.apply(&[values])
}
