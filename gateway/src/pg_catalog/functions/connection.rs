//! Functions that describe the connection and the server.

use std::env::consts::{ARCH, OS};

use lakegate_sql::{Error, Result};

use super::Functions;
use crate::pg_catalog::relations::UTF8;
use crate::pg_catalog::value::Value;
use crate::scope::{Scope, Severity, with_implicit_schemas};
use crate::settings::SERVER_VERSION;

/// PostgreSQL's encodings, in the order of their numbers.
#[rustfmt::skip]
const ENCODINGS: [&str; 42] = [
    "SQL_ASCII", "EUC_JP", "EUC_CN", "EUC_KR", "EUC_TW", "EUC_JIS_2004", "UTF8", "MULE_INTERNAL",
    "LATIN1", "LATIN2", "LATIN3", "LATIN4", "LATIN5", "LATIN6", "LATIN7", "LATIN8", "LATIN9",
    "LATIN10", "WIN1256", "WIN1258", "WIN866", "WIN874", "KOI8R", "WIN1251", "WIN1252",
    "ISO_8859_5", "ISO_8859_6", "ISO_8859_7", "ISO_8859_8", "WIN1250", "WIN1253", "WIN1254",
    "WIN1255", "WIN1257", "KOI8U", "SJIS", "BIG5", "GBK", "UHC", "GB18030", "JOHAB",
    "SHIFT_JIS_2004",
];

pub(super) fn register(f: &mut Functions<'_>) {
    identity(f);
    transactions(f);
    server(f);
    encodings(f);
    advisory_locks(f);
}

fn identity(f: &mut Functions<'_>) {
    for name in ["current_user", "current_role", "session_user", "user", "getpgusername"] {
        f.add(name, &[], "name", async |scope, _| Ok(scope.user().into()));
    }
    f.constant("system_user", &[], "text", Value::Null);
    for name in ["current_database", "current_catalog"] {
        f.add(name, &[], "name", async |scope, _| Ok(scope.database().into()));
    }
    f.add("current_schema", &[], "name", async |scope, _| {
        Ok(scope.existing_search_path().await?.first().into())
    });
    f.add("current_schemas", &["bool"], "_name", async |scope, args| {
        let path = scope.existing_search_path().await?;
        Ok(Value::from_iter(if args[0].is_true() { with_implicit_schemas(path) } else { path }))
    });
    f.add("current_query", &[], "text", async |scope, _| {
        Ok((&scope.backend().activity().query).into())
    });
    f.add("pg_backend_pid", &[], "int4", async |scope, _| Ok(scope.backend().pid.into()));
    f.add("inet_client_addr", &[], "inet", async |scope, _| {
        Ok(scope.backend().client.address.ip().to_string().into())
    });
    f.add("host", &["inet"], "text", async |_, args| Ok(args[0].text().into()));
    f.add("inet_client_port", &[], "int4", async |scope, _| {
        Ok(scope.backend().client.address.port().into())
    });
    f.constant("pg_my_temp_schema", &[], "oid", 0.into());
    f.constant("pg_is_other_temp_schema", &["oid"], "bool", false.into());
    f.constant("pg_blocking_pids", &["int4"], "_int4", Value::List(Vec::new()));
    f.constant("pg_trigger_depth", &[], "int4", 0.into());
}

/// Tools compare transaction IDs to find what changed. Here every object always looks new.
fn transactions(f: &mut Functions<'_>) {
    f.add("txid_current", &[], "int8", async |scope, _| {
        Ok(scope.backend().activity().transaction_start.into())
    });
    f.constant("txid_current_if_assigned", &[], "int8", Value::Null);
    f.constant("age", &["xid"], "int4", 0.into());
}

fn server(f: &mut Functions<'_>) {
    let postgresql = SERVER_VERSION.split(' ').next().unwrap_or_default();
    let lakegate = env!("CARGO_PKG_VERSION");
    // Tools parse this, and some expect the second word to be followed by "on".
    let version =
        format!("PostgreSQL {postgresql} on {ARCH}-{OS}, Lakegate {lakegate}, {}-bit", usize::BITS);
    f.constant("version", &[], "text", version.into());
    f.add("pg_postmaster_start_time", &[], "timestamptz", async |scope, _| {
        Ok(scope.server().started_at.into())
    });
    f.add("pg_conf_load_time", &[], "timestamptz", async |scope, _| {
        Ok(scope.realm.loaded_at.into())
    });
    f.constant("inet_server_addr", &[], "inet", Value::Null);
    f.constant("inet_server_port", &[], "int4", Value::Null);
    f.constant("pg_is_in_recovery", &[], "bool", false.into());
    f.constant("pg_is_wal_replay_paused", &[], "bool", false.into());
    f.constant("pg_last_xact_replay_timestamp", &[], "timestamptz", Value::Null);
    for name in ["pg_last_wal_receive_lsn", "pg_last_wal_replay_lsn"] {
        f.constant(name, &[], "pg_lsn", Value::Null);
    }
    f.constant("pg_jit_available", &[], "bool", false.into());
    f.constant("pg_notification_queue_usage", &[], "float8", 0.into());
    let extension = [("name", "name"), ("default_version", "text"), ("comment", "text")];
    for (name, columns) in [
        ("pg_available_extensions", &extension[..]),
        ("pg_listening_channels", &[("pg_listening_channels", "text")]),
    ] {
        f.set(name, &[], columns, async |_, _| Ok(Value::List(Vec::new())));
    }
    let columns = [("name", "text"), ("setting", "text"), ("unit", "text"), ("category", "text")];
    f.set("pg_show_all_settings", &[], &columns, async |scope, _| {
        let rows = scope.settings().rows().into_iter().map(|row| {
            Value::from_iter([Some(row.name), Some(&row.setting), row.unit, Some(row.category)])
        });
        Ok(rows.collect())
    });
}

fn encodings(f: &mut Functions<'_>) {
    f.constant("getdatabaseencoding", &[], "name", ENCODINGS[UTF8 as usize].into());
    f.add("pg_client_encoding", &[], "name", async |scope, _| {
        Ok(scope.settings().value("client_encoding").into())
    });
    f.add("pg_encoding_to_char", &["int4"], "name", async |_, args| {
        let name = usize::try_from(args[0].number()).ok().and_then(|index| ENCODINGS.get(index));
        Ok(name.copied().unwrap_or_default().into())
    });
    f.add("pg_char_to_encoding", &["name"], "int4", async |_, args| {
        let plain = |name: &str| name.replace(['-', '_'], "").to_ascii_uppercase();
        let number = ENCODINGS.iter().position(|name| plain(name) == plain(args[0].text()));
        Ok(number.map_or(Value::from(-1), Value::from))
    });
}

/// No lock can be taken, since replicas share nothing. Pools release locks all the same.
fn advisory_locks(f: &mut Functions<'_>) {
    f.constant("pg_advisory_unlock_all", &[], "void", "".into());
    for key in [&["int8"][..], &["int4", "int4"]] {
        for name in ["pg_advisory_unlock", "pg_advisory_unlock_shared"] {
            f.add(name, key, "bool", unlock);
        }
        for (name, result) in [
            ("pg_advisory_lock", "void"),
            ("pg_advisory_lock_shared", "void"),
            ("pg_advisory_xact_lock", "void"),
            ("pg_advisory_xact_lock_shared", "void"),
            ("pg_try_advisory_lock", "bool"),
            ("pg_try_advisory_lock_shared", "bool"),
            ("pg_try_advisory_xact_lock", "bool"),
            ("pg_try_advisory_xact_lock_shared", "bool"),
        ] {
            f.add(name, key, result, async |_, _| Err(Error::unsupported("an advisory lock")));
        }
    }
}

async fn unlock(scope: &Scope, _: &[Value]) -> Result<Value> {
    scope.notice(Severity::Warning, lakegate_sql::error!(Warning, "you don't own this lock"));
    Ok(false.into())
}
