//! What a files catalog's settings say about where its files are stored.

use std::path::Path;

use lakegate_cache::S3Config;

use super::FilesConfig;

impl FilesConfig {
    /// The settings of its own store, if it has any.
    pub(crate) fn s3(&self) -> Option<&S3Config> {
        self.s3.as_ref()
    }

    /// Whether its folder is this local one, or lies within it.
    pub(crate) fn lies_within(&self, folder: &Path) -> bool {
        let path = self.path.strip_prefix("file://").unwrap_or(&self.path);
        let paths = Path::new(path).canonicalize().ok().zip(folder.canonicalize().ok());
        paths.is_some_and(|(path, folder)| path.starts_with(folder))
    }
}
