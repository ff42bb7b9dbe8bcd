//! Bearer tokens: given, or obtained with OAuth2 client credentials and renewed before they expire.

use std::time::{Duration, Instant};

use lakegate_sql::{Result, error};
use reqwest::Method;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use super::RestConfig;
use super::client::{Http, join, parse_address, root_cause};

/// The share of a token's lifetime for which it is used.
const USED_LIFETIME: f64 = 0.8;

pub(super) struct Authenticator {
    exchange: Option<Exchange>,
    token: Mutex<Option<Token>>,
}

/// The request that turns a credential into a token.
struct Exchange {
    address: Url,
    form: Vec<(&'static str, String)>,
}

struct Token {
    text: String,
    renew_at: Option<Instant>,
}

impl Authenticator {
    pub(super) fn new(config: &RestConfig, catalog: &Url) -> Result<Self, &'static str> {
        if config.token.as_ref().is_some_and(|token| !token.bytes().all(|b| b.is_ascii_graphic())) {
            return Err("token holds a space or a line break");
        }
        let exchange = config.credential.as_ref().map(|credential| {
            let own = join(catalog, "v1/oauth/tokens");
            let address = parse_address(config.oauth2_server_uri.as_ref().unwrap_or(&own))
                .ok_or("oauth2_server_uri must look like https://host/path")?;
            let (id, secret) = match credential.split_once(':') {
                Some((id, secret)) => (Some(id), secret),
                None => (None, credential.as_str()),
            };
            let form = [
                ("grant_type", Some("client_credentials")),
                ("client_id", id),
                ("client_secret", Some(secret)),
                ("scope", config.scope.as_deref().or(Some("catalog"))),
                ("audience", config.audience.as_deref()),
            ];
            let form = form.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned())));
            Ok::<_, &str>(Exchange { address, form: form.collect() })
        });
        let token = config.token.clone().map(|text| Token { text, renew_at: None });
        Ok(Self { exchange: exchange.transpose()?, token: Mutex::new(token) })
    }

    /// The token to send now, if the catalog has any. Concurrent callers share one exchange.
    pub(super) async fn token(&self, http: &Http) -> Result<Option<String>> {
        let mut token = self.token.lock().await;
        let is_due = |token: &Token| token.renew_at.is_some_and(|time| time <= Instant::now());
        if let Some(exchange) = &self.exchange
            && token.as_ref().is_none_or(is_due)
        {
            *token = Some(exchange.run(http).await?);
        }
        Ok(token.as_ref().map(|token| token.text.clone()))
    }

    /// Forgets a token that was refused, and says whether another can be had.
    pub(super) async fn discard(&self, refused: Option<&str>) -> bool {
        if self.exchange.is_some() {
            self.token.lock().await.take_if(|token| Some(token.text.as_str()) == refused);
        }
        self.exchange.is_some()
    }
}

impl Exchange {
    async fn run(&self, http: &Http) -> Result<Token> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
            expires_in: Option<u32>,
        }

        let (address, asked) = (&self.address, Instant::now());
        let request = http.request(Method::POST, address.as_str()).form(&self.form);
        let answer = http.send(request).await.map_err(|cause| {
            error!(
                IoError,
                "could not reach the OAuth2 server at {address}: {}",
                root_cause(&cause)
            )
        })?;
        let Ok(Granted { access_token, expires_in }) = serde_json::from_slice(&answer.body) else {
            let cause = answer.cause();
            return Err(error!(
                InvalidAuthorization,
                "the OAuth2 server at {address} gave no token: {cause}"
            )
            .with_hint("Check the catalog's credential, scope and oauth2_server_uri."));
        };
        let lifetime = expires_in.map(|seconds| Duration::from_secs(seconds.into()));
        let renew_at = lifetime.map(|lifetime| asked + lifetime.mul_f64(USED_LIFETIME));
        Ok(Token { text: access_token, renew_at })
    }
}
