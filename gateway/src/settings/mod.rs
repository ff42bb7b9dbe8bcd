//! A connection's settings: what `SET`, `SHOW` and `pg_settings` work on.

mod definitions;
mod functions;
mod kind;
mod list;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use definitions::SERVER_VERSION;
use definitions::{Access, DEFINITIONS, Definition};
pub(crate) use functions::register;
use kind::Kind;
use lakegate_sql::datetime::{DateStyle, IntervalStyle, Zone};
use lakegate_sql::syntax::quote_identifier;
use lakegate_sql::values::Style;
use lakegate_sql::{Result, bail, error};

/// The values of all settings. A clone is cheap, which is how transactions remember them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    /// What `RESET` returns to, and where that came from.
    base: Arc<BTreeMap<String, (String, Source)>>,
    /// What `SET` has changed.
    session: Arc<BTreeMap<String, String>>,
    /// What lasts until the transaction ends.
    local: Arc<BTreeMap<String, String>>,
    /// Whether the transaction has run a query, which fixes its modes.
    modes_fixed: bool,
}

/// Who gave a setting the value that `RESET` returns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// Nobody: this only records that a custom setting exists.
    Default,
    ConfigurationFile,
    Client,
}

/// A row of `pg_settings`.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) name: &'static str,
    /// The value as a count of `unit`.
    pub(crate) setting: String,
    pub(crate) unit: Option<&'static str>,
    pub(crate) category: &'static str,
    pub(crate) description: &'static str,
    pub(crate) context: &'static str,
    pub(crate) vartype: &'static str,
    pub(crate) source: &'static str,
    pub(crate) min: Option<String>,
    pub(crate) max: Option<String>,
    pub(crate) choices: Option<&'static [&'static str]>,
    pub(crate) boot: &'static str,
    pub(crate) reset: String,
}

impl Settings {
    /// The stored value of a built-in setting, given by its exact name.
    pub(crate) fn value(&self, name: &str) -> &str {
        let changed = self.local.get(name).or_else(|| self.session.get(name));
        changed.map_or_else(|| self.reset_value(name), String::as_str)
    }

    /// A setting's proper name, and its value as `SHOW` prints it.
    pub(crate) fn show(&self, name: &str) -> Result<(String, String)> {
        if let Some(definition) = Definition::find(name) {
            let shown = definition.kind.display(self.value(definition.name));
            return Ok((definition.name.to_owned(), shown));
        }
        let key = name.to_ascii_lowercase();
        if !self.base.contains_key(&key) {
            bail!(UndefinedObject, "unrecognized configuration parameter \"{name}\"");
        }
        Ok((name.to_owned(), self.value(&key).to_owned()))
    }

    /// Changes a setting, or resets it for `None`.
    pub(crate) fn set(&mut self, name: &str, text: Option<&str>, local: bool) -> Result<()> {
        let (key, value) = self.validate(name, text)?;
        if self.is_transaction_mode(&key, &value)? || local {
            Arc::make_mut(&mut self.local).insert(key, value);
            return Ok(());
        }
        Arc::make_mut(&mut self.local).remove(&key);
        let session = Arc::make_mut(&mut self.session);
        match text {
            Some(_) => session.insert(key, value),
            None => session.remove(&key),
        };
        Ok(())
    }

    /// `SET name = items`. Only settings that are lists take more than one item.
    pub(crate) fn set_items(&mut self, name: &str, items: &[String], local: bool) -> Result<()> {
        let text = match (Definition::find(name).map(|definition| &definition.kind), items) {
            (_, []) => return self.set(name, None, local),
            (Some(Kind::Names), _) => {
                itertools::join(items.iter().map(|item| quote_identifier(item)), ", ")
            }
            (Some(Kind::DateStyle), _) | (_, [_]) => items.join(", "),
            _ => bail!(InvalidParameterValue, "SET {name} takes only one argument"),
        };
        self.set(name, Some(&text), local)
    }

    /// Sets the value that `RESET` returns to.
    pub(crate) fn set_default(&mut self, name: &str, text: &str, source: Source) -> Result<()> {
        let (key, value) = self.validate(name, Some(text))?;
        Arc::make_mut(&mut self.base).insert(key, (value, source));
        Ok(())
    }

    /// Records who is connected, which `SET SESSION AUTHORIZATION` is checked against.
    pub(crate) fn set_user(&mut self, user: &str) {
        let entry = (user.to_owned(), Source::Default);
        Arc::make_mut(&mut self.base).insert("session_authorization".to_owned(), entry);
    }

    /// Gives its value to a setting that no client can change.
    pub(crate) fn set_read_only(&mut self, name: &str, value: String) {
        Arc::make_mut(&mut self.base).insert(name.to_owned(), (value, Source::ConfigurationFile));
    }

    /// `RESET ALL`, which leaves the role and the transaction's modes alone.
    pub(crate) fn reset_all(&mut self) {
        let kept = |name: &String| name == "role" || MODES.iter().any(|(mode, _)| mode == name);
        Arc::make_mut(&mut self.session).retain(|name, _| kept(name));
        Arc::make_mut(&mut self.local).retain(|name, _| kept(name));
    }

    /// Gives a new transaction the default modes.
    pub(crate) fn begin_transaction(&mut self) {
        for (mode, default) in MODES {
            let value = self.value(default).to_owned();
            if value != self.value(mode) {
                Arc::make_mut(&mut self.local).insert(mode.to_owned(), value);
            }
        }
    }

    /// Notes that the transaction has run a query.
    pub(crate) fn fix_modes(&mut self) {
        self.modes_fixed = true;
    }

    /// Drops what lasts only for the transaction.
    pub(crate) fn end_transaction(&mut self) {
        if !self.local.is_empty() {
            self.local = Arc::default();
        }
        self.modes_fixed = false;
    }

    /// Returns to earlier values. Custom settings that were made since stay known, but empty.
    pub(crate) fn roll_back(&mut self, earlier: &Self) {
        self.session = Arc::clone(&earlier.session);
        self.local = Arc::clone(&earlier.local);
    }

    /// Whether nothing has been set since the one was cloned from the other.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base)
            && Arc::ptr_eq(&self.session, &other.session)
            && Arc::ptr_eq(&self.local, &other.local)
    }

    /// The settings of which clients are told every change.
    pub(crate) fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let reported = DEFINITIONS.iter().filter(|definition| definition.reported);
        reported.map(|definition| (definition.name, self.value(definition.name)))
    }

    /// The rows of `pg_settings`, by name.
    pub(crate) fn rows(&self) -> Vec<Row> {
        let listed = DEFINITIONS.iter().filter(|definition| definition.listed);
        let mut rows: Vec<Row> = listed.map(|definition| self.row(definition)).collect();
        rows.sort_by_cached_key(|row| row.name.to_ascii_lowercase());
        rows
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.value(name) == "on"
    }

    /// A setting in milliseconds, for which 0 means no limit.
    pub(crate) fn timeout(&self, name: &str) -> Option<Duration> {
        self.duration(name).filter(|duration| !duration.is_zero())
    }

    pub(crate) fn max_staleness(&self) -> Option<Duration> {
        self.duration("lakegate.max_staleness")
    }

    /// Whether the isolation level holds a transaction to what it has read, even when it writes.
    pub(crate) fn repeats_reads(&self) -> bool {
        matches!(self.value("transaction_isolation"), "repeatable read" | "serializable")
    }

    pub(crate) fn search_path(&self) -> Vec<String> {
        list::split_names(self.value("search_path")).unwrap_or_default()
    }

    pub(crate) fn zone(&self) -> Result<Zone> {
        Zone::parse(self.value("TimeZone"))
    }

    pub(crate) fn style(&self) -> Result<Style> {
        let digits = self.value("extra_float_digits").parse().ok();
        Ok(Style {
            date: DateStyle::parse(self.value("DateStyle"), DateStyle::default())?,
            interval: IntervalStyle::parse(self.value("IntervalStyle"))?,
            reduced_float_digits: digits.filter(|digits| *digits <= 0),
            escape_bytea: self.value("bytea_output") == "escape",
        })
    }

    fn duration(&self, name: &str) -> Option<Duration> {
        self.value(name).parse().ok().map(Duration::from_millis)
    }

    fn reset_value(&self, name: &str) -> &str {
        match self.base.get(name) {
            Some((value, _)) => value,
            None => Definition::find(name).map_or("", |definition| definition.default),
        }
    }

    /// The key and the value to store for `SET name = text`.
    fn validate(&mut self, name: &str, text: Option<&str>) -> Result<(String, String)> {
        let Some(definition) = Definition::find(name) else {
            let key = custom_key(name)?;
            let unset = || (String::new(), Source::Default);
            let (reset, _) = Arc::make_mut(&mut self.base).entry(key.clone()).or_insert_with(unset);
            return Ok((key, text.unwrap_or(reset).to_owned()));
        };
        let name = definition.name;
        if definition.access == Access::ReadOnly {
            bail!(CantChangeRuntimeParameter, "parameter \"{name}\" cannot be changed");
        }
        let Some(text) = text else {
            return Ok((name.to_owned(), self.reset_value(name).to_owned()));
        };
        let value = definition.kind.parse(name, text, self)?;
        if let Access::Only(honoured) = definition.access
            && !honoured.contains(&value.as_str())
        {
            let hint = format!("Supported values: {}.", honoured.join(", "));
            let refusal = error!(FeatureNotSupported, "{name} = {text} is not supported");
            return Err(refusal.with_hint(hint));
        }
        Ok((name.to_owned(), value))
    }

    /// Whether `name` is a mode of the transaction. Refuses a change that comes too late.
    fn is_transaction_mode(&self, name: &str, value: &str) -> Result<bool> {
        let too_late = match name {
            "transaction_isolation" => "SET TRANSACTION ISOLATION LEVEL must be called",
            "transaction_deferrable" => "SET TRANSACTION [NOT] DEFERRABLE must be called",
            "transaction_read_only" if value == "on" => return Ok(true),
            "transaction_read_only" => "transaction read-write mode must be set",
            _ => return Ok(false),
        };
        if self.modes_fixed && value != self.value(name) {
            bail!(ActiveTransaction, "{too_late} before any query");
        }
        Ok(true)
    }

    fn row(&self, definition: &'static Definition) -> Row {
        let Definition { name, kind, .. } = definition;
        let changed = self.local.contains_key(*name) || self.session.contains_key(*name);
        let (min, max) = kind.bounds().unzip();
        Row {
            name,
            setting: self.value(name).to_owned(),
            unit: kind.unit(),
            category: definition.category,
            description: definition.description,
            context: if definition.access == Access::ReadOnly { "internal" } else { "user" },
            vartype: kind.vartype(),
            source: match self.base.get(*name) {
                _ if changed => "session",
                Some((_, Source::Client)) => "client",
                Some((_, Source::ConfigurationFile)) => "configuration file",
                Some((_, Source::Default)) | None => "default",
            },
            min,
            max,
            choices: kind.choices(),
            boot: definition.default,
            reset: self.reset_value(name).to_owned(),
        }
    }
}

/// Each mode of a transaction, and the setting that holds its default.
pub(crate) const MODES: [(&str, &str); 3] = [
    ("transaction_isolation", "default_transaction_isolation"),
    ("transaction_read_only", "default_transaction_read_only"),
    ("transaction_deferrable", "default_transaction_deferrable"),
];

/// The key of an application's own setting, such as `app.tenant`.
fn custom_key(name: &str) -> Result<String> {
    let key = name.to_ascii_lowercase();
    if !key.contains('.') {
        bail!(UndefinedObject, "unrecognized configuration parameter \"{name}\"");
    }
    let starts_name = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let is_name = |part: &str| {
        part.starts_with(starts_name)
            && part.chars().all(|c| starts_name(c) || c.is_ascii_digit() || c == '$')
    };
    let detail = if key.starts_with("lakegate.") {
        "\"lakegate\" is a reserved prefix."
    } else if !key.split('.').all(is_name) {
        "Custom parameter names must be two or more simple identifiers separated by dots."
    } else {
        return Ok(key);
    };
    Err(error!(InvalidName, "invalid configuration parameter name \"{name}\"").with_detail(detail))
}
