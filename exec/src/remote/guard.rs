//! Keeps a division at the source from the rows that a condition before it rules out.
//!
//! The source tests the conditions of a clause cheapest first, but those of a `CASE` in order.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::function::kernel;

/// One operand of a clause's `AND`, as the source reads it.
pub(super) struct Conjunct {
    sql: String,
    divides: bool,
}

impl Conjunct {
    pub(super) fn new(sql: String, expr: &Expr) -> Self {
        Self { sql, divides: divides(expr) }
    }
}

/// Of all that is sent, only a division rejects ordinary values.
pub(super) fn divides(expr: &Expr) -> bool {
    let by_variable = |node: &Expr| match kernel(node) {
        Some(("/" | "%", _, _, [_, divisor])) => divisor.as_literal().is_none(),
        _ => false,
    };
    expr.exists(|node| Ok(by_variable(node))).unwrap_or(true)
}

/// Conditions that pass the same rows as `conjuncts`, but divide only where `guards` and the earlier
/// conjuncts hold. Those that cannot fail also stand alone, where an index can serve them.
/// The conjuncts are added to `guards`.
pub(super) fn in_order(guards: &mut Vec<String>, conjuncts: Vec<Conjunct>) -> Vec<String> {
    let (mut conditions, mut last_guarded) = (Vec::new(), None);
    for Conjunct { sql, divides } in conjuncts {
        match divides && !guards.is_empty() {
            true => last_guarded = Some(guards.len()),
            false => conditions.push(sql.clone()),
        }
        guards.push(sql);
    }
    conditions.extend(last_guarded.map(|last| {
        let arms = guards[..last].iter().map(|it| format!("WHEN {it} IS NOT TRUE THEN false"));
        format!("(CASE {} ELSE {} END)", arms.format(" "), guards[last])
    }));
    conditions
}
