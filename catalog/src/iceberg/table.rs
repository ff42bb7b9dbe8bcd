//! Selects the files of an Iceberg table: first manifests, then partitions, then files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use lakegate_cache::Object;
use lakegate_sql::types::Column;
use lakegate_sql::{Error, Result};

use super::bounds::{FileBounds, PartitionBounds};
use super::deletes::DeleteIndex;
use super::health::Health;
use super::manifest::{Content, Entry, Format};
use super::manifest_list::{Listed, ManifestList};
use super::partition::Transform;
use super::schema::Field;
use super::version::{Run, Version, bytes_at, encryption};
use super::write::Revision;
use crate::format::avro::malformed;
use crate::prune::{Bounds, FileIndex, Filter};
use crate::{ColumnMatch, DataFile, FileFormat, Lookup, Pruned, Selection, Table};

#[derive(Debug)]
pub(super) struct IcebergTable {
    version: Version,
    columns: Arc<[Column]>,
    matching: Arc<ColumnMatch>,
}

type Constants = Arc<[(usize, ScalarValue)]>;

#[async_trait]
impl Table for IcebergTable {
    fn columns(&self) -> &Arc<[Column]> {
        &self.columns
    }

    fn comment(&self) -> Option<&str> {
        self.version.metadata.properties.get("comment").map(String::as_str)
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.version
            .snapshot
            .as_ref()
            .map_or(Some(0), |snapshot| snapshot.reported("total-records"))
    }

    async fn health(&self, lookup: &Lookup) -> Result<Option<Health>> {
        Health::of(&self.version, lookup).await
    }

    fn revision(&self) -> Option<Revision> {
        Some(Revision {
            uuid: self.version.metadata.table_uuid.clone(),
            snapshot: self.version.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id),
            schema_id: self.version.schema().schema_id,
        })
    }

    async fn select(&self, filter: &Filter, lookup: &Lookup) -> Result<Selection> {
        let version = &self.version;
        let stores = version.stores.metered(Arc::clone(&lookup.meter));
        let list = version.manifest_list(&stores).await?;
        let manifests = self.select_manifests(&list, filter)?;
        let (deletes, data): (Vec<&Listed>, _) = manifests.iter().partition(|m| m.holds_deletes);

        let (mut all_rows_match, mut files_seen) = (Vec::new(), 0);
        let (data_runs, delete_runs) = futures::try_join!(
            version.runs(&stores, &data, |runs| {
                files_seen += runs.iter().map(|run| run.rows.len()).sum::<usize>();
                self.select_files(runs, filter).map(|all| all_rows_match.extend(all))
            }),
            version.runs(&stores, &deletes, |runs| self.select_files(runs, filter).map(drop)),
        )?;
        let deletes = DeleteIndex::new(version, &delete_runs, &data_runs)?;
        let files = self.data_files(&data_runs, &all_rows_match, &deletes)?;

        let bounds = FileBounds { schema: version.schema(), runs: &data_runs };
        let index = FileIndex {
            rows: files.iter().map(|file| file.rows).collect(),
            columns: (0..self.columns.len()).map(|column| bounds.column(column)).collect(),
        };
        let listed = list.0.iter().filter(|manifest| !manifest.holds_deletes);
        let files_listed = listed.filter_map(Listed::live_files).sum();
        let pruning = vec![
            Pruned { unit: "manifests", kept: manifests.len(), total: list.0.len() },
            Pruned { unit: "files", kept: files.len(), total: files_seen.max(files_listed) },
        ];
        Ok(Selection { files, index, rows: Vec::new(), pruning, stores })
    }
}

impl IcebergTable {
    pub(super) fn new(version: Version) -> Result<Self> {
        let (fields, mapping) = (&version.schema().fields, version.metadata.name_mapping.as_ref());
        let columns = fields.iter().map(Field::column).collect::<Result<_>>()?;
        let identities =
            fields.iter().map(|field| field.identity(mapping)).collect::<Result<_>>()?;
        Ok(Self { version, columns, matching: Arc::new(ColumnMatch::FieldId(identities)) })
    }

    fn select_manifests<'a>(
        &self,
        list: &'a ManifestList,
        filter: &Filter,
    ) -> Result<Vec<&'a Listed>> {
        let groups: Vec<_> = (list.0.iter())
            .filter(|listed| listed.live_files() != Some(0))
            .map(|listed| Ok((listed, self.version.spec(listed.spec_id.unwrap_or(0))?)))
            .collect::<Result<_>>()?;
        let may =
            filter.judge(&PartitionBounds { schema: self.version.schema(), groups: &groups })?.may;
        Ok(may.set_indices().map(|index| groups[index].0).collect())
    }

    /// Drops the entries in which no row passes, and says of the others whether all rows do.
    fn select_files(&self, runs: &mut [Run<'_>], filter: &Filter) -> Result<Vec<bool>> {
        let schema = self.version.schema();
        let partitions = filter.judge(&PartitionBounds { schema, groups: runs })?;
        retain(runs, &partitions.may);
        let files = filter.judge(&FileBounds { schema, runs })?;
        retain(runs, &files.may);
        let by_partition = partitions.may.set_indices().map(|index| partitions.all.value(index));
        let all = by_partition.zip(&files.all).map(|(partition, file)| partition || file);
        Ok(all.zip(&files.may).filter_map(|(all, may)| may.then_some(all)).collect())
    }

    fn data_files(
        &self,
        runs: &[Run<'_>],
        all_rows_match: &[bool],
        deletes: &DeleteIndex<'_>,
    ) -> Result<Vec<DataFile>> {
        let mut files = Vec::with_capacity(all_rows_match.len());
        for run in runs {
            let particulars = self.constants(run)?.into_iter().zip(deletes.of(run));
            for ((_, entry), (constants, deletes)) in run.entries().zip(particulars) {
                if entry.content != Content::Data {
                    let path = &entry.path;
                    return Err(malformed(format!("delete file \"{path}\" is listed as data")));
                }
                files.push(DataFile {
                    object: entry.object()?,
                    format: entry.file_format()?,
                    matching: Arc::clone(&self.matching),
                    rows: Some(entry.rows),
                    constants,
                    all_rows_match: all_rows_match[files.len()],
                    deletes,
                    hive: None,
                });
            }
        }
        Ok(files)
    }

    /// Each entry's identity partition values: imported files do not hold those columns.
    fn constants(&self, run: &Run<'_>) -> Result<Vec<Constants>> {
        let fields = self.version.schema().fields.iter().enumerate();
        let keys = fields.filter_map(|(column, field)| {
            let mut derived = run.spec.derived_from(field.id);
            let (position, _) = derived.find(|(_, transform)| *transform == Transform::Identity)?;
            Some((column, field.primitive()?, run.partition_values(position)?))
        });
        let keys: Vec<_> = keys.collect();
        let mut shared: HashMap<Vec<_>, Constants> = HashMap::new();
        let constants = |(row, entry): (usize, &Entry)| {
            let stored: Vec<_> = keys.iter().map(|key| bytes_at(Some(key.2), row)).collect();
            if let Some(constants) = shared.get(&stored) {
                return Ok(Arc::clone(constants));
            }
            let constants = keys.iter().zip(&stored).map(|((column, ty, _), bytes)| {
                let value = bytes.and_then(|bytes| ty.decode(bytes));
                let field = &self.version.schema().fields[*column];
                let value = ScalarValue::try_from_array(
                    &field.array(&mut [value.as_ref()].into_iter())?,
                    0,
                )?;
                if value.is_null() && bytes.is_some() {
                    return Err(malformed(format!(
                        "the partition of \"{}\" is invalid",
                        entry.path
                    )));
                }
                Ok((*column, value))
            });
            let constants = constants.collect::<Result<Constants>>()?;
            Ok(Arc::clone(shared.entry(stored).or_insert(constants)))
        };
        run.entries().map(constants).collect()
    }
}

fn retain(runs: &mut [Run<'_>], keep: &BooleanBuffer) {
    let mut keep = keep.iter();
    for run in runs {
        run.rows.retain(|_| keep.next() == Some(true));
    }
}

impl Entry {
    pub(super) fn object(&self) -> Result<Object> {
        if !self.key_metadata.is_empty() {
            return Err(encryption());
        }
        Ok(Object { location: Arc::clone(&self.path), size: self.size, etag: None })
    }

    pub(super) fn file_format(&self) -> Result<FileFormat> {
        match self.format {
            Format::Parquet => Ok(FileFormat::Parquet),
            Format::Orc => Ok(FileFormat::Orc),
            Format::Avro => Ok(FileFormat::Avro),
            Format::Puffin => Err(Error::unsupported("a Puffin file of rows")),
        }
    }
}
