//! What a metastore's entry says of an Iceberg table, as Iceberg's own Hive catalog writes it.
//!
//! Only `metadata_location` decides what the table is. Hive and its kin plan by the rest, or show it.

use hive_metastore::{FieldSchema, SerDeInfo, StorageDescriptor, Table};
use iceberg::spec::{PrimitiveType, TableMetadata, Type};
use itertools::Itertools;
use pilota::{AHashMap, FastStr};
use serde::Serialize;

use super::metastore::USER;
use crate::TableName;
use crate::iceberg::write::Proposal;

/// The table property that names the owner of a new table.
const OWNER: &str = "hive.metastore.table.owner";
const STORAGE_HANDLER: &str = "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler";
/// What the columns of a metastore's database hold. A longer text would fail the commit.
const LONGEST_NAME: usize = 255;
const LONGEST_VALUE: usize = 32_672;

type Parameters = AHashMap<FastStr, FastStr>;

/// The entry of a new table, whose metadata is in `file`.
pub(super) fn created(name: &TableName, proposal: &Proposal<'_>, file: &str) -> Table {
    let table = &proposal.metadata;
    let external = Parameters::from_iter([("EXTERNAL".into(), "TRUE".into())]);
    let descriptor = StorageDescriptor {
        cols: Some(columns(table)),
        location: Some(FastStr::new(table.location())),
        ..formats(is_for_hive(table).unwrap_or(false))
    };
    Table {
        db_name: Some(FastStr::new(&name.schema)),
        table_name: Some(FastStr::new(&name.table)),
        owner: Some(table.properties().get(OWNER).map_or(USER.into(), FastStr::new)),
        retention: Some(i32::MAX),
        table_type: Some("EXTERNAL_TABLE".into()),
        sd: Some(descriptor),
        partition_keys: Some(Vec::new()),
        parameters: Some(parameters(external, proposal, file)),
        ..Table::default()
    }
}

/// Only those fields of `old` that a commit changes, with or without the columns.
pub(super) fn changed(
    old: &Table,
    proposal: &Proposal<'_>,
    file: &str,
    has_columns: bool,
) -> Table {
    let descriptor = StorageDescriptor {
        cols: has_columns.then(|| columns(&proposal.metadata)),
        ..is_for_hive(&proposal.metadata).map(formats).unwrap_or_default()
    };
    Table {
        sd: Some(descriptor),
        parameters: Some(parameters(old.parameters.clone().unwrap_or_default(), proposal, file)),
        temporary: None,
        ..Table::default()
    }
}

/// Whether Hive's own engine is to read the table. If the table does not say, the entry decides.
fn is_for_hive(table: &TableMetadata) -> Option<bool> {
    table.properties().get("engine.hive.enabled").map(|value| value.eq_ignore_ascii_case("true"))
}

fn formats(is_for_hive: bool) -> StorageDescriptor {
    let [input, output, serde] = match is_for_hive {
        true => [
            "org.apache.iceberg.mr.hive.HiveIcebergInputFormat",
            "org.apache.iceberg.mr.hive.HiveIcebergOutputFormat",
            "org.apache.iceberg.mr.hive.HiveIcebergSerDe",
        ],
        false => [
            "org.apache.hadoop.mapred.FileInputFormat",
            "org.apache.hadoop.mapred.FileOutputFormat",
            "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
        ],
    };
    StorageDescriptor {
        input_format: Some(input.into()),
        output_format: Some(output.into()),
        serde_info: Some(SerDeInfo { serialization_lib: Some(serde.into()), ..Default::default() }),
        ..StorageDescriptor::default()
    }
}

fn parameters(mut all: Parameters, proposal: &Proposal<'_>, file: &str) -> Parameters {
    let (base, table) = (proposal.base, &proposal.metadata);
    let mut set = |name: &str, value: Option<String>| {
        match value.filter(|value| name.len() <= LONGEST_NAME && value.len() <= LONGEST_VALUE) {
            Some(value) => all.insert(FastStr::new(name), value.into()),
            None => all.remove(name),
        };
    };
    for name in base.metadata.properties().keys().chain(table.properties().keys()) {
        let value = table.properties().get(name).cloned();
        match name.as_str() {
            OWNER => {}
            "gc.enabled" => set("external.table.purge", value),
            name => set(name, value),
        }
    }
    if let Some(is_for_hive) = is_for_hive(table) {
        set("storage_handler", is_for_hive.then(|| STORAGE_HANDLER.to_owned()));
    }
    set("table_type", Some("ICEBERG".to_owned()));
    set("uuid", Some(table.uuid().to_string()));
    set("metadata_location", Some(file.to_owned()));
    set("previous_metadata_location", base.file.clone());

    let (spec, order) = (table.default_partition_spec(), table.default_sort_order());
    set("current-schema", json(table.current_schema().as_ref()));
    set("default-partition-spec", json(spec.as_ref()).filter(|_| !spec.is_unpartitioned()));
    set("default-sort-order", json(order.as_ref()).filter(|_| !order.is_unsorted()));

    let snapshot = table.current_snapshot();
    let summary = snapshot.map(|snapshot| &snapshot.summary().additional_properties);
    set("snapshot-count", Some(table.snapshots().len().to_string()));
    set("current-snapshot-id", snapshot.map(|it| it.snapshot_id().to_string()));
    set("current-snapshot-timestamp-ms", snapshot.map(|it| it.timestamp_ms().to_string()));
    set("current-snapshot-summary", summary.and_then(json));
    for (name, total) in [
        ("numFiles", "total-data-files"),
        ("numRows", "total-records"),
        ("totalSize", "total-files-size"),
    ] {
        set(name, summary.and_then(|summary| summary.get(total).cloned()));
    }
    // Hive would answer `count(*)` from figures that it takes for accurate, and count a folder's files.
    set("COLUMN_STATS_ACCURATE", None);
    set("DO_NOT_UPDATE_STATS", Some("true".to_owned()));
    all
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

fn columns(table: &TableMetadata) -> Vec<FieldSchema> {
    let fields = table.current_schema().as_struct().fields().iter();
    let columns = fields.map(|field| FieldSchema {
        name: Some(FastStr::new(&field.name)),
        r#type: Some(hive_type(&field.field_type).into()),
        comment: field.doc.as_ref().filter(|doc| doc.len() <= LONGEST_NAME).map(FastStr::new),
    });
    columns.collect()
}

fn hive_type(ty: &Type) -> String {
    match ty {
        Type::List(list) => format!("array<{}>", hive_type(&list.element_field.field_type)),
        Type::Map(map) => {
            format!(
                "map<{},{}>",
                hive_type(&map.key_field.field_type),
                hive_type(&map.value_field.field_type)
            )
        }
        Type::Struct(inner) => {
            let mut fields = inner
                .fields()
                .iter()
                .map(|it| format!("{}:{}", it.name, hive_type(&it.field_type)));
            format!("struct<{}>", fields.join(","))
        }
        Type::Primitive(PrimitiveType::Decimal { precision, scale }) => {
            format!("decimal({precision},{scale})")
        }
        Type::Primitive(PrimitiveType::Long) => "bigint".into(),
        Type::Primitive(PrimitiveType::Timestamp | PrimitiveType::Timestamptz) => {
            "timestamp".into()
        }
        Type::Primitive(PrimitiveType::Binary | PrimitiveType::Fixed(_)) => "binary".into(),
        Type::Primitive(
            same @ (PrimitiveType::Boolean
            | PrimitiveType::Int
            | PrimitiveType::Float
            | PrimitiveType::Double
            | PrimitiveType::Date),
        ) => same.to_string(),
        _ => "string".into(),
    }
}
