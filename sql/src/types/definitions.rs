//! The table of built-in types, which also feeds `pg_type`.

use std::sync::LazyLock;

use super::{Fields, ObjectKind, Oid, Type};

/// `pg_type.typcategory`; a variant's value is its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "the manual's names")]
pub enum Category {
    Array = b'A',
    Boolean = b'B',
    DateTime = b'D',
    Numeric = b'N',
    Pseudo = b'P',
    String = b'S',
    Timespan = b'T',
    User = b'U',
    Unknown = b'X',
    Internal = b'Z',
}

/// What PostgreSQL fixes about a type that is not an array.
#[derive(Debug)]
pub struct Definition {
    /// The type in its most general form.
    pub ty: Type,
    /// Its OID.
    pub oid: Oid,
    /// The OID of its array type, or 0.
    pub array_oid: Oid,
    /// `pg_type.typname`
    pub name: &'static str,
    /// The name in SQL and in messages.
    pub sql_name: &'static str,
    /// `pg_type.typlen`
    pub length: i16,
    /// `pg_type.typcategory`
    pub category: Category,
}

/// Every type that is not an array.
pub fn definitions() -> &'static [Definition] {
    &DEFINITIONS
}

#[rustfmt::skip]
static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    use Category as C;
    use ObjectKind as K;
    let row = |ty, oid, array_oid, name, sql_name, length, category| Definition {
        ty, oid, array_oid, name, sql_name, length, category,
    };
    vec![
        row(Type::Unknown, 705, 0, "unknown", "unknown", -2, C::Unknown),
        row(Type::Bool, 16, 1000, "bool", "boolean", 1, C::Boolean),
        row(Type::Int2, 21, 1005, "int2", "smallint", 2, C::Numeric),
        row(Type::Int4, 23, 1007, "int4", "integer", 4, C::Numeric),
        row(Type::Int8, 20, 1016, "int8", "bigint", 8, C::Numeric),
        row(Type::Float4, 700, 1021, "float4", "real", 4, C::Numeric),
        row(Type::Float8, 701, 1022, "float8", "double precision", 8, C::Numeric),
        row(Type::NUMERIC, 1700, 1231, "numeric", "numeric", -1, C::Numeric),
        row(Type::Text, 25, 1009, "text", "text", -1, C::String),
        row(Type::Varchar, 1043, 1015, "varchar", "character varying", -1, C::String),
        row(Type::Bpchar, 1042, 1014, "bpchar", "character", -1, C::String),
        row(Type::Name, 19, 1003, "name", "name", 64, C::String),
        row(Type::Char, 18, 1002, "char", "\"char\"", 1, C::Internal),
        row(Type::Bytea, 17, 1001, "bytea", "bytea", -1, C::User),
        row(Type::Date, 1082, 1182, "date", "date", 4, C::DateTime),
        row(Type::Time, 1083, 1183, "time", "time without time zone", 8, C::DateTime),
        row(Type::Timetz, 1266, 1270, "timetz", "time with time zone", 12, C::DateTime),
        row(Type::Timestamp, 1114, 1115, "timestamp", "timestamp without time zone", 8, C::DateTime),
        row(Type::Timestamptz, 1184, 1185, "timestamptz", "timestamp with time zone", 8, C::DateTime),
        row(Type::Interval, 1186, 1187, "interval", "interval", 16, C::Timespan),
        row(Type::Uuid, 2950, 2951, "uuid", "uuid", 16, C::User),
        row(Type::Json, 114, 199, "json", "json", -1, C::User),
        row(Type::Jsonb, 3802, 3807, "jsonb", "jsonb", -1, C::User),
        row(Type::JsonPath, 4072, 4073, "jsonpath", "jsonpath", -1, C::User),
        row(Type::Oid, 26, 1028, "oid", "oid", 4, C::Numeric),
        row(Type::Xid, 28, 1011, "xid", "xid", 4, C::User),
        row(Type::Reg(K::Relation), 2205, 2210, "regclass", "regclass", 4, C::Numeric),
        row(Type::Reg(K::Type), 2206, 2211, "regtype", "regtype", 4, C::Numeric),
        row(Type::Reg(K::Function), 24, 1008, "regproc", "regproc", 4, C::Numeric),
        row(Type::Reg(K::FunctionWithArguments), 2202, 2207, "regprocedure", "regprocedure", 4, C::Numeric),
        row(Type::Reg(K::Operator), 2204, 2209, "regoperator", "regoperator", 4, C::Numeric),
        row(Type::Reg(K::Schema), 4089, 4090, "regnamespace", "regnamespace", 4, C::Numeric),
        row(Type::Reg(K::Role), 4096, 4097, "regrole", "regrole", 4, C::Numeric),
        row(Type::Int2Vector, 22, 1006, "int2vector", "int2vector", -1, C::Array),
        row(Type::OidVector, 30, 1013, "oidvector", "oidvector", -1, C::Array),
        row(Type::Opaque(27), 27, 1010, "tid", "tid", 6, C::User),
        row(Type::Opaque(194), 194, 0, "pg_node_tree", "pg_node_tree", -1, C::Internal),
        row(Type::Opaque(869), 869, 1041, "inet", "inet", -1, C::User),
        row(Type::Opaque(1033), 1033, 1034, "aclitem", "aclitem", 16, C::User),
        row(Type::Opaque(2277), 2277, 0, "anyarray", "anyarray", -1, C::Pseudo),
        row(Type::Opaque(3220), 3220, 3221, "pg_lsn", "pg_lsn", 8, C::User),
        row(Type::Record(Fields::default()), 2249, 2287, "record", "record", -1, C::Pseudo),
        row(Type::Void, 2278, 0, "void", "void", 4, C::Pseudo),
    ]
});

impl Type {
    /// The definition of this type or, for an array, of its elements. A lake value has `jsonb`'s.
    pub fn definition(&self) -> &'static Definition {
        let describes = |row: &&Definition| match (self.innermost(), &row.ty) {
            (Self::Numeric(_), Self::Numeric(_))
            | (Self::Record(_), Self::Record(_))
            | (Self::Nested(_), Self::Jsonb) => true,
            (ours, listed) => ours == listed,
        };
        DEFINITIONS.iter().find(describes).unwrap_or(&DEFINITIONS[0])
    }

    /// The multiple of bytes at which PostgreSQL stores values of this type.
    pub fn alignment(&self) -> usize {
        let element = self.definition();
        match (element.name, element.length) {
            ("record" | "anyarray" | "aclitem" | "interval" | "timetz", _) | (_, 8) => 8,
            _ if matches!(self, Self::Array(_)) => 4,
            (_, 2 | 6) => 2,
            ("uuid", _) | (_, 1 | 64 | -2) => 1,
            _ => 4,
        }
    }

    /// The type that a client names by OID.
    pub fn from_oid(oid: Oid) -> Option<Self> {
        DEFINITIONS.iter().find_map(|row| match oid {
            0 => None,
            _ if oid == row.oid => Some(row.ty.clone()),
            _ if oid == row.array_oid => Some(row.ty.clone().array()),
            _ => None,
        })
    }

    /// The type with this `pg_type.typname`.
    pub fn from_name(name: &str) -> Option<Self> {
        if let Some(element) = name.strip_prefix('_') {
            return Self::from_name(element).map(Self::array);
        }
        DEFINITIONS.iter().find(|row| row.name == name).map(|row| row.ty.clone())
    }
}
