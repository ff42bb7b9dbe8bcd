//! `WITH`, and how often each of its tables is read.

use super::Parser;
use crate::Result;
use crate::syntax::ast::{Alias, CommonTable, With};

/// A `WITH` whose tables may yet be mentioned.
pub(super) struct OpenWith {
    with: With,
    /// For each of them, how many tables had been named before it came into scope.
    scopes: Vec<usize>,
}

impl Parser<'_> {
    pub(super) fn with(&mut self) -> Result<OpenWith> {
        let (recursive, first) = (self.eat("recursive"), self.tables.len());
        let items = self.list(|parser| {
            let item = parser.common_table()?;
            Ok((item, if recursive { first } else { parser.tables.len() }))
        })?;
        let (items, scopes) = items.into_iter().unzip();
        Ok(OpenWith { with: With { recursive, items }, scopes })
    }

    /// Counts the mentions of each common table, and takes them off the list of named tables.
    pub(super) fn close_with(&mut self, OpenWith { mut with, scopes }: OpenWith) -> With {
        // From the last, so that no removal moves the start of another's scope.
        for (item, start) in with.items.iter_mut().zip(scopes).rev() {
            let name = std::slice::from_ref(&item.alias.name);
            item.mentions = self.tables.extract_if(start.., |table| table == name).count();
        }
        with
    }

    fn common_table(&mut self) -> Result<CommonTable> {
        let at = self.at();
        let alias = Alias { name: self.name()?, columns: self.optional_list(Self::name)?, at };
        self.expect("as")?;
        let materialized = self.eat_one_of(&[("materialized", true), ("not materialized", false)]);
        let query = self.parenthesized(Self::query)?;
        if matches!(self.word(0), "search" | "cycle") {
            return self.unsupported(&format!("the {} clause", self.word(0).to_ascii_uppercase()));
        }
        Ok(CommonTable { alias, materialized, query, mentions: 0 })
    }
}
