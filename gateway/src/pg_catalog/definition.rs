//! How a system relation is declared.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use lakegate_sql::Result;
use lakegate_sql::types::{Column, Oid, Type};

use super::request::Request;

/// Computes the columns that a scan asks for.
pub(super) type Rows = fn(&Request) -> BoxFuture<'_, Result<RecordBatch>>;

/// A relation of `pg_catalog`, `information_schema` or `system`.
#[derive(Debug)]
pub(super) struct Definition {
    pub(super) schema: &'static str,
    pub(super) name: &'static str,
    pub(super) oid: Oid,
    /// Whether PostgreSQL makes it a view. Here all are computed alike.
    pub(super) is_view: bool,
    pub(super) columns: Arc<[Column]>,
    /// `None` for a relation that is always empty.
    pub(super) rows: Option<Rows>,
}

impl Definition {
    /// `kind` is "table" or "view". Each column has a name and a `pg_type.typname`.
    pub(super) fn new(
        [schema, kind, name]: [&'static str; 3],
        oid: Oid,
        columns: &[(&str, &str)],
        rows: Option<Rows>,
    ) -> Self {
        let column = |(name, ty): &(&str, &str)| {
            Column::new(*name, Type::from_name(ty).unwrap_or(Type::Unknown))
        };
        let columns = columns.iter().map(column).collect();
        Self { schema, name, oid, is_view: kind == "view", columns, rows }
    }
}

/// Lists the definitions of one schema's relations. A column with no value is NULL. Relations
/// joined by `or` have the same columns, and tell themselves apart by [`Request::relation`].
///
/// ```text
/// relations! { pg_catalog, request =>
///     table pg_namespace = 2615, for schema in request.schemas().await? => {
///         oid: oid = schema.oid,
///         nspacl: _aclitem,
///     }
/// }
/// ```
macro_rules! relations {
    ($schema:ident, $request:ident => $(
        $kind:ident $name:ident = $oid:literal $(or $other:ident = $other_oid:literal)*,
        for $row:pat in $rows:expr => { $($column:ident: $ty:ident $(= $value:expr)?,)+ }
    )+) => {{
        use $crate::pg_catalog::definition::{Definition, Rows};
        use $crate::pg_catalog::value::Value;

        let mut definitions = Vec::new();
        $(
            #[allow(unused_variables, reason = "most columns are constant")]
            let rows: Rows = |$request| Box::pin(async move {
                let rows = $rows;
                $request.batch(&rows[..], &[$(&|$row| Value::from({ $($value)? })),+])
            });
            let columns = [$((stringify!($column), stringify!($ty))),+];
            for (name, oid) in [(stringify!($name), $oid) $(, (stringify!($other), $other_oid))*] {
                let path = [stringify!($schema), stringify!($kind), name];
                definitions.push(Definition::new(path, oid, &columns, Some(rows)));
            }
        )+
        definitions
    }};
}
