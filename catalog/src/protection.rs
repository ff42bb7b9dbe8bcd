//! Recognises the properties that ask for files to be encrypted, or for access to them to be limited.

/// The first words of the properties that steer stores and file formats.
const NAMESPACES: [&str; 8] = ["adls", "encryption", "fs", "gcs", "orc", "parquet", "s3", "write"];
const WORDS: [&str; 7] = ["acl", "cpk", "crypto", "cse", "kms", "mask", "sse"];
/// These say how keys are reached, if some other property asks for one.
const KEY_SERVICES: [&str; 2] = ["encryption.kms-impl", "encryption.kms-type"];

/// Whether a property asks for more protection than a store gives unasked. It goes by the words in
/// the name, so that a property which a later Iceberg adds is refused rather than ignored.
pub(crate) fn asks_for_protection(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // What follows is the name of a column.
    let name = name.split_once(".column.").map_or(name.as_str(), |(setting, _)| setting);
    let is_protective = |word: &str| {
        WORDS.contains(&word) || word.starts_with("encrypt") || word.starts_with("decrypt")
    };
    let is_off = ["", "none", "false"].iter().any(|off| value.eq_ignore_ascii_case(off))
        || (name == "s3.acl" && value.eq_ignore_ascii_case("private"));
    name.split_once('.').is_some_and(|(namespace, _)| NAMESPACES.contains(&namespace))
        && (name.split(['.', '-', '_']).any(is_protective) || name.contains("object-lock"))
        && !KEY_SERVICES.contains(&name)
        && !is_off
}
