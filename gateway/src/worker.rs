//! `lakegate worker`: from a configuration to a process that runs tasks.

use std::io::Write;

use lakegate_cache::Stores;
use lakegate_exec::{Engine, Worker};
use lakegate_sql::{Error, Result, error};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Config, Sources};
use crate::listen::Exposure;
use crate::observe::{self, Process};
use crate::{cli, drain};

/// Serves until SIGINT or SIGTERM.
pub(crate) async fn run(config: Config) -> Result<()> {
    let cluster = config.cluster.clone().ok_or_else(|| {
        error!(ConfigFileError, "a worker needs cluster.secret")
            .with_hint("Give it the gateway's configuration with --config.")
    })?;
    let environment = config.environment().await?;
    let engine = Engine::new(config.engine(&environment))?;
    let keyring = lakegate_catalog::keyring(&config.catalogs, &environment.stores)?;
    let worker = Worker::new(engine, keyring, cluster)?;
    let shutdown = drain::shutdown(worker.drain(), config.limits.drain_timeout())?;
    let hangups = signal(SignalKind::hangup()).map_err(Error::internal)?;
    let (sources, stores) = (config.sources.clone(), environment.stores.clone());
    tokio::spawn(reload_keys(hangups, worker.clone(), sources, stores));
    let (listener, address) = Exposure::Network.listen(&config.listen, "--listen").await?;
    let serving = worker.serve(listener)?;
    let version = env!("CARGO_PKG_VERSION");
    let http =
        observe::serve(&config, Exposure::Network, Process::Worker(worker.clone()), &environment);
    let banner = format!("Lakegate {version} worker is listening on {address}\n{}", http.await?);
    let _ = std::io::stdout().write_all(banner.as_bytes());
    tokio::select! {
        failure = serving => failure?,
        () = shutdown => environment.stores.close().await,
    }
    // Shutting the runtimes down would end each stream of rows as if it were complete.
    std::process::exit(0)
}

/// Takes over the keys in `[catalogs]` at each SIGHUP, as a gateway does.
async fn reload_keys(mut hangups: Signal, worker: Worker, sources: Sources, stores: Stores) {
    while hangups.recv().await.is_some() {
        let config = tokio::task::block_in_place(|| sources.load());
        let keyring = config.and_then(|it| lakegate_catalog::keyring(&it.catalogs, &stores));
        match keyring.map(|keyring| worker.set_keyring(keyring)) {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("kept the old configuration: {}", cli::describe(&error)),
        }
    }
}
