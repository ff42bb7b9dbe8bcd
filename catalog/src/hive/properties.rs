//! The settings that the metastore keeps as pairs of strings.

use std::collections::BTreeMap;
use std::str::FromStr;

use pilota::{AHashMap, FastStr};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Properties(BTreeMap<String, String>);

impl Properties {
    /// Later maps override earlier ones. Names are folded to lower case.
    pub(super) fn new(maps: &[Option<&AHashMap<FastStr, FastStr>>]) -> Self {
        let pairs = maps.iter().flatten().flat_map(|map| map.iter());
        Self(pairs.map(|(name, value)| (name.to_lowercase(), value.to_string())).collect())
    }

    /// These, with `base` for what they lack.
    pub(super) fn or(mut self, base: &Self) -> Self {
        for (name, value) in &base.0 {
            self.0.entry(name.clone()).or_insert_with(|| value.clone());
        }
        self
    }

    /// These, but for some names.
    pub(super) fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn is(&self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    /// Those whose names start with `prefix`, without it.
    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, &**value)))
    }

    pub(super) fn weight(&self) -> usize {
        self.0.iter().map(|(name, value)| 2 * size_of::<String>() + name.len() + value.len()).sum()
    }
}
