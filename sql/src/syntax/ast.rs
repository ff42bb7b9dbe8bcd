//! The syntax tree of a query. Syntax that only spells a function call is parsed as that call.
//!
//! `at` is always the byte of the message that an error about the node points to.

use datafusion::logical_expr::WindowFrameUnits;
use serde::{Deserialize, Serialize};

use crate::datetime::IntervalField;
use crate::functions::window::Exclusion;

/// A query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub(crate) with: Option<With>,
    pub(crate) body: QueryBody,
    pub(crate) order_by: Vec<SortItem>,
    pub(crate) offset: Option<Expr>,
    pub(crate) limit: Option<Expr>,
    pub(crate) with_ties: bool,
    /// In an outermost query, the tables named anywhere within: they are resolved all at once.
    pub(crate) tables: Vec<Vec<String>>,
    /// In a subquery expression, a hash of its tokens: `GROUP BY` may spell a result column again.
    pub(crate) spelling: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct With {
    pub(crate) recursive: bool,
    pub(crate) items: Vec<CommonTable>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CommonTable {
    pub(crate) alias: Alias,
    pub(crate) materialized: Option<bool>,
    pub(crate) query: Query,
    /// How often its name stands in a `FROM` within its scope.
    pub(crate) mentions: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum QueryBody {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    /// One operator between two or more operands, applied from the left.
    SetOperation {
        operator: SetOperator,
        all: bool,
        operands: Vec<Query>,
        at: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Select {
    /// `DISTINCT ON`'s expressions; none for plain `DISTINCT`.
    pub(crate) distinct: Option<Vec<Expr>>,
    pub(crate) items: Vec<(Expr, Option<String>)>,
    pub(crate) from: Vec<FromItem>,
    pub(crate) filter: Option<Expr>,
    pub(crate) group_by: Vec<Grouping>,
    pub(crate) distinct_groups: bool,
    pub(crate) having: Option<Expr>,
    pub(crate) windows: Vec<(String, Window)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Grouping {
    /// Expressions that are in a grouping set together or not at all.
    Keys(Vec<Expr>),
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    Sets(Vec<Grouping>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SortItem {
    pub(crate) expr: Expr,
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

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
    pub(crate) definitions: Vec<(String, TypeName)>,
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

/// An expression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    pub(crate) kind: ExprKind,
    pub(crate) at: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ExprKind {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    Parameter(usize),
    Name(Vec<String>),
    /// `*`, after the name of a table, if any.
    Star(Vec<String>),
    Field(Box<Expr>, String),
    AllFields(Box<Expr>),
    Subscript(Box<Expr>, Vec<Subscript>),
    Cast(Box<Expr>, TypeName),
    Collate(Box<Expr>, String),
    /// An operator with one or two operands.
    Operator(String, Vec<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull {
        operand: Box<Expr>,
        negated: bool,
    },
    /// `IS TRUE`, `IS FALSE` or `IS UNKNOWN`.
    IsTruth(Box<Expr>, Option<bool>),
    IsDistinct(Box<Expr>, Box<Expr>),
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        symmetric: bool,
    },
    InList(Box<Expr>, Vec<Expr>),
    /// `ANY` or `ALL`, of an array or a `Subquery`. `IN` is `= ANY`.
    Quantified {
        left: Box<Expr>,
        operator: String,
        all: bool,
        right: Box<Expr>,
    },
    Subquery(Box<Query>),
    Exists(Box<Query>),
    ArrayOfQuery(Box<Query>),
    Array(Vec<Expr>),
    Row(Vec<Expr>),
    Case {
        operand: Option<Box<Expr>>,
        arms: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Special(SpecialForm, Vec<Expr>),
    Call(Box<Call>),
}

/// What looks like a function, but types its arguments by rules of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SpecialForm {
    Coalesce,
    NullIf,
    Greatest,
    Least,
    Grouping,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Subscript {
    Index(Expr),
    Slice(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
    /// The name of its column, where the syntax that it stands for has another.
    pub(crate) label: Option<String>,
    pub(crate) args: Vec<Expr>,
    /// The names of the last arguments.
    pub(crate) arg_names: Vec<String>,
    pub(crate) star: bool,
    pub(crate) variadic: bool,
    pub(crate) distinct: bool,
    pub(crate) order_by: Vec<SortItem>,
    pub(crate) within_group: bool,
    pub(crate) filter: Option<Expr>,
    pub(crate) over: Option<Over>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "most windows are written out")]
pub(crate) enum Over {
    Named(String),
    Window(Window),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) base: Option<String>,
    pub(crate) partition_by: Vec<Expr>,
    pub(crate) order_by: Vec<SortItem>,
    pub(crate) frame: Option<Frame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    #[serde(with = "FrameUnits")]
    pub(crate) units: WindowFrameUnits,
    pub(crate) start: FrameBound,
    pub(crate) end: FrameBound,
    pub(crate) exclude: Exclusion,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "WindowFrameUnits")]
enum FrameUnits {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

/// A type as it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TypeName {
    pub(crate) schema: Option<String>,
    /// As `pg_type` spells it.
    pub(crate) name: String,
    pub(crate) modifiers: Vec<i32>,
    pub(crate) interval_fields: Option<(IntervalField, IntervalField)>,
    pub(crate) array: bool,
    pub(crate) at: usize,
}

impl From<QueryBody> for Query {
    fn from(body: QueryBody) -> Self {
        Self {
            with: None,
            body,
            order_by: Vec::new(),
            offset: None,
            limit: None,
            with_ties: false,
            tables: Vec::new(),
            spelling: 0,
        }
    }
}

impl Query {
    /// Whether it only selects a few short literals, so that binding it takes no time and never waits.
    pub fn is_trivial(&self) -> bool {
        const MOST: usize = 16;
        let is_short = |(expr, _): &(Expr, _)| match &expr.kind {
            ExprKind::Null | ExprKind::Bool(_) => true,
            ExprKind::Number(text) | ExprKind::String(text) => text.len() <= MOST,
            _ => false,
        };
        let Self { with: None, body: QueryBody::Select(select), offset: None, limit: None, .. } =
            self
        else {
            return false;
        };
        matches!(**select, Select { distinct: None, filter: None, having: None, .. })
            && self.order_by.is_empty()
            && select.from.is_empty()
            && select.group_by.is_empty()
            && select.windows.is_empty()
            && select.items.len() <= MOST
            && select.items.iter().all(is_short)
    }

    /// Whether no clause stands around the body.
    pub(crate) fn is_bare(&self) -> bool {
        self.with.is_none()
            && self.order_by.is_empty()
            && self.offset.is_none()
            && self.limit.is_none()
    }
}

impl ExprKind {
    pub(crate) fn at(self, at: usize) -> Expr {
        Expr { kind: self, at }
    }

    /// A plain call of a built-in function.
    pub(crate) fn call(name: &str, args: Vec<Expr>) -> Self {
        let schema = Some("pg_catalog".into());
        Self::Call(Box::new(Call { schema, name: name.into(), args, ..Call::default() }))
    }
}

impl Expr {
    pub(crate) fn negated_if(self, negate: bool) -> Self {
        let at = self.at;
        if negate { ExprKind::Not(self.into()).at(at) } else { self }
    }
}

impl SpecialForm {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Coalesce => "coalesce",
            Self::NullIf => "nullif",
            Self::Greatest => "greatest",
            Self::Least => "least",
            Self::Grouping => "grouping",
        }
    }
}

impl SetOperator {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Union => "UNION",
            Self::Intersect => "INTERSECT",
            Self::Except => "EXCEPT",
        }
    }
}
