//! The call that stands in an expression for what only a plan node can compute.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::bind::plan::contains;
use crate::nodes;
use crate::registry::Rows;
use crate::types::Type;
use crate::{Error, Result, Typed};

/// No plan leaves the binder with one of these in it.
#[derive(Debug)]
pub(in crate::bind) struct Deferred {
    pub(super) work: Work,
    ty: Type,
    signature: Signature,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is held behind a pointer")]
pub(super) enum Work {
    Subquery {
        id: usize,
        plan: LogicalPlan,
        kind: Subquery,
    },
    /// The elements of the one argument.
    Rows(RowSet),
    /// The one argument, computed as this column.
    Column(Column),
    /// `GROUPING` of the arguments, which have these types.
    Grouping(Vec<Type>),
}

#[derive(Debug)]
pub(super) enum Subquery {
    /// An expression over a plan that has exactly one row.
    Value(Expr),
    Exists,
    /// Whether the first argument holds for any row. In it, placeholders name the plan's columns.
    Any,
}

#[derive(Debug)]
pub(in crate::bind) struct RowSet {
    pub(in crate::bind) column_name: Option<&'static str>,
    pub(super) stream: Option<Arc<dyn TableProvider>>,
}

/// Whether a deferred call stands anywhere in `expr`.
pub(in crate::bind) fn has_deferred(expr: &Expr) -> bool {
    contains(expr, |node| Deferred::of(node).is_some())
}

impl Deferred {
    fn call(work: Work, ty: Type, args: Vec<Expr>) -> Typed {
        let deferred =
            Self { work, ty: ty.clone(), signature: Signature::variadic_any(Volatility::Stable) };
        Typed::new(ScalarUDF::new_from_impl(deferred).call(args), ty)
    }

    pub(super) fn subquery(
        id: usize,
        plan: LogicalPlan,
        kind: Subquery,
        ty: Type,
        args: Vec<Expr>,
    ) -> Typed {
        Self::call(Work::Subquery { id, plan, kind }, ty, args)
    }

    pub(in crate::bind) fn rows(rows: Rows) -> Result<Typed> {
        let Rows { list, column_name, stream } = rows;
        let element = list.ty.element().ok_or_else(|| Error::internal("a set that is no list"))?;
        Ok(Self::call(Work::Rows(RowSet { column_name, stream }), element.clone(), vec![list.expr]))
    }

    pub(in crate::bind) fn column(column: Column, value: Typed) -> Typed {
        Typed {
            typmod: value.typmod,
            ..Self::call(Work::Column(column), value.ty, vec![value.expr])
        }
    }

    pub(in crate::bind) fn grouping(args: Vec<Typed>) -> Typed {
        let (args, types) = args.into_iter().map(|arg| (arg.expr, arg.ty)).unzip();
        Self::call(Work::Grouping(types), Type::Int4, args)
    }

    /// The call that `node` is, if it is one, and its arguments.
    pub(in crate::bind) fn of(node: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = node else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    pub(in crate::bind) fn as_rows(node: &Expr) -> Option<&RowSet> {
        match &Self::of(node)?.0.work {
            Work::Rows(rows) => Some(rows),
            _ => None,
        }
    }

    /// The arguments of `node`, if it is a call of `GROUPING`.
    pub(in crate::bind) fn as_grouping(node: &Expr) -> Option<Vec<Typed>> {
        let (Self { work: Work::Grouping(types), .. }, args) = Self::of(node)? else { return None };
        Some(args.iter().zip(types).map(|(arg, ty)| Typed::new(arg.clone(), ty.clone())).collect())
    }

    /// `expr` as it was written, before any part of it was set aside to be computed once.
    pub(in crate::bind) fn as_written(expr: &Expr) -> Expr {
        let unwrap = |node: Expr| {
            Ok(match Self::of(&node) {
                Some((Self { work: Work::Column(_), .. }, [value])) => {
                    Transformed::yes(value.clone())
                }
                _ => Transformed::no(node),
            })
        };
        expr.clone().transform_up(unwrap).map_or_else(|_| expr.clone(), |it| it.data)
    }

    pub(super) fn is_volatile(&self) -> bool {
        matches!(&self.work, Work::Subquery { plan, .. } if nodes::is_volatile(plan))
    }

    fn identity(&self) -> (&str, usize) {
        match &self.work {
            Work::Subquery { id, .. } => ("subquery", *id),
            Work::Column(column) => (&column.name, 0),
            Work::Rows(_) => ("rows", 0),
            Work::Grouping(_) => ("grouping", 0),
        }
    }
}

impl ScalarUDFImpl for Deferred {
    fn name(&self) -> &str {
        self.identity().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.ty.storage())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        Err(Error::internal(format_args!("{} was left in a plan", self.name())).into())
    }
}

impl PartialEq for Deferred {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Deferred {}

impl Hash for Deferred {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
