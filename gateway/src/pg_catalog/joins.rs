//! Tells each scan of a system relation which other scans it is joined to.
//!
//! Clients seldom put a condition on `pg_attribute` itself. They join it to `pg_class` and
//! `pg_namespace`, and name the table there. A scan that knows this loads that table alone.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{EmptyRelation, Expr, Join, LogicalPlan, TableScan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use lakegate_sql::nodes::{self, Fence, Shared};

use super::keys::{describes_relations, is_key};
use super::scan::{Joined, SystemTable};

/// The optimiser rule. It also exposes relations that are always empty, so that joins to them go.
#[derive(Debug)]
pub(crate) struct FollowJoins;

impl OptimizerRule for FollowJoins {
    fn name(&self) -> &str {
        "follow_catalog_joins"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !plan.exists(|node| Ok(system_scan(node).is_some()))? {
            return Ok(Transformed::no(plan));
        }
        let mut graph = Graph::default();
        graph.trace(&plan);
        let mut tables = (0..graph.scans.len()).map(|scan| graph.table(scan, &mut HashSet::new()));
        plan.transform_down(|node| {
            Ok(match system_scan(&node).and_then(|(scan, _)| Some((scan, tables.next()?))) {
                Some((scan, table)) if table.definition.rows.is_none() => {
                    let schema = Arc::clone(&scan.projected_schema);
                    let nothing = EmptyRelation { produce_one_row: false, schema };
                    Transformed::yes(LogicalPlan::EmptyRelation(nothing))
                }
                Some((scan, table)) => {
                    let source = provider_as_source(Arc::new(table));
                    Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan.clone() }))
                }
                None => without_empty_unnest(node),
            })
        })
    }
}

/// DataFusion carries emptiness upwards through every other node.
fn without_empty_unnest(plan: LogicalPlan) -> Transformed<LogicalPlan> {
    match &plan {
        LogicalPlan::Unnest(unnest) if matches!(&*unnest.input, LogicalPlan::EmptyRelation(it) if !it.produce_one_row) =>
        {
            let nothing =
                EmptyRelation { produce_one_row: false, schema: Arc::clone(plan.schema()) };
            Transformed::yes(LogicalPlan::EmptyRelation(nothing))
        }
        _ => Transformed::no(plan),
    }
}

fn system_scan(plan: &LogicalPlan) -> Option<(&TableScan, SystemTable)> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    Some((scan, source_as_provider(&scan.source).ok()?.downcast_ref::<SystemTable>()?.clone()))
}

/// A plan's scans of system relations, from left to right, and the equalities between them.
#[derive(Default)]
struct Graph {
    scans: Vec<(TableScan, SystemTable)>,
    /// For a scan and a partner, the pairs of columns on which its rows must match to count.
    matches: BTreeMap<(usize, usize), Vec<(String, String)>>,
}

/// The scanned column that an output column takes all its values from, but for NULL.
#[derive(Clone)]
struct Origin {
    scan: usize,
    column: String,
    /// Whether leaving out scanned rows with some value takes away only output rows with that value.
    is_direct: bool,
}

type Origins = Vec<Option<Origin>>;

impl Graph {
    /// Notes a plan's scans and joins, and gives the origin of each of its columns.
    fn trace(&mut self, plan: &LogicalPlan) -> Origins {
        let mut inputs: Vec<Origins> = plan.inputs().into_iter().map(|it| self.trace(it)).collect();
        let (last, first) = (inputs.pop().unwrap_or_default(), inputs.pop().unwrap_or_default());
        let of = |exprs: &[Expr], input: &LogicalPlan| -> Origins {
            exprs.iter().map(|expr| origin(expr, input.schema(), &last)).collect()
        };
        let mut origins = match plan {
            LogicalPlan::TableScan(_) => self.add(plan),
            LogicalPlan::Join(join) => self.join(join, first, last),
            LogicalPlan::Projection(projection) => of(&projection.expr, &projection.input),
            LogicalPlan::Aggregate(aggregate) => {
                let mut origins = of(&aggregate.group_expr, &aggregate.input);
                origins.extend(of(&aggregate.aggr_expr, &aggregate.input));
                origins
            }
            LogicalPlan::Filter(_) => last,
            _ if nodes::as_node::<Fence>(plan).is_some() => last,
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Window(_) => indirect(last),
            _ if nodes::as_node::<Shared>(plan).is_some() => indirect(last),
            _ => Vec::new(),
        };
        origins.resize(plan.schema().fields().len(), None);
        origins
    }

    fn add(&mut self, plan: &LogicalPlan) -> Origins {
        let Some((scan, table)) = system_scan(plan) else { return Vec::new() };
        self.scans.push((scan.clone(), table));
        let index = self.scans.len() - 1;
        let columns = scan.projected_schema.fields().iter().map(|field| field.name().clone());
        columns.map(|column| Some(Origin { scan: index, column, is_direct: true })).collect()
    }

    fn join(&mut self, join: &Join, left: Origins, right: Origins) -> Origins {
        use JoinType as J;
        let (left_must_match, right_must_match) = match join.join_type {
            _ if join.null_aware => (false, false),
            J::Inner | J::LeftSemi | J::RightSemi => (true, true),
            J::Left | J::LeftAnti | J::LeftMark => (false, true),
            J::Right | J::RightAnti | J::RightMark => (true, false),
            J::Full => (false, false),
        };
        for (left_key, right_key) in &join.on {
            let left_key = origin(left_key, join.left.schema(), &left);
            let Some((l, r)) = left_key.zip(origin(right_key, join.right.schema(), &right)) else {
                continue;
            };
            for (must_match, ours, theirs) in
                [(left_must_match, &l, &r), (right_must_match, &r, &l)]
            {
                if must_match && ours.is_direct && is_key(&ours.column) && self.tells(theirs) {
                    let on = self.matches.entry((ours.scan, theirs.scan)).or_default();
                    on.push((ours.column.clone(), theirs.column.clone()));
                }
            }
        }
        match join.join_type {
            J::Inner => [left, right].concat(),
            J::Left => [left, indirect(right)].concat(),
            J::Right => [indirect(left), right].concat(),
            J::Full => indirect([left, right].concat()),
            J::LeftSemi | J::LeftAnti | J::LeftMark => left,
            J::RightSemi | J::RightAnti | J::RightMark => right,
        }
    }

    /// Whether a column's values are known without loading tables, and are the same each time.
    fn tells(&self, origin: &Origin) -> bool {
        let definition = self.scans[origin.scan].1.definition;
        match definition.name {
            // Its rows about schemas are in no listing of relations.
            "pg_description" => false,
            _ if describes_relations(definition) => is_key(&origin.column),
            name => !name.starts_with("pg_stat_"),
        }
    }

    /// A scan's table, joined to the partners that narrow it. Each is followed only once.
    fn table(&self, scan: usize, followed: &mut HashSet<usize>) -> SystemTable {
        followed.insert(scan);
        let mut table = self.scans[scan].1.clone();
        table.joins.clear();
        if !describes_relations(table.definition) {
            return table;
        }
        for (&(_, other), on) in self.matches.range((scan, 0)..(scan + 1, 0)) {
            if followed.contains(&other) {
                continue;
            }
            let TableScan { projection, filters, .. } = self.scans[other].0.clone();
            let partner = self.table(other, followed);
            let on_keys = |filter: &Expr| filter.column_refs().iter().all(|it| is_key(&it.name));
            let narrows = !describes_relations(partner.definition)
                || !partner.joins.is_empty()
                || filters.iter().any(on_keys);
            if narrows {
                table.joins.push(Joined { on: on.clone(), table: partner, projection, filters });
            }
        }
        table
    }
}

fn origin(expr: &Expr, input: &DFSchema, origins: &Origins) -> Option<Origin> {
    let chosen_from = |expr| Some(Origin { is_direct: false, ..origin(expr, input, origins)? });
    match expr {
        Expr::Column(column) => origins.get(input.maybe_index_of_column(column)?)?.clone(),
        Expr::Alias(alias) => origin(&alias.expr, input, origins),
        // The binder makes a scalar subquery of `any_value` and `only_value`.
        Expr::AggregateFunction(call)
            if matches!(call.func.name(), "any_value" | "min" | "max") =>
        {
            chosen_from(call.params.args.first()?)
        }
        Expr::ScalarFunction(call) if call.name() == "only_value" => chosen_from(call.args.last()?),
        _ => None,
    }
}

fn indirect(mut origins: Origins) -> Origins {
    for origin in origins.iter_mut().flatten() {
        origin.is_direct = false;
    }
    origins
}
