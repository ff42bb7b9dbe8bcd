//! Decides whether work whose commit met a conflict is done again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakegate_catalog::TableName;
use lakegate_catalog::iceberg::write::{Draft, Turn};
use lakegate_sql::{Error, Result, SqlState};

use super::pending::Staged;
use super::target::{Destination, missing_table};
use crate::session::Session;

/// Work is tried this often, and for this long, before its conflict is the client's.
const LEAST_ATTEMPTS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(60);

/// The tries of some work that ends in a commit.
pub(super) struct Attempts {
    began: Instant,
    count: u32,
    /// Kept from one try to the next, so that only other processes can overtake the second.
    pub(super) turn: Option<Turn>,
}

/// The tries of a procedure, which commits by itself rather than with its transaction.
pub(super) struct OwnCommit<'a> {
    destination: &'a Destination,
    name: &'a TableName,
    attempts: Attempts,
}

impl Attempts {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), count: 0, turn: None }
    }

    /// Gives `error` back, unless the work should be done again.
    pub(super) fn retry(&mut self, error: Error, session: &Session) -> Result<()> {
        self.count += 1;
        // Of two who create one table, the second may have said IF NOT EXISTS.
        let is_conflict =
            matches!(error.state, SqlState::SerializationFailure | SqlState::DuplicateTable);
        let is_patient = self.count < LEAST_ATTEMPTS || self.began.elapsed() < PATIENCE;
        let goes_on = is_conflict && is_patient && !session.shared.writes.is_interrupted();
        if goes_on { Ok(()) } else { Err(error) }
    }
}

impl<'a> OwnCommit<'a> {
    pub(super) fn new(destination: &'a Destination, name: &'a TableName) -> Self {
        Self { destination, name, attempts: Attempts::new() }
    }

    /// Begins a try, on the table as it is now.
    pub(super) async fn draft(&self) -> Result<Draft> {
        let draft = Draft::open(Arc::clone(&self.destination.registrar), self.name, None).await?;
        draft.ok_or_else(|| missing_table(&[self.name.to_string()]))
    }

    /// Ends a try. False if there is to be another.
    pub(super) async fn succeeds(&mut self, draft: Draft, session: &Session) -> Result<bool> {
        let pending = self.destination.pending(Staged::Table(draft));
        match session.commit_pending(pending, &mut self.attempts.turn).await {
            Ok(()) => Ok(true),
            Err(error) => self.attempts.retry(error, session).map(|()| false),
        }
    }
}
