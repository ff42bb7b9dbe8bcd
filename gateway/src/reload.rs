//! SIGHUP, at which a gateway reads its file again.

use std::net::SocketAddr;
use std::sync::Arc;

use lakegate_catalog::Environment;
use lakegate_sql::{Result, error};
use tokio::signal::unix::Signal;

use crate::cli;
use crate::config::Sources;
use crate::realm::Realm;
use crate::server::Server;

/// Takes over a new realm and new resource groups at each signal: all of them, or none.
/// `address` is where the gateway listens, whatever the file says by then.
pub(crate) async fn at(
    mut hangups: Signal,
    server: Arc<Server>,
    address: SocketAddr,
    sources: Sources,
    environment: Environment,
) {
    while hangups.recv().await.is_some() {
        match tokio::task::block_in_place(|| reload(&server, address, &sources, &environment)) {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("kept the old configuration: {}", cli::describe(&error)),
        }
    }
}

fn reload(
    server: &Server,
    address: SocketAddr,
    sources: &Sources,
    environment: &Environment,
) -> Result<()> {
    let (config, old) = (sources.load()?, server.realm());
    // A file that is empty or cut short is valid, and must not let everybody in.
    if config.users.is_open() && !old.users.is_open() {
        return Err(error!(ConfigFileError, "the file has no [users]")
            .with_hint("Restart the server to let anybody connect."));
    }
    config.check_gateway_encryption(&[address])?;
    let realm = Arc::new(Realm::open(&config, environment)?);
    *server.realm.write() = Arc::clone(&realm);
    server.engine.set_groups(config.resource_groups);
    for backend in server.backends.all() {
        let lacks_tls = realm.tls.as_ref().is_some_and(|tls| tls.refuses(&backend.client));
        if lacks_tls || !config.users.keeps(&backend.user, &old.users) {
            backend.terminate();
        }
    }
    Ok(())
}
