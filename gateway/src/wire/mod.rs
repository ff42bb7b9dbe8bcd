//! PostgreSQL's wire protocol, version 3.0.
//!
//! A `connection` settles its `transport` and passes `startup`. Then each `request` from its `input`
//! goes to the `responder`, which writes to the `output` under a `watch` for interruptions.

mod connection;
mod copy_in;
mod extended;
mod input;
mod output;
mod password;
mod request;
mod responder;
mod rows;
mod startup;
mod transport;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::TaskTracker;

use crate::server::Server;

/// How long clients are given to take the news of a shutdown.
const FAREWELL: Duration = Duration::from_secs(2);

/// Serves connections until `shutdown` completes, then ends them.
pub(crate) async fn serve(
    server: Arc<Server>,
    listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let connections = TaskTracker::new();
    let accept_all = async {
        loop {
            let (socket, client) = accept(&listener).await;
            connections.spawn(connection::run(Arc::clone(&server), socket, client));
        }
    };
    tokio::select! {
        () = accept_all => {}
        () = shutdown => {}
    }
    drop(listener);
    server.backends.all().iter().for_each(|backend| backend.terminate());
    connections.close();
    let _ = tokio::time::timeout(FAREWELL, connections.wait()).await;
}

/// The next connection.
async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) => {
                // Usually the process is out of file descriptors, which takes time to pass.
                tracing::warn!("could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
