//! What manifest lists and manifests say of a table's columns, in the form that filters judge.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use lakegate_sql::types::Type;

use super::declared::Declared;
use super::manifest::{Content, Format};
use super::manifest_list::Listed;
use super::partition::{PartitionSpec, Span, Transform, buckets};
use super::schema::{Field, Schema};
use super::value::{Primitive, Value};
use super::version::{Run, bytes_at};
use crate::prune::{Bounds, ColumnBounds, Counts};

/// What is known of one field in one container.
#[derive(Clone, Default)]
pub(super) struct Facts<'a> {
    span: Span<'a>,
    has_null: Option<bool>,
    has_nan: Option<bool>,
    all_null: Option<bool>,
    nulls: Option<i64>,
    bytes: Option<i64>,
}

/// A manifest, or some files, whose partition values are known.
pub(super) trait Partitioned {
    fn containers(&self) -> usize;
    fn spec(&self) -> &PartitionSpec;
    /// Appends, for each container, the facts of the spec's field at `position`.
    fn partition_facts<'a>(&'a self, position: usize, ty: Primitive, facts: &mut Vec<Facts<'a>>);
}

impl Partitioned for (&Listed, &PartitionSpec) {
    fn containers(&self) -> usize {
        1
    }

    fn spec(&self) -> &PartitionSpec {
        self.1
    }

    fn partition_facts<'a>(&'a self, position: usize, ty: Primitive, facts: &mut Vec<Facts<'a>>) {
        let summaries = Some(&self.0.summaries).filter(|all| all.len() == self.1.fields.len());
        facts.push(summaries.map_or_else(Facts::default, |summaries| {
            let summary = &summaries[position];
            let decode = |bound: &'a Option<Box<[u8]>>| ty.decode(bound.as_deref()?);
            Facts {
                span: (decode(&summary.lower), decode(&summary.upper)),
                has_null: summary.contains_null,
                has_nan: summary.contains_nan,
                ..Facts::default()
            }
        }));
    }
}

impl Partitioned for Run<'_> {
    fn containers(&self) -> usize {
        self.rows.len()
    }

    fn spec(&self) -> &PartitionSpec {
        self.spec
    }

    fn partition_facts<'a>(&'a self, position: usize, ty: Primitive, facts: &mut Vec<Facts<'a>>) {
        let values = self.partition_values(position);
        facts.extend(self.rows.iter().map(|row| {
            let is_null = values.map(|values| values.is_null(*row));
            let value = bytes_at(values, *row).and_then(|bytes| ty.decode(bytes));
            let has_nan = value.as_ref().and_then(Value::as_float).map(f64::is_nan);
            let span = (value.clone(), value);
            Facts { span, has_null: is_null, has_nan, all_null: is_null, ..Facts::default() }
        }));
    }
}

/// Bounds that follow from partition values, each under the spec that wrote it.
pub(super) struct PartitionBounds<'a, T> {
    pub(super) schema: &'a Schema,
    pub(super) groups: &'a [T],
}

impl<T: Partitioned> Bounds for PartitionBounds<'_, T> {
    fn containers(&self) -> usize {
        self.groups.iter().map(T::containers).sum()
    }

    fn column(&self, index: usize) -> Option<ColumnBounds> {
        self.field(index, &[])
    }

    fn field(&self, index: usize, path: &[String]) -> Option<ColumnBounds> {
        let field = self.schema.field(index, path)?;
        let source = field.primitive()?;
        let finest = |group: &T| {
            let derived = group.spec().derived_from(field.id);
            derived.filter(|(_, transform)| *transform < Transform::Void).min_by_key(|(_, t)| *t)
        };
        self.groups.iter().find_map(finest)?;
        let mut facts = Vec::with_capacity(self.containers());
        for group in self.groups {
            let start = facts.len();
            let Some((position, transform)) = finest(group) else {
                facts.resize(start + group.containers(), Facts::default());
                continue;
            };
            group.partition_facts(position, transform.result(source), &mut facts);
            for facts in &mut facts[start..] {
                facts.span = transform.preimage(source, std::mem::take(&mut facts.span));
            }
        }
        to_bounds(field, &facts)
    }

    fn may_hold(&self, index: usize, values: &ArrayRef) -> Option<BooleanBuffer> {
        let field = self.schema.fields.get(index)?;
        let stored = field.primitive()?.sql().storage();
        let values = &match field.declared.as_ref().map(|declared| &declared.ty) {
            Some(Type::Bpchar) => return None,
            Some(Type::Int2) => cast(values, &stored).ok()?,
            _ => Some(Arc::clone(values)).filter(|values| *values.data_type() == stored)?,
        };
        let mut may = Vec::with_capacity(self.containers());
        let (mut hashed, mut facts) = ((0, Vec::new()), Vec::new());
        for group in self.groups {
            let start = may.len();
            may.resize(start + group.containers(), true);
            for (position, transform) in group.spec().derived_from(field.id) {
                let Transform::Bucket(count) = transform else { continue };
                if hashed.0 != count {
                    hashed = (count, buckets(values, count)?);
                }
                group.partition_facts(position, Primitive::Int, &mut facts);
                for (may, Facts { span, .. }) in may[start..].iter_mut().zip(facts.drain(..)) {
                    let bound = |value: Option<Value<'_>>| value?.as_integer::<i32>();
                    if let (Some(lower), Some(upper)) = (bound(span.0), bound(span.1))
                        && lower <= upper
                    {
                        let first = hashed.1.partition_point(|bucket| *bucket < lower);
                        *may &= hashed.1.get(first).is_some_and(|bucket| *bucket <= upper);
                    }
                }
            }
        }
        Some(may.into())
    }
}

/// Bounds from each file's metrics, or from its partition where that is the column's own value.
pub(super) struct FileBounds<'a> {
    pub(super) schema: &'a Schema,
    pub(super) runs: &'a [Run<'a>],
}

impl Bounds for FileBounds<'_> {
    fn containers(&self) -> usize {
        self.runs.iter().map(Run::containers).sum()
    }

    fn column(&self, index: usize) -> Option<ColumnBounds> {
        self.field(index, &[])
    }

    fn field(&self, index: usize, path: &[String]) -> Option<ColumnBounds> {
        let field = self.schema.field(index, path)?;
        let ty = field.primitive()?;
        let mut facts = Vec::with_capacity(self.containers());
        for run in self.runs {
            match run.spec.derived_from(field.id).find(|(_, t)| *t == Transform::Identity) {
                Some((position, _)) => run.partition_facts(position, ty, &mut facts),
                None => facts.extend(metrics(run, field, ty, !path.is_empty())),
            }
        }
        to_bounds(field, &facts)
    }
}

fn metrics<'a>(
    run: &'a Run<'_>,
    field: &Field,
    ty: Primitive,
    nested: bool,
) -> impl Iterator<Item = Facts<'a>> {
    let (manifest, id) = (&run.manifest, field.id);
    let (lower, upper) = (manifest.lower_bounds.get(&id), manifest.upper_bounds.get(&id));
    let [values, nulls, nans, sizes] = [
        &manifest.value_counts,
        &manifest.null_counts,
        &manifest.nan_counts,
        &manifest.column_sizes,
    ]
    .map(|counts| counts.get(&id));
    run.entries().map(move |(row, entry)| {
        // Of a row that a delete file removes, only its key is known.
        if entry.content != Content::Data && !entry.equality_ids.contains(&id) {
            return Facts::default();
        }
        let decode = |bounds| ty.decode(bytes_at(bounds, row)?);
        let mut span = (decode(lower), decode(upper));
        // ORC's own statistics count milliseconds, and writers have copied them unwidened.
        if entry.format == Format::Orc && matches!(ty, Primitive::Timestamp { .. }) {
            let widen = |bound: Option<Value<'_>>, by| {
                Some(Value::Integer(bound?.as_integer::<i128>()? + by))
            };
            span = (widen(span.0, -999), widen(span.1, 999));
        }
        let nulls = count_at(nulls, row);
        Facts {
            span,
            // Writers disagree on whether a field counts the NULLs of the struct around it.
            has_null: nulls.map(|nulls| nulls > 0).filter(|_| !nested),
            has_nan: count_at(nans, row).map(|nans| nans > 0),
            all_null: nulls
                .zip(count_at(values, row))
                .map(|(nulls, values)| nulls == values && nulls.unsigned_abs() == entry.rows),
            nulls: nulls.filter(|_| count_at(values, row) == i64::try_from(entry.rows).ok()),
            bytes: count_at(sizes, row),
        }
    })
}

pub(super) fn count_at(counts: Option<&Int64Array>, row: usize) -> Option<i64> {
    counts.filter(|counts| counts.is_valid(row)).map(|counts| counts.value(row))
}

fn to_bounds(field: &Field, facts: &[Facts<'_>]) -> Option<ColumnBounds> {
    let keeps_order = field.declared.as_ref().is_none_or(Declared::keeps_order);
    let spans = || facts.iter().map(|it| Some(&it.span).filter(|it| keeps_order || it.0 == it.1));
    Some(ColumnBounds {
        lower: field.array(&mut spans().map(|span| span?.0.as_ref())).ok()?,
        upper: field.array(&mut spans().map(|span| span?.1.as_ref())).ok()?,
        has_null: facts.iter().map(|facts| facts.has_null).collect(),
        has_nan: facts.iter().map(|facts| facts.has_nan).collect(),
        all_null: facts.iter().map(|facts| facts.all_null).collect(),
        counts: Some(Counts {
            nulls: facts.iter().map(|facts| facts.nulls).collect(),
            bytes: facts.iter().map(|facts| facts.bytes).collect(),
        }),
    })
}
