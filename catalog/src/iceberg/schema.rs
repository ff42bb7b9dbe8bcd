//! Iceberg schemas, and the columns and field identities that scans get from them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use lakegate_sql::types::{Column, Type};
use lakegate_sql::{Error, Result, error};
use serde::Deserialize;
use serde_json::Value as Json;

use super::declared::{Declared, DeclaredTypes};
use super::value::{Primitive, Value};
use crate::FieldIdentity;

/// The property that holds a table's [`NameMapping`].
pub(super) const NAME_MAPPING: &str = "schema.name-mapping.default";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Schema {
    #[serde(default)]
    pub(super) schema_id: i32,
    pub(super) fields: Vec<Field>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Field {
    pub(super) id: i32,
    pub(super) name: String,
    #[serde(default)]
    required: bool,
    #[serde(rename = "type")]
    pub(super) ty: FieldType,
    doc: Option<String>,
    initial_default: Option<Json>,
    #[serde(skip)]
    pub(super) declared: Option<Declared>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Spelling")]
pub(super) enum FieldType {
    Primitive(Primitive),
    Struct(Vec<Field>),
    List(Box<Field>),
    Map(Box<[Field; 2]>),
    /// Refused only when it is read from a file.
    Variant,
    /// Refused only when a version that has it is read.
    Unsupported(String),
}

#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
enum Spelling {
    Name(String),
    Struct { fields: Vec<Field> },
    List { element_id: i32, element: FieldType },
    Map { key_id: i32, key: FieldType, value_id: i32, value: FieldType },
}

impl From<Spelling> for FieldType {
    fn from(spelling: Spelling) -> Self {
        let part = |id, name: &str, ty| Field {
            id,
            name: name.into(),
            required: false,
            ty,
            doc: None,
            initial_default: None,
            declared: None,
        };
        match spelling {
            Spelling::Name(name) if name == "variant" => Self::Variant,
            Spelling::Name(name) => {
                Primitive::parse(&name).map_or(Self::Unsupported(name), Self::Primitive)
            }
            Spelling::Struct { fields } => Self::Struct(fields),
            Spelling::List { element_id, element } => {
                Self::List(Box::new(part(element_id, "element", element)))
            }
            Spelling::Map { key_id, key, value_id, value } => {
                Self::Map(Box::new([part(key_id, "key", key), part(value_id, "value", value)]))
            }
        }
    }
}

impl Schema {
    pub(super) fn declare(&mut self, types: &DeclaredTypes) {
        for field in &mut self.fields {
            let suits = |it: &&Declared| field.sql().is_ok_and(|stored| it.suits(&stored));
            field.declared = types.get(field.id).filter(suits).cloned();
        }
    }

    /// The column that holds a field, then the structs that lead to it, and last the field itself.
    pub(super) fn path(&self, id: i32) -> Option<Vec<&Field>> {
        fn search(fields: &[Field], id: i32) -> Option<Vec<&Field>> {
            fields.iter().find_map(|field| match &field.ty {
                _ if field.id == id => Some(vec![field]),
                FieldType::Struct(inner) => Some([vec![field], search(inner, id)?].concat()),
                _ => None,
            })
        }
        search(&self.fields, id)
    }

    /// The field that names lead to from a column.
    pub(super) fn field(&self, column: usize, path: &[String]) -> Option<&Field> {
        path.iter().try_fold(self.fields.get(column)?, |parent, name| match &parent.ty {
            FieldType::Struct(fields) => fields.iter().find(|field| field.name == *name),
            _ => None,
        })
    }
}

impl Field {
    pub(super) fn primitive(&self) -> Option<Primitive> {
        if let FieldType::Primitive(primitive) = self.ty { Some(primitive) } else { None }
    }

    /// Values of a primitive field, in its column's type.
    pub(super) fn array<'a>(
        &self,
        values: &mut dyn Iterator<Item = Option<&'a Value<'a>>>,
    ) -> Result<ArrayRef> {
        let ty = self.primitive().ok_or_else(|| Error::internal("the field is not primitive"))?;
        let stored = ty.array(values)?;
        self.declared.as_ref().map_or(Ok(Arc::clone(&stored)), |declared| declared.values(&stored))
    }

    pub(super) fn column(&self) -> Result<Column> {
        let ty = self.sql().map_err(|error| error.context(format!("column \"{}\"", self.name)))?;
        let column = match self.declared.clone() {
            Some(Declared { ty, typmod, least_scale }) => {
                Column { typmod, least_scale, ..Column::new(&self.name, ty) }
            }
            None => Column::new(&self.name, ty),
        };
        Ok(Column { nullable: !self.required, comment: self.doc.clone(), ..column })
    }

    fn sql(&self) -> Result<Type> {
        Ok(match &self.ty {
            FieldType::Primitive(primitive) => primitive.sql(),
            FieldType::Struct(fields) => {
                let fields = fields.iter().map(|field| Ok((field.name.clone(), field.sql()?)));
                Type::lake_struct(fields.collect::<Result<Vec<_>>>()?)
            }
            FieldType::List(element) => Type::lake_list(element.sql()?),
            FieldType::Map(pair) => Type::lake_map(pair[0].sql()?, pair[1].sql()?),
            FieldType::Variant => Type::Jsonb,
            FieldType::Unsupported(name) => {
                return Err(Error::unsupported(format!("Iceberg type {name}")));
            }
        })
    }

    pub(super) fn children(&self) -> &[Self] {
        match &self.ty {
            FieldType::Struct(fields) => fields.as_slice(),
            FieldType::List(element) => std::slice::from_ref(&**element),
            FieldType::Map(pair) => pair.as_slice(),
            _ => &[],
        }
    }

    pub(super) fn identity(&self, mapping: Option<&NameMapping>) -> Result<FieldIdentity> {
        let initial_default = self.initial_default.as_ref().map(|json| {
            self.primitive().and_then(|primitive| primitive.read_json(json)).ok_or_else(|| {
                error!(FeatureNotSupported, "default {json} of \"{}\" is not supported", self.name)
            })
        });
        Ok(FieldIdentity {
            id: self.id,
            // With no mapping, a file that lacks ids would otherwise read as nothing but NULLs.
            mapped_names: match mapping {
                Some(mapping) => mapping.0.get(&self.id).cloned().unwrap_or_default(),
                None => vec![self.name.clone()],
            },
            initial_default: initial_default.transpose()?,
            is_variant: matches!(self.ty, FieldType::Variant),
            children: self
                .children()
                .iter()
                .map(|child| child.identity(mapping))
                .collect::<Result<_>>()?,
        })
    }
}

/// The names that each field has in files without field ids.
#[derive(Debug)]
pub(super) struct NameMapping(HashMap<i32, Vec<String>>);

impl NameMapping {
    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Mapped {
            field_id: Option<i32>,
            names: Vec<String>,
            fields: Option<Vec<Mapped>>,
        }

        let mut pending: Vec<Mapped> = serde_json::from_str(json)?;
        let mut names = HashMap::new();
        while let Some(mapped) = pending.pop() {
            names.extend(mapped.field_id.map(|id| (id, mapped.names)));
            pending.extend(mapped.fields.into_iter().flatten());
        }
        Ok(Self(names))
    }
}
