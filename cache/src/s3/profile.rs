//! What an AWS profile says of where S3 is.

use futures::FutureExt;
use reqsign_aws_v4::SharedConfig;
use reqsign_core::{Context, Error, FileRead, OsEnv, Result};

use super::S3Config;

/// The settings of a profile, or with no name of the environment's. Blocks on the disk. A profile
/// that cannot be read has none, and is reported when its keys are wanted.
pub(crate) fn settings(name: Option<&str>) -> S3Config {
    let context = Context::new().with_env(OsEnv).with_file_read(Disk);
    let files = name.into_iter().fold(SharedConfig::new(), SharedConfig::with_profile);
    let Some(Ok(profile)) = files.load(&context).now_or_never() else {
        return S3Config::default();
    };
    let get = |key| profile.get(key).filter(|value| !value.is_empty()).map(str::to_owned);
    let of_service = get("services").and_then(|services| {
        let path = context.env_var("AWS_CONFIG_FILE").unwrap_or_else(|| "~/.aws/config".into());
        service_endpoint(&std::fs::read_to_string(context.expand_home_dir(&path)?).ok()?, &services)
    });
    S3Config {
        region: get("region"),
        endpoint: of_service.or_else(|| get("endpoint_url")),
        virtual_hosted: get("addressing_style").map(|style| style == "virtual"),
        ..S3Config::default()
    }
}

/// The `endpoint_url` that is indented under `s3 =` in the section `[services NAME]`.
fn service_endpoint(file: &str, name: &str) -> Option<String> {
    let (mut is_in_section, mut is_in_s3) = (false, false);
    for line in file.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (is_in_section, is_in_s3) = (header.split_whitespace().eq(["services", name]), false);
        } else if let Some((key, value)) = line.split_once('=') {
            if !key.starts_with([' ', '\t']) {
                is_in_s3 = is_in_section && key.trim() == "s3";
            } else if is_in_s3 && key.trim() == "endpoint_url" {
                return value.split_whitespace().next().map(str::to_owned);
            }
        }
    }
    None
}

/// Reads without yielding, since settings are put together outside any task.
#[derive(Debug)]
struct Disk;

impl FileRead for Disk {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|cause| Error::unexpected(path.to_owned()).with_source(cause))
    }
}
