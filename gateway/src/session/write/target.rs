//! Finds the table or schema that a statement writes.

use std::sync::Arc;

use lakegate_catalog::iceberg::write::{Draft, Registrar};
use lakegate_catalog::{Catalog, TableName};
use lakegate_sql::{Error, Result, SqlState, bail, error};

use super::pending::{Pending, Staged};
use crate::access::Guarded;
use crate::pg_catalog;
use crate::scope::is_reserved;
use crate::session::Session;

/// A catalog that can be written.
#[derive(Clone)]
pub(super) struct Destination {
    pub(super) catalog: String,
    pub(super) registrar: Arc<dyn Registrar>,
}

/// Which version of its table a statement is to change, under READ COMMITTED.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    /// The one with all that was committed before it began.
    Latest,
    /// Any, since it only adds rows of its own. So the transaction keeps the one that it has read.
    Blind,
}

impl Destination {
    pub(super) fn pending(&self, change: Staged) -> Arc<Pending> {
        Arc::new(Pending {
            catalog: self.catalog.clone(),
            registrar: Arc::clone(&self.registrar),
            change,
        })
    }
}

impl Session {
    /// The catalog of a name whose full form has so many parts, and the rest of the name.
    pub(super) fn destination<'a>(
        &self,
        name: &'a [String],
        parts: usize,
    ) -> Result<(Destination, &'a [String])> {
        let (catalog, rest) = match name {
            [catalog, rest @ ..] if name.len() == parts => (catalog, rest),
            _ if name.len() < parts => (&self.shared.backend.database, name),
            _ => bail!(
                SyntaxError,
                "improper qualified name (too many dotted names): {}",
                name.join(".")
            ),
        };
        let realm = self.shared.server.realm();
        let found = realm.catalog(catalog, &realm.users.get(&self.shared.backend.user))?;
        let registrar = Arc::new(found).registrar().ok_or_else(|| {
            Error::unsupported(format!("writing to catalog \"{catalog}\""))
                .with_detail("Only embedded, iceberg-rest and hive catalogs are written, each under its own name.")
        })?;
        Ok((Destination { catalog: catalog.clone(), registrar }, rest))
    }

    /// The first table on the search path that `load` finds, unless the transaction is writing it.
    pub(super) async fn find<T, F: Future<Output = Result<Option<T>>>>(
        &mut self,
        name: &[String],
        load: impl Fn(Destination, TableName) -> F,
    ) -> Result<(Destination, Option<Found<T>>)> {
        let (destination, name) = self.destination(name, 3)?;
        let scope = self.scope()?;
        let (schemas, table) = match name {
            [schema, table] => (vec![schema.clone()], table.clone()),
            _ => ([vec!["pg_catalog".to_owned()], scope.search_path()].concat(), name.concat()),
        };
        let (pending, catalog) = (self.pending(), scope.catalog_named(&destination.catalog)?);
        let is_searching = schemas.len() > 1;
        let (mut denial, mut has_looked) = (None, false);
        for schema in schemas {
            if pg_catalog::relation(&scope, &schema, &table).is_some() {
                bail!(InsufficientPrivilege, "permission denied: \"{table}\" is a system catalog");
            }
            if is_reserved(&schema) {
                continue;
            }
            let name = TableName { schema, table: table.clone() };
            // Only a name that a read would pass over too, or the two would mean different tables.
            if !catalog.may_name(&name) && !catalog.may_write(&name) {
                denial = Some(Guarded::denial(&name));
                continue;
            }
            has_looked = true;
            if let Some(pending) =
                pending.as_ref().filter(|it| it.is_of(&destination.catalog, &name))
            {
                let Staged::Table(draft) = &pending.change else { continue };
                // The draft keeps the grants with which it was begun.
                if !catalog.may_write(&name) {
                    return Err(Guarded::denial(&name));
                }
                return Ok((destination, Some(Found::Written(Box::new(draft.clone())))));
            }
            // `$user` is on the path unasked, and some catalogs deny what does not exist.
            let is_users_own = name.schema == scope.user() && catalog.may_write(&name);
            if is_searching
                && !catalog.may_write(&name)
                && catalog.table(&name, None, &scope.lookup).await?.is_none()
            {
                continue;
            }
            match load(destination.clone(), name).await {
                Ok(Some(table)) => {
                    self.check_first_write()?;
                    return Ok((destination, Some(Found::Committed(table))));
                }
                Err(error) if error.state != SqlState::InsufficientPrivilege || !is_users_own => {
                    return Err(error);
                }
                _ => {}
            }
        }
        denial.filter(|_| !has_looked).map_or(Ok((destination, None)), Err)
    }

    /// The transaction's draft of a table, or a new one. If `is_pinned`, that is of the version
    /// which the transaction has read.
    pub(super) async fn look_up(
        &mut self,
        name: &[String],
        is_pinned: bool,
    ) -> Result<Option<(Destination, Draft)>> {
        let scope = self.scope()?;
        let open = |to: Destination, name: TableName| {
            let read = scope.pins().revision(&to.catalog, &name).filter(|_| is_pinned);
            async move { Draft::open(to.registrar, &name, read).await }
        };
        Ok(match self.find(name, open).await? {
            (_, None) => None,
            (destination, Some(Found::Written(draft))) => Some((destination, *draft)),
            (destination, Some(Found::Committed(draft))) => Some((destination, draft)),
        })
    }

    /// The same, which the transaction's reads see from now on.
    pub(super) async fn draft(
        &mut self,
        name: &[String],
        sight: Sight,
    ) -> Result<Option<(Destination, Draft)>> {
        let (is_first, repeats_reads) = (self.pending().is_none(), self.repeats_reads());
        let is_conflict = |error: &Error| error.state == SqlState::SerializationFailure;
        let found = match self.look_up(name, repeats_reads || sight == Sight::Blind).await {
            Err(error) if is_conflict(&error) && !repeats_reads => self.look_up(name, false).await,
            found => found,
        };
        let Some((destination, mut draft)) = found? else { return Ok(None) };
        if !is_first && !repeats_reads && sight == Sight::Latest {
            match draft.catch_up().await {
                // The commit meets the same conflict, and then runs all statements again.
                Err(error) if is_conflict(&error) && self.transaction().journal.may_replay() => {}
                outcome => outcome?,
            }
        }
        if is_first && repeats_reads {
            // It may have been read under another name, as through a union.
            let pins = &self.transaction().pins;
            let read = pins.revision(&destination.catalog, draft.name());
            let read = read.or_else(|| pins.revisions().into_iter().find(|it| draft.is_of(it)));
            read.as_ref().map(|read| draft.hold_to(read)).transpose()?;
            if self.shared.settings.lock().value("transaction_isolation") == "serializable" {
                draft.require_serializable(read.is_some());
            }
        }
        self.stage(&destination, Staged::Table(draft.clone()));
        Ok(Some((destination, draft)))
    }

    pub(super) async fn existing_draft(&mut self, name: &[String]) -> Result<(Destination, Draft)> {
        self.draft(name, Sight::Latest).await?.ok_or_else(|| missing_table(name))
    }

    /// The same for a statement that reads nothing.
    pub(super) async fn blind_draft(&mut self, name: &[String]) -> Result<(Destination, Draft)> {
        self.draft(name, Sight::Blind).await?.ok_or_else(|| missing_table(name))
    }

    pub(super) fn pending(&self) -> Option<Arc<Pending>> {
        self.shared.writes.pending.lock().clone()
    }

    pub(super) fn stage(&self, destination: &Destination, change: Staged) {
        *self.shared.writes.pending.lock() = Some(destination.pending(change));
    }

    pub(super) fn check_first_write(&self) -> Result<()> {
        self.pending().map_or(Ok(()), |pending| Err(pending.excludes_others()))
    }
}

pub(super) enum Found<T> {
    /// The transaction has written it already.
    Written(Box<Draft>),
    Committed(T),
}

pub(super) fn missing_table(name: &[String]) -> Error {
    error!(UndefinedTable, "relation \"{}\" does not exist", name.join("."))
}
