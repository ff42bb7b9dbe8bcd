//! Calls of functions, operators and aggregates.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, SortExpr};
use itertools::Itertools;

use super::coerce::converts;
use super::overload::{self, Candidate};
use super::{fold, lacking};
use crate::bind::binder::Binder;
use crate::bind::plan::{self, contains};
use crate::bind::scope::Clause;
use crate::bind::subquery::Deferred;
use crate::number::scale::Scale;
use crate::registry::{Body, Call, Param, Signature};
use crate::syntax::ast;
use crate::types::{NO_TYPMOD, ObjectKind, Type};
use crate::values::Coercion;
use crate::{Error, Result, Typed};

impl<'a> Binder<'a> {
    /// Calls a scalar function or an operator, or an aggregate with no further clauses.
    pub(in crate::bind) fn invoke(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let (signature, args) = self.resolve(name, args, &[])?;
        self.build(signature, Call::new(args, self.context))
    }

    fn build(&mut self, signature: &Signature, call: Call<'_>) -> Result<Typed> {
        match &signature.body {
            Body::Scalar(build) => build(call).map(fold),
            Body::Aggregate(build) | Body::OrderedSet(build) | Body::Window(build) => build(call),
            Body::Set(build) => Deferred::rows(build(call)?),
        }
    }

    pub(super) fn call(&mut self, call: &ast::Call) -> Result<Typed> {
        let name = call.name.as_str();
        let overloads = self.registry.overloads(name);
        let aggregates = call.over.is_none()
            && overloads
                .iter()
                .any(|it| matches!(it.body, Body::Aggregate(_) | Body::OrderedSet(_)));
        let outer = self.scope.clause;
        let inner = match (aggregates, &call.over) {
            (true, _) => Clause::plain("aggregate function calls"),
            (_, Some(_)) => {
                Clause { aggregates: outer.aggregates, ..Clause::plain("window function calls") }
            }
            _ => outer,
        };
        let (mut args, mut order, scale) = self.in_clause(inner, |binder| {
            let (args, scale) = binder.arguments(call)?;
            let order: Vec<_> =
                call.order_by.iter().map(|item| binder.expr(&item.expr)).try_collect()?;
            Ok::<_, Error>((args, order, scale))
        })?;
        if overloads.iter().any(|it| !matches!(it.body, Body::Scalar(_))) {
            self.draw_once(&mut args, &mut order);
        }
        if call.within_group {
            args.extend(order.iter().cloned());
        }
        if let Some(schema) =
            call.schema.as_deref().filter(|it| !matches!(*it, "pg_catalog" | "information_schema"))
        {
            return Err(overload::undefined(&format!("{schema}.{name}"), &types_of(&args)));
        }
        if overloads.is_empty() && lacking::is_lacking(name) {
            return Err(Error::unsupported(format_args!("function {name}")));
        }
        if let Some(value) = self.type_function(name, &args, overloads)? {
            return Ok(value);
        }
        if call.variadic && overloads.iter().any(|it| it.variadic) {
            return self.variadic_call(call, args);
        }
        // Under DISTINCT, any other sort key has no one value for each distinct row.
        let sorts_by_arguments =
            order.iter().all(|key| args.iter().any(|arg| arg.expr == key.expr));
        let (signature, mut args) = self.resolve(name, args, &call.arg_names)?;
        let filter = call.filter.as_ref();
        let filter = filter.map(|it| self.clause_condition(it, Clause { name: "FILTER", ..inner }));
        let filter = filter.transpose()?;
        // What precedes WITHIN GROUP is evaluated once for each group, not for each row.
        let (direct, aggregated) =
            args.split_at(if call.within_group { call.args.len() } else { 0 });
        let inputs =
            aggregated.iter().chain(&order).map(|it| &it.expr).chain(&filter).collect_vec();
        let owner = aggregates.then(|| self.aggregating_scope(&inputs)).flatten();
        if owner.is_some() && direct.iter().any(|arg| arg.expr.any_column_refs()) {
            bail!(
                GroupingError,
                "outer-level aggregate cannot contain a lower-level variable in its direct arguments"
            );
        }
        let place = owner.map_or(outer, |level| self.outer_scopes[level].clause);
        check_form(call, signature, place)?;
        if call.distinct && !sorts_by_arguments {
            bail!(
                InvalidColumnReference,
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            );
        }
        self.scope.aggregated |= aggregates && owner.is_none();
        let order_by = match owner {
            Some(_) if order.is_empty() => Vec::new(),
            _ => self.aggregate_order(call, order)?,
        };
        let hidden = if call.over.is_some() { hide_aggregates(&mut args) } else { Vec::new() };
        let (distinct, windowed) = (call.distinct, call.over.is_some());
        let mut result = self.build(
            signature,
            Call { args: args.clone(), context: self.context, distinct, order_by, windowed },
        )?;
        result = self.finite_if_assumed(result);
        if let Some(scale) = scale {
            let greatest = self.invoke("max", vec![Typed::new(scale.expr, Type::Int4)])?;
            let greatest =
                plan::without_padding(greatest.expr, &args.remove(0).expr.is_not_null())?;
            result = self.invoke("round", vec![result, Typed::new(greatest, Type::Int4)])?;
        }
        match (&call.over, filter) {
            (Some(over), filter) => {
                let mut result =
                    self.in_clause(inner, |binder| binder.over(result, over, filter))?;
                plan::replace_in([&mut result.expr], |node| {
                    Ok(hidden
                        .iter()
                        .find(|(stand_in, _)| stand_in == node)
                        .map(|(_, arg)| arg.clone()))
                })?;
                Ok(result)
            }
            (None, filter) => {
                if let Some(filter) = filter {
                    result.expr = plan::filtered(result.expr, &filter)?;
                }
                match owner {
                    Some(level) => self.lift_aggregate(result, level),
                    None => Ok(result),
                }
            }
        }
    }

    /// The sum of a `CASE` is the common use of mixed scales, and must be quick. So its terms share
    /// the widest scale, and this also gives the scale that each would have had, if that varies.
    fn arguments(&mut self, call: &ast::Call) -> Result<(Vec<Typed>, Option<Scale>)> {
        if call.name == "avg" || (call.name == "sum" && self.fixes_digits) {
            return Ok((self.widening_scales(|binder| binder.exprs(&call.args))?, None));
        }
        let exact = self.exprs(&call.args)?;
        if let ("sum", [term], None, false) = (&*call.name, &exact[..], &call.over, call.distinct)
            && term.ty == Type::NUMERIC
            && !term.expr.is_volatile()
            && let Some(scale) = Scale::of(&term.expr)
        {
            let widened = self.widening_scales(|binder| binder.exprs(&call.args))?;
            if widened[0].ty != Type::NUMERIC {
                return Ok((widened, Some(scale).filter(Scale::varies)));
            }
        }
        Ok((exact, None))
    }

    /// Gives each volatile argument a column of its own. Equal calls are computed once, and a
    /// builder may use an argument twice.
    fn draw_once(&mut self, args: &mut [Typed], order: &mut [Typed]) {
        for arg in args.iter_mut().filter(|arg| arg.expr.is_volatile()) {
            let drawn = self.precomputed(arg.clone());
            order.iter_mut().filter(|key| *key == arg).for_each(|key| *key = drawn.clone());
            *arg = drawn;
        }
    }

    /// A call whose last argument is `VARIADIC array`.
    fn variadic_call(&mut self, call: &ast::Call, mut args: Vec<Typed>) -> Result<Typed> {
        let undefined = overload::undefined(&call.name, &types_of(&args));
        let Some(mut list) = args.pop() else { return Err(undefined) };
        args.push(Typed::null(Type::Unknown)?);
        let resolved = self.resolve(&call.name, args, &call.arg_names).ok();
        let Some((signature, mut args)) =
            resolved.filter(|(it, args)| it.variadic && it.params.len() == args.len())
        else {
            return Err(undefined);
        };
        check_form(call, signature, self.scope.clause)?;
        if let Some(Param::Is(element)) = signature.params.last() {
            let ty = element.clone().array();
            if !converts(&list.ty, &ty, Coercion::Implicit) {
                return Err(undefined);
            }
            list = self.coerce(list, &ty)?;
        }
        if list.ty.element().is_none() {
            bail!(DatatypeMismatch, "VARIADIC argument must be an array");
        }
        args.pop();
        signature.spread(args, list, self.context)
    }

    /// Calls that depend on the type that an argument was written with, and casts that are spelt as calls, such as `date(x)`.
    fn type_function(
        &mut self,
        name: &str,
        args: &[Typed],
        overloads: &[Signature],
    ) -> Result<Option<Typed>> {
        let [arg] = args else { return Ok(None) };
        if name == "pg_typeof" {
            let oid = ScalarValue::UInt32(Some(arg.ty.oid()));
            let constant = Typed::constant(oid, Type::Reg(ObjectKind::Type));
            // An aggregate or a subquery within must still be planned.
            let arm = (arg.expr.clone().is_null(), constant.clone());
            return Ok(Some(super::choose(vec![arm], constant)));
        }
        if let ("pg_column_size", Type::Unknown, Some(text)) = (name, &arg.ty, arg.as_str()) {
            // PostgreSQL holds an untyped literal as a C string.
            return Ok(Some(Typed::constant((text.len() as i32 + 1).into(), Type::Int4)));
        }
        match Type::from_name(name) {
            Some(_) if matches!(arg.ty, Type::Record(_)) => Ok(None),
            Some(ty) if matches!(overload::choose(overloads, &types_of(args), &[]), Ok(None)) => {
                self.cast_value(arg.clone(), &ty, NO_TYPMOD, 0)
                    .map(Some)
                    .map_err(Error::without_position)
            }
            _ => Ok(None),
        }
    }

    /// The overload of a call, and an argument of the right type for each of its parameters.
    fn resolve(
        &mut self,
        name: &str,
        args: Vec<Typed>,
        names: &[String],
    ) -> Result<(&'a Signature, Vec<Typed>)> {
        let types = types_of(&args);
        let candidate = overload::choose(self.registry.overloads(name), &types, names)?
            .ok_or_else(|| overload::undefined(name, &types))?;
        let element = candidate.element_type(&types).unwrap_or(Type::Text);
        let Candidate { signature, positions } = candidate;
        let first_default = signature.params.len() - signature.defaults.len();
        let defaults =
            (first_default..).zip(signature.defaults).filter(|(it, _)| !positions.contains(it));
        let defaults =
            defaults.map(|(it, text)| (it, Typed { ty: Type::Unknown, ..Typed::text(*text) }));
        let placed =
            positions.iter().copied().zip(args).chain(defaults).sorted_by_key(|(it, _)| *it);
        let (params, args): (Vec<_>, Vec<_>) =
            placed.map(|(it, arg)| (&signature.params[it], arg)).unzip();
        let args = params.iter().zip(args).map(|(param, arg)| match param {
            Param::Is(ty) => self.coerce(arg, ty),
            Param::Any => self.plain(arg),
            Param::Element | Param::NonArray => self.coerce(arg, &element),
            Param::Array => self.coerce(arg, &element.clone().array()),
        });
        let args = args.try_collect()?;
        Ok((signature, self.share_storage(name, &params, args)?))
    }

    /// Stores the elements of all polymorphic arguments in one form.
    fn share_storage(
        &mut self,
        name: &str,
        params: &[&Param],
        args: Vec<Typed>,
    ) -> Result<Vec<Typed>> {
        let elements = params.iter().zip(&args).filter_map(|(param, arg)| match param {
            Param::Is(_) | Param::Any => None,
            Param::Element | Param::NonArray => Some(arg.clone()),
            Param::Array => Some(Typed { ty: arg.ty.innermost().clone(), ..arg.clone() }),
        });
        let Some(shared) = self.common_storage(&elements.collect_vec(), name)? else {
            return Ok(args);
        };
        let stored = params.iter().zip(args).map(|(param, arg)| match param {
            Param::Is(_) | Param::Any => Ok(arg),
            Param::Element | Param::NonArray => self.convert(arg, &shared),
            Param::Array => {
                let dimensions = std::iter::successors(arg.ty.element(), |ty| ty.element());
                let ty = dimensions.fold(shared.clone(), |inner, _| inner.array());
                self.convert(arg, &ty)
            }
        });
        stored.collect()
    }

    fn aggregate_order(&mut self, call: &ast::Call, order: Vec<Typed>) -> Result<Vec<SortExpr>> {
        if order.is_empty() && call.name.contains("_agg") && !call.distinct && call.over.is_none() {
            return Ok(self.scope.input_order.clone());
        }
        let keys = order.into_iter().zip(&call.order_by);
        keys.map(|(key, item)| Ok(self.key(key)?.sort(!item.descending, item.nulls_first)))
            .collect()
    }
}

/// Swaps the arguments that hold aggregates for stand-ins, which it returns beside them. A window
/// applies to the outer `sum` of `sum(sum(x)) OVER ()` alone.
fn hide_aggregates(args: &mut [Typed]) -> Vec<(Expr, Expr)> {
    let holds_one =
        |arg: &&mut Typed| contains(&arg.expr, |it| matches!(it, Expr::AggregateFunction(_)));
    let hide = |(index, arg): (usize, &mut Typed)| {
        let stand_in = plan::placeholder(format!("argument {index}"), &arg.ty);
        (stand_in.clone(), std::mem::replace(&mut arg.expr, stand_in))
    };
    args.iter_mut().filter(holds_one).enumerate().map(hide).collect()
}

fn types_of(args: &[Typed]) -> Vec<Type> {
    let seen =
        |arg: &Typed| if matches!(arg.ty, Type::Nested(_)) { Type::Jsonb } else { arg.ty.clone() };
    args.iter().map(seen).collect()
}

/// Checks that a call's clauses suit its function, and that the function suits its place.
fn check_form(call: &ast::Call, signature: &Signature, clause: Clause) -> Result<()> {
    let name = &call.name;
    let place = if clause.name.is_empty() { "FROM" } else { clause.name };
    let ordered = !call.order_by.is_empty();
    match (&signature.body, &call.over) {
        (Body::Scalar(_) | Body::Set(_), over)
            if call.star || call.distinct || ordered || call.filter.is_some() || over.is_some() =>
        {
            bail!(WrongObjectType, "{name} is not an aggregate or window function")
        }
        (Body::Set(_), _) if !clause.sets => {
            bail!(FeatureNotSupported, "set-returning functions are not allowed here, in {place}")
        }
        (Body::Scalar(_) | Body::Set(_), _) => Ok(()),
        (Body::OrderedSet(_), _) if !call.within_group => {
            bail!(WrongObjectType, "WITHIN GROUP is required for ordered-set aggregate {name}")
        }
        (Body::Aggregate(_) | Body::Window(_), _) if call.within_group => {
            bail!(
                WrongObjectType,
                "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
            )
        }
        (Body::Aggregate(_), _) if call.args.is_empty() && !call.star => {
            bail!(
                WrongObjectType,
                "{name}(*) must be used to call a parameterless aggregate function"
            )
        }
        (Body::Window(_), None) => {
            bail!(WrongObjectType, "window function {name} requires an OVER clause")
        }
        (_, Some(_)) if !clause.windows => {
            bail!(WindowingError, "window functions are not allowed in {place}")
        }
        (_, Some(_)) if call.distinct || ordered => {
            Err(Error::unsupported("DISTINCT or ORDER BY among a window function's arguments"))
        }
        (Body::Window(_), _) if call.filter.is_some() => {
            Err(Error::unsupported("FILTER for a window function that is not an aggregate"))
        }
        (_, None) if !clause.aggregates => {
            bail!(GroupingError, "aggregate functions are not allowed in {place}")
        }
        _ => Ok(()),
    }
}
