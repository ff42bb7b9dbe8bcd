//! Requests that change a catalog. None is sent twice, since the first may have been applied,
//! unless it was refused for its token.

use lakegate_cache::Meter;
use lakegate_sql::{Error, Result};
use reqwest::Method;
use serde_json::Value as Json;

use super::{AUTHENTICATION_TIMEOUT, Answer, Client, Route, root_cause};

/// What a request changes.
#[derive(Clone, Copy)]
pub(in crate::iceberg::rest) enum Change<'a> {
    CreateNamespace,
    DropNamespace(&'a [String]),
    CreateTable(&'a [String]),
    Commit(&'a [String], &'a str),
    /// With whether the catalog should delete the table's files.
    DropTable(&'a [String], &'a str, bool),
    CreateView(&'a [String]),
    ReplaceView(&'a [String], &'a str),
    DropView(&'a [String], &'a str),
}

impl Client {
    /// The outer failure means that nothing was changed. After the inner one, anything may have been.
    pub(in crate::iceberg::rest) async fn change(
        &self,
        change: Change<'_>,
        body: Option<&Json>,
    ) -> Result<Result<Answer>> {
        let (method, route, suffix) = match change {
            Change::CreateNamespace => (Method::POST, Route::Namespaces(&[]), ""),
            Change::DropNamespace(levels) => (Method::DELETE, Route::Tables(levels), "/tables"),
            Change::CreateTable(levels) => (Method::POST, Route::Tables(levels), ""),
            Change::Commit(levels, table) => (Method::POST, Route::Table(levels, table), ""),
            Change::DropTable(levels, table, _) => {
                (Method::DELETE, Route::Table(levels, table), "")
            }
            Change::CreateView(levels) => (Method::POST, Route::Views(levels), ""),
            Change::ReplaceView(levels, view) => (Method::POST, Route::View(levels, view), ""),
            Change::DropView(levels, view) => (Method::DELETE, Route::View(levels, view), ""),
        };
        let without_suffix = |path: &str| path.strip_suffix(suffix).unwrap_or(path).to_owned();
        let server = self.server(&Meter::default()).await?;
        let endpoint = without_suffix(&route.endpoint().replacen("GET", method.as_str(), 1));
        let is_assumed = server.endpoints.is_empty() && server.offers(route);
        if !is_assumed && !server.endpoints.contains(&endpoint) {
            return Err(self.not_offered(&endpoint));
        }
        let url = without_suffix(&self.url(&server, route));
        let mut may_renew = true;
        loop {
            let mut request = self.http.request(method.clone(), &url).timeout(self.timeout);
            if let Change::DropTable(.., purge) = change {
                request = request.query(&[("purgeRequested", purge)]);
            }
            if matches!(change, Change::CreateTable(_)) {
                request = self.asking_for_keys(request);
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            let token = self.in_time(self.authenticator.token(&self.http)).await?;
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            let answer = match self.http.send(request).await {
                Ok(answer) => answer,
                Err(cause) if cause.is_connect() => {
                    return Err(self.unreachable(&root_cause(&cause)));
                }
                Err(cause) => return Ok(Err(self.unreachable(&root_cause(&cause)))),
            };
            match answer.status.as_u16() {
                401 | AUTHENTICATION_TIMEOUT
                    if may_renew && self.authenticator.discard(token.as_deref()).await =>
                {
                    may_renew = false;
                }
                // These two redirects may be a server's way to say that it has acted.
                302 | 303 | 408 | 500 | 502.. => return Ok(Err(self.failure(&answer))),
                _ => return Ok(Ok(answer)),
            }
        }
    }

    /// The error for an answer that is no success.
    pub(in crate::iceberg::rest) fn failure(&self, answer: &Answer) -> Error {
        self.decode::<Json>(answer)
            .err()
            .unwrap_or_else(|| Error::internal("the catalog did not fail"))
    }
}
