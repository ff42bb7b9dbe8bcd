//! `num_nulls` and `num_nonnulls`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};

use crate::Result;
use crate::registry::{Body, Kernel, Param, Registry};
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    for (name, wanted) in [("num_nulls", false), ("num_nonnulls", true)] {
        let count = move |args: &[ArrayRef], rows| -> Result<ArrayRef> {
            let in_row = |row| args.iter().filter(|arg| arg.is_valid(row) == wanted).count() as i32;
            Ok(Arc::new(Int32Array::from_iter_values((0..rows).map(in_row))))
        };
        let body =
            Body::scalar(move |call| Ok(Kernel::new(name, Type::Int4, count).call(call.args)));
        registry.add(name, [Param::Any], Type::Int4, body).variadic();
    }
}
