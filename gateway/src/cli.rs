//! The command line.

use std::io::{IsTerminal, Write, stderr};

use clap::{Args, CommandFactory, Parser};
use lakegate_sql::{Error, Result, bail, error};

use crate::access::scram::Verifier;
use crate::config::{Config, Sources};
use crate::listen::Exposure;
use crate::{check, demo, observe, serve, worker};

const EXAMPLES: &str = "\
Examples:
  lakegate demo                         Try it on generated TPC-H tables
  lakegate serve ./data                 Serve the files under a folder
  lakegate serve --config lake.toml     Serve the catalogs that a file names
  lakegate check --config lake.toml     Try those catalogs, and say what is wrong
  lakegate worker --config lake.toml --listen 0.0.0.0:7001
                                        Run queries for the gateways of that file";

/// Serves a data lake as a PostgreSQL server.
#[derive(Parser)]
#[command(name = "lakegate", version, after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Write TPC-H as Iceberg tables, once, and serve them
    Demo {
        /// The TPC-H scale factor; 1 is six million line items [default: 0.1]
        #[arg(long, value_parser = demo::parse_scale)]
        scale: Option<f64>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Serve catalogs to PostgreSQL clients
    Serve(Lake),
    /// Run parts of queries for gateways
    Worker(Sources),
    /// Try every catalog, store, table, grant and worker, and say what is wrong
    Check(Lake),
    /// Read a password on standard input, and print its verifier for [users]
    HashPassword,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Lake {
    /// A folder or s3:// prefix to serve as the catalog "files"
    path: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Demo { scale, sources } => {
                demo::run(configure_gateway(sources, None).await?, scale).await
            }
            Self::Serve(Lake { path, sources }) => {
                let database = path.as_ref().map(|_| Config::FILES);
                let config = configure_gateway(sources, path).await?;
                let environment = config.environment().await?;
                serve::run(config, environment, database, "").await
            }
            Self::Worker(sources) => worker::run(configure_worker(sources).await?).await,
            Self::Check(Lake { path, sources }) => {
                check::run(&configure_gateway(sources, path).await?).await
            }
            Self::HashPassword => {
                println!("{}", Verifier::of_password(&read_password()?).to_text());
                Ok(())
            }
            Self::Completions { shell } => {
                clap_complete::generate(
                    shell,
                    &mut Self::command(),
                    "lakegate",
                    &mut std::io::stdout(),
                );
                Ok(())
            }
        }
    }
}

async fn configure_gateway(sources: Sources, files: Option<String>) -> Result<Config> {
    let config = configure(sources, files)?;
    let addresses = Exposure::of_gateway(&config).resolve(&config.listen).await?;
    config.check_gateway_encryption(&addresses)?;
    Ok(config)
}

async fn configure_worker(sources: Sources) -> Result<Config> {
    let config = configure(sources, None)?;
    config.check_worker_encryption(&Exposure::Network.resolve(&config.listen).await?)?;
    Ok(config)
}

/// Reads the configuration, and starts the log that it asks for.
fn configure(mut sources: Sources, files: Option<String>) -> Result<Config> {
    sources.files = files;
    if let Some(file) = sources.ignored_file() {
        let file = file.display();
        // A server whose output is closed should still serve.
        let _ = writeln!(stderr(), "warning: ignoring {file}; to read it, add --config {file}");
    }
    sources.load().inspect(|config| observe::start_log(&config.log))
}

fn read_password() -> Result<String> {
    let typed = match std::io::stdin().is_terminal() {
        true => {
            eprint!("Password: ");
            console::Term::stderr().read_secure_line()
        }
        false => std::io::stdin().lines().next().unwrap_or(Ok(String::new())),
    };
    match typed.map_err(|cause| error!(IoError, "could not read a password: {cause}"))? {
        password if password.is_empty() => bail!(InvalidPassword, "the password is empty"),
        password => Ok(password),
    }
}

/// An error as a terminal shows it.
pub(crate) fn describe(error: &Error) -> String {
    let more = [&error.detail, &error.hint].into_iter().flatten();
    itertools::join(std::iter::once(&error.message).chain(more), "\n  ")
}
