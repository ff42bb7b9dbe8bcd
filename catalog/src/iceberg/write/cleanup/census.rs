//! Asks every catalog which of its tables have files in some folders.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use lakegate_sql::{Error, Result, SqlState, error};

use super::paths::{folders_around, name, overlap};
use super::reach::Reached;
use super::territory::{Folder, Territory};
use crate::connector::CONCURRENT_REQUESTS;
use crate::iceberg::write::{Registrar, Stored};
use crate::prune::Filter;
use crate::{Catalog, Lookup, TableName};

/// Catalogs by name, as nobody's grants narrow them.
pub(super) type Catalogs = [(String, Arc<dyn Catalog>)];

/// A table that a catalog has.
pub(super) struct Neighbour {
    pub(super) registrar: Arc<dyn Registrar>,
    pub(super) name: TableName,
    pub(super) table: Stored,
    pub(super) territory: Territory,
}

/// The tables with a folder in or around some others.
#[derive(Default)]
pub(super) struct Neighbours {
    pub(super) iceberg: Vec<Neighbour>,
    /// The locations of a metastore's other tables.
    pub(super) plain: Vec<Folder>,
}

/// Those of the folders with these keys.
pub(super) async fn neighbours(catalogs: &Catalogs, keys: &[&str]) -> Result<Neighbours> {
    let mut found = Neighbours::default();
    for (label, catalog) in catalogs {
        if let Some(registrar) = Arc::clone(catalog).registrar() {
            let asked = add_neighbours(&registrar, keys, &mut found).await;
            asked.map_err(|cause| unanswered(label, &cause))?;
        }
    }
    Ok(found)
}

/// Whether a folder lies in that of a table of files. Such a table shows its folder only by its
/// files, so only those are opened that are named like a folder on the way.
pub(super) async fn lies_in_table_of_files(catalogs: &Catalogs, folder: &Folder) -> Result<bool> {
    for (label, catalog) in catalogs {
        let root = catalog.root().map(Folder::new).transpose()?;
        if !root.is_some_and(|root| root.holds(&folder.key)) {
            continue;
        }
        let asked = has_table_around(catalog.as_ref(), folder).await;
        if asked.map_err(|cause| unanswered(label, &cause))? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn has_table_around(catalog: &dyn Catalog, folder: &Folder) -> Result<bool> {
    let (lookup, stem) = (fresh(), |name: &str| name.split('.').next().map(str::to_lowercase));
    for table in tables(catalog).await? {
        let is_named =
            |around: &&str| stem(name(around.trim_end_matches('/'))) == stem(&table.table);
        let namesakes: Vec<_> = folders_around(&folder.key).filter(is_named).collect();
        if namesakes.is_empty() {
            continue;
        }
        let found = if_shown(catalog.table(&table, None, &lookup).await)?.flatten();
        let Some(found) = found else { continue };
        let selection = if_shown(found.select(&Filter::default(), &lookup).await)?;
        let files = selection.into_iter().flat_map(|selection| selection.files);
        let mut reached = Reached::default();
        reached.add(files.map(|file| file.object.location.to_string()).collect()).await?;
        if reached.files.keys().any(|key| namesakes.iter().any(|it| key.starts_with(it))) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn add_neighbours(
    registrar: &Arc<dyn Registrar>,
    keys: &[&str],
    found: &mut Neighbours,
) -> Result<()> {
    let names = tables(registrar.as_ref()).await?.into_iter();
    let loads: Vec<_> = names.map(|name| load(Arc::clone(registrar), name)).collect();
    let mut loads = stream::iter(loads).buffer_unordered(CONCURRENT_REQUESTS);
    let is_near = |folder: &Folder| keys.iter().any(|key| overlap(key, &folder.key));
    while let Some(loaded) = loads.next().await {
        let Neighbours { iceberg, plain } = if_shown(loaded)?.unwrap_or_default();
        found.plain.extend(plain.into_iter().filter(is_near));
        found
            .iceberg
            .extend(iceberg.into_iter().filter(|it| it.territory.all_folders().any(is_near)));
    }
    Ok(())
}

async fn tables(catalog: &dyn Catalog) -> Result<Vec<TableName>> {
    let (lookup, mut names) = (fresh(), Vec::new());
    for schema in catalog.schemas(&lookup).await? {
        let entries = if_shown(catalog.tables(&schema, &lookup).await)?.unwrap_or_default();
        let tables = entries.into_iter().filter(|entry| !entry.is_view);
        names.extend(tables.map(|entry| TableName { schema: schema.clone(), table: entry.name }));
    }
    Ok(names)
}

fn fresh() -> Lookup {
    Lookup { max_staleness: Some(Duration::ZERO), ..Lookup::default() }
}

/// The cause may name a table that the user may not know of.
fn unanswered(catalog: &str, cause: &Error) -> Error {
    tracing::warn!(catalog, error = %cause, "could not look for tables that share a folder");
    error!(IoError, "could not ask catalog \"{catalog}\" which folders its tables use")
        .with_hint("The server's log has the cause.")
}

async fn load(registrar: Arc<dyn Registrar>, name: TableName) -> Result<Neighbours> {
    let mut one = Neighbours::default();
    if let Some(location) = registrar.plain_location(&name).await? {
        // A place that we cannot spell is none of ours.
        one.plain.extend(Folder::new(&location).ok());
    } else if let Some(table) = registrar.load(&name).await? {
        let territory = Territory::of(&table.metadata, Some(&name))?;
        one.iceberg.push(Neighbour { registrar, name, table, territory });
    }
    Ok(one)
}

/// `None` for what no later try would show either: a table that is not Iceberg's, is broken or gone, or is
/// kept from the server. One such table would otherwise stop the upkeep of all.
fn if_shown<T>(outcome: Result<T>) -> Result<Option<T>> {
    use SqlState::{
        DataCorrupted, FeatureNotSupported, InsufficientPrivilege, InvalidName, InvalidSchemaName,
        UndefinedFile, UndefinedTable, WrongObjectType,
    };
    let is_lasting = |error: &Error| {
        matches!(
            error.state,
            FeatureNotSupported
                | WrongObjectType
                | InvalidName
                | InvalidSchemaName
                | UndefinedTable
                | UndefinedFile
                | DataCorrupted
                | InsufficientPrivilege
        )
    };
    match outcome {
        Err(error) if is_lasting(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}
