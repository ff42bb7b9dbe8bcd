//! The `has_*_privilege` functions. They answer for the connection's user, who sees only what is granted.

use itertools::iproduct;
use lakegate_sql::types::{ObjectKind, Oid};
use lakegate_sql::{Result, bail};

use super::Functions;
use crate::pg_catalog::oids::Identity;
use crate::pg_catalog::relations::{DEFAULT_TABLESPACE, INTERNAL_LANGUAGE};
use crate::pg_catalog::value::Value;
use crate::pg_catalog::{lake, names, roles};
use crate::scope::Scope;

/// What a privilege function asks about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Object(ObjectKind),
    Column,
    Database,
    Language,
    Tablespace,
    /// A kind of which there are no objects.
    Absent(&'static str),
}

/// A function, with the privileges that users have and those that they lack. On tables, schemas
/// and databases, grants decide instead.
struct Inquiry(&'static str, Subject, &'static [&'static str], &'static [&'static str]);

const TABLE_WRITES: &[&str] =
    &["INSERT", "UPDATE", "REFERENCES", "DELETE", "TRUNCATE", "TRIGGER", "MAINTAIN"];
const COLUMN_WRITES: &[&str] = &["INSERT", "UPDATE", "REFERENCES"];

#[rustfmt::skip]
static INQUIRIES: [Inquiry; 12] = {
    use ObjectKind::{FunctionWithArguments, Relation, Schema, Type};
    use Subject::{Absent, Column, Database, Language, Object, Tablespace};
    [
        Inquiry("has_table_privilege", Object(Relation), &["SELECT"], TABLE_WRITES),
        Inquiry("has_any_column_privilege", Object(Relation), &["SELECT"], COLUMN_WRITES),
        Inquiry("has_column_privilege", Column, &["SELECT"], COLUMN_WRITES),
        Inquiry("has_schema_privilege", Object(Schema), &["USAGE"], &["CREATE"]),
        Inquiry("has_database_privilege", Database, &["CONNECT"], &["CREATE", "TEMP", "TEMPORARY"]),
        Inquiry("has_function_privilege", Object(FunctionWithArguments), &["EXECUTE"], &[]),
        Inquiry("has_type_privilege", Object(Type), &["USAGE"], &[]),
        Inquiry("has_language_privilege", Language, &["USAGE"], &[]),
        Inquiry("has_tablespace_privilege", Tablespace, &[], &["CREATE"]),
        Inquiry("has_sequence_privilege", Absent("sequence"), &[], &["USAGE", "SELECT", "UPDATE"]),
        Inquiry("has_server_privilege", Absent("server"), &[], &["USAGE"]),
        Inquiry("has_foreign_data_wrapper_privilege", Absent("foreign-data wrapper"), &[], &["USAGE"]),
    ]
};

pub(super) fn register(f: &mut Functions<'_>) {
    let users = [None, Some("name"), Some("oid")];
    for (inquiry, user, object) in iproduct!(&INQUIRIES, users, ["text", "oid"]) {
        let columns: &[_] =
            if inquiry.1 == Subject::Column { &[Some("text"), Some("int2")] } else { &[None] };
        for column in columns {
            let parameters = [user, Some(object), *column, Some("text")];
            let parameters: Vec<&str> = parameters.into_iter().flatten().collect();
            f.add(inquiry.0, &parameters, "bool", async move |scope, args| {
                inquiry.answer(scope, &args[usize::from(user.is_some())..]).await
            });
        }
    }
    for (user, role) in iproduct!(users, ["name", "oid"]) {
        let parameters: Vec<&str> = user.into_iter().chain([role, "text"]).collect();
        f.add("pg_has_role", &parameters, "bool", has_role);
    }
    f.constant("row_security_active", &["oid"], "bool", false.into());
    f.constant("row_security_active", &["text"], "bool", false.into());
    f.constant("pg_relation_is_updatable", &["regclass", "bool"], "int4", 0.into());
    f.constant("pg_column_is_updatable", &["regclass", "int2", "bool"], "bool", false.into());

    // No object has an access list, so there is never one to take apart.
    f.constant("acldefault", &["char", "oid"], "_aclitem", Value::List(Vec::new()));
    let columns = [
        ("grantor", "oid"),
        ("grantee", "oid"),
        ("privilege_type", "text"),
        ("is_grantable", "bool"),
    ];
    f.set("aclexplode", &["_aclitem"], &columns, async |_, args| match args[0].list() {
        [] => Ok(Value::List(Vec::new())),
        _ => Err(lakegate_sql::Error::unsupported("an access list")),
    });
}

impl Inquiry {
    /// A missing object is an error if it was named, and gives NULL if it was given by OID.
    async fn answer(&self, scope: &Scope, args: &[Value]) -> Result<Value> {
        let Self(_, subject, usual, lacking) = self;
        let exists = match &args[0] {
            Value::Text(name) => Some(subject.find(scope, name).await?),
            oid => subject.has(scope, oid.oid()).await?.then(|| oid.oid()),
        };
        let held = match (*subject, exists) {
            (Subject::Object(ObjectKind::Relation) | Subject::Column, Some(table)) => {
                on_table(scope, table).await?
            }
            (Subject::Object(ObjectKind::Schema), Some(schema)) => on_schema(scope, schema).await?,
            (Subject::Database, Some(database)) => on_database(scope, database)?,
            _ => usual.to_vec(),
        };
        let mut has_any = false;
        for written in args[args.len() - 1].text().split(',').map(str::trim) {
            let privilege = written.to_ascii_uppercase();
            let plain = privilege.strip_suffix(" WITH GRANT OPTION").unwrap_or(&privilege);
            if !usual.contains(&plain) && !lacking.contains(&plain) {
                bail!(InvalidParameterValue, "unrecognized privilege type: \"{written}\"");
            }
            has_any |= held.contains(&privilege.as_str());
        }
        Ok(match exists {
            Some(table) if *subject == Subject::Column => {
                has_column(scope, table, &args[1]).await?.then_some(has_any).into()
            }
            _ => exists.map(|_| has_any).into(),
        })
    }
}

impl Subject {
    async fn find(self, scope: &Scope, name: &str) -> Result<Oid> {
        match self {
            Self::Object(ObjectKind::Schema) => Ok(names::schema(scope, name).await?.oid),
            Self::Object(kind) => names::oid(scope, kind, name).await,
            Self::Column => Ok(names::class(scope, name).await?.oid),
            Self::Database => {
                Ok(Identity::Database(scope.realm.database(name, &scope.grants)?.to_owned())
                    .oid(scope))
            }
            Self::Language if name == INTERNAL_LANGUAGE.1 => Ok(INTERNAL_LANGUAGE.0),
            Self::Language => bail!(UndefinedObject, "language \"{name}\" does not exist"),
            Self::Tablespace if name == DEFAULT_TABLESPACE.1 => Ok(DEFAULT_TABLESPACE.0),
            Self::Tablespace => bail!(UndefinedObject, "tablespace \"{name}\" does not exist"),
            Self::Absent(kind) => bail!(UndefinedObject, "{kind} \"{name}\" does not exist"),
        }
    }

    async fn has(self, scope: &Scope, oid: Oid) -> Result<bool> {
        Ok(match self {
            Self::Object(ObjectKind::Relation) | Self::Column => {
                lake::class(scope, oid).await?.is_some()
            }
            Self::Object(kind) => names::name(scope, kind, oid).await?.is_some(),
            Self::Database => database_name(scope, oid).is_some(),
            Self::Language => oid == INTERNAL_LANGUAGE.0,
            Self::Tablespace => oid == DEFAULT_TABLESPACE.0,
            Self::Absent(_) => false,
        })
    }
}

async fn on_table(scope: &Scope, table: Oid) -> Result<Vec<&'static str>> {
    let class = lake::class(scope, table).await?;
    class.map_or(Ok(Vec::new()), |class| class.privileges(scope))
}

async fn on_schema(scope: &Scope, oid: Oid) -> Result<Vec<&'static str>> {
    let schema = lake::find_schema(scope, |schema| schema.oid == oid).await?;
    schema.map_or(Ok(Vec::new()), |schema| schema.privileges(scope))
}

fn on_database(scope: &Scope, oid: Oid) -> Result<Vec<&'static str>> {
    let catalog = database_name(scope, oid).map(|name| scope.catalog_named(name)).transpose()?;
    let may_create = catalog.is_some_and(|catalog| catalog.may_create_schemas());
    Ok(if may_create { vec!["CONNECT", "CREATE"] } else { vec!["CONNECT"] })
}

fn database_name(scope: &Scope, oid: Oid) -> Option<&str> {
    let has_oid = |name: &&str| Identity::Database((*name).to_owned()).oid(scope) == oid;
    scope.databases().into_iter().find(has_oid)
}

async fn has_column(scope: &Scope, table: Oid, column: &Value) -> Result<bool> {
    let Some(class) = lake::class(scope, table).await? else { return Ok(false) };
    let Some(table) = lake::describe(scope, &class).await else { return Ok(false) };
    match column {
        Value::Text(name) if table.columns.iter().any(|column| column.name == *name) => Ok(true),
        Value::Text(name) => {
            bail!(
                UndefinedColumn,
                "column \"{name}\" of relation \"{}\" does not exist",
                class.name
            )
        }
        number => Ok((1..=table.columns.len()).contains(&(number.oid() as usize))),
    }
}

/// No role is a member of another.
async fn has_role(scope: &Scope, args: &[Value]) -> Result<Value> {
    let oid = |role: &Value| match role {
        // Tools ask about predefined roles, such as `pg_monitor`, without checking that they exist.
        Value::Text(name) if name.starts_with("pg_") => Ok(0),
        Value::Text(name) => names::role(scope, name),
        oid => Ok(oid.oid()),
    };
    Ok(match args {
        [user, role, _] => oid(user)? == oid(role)?,
        _ => roles::oid(scope, scope.user()) == oid(&args[0])?,
    }
    .into())
}
