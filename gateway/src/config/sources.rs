//! Where a configuration comes from: a file, and the flags that override it.

use std::path::{Path, PathBuf};

use clap::Args;
use lakegate_catalog::CatalogConfig;
use lakegate_sql::Result;

use super::Config;

/// What the manual calls the file. Only `--config` has it read.
const USUAL_NAME: &str = "lakegate.toml";

#[derive(Args, Clone, Default)]
pub(crate) struct Sources {
    /// A TOML file that names catalogs, users and limits
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to serve on; port 0 picks a free one [default: 127.0.0.1:5433]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The address for /metrics, /healthz and /readyz [default: none]
    #[arg(long, value_name = "ADDR")]
    http_listen: Option<String>,
    /// Where the embedded catalog, the disk cache and spilled data live [default: lakegate-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// What to serve as the catalog `files`.
    #[arg(skip)]
    pub(crate) files: Option<String>,
}

impl Sources {
    /// A file in the served or the current folder that its author may expect to be read.
    pub(crate) fn ignored_file(&self) -> Option<PathBuf> {
        let served = self.files.as_deref().map(|path| path.strip_prefix("file://").unwrap_or(path));
        let mut files = served.into_iter().chain([""]).map(|it| Path::new(it).join(USUAL_NAME));
        files.find(|file| self.config.is_none() && file.is_file())
    }

    /// Reads the configuration as it is now.
    pub(crate) fn load(&self) -> Result<Config> {
        let Self { config: file, listen, http_listen, data_dir, files } = self.clone();
        let mut config = file.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
        config.listen = listen.unwrap_or(config.listen);
        config.http_listen = http_listen.or(config.http_listen);
        config.data_dir = data_dir.unwrap_or(config.data_dir);
        files.map(|path| config.add_files(path)).transpose()?;
        for (_, catalog) in &mut config.catalogs {
            if let CatalogConfig::Files(files) = catalog {
                files.is_open = config.users.is_open();
            }
        }
        Ok(Config { sources: self.clone(), ..config })
    }
}
