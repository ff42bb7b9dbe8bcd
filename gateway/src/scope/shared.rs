//! The state of a connection that outlasts its statements, and that they can reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakegate_sql::types::Type;
use lakegate_sql::{Error, SqlState};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::backend::Backend;
use crate::server::Server;
use crate::session::Writes;
use crate::settings::Settings;

/// The part of a connection's state that functions and system tables reach, from any thread.
pub(crate) struct Shared {
    pub(crate) server: Arc<Server>,
    pub(crate) backend: Arc<Backend>,
    pub(crate) settings: Mutex<Settings>,
    /// Notices that are yet to be sent.
    pub(crate) notices: Mutex<Vec<(Severity, Error)>>,
    /// Fires when one of them should not wait for its statement's end.
    pub(crate) progress: Notify,
    pub(crate) prepared_statements: Mutex<BTreeMap<String, PreparedListing>>,
    pub(crate) cursors: Mutex<BTreeMap<String, CursorListing>>,
    pub(crate) writes: Writes,
}

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Notice,
    Warning,
    Error,
    Fatal,
}

/// A row of `pg_prepared_statements`.
#[derive(Clone, Debug)]
pub(crate) struct PreparedListing {
    pub(crate) statement: Arc<str>,
    pub(crate) prepared_at: i64,
    pub(crate) parameter_types: Vec<Type>,
    pub(crate) result_types: Option<Vec<Type>>,
    pub(crate) from_sql: bool,
}

/// A row of `pg_cursors`.
#[derive(Clone, Debug)]
pub(crate) struct CursorListing {
    pub(crate) statement: Arc<str>,
    pub(crate) holdable: bool,
    pub(crate) binary: bool,
    pub(crate) scrollable: bool,
    pub(crate) created_at: i64,
}

impl Shared {
    /// Queues a notice, unless `client_min_messages` hides it.
    pub(crate) fn notice(&self, severity: Severity, notice: Error) {
        let hidden = match self.settings.lock().value("client_min_messages") {
            "error" => true,
            "warning" => severity == Severity::Notice,
            _ => false,
        };
        if !hidden {
            self.notices.lock().push((severity, notice));
        }
    }

    /// Tells the client at once how far a long statement has come.
    pub(crate) fn report_progress(&self, message: String) {
        self.notice(Severity::Notice, Error::new(SqlState::SuccessfulCompletion, message));
        self.progress.notify_one();
    }
}
