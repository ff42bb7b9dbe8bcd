//! The client for one of Azure's containers, in the account and the cloud that a location names.

use std::sync::Arc;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};
use url::{Host, Url};

use crate::account::Client;
use crate::cloud::{Options, address, is_on, no_retries};
use crate::location::{Location, Store};
use crate::transport::Transport;
use crate::{StoreError, StoreErrorKind, Vended};

/// How Azure's own hosts end. A location cannot lead our tokens to any other.
const CLOUDS: [&str; 5] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".storage.azure.net",
    ".fabric.microsoft.com",
];

/// The host of the Blob service, if a location names more than its account.
pub(crate) fn blob_host(location: &Location) -> Option<String> {
    let Store::Azure { account: Some(_), .. } = location.store else { return None };
    let host = location.text.split_once('@')?.1.split('/').next()?;
    host.contains('.').then(|| host.to_ascii_lowercase().replacen(".dfs.", ".blob.", 1))
}

/// `account` and `host` are those that a location names.
pub(crate) fn client(
    options: &Options<Key>,
    account: Option<&str>,
    host: Option<&str>,
    container: &str,
    vended: Option<&Vended>,
    transport: Transport,
) -> Result<Client, StoreError> {
    let mut builder = MicrosoftAzureBuilder::from_env();
    for (key, value) in &options.values {
        builder = builder.with_config(*key, value);
    }
    let get = |key| builder.get_config_value(&key);
    let emulates = get(Key::UseEmulator).is_some_and(|switch| is_on(&switch));
    let own_endpoint = get(Key::Endpoint).as_deref().map(address).transpose()?;
    if emulates && own_endpoint.is_some() {
        return Err(StoreError::misconfigured("give use_emulator or an endpoint, not both"));
    }
    // For the emulator, object_store would sign with a key of its own choosing.
    if emulates && vended.is_some() {
        let message = "vended keys are not supported with use_emulator: give an endpoint";
        return Err(StoreError::new(StoreErrorKind::Unsupported, message));
    }

    let endpoint = match (vended.and_then(|it| it.endpoint.as_deref()), own_endpoint) {
        (Some(endpoint), _) => Some(address(endpoint)?),
        (None, Some(endpoint)) => {
            let (named, endpoint_host) = parts(&endpoint);
            check_same("endpoint", "account", named.or(get(Key::AccountName)).as_deref(), account)?;
            check_same("endpoint", "domain", cloud(&endpoint_host), host.and_then(cloud))?;
            Some(endpoint)
        }
        (None, None) if emulates => None,
        (None, None) => host.map(own_address).transpose()?,
    };
    let has_account_key = get(Key::AccessKey).or(get(Key::SasKey)).is_some();
    if vended.is_none() && has_account_key && get(Key::Token).is_none() {
        check_same("key", "account", get(Key::AccountName).as_deref(), account)?;
    }
    transport.permit(endpoint.as_deref())?;

    if let Some(endpoint) = endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    if let Some(account) = account {
        builder = builder.with_account(account);
    }
    if let Some(vended) = vended {
        builder = builder.with_credentials(vended.azure()).with_skip_signature(false);
    }
    let builder = builder.with_container_name(container).with_retry(no_retries());
    let transport = transport.retrying_for(options.retry_timeout);
    Ok(Arc::new(builder.with_http_connector(transport).build()?))
}

fn cloud(host: &str) -> Option<&'static str> {
    CLOUDS.into_iter().find(|cloud| host.ends_with(cloud))
}

fn own_address(host: &str) -> Result<String, StoreError> {
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if is_plain && cloud(host).is_some() {
        return Ok(format!("https://{host}"));
    }
    let message =
        format!("host \"{host}\" is not one of Azure's: give [storage.azure] an endpoint");
    Err(StoreError::new(StoreErrorKind::Unsupported, message))
}

/// The account that an endpoint shows, and its host. Azure's own hosts start with the account,
/// and an emulator has it in the path.
fn parts(endpoint: &str) -> (Option<String>, String) {
    let Ok(url) = Url::parse(endpoint) else { return Default::default() };
    let account = match url.host() {
        Some(Host::Domain(host)) if cloud(host).is_some() => host.split('.').next(),
        Some(Host::Domain(host)) if host != "localhost" => None,
        _ => url.path().split('/').nth(1).filter(|account| !account.is_empty()),
    };
    (account.map(str::to_owned), url.host_str().unwrap_or_default().to_owned())
}

/// Refuses to use a setting for a location that it is not for: a container of the same name there
/// would pass for the one that was meant.
fn check_same(
    setting: &str,
    what: &str,
    ours: Option<&str>,
    named: Option<&str>,
) -> Result<(), StoreError> {
    match ours.zip(named) {
        Some((ours, named)) if !ours.eq_ignore_ascii_case(named) => {
            Err(StoreError::misconfigured(format!(
                "it is in {what} \"{named}\", but the {setting} in [storage.azure] is for \"{ours}\""
            )))
        }
        _ => Ok(()),
    }
}
