//! Reads and remembers footers.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use lakegate_cache::{Cache, CacheRegistry, Keep, Object, Origin, Stores};
use lakegate_catalog::format::parquet::{Intervals, decode_footer, footer_length};
use lakegate_sql::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use super::bytes::Fetched;
use crate::scan::file::corrupt;

/// How much of a file's end is fetched in the hope that it holds the whole footer.
const TAIL_BYTES: u64 = 64 << 10;

/// An object, and whether its footer is to include page indexes.
type Key = (Origin, Object, bool);

/// Parsed footers.
#[derive(Debug)]
pub(in crate::scan) struct Footers(Cache<Key, ArrowReaderMetadata>);

impl Footers {
    pub(in crate::scan) fn new(registry: &CacheRegistry, bytes: u64) -> Self {
        let weigh = |(_, object, _): &Key, footer: &ArrowReaderMetadata| {
            // The Arrow schema is held twice.
            let schema = 2 * footer.schema().fields().size();
            object.location.len() + footer.metadata().memory_size() + schema
        };
        Self(Cache::new(registry, "footers", bytes, Keep::Frequent, weigh))
    }

    /// A file's footer, and the end of the file if that had to be fetched.
    pub(super) async fn get(
        &self,
        object: &Object,
        stores: &Stores,
    ) -> Result<(ArrowReaderMetadata, Option<Fetched>)> {
        let mut tail = None;
        let read = async {
            let tail = tail.insert(fetch_tail(object, stores, TAIL_BYTES).await?);
            with_our_types(read(object, stores, tail).await?)
        };
        let key = (stores.origin().clone(), object.clone(), false);
        let footer = self.0.get_or_load(&key, read).await?;
        Ok((footer, tail))
    }

    /// `footer` with its page indexes.
    pub(super) async fn with_page_indexes(
        &self,
        footer: &ArrowReaderMetadata,
        object: &Object,
        stores: &Stores,
    ) -> Result<ArrowReaderMetadata> {
        let read = async {
            let chunks = footer.metadata().row_groups().iter().flat_map(|group| group.columns());
            let offsets =
                chunks.flat_map(|chunk| [chunk.column_index_offset(), chunk.offset_index_offset()]);
            let start = offsets.flatten().min().map_or(0, i64::unsigned_abs);
            let tail = read_tail(object, stores, object.size.saturating_sub(start)).await?;
            let mut reader =
                ParquetMetaDataReader::new_with_metadata(footer.metadata().as_ref().clone())
                    .with_page_index_policy(PageIndexPolicy::Optional);
            reader.read_page_indexes_sized(&tail, object.size).map_err(corrupt)?;
            with_our_types(reader.finish().map_err(corrupt)?)
        };
        self.0.get_or_load(&(stores.origin().clone(), object.clone(), true), read).await
    }
}

async fn fetch_tail(object: &Object, stores: &Stores, length: u64) -> Result<Fetched> {
    let range = object.size.saturating_sub(length)..object.size;
    Fetched::new(object, stores, std::iter::once(range).collect()).await
}

/// The last `length` bytes of the file, which `tail` holds.
fn last_bytes(tail: &Fetched, length: u64) -> Result<Bytes> {
    let length = length.min(tail.len());
    tail.get_bytes(tail.len() - length, length as usize).map_err(corrupt)
}

async fn read_tail(object: &Object, stores: &Stores, length: u64) -> Result<Bytes> {
    last_bytes(&fetch_tail(object, stores, length).await?, length)
}

async fn read(object: &Object, stores: &Stores, tail: &Fetched) -> Result<ParquetMetaData> {
    let mut tail = last_bytes(tail, TAIL_BYTES)?;
    let length = footer_length(object, &tail)?;
    if length > tail.len() {
        tail = read_tail(object, stores, length as u64).await?;
    }
    decode_footer(object, &tail, Intervals::Bytes)
}

/// Has the decoder produce views, and INT96 as instants in microseconds, which reach every year.
fn with_our_types(metadata: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let metadata = Arc::new(metadata);
    let schema = metadata.file_metadata().schema_descr();
    // A writer's Arrow schema would hide the field ids.
    let has_ids = schema.root_schema().get_fields().iter().any(|f| f.get_basic_info().has_id());
    let parse = |options| ArrowReaderMetadata::try_new(Arc::clone(&metadata), options);
    let declared = parse(ArrowReaderOptions::new().with_skip_arrow_metadata(has_ids))
        .or_else(|_| parse(ArrowReaderOptions::new().with_skip_arrow_metadata(true)))
        .map_err(corrupt)?;
    let fields = retype_all(declared.schema().fields(), &mut schema.columns().iter());
    parse(ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)))).map_err(corrupt)
}

type Leaves<'a> = std::slice::Iter<'a, ColumnDescPtr>;

fn retype_all(fields: &Fields, leaves: &mut Leaves) -> Fields {
    fields.iter().map(|field| retype(field, leaves)).collect()
}

fn retype(field: &FieldRef, leaves: &mut Leaves) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(retype_all(members, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(retype(entries, leaves), *sorted),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => DataType::List(retype(item, leaves)),
        leaf => {
            let is_int96 = leaves.next().is_some_and(|l| l.physical_type() == PhysicalType::INT96);
            let leaf = if let DataType::Dictionary(_, values) = leaf { values } else { leaf };
            match leaf {
                _ if is_int96 => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
                other => other.clone(),
            }
        }
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}
