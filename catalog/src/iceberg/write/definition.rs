//! Turns the columns and options of `CREATE TABLE` into Iceberg's metadata.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use iceberg::spec::{
    FormatVersion, ListType, MapType, NestedField, NestedFieldRef, NullOrder, PrimitiveType,
    Schema, SortDirection, SortField, SortOrder, StructType, TableMetadata, TableMetadataBuilder,
    Transform, Type as Iceberg, UnboundPartitionField, UnboundPartitionSpec,
};
use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::parse_name;
use lakegate_sql::types::{Column, Digits, NO_TYPMOD, Nested, Type};
use lakegate_sql::{Error, Result, bail, error};

use super::invalid;
use super::settings::bad_value;
use crate::iceberg::declared;
use crate::store_error;

/// The decimals that files hold of a plain `numeric`: those of a quotient, unless its values need
/// the room before the point.
const PLAIN_SCALES: RangeInclusive<u8> = 9..=20;

/// A column as it is stored, unless Iceberg cannot hold it.
pub fn stored_column(column: &Column) -> Result<Column> {
    let scalar = match column.ty.innermost() {
        Type::Name | Type::Unknown => Type::Text,
        Type::Numeric(_) if column.typmod != NO_TYPMOD => {
            Type::NUMERIC.with_declared_digits(column.typmod)
        }
        other => other.clone(),
    };
    let stored = Column { ty: with_scalar(&column.ty, scalar), ..column.clone() };
    match iceberg_type(&file_type(&stored), &mut 0) {
        Ok(_) => Ok(stored),
        Err(error) => Err(error.context(format!("column \"{}\"", column.name))),
    }
}

/// The digits of the expression that makes a column are no limit that its author chose, so a
/// `numeric` with no modifier gets all that a file can hold.
fn file_type(column: &Column) -> Type {
    let scale = match (column.ty.innermost(), column.typmod) {
        (Type::Numeric(None), NO_TYPMOD) => *PLAIN_SCALES.end(),
        (Type::Numeric(Some(Digits { precision, scale })), NO_TYPMOD) => {
            let room = Digits::MAX - (precision - scale);
            room.clamp(*PLAIN_SCALES.start(), *PLAIN_SCALES.end()).max(*scale)
        }
        _ => return column.ty.clone(),
    };
    with_scalar(&column.ty, Type::decimal(Digits::MAX, scale))
}

fn with_scalar(ty: &Type, scalar: Type) -> Type {
    if let Type::Array(element) = ty { with_scalar(element, scalar).array() } else { scalar }
}

/// The field for a column that [`stored_column`] gave. Its ids follow `last_id`.
pub(super) fn field(column: &Column, last_id: &mut i32) -> Result<NestedFieldRef> {
    let mut field = part(&column.name, &file_type(column), !column.nullable, last_id)?;
    field.doc.clone_from(&column.comment);
    Ok(Arc::new(field))
}

/// The schema of a view, in which text stands for the types that Iceberg lacks.
pub(in crate::iceberg) fn view_schema(columns: &[Column]) -> Result<serde_json::Value> {
    let mut last_id = 0;
    let fields = columns.iter().map(|column| {
        let ty = column.ty.with_declared_digits(column.typmod);
        let ty = if iceberg_type(&ty, &mut 0).is_ok() { ty } else { Type::Text };
        part(&column.name, &ty, !column.nullable, &mut last_id).map(Arc::new)
    });
    let schema = Schema::builder().with_fields(fields.collect::<Result<Vec<_>>>()?).build();
    serde_json::to_value(schema.map_err(invalid)?).map_err(Error::internal)
}

fn part(name: &str, ty: &Type, required: bool, last_id: &mut i32) -> Result<NestedField> {
    *last_id += 1;
    Ok(NestedField::new(*last_id, name, iceberg_type(ty, last_id)?, required))
}

pub(super) fn iceberg_type(ty: &Type, last_id: &mut i32) -> Result<Iceberg> {
    let mut part =
        |name: &str, ty: &Type, required| part(name, ty, required, last_id).map(Arc::new);
    Ok(Iceberg::Primitive(match ty {
        Type::Bool => PrimitiveType::Boolean,
        Type::Int2 | Type::Int4 => PrimitiveType::Int,
        Type::Int8 => PrimitiveType::Long,
        Type::Float4 => PrimitiveType::Float,
        Type::Float8 => PrimitiveType::Double,
        Type::Numeric(Some(digits)) => PrimitiveType::Decimal {
            precision: digits.precision.into(),
            scale: digits.scale.into(),
        },
        Type::Numeric(None) => {
            return Err(Error::unsupported("storing numeric with this precision and scale")
                .with_hint(
                    "Iceberg holds up to 38 digits, with a scale from 0 to the precision.",
                ));
        }
        Type::Text | Type::Varchar | Type::Bpchar => PrimitiveType::String,
        Type::Bytea => PrimitiveType::Binary,
        Type::Date => PrimitiveType::Date,
        Type::Time => PrimitiveType::Time,
        Type::Timestamp => PrimitiveType::Timestamp,
        Type::Timestamptz => PrimitiveType::Timestamptz,
        Type::Uuid => PrimitiveType::Uuid,
        Type::Array(element) if matches!(**element, Type::Array(_)) => {
            return Err(Error::unsupported("storing an array of several dimensions"));
        }
        Type::Array(element) => {
            return Ok(Iceberg::List(ListType::new(part("element", element, false)?)));
        }
        Type::Nested(nested) => {
            return Ok(match nested.as_ref() {
                Nested::List(element) => {
                    Iceberg::List(ListType::new(part("element", element, false)?))
                }
                Nested::Map(key, value) => Iceberg::Map(MapType::new(
                    part("key", key, true)?,
                    part("value", value, false)?,
                )),
                Nested::Struct(fields) => {
                    let fields = fields.iter().map(|(name, ty)| part(name, ty, false));
                    Iceberg::Struct(StructType::new(fields.try_collect()?))
                }
            });
        }
        other => {
            return Err(Error::unsupported(format!("storing type {other}"))
                .with_hint("Iceberg has no such type. Store it as text."));
        }
    }))
}

/// The metadata of a new table. Its location is empty unless an option gives one.
pub(super) fn table(columns: &[Column], options: &[CommandOption]) -> Result<TableMetadata> {
    if columns.is_empty() {
        return Err(Error::unsupported("a table with no columns"));
    }
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        bail!(DuplicateColumn, "column \"{name}\" specified more than once");
    }
    let mut last_id = 0;
    let fields: Vec<_> = columns.iter().map(|column| field(column, &mut last_id)).try_collect()?;
    let schema = Schema::builder().with_fields(fields).build().map_err(invalid)?;
    let (mut spec, mut order) = (UnboundPartitionSpec::default(), SortOrder::unsorted_order());
    let (mut location, mut properties) = (String::new(), HashMap::new());
    for option in options {
        match option.name.as_str() {
            "partitioning" => spec = partitioning(&schema, &option.values, None)?,
            "sorted_by" => order = sort_order(&schema, &option.values)?,
            "location" => {
                location = option.text()?.to_owned();
                Stores::canonical(&location).map_err(store_error)?;
            }
            _ => properties.extend(property(option)?),
        }
    }
    let builder =
        TableMetadataBuilder::new(schema, spec, order, location, FormatVersion::V2, properties);
    let table = builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata;
    // Building has numbered the fields anew.
    let fields = table.current_schema().as_struct().fields().iter().zip(columns);
    let types = fields.map(|(field, column)| declared::property(field.id, column));
    let types = types.filter_map(|(key, json)| Some((key, json?))).collect();
    let builder = table.into_builder(None).set_properties(types);
    Ok(builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata)
}

/// The Iceberg property that an option sets, unless it only asks for what is done anyway.
pub(super) fn property(option: &CommandOption) -> Result<Option<(String, String)>> {
    let (name, value) = (option.name.as_str(), option.text()?);
    match name {
        "format" if value.eq_ignore_ascii_case("parquet") => Ok(None),
        "format_version" | "format-version" if value == "2" => Ok(None),
        "format" | "format_version" | "format-version" => {
            Err(Error::unsupported(format!("writing {name} {value}")).at(option.at))
        }
        _ if name.starts_with(declared::PREFIX) => Err(declared_by_property(name).at(option.at)),
        _ if name.contains('.') || name == "comment" => {
            Ok(Some((name.to_owned(), value.to_owned())))
        }
        _ => Err(error!(InvalidParameterValue, "unrecognized parameter \"{name}\"").at(option.at)),
    }
}

pub(super) fn declared_by_property(name: &str) -> Error {
    Error::unsupported(format!("changing {name}")).with_hint("Use ALTER COLUMN ... TYPE.")
}

/// A spec from terms such as `day(ts)`. Fields that `table` has had before keep their ids.
pub(super) fn partitioning(
    schema: &Schema,
    terms: &[String],
    table: Option<&TableMetadata>,
) -> Result<UnboundPartitionSpec> {
    let mut last_id = table.map_or(999, TableMetadata::last_partition_id);
    let mut fields = Vec::new();
    for term in terms {
        let (source_id, transform) = transformed(schema, "partitioning", term)?;
        let source = schema.name_by_field_id(source_id).unwrap_or_default();
        let specs = || table.into_iter().flat_map(TableMetadata::partition_specs_iter);
        let earlier = || specs().flat_map(|spec| spec.fields());
        let known =
            earlier().find(|field| (field.source_id, field.transform) == (source_id, transform));
        let name = match (transform, known) {
            (Transform::Identity, _) => source.to_owned(),
            (_, Some(known)) => known.name.clone(),
            (Transform::Bucket(count), _) => format!("{source}_bucket_{count}"),
            (Transform::Truncate(width), _) => format!("{source}_trunc_{width}"),
            _ => format!("{source}_{transform}"),
        };
        last_id += i32::from(known.is_none());
        // Java's readers put the fields of all specs into one struct.
        let is_taken = known.is_none()
            && transform != Transform::Identity
            && earlier().any(|field| field.name == name);
        let name = if is_taken { format!("{name}_{last_id}") } else { name };
        let field_id = Some(known.map_or(last_id, |known| known.field_id));
        fields.push(UnboundPartitionField { source_id, field_id, name, transform });
    }
    Ok(UnboundPartitionSpec::builder().add_partition_fields(fields).map_err(invalid)?.build())
}

/// An order from terms such as `id DESC NULLS LAST`. NULLs are the greatest, as in `ORDER BY`.
pub(super) fn sort_order(schema: &Schema, terms: &[String]) -> Result<SortOrder> {
    let fields = terms.iter().map(|term| {
        let mut rest = term.trim();
        let mut strip = |suffix: &str| {
            let ends = rest.to_ascii_lowercase().ends_with(suffix);
            if ends {
                rest = rest[..rest.len() - suffix.len()].trim_end();
            }
            ends
        };
        let (first, last) = (strip(" nulls first"), strip(" nulls last"));
        let descending = !strip(" asc") && strip(" desc");
        let (source_id, transform) = transformed(schema, "sorted_by", rest)?;
        Ok(SortField {
            source_id,
            transform,
            direction: if descending {
                SortDirection::Descending
            } else {
                SortDirection::Ascending
            },
            null_order: if first || (descending && !last) {
                NullOrder::First
            } else {
                NullOrder::Last
            },
        })
    });
    Ok(SortOrder { order_id: (!terms.is_empty()).into(), fields: fields.collect::<Result<_>>()? })
}

/// The source and the transform of `column`, `day(column)` or `bucket(column, 16)`.
fn transformed(schema: &Schema, option: &str, term: &str) -> Result<(i32, Transform)> {
    let bad = || bad_value(option, term);
    let (column, transform) =
        match term.trim().strip_suffix(')').and_then(|call| call.split_once('(')) {
            None => (term, Transform::Identity),
            Some((function, arguments)) => {
                let sized = |transform: fn(u32) -> Transform| {
                    let (column, size) = arguments.rsplit_once(',')?;
                    let size = size.trim().parse::<i32>().ok().filter(|size| *size > 0)?;
                    Some((column, transform(size.unsigned_abs())))
                };
                match function.trim().to_ascii_lowercase().as_str() {
                    "year" => (arguments, Transform::Year),
                    "month" => (arguments, Transform::Month),
                    "day" => (arguments, Transform::Day),
                    "hour" => (arguments, Transform::Hour),
                    "bucket" => sized(Transform::Bucket).ok_or_else(bad)?,
                    "truncate" => sized(Transform::Truncate).ok_or_else(bad)?,
                    _ => return Err(bad()),
                }
            }
        };
    let column = parse_name(column).map_err(|_| bad())?.join(".");
    let missing =
        || error!(UndefinedColumn, "column \"{column}\" named in {option} does not exist");
    Ok((schema.field_id_by_name(&column).ok_or_else(missing)?, transform))
}
