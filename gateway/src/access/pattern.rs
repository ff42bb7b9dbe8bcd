//! The patterns of names by which tables are granted.

use lakegate_catalog::TableName;
use serde::Deserialize;
use wildmatch::WildMatch;

/// Each is `catalog.schema.table`, where `*` stands for any text and `?` for any character.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Patterns(Vec<Pattern>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    /// As it was written.
    pub(crate) text: String,
    pub(crate) parts: [WildMatch; 3],
}

impl Pattern {
    /// Whether in each part, one of the two takes in the other.
    pub(crate) fn meets(&self, other: &Self) -> bool {
        let mut parts = self.parts.iter().zip(&other.parts);
        parts.all(|(one, other)| one.matches(&other.pattern()) || other.matches(&one.pattern()))
    }
}

impl Patterns {
    pub(super) fn everything() -> Self {
        Self(vec![Pattern { text: "*".to_owned(), parts: ["*"; 3].map(WildMatch::new) }])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
    }

    /// A file answers to its name with its extensions too, and a match in those must not grant it.
    pub(crate) fn has_table(&self, catalog: &str, name: &TableName) -> bool {
        let stems = name.table.match_indices('.').map(|(dot, _)| &name.table[..dot]);
        let mut names = stems.chain([name.table.as_str()]);
        names.all(|table| self.reach_into(&[catalog, &name.schema, table]))
    }

    /// Whether they may have some table in a catalog, or in a schema of it.
    pub(crate) fn reach_into(&self, path: &[&str]) -> bool {
        self.starting(path).next().is_some()
    }

    /// Whether all tables are matched in a schema, or in some schema of a catalog.
    pub(crate) fn has_whole_schema(&self, path: &[&str]) -> bool {
        self.starting(path).any(|Pattern { parts: [_, _, table], .. }| table.pattern() == "*")
    }

    fn starting<'a>(&'a self, path: &'a [&str]) -> impl Iterator<Item = &'a Pattern> {
        self.0.iter().filter(move |pattern| {
            pattern.parts.iter().zip(path).all(|(it, name)| it.matches(name))
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let whole = match text.split('.').collect::<Vec<_>>()[..] {
            ["*"] => "*.*.*".to_owned(),
            [catalog, "*"] => format!("{catalog}.*.*"),
            _ => text.clone(),
        };
        // A nested namespace has dots in its name.
        let parts = whole.split_once('.').and_then(|(catalog, rest)| {
            rest.rsplit_once('.').map(|(schema, table)| [catalog, schema, table])
        });
        match parts.filter(|parts| !parts.contains(&"")) {
            Some(parts) => Ok(Self { parts: parts.map(WildMatch::new), text }),
            None => {
                Err(format!("\"{text}\" is not catalog.schema.table, such as \"lake.sales.*\""))
            }
        }
    }
}
