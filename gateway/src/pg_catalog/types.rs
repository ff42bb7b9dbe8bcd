//! What the catalogs say of each of the engine's types.

use std::sync::LazyLock;

use lakegate_sql::datetime::IntervalField;
use lakegate_sql::types::{self, Category, NO_TYPMOD, Oid, Type};

pub(super) const CSTRING: Oid = 2275;
pub(super) const ANY: Oid = 2276;
pub(super) const ANYARRAY: Oid = 2277;
pub(super) const INTERNAL: Oid = 2281;
pub(super) const ANYELEMENT: Oid = 2283;
pub(super) const ANYNONARRAY: Oid = 2776;
const TRIGGER: Oid = 2279;
const EVENT_TRIGGER: Oid = 3838;

pub(super) const DEFAULT_COLLATION: Oid = 100;
pub(super) const C_COLLATION: Oid = 950;

/// The length word that PostgreSQL counts into the typmods of strings and numerics.
const HEADER: i32 = 4;

/// A row of `pg_type`.
pub(super) struct PgType {
    pub(super) oid: Oid,
    pub(super) name: String,
    /// The name in SQL; for an array, that of its elements.
    sql_name: &'static str,
    /// `Unknown` for the types that occur only in the signatures of functions.
    ty: Type,
    pub(super) array: Oid,
    pub(super) length: i16,
    pub(super) category: Category,
}

/// Every type, by OID.
pub(super) fn all() -> &'static [PgType] {
    &TYPES
}

pub(super) fn with_oid(oid: Oid) -> Option<&'static PgType> {
    TYPES.binary_search_by_key(&oid, |ty| ty.oid).ok().map(|index| &TYPES[index])
}

static TYPES: LazyLock<Vec<PgType>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for definition in types::definitions() {
        let &types::Definition { oid, array_oid: array, sql_name, length, category, .. } =
            definition;
        let (name, ty) = (definition.name.to_owned(), definition.ty.clone());
        if array != 0 {
            let category = if category == Category::Pseudo { category } else { Category::Array };
            let (name, ty) = (format!("_{name}"), ty.clone().array());
            all.push(PgType { oid: array, name, sql_name, ty, array: 0, length: -1, category });
        }
        all.push(PgType { oid, name, sql_name, ty, array, length, category });
    }
    for (oid, sql_name, length) in [
        (CSTRING, "cstring", -2),
        (ANY, "\"any\"", 4),
        (TRIGGER, "trigger", 4),
        (INTERNAL, "internal", 8),
        (ANYELEMENT, "anyelement", 4),
        (ANYNONARRAY, "anynonarray", 4),
        (EVENT_TRIGGER, "event_trigger", 4),
    ] {
        let (name, category) = (sql_name.replace('"', ""), Category::Pseudo);
        all.push(PgType { oid, name, sql_name, ty: Type::Unknown, array: 0, length, category });
    }
    all.sort_by_key(|ty| ty.oid);
    all.dedup_by_key(|ty| ty.oid);
    all
});

impl PgType {
    pub(super) fn is_array(&self) -> bool {
        matches!(self.ty, Type::Array(_))
    }

    pub(super) fn is_preferred(&self) -> bool {
        self.ty.is_preferred()
    }

    pub(super) fn is_pseudo(&self) -> bool {
        matches!(self.category, Category::Pseudo | Category::Unknown)
    }

    pub(super) fn is_passed_by_value(&self) -> bool {
        matches!(self.length, 1 | 2 | 4 | 8)
    }

    /// `typelem`
    pub(super) fn element(&self) -> Oid {
        if self.ty == Type::Name {
            Type::Char.oid()
        } else {
            self.ty.element().map_or(0, Type::oid)
        }
    }

    /// `typalign`
    pub(super) fn alignment(&self) -> char {
        let bytes = match (&self.ty, usize::try_from(self.length)) {
            (Type::Unknown, Ok(length)) => length,
            (ty, _) => ty.alignment(),
        };
        match bytes {
            1 => 'c',
            2 => 's',
            4 => 'i',
            _ => 'd',
        }
    }

    /// `typstorage`
    pub(super) fn storage(&self) -> char {
        match self.name.as_str() {
            "numeric" | "inet" => 'm',
            "int2vector" | "oidvector" => 'p',
            _ if self.length == -1 => 'x',
            _ => 'p',
        }
    }

    /// `typcollation`
    pub(super) fn collation(&self) -> Oid {
        match self.ty.innermost().definition().name {
            "name" => C_COLLATION,
            "text" | "varchar" | "bpchar" | "pg_node_tree" => DEFAULT_COLLATION,
            _ => 0,
        }
    }

    /// The name of its function for "in", "out", "recv" or "send". Drivers tell types apart by it.
    pub(super) fn io_function(&self, direction: &str) -> Option<String> {
        let has_no_values = self.ty == Type::Unknown && self.length > 0;
        if matches!(direction, "recv" | "send") && (has_no_values || self.name == "aclitem") {
            return None;
        }
        let separated =
            matches!(self.category, Category::DateTime | Category::Timespan | Category::Pseudo)
                || matches!(self.name.as_str(), "numeric" | "uuid" | "inet" | "xml")
                || self.name.starts_with("json")
                || self.name.starts_with("pg_");
        Some(match (self.is_array(), separated) {
            (true, _) => format!("array_{direction}"),
            (false, true) => format!("{}_{direction}", self.name),
            (false, false) => format!("{}{direction}", self.name),
        })
    }

    /// The name of its function for the "in" or "out" of type modifiers, if it takes any.
    pub(super) fn typmod_function(&self, direction: &str) -> Option<String> {
        let element = self.ty.innermost();
        let takes_modifiers = matches!(element, Type::Varchar | Type::Bpchar | Type::Numeric(_))
            || fractional_digits(element, NO_TYPMOD) == Some(6);
        takes_modifiers.then(|| format!("{}typmod{direction}", element.definition().name))
    }

    /// The name of the function that handles its subscripts.
    pub(super) fn subscript_function(&self) -> Option<String> {
        let kind = match self.ty {
            Type::Name => "raw_array",
            Type::Jsonb => "jsonb",
            _ => self.ty.element().map(|_| "array")?,
        };
        Some(format!("{kind}_subscript_handler"))
    }

    /// The name of the function that gathers its statistics.
    pub(super) fn analyze_function(&self) -> Option<String> {
        self.is_array().then(|| "array_typanalyze".to_owned())
    }

    /// The name in SQL, as `format_type` gives it.
    pub(super) fn format(&self, typmod: Option<i32>) -> String {
        let (element, name) = (self.ty.innermost(), self.sql_name);
        let base = match (element, typmod) {
            // Plain `character` would mean a length of 1.
            (Type::Bpchar, Some(..0)) => "bpchar".to_owned(),
            (_, None | Some(..0)) => name.to_owned(),
            (Type::Varchar | Type::Bpchar, Some(typmod)) => format!("{name}({})", typmod - HEADER),
            (Type::Numeric(_), Some(typmod)) => match numeric_digits(typmod) {
                Some((precision, scale)) => format!("{name}({precision},{scale})"),
                None => name.to_owned(),
            },
            (Type::Interval, Some(typmod)) => format!("{name}{}", interval_modifier(typmod)),
            (Type::Time | Type::Timetz | Type::Timestamp | Type::Timestamptz, Some(digits)) => {
                name.replacen(' ', &format!("({digits}) "), 1)
            }
            _ => name.to_owned(),
        };
        if self.is_array() { base + "[]" } else { base }
    }
}

/// What follows the word `interval`, such as ` day to second(3)`.
fn interval_modifier(typmod: i32) -> String {
    let fields = match IntervalField::of_typmod(typmod) {
        Some((first, last)) if first == last => format!(" {first:?}"),
        Some((first, last)) => format!(" {first:?} to {last:?}"),
        None => String::new(),
    };
    match typmod & 0xFFFF {
        0xFFFF => fields.to_lowercase(),
        digits => format!("{}({digits})", fields.to_lowercase()),
    }
}

/// What `format_type` gives for any OID.
pub(super) fn format(oid: Oid, typmod: Option<i32>) -> String {
    match with_oid(oid) {
        Some(ty) => ty.format(typmod),
        None if oid == 0 => "-".to_owned(),
        None => types::lacking::sql_name(oid).unwrap_or("???").to_owned(),
    }
}

/// `information_schema`'s `data_type`.
pub(super) fn standard_name(ty: &Type) -> &'static str {
    if ty.element().is_some() { "ARRAY" } else { ty.definition().sql_name }
}

fn numeric_digits(typmod: i32) -> Option<(i32, i32)> {
    let digits = typmod.checked_sub(HEADER).filter(|digits| *digits >= 0)?;
    // The scale is a signed number of 11 bits.
    Some((digits >> 16, digits << 21 >> 21))
}

/// `character_maximum_length`
pub(super) fn maximum_length(ty: &Type, typmod: i32) -> Option<i32> {
    (matches!(ty, Type::Varchar | Type::Bpchar) && typmod >= HEADER).then(|| typmod - HEADER)
}

/// `character_octet_length`
pub(super) fn octet_length(ty: &Type, typmod: i32) -> Option<i32> {
    let is_string = matches!(ty, Type::Text | Type::Varchar | Type::Bpchar);
    is_string.then(|| maximum_length(ty, typmod).map_or(1 << 30, |length| length.saturating_mul(4)))
}

/// `numeric_precision`
pub(super) fn precision(ty: &Type, typmod: i32) -> Option<i32> {
    match ty {
        Type::Int2 => Some(16),
        Type::Int4 => Some(32),
        Type::Int8 => Some(64),
        Type::Float4 => Some(24),
        Type::Float8 => Some(53),
        Type::Numeric(_) => Some(numeric_digits(typmod)?.0),
        _ => None,
    }
}

/// `numeric_precision_radix`
pub(super) fn radix(ty: &Type, typmod: i32) -> Option<i32> {
    if matches!(ty, Type::Numeric(_)) { Some(10) } else { precision(ty, typmod).map(|_| 2) }
}

/// `numeric_scale`
pub(super) fn scale(ty: &Type, typmod: i32) -> Option<i32> {
    match ty {
        Type::Int2 | Type::Int4 | Type::Int8 => Some(0),
        Type::Numeric(_) => Some(numeric_digits(typmod)?.1),
        _ => None,
    }
}

/// `datetime_precision`
pub(super) fn fractional_digits(ty: &Type, typmod: i32) -> Option<i32> {
    match ty {
        Type::Date => Some(0),
        Type::Time | Type::Timetz | Type::Timestamp | Type::Timestamptz | Type::Interval => {
            Some((typmod & 0xFFFF).min(6))
        }
        _ => None,
    }
}
