//! The functions that apply a path: `JSON_EXISTS`, `JSON_VALUE`, `JSON_QUERY` and `JSON_TABLE`.

use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{is_castable, is_document, is_string, returned_type};
use crate::bind::binder::Binder;
use crate::bind::plan::contains;
use crate::bind::subquery::Deferred;
use crate::functions::json::{self, Extract, Extraction, Fallback, RowPattern, Subject};
use crate::syntax::ast::{self, Behavior, ExprKind, JsonResult, JsonSubject};
use crate::types::{Column, Type};
use crate::values::json::path::{Node, Path, Step};
use crate::{Error, Result, Typed};

impl Binder<'_> {
    pub(super) fn json_query(
        &mut self,
        subject: &JsonSubject,
        written_path: &ast::Expr,
        result: &JsonResult,
    ) -> Result<Typed> {
        let subject = self.json_subject(subject)?;
        let path = self.expr(written_path)?;
        if !is_castable(&path.ty, &Type::JsonPath) {
            let error = error!(
                DatatypeMismatch,
                "JSON path expression must be of type jsonpath, not of type {}", path.ty
            );
            return Err(error.at(written_path.at));
        }
        let path =
            self.convert(path, &Type::JsonPath).map_err(|error| error.at(written_path.at))?;
        json::extract(subject, path, self.extraction(result, "")?, self.context)
    }

    /// A set of records, and the columns that their fields become.
    pub(in crate::bind) fn json_table(
        &mut self,
        subject: &JsonSubject,
        rows: &ast::RowPattern,
        error_on_error: bool,
    ) -> Result<(Typed, Vec<Column>)> {
        let subject = self.json_subject(subject)?;
        let mut columns = Vec::new();
        let pattern = self.row_pattern(rows, &mut columns)?;
        let described = columns.iter().map(|(_, extraction)| extraction.column.clone()).collect();
        let rows = json::table(subject, pattern, columns, error_on_error, self.context)?;
        Ok((Deferred::rows(rows)?, described))
    }

    /// Adds a pattern's columns to `columns`: its own, and then those of its nested patterns.
    fn row_pattern(
        &mut self,
        written: &ast::RowPattern,
        columns: &mut Vec<(Option<Path>, Extraction)>,
    ) -> Result<RowPattern> {
        let (path, first) = (constant_path(&written.path)?, columns.len());
        for ast::JsonColumn { name, path, result } in &written.columns {
            let Some(result) = result else {
                columns.push((None, Extraction::ordinality(name)));
                continue;
            };
            let member = Node::Chain(Node::Document.into(), vec![Step::Key(name.clone())]);
            let path =
                path.as_ref().map_or(Ok(Path { strict: false, root: member }), constant_path)?;
            let extraction = self.extraction(result, name)?;
            let is_volatile =
                |it: &Fallback| matches!(it, Fallback::Value(value) if value.expr.is_volatile());
            // It would be drawn for each document, not for each row.
            if is_volatile(&extraction.on_empty) || is_volatile(&extraction.on_error) {
                return Err(Error::unsupported("a volatile DEFAULT in JSON_TABLE"));
            }
            columns.push((Some(path), extraction));
        }
        let own = first..columns.len();
        let nested = written.nested.iter().map(|it| self.row_pattern(it, columns)).try_collect()?;
        Ok(RowPattern { path, columns: own, nested })
    }

    fn json_subject(&mut self, subject: &JsonSubject) -> Result<Subject> {
        let at = subject.document.expr.at;
        let document = self.formatted(&subject.document)?;
        let document = self.convert(document, &Type::Jsonb).map_err(|error| error.at(at))?;
        let mut variables = Vec::new();
        for (name, written) in &subject.passing {
            let value = self.formatted(written)?;
            let value = match &value.ty {
                Type::Float4 | Type::Float8 => self.convert(value, &Type::NUMERIC)?,
                ty if is_string(ty) && written.format.is_some() => {
                    self.convert(value, &Type::Jsonb)?
                }
                _ => value,
            };
            variables.push((name.clone(), value));
        }
        Ok(Subject { document, variables })
    }

    /// `name` is that of a column of `JSON_TABLE`, or else empty.
    fn extraction(&mut self, result: &JsonResult, name: &str) -> Result<Extraction> {
        let extract = result.extract;
        let column = match (&result.returning, extract) {
            (Some(returning), _) => {
                let column = returned_type(returning, name)?;
                let ty = &column.ty;
                let holds_json = is_string(ty) || is_document(ty) || *ty == Type::Bytea;
                if let (Some(format), false) = (&returning.format, holds_json) {
                    let error = Error::unsupported("FORMAT JSON with a non-string output type");
                    return Err(error.at(format.at));
                }
                column
            }
            (None, Extract::Exists) => Column::new(name, Type::Bool),
            (None, Extract::Value) => Column::new(name, Type::Text),
            (None, Extract::Query { .. }) => Column::new(name, Type::Jsonb),
        };
        let mut fallback = |behavior: &Option<Behavior>, clause| {
            self.fallback(behavior.as_ref(), extract, &column, clause)
        };
        let on_empty = fallback(&result.on_empty, "ON EMPTY")?;
        let on_error = fallback(&result.on_error, "ON ERROR")?;
        Ok(Extraction { extract, column, on_empty, on_error })
    }

    fn fallback(
        &mut self,
        behavior: Option<&Behavior>,
        extract: Extract,
        column: &Column,
        clause: &str,
    ) -> Result<Fallback> {
        let document = |text: &str| Fallback::Document(Typed::text(text));
        Ok(match (behavior, extract) {
            (Some(Behavior::Error), _) => Fallback::Error,
            (None, Extract::Exists) => document("false"),
            (Some(Behavior::Truth(Some(truth))), Extract::Exists) => document(&truth.to_string()),
            (Some(Behavior::Truth(None)), Extract::Exists)
            | (None | Some(Behavior::Null), Extract::Value | Extract::Query { .. }) => {
                Fallback::Value(Typed::null(column.ty.clone())?)
            }
            (Some(Behavior::EmptyArray), Extract::Query { .. }) => document("[]"),
            (Some(Behavior::EmptyObject), Extract::Query { .. }) => document("{}"),
            (Some(Behavior::Default(value)), Extract::Value | Extract::Query { .. }) => {
                self.json_default(value, column).map_err(|error| error.at(value.at))?
            }
            _ => {
                let allowed = match extract {
                    Extract::Exists => "ERROR, TRUE, FALSE or UNKNOWN",
                    Extract::Value => "ERROR, NULL or DEFAULT",
                    Extract::Query { .. } => "ERROR, NULL, EMPTY ARRAY, EMPTY OBJECT or DEFAULT",
                };
                return Err(error!(SyntaxError, "invalid {clause} behavior")
                    .with_detail(format!("Only {allowed} is allowed here.")));
            }
        })
    }

    fn json_default(&mut self, written: &ast::Expr, column: &Column) -> Result<Fallback> {
        let value = self.expr(written)?;
        let is_call =
            |it: &Expr| matches!(it, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        if !may_be_default(&written.kind) || contains(&value.expr, is_call) {
            bail!(
                DatatypeMismatch,
                "can only specify a constant, non-aggregate function, or operator expression for DEFAULT"
            );
        }
        if contains(&value.expr, |it| {
            matches!(it, Expr::Column(_) | Expr::OuterReferenceColumn(..))
        }) {
            bail!(DatatypeMismatch, "DEFAULT expression must not contain column references");
        }
        if contains(&value.expr, |it| Deferred::as_rows(it).is_some()) {
            bail!(DatatypeMismatch, "DEFAULT expression must not return a set");
        }
        let value = match (&value.ty, &column.ty) {
            (Type::Unknown, to) => self.coerce(value, to)?,
            (from, to) if from == to => value,
            (Type::Bool, Type::Int4) => value,
            (Type::Jsonb | Type::Bool, _) => {
                return Ok(Fallback::Document(self.convert(value, &Type::Text)?));
            }
            (from, to) if is_castable(from, to) => value,
            (from, to) => {
                bail!(CannotCoerce, "cannot cast behavior expression of type {from} to {to}")
            }
        };
        json::assign(value, column, self.context).map(Fallback::Value)
    }
}

fn may_be_default(kind: &ExprKind) -> bool {
    match kind {
        ExprKind::Cast(inner, _) | ExprKind::Collate(inner, _) => may_be_default(&inner.kind),
        ExprKind::Null
        | ExprKind::Bool(_)
        | ExprKind::Number(_)
        | ExprKind::String(_)
        | ExprKind::Operator(..)
        | ExprKind::Call(_) => true,
        _ => false,
    }
}

fn constant_path(path: &ast::Expr) -> Result<Path> {
    match &path.kind {
        ExprKind::String(text) => Path::parse(text).map_err(|error| error.at(path.at)),
        _ => Err(Error::internal("a path of JSON_TABLE that is not constant")),
    }
}
