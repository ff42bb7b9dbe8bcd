//! Encodes manifests and manifest lists, in format version 2.
//!
//! The iceberg crate's writers cannot carry over what our reader decoded, and so would decode each
//! manifest a second time, and fail on some that ours reads.

use std::io::Write;

use flate2::write::DeflateEncoder;
use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::files::ContentFile;
use super::metrics::{encode, widen};
use crate::format::avro::malformed;
use crate::iceberg::manifest::Content;
use crate::iceberg::manifest_list::{Listed, Summary};
use crate::iceberg::partition::Transform;
use crate::iceberg::value::{Primitive, Value};
use crate::iceberg::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// A manifest's entry.
pub(super) struct Line<'a> {
    pub(super) status: Status,
    pub(super) snapshot_id: Option<i64>,
    /// The data and the file sequence number. An added file inherits those that it lacks.
    pub(super) numbers: (Option<i64>, Option<i64>),
    pub(super) file: &'a ContentFile,
}

#[derive(Default)]
struct Encoder(Vec<u8>);

/// A manifest of files with one spec and one kind of content, and most of what its list says of it.
pub(super) fn manifest(
    table: &TableMetadata,
    version: &Version,
    lines: &[Line<'_>],
) -> Result<(Vec<u8>, Listed)> {
    let first = lines[0].file;
    let spec = version.spec(first.spec_id)?;
    if spec.fields.iter().any(|field| field.transform == Transform::Unknown) {
        return Err(Error::unsupported("changing files that an unknown transform partitions"));
    }
    let types: Vec<_> = spec.fields.iter().map(|field| version.partition_type(field)).collect();
    let partition = spec.fields.iter().zip(&types).enumerate().map(|(position, (field, ty))| {
        let id = spec.field_id(position);
        optional(&avro_name(&field.name), id, partition_type(*ty, id))
    });
    let schema = entry_schema(partition.collect());
    let mut records = Encoder::default();
    lines.iter().try_for_each(|line| records.entry(line, &types))?;

    let holds_deletes = first.content != Content::Data;
    let fields = table.partition_spec_by_id(first.spec_id).map_or(&[][..], |spec| spec.fields());
    // Some readers bind the spec to this schema, so it must have the spec's sources.
    let mut schemas = std::iter::once(table.current_schema()).chain(table.schemas_iter());
    let columns =
        schemas.find(|it| fields.iter().all(|field| it.field_by_id(field.source_id).is_some()));
    let columns = columns.unwrap_or(table.current_schema());
    let properties = [
        ("schema", serde_json::to_string(columns.as_ref()).map_err(Error::internal)?),
        ("schema-id", columns.schema_id().to_string()),
        ("partition-spec", serde_json::to_string(fields).map_err(Error::internal)?),
        ("partition-spec-id", first.spec_id.to_string()),
        ("content", if holds_deletes { "deletes" } else { "data" }.to_owned()),
    ];
    let content = container(&schema, &properties, lines.len(), &records.0)?;

    let statuses = [Status::Added, Status::Existing, Status::Deleted];
    let having = |status| lines.iter().filter(move |line| line.status == status);
    let listed = Listed {
        length: Some(content.len() as i64),
        spec_id: Some(first.spec_id),
        holds_deletes,
        files: statuses.map(|status| Some(having(status).count() as i32)),
        rows: statuses
            .map(|status| Some(having(status).map(|line| line.file.rows.cast_signed()).sum())),
        summaries: types.iter().enumerate().map(|(index, ty)| summary(lines, index, *ty)).collect(),
        ..Listed::default()
    };
    Ok((content, listed))
}

pub(super) fn manifest_list(
    manifests: &[&Listed],
    properties: &[(&str, String)],
) -> Result<Vec<u8>> {
    let mut out = Encoder::default();
    for listed in manifests {
        out.bytes(listed.path.as_bytes());
        let numbers = [
            listed.length,
            listed.spec_id.map(i64::from),
            Some(listed.holds_deletes.into()),
            Some(listed.sequence_number),
            Some(listed.min_sequence_number),
            listed.added_snapshot_id,
        ];
        let counts = listed.files.iter().map(|count| count.map(i64::from)).chain(listed.rows);
        for number in numbers.into_iter().chain(counts) {
            out.long(number.ok_or_else(|| Error::internal("a listed manifest lacks a figure"))?);
        }
        out.long(1);
        out.array(&listed.summaries, |out, summary| {
            out.0.push(summary.contains_null.unwrap_or(true).into());
            out.optional(summary.contains_nan, |out, contains| out.0.push(contains.into()));
            out.optional(summary.lower.as_deref(), Encoder::bytes);
            out.optional(summary.upper.as_deref(), Encoder::bytes);
        });
    }
    container(&list_schema(), properties, manifests.len(), &out.0)
}

fn summary(lines: &[Line<'_>], index: usize, ty: Primitive) -> Summary {
    let (mut nulls, mut nans, mut extremes) = (false, false, None);
    for line in lines {
        match &line.file.partition[index] {
            None => nulls = true,
            Some(value) if value.as_float().is_some_and(f64::is_nan) => nans = true,
            Some(value) => widen(&mut extremes, value.clone()),
        }
    }
    let (lower, upper) =
        extremes.map(|(a, b)| (encode(ty, &a).into(), encode(ty, &b).into())).unzip();
    Summary { contains_null: Some(nulls), contains_nan: Some(nans), lower, upper }
}

fn container(
    schema: &Json,
    properties: &[(&str, String)],
    count: usize,
    records: &[u8],
) -> Result<Vec<u8>> {
    let marker = Uuid::new_v4().into_bytes();
    let own = [
        ("avro.schema", schema.to_string()),
        ("avro.codec", "deflate".into()),
        ("format-version", "2".into()),
    ];
    let mut out = Encoder(b"Obj\x01".to_vec());
    out.array(&[&own[..], properties].concat(), |out, (key, value)| {
        out.bytes(key.as_bytes());
        out.bytes(value.as_bytes());
    });
    out.0.extend(marker);
    if count > 0 {
        let mut block = DeflateEncoder::new(Vec::new(), flate2::Compression::default());
        let block =
            block.write_all(records).and_then(|()| block.finish()).map_err(Error::internal)?;
        out.long(count as i64);
        out.bytes(&block);
        out.0.extend(marker);
    }
    Ok(out.0)
}

impl Encoder {
    /// In the order of [`entry_schema`].
    fn entry(&mut self, line: &Line<'_>, types: &[Primitive]) -> Result<()> {
        let file = line.file;
        self.long(line.status as i64);
        let (data_number, file_number) = line.numbers;
        for number in [line.snapshot_id, data_number, file_number] {
            self.optional(number, Self::long);
        }
        self.long(file.content as i64);
        self.bytes(file.path.as_bytes());
        self.bytes(file.format.name().as_bytes());
        for (ty, value) in types.iter().zip(&file.partition) {
            self.long(value.is_some().into());
            match (*ty, value) {
                (_, None) => {}
                (Primitive::Decimal(digits), Some(Value::Integer(n))) => {
                    self.0.extend(&n.to_be_bytes()[16 - decimal_bytes(digits.precision)..]);
                }
                (Primitive::Boolean, Some(value @ Value::Integer(_)))
                | (_, Some(value @ Value::Float(_))) => {
                    self.0.extend(encode(*ty, value));
                }
                (_, Some(Value::Integer(n))) => self.long(*n as i64),
                (Primitive::Uuid, Some(Value::Bytes(bytes))) if bytes.len() == 16 => {
                    self.0.extend(bytes.iter())
                }
                (Primitive::String | Primitive::Binary, Some(Value::Bytes(bytes))) => {
                    self.bytes(bytes)
                }
                _ => {
                    return Err(malformed(format!(
                        "the partition of \"{}\" is invalid",
                        file.path
                    )));
                }
            }
        }
        self.long(file.rows.cast_signed());
        self.long(file.size.cast_signed());
        for counts in &file.counts {
            self.optional_array(counts, |out, (id, count)| {
                out.long((*id).into());
                out.long(*count);
            });
        }
        for bounds in &file.bounds {
            self.optional_array(bounds, |out, (id, bound)| {
                out.long((*id).into());
                out.bytes(bound);
            });
        }
        self.optional_array(&file.split_offsets, |out, offset| out.long(*offset));
        self.optional_array(&file.equality_ids, |out, id| out.long((*id).into()));
        self.optional(file.sort_order_id.map(i64::from), Self::long);
        self.optional(file.referenced.as_ref().map(String::as_bytes), Self::bytes);
        Ok(())
    }

    fn long(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.0.extend(bytes);
    }

    fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    fn array<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.iter().for_each(|item| write(self, item));
        self.long(0);
    }

    fn optional_array<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.optional((!items.is_empty()).then_some(items), |out, items| out.array(items, write));
    }
}

fn required(name: &str, id: i32, ty: impl Into<Json>) -> Json {
    json!({"name": name, "type": Into::<Json>::into(ty), "field-id": id})
}

fn optional(name: &str, id: i32, ty: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", Into::<Json>::into(ty)], "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(element_id: i32, element: impl Into<Json>) -> Json {
    json!({"type": "array", "items": Into::<Json>::into(element), "element-id": element_id})
}

/// A map from field ids. Its value's id follows its key's.
fn by_field(name: &str, id: i32, key_id: i32, value: &str) -> Json {
    let pair = vec![required("key", key_id, "int"), required("value", key_id + 1, value)];
    let pair = record(&format!("k{key_id}_v{}", key_id + 1), pair);
    optional(name, id, json!({"type": "array", "items": pair, "logicalType": "map"}))
}

fn entry_schema(partition: Vec<Json>) -> Json {
    let file = vec![
        required("content", 134, "int"),
        required("file_path", 100, "string"),
        required("file_format", 101, "string"),
        required("partition", 102, record("r102", partition)),
        required("record_count", 103, "long"),
        required("file_size_in_bytes", 104, "long"),
        by_field("column_sizes", 108, 117, "long"),
        by_field("value_counts", 109, 119, "long"),
        by_field("null_value_counts", 110, 121, "long"),
        by_field("nan_value_counts", 137, 138, "long"),
        by_field("lower_bounds", 125, 126, "bytes"),
        by_field("upper_bounds", 128, 129, "bytes"),
        optional("split_offsets", 132, list(133, "long")),
        optional("equality_ids", 135, list(136, "int")),
        optional("sort_order_id", 140, "int"),
        optional("referenced_data_file", 143, "string"),
    ];
    let entry = vec![
        required("status", 0, "int"),
        optional("snapshot_id", 1, "long"),
        optional("sequence_number", 3, "long"),
        optional("file_sequence_number", 4, "long"),
        required("data_file", 2, record("r2", file)),
    ];
    record("manifest_entry", entry)
}

fn list_schema() -> Json {
    let summary = vec![
        required("contains_null", 509, "boolean"),
        optional("contains_nan", 518, "boolean"),
        optional("lower_bound", 510, "bytes"),
        optional("upper_bound", 511, "bytes"),
    ];
    let manifest = vec![
        required("manifest_path", 500, "string"),
        required("manifest_length", 501, "long"),
        required("partition_spec_id", 502, "int"),
        required("content", 517, "int"),
        required("sequence_number", 515, "long"),
        required("min_sequence_number", 516, "long"),
        required("added_snapshot_id", 503, "long"),
        required("added_files_count", 504, "int"),
        required("existing_files_count", 505, "int"),
        required("deleted_files_count", 506, "int"),
        required("added_rows_count", 512, "long"),
        required("existing_rows_count", 513, "long"),
        required("deleted_rows_count", 514, "long"),
        optional("partitions", 507, list(508, record("r508", summary))),
    ];
    record("manifest_file", manifest)
}

fn partition_type(ty: Primitive, id: i32) -> Json {
    let name = format!("fixed_{id}");
    match ty {
        Primitive::Boolean => "boolean".into(),
        Primitive::Int => "int".into(),
        Primitive::Long => "long".into(),
        Primitive::Float => "float".into(),
        Primitive::Double => "double".into(),
        Primitive::String => "string".into(),
        Primitive::Binary | Primitive::Spatial | Primitive::Unknown => "bytes".into(),
        Primitive::Date => json!({"type": "int", "logicalType": "date"}),
        Primitive::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Primitive::Timestamp { zoned, .. } => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": zoned})
        }
        Primitive::Uuid => {
            json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
        }
        Primitive::Decimal(digits) => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(digits.precision),
            "logicalType": "decimal", "precision": digits.precision, "scale": digits.scale,
        }),
    }
}

fn decimal_bytes(precision: u8) -> usize {
    let bits = 10_u128.pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as usize
}

/// Avro's names hold only letters, digits and underscores. The rest are spelt as Iceberg does.
fn avro_name(name: &str) -> String {
    let spell = |(index, c): (usize, char)| match c {
        '0'..='9' if index == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.chars().enumerate().map(spell).collect()
}
