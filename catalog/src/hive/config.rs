//! The settings of a Hive catalog.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::timezone::Tz;
use lakegate_cache::S3Config;
use lakegate_sql::{Result, error};
use url::Url;

use crate::config::duration;

const DEFAULT_PORT: u16 = 9083;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// The settings of a Hive catalog.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HiveConfig {
    uri: Uris,
    #[serde(default)]
    pub(super) transport: Transport,
    timeout: Option<String>,
    pub(super) subfolders: Option<Subfolders>,
    parquet_time_zone: Option<Arc<str>>,
    pub(crate) s3: Option<S3Config>,
}

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(untagged, expecting = "uri must be a string or a list of strings")]
enum Uris {
    /// Separated by commas, as in `hive.metastore.uris`.
    Joined(String),
    Listed(Vec<String>),
}

/// How Thrift messages are delimited.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Transport {
    #[default]
    Buffered,
    Framed,
}

/// What to do with files in the subfolders of a table or a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Subfolders {
    Skip,
    Read,
}

impl HiveConfig {
    /// Each URI as `host:port`; at least one.
    pub(super) fn addresses(&self) -> Result<Vec<String>> {
        let joined = match &self.uri {
            Uris::Joined(joined) => joined.clone(),
            Uris::Listed(listed) => listed.join(","),
        };
        let address = |uri: &str| {
            let url = Url::parse(uri).ok().filter(|url| url.scheme() == "thrift")?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(DEFAULT_PORT)))
        };
        let invalid =
            |uri| error!(ConfigFileError, "uri \"{uri}\" must look like thrift://host:9083");
        joined.split(',').map(|uri| address(uri).ok_or_else(|| invalid(uri))).collect()
    }

    /// The zone of the Parquet files that name none.
    pub(super) fn parquet_time_zone(&self) -> Result<Option<Arc<str>>> {
        match &self.parquet_time_zone {
            Some(zone) if zone.parse::<Tz>().is_err() => {
                Err(error!(ConfigFileError, "parquet_time_zone \"{zone}\" is not a time zone")
                    .with_hint("Give a name such as Europe/Berlin, or an offset such as +08:00."))
            }
            zone => Ok(zone.clone()),
        }
    }

    /// How long one address may take over one call.
    pub(super) fn timeout(&self) -> Result<Duration> {
        Ok(duration("timeout", &self.timeout)?.unwrap_or(DEFAULT_TIMEOUT))
    }
}
