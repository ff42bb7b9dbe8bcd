//! A recursive query.

use std::cmp::Ordering;
use std::fmt;

use datafusion::common::DFSchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

/// The rows of `first`, and those of `step` for as long as it gives any. The optimiser moves nothing
/// through it, since the next round may read what no reader does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recursion {
    /// That of the work table, through which `step` reads the last round.
    pub name: String,
    /// Under `UNION` without `ALL`, what tells one row from another.
    pub keys: Option<Vec<Expr>>,
    pub(crate) first: LogicalPlan,
    pub(crate) step: LogicalPlan,
    /// The columns of `first`, any of which a later round may leave NULL.
    pub(crate) schema: DFSchemaRef,
}

impl PartialOrd for Recursion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Recursion {
    fn name(&self) -> &str {
        "Recursion"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.first, &self.step]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys.clone().unwrap_or_default()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recursion: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, keys: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let (first, step) = (inputs.remove(0), inputs.remove(0));
        Ok(Self { keys: self.keys.is_some().then_some(keys), first, step, ..self.clone() })
    }
}
