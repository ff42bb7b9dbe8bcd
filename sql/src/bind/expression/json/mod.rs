//! Binds the SQL standard's JSON expressions. This file has the clauses that they share.

mod construct;
mod query;
mod record;

use crate::bind::binder::Binder;
use crate::syntax::ast::{JsonExpr, JsonValue, Returning};
use crate::types::{Category, Column, Type};
use crate::values::coercion;
use crate::{Error, Result, Typed};

impl Binder<'_> {
    pub(super) fn json(&mut self, json: &JsonExpr) -> Result<Typed> {
        match json {
            JsonExpr::Parse { value, unique } => self.json_parse(value, *unique),
            JsonExpr::Scalar(value) => {
                let value = self.expr(value)?;
                self.invoke("to_json", vec![value])
            }
            JsonExpr::Serialize(value, returning) => self.json_serialize(value, returning.as_ref()),
            JsonExpr::Object(members, rules, returning) => {
                self.json_object(members, *rules, returning.as_ref())
            }
            JsonExpr::Array(elements, rules, returning) => {
                self.json_array(elements, *rules, returning.as_ref())
            }
            JsonExpr::Aggregate(call, returning) => {
                let document = self.call(call)?;
                self.returned(document, returning.as_ref())
            }
            JsonExpr::Gathered(value) => self.json_part(value),
            JsonExpr::Is { operand, shape, unique } => self.is_json(operand, shape, *unique),
            JsonExpr::Query { subject, path, result } => self.json_query(subject, path, result),
            JsonExpr::Table { .. } => Err(Error::internal("JSON_TABLE outside FROM")),
        }
    }

    /// A value that may have `FORMAT JSON`, under which a `bytea` is the text that it encodes.
    fn formatted(&mut self, written: &JsonValue) -> Result<Typed> {
        let value = self.expr(&written.expr)?;
        self.in_format(value, written)
    }

    fn in_format(&mut self, value: Typed, written: &JsonValue) -> Result<Typed> {
        let value = self.plain(value)?;
        let Some(format) = &written.format else { return Ok(value) };
        match (&value.ty, format.encoding.as_deref()) {
            (Type::Bytea, None | Some("utf8")) => self.decoded(value),
            (Type::Bytea, Some(_)) => Err(other_encoding().at(format.at)),
            (_, None) => Ok(value),
            (_, Some(_)) => Err(error!(
                DatatypeMismatch,
                "JSON ENCODING clause is only allowed for bytea input type"
            )
            .at(format.at)),
        }
    }

    /// The text of a `bytea`. Any other value stays as it is.
    fn decoded(&mut self, value: Typed) -> Result<Typed> {
        match value.ty {
            Type::Bytea => self.invoke("convert_from", vec![value, Typed::text("UTF8")]),
            _ => Ok(value),
        }
    }
}

/// The type after `RETURNING`, as a column called `name`.
fn returned_type(returning: &Returning, name: &str) -> Result<Column> {
    let column = returning.ty.column(name)?;
    let refusal =
        match (&column.ty, returning.format.as_ref().and_then(|it| it.encoding.as_deref())) {
            (Type::Record(_) | Type::Void | Type::Unknown, _) => {
                Error::unsupported("returning a pseudo-type from an SQL/JSON function")
            }
            (_, None) | (Type::Bytea, Some("utf8")) => {
                return Ok(column);
            }
            (Type::Bytea, Some(_)) => other_encoding(),
            (_, Some(_)) => {
                Error::unsupported("a JSON encoding for an output type other than bytea")
            }
        };
    Err(refusal.at(returning.ty.name.at))
}

fn other_encoding() -> Error {
    Error::unsupported("a JSON encoding other than UTF8")
}

fn is_string(ty: &Type) -> bool {
    ty.category() == Category::String
}

fn is_document(ty: &Type) -> bool {
    matches!(ty, Type::Json | Type::Jsonb)
}

fn is_castable(from: &Type, to: &Type) -> bool {
    coercion(from, to).is_some()
}
