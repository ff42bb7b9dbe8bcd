//! Keeps logins, rows and keys from crossing a network unencrypted, unless `allow_plaintext` is set.
//!
//! `http_listen` is exempt: it gives only counts, and probes and scrapers must reach it.

use std::net::SocketAddr;

use lakegate_sql::{Result, error};

use super::Config;

impl Config {
    /// Refuses a gateway that would speak in the clear to clients at `addresses`, or to its workers.
    pub(crate) fn check_gateway_encryption(&self, addresses: &[SocketAddr]) -> Result<()> {
        if self.tls.is_none() {
            self.check_listening(addresses, "[tls]")?;
        }
        let cluster = self.cluster.as_ref().filter(|cluster| !cluster.has_tls());
        match cluster.and_then(|cluster| cluster.remote_worker()) {
            Some(worker) => self.permit(&format!("use the worker \"{worker}\""), "[cluster.tls]"),
            None => Ok(()),
        }
    }

    /// Refuses a worker that would take tasks in the clear at `addresses`.
    pub(crate) fn check_worker_encryption(&self, addresses: &[SocketAddr]) -> Result<()> {
        match &self.cluster {
            Some(cluster) if !cluster.has_tls() => self.check_listening(addresses, "[cluster.tls]"),
            _ => Ok(()),
        }
    }

    fn check_listening(&self, addresses: &[SocketAddr], section: &str) -> Result<()> {
        match addresses.iter().find(|address| !address.ip().to_canonical().is_loopback()) {
            Some(address) => self.permit(&format!("listen on \"{address}\""), section),
            None => Ok(()),
        }
    }

    /// Judges an `action` on a network, for which `section` is missing.
    fn permit(&self, action: &str, section: &str) -> Result<()> {
        if self.allow_plaintext {
            return Ok(());
        }
        Err(error!(ConfigFileError, "cannot {action} without TLS: it is not a loopback address")
            .with_hint(format!(
                "Add {section}, or set allow_plaintext = true if nobody else can read that network."
            )))
    }
}
