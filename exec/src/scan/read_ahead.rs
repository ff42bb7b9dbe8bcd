//! Opens files and fetches their pieces before they are needed, in order and within a budget.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use futures::StreamExt;
use futures::future::BoxFuture;
use lakegate_sql::{Error, Result};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::deletes::Deletes;
use super::file::{Piece, RowStream};

/// The most files being opened, and the most pieces being fetched, at once.
const WIDTH: usize = 32;
/// The most bytes that wait to be read. One piece may always exceed it.
const BUDGET: u64 = 128 << 20;
/// They may also be no more than this part of the query's memory.
const MEMORY_PART: u64 = 16;

/// How long a wave waits for the one before, whose reader may be waiting for this one's.
const WAVE_PATIENCE: Duration = Duration::from_secs(1);

/// How soon a scan opens further files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// As soon as there is room.
    Eager,
    /// It may stop early, so it starts with one piece and widens as it goes on.
    Cautious,
    /// What one file holds may rule out the next. So it reads one to its end, then two, then four.
    InWaves,
}

/// What must still be done to a file's rows.
#[derive(Debug, Default)]
pub(super) struct Residue {
    pub(super) deletes: Option<Deletes>,
    /// The block at which the deletes' key columns begin.
    pub(super) first_key: usize,
    /// Whether every row is known to pass the query's conditions.
    pub(super) all_match: bool,
}

pub(super) type Opened = (Arc<Residue>, Vec<Piece>);
type Openings = Box<dyn Iterator<Item = BoxFuture<'static, Result<Opened>>> + Send>;

/// A queue from which all of a scan's threads take pieces.
pub(super) struct ReadAhead {
    files: Openings,
    opening: VecDeque<AbortOnDropHandle<Result<Opened>>>,
    waiting: VecDeque<(Arc<Residue>, Piece)>,
    fetching: VecDeque<(Arc<Residue>, u64, AbortOnDropHandle<Result<RowStream>>)>,
    width: usize,
    /// The files in the next wave, until waves are as wide as the scan.
    wave: Option<usize>,
    /// The pieces of this wave that are being read.
    reading: TaskTracker,
    budget: u64,
    memory: MemoryReservation,
}

impl ReadAhead {
    pub(super) fn new(files: Openings, pace: Pace, pool: &Arc<dyn MemoryPool>) -> Self {
        let budget = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => BUDGET.min(limit as u64 / MEMORY_PART),
            MemoryLimit::Infinite | MemoryLimit::Unknown => BUDGET,
        };
        let reading = TaskTracker::new();
        reading.close();
        Self {
            files,
            opening: VecDeque::new(),
            waiting: VecDeque::new(),
            fetching: VecDeque::new(),
            width: if pace == Pace::Cautious { 1 } else { WIDTH },
            wave: (pace == Pace::InWaves).then_some(1),
            reading,
            budget,
            memory: MemoryConsumer::new("A scan").with_can_spill(true).register(pool),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<(Arc<Residue>, RowStream)>> {
        loop {
            self.start_fetches();
            let wants_file = self.waiting.is_empty() && self.fetching.len() < self.width;
            if wants_file {
                let count = self.files_to_open().await;
                let more = self.files.by_ref().take(count);
                self.opening.extend(more.map(|open| AbortOnDropHandle::new(tokio::spawn(open))));
            }
            let file = self.opening.front_mut().filter(|_| wants_file);
            let piece = self.fetching.front_mut();
            tokio::select! {
                biased;
                Some(opened) = async { Some(file?.await) } => {
                    self.opening.pop_front();
                    let (residue, pieces) = opened.map_err(Error::internal)??;
                    if pieces.is_empty() {
                        self.widen();
                    }
                    self.waiting.extend(pieces.into_iter().map(|piece| (Arc::clone(&residue), piece)));
                }
                Some(fetched) = async { Some((&mut piece?.2).await) } => {
                    let residue = self.fetching.pop_front().map(|(residue, ..)| residue);
                    self.widen();
                    let (rows, token) = (fetched.map_err(Error::internal)??, self.reading.token());
                    let rows = rows.inspect(move |_| {
                        let _held_by_the_stream = &token;
                    });
                    return Ok(residue.zip(Some(rows.boxed())));
                }
                else => return Ok(None),
            }
        }
    }

    async fn files_to_open(&mut self) -> usize {
        let Some(wave) = self.wave else { return self.width - self.opening.len() };
        if !self.opening.is_empty() || !self.fetching.is_empty() {
            return 0;
        }
        let _ = tokio::time::timeout(WAVE_PATIENCE, self.reading.wait()).await;
        self.wave = Some(2 * wave).filter(|next| *next < WIDTH);
        wave
    }

    fn widen(&mut self) {
        self.width = WIDTH.min(self.width + 1);
    }

    fn start_fetches(&mut self) {
        let mut bytes: u64 = self.fetching.iter().map(|(_, bytes, _)| bytes).sum();
        self.memory.resize(self.memory.size().min(bytes as usize));
        let fits = |total| total <= self.budget && self.memory.try_resize(total as usize).is_ok();
        while self.fetching.len() < self.width
            && let Some((residue, piece)) =
                self.waiting.pop_front_if(|(_, piece)| fits(bytes + piece.bytes) || bytes == 0)
        {
            bytes += piece.bytes;
            let fetch = AbortOnDropHandle::new(tokio::spawn(piece.fetch));
            self.fetching.push_back((residue, piece.bytes, fetch));
        }
    }
}
