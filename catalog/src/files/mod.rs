//! A catalog with no server: folders are schemas and tables.

mod config;
mod describe;
mod infer;
mod kind;
mod layout;
mod merge;
mod source;
mod storage;
mod table;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use config::FilesConfig;
use itertools::Itertools;
use lakegate_cache::{Cache, Keep, Stores, Weigh};
use lakegate_sql::{AsOf, Result, error};

use self::describe::{Describer, Description};
use self::layout::Layout;
use self::source::Source;
use self::table::FilesTable;
use crate::connector::{DEFAULT_STALENESS, no_time_travel};
use crate::wording::counted;
use crate::{Catalog, Environment, Lookup, Table, TableEntry, TableName, store_error};

#[derive(Debug)]
pub(crate) struct FilesCatalog {
    config: FilesConfig,
    stores: Stores,
    default_staleness: Duration,
    data_dir: PathBuf,
    /// By the identity of a file, so that a new file costs one read and the others none.
    descriptions: Cache<String, Arc<Description>>,
    /// By the identities of all of a table's files.
    tables: Cache<String, Arc<FilesTable>>,
}

impl FilesCatalog {
    pub(crate) fn new(mut config: FilesConfig, environment: Environment) -> Result<Self> {
        if let Some(path) = config.path.strip_prefix("file://") {
            config.path = path.to_owned();
        }
        let is_local = !config.path.contains("://");
        if is_local {
            config.path = local_folder(&config.path)?;
        }
        config.validate()?;
        let environment = environment.with_s3(config.s3.take());
        Ok(Self {
            config,
            stores: environment.stores.clone(),
            data_dir: environment.data_dir.canonicalize().unwrap_or(environment.data_dir.clone()),
            // Listing a local folder costs no request.
            default_staleness: if is_local { Duration::ZERO } else { DEFAULT_STALENESS },
            descriptions: cache(&environment),
            tables: cache(&environment),
        })
    }

    fn layout(&self, lookup: &Lookup) -> Layout<'_> {
        Layout {
            config: &self.config,
            data_dir: &self.data_dir,
            stores: self.stores.metered(Arc::clone(&lookup.meter)),
            freshness: lookup.freshness(self.default_staleness),
        }
    }
}

fn cache<V: Weigh + Clone + Send + Sync + 'static>(environment: &Environment) -> Cache<String, V> {
    let (bytes, weigh) =
        (environment.catalog_bytes / 2, |key: &String, value: &V| key.weight() + value.weight());
    Cache::new(&environment.caches, "file schemas", bytes, Keep::Recent, weigh)
}

fn local_folder(path: &str) -> Result<String> {
    let failure = |cause| error!(UndefinedFile, "could not open folder \"{path}\": {cause}");
    std::fs::read_dir(path).map_err(failure)?;
    Ok(std::fs::canonicalize(path).map_err(failure)?.to_string_lossy().into_owned())
}

#[async_trait]
impl Catalog for FilesCatalog {
    fn root(&self) -> Option<&str> {
        Some(&self.config.path)
    }

    async fn schemas(&self, lookup: &Lookup) -> Result<Vec<String>> {
        self.layout(lookup).schemas().await
    }

    async fn tables(&self, schema: &str, lookup: &Lookup) -> Result<Vec<TableEntry>> {
        let sources = self.layout(lookup).tables(schema, None).await?;
        let names = sources.iter().map(|source| source.table_name().to_owned());
        Ok(names.sorted().dedup().map(|name| TableEntry { name, is_view: false }).collect())
    }

    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>> {
        let layout = self.layout(lookup);
        let sources = layout.tables(&name.schema, Some(&name.table)).await?;
        let source = match sources.as_slice() {
            [] => return Ok(None),
            [source] => source,
            [first, second, ..] => {
                let (first, second) = (first.location(), second.location());
                let error = error!(DuplicateTable, "\"{first}\" and \"{second}\" are both {name}");
                return Err(
                    error.with_hint("Rename one, or name it with its extension, in quotes.")
                );
            }
        };
        no_time_travel(name, as_of)?;
        let mut version = DefaultHasher::new();
        let objects = match source {
            Source::File(object) if object.size == 0 => {
                return Err(error!(DataCorrupted, "\"{}\" is empty", object.location));
            }
            Source::File(object) => Arc::from([object.clone()]),
            Source::Folder(folder, extent) => {
                extent.hash(&mut version);
                layout.stores.list(folder, layout.freshness).await.map_err(store_error)?
            }
        };
        objects.hash(&mut version);
        let key = format!("{name} {:x}", version.finish());
        let options = self.config.options(&name.schema, source.table_name());
        let describer = Describer {
            stores: &layout.stores,
            cache: &self.descriptions,
            options: &options.cloned().unwrap_or_default(),
            table: name,
        };
        let load = FilesTable::load(source, &objects, &describer, &self.stores);
        let table = self.tables.get_or_load(&key, load).await?;
        if table.has_archived_files {
            self.tables.remove(&key).await;
        }
        Ok(Some(table))
    }

    async fn check(&self) -> Result<String> {
        let layout = self.layout(&Lookup::default());
        let mut tables = 0;
        for schema in layout.schemas().await? {
            tables += layout.tables(&schema, None).await?.len();
        }
        Ok(format!("{} in {}", counted(tables, "table"), self.config.path))
    }
}
