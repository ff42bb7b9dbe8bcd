//! The encryption that S3 is asked to give each new object.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use serde::{Deserialize, Serialize};

use super::S3Config;
use crate::StoreError;

/// A kind of server-side encryption, under Iceberg's name for it or S3's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sse {
    /// Whatever the bucket does by default.
    None,
    /// With keys that S3 keeps.
    #[serde(alias = "AES256")]
    S3,
    /// With a key of AWS KMS.
    #[serde(alias = "aws:kms")]
    Kms,
    /// Twice, with a key of AWS KMS.
    #[serde(alias = "aws:kms:dsse")]
    DsseKms,
}

impl Sse {
    pub(super) fn takes_key(self) -> bool {
        matches!(self, Self::Kms | Self::DsseKms)
    }
}

impl S3Config {
    /// Its kind of encryption and its KMS key, with gaps filled from `base`. A key implies KMS.
    pub(super) fn encryption_or(&self, base: &Self) -> (Option<Sse>, Option<String>) {
        let inherited = match self.sse_kms_key_id {
            Some(_) => base.sse.filter(|sse| sse.takes_key()).or(Some(Sse::Kms)),
            None => base.sse,
        };
        let sse = self.sse.or(inherited);
        let key = self.sse_kms_key_id.clone().or_else(|| base.sse_kms_key_id.clone());
        (sse, key.filter(|_| sse.is_some_and(Sse::takes_key)))
    }

    pub(super) fn encrypt(
        &self,
        builder: AmazonS3Builder,
        customer_key: Option<&str>,
    ) -> Result<AmazonS3Builder, StoreError> {
        let algorithm = match (customer_key, self.sse) {
            (Some(key), _) => return Ok(builder.with_ssec_encryption(key)),
            (_, None | Some(Sse::None)) => return Ok(builder),
            (_, Some(Sse::S3)) => "AES256",
            (_, Some(Sse::Kms)) => "aws:kms",
            (_, Some(Sse::DsseKms)) => "aws:kms:dsse",
        };
        // object_store does not export the type of these options' names.
        let option = |name: &str| name.parse::<AmazonS3ConfigKey>();
        let builder = builder.with_config(option("server_side_encryption")?, algorithm);
        Ok(match &self.sse_kms_key_id {
            Some(key) => builder.with_config(option("sse_kms_key_id")?, key),
            None => builder,
        })
    }
}
