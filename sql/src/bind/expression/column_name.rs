//! The name of a result column that has no alias.

use crate::syntax::ast::{Expr, ExprKind, Query, QueryBody};

pub(in crate::bind) fn column_name(expr: &Expr) -> &str {
    own_name(expr).or_else(|| fallback_name(expr)).unwrap_or("?column?")
}

/// The name of the column or function within, which outranks that of a cast or `CASE` around it.
fn own_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Name(parts) | ExprKind::Star(parts) => parts.last().map(String::as_str),
        ExprKind::Field(_, name) => Some(name),
        ExprKind::Call(call) => Some(call.label.as_ref().unwrap_or(&call.name)),
        ExprKind::Json(json) => json.name(),
        ExprKind::Special(form, _) => Some(form.name()),
        ExprKind::Subscript(inner, _)
        | ExprKind::Cast(inner, _)
        | ExprKind::Collate(inner, _)
        | ExprKind::Case { otherwise: Some(inner), .. } => own_name(inner),
        ExprKind::Subquery(query) => first_column_name(query),
        ExprKind::Exists(_) => Some("exists"),
        ExprKind::Array(_) | ExprKind::ArrayOfQuery(_) => Some("array"),
        ExprKind::Row(_) => Some("row"),
        _ => None,
    }
}

fn fallback_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Cast(_, ty) => Some(&ty.name),
        ExprKind::Case { .. } => Some("case"),
        ExprKind::Subscript(inner, _) | ExprKind::Collate(inner, _) => fallback_name(inner),
        _ => None,
    }
}

fn first_column_name(query: &Query) -> Option<&str> {
    match &query.body {
        QueryBody::Select(select) => {
            let (expr, alias) = select.items.first()?;
            Some(alias.as_deref().unwrap_or_else(|| column_name(expr)))
        }
        QueryBody::Values(_) => Some("column1"),
        QueryBody::SetOperation { operands, .. } => first_column_name(operands.first()?),
    }
}
