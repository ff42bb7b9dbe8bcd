//! Decodes whole column chunks once, and serves later scans from memory.

use std::sync::Arc;

use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, stream};
use lakegate_cache::{Cache, CacheRegistry, Keep, Object, Origin};
use lakegate_sql::{Error, Result};
use parquet::basic::Type as PhysicalType;
use tokio_util::task::AbortOnDropHandle;

use super::bytes::Fetched;
use super::{RowGroup, column, leaves};
use crate::scan::BATCH_ROWS;
use crate::scan::adapter::{FieldReader, Source};
use crate::scan::block::Block;
use crate::scan::file::{Piece, Rows, blaming};

/// The batches in a piece. Decoded rows can be split finely, so a lone row group fills the cores.
const PIECE_BATCHES: usize = 16;
/// A row group that would take more memory when decoded is streamed.
const LARGEST_GROUP: u64 = 256 << 20;

/// A column of a row group.
type Chunk = Arc<[Block]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    origin: Origin,
    object: Object,
    group: usize,
    field: usize,
    reader: FieldReader,
}

/// Column chunks in their tables' types.
#[derive(Debug)]
pub(in crate::scan) struct DecodedColumns(Cache<Key, Chunk>);

impl DecodedColumns {
    pub(in crate::scan) fn new(registry: &CacheRegistry, capacity: u64) -> Self {
        let weigh = |key: &Key, chunk: &Chunk| {
            let blocks: usize = chunk.iter().map(Block::bytes).sum();
            2 * size_of::<Key>() + key.object.location.len() + blocks
        };
        // Scans that would flush it never enter, and new files deserve room at once.
        Self(Cache::new(registry, "columns", capacity, Keep::Recent, weigh))
    }
}

/// The wanted columns of a row group, as far as they are at hand.
pub(super) struct Columns {
    group: RowGroup,
    columns: Vec<Column>,
}

enum Column {
    Ready(Values),
    Missing(Key),
}

#[derive(Clone)]
enum Values {
    Same(Block),
    Chunk(Chunk),
}

type Pending<T> = Shared<BoxFuture<'static, Result<T>>>;

impl Columns {
    pub(super) async fn look_up(group: RowGroup) -> Self {
        let scan = &group.file.scan;
        let mut columns = Vec::new();
        for source in group.file.adapter.sources() {
            columns.push(match source {
                Source::Constant(value) => {
                    Column::Ready(Values::Same(Block::Constant(value.clone())))
                }
                Source::Field(field, reader) => {
                    let key = Key {
                        origin: scan.access.stores.origin().clone(),
                        object: scan.file.object.clone(),
                        group: group.index,
                        field: *field,
                        reader: reader.clone(),
                    };
                    let chunk = scan.access.caches.columns.0.get(&key).await;
                    scan.skipped.cached_chunks.add(chunk.is_some().into(), 1);
                    chunk.map_or(Column::Missing(key), |chunk| Column::Ready(Values::Chunk(chunk)))
                }
            });
        }
        Self { group, columns }
    }

    pub(super) fn are_all_cached(&self) -> bool {
        self.columns.iter().all(|column| matches!(column, Column::Ready(_)))
    }

    /// Whether the whole scan, if like this row group, would leave room in the cache for others.
    pub(super) fn fit(&self) -> bool {
        let (file, scan) = (&self.group.file, &self.group.file.scan);
        let bytes = self.decoded_bytes(&file.leaves);
        scan.scan_bytes.is_some_and(|scan_bytes| {
            let files = scan_bytes as f64 / scan.file.object.size as f64;
            let groups = files * file.rows() as f64 / self.group.rows() as f64;
            let room = scan.access.caches.columns.0.capacity() as f64 / 2.0;
            bytes <= LARGEST_GROUP && bytes as f64 * groups <= room
        })
    }

    fn missing_leaves(&self) -> Vec<usize> {
        let leaves = self.columns.iter().flat_map(|column| match column {
            Column::Missing(key) => leaves(&self.group.file.footer, key.field, &key.reader),
            Column::Ready(_) => Vec::new(),
        });
        leaves.collect()
    }

    /// A guess: what is encoded in under a byte a row packs as well, and the rest may need views.
    fn decoded_bytes(&self, leaves: &[usize]) -> u64 {
        let chunks = leaves.iter().map(|&leaf| self.group.metadata().column(leaf));
        let bytes = chunks.map(|chunk| {
            let (encoded, values) = (chunk.uncompressed_size(), chunk.num_values());
            let strings = chunk.unencoded_byte_array_data_bytes();
            match chunk.column_type() {
                _ if encoded <= values => values,
                PhysicalType::BYTE_ARRAY => {
                    values.saturating_mul(16).saturating_add(strings.unwrap_or(encoded))
                }
                _ => encoded.max(values.saturating_mul(4)),
            }
        });
        bytes.map(i64::unsigned_abs).fold(0, u64::saturating_add)
    }

    pub(super) fn pieces(self) -> Vec<Piece> {
        let (first, rows) = (self.group.first, self.group.rows());
        let mut bytes = self.decoded_bytes(&self.missing_leaves());
        let columns: Pending<Arc<[Values]>> = self.load().boxed().shared();
        let starts = (0..rows).step_by(PIECE_BATCHES * BATCH_ROWS);
        let pieces = starts.map(|start| {
            let end = rows.min(start + PIECE_BATCHES * BATCH_ROWS);
            let columns = columns.clone();
            let fetch = async move {
                let columns = columns.await?;
                let batches = (start..end).step_by(BATCH_ROWS).map(move |start| {
                    let block = |values: &Values| match values {
                        Values::Same(block) => block.clone(),
                        Values::Chunk(chunk) => chunk[start / BATCH_ROWS].clone(),
                    };
                    let (first, len) = (first + start as u64, BATCH_ROWS.min(end - start));
                    Ok(Rows { first, len, columns: columns.iter().map(block).collect() })
                });
                Ok(stream::iter(batches).boxed())
            };
            let (bytes, rows) = (std::mem::take(&mut bytes), Some((end - start) as u64));
            Piece { bytes, rows, fetch: fetch.boxed() }
        });
        pieces.collect()
    }

    /// Fetches the missing chunks together, unless other scans are at it, and decodes each apart.
    async fn load(self) -> Result<Arc<[Values]>> {
        let file = Arc::clone(&self.group.file);
        let ranges = self.group.chunk_ranges(&self.missing_leaves());
        let fetch = async move { file.fetch(ranges).await };
        let fetched = fetch.boxed().shared();
        let group = &self.group;
        let columns = self.columns.into_iter().map(|column| async {
            match column {
                Column::Ready(values) => Ok(values),
                Column::Missing(key) => {
                    let decoding = tokio::spawn(decode(group.clone(), key, fetched.clone()));
                    let chunk = AbortOnDropHandle::new(decoding).await.map_err(Error::internal)?;
                    chunk.map(Values::Chunk)
                }
            }
        });
        Ok(try_join_all(columns).await?.into())
    }
}

async fn decode(group: RowGroup, key: Key, fetched: Pending<Fetched>) -> Result<Chunk> {
    let decode = blaming(Arc::clone(&key.object.location), async {
        let mut blocks = Vec::new();
        for block in column::blocks(&group, key.field, &key.reader, fetched.await?, Block::pack) {
            blocks.push(block?);
            tokio::task::consume_budget().await;
        }
        Ok(blocks.into())
    });
    group.file.scan.access.caches.columns.0.load(&key, decode).await
}
