//! The formats of `COPY`: their options here, and their rows in `read` and `write`.

mod read;
mod write;

use lakegate_sql::bind::OutputColumn;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::{Error, Result, bail, error};

pub(crate) use self::read::RowReader;

/// What a binary copy starts with: a signature, no flags and no extension.
pub(crate) const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// What it ends with: a count of -1 fields.
pub(crate) const BINARY_TRAILER: &[u8] = b"\xff\xff";

/// How `COPY` reads or writes rows.
pub(crate) enum CopyFormat {
    Binary,
    Delimited(Delimited),
}

/// The text and CSV formats.
pub(crate) struct Delimited {
    pub(crate) header: bool,
    delimiter: u8,
    null: String,
    csv: Option<Quoting>,
}

struct Quoting {
    quote: u8,
    escape: u8,
    /// For each column, whether all its values are quoted.
    forced: Vec<bool>,
}

/// The options of one statement, each given at most once.
struct Options<'a>(&'a [CommandOption]);

impl CopyFormat {
    pub(crate) fn new(options: &[CommandOption], columns: &[OutputColumn]) -> Result<Self> {
        let options = Options::check(options)?;
        let format = options.text("format")?.unwrap_or("text");
        if !matches!(format, "text" | "csv" | "binary") {
            bail!(InvalidParameterValue, "COPY format \"{format}\" not recognized");
        }
        let header = options.get("header").map_or(Ok(false), read_header)?;
        if format == "binary" {
            if let Some(option) = options.any_of(&["delimiter", "null"]) {
                bail!(SyntaxError, "cannot specify {option} in BINARY mode");
            }
            if header {
                bail!(FeatureNotSupported, "cannot specify HEADER in BINARY mode");
            }
        }
        if format != "csv"
            && let Some(option) = options.any_of(&["quote", "escape", "force_quote"])
        {
            bail!(FeatureNotSupported, "COPY {option} requires CSV mode");
        }
        let (delimiter, null, csv) = match format {
            "binary" => return Ok(Self::Binary),
            "csv" => (b',', "", Some(Quoting::new(&options, columns)?)),
            _ => (b'\t', "\\N", None),
        };
        let delimiter = options.byte("delimiter")?.unwrap_or(delimiter);
        let null = options.text("null")?.unwrap_or(null).to_owned();
        Delimited { header, delimiter, null, csv }.checked().map(Self::Delimited)
    }
}

impl Delimited {
    /// Refuses options under which the output could not be read back.
    fn checked(self) -> Result<Self> {
        let quote = self.csv.as_ref().map(|csv| csv.quote);
        let is_escape_letter = matches!(self.delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9');
        let problem = if matches!(self.delimiter, b'\r' | b'\n') {
            "COPY delimiter cannot be newline or carriage return"
        } else if self.null.contains(['\r', '\n']) {
            "COPY null representation cannot use newline or carriage return"
        } else if quote.is_none() && is_escape_letter {
            "COPY delimiter cannot be a backslash, a dot, a lower-case letter or a digit"
        } else if quote == Some(self.delimiter) {
            "COPY delimiter and quote must be different"
        } else if self.null.as_bytes().contains(&self.delimiter) {
            "COPY delimiter character must not appear in the NULL specification"
        } else if quote.is_some_and(|quote| self.null.as_bytes().contains(&quote)) {
            "CSV quote character must not appear in the NULL specification"
        } else {
            return Ok(self);
        };
        bail!(InvalidParameterValue, "{problem}")
    }
}

impl Quoting {
    fn new(options: &Options<'_>, columns: &[OutputColumn]) -> Result<Self> {
        let quote = options.byte("quote")?.unwrap_or(b'"');
        let names = options.get("force_quote").map_or(&[][..], |option| &option.values);
        let all = names == ["*"];
        let is_column = |name: &String| columns.iter().any(|column| column.name == *name);
        if let Some(name) = names.iter().find(|name| !all && !is_column(name)) {
            bail!(UndefinedColumn, "column \"{name}\" does not exist");
        }
        let forced = columns.iter().map(|column| all || names.contains(&column.name)).collect();
        Ok(Self { quote, escape: options.byte("escape")?.unwrap_or(quote), forced })
    }
}

impl<'a> Options<'a> {
    fn check(options: &'a [CommandOption]) -> Result<Self> {
        for (index, option) in options.iter().enumerate() {
            let name = option.name.as_str();
            let is_utf8 =
                |name: &str| ["utf8", "utf-8", "unicode"].contains(&&*name.to_lowercase());
            let problem = match name {
                _ if options[..index].iter().any(|earlier| earlier.name == name) => {
                    error!(SyntaxError, "conflicting or redundant options")
                }
                "format" | "header" | "delimiter" | "null" | "quote" | "escape" | "force_quote" => {
                    continue;
                }
                "encoding" if is_utf8(option.text()?) => continue,
                "encoding" => Error::unsupported(format!("COPY encoding \"{}\"", option.text()?)),
                "freeze" if !option.boolean()? => continue,
                "freeze" | "force_not_null" | "force_null" | "on_error" => {
                    error!(InvalidParameterValue, "COPY {name} cannot be used with COPY TO")
                }
                "default" => {
                    error!(FeatureNotSupported, "COPY DEFAULT cannot be used with COPY TO")
                }
                "log_verbosity" => continue,
                _ => error!(SyntaxError, "option \"{name}\" not recognized"),
            };
            return Err(problem.at(option.at));
        }
        Ok(Self(options))
    }

    fn get(&self, name: &str) -> Option<&'a CommandOption> {
        self.0.iter().find(|option| option.name == name)
    }

    /// The first of `names` that is given, as messages spell it.
    fn any_of(&self, names: &[&str]) -> Option<String> {
        names.iter().find(|name| self.get(name).is_some()).map(|name| name.to_uppercase())
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.get(name).map(CommandOption::text).transpose()
    }

    fn byte(&self, name: &str) -> Result<Option<u8>> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(None),
            Some([byte]) => Ok(Some(*byte)),
            Some(_) => {
                bail!(FeatureNotSupported, "COPY {name} must be a single one-byte character")
            }
        }
    }
}

fn read_header(option: &CommandOption) -> Result<bool> {
    if option.values == ["match"] {
        bail!(FeatureNotSupported, "cannot use \"match\" with HEADER in COPY TO");
    }
    option.boolean()
}
