//! Looks at folders as they are now, for those who decide what may be written or deleted there.
//!
//! Unlike the listings that queries use, these are never cached and follow no symbolic link.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use futures::{FutureExt, StreamExt, TryStreamExt};

use crate::location::Location;
use crate::{StoreError, StoreErrorKind, Stores};

type Result<T> = std::result::Result<T, StoreError>;

/// An object or a symbolic link under a folder.
#[derive(Debug)]
pub struct Found {
    /// Its path within the folder.
    pub path: String,
    /// When it was last written.
    pub modified: SystemTime,
    /// Whether it is a symbolic link.
    pub is_link: bool,
}

/// The names of what lies directly in a folder.
#[derive(Debug, Default)]
pub struct Names {
    /// Those of folders.
    pub folders: Vec<String>,
    /// Those of all else.
    pub files: Vec<String>,
}

impl Stores {
    /// What lies under a folder at any depth, up to `most` entries.
    pub async fn survey(&self, folder: &str, most: usize) -> Result<Vec<Found>> {
        self.run("list", &Location::parse(folder)?, move |client, at| {
            async move {
                if let Some(path) = at.local_path() {
                    return on_disk(move || walk(&path, most)).await;
                }
                let found = client.list(Some(&at.key)).try_filter_map(|meta| {
                    let (path, modified) =
                        (at.inner_path(&meta.location), meta.last_modified.into());
                    std::future::ready(Ok(path.map(|path| Found {
                        path,
                        modified,
                        is_link: false,
                    })))
                });
                found.take(most).try_collect().await
            }
            .boxed()
        })
        .await
    }

    /// What lies directly in a folder.
    pub async fn names(&self, folder: &str) -> Result<Names> {
        self.run("list", &Location::parse(folder)?, |client, at| {
            async move {
                if let Some(path) = at.local_path() {
                    return on_disk(move || local_names(&path)).await;
                }
                let found = client.list_with_delimiter(Some(&at.key)).await?;
                let (folders, files) = (found.common_prefixes.iter(), found.objects.iter());
                Ok(Names {
                    folders: folders.filter_map(|path| at.inner_path(path)).collect(),
                    files: files.filter_map(|meta| at.inner_path(&meta.location)).collect(),
                })
            }
            .boxed()
        })
        .await
    }

    /// Where a location leads once its symbolic links are followed. It need not exist. Blocks on
    /// the disk if it is local.
    pub fn followed(location: &str) -> Result<String> {
        let at = Location::parse(location)?;
        let Some(path) = at.local_path() else { return Ok(at.text.to_string()) };
        let path = follow(&path).map_err(|cause| {
            let message = format!("could not follow \"{location}\": {cause}");
            StoreError::new(StoreErrorKind::Other, message)
        })?;
        Ok(path.to_string_lossy().into_owned())
    }

    /// What the [canonical](Self::canonical) spelling of each [followed](Self::followed) location
    /// under a folder starts with.
    pub fn folder_key(folder: &str) -> Result<String> {
        Ok(format!("{}/", Self::canonical(&Self::followed(folder)?)?.trim_end_matches('/')))
    }
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> object_store::Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await?;
    outcome.map_err(|cause| object_store::Error::Generic { store: "local", source: cause.into() })
}

/// `None` for what does not exist, or has just ceased to.
fn existing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn follow(path: &Path) -> io::Result<PathBuf> {
    if let Some(real) = existing(path.canonicalize())? {
        return Ok(real);
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
    match path.read_link() {
        Ok(target) => follow(&parent.join(target)),
        Err(_) => Ok(follow(parent)?.join(name)),
    }
}

fn local_names(folder: &Path) -> io::Result<Names> {
    let mut names = Names::default();
    for entry in existing(folder.read_dir())?.into_iter().flatten() {
        let entry = entry?;
        let is_folder = existing(entry.file_type())?.is_some_and(|kind| kind.is_dir());
        let list = if is_folder { &mut names.folders } else { &mut names.files };
        list.push(entry.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}

fn walk(root: &Path, most: usize) -> io::Result<Vec<Found>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in existing(root.join(&folder).read_dir())?.into_iter().flatten() {
            let entry = entry?;
            let Some(facts) = existing(entry.metadata())? else { continue };
            let path = folder.join(entry.file_name());
            if facts.is_dir() {
                folders.push(path);
            } else if found.len() == most {
                return Ok(found);
            } else {
                let path = path.to_string_lossy().into_owned();
                found.push(Found {
                    path,
                    modified: facts.modified()?,
                    is_link: facts.is_symlink(),
                });
            }
        }
    }
    Ok(found)
}
