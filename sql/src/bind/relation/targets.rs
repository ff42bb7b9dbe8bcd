//! What a `SELECT` computes for each row: its result, and the keys of `ORDER BY` and `DISTINCT ON`.

use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::bind::binder::Binder;
use crate::bind::scope::Field;
use crate::bind::subquery::Deferred;
use crate::syntax::ast::{self, ExprKind};
use crate::types::Type;
use crate::{Result, Typed};

/// PostgreSQL's own limit.
const MAX_COLUMNS: usize = 1664;

/// The expressions that are evaluated after grouping. Each step rewrites them over its own plan.
pub(super) struct Targets {
    /// The result's columns, and then the keys that are not among them.
    pub(super) fields: Vec<Field>,
    shown: usize,
    /// Keys are indexes of fields, so that one which is also shown is computed once, as `random()` must be.
    pub(super) order: Vec<usize>,
    pub(super) distinct_on: Vec<usize>,
}

impl Targets {
    pub(super) fn shown(&self) -> &[Field] {
        &self.fields[..self.shown]
    }

    pub(super) fn into_shown(mut self) -> Vec<Field> {
        self.fields.truncate(self.shown);
        self.fields
    }

    pub(super) fn value(&self, index: usize) -> Typed {
        self.fields[index].value.clone()
    }

    /// The first target that is written as `value` is.
    pub(super) fn position(&self, value: &Typed) -> Option<usize> {
        self.fields.iter().position(|field| is_same(&field.value, value))
    }

    /// All but the literals that still await a type.
    pub(super) fn typed(&self) -> impl Iterator<Item = &Typed> {
        self.fields.iter().map(|field| &field.value).filter(|value| value.ty != Type::Unknown)
    }

    /// The expressions of [`Self::typed`].
    pub(super) fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.exprs_where(|_| true)
    }

    /// Those of them whose indexes pass a test.
    pub(super) fn exprs_where(
        &mut self,
        test: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = &mut Expr> {
        let fields = self.fields.iter_mut().enumerate().filter(move |(index, _)| test(*index));
        let values = fields.map(|(_, field)| &mut field.value);
        values.filter(|value| value.ty != Type::Unknown).map(|value| &mut value.expr)
    }
}

/// Whether two values are written alike.
pub(super) fn is_same(one: &Typed, other: &Typed) -> bool {
    let as_written = |value: &Typed| Deferred::as_written(&value.expr);
    one.ty == other.ty
        && (one.expr == other.expr
            || (one.expr.is_volatile() && as_written(one) == as_written(other)))
}

impl Binder<'_> {
    pub(super) fn targets(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::SortItem],
    ) -> Result<Targets> {
        let fields = self.select_list(select)?;
        let mut targets =
            Targets { shown: fields.len(), fields, order: Vec::new(), distinct_on: Vec::new() };
        let order = order_by.iter().map(|item| self.key_target(&item.expr, &mut targets));
        let order: Vec<_> = order.try_collect()?;
        let on = select.distinct.iter().flatten().map(|expr| self.key_target(expr, &mut targets));
        let distinct_on: Vec<_> = on.try_collect()?;

        let is_distinct = select.distinct.is_some() && distinct_on.is_empty();
        if is_distinct && let Some(index) = order.iter().position(|key| *key >= targets.shown) {
            let error = error!(
                InvalidColumnReference,
                "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            );
            return Err(error.at(order_by[index].expr.at));
        }
        let leading = order.iter().take_while(|key| distinct_on.contains(key)).count();
        if leading < order.len() && !distinct_on.iter().all(|key| order[..leading].contains(key)) {
            let error = error!(
                InvalidColumnReference,
                "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
            );
            return Err(error.at(order_by[leading].expr.at));
        }
        Ok(Targets { order, distinct_on, ..targets })
    }

    fn select_list(&mut self, select: &ast::Select) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (expr, alias) in &select.items {
            if select.from.is_empty() && matches!(&expr.kind, ExprKind::Star(of) if of.is_empty()) {
                return Err(error!(SyntaxError, "SELECT * with no tables specified is not valid")
                    .at(expr.at));
            }
            let mut expanded = self.expanded(std::slice::from_ref(expr))?;
            if let (Some(alias), [field]) = (alias, expanded.as_mut_slice()) {
                field.name.clone_from(alias);
            }
            fields.extend(expanded);
            if fields.len() > MAX_COLUMNS {
                bail!(TooManyColumns, "target lists can have at most {MAX_COLUMNS} entries");
            }
        }
        Ok(fields)
    }

    /// The target of a key, which is added if there is none. A result column comes before an input column.
    fn key_target(&mut self, expr: &ast::Expr, targets: &mut Targets) -> Result<usize> {
        if let Some(index) = result_column(expr, targets.shown(), "ORDER BY")? {
            return Ok(index);
        }
        let value = self.expr(expr)?;
        Ok(targets.position(&value).unwrap_or_else(|| {
            targets.fields.push(Field::new("", value));
            targets.fields.len() - 1
        }))
    }
}

/// The index of the result column that an item of `clause` means by its name or number, if any.
pub(super) fn result_column(
    expr: &ast::Expr,
    fields: &[Field],
    clause: &str,
) -> Result<Option<usize>> {
    Ok(match &expr.kind {
        ExprKind::Name(parts) if parts.len() == 1 => {
            let named = fields.iter().positions(|field| field.name == parts[0]);
            named
                .dedup_by(|&one, &other| fields[one].value == fields[other].value)
                .at_most_one()
                .map_err(|_| {
                    error!(AmbiguousColumn, "{clause} \"{}\" is ambiguous", parts[0]).at(expr.at)
                })?
        }
        ExprKind::Number(digits) if let Ok(position) = digits.parse::<i32>() => {
            let index = usize::try_from(position).ok().and_then(|it| it.checked_sub(1));
            let missing = || {
                error!(InvalidColumnReference, "{clause} position {position} is not in select list")
            };
            Some(index.filter(|it| *it < fields.len()).ok_or_else(|| missing().at(expr.at))?)
        }
        ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Bool(_) | ExprKind::Null => {
            return Err(error!(SyntaxError, "non-integer constant in {clause}").at(expr.at));
        }
        _ => None,
    })
}
