//! The schemas and relations of the connection's database. A statement asks for each only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakegate_catalog::prune::Filter;
use lakegate_catalog::{Catalog, Lookup, TableEntry, TableName};
use lakegate_sql::types::{Column, Oid};
use lakegate_sql::{Error, Result, SqlState};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::definition::Definition;
use super::oids::{ASSIGNED, Identity};
use super::relations;
use crate::scope::{Scope, Severity, is_reserved, with_implicit_schemas};

pub(super) const PG_CATALOG: Oid = 11;
pub(super) const PUBLIC: Oid = 2200;
const INFORMATION_SCHEMA: Oid = 13_318;

/// How many requests one scan or function has in flight.
pub(super) const CONCURRENCY: usize = 32;

/// A statement that describes more tables than this is a listing, which may be slightly stale.
pub(super) const FEW_TABLES: usize = 32;

/// How old a listing's columns and comments may be, unless `lakegate.max_staleness` is set.
const LISTING_STALENESS: Duration = Duration::from_secs(60);

/// A row of `pg_namespace`.
#[derive(Clone, Debug)]
pub(super) struct Schema {
    pub(super) oid: Oid,
    pub(super) name: Arc<str>,
}

/// A lake table or a system relation, as far as a listing knows it.
#[derive(Clone, Debug)]
pub(super) struct Class {
    pub(super) oid: Oid,
    pub(super) schema: Schema,
    pub(super) name: Arc<str>,
    pub(super) system: Option<&'static Definition>,
    pub(super) is_view: bool,
}

/// What loading a relation tells.
pub(super) struct Description {
    pub(super) columns: Arc<[Column]>,
    pub(super) comment: Option<String>,
    pub(super) estimated_rows: Option<u64>,
    /// The query of a view.
    pub(super) definition: Option<String>,
}

/// A relation, and its description if it was loaded and could be read.
pub(super) type Described = (Class, Option<Arc<Description>>);

#[derive(Default)]
struct Memo {
    schemas: OnceCell<Arc<[Schema]>>,
    listings: Cells<Arc<[Class]>>,
    descriptions: Cells<Option<Arc<Description>>>,
    sizes: Cells<Option<u64>>,
}

struct Cells<T>(Mutex<HashMap<Oid, Arc<OnceCell<T>>>>);

impl<T> Default for Cells<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cells<T> {
    fn of(&self, oid: Oid) -> Arc<OnceCell<T>> {
        Arc::clone(self.0.lock().entry(oid).or_default())
    }
}

impl Schema {
    /// The schema of this name, whether or not it exists.
    fn new(scope: &Scope, name: &str) -> Self {
        let oid = match name {
            "pg_catalog" => PG_CATALOG,
            "information_schema" => INFORMATION_SCHEMA,
            "public" => PUBLIC,
            _ => Identity::Schema(scope.database().to_owned(), name.to_owned()).oid(scope),
        };
        Self { oid, name: name.into() }
    }

    fn system() -> [Self; 2] {
        [(PG_CATALOG, "pg_catalog"), (INFORMATION_SCHEMA, "information_schema")]
            .map(|(oid, name)| Self { oid, name: name.into() })
    }

    fn is_system(&self) -> bool {
        matches!(self.oid, PG_CATALOG | INFORMATION_SCHEMA)
    }

    /// What the connection's user may do in it. `CREATE` may hold for only some names.
    pub(super) fn privileges(&self, scope: &Scope) -> Result<Vec<&'static str>> {
        let catalog = Arc::new(scope.catalog()?);
        let is_granted = !is_reserved(&self.name) && catalog.may_write_in(&self.name);
        let may_create = is_granted && catalog.registrar().is_some();
        Ok(if may_create { vec!["USAGE", "CREATE"] } else { vec!["USAGE"] })
    }
}

impl Class {
    /// `pg_class.relkind`
    pub(super) fn kind(&self) -> char {
        if self.is_view { 'v' } else { 'r' }
    }

    /// What the connection's user may do with it.
    pub(super) fn privileges(&self, scope: &Scope) -> Result<Vec<&'static str>> {
        if self.system.is_some() {
            return Ok(vec!["SELECT"]);
        }
        let (catalog, name) = (Arc::new(scope.catalog()?), self.table_name());
        let mut held = Vec::from_iter(catalog.may_name(&name).then_some("SELECT"));
        if catalog.may_write(&name) && !self.is_view && catalog.registrar().is_some() {
            held.extend(["INSERT", "UPDATE", "DELETE", "TRUNCATE", "MAINTAIN"]);
        }
        Ok(held)
    }

    pub(super) fn table_name(&self) -> TableName {
        TableName { schema: self.schema.name.to_string(), table: self.name.to_string() }
    }
}

/// Every schema. The system's hide a lake's schemas of the same names.
pub(super) async fn schemas(scope: &Scope) -> Result<Vec<Schema>> {
    Ok(shared_schemas(scope).await?.to_vec())
}

async fn shared_schemas(scope: &Scope) -> Result<Arc<[Schema]>> {
    let list = || async {
        let names = scope.catalog()?.schemas(&scope.lookup).await?;
        let lake = names.iter().map(|name| Schema::new(scope, name));
        Ok(Schema::system().into_iter().chain(lake).unique_by(|schema| schema.oid).collect())
    };
    scope.cache::<Memo>().schemas.get_or_try_init(list).await.cloned()
}

/// The first schema that passes a test. The system's are found while the catalog is down.
pub(super) async fn find_schema(
    scope: &Scope,
    test: impl Fn(&Schema) -> bool,
) -> Result<Option<Schema>> {
    match Schema::system().into_iter().find(&test) {
        Some(schema) => Ok(Some(schema)),
        None => Ok(shared_schemas(scope).await?.iter().find(|schema| test(schema)).cloned()),
    }
}

/// The schemas in which relations with these OIDs may lie.
pub(super) async fn schemas_holding(scope: &Scope, oids: &[Oid]) -> Result<Vec<Schema>> {
    let mut holders = Schema::system().to_vec();
    for oid in oids.iter().filter(|oid| ASSIGNED.contains(oid)) {
        match Identity::of(*oid, scope) {
            Some(Identity::Table(database, schema, _)) if database == scope.database() => {
                holders.push(Schema::new(scope, &schema));
            }
            Some(_) => {}
            // Another replica, or this one before a restart, may have given it out.
            None => return schemas(scope).await,
        }
    }
    Ok(holders.into_iter().unique_by(|schema| schema.oid).collect())
}

/// The relations of some schemas.
pub(super) async fn classes(scope: &Scope, schemas: &[Schema]) -> Result<Vec<Class>> {
    let requests = schemas.iter().map(|schema| listing(scope, schema)).collect_vec();
    let listings: Vec<_> = stream::iter(requests).buffered(CONCURRENCY).try_collect().await?;
    Ok(listings.concat())
}

/// A schema's relations, sorted by name.
async fn listing(scope: &Scope, schema: &Schema) -> Result<Arc<[Class]>> {
    let class = |oid, name: &str, system, is_view| Class {
        oid,
        schema: schema.clone(),
        name: name.into(),
        system,
        is_view,
    };
    let list = || async {
        if schema.is_system() {
            let own = relations::all().iter().filter(|found| found.schema == &*schema.name);
            return Ok(own.map(|it| class(it.oid, it.name, Some(it), it.is_view)).collect());
        }
        let tables = table_entries(scope, &schema.name).await?;
        let identity = |table: &TableEntry| {
            Identity::Table(
                scope.database().to_owned(),
                schema.name.to_string(),
                table.name.clone(),
            )
        };
        let oids =
            scope.server().pg_catalog.oids.of_all(&tables.iter().map(identity).collect_vec());
        Ok(oids
            .into_iter()
            .zip(&tables)
            .map(|(oid, it)| class(oid, &it.name, None, it.is_view))
            .collect())
    };
    scope.cache::<Memo>().listings.of(schema.oid).get_or_try_init(list).await.cloned()
}

async fn table_entries(scope: &Scope, schema: &str) -> Result<Vec<TableEntry>> {
    match scope.catalog()?.tables(schema, &scope.lookup).await {
        Ok(tables) => {
            Ok(tables.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).dedup().collect())
        }
        Err(denial) if denial.state == SqlState::InsufficientPrivilege => {
            warn(scope, denial.context(format!("could not list schema \"{schema}\"")));
            Ok(Vec::new())
        }
        Err(failure) => Err(failure),
    }
}

/// The relation of this name.
pub(super) async fn class_in(scope: &Scope, schema: &str, name: &str) -> Result<Option<Class>> {
    match find_schema(scope, |found| &*found.name == schema).await? {
        Some(schema) => Ok(search(&listing(scope, &schema).await?, name)),
        None => Ok(None),
    }
}

/// The relation that an unqualified name means.
pub(super) async fn visible_class(scope: &Scope, name: &str) -> Result<Option<Class>> {
    for schema in with_implicit_schemas(scope.search_path()) {
        if let Some(class) = class_in(scope, &schema, name).await? {
            return Ok(Some(class));
        }
    }
    Ok(None)
}

/// Whether a relation's name alone finds it.
pub(super) async fn is_visible(scope: &Scope, class: &Class) -> Result<bool> {
    Ok(visible_class(scope, &class.name).await?.is_some_and(|found| found.oid == class.oid))
}

/// The relation with this OID.
pub(super) async fn class(scope: &Scope, oid: Oid) -> Result<Option<Class>> {
    if let Some(definition) = relations::all().iter().find(|definition| definition.oid == oid) {
        return class_in(scope, definition.schema, definition.name).await;
    }
    if ASSIGNED.contains(&oid) && Identity::of(oid, scope).is_none() {
        classes(scope, &schemas(scope).await?).await?;
    }
    match Identity::of(oid, scope) {
        Some(Identity::Table(database, schema, name)) if database == scope.database() => {
            Ok(search(&listing(scope, &Schema::new(scope, &schema)).await?, &name))
        }
        _ => Ok(None),
    }
}

fn search(listing: &[Class], name: &str) -> Option<Class> {
    let index = listing.binary_search_by_key(&name, |class| &class.name).ok()?;
    Some(listing[index].clone())
}

/// Loads relations, several at a time.
pub(super) async fn describe_all(scope: &Scope, classes: Vec<Class>) -> Vec<Described> {
    let many = classes.iter().filter(|class| class.system.is_none()).count() > FEW_TABLES;
    let described = classes.into_iter().map(|class| async move {
        let description = load(scope, &class, many).await;
        (class, description)
    });
    stream::iter(described.collect_vec()).buffered(CONCURRENCY).collect().await
}

/// Loads a relation. One that cannot be read draws a warning, so that it spoils no listing.
pub(super) async fn describe(scope: &Scope, class: &Class) -> Option<Arc<Description>> {
    let many = scope.cache::<Memo>().descriptions.0.lock().len() > FEW_TABLES;
    load(scope, class, many).await
}

async fn load(scope: &Scope, class: &Class, among_many: bool) -> Option<Arc<Description>> {
    if let Some(definition) = class.system {
        let columns = Arc::clone(&definition.columns);
        return Some(Arc::new(Description {
            columns,
            comment: None,
            estimated_rows: None,
            definition: None,
        }));
    }
    let load = || async {
        let staleness = scope.lookup.max_staleness.or(among_many.then_some(LISTING_STALENESS));
        let lookup = Lookup { max_staleness: staleness, ..scope.lookup.clone() };
        let loaded = scope.catalog().ok()?.table(&class.table_name(), None, &lookup).await;
        let table = or_warn(scope, class, loaded)?;
        Some(Arc::new(Description {
            columns: Arc::clone(table.columns()),
            comment: table.comment().map(str::to_owned),
            estimated_rows: table.estimated_rows(),
            definition: table.view().map(|view| format!("{};", view.sql)),
        }))
    };
    scope.cache::<Memo>().descriptions.of(class.oid).get_or_init(load).await.clone()
}

/// The bytes in a relation's data files, if it can be read.
pub(super) async fn size(scope: &Scope, class: &Class) -> Option<u64> {
    if class.system.is_some() || class.is_view {
        return Some(0);
    }
    let add_up = async {
        let table = scope.catalog()?.table(&class.table_name(), None, &scope.lookup).await?;
        let Some(table) = table else { return Ok(None) };
        if let Some(remote) = table.remote() {
            return Ok(Some(remote.bytes));
        }
        let selection = table.select(&Filter::default(), &scope.lookup).await?;
        Ok(Some(selection.files.iter().map(|file| file.object.size).sum()))
    };
    let measure = || async { or_warn(scope, class, add_up.await) };
    *scope.cache::<Memo>().sizes.of(class.oid).get_or_init(measure).await
}

fn or_warn<T>(scope: &Scope, class: &Class, outcome: Result<Option<T>>) -> Option<T> {
    outcome.unwrap_or_else(|failure| {
        warn(scope, failure.context(format!("could not read table \"{}\"", class.table_name())));
        None
    })
}

fn warn(scope: &Scope, cause: Error) {
    scope.notice(Severity::Warning, Error::new(SqlState::Warning, cause.message.clone()));
}
