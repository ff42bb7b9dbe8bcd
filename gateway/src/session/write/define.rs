//! Creates and drops schemas and tables.

use std::sync::Arc;
use std::time::Duration;

use lakegate_catalog::iceberg::write::{Draft, stored_column};
use lakegate_catalog::{Lookup, TableName};
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::write::{Change, ColumnDefinition, Effect, Write};
use lakegate_sql::types::Column;
use lakegate_sql::{Error, Result, SqlState, Typed, bail, error};

use super::pending::Staged;
use super::target::Destination;
use crate::scope::is_reserved;
use crate::session::Session;

impl Session {
    pub(super) async fn create_schema(
        &mut self,
        write: &Write,
        options: &[CommandOption],
    ) -> Result<()> {
        let (destination, name) = self.destination(&write.target, 2)?;
        let schema = name.concat();
        if is_reserved(&schema) || schema == "system" {
            bail!(ReservedName, "unacceptable schema name \"{schema}\"");
        }
        if let Some(other) = options.iter().find(|option| option.name != "location") {
            bail!(InvalidParameterValue, "unrecognized parameter \"{}\"", other.name);
        }
        let location = options.last().map(CommandOption::text).transpose()?.map(str::to_owned);
        match destination.registrar.schemas(&fresh()).await?.contains(&schema) {
            true if write.conditional => return Ok(()),
            true => bail!(DuplicateSchema, "schema \"{schema}\" already exists"),
            false => self.check_first_write()?,
        }
        self.stage(&destination, Staged::CreateSchema(schema, location));
        Ok(())
    }

    pub(super) async fn drop_schema(&mut self, write: &Write, cascade: bool) -> Result<()> {
        let (destination, name) = self.destination(&write.target, 2)?;
        let schema = name.concat();
        match destination.registrar.schemas(&fresh()).await?.contains(&schema) {
            false if write.conditional => return Ok(()),
            false => bail!(InvalidSchemaName, "schema \"{schema}\" does not exist"),
            true => self.check_first_write()?,
        }
        if !destination.registrar.tables(&schema, &fresh()).await?.is_empty() {
            let error = match cascade {
                true => Error::unsupported("DROP SCHEMA CASCADE of a schema that has tables"),
                false => error!(
                    DependentObjectsStillExist,
                    "cannot drop schema {schema} because it is not empty"
                ),
            };
            return Err(error.with_hint("Drop its tables first."));
        }
        self.stage(&destination, Staged::DropSchema(schema));
        Ok(())
    }

    pub(super) async fn create_table(
        &mut self,
        write: &Write,
        columns: &[ColumnDefinition],
        options: &[CommandOption],
    ) -> Result<()> {
        let Some((destination, name)) = self.free_name(&write.target, write.conditional).await?
        else {
            return Ok(());
        };
        let columns: Vec<_> = columns
            .iter()
            .map(|column| stored_column(&column.resolve()?))
            .collect::<Result<_>>()?;
        let draft =
            Draft::create(Arc::clone(&destination.registrar), &name, &columns, options).await?;
        self.stage(&destination, Staged::Table(draft));
        Ok(())
    }

    /// Gives the number of rows, if it has run the query.
    pub(super) async fn create_table_as(
        &mut self,
        write: &Write,
        names: &[String],
        options: &[CommandOption],
        rows: &Arc<Change>,
        with_data: bool,
        values: Vec<Typed>,
    ) -> Result<Option<u64>> {
        let Some((destination, name)) = self.free_name(&write.target, write.conditional).await?
        else {
            return Ok(None);
        };
        let bound = self.bind_change(rows, None, values).await?;
        if names.len() > bound.query.columns.len() {
            bail!(SyntaxError, "too many column names were specified");
        }
        let columns = bound.query.columns.iter().enumerate().map(|(index, column)| {
            let named = Column::new(names.get(index).unwrap_or(&column.name), column.ty.clone());
            stored_column(&Column { typmod: column.typmod, ..named })
        });
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let mut draft =
            Draft::create(Arc::clone(&destination.registrar), &name, &columns, options).await?;
        let mut count = None;
        if with_data {
            let written = self.run_change(bound, Effect::Insert, &draft).await?;
            count = Some(written.rows);
            draft.append(written.files);
        }
        self.stage(&destination, Staged::Table(draft));
        Ok(count)
    }

    /// Where a new table or view goes.
    pub(super) async fn new_name(&mut self, name: &[String]) -> Result<(Destination, TableName)> {
        let (destination, name) = self.destination(name, 3)?;
        let (schema, table) = match name {
            [schema, table] => (Some(schema.clone()), table.clone()),
            _ => (self.scope()?.existing_search_path().await?.into_iter().next(), name.concat()),
        };
        let schema = schema
            .ok_or_else(|| error!(InvalidSchemaName, "no schema has been selected to create in"))?;
        if is_reserved(&schema) {
            bail!(InsufficientPrivilege, "permission denied to create \"{schema}.{table}\"");
        }
        Ok((destination, TableName { schema, table }))
    }

    /// The same for a table, unless one is there and the statement is `conditional`.
    pub(super) async fn free_name(
        &mut self,
        name: &[String],
        conditional: bool,
    ) -> Result<Option<(Destination, TableName)>> {
        let (destination, name) = self.new_name(name).await?;
        let exists =
            match self.pending().filter(|pending| pending.is_of(&destination.catalog, &name)) {
                Some(pending) => matches!(pending.change, Staged::Table(_) | Staged::View { .. }),
                None => match destination.registrar.load(&name).await {
                    Err(error)
                        if matches!(
                            error.state,
                            SqlState::FeatureNotSupported | SqlState::WrongObjectType
                        ) =>
                    {
                        true
                    }
                    found => found?.is_some(),
                },
            };
        match exists {
            true if conditional => Ok(None),
            true => bail!(DuplicateTable, "relation \"{}\" already exists", name.table),
            false => self.check_first_write().map(|()| Some((destination, name))),
        }
    }
}

pub(super) fn fresh() -> Lookup {
    Lookup { max_staleness: Some(Duration::ZERO), ..Lookup::default() }
}
