//! The section `[cluster]`.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use http::HeaderValue;
use lakegate_sql::Result;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// How gateways find workers, and how they all know each other.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterConfig {
    /// Each is `host:port`, and stands for all of the host's addresses.
    #[serde(default, deserialize_with = "addresses")]
    pub(super) workers: Vec<String>,
    pub(super) secret: Secret,
    /// A query whose files are smaller than this in all is not worth sending.
    #[serde(default = "least_bytes")]
    pub(super) min_scan_bytes: ByteSize,
    pub(super) tls: Option<Tls>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tls {
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    /// Without it, the system's authorities are trusted.
    ca: Option<PathBuf>,
}

/// The secret's digest, which fits a header whatever the secret holds.
#[derive(Clone)]
pub(super) struct Secret(pub(super) HeaderValue);

impl ClusterConfig {
    /// Whether gateways and workers encrypt what they send each other.
    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The first worker that may be on another machine. That is any name but `localhost`, since
    /// what a name stands for can change while the gateway runs.
    pub fn remote_worker(&self) -> Option<&str> {
        let is_local = |worker: &str| match worker.parse::<SocketAddr>() {
            Ok(address) => address.ip().to_canonical().is_loopback(),
            Err(_) => worker
                .rsplit_once(':')
                .is_some_and(|(host, _)| host.eq_ignore_ascii_case("localhost")),
        };
        self.workers.iter().map(String::as_str).find(|worker| !is_local(worker))
    }
}

impl Tls {
    pub(super) fn client(&self) -> Result<ClientTlsConfig> {
        Ok(match &self.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        })
    }

    pub(super) fn server(&self) -> Result<ServerTlsConfig> {
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            bail!(ConfigFileError, "a worker needs cluster.tls.certificate and cluster.tls.key");
        };
        Ok(ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?)))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path.to_string_lossy().contains("-----BEGIN") {
        bail!(ConfigFileError, "[cluster.tls] takes the paths of files, not their content");
    }
    std::fs::read(path)
        .map_err(|cause| error!(ConfigFileError, "could not read \"{}\": {cause}", path.display()))
}

fn least_bytes() -> ByteSize {
    ByteSize::mib(64)
}

fn addresses<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let addresses = Vec::<String>::deserialize(list)?;
    let has_port = |address: &&String| {
        let port =
            address.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
        port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    };
    match addresses.iter().find(|address| !has_port(address)) {
        Some(address) => {
            Err(D::Error::custom(format!("the worker \"{address}\" is not host:port")))
        }
        None => Ok(addresses),
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        // serde's own complaint would quote the value.
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "the secret must be a string")]
        enum Given {
            Text(String),
        }
        let Given::Text(secret) = Given::deserialize(value)?;
        if secret.is_empty() {
            return Err(D::Error::custom("the secret must not be empty"));
        }
        let mut header =
            HeaderValue::try_from(hex::encode(Sha256::digest(secret))).map_err(D::Error::custom)?;
        header.set_sensitive(true);
        Ok(Self(header))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
