//! Comparisons. They stay DataFusion's own, and where one side is constant, it is that side which
//! is converted: pruning needs to see `column op constant`.

use std::cmp::Ordering;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::coerce::{common_type, converts, is_text};
use super::{fold, overload};
use crate::bind::binder::Binder;
use crate::datetime::Zone;
use crate::types::{Category, Type};
use crate::values::{self, Coercion};
use crate::{Result, Typed};

pub(super) fn comparison(symbol: &str) -> Option<Operator> {
    Some(match symbol {
        "=" => Operator::Eq,
        "<>" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return None,
    })
}

/// The type in which PostgreSQL compares two others, if it has an operator for them.
pub(super) fn comparison_type(left: &Type, right: &Type) -> Option<Type> {
    let either = |test: fn(&Type) -> bool| test(left) || test(right);
    let chosen = match (left, right) {
        (Type::Xid, Type::Int4) | (Type::Int4, Type::Xid) => return Some(Type::Xid),
        (Type::Bpchar, Type::Varchar) | (Type::Varchar, Type::Bpchar) => Type::Bpchar,
        (Type::Unknown, known) | (known, Type::Unknown) if *known != Type::Varchar => {
            common_type([known]).ok()?
        }
        _ if left == right && *left != Type::Varchar => common_type([left]).ok()?,
        _ if either(|ty| is_text(ty) || *ty == Type::Char) => Type::Text,
        _ if either(|ty| *ty == Type::Float4) => Type::Float8,
        (Type::Time, Type::Interval) | (Type::Interval, Type::Time) => Type::Interval,
        (Type::Array(_), Type::Array(_)) => {
            comparison_type(left.innermost(), right.innermost())?.array()
        }
        _ => common_type([left, right]).ok()?,
    };
    let chosen = if matches!(chosen, Type::Reg(_)) { Type::Oid } else { chosen };
    [left, right].iter().all(|ty| converts(ty, &chosen, Coercion::Implicit)).then_some(chosen)
}

impl Binder<'_> {
    /// Applies any operator with two operands.
    pub(super) fn operate(&mut self, symbol: &str, left: Typed, right: Typed) -> Result<Typed> {
        match comparison(symbol) {
            Some(operator) => self.compare(left, operator, right).map(Typed::boolean),
            None => self.invoke(symbol, vec![left, right]),
        }
    }

    pub(in crate::bind) fn compare(
        &mut self,
        left: Typed,
        operator: Operator,
        right: Typed,
    ) -> Result<Expr> {
        let (left, operator, right) = self.comparable(left, operator, right)?;
        Ok(binary_expr(left, operator, right))
    }

    /// A comparison of equal meaning that Arrow can evaluate.
    pub(super) fn comparable(
        &mut self,
        left: Typed,
        operator: Operator,
        right: Typed,
    ) -> Result<(Expr, Operator, Expr)> {
        let Some(common) = comparison_type(&left.ty, &right.ty) else {
            let symbol =
                if operator == Operator::NotEq { "<>".into() } else { operator.to_string() };
            return Err(overload::undefined(&symbol, &[left.ty, right.ty]));
        };
        let mut typed = |value: Typed| match value.ty {
            Type::Unknown | Type::Nested(_) => self.coerce(value, &common),
            _ => Ok(value),
        };
        let (mut left, mut operator, mut right) = (typed(left)?, operator, typed(right)?);
        if let (Some(_), None, Some(swapped)) =
            (left.as_constant(), right.as_constant(), operator.swap())
        {
            (left, operator, right) = (right, swapped, left);
        }
        if let Some((nearest, constant)) = self.in_type_of(&left, operator, &right, &common) {
            (operator, right) = (nearest, constant);
        } else {
            (left, right) = self.in_one_type(left, right, &common)?;
        }
        if let Some(constant) = right.as_constant().and_then(|it| float_bound(operator, it)) {
            return Ok((left.expr, operator, Expr::Literal(constant, None)));
        }
        Ok((self.key(left)?, operator, self.key(right)?))
    }

    fn in_one_type(&mut self, left: Typed, right: Typed, common: &Type) -> Result<(Typed, Typed)> {
        let (left, right) = (self.coerce(left, common)?, self.coerce(right, common)?);
        let exact =
            self.with_scales(true, |binder| binder.common_storage([&left, &right], "comparison"))?;
        let exact = exact.as_ref().unwrap_or(common);
        Ok((self.convert(left, exact)?, self.convert(right, exact)?))
    }

    /// Restates a comparison with a constant in the other side's type. `n > 2.5` becomes `n >= 3`.
    fn in_type_of(
        &mut self,
        value: &Typed,
        operator: Operator,
        constant: &Typed,
        common: &Type,
    ) -> Option<(Operator, Typed)> {
        // Each value of the narrow type must stay distinct, and in order, in the common one.
        let lossless = match (&value.ty, common) {
            (Type::Timestamp, Type::Timestamptz) => self.context.zone == Zone::UTC,
            (Type::Int8 | Type::Numeric(_), Type::Float8) => false,
            (Type::Int2 | Type::Int4 | Type::Int8, Type::Oid) => false,
            (narrow, _) => matches!(narrow.category(), Category::Numeric) || *narrow == Type::Date,
        };
        if !lossless || value.ty == constant.ty || constant.as_constant()?.is_null() {
            return None;
        }
        let nearest = self.convert(constant.clone(), &value.ty).ok()?;
        let (back, exact) = self.in_one_type(nearest.clone(), constant.clone(), common).ok()?;
        let (back, exact) = (self.key(back).ok()?, self.key(exact).ok()?);
        use Operator::{Gt, GtEq, Lt, LtEq};
        let operator = match (back.as_literal()?.partial_cmp(exact.as_literal()?)?, operator) {
            (Ordering::Equal, _) => operator,
            (Ordering::Less, Lt | LtEq) => LtEq,
            (Ordering::Less, Gt | GtEq) => Gt,
            (Ordering::Greater, Lt | LtEq) => Lt,
            (Ordering::Greater, Gt | GtEq) => GtEq,
            _ => return None,
        };
        Some((operator, nearest))
    }

    /// What stands for a value where it is sorted, grouped or compared.
    pub(in crate::bind) fn key(&mut self, value: Typed) -> Result<Expr> {
        let value = self.plain(value)?;
        let key = values::key(&value)?;
        Ok(fold(Typed { expr: key, ..value }).expr)
    }
}

/// The constant with which a float compares rightly as it is, though Arrow puts -0 before 0.
fn float_bound(operator: Operator, constant: &ScalarValue) -> Option<ScalarValue> {
    let bound = |value: f64| match operator {
        _ if value != 0.0 => Some(value),
        Operator::Lt | Operator::GtEq => Some(-0.0),
        Operator::Gt | Operator::LtEq => Some(0.0),
        _ => None,
    };
    match constant {
        ScalarValue::Float64(Some(value)) => bound(*value).map(ScalarValue::from),
        ScalarValue::Float32(Some(value)) => bound(f64::from(*value)).map(|it| (it as f32).into()),
        _ => None,
    }
}
