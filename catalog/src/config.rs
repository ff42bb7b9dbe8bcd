//! The kinds of catalog, and how each is opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lakegate_cache::{Confinement, Keyring, S3Config, Stores};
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

    /// The settings of its own store, if it has any.
    fn s3(&self) -> Result<Option<&S3Config>> {
        let s3 = match self {
            Self::IcebergRest(rest) => rest.s3.as_ref(),
            Self::Hive(hive) => hive.s3.as_ref(),
            Self::Files(files) => files.s3(),
            Self::Embedded {} | Self::Postgres(_) | Self::Union { .. } => None,
        };
        let checked = s3.map(|s3| s3.validate().map(|()| s3));
        checked.transpose().map_err(|cause| error!(ConfigFileError, "{cause}"))
    }

    /// The local files that it may lead to on a server with users.
    fn confinement(&self, local_roots: &[PathBuf], data_dir: &Path) -> Confinement {
        let (roots, private) = (local_roots.to_vec(), vec![data_dir.to_owned()]);
        match self {
            // Its tables lie where the server let them, but may borrow files within the roots.
            Self::Embedded {} => Confinement { roots, ..Confinement::default() },
            Self::Files(files) if files.lies_within(data_dir) => Confinement::default(),
            Self::Files(_) => Confinement { private, ..Confinement::default() },
            _ => Confinement { roots, private, is_exclusive: true },
        }
    }
}

/// The keys that a configuration gives each of its catalogs. Opens none of them.
pub fn keyring(configs: &[(String, CatalogConfig)], stores: &Stores) -> Result<Keyring> {
    let of_catalog = |(name, config): &(String, CatalogConfig)| {
        let s3 = config.s3().map_err(|error| error.context(format!("catalog \"{name}\"")))?;
        Ok((name.clone(), stores.with_s3(s3.cloned().unwrap_or_default())))
    };
    // A file with no catalogs has an embedded one, which must not pass for a gateway's of its name.
    let configs = configs.iter().filter(|(_, it)| !matches!(it, CatalogConfig::Embedded {}));
    let catalogs = configs.map(of_catalog).collect::<Result<_>>()?;
    Ok(Keyring { shared: stores.clone(), catalogs })
}

/// Opens catalogs, in order. Makes no network request, so that one that is down stops no other.
/// With `local_roots`, those that others can change reach no local file elsewhere.
pub fn open(
    configs: &[(String, CatalogConfig)],
    environment: &Environment,
    local_roots: Option<&[PathBuf]>,
) -> Result<Vec<(String, Arc<dyn Catalog>)>> {
    let catalog_bytes = environment.catalog_bytes / configs.len().max(1) as u64;
    let environment = &Environment { catalog_bytes, ..environment.clone() };
    let mut opener =
        Opener { configs, environment, local_roots, opened: Vec::new(), begun: Vec::new() };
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
    local_roots: Option<&'a [PathBuf]>,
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

        config.s3()?;
        let mut environment = self.environment.clone();
        let confinement = self.local_roots.map(|it| config.confinement(it, &environment.data_dir));
        environment.stores =
            environment.stores.of_catalog(name).confined(confinement.unwrap_or_default());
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
