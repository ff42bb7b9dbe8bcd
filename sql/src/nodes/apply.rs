//! The join that runs its inner side for each outer row.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, UserDefinedLogicalNodeCore, build_join_schema,
};
use itertools::Itertools;

use super::{Shared, as_node};

/// Pairs each input row with the rows that a subquery gives for it. This is right for any
/// subquery, and so serves those that the binder cannot turn into a join.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Apply {
    /// The outer rows.
    pub input: LogicalPlan,
    /// The values of the subquery's outer references, over an input row.
    pub arguments: Vec<Expr>,
    /// Whether an input row for which the subquery is empty stays, padded with NULLs.
    pub keeps_unmatched: bool,
    /// Hidden from the optimiser, which sees it only once its references have values.
    subquery: Arc<LogicalPlan>,
    references: Vec<Column>,
    schema: DFSchemaRef,
}

impl Apply {
    pub(crate) fn new(
        input: LogicalPlan,
        subquery: Arc<LogicalPlan>,
        (references, arguments): (Vec<Column>, Vec<Expr>),
        keeps_unmatched: bool,
    ) -> Result<Self> {
        let schema = build_join_schema(input.schema(), subquery.schema(), &JoinType::Left)?.into();
        Ok(Self { input, arguments, keeps_unmatched, subquery, references, schema })
    }

    /// The subquery, with its outer references.
    pub fn subquery(&self) -> &LogicalPlan {
        &self.subquery
    }

    /// The shared tables that the subquery reads, at any depth.
    pub fn shared_tables(&self) -> Vec<usize> {
        let (mut ids, mut pending) = (Vec::new(), vec![self.subquery()]);
        while let Some(node) = pending.pop() {
            ids.extend(as_node::<Shared>(node).map(|shared| shared.id));
            pending.extend(as_node(node).map(Self::subquery));
            pending.extend(node.inputs());
        }
        ids
    }

    /// Whether two runs of the subquery with the same values may differ.
    pub fn is_volatile(&self) -> bool {
        super::is_volatile(&self.subquery)
    }

    /// The subquery for one value of each argument.
    pub fn subquery_for(&self, values: &[ScalarValue]) -> Result<LogicalPlan> {
        let substitute = |expr: Expr| {
            let position = match &expr {
                Expr::OuterReferenceColumn(_, column) => {
                    self.references.iter().position(|reference| reference == column)
                }
                _ => None,
            };
            Ok(match position {
                Some(index) => Transformed::yes(Expr::Literal(values[index].clone(), None)),
                None => Transformed::no(expr),
            })
        };
        let subquery = self
            .subquery
            .as_ref()
            .clone()
            .transform_up(|node| node.map_expressions(|expr| expr.transform_up(substitute)))?;
        Ok(subquery.data)
    }
}

impl PartialOrd for Apply {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Apply {
    fn name(&self) -> &str {
        "Apply"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.arguments.clone()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.input.schema().fields().len();
        Some(vec![wanted.iter().copied().filter(|&index| index < width).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Apply: for each {}", self.arguments.iter().format(", "))
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let arguments = (self.references.clone(), exprs);
        Self::new(inputs.remove(0), self.subquery.clone(), arguments, self.keeps_unmatched)
    }
}
