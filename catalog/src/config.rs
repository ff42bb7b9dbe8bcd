//! The kinds of catalog, and how each is opened.

use std::sync::Arc;
use std::time::Duration;

use lakegate_sql::{Result, error};

use crate::files::{FilesCatalog, FilesConfig};
use crate::hive::{HiveCatalog, HiveConfig};
use crate::iceberg::{EmbeddedCatalog, RestCatalog, RestConfig};
use crate::postgres::{PostgresCatalog, PostgresConfig};
use crate::union::UnionCatalog;
use crate::{Catalog, Environment};

/// A `[catalogs.NAME]` section.
#[derive(Clone, serde::Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum CatalogConfig {
    /// Iceberg tables on this machine.
    Embedded {},
    /// An Iceberg REST catalog.
    IcebergRest(RestConfig),
    /// A Hive Metastore.
    Hive(HiveConfig),
    /// Folders of files.
    Files(FilesConfig),
    /// A database of a PostgreSQL server.
    Postgres(PostgresConfig),
    /// Several catalogs, shown as one.
    Union {
        /// Their names. The first that has a table wins.
        of: Vec<String>,
    },
}

impl CatalogConfig {
    /// The files under a folder or an `s3://` prefix, with no options.
    pub fn files(path: impl Into<String>) -> Self {
        Self::Files(FilesConfig::new(path.into()))
    }
}

/// Opens catalogs, in order. Makes no network request, so that one that is down stops no other.
pub fn open(
    configs: &[(String, CatalogConfig)],
    environment: &Environment,
) -> Result<Vec<(String, Arc<dyn Catalog>)>> {
    let catalog_bytes = environment.catalog_bytes / configs.len().max(1) as u64;
    let environment = &Environment { catalog_bytes, ..environment.clone() };
    let mut opener = Opener { configs, environment, opened: Vec::new(), begun: Vec::new() };
    let open = |(name, _): &(String, _)| {
        let catalog = opener.open(name).map_err(|e| e.context(format!("catalog \"{name}\"")))?;
        Ok((name.clone(), catalog))
    };
    configs.iter().map(open).collect()
}

/// Opens each catalog once, and a union's members before it.
struct Opener<'a> {
    configs: &'a [(String, CatalogConfig)],
    environment: &'a Environment,
    opened: Vec<(&'a str, Arc<dyn Catalog>)>,
    begun: Vec<&'a str>,
}

impl Opener<'_> {
    fn open(&mut self, name: &str) -> Result<Arc<dyn Catalog>> {
        if let Some((_, catalog)) = self.opened.iter().find(|(opened, _)| *opened == name) {
            return Ok(Arc::clone(catalog));
        }
        if self.begun.contains(&name) {
            return Err(error!(ConfigFileError, "the union \"{name}\" is a member of itself"));
        }
        let found = self.configs.iter().find(|(known, _)| known == name);
        let (name, config) =
            found.ok_or_else(|| error!(ConfigFileError, "there is no catalog \"{name}\""))?;
        self.begun.push(name);

        let environment = self.environment.clone();
        let catalog: Arc<dyn Catalog> = match config.clone() {
            CatalogConfig::Embedded {} => Arc::new(EmbeddedCatalog::open(name, environment)?),
            CatalogConfig::IcebergRest(rest) => {
                Arc::new(RestCatalog::new(name, rest, environment)?)
            }
            CatalogConfig::Hive(hive) => Arc::new(HiveCatalog::new(hive, environment)?),
            CatalogConfig::Files(files) => Arc::new(FilesCatalog::new(files, environment)?),
            CatalogConfig::Postgres(postgres) => Arc::new(PostgresCatalog::new(name, &postgres)?),
            CatalogConfig::Union { of } => {
                let members = of.iter().map(|name| Ok((name.clone(), self.open(name)?)));
                Arc::new(UnionCatalog { members: members.collect::<Result<_>>()? })
            }
        };
        self.opened.push((name, Arc::clone(&catalog)));
        Ok(catalog)
    }
}

/// The value of a key that holds a length of time, which may not be zero.
pub(crate) fn duration(key: &str, text: &Option<String>) -> Result<Option<Duration>> {
    let parse = |text: &String| {
        let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
        time.ok_or_else(|| error!(ConfigFileError, "{key} \"{text}\" must look like \"10s\""))
    };
    text.as_ref().map(parse).transpose()
}
