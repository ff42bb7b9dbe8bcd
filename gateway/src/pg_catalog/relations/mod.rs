//! The relations of `pg_catalog` and `information_schema`, with PostgreSQL 17's OIDs and columns,
//! and those of `system`.

mod classes;
mod connections;
mod functions;
mod information_schema;
mod server;
mod system;
mod types;

use std::sync::LazyLock;

use lakegate_sql::types::Oid;

use super::definition::Definition;

pub(super) use self::classes::schema_comment;
pub(super) use self::functions::INTERNAL_LANGUAGE;
pub(super) use self::server::{DEFAULT_TABLESPACE, UTF8};

pub(super) const PG_CLASS: Oid = 1259;
const PG_NAMESPACE: Oid = 2615;

/// Every relation but those of `system`, sorted by schema and name.
pub(super) fn all() -> &'static [Definition] {
    &ALL
}

pub(super) fn named(schema: &str, name: &str) -> Option<&'static Definition> {
    if schema == "system" {
        return SYSTEM.iter().find(|known| known.name == name);
    }
    let found = ALL.binary_search_by(|known| (known.schema, known.name).cmp(&(schema, name)));
    found.ok().map(|index| &ALL[index])
}

static SYSTEM: LazyLock<Vec<Definition>> = LazyLock::new(system::definitions);

static ALL: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let groups = [
        classes::definitions(),
        connections::definitions(),
        functions::definitions(),
        information_schema::definitions(),
        server::definitions(),
        types::definitions(),
        include_str!("empty.txt").split("\n\n").skip(1).filter_map(empty).collect(),
    ];
    let mut all: Vec<Definition> = groups.into_iter().flatten().collect();
    all.sort_by_key(|definition| (definition.schema, definition.name));
    all
});

/// Reads one paragraph of `empty.txt`.
fn empty(paragraph: &'static str) -> Option<Definition> {
    let mut words = paragraph.split_whitespace();
    let (kind, (schema, name)) = (words.next()?, words.next()?.split_once('.')?);
    let oid = words.next()?.parse().ok()?;
    let columns: Vec<_> = words.map(|column| column.split_once(':')).collect::<Option<_>>()?;
    Some(Definition::new([schema, kind, name], oid, &columns, None))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use lakegate_sql::types::Type;

    use super::*;

    #[test]
    fn every_relation_is_declared_once_and_with_known_types() {
        assert!(all().iter().map(|relation| relation.oid).all_unique());
        assert!(all().iter().map(|relation| (relation.schema, relation.name)).all_unique());
        for relation in all() {
            assert!(relation.columns.iter().all(|c| c.ty != Type::Unknown), "{}", relation.name);
        }
    }
}
