//! The addresses of S3 and of its buckets.

use url::{Host, Url};

use super::S3Config;
use crate::StoreError;
use crate::cloud::address;

impl S3Config {
    /// Where requests go, fit to be shown.
    pub(crate) fn address(&self) -> Result<String, StoreError> {
        let region = self.region();
        match &self.endpoint {
            Some(endpoint) => address(endpoint),
            None if region.starts_with("cn-") => {
                Ok(format!("https://s3.{region}.amazonaws.com.cn"))
            }
            None => Ok(format!("https://s3.{region}.amazonaws.com")),
        }
    }

    /// What the address of each of a bucket's objects starts with. As in AWS's SDKs, a bucket that
    /// cannot be part of the host is named in the path.
    pub(super) fn bucket_address(&self, bucket: &str) -> Result<String, StoreError> {
        let store = self.address()?;
        // A wildcard certificate covers one label.
        let may_have_dots = store.starts_with("http:");
        let is_label = |label: &str| {
            let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
            !label.is_empty() && label.chars().all(is_plain)
        };
        let fits = is_label(bucket) || may_have_dots && bucket.split('.').all(is_label);
        match self.virtual_hosted == Some(true) && fits && !self.has_numeric_host() {
            true => address(&store.replacen("://", &format!("://{bucket}."), 1)),
            false => Ok(format!("{store}/{bucket}")),
        }
    }

    pub(super) fn has_numeric_host(&self) -> bool {
        let endpoint = self.endpoint.as_deref().and_then(|endpoint| Url::parse(endpoint).ok());
        endpoint.is_some_and(|url| matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_joins_the_host_if_it_can() {
        for (endpoint, region, bucket, wanted) in [
            (None, "eu-west-1", "lake", "https://lake.s3.eu-west-1.amazonaws.com"),
            (None, "cn-north-1", "a.b", "https://s3.cn-north-1.amazonaws.com.cn/a.b"),
            (Some("http://store.test:9000/"), "r", "a.b", "http://a.b.store.test:9000"),
            (Some("http://store.test"), "r", "Lake", "http://store.test/Lake"),
            (Some("http://127.0.0.1:9000"), "r", "lake", "http://127.0.0.1:9000/lake"),
        ] {
            let settings = S3Config {
                endpoint: endpoint.map(str::to_owned),
                region: Some(region.into()),
                virtual_hosted: Some(true),
                ..S3Config::default()
            };
            assert_eq!(settings.bucket_address(bucket).unwrap(), wanted);
        }
    }
}
