//! Finds a table's columns among a file's fields, and their members within them.
//!
//! Every format presents its lists as `DataType::List`, whatever kind their writer declared.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakegate_catalog::FieldIdentity;
use lakegate_sql::types::{Nested, Type};
use lakegate_sql::{Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use super::coerce::Coercion;
use super::convert;
use super::file::corrupt;

/// The parts of a struct that a query uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Members {
    #[default]
    All,
    Only(HashMap<String, Members>),
}

impl Members {
    pub(crate) fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Only(ours), Self::Only(theirs)) => {
                for (name, members) in theirs {
                    ours.entry(name).or_insert_with(|| Self::Only(HashMap::new())).merge(members);
                }
            }
            _ => *self = Self::All,
        }
    }
}

/// Where a column's or a struct member's values come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source<T> {
    Constant(ScalarValue),
    /// The field with this index, and what to do to it.
    Field(usize, T),
}

/// How a field becomes a value of a SQL type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Conversion {
    Scalar,
    Coerced(Coercion),
    List(Type, Box<Self>),
    Map(Box<[(Type, Self); 2]>),
    /// The names of the file's members, and the source of each of the table's.
    Struct(Vec<String>, Vec<Source<(Type, Self)>>),
}

fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

pub(super) fn has_ids(fields: &Fields) -> bool {
    fields.iter().any(|field| field_id(field).is_some())
}

fn same_but_for_case(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

pub(super) fn namesakes<'a>(name: &str, all: impl Iterator<Item = &'a String>) -> Vec<String> {
    all.filter(|other| *other != name && same_but_for_case(other, name)).cloned().collect()
}

pub(super) fn find(
    name: &str,
    namesakes: &[String],
    ty: &Type,
    identity: Option<&FieldIdentity>,
    fields: &Fields,
) -> Result<Source<Conversion>> {
    let position = |test: &dyn Fn(&Field) -> bool| fields.iter().position(|field| test(field));
    let found = match identity {
        Some(identity) if has_ids(fields) => {
            position(&|field| field_id(field) == Some(identity.id))
        }
        Some(identity) => position(&|field| identity.mapped_names.contains(field.name())),
        None => position(&|field| field.name() == name).or_else(|| {
            position(&|field| {
                same_but_for_case(field.name(), name) && !namesakes.contains(field.name())
            })
        }),
    };
    Ok(match (found, identity.and_then(|identity| identity.initial_default.clone())) {
        (Some(index), _) => {
            Source::Field(index, Conversion::new(fields[index].data_type(), ty, identity)?)
        }
        (None, Some(default)) => Source::Constant(default),
        (None, None) => Source::Constant(ScalarValue::try_new_null(&ty.storage())?),
    })
}

impl Conversion {
    /// Mismatched shapes become `Scalar`, which refuses them once it meets a value.
    fn new(from: &DataType, to: &Type, identity: Option<&FieldIdentity>) -> Result<Self> {
        if identity.is_some_and(|identity| identity.is_variant) {
            return Err(Error::unsupported("Iceberg type variant"));
        }
        let child = |index: usize| identity.and_then(|identity| identity.children.get(index));
        let nested = match to {
            Type::Nested(nested) => Some(nested.as_ref()),
            _ => None,
        };
        let element = match nested {
            Some(Nested::List(element)) => Some(element),
            _ => to.element(),
        };
        Ok(match (from, nested, element) {
            (DataType::List(item), _, Some(element)) => {
                Self::List(element.clone(), Self::new(item.data_type(), element, child(0))?.into())
            }
            (DataType::Map(entries, _), Some(Nested::Map(key, value)), _) => {
                let DataType::Struct(pair) = entries.data_type() else { return Ok(Self::Scalar) };
                let side = |index: usize, ty: &Type| -> Result<_> {
                    Ok((ty.clone(), Self::new(pair[index].data_type(), ty, child(index))?))
                };
                Self::Map(Box::new([side(0, key)?, side(1, value)?]))
            }
            (DataType::Struct(fields), Some(Nested::Struct(members)), _) => {
                let members = members.iter().enumerate().map(|(index, (name, ty))| {
                    let namesakes = namesakes(name, members.iter().map(|(name, _)| name));
                    Ok(match find(name, &namesakes, ty, child(index), fields)? {
                        Source::Field(field, inner) => Source::Field(field, (ty.clone(), inner)),
                        Source::Constant(value) => Source::Constant(value),
                    })
                });
                let names = fields.iter().map(|field| field.name().clone()).collect();
                Self::Struct(names, members.collect::<Result<_>>()?)
            }
            _ => Self::Scalar,
        })
    }

    /// Has the members that are not `used` be NULL.
    pub(super) fn narrow(&mut self, to: &Type, used: &Members) -> Result<()> {
        if let (Self::Struct(_, sources), Type::Nested(nested), Members::Only(used)) =
            (self, to, used)
            && let Nested::Struct(members) = nested.as_ref()
        {
            for (source, (name, ty)) in sources.iter_mut().zip(members.iter()) {
                match (used.get(name), &mut *source) {
                    (Some(used), Source::Field(_, (_, conversion))) => {
                        conversion.narrow(ty, used)?
                    }
                    (Some(_), Source::Constant(_)) => {}
                    (None, _) => {
                        *source = Source::Constant(ScalarValue::try_new_null(&ty.storage())?)
                    }
                }
            }
        }
        Ok(())
    }

    /// The indexes in the file of the member at `path` within a value of type `to`, and its type.
    pub(super) fn member<'a>(
        &'a self,
        to: &'a Type,
        path: &[String],
    ) -> Option<(Vec<usize>, &'a Type)> {
        let Some((name, rest)) = path.split_first() else { return Some((Vec::new(), to)) };
        let (Self::Struct(_, sources), Type::Nested(nested)) = (self, to) else { return None };
        let Nested::Struct(members) = nested.as_ref() else { return None };
        let position = members.iter().position(|(member, _)| member == name)?;
        let Source::Field(index, (ty, conversion)) = &sources[position] else { return None };
        let (mut indexes, ty) = conversion.member(ty, rest)?;
        indexes.insert(0, *index);
        Some((indexes, ty))
    }

    /// Whether each scalar within a field of type `from` is needed, depth first.
    pub(super) fn needed_leaves(&self, from: &DataType) -> Vec<bool> {
        let (Self::Struct(names, sources), DataType::Struct(fields)) = (self, from) else {
            return vec![true; leaves(from)];
        };
        let conversion = |index: usize| {
            sources.iter().find_map(|source| match source {
                Source::Field(field, (_, conversion)) if *field == index => Some(conversion),
                _ => None,
            })
        };
        // Some member must tell which structs are NULL, and one that is read is found by its name.
        let none_is_used = (0..fields.len()).all(|index| conversion(index).is_none());
        let needs_anyway = |index| (none_is_used && index == 0) || !names.iter().all_unique();
        let needed = fields.iter().enumerate().flat_map(|(index, field)| match conversion(index) {
            Some(conversion) => conversion.needed_leaves(field.data_type()),
            None => vec![needs_anyway(index); leaves(field.data_type())],
        });
        needed.collect()
    }

    pub(super) fn apply(&self, values: &ArrayRef, to: &Type) -> Result<ArrayRef> {
        Ok(match (self, to.storage()) {
            (Self::List(element, conversion), DataType::List(item)) => {
                let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
                let elements = conversion.apply(&elements, element)?;
                Arc::new(ListArray::try_new(item, offsets, elements, nulls)?)
            }
            (Self::Map(sides), DataType::Map(entries, sorted)) => {
                let (map, [(key, keys), (value, values)]) = (values.as_map(), sides.as_ref());
                let DataType::Struct(pair) = entries.data_type() else {
                    return Err(Error::internal("a map's entries are not pairs"));
                };
                let sides = vec![keys.apply(map.keys(), key)?, values.apply(map.values(), value)?];
                let pairs = StructArray::try_new(pair.clone(), sides, None).map_err(corrupt)?;
                let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
                Arc::new(MapArray::try_new(entries, offsets, pairs, nulls, sorted)?)
            }
            (Self::Struct(names, members), DataType::Struct(fields)) => {
                let (rows, nulls) = (values.len(), values.nulls().cloned());
                // Plans take a member without looking at its parent, so it must be NULL as well.
                let absent = is_null(values)?;
                let masked = |member: &ArrayRef| match member.data_type() {
                    DataType::Null => Ok(Arc::clone(member)),
                    _ => nullif(member, &absent),
                };
                let members = members.iter().map(|member| match member {
                    Source::Constant(value) => Ok(masked(&value.to_array_of_size(rows)?)?),
                    Source::Field(field, (ty, conversion)) => {
                        let read = values.as_struct();
                        let member = if read.num_columns() == names.len() {
                            read.columns().get(*field)
                        } else {
                            read.column_by_name(&names[*field])
                        };
                        let member =
                            member.ok_or_else(|| Error::internal("a member was not read"))?;
                        conversion.apply(&masked(member)?, ty)
                    }
                });
                let members = members.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields, members, nulls, rows)?)
            }
            (Self::Coerced(coercion), _) => coercion.apply(values, to)?,
            _ => convert::scalars(values, to)?,
        })
    }
}

/// How many scalars a type is made of.
pub(super) fn leaves(ty: &DataType) -> usize {
    match ty {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaves(inner.data_type()),
        _ => 1,
    }
}
