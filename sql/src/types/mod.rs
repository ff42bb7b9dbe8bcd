//! PostgreSQL's types, their OIDs and names, and the Arrow type that holds each.

mod definitions;
pub mod lacking;
mod storage;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use definitions::{Category, Definition, definitions};

/// An object identifier.
pub type Oid = u32;

/// The type modifier of a value that has none.
pub const NO_TYPMOD: i32 = -1;

/// A SQL type. Modifiers such as `varchar(3)`'s length travel beside it, as a typmod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A quoted literal, `NULL` or a parameter, until its context gives it a type.
    Unknown,
    /// The result of a function that is called for its effect: an empty string.
    Void,
    /// `boolean`
    Bool,
    /// `smallint`
    Int2,
    /// `integer`
    Int4,
    /// `bigint`
    Int8,
    /// `real`. Every NaN in a plan is the positive one, which Arrow sorts last.
    Float4,
    /// `double precision`, with the same rule for NaN.
    Float8,
    /// `numeric`: a Decimal128 where all values have the same known scale. Otherwise each value
    /// is a byte string with its own scale and any number of digits.
    Numeric(Option<Digits>),
    /// `text`
    Text,
    /// `character varying`
    Varchar,
    /// `character`, stored with its padding.
    Bpchar,
    /// `name`, which is never truncated here: lake names may exceed 63 bytes.
    Name,
    /// `"char"`, stored as a string of at most one character.
    Char,
    /// `bytea`
    Bytea,
    /// `date`: days since 1970. The extreme values stand for the infinities.
    Date,
    /// `time`: microseconds since midnight.
    Time,
    /// `time with time zone`: 16 bytes, whose order is the values' order.
    Timetz,
    /// `timestamp`: microseconds since 1970. The extreme values stand for the infinities.
    Timestamp,
    /// `timestamp with time zone`: likewise, in UTC.
    Timestamptz,
    /// `interval`. Arrow's nanosecond field holds microseconds, for PostgreSQL's range.
    Interval,
    /// `uuid`
    Uuid,
    /// `json`: the text as it was given.
    Json,
    /// `jsonb`: the text as PostgreSQL prints it.
    Jsonb,
    /// `jsonpath`, stored as text.
    JsonPath,
    /// `oid`
    Oid,
    /// `xid`
    Xid,
    /// An OID that reads and prints as the name of an object.
    Reg(ObjectKind),
    /// `int2vector`: a list of `smallint` whose subscripts start at 0.
    Int2Vector,
    /// `oidvector`: a list of `oid` whose subscripts start at 0.
    OidVector,
    /// A type that only the system catalogs use, such as `aclitem`, stored as text.
    Opaque(Oid),
    /// An array with lower bound 1. Each further dimension is another level of `Array`.
    Array(Arc<Type>),
    /// An anonymous row. A field that was written as `NULL` is [`Type::Unknown`].
    Record(Fields),
    /// A lake value that has no PostgreSQL equal. Clients see `jsonb`.
    Nested(Arc<Nested>),
}

/// The names and types of a row's fields.
pub type Fields = Arc<[(String, Type)]>;

/// The shape of a [`Type::Nested`] value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nested {
    /// Named fields.
    Struct(Fields),
    /// Keys and values.
    Map(Type, Type),
    /// A list whose elements are not scalars.
    List(Type),
}

/// Bounds on a fixed-point number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digits {
    /// Digits in all, from 1 to 38.
    pub precision: u8,
    /// Digits after the point, from 0 to the precision.
    pub scale: u8,
}

/// What a [`Type::Reg`] value names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    /// `regclass`
    Relation,
    /// `regtype`
    Type,
    /// `regproc`
    Function,
    /// `regprocedure`
    FunctionWithArguments,
    /// `regoperator`
    Operator,
    /// `regnamespace`
    Schema,
    /// `regrole`
    Role,
}

/// A column of a table or a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// The name in its own case, without quotes.
    pub name: String,
    /// The type.
    pub ty: Type,
    /// The modifier as `pg_attribute.atttypmod` encodes it.
    pub typmod: i32,
    /// For a plain `numeric` that files hold in fixed point: the decimals that show even as zeros.
    #[serde(default)]
    pub least_scale: u8,
    /// False only if no row can hold NULL.
    pub nullable: bool,
    /// What `col_description` returns.
    pub comment: Option<String>,
}

impl Column {
    /// A nullable column. A fixed-point type gets the modifier that declares its digits.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let typmod = match ty.innermost() {
            Type::Numeric(Some(digits)) => digits.typmod(),
            _ => NO_TYPMOD,
        };
        Self { name: name.into(), ty, typmod, least_scale: 0, nullable: true, comment: None }
    }
}

impl Digits {
    /// The most digits that a Decimal128 holds.
    pub const MAX: u8 = 38;

    /// The modifier of `numeric(precision, scale)`.
    pub fn typmod(self) -> i32 {
        (i32::from(self.precision) << 16 | i32::from(self.scale)) + 4
    }
}

impl Type {
    /// `numeric` with no known scale. As a parameter it stands for every `numeric`.
    pub const NUMERIC: Self = Self::Numeric(None);

    /// `numeric` with a known scale.
    pub const fn decimal(precision: u8, scale: u8) -> Self {
        Self::Numeric(Some(Digits { precision, scale }))
    }

    /// This type, but with the digits that `typmod` declares for a `numeric` of no known scale, if
    /// fixed-point storage can hold them.
    pub fn with_declared_digits(&self, typmod: i32) -> Self {
        match self {
            Self::Numeric(None) if typmod >= 4 => {
                let (precision, scale) = ((typmod - 4) >> 16, (typmod - 4) & 0xFFFF);
                let fits = precision <= i32::from(Digits::MAX) && scale <= precision;
                if fits { Self::decimal(precision as u8, scale as u8) } else { Self::NUMERIC }
            }
            Self::Array(element) => element.with_declared_digits(typmod).array(),
            other => other.clone(),
        }
    }

    /// An array of this type.
    pub fn array(self) -> Self {
        Self::Array(Arc::new(self))
    }

    /// What one subscript yields, if this is an array or a vector.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(element),
            Self::Int2Vector => Some(&Self::Int2),
            Self::OidVector => Some(&Self::Oid),
            _ => None,
        }
    }

    /// This type without its array dimensions.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Array(element) => element.innermost(),
            other => other,
        }
    }

    /// The OID that clients see. Types with one OID differ only in how they are stored.
    pub fn oid(&self) -> Oid {
        match self {
            Self::Array(_) => self.definition().array_oid,
            _ => self.definition().oid,
        }
    }

    /// The category that steers implicit conversion.
    pub fn category(&self) -> Category {
        match self {
            Self::Array(_) => Category::Array,
            _ => self.definition().category,
        }
    }

    /// Whether ambiguous calls lean towards this type within its category.
    pub fn is_preferred(&self) -> bool {
        matches!(
            self,
            Self::Bool | Self::Float8 | Self::Oid | Self::Text | Self::Timestamptz | Self::Interval
        )
    }
}

/// The name that `format_type` gives.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let brackets = if matches!(self, Self::Array(_)) { "[]" } else { "" };
        write!(f, "{}{brackets}", self.definition().sql_name)
    }
}
