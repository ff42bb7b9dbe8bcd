//! Tells schemas from tables by what their folders hold.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use lakegate_cache::{Children, Freshness, Object, Stores};
use lakegate_sql::Result;

use super::source::{Extent, Source, is_numbered, is_plain, is_skipped};
use super::{FilesConfig, kind};
use crate::connector::CONCURRENT_REQUESTS;
use crate::partition::{is_hidden, parse_segment};
use crate::store_error;

const PUBLIC: &str = "public";

/// What a folder directly under the root is. Where tables are granted, it is never both.
#[derive(Default)]
struct Role {
    is_schema: bool,
    table: Option<Extent>,
}

impl Role {
    const SCHEMA: Self = Self { is_schema: true, table: None };

    fn table(extent: Extent) -> Self {
        Self { is_schema: false, table: Some(extent) }
    }
}

/// The catalog's folders, as one lookup sees them.
pub(super) struct Layout<'a> {
    pub(super) config: &'a FilesConfig,
    /// Our own folder, which may lie among the user's.
    pub(super) data_dir: &'a Path,
    pub(super) stores: Stores,
    pub(super) freshness: Freshness,
}

impl Layout<'_> {
    pub(super) async fn schemas(&self) -> Result<Vec<String>> {
        let root = self.children(&self.config.path).await?;
        let roles = self.roles(plain_folders(&root).cloned().collect()).await?;
        let schemas = roles.into_iter().filter(|(_, role)| role.is_schema).map(|(name, _)| name);
        Ok(schemas.chain([PUBLIC.to_owned()]).sorted().dedup().collect())
    }

    /// The tables of a schema, or only those that answer to `wanted`.
    pub(super) async fn tables(&self, schema: &str, wanted: Option<&str>) -> Result<Vec<Source>> {
        let is_wanted = |source: &Source| wanted.is_none_or(|name| source.answers_to(name));
        let root = self.children(&self.config.path).await?;
        let mut sources = Vec::new();
        // A name from a query is only ever compared with listed names, never made into a path.
        if plain_folders(&root).any(|name| name == schema) {
            let folder = self.folder(schema);
            let children = self.children(&folder).await?;
            if self.role(schema, &children).await?.is_schema {
                let table = |name| Source::Folder(format!("{folder}/{name}"), Extent::Whole);
                sources.extend(plain_folders(&children).map(table).chain(single_files(&children)));
            }
        }
        if schema == PUBLIC {
            if has_partitions(&root) {
                let folder = self.config.path.trim_end_matches('/').to_owned();
                sources.push(Source::Folder(folder, Extent::Root));
            }
            sources.extend(single_files(&root));
            let source = |name: &str, extent| Source::Folder(self.folder(name), extent);
            let names = plain_folders(&root).filter(|name| is_wanted(&source(name, Extent::Whole)));
            let names = names.cloned().collect();
            for (name, role) in self.roles(names).await? {
                sources.extend(role.table.map(|extent| source(&name, extent)));
            }
        }
        sources.retain(is_wanted);
        Ok(sources)
    }

    async fn roles(&self, names: Vec<String>) -> Result<Vec<(String, Role)>> {
        let with_role = |name: String| async move {
            let children = self.children(&self.folder(&name)).await?;
            let role = self.role(&name, &children).await?;
            Ok((name, role))
        };
        futures::stream::iter(names)
            .map(with_role)
            .buffered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    /// Where tables are granted, nothing put beside those of a schema makes it a readable table.
    async fn role(&self, name: &str, children: &Children) -> Result<Role> {
        let folder = self.folder(name);
        if Path::new(&folder) == self.data_dir {
            return Ok(Role::default());
        }
        if name == PUBLIC {
            return Ok(Role::SCHEMA);
        }
        if self.config.options(PUBLIC, name).is_some() || kind::split(name).is_some() {
            return Ok(Role::table(Extent::Whole));
        }
        // Reading it is refused, and its parts must not pass for tables.
        if self.has_table_format(&folder, children).await? {
            return Ok(Role::table(Extent::Parts));
        }
        let inner = plain_folders(children).collect_vec();
        let has_parts = has_partitions(children)
            || children.objects.iter().any(|file| kind::may_be_data(file.name()));
        let has_named = !inner.iter().all(|name| is_numbered(name));
        let may_be_table = has_parts || (!has_named && !inner.is_empty());
        let is_declared = self.config.names_schema(name);
        if self.config.is_open {
            let table = may_be_table.then_some(Extent::Whole);
            return Ok(Role { is_schema: is_declared || has_named, table });
        }
        let inner = inner.iter().map(|name| format!("{folder}/{name}")).collect_vec();
        if is_declared || (has_named && (!may_be_table || self.has_data(inner).await?)) {
            return Ok(Role::SCHEMA);
        }
        Ok(Role { is_schema: false, table: may_be_table.then_some(Extent::Parts) })
    }

    /// Whether a folder is a table of Iceberg, Delta Lake or Hudi.
    async fn has_table_format(&self, folder: &str, children: &Children) -> Result<bool> {
        for name in kind::METADATA_FOLDERS {
            if children.folders.iter().any(|it| it == name) {
                let files = &self.children(&format!("{folder}/{name}")).await?.objects;
                if files.iter().any(|file| kind::table_format(name, file.name()).is_some()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether a data file lies anywhere in these folders. It lists no more once it has found one.
    async fn has_data(&self, mut folders: Vec<String>) -> Result<bool> {
        while let Some(folder) = folders.pop() {
            let children = self.children(&folder).await?;
            if children.objects.iter().any(|file| file.size > 0 && kind::may_be_data(file.name())) {
                return Ok(true);
            }
            let inner = children.folders.iter().filter(|name| !is_skipped(name));
            folders.extend(inner.map(|name| format!("{folder}/{name}")));
        }
        Ok(false)
    }

    fn folder(&self, name: &str) -> String {
        format!("{}/{name}", self.config.path.trim_end_matches('/'))
    }

    async fn children(&self, folder: &str) -> Result<Arc<Children>> {
        self.stores.children(folder, self.freshness).await.map_err(store_error)
    }
}

fn plain_folders(children: &Children) -> impl Iterator<Item = &String> {
    children.folders.iter().filter(|name| is_plain(name))
}

fn has_partitions(children: &Children) -> bool {
    children.folders.iter().any(|name| parse_segment(name).is_some())
}

fn single_files(children: &Children) -> impl Iterator<Item = Source> {
    // Notes are kept in `.txt` too, and may be named after the file that they describe.
    let stems: HashSet<_> = (children.objects.iter())
        .filter(|file| kind::named(file.name()).is_some())
        .filter_map(|file| Some(kind::split(file.name())?.0))
        .chain(children.folders.iter().map(String::as_str))
        .collect();
    let is_table = move |file: &&Object| match (kind::split(file.name()), kind::named(file.name()))
    {
        (None, _) => false,
        (Some((stem, _)), None) => kind::may_be_data(file.name()) && !stems.contains(stem),
        _ => !is_hidden(file.name()) && !kind::is_litter(file.name()),
    };
    children.objects.iter().filter(is_table).cloned().map(Source::File)
}
