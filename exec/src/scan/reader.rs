//! Turns the pieces of a scan's files into batches of the rows that are wanted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::kernels::numeric::add;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{Stream, TryStreamExt, stream};
use lakegate_sql::Result;

use super::block::{Block, Picked};
use super::file::{RowStream, Rows};
use super::read_ahead::Residue;
use super::row_filter::{Role, RowFilter};
use super::run::Run;
use crate::batch::batch_of;
use crate::runtime_filter::Source;

impl Run {
    pub(super) fn batches(
        self: Arc<Self>,
        partition: usize,
        metrics: BaselineMetrics,
    ) -> Result<impl Stream<Item = Result<RecordBatch>>> {
        self.prefetching.get_or_init(|| self.prefetch());
        let reader = Reader {
            filter: self.row_filter()?,
            generations: vec![0; self.late.len()],
            piece: (partition == 0).then(|| self.fileless_rows()),
            run: self,
            metrics,
        };
        Ok(stream::try_unfold(reader, |mut reader| async {
            Ok(reader.next().await?.map(|batch| (batch, reader)))
        }))
    }
}

/// One partition of a scan.
struct Reader {
    run: Arc<Run>,
    filter: RowFilter,
    /// The version of each late filter that `filter` holds.
    generations: Vec<u64>,
    piece: Option<(Arc<Residue>, RowStream)>,
    metrics: BaselineMetrics,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let returned = self.run.rows_returned.load(Ordering::Relaxed);
            if self.run.limit.is_some_and(|limit| returned >= limit) {
                return Ok(None);
            }
            let Some((residue, mut stream)) = self.piece.take() else {
                self.piece = self.run.next_piece().await?;
                if self.piece.is_none() {
                    return Ok(None);
                }
                continue;
            };
            let Some(rows) = stream.try_next().await? else { continue };
            let batch = self.batch(&rows, &residue)?;
            self.piece = Some((residue, stream));
            match batch {
                Some(batch) => return Ok(Some(batch)),
                None => tokio::task::consume_budget().await,
            }
        }
    }

    fn batch(&mut self, rows: &Rows, residue: &Residue) -> Result<Option<RecordBatch>> {
        self.update_late_filters()?;
        let _timer = self.metrics.elapsed_compute().timer();
        let Run { schema, progress, rows_returned, .. } = self.run.as_ref();
        progress.rows_read.fetch_add(rows.len as u64, Ordering::Relaxed);
        let mut picked = Picked::all(rows.len);
        let take = |blocks: &[Block], picked: &Picked| -> Result<Vec<_>> {
            blocks.iter().map(|block| block.take(picked)).collect()
        };
        if let Some(deletes) = &residue.deletes {
            let keys = take(&rows.columns[residue.first_key..], &picked)?;
            picked.retain_set(&deletes.live(rows.first, rows.len, &keys)?);
        }
        self.filter.apply(&rows.columns, &mut picked, residue.all_match)?;
        if picked.len() == 0 {
            return Ok(None);
        }
        rows_returned.fetch_add(picked.len(), Ordering::Relaxed);
        self.metrics.record_output(picked.len());
        let mut columns = take(&rows.columns[..schema.fields().len()], &picked)?;
        let row_ids = self.run.files.table.table.row_id_column();
        if let Some(index) = self.run.blocks.iter().position(|column| Some(*column) == row_ids) {
            let positions = (rows.first.cast_signed()..).take(rows.len);
            let positions = Block::Plain(Arc::new(Int64Array::from_iter_values(positions)));
            columns[index] = add(&columns[index], &positions.take(&picked)?)?;
        }
        Ok(Some(batch_of(schema, columns, picked.len())?))
    }

    fn update_late_filters(&mut self) -> Result<()> {
        let run = &self.run;
        for (index, late) in run.late.iter().enumerate() {
            let generation = late.generation();
            if std::mem::replace(&mut self.generations[index], generation) == generation {
                continue;
            }
            let role = Role::Late { index, steady: late.steady };
            self.filter.remove(role);
            if let Source::Join(keys) = &late.source
                && let Some(integers) = keys.get().and_then(|keys| keys.integers())
            {
                self.filter.add_keys(integers, role, late.column);
                continue;
            }
            for condition in run.late_conditions(late)? {
                self.filter.add(&condition, role, &run.files.table.schema, &run.blocks)?;
            }
        }
        Ok(())
    }
}
