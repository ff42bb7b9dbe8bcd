//! How errors cross the network, and which of them are a worker's fault.

use datafusion::error::DataFusionError;
use itertools::Itertools;
use lakegate_sql::{Error, SqlState};
use url::Url;

use super::link::address;

/// How our errors begin while they travel, since only their text survives.
const TRAVELLING: &str = "lakegate:";

/// What a task has to say for itself stands. Any other failure is the worker's.
pub(super) fn blame(worker: &Url) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
    let worker = worker.clone();
    move |error| match error.find_root() {
        DataFusionError::Execution(text) if text.starts_with(TRAVELLING) => arrived(error).into(),
        DataFusionError::ResourcesExhausted(_) => error,
        cause => lost(&worker, cause).into(),
    }
}

/// An error and its causes, in one line.
pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |cause| cause.source())
        .map(ToString::to_string)
        .dedup()
        .join(": ")
}

pub(super) fn lost(worker: &Url, cause: &dyn std::error::Error) -> Error {
    Error::new(SqlState::SystemError, format!("worker {} failed during the query", address(worker)))
        .with_detail(format!("{cause}."))
        .with_hint("Run the query again. system.workers shows which workers are left.")
}

/// An error as it leaves a task.
pub(super) fn departing(error: &Error) -> DataFusionError {
    let text = serde_json::to_string(error).unwrap_or_default();
    DataFusionError::Execution(format!("{TRAVELLING}{text}"))
}

/// The error that has left some task, or else `error` itself.
pub(super) fn arrived(error: DataFusionError) -> Error {
    let ours = match error.find_root() {
        DataFusionError::Execution(text) => text.strip_prefix(TRAVELLING),
        _ => None,
    };
    ours.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| error.into())
}
