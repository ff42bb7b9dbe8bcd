//! Writes the manifests and the manifest list of a new snapshot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{Operation, Snapshot, Summary, TableMetadata};
use itertools::Itertools;
use lakegate_sql::{Result, bail};
use uuid::Uuid;

use super::avro::{self, Line, Status};
use super::files::{ContentFile, Uncommitted};
use super::metrics::uuid_signs;
use super::protection;
use super::settings::Properties;
use crate::iceberg::manifest::Content;
use crate::iceberg::manifest_list::Listed;
use crate::iceberg::value::{Primitive, Value};
use crate::iceberg::version::Version;

const MANIFEST_FILES: usize = 10_000;
/// A manifest of fewer files is merged with others, once there are enough of them.
const SMALL_MANIFEST_FILES: usize = MANIFEST_FILES / 10;
const MANIFESTS_TO_MERGE: usize = 100;
const CONCURRENT_MANIFESTS: usize = 32;

/// A change to the files of a table.
#[derive(Clone, Debug, Default)]
pub(super) struct Delta {
    pub(super) added: Vec<Arc<ContentFile>>,
    /// Data files and delete files.
    pub(super) removed: HashSet<Arc<str>>,
    /// The data files from which it takes rows. Nobody else may have done so meanwhile.
    pub(super) touched: HashSet<Arc<str>>,
    /// Whether the table's rows stay the same.
    pub(super) keeps_rows: bool,
    pub(super) rewrites_manifests: bool,
    /// The data sequence number of the added files, if they hold rows that are that old.
    pub(super) sequence_number: Option<i64>,
}

/// A file of a manifest that is being rewritten.
struct Carried {
    file: ContentFile,
    snapshot_id: Option<i64>,
    numbers: (i64, i64),
}

/// What the files of one manifest have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    spec_id: i32,
    holds_deletes: bool,
    /// Its list must bound each partition field, in a way that every reader agrees with.
    uuid_signs: Vec<Option<[bool; 2]>>,
}

impl Group {
    fn of(file: &ContentFile, version: &Version) -> Result<Self> {
        let values = version.spec(file.spec_id)?.fields.iter().zip(&file.partition);
        let uuids = values.filter(|(field, _)| version.partition_type(field) == Primitive::Uuid);
        let signs = |value: &Option<Value<'_>>| match value {
            Some(Value::Bytes(uuid)) => uuid_signs(uuid),
            _ => None,
        };
        Ok(Self {
            spec_id: file.spec_id,
            holds_deletes: file.content != Content::Data,
            uuid_signs: uuids.map(|(_, value)| signs(value)).collect(),
        })
    }
}

pub(super) fn new_id() -> i64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1).cast_signed()
}

impl Delta {
    pub(super) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && !self.rewrites_manifests
    }

    pub(super) fn remove(&mut self, files: &[ContentFile]) {
        let ours: HashSet<_> = self.added.iter().map(|file| Arc::clone(&file.path)).collect();
        let gone: HashSet<_> = files.iter().map(|file| &file.path).collect();
        self.added.retain(|file| !gone.contains(&file.path));
        self.removed.extend(gone.into_iter().filter(|path| !ours.contains(*path)).cloned());
        files
            .iter()
            .filter(|file| ours.contains(&file.path))
            .for_each(|file| _ = self.touched.remove(&file.path));
        self.touch(files.iter().filter(|file| !ours.contains(&file.path)));
    }

    pub(super) fn touch<'a>(&mut self, files: impl Iterator<Item = &'a ContentFile>) {
        let data = files.filter(|file| file.content == Content::Data);
        self.touched.extend(data.map(|file| Arc::clone(&file.path)));
    }

    /// The snapshot that follows `parent`'s, with the files that make it up. Its time is no
    /// earlier than `not_before_ms`, since another writer's clock may be ahead of ours.
    pub(super) async fn write(
        &self,
        id: i64,
        table: &TableMetadata,
        parent: &Version,
        not_before_ms: i64,
    ) -> Result<(Snapshot, Vec<Arc<Uncommitted>>)> {
        protection::check(table)?;
        let (stores, number) = (&parent.stores, table.next_sequence_number());
        let list = parent.manifest_list(stores).await?;
        let live = list.0.iter().filter(|listed| listed.live_files() != Some(0)).collect_vec();
        let merges = merges(table, &live)?;
        let opened = stream::iter(0..live.len()).map(|n| self.carry(live[n], parent, merges));
        let opened: Vec<Option<Vec<Carried>>> =
            opened.buffered(CONCURRENT_MANIFESTS).try_collect().await?;

        let groups = self.lines(id, opened.iter().flatten().flatten(), parent)?;
        let removed = groups.values().flatten().filter(|line| line.status == Status::Deleted);
        let removed = removed.map(|line| line.file).collect_vec();
        if removed.iter().map(|file| &file.path).unique().count() != self.removed.len() {
            bail!(
                SerializationFailure,
                "could not serialize access: a file is no longer in the table"
            );
        }
        let (mut written, mut manifests) = (Vec::new(), Vec::new());
        for lines in groups.values().flat_map(|lines| lines.chunks(MANIFEST_FILES)).collect_vec() {
            let (content, listed) = avro::manifest(table, parent, lines)?;
            let file =
                Uncommitted::of_metadata(stores, table, &format!("{}-m0.avro", Uuid::new_v4()));
            file.write(&content).await?;
            let live = lines.iter().filter(|line| line.status != Status::Deleted);
            let oldest = live.filter_map(|line| line.numbers.0).min();
            manifests.push(Listed {
                path: file.location.as_str().into(),
                sequence_number: number,
                min_sequence_number: oldest.unwrap_or(number),
                added_snapshot_id: Some(id),
                ..listed
            });
            written.push(file);
        }

        let kept = live.iter().zip(&opened).filter(|(_, opened)| opened.is_none());
        let all = manifests.iter().chain(kept.map(|(listed, _)| *listed)).collect_vec();
        let parent_id = parent.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id);
        let properties = [
            ("snapshot-id", id.to_string()),
            ("parent-snapshot-id", parent_id.map_or("null".into(), |id| id.to_string())),
            ("sequence-number", number.to_string()),
        ];
        let file =
            Uncommitted::of_metadata(stores, table, &format!("snap-{id}-{}.avro", Uuid::new_v4()));
        file.write(&avro::manifest_list(&all, &properties)?).await?;
        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent_id)
            .with_sequence_number(number)
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(not_before_ms))
            .with_manifest_list(file.location.clone())
            .with_summary(self.summary(&removed, parent))
            .with_schema_id(table.current_schema_id())
            .build();
        written.push(file);
        Ok((snapshot, written))
    }

    /// A manifest's files, unless the next list can name it as it is.
    async fn carry(
        &self,
        listed: &Listed,
        parent: &Version,
        merges: bool,
    ) -> Result<Option<Vec<Carried>>> {
        // Version 1 could leave out what version 2 requires.
        let is_complete = listed.files.iter().all(Option::is_some)
            && listed.rows.iter().all(Option::is_some)
            && listed.length.and(listed.spec_id).and(listed.added_snapshot_id).is_some();
        let must = self.rewrites_manifests
            || !is_complete
            || listed.encrypted
            || (merges && is_small(listed));
        if !must && self.removed.is_empty() {
            return Ok(None);
        }
        let runs = parent.runs(&parent.stores, &[listed], |_| Ok(())).await?;
        let Some(run) = runs.first() else { return Ok(Some(Vec::new())) };
        if !must && !run.entries().any(|(_, entry)| self.removed.contains(&entry.path)) {
            return Ok(None);
        }
        let files = ContentFile::of_run(run, parent)?.into_iter().zip(run.entries());
        let carried = files.map(|(file, (_, entry))| Carried {
            file,
            snapshot_id: entry.snapshot_id.or(listed.added_snapshot_id),
            numbers: (
                run.sequence_number(entry),
                entry.file_sequence_number.unwrap_or(listed.sequence_number),
            ),
        });
        Ok(Some(carried.collect()))
    }

    /// The entries of the new manifests, in the groups that cannot share one.
    fn lines<'a>(
        &'a self,
        id: i64,
        carried: impl Iterator<Item = &'a Carried>,
        parent: &Version,
    ) -> Result<BTreeMap<Group, Vec<Line<'a>>>> {
        let added = self.added.iter().map(|file| Line {
            status: Status::Added,
            snapshot_id: Some(id),
            numbers: (self.sequence_number, None),
            file,
        });
        let carried = carried.map(|Carried { file, snapshot_id, numbers }| {
            let (status, snapshot_id) = match self.removed.contains(&file.path) {
                true => (Status::Deleted, Some(id)),
                false => (Status::Existing, *snapshot_id),
            };
            Line { status, snapshot_id, numbers: (Some(numbers.0), Some(numbers.1)), file }
        });
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for line in added.chain(carried) {
            groups.entry(Group::of(line.file, parent)?).or_default().push(line);
        }
        // A manifest of few partitions can be skipped whole.
        for lines in groups.values_mut() {
            lines.sort_by(|a, b| {
                let pairs = a.file.partition.iter().zip(&b.file.partition);
                let mut orders = pairs.map(|pair| match pair {
                    (Some(a), Some(b)) => a.order(b),
                    (a, b) => a.is_some().cmp(&b.is_some()),
                });
                orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
        }
        Ok(groups)
    }

    fn summary(&self, removed: &[&ContentFile], parent: &Version) -> Summary {
        type Figure = fn(&ContentFile) -> u64;
        let figures: [(&str, &str, Figure); 6] = [
            ("data-files", "deleted", |file| (file.content == Content::Data).into()),
            ("records", "deleted", |file| rows_if(file, Content::Data)),
            ("files-size", "removed", |file| file.size),
            ("delete-files", "removed", |file| (file.content != Content::Data).into()),
            ("position-deletes", "removed", |file| rows_if(file, Content::PositionDeletes)),
            ("equality-deletes", "removed", |file| rows_if(file, Content::EqualityDeletes)),
        ];
        let mut summary = HashMap::from([("engine-name".to_owned(), "lakegate".to_owned())]);
        for (name, taken, figure) in figures {
            let more: u64 = self.added.iter().map(|file| figure(file)).sum();
            let fewer: u64 = removed.iter().map(|file| figure(file)).sum();
            let before = parent
                .snapshot
                .as_ref()
                .map_or(Some(0), |it| it.reported(&format!("total-{name}")));
            let total = before.and_then(|before| (before + more).checked_sub(fewer));
            let changes = [("added", more), (taken, fewer)].into_iter().filter(|(_, n)| *n > 0);
            let all = changes.chain(total.map(|total| ("total", total)));
            summary.extend(all.map(|(what, n)| (format!("{what}-{name}"), n.to_string())));
        }
        let adds_rows = self.added.iter().any(|file| file.content == Content::Data);
        let takes_rows =
            !removed.is_empty() || self.added.iter().any(|file| file.content != Content::Data);
        let operation = match (adds_rows, takes_rows) {
            _ if self.keeps_rows => Operation::Replace,
            (_, false) => Operation::Append,
            (false, true) => Operation::Delete,
            (true, true) => Operation::Overwrite,
        };
        Summary { operation, additional_properties: summary }
    }
}

fn rows_if(file: &ContentFile, content: Content) -> u64 {
    if file.content == content { file.rows } else { 0 }
}

fn is_small(listed: &Listed) -> bool {
    listed.live_files().is_some_and(|files| files < SMALL_MANIFEST_FILES)
}

fn merges(table: &TableMetadata, manifests: &[&Listed]) -> Result<bool> {
    let properties = Properties(table.properties());
    let enough =
        properties.get("commit.manifest.min-count-to-merge")?.unwrap_or(MANIFESTS_TO_MERGE);
    let enabled = properties.get("commit.manifest-merge.enabled")?.unwrap_or(true);
    Ok(enabled && manifests.iter().filter(|listed| is_small(listed)).count() >= enough)
}
