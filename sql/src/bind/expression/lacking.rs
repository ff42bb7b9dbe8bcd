//! Functions that PostgreSQL has and Lakegate lacks. They are refused, not reported as unknown.

use crate::types::lacking;

/// The beginnings of the names of whole families.
const FAMILIES: &str = "brin_ cursor_to_xml database_to_xml enum_ gin_ hash lo_ macaddr pg_backup_ \
    pg_column_ pg_control_ pg_copy_ pg_create_ pg_current_ pg_event_trigger_ pg_get_ \
    pg_identify_object pg_logical_ pg_ls_ pg_read_ pg_replication_ pg_snapshot_ pg_stat_ pg_wal \
    pg_xact_ query_to_xml range_ schema_to_xml table_to_xml ts_ txid_ xml xpath";

const NAMES: &str = "abbrev area array_to_tsvector bound_box broadcast cash_words center currval \
    diagonal diameter family get_current_ts_config has_parameter_privilege height hostmask \
    icu_unicode_version inet_merge inet_same_family isclosed isempty isopen json_to_tsvector \
    jsonb_to_tsvector lastval loread lower_inc lower_inf lowrite \
    makeaclitem masklen multirange mxid_age netmask network nextval npoints numnode pclose \
    pg_collation_actual_version pg_collation_for pg_config pg_database_collation_actual_version \
    pg_describe_object pg_drop_replication_slot pg_export_snapshot pg_filenode_relation \
    pg_hba_file_rules pg_ident_file_mappings pg_import_system_collations pg_last_committed_xact \
    pg_lock_status pg_log_backend_memory_contexts pg_notify pg_promote pg_reload_conf \
    pg_rotate_logfile pg_settings_get_flags pg_split_walfile_name pg_switch_wal \
    pg_sync_replication_slots pg_tablespace_databases pg_visible_in_snapshot phraseto_tsquery \
    plainto_tsquery popen querytree radius set_masklen setval setweight slope strip \
    to_regcollation to_regoper to_tsquery to_tsvector tsquery_phrase tsvector_to_array upper_inc \
    upper_inf websearch_to_tsquery width";

/// Whether a name that the registry does not know is one of PostgreSQL's.
pub(super) fn is_lacking(name: &str) -> bool {
    lacking::named(name).is_some()
        || NAMES.split(' ').any(|it| it == name)
        || FAMILIES.split(' ').any(|it| name.starts_with(it))
}
