//! Column definition lists, by which a query names and types the fields of a function's records.

use itertools::Itertools;

use crate::bind::binder::Binder;
use crate::bind::scope::Field;
use crate::functions::json::RecordFunction;
use crate::syntax::ast::{self, ExprKind};
use crate::types::{Column, Type};
use crate::{Result, Typed};

pub(super) fn defined_columns(definitions: &[(String, ast::ColumnType)]) -> Result<Vec<Column>> {
    if let Some(name) = definitions.iter().map(|(name, _)| name).duplicates().next() {
        bail!(DuplicateColumn, "column name \"{name}\" specified more than once");
    }
    definitions.iter().map(|(name, ty)| ty.column(name)).collect()
}

/// Checks that a call leaves it to the query to name the columns of its result.
pub(super) fn check_definable(call: &ast::Expr, result: &Type) -> Result<()> {
    if !matches!(result, Type::Record(_)) {
        bail!(
            SyntaxError,
            "a column definition list is only allowed for functions returning \"record\""
        );
    }
    match &call.kind {
        ExprKind::Call(call)
            if call.name != "unnest" && RecordFunction::named(&call.name).is_none() =>
        {
            bail!(
                SyntaxError,
                "a column definition list is redundant for a function with OUT parameters"
            )
        }
        _ => Ok(()),
    }
}

impl Binder<'_> {
    /// The fields of a record, as the `columns` that the query defines for it, if any.
    pub(super) fn defined_fields(
        &mut self,
        record: &Typed,
        columns: &[Column],
    ) -> Result<Vec<Field>> {
        let fields = self.all_fields(record)?;
        if columns.is_empty() {
            return Ok(fields);
        }
        let mismatch = |detail: String| {
            error!(
                DatatypeMismatch,
                "function return row and query-specified return row do not match"
            )
            .with_detail(detail)
        };
        if fields.len() != columns.len() {
            let (found, wanted) = (fields.len(), columns.len());
            return Err(mismatch(format!(
                "The row has {found} fields, but the query expects {wanted}."
            )));
        }
        let define = |(field, column): (Field, &Column)| {
            let (found, wanted) = (&field.value.ty, &column.ty);
            let is_text = |ty: &Type| matches!(ty, Type::Text | Type::Varchar);
            if found.oid() != wanted.oid() && !(is_text(found) && is_text(wanted)) {
                let name = &column.name;
                return Err(mismatch(format!(
                    "Column \"{name}\" is of type {found}, not {wanted}."
                )));
            }
            let value = Typed { typmod: column.typmod, ..self.coerce(field.value, wanted)? };
            Ok(Field::new(&column.name, value))
        };
        fields.into_iter().zip(columns).map(define).collect()
    }
}
