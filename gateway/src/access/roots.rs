//! The folders in which users may place tables.

use lakegate_cache::Stores;
use lakegate_catalog::store_error;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::{Result, error};
use serde::Deserialize;

/// The options and properties that tell a writer where to put files.
const PLACES: [&str; 5] = [
    "location",
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// `table_roots`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Roots(Vec<String>);

impl Roots {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an option names a folder to write in.
    pub(crate) fn is_place(option: &CommandOption) -> bool {
        PLACES.contains(&option.name.as_str())
    }

    /// Refuses an option that names a place under no root, as it is spelt or as links lead.
    pub(crate) fn check(&self, option: &CommandOption) -> Result<()> {
        if !Self::is_place(option) {
            return Ok(());
        }
        let place = option.text()?;
        Stores::canonical(place).map_err(store_error)?;
        // Why a path cannot be followed is no business of a user who may not go there.
        let is_under_a_root = Stores::folder_key(place).is_ok_and(|folder| {
            let mut roots = self.0.iter().filter_map(|root| Stores::folder_key(root).ok());
            roots.any(|root| folder.starts_with(&root) && folder != root)
        });
        if is_under_a_root && !is_ambiguous(place) {
            return Ok(());
        }
        Err(error!(InsufficientPrivilege, "permission denied for location \"{place}\"")
            .with_hint(
                "Leave the location to the catalog, or use one under the server's table_roots.",
            )
            .at(option.at))
    }
}

impl TryFrom<Vec<String>> for Roots {
    type Error = String;

    fn try_from(roots: Vec<String>) -> Result<Self, String> {
        for root in &roots {
            Stores::canonical(root).map_err(|error| error.message)?;
        }
        Ok(Self(roots))
    }
}

/// Whether a catalog or an engine that reads a place as a URL would end up above where we do.
fn is_ambiguous(place: &str) -> bool {
    let has_host = place.strip_prefix("file://").is_some_and(|path| !path.starts_with('/'));
    let escapes = [("%2e", "."), ("%2f", "/"), ("%5c", "/")];
    let decoded = escapes.iter().fold(place.to_lowercase(), |text, (a, b)| text.replace(a, b));
    let is_cut_short = place.contains("/?") || place.contains("/#");
    has_host || is_cut_short || decoded.split(['/', '\\', '?', '#']).any(|segment| segment == "..")
}
