//! What the spelling of a path says of its file.

use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// The folders that make their parent a table of Delta Lake or Hudi.
pub(super) const OTHER_FORMATS: [&str; 2] = ["_delta_log", ".hoodie"];

/// The last segment.
pub(super) fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// All but the last segment, with the slash.
pub(super) fn parent(path: &str) -> &str {
    &path[..path.len() - name(path).len()]
}

pub(super) fn is_metadata(name: &str) -> bool {
    !name.starts_with('.') && name.trim_end_matches(".gz").ends_with(".metadata.json")
}

/// The number in `00007-UUID.metadata.json` or `v7.metadata.json`.
pub(super) fn version(path: &str) -> Option<u64> {
    name(path).trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

/// Iceberg's writers put one in each name.
pub(super) fn has_uuid(name: &str) -> bool {
    name.as_bytes().windows(Hyphenated::LENGTH).any(|it| Uuid::try_parse_ascii(it).is_ok())
}

/// Whether a folder is one of those that `write.object-storage.enabled` puts first.
pub(super) fn is_hash(folder: &str) -> bool {
    matches!(folder.len(), 4 | 8) && folder.bytes().all(|byte| b"01".contains(&byte))
}

/// Whether one of two folders is the other, or lies in it. Both end in a slash.
pub(super) fn overlap(a: &str, b: &str) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// The folders on the way to a path, each with a slash at its end.
pub(super) fn folders_around(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(end, _)| &key[..=end])
}
