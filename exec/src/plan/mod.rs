//! The way from a bound plan to a physical one.
//!
//! DataFusion's rules are listed by hand. Left out are those for subqueries and coercion, which the
//! binder has dealt with, and those that assume DataFusion's own functions or trust statistics.

mod common_tables;
mod joins;
mod members;
mod outer_joins;
mod push_filters;
mod select_files;
mod simplify;
mod typing;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::{ConfigOptions, SpillCompression};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{self as logical, AnalyzerRule, OptimizerRule};
use datafusion::physical_optimizer::{self as physical, PhysicalOptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use tokio_util::sync::CancellationToken;

use crate::aggregates::{self, Partials};
use crate::cluster::Dispatch;
use crate::runtime_filter::PlaceRuntimeFilters;
use crate::scan::ScanBudget;
use crate::{interrupt, operators};

/// A state whose `create_physical_plan` does all of planning.
pub(crate) fn pipeline(resources: Arc<RuntimeEnv>, partials: Partials) -> SessionState {
    SessionStateBuilder::new()
        .with_config(config())
        .with_runtime_env(resources)
        // `DISTINCT ON` is planned with it.
        .with_aggregate_functions(vec![first_value_udaf()])
        .with_analyzer_rules(analyzer_rules())
        .with_optimizer_rules(logical_rules())
        .with_physical_optimizer_rules(Vec::new())
        .with_query_planner(Arc::new(Planner { partials }))
        .build()
}

fn config() -> SessionConfig {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    // Physical expressions often know better than logical ones that they are never NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
    // Scans come split already, and a small input gains nothing by being dealt out.
    options.optimizer.enable_round_robin_repartition = false;
    // Joins share one hash table unless `joins` says otherwise.
    options.optimizer.repartition_joins = false;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    options.execution.spill_compression = SpillCompression::Lz4Frame;
    // Every sort sets this aside, however small. The pool already keeps room for merging.
    options.execution.sort_spill_reservation_bytes = 0;
    // A file for each batch that an exchange spills. Its reader waits for the first open file to grow,
    // for ever if two threads have opened one each and the next batch lies in the other.
    options.execution.max_spill_file_size_bytes = 0;
    config
}

fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn AnalyzerRule + Send + Sync>> = Vec::new();
    if cfg!(debug_assertions) {
        rules.push(Arc::new(typing::AssertExactlyTyped));
    }
    rules.push(Arc::new(ResolveGroupingFunction::new()));
    rules
}

fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    vec![
        Arc::new(logical::optimize_unions::OptimizeUnions::new()),
        Arc::new(simplify::Simplify),
        Arc::new(logical::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new()),
        Arc::new(logical::eliminate_join::EliminateJoin::new()),
        Arc::new(logical::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
        Arc::new(logical::eliminate_duplicated_expr::EliminateDuplicatedExpr::new()),
        Arc::new(logical::eliminate_filter::EliminateFilter::new()),
        Arc::new(logical::eliminate_limit::EliminateLimit::new()),
        Arc::new(logical::propagate_empty_relation::PropagateEmptyRelation::new()),
        Arc::new(logical::eliminate_outer_join::EliminateOuterJoin::new()),
        Arc::new(logical::push_down_limit::PushDownLimit::new()),
        Arc::new(push_filters::PushFilters),
        Arc::new(logical::common_subexpr_eliminate::CommonSubexprEliminate::new()),
        Arc::new(OptimizeProjections::new()),
    ]
}

type Plan = Arc<dyn ExecutionPlan>;

/// Places exchanges, sorts and limits.
fn arrange(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let rules: [&dyn PhysicalOptimizerRule; _] = [
        &physical::output_requirements::OutputRequirements::new_add_mode(),
        &joins::PartitionLargeJoins,
        &outer_joins::HidePaddedSides,
        &physical::limited_distinct_aggregation::LimitedDistinctAggregation::new(),
        &physical::enforce_distribution::EnforceDistribution::new(),
        &physical::combine_partial_final_agg::CombinePartialFinalAggregate::new(),
        &physical::enforce_sorting::EnforceSorting::new(),
        &physical::update_aggr_exprs::OptimizeAggregateOrder::new(),
        &physical::output_requirements::OutputRequirements::new_remove_mode(),
        &physical::limit_pushdown::LimitPushdown::new(),
        &physical::projection_pushdown::ProjectionPushdown::new(),
        &physical::sanity_checker::SanityCheckPlan::new(),
    ];
    rules.iter().try_fold(plan, |plan, rule| rule.optimize(plan, config))
}

/// Adds what ties operators to the process that runs them.
pub(crate) fn make_ready(
    plan: Plan,
    config: &ConfigOptions,
    cancelled: Option<&CancellationToken>,
) -> Result<Plan> {
    let rules: [&dyn PhysicalOptimizerRule; _] = [
        &crate::window::ReplaceWindows,
        &interrupt::PlaceCheckpoints,
        &PlaceRuntimeFilters,
        &crate::memory::CompactHeldBatches,
        &joins::LetJoinsSpill,
        &crate::grouping::KeepGroupsInCache,
    ];
    let plan = rules.iter().try_fold(plan, |plan, rule| rule.optimize(plan, config))?;
    match cancelled {
        Some(cancelled) => interrupt::watch_nested_loops(plan, cancelled),
        None => Ok(plan),
    }
}

/// Runs the physical rules itself, since steps that must wait for files come before them.
#[derive(Debug)]
struct Planner {
    partials: Partials,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let dispatch = Dispatch::claim(state.config());
        let plan = common_tables::narrow(plan.clone(), state)?;
        let mut plan = members::narrow_structs(crate::remote::push_down(plan, state)?)?;
        if plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
            plan = joins::order_joins(select_files::select_files(plan, state).await?)?;
            plan = OptimizeProjections::new().rewrite(plan, state)?.data;
        }
        let planner = DefaultPhysicalPlanner::with_extension_planners(operators::planners());
        let plan = planner.create_physical_plan(&plan, state).await?;
        let local =
            aggregates::split_by_file(Arc::clone(&plan), state, Some(&self.partials)).await?;
        let budget = state.config().get_extension::<ScanBudget>();
        if let Some(budget) = &budget {
            budget.charge(&local).await?;
        }
        let (config, cancelled) = (state.config_options(), state.config().get_extension());
        let make_ready = |plan| make_ready(plan, config, cancelled.as_deref());
        if let Some(dispatch) = dispatch.filter(|dispatch| dispatch.is_worthwhile(&local)) {
            let plan = aggregates::split_by_file(plan, state, None).await?;
            // Workers also read the files whose partial results are cached here.
            if let Some(budget) = &budget
                && !budget.allows_instead(&plan).await?
            {
                return make_ready(arrange(local, config)?);
            }
            match dispatch.distribute(plan, config, arrange, make_ready).await {
                Ok(distributed) => return Ok(distributed),
                Err(cause) => tracing::debug!("the query stays on the gateway: {}", cause.message),
            }
        }
        make_ready(arrange(local, config)?)
    }
}
