//! Resolves the names of types.

use crate::datetime::IntervalField;
use crate::syntax::ast::TypeName;
use crate::types::{NO_TYPMOD, Oid, Type, lacking};
use crate::{Error, Result, values};

impl TypeName {
    /// The type and its typmod.
    pub fn resolve(&self) -> Result<(Type, i32)> {
        let ty = self.scalar().map_err(|error| error.at(self.at))?;
        let typmod = match self.modifiers.as_slice() {
            [] => NO_TYPMOD,
            modifiers => values::typmod(&ty, modifiers).map_err(|error| error.at(self.at))?,
        };
        let typmod = self.interval_fields.map_or(typmod, |it| IntervalField::typmod(it, typmod));
        Ok((if self.array && !matches!(ty, Type::Array(_)) { ty.array() } else { ty }, typmod))
    }

    /// The OID of the type, if it is one that only PostgreSQL has.
    pub fn lacking_oid(&self) -> Option<Oid> {
        let is_built_in = matches!(self.schema.as_deref(), None | Some("pg_catalog"));
        lacking::named(&self.name).filter(|_| is_built_in)
    }

    fn scalar(&self) -> Result<Type> {
        let name = self.name.as_str();
        let found = match self.schema.as_deref() {
            None | Some("pg_catalog") if self.lacking_oid().is_some() => {
                return Err(Error::unsupported(format_args!("type {name}")));
            }
            None | Some("pg_catalog") => Type::from_name(name),
            // The domains of information_schema stand for their base types.
            Some("information_schema") => match name {
                "cardinal_number" => Some(Type::Int4),
                "character_data" | "yes_or_no" => Some(Type::Varchar),
                "sql_identifier" => Some(Type::Name),
                "time_stamp" => Some(Type::Timestamptz),
                _ => None,
            },
            Some(_) => None,
        };
        let schema = self.schema.as_ref().map(|schema| format!("{schema}.")).unwrap_or_default();
        found.ok_or_else(|| error!(UndefinedObject, "type \"{schema}{name}\" does not exist"))
    }
}
