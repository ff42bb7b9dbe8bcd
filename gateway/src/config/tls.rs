//! The section `[tls]`, by which clients' connections are encrypted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakegate_sql::{Error, Result, error};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::backend::Client;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsFiles {
    certificate: PathBuf,
    key: PathBuf,
    required: Option<bool>,
}

/// What those files held when they were read.
pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    is_required: bool,
}

impl Tls {
    /// Whether a client is in the clear, and may not be.
    pub(crate) fn refuses(&self, client: &Client) -> bool {
        self.is_required && client.tls.is_none()
    }
}

impl TlsFiles {
    pub(crate) fn load(&self) -> Result<Tls> {
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|cause| unusable(&self.certificate, &cause))?;
        let key =
            PrivateKeyDer::from_pem_file(&self.key).map_err(|cause| unusable(&self.key, &cause))?;
        #[allow(deprecated, reason = "ring is the one provider that Lakegate is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| unusable(&self.certificate, &cause))?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Tls { acceptor: Arc::new(config).into(), is_required: self.required.unwrap_or(true) })
    }
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    if path.to_string_lossy().contains("-----BEGIN") {
        return error!(ConfigFileError, "[tls] takes the paths of files, not their content");
    }
    error!(ConfigFileError, "cannot use \"{}\" for TLS: {cause}", path.display())
        .with_hint("The certificate and its key must be PEM files, and the key not encrypted.")
}
