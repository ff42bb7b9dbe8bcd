//! Lists a REST catalog's namespaces, tables and views, page by page.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakegate_cache::Meter;
use lakegate_sql::{Result, error};
use reqwest::StatusCode;
use serde::Deserialize;

use super::client::{Answer, Route};
use super::{RestCatalog, is_addressable, may_mean_bad_name};
use crate::iceberg::metadata::or_default;
use crate::{Catalog, Lookup, TableName};

/// How many namespaces are listed at once.
const CONCURRENT_LISTINGS: usize = 16;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    #[serde(default, deserialize_with = "or_default")]
    namespaces: Vec<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    identifiers: Vec<Identifier>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl RestCatalog {
    /// All the pages of a listing as one, or the answer that ended it.
    async fn list(&self, route: Route<'_>, meter: &Meter) -> Result<Result<Page, Answer>> {
        let (mut all, mut token, mut seen) = (Page::default(), String::new(), HashSet::new());
        while seen.insert(token.clone()) {
            let answer = self.client.get(route, Some(&token), None, meter).await?;
            if !answer.status.is_success() && token.is_empty() {
                return Ok(Err(answer));
            }
            let page: Page = self.client.decode(&answer)?;
            all.namespaces.extend(page.namespaces);
            all.identifiers.extend(page.identifiers);
            match page.next_page_token.filter(|next| !next.is_empty()) {
                Some(next) => token = next,
                None => return Ok(Ok(all)),
            }
        }
        Err(error!(IoError, "catalog \"{}\" repeats a page token", self.client.name))
    }

    async fn children(&self, parent: &[String], meter: &Meter) -> Result<Vec<Vec<String>>> {
        let page = match self.list(Route::Namespaces(parent), meter).await? {
            Ok(page) => page,
            // Catalogs without nesting refuse the question, each in its own way.
            Err(answer)
                if !parent.is_empty()
                    && matches!(answer.status.as_u16(), 400 | 403..=406 | 501) =>
            {
                Page::default()
            }
            Err(answer) => self.client.decode(&answer)?,
        };
        // Others ignore the parent, and list the top level again.
        let is_child =
            |levels: &Vec<String>| levels.len() > parent.len() && levels.starts_with(parent);
        Ok(page.namespaces.into_iter().filter(is_child).collect())
    }

    /// The levels of a schema's namespace, unless no namespace can have that name.
    pub(super) async fn namespace(
        &self,
        schema: &str,
        lookup: &Lookup,
    ) -> Result<Option<Vec<String>>> {
        if !is_addressable(schema) {
            return Ok(None);
        }
        if schema.contains('.') && !self.namespaces.read().contains_key(schema) {
            // One who may not list namespaces may still read their tables.
            let _ = self.schemas(lookup).await;
        }
        let listed = self.namespaces.read().get(schema).cloned();
        Ok(listed.or_else(|| Some(schema.split('.').map(str::to_owned).collect())))
    }

    pub(super) async fn list_schemas(&self, lookup: &Lookup) -> Result<Arc<[String]>> {
        let (mut found, mut parents) = (BTreeMap::new(), vec![Vec::new()]);
        while !parents.is_empty() {
            let listings =
                stream::iter(0..parents.len()).map(|n| self.children(&parents[n], &lookup.meter));
            let children: Vec<_> = listings.buffered(CONCURRENT_LISTINGS).try_concat().await?;
            parents = children;
            parents.retain(|levels| found.insert(levels.join("."), levels.clone()).is_none());
        }
        let names = found.keys().cloned().collect();
        *self.namespaces.write() = found;
        Ok(names)
    }

    pub(super) async fn list_tables(&self, schema: &str, lookup: &Lookup) -> Result<Arc<[String]>> {
        let Some(namespace) = self.namespace(schema, lookup).await? else {
            return Ok(Arc::default());
        };
        let page = match self.list(Route::Tables(&namespace), &lookup.meter).await? {
            Ok(page) => page,
            Err(answer)
                if answer.status == StatusCode::NOT_FOUND
                    || (may_mean_bad_name(answer.status)
                        && !self.schemas(lookup).await?.iter().any(|name| name == schema)) =>
            {
                Page::default()
            }
            Err(answer) => self.client.decode(&answer)?,
        };
        Ok(page.identifiers.into_iter().map(|table| table.name).sorted_unstable().dedup().collect())
    }

    pub(super) async fn list_views(&self, schema: &str, lookup: &Lookup) -> Result<Arc<[String]>> {
        let Some(namespace) = self.namespace(schema, lookup).await? else {
            return Ok(Arc::default());
        };
        let route = Route::Views(&namespace);
        if !self.client.server(&lookup.meter).await?.offers(route) {
            return Ok(Arc::default());
        }
        // The tables are still worth listing if the views are refused.
        let page = self.list(route, &lookup.meter).await?.unwrap_or_default();
        Ok(page.identifiers.into_iter().map(|view| view.name).collect())
    }

    pub(super) async fn lacks(&self, name: &TableName, lookup: &Lookup) -> bool {
        let tables = self.tables(&name.schema, lookup).await;
        tables.is_ok_and(|tables| tables.iter().all(|table| table.name != name.table))
    }
}
