//! Which tables exist, and which files hold them. Internal to Lakegate: no stable API.

mod config;
mod connector;
mod data_file;
mod environment;
mod files;
mod flushes;
pub mod format;
mod hive;
pub mod iceberg;
mod identity;
mod partition;
mod portable;
pub mod postgres;
mod protection;
pub mod prune;
mod table;
mod union;
mod wording;

pub use config::{CatalogConfig, keyring, open};
pub use connector::{Catalog, Lookup, TableEntry, TableName};
pub use data_file::{
    ColumnMatch, DataFile, Deletes, EqualityDeletes, FieldIdentity, KeyField, NameRules,
    PositionDeletes,
};
pub use environment::Environment;
pub use files::FilesConfig;
pub use flushes::Flushes;
pub use format::FileFormat;
pub use hive::HiveConfig;
use lakegate_cache::{StoreError, StoreErrorKind};
use lakegate_sql::{Error, SqlState};
pub use portable::PortableFiles;
pub use table::{Pruned, Selection, Table};

/// A store's failure as a client sees it.
pub fn store_error(error: StoreError) -> Error {
    let state = match error.kind {
        StoreErrorKind::NotFound | StoreErrorKind::Changed => SqlState::UndefinedFile,
        StoreErrorKind::Archived => SqlState::ObjectNotInPrerequisiteState,
        StoreErrorKind::Denied => SqlState::InsufficientPrivilege,
        StoreErrorKind::Unsupported => SqlState::FeatureNotSupported,
        StoreErrorKind::Unreachable | StoreErrorKind::Other => SqlState::IoError,
    };
    Error::new(state, error.message)
}
