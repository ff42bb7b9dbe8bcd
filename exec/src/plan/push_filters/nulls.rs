//! Finds the outer joins whose padded rows a condition drops anyway.

use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, Operator};

/// The kind of join that gives the same rows once `conditions` are applied to them.
pub(super) fn narrowest_kind(join: &Join, conditions: &[Expr]) -> JoinType {
    let needs = |side: &DFSchema| conditions.iter().any(|it| rejects_padding(it, side));
    match (join.join_type, needs(join.left.schema()), needs(join.right.schema())) {
        (JoinType::Left, _, true) | (JoinType::Right, true, _) | (JoinType::Full, true, true) => {
            JoinType::Inner
        }
        (JoinType::Full, true, false) => JoinType::Left,
        (JoinType::Full, false, true) => JoinType::Right,
        (kind, ..) => kind,
    }
}

/// Whether `condition` cannot be true where all of `side`'s columns are NULL.
fn rejects_padding(condition: &Expr, side: &DFSchema) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            rejects_padding(left, side) || rejects_padding(right, side)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            rejects_padding(left, side) && rejects_padding(right, side)
        }
        Expr::IsNotNull(operand) | Expr::IsTrue(operand) | Expr::IsFalse(operand) => {
            is_null(operand, side)
        }
        _ => is_null(condition, side),
    }
}

/// Whether `expr` is certainly NULL there. Nothing is known of functions.
fn is_null(expr: &Expr, side: &DFSchema) -> bool {
    match expr {
        Expr::Column(column) => side.has_column(column),
        Expr::Not(operand) | Expr::Negative(operand) => is_null(operand, side),
        Expr::Cast(cast) => is_null(&cast.expr, side),
        Expr::InList(among) => !among.list.is_empty() && is_null(&among.expr, side),
        Expr::Like(like) => is_null(&like.expr, side) || is_null(&like.pattern, side),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            is_null(left, side) && is_null(right, side)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            op.returns_null_on_null() && (is_null(left, side) || is_null(right, side))
        }
        _ => false,
    }
}
