//! The table properties that steer writing.

use std::collections::HashMap;
use std::str::FromStr;

use iceberg::spec::TableMetadata;
use lakegate_sql::{Error, Result, error};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use uuid::Uuid;

/// Row groups are the unit of parallel scans, so even a small table should have several.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// Only so many columns have metrics, unless a property gives a default.
const MEASURED_COLUMNS: usize = 100;
/// The properties that name a folder for data files. The first that is set holds.
pub(super) const DATA_PATHS: [&str; 3] =
    ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
pub(super) const METADATA_PATH: &str = "write.metadata.path";
pub(super) const HASHES_PREFIXES: &str = "write.object-storage.enabled";

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) file_bytes: usize,
    pub(super) row_group_bytes: usize,
    pub(super) parquet: WriterProperties,
    pub(super) storage_class: Option<String>,
    pub(super) data_folder: String,
    /// What the names of new files start with.
    mark: String,
    hashes_prefixes: bool,
    names_partitions: bool,
}

/// How much a manifest says of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Metrics {
    None,
    Counts,
    /// Counts, and bounds of at most this length.
    Bounds(usize),
}

pub(super) struct Properties<'a>(pub(super) &'a HashMap<String, String>);

impl Settings {
    pub(super) fn of(table: &TableMetadata) -> Result<Self> {
        let properties = Properties(table.properties());
        let parquet = WriterProperties::builder()
            .set_compression(properties.compression()?)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let (data_folder, mark) = match DATA_PATHS.iter().find_map(|key| properties.0.get(*key)) {
            Some(folder) => (folder.trim_end_matches('/').to_owned(), mark(table)),
            None => (format!("{}/data", table.location()), String::new()),
        };
        let hashes_prefixes = properties.get(HASHES_PREFIXES)?.unwrap_or(false);
        let paths = properties.get("write.object-storage.partitioned-paths")?.unwrap_or(true);
        let storage_class = properties.0.get("s3.write.storage-class").cloned();
        if let Some(class) = &storage_class
            && !class.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(bad_value("s3.write.storage-class", class));
        }
        Ok(Self {
            file_bytes: properties.get("write.target-file-size-bytes")?.unwrap_or(512 << 20),
            row_group_bytes: properties
                .get("write.parquet.row-group-size-bytes")?
                .unwrap_or(128 << 20),
            parquet: parquet.build(),
            storage_class,
            data_folder,
            mark,
            hashes_prefixes,
            names_partitions: paths || !hashes_prefixes,
        })
    }

    /// Whether a file lacks the hashed prefix that it would get now.
    pub(super) fn is_misplaced(&self, path: &str) -> bool {
        let folder = path.strip_prefix(&self.data_folder).and_then(|rest| rest.split('/').nth(1));
        let is_hash = |name: &str| name.len() == 4 && name.bytes().all(|it| b"01".contains(&it));
        self.hashes_prefixes && !folder.is_some_and(is_hash)
    }

    /// Where a new file goes. `partition` is empty or ends in a slash.
    pub(super) fn location(&self, partition: &str, suffix: &str) -> String {
        let id = Uuid::new_v4();
        // A store divides its keys between servers by their first characters.
        let [a, b, c, ..] = *id.as_bytes();
        let prefix = format!("{:04b}/{:04b}/{:04b}/{c:08b}/", a >> 4, a & 15, b & 15);
        let prefix = if self.hashes_prefixes { &prefix } else { "" };
        let partition = if self.names_partitions { partition } else { "" };
        format!("{}/{prefix}{partition}{}{id}{suffix}.parquet", self.data_folder, self.mark)
    }
}

impl Properties<'_> {
    pub(super) fn get<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &String| text.to_lowercase().parse().map_err(|_| bad_value(key, text));
        self.0.get(key).map(parse).transpose()
    }

    pub(super) fn is(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_some_and(|actual| actual.eq_ignore_ascii_case(value))
    }

    /// The metrics of a field, which lies in the table's column with this index.
    pub(super) fn metrics(&self, field: &str, column: usize) -> Result<Metrics> {
        let own = self.get(&format!("write.metadata.metrics.column.{field}"))?;
        let limit = self.get("write.metadata.metrics.max-inferred-column-defaults")?;
        let is_measured = column < limit.unwrap_or(MEASURED_COLUMNS);
        let inferred = if is_measured { Metrics::Bounds(16) } else { Metrics::None };
        Ok(own.or(self.get("write.metadata.metrics.default")?).unwrap_or(inferred))
    }

    fn compression(&self) -> Result<Compression> {
        const LEVEL: &str = "write.parquet.compression-level";
        let level: Option<u16> = self.get(LEVEL)?;
        let bad_level = |_| bad_value(LEVEL, &level.unwrap_or_default().to_string());
        let codec: Option<String> = self.get("write.parquet.compression-codec")?;
        Ok(match codec.as_deref().unwrap_or("zstd") {
            "zstd" => {
                Compression::ZSTD(ZstdLevel::try_new(level.unwrap_or(3).into()).map_err(bad_level)?)
            }
            "gzip" => {
                Compression::GZIP(GzipLevel::try_new(level.unwrap_or(6).into()).map_err(bad_level)?)
            }
            "snappy" => Compression::SNAPPY,
            "lz4" | "lz4_raw" => Compression::LZ4_RAW,
            "brotli" => Compression::BROTLI(Default::default()),
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            other => return Err(Error::unsupported(format!("Parquet compression \"{other}\""))),
        })
    }
}

impl FromStr for Metrics {
    type Err = ();

    fn from_str(mode: &str) -> Result<Self, ()> {
        match mode {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Bounds(usize::MAX)),
            _ => {
                let length = mode.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
                length.and_then(|n| n.parse().ok()).filter(|n| *n > 0).map(Self::Bounds).ok_or(())
            }
        }
    }
}

/// Starts the name of a file under a data path, where nothing else would tell whose it is.
pub(super) fn mark(table: &TableMetadata) -> String {
    format!("{}-", table.uuid().simple())
}

pub(super) fn bad_value(key: &str, value: &str) -> Error {
    error!(InvalidParameterValue, "invalid value for table property \"{key}\": \"{value}\"")
}
