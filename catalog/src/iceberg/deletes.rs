//! Decides which delete files apply to which data files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakegate_sql::types::Type;
use lakegate_sql::{Error, Result};

use super::manifest::{Content, Entry, Format};
use super::schema::{Field, FieldType};
use super::value::Primitive;
use super::version::{PartitionKey, Run, Version};
use crate::format::avro::malformed;
use crate::{Deletes, EqualityDeletes, KeyField, PositionDeletes};

/// A snapshot's delete files, by what they can apply to.
pub(super) struct DeleteIndex<'a> {
    version: &'a Version,
    /// Position deletes for one data file each.
    by_path: HashMap<&'a [u8], Vec<Positions<'a>>>,
    /// Position deletes for any file of a partition.
    by_partition: HashMap<PartitionKey<'a>, Vec<Positions<'a>>>,
    /// Equality deletes for a partition or for all, each with its highest sequence number.
    equalities: HashMap<Option<PartitionKey<'a>>, Vec<(i64, Arc<EqualityDeletes>)>>,
}

struct Positions<'a> {
    sequence_number: i64,
    /// Bounds on the paths that it names.
    paths: (Option<&'a [u8]>, Option<&'a [u8]>),
    source: PositionDeletes,
}

impl<'a> DeleteIndex<'a> {
    pub(super) fn new(
        version: &'a Version,
        deletes: &'a [Run<'_>],
        data: &[Run<'_>],
    ) -> Result<Self> {
        let mut index = Self {
            version,
            by_path: HashMap::new(),
            by_partition: HashMap::new(),
            equalities: HashMap::new(),
        };
        let numbers =
            data.iter().flat_map(|run| run.entries().map(|(_, e)| run.sequence_number(e)));
        let Some(oldest) = numbers.min() else { return Ok(index) };

        let mut equalities: HashMap<_, BTreeMap<Vec<i32>, Vec<_>>> = HashMap::new();
        for run in deletes {
            for ((row, entry), partition) in run.entries().zip(run.partition_keys(version)) {
                let sequence_number = run.sequence_number(entry);
                match entry.content {
                    Content::PositionDeletes => index.add_positions(run, row, partition)?,
                    Content::EqualityDeletes if sequence_number <= oldest => {}
                    Content::EqualityDeletes if !entry.equality_ids.is_empty() => {
                        let scope = Some(partition).filter(|_| !run.spec.is_unpartitioned());
                        let mut key = entry.equality_ids.to_vec();
                        key.sort_unstable();
                        let files = equalities.entry(scope).or_default().entry(key).or_default();
                        files.push((entry.object()?, entry.file_format()?, sequence_number));
                    }
                    _ => return Err(invalid(entry)),
                }
            }
        }

        let groups = equalities.into_iter().flat_map(|(scope, keys)| {
            keys.into_iter().map(move |(key, files)| (scope.clone(), key, files))
        });
        for (id, (scope, key, files)) in groups.enumerate() {
            let key = key.iter().map(|id| key_field(version, *id)).collect::<Result<_>>()?;
            let newest = files.iter().map(|(.., number)| *number).max().unwrap_or(oldest);
            let group = Arc::new(EqualityDeletes { id, key, files });
            index.equalities.entry(scope).or_default().push((newest, group));
        }
        Ok(index)
    }

    fn add_positions(
        &mut self,
        run: &'a Run<'_>,
        row: usize,
        partition: PartitionKey<'a>,
    ) -> Result<()> {
        let entry = &run.manifest.entries[row];
        let referenced = entry.referenced_file.as_deref().map(str::as_bytes);
        let source = match (entry.format, referenced, entry.content_offset, entry.content_size) {
            (Format::Puffin, Some(_), Some(offset), Some(size)) => {
                PositionDeletes::Vector(entry.object()?, offset..offset + size)
            }
            (Format::Puffin, ..) => return Err(invalid(entry)),
            _ => PositionDeletes::File(entry.object()?, entry.file_format()?),
        };
        let paths = run.path_bounds(row);
        let positions = Positions { sequence_number: run.sequence_number(entry), paths, source };
        match referenced.or(paths.0.filter(|_| paths.0 == paths.1)) {
            Some(path) => self.by_path.entry(path).or_default().push(positions),
            None => self.by_partition.entry(partition).or_default().push(positions),
        }
        Ok(())
    }

    /// The deletes of each of a run's data files.
    pub(super) fn of(&self, run: &'a Run<'_>) -> Vec<Option<Arc<Deletes>>> {
        if self.by_path.is_empty() && self.by_partition.is_empty() && self.equalities.is_empty() {
            return vec![None; run.rows.len()];
        }
        let files = run.entries().zip(run.partition_keys(self.version));
        let deletes = files.map(|((_, entry), partition)| {
            let sequence_number = run.sequence_number(entry);
            let positions = self.positions(entry.path.as_bytes(), &partition, sequence_number);
            let scopes = [None, Some(partition)];
            let equalities: Vec<_> = (scopes.iter().filter_map(|scope| self.equalities.get(scope)))
                .flatten()
                .filter(|(newest, _)| sequence_number < *newest)
                .map(|(_, group)| Arc::clone(group))
                .collect();
            let any = !positions.is_empty() || !equalities.is_empty();
            any.then(|| Arc::new(Deletes { sequence_number, positions, equalities }))
        });
        deletes.collect()
    }

    fn positions(
        &self,
        path: &[u8],
        partition: &PartitionKey<'a>,
        sequence_number: i64,
    ) -> Vec<PositionDeletes> {
        let shared = self.by_partition.get(partition).into_iter().flatten();
        let shared = shared.filter(|positions| match positions.paths {
            (Some(lower), Some(upper)) if lower <= upper => (lower..=upper).contains(&path),
            _ => true,
        });
        let mut sources: Vec<_> = (self.by_path.get(path).into_iter().flatten().chain(shared))
            .filter(|positions| sequence_number <= positions.sequence_number)
            .map(|positions| positions.source.clone())
            .collect();
        // A vector replaces all the position delete files before it.
        let is_vector = |source: &PositionDeletes| matches!(source, PositionDeletes::Vector(..));
        if sources.iter().any(is_vector) {
            sources.retain(is_vector);
        }
        sources
    }
}

fn key_field(version: &Version, id: i32) -> Result<KeyField> {
    let path = version.metadata.path(version.schema_index, id).unwrap_or_default();
    let Some((&leaf, parents)) = path.split_last() else {
        return Err(malformed(format!("equality deletes use field {id}, which no schema has")));
    };
    if matches!(leaf.primitive(), None | Some(Primitive::Timestamp { nanos: true, .. })) {
        let name = &leaf.name;
        return Err(Error::unsupported(format!("an equality delete on the type of \"{name}\"")));
    }
    let mut narrowed = parents.iter().rfold(leaf.clone(), |child, &parent| {
        let mut parent = Field::clone(parent);
        parent.ty = FieldType::Struct(vec![child]);
        parent
    });
    let mut index = version.schema().fields.iter().position(|field| field.id == id);
    // Other engines tell `'a'` from `'a '`, so the key is read from the file, without padding.
    // Only files that need a name mapping may lack it.
    let is_in_files = version.metadata.name_mapping.is_none();
    if narrowed.declared.take_if(|it| it.ty == Type::Bpchar && is_in_files).is_some() {
        index = None;
    }
    let mut column = narrowed.column()?;
    column.nullable = true;
    Ok(KeyField {
        column,
        identity: narrowed.identity(version.metadata.name_mapping.as_ref())?,
        index,
    })
}

fn invalid(entry: &Entry) -> Error {
    malformed(format!("the manifest entry of delete file \"{}\" is invalid", entry.path))
}
