//! Finds the options and grants that name something which does not exist.

use super::inventory::Inventory;
use super::{Finding, Verdict};
use crate::access::{Pattern, Users};
use crate::config::Config;

/// Whether the key of a section of options names this table.
pub(super) fn is_key_of(key: &str, schema: &str, table: &str) -> bool {
    table_in(key, schema) == Some(table) || (schema == "public" && key == table)
}

fn table_in<'a>(key: &'a str, schema: &str) -> Option<&'a str> {
    key.strip_prefix(schema)?.strip_prefix('.')
}

pub(super) fn of_options(config: &Config, inventories: &[Inventory<'_>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for inventory in inventories {
        for key in config.option_keys(inventory.name) {
            let may_hold = |schema: &str| schema == "public" || table_in(key, schema).is_some();
            if !inventory.may_have_table(may_hold, |schema, table| is_key_of(key, schema, table)) {
                let cause = format!("there is no table \"{key}\"");
                findings.push((format!("options in {}", inventory.name), Verdict::Failed(cause)));
            }
        }
    }
    findings
}

pub(super) fn of_grants(users: &Users, inventories: &[Inventory<'_>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, user) in users.iter() {
        for (right, patterns) in [("read", &user.read), ("write", &user.write)] {
            for pattern in patterns.iter() {
                let Some(lacking) = lacking(pattern, inventories) else { continue };
                let cause = format!("{right} = \"{}\" matches no {lacking}", pattern.text);
                let may_be_created = lacking != "catalog"
                    && users.iter().flat_map(|(_, it)| it.write.iter()).any(|it| it.meets(pattern));
                let verdict = match may_be_created {
                    true => Verdict::Warning(format!("{cause} yet")),
                    false => Verdict::Failed(cause),
                };
                findings.push((format!("user {name}"), verdict));
            }
        }
    }
    findings
}

/// The first part of a pattern that matches nothing. A bare `*` may stand for nothing.
fn lacking(pattern: &Pattern, inventories: &[Inventory<'_>]) -> Option<&'static str> {
    let [catalog, schema, table] = &pattern.parts;
    let mut catalogs = inventories.iter().filter(|it| catalog.matches(it.name));
    let in_schema = |name: &str| schema.matches(name);
    if catalogs.clone().next().is_none() {
        Some("catalog")
    } else if schema.pattern() != "*" && !catalogs.clone().any(|it| it.may_have_schema(in_schema)) {
        Some("schema")
    } else if table.pattern() != "*"
        && !catalogs.any(|it| it.may_have_table(in_schema, |_, name| table.matches(name)))
    {
        Some("table")
    } else {
        None
    }
}
