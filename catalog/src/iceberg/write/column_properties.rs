//! Keeps the table properties that speak of columns in step with a change of schema.

use std::collections::HashMap;

use iceberg::spec::{NestedFieldRef, Schema, Type};
use lakegate_sql::Result;
use serde_json::{Value as Json, json};

use crate::format::avro::malformed;
use crate::iceberg::schema::NAME_MAPPING;

/// What stands before a column's name in keys such as `write.metadata.metrics.column.NAME`.
const COLUMN: &str = ".column.";

type Properties = HashMap<String, String>;

/// The properties of a table whose schema has gone from `old` to `new`.
pub(super) fn follow(properties: &Properties, old: &Schema, new: &Schema) -> Result<Properties> {
    let (mut followed, mut of_columns) = (Properties::new(), Properties::new());
    for (key, value) in properties {
        let split = key.split_once(COLUMN).filter(|_| key.starts_with("write."));
        match split.and_then(|(setting, name)| Some((setting, old.field_id_by_name(name)?))) {
            Some((setting, id)) => of_columns.extend(
                new.name_by_field_id(id)
                    .map(|name| (format!("{setting}{COLUMN}{name}"), value.clone())),
            ),
            None => _ = followed.insert(key.clone(), value.clone()),
        }
    }
    followed.extend(of_columns);
    if let Some(text) = followed.get_mut(NAME_MAPPING) {
        let before: Vec<Json> = serde_json::from_str(text).map_err(malformed)?;
        let mut mapping = before.clone();
        add_names(&mut mapping, new.as_struct().fields(), old);
        if mapping != before {
            *text = Json::from(mapping).to_string();
        }
    }
    Ok(followed)
}

/// Maps the names that fields did not have in `old`. A name that is taken stays with its field, or
/// the files that have no ids would give one column's values to another.
fn add_names(mapping: &mut Vec<Json>, fields: &[NestedFieldRef], old: &Schema) {
    for field in fields {
        let before = old.field_by_id(field.id);
        if before.is_some_and(|before| before.name == field.name) {
            continue;
        }
        let name = Json::from(field.name.as_str());
        let has_name =
            |entry: &Json| entry["names"].as_array().is_some_and(|it| it.contains(&name));
        let is_taken = mapping.iter().any(has_name);
        let index =
            mapping.iter().position(|entry| entry["field-id"] == field.id).unwrap_or_else(|| {
                let mut entry = json!({"field-id": field.id, "names": []});
                let mut children = Vec::new();
                add_names(&mut children, &children_of(&field.field_type), old);
                if !children.is_empty() {
                    entry["fields"] = children.into();
                }
                mapping.push(entry);
                mapping.len() - 1
            });
        if let Some(names) = mapping[index]["names"].as_array_mut().filter(|_| !is_taken) {
            names.push(name);
        }
    }
}

/// A struct's fields, a list's element, or a map's key and value.
pub(super) fn children_of(ty: &Type) -> Vec<NestedFieldRef> {
    match ty {
        Type::Struct(inner) => inner.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        _ => Vec::new(),
    }
}
