//! Starts the real binary, and connects to it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tokio_postgres::config::Host;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::{Result, fixture};

/// A running `lakegate serve` with its own copy of the fixture. Dropping it ends the process.
pub struct Gateway {
    process: Child,
    folder: TempDir,
    /// Its catalog `files`.
    pub target: Target,
}

/// A database to connect to.
#[derive(Clone)]
pub struct Target(pub(crate) Config);

impl Gateway {
    /// Starts one with no configuration.
    pub fn start() -> Result<Self> {
        Self::with_config("")
    }

    /// Starts one with this configuration file.
    pub fn with_config(config: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fixture::write(&folder.path().join("files"))?;
        std::fs::write(folder.path().join("lakegate.toml"), config)?;
        let process = command()?
            .args(["serve", "files", "--config", "lakegate.toml", "--listen", "127.0.0.1:0"])
            .current_dir(folder.path())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut gateway = Self { process, folder, target: Target(Config::new()) };
        let output = BufReader::new(gateway.process.stdout.as_mut().ok_or("no output")?);
        let mut lines = output.lines().map_while(std::result::Result::ok);
        let uri = lines.find_map(|line| Some(line.trim().strip_prefix("psql ")?.to_owned()));
        drop(lines);
        gateway.target.0 = uri.ok_or("lakegate ended before it listened")?.parse()?;
        gateway.target.0.user("analyst");
        Ok(gateway)
    }

    /// The folder that it serves.
    pub fn files(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    /// Its process.
    pub fn process(&mut self) -> &mut Child {
        &mut self.process
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Target {
    /// Where a script runs: on the oracle if one is named, or else on a new gateway.
    pub(crate) fn for_script() -> Result<(Self, Option<Gateway>)> {
        match std::env::var("LAKEGATE_ORACLE") {
            Ok(uri) => Ok((Self(uri.parse()?), None)),
            Err(_) => Gateway::start().map(|gateway| (gateway.target.clone(), Some(gateway))),
        }
    }

    /// A connection of an ordinary driver.
    pub async fn connect(&self) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = self.0.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub(crate) fn address(&self) -> Result<(&str, u16)> {
        match (self.0.get_hosts(), self.0.get_ports()) {
            ([Host::Tcp(host)], [port]) => Ok((host, *port)),
            _ => Err("the URI must name one host and port".into()),
        }
    }
}

/// The rows of a simple query, each with its values between spaces.
pub async fn rows(client: &Client, sql: &str) -> Result<Vec<String>> {
    let line = |message: &SimpleQueryMessage| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        let values: Vec<_> = (0..row.len()).map(|index| row.get(index).unwrap_or("NULL")).collect();
        Some(values.join(" "))
    };
    Ok(client.simple_query(sql).await?.iter().filter_map(line).collect())
}

/// The binary under test, kept from any real object store.
pub fn command() -> Result<Command> {
    let binary = match std::env::var_os("LAKEGATE_BIN") {
        Some(path) => std::path::absolute(path)?,
        // Cargo puts tests in `deps`, one level below the binaries of their profile.
        None => std::env::current_exe()?.ancestors().nth(2).ok_or("no folder")?.join("lakegate"),
    };
    if !binary.exists() {
        return Err(format!("{} is missing: run `cargo build`", binary.display()).into());
    }
    let mut command = Command::new(binary);
    command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
    command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").env("LAKEGATE_LOG", "warn");
    Ok(command)
}
