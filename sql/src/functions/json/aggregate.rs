//! Aggregates that make one document of a group's rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use datafusion::common::ScalarValue;

use super::Flavor;
use super::build::{Rules, check_key_type, part};
use crate::functions::array::{gather, row};
use crate::registry::native::{Native, Text};
use crate::registry::{Body, Call, Kernel, Param, Registry};
use crate::types::Type;
use crate::values::json::export;
use crate::values::nested;
use crate::{Error, Result, Typed};

/// What `JSON_ARRAYAGG` calls, with a value and the [`clauses`].
pub(crate) const ARRAY_AGGREGATE: &str = "sql_json_array_agg";
/// What `JSON_OBJECTAGG` calls, with a key, a value and the [`clauses`].
pub(crate) const OBJECT_AGGREGATE: &str = "sql_json_object_agg";

type Build = fn(&Call<'_>, Flavor, Rules) -> Result<Typed>;

pub(super) fn register(registry: &mut Registry, flavor: Flavor) {
    let rules =
        |name: &str| Rules { skip_nulls: name.contains("strict"), unique: name.contains("unique") };
    for name in flavor.pick(["json_agg", "json_agg_strict"], ["jsonb_agg", "jsonb_agg_strict"]) {
        let body = Body::aggregate(move |call| array(&call, flavor, rules(name)));
        registry.add(name, [Param::Any], flavor.ty(), body);
    }
    for name in flavor.pick(
        [
            "json_object_agg",
            "json_object_agg_strict",
            "json_object_agg_unique",
            "json_object_agg_unique_strict",
        ],
        [
            "jsonb_object_agg",
            "jsonb_object_agg_strict",
            "jsonb_object_agg_unique",
            "jsonb_object_agg_unique_strict",
        ],
    ) {
        let body = Body::aggregate(move |call| object(&call, flavor, rules(name)));
        registry.add(name, [Param::Any, Param::Any], flavor.ty(), body);
    }
    if flavor == Flavor::Json {
        let standard: [(_, _, Build); 2] =
            [(ARRAY_AGGREGATE, 1, array), (OBJECT_AGGREGATE, 2, object)];
        for (name, count, build) in standard {
            let body = Body::aggregate(move |call| {
                let (flavor, rules) = clauses(&call.args[..count], &call.args[count..])?;
                build(&call, flavor, rules)
            });
            let params = [vec![Param::Any; count], vec![Type::Bool.into(); 3]].concat();
            registry.add(name, params, Type::Json, body);
        }
    }
}

/// Reads three constants: whether NULLs are left out, whether keys must be unique, and whether the
/// result is `jsonb`. If the last is NULL, the `values` decide.
fn clauses(values: &[Typed], flags: &[Typed]) -> Result<(Flavor, Rules)> {
    let flag = |index: usize| match flags[index].as_constant() {
        Some(ScalarValue::Boolean(flag)) => Ok(*flag),
        _ => Err(Error::unsupported("an option of a JSON aggregate that is not constant")),
    };
    let flavor = match flag(2)? {
        Some(true) => Flavor::Jsonb,
        Some(false) => Flavor::Json,
        None => Flavor::of(values.iter().map(|value| &value.ty)),
    };
    Ok((flavor, Rules { skip_nulls: flag(0)? == Some(true), unique: flag(1)? == Some(true) }))
}

fn array(call: &Call<'_>, flavor: Flavor, rules: Rules) -> Result<Typed> {
    let (ty, context) = (call.args[0].ty.clone(), Arc::clone(call.context));
    let name = rules.name(flavor.pick("json_agg", "jsonb_agg"));
    // PostgreSQL starts a line for each array or row.
    let own_lines = ty.element().is_some() || matches!(ty, Type::Record(_));
    let kernel = Kernel::new(name, flavor.ty(), move |args, _| {
        let groups = nested::compact(args[0].as_list())?;
        let values = export(groups.values(), &ty, &context)?;
        documents(&groups, flavor, &|row| {
            let mut text = String::from("[");
            for index in
                nested::range(&groups, row).filter(|&at| !rules.skip_nulls || values.is_valid(at))
            {
                if text.len() > 1 {
                    text.push_str(if own_lines && values.is_valid(index) { ", \n " } else { ", " });
                }
                text.push_str(part(&values, index).unwrap_or("null"));
            }
            Ok(text + "]")
        })
    });
    Ok(kernel.call([gather(call.args[0].clone(), call)?]))
}

fn object(call: &Call<'_>, flavor: Flavor, rules: Rules) -> Result<Typed> {
    let (key, value) = (call.args[0].clone(), call.args[1].clone());
    check_key_type(&key.ty)?;
    let (key_type, value_type, context) =
        (key.ty.clone(), value.ty.clone(), Arc::clone(call.context));
    let name = rules.name(flavor.pick("json_object_agg", "jsonb_object_agg"));
    let kernel = Kernel::new(name, flavor.ty(), move |args, _| {
        let groups = nested::compact(args[0].as_list())?;
        let keys = export(groups.values().as_struct().column(0), &key_type, &context)?;
        let values = export(groups.values().as_struct().column(1), &value_type, &context)?;
        documents(&groups, flavor, &|row| {
            let pairs = nested::range(&groups, row).map(|at| (part(&keys, at), part(&values, at)));
            Ok(format!("{{ {} }}", rules.members(pairs, flavor)?))
        })
    });
    Ok(kernel.call([gather(row(vec![("key".into(), key), ("value".into(), value)])?, call)?]))
}

/// A document for each group that has rows.
fn documents(
    groups: &ListArray,
    flavor: Flavor,
    write: &dyn Fn(usize) -> Result<String>,
) -> Result<ArrayRef> {
    let document = |row| groups.is_valid(row).then(|| Ok(flavor.store(write(row)?)?.into()));
    Ok(Text::collect(
        (0..groups.len()).map(|row| document(row).transpose()).collect::<Result<_>>()?,
    ))
}
