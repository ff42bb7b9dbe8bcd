//! Resource groups as they are configured, and the choice of one for a query.

use std::collections::{BTreeMap, HashMap};
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// The group of the queries that no other claims.
pub(super) const DEFAULT: &str = "default";

/// One `[resource_groups.NAME]`. What it leaves out is not limited.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupConfig {
    /// The users whose queries it takes. Empty for any.
    pub users: Vec<String>,
    /// The values of `application_name` whose queries it takes. Empty for any.
    pub applications: Vec<String>,
    /// How many of its queries may run at once.
    pub max_running: Option<NonZeroUsize>,
    /// How many may wait to run.
    pub max_queued: Option<usize>,
    /// What they may hold together.
    pub memory: Option<ByteSize>,
    /// What one of them may hold.
    pub query_memory: Option<ByteSize>,
    weight: Option<NonZeroU32>,
    /// How long a query may wait to run.
    #[serde(deserialize_with = "time_limit")]
    pub queue_timeout: Option<Duration>,
    /// How long it may take to find its tables and select their files.
    #[serde(deserialize_with = "time_limit")]
    pub planning_timeout: Option<Duration>,
    /// How long it may run.
    #[serde(deserialize_with = "time_limit")]
    pub run_timeout: Option<Duration>,
    /// The most that `lakegate.max_scan_bytes` can allow.
    pub max_scan_bytes: Option<ByteSize>,
    /// Whether it takes no query, since any client could choose it, and only to loosen its limits.
    #[serde(skip)]
    pub(super) is_closed: bool,
}

/// All groups by name, with the default one, and no two that claim the same queries.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<String, GroupConfig>")]
pub struct GroupConfigs(pub(super) BTreeMap<String, GroupConfig>);

impl GroupConfig {
    /// Its claim on the server's places when groups compete for them.
    pub fn weight(&self) -> u32 {
        self.weight.map_or(1, NonZeroU32::get)
    }

    /// How closely it describes a query, if it takes it. A user's name counts for more than an
    /// application's, which the client is free to change.
    pub(super) fn fit(&self, user: &str, application: &str) -> Option<(bool, bool)> {
        let takes = |names: &[String], name: &str| {
            (names.is_empty() || names.iter().any(|it| it == name)).then_some(!names.is_empty())
        };
        let fit = takes(&self.users, user).zip(takes(&self.applications, application));
        fit.filter(|_| !self.is_closed)
    }

    /// Whether it names no user. Its queries are then those of users in the default group, who
    /// may give any `application_name`, so they all share that group's limits.
    pub(super) fn shares_default(&self) -> bool {
        self.users.is_empty()
    }

    /// Makes each limit at least as strict as the default group's.
    fn confine(&mut self, default: &Self) {
        let confined = self.with_stricter_limits(default);
        let adds_nothing =
            default.with_stricter_limits(self) == default.with_stricter_limits(default);
        let is_laxer = confined != self.with_stricter_limits(self);
        *self = Self { is_closed: is_laxer && adds_nothing, ..confined };
    }

    fn with_stricter_limits(&self, other: &Self) -> Self {
        fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Self {
            users: self.users.clone(),
            applications: self.applications.clone(),
            max_running: least(self.max_running, other.max_running),
            max_queued: least(self.max_queued, other.max_queued),
            memory: least(self.memory, other.memory),
            query_memory: least(self.query_memory, other.query_memory),
            weight: NonZeroU32::new(self.weight().min(other.weight())),
            queue_timeout: least(self.queue_timeout, other.queue_timeout),
            planning_timeout: least(self.planning_timeout, other.planning_timeout),
            run_timeout: least(self.run_timeout, other.run_timeout),
            max_scan_bytes: least(self.max_scan_bytes, other.max_scan_bytes),
            is_closed: self.is_closed,
        }
    }
}

impl Default for GroupConfigs {
    fn default() -> Self {
        Self([(DEFAULT.to_owned(), GroupConfig::default())].into())
    }
}

impl TryFrom<BTreeMap<String, GroupConfig>> for GroupConfigs {
    type Error = String;

    fn try_from(mut groups: BTreeMap<String, GroupConfig>) -> Result<Self, String> {
        let default = groups.entry(DEFAULT.to_owned()).or_default().clone();
        let mut claims = HashMap::new();
        for (name, group) in &groups {
            match (name == DEFAULT, group.users.is_empty() && group.applications.is_empty()) {
                (true, false) => {
                    let reason = "takes all other queries, and cannot name users or applications";
                    return Err(format!("resource group \"{name}\" {reason}"));
                }
                (false, true) => {
                    return Err(format!("resource group \"{name}\" names no user or application"));
                }
                _ => {}
            }
            for claim in or_any(&group.users).cartesian_product(or_any(&group.applications)) {
                if let Some(other) = claims.insert(claim, name).filter(|other| *other != name) {
                    let both = format!("resource groups \"{other}\" and \"{name}\"");
                    return Err(format!("{both} take the same queries"));
                }
            }
        }
        let chosen_by_clients = groups.values_mut().filter(|group| group.shares_default());
        chosen_by_clients.for_each(|group| group.confine(&default));
        Ok(Self(groups))
    }
}

fn or_any(names: &[String]) -> impl Iterator<Item = Option<&String>> + Clone {
    names.iter().map(Some).chain(names.is_empty().then_some(None))
}

/// As in PostgreSQL, zero is no limit.
fn time_limit<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    let limit = humantime::parse_duration(&String::deserialize(value)?);
    Ok(Some(limit.map_err(D::Error::custom)?).filter(|limit| !limit.is_zero()))
}
