//! The types that columns were declared with, where Iceberg's say less: `varchar(3)`, `smallint`.
//!
//! Each has a table property, named by its field id, so that no two changes overwrite each other.
//! Other engines see only the stored types.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::cast;
use lakegate_sql::number::from_fixed_point;
use lakegate_sql::syntax::parse_type;
use lakegate_sql::types::{Column, NO_TYPMOD, Type};
use lakegate_sql::values::pad;
use lakegate_sql::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::format::avro::malformed;

/// What stands before the field id.
pub(super) const PREFIX: &str = "lakegate.declared-type.";
const VERSION: u32 = 1;
/// What PostgreSQL adds to a string's length in its modifier.
const LENGTH_OFFSET: i32 = 4;

/// A table's, by field id. Those of dropped columns stay, for past versions.
#[derive(Debug, PartialEq)]
pub(super) struct DeclaredTypes(BTreeMap<i32, Declared>);

/// One column's type.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Declared {
    pub(super) ty: Type,
    pub(super) typmod: i32,
    pub(super) least_scale: u8,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Spelling {
    version: u32,
    #[serde(rename = "type")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    least_scale: Option<u8>,
}

impl DeclaredTypes {
    pub(super) fn of<'a>(
        properties: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Result<Self> {
        let types = properties.into_iter().filter_map(|(key, json)| {
            let id = key.strip_prefix(PREFIX)?.parse().ok()?;
            let declared =
                Declared::parse(json).map_err(|it| it.context(format!("property {key}")));
            Some(declared.map(|declared| (id, declared)))
        });
        types.collect::<Result<_>>().map(Self)
    }

    pub(super) fn get(&self, id: i32) -> Option<&Declared> {
        self.0.get(&id)
    }
}

/// The key for a field's column, and its value unless the stored type says it all.
pub(super) fn property(id: i32, column: &Column) -> (String, Option<String>) {
    let scalar = column.ty.innermost();
    let (modifier, least_scale) = match (scalar, column.typmod) {
        (Type::Numeric(Some(digits)), NO_TYPMOD) => (None, digits.scale),
        (Type::Numeric(None), _) => (None, column.least_scale),
        (Type::Int2 | Type::Varchar | Type::Bpchar, NO_TYPMOD) => (None, 0),
        (Type::Varchar | Type::Bpchar, typmod) => (Some(typmod - LENGTH_OFFSET), 0),
        (Type::Time | Type::Timestamp | Type::Timestamptz, digits @ 0..) => (Some(digits), 0),
        _ => return (format!("{PREFIX}{id}"), None),
    };
    let modifier = modifier.map(|modifier| format!("({modifier})")).unwrap_or_default();
    let brackets = if column.ty.element().is_some() { "[]" } else { "" };
    let spelling = Spelling {
        version: VERSION,
        name: format!("{}{modifier}{brackets}", scalar.definition().name),
        least_scale: (least_scale > 0).then_some(least_scale),
    };
    (format!("{PREFIX}{id}"), serde_json::to_string(&spelling).ok())
}

impl Declared {
    fn parse(json: &str) -> Result<Self> {
        let json: Json = serde_json::from_str(json).map_err(malformed)?;
        if json["version"] != VERSION {
            return Err(Error::unsupported(format!("version {}", json["version"])));
        }
        let Spelling { name, least_scale, .. } = serde_json::from_value(json).map_err(malformed)?;
        let resolved = parse_type(&name).and_then(|name| name.resolve());
        let (ty, typmod) = resolved.map_err(Error::without_position)?;
        Ok(Self { ty, typmod, least_scale: least_scale.unwrap_or(0) })
    }

    /// Whether a column is still stored as this is. Another engine may have widened it.
    pub(super) fn suits(&self, stored: &Type) -> bool {
        self.ty.element().is_some() == stored.element().is_some()
            && match (self.ty.innermost(), stored.innermost()) {
                (Type::Int2, Type::Int4)
                | (Type::Varchar | Type::Bpchar, Type::Text)
                | (Type::Numeric(None), Type::Numeric(Some(_))) => true,
                (declared, stored) => declared == stored,
            }
    }

    /// Stored values as this type. One that it cannot hold is NULL.
    pub(super) fn values(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self.ty {
            Type::Int2 => cast(stored, &self.ty.storage())?,
            Type::Bpchar => pad(Arc::clone(stored), self.typmod),
            _ => from_fixed_point(stored, self.least_scale).unwrap_or(Ok(Arc::clone(stored)))?,
        })
    }

    /// Whether stored values have the order of those that [`Self::values`] gives.
    pub(super) fn keeps_order(&self) -> bool {
        !matches!(self.ty, Type::Bpchar | Type::Numeric(_))
    }
}
