//! Limits the local files that a catalog can lead to.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::location::Location;
use crate::{StoreError, StoreErrorKind};

type Result<T> = std::result::Result<T, StoreError>;

/// Which local paths may be used. All of its own are absolute.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Confinement {
    /// Folders that others write to, so that no link in one may lead out of them.
    pub roots: Vec<PathBuf>,
    /// Whether paths under no root are refused.
    pub is_exclusive: bool,
    /// Folders that are refused even within a root, but for a root that lies within them.
    pub private: Vec<PathBuf>,
}

impl Confinement {
    /// The same, knowing each folder also by the path that it has on this machine without links.
    pub(crate) fn resolved(mut self) -> Self {
        for folders in [&mut self.roots, &mut self.private] {
            folders.extend(folders.iter().filter_map(|it| real_path(it)).collect::<Vec<_>>());
            folders.sort_unstable();
            folders.dedup();
        }
        self
    }

    /// Judges a path by its name, and says whether its links must be judged too. It must have no
    /// dot segment. A path that is refused is not looked at, so nothing is learnt of it.
    pub(crate) fn check_name(&self, path: &Path) -> Result<bool> {
        let (root, private) = (innermost(&self.roots, path), innermost(&self.private, path));
        if root.is_none() && self.is_exclusive {
            return Err(denied("it lies outside local_roots"));
        }
        if private.is_some_and(|private| root.is_none_or(|root| !root.starts_with(private))) {
            return Err(denied("it lies in the server's data_dir"));
        }
        Ok(root.is_some())
    }

    /// Whether listings pass over a location. Where all else is open, a private folder merely
    /// happens to lie among the user's, and must not fail the listing of those.
    pub(crate) fn hides(&self, location: &str) -> bool {
        let path = || Location::parse(location).ok()?.local_path();
        !self.is_exclusive
            && !self.private.is_empty()
            && path().is_some_and(|path| self.check_name(&path).is_err())
    }

    /// Refuses a path within a root that passes through a link which leads out. It need not exist.
    pub(crate) fn check_links(&self, path: &Path) -> Result<()> {
        let Some(root) = innermost(&self.roots, path) else { return Ok(()) };
        let steps: Vec<_> = path.ancestors().take_while(|step| *step != root).collect();
        let mut links = steps.into_iter().rev().filter(|step| step.is_symlink());
        links.try_for_each(|link| self.follow(link).map(drop))?;
        // A link to a folder above a private one is harmless until a path goes on from it.
        real_path(path).map_or(Ok(()), |real| self.check_target(&real))
    }

    /// Refuses a folder with a link at any depth that leads out, since a listing would follow it.
    pub(crate) fn check_contents(&self, folder: &Path) -> Result<()> {
        let (mut pending, mut followed) = (vec![folder.to_owned()], HashSet::new());
        while let Some(folder) = pending.pop() {
            // What cannot be listed is for the listing to report.
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (Ok(kind), path) = (entry.file_type(), entry.path()) else { continue };
                if kind.is_dir() {
                    self.check_name(&path)?;
                    pending.push(path);
                } else if kind.is_symlink() {
                    let target = self.follow(&path)?;
                    pending.extend(followed.insert(target.clone()).then_some(target));
                }
            }
        }
        Ok(())
    }

    /// Judges the file that opening `path` gave, since a link may have been put in its way after it
    /// was checked. Only Linux tells where an open file lies.
    pub(crate) fn check_open(&self, path: &Path, file: &File) -> Result<()> {
        if innermost(&self.roots, path).is_none() {
            return Ok(());
        }
        let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        real.map_or(Ok(()), |real| self.check_target(&real))
    }

    /// Where a link leads. One that leads nowhere gets the same answer as one that leads out.
    fn follow(&self, link: &Path) -> Result<PathBuf> {
        let target = link.canonicalize().map_err(|_| leads_out())?;
        self.check_target(&target).map(|()| target)
    }

    fn check_target(&self, target: &Path) -> Result<()> {
        if matches!(self.check_name(target), Ok(true)) { Ok(()) } else { Err(leads_out()) }
    }
}

fn innermost<'a>(folders: &'a [PathBuf], path: &Path) -> Option<&'a Path> {
    let holders = folders.iter().map(PathBuf::as_path).filter(|folder| path.starts_with(folder));
    holders.max_by_key(|folder| folder.as_os_str().len())
}

/// A path without the links in the part of it that exists.
fn real_path(path: &Path) -> Option<PathBuf> {
    let real = |known: &Path| {
        let (real, rest) = (known.canonicalize().ok()?, path.strip_prefix(known).ok()?);
        Some(real.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(real)
}

fn leads_out() -> StoreError {
    denied("a link leads outside local_roots")
}

fn denied(message: &str) -> StoreError {
    StoreError::new(StoreErrorKind::Denied, message)
}
