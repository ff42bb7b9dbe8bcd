//! A table's metadata file, and the choice of a snapshot in it.
//!
//! Only what reading needs is parsed, so that a feature elsewhere in the file costs no table.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;

use chrono::DateTime;
use flate2::read::MultiGzDecoder;
use lakegate_sql::{AsOf, Error, Result, error};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::declared::DeclaredTypes;
use super::partition::{PartitionField, PartitionSpec};
use super::schema::{Field, NAME_MAPPING, NameMapping, Schema};
use crate::format::avro::malformed;

const NEWEST_FORMAT_VERSION: u32 = 3;

/// Stands for an operation that a summary lacks, as in Iceberg's own library: it promises the least.
const UNKNOWN_OPERATION: &str = "overwrite";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub(super) format_version: u32,
    pub(super) table_uuid: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    schemas: Vec<Schema>,
    current_schema_id: Option<i32>,
    /// Version 1 may have this instead of `schemas`.
    schema: Option<Schema>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) partition_specs: Vec<PartitionSpec>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) default_spec_id: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) sort_orders: Vec<SortOrder>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) default_sort_order_id: i32,
    /// Version 1 may have this instead of `partition_specs`.
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) snapshot_log: Vec<LogEntry>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) refs: BTreeMap<String, Reference>,
    #[serde(skip)]
    pub(super) name_mapping: Option<NameMapping>,
    /// The length of its JSON, from which its size in memory is guessed.
    #[serde(skip)]
    pub(super) length: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub(super) snapshot_id: i64,
    pub(super) parent_snapshot_id: Option<i64>,
    pub(super) timestamp_ms: i64,
    pub(super) manifest_list: Option<String>,
    /// Version 1 may have this instead of `manifest_list`.
    pub(super) manifests: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) summary: BTreeMap<String, String>,
    schema_id: Option<i32>,
    pub(super) key_id: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LogEntry {
    pub(super) snapshot_id: i64,
    pub(super) timestamp_ms: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct SortOrder {
    pub(super) order_id: i32,
    pub(super) fields: Vec<Term>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Term {
    pub(super) source_id: Option<i32>,
}

/// A branch or a tag.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reference {
    pub(super) snapshot_id: i64,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) max_ref_age_ms: Option<i64>,
    pub(super) min_snapshots_to_keep: Option<i32>,
    pub(super) max_snapshot_age_ms: Option<i64>,
}

/// Writers spell an empty collection as `null` too.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The JSON in a metadata file, which may be gzipped.
pub(super) fn inflate(content: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !content.starts_with(&[0x1F, 0x8B]) {
        return Ok(Cow::Borrowed(content));
    }
    let mut inflated = Vec::new();
    MultiGzDecoder::new(content).read_to_end(&mut inflated).map_err(malformed)?;
    Ok(Cow::Owned(inflated))
}

/// A metadata file's JSON with an operation in each snapshot, which the iceberg crate demands.
pub(super) fn with_operations(json: &[u8]) -> serde_json::Result<Json> {
    let mut table: Json = serde_json::from_slice(json)?;
    let snapshots = table.get_mut("snapshots").and_then(Json::as_array_mut);
    for snapshot in snapshots.into_iter().flatten().filter_map(Json::as_object_mut) {
        let summary = snapshot.entry("summary").or_insert(Json::Null);
        if (summary.is_object() || summary.is_null()) && summary["operation"].is_null() {
            summary["operation"] = UNKNOWN_OPERATION.into();
        }
    }
    Ok(table)
}

impl Metadata {
    /// Reads JSON, which may be gzipped.
    pub(super) fn parse(content: &[u8]) -> Result<Self> {
        let content = inflate(content)?;
        let mut metadata: Self = serde_json::from_slice(&content).map_err(malformed)?;
        if metadata.format_version > NEWEST_FORMAT_VERSION {
            let version = metadata.format_version;
            return Err(Error::unsupported(format!("Iceberg format version {version}")));
        }
        metadata.length = content.len();
        if metadata.schemas.is_empty() {
            metadata.schemas.extend(metadata.schema.take());
        }
        if metadata.partition_specs.is_empty() {
            let fields = metadata.partition_spec.take().unwrap_or_default();
            metadata.partition_specs.push(PartitionSpec { spec_id: 0, fields });
        }
        metadata.current_snapshot_id.take_if(|id| *id == -1);
        if let Some(snapshot_id) = metadata.current_snapshot_id {
            let main = Reference { snapshot_id, kind: "branch".into(), ..Reference::default() };
            metadata.refs.entry("main".into()).or_insert(main);
        }
        let mapping = metadata.properties.get(NAME_MAPPING);
        metadata.name_mapping = (mapping.map(|json| NameMapping::parse(json)).transpose())
            .map_err(|cause| malformed(format!("its name mapping is invalid: {cause}")))?;
        let types = DeclaredTypes::of(&metadata.properties)?;
        metadata.schemas.iter_mut().for_each(|schema| schema.declare(&types));
        Ok(metadata)
    }

    /// The snapshot to read, if the table has one, and the index of the schema to read it with.
    /// A branch has the table's schema; any other past version has its own.
    pub(super) fn version(&self, as_of: Option<&AsOf>) -> Result<(Option<&Snapshot>, usize)> {
        let (id, is_branch) = match as_of {
            None => (self.refs.get("main").map(|main| main.snapshot_id), true),
            Some(AsOf::Snapshot(id)) => (Some(*id), false),
            Some(AsOf::Time(micros)) => (Some(self.current_at(*micros)?), false),
            Some(AsOf::Reference(name)) => {
                let reference = self.refs.get(name).ok_or_else(|| {
                    error!(UndefinedObject, "branch or tag \"{name}\" does not exist")
                })?;
                (Some(reference.snapshot_id), reference.kind == "branch")
            }
        };
        let snapshot = id.map(|id| {
            let found = self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id);
            found.ok_or_else(|| error!(UndefinedObject, "snapshot {id} does not exist"))
        });
        let snapshot = snapshot.transpose()?;
        let own = snapshot.and_then(|snapshot| snapshot.schema_id).filter(|_| !is_branch);
        let wanted = own.or(self.current_schema_id);
        let schema = self.schemas.iter().rposition(|s| wanted.is_none_or(|id| s.schema_id == id));
        Ok((snapshot, schema.ok_or_else(|| malformed("its metadata lacks the schema"))?))
    }

    /// The log, unlike the snapshots' own times, knows of rollbacks and ignores other branches.
    fn current_at(&self, micros: i64) -> Result<i64> {
        let millis = micros.div_euclid(1000);
        let entry = self.snapshot_log.iter().rfind(|entry| entry.timestamp_ms <= millis);
        entry.map(|entry| entry.snapshot_id).ok_or_else(|| {
            let error = error!(UndefinedObject, "no snapshot is as old as the given time");
            let first = self.snapshot_log.first().map(|entry| entry.timestamp_ms);
            match first.and_then(DateTime::from_timestamp_millis) {
                Some(start) => error.with_detail(format!("The table's history starts at {start}.")),
                None => error,
            }
        })
    }

    pub(super) fn schema(&self, index: usize) -> &Schema {
        &self.schemas[index]
    }

    /// [`Schema::path`] in one schema, or else in the newest that has the field.
    pub(super) fn path(&self, schema: usize, id: i32) -> Option<Vec<&Field>> {
        self.schema(schema).path(id).or_else(|| self.schemas.iter().rev().find_map(|s| s.path(id)))
    }
}

impl Snapshot {
    /// A figure that its writer reported. It may be wrong.
    pub(super) fn reported(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }
}
