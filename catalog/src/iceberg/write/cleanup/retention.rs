//! The specification's snapshot retention policy: which snapshots, branches and tags have had their time.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use iceberg::spec::MAIN_BRANCH;
use lakegate_sql::{Result, error};

use super::{Removed, collects_garbage};
use crate::iceberg::metadata::Metadata;
use crate::iceberg::write::settings::bad_value;

/// How long snapshots and unused files stay, unless the table or the statement says otherwise.
pub(super) const DEFAULT_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

const MAX_SNAPSHOT_AGE: &str = "history.expire.max-snapshot-age-ms";
const MIN_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";
const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";
pub(super) const PROPERTIES: [&str; 3] = [MAX_SNAPSHOT_AGE, MIN_SNAPSHOTS, MAX_REF_AGE];

/// What an expiry removes.
#[derive(Debug, Default)]
pub(super) struct Expired {
    pub(super) snapshots: HashSet<i64>,
    pub(super) refs: Vec<String>,
}

impl Expired {
    /// At `now`, in milliseconds since 1970. No snapshot younger than a `threshold` is among them.
    pub(super) fn of(table: &Metadata, threshold: Option<Duration>, now: i64) -> Result<Self> {
        let property = |key| table.properties.get(key).map(|text| number(key, text)).transpose();
        let (threshold, wanted) = (threshold.map(millis), property(MAX_SNAPSHOT_AGE)?);
        if let Some((_, wanted)) = threshold.zip(wanted).filter(|(given, wanted)| given < wanted) {
            let wanted = humantime::format_duration(Duration::from_millis(wanted.unsigned_abs()));
            let error = error!(
                InvalidParameterValue,
                "retention_threshold is shorter than the table's retention of {wanted}"
            );
            return Err(error.with_hint(format!("Leave it out, or lower {MAX_SNAPSHOT_AGE}.")));
        }
        let default_age = threshold.or(wanted).unwrap_or(millis(DEFAULT_AGE));
        let (default_count, default_life) = (property(MIN_SNAPSHOTS)?, property(MAX_REF_AGE)?);

        let by_id: HashMap<_, _> = table.snapshots.iter().map(|it| (it.snapshot_id, it)).collect();
        let age = |id: &i64| by_id.get(id).map(|it| now.saturating_sub(it.timestamp_ms));
        let is_within = |id: &i64, limit: i64| age(id).is_some_and(|age| age < limit);
        let (mut kept, mut on_branches, mut refs) = (HashSet::new(), HashSet::new(), Vec::new());
        for (name, reference) in &table.refs {
            let head = reference.snapshot_id;
            let life = reference.max_ref_age_ms.or(default_life).filter(|_| name != MAIN_BRANCH);
            if life.is_some_and(|life| age(&head).is_some_and(|age| age > life)) {
                refs.push(name.clone());
                continue;
            }
            kept.insert(head);
            if reference.kind != "branch" {
                continue;
            }
            let count = reference.min_snapshots_to_keep.map(i64::from).or(default_count);
            let limit = reference.max_snapshot_age_ms.unwrap_or(default_age);
            let line = std::iter::successors(Some(head), |id| by_id.get(id)?.parent_snapshot_id);
            let line = line.take(by_id.len());
            on_branches.extend(line.clone());
            let young = line
                .zip(0..)
                .take_while(|(id, depth)| *depth < count.unwrap_or(1) || is_within(id, limit));
            kept.extend(young.map(|(id, _)| id));
        }
        let stays = |id: &i64| {
            kept.contains(id)
                || threshold.is_some_and(|limit| is_within(id, limit))
                || (!on_branches.contains(id) && is_within(id, default_age))
        };
        Ok(Self { snapshots: by_id.keys().copied().filter(|id| !stays(id)).collect(), refs })
    }
}

impl Removed {
    /// How many snapshots an expiry with no argument would remove.
    pub(in crate::iceberg) fn expirable(table: &Metadata) -> usize {
        let expired = Expired::of(table, None, chrono::Utc::now().timestamp_millis()).ok();
        let expired = expired.filter(|_| collects_garbage(|key| table.properties.get(key)));
        expired.map_or(0, |expired| expired.snapshots.len())
    }
}

/// The value of a property that counts something.
pub(super) fn number(key: &str, text: &str) -> Result<i64> {
    text.parse().ok().filter(|number| *number >= 0).ok_or_else(|| bad_value(key, text))
}

fn millis(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}
