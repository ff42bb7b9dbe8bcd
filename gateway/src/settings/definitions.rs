//! The table of settings.

use std::sync::LazyLock;

use datafusion::common::HashMap;

use super::kind::Kind::{self, Bool, Choice, Integer, Real, Text};
use super::kind::Unit;

/// The PostgreSQL release whose behaviour Lakegate follows.
pub(crate) const SERVER_VERSION: &str = "17.0";

/// A built-in setting.
#[derive(Debug)]
pub(super) struct Definition {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) default: &'static str,
    pub(super) description: &'static str,
    pub(super) category: &'static str,
    pub(super) access: Access,
    /// Whether clients are told of every change.
    pub(super) reported: bool,
    /// Whether `SHOW ALL` and `pg_settings` include it.
    pub(super) listed: bool,
}

/// Which values a client may give a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Any,
    /// PostgreSQL has others, which Lakegate cannot honour.
    Only(&'static [&'static str]),
    ReadOnly,
}

impl Definition {
    /// The setting of this name, in any case.
    pub(super) fn find(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<String, &Definition>> = LazyLock::new(|| {
            let spellings = |row: &'static Definition| {
                [(row.name.to_owned(), row), (row.name.to_ascii_lowercase(), row)]
            };
            DEFINITIONS.iter().flat_map(spellings).collect()
        });
        BY_NAME.get(name).or_else(|| BY_NAME.get(&name.to_ascii_lowercase())).copied()
    }

    fn only(self, honoured: &'static [&'static str]) -> Self {
        Self { access: Access::Only(honoured), ..self }
    }

    fn read_only(self) -> Self {
        Self { access: Access::ReadOnly, ..self }
    }

    fn reported(self) -> Self {
        Self { reported: true, ..self }
    }

    fn unlisted(self) -> Self {
        Self { listed: false, ..self }
    }
}

fn row(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    description: &'static str,
) -> Definition {
    let (access, reported, listed) = (Access::Any, false, true);
    Definition { name, kind, default, description, category: "", access, reported, listed }
}

const INT_MAX: i64 = i32::MAX as i64;
const MILLISECONDS: Kind = Integer(Unit::Milliseconds, 0, INT_MAX);
const SECONDS: Kind = Integer(Unit::Seconds, 0, INT_MAX);
const COUNT: Kind = Integer(Unit::None, 0, INT_MAX);
const KILOBYTES: Kind = Integer(Unit::Kilobytes, 64, INT_MAX);
const BLOCKS: Kind = Integer(Unit::Blocks, 0, INT_MAX);
const COST: Kind = Real(-1.0, 1e15);
const ISOLATION: Kind =
    Choice(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const PLAIN_LOCALES: &[&str] = &["C", "POSIX", "C.UTF-8", "C.utf8"];

pub(super) static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let groups = [
        ("Lakegate", lakegate()),
        ("Client Connection Defaults / Statement Behavior", statements()),
        ("Client Connection Defaults / Locale and Formatting", formatting()),
        ("Version and Platform Compatibility", dialect()),
        ("Preset Options", presets()),
        ("Accepted Without Effect", without_effect()),
    ];
    let label = |(category, rows): (_, Vec<_>)| {
        rows.into_iter().map(move |row| Definition { category, ..row })
    };
    groups.into_iter().flat_map(label).collect()
});

#[rustfmt::skip]
fn lakegate() -> Vec<Definition> {
    vec![
        row("lakegate.max_staleness", Integer(Unit::Milliseconds, -1, INT_MAX), "-1", "How old a table's pointer or listing may be; -1 leaves it to the catalog."),
        row("lakegate.pushdown", Bool, "on", "Whether filters and metadata are used to skip data."),
        row("lakegate.result_cache", Bool, "on", "Whether an earlier result may be reused."),
        row("lakegate.distribute", Choice(&["auto", "always", "never"]), "auto", "Whether queries run on workers."),
        row("lakegate.max_scan_bytes", Integer(Unit::Bytes, -1, i64::MAX), "-1", "The most that a query may read; -1 is no limit."),
        row("lakegate.trust_bounds", Bool, "on", "Whether a file's bounds are taken for its least and greatest values."),
        row("lakegate.skip_archived", Bool, "off", "Whether archived files are left out, with a warning."),
        row("lakegate.version", Text, env!("CARGO_PKG_VERSION"), "The version of Lakegate.").read_only(),
    ]
}

#[rustfmt::skip]
fn statements() -> Vec<Definition> {
    let levels = &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];
    vec![
        row("application_name", Kind::Label, "", "The name under which the connection is listed.").reported(),
        row("search_path", Kind::Names, "\"$user\", public", "The schemas in which unqualified names are looked up."),
        row("client_min_messages", Choice(levels), "notice", "The lowest level of message that the client receives."),
        row("statement_timeout", MILLISECONDS, "0", "How long a statement may run; 0 is no limit."),
        row("transaction_timeout", MILLISECONDS, "0", "How long a transaction may last before its connection is closed."),
        row("idle_in_transaction_session_timeout", MILLISECONDS, "0", "How long a connection may be idle inside a transaction."),
        row("idle_session_timeout", MILLISECONDS, "0", "How long a connection may be idle outside a transaction."),
        row("default_transaction_isolation", ISOLATION, "read committed", "The isolation level of new transactions."),
        row("default_transaction_read_only", Bool, "off", "Whether new transactions are read-only.").reported(),
        row("default_transaction_deferrable", Bool, "off", "Whether new transactions are deferrable."),
        row("transaction_isolation", ISOLATION, "read committed", "The isolation level of this transaction."),
        row("transaction_read_only", Bool, "off", "Whether this transaction is read-only."),
        row("transaction_deferrable", Bool, "off", "Whether this transaction is deferrable."),
        row("session_authorization", Kind::Role, "", "The connected user.").reported().unlisted(),
        row("role", Kind::Role, "none", "The current role.").unlisted(),
    ]
}

#[rustfmt::skip]
fn formatting() -> Vec<Definition> {
    let intervals = &["postgres", "postgres_verbose", "sql_standard", "iso_8601"];
    vec![
        row("TimeZone", Kind::TimeZone, "UTC", "The zone in which timestamps are read and shown.").reported(),
        row("DateStyle", Kind::DateStyle, "ISO, MDY", "How dates are shown, and the order of their fields.").reported(),
        row("IntervalStyle", Choice(intervals), "postgres", "How intervals are shown.").reported(),
        row("extra_float_digits", Integer(Unit::None, -15, 3), "1", "Above 0, floats are shown exactly; otherwise rounded."),
        row("bytea_output", Choice(&["escape", "hex"]), "hex", "How bytea is shown."),
        row("client_encoding", Kind::Encoding, "UTF8", "The encoding of text on the wire.").only(&["UTF8", "SQL_ASCII"]).reported(),
        row("lc_messages", Text, "C", "The locale of messages.").only(&["C", "POSIX", "C.UTF-8", "C.utf8", "en_US.UTF-8"]),
        row("lc_monetary", Text, "C", "The locale of currency in to_char.").only(PLAIN_LOCALES),
        row("lc_numeric", Text, "C", "The locale of numbers in to_char.").only(PLAIN_LOCALES),
        row("lc_time", Text, "C", "The locale of dates in to_char.").only(PLAIN_LOCALES),
        row("timezone_abbreviations", Text, "Default", "The set of time zone abbreviations.").only(&["Default"]),
    ]
}

#[rustfmt::skip]
fn dialect() -> Vec<Definition> {
    vec![
        row("standard_conforming_strings", Bool, "on", "Whether a backslash in a plain string is itself.").only(&["on"]).reported(),
        row("backslash_quote", Choice(&["safe_encoding", "on", "off"]), "safe_encoding", "Whether \\' may stand for a quote in an escape string.").only(&["safe_encoding", "on"]),
        row("array_nulls", Bool, "on", "Whether NULL in an array's text is a null element.").only(&["on"]),
        row("transform_null_equals", Bool, "off", "Whether = NULL means IS NULL.").only(&["off"]),
        row("quote_all_identifiers", Bool, "off", "Whether generated SQL quotes every name.").only(&["off"]),
    ]
}

#[rustfmt::skip]
fn presets() -> Vec<Definition> {
    let rows = [
        row("server_version", Text, SERVER_VERSION, "The PostgreSQL release that is followed.").reported(),
        row("server_version_num", COUNT, "170000", "That release as a number."),
        row("server_encoding", Text, "UTF8", "The encoding of stored text.").reported(),
        row("integer_datetimes", Bool, "on", "Whether times are counted in integers.").reported(),
        row("in_hot_standby", Bool, "off", "Whether the server is a standby.").reported(),
        row("is_superuser", Bool, "off", "Whether the user is a superuser.").reported().unlisted(),
        row("max_identifier_length", COUNT, "63", "The length of name that PostgreSQL would keep."),
        row("max_function_args", COUNT, "100", "The most arguments of a PostgreSQL function."),
        row("max_index_keys", COUNT, "32", "The most columns of a PostgreSQL index."),
        row("block_size", COUNT, "8192", "The unit of relpages."),
        row("max_connections", COUNT, "5000", "The most connections at once."),
        row("max_prepared_transactions", COUNT, "0", "The most transactions prepared for two-phase commit."),
        row("ssl", Bool, "off", "Whether TLS is offered."),
        row("wal_level", Choice(&["minimal", "replica", "logical"]), "minimal", "What replication could rely on."),
        row("cluster_name", Text, "", "The name of this server."),
    ];
    rows.into_iter().map(Definition::read_only).collect()
}

/// Settings for machinery that Lakegate lacks. None can change a result, and tools set them freely.
#[rustfmt::skip]
fn without_effect() -> Vec<Definition> {
    let planner = "Tunes PostgreSQL's planner.";
    let memory = "Sizes PostgreSQL's memory; see limits.memory.";
    let writes = "Concerns objects that PostgreSQL writes.";
    let network = "Tunes PostgreSQL's sockets.";
    let mut rows = vec![
        row("lock_timeout", MILLISECONDS, "0", "Limits waits for locks, of which there are none."),
        row("row_security", Bool, "on", "Applies row policies, of which there are none."),
        row("escape_string_warning", Bool, "on", "Concerns non-standard strings, which are refused."),
        row("restrict_nonsystem_relation_kind", Text, "", "Guards pg_dump against changed objects."),
        row("default_text_search_config", Text, "pg_catalog.english", "Concerns text search, which is refused."),
        row("xmloption", Choice(&["content", "document"]), "content", "Concerns xml, which is refused."),
        row("xmlbinary", Choice(&["base64", "hex"]), "base64", "Concerns xml, which is refused."),
        row("synchronous_commit", Choice(&["local", "remote_write", "remote_apply", "on", "off"]), "on", writes),
        row("check_function_bodies", Bool, "on", writes),
        row("default_tablespace", Text, "", writes),
        row("temp_tablespaces", Text, "", writes),
        row("default_table_access_method", Text, "heap", writes),
        row("default_toast_compression", Choice(&["pglz", "lz4"]), "pglz", writes),
        row("password_encryption", Choice(&["md5", "scram-sha-256"]), "scram-sha-256", writes),
        row("scram_iterations", COUNT, "4096", writes).reported(),
        row("ssl_renegotiation_limit", Integer(Unit::None, 0, 0), "0", "Obsolete, but older drivers set it.").unlisted(),
        row("default_with_oids", Bool, "off", "Obsolete, but older dumps set it.").only(&["off"]).unlisted(),
        row("work_mem", KILOBYTES, "4096", memory),
        row("maintenance_work_mem", KILOBYTES, "65536", memory),
        row("temp_buffers", BLOCKS, "1024", memory),
        row("hash_mem_multiplier", Real(1.0, 1000.0), "2", memory),
        row("tcp_keepalives_idle", SECONDS, "0", network),
        row("tcp_keepalives_interval", SECONDS, "0", network),
        row("tcp_keepalives_count", COUNT, "0", network),
        row("tcp_user_timeout", MILLISECONDS, "0", network),
        row("client_connection_check_interval", MILLISECONDS, "0", network),
        row("plan_cache_mode", Choice(&["auto", "force_generic_plan", "force_custom_plan"]), "auto", planner),
        row("constraint_exclusion", Choice(&["partition", "on", "off"]), "partition", planner),
        row("effective_cache_size", BLOCKS, "524288", planner),
        row("min_parallel_table_scan_size", BLOCKS, "1024", planner),
        row("min_parallel_index_scan_size", BLOCKS, "64", planner),
        row("cursor_tuple_fraction", Real(0.0, 1.0), "0.1", planner),
    ];
    let counts = [
        ("default_statistics_target", "100"), ("effective_io_concurrency", "1"),
        ("from_collapse_limit", "8"), ("join_collapse_limit", "8"), ("geqo_threshold", "12"),
        ("max_parallel_workers", "8"), ("max_parallel_workers_per_gather", "2"),
    ];
    let costs = [
        ("seq_page_cost", "1"), ("random_page_cost", "4"), ("cpu_tuple_cost", "0.01"),
        ("cpu_index_tuple_cost", "0.005"), ("cpu_operator_cost", "0.0025"),
        ("parallel_setup_cost", "1000"), ("parallel_tuple_cost", "0.1"),
        ("jit_above_cost", "100000"), ("jit_inline_above_cost", "500000"),
        ("jit_optimize_above_cost", "500000"),
    ];
    let on = [
        "enable_async_append", "enable_bitmapscan", "enable_gathermerge", "enable_hashagg",
        "enable_hashjoin", "enable_incremental_sort", "enable_indexonlyscan", "enable_indexscan",
        "enable_material", "enable_memoize", "enable_mergejoin", "enable_nestloop",
        "enable_parallel_append", "enable_parallel_hash", "enable_partition_pruning",
        "enable_seqscan", "enable_sort", "enable_tidscan", "geqo", "synchronize_seqscans",
        "enable_group_by_reordering", "enable_presorted_aggregate", "parallel_leader_participation",
    ];
    let off = ["enable_partitionwise_aggregate", "enable_partitionwise_join", "jit"];
    rows.extend(counts.map(|(name, default)| row(name, COUNT, default, planner)));
    rows.extend(costs.map(|(name, default)| row(name, COST, default, planner)));
    rows.extend(on.map(|name| row(name, Bool, "on", planner)));
    rows.extend(off.map(|name| row(name, Bool, "off", planner)));
    rows
}
