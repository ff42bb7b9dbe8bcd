//! The log in which a streaming query of Spark names the files that it has committed.
//!
//! Other files in its folder are those of failed attempts, whose rows were written again.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use lakegate_cache::{Object, Stores};
use lakegate_sql::{Error, Result, bail, error};
use percent_encoding::percent_decode_str;

use crate::connector::CONCURRENT_REQUESTS;
use crate::format::read_range;
use crate::store_error;

/// The log's folder, within the table's.
pub(super) const FOLDER: &str = "_spark_metadata";

/// The committed files, by their paths within the table's folder.
pub(super) struct SinkLog {
    /// The table's folder, in its canonical spelling and with a final slash.
    root: String,
    paths: BTreeSet<String>,
}

#[derive(serde::Deserialize)]
struct Entry {
    /// A URI.
    path: String,
    action: String,
}

impl SinkLog {
    /// The log of the table at `root`, if its folder holds any `objects`.
    pub(super) async fn read(
        root: &str,
        objects: &[Object],
        stores: &Stores,
    ) -> Result<Option<Self>> {
        if objects.is_empty() {
            return Ok(None);
        }
        let reads = batches(root, objects)?.into_iter().map(|batch| async move {
            Ok::<_, Error>((batch, read_range(stores, batch, 0..batch.size).await?))
        });
        let mut reads = futures::stream::iter(reads.collect_vec()).buffered(CONCURRENT_REQUESTS);
        let mut log = Self { root: folder_key(root)?, paths: BTreeSet::new() };
        while let Some((batch, content)) = reads.try_next().await? {
            let context = |error: Error| error.context(format!("log \"{}\"", batch.location));
            log.apply(&String::from_utf8_lossy(&content)).map_err(context)?;
        }
        Ok(Some(log))
    }

    fn apply(&mut self, batch: &str) -> Result<()> {
        let mut lines = batch.lines();
        match lines.next() {
            Some("v1") => {}
            Some(version) if version.starts_with('v') => {
                return Err(Error::unsupported("a version other than v1"));
            }
            _ => bail!(DataCorrupted, "it does not start with a version"),
        }
        for line in lines {
            let Entry { path, action } =
                serde_json::from_str(line).map_err(|cause| error!(DataCorrupted, "{cause}"))?;
            let location = percent_decode_str(&path).decode_utf8_lossy();
            let key = Stores::canonical(&location).map_err(store_error)?;
            let inner = key.strip_prefix(&self.root).ok_or_else(|| {
                Error::unsupported(format!("the file \"{location}\" outside its table's folder"))
            })?;
            match action.as_str() {
                "add" => self.paths.insert(inner.to_owned()),
                "delete" => self.paths.remove(inner),
                _ => return Err(Error::unsupported(format!("the action \"{action}\""))),
            };
        }
        Ok(())
    }

    /// The subfolders that hold committed files. The table's own folder is the empty one.
    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder)).dedup()
    }

    /// Those that are committed, of all the `files` under `folder`.
    pub(super) fn committed(&self, folder: &str, files: Vec<Object>) -> Result<Vec<Object>> {
        let key = folder_key(folder)?;
        let Some(prefix) = key.strip_prefix(&self.root) else { return Ok(Vec::new()) };
        let inner =
            |file: &Object| file.location[folder.len()..].trim_start_matches('/').to_owned();
        let mut files: BTreeMap<_, _> = files.into_iter().map(|it| (inner(&it), it)).collect();
        let paths = self.paths.range(prefix.to_owned()..).map_while(|it| it.strip_prefix(prefix));
        let missing =
            |path| error!(UndefinedFile, "{FOLDER} names \"{folder}/{path}\", which is gone");
        paths.map(|path| files.remove(path).ok_or_else(|| missing(path))).collect()
    }
}

fn folder_key(folder: &str) -> Result<String> {
    Ok(format!("{}/", Stores::canonical(folder).map_err(store_error)?.trim_end_matches('/')))
}

/// The batches that make up the log, in order. `9.compact` holds those from 0 to 9.
fn batches<'a>(root: &str, objects: &'a [Object]) -> Result<Vec<&'a Object>> {
    let numbered = objects.iter().filter_map(|object| {
        let compacted = object.name().strip_suffix(".compact");
        let number: u64 = compacted.unwrap_or(object.name()).parse().ok()?;
        Some((number, compacted.is_some(), object))
    });
    let all =
        numbered.sorted_by_key(|(number, is_compact, _)| (*number, *is_compact)).collect_vec();
    let compact = all.iter().rposition(|(_, is_compact, _)| *is_compact);
    let (needed, first) = compact.map_or((&all[..], 0), |at| (&all[at..], all[at].0));
    match needed.iter().zip(first..=u64::MAX).find(|((number, ..), due)| number != due) {
        Some((_, due)) => bail!(DataCorrupted, "\"{root}/{FOLDER}\" lacks batch {due}"),
        None => Ok(needed.iter().map(|(.., object)| *object).collect()),
    }
}
