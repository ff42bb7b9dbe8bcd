//! Aggregates that take `WITHIN GROUP`: percentiles, `mode` and hypothetical ranks.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType};
use arrow::row::Rows;
use itertools::Itertools;

use crate::datetime::Span;
use crate::functions::array::{gather, row};
use crate::number::float::Float;
use crate::number::float_text;
use crate::registry::native::Native;
use crate::registry::{Body, Call, Kernel, Param, Registry};
use crate::types::Type;
use crate::values::{self, Coercion, Lambda, nested, sortable_rows};
use crate::{Result, Typed};

pub(super) fn register(registry: &mut Registry) {
    for ty in [Type::Float8, Type::Interval] {
        for (fraction, returns) in
            [(Type::Float8, ty.clone()), (Type::Float8.array(), ty.clone().array())]
        {
            let body = Body::ordered_set(|call| percentile("percentile_cont", &call, continuous));
            registry.add("percentile_cont", [fraction, ty.clone()], returns, body);
        }
    }
    for (fraction, returns) in
        [(Type::Float8, Param::Element), (Type::Float8.array(), Param::Array)]
    {
        let body = Body::ordered_set(|call| percentile("percentile_disc", &call, discrete));
        registry.add("percentile_disc", [Param::Is(fraction), Param::Element], returns, body);
    }
    registry.add("mode", [Param::Element], Param::Element, Body::ordered_set(mode));

    for (name, returns) in [
        ("rank", Type::Int8),
        ("dense_rank", Type::Int8),
        ("percent_rank", Type::Float8),
        ("cume_dist", Type::Float8),
    ] {
        let ty = returns.clone();
        let body = Body::ordered_set(move |call| hypothetical_rank(name, ty.clone(), &call));
        registry.add(name, [Param::Any], returns, body).variadic();
    }
}

fn unsorted(value: Typed, call: &Call<'_>) -> Result<Typed> {
    gather(value, &Call::new(Vec::new(), call.context))
}

fn directions(call: &Call<'_>) -> Vec<SortOptions> {
    call.order_by.iter().map(|sort| SortOptions::new(!sort.asc, sort.nulls_first)).collect()
}

/// The values of each group that are not NULL, with the means to rank them.
struct Groups<'a> {
    lists: &'a ListArray,
    keys: Rows,
}

/// A value's position, behind the start of its key so that most comparisons stay in the cache.
type Entry = (u128, u32);

impl<'a> Groups<'a> {
    fn new(lists: &'a ListArray, key: &Lambda, direction: SortOptions) -> Result<Self> {
        let keys = sortable_rows(&[key.apply(&[Arc::clone(lists.values())])?], &[direction])?;
        Ok(Self { lists, keys })
    }

    fn entries(&self, group: usize) -> Vec<Entry> {
        let nulls = self.lists.values().nulls();
        let rows =
            nested::range(self.lists, group).filter(|at| nulls.is_none_or(|n| n.is_valid(*at)));
        let entry = |at: usize| {
            let (key, mut prefix) = (self.keys.row(at).data(), [0; 16]);
            let length = key.len().min(prefix.len());
            prefix[..length].copy_from_slice(&key[..length]);
            (u128::from_be_bytes(prefix), at as u32)
        };
        rows.map(entry).collect()
    }

    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        a.0.cmp(&b.0).then_with(|| self.keys.row(a.1 as usize).cmp(&self.keys.row(b.1 as usize)))
    }
}

/// The two values that a percentile lies between, and how far it is from the first.
type Between = Option<(u32, u32, f64)>;

/// Where a fraction falls among so many values, counted from 0.
type Place = fn(f64, f64) -> f64;

fn continuous(fraction: f64, count: f64) -> f64 {
    fraction * (count - 1.0)
}

fn discrete(fraction: f64, count: f64) -> f64 {
    (fraction * count).ceil().max(1.0) - 1.0
}

fn percentile(name: &str, call: &Call<'_>, place: Place) -> Result<Typed> {
    let (fractions, value) = (call.args[0].clone(), call.args[1].clone());
    let (key, direction) = (Lambda::key(&value.ty)?, directions(call)[0]);
    let depth = nested::depth(&fractions.ty);
    let (name, returns) = (format!("{name}[{direction}]"), nested::array_of(&value.ty, depth));
    let kernel = Kernel::new(name, returns, move |args, _| {
        let groups = Groups::new(args[1].as_list(), &key, direction)?;
        if depth == 0 {
            let fractions = args[0].as_primitive::<Float64Type>().iter().enumerate();
            let found = fractions.map(|(group, fraction)| groups.find(group, &[fraction], place));
            return interpolate(groups.lists.values(), found.flatten_ok().try_collect()?);
        }
        // A group without values gives NULL, rather than an array of them.
        let occupied = (0..args[1].len()).map(|group| !groups.entries(group).is_empty()).collect();
        let shapes = nested::with_nulls(&args[0], Some(&occupied))?;
        let flat = nested::flatten(&shapes, depth)?;
        let found = flat.iter().enumerate().map(|(group, fractions)| {
            let fractions = fractions.iter().flat_map(|list| list.as_primitive::<Float64Type>());
            groups.find(group, &fractions.collect_vec(), place)
        });
        let results = interpolate(groups.lists.values(), found.flatten_ok().try_collect()?)?;
        nested::map_elements(&shapes, depth, &|_| Ok(Arc::clone(&results)))
    });
    Ok(kernel.call([fractions, unsorted(value, call)?]))
}

impl Groups<'_> {
    fn find(&self, group: usize, fractions: &[Option<f64>], place: Place) -> Result<Vec<Between>> {
        if let Some(bad) = fractions.iter().flatten().find(|f| !(0.0..=1.0).contains(*f)) {
            let bad = float_text(*bad);
            bail!(NumericValueOutOfRange, "percentile value {bad} is not between 0 and 1");
        }
        let mut entries = self.entries(group);
        let count = entries.len();
        // A few values are found quicker by selection, and many by sorting.
        let sorted = fractions.len() > 4;
        if sorted {
            entries.sort_unstable_by(|a, b| self.compare(a, b));
        }
        let mut nth = |rank: f64| match sorted {
            true => entries[rank as usize].1,
            false => entries.select_nth_unstable_by(rank as usize, |a, b| self.compare(a, b)).1.1,
        };
        let between = |fraction: &Option<f64>| {
            let rank = place(fraction.filter(|_| count > 0)?, count as f64);
            Some((nth(rank.floor()), nth(rank.ceil()), rank.fract()))
        };
        Ok(fractions.iter().map(between).collect())
    }
}

fn interpolate(values: &ArrayRef, found: Vec<Between>) -> Result<ArrayRef> {
    match values.data_type() {
        DataType::Float64 => {
            let value = |at: u32| values.as_primitive::<Float64Type>().value(at as usize);
            let blend = |(low, high, part)| match part {
                0.0 => value(low),
                _ => (value(low) + part * (value(high) - value(low))).canonical(),
            };
            Ok(Arc::new(found.into_iter().map(|found| found.map(blend)).collect::<Float64Array>()))
        }
        DataType::Interval(_) => {
            let spans = values.as_primitive::<IntervalMonthDayNanoType>();
            let value = |at: u32| Span::from(spans.value(at as usize));
            let blend = |(low, high, part)| match part {
                0.0 => Ok(value(low)),
                _ => value(high).plus(value(low).negated()?)?.times(part)?.plus(value(low)),
            };
            Ok(Span::collect(
                found.into_iter().map(|found| found.map(blend).transpose()).try_collect()?,
            ))
        }
        _ => {
            let positions = found.into_iter().map(|found| found.map(|(low, ..)| low));
            Ok(take(values, &positions.collect::<UInt32Array>(), None)?)
        }
    }
}

/// The most frequent value, and of several the first in the given order.
fn mode(call: Call<'_>) -> Result<Typed> {
    let value = call.args[0].clone();
    let (key, direction) = (Lambda::key(&value.ty)?, directions(&call)[0]);
    let kernel = Kernel::new(format!("mode[{direction}]"), value.ty.clone(), move |args, rows| {
        let groups = Groups::new(args[0].as_list(), &key, direction)?;
        let most_frequent = |group| {
            let mut entries = groups.entries(group);
            entries.sort_unstable_by(|a, b| groups.compare(a, b));
            let runs = entries.chunk_by(|a, b| groups.compare(a, b).is_eq());
            runs.rev().max_by_key(|run| run.len()).map(|run| run[0].1)
        };
        let positions: UInt32Array = (0..rows).map(most_frequent).collect();
        Ok(take(groups.lists.values(), &positions, None)?)
    });
    Ok(kernel.call([unsorted(value, &call)?]))
}

/// The rank that the direct arguments would have as one more row of the group.
fn hypothetical_rank(name: &'static str, returns: Type, call: &Call<'_>) -> Result<Typed> {
    let directions = directions(call);
    let (candidates, columns) = call.args.split_at(call.args.len() - directions.len());
    if candidates.len() != columns.len() {
        let types = call.args.iter().map(|arg| &arg.ty).format(", ");
        return Err(error!(UndefinedFunction, "function {name}({types}) does not exist")
            .with_hint(format!(
                "To use the hypothetical-set aggregate {name}, the number of hypothetical direct \
                 arguments (here {}) must match the number of ordering columns (here {}).",
                candidates.len(),
                columns.len()
            )));
    }
    let (mut args, mut fields, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for (candidate, column) in candidates.iter().zip(columns) {
        let ty = common_type(candidate, &column.ty)?;
        args.push(values::convert(candidate.clone(), &ty, call.context)?);
        fields.push((String::new(), values::convert(column.clone(), &ty, call.context)?));
        keys.push(Lambda::key(&ty)?);
    }
    args.push(unsorted(row(fields)?, call)?);

    let label = format!("{name}[{}]", directions.iter().format(", "));
    let kernel = Kernel::new(label, returns, move |args, groups| {
        let sort_keys = |columns: &[ArrayRef]| {
            let keys = keys.iter().zip(columns).map(|(key, c)| key.apply(std::slice::from_ref(c)));
            sortable_rows(&keys.collect::<Result<Vec<_>>>()?, &directions)
        };
        let lists = args[keys.len()].as_list();
        let (candidates, rows) =
            (sort_keys(args)?, sort_keys(lists.values().as_struct().columns())?);
        let members = |group| nested::range(lists, group).map(|at| rows.row(at));
        let candidates = &candidates;
        let before = |group| members(group).filter(move |row| *row < candidates.row(group));
        let share = |group| match (name, members(group).len() as f64) {
            ("percent_rank", size) => before(group).count() as f64 / size.max(1.0),
            (_, size) => {
                let up_to = members(group).filter(|row| *row <= candidates.row(group));
                (up_to.count() + 1) as f64 / (size + 1.0)
            }
        };
        let ranks = |ahead: &dyn Fn(usize) -> usize| -> ArrayRef {
            Arc::new((0..groups).map(|group| ahead(group) as i64 + 1).collect::<Int64Array>())
        };
        Ok(match name {
            "rank" => ranks(&|group| before(group).count()),
            "dense_rank" => ranks(&|group| before(group).unique().count()),
            _ => Arc::new((0..groups).map(share).collect::<Float64Array>()),
        })
    });
    Ok(kernel.call(args))
}

fn common_type(candidate: &Typed, column: &Type) -> Result<Type> {
    let converts = |from, to| values::coercion(from, to) == Some(Coercion::Implicit);
    // An untyped literal arrives as text.
    let literal = candidate.ty == Type::Text && candidate.as_constant().is_some();
    let ty = match &candidate.ty {
        ty if ty == column => return Ok(ty.clone()),
        ty if literal || ty.oid() == column.oid() || converts(ty, column) => column,
        ty if converts(column, ty) => ty,
        ty => bail!(DatatypeMismatch, "WITHIN GROUP types {column} and {ty} cannot be matched"),
    };
    Ok(if matches!(ty, Type::Numeric(_)) { Type::NUMERIC } else { ty.clone() })
}
