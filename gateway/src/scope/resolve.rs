//! Finds the relation that a name means: a system relation, or a version of a lake table.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakegate_catalog::{Catalog, Lookup, Table, TableName};
use lakegate_sql::types::{ObjectKind, Oid};
use lakegate_sql::{AsOf, Error, Relation, RelationRows, Resolver, Result, SqlState, bail};

use super::Scope;
use crate::access::Guarded;
use crate::pg_catalog;

/// How many schemas of the search path are asked for a table at one time.
const SCHEMAS_AT_ONCE: usize = 4;

impl Scope {
    /// The schemas that `search_path` names, whether or not they exist.
    pub(crate) fn search_path(&self) -> Vec<String> {
        let mut path = self.shared.settings.lock().search_path();
        for schema in path.iter_mut().filter(|schema| *schema == "$user") {
            self.user().clone_into(schema);
        }
        path
    }

    /// The schemas of `search_path` that exist, each once.
    pub(crate) async fn existing_search_path(&self) -> Result<Vec<String>> {
        let existing = self.catalog()?.schemas(&self.lookup).await?;
        let path = self.search_path().into_iter().unique();
        Ok(path.filter(|schema| is_system_schema(schema) || existing.contains(schema)).collect())
    }

    /// The first relation of this name on the search path. Its schemas are asked side by side.
    async fn search(&self, table: &str, as_of: Option<&AsOf>) -> Result<Option<Relation>> {
        let mut path = with_implicit_schemas(self.search_path());
        // As in PostgreSQL, the search passes over the schemas that are closed to the user.
        let (catalog, name) = (self.catalog()?, |schema: &String| table_name(schema, table));
        let is_closed = |schema: &String| {
            !is_system_schema(schema) && schema != "system" && !catalog.may_name(&name(schema))
        };
        let closed = path.extract_if(.., |schema| is_closed(schema)).last();
        let denial = closed.filter(|_| path.iter().all(|schema| is_system_schema(schema)));
        let ask = |schema: String| async move {
            match self.relation_in([self.database(), &schema, table], as_of).await {
                // `$user` is on the path unasked, and some catalogs deny what does not exist.
                Err(error)
                    if error.state == SqlState::InsufficientPrivilege && schema == self.user() =>
                {
                    Ok(None)
                }
                answer => answer,
            }
        };
        let mut answers = stream::iter(path).map(ask).buffered(SCHEMAS_AT_ONCE);
        while let Some(answer) = answers.try_next().await? {
            if answer.is_some() {
                return Ok(answer);
            }
        }
        denial.map_or(Ok(None), |schema| Err(Guarded::denial(&name(&schema))))
    }

    async fn relation_in(
        &self,
        [catalog, schema, table]: [&str; 3],
        as_of: Option<&AsOf>,
    ) -> Result<Option<Relation>> {
        if is_system_schema(schema) {
            let relation = pg_catalog::relation(self, schema, table);
            if relation.is_some() && as_of.is_some() {
                bail!(WrongObjectType, "system relation \"{table}\" has no past versions");
            }
            if relation.is_some() && catalog != self.database() {
                let feature = format!("reading the {schema} of another database");
                return Err(Error::unsupported(feature).with_hint("Connect to that database."));
            }
            return Ok(relation);
        }
        let source = self.catalog_named(catalog)?;
        if let Some(relation) =
            pg_catalog::relation(self, schema, table).filter(|_| as_of.is_none())
        {
            return Ok(Some(relation));
        }
        let name = table_name(schema, table);
        if !source.may_name(&name) {
            return Err(Guarded::denial(&name));
        }
        let pin = self.pins.of(catalog, &name, as_of, self.afresh);
        let not_before = self.server().flushes.of(&name).max(self.afresh.map(|it| it.since));
        let lookup = Lookup { meter: Arc::clone(&pin.meter), not_before, ..self.lookup.clone() };
        let find = async {
            match source.table(&name, as_of, &lookup).await {
                // Finding a table may read files, which can go between their listing and then.
                Err(error) if error.state == SqlState::UndefinedFile => {
                    self.server().flushes.table(&name);
                    let not_before = self.server().flushes.of(&name);
                    let afresh = Lookup { not_before, ..lookup.clone() };
                    source.table(&name, as_of, &afresh).await
                }
                found => found,
            }
        };
        let version = pin.version.get_or_try_init(|| find).await?;
        // A version that the transaction holds must not outlast its grant.
        let realm = Arc::downgrade(&self.realm);
        if version.is_some() && !pin.realm.get_or_init(|| realm.clone()).ptr_eq(&realm) {
            source.confirm(&name, &lookup).await?;
        }
        let version = match as_of {
            None => self.shared.writes.view(catalog, &name, version.clone()).await?,
            Some(_) => version.clone(),
        };
        let Some(version) = version else { return Ok(None) };
        let (oid, columns) =
            (pg_catalog::table_oid(self, catalog, &name), Arc::clone(version.columns()));
        let scan = |version: Arc<dyn Table>| {
            self.server().engine.scan(format!("{catalog}.{name}"), version, lookup.clone())
        };
        let rows = match (version.view(), version.remote()) {
            (Some(view), _) => RelationRows::View(view.parse(catalog)?.into()),
            (_, Some(remote)) => {
                // Unless the transaction has a snapshot of the source, each statement has its own.
                let snapshots = lookup.snapshots.upgrade().unwrap_or_else(|| self.cache());
                let table = remote.within(&snapshots);
                RelationRows::Parent {
                    only: scan(Arc::new(table.only())),
                    all: scan(Arc::new(table)),
                }
            }
            _ => RelationRows::Table(scan(Arc::clone(&version))),
        };
        Ok(Some(Relation { oid, path: [catalog, schema, table].map(str::to_owned), columns, rows }))
    }
}

#[async_trait]
impl Resolver for Scope {
    async fn relation(&self, name: &[String], as_of: Option<&AsOf>) -> Result<Option<Relation>> {
        match name {
            [table] => self.search(table, as_of).await,
            [schema, table] => self.relation_in([self.database(), schema, table], as_of).await,
            [catalog, schema, table] => self.relation_in([catalog, schema, table], as_of).await,
            _ => bail!(
                SyntaxError,
                "improper qualified name (too many dotted names): {}",
                name.join(".")
            ),
        }
    }

    fn object_oid(&self, kind: ObjectKind, name: &str) -> Result<Oid> {
        pg_catalog::object_oid(self, kind, name)
    }

    fn object_name(&self, kind: ObjectKind, oid: Oid) -> Result<Option<String>> {
        pg_catalog::object_name(self, kind, oid)
    }
}

/// A search path with `pg_catalog`, which comes first unless the path places it.
pub(crate) fn with_implicit_schemas(mut path: Vec<String>) -> Vec<String> {
    if !path.iter().any(|schema| schema == "pg_catalog") {
        path.insert(0, "pg_catalog".to_owned());
    }
    path
}

/// Whether the server's own schemas have the name, or may come to.
pub(crate) fn is_reserved(schema: &str) -> bool {
    schema.starts_with("pg_") || schema == "information_schema"
}

fn is_system_schema(schema: &str) -> bool {
    matches!(schema, "pg_catalog" | "information_schema")
}

fn table_name(schema: &str, table: &str) -> TableName {
    TableName { schema: schema.to_owned(), table: table.to_owned() }
}
