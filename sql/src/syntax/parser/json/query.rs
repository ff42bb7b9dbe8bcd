//! `JSON_EXISTS`, `JSON_VALUE` and `JSON_QUERY`, whose clauses `JSON_TABLE` shares.

use crate::Result;
use crate::functions::json::{Extract, Wrapper};
use crate::syntax::ast::{Behavior, Expr, ExprKind, JsonExpr, JsonResult, JsonSubject, Returning};
use crate::syntax::parser::Parser;

impl Parser<'_> {
    pub(in crate::syntax::parser) fn json_exists(&mut self) -> Result<ExprKind> {
        let (subject, path) = self.subject_and_path(Self::expr)?;
        let result = self.json_result(Extract::Exists, None)?;
        Ok(JsonExpr::Query { subject, path, result }.into())
    }

    pub(in crate::syntax::parser) fn json_value(&mut self) -> Result<ExprKind> {
        let (subject, path) = self.subject_and_path(Self::expr)?;
        let returning = self.json_returning()?;
        if let Some(format) = returning.as_ref().and_then(|it| it.format.as_ref()) {
            let error = error!(
                SyntaxError,
                "cannot specify FORMAT JSON in RETURNING clause of JSON_VALUE()"
            );
            return Err(error.at(format.at));
        }
        let result = self.json_result(Extract::Value, returning)?;
        Ok(JsonExpr::Query { subject, path, result }.into())
    }

    pub(in crate::syntax::parser) fn json_query(&mut self) -> Result<ExprKind> {
        let (subject, path) = self.subject_and_path(Self::expr)?;
        let returning = self.json_returning()?;
        let extract = self.wrapper_and_quotes()?.unwrap_or(Extract::PLAIN_QUERY);
        let result = self.json_result(extract, returning)?;
        Ok(JsonExpr::Query { subject, path, result }.into())
    }

    /// `document, path PASSING value AS name, ...`
    pub(super) fn subject_and_path(
        &mut self,
        path: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<(JsonSubject, Expr)> {
        let document = self.formatted_value()?;
        self.expect(",")?;
        let path = path(self)?;
        let passing = self.list_after("passing", |parser| {
            let value = parser.formatted_value()?;
            parser.expect("as")?;
            Ok((parser.label()?, value))
        })?;
        Ok((JsonSubject { document, passing }, path))
    }

    /// The `JSON_QUERY` that these two clauses describe, if either is written.
    pub(super) fn wrapper_and_quotes(&mut self) -> Result<Option<Extract>> {
        let wrapper = self.eat_one_of(&[
            ("without", Wrapper::Never),
            ("with conditional", Wrapper::IfSeveral),
            ("with unconditional", Wrapper::Always),
            ("with", Wrapper::Always),
        ]);
        if wrapper.is_some() {
            self.eat("array");
            self.expect("wrapper")?;
        }
        let at = self.at();
        let omit_quotes = self.eat_one_of(&[("keep quotes", false), ("omit quotes", true)]);
        if omit_quotes.is_some() {
            self.eat("on scalar string");
        }
        match (wrapper, omit_quotes) {
            (None, None) => Ok(None),
            (Some(Wrapper::IfSeveral | Wrapper::Always), Some(true)) => Err(error!(
                SyntaxError,
                "SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used"
            )
            .at(at)),
            _ => Ok(Some(Extract::Query {
                wrapper: wrapper.unwrap_or(Wrapper::Never),
                omit_quotes: omit_quotes.unwrap_or(false),
            })),
        }
    }

    /// Adds `ON EMPTY` and `ON ERROR` to the clauses before them.
    pub(super) fn json_result(
        &mut self,
        extract: Extract,
        returning: Option<Returning>,
    ) -> Result<JsonResult> {
        let (mut on_empty, mut on_error) = (None, self.behavior()?);
        if on_error.is_some() && extract != Extract::Exists && self.eat("empty") {
            on_empty = std::mem::replace(&mut on_error, self.behavior()?);
        }
        if on_error.is_some() {
            self.expect("error")?;
        }
        Ok(JsonResult { extract, returning, on_empty, on_error })
    }

    /// A behavior and the `ON` after it, if one comes next.
    pub(super) fn behavior(&mut self) -> Result<Option<Behavior>> {
        let behavior = match self.after("default", Self::expr)? {
            Some(value) => Some(Behavior::Default(value.into())),
            None => self.eat_one_of(&[
                ("error", Behavior::Error),
                ("null", Behavior::Null),
                ("true", Behavior::Truth(Some(true))),
                ("false", Behavior::Truth(Some(false))),
                ("unknown", Behavior::Truth(None)),
                ("empty object", Behavior::EmptyObject),
                ("empty array", Behavior::EmptyArray),
                ("empty", Behavior::EmptyArray),
            ]),
        };
        if behavior.is_some() {
            self.expect("on")?;
        }
        Ok(behavior)
    }
}
