//! The changes that one transaction has made to one table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata,
    TableMetadataBuilder,
};
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::write::Effect;
use lakegate_sql::types::Column;
use lakegate_sql::{Error, Result, bail, error};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::data::{DataWriter, NewFiles, write_deletes};
use super::files::{ContentFile, Uncommitted};
use super::layout::Layout;
use super::reads::{Isolation, Reads};
use super::registrar::{Registrar, Stored};
use super::row_ids::{DraftTable, RowIds};
use super::settings::Properties;
use super::snapshot::{self, Delta};
use super::{conflict, definition, invalid, protection};
use crate::iceberg::manifest::Content;
use crate::iceberg::version::{Version, encryption};
use crate::iceberg::{base_name, open_table};
use crate::{Table, TableName};

/// Which version of which Iceberg table was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub(crate) uuid: Option<String>,
    pub(crate) snapshot: Option<i64>,
    pub(crate) schema_id: i32,
}

/// A table with changes that nobody else sees yet. A clone is a savepoint. Dropping the last clone
/// deletes the files that were written for it.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) registrar: Arc<dyn Registrar>,
    pub(super) name: TableName,
    pub(super) base: Arc<Stored>,
    pub(super) is_new: bool,
    /// The snapshot that the transaction reads, which may be older than `base`'s.
    pub(super) snapshot: Option<i64>,
    /// `base`'s metadata after `updates`.
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) updates: Vec<TableUpdate>,
    pub(super) delta: Box<Delta>,
    /// Whether it makes an earlier snapshot the current one, which would undo any other's commit.
    pub(super) rolls_back: bool,
    /// Whether it could not catch up with the table, so that a statement has missed rows.
    pub(super) is_overtaken: bool,
    pub(super) reads: Reads,
    /// How the scans of the running statement are checked, if it writes.
    pub(super) statement: Option<Isolation>,
    /// The same for all scans, if the transaction asks for that.
    pub(super) transaction: Option<Isolation>,
    /// Made when the table is first read after a change.
    staged: Arc<OnceCell<(Version, Vec<Arc<Uncommitted>>)>>,
}

impl Draft {
    /// Begins to change a table, if it exists. `read` is what the transaction has seen of it.
    pub async fn open(
        registrar: Arc<dyn Registrar>,
        name: &TableName,
        read: Option<Revision>,
    ) -> Result<Option<Self>> {
        if base_name(name) != *name {
            bail!(WrongObjectType, "cannot change metadata table \"{name}\"");
        }
        let Some(base) = registrar.load(name).await? else { return Ok(None) };
        check_writable(&base.metadata)
            .map_err(|error| error.context(format!("table \"{name}\"")))?;
        let mut draft = Self::new(registrar, name, base, false);
        read.map(|read| draft.hold_to(&read)).transpose()?;
        Ok(Some(draft))
    }

    /// Makes a draft with no changes one of the version that the transaction has read.
    pub fn hold_to(&mut self, read: &Revision) -> Result<()> {
        let is_current = self.is_of(read)
            && read.schema_id == self.metadata.current_schema_id()
            && read.snapshot.is_none_or(|id| self.metadata.snapshot_by_id(id).is_some());
        if !is_current {
            let cause = "It was altered or replaced after this transaction read it";
            return Err(conflict(&self.name, cause));
        }
        self.snapshot = read.snapshot;
        Ok(())
    }

    /// Begins a new table, unless one has its name.
    pub async fn create(
        registrar: Arc<dyn Registrar>,
        name: &TableName,
        columns: &[Column],
        options: &[CommandOption],
    ) -> Result<Self> {
        if base_name(name) != *name {
            bail!(InvalidName, "\"{}\" is the name of a metadata table", name.table);
        }
        let metadata = definition::table(columns, options)?;
        check_writable(&metadata).and_then(|()| protection::check(&metadata))?;
        Layout::new(Arc::new(metadata.clone()))?;
        let is_placed = !metadata.location().is_empty();
        let draft =
            Self::new(Arc::clone(&registrar), name, registrar.place(name, metadata).await?, true);
        draft.check_new_folders(is_placed).await?;
        Ok(draft)
    }

    fn new(registrar: Arc<dyn Registrar>, name: &TableName, base: Stored, is_new: bool) -> Self {
        Self {
            registrar,
            name: name.clone(),
            is_new,
            snapshot: base.metadata.current_snapshot_id(),
            metadata: Arc::new(base.metadata.clone()),
            base: Arc::new(base),
            updates: Vec::new(),
            delta: Box::default(),
            rolls_back: false,
            is_overtaken: false,
            reads: Reads::default(),
            statement: None,
            transaction: None,
            staged: Arc::default(),
        }
    }

    /// The table's name.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// Whether no catalog has the table yet.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Whether that is a version of this table, under whichever name.
    pub fn is_of(&self, revision: &Revision) -> bool {
        revision.uuid.as_ref().and_then(|uuid| Uuid::parse_str(uuid).ok())
            == Some(self.metadata.uuid())
    }

    /// Whether there is anything to commit, or a conflict for the commit to report.
    pub fn has_changes(&self) -> bool {
        self.is_new || self.is_overtaken || !self.updates.is_empty() || !self.delta.is_empty()
    }

    /// The table's columns, which take no request.
    pub fn columns(&self) -> Result<Arc<[Column]>> {
        let version = self.base.version(&self.metadata, None)?;
        version.schema().fields.iter().map(|field| field.column()).collect()
    }

    /// The table with the changes so far. `name` may be that of one of its metadata tables.
    pub async fn table(&self, name: &TableName) -> Result<Arc<dyn Table>> {
        let recorder = self.recorder(false).filter(|_| *name == self.name);
        Ok(Arc::new(self.readable(name).await?.with_recorder(recorder)))
    }

    /// The same, with a last column of ids for [`Self::delete`].
    pub async fn table_with_ids(
        &self,
        ids: &Arc<RowIds>,
        effect: Effect,
    ) -> Result<Arc<dyn Table>> {
        let table = self.readable(&self.name).await?.with_ids(Arc::clone(ids));
        // A row that `MERGE` leaves as it is still keeps it from inserting another.
        Ok(Arc::new(table.with_recorder(self.recorder(effect != Effect::Merge))))
    }

    /// Writes files for [`Self::append`].
    pub fn writer(&self) -> Result<DataWriter> {
        let layout = Layout::new(Arc::clone(&self.metadata))?;
        Ok(DataWriter::new(Arc::new(layout), self.base.stores.clone()))
    }

    /// Adds rows.
    pub fn append(&mut self, files: NewFiles) {
        self.change().added.extend(files.0.into_iter().map(Arc::new));
    }

    /// Deletes rows, given by the number of their file and their ascending positions. `command` is
    /// `delete`, `update` or `merge`, as in the table's properties.
    pub async fn delete<P>(
        &mut self,
        command: &str,
        ids: &RowIds,
        rows: Vec<(i64, P)>,
    ) -> Result<()>
    where
        P: ExactSizeIterator<Item = u64> + Send,
    {
        let properties = Properties(self.metadata.properties());
        let wants_copies = properties.is(&format!("write.{command}.mode"), "copy-on-write");
        let paths = ids.paths();
        let rows = rows
            .into_iter()
            .map(|(number, positions)| Some((paths.get(&number)?.as_ref(), positions)));
        let rows: Option<HashMap<&str, P>> = rows.collect();
        let mut rows = rows.ok_or_else(|| Error::internal("a row lies in no file"))?;
        if rows.is_empty() {
            return Ok(());
        }
        let wanted: HashSet<&str> = rows.keys().copied().collect();
        let version = &self.staged().await?.0;
        let found =
            ContentFile::find(version, |entry, of| wanted.contains(of.unwrap_or(&entry.path)));
        let (data, deletes): (Vec<_>, Vec<_>) =
            found.await?.into_iter().partition(|file| file.content == Content::Data);

        let layout = Layout::new(Arc::clone(&self.metadata))?;
        let (mut gone, mut thinned, mut written) = (Vec::new(), Vec::new(), Vec::new());
        for file in data {
            let Some(positions) = rows.remove(&*file.path) else {
                bail!(DataCorrupted, "table \"{}\" lists \"{}\" twice", self.name, file.path);
            };
            if positions.len() as u64 == file.rows {
                gone.push(file);
            } else if wants_copies {
                let error = Error::unsupported(format!("write.{command}.mode = copy-on-write"));
                return Err(
                    error.with_hint("Set it to merge-on-read, if all readers apply delete files.")
                );
            } else {
                written.push(write_deletes(&layout, &self.base.stores, &file, positions).await?);
                thinned.push(file);
            }
        }
        if !rows.is_empty() {
            return Err(Error::internal("a row lies in a file that the table lacks"));
        }
        let emptied: HashSet<_> = gone.iter().map(|file| file.path.to_string()).collect();
        gone.extend(
            deletes
                .into_iter()
                .filter(|it| it.referenced.as_ref().is_some_and(|of| emptied.contains(of))),
        );
        self.change().remove(&gone);
        self.change().touch(thinned.iter());
        self.append(NewFiles(written));
        Ok(())
    }

    /// Deletes all rows.
    pub async fn truncate(&mut self) -> Result<()> {
        let files = ContentFile::find(&self.staged().await?.0, |_, _| true).await?;
        self.change().remove(&files);
        self.watch_scans(Some("delete"));
        self.record_reading_all(true);
        self.watch_scans(None);
        Ok(())
    }

    /// Makes an earlier snapshot the current one.
    pub fn roll_back_to(&mut self, snapshot_id: i64) -> Result<()> {
        if self.metadata.snapshot_by_id(snapshot_id).is_none() {
            bail!(UndefinedObject, "snapshot {snapshot_id} does not exist");
        }
        let version = self.base.current()?.metadata;
        let main = version.refs.get(MAIN_BRANCH);
        let retention = SnapshotRetention::branch(
            main.and_then(|main| main.min_snapshots_to_keep),
            main.and_then(|main| main.max_snapshot_age_ms),
            main.and_then(|main| main.max_ref_age_ms),
        );
        self.rolls_back = true;
        self.update(|table| {
            table.set_ref(MAIN_BRANCH, SnapshotReference::new(snapshot_id, retention))
        })
    }

    pub(super) fn change(&mut self) -> &mut Delta {
        self.staged = Arc::default();
        &mut self.delta
    }

    /// Changes the metadata.
    pub(super) fn update(
        &mut self,
        change: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<()> {
        let builder = TableMetadata::clone(&self.metadata).into_builder(None);
        let built = change(builder).and_then(TableMetadataBuilder::build).map_err(invalid)?;
        self.staged = Arc::default();
        self.metadata = Arc::new(built.metadata);
        self.updates.extend(built.changes);
        Ok(())
    }

    pub(super) async fn readable(&self, name: &TableName) -> Result<DraftTable> {
        let (version, files) = self.staged().await?;
        let table = open_table(
            name,
            Arc::clone(&version.metadata),
            None,
            &self.base.stores,
            &self.base.cache,
        )?;
        Ok(DraftTable::new(table, files.iter().cloned().chain(self.new_files()).collect()))
    }

    pub(super) fn new_files(&self) -> impl Iterator<Item = Arc<Uncommitted>> {
        self.delta.added.iter().filter_map(|file| file.uncommitted.clone())
    }

    /// The version that has the changes so far, in a snapshot that is never committed.
    pub(super) async fn staged(&self) -> Result<&(Version, Vec<Arc<Uncommitted>>)> {
        let stage = async {
            let parent = self.base.version(&self.metadata, self.snapshot)?;
            if self.delta.is_empty() {
                return Ok((parent, Vec::new()));
            }
            let id = snapshot::new_id();
            let (snapshot, files) = self
                .delta
                .write(id, &self.metadata, &parent, self.metadata.last_updated_ms())
                .await?;
            let builder = TableMetadata::clone(&self.metadata).into_builder(None);
            let built = builder.add_snapshot(snapshot).and_then(TableMetadataBuilder::build);
            Ok((self.base.version(&built.map_err(invalid)?.metadata, Some(id))?, files))
        };
        self.staged.get_or_try_init(|| stage).await
    }
}

pub(super) fn check_writable(table: &TableMetadata) -> Result<()> {
    let version = table.format_version();
    if version != FormatVersion::V2 {
        let error = error!(
            FeatureNotSupported,
            "writing Iceberg format version {} is not supported", version as u8
        );
        return Err(error.with_detail("Only version 2 is written."));
    }
    if table.properties().contains_key("encryption.key-id") {
        return Err(encryption().with_detail("The table has the property \"encryption.key-id\"."));
    }
    let mut fields = table.current_schema().field_id_to_fields().values();
    if fields.any(|field| field.write_default.is_some()) {
        return Err(Error::unsupported("writing a table whose columns have defaults"));
    }
    Ok(())
}
