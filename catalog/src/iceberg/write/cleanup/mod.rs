//! Decides which files are a table's own, and deletes those that it no longer needs.

mod folders;
mod history;
mod metadata_log;
mod reach;

pub use self::history::Removed;
