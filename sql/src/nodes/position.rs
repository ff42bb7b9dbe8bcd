//! A row number of which only the order matters.

use std::sync::{Arc, LazyLock};

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, Window, WindowFunctionDefinition, WindowUDF};

/// `row_number`, told from the one that queries call by its alias.
pub(crate) static POSITION: LazyLock<Arc<WindowUDF>> =
    LazyLock::new(|| Arc::new(row_number_udwf().as_ref().clone().with_aliases(["position"])));

/// Whether a window only notes the order of its rows. Rows may then be dropped or added beneath it,
/// since the numbers need not be consecutive.
pub fn only_keeps_order(window: &Window) -> bool {
    window.window_expr.iter().all(|call| {
        matches!(call.clone().unalias(), Expr::WindowFunction(it)
            if it.fun == WindowFunctionDefinition::WindowUDF(Arc::clone(&POSITION)))
    })
}
