//! The exceptions that Hive 3 and 4 added or renumbered, at which Hive 2's generated types fail.

use std::net::SocketAddr;

use hive_metastore::MetaException;
use pilota::thrift::Message;
use volo_thrift::ClientError;

use super::verbatim::{self, Struct};
use crate::hive::config::Transport;

/// Repeats a call whose reply did not decode, to see whether it is answered with an exception.
/// All of a metastore's exceptions have their message in the same field.
pub(super) async fn behind(
    failure: ClientError,
    peer: (SocketAddr, Transport),
    method: &'static str,
    arguments: impl Message,
) -> Result<MetaException, ClientError> {
    if !matches!(failure, ClientError::Protocol(_)) {
        return Err(failure);
    }
    let result = verbatim::call(peer, method, Struct::of(&arguments)?).await?;
    // A result has one field: 0 for the value, and any other for an exception.
    match result.ids().find(|id| *id != 0) {
        Some(id) => Ok(result.inner(id)?.decode()?),
        None => Err(failure),
    }
}
