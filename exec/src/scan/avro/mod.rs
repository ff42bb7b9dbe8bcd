//! Reads Avro files.

mod column;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use futures::{FutureExt, StreamExt, stream};
use lakegate_catalog::format::avro::{AvroFile, Block, Cursor};
use lakegate_sql::{Error, Result};

use self::column::Builder;
use super::BATCH_ROWS;
use super::adapter::Adapter;
use super::calendar::{gregorian, is_hybrid_in_spark};
use super::file::{FileScan, Piece, Rows, corrupt};
use super::matching::has_ids;
use super::zone::{Clock, SparkZone};
use crate::batch::batch_of;

/// A batch ends early once its blocks hold this much.
const BATCH_BYTES: usize = 32 << 20;

/// One piece, since only reading a file from its start tells a row's position.
pub(super) fn open(scan: Arc<FileScan>) -> Vec<Piece> {
    let (bytes, rows) = (scan.file.object.size.min(BATCH_BYTES as u64), scan.file.rows);
    let fetch = async move {
        let file = AvroFile::open(&scan.access.stores, &scan.file.object).await?;
        if has_ids(file.fields())
            && scan.wanted.iter().flat_map(|wanted| &wanted.identity).any(|field| field.id < 0)
        {
            return Err(Error::unsupported("an Iceberg file in a Hive table with an Avro schema"));
        }
        let is_hybrid = is_hybrid(&file, &scan);
        let clock = Clock::noted(|key| file.note(key)).map(|clock| Clock { is_hybrid, ..clock });
        let adapter = scan.adapter_with_clock(file.fields(), clock)?;
        let schema = Arc::new(Schema::new(file.fields().clone()).project(adapter.fields())?);
        let reader = Reader { file, adapter, schema, is_hybrid, position: 0, expected_rows: rows };
        let batches = stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|rows| (rows, reader)))
        });
        Ok(batches.boxed())
    };
    vec![Piece { bytes, rows, fetch: fetch.boxed() }]
}

/// Whether its days before October 1582 are Julian ones.
fn is_hybrid(file: &AvroFile, scan: &FileScan) -> bool {
    let note = |key: &str| file.note(key);
    is_hybrid_in_spark(note, false).unwrap_or_else(|| match note("writer.proleptic") {
        Some(is_proleptic) => is_proleptic == "false",
        // Hive 3.1 gave up the hybrid calendar, and soon began to note its zone.
        None => {
            scan.file.hive.as_ref().is_some_and(|hive| !hive.is_sparks)
                && note("writer.time.zone").is_none()
                && !has_ids(file.fields())
        }
    })
}

struct Reader {
    file: AvroFile,
    adapter: Adapter,
    /// That of the fields to read.
    schema: SchemaRef,
    is_hybrid: bool,
    position: u64,
    expected_rows: Option<u64>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Rows>> {
        let mut builders: Vec<Option<Builder>> = self.file.fields().iter().map(|_| None).collect();
        for (index, field) in self.adapter.fields().iter().zip(self.schema.fields()) {
            builders[*index] = Some(Builder::new(field)?);
        }
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(block) = self.file.next_block().await?
        {
            self.decode(&block, &mut builders)?;
            rows += block.records;
            bytes += block.bytes.len();
        }
        if rows == 0 {
            // A file that is cut between two blocks looks whole.
            return match self.expected_rows {
                Some(expected) if expected != self.position => {
                    Err(corrupt(format_args!("it has {} rows, not {expected}", self.position)))
                }
                _ => Ok(None),
            };
        }
        let columns = builders.into_iter().flatten().map(Builder::finish);
        let columns = columns.map(|column| self.in_our_calendar(column?)).collect::<Result<_>>()?;
        let batch = batch_of(&self.schema, columns, rows)?;
        let first = self.position;
        self.position += rows as u64;
        self.adapter.adapt(&batch, first).map(Some)
    }

    /// Avro's local timestamps are younger than the hybrid calendar.
    fn in_our_calendar(&self, values: ArrayRef) -> Result<ArrayRef> {
        if !self.is_hybrid {
            return Ok(values);
        }
        let zone = SparkZone::noted(|key| self.file.note(key));
        gregorian(&values, zone.as_ref(), &mut |ty| !matches!(ty, DataType::Timestamp(_, None)))
            .map_err(corrupt)
    }

    fn decode(&self, block: &Block, builders: &mut [Option<Builder>]) -> Result<()> {
        block.read(|cursor: &mut Cursor<'_>| {
            let mut builders = builders.iter_mut();
            cursor.record(self.file.shape(), |cursor, _, shape| match builders.next() {
                Some(Some(builder)) => builder.read(cursor, shape),
                _ => cursor.skip(shape),
            })
        })
    }
}
