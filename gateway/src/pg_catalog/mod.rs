//! `pg_catalog` and `information_schema`, and the functions that describe the server.
//!
//! Nothing is stored. A relation in `relations` computes its rows when it is scanned, from the
//! lake's catalog (`lake`), the engine's own tables (`types`, `routines`) or the connection. It
//! sees the query's conditions (`request`) and what it is joined to (`joins`), and lists and loads
//! only the tables that can matter.

#[macro_use]
mod definition;

mod functions;
mod joins;
mod keys;
mod lake;
mod names;
mod oids;
mod relations;
mod request;
mod roles;
mod routines;
mod scan;
mod types;
mod value;

use std::sync::{Arc, OnceLock};

use lakegate_catalog::TableName;
use lakegate_sql::types::Oid;
use lakegate_sql::{Relation, RelationRows};

pub(crate) use self::functions::register;
pub(crate) use self::joins::FollowJoins;
pub(crate) use self::names::{object_name, object_oid};
use self::oids::{Identity, Oids};
use self::routines::Routines;
use self::scan::SystemTable;
use crate::scope::Scope;

/// What a server remembers about its objects.
#[derive(Default)]
pub(crate) struct Directory {
    oids: Oids,
    routines: OnceLock<Routines>,
}

/// The system relation of this name.
pub(crate) fn relation(scope: &Scope, schema: &str, name: &str) -> Option<Relation> {
    relations::named(schema, name).map(|definition| Relation {
        oid: definition.oid,
        path: [scope.database(), schema, name].map(str::to_owned),
        columns: Arc::clone(&definition.columns),
        rows: RelationRows::Table(Arc::new(SystemTable::new(definition, scope.clone()))),
    })
}

/// The OID of a lake table.
pub(crate) fn table_oid(scope: &Scope, catalog: &str, name: &TableName) -> Oid {
    Identity::Table(catalog.to_owned(), name.schema.clone(), name.table.clone()).oid(scope)
}
