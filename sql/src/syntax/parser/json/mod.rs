//! The SQL standard's JSON syntax. This file has the clauses that its functions share.

mod construct;
mod query;
mod table;

use super::Parser;
use crate::Result;
use crate::syntax::ast::{Expr, ExprKind, JsonExpr, JsonFormat, JsonValue, Returning};

impl Parser<'_> {
    /// What follows `IS [NOT] JSON`.
    pub(super) fn is_json(&mut self, operand: Expr) -> ExprKind {
        let shape = ["value", "scalar", "array", "object"].into_iter().find(|word| self.eat(word));
        let shape = shape.unwrap_or("value").into();
        JsonExpr::Is { operand, shape, unique: self.unique_keys() }.into()
    }

    fn unique_keys(&mut self) -> bool {
        let unique = self.eat_one_of(&[("with unique", true), ("without unique", false)]);
        if unique.is_some() {
            self.eat("keys");
        }
        unique == Some(true)
    }

    fn formatted_value(&mut self) -> Result<JsonValue> {
        Ok(JsonValue { expr: self.expr()?, format: self.json_format()? })
    }

    fn json_format(&mut self) -> Result<Option<JsonFormat>> {
        let at = self.at();
        if !self.eat("format json") {
            return Ok(None);
        }
        let encoding = self.after("encoding", Self::name)?.map(|name| name.to_ascii_lowercase());
        match encoding.as_deref() {
            None | Some("utf8" | "utf16" | "utf32") => Ok(Some(JsonFormat { encoding, at })),
            Some(name) => {
                Err(error!(InvalidParameterValue, "unrecognized JSON encoding: {name}").at(at))
            }
        }
    }

    fn formatted_type(&mut self) -> Result<Returning> {
        if self.sees("setof") {
            return self.unsupported("returning a SETOF type from an SQL/JSON function");
        }
        Ok(Returning { ty: self.column_type()?, format: self.json_format()? })
    }

    fn json_returning(&mut self) -> Result<Option<Returning>> {
        self.after("returning", Self::formatted_type)
    }
}
