//! The folders in which a table's writers put files, and which of the files there are its own.

use std::collections::HashSet;

use iceberg::spec::TableMetadata;
use itertools::Itertools;
use lakegate_cache::Stores;
use lakegate_sql::Result;

use super::paths::{has_uuid, is_hash, is_metadata, name, parent};
use crate::iceberg::write::settings::{DATA_PATHS, METADATA_PATH, mark};
use crate::iceberg::write::{SOURCE, harmless};
use crate::partition::is_hidden;
use crate::{TableName, store_error};

/// A folder as a table spells it, and as it is compared.
#[derive(Clone, Debug)]
pub(super) struct Folder {
    /// With no slash at its end.
    pub(super) text: String,
    /// See [`Stores::folder_key`].
    pub(super) key: String,
}

#[derive(Debug)]
pub(super) struct Territory {
    pub(super) location: Folder,
    /// The default folder for data files, and those that properties name.
    pub(super) data: Vec<Folder>,
    /// The same for metadata.
    pub(super) metadata: Vec<Folder>,
    /// Whether the whole location is the table's. It may be as broad as a bucket otherwise.
    pub(super) is_exclusive: bool,
    mark: String,
    borrows_files: bool,
    partition_fields: HashSet<String>,
}

impl Folder {
    pub(super) fn new(text: &str) -> Result<Self> {
        let key = Stores::folder_key(text).map_err(store_error)?;
        Ok(Self { text: text.trim_end_matches('/').to_owned(), key })
    }

    /// Whether it is the top of its store.
    pub(super) fn is_bucket(&self) -> bool {
        self.key.matches('/').count() == 1
    }

    pub(super) fn holds(&self, key: &str) -> bool {
        key.starts_with(&self.key)
    }
}

impl Territory {
    /// A location is exclusive if it is named for the table: by its UUID, or by `known_as`.
    pub(super) fn of(table: &TableMetadata, known_as: Option<&TableName>) -> Result<Self> {
        let location = Folder::new(table.location())?;
        let folders = |default: &str, properties: &[&str]| -> Result<Vec<Folder>> {
            // Nothing is read or deleted in a place that we cannot spell.
            let named = properties.iter().filter_map(|key| table.properties().get(*key));
            let named = named.filter(|text| Stores::canonical(text).is_ok());
            let default = format!("{}/{default}", location.text);
            let all: Vec<_> =
                [&default].into_iter().chain(named).map(|it| Folder::new(it)).try_collect()?;
            Ok(all.into_iter().unique_by(|folder| folder.key.clone()).collect())
        };
        let last = name(&location.text);
        let is_named = last.replace('-', "").ends_with(&table.uuid().simple().to_string())
            || known_as.is_some_and(|it| it.table == last);
        let fields = table.partition_specs_iter().flat_map(|spec| spec.fields());
        Ok(Self {
            data: folders("data", &DATA_PATHS)?,
            metadata: folders("metadata", &[METADATA_PATH])?,
            is_exclusive: is_named && !location.is_bucket(),
            location,
            mark: mark(table),
            borrows_files: table.properties().contains_key(SOURCE),
            partition_fields: fields.flat_map(|it| [it.name.clone(), harmless(&it.name)]).collect(),
        })
    }

    /// Those for data and for metadata.
    pub(super) fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.data.iter().chain(&self.metadata)
    }

    /// Those and the location.
    pub(super) fn all_folders(&self) -> impl Iterator<Item = &Folder> {
        self.folders().chain([&self.location])
    }

    /// Whether a file's name says that it was written for this table.
    pub(super) fn is_marked(&self, path: &str) -> bool {
        name(path).starts_with(&self.mark)
    }

    /// Whether a file that the table reaches was written for it, rather than added from elsewhere.
    pub(super) fn owns(&self, key: &str) -> bool {
        let file = name(key);
        let is_icebergs = match self.borrows_files {
            // The source's files may have UUIDs too, but none is Avro.
            true => file.ends_with(".avro"),
            false => has_uuid(file),
        };
        let is_own = |folder: &Folder| {
            folder.holds(key)
                && (self.location.holds(&folder.key) || is_icebergs || is_metadata(file))
        };
        self.is_marked(key)
            || (self.is_exclusive && self.location.holds(key))
            || self.folders().any(is_own)
    }

    /// Whether a file that nothing reaches was left by one of the table's writers. Outside the
    /// location any table may share a folder, so only the file's name can tell.
    pub(super) fn may_have_left(&self, key: &str) -> bool {
        let inner = self.folders().filter(|folder| self.location.holds(&folder.key));
        let mut folders = inner.chain(self.is_exclusive.then_some(&self.location));
        !is_hidden(name(key))
            && (self.is_marked(key) || folders.any(|folder| self.is_laid_out(folder, key)))
    }

    /// Whether only hashes and partitions lie between a folder and a file in it.
    fn is_laid_out(&self, folder: &Folder, key: &str) -> bool {
        let is_ours = |segment: &str| match segment.split_once('=') {
            Some((field, _)) => !is_hidden(field) || self.partition_fields.contains(field),
            None => is_hash(segment),
        };
        let between = parent(key).strip_prefix(&folder.key);
        between.is_some_and(|between| between.split_terminator('/').all(is_ours))
    }
}
