//! Changes a table's columns, partitioning, order and properties. No file is rewritten.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{NestedField, NestedFieldRef, Schema, TableMetadata};
use itertools::Itertools;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::write::Alteration;
use lakegate_sql::types::{Column, NO_TYPMOD, Type};
use lakegate_sql::{Error, Result, bail, error};

use super::adopt::SOURCE;
use super::definition::{self, stored_column};
use super::draft::{Draft, check_writable};
use super::layout::Layout;
use super::{column_properties, invalid, protection};
use crate::iceberg::declared;

const LAST_ADDED: i32 = -1;

impl Draft {
    /// Applies one action of `ALTER TABLE`, or a comment.
    pub fn alter(&mut self, alteration: &Alteration) -> Result<()> {
        let mut fields = self.metadata.current_schema().as_struct().fields().to_vec();
        let table = self.name.table.clone();
        let position = |fields: &[NestedFieldRef], name: &str| {
            let missing = || {
                error!(UndefinedColumn, "column \"{name}\" of relation \"{table}\" does not exist")
            };
            fields.iter().position(|field| field.name == name).ok_or_else(missing)
        };
        let taken = |name: &str| {
            error!(DuplicateColumn, "column \"{name}\" of relation \"{table}\" already exists")
        };
        let mut declared = None;
        let mut edit = |name: &str, change: &dyn Fn(&mut NestedField) -> Result<()>| {
            let index = position(&fields, name)?;
            change(Arc::make_mut(&mut fields[index]))
        };
        match alteration {
            Alteration::Set(options) => {
                return options.iter().try_for_each(|option| self.set(option));
            }
            Alteration::Reset(names) => return names.iter().try_for_each(|name| self.reset(name)),
            Alteration::Comment(column, text) => edit(column, &|field| {
                field.doc.clone_from(text);
                Ok(())
            })?,
            Alteration::DropNotNull(column) => edit(column, &|field| {
                field.required = false;
                Ok(())
            })?,
            Alteration::SetType(column) => {
                let (index, to) = (position(&fields, &column.name)?, column.resolve()?);
                let (from, mut to) = (self.columns()?[index].clone(), stored_column(&to)?);
                if to.ty == from.ty {
                    to.least_scale = from.least_scale;
                }
                promote(Arc::make_mut(&mut fields[index]), &from, &to)?;
                declared = Some(declared::property(fields[index].id, &to));
            }
            Alteration::Rename(old, new) => {
                let index = position(&fields, old)?;
                if position(&fields, new).is_ok() {
                    return Err(taken(new));
                }
                Arc::make_mut(&mut fields[index]).name.clone_from(new);
            }
            Alteration::Add { column, if_not_exists } => match position(&fields, &column.name) {
                Ok(_) if *if_not_exists => return Ok(()),
                Ok(_) => return Err(taken(&column.name)),
                Err(_) if column.not_null => {
                    return Err(Error::unsupported("adding a NOT NULL column"));
                }
                Err(_) => {
                    let column = stored_column(&column.resolve()?)?;
                    let field = definition::field(&column, &mut self.metadata.last_column_id())?;
                    declared = Some(declared::property(field.id, &column));
                    fields.push(field);
                }
            },
            Alteration::Drop { column, if_exists } => match position(&fields, column) {
                Err(_) if *if_exists => return Ok(()),
                index => drop(fields.remove(index?)),
            },
        }
        self.set_columns(fields, declared)
    }

    /// `declared` is the property of a column whose type is new.
    fn set_columns(
        &mut self,
        fields: Vec<NestedFieldRef>,
        declared: Option<(String, Option<String>)>,
    ) -> Result<()> {
        if fields.is_empty() {
            return Err(Error::unsupported("a table with no columns"));
        }
        let old = self.metadata.current_schema();
        let schema = Schema::builder()
            .with_fields(fields)
            .with_identifier_field_ids(old.identifier_field_ids());
        let next_id = self.metadata.schemas_iter().map(|schema| schema.schema_id() + 1).max();
        let schema = schema.with_schema_id(next_id.unwrap_or(0)).build().map_err(invalid)?;
        // Other readers need the sources of all specs, and of the current order.
        let specs = self.metadata.partition_specs_iter().flat_map(|spec| spec.fields());
        let order = self.metadata.default_sort_order().fields.iter().map(|field| field.source_id);
        for id in specs.map(|field| field.source_id).chain(order) {
            if let (Some(name), None) = (old.name_by_field_id(id), schema.field_by_id(id)) {
                bail!(
                    DependentObjectsStillExist,
                    "cannot drop column {name} because the table is sorted, or was ever partitioned, by it"
                );
            }
        }
        check_names(&self.metadata, &schema)?;
        let before = self.metadata.properties();
        let mut properties = column_properties::follow(before, old, &schema)?;
        match declared {
            Some((key, Some(json))) => _ = properties.insert(key, json),
            Some((key, None)) => _ = properties.remove(&key),
            None => {}
        }
        let gone =
            before.keys().filter(|key| !properties.contains_key(*key)).cloned().collect_vec();
        properties.retain(|key, value| before.get(key) != Some(value));
        let is_same = schema.as_struct() == old.as_struct();
        self.update(|table| {
            let table = if is_same { table } else { table.add_current_schema(schema)? };
            table.remove_properties(&gone)?.set_properties(properties)
        })
    }

    fn set(&mut self, option: &CommandOption) -> Result<()> {
        match option.name.as_str() {
            "partitioning" | "sorted_by" => self.arrange(&option.name, &option.values)?,
            "location" => return Err(Error::unsupported("changing a table's location")),
            _ => {
                let properties: HashMap<_, _> = definition::property(option)?.into_iter().collect();
                self.update(|table| table.set_properties(properties))?;
            }
        }
        check_writable(&self.metadata).and_then(|()| protection::check(&self.metadata))?;
        // A property such as the name mapping can make the table unreadable.
        self.columns()?;
        check_names(&self.metadata, self.metadata.current_schema())?;
        Layout::new(Arc::clone(&self.metadata)).map(drop)
    }

    fn reset(&mut self, name: &str) -> Result<()> {
        match name {
            "partitioning" | "sorted_by" => self.arrange(name, &[]),
            SOURCE => Err(Error::unsupported(format!("resetting {SOURCE}"))
                .with_detail("It keeps the files of that table from being deleted.")),
            _ if name.starts_with(declared::PREFIX) => Err(definition::declared_by_property(name)),
            _ => self.update(|table| table.remove_properties(&[name.to_owned()])),
        }
    }

    fn arrange(&mut self, option: &str, terms: &[String]) -> Result<()> {
        let schema = self.metadata.current_schema();
        if option == "partitioning" {
            let spec = definition::partitioning(schema, terms, Some(&self.metadata))?;
            return self.update(|table| table.add_default_partition_spec(spec));
        }
        let order = definition::sort_order(schema, terms)?;
        self.update(|table| table.add_sort_order(order)?.set_default_sort_order(LAST_ADDED.into()))
    }
}

/// Java cannot load a table in which a column has the name of a field of any spec, past ones too,
/// unless that derives from the column.
fn check_names(table: &TableMetadata, schema: &Schema) -> Result<()> {
    for field in table.partition_specs_iter().flat_map(|spec| spec.fields()) {
        if schema.field_id_by_name(&field.name).is_some_and(|id| id != field.source_id) {
            let error = error!(DuplicateColumn, "column name \"{}\" is in use", field.name);
            return Err(
                error.with_detail("The table is or was partitioned by a field of that name.")
            );
        }
    }
    Ok(())
}

/// No file is read or rewritten, so the new type must hold every value of the old.
fn promote(field: &mut NestedField, from: &Column, to: &Column) -> Result<()> {
    use Type as T;
    let is_longer = to.typmod == NO_TYPMOD || (0..=to.typmod).contains(&from.typmod);
    let widens = match (from.ty.innermost(), to.ty.innermost()) {
        (T::Int2, T::Int4 | T::Int8) | (T::Int4, T::Int8) | (T::Float4, T::Float8) => true,
        (T::Numeric(Some(from)), T::Numeric(Some(to))) => {
            from.precision <= to.precision && from.scale == to.scale
        }
        (T::Text | T::Varchar | T::Bpchar, T::Text | T::Varchar) => is_longer,
        (from, to) => from == to && is_longer,
    };
    let stored = |column: &Column| definition::iceberg_type(&column.ty, &mut 0).ok();
    // The element of a list has an id of its own, and stays as it is stored.
    let (is_list, is_same) =
        (from.ty.element().or(to.ty.element()).is_some(), stored(from) == stored(to));
    if !widens || (is_list && !is_same) || from.ty.element().is_some() != to.ty.element().is_some()
    {
        let error = Error::unsupported(format!(
            "changing the type of column \"{}\" in this way",
            field.name
        ));
        return Err(error.with_detail(
            "Only integers, real, lengths and precisions are widened, and nothing is narrowed.",
        ));
    }
    if !is_same {
        *field.field_type = definition::iceberg_type(&to.ty, &mut 0)?;
    }
    Ok(())
}
