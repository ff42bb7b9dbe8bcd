//! `JSON_TABLE`.

use std::collections::HashSet;

use crate::functions::json::Extract;
use crate::syntax::ast::{Behavior, Expr, ExprKind, JsonColumn, JsonExpr, RowPattern};
use crate::syntax::parser::{Parser, TokenKind};
use crate::{Error, Result};

/// The names of the columns and paths so far, which must all differ.
type Names = HashSet<String>;

impl Parser<'_> {
    pub(in crate::syntax::parser) fn json_table(&mut self) -> Result<Expr> {
        let (at, mut names) = (self.at(), Names::new());
        self.expect("json_table (")?;
        let (subject, path) = self.subject_and_path(|parser| {
            let path = parser.expr()?;
            if !matches!(path.kind, ExprKind::String(_)) {
                let error = Error::unsupported("a path of JSON_TABLE that is no string constant");
                return Err(error.at(path.at));
            }
            parser.after("as", |parser| parser.new_name(&mut names))?;
            Ok(path)
        })?;
        let rows = self.row_pattern(path, &mut names)?;
        let behavior_at = self.at();
        let behavior = self.behavior()?;
        if behavior.is_some() {
            self.expect("error")?;
        }
        let error_on_error = match behavior {
            None | Some(Behavior::EmptyArray) => false,
            Some(Behavior::Error) => true,
            Some(_) => {
                return Err(error!(SyntaxError, "invalid ON ERROR behavior")
                    .with_detail("Only EMPTY [ ARRAY ] or ERROR is allowed for the whole table.")
                    .at(behavior_at));
            }
        };
        self.expect(")")?;
        Ok(ExprKind::from(JsonExpr::Table { subject, rows, error_on_error }).at(at))
    }

    /// The `COLUMNS` that follow `path`.
    fn row_pattern(&mut self, path: Expr, names: &mut Names) -> Result<RowPattern> {
        let mut pattern = RowPattern { path, columns: Vec::new(), nested: Vec::new() };
        self.expect("columns (")?;
        self.nested(|parser| parser.list(|parser| parser.pattern_entry(&mut pattern, names)))?;
        self.expect(")")?;
        Ok(pattern)
    }

    fn pattern_entry(&mut self, pattern: &mut RowPattern, names: &mut Names) -> Result<()> {
        let at = self.at();
        let is_nested = self.sees("nested path")
            || (self.sees("nested") && matches!(self.token(1).kind, TokenKind::String(_)));
        if is_nested {
            self.expect("nested")?;
            self.eat("path");
            let path = self.constant_path()?;
            self.after("as", |parser| parser.new_name(names))?;
            pattern.nested.push(self.row_pattern(path, names)?);
            return Ok(());
        }
        let column = self.json_column(names)?;
        if column.result.is_none() && pattern.columns.iter().any(|it| it.result.is_none()) {
            return Err(error!(SyntaxError, "only one FOR ORDINALITY column is allowed").at(at));
        }
        pattern.columns.push(column);
        Ok(())
    }

    fn json_column(&mut self, names: &mut Names) -> Result<JsonColumn> {
        let name = self.new_name(names)?;
        if self.eat("for ordinality") {
            return Ok(JsonColumn { name, path: None, result: None });
        }
        let returning = self.formatted_type()?;
        let exists = returning.format.is_none() && self.eat("exists");
        let path = self.after("path", Self::constant_path)?;
        let ty = &returning.ty.name;
        let holds_documents = returning.format.is_some()
            || ty.array
            || ty.name.starts_with('_')
            || matches!(ty.name.as_str(), "json" | "jsonb");
        let implied = if holds_documents { Extract::PLAIN_QUERY } else { Extract::Value };
        let extract =
            if exists { Extract::Exists } else { self.wrapper_and_quotes()?.unwrap_or(implied) };
        Ok(JsonColumn { name, path, result: Some(self.json_result(extract, Some(returning))?) })
    }

    fn constant_path(&mut self) -> Result<Expr> {
        let at = self.at();
        Ok(ExprKind::String(self.optional_string().ok_or_else(|| self.unexpected())?).at(at))
    }

    fn new_name(&mut self, names: &mut Names) -> Result<String> {
        let at = self.at();
        let name = self.name()?;
        if !names.insert(name.clone()) {
            let error = error!(DuplicateAlias, "duplicate JSON_TABLE column or path name: {name}");
            return Err(error.at(at));
        }
        Ok(name)
    }
}
