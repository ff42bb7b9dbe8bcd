//! Where a table's rows lie, and which of the files there are its own.

use itertools::Itertools;
use lakegate_cache::Object;

use super::kind;
use crate::partition::{is_hidden, parse_segment};

/// Where a table's rows lie.
pub(super) enum Source {
    File(Object),
    Folder(String, Extent),
}

/// How much of its folder a table holds. A grant on it must read no file of another table.
#[derive(Clone, Copy, Hash)]
pub(super) enum Extent {
    /// All of it.
    Whole,
    /// All of it, so long as no named folder has data, which would make it a schema.
    Parts,
    /// What no other table of the catalog holds: the folder is the catalog's own.
    Root,
}

impl Source {
    pub(super) fn location(&self) -> &str {
        match self {
            Self::File(object) => &object.location,
            Self::Folder(folder, _) => folder,
        }
    }

    /// Whether a query may call it so.
    pub(super) fn answers_to(&self, name: &str) -> bool {
        name == self.table_name() || name == self.own_name()
    }

    fn own_name(&self) -> &str {
        self.location().rsplit('/').next().unwrap_or_default()
    }

    /// Spark's output is a folder that is named like a file, so both lose their extension.
    pub(super) fn table_name(&self) -> &str {
        kind::split(self.own_name()).map_or(self.own_name(), |(stem, _)| stem)
    }

    /// The names of the folders between the table's own and a file.
    pub(super) fn folders<'a>(&self, file: &'a Object) -> impl Iterator<Item = &'a str> + use<'a> {
        let inner = file.location.get(self.location().len() + 1..).unwrap_or_default();
        inner.split('/').dropping_back(1)
    }

    /// Whether a file of its listing is this table's, and in no hidden folder.
    pub(super) fn holds(&self, file: &Object) -> bool {
        let is_own = match self.folders(file).next() {
            Some(first) => self.holds_folder(first),
            None => !self.is_root() || kind::split(file.name()).is_none(),
        };
        is_own && !self.folders(file).any(is_skipped)
    }

    /// Whether a folder directly in the table's own is part of the table.
    pub(super) fn holds_folder(&self, name: &str) -> bool {
        !self.is_root() || !is_plain(name)
    }

    /// Whether a data file shows that the folder is a schema after all. Listings differ in age, so
    /// the one that made it a table may have lacked the file.
    pub(super) fn is_refuted_by(&self, file: &Object) -> bool {
        let is_named = |folder| is_plain(folder) && !is_numbered(folder);
        matches!(self, Self::Folder(_, Extent::Parts))
            && self.folders(file).next().is_some_and(is_named)
    }

    fn is_root(&self) -> bool {
        matches!(self, Self::Folder(_, Extent::Root))
    }
}

/// Whether a folder is neither hidden nor `key=value`, and so may name a schema or a table.
pub(super) fn is_plain(folder: &str) -> bool {
    !is_hidden(folder) && parse_segment(folder).is_none()
}

/// Whether a folder is named like `2024` or `2024-01`.
pub(super) fn is_numbered(folder: &str) -> bool {
    folder.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// Whether no table reads what a folder holds. A key may start with an underscore.
pub(super) fn is_skipped(folder: &str) -> bool {
    is_hidden(folder) && parse_segment(folder).is_none()
}
