//! What a file's name says of its content.

use crate::partition::is_hidden;

/// A format that the files catalog reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Parquet,
    Orc,
    Avro,
    Csv,
    Json,
}

const COMPRESSED: [&str; 8] = ["gz", "gzip", "zst", "zstd", "bz2", "deflate", "snappy", "lz4"];

/// What people keep beside their data. Any other file in a table's folder must be readable.
const NOT_DATA: [&str; 21] = [
    "md", "rst", "crc", "md5", "sha256", "log", "tmp", "bak", "py", "ipynb", "sql", "sh", "toml",
    "yaml", "yml", "ini", "html", "pdf", "png", "jpg", "metadata",
];

/// How the object ends that EMR and Hadoop's older S3 clients leave beside each folder.
const FOLDER_MARKER: &str = "_$folder$";

/// The folders in which Delta Lake, Hudi and Iceberg keep a table's metadata.
pub(super) const METADATA_FOLDERS: [&str; 3] = ["_delta_log", ".hoodie", "metadata"];

/// The table format whose metadata a file is, going by its name and that of a folder above it.
pub(super) fn table_format(folder: &str, name: &str) -> Option<&'static str> {
    let is_manifest_list = || name.starts_with("snap-") && name.ends_with(".avro");
    match folder {
        "_delta_log" => Some("Delta Lake"),
        ".hoodie" => Some("Hudi"),
        "metadata" if name.contains(".metadata.json") || is_manifest_list() => Some("Iceberg"),
        _ => None,
    }
}

/// A name without the extensions of its format and compression, and that format.
pub(super) fn split(name: &str) -> Option<(&str, Kind)> {
    let (stem, extension) = name.rsplit_once('.')?;
    let kind = match extension.to_ascii_lowercase().as_str() {
        "parquet" | "parq" | "pq" => Kind::Parquet,
        "orc" => Kind::Orc,
        "avro" => Kind::Avro,
        "csv" | "tsv" | "txt" => Kind::Csv,
        "json" | "jsonl" | "ndjson" => Kind::Json,
        other if COMPRESSED.contains(&other) => return split(stem),
        _ => return None,
    };
    let inner = stem.rsplit_once('.').filter(|(_, codec)| COMPRESSED.contains(codec));
    Some((inner.map_or(stem, |(stem, _)| stem), kind))
}

/// Whether a name ends in this extension, or in it and that of a compression.
pub(super) fn has_extension(name: &str, wanted: &str) -> bool {
    let is_compressed = |it: &&str| COMPRESSED.iter().any(|codec| codec.eq_ignore_ascii_case(it));
    let mut extensions = name.split_once('.').unwrap_or_default().1.rsplit('.');
    extensions.find(|it| !is_compressed(it)).is_some_and(|it| it.eq_ignore_ascii_case(wanted))
}

/// The format that a name insists on. `.txt` goes with any text.
pub(super) fn named(name: &str) -> Option<Kind> {
    split(name).filter(|_| !has_extension(name, "txt")).map(|(_, kind)| kind)
}

/// Whether Windows, macOS or an editor made the file for its own use.
pub(super) fn is_litter(name: &str) -> bool {
    let is = |known: &&str| known.eq_ignore_ascii_case(name);
    ["Thumbs.db", "ehthumbs.db", "Icon\r"].iter().any(is)
        || name.starts_with("~$")
        || name.ends_with('~')
        || name.ends_with(":Zone.Identifier")
}

/// Whether a file with this name may hold rows.
pub(super) fn may_be_data(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    !is_hidden(&name)
        && !is_litter(&name)
        && !name.ends_with(FOLDER_MARKER)
        && !NOT_DATA.contains(&extension)
        && !matches!(stem, "readme" | "license")
}
