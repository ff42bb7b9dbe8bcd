//! The SQL standard's JSON expressions.

use serde::{Deserialize, Serialize};

use super::{Call, ColumnType, Expr};
use crate::functions::json::{Extract, Rules};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "it is held behind a pointer")]
pub(crate) enum JsonExpr {
    /// `JSON(value)`
    Parse {
        value: JsonValue,
        unique: bool,
    },
    Scalar(Expr),
    Serialize(JsonValue, Option<Returning>),
    Object(Vec<(Expr, JsonValue)>, Rules, Option<Returning>),
    Array(Vec<JsonValue>, Rules, Option<Returning>),
    /// `JSON_ARRAYAGG` or `JSON_OBJECTAGG`.
    Aggregate(Call, Option<Returning>),
    /// The value that such an aggregate gathers. A `*` must stand for one column.
    Gathered(JsonValue),
    /// `IS JSON`, with the word that says of what shape.
    Is {
        operand: Expr,
        shape: String,
        unique: bool,
    },
    /// `JSON_EXISTS`, `JSON_VALUE` or `JSON_QUERY`.
    Query {
        subject: JsonSubject,
        path: Expr,
        result: JsonResult,
    },
    /// It stands only in `FROM`.
    Table {
        subject: JsonSubject,
        rows: RowPattern,
        error_on_error: bool,
    },
}

/// `FORMAT JSON`, and its `ENCODING`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonFormat {
    pub(crate) encoding: Option<String>,
    pub(crate) at: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonValue {
    pub(crate) expr: Expr,
    pub(crate) format: Option<JsonFormat>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Returning {
    pub(crate) ty: ColumnType,
    pub(crate) format: Option<JsonFormat>,
}

/// The document that a path is applied to, and the path's variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonSubject {
    pub(crate) document: JsonValue,
    pub(crate) passing: Vec<(String, JsonValue)>,
}

/// What a function or a column of `JSON_TABLE` makes of a path's items.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonResult {
    pub(crate) extract: Extract,
    pub(crate) returning: Option<Returning>,
    pub(crate) on_empty: Option<Behavior>,
    pub(crate) on_error: Option<Behavior>,
}

/// What precedes `ON EMPTY` or `ON ERROR`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Behavior {
    Error,
    Null,
    /// `TRUE`, `FALSE` or `UNKNOWN`.
    Truth(Option<bool>),
    EmptyArray,
    EmptyObject,
    Default(Box<Expr>),
}

/// A path of `JSON_TABLE` whose items are rows, and its `COLUMNS`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowPattern {
    pub(crate) path: Expr,
    pub(crate) columns: Vec<JsonColumn>,
    pub(crate) nested: Vec<RowPattern>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JsonColumn {
    pub(crate) name: String,
    /// Without one, the path is the member of the column's name.
    pub(crate) path: Option<Expr>,
    /// Nothing for `FOR ORDINALITY`.
    pub(crate) result: Option<JsonResult>,
}

impl JsonExpr {
    /// The name of its column.
    pub(crate) fn name(&self) -> Option<&str> {
        Some(match self {
            Self::Parse { .. } => "json",
            Self::Scalar(_) => "json_scalar",
            Self::Serialize(..) => "json_serialize",
            Self::Object(..) => "json_object",
            Self::Array(..) => "json_array",
            Self::Aggregate(call, _) => call.label.as_deref()?,
            Self::Query { result, .. } => result.extract.name(),
            Self::Table { .. } => "json_table",
            Self::Gathered(_) | Self::Is { .. } => return None,
        })
    }
}

impl From<JsonExpr> for super::ExprKind {
    fn from(json: JsonExpr) -> Self {
        Self::Json(json.into())
    }
}
