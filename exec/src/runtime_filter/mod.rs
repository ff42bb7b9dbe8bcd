//! Lets joins and top-k sorts filter the scans beneath them.
//!
//! A hash join reads all of its build side before it asks for the other. By then the keys are known,
//! and a scan can skip the files, row groups and rows that have none of them. A top-k soon knows
//! that most values of its first key come too late.

mod collector;
mod keys;
mod threshold;

use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;

pub(crate) use self::collector::KeyCollector;
pub(crate) use self::keys::IntegerSet;
use self::threshold::Threshold;
use crate::interrupt::Checkpoint;
use crate::operators::Opaque;
use crate::scan::ScanExec;

/// Where a join leaves one column's keys.
type KeyFilter = OnceLock<keys::Keys>;

/// A condition on one column, which an operator works out while the query runs.
#[derive(Clone, Debug)]
pub(crate) struct LateFilter {
    /// The column, in the output of the plan that has the filter.
    pub(crate) column: usize,
    pub(crate) source: Source,
    /// Whether it must drop all the rows with a value or none, as beneath an aggregate, whose
    /// partial results might make an expression fail.
    pub(crate) steady: bool,
}

impl LateFilter {
    /// A number that grows whenever the condition changes.
    pub(crate) fn generation(&self) -> u64 {
        match &self.source {
            Source::Join(keys) => keys.get().is_some().into(),
            Source::TopK(threshold) => threshold.generation(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Join(Arc<KeyFilter>),
    TopK(Arc<Threshold>),
}

type Plan = Arc<dyn ExecutionPlan>;

/// The rule that connects those operators with scans.
#[derive(Debug)]
pub(crate) struct PlaceRuntimeFilters;

impl PhysicalOptimizerRule for PlaceRuntimeFilters {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| connect_join(node)?.transform_data(connect_top_k)).data()
    }

    fn name(&self) -> &str {
        "place_runtime_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn connect_top_k(node: Plan) -> Result<Transformed<Plan>> {
    let Some(threshold) = node.downcast_ref::<SortExec>().and_then(Threshold::of) else {
        return Ok(Transformed::no(node));
    };
    let filter =
        LateFilter { column: threshold.key, source: Source::TopK(threshold.into()), steady: false };
    match push(node.children()[0], filter)? {
        Some(input) => node.with_new_children(vec![input]).map(Transformed::yes),
        None => Ok(Transformed::no(node)),
    }
}

fn connect_join(node: Plan) -> Result<Transformed<Plan>> {
    let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched(join))
    else {
        return Ok(Transformed::no(node));
    };
    let mut probe = Arc::clone(join.right());
    let mut keys = Vec::new();
    for (build_key, probe_key) in join.on() {
        let filter = Arc::new(KeyFilter::new());
        let ty = probe_key.data_type(&probe.schema())?;
        if !ty.is_floating()
            && !ty.is_nested()
            && let Some(column) = index_of(probe_key)
            && let source = Source::Join(Arc::clone(&filter))
            && let Some(filtered) = push(&probe, LateFilter { column, source, steady: false })?
        {
            probe = filtered;
            keys.push((Arc::clone(build_key), filter));
        }
    }
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    // Beneath an exchange, the keys are complete before any partition of the join has all its rows.
    let collect =
        |input: &Plan| Arc::new(KeyCollector::new(Arc::clone(input), keys.into())) as Plan;
    let build = match join.left().downcast_ref::<RepartitionExec>() {
        Some(exchange) => {
            Arc::clone(join.left()).with_new_children(vec![collect(exchange.input())])?
        }
        None => collect(join.left()),
    };
    node.with_new_children(vec![build, probe]).map(Transformed::yes)
}

/// Whether a probe row whose key is NULL, or is not the build side's, affects nothing.
fn drops_unmatched(join: &HashJoinExec) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
        && join.null_equality() == NullEquality::NullEqualsNothing
        && !join.null_aware
}

fn index_of(expression: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expression.downcast_ref::<Column>().map(Column::index)
}

/// The column that `expression` makes a wider integer of.
fn widened(expression: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<usize> {
    let cast = expression.downcast_ref::<CastExpr>()?;
    let column = index_of(cast.expr())?;
    let schema = input.schema();
    let (from, to) = (schema.field(column).data_type(), cast.cast_type());
    let widens = from.is_signed_integer()
        && to.is_signed_integer()
        && from.primitive_width() < to.primitive_width();
    widens.then_some(column)
}

/// `plan` with `filter` on the scans from which its column comes, if any can take it.
fn push(plan: &Plan, mut filter: LateFilter) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(scan.with_filter(filter).map(|scan| Arc::new(scan) as Plan));
    }
    let mut children: Vec<Plan> = plan.children().into_iter().cloned().collect();
    let mut taken = false;
    for (child, column, steady) in origins(plan, &filter).unwrap_or_default() {
        filter.steady |= steady;
        // A threshold moves, so it cannot be steady.
        if !(filter.steady && matches!(filter.source, Source::TopK(_)))
            && let Some(filtered) = push(&children[child], LateFilter { column, ..filter.clone() })?
        {
            children[child] = filtered;
            taken = true;
        }
    }
    taken.then(|| Arc::clone(plan).with_new_children(children)).transpose()
}

/// A child, one of its columns, and whether a filter there must be steady.
type Origin = (usize, usize, bool);

/// Where dropping the rows with some value changes only those of `plan`'s rows that have that value
/// in the filter's column.
fn origins(plan: &Plan, filter: &LateFilter) -> Option<Vec<Origin>> {
    let (column, is_join) = (filter.column, matches!(filter.source, Source::Join(_)));
    if plan.fetch().is_some() {
        return None;
    }
    let input = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let expression = &projection.expr()[column].expr;
        index_of(expression)
            .or_else(|| widened(expression, projection.input()).filter(|_| is_join))?
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        filter.projection().as_ref().map_or(column, |projection| projection[column])
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = groups.is_single() && aggregate.limit_options().is_none();
        index_of(&groups.expr().get(column).filter(|_| is_plain)?.0)?
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return join_origins(join, column);
    } else if plan.is::<UnionExec>() {
        return Some((0..plan.children().len()).map(|child| (child, column, false)).collect());
    } else if plan.is::<Checkpoint>()
        || plan.is::<Opaque>()
        || plan.is::<KeyCollector>()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
    {
        column
    } else {
        return None;
    };
    Some(vec![(0, input, plan.is::<AggregateExec>())])
}

fn join_origins(join: &HashJoinExec, column: usize) -> Option<Vec<Origin>> {
    use JoinType::{
        Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
    };
    let column = join.projection.as_ref().map_or(column, |projection| projection[column]);
    let (lefts, rights) =
        (join.left().schema().fields().len(), join.right().schema().fields().len());
    let (side, column) = match join.join_type() {
        Inner | Left | LeftSemi | LeftAnti | LeftMark if column < lefts => (0, column),
        Inner | Right if column >= lefts => (1, column - lefts),
        RightSemi | RightAnti | RightMark if column < rights => (1, column),
        _ => return None,
    };
    let mut origins = vec![(side, column, false)];
    // Rows of the other side that equal a dropped key can only have joined dropped rows.
    if !join.null_aware {
        origins.extend(join.on().iter().find_map(|(left, right)| {
            let keys = [index_of(left), index_of(right)];
            (keys[side] == Some(column)).then_some((
                1 - side,
                keys[1 - side]?,
                *join.join_type() != Inner,
            ))
        }));
    }
    Some(origins)
}
