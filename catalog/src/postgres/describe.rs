//! Reads the source's system catalogs, and gives each of its columns one of our types.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakegate_sql::types::{Column, NO_TYPMOD, Oid, Type};
use lakegate_sql::{Error, Result, SqlState, error};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::snapshot::Purpose;
use super::{PostgresTable, Reading, Snapshot, Source};
use crate::wording::counted;
use crate::{Lookup, TableEntry, TableName};

/// The first version with `date_trunc` in a named zone, and with `name = text`.
const OLDEST_VERSION: i32 = 120_000;
const INET: Oid = 869;
const MAX_DIMENSIONS: i32 = 6;

const SCHEMAS: &str = "
    SELECT n.oid, n.nspname FROM pg_catalog.pg_namespace n
    WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

/// Tables, partitioned tables, foreign tables, views and materialised views.
const RELATIONS: &str = "pg_catalog.pg_class c
    ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p', 'f', 'v', 'm')";

/// What is left of a column's type beneath its domains and arrays.
const BASE_TYPE: &str = "
    WITH RECURSIVE layer(depth, oid, typmod, arrays, dimensions) AS (
        SELECT 0, a.atttypid, a.atttypmod, 0, a.attndims::int4
        UNION ALL
        SELECT depth + 1, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
            greatest(typmod, t.typtypmod), arrays + (t.typtype <> 'd')::int4,
            greatest(dimensions, t.typndims)
        FROM layer JOIN pg_catalog.pg_type t ON t.oid = layer.oid
        WHERE t.typtype = 'd' OR t.typoutput = 'pg_catalog.array_out'::regproc)
    SELECT * FROM layer ORDER BY depth DESC LIMIT 1";

pub(super) async fn schemas(source: &Arc<Source>, lookup: &Lookup) -> Result<Vec<String>> {
    let rows = ask(source, format!("{SCHEMAS} ORDER BY 2"), &[], Purpose::Listing, lookup).await?;
    rows.iter().map(|row| field(row, "nspname")).collect()
}

pub(super) async fn tables(
    source: &Arc<Source>,
    schema: &str,
    lookup: &Lookup,
) -> Result<Vec<TableEntry>> {
    let sql = format!(
        "SELECT c.relname, c.relkind = 'v' AS is_view FROM ({SCHEMAS}) n JOIN {RELATIONS}
        WHERE n.nspname = $1::text"
    );
    let entry = |row: &Row| {
        Ok(TableEntry { name: field(row, "relname")?, is_view: field(row, "is_view")? })
    };
    ask(source, sql, &[schema], Purpose::Listing, lookup).await?.iter().map(entry).collect()
}

pub(super) async fn table(
    source: &Arc<Source>,
    name: &TableName,
    lookup: &Lookup,
) -> Result<Option<PostgresTable>> {
    // Compared as text, a long name is not cut short to match another.
    let sql = format!(
        "SELECT c.reltuples::int8 AS rows, c.relpages * current_setting('block_size')::int8 AS bytes,
            obj_description(c.oid, 'pg_class') AS comment, getdatabaseencoding() = 'UTF8' AS is_utf8,
            a.attname, a.atttypid, a.attnotnull, col_description(c.oid, a.attnum) AS column_comment,
            a.attcollation NOT IN (0, 100) AS has_collation,
            base.oid, base.typmod, base.arrays, base.dimensions
        FROM ({SCHEMAS}) n JOIN {RELATIONS}
        LEFT JOIN pg_catalog.pg_attribute a
            ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        CROSS JOIN LATERAL ({BASE_TYPE}) base
        WHERE n.nspname = $1::text AND c.relname = $2::text
        ORDER BY a.attnum"
    );
    let rows = ask(source, sql, &[&name.schema, &name.table], Purpose::Definition, lookup).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    let has_columns = field::<Option<String>>(first, "attname")?.is_some();
    let described = rows.iter().filter(|_| has_columns).map(column);
    let (columns, readings): (Vec<_>, Vec<_>) = described.collect::<Result<_>>()?;
    Ok(Some(PostgresTable {
        snapshot: Snapshot::new(source),
        name: name.clone(),
        readings: readings.into(),
        is_utf8: field(first, "is_utf8")?,
        bytes: field::<i64>(first, "bytes")?.try_into().unwrap_or(0),
        is_only: false,
        columns: columns.into(),
        comment: field(first, "comment")?,
        estimated_rows: field::<i64>(first, "rows")?.try_into().ok(),
    }))
}

/// What `lakegate check` says of a server.
pub(super) async fn server(source: &Arc<Source>) -> Result<String> {
    let sql = format!(
        "SELECT current_setting('server_version') AS version,
            current_setting('server_version_num')::int4 AS number,
            (SELECT count(*) FROM ({SCHEMAS}) n) AS schemas,
            EXISTS (SELECT FROM pg_catalog.pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl) AS ssl"
    );
    let rows = source.look_up(&sql, &[]).await?;
    let row = rows.first().ok_or_else(|| error!(IoError, "the server did not describe itself"))?;
    let (version, schemas): (String, i64) = (field(row, "version")?, field(row, "schemas")?);
    if field::<i32>(row, "number")? < OLDEST_VERSION {
        return Err(Error::unsupported(format!("PostgreSQL {version} as a source")));
    }
    let tls = if field(row, "ssl")? { "with" } else { "without" };
    let found = counted(schemas as usize, "schema");
    Ok(format!("{found} in PostgreSQL {version}, {tls} TLS"))
}

/// A transaction that holds a connection asks on that one, since a pooler may have no other left.
async fn ask(
    source: &Arc<Source>,
    sql: String,
    names: &[&str],
    purpose: Purpose,
    lookup: &Lookup,
) -> Result<Vec<Row>> {
    lookup.meter.catalog_calls.fetch_add(1, Ordering::Relaxed);
    let answer = match lookup.snapshots.upgrade() {
        Some(snapshots) => snapshots.of(source).ask(sql, names, purpose).await,
        None => source.look_up(&sql, names).await,
    };
    match answer {
        // A name that the source's encoding cannot spell names nothing there.
        Err(error) if error.state == SqlState::UntranslatableCharacter => Ok(Vec::new()),
        answer => answer,
    }
}

fn field<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T> {
    row.try_get(name).map_err(|cause| error!(IoError, "unexpected system catalog: {cause}"))
}

fn column(row: &Row) -> Result<(Column, Reading)> {
    let (base, arrays): (Oid, i32) = (field(row, "oid")?, field(row, "arrays")?);
    let own = own_type(base).filter(|_| arrays <= 1);
    let typmod = if own.is_some() { field(row, "typmod")? } else { NO_TYPMOD };
    let dimensions = match arrays {
        1 => field::<i32>(row, "dimensions")?.clamp(1, MAX_DIMENSIONS),
        _ => 0,
    };
    let ty = (0..dimensions).fold(own.unwrap_or(Type::Text), |ty, _| ty.array());

    let (mut before, mut after) = (String::new(), String::new());
    if base == INET && arrays == 0 {
        // Its cast to text adds a mask that it does not print.
        (before, after) = ("abbrev(".into(), ")".into());
    } else if base == INET && arrays == 1 {
        after = "::text::text[]".into();
    } else if field::<Oid>(row, "atttypid")? != ty.oid() {
        after = format!("::{}{}", ty.definition().name, if arrays == 1 { "[]" } else { "" });
    }
    // A column's own collation may find unlike strings equal, or clash with another column's.
    if field(row, "has_collation")? {
        (before, after) = (format!("({before}"), format!("{after} COLLATE \"C\")"));
    }
    let nullable = !field::<bool>(row, "attnotnull")?;
    let (name, comment) = (field::<String>(row, "attname")?, field(row, "column_comment")?);
    Ok((Column { typmod, nullable, comment, ..Column::new(name, ty) }, Reading { before, after }))
}

/// Our type for the source's, unless it must arrive as text. Every `numeric` takes the free form:
/// whatever its declared digits, it may hold NaN.
fn own_type(oid: Oid) -> Option<Type> {
    use Type as T;
    Type::from_oid(oid).filter(|ty| {
        matches!(ty, T::Bool | T::Int2 | T::Int4 | T::Int8 | T::Float4 | T::Float8 | T::Numeric(_))
            || matches!(ty, T::Text | T::Varchar | T::Bpchar | T::Json | T::Jsonb | T::Bytea)
            || matches!(ty, T::Date | T::Time | T::Timetz | T::Timestamp | T::Timestamptz)
            || matches!(ty, T::Interval | T::Uuid | T::Oid)
    })
}
