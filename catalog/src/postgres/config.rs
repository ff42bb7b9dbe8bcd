//! The settings of a PostgreSQL catalog. No message here repeats the URI, which may hold a password.

use std::error::Error as _;
use std::time::Duration;

use lakegate_sql::{Result, bail, error};
use percent_encoding::percent_decode_str;

use super::tls::TlsOptions;
use crate::config::duration;

const DEFAULT_CONNECTIONS: usize = 16;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_POOL_TIMEOUT: Duration = Duration::from_secs(60);
/// A server that vanishes is noticed after the first of these, and three of the second.
const KEEPALIVES: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(10));

/// The settings of a PostgreSQL catalog.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostgresConfig {
    uri: String,
    password: Option<Password>,
    sslmode: Option<String>,
    sslrootcert: Option<String>,
    sslcert: Option<String>,
    sslkey: Option<String>,
    max_connections: Option<usize>,
    timeout: Option<String>,
    pool_timeout: Option<String>,
    read_timeout: Option<String>,
}

/// serde would quote a value of the wrong type in its complaint.
#[derive(Clone, serde::Deserialize)]
#[serde(untagged, expecting = "password must be a string")]
enum Password {
    Text(String),
}

/// A [`PostgresConfig`], checked and with its defaults.
pub(super) struct Settings {
    pub(super) connection: tokio_postgres::Config,
    pub(super) tls: TlsOptions,
    pub(super) max_connections: usize,
    pub(super) timeouts: Timeouts,
}

pub(super) struct Timeouts {
    /// For a connection to open, and for a lookup.
    pub(super) contact: Duration,
    /// For one of the connections to come free.
    pub(super) pool: Duration,
    /// For a query's next rows.
    pub(super) read: Duration,
}

impl PostgresConfig {
    pub(super) fn settings(&self) -> Result<Settings> {
        let (mut connection, in_uri) = parse_uri(&self.uri)?;
        let tls = TlsOptions {
            mode: self.sslmode.clone().or(in_uri.mode),
            root_file: self.sslrootcert.clone().or(in_uri.root_file),
            certificate_file: self.sslcert.clone().or(in_uri.certificate_file),
            key_file: self.sslkey.clone().or(in_uri.key_file),
        };
        if let Some(Password::Text(password)) = &self.password {
            connection.password(password);
        }
        if connection.get_application_name().is_none() {
            connection.application_name("lakegate");
        }
        if connection.get_keepalives_idle() == tokio_postgres::Config::new().get_keepalives_idle()
            && connection.get_keepalives_interval().is_none()
            && connection.get_keepalives_retries().is_none()
        {
            let (idle, interval) = KEEPALIVES;
            connection.keepalives_idle(idle).keepalives_interval(interval).keepalives_retries(3);
        }
        let max_connections = self.max_connections.unwrap_or(DEFAULT_CONNECTIONS);
        if !(1..=10_000).contains(&max_connections) {
            bail!(ConfigFileError, "max_connections must be between 1 and 10000");
        }
        let timeouts = Timeouts {
            contact: duration("timeout", &self.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            pool: duration("pool_timeout", &self.pool_timeout)?.unwrap_or(DEFAULT_POOL_TIMEOUT),
            read: duration("read_timeout", &self.read_timeout)?.unwrap_or(Duration::MAX),
        };
        Ok(Settings { connection, tls, max_connections, timeouts })
    }
}

/// Takes out the parameters of libpq's that the driver lacks, and leaves it the rest.
fn parse_uri(uri: &str) -> Result<(tokio_postgres::Config, TlsOptions)> {
    let invalid = || error!(ConfigFileError, "uri must look like postgresql://user@host/database");
    let rest = uri.strip_prefix("postgresql://").or(uri.strip_prefix("postgres://"));
    // Such a password would be read in part as a host or a database, which errors name.
    if let Some((login, _)) = rest.ok_or_else(invalid)?.rsplit_once('@')
        && login.contains(['@', '/', '?'])
    {
        return Err(invalid().with_hint("Within a value, write @ as %40, / as %2F and ? as %3F."));
    }
    let (address, query) = uri.split_once('?').unwrap_or((uri, ""));
    let (mut tls, mut others) = (TlsOptions::default(), Vec::new());
    for parameter in query.split_terminator('&') {
        let (option, value) = match parameter.split_once('=') {
            Some(("sslmode", value)) => (&mut tls.mode, value),
            Some(("sslrootcert", value)) => (&mut tls.root_file, value),
            Some(("sslcert", value)) => (&mut tls.certificate_file, value),
            Some(("sslkey", value)) => (&mut tls.key_file, value),
            _ => {
                others.push(parameter);
                continue;
            }
        };
        *option = Some(percent_decode_str(value).decode_utf8().map_err(|_| invalid())?.into());
    }
    let parsed = format!("{address}?{}", others.join("&")).parse::<tokio_postgres::Config>();
    let config = parsed.map_err(|cause| match cause.source() {
        // An unknown parameter may be the end of a password that holds `&`.
        Some(cause) if !query.contains("password=") => error!(ConfigFileError, "uri: {cause}"),
        _ => invalid(),
    })?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(invalid());
    }
    Ok((config, tls))
}
