//! A manifest, decoded into columns.
//!
//! Values stay in their binary form, so one decoded copy serves every schema that the table has had.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, BinaryArray, BinaryBuilder, Int64Array, Int64Builder};
use lakegate_sql::{Error, Result};

use crate::format::avro::{Atom, Container, Cursor, Shape, malformed};

/// The id of `file_path` in position delete files.
pub(super) const FILE_PATH: i32 = 2_147_483_546;

/// The ids of the fields that are read, for writers that leave ids out.
#[rustfmt::skip]
const IDS: &[(&str, i32)] = &[
    ("status", 0), ("data_file", 2), ("sequence_number", 3), ("file_path", 100),
    ("file_format", 101), ("partition", 102), ("record_count", 103), ("file_size_in_bytes", 104),
    ("column_sizes", 108), ("value_counts", 109), ("null_value_counts", 110), ("lower_bounds", 125),
    ("upper_bounds", 128), ("key_metadata", 131), ("split_offsets", 132), ("content", 134),
    ("equality_ids", 135), ("nan_value_counts", 137), ("sort_order_id", 140),
    ("referenced_data_file", 143), ("content_offset", 144), ("content_size_in_bytes", 145),
    ("snapshot_id", 1), ("file_sequence_number", 4),
];

#[derive(Debug)]
pub(super) struct Manifest {
    pub(super) spec_id: Option<i32>,
    /// All its entries, which the arrays below follow.
    pub(super) entries: Vec<Entry>,
    /// The entries that do not record a removal.
    pub(super) live: Vec<usize>,
    /// The values of each partition field, with its id.
    pub(super) partitions: Vec<(i32, BinaryArray)>,
    pub(super) column_sizes: ByField<Int64Array>,
    pub(super) value_counts: ByField<Int64Array>,
    pub(super) null_counts: ByField<Int64Array>,
    pub(super) nan_counts: ByField<Int64Array>,
    pub(super) lower_bounds: ByField<BinaryArray>,
    pub(super) upper_bounds: ByField<BinaryArray>,
}

pub(super) type ByField<T> = BTreeMap<i32, T>;

/// A data file or a delete file.
#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) content: Content,
    pub(super) path: Arc<str>,
    pub(super) format: Format,
    pub(super) rows: u64,
    pub(super) size: u64,
    /// Left out, it is the manifest's.
    pub(super) sequence_number: Option<i64>,
    pub(super) file_sequence_number: Option<i64>,
    pub(super) snapshot_id: Option<i64>,
    pub(super) split_offsets: Box<[i64]>,
    pub(super) sort_order_id: Option<i32>,
    pub(super) key_metadata: Box<[u8]>,
    pub(super) equality_ids: Box<[i32]>,
    /// The one data file that its deletes are for.
    pub(super) referenced_file: Option<Box<str>>,
    /// Where a deletion vector lies in its file.
    pub(super) content_offset: Option<u64>,
    pub(super) content_size: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Content {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Format {
    #[default]
    Parquet,
    Orc,
    Avro,
    Puffin,
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Orc => "ORC",
            Self::Avro => "AVRO",
            Self::Puffin => "PUFFIN",
        }
    }

    fn parse(name: &str) -> Result<Self> {
        let mut formats = [Self::Parquet, Self::Orc, Self::Avro, Self::Puffin].into_iter();
        formats
            .find(|format| format.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::unsupported(format!("file format \"{name}\"")))
    }
}

impl Manifest {
    pub(super) fn parse(content: &[u8]) -> Result<Self> {
        let container = Container::open(content, IDS)?;
        let mut builder = Builder::default();
        container.records(|cursor, shape| builder.read_entry(cursor, shape))?;
        Ok(builder.finish(container.property("partition-spec-id").and_then(|id| id.parse().ok())))
    }

    pub(super) fn memory(&self) -> usize {
        let entry = |entry: &Entry| {
            size_of::<Entry>()
                + size_of::<[usize; 2]>()
                + entry.path.len()
                + size_of_val(&*entry.split_offsets)
                + size_of_val(&*entry.equality_ids)
                + entry.key_metadata.len()
                + entry.referenced_file.as_deref().map_or(0, str::len)
        };
        let counts = [&self.column_sizes, &self.value_counts, &self.null_counts, &self.nan_counts];
        let bounds = self.lower_bounds.values().chain(self.upper_bounds.values());
        let values = bounds.chain(self.partitions.iter().map(|(_, values)| values));
        size_of::<Self>()
            + size_of_val(self.live.as_slice())
            + self.entries.iter().map(entry).sum::<usize>()
            + counts
                .into_iter()
                .flat_map(ByField::values)
                .map(Array::get_array_memory_size)
                .sum::<usize>()
            + values.map(Array::get_array_memory_size).sum::<usize>()
    }
}

#[derive(Default)]
struct Builder {
    entries: Vec<Entry>,
    live: Vec<usize>,
    partitions: Vec<(i32, BinaryBuilder)>,
    /// Sizes, values, NULLs and NaNs.
    counts: [ByField<Int64Builder>; 4],
    /// Lower and upper.
    bounds: [ByField<BinaryBuilder>; 2],
}

/// Fields are known by the ids that the specification gives them: their names have changed.
impl Builder {
    fn read_entry(&mut self, cursor: &mut Cursor<'_>, shape: &Shape) -> Result<()> {
        const DELETED: i32 = 2;
        let (mut entry, mut status) = (Entry::default(), None);
        cursor.record(shape, |cursor, id, shape| {
            match id {
                0 => status = cursor.integer(shape)?,
                1 => entry.snapshot_id = cursor.integer(shape)?,
                2 => cursor.record(shape, |cursor, id, shape| {
                    self.read_file(&mut entry, cursor, id, shape)
                })?,
                3 => entry.sequence_number = cursor.integer(shape)?,
                4 => entry.file_sequence_number = cursor.integer(shape)?,
                _ => cursor.skip(shape)?,
            }
            Ok(())
        })?;
        match status.filter(|_| !entry.path.is_empty()) {
            Some(DELETED) => {}
            Some(0 | 1) => self.live.push(self.entries.len()),
            _ => return Err(malformed("an entry has no path or no valid status")),
        }
        self.entries.push(entry);
        Ok(())
    }

    fn read_file(
        &mut self,
        entry: &mut Entry,
        cursor: &mut Cursor<'_>,
        id: i32,
        shape: &Shape,
    ) -> Result<()> {
        let required = || malformed("an entry has no row count or size");
        match id {
            100 => entry.path = cursor.text(shape)?.unwrap_or_default().into(),
            101 => entry.format = Format::parse(cursor.text(shape)?.unwrap_or_default())?,
            102 => self.read_partition(cursor, shape)?,
            103 => entry.rows = cursor.integer(shape)?.ok_or_else(required)?,
            104 => entry.size = cursor.integer(shape)?.ok_or_else(required)?,
            108 => self.read_counts(0, cursor, shape)?,
            109 => self.read_counts(1, cursor, shape)?,
            110 => self.read_counts(2, cursor, shape)?,
            137 => self.read_counts(3, cursor, shape)?,
            125 => self.read_bounds(0, cursor, shape)?,
            128 => self.read_bounds(1, cursor, shape)?,
            131 => entry.key_metadata = cursor.bytes(shape)?.unwrap_or_default().into(),
            132 => entry.split_offsets = cursor.integers(shape)?,
            134 => {
                entry.content = match cursor.integer::<i32>(shape)? {
                    None | Some(0) => Content::Data,
                    Some(1) => Content::PositionDeletes,
                    Some(2) => Content::EqualityDeletes,
                    Some(other) => return Err(Error::unsupported(format!("file content {other}"))),
                }
            }
            135 => entry.equality_ids = cursor.integers(shape)?,
            140 => entry.sort_order_id = cursor.integer(shape)?,
            143 => entry.referenced_file = cursor.text(shape)?.map(Box::from),
            144 => entry.content_offset = cursor.integer(shape)?,
            145 => entry.content_size = cursor.integer(shape)?,
            _ => cursor.skip(shape)?,
        }
        Ok(())
    }

    fn read_partition(&mut self, cursor: &mut Cursor<'_>, shape: &Shape) -> Result<()> {
        let mut position = 0;
        cursor.record(shape, |cursor, id, shape| {
            if position == self.partitions.len() {
                self.partitions.push((id, BinaryBuilder::new()));
            }
            let values = &mut self.partitions[position].1;
            position += 1;
            values.append_nulls(self.entries.len().saturating_sub(values.len()));
            match cursor.atom(shape)? {
                Atom::Null => values.append_null(),
                Atom::Int(value) => values.append_value(value.to_le_bytes()),
                Atom::Long(value) => values.append_value(value.to_le_bytes()),
                Atom::Bytes(value) => values.append_value(value),
            }
            Ok(())
        })
    }

    fn read_counts(&mut self, kind: usize, cursor: &mut Cursor<'_>, shape: &Shape) -> Result<()> {
        read_map(cursor, shape, |cursor, field, shape| {
            let counts = self.counts[kind].entry(field).or_default();
            let count = cursor.integer::<i64>(shape)?.filter(|count| *count >= 0);
            if let Some(gap) = self.entries.len().checked_sub(counts.len()) {
                counts.append_nulls(gap);
                counts.append_option(count);
            }
            Ok(())
        })
    }

    fn read_bounds(&mut self, side: usize, cursor: &mut Cursor<'_>, shape: &Shape) -> Result<()> {
        read_map(cursor, shape, |cursor, field, shape| {
            let bounds = self.bounds[side].entry(field).or_default();
            let bound = cursor.bytes(shape)?;
            if let Some(gap) = self.entries.len().checked_sub(bounds.len()) {
                bounds.append_nulls(gap);
                bounds.append_option(bound);
            }
            Ok(())
        })
    }

    fn finish(mut self, spec_id: Option<i32>) -> Manifest {
        // Cloning leaves behind the builders' spare capacity.
        let length = self.entries.len();
        let counts = |(id, mut counts): (i32, Int64Builder)| {
            counts.append_nulls(length.saturating_sub(counts.len()));
            (id, counts.finish_cloned())
        };
        let values = |(id, mut values): (i32, BinaryBuilder)| {
            values.append_nulls(length.saturating_sub(values.len()));
            (id, values.finish_cloned())
        };
        let [column_sizes, value_counts, null_counts, nan_counts] =
            self.counts.map(|fields| fields.into_iter().map(counts).collect());
        let [lower_bounds, upper_bounds] =
            self.bounds.map(|fields| fields.into_iter().map(values).collect());
        self.entries.shrink_to_fit();
        self.live.shrink_to_fit();
        Manifest {
            spec_id,
            entries: self.entries,
            live: self.live,
            partitions: self.partitions.into_iter().map(values).collect(),
            column_sizes,
            value_counts,
            null_counts,
            nan_counts,
            lower_bounds,
            upper_bounds,
        }
    }
}

/// Reads a map from field ids, which Avro stores as an array of pairs.
fn read_map<'a>(
    cursor: &mut Cursor<'a>,
    shape: &Shape,
    mut read_value: impl FnMut(&mut Cursor<'a>, i32, &Shape) -> Result<()>,
) -> Result<()> {
    cursor.array(shape, |cursor, pair| {
        let mut key = None;
        cursor.record(pair, |cursor, _, shape| match key {
            None => cursor.integer(shape).map(|field| key = field),
            Some(field) => read_value(cursor, field, shape),
        })
    })
}
