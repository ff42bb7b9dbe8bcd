//! Keys that the configuration does not hold: a profile's, or those of the process's role.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::client::HttpClient;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    IMDSv2CredentialProvider, ProcessCredentialProvider, ProfileCredentialProvider, SharedConfig,
};
use reqsign_core::time::Timestamp;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential,
    Result, SigningCredential,
};
use tokio::sync::Mutex;

use super::is_plain;
use crate::error::root_cause;
use crate::transport::Fault;
use crate::{StoreError, StoreErrorKind};

/// How long keys may take to arrive.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long keys that state no end are used before they are read again: tools rewrite profiles.
const UNSTATED_LIFETIME: Duration = Duration::from_secs(60);
/// The least time between two tries, so that a scan's requests do not each wait for a failure.
const PAUSE: Duration = Duration::from_secs(1);
/// The pauses before a service of keys that is busy or failing is asked again.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];

/// Keys, or why there are none.
type Outcome = std::result::Result<Credential, String>;

/// The first source that the environment names is the only one asked: falling through to the next
/// would read as someone else.
#[derive(Debug)]
pub(super) struct AmbientKeys {
    context: Context,
    profile: Option<String>,
    region: String,
    /// The last try, and the best that is known since.
    last: Mutex<Option<(Instant, Outcome)>>,
}

impl AmbientKeys {
    pub(super) fn new(profile: Option<String>, region: String, client: HttpClient) -> Self {
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(Machine)
            .with_command_execute(Machine)
            .with_http_send(Network(client));
        Self { context, profile, region, last: Mutex::default() }
    }

    async fn fetch(&self) -> Result<Credential> {
        let context = &self.context;
        let variable = |name| context.env_var(name).filter(|value| !value.is_empty());
        let named = self.profile.clone().or_else(|| variable("AWS_PROFILE"));
        let name = named.as_deref().unwrap_or("default");
        let profile = SharedConfig::new().with_profile(name).load(context).await?;
        let has = |key| profile.get(key).is_some();

        let (source, keys) =
            if self.profile.is_none() && variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
                let provider = AssumeRoleWithWebIdentityCredentialProvider::new()
                    .with_region(self.region.clone())
                    .with_regional_sts_endpoint();
                ("the web identity".into(), provider.provide_credential(context).await?)
            } else if has("role_arn") || has("sso_session") || has("sso_start_url") {
                return Err(Error::config_invalid(format!(
                    "profile \"{name}\" assumes a role or signs on, which is not supported: \
                 give it a credential_process"
                )));
            } else if has("credential_process") {
                let provider = ProcessCredentialProvider::new().with_profile(name);
                (format!("profile \"{name}\""), provider.provide_credential(context).await?)
            } else if has("aws_access_key_id") || named.is_some() {
                let provider = ProfileCredentialProvider::new().with_profile(name);
                (format!("profile \"{name}\""), provider.provide_credential(context).await?)
            } else if variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").is_some()
                || variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some()
            {
                (
                    "the container".into(),
                    ECSCredentialProvider::new().provide_credential(context).await?,
                )
            } else {
                let mut provider = IMDSv2CredentialProvider::new();
                if let Some(endpoint) = variable("AWS_METADATA_ENDPOINT") {
                    provider = provider.with_endpoint(endpoint);
                }
                ("the instance".into(), provider.provide_credential(context).await?)
            };
        let is_usable = |keys: &Credential| {
            is_plain(&keys.access_key_id) && keys.session_token.as_deref().is_none_or(is_plain)
        };
        keys.filter(is_usable).ok_or_else(|| Error::config_invalid(format!("{source} has none")))
    }
}

#[async_trait]
impl CredentialProvider for AmbientKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let is_current = |(tried, keys): &(Instant, Outcome)| match keys {
            Ok(keys) if keys.expires_in.is_none() => tried.elapsed() < UNSTATED_LIFETIME,
            Ok(keys) if keys.is_valid() => true,
            _ => tried.elapsed() < PAUSE,
        };
        let (_, keys) = match last.as_ref().filter(|last| is_current(last)) {
            Some(current) => current.clone(),
            None => {
                let fetched = match tokio::time::timeout(TIMEOUT, self.fetch()).await {
                    Ok(fetched) => fetched.map_err(|error| root_cause(&error).to_string()),
                    Err(_) => Err("no answer".to_owned()),
                };
                // Keys are renewed early, so those at hand may still do.
                let earlier = last.take().and_then(|(_, keys)| keys.ok());
                let earlier = earlier.filter(|keys| keys.is_valid_at(Timestamp::now()));
                last.insert((Instant::now(), fetched.or_else(|cause| earlier.ok_or(cause)))).clone()
            }
        };
        let keys = keys.map_err(|cause| {
            let message = format!(
                "no access key is set in [storage.s3] or AWS_ACCESS_KEY_ID, \
                 and no profile or role gave one ({cause})"
            );
            let source = Box::new(StoreError::new(StoreErrorKind::Denied, message));
            object_store::Error::Generic { store: "S3", source }
        })?;
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id,
            secret_key: keys.secret_access_key,
            token: keys.session_token,
        }))
    }
}

#[derive(Debug)]
struct Machine;

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let failure =
            |cause| Error::unexpected(format!("could not read {path}")).with_source(cause);
        tokio::fs::read(path).await.map_err(failure)
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let output = tokio::process::Command::new(program).args(args).kill_on_drop(true).output();
        let failure = |cause| Error::unexpected(format!("could not run {program}: {cause}"));
        let std::process::Output { status, stdout, stderr } = output.await.map_err(failure)?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

#[derive(Debug)]
struct Network(HttpClient);

impl HttpSend for Network {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        for pause in RETRY_PAUSES {
            let response = self.send_once(request.clone()).await?;
            if response.status().is_success() || !is_transient(&response) {
                return Ok(response);
            }
            tokio::time::sleep(pause).await;
        }
        self.send_once(request).await
    }
}

fn is_transient(response: &http::Response<Bytes>) -> bool {
    let body = String::from_utf8_lossy(response.body());
    Fault::refusal(response.status(), response.headers(), &body).is_transient()
}

impl Network {
    async fn send_once(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failure = |cause| Error::unexpected("the request failed").with_source(cause);
        let response = self.0.execute(request.map(Into::into)).await.map_err(failure)?;
        let (head, body) = response.into_parts();
        Ok(http::Response::from_parts(head, body.bytes().await.map_err(failure)?))
    }
}
