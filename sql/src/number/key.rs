//! Comparison keys, under which `-0` equals `0` and `1.0` equals `1.00`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::cast::map;
use super::float::Float;
use super::{Numeric, packed, unbounded};
use crate::registry::Kernel;
use crate::types::Type;
use crate::{Result, Typed};

/// An expression whose Arrow equality and order are PostgreSQL's for a number.
pub fn key(value: &Typed) -> Result<Expr> {
    let (name, ty) = ("number_key", value.ty.clone());
    Ok(match ty {
        Type::Float4 | Type::Float8 if value.as_constant().is_none() => {
            let kernel = Kernel::new(name, ty, |arrays, _| key_array(&arrays[0]));
            kernel.with_preimage(floats_equal_to).call([value.clone()]).expr
        }
        Type::Float4 | Type::Float8 => map(name, value.clone(), ty, key_array).expr,
        Type::Numeric(None) if value.as_constant().is_none() => {
            let kernel = Kernel::new(name, Type::Bytea, |arrays, _| key_array(&arrays[0]));
            kernel.with_inner_preimage(unbounded::units_with_key).call([value.clone()]).expr
        }
        Type::Numeric(None) => map(name, value.clone(), Type::Bytea, key_array).expr,
        _ => value.expr.clone(),
    })
}

/// The keys of an array of numbers.
fn key_array(array: &dyn Array) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float32 => Arc::new(
            array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|v| (v + 0.0).canonical()),
        ),
        DataType::Float64 => Arc::new(
            array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|v| (v + 0.0).canonical()),
        ),
        DataType::BinaryView => {
            let keys = array.as_binary_view().iter().map(|bytes| bytes.map(packed::key));
            Arc::new(keys.collect::<BinaryViewArray>())
        }
        _ => array.slice(0, array.len()),
    })
}

/// The `numeric` in the fewest digits whose free form has this key.
pub fn of_key(key: &[u8]) -> Numeric {
    packed::of_key(key)
}

/// Turns a comparison of a key with a constant back into one of the column, which can prune.
fn floats_equal_to(key: &ScalarValue) -> Option<(ScalarValue, ScalarValue)> {
    match *key {
        ScalarValue::Float32(Some(key)) if key.abs() < f32::MAX => {
            Some(((if key == 0.0 { -0.0 } else { key }).into(), key.next_up().into()))
        }
        ScalarValue::Float64(Some(key)) if key.abs() < f64::MAX => {
            Some(((if key == 0.0 { -0.0 } else { key }).into(), key.next_up().into()))
        }
        _ => None,
    }
}
