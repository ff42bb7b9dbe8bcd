//! The engine's functions and operators, numbered as `pg_proc` and `pg_operator` list them.

use itertools::Itertools;
use lakegate_sql::registry::{Body, Param, Registry, Signature};
use lakegate_sql::syntax::quote_identifier;
use lakegate_sql::types::{Oid, Type};

use super::types::{self, ANY, ANYARRAY, ANYELEMENT, ANYNONARRAY, CSTRING, INTERNAL, PgType};
use crate::scope::Scope;

/// Above the OIDs of PostgreSQL's types and catalog tables. The numbering follows the names, so
/// it is the same wherever one version of Lakegate runs.
const FIRST_OID: Oid = 6_500;

/// A function or an operator.
#[derive(Default)]
pub(super) struct Routine {
    pub(super) oid: Oid,
    pub(super) name: String,
    pub(super) parameters: Vec<Oid>,
    pub(super) parameter_names: &'static [&'static str],
    pub(super) defaults: &'static [&'static str],
    pub(super) is_variadic: bool,
    pub(super) result: Oid,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Scalar,
    Set,
    Aggregate,
    OrderedSet,
    Window,
}

/// Both lists are sorted by name, and so by OID.
pub(super) struct Routines {
    pub(super) functions: Vec<Routine>,
    pub(super) operators: Vec<Routine>,
}

impl Routines {
    pub(super) fn of(scope: &Scope) -> &Self {
        scope.server().pg_catalog.routines.get_or_init(|| Self::new(&scope.server().registry))
    }

    fn new(registry: &Registry) -> Self {
        let (operators, functions): (Vec<_>, Vec<_>) =
            registry.signatures().partition(|signature| signature.is_operator());
        let support = types::all().iter().flat_map(support_functions);
        let support = support.unique_by(|function| function.name.clone());
        let functions = functions.into_iter().map(Routine::from).chain(support);
        let mut oids = FIRST_OID..;
        Self {
            functions: numbered(functions.collect(), &mut oids),
            operators: numbered(operators.into_iter().map(Routine::from).collect(), &mut oids),
        }
    }

    pub(super) fn function(&self, oid: Oid) -> Option<&Routine> {
        self.functions.get(oid.checked_sub(FIRST_OID)? as usize)
    }

    pub(super) fn operator(&self, oid: Oid) -> Option<&Routine> {
        self.operators.get(oid.checked_sub(self.operators.first()?.oid)? as usize)
    }

    pub(super) fn overloads(&self, name: &str) -> &[Routine] {
        let start = self.functions.partition_point(|function| function.name.as_str() < name);
        let end = self.functions.partition_point(|function| function.name.as_str() <= name);
        &self.functions[start..end]
    }

    /// The OID of a type's support function, or 0 for none.
    pub(super) fn support(&self, name: Option<String>) -> Oid {
        name.and_then(|name| Some(self.overloads(&name).first()?.oid)).unwrap_or(0)
    }
}

fn numbered(mut routines: Vec<Routine>, oids: &mut impl Iterator<Item = Oid>) -> Vec<Routine> {
    routines.sort_by(|a, b| (&a.name, &a.parameters).cmp(&(&b.name, &b.parameters)));
    routines.dedup_by(|a, b| a.name == b.name && a.parameters == b.parameters);
    for (routine, oid) in routines.iter_mut().zip(oids) {
        routine.oid = oid;
    }
    routines
}

/// The functions that a type's row names. SQL can call only those that the registry has too.
fn support_functions(ty: &PgType) -> impl Iterator<Item = Routine> {
    let own = if ty.is_array() { ANYARRAY } else { ty.oid };
    // Some readers are also told the type's OID and modifier.
    let is_told = ty.is_array() || ty.name == "record" || ty.typmod_function("in").is_some();
    let reading = |source| match is_told {
        true => vec![source, Type::Oid.oid(), Type::Int4.oid()],
        false => vec![source],
    };
    [
        (ty.io_function("in"), reading(CSTRING), own),
        (ty.io_function("out"), vec![own], CSTRING),
        (ty.io_function("recv"), reading(INTERNAL), own),
        (ty.io_function("send"), vec![own], Type::Bytea.oid()),
        (ty.typmod_function("in"), vec![INTERNAL], Type::Int4.oid()),
        (ty.typmod_function("out"), vec![Type::Int4.oid()], CSTRING),
        (ty.subscript_function(), vec![INTERNAL], INTERNAL),
        (ty.analyze_function(), vec![INTERNAL], Type::Bool.oid()),
    ]
    .into_iter()
    .filter_map(|(name, parameters, result)| {
        Some(Routine { name: name?, parameters, result, ..Routine::default() })
    })
}

impl From<&Signature> for Routine {
    fn from(signature: &Signature) -> Self {
        let oid = |parameter: &Param| match parameter {
            Param::Is(ty) => ty.oid(),
            Param::Any => ANY,
            Param::Element => ANYELEMENT,
            Param::NonArray => ANYNONARRAY,
            Param::Array => ANYARRAY,
        };
        Self {
            oid: 0,
            name: signature.name.to_owned(),
            parameters: signature.params.iter().map(oid).collect(),
            parameter_names: signature.names,
            defaults: signature.defaults,
            is_variadic: signature.variadic,
            result: oid(&signature.returns),
            kind: match signature.body {
                Body::Scalar(_) => Kind::Scalar,
                Body::Set(_) => Kind::Set,
                Body::Aggregate(_) => Kind::Aggregate,
                Body::OrderedSet(_) => Kind::OrderedSet,
                Body::Window(_) => Kind::Window,
            },
        }
    }
}

impl Routine {
    /// The parameters as `CREATE FUNCTION` would declare them.
    pub(super) fn arguments(&self, with_defaults: bool) -> String {
        let count = self.parameters.len();
        let declare = |(index, ty): (usize, &Oid)| {
            let mode = (self.is_variadic && index + 1 == count).then(|| "VARIADIC".to_owned());
            let name = self.parameter_names.get(index).map(|name| quote_identifier(name).into());
            let default = self.default_value(index).filter(|_| with_defaults);
            let default = default.map(|value| format!("DEFAULT {value}"));
            [mode, name, Some(types::format(*ty, None)), default].into_iter().flatten().join(" ")
        };
        self.parameters.iter().enumerate().map(declare).join(", ")
    }

    /// The default of a parameter, as SQL.
    pub(super) fn default_value(&self, index: usize) -> Option<String> {
        let ty = types::format(*self.parameters.get(index)?, None);
        let value =
            self.defaults[(index + self.defaults.len()).checked_sub(self.parameters.len())?];
        Some(format!("'{}'::{ty}", value.replace('\'', "''")))
    }
}
