//! The relations that describe schemas, tables and columns.

use lakegate_sql::Result;
use lakegate_sql::types::{Column, Oid};

use super::{PG_CLASS, PG_NAMESPACE};
use crate::pg_catalog::definition::Definition;
use crate::pg_catalog::lake::{self, Class, Described, FEW_TABLES, PG_CATALOG, PUBLIC};
use crate::pg_catalog::request::Request;
use crate::pg_catalog::roles::{OWNER, OWNER_NAME};
use crate::pg_catalog::types::{self, PgType};

/// The access method of every table. Clients take any other for a sign of an extension.
pub(super) const HEAP: Oid = 2;

pub(super) fn definitions() -> Vec<Definition> {
    relations! { pg_catalog, request =>
        table pg_namespace = 2615, for schema in lake::schemas(&request.scope).await? => {
            oid: oid = schema.oid,
            nspname: name = &schema.name,
            nspowner: oid = OWNER,
            nspacl: _aclitem,
        }

        table pg_class = 1259, for (class, loaded) in classes(request).await? => {
            oid: oid = class.oid,
            relname: name = &class.name,
            relnamespace: oid = class.schema.oid,
            reltype: oid = 0,
            reloftype: oid = 0,
            relowner: oid = OWNER,
            relam: oid = if class.is_view { 0 } else { HEAP },
            relfilenode: oid = 0,
            reltablespace: oid = 0,
            relpages: int4 = 0,
            reltuples: float4 = (loaded.as_ref().and_then(|table| table.estimated_rows))
                .map_or(Value::from(-1), Value::from),
            relallvisible: int4 = 0,
            reltoastrelid: oid = 0,
            relhasindex: bool = false,
            relisshared: bool = false,
            relpersistence: char = 'p',
            relkind: char = class.kind(),
            relnatts: int2 = loaded.as_ref().map(|table| table.columns.len()),
            relchecks: int2 = 0,
            relhasrules: bool = false,
            relhastriggers: bool = false,
            relhassubclass: bool = false,
            relrowsecurity: bool = false,
            relforcerowsecurity: bool = false,
            relispopulated: bool = true,
            relreplident: char = if class.system.is_some() { 'n' } else { 'd' },
            relispartition: bool = false,
            relrewrite: oid = 0,
            relfrozenxid: xid = 0,
            relminmxid: xid = 0,
            relacl: _aclitem,
            reloptions: _text,
            relpartbound: pg_node_tree,
        }

        table pg_attribute = 1249, for attribute in request.attributes().await? => {
            attrelid: oid = attribute.class.oid,
            attname: name = &attribute.column().name,
            atttypid: oid = attribute.column().ty.oid(),
            attlen: int2 = type_of(attribute.column()).map(|ty| ty.length),
            attnum: int2 = attribute.number(),
            attcacheoff: int4 = -1,
            atttypmod: int4 = attribute.column().typmod,
            attndims: int2 = type_of(attribute.column()).map(|ty| i16::from(ty.is_array())),
            attbyval: bool = type_of(attribute.column()).map(PgType::is_passed_by_value),
            attalign: char = type_of(attribute.column()).map(PgType::alignment),
            attstorage: char = type_of(attribute.column()).map(PgType::storage),
            attcompression: char = "",
            attnotnull: bool = !attribute.column().nullable,
            atthasdef: bool = false,
            atthasmissing: bool = false,
            attidentity: char = "",
            attgenerated: char = "",
            attisdropped: bool = false,
            attislocal: bool = true,
            attinhcount: int2 = 0,
            attcollation: oid = type_of(attribute.column()).map(PgType::collation),
            attstattarget: int2,
            attacl: _aclitem,
            attoptions: _text,
            attfdwoptions: _text,
            attmissingval: anyarray,
        }

        table pg_description = 2609, for comment in comments(request).await? => {
            objoid: oid = comment.object,
            classoid: oid = comment.catalog,
            objsubid: int4 = comment.column,
            description: text = &comment.text,
        }

        view pg_tables = 12033, for table in matching(request, |class| !class.is_view).await? => {
            schemaname: name = &table.schema.name,
            tablename: name = &table.name,
            tableowner: name = OWNER_NAME,
            tablespace: name,
            hasindexes: bool = false,
            hasrules: bool = false,
            hastriggers: bool = false,
            rowsecurity: bool = false,
        }

        view pg_views = 12028, for (view, sql) in views(request, "definition").await? => {
            schemaname: name = &view.schema.name,
            viewname: name = &view.name,
            viewowner: name = OWNER_NAME,
            definition: text = sql.as_ref(),
        }

        view pg_stat_all_tables = 12142 or pg_stat_sys_tables = 12152 or pg_stat_user_tables = 12161,
        for (table, loaded) in tables_with_estimates(request).await? => {
            relid: oid = table.oid,
            schemaname: name = &table.schema.name,
            relname: name = &table.name,
            seq_scan: int8 = 0,
            last_seq_scan: timestamptz,
            seq_tup_read: int8 = 0,
            idx_scan: int8,
            last_idx_scan: timestamptz,
            idx_tup_fetch: int8,
            n_tup_ins: int8 = 0,
            n_tup_upd: int8 = 0,
            n_tup_del: int8 = 0,
            n_tup_hot_upd: int8 = 0,
            n_tup_newpage_upd: int8 = 0,
            n_live_tup: int8 = loaded.as_ref().and_then(|table| table.estimated_rows).unwrap_or(0),
            n_dead_tup: int8 = 0,
            n_mod_since_analyze: int8 = 0,
            n_ins_since_vacuum: int8 = 0,
            last_vacuum: timestamptz,
            last_autovacuum: timestamptz,
            last_analyze: timestamptz,
            last_autoanalyze: timestamptz,
            vacuum_count: int8 = 0,
            autovacuum_count: int8 = 0,
            analyze_count: int8 = 0,
            autoanalyze_count: int8 = 0,
        }

        view pg_statio_all_tables = 12170 or pg_statio_sys_tables = 12175
            or pg_statio_user_tables = 12179,
        for table in counted_tables(request).await? => {
            relid: oid = table.oid,
            schemaname: name = &table.schema.name,
            relname: name = &table.name,
            heap_blks_read: int8 = 0,
            heap_blks_hit: int8 = 0,
            idx_blks_read: int8,
            idx_blks_hit: int8,
            toast_blks_read: int8,
            toast_blks_hit: int8,
            tidx_blks_read: int8,
            tidx_blks_hit: int8,
        }
    }
}

fn type_of(column: &Column) -> Option<&'static PgType> {
    types::with_oid(column.ty.oid())
}

async fn matching(request: &Request, test: impl Fn(&Class) -> bool) -> Result<Vec<Class>> {
    Ok(request.classes().await?.into_iter().filter(test).collect())
}

/// The views, each with its query if the request reads the `column` that holds it.
pub(super) async fn views(request: &Request, column: &str) -> Result<Vec<(Class, Option<String>)>> {
    let views = matching(request, |class| class.is_view).await?;
    if !request.reads(column) {
        return Ok(views.into_iter().map(|view| (view, None)).collect());
    }
    let described = lake::describe_all(&request.scope, views).await.into_iter();
    Ok(described.map(|(view, found)| (view, found.and_then(|it| it.definition.clone()))).collect())
}

async fn classes(request: &Request) -> Result<Vec<Described>> {
    let classes = request.classes().await?;
    let counts_columns = request.reads("relnatts");
    // Navigators list tables with `SELECT *`, which must not load thousands to count their columns.
    if counts_columns && !request.reads_every_column() {
        return Ok(lake::describe_all(&request.scope, classes).await);
    }
    Ok(described_if_few(request, classes, counts_columns || request.reads("reltuples")).await)
}

/// The tables of a statistics view, whose name says whether it shows the system's or the user's.
async fn counted_tables(request: &Request) -> Result<Vec<Class>> {
    let view = request.relation.name;
    let shown = |class: &Class| {
        !class.is_view && !view.contains(if class.system.is_some() { "_user_" } else { "_sys_" })
    };
    matching(request, shown).await
}

async fn tables_with_estimates(request: &Request) -> Result<Vec<Described>> {
    let tables = counted_tables(request).await?;
    Ok(described_if_few(request, tables, request.reads("n_live_tup")).await)
}

/// An estimate is not worth loading many tables for. They look as if they were never analysed.
async fn described_if_few(request: &Request, classes: Vec<Class>, wanted: bool) -> Vec<Described> {
    let few = classes.iter().filter(|class| class.system.is_none()).count() <= FEW_TABLES;
    let (loaded, listed): (Vec<_>, Vec<_>) =
        classes.into_iter().partition(|class| wanted && (few || class.system.is_some()));
    let mut described = lake::describe_all(&request.scope, loaded).await;
    described.extend(listed.into_iter().map(|class| (class, None)));
    described
}

struct Comment {
    catalog: Oid,
    object: Oid,
    /// 0 for the object itself.
    column: usize,
    text: String,
}

/// The comment that PostgreSQL gives a schema with this OID.
pub(in crate::pg_catalog) fn schema_comment(schema: Oid) -> Option<&'static str> {
    match schema {
        PG_CATALOG => Some("system catalog schema"),
        PUBLIC => Some("standard public schema"),
        _ => None,
    }
}

async fn comments(request: &Request) -> Result<Vec<Comment>> {
    let mut comments = Vec::new();
    for object in [PG_CATALOG, PUBLIC] {
        let text = schema_comment(object).unwrap_or_default().to_owned();
        comments.push(Comment { catalog: PG_NAMESPACE, object, column: 0, text });
    }
    for (class, loaded) in lake::describe_all(&request.scope, request.classes().await?).await {
        let Some(table) = loaded else { continue };
        let of_columns = table.columns.iter().map(|column| &column.comment);
        for (column, text) in std::iter::once(&table.comment).chain(of_columns).enumerate() {
            if let Some(text) = text.clone() {
                comments.push(Comment { catalog: PG_CLASS, object: class.oid, column, text });
            }
        }
    }
    Ok(comments)
}
