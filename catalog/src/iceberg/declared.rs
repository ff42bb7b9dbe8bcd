//! The types that columns were declared with, where Iceberg's say less: `varchar(3)`, `smallint`.
//!
//! A table property holds them by field id. Other engines see only the stored types.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use lakegate_sql::number::from_fixed_point;
use lakegate_sql::syntax::parse_type;
use lakegate_sql::types::{Column, NO_TYPMOD, Type};
use lakegate_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::format::avro::malformed;

pub(super) const PROPERTY: &str = "lakegate.declared-types";
const VERSION: u32 = 1;
/// What PostgreSQL adds to a string's length in its modifier.
const LENGTH_OFFSET: i32 = 4;

/// The value of [`PROPERTY`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DeclaredTypes {
    version: u32,
    columns: BTreeMap<i32, Declared>,
}

/// One column's type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
pub(super) struct Declared {
    pub(super) ty: Type,
    pub(super) typmod: i32,
    pub(super) least_scale: u8,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Spelling {
    #[serde(rename = "type")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    least_scale: Option<u8>,
}

impl DeclaredTypes {
    pub(super) fn parse(property: Option<&String>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let Some(json) = property else {
            return Ok(Self { version: VERSION, columns: BTreeMap::new() });
        };
        let invalid = |cause| malformed(format!("its property {PROPERTY} is invalid: {cause}"));
        match serde_json::from_str::<Versioned>(json).map_err(invalid)?.version {
            VERSION => serde_json::from_str(json).map_err(invalid),
            version => Err(Error::unsupported(format!("version {version} of {PROPERTY}"))),
        }
    }

    /// The property's value, unless there is nothing to say.
    pub(super) fn to_property(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| !self.columns.is_empty())
    }

    pub(super) fn get(&self, id: i32) -> Option<&Declared> {
        self.columns.get(&id)
    }

    /// Notes a field's column, or that it has none any more.
    pub(super) fn set(&mut self, id: i32, column: Option<&Column>) {
        match column.and_then(Declared::of) {
            Some(declared) => self.columns.insert(id, declared),
            None => self.columns.remove(&id),
        };
    }
}

impl Declared {
    fn of(Column { ty, typmod, least_scale, .. }: &Column) -> Option<Self> {
        let says_more = match ty.innermost() {
            Type::Int2 | Type::Varchar | Type::Bpchar | Type::Numeric(None) => true,
            Type::Time | Type::Timestamp | Type::Timestamptz => *typmod != NO_TYPMOD,
            _ => false,
        };
        says_more.then(|| Self { ty: ty.clone(), typmod: *typmod, least_scale: *least_scale })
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
            Type::Bpchar => {
                let width = usize::try_from(self.typmod - LENGTH_OFFSET).unwrap_or(0);
                let padded = |text: Option<&str>| Some(format!("{:width$}", text?));
                Arc::new(stored.as_string_view().iter().map(padded).collect::<StringViewArray>())
            }
            _ => from_fixed_point(stored, self.least_scale).unwrap_or(Ok(Arc::clone(stored)))?,
        })
    }

    /// Whether stored values have the order of those that [`Self::values`] gives.
    pub(super) fn keeps_order(&self) -> bool {
        !matches!(self.ty, Type::Bpchar | Type::Numeric(_))
    }
}

impl From<Declared> for Spelling {
    fn from(Declared { ty, typmod, least_scale }: Declared) -> Self {
        let scalar = ty.innermost();
        let modifier = match scalar {
            _ if typmod == NO_TYPMOD => String::new(),
            Type::Varchar | Type::Bpchar => format!("({})", typmod - LENGTH_OFFSET),
            _ => format!("({typmod})"),
        };
        let brackets = if ty.element().is_some() { "[]" } else { "" };
        Self {
            name: format!("{}{modifier}{brackets}", scalar.definition().name),
            least_scale: (least_scale > 0).then_some(least_scale),
        }
    }
}

impl TryFrom<Spelling> for Declared {
    type Error = String;

    fn try_from(Spelling { name, least_scale }: Spelling) -> Result<Self, String> {
        let resolved = parse_type(&name).and_then(|name| name.resolve());
        let (ty, typmod) = resolved.map_err(|error| error.message.clone())?;
        Ok(Self { ty, typmod, least_scale: least_scale.unwrap_or(0) })
    }
}
