//! A connection's first message: a cancel request, or a login.

use std::sync::Arc;

use lakegate_sql::{Error, Result, bail, error};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, Startup};

use super::connection::Failure;
use super::input::Input;
use super::output::Output;
use super::password;
use super::request::Fields;
use crate::backend::Client;
use crate::realm::Realm;
use crate::server::Server;
use crate::session::Session;
use crate::settings::{Settings, Source};

const CANCEL_REQUEST: i32 = 80_877_102;

/// Takes a client as far as being authenticated.
pub(super) async fn log_in(
    server: Arc<Server>,
    client: Client,
    input: &mut Input,
    output: &mut Output,
) -> Result<Session, Failure> {
    let packet = input.startup_packet().await?;
    let mut fields = Fields(&packet);
    let version = fields.int32()?;
    if version == CANCEL_REQUEST {
        if let (Ok(pid), Ok(secret)) = (fields.int32(), fields.int32())
            && let Some(backend) = server.backends.get(pid)
            && backend.secret == secret
        {
            backend.cancel();
        }
        return Err(Failure::Closed);
    }
    let (parameters, realm) = (negotiate(version, fields, output)?, server.realm());
    let user = parameter(&parameters, "user").ok_or_else(|| {
        error!(InvalidAuthorization, "no PostgreSQL user name specified in startup packet")
    })?;
    check_encryption(&realm, &client)?;
    if !realm.users.is_open() {
        password::authenticate((&server, &realm.users), (user, &client), input, output).await?;
    }
    let session = open_session(Arc::clone(&server), (user, client), &parameters)?;
    // Only now is the connection listed, so that a later reload finds it.
    let latest = server.realm();
    check_encryption(&latest, &session.shared().backend.client)?;
    if !latest.users.admits(user, &realm.users) {
        return Err(error!(InvalidAuthorization, "user \"{user}\" changed during login").into());
    }
    output.send(Authentication::Ok);
    Ok(session)
}

fn check_encryption(realm: &Realm, client: &Client) -> Result<()> {
    if realm.tls.as_ref().is_some_and(|tls| tls.refuses(client)) {
        let error = error!(InvalidAuthorization, "the server requires TLS");
        return Err(error.with_hint("Connect with sslmode=verify-full."));
    }
    Ok(())
}

fn parameter<'a>(parameters: &[(&str, &'a str)], wanted: &str) -> Option<&'a str> {
    let found = parameters.iter().rfind(|(name, value)| *name == wanted && !value.is_empty());
    found.map(|(_, value)| *value)
}

/// Settles on version 3.0 with no extensions, and gives the other start-up parameters.
fn negotiate<'a>(
    version: i32,
    mut fields: Fields<'a>,
    output: &mut Output,
) -> Result<Vec<(&'a str, &'a str)>> {
    let (major, minor) = (version.cast_unsigned() >> 16, version & 0xffff);
    if major != 3 {
        bail!(
            FeatureNotSupported,
            "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
        );
    }
    let (mut parameters, mut extensions) = (Vec::new(), Vec::new());
    loop {
        let name = fields.string()?;
        if name.is_empty() {
            break;
        }
        let value = fields.string()?;
        if name.starts_with("_pq_.") {
            extensions.push(name.to_owned());
        } else {
            parameters.push((name, value));
        }
    }
    fields.end()?;
    if minor > 0 || !extensions.is_empty() {
        output.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions));
    }
    Ok(parameters)
}

fn open_session(
    server: Arc<Server>,
    (user, client): (&str, Client),
    parameters: &[(&str, &str)],
) -> Result<Session> {
    let (get, realm) = (|wanted| parameter(parameters, wanted), server.realm());
    if get("replication").is_some_and(|value| !matches!(value, "false" | "off" | "no" | "0")) {
        return Err(Error::unsupported("replication"));
    }
    let database = realm.database(get("database").unwrap_or(user), &realm.users.get(user))?;
    let mut settings = server.defaults.clone();
    settings.set_user(user);
    if realm.tls.is_some() {
        settings.set_read_only("ssl", "on".to_owned());
    }
    apply_options(get("options").unwrap_or_default(), &mut settings)?;
    for (name, value) in parameters {
        if !matches!(*name, "user" | "database" | "options" | "replication") {
            settings.set_default(name, value, Source::Client)?;
        }
    }
    let backend = server.backends.add(user.to_owned(), database.to_owned(), client)?;
    Ok(Session::new(server, backend, settings))
}

/// Applies the `-c name=value` and `--name=value` switches of the `options` parameter.
fn apply_options(options: &str, settings: &mut Settings) -> Result<()> {
    let mut words = split_words(options).into_iter();
    while let Some(word) = words.next() {
        let assignment = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next().unwrap_or_default(),
            Some(attached) => attached.to_owned(),
            None => {
                let error = error!(SyntaxError, "invalid command-line argument: {word}");
                return Err(error.with_hint("Give each option as -c name=value."));
            }
        };
        let Some((name, value)) = assignment.split_once('=') else {
            bail!(SyntaxError, "-c {assignment} requires a value");
        };
        settings.set_default(&name.replace('-', "_"), value, Source::Client)?;
    }
    Ok(())
}

/// Splits at spaces. A backslash makes the next character part of the word.
fn split_words(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
