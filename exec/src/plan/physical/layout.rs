//! What is known of how an operator's rows lie in its partitions.
//!
//! Only an exchange, a sort or a row number establishes anything, and it is carried only through
//! columns that an operator passes on unchanged. Nothing is derived from conditions or constants.

use arrow::compute::SortOptions;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use itertools::Itertools;

use super::Value;

/// The columns that hold one key: several where a projection repeats it.
type Key = Vec<usize>;

/// The default knows nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// The keys by whose hash the rows were dealt to the partitions, if they were.
    hashed: Vec<Key>,
    /// The order within each partition.
    order: Vec<(Key, SortOptions)>,
}

pub(super) fn index_of(value: &Value) -> Option<usize> {
    value.downcast_ref::<Column>().map(Column::index)
}

fn holds(key: &Key, value: &Value) -> bool {
    index_of(value).is_some_and(|column| key.contains(&column))
}

impl Layout {
    pub(super) fn hashed_by(keys: &[Value]) -> Self {
        let hashed: Option<_> = keys.iter().map(|key| Some(vec![index_of(key)?])).collect();
        Self { hashed: hashed.unwrap_or_default(), order: Vec::new() }
    }

    /// The layout once each partition is sorted.
    pub(super) fn sorted_by(self, keys: &[PhysicalSortExpr]) -> Self {
        let order = keys.iter().map_while(|key| Some((vec![index_of(&key.expr)?], key.options)));
        Self { order: order.collect(), ..self }
    }

    pub(super) fn unordered(self) -> Self {
        Self { order: Vec::new(), ..self }
    }

    pub(super) fn unhashed(self) -> Self {
        Self { hashed: Vec::new(), ..self }
    }

    /// The layout of an operator that keeps its rows in place. `sources` has, for each of its
    /// columns, the one of its input that it repeats.
    pub(super) fn through(&self, sources: impl IntoIterator<Item = Option<usize>>) -> Self {
        let sources = sources.into_iter().collect_vec();
        let follow = |key: &Key| {
            let repeats = |source: &Option<usize>| source.is_some_and(|it| key.contains(&it));
            Some(sources.iter().positions(repeats).collect_vec()).filter(|key| !key.is_empty())
        };
        let hashed: Option<_> = self.hashed.iter().map(follow).collect();
        let order = self.order.iter().map_while(|(key, options)| Some((follow(key)?, *options)));
        Self { hashed: hashed.unwrap_or_default(), order: order.collect() }
    }

    /// Whether rows with equal `keys` are in one partition.
    pub(super) fn keeps_together(&self, keys: &[Value]) -> bool {
        !self.hashed.is_empty()
            && self.hashed.iter().all(|hashed| keys.iter().any(|key| holds(hashed, key)))
    }

    /// Whether the rows are where an exchange by `keys` would put them.
    pub(super) fn is_hashed_by(&self, keys: &[Value]) -> bool {
        self.hashed.len() == keys.len()
            && self.hashed.iter().zip(keys).all(|(hashed, key)| holds(hashed, key))
    }

    /// Whether, in each partition, rows with equal `groups` are adjacent and sorted by `keys`.
    pub(super) fn is_sorted(&self, groups: &[Value], keys: &[PhysicalSortExpr]) -> bool {
        let Some((leading, rest)) = self.order.split_at_checked(groups.len()) else { return false };
        groups.iter().all(|group| leading.iter().any(|(key, _)| holds(key, group)))
            && leading.iter().all(|(key, _)| groups.iter().any(|group| holds(key, group)))
            && keys.len() <= rest.len()
            && (keys.iter().zip(rest)).all(|(wanted, (key, options))| {
                holds(key, &wanted.expr) && wanted.options == *options
            })
    }
}
