//! The SQL standard's views of the same objects.

use lakegate_sql::Result;
use lakegate_sql::types::{self as engine, Type};

use super::classes::views;
use super::types::COLLATIONS;
use crate::pg_catalog::definition::Definition;
use crate::pg_catalog::lake::{self, Class};
use crate::pg_catalog::request::{Attribute, Request};
use crate::pg_catalog::roles::OWNER_NAME;
use crate::pg_catalog::types;

pub(super) fn definitions() -> Vec<Definition> {
    relations! { information_schema, request =>
        view information_schema_catalog_name = 13338, for () in [()] => {
            catalog_name: name = request.scope.database(),
        }

        view schemata = 13492, for schema in lake::schemas(&request.scope).await? => {
            catalog_name: name = request.scope.database(),
            schema_name: name = &schema.name,
            schema_owner: name = OWNER_NAME,
            default_character_set_catalog: name,
            default_character_set_schema: name,
            default_character_set_name: name,
            sql_path: varchar,
        }

        view tables = 13535, for class in request.classes().await? => {
            table_catalog: name = request.scope.database(),
            table_schema: name = &class.schema.name,
            table_name: name = &class.name,
            table_type: varchar = if class.is_view { "VIEW" } else { "BASE TABLE" },
            self_referencing_column_name: name,
            reference_generation: varchar,
            user_defined_type_catalog: name,
            user_defined_type_schema: name,
            user_defined_type_name: name,
            is_insertable_into: varchar = "NO",
            is_typed: varchar = "NO",
            commit_action: varchar,
        }

        view views = 13593, for (view, sql) in views(request, "view_definition").await? => {
            table_catalog: name = request.scope.database(),
            table_schema: name = &view.schema.name,
            table_name: name = &view.name,
            view_definition: varchar = sql.as_ref(),
            check_option: varchar = "NONE",
            is_updatable: varchar = "NO",
            is_insertable_into: varchar = "NO",
            is_trigger_updatable: varchar = "NO",
            is_trigger_deletable: varchar = "NO",
            is_trigger_insertable_into: varchar = "NO",
        }

        view columns = 13406, for attribute in request.attributes().await? => {
            table_catalog: name = request.scope.database(),
            table_schema: name = &attribute.class.schema.name,
            table_name: name = &attribute.class.name,
            column_name: name = &attribute.column().name,
            ordinal_position: int4 = attribute.number(),
            column_default: varchar,
            is_nullable: varchar = if attribute.column().nullable { "YES" } else { "NO" },
            data_type: varchar = types::standard_name(&attribute.column().ty),
            character_maximum_length: int4 = measure(attribute, types::maximum_length),
            character_octet_length: int4 = measure(attribute, types::octet_length),
            numeric_precision: int4 = measure(attribute, types::precision),
            numeric_precision_radix: int4 = measure(attribute, types::radix),
            numeric_scale: int4 = measure(attribute, types::scale),
            datetime_precision: int4 = measure(attribute, types::fractional_digits),
            interval_type: varchar,
            interval_precision: int4,
            character_set_catalog: name,
            character_set_schema: name,
            character_set_name: name,
            collation_catalog: name,
            collation_schema: name,
            collation_name: name,
            domain_catalog: name,
            domain_schema: name,
            domain_name: name,
            udt_catalog: name = request.scope.database(),
            udt_schema: name = "pg_catalog",
            udt_name: name = types::with_oid(attribute.column().ty.oid()).map(|ty| &ty.name),
            scope_catalog: name,
            scope_schema: name,
            scope_name: name,
            maximum_cardinality: int4,
            dtd_identifier: name = attribute.number().to_string(),
            is_self_referencing: varchar = "NO",
            is_identity: varchar = "NO",
            identity_generation: varchar,
            identity_start: varchar,
            identity_increment: varchar,
            identity_maximum: varchar,
            identity_minimum: varchar,
            identity_cycle: varchar = "NO",
            is_generated: varchar = "NEVER",
            generation_expression: varchar,
            is_updatable: varchar = "NO",
        }

        view element_types = 13603, for (array, element) in arrays(request).await? => {
            object_catalog: name = request.scope.database(),
            object_schema: name = &array.class.schema.name,
            object_name: name = &array.class.name,
            object_type: varchar = "TABLE",
            collection_type_identifier: name = array.number().to_string(),
            data_type: varchar = element.sql_name,
            character_maximum_length: int4,
            character_octet_length: int4,
            character_set_catalog: name,
            character_set_schema: name,
            character_set_name: name,
            collation_catalog: name,
            collation_schema: name,
            collation_name: name,
            numeric_precision: int4,
            numeric_precision_radix: int4,
            numeric_scale: int4,
            datetime_precision: int4,
            interval_type: varchar,
            interval_precision: int4,
            udt_catalog: name = request.scope.database(),
            udt_schema: name = "pg_catalog",
            udt_name: name = element.name,
            scope_catalog: name,
            scope_schema: name,
            scope_name: name,
            maximum_cardinality: int4,
            dtd_identifier: name = format!("a{}", array.number()),
        }

        view table_privileges = 13526 or role_table_grants = 13531,
        for (class, privilege) in table_privileges(request).await? => {
            grantor: name = OWNER_NAME,
            grantee: name = request.scope.user(),
            table_catalog: name = request.scope.database(),
            table_schema: name = &class.schema.name,
            table_name: name = &class.name,
            privilege_type: varchar = *privilege,
            is_grantable: varchar = "NO",
            with_hierarchy: varchar = if *privilege == "SELECT" { "YES" } else { "NO" },
        }

        view column_privileges = 13396 or role_column_grants = 13454,
        for attribute in request.attributes().await? => {
            grantor: name = OWNER_NAME,
            grantee: name = request.scope.user(),
            table_catalog: name = request.scope.database(),
            table_schema: name = &attribute.class.schema.name,
            table_name: name = &attribute.class.name,
            column_name: name = &attribute.column().name,
            privilege_type: varchar = "SELECT",
            is_grantable: varchar = "NO",
        }

        view enabled_roles = 13435, for () in [()] => {
            role_name: name = request.scope.user(),
        }

        view character_sets = 13361, for () in [()] => {
            character_set_catalog: name,
            character_set_schema: name,
            character_set_name: name = "UTF8",
            character_repertoire: name = "UCS",
            form_of_use: name = "UTF8",
            default_collate_catalog: name = request.scope.database(),
            default_collate_schema: name,
            default_collate_name: name,
        }

        view collations = 13376, for (_, name) in COLLATIONS => {
            collation_catalog: name = request.scope.database(),
            collation_schema: name = "pg_catalog",
            collation_name: name = *name,
            pad_attribute: varchar = "NO PAD",
        }
    }
}

fn measure(attribute: &Attribute, measure: fn(&Type, i32) -> Option<i32>) -> Option<i32> {
    measure(&attribute.column().ty, attribute.column().typmod)
}

/// The columns that are arrays, and the types of their elements.
async fn arrays(request: &Request) -> Result<Vec<(Attribute, &'static engine::Definition)>> {
    let with_element = |attribute: Attribute| {
        let element = attribute.column().ty.element()?.definition();
        Some((attribute, element))
    };
    Ok(request.attributes().await?.into_iter().filter_map(with_element).collect())
}

async fn table_privileges(request: &Request) -> Result<Vec<(Class, &'static str)>> {
    let mut rows = Vec::new();
    for class in request.classes().await? {
        // The standard has no such privilege.
        let held = class.privileges(&request.scope)?.into_iter().filter(|it| *it != "MAINTAIN");
        rows.extend(held.map(|privilege| (class.clone(), privilege)));
    }
    Ok(rows)
}
