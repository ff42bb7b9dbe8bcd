//! The settings of a files catalog and of its tables.

use std::collections::BTreeMap;

use lakegate_sql::types::{Column, Type};
use lakegate_sql::{Result, bail};

use super::kind::Kind;
use crate::format::{Decoder, Dialect, Marks, Notation};
use crate::hive;

/// The settings of a files catalog.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilesConfig {
    /// A folder or an `s3://` prefix.
    pub path: String,
    /// By `schema.table`, or by `table` in `public`.
    #[serde(default)]
    tables: BTreeMap<String, TableOptions>,
    pub(super) s3: Option<lakegate_cache::S3Config>,
    /// Whether everybody may read everything, so that a folder can be both a schema and a table.
    #[serde(skip)]
    pub is_open: bool,
}

/// What a table's files do not say of themselves.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TableOptions {
    pub(super) format: Option<Kind>,
    #[serde(default)]
    pub(super) types: BTreeMap<String, String>,
    pub(super) delimiter: Option<char>,
    pub(super) quote: Option<String>,
    pub(super) escape: Option<char>,
    pub(super) header: Option<bool>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) skip_rows: Option<usize>,
    pub(super) skip_footer: Option<usize>,
    pub(super) encoding: Option<String>,
    #[serde(default)]
    pub(super) null: String,
    date_format: Option<String>,
    timestamp_format: Option<String>,
    pub(super) decimal_comma: Option<bool>,
}

impl FilesConfig {
    pub(crate) fn new(path: String) -> Self {
        Self { path, tables: BTreeMap::new(), s3: None, is_open: false }
    }

    pub(super) fn options(&self, schema: &str, table: &str) -> Option<&TableOptions> {
        let in_public = || self.tables.get(table).filter(|_| schema == "public");
        self.tables.get(&format!("{schema}.{table}")).or_else(in_public)
    }

    /// Whether some table of this schema has options.
    pub(super) fn names_schema(&self, schema: &str) -> bool {
        self.tables
            .keys()
            .any(|name| name.strip_prefix(schema).is_some_and(|it| it.starts_with('.')))
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.tables.iter().try_for_each(|(name, options)| {
            options.validate().map_err(|error| error.context(format!("table \"{name}\"")))
        })
    }
}

impl TableOptions {
    fn validate(&self) -> Result<()> {
        let marks = [self.delimiter, self.escape];
        if marks.iter().flatten().any(|mark| !mark.is_ascii())
            || self.quote.as_ref().is_some_and(|quote| quote.len() > 1)
        {
            bail!(ConfigFileError, "delimiter, quote and escape must each be one ASCII character");
        }
        for pattern in [&self.date_format, &self.timestamp_format].into_iter().flatten() {
            if !pattern.contains('%')
                || chrono::format::StrftimeItems::new(pattern).parse().is_err()
            {
                bail!(ConfigFileError, "\"{pattern}\" is not a format such as \"%d/%m/%Y\"");
            }
        }
        self.encoding.as_deref().map(Decoder::new).transpose()?;
        self.types.keys().try_for_each(|name| self.declared(name).map(drop))
    }

    /// The column with this name, if its type is given.
    pub(super) fn declared(&self, name: &str) -> Result<Option<Column>> {
        let column = |ty: &String| match ty.eq_ignore_ascii_case("numeric") {
            true => Ok(Column::new(name, Type::NUMERIC)),
            false => hive::column(name, ty),
        };
        self.types.get(name).map(column).transpose()
    }

    pub(super) fn has_header(&self) -> bool {
        self.header.unwrap_or(self.columns.is_none())
    }

    pub(super) fn notation(&self) -> Notation {
        Notation {
            date_format: self.date_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            dialect: Dialect::Inferred,
            marks: Marks {
                decimal_comma: self.decimal_comma == Some(true),
                groups: self.decimal_comma.is_some(),
            },
            declared_columns: self.types.keys().cloned().collect(),
            ..Notation::default()
        }
    }
}
