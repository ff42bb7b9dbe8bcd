//! Writes expressions much as a query would.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, LikeExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use itertools::Itertools;

/// A longer list is cut short.
const SHOWN_VALUES: usize = 10;

/// An expression for people to read.
pub(crate) fn sql(expression: &Arc<dyn PhysicalExpr>) -> String {
    if let Some(column) = expression.downcast_ref::<Column>() {
        column.name().to_owned()
    } else if let Some(literal) = expression.downcast_ref::<Literal>() {
        constant(literal.value())
    } else if let Some(binary) = expression.downcast_ref::<BinaryExpr>() {
        format!("({} {} {})", sql(binary.left()), binary.op(), sql(binary.right()))
    } else if let Some(like) = expression.downcast_ref::<LikeExpr>() {
        let not = if like.negated() { "NOT " } else { "" };
        let operator = if like.case_insensitive() { "ILIKE" } else { "LIKE" };
        format!("({} {not}{operator} {})", sql(like.expr()), sql(like.pattern()))
    } else if let Some(list) = expression.downcast_ref::<InListExpr>() {
        let not = if list.negated() { "NOT " } else { "" };
        let shown = list.list().iter().take(SHOWN_VALUES).map(sql).join(", ");
        let more = if list.list().len() > SHOWN_VALUES { ", ..." } else { "" };
        format!("({} {not}IN ({shown}{more}))", sql(list.expr()))
    } else if let Some(call) = expression.downcast_ref::<ScalarFunctionExpr>() {
        match call.args() {
            [left, right] if !call.name().starts_with(char::is_alphabetic) => {
                format!("({} {} {})", sql(left), call.name(), sql(right))
            }
            args => format!("{}({})", call.name(), args.iter().map(sql).join(", ")),
        }
    } else {
        // DataFusion writes the rest, with our text standing in for each operand.
        let operands = expression
            .children()
            .into_iter()
            .map(|child| Arc::new(Column::new(&sql(child), 0)) as _);
        let outline = Arc::clone(expression).with_new_children(operands.collect());
        fmt_sql(outline.as_ref().unwrap_or(expression).as_ref()).to_string()
    }
}

fn constant(value: &ScalarValue) -> String {
    let text = value
        .to_array()
        .ok()
        .and_then(|array| arrow::util::display::array_value_to_string(&array, 0).ok());
    let text = text.unwrap_or_else(|| value.to_string());
    match value {
        _ if value.is_null() => "NULL".to_owned(),
        ScalarValue::Boolean(_) => text,
        ScalarValue::Date32(Some(i32::MAX))
        | ScalarValue::TimestampMicrosecond(Some(i64::MAX), _) => "'infinity'".to_owned(),
        ScalarValue::Date32(Some(i32::MIN))
        | ScalarValue::TimestampMicrosecond(Some(i64::MIN), _) => "'-infinity'".to_owned(),
        _ if value.data_type().is_numeric() => text,
        _ => format!("'{}'", text.replace('\'', "''")),
    }
}
