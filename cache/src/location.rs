//! Where objects lie.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::ObjectMeta;
use object_store::path::Path;

use crate::blocks::SMALL_OBJECT;
use crate::transport::odd_keys;
use crate::{StoreError, StoreErrorKind, Weigh};

/// Stands in a listed key such as `a//b`, which is not the object `a/b`. Being a control character,
/// it has the key refused by whatever would read or delete it.
const EMPTY_SEGMENT: &str = "\u{7f}";

/// An object, as a listing or a manifest describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Object {
    /// Such as `s3://bucket/key`, `file:///path` or `/path`, with nothing escaped.
    pub location: Arc<str>,
    /// Its length in bytes.
    pub size: u64,
    /// Its ETag, to which reads are pinned. Files that a manifest names never change, and lack one.
    pub etag: Option<Arc<str>>,
}

/// What lies directly in a folder, sorted.
#[derive(Debug, Default)]
pub struct Children {
    /// The names of the folders in it.
    pub folders: Vec<String>,
    /// The objects in it.
    pub objects: Vec<Object>,
}

impl Object {
    /// Whether it lies on this machine.
    pub fn is_local(&self) -> bool {
        self.location.starts_with("file:") || self.location.starts_with('/')
    }

    /// Whether reading any of it fetches all of it.
    pub fn is_fetched_whole(&self) -> bool {
        self.size <= SMALL_OBJECT && !self.is_local()
    }

    /// The last segment of its location.
    pub fn name(&self) -> &str {
        self.location.rsplit('/').next().unwrap_or_default()
    }
}

impl Weigh for Object {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.location.weight() + self.etag.as_ref().map_or(0, Weigh::weight)
    }
}

impl Weigh for Children {
    fn weight(&self) -> usize {
        self.folders.weight() + self.objects.weight()
    }
}

/// What holds a location.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Store {
    Local,
    S3 { bucket: String },
    Gcs { bucket: String },
    Azure { account: Option<String>, container: String },
}

/// A location, split into its store and its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    /// As the caller spelt it, less any final slash.
    pub(crate) text: Arc<str>,
    pub(crate) store: Store,
    pub(crate) key: Path,
}

impl Location {
    pub(crate) fn parse(text: &str) -> Result<Self, StoreError> {
        let refuse = |reason: &str| {
            let text = text.replace(EMPTY_SEGMENT, "");
            StoreError::new(StoreErrorKind::Unsupported, format!("location \"{text}\" {reason}"))
        };
        let name = |name: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._$".contains(c);
            let is_valid = !name.is_empty() && name.chars().all(is_plain);
            is_valid.then(|| name.to_owned()).ok_or_else(|| refuse("has no valid bucket name"))
        };
        let (store, key) = match text.split_once(":/") {
            _ if text.starts_with('/') => (Store::Local, text),
            Some(("file", path)) => (Store::Local, path),
            Some((scheme, rest)) => {
                let rest = rest.trim_start_matches('/');
                let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
                let store = match (scheme, host.split_once('@')) {
                    ("s3" | "s3a" | "s3n", _) => Store::S3 { bucket: name(host)? },
                    ("gs", _) => Store::Gcs { bucket: name(host)? },
                    ("az", _) => Store::Azure { account: None, container: name(host)? },
                    ("abfs" | "abfss" | "wasb" | "wasbs", Some((container, host))) => {
                        let account = Some(name(host.split('.').next().unwrap_or_default())?);
                        Store::Azure { account, container: name(container)? }
                    }
                    _ => {
                        return Err(refuse(
                            "is not supported: only S3, GCS, Azure and local files are",
                        ));
                    }
                };
                (store, key)
            }
            None => return Err(refuse("is neither an s3:// address nor an absolute path")),
        };
        // Hadoop and file systems take `a//b` for `a/b`. `Path::from` would escape the key again.
        let segments: Vec<_> = key.split('/').filter(|segment| !segment.is_empty()).collect();
        let key = Path::parse(segments.join("/")).map_err(|_| {
            refuse("is not supported: it has an empty or dot segment, or a control character")
        })?;
        Ok(Self { text: text.trim_end_matches('/').into(), store, key })
    }

    /// Where it lies, if that is on this machine.
    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        (self.store == Store::Local).then(|| PathBuf::from("/").join(self.key.as_ref()))
    }

    /// An object listed under this folder, spelt as the folder is. The folder's own marker is none.
    pub(crate) fn object(&self, meta: ObjectMeta) -> Option<Object> {
        let inner = self.inner_path(&meta.location)?;
        Some(Object {
            location: format!("{}/{inner}", self.text).into(),
            size: meta.size,
            etag: meta.e_tag.map(Arc::from),
        })
    }

    pub(crate) fn inner_path(&self, path: &Path) -> Option<String> {
        let inner = path.as_ref().strip_prefix(self.key.as_ref())?.trim_start_matches('/');
        let inner = odd_keys::reveal(inner);
        let marked = |part| if part == "/" { [EMPTY_SEGMENT, part] } else { ["", part] };
        (!inner.is_empty()).then(|| inner.split_inclusive('/').flat_map(marked).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_taken_as_written() {
        let s3 = || Store::S3 { bucket: "lake".into() };
        let azure = Store::Azure { account: Some("firm".into()), container: "lake".into() };
        for (text, store, key) in [
            ("s3a://lake/t/p=a%2Fb/é +.txt", s3(), "t/p=a%2Fb/é +.txt"),
            ("s3://lake", s3(), ""),
            ("s3a://lake/t//data///f", s3(), "t/data/f"),
            ("gs://lake/t", Store::Gcs { bucket: "lake".into() }, "t"),
            ("abfss://lake@firm.dfs.core.windows.net/t/", azure, "t"),
            ("file:/data/t/", Store::Local, "data/t"),
            ("file:///data/100%", Store::Local, "data/100%"),
            ("/data/a:/b", Store::Local, "data/a:/b"),
        ] {
            let location = Location::parse(text).unwrap();
            assert_eq!((location.store, location.key.as_ref()), (store, key));
        }
    }

    #[test]
    fn other_locations_are_refused() {
        for text in ["hdfs://node/t", "data/t", "s3://", "s3://a@b/t", "s3://lake/a/../b"] {
            assert_eq!(Location::parse(text).unwrap_err().kind, StoreErrorKind::Unsupported);
        }
    }
}
