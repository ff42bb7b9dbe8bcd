//! Keeps a connection that may be busy, or in a transaction, from going back to the pool.

use std::sync::Arc;

use deadpool_postgres::Object;
use lakegate_sql::{Error, Result};
use tokio::runtime::Handle;

use super::Source;

/// The use of a connection. Unless it is released, its query is cancelled and it is closed.
pub(super) struct Lease {
    pub(super) source: Arc<Source>,
    connection: Option<Object>,
}

impl Lease {
    /// Waits for one of the connections that read rows.
    pub(super) async fn take(source: &Arc<Source>) -> Result<Self> {
        Ok(Self { connection: Some(source.connection().await?), source: Arc::clone(source) })
    }

    pub(super) fn connection(&self) -> Result<&Object> {
        self.connection.as_ref().ok_or_else(|| Error::internal("the connection was given back"))
    }

    pub(super) fn is_released(&self) -> bool {
        self.connection.is_none()
    }

    /// Gives the connection back, which must be idle.
    pub(super) fn release(&mut self) {
        self.connection = None;
    }

    /// Closes the connection, which needs no cancel request.
    pub(super) fn close(mut self) {
        drop(self.connection.take().map(Object::take));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let source = Arc::clone(&self.source);
        match Handle::try_current() {
            // It is not used again, since a late request could cancel the next query.
            Ok(runtime) => drop(runtime.spawn(async move {
                source.cancel(&connection).await;
                drop(Object::take(connection));
            })),
            Err(_) => drop(Object::take(connection)),
        }
    }
}
