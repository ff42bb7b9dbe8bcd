//! The items of `FROM`.

use serde::{Deserialize, Serialize};

use super::{ColumnType, Expr, Query};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub(crate) name: String,
    pub(crate) columns: Vec<String>,
    pub(crate) at: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FromItem {
    pub(crate) source: Source,
    pub(crate) alias: Option<Alias>,
    pub(crate) at: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    Table(Box<Table>),
    Query { query: Box<Query>, lateral: bool },
    Functions { calls: Vec<TableFunction>, ordinality: bool },
    Join(Box<Join>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) name: Vec<String>,
    pub(crate) only: bool,
    pub(crate) as_of: Option<AsOf>,
    /// `TABLESAMPLE`'s percentage.
    pub(crate) sample: Option<Expr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum AsOf {
    Version(Expr),
    Timestamp(Expr),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableFunction {
    pub(crate) call: Expr,
    /// The columns of a function that returns `record`.
    pub(crate) definitions: Vec<(String, ColumnType)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Join {
    pub(crate) left: FromItem,
    pub(crate) right: FromItem,
    pub(crate) kind: JoinKind,
    pub(crate) condition: JoinCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum JoinCondition {
    Cross,
    Natural,
    On(Expr),
    Using { columns: Vec<String>, alias: Option<String> },
}
