//! The part of a configuration that SIGHUP replaces. A statement sees one of them throughout.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use lakegate_catalog::{Catalog, CatalogConfig, Environment};
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::{Result, error};

use crate::access::{Guarded, Roots, User, Users};
use crate::config::{Config, Tls};
use crate::server::now;

/// The catalogs, and who may reach them how.
pub(crate) struct Realm {
    /// In the order of the configuration.
    catalogs: Vec<(String, Arc<dyn Catalog>)>,
    /// The first REST catalog, else the first embedded one: where other tables are best migrated.
    pub(crate) iceberg_catalog: Option<String>,
    pub(crate) users: Users,
    pub(crate) tls: Option<Tls>,
    /// In microseconds since 1970.
    pub(crate) loaded_at: i64,
    roots: Roots,
}

impl Realm {
    /// Makes no network request.
    pub(crate) fn open(config: &Config, environment: &Environment) -> Result<Self> {
        let ranked = config.catalogs.iter().filter_map(|(name, catalog)| match catalog {
            CatalogConfig::IcebergRest(_) => Some((0, name)),
            CatalogConfig::Embedded {} => Some((1, name)),
            _ => None,
        });
        let local_roots: Vec<_> =
            config.local_roots.iter().map(|it| local_root(it)).try_collect()?;
        // Without users, whoever connects is on this machine and may read all that is served.
        let local_roots = (!config.users.is_open()).then_some(local_roots.as_slice());
        Ok(Self {
            catalogs: lakegate_catalog::open(&config.catalogs, environment, local_roots)?,
            iceberg_catalog: ranked.min_by_key(|(rank, _)| *rank).map(|(_, name)| name.clone()),
            users: config.users.clone(),
            tls: config.tls.as_ref().map(|files| files.load()).transpose()?,
            loaded_at: now(),
            roots: config.table_roots.clone(),
        })
    }

    pub(crate) fn catalog(&self, name: &str, user: &Arc<User>) -> Result<Guarded> {
        let found = self.catalogs.iter().find(|(known, _)| known == name);
        found.map(|(name, catalog)| Guarded::new(name, catalog, user)).ok_or_else(|| {
            let error = error!(InvalidCatalogName, "database \"{name}\" does not exist");
            match self.visible(user).join(", ") {
                names if names.is_empty() => error,
                names => error.with_hint(format!("The databases are: {names}.")),
            }
        })
    }

    /// The catalogs in which something is granted.
    pub(crate) fn visible(&self, user: &Arc<User>) -> impl Iterator<Item = &str> {
        let visible =
            self.catalogs.iter().filter(|(name, it)| Guarded::new(name, it, user).is_visible());
        visible.map(|(name, _)| name.as_str())
    }

    /// The catalog that a client gets when it asks for `database`. Tools assume that `postgres`
    /// exists, so that name stands for the first.
    pub(crate) fn database<'a>(&'a self, database: &'a str, user: &Arc<User>) -> Result<&'a str> {
        let first =
            || self.visible(user).chain(self.catalogs.iter().map(|(name, _)| name.as_str())).next();
        match self.catalog(database, user) {
            Ok(_) => Ok(database),
            Err(error) => first().filter(|_| database == "postgres").ok_or(error),
        }
    }

    /// Refuses an option that places files where users may not. A server that has neither users
    /// nor roots serves only its own machine, and lets them go anywhere.
    pub(crate) fn check_place(&self, option: &CommandOption) -> Result<()> {
        if self.users.is_open() && self.roots.is_empty() {
            Ok(())
        } else {
            self.roots.check(option)
        }
    }

    /// All catalogs, with no regard to grants.
    pub(crate) fn catalogs(&self) -> &[(String, Arc<dyn Catalog>)] {
        &self.catalogs
    }
}

/// An entry of `local_roots` as an absolute path.
fn local_root(root: &Path) -> Result<PathBuf> {
    let text = root.to_string_lossy();
    let path = text.strip_prefix("file://").unwrap_or(&text);
    let absolute = std::path::absolute(path).ok().filter(|_| !path.contains(":/"));
    absolute.ok_or_else(|| error!(ConfigFileError, "\"{text}\" in local_roots is not a local path"))
}
