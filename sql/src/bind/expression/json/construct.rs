//! The functions that make, print and check JSON.

use datafusion::logical_expr::lit;
use itertools::Itertools;

use super::{is_document, is_string, returned_type};
use crate::bind::binder::Binder;
use crate::bind::expression::coerce::converts;
use crate::functions::json::{self, Flavor, Rules};
use crate::registry::Call;
use crate::syntax::ast::{self, ExprKind, JsonValue, Returning};
use crate::types::Type;
use crate::values::Coercion;
use crate::{Result, Typed};

impl Binder<'_> {
    pub(super) fn json_parse(&mut self, written: &JsonValue, unique: bool) -> Result<Typed> {
        let value = self.formatted(written)?;
        let value = self.decoded(value)?;
        if unique && !is_string(&value.ty) {
            bail!(DatatypeMismatch, "cannot use non-string types with WITH UNIQUE KEYS clause");
        }
        let document = self.convert(value, &Type::Json)?;
        Ok(if unique { json::with_unique_keys(document, self.context) } else { document })
    }

    pub(super) fn json_serialize(
        &mut self,
        written: &JsonValue,
        returning: Option<&Returning>,
    ) -> Result<Typed> {
        let value = self.formatted(written)?;
        let document = self.parsed(value).map_err(|error| error.at(written.expr.at))?;
        let Some(returning) = returning else { return self.convert(document, &Type::Text) };
        let ty = returned_type(returning, "")?.ty;
        if !is_string(&ty) && ty != Type::Bytea {
            return Err(error!(
                DatatypeMismatch,
                "cannot use type {ty} in RETURNING clause of JSON_SERIALIZE()"
            )
            .with_hint("Try returning a string type or bytea."));
        }
        self.returned(document, Some(returning))
    }

    pub(super) fn json_object(
        &mut self,
        members: &[(ast::Expr, JsonValue)],
        rules: Rules,
        returning: Option<&Returning>,
    ) -> Result<Typed> {
        let mut args = Vec::new();
        for (key, value) in members {
            args.push(self.expr(key).and_then(|key| self.plain(key))?);
            args.push(self.json_part(value)?);
        }
        let flavor = flavor(&args, returning)?;
        let object = json::object(Call::new(args, self.context), flavor, rules)?;
        self.returned(object, returning)
    }

    pub(super) fn json_array(
        &mut self,
        elements: &[JsonValue],
        rules: Rules,
        returning: Option<&Returning>,
    ) -> Result<Typed> {
        let args: Vec<_> = elements.iter().map(|it| self.json_part(it)).try_collect()?;
        let flavor = flavor(&args, returning)?;
        let array = json::array(Call::new(args, self.context), flavor, rules)?;
        self.returned(array, returning)
    }

    pub(super) fn is_json(
        &mut self,
        operand: &ast::Expr,
        shape: &str,
        unique: bool,
    ) -> Result<Typed> {
        let value = self.expr(operand).and_then(|value| self.plain(value))?;
        let value = self.decoded(value)?;
        if !is_string(&value.ty) && !is_document(&value.ty) {
            bail!(DatatypeMismatch, "cannot use type {} in IS JSON predicate", value.ty);
        }
        let args =
            [self.convert(value, &Type::Text)?, Typed::text(shape), Typed::boolean(lit(unique))];
        Ok(json::is_json(self.context).call(args))
    }

    /// An element or a member's value, which `FORMAT JSON` makes a document rather than a string.
    pub(super) fn json_part(&mut self, written: &JsonValue) -> Result<Typed> {
        let value = match &written.expr.kind {
            ExprKind::Star(qualifier) if qualifier.is_empty() => {
                let fields = self.star(qualifier, written.expr.at)?;
                let Ok(field) = fields.into_iter().exactly_one() else {
                    bail!(SyntaxError, "subquery must return only one column")
                };
                self.in_format(field.value, written)?
            }
            _ => self.formatted(written)?,
        };
        match &written.format {
            Some(format) => self.parsed(value).map_err(|error| error.at(format.at)),
            None => Ok(value),
        }
    }

    /// The document that a value is, or spells.
    fn parsed(&mut self, value: Typed) -> Result<Typed> {
        match self.decoded(value)? {
            document if is_document(&document.ty) => Ok(document),
            text if is_string(&text.ty) => self.convert(text, &Type::Json),
            _ => bail!(DatatypeMismatch, "cannot use non-string types with FORMAT JSON"),
        }
    }

    /// A document as the type after `RETURNING`.
    pub(super) fn returned(
        &mut self,
        document: Typed,
        returning: Option<&Returning>,
    ) -> Result<Typed> {
        let Some(returning) = returning else { return Ok(document) };
        let column = returned_type(returning, "")?;
        if column.ty == Type::Bytea {
            let text = self.convert(document, &Type::Text)?;
            return self.invoke("convert_to", vec![text, Typed::text("UTF8")]);
        }
        if !converts(&document.ty, &column.ty, Coercion::Assignment) {
            let error = error!(CannotCoerce, "cannot cast type {} to {}", document.ty, column.ty);
            return Err(error.at(returning.ty.name.at));
        }
        json::assign(document, &column, self.context)
    }
}

/// Without `RETURNING`, a constructor makes `jsonb` if it is given any.
fn flavor(args: &[Typed], returning: Option<&Returning>) -> Result<Flavor> {
    Ok(match returning {
        Some(returning) => Flavor::of([&returned_type(returning, "")?.ty]),
        None => Flavor::of(args.iter().map(|arg| &arg.ty)),
    })
}
