//! Works out the scale of a free-form `numeric` without computing its value.
//!
//! `CASE WHEN paid THEN amount ELSE 0 END` is `0` in one row and `1.50` in the next. It is summed far
//! faster at one scale, and the sum is then given the greatest scale of its terms.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::compute::binary;
use arrow::datatypes::Int32Type;
use datafusion::logical_expr::{Case, Expr, lit};

use super::{Numeric, digits_of};
use crate::Typed;
use crate::registry::Kernel;
use crate::types::Type;

/// The scale of a value, in the rows where that is not NULL.
pub(crate) struct Scale {
    /// An `integer`.
    pub(crate) expr: Expr,
    least: i32,
    most: i32,
}

impl Scale {
    /// `None` unless only choices, sums and products lie between `value` and numbers of known scale.
    pub(crate) fn of(value: &Expr) -> Option<Self> {
        match value {
            Expr::Literal(constant, _) => {
                Some(Self::fixed(Numeric::from_scalar(constant)?.finite()?.scale.cast_signed()))
            }
            Expr::Case(Case { expr: None, when_then_expr, else_expr }) => {
                let arms =
                    when_then_expr.iter().map(|(when, then)| (unpacked(when), then.as_ref()));
                Self::chosen(arms.chain([(lit(true), else_expr.as_deref()?)]))
            }
            Expr::ScalarFunction(call) => {
                let args = Kernel::arguments_in(value, call.name())?;
                let mut scales = args.iter().map(Self::of_operand);
                match (call.name(), args.len()) {
                    ("numeric" | "-", 1) => scales.next()?,
                    ("+" | "-", 2) => Some(scales.next()??.greater(scales.next()??)),
                    ("*", 2) => Some(scales.next()??.plus(scales.next()??)),
                    ("coalesce", _) => {
                        let is_present = |arg: &Expr| unpacked(&arg.clone().is_not_null());
                        Self::chosen(call.args.iter().map(|arg| (is_present(arg), arg)))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Whether it differs between rows.
    pub(crate) fn varies(&self) -> bool {
        self.least != self.most
    }

    fn of_operand(value: &Typed) -> Option<Self> {
        match digits_of(&value.ty) {
            Some(digits) => Some(Self::fixed(digits.scale.into())),
            None => Self::of(&value.expr).filter(|_| value.ty == Type::NUMERIC),
        }
    }

    fn fixed(scale: i32) -> Self {
        Self { expr: lit(scale), least: scale, most: scale }
    }

    fn between(least: i32, most: i32, expr: Expr) -> Self {
        if least == most { Self::fixed(least) } else { Self { expr, least, most } }
    }

    /// That of the first value whose condition holds.
    fn chosen<'e>(arms: impl Iterator<Item = (Expr, &'e Expr)>) -> Option<Self> {
        let (mut least, mut most, mut chosen) = (i32::MAX, 0, Vec::new());
        for (condition, value) in arms {
            let is_null = value.as_literal().is_some_and(|it| it.is_null());
            let scale = if is_null { None } else { Some(Self::of(value)?) };
            if let Some(scale) = &scale {
                (least, most) = (least.min(scale.least), most.max(scale.most));
            }
            chosen.push((condition.into(), scale.map_or(lit(0), |it| it.expr).into()));
        }
        let (_, otherwise) = chosen.pop().filter(|_| !chosen.is_empty())?;
        Some(Self::between(
            least.min(most),
            most,
            Expr::Case(Case::new(None, chosen, Some(otherwise))),
        ))
    }

    fn plus(self, other: Self) -> Self {
        Self::between(self.least + other.least, self.most + other.most, self.expr + other.expr)
    }

    fn greater(self, other: Self) -> Self {
        let (least, most) = (self.least.max(other.least), self.most.max(other.most));
        let greater = |args: &[ArrayRef], _| {
            let [left, right] = [0, 1].map(|it| args[it].as_primitive::<Int32Type>());
            let greater: Int32Array = binary(left, right, i32::max)?;
            Ok(Arc::new(greater) as ArrayRef)
        };
        let scales = [self, other].map(|it| Typed::new(it.expr, Type::Int4));
        Self::between(least, most, Kernel::new("greater", Type::Int4, greater).call(scales).expr)
    }
}

/// A condition. If it asks whether a number is present, it does so before that takes the free form.
fn unpacked(condition: &Expr) -> Expr {
    match condition {
        Expr::IsNotNull(value) if let Some(mut args) = Kernel::arguments_in(value, "numeric") => {
            args.remove(0).expr.is_not_null()
        }
        _ => condition.clone(),
    }
}
