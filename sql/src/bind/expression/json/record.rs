//! `json_to_record`, `json_populate_record` and their kin, whose row type depends on the query.

use crate::bind::binder::Binder;
use crate::bind::expression::coerce::converts;
use crate::bind::expression::overload;
use crate::bind::scope::Field;
use crate::bind::subquery::Deferred;
use crate::functions::json::{RecordFunction, Yield};
use crate::registry::Rows;
use crate::syntax::ast::{self, ExprKind};
use crate::types::{Column, NO_TYPMOD, Type};
use crate::values::Coercion;
use crate::{Error, Result, SqlState, Typed};

impl Binder<'_> {
    /// The result of `call` and the columns of its rows, if it is a plain call of one of these
    /// functions. `defined` is its column definition list, if it has one.
    pub(in crate::bind) fn json_record(
        &mut self,
        call: &ast::Call,
        defined: &[Column],
    ) -> Result<Option<(Typed, Vec<Column>)>> {
        let Some(function) = RecordFunction::named(&call.name).filter(|_| call.is_plain()) else {
            return Ok(None);
        };
        let (base, document) = match (call.args.as_slice(), function.has_base()) {
            ([base, document], true) => (Some(self.base_row(base)?), document),
            ([document], false) => (None, document),
            _ => return Ok(None),
        };
        let document = self.expr(document)?;
        let ty = function.flavor.ty();
        if !converts(&document.ty, &ty, Coercion::Implicit) {
            let types: Vec<_> =
                base.map(|(row, _)| row.ty).into_iter().chain([document.ty]).collect();
            return Err(overload::undefined(&call.name, &types));
        }
        let document = self.convert(document, &ty)?;
        let (base, columns) = match base {
            Some((row, columns)) if !columns.is_empty() => (Some(row), columns),
            _ if defined.is_empty() => return Err(function.without_row_type()),
            _ => (None, defined.to_vec()),
        };
        let result = function.call(base, document, &columns, self.context)?;
        let result = match function.yields {
            Yield::Set if !self.scope.clause.sets => {
                bail!(FeatureNotSupported, "set-returning functions are not allowed here")
            }
            Yield::Set => Deferred::rows(Rows::of(result))?,
            Yield::Row | Yield::Validity => result,
        };
        Ok(Some((result, columns)))
    }

    /// The row that supplies what a document lacks, and its columns with their modifiers.
    fn base_row(&mut self, written: &ast::Expr) -> Result<(Typed, Vec<Column>)> {
        if let ExprKind::Cast(null, ty) = &written.kind
            && matches!(null.kind, ExprKind::Null)
            && !ty.array
            && let Err(no_type) = ty.resolve()
        {
            return self.null_row_of_table(ty).map_err(|error| match error.state {
                SqlState::UndefinedTable => no_type,
                _ => error,
            });
        }
        let (row, fields) = match &written.kind {
            ExprKind::Row(items) => {
                let fields = self.expanded(items)?;
                let numbered =
                    (1..).zip(&fields).map(|(n, it)| Field::new(format!("f{n}"), it.value.clone()));
                (self.record(numbered.collect())?, Some(fields))
            }
            ExprKind::Name(name) | ExprKind::Star(name) => {
                (self.expr(written)?, self.range(name, written.at)?.map(|range| range.fields))
            }
            _ => (self.expr(written)?, None),
        };
        let Type::Record(types) = &row.ty else {
            bail!(DatatypeMismatch, "the first argument must be a row, not of type {}", row.ty);
        };
        let fields = fields.filter(|fields| fields.len() == types.len());
        let mut columns = Vec::new();
        for (index, (name, ty)) in types.iter().enumerate() {
            let typmod = match (&fields, ty.innermost()) {
                (Some(fields), _) => fields[index].value.typmod,
                // A row's type does not keep the modifiers that would round, pad or limit a value.
                (None, Type::Numeric(Some(_)) | Type::Varchar | Type::Bpchar) => {
                    return Err(Error::unsupported(format_args!(
                        "populating a computed row that has a field of type {ty}"
                    ))
                    .with_hint("Pass ROW(...) or the name of a table."));
                }
                (None, _) => NO_TYPMOD,
            };
            columns.push(Column { typmod, ..Column::new(name, ty.clone()) });
        }
        Ok((row, columns))
    }

    /// `NULL::name`, for the name of a table, which in PostgreSQL is also that of its row type.
    fn null_row_of_table(&mut self, ty: &ast::TypeName) -> Result<(Typed, Vec<Column>)> {
        let name = ty.schema.iter().chain([&ty.name]).cloned().collect();
        let table = ast::Table { name, only: false, as_of: None, sample: None };
        let select = ast::Select {
            items: vec![(ExprKind::Star(Vec::new()).at(ty.at), None)],
            from: vec![ast::FromItem {
                source: ast::Source::Table(table.into()),
                alias: None,
                at: ty.at,
            }],
            ..ast::Select::default()
        };
        let mut columns = Vec::new();
        for field in self.subquery(&ast::QueryBody::Select(select.into()).into())?.fields {
            let value = self.plain(field.value)?;
            columns.push(Column { typmod: value.typmod, ..Column::new(field.name, value.ty) });
        }
        let fields = columns.iter().map(|column| (column.name.clone(), column.ty.clone()));
        Ok((Typed::null(Type::Record(fields.collect()))?, columns))
    }
}
