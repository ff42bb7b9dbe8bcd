//! The first stage of an aggregate, which may pass on any number of states for a group.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays as evaluate;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, TryStreamExt, stream};

use crate::feed::Rows;

/// A table of this many groups fits the cache, and is not worth emptying.
const FEW_GROUPS: usize = 16 << 10;
/// A larger one is kept while one row in this many belongs to its older half.
const WORTHWHILE_RECURRENCE: usize = 16;
/// Grouping is given up once it has left more than this share of the rows...
const USELESS_SHARE: f64 = 0.8;
/// ...and of at least this many, since keys that come in cycles are all new at first.
const FAIR_TRIAL_ROWS: usize = 100_000;

/// The states of `input`'s groups.
pub(super) fn states(
    planned: &AggregateExec,
    input: Rows,
    context: &TaskContext,
    metrics: BaselineMetrics,
) -> Result<Rows> {
    let (stage, size) =
        (Stage::new(planned, context, metrics)?, context.session_config().batch_size());
    let emitted = stream::try_unfold(Some((stage, input)), |state| async {
        let Some((mut stage, mut input)) = state else { return Ok(None) };
        while let Some(batch) = input.try_next().await? {
            if let Some(states) = stage.add(&batch)? {
                return Ok(Some((states, Some((stage, input)))));
            }
        }
        drop(input);
        Ok::<_, DataFusionError>(stage.empty()?.map(|states| (states, None)))
    });
    let batches = emitted.map_ok(move |states| {
        let (rows, starts) = (states.num_rows(), (0..states.num_rows()).step_by(size));
        stream::iter(starts.map(move |start| Ok(states.slice(start, size.min(rows - start)))))
    });
    Ok(batches.try_flatten().boxed())
}

struct Stage {
    schema: SchemaRef,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    calls: Vec<Call>,
    groups: Box<dyn GroupValues>,
    /// The group of each row of a batch.
    members: Vec<usize>,
    history: History,
    /// Whether each row is passed on as a state of its own.
    has_given_up: bool,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
}

struct Call {
    args: Vec<Arc<dyn PhysicalExpr>>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    states: Box<dyn GroupsAccumulator>,
}

/// What has gone into a table since it was last emptied.
#[derive(Default)]
struct History {
    rows: usize,
    /// How many groups count as old: as many as it had when it was last judged.
    old_groups: usize,
    rows_since: usize,
    rows_in_old_groups: usize,
}

impl History {
    /// Notes a batch, and says whether the table still earns its size.
    fn is_worth_keeping(&mut self, members: &[usize], groups: usize) -> bool {
        self.rows += members.len();
        if self.old_groups > 0 {
            self.rows_since += members.len();
            self.rows_in_old_groups += members.iter().filter(|&&it| it < self.old_groups).count();
        }
        if groups < FEW_GROUPS.max(2 * self.old_groups) {
            return true;
        }
        let recurs = self.rows_in_old_groups * WORTHWHILE_RECURRENCE >= self.rows_since;
        *self = Self { rows: self.rows, old_groups: groups, ..Self::default() };
        recurs
    }
}

impl Stage {
    fn new(
        planned: &AggregateExec,
        context: &TaskContext,
        metrics: BaselineMetrics,
    ) -> Result<Self> {
        let key_schema = planned.group_expr().group_schema(&planned.input().schema())?;
        let calls = planned.aggr_expr().iter().zip(planned.filter_expr()).map(|(call, filter)| {
            let states = call.create_groups_accumulator()?;
            Ok(Call { args: call.expressions(), filter: filter.clone(), states })
        });
        let memory = MemoryConsumer::new("An aggregate").with_can_spill(true);
        Ok(Self {
            schema: planned.schema(),
            keys: planned.group_expr().input_exprs(),
            calls: calls.collect::<Result<_>>()?,
            groups: new_group_values(key_schema, &GroupOrdering::None)?,
            members: Vec::new(),
            history: History::default(),
            has_given_up: false,
            memory: memory.register(context.memory_pool()),
            metrics,
        })
    }

    /// Takes in a batch, and returns the states that it will hold no longer.
    fn add(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        if batch.num_rows() == 0 {
            return Ok(None);
        }
        let timer = self.metrics.elapsed_compute().clone();
        let _timer = timer.timer();
        let mut columns = evaluate(&self.keys, batch)?;
        if !self.has_given_up {
            self.groups.intern(&columns, &mut self.members)?;
        }
        for Call { args, filter, states } in &mut self.calls {
            let (args, filter) = (evaluate(&*args, batch)?, evaluate(&*filter, batch)?);
            let filter = filter.first().map(AsArray::as_boolean);
            if self.has_given_up {
                columns.extend(states.convert_to_state(&args, filter)?);
            } else {
                states.update_batch(&args, &self.members, filter, self.groups.len())?;
            }
        }
        if self.has_given_up {
            return self.batch(columns).map(Some);
        }
        let recurs = self.history.is_worth_keeping(&self.members, self.groups.len());
        let is_useless = self.groups.len() as f64 > USELESS_SHARE * self.history.rows as f64;
        if recurs || (is_useless && self.history.rows < FAIR_TRIAL_ROWS) {
            return if self.fits()? { Ok(None) } else { self.empty() };
        }
        self.has_given_up =
            is_useless && self.calls.iter().all(|call| call.states.supports_convert_to_state());
        self.empty()
    }

    fn fits(&self) -> Result<bool> {
        let states: usize = self.calls.iter().map(|call| call.states.size()).sum();
        match self.memory.try_resize(self.groups.size() + states) {
            Err(DataFusionError::ResourcesExhausted(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn empty(&mut self) -> Result<Option<RecordBatch>> {
        if self.groups.is_empty() {
            return Ok(None);
        }
        let mut columns = self.groups.emit(EmitTo::All)?;
        for call in &mut self.calls {
            columns.extend(call.states.state(EmitTo::All)?);
        }
        // The next table is likely to grow as large, if there is memory for it.
        self.groups.clear_shrink(2 * FEW_GROUPS);
        if self.has_given_up || !self.fits()? {
            self.groups.clear_shrink(0);
            self.memory.free();
        }
        self.history = History::default();
        self.batch(columns).map(Some)
    }

    fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        self.metrics.record_output(batch.num_rows());
        Ok(batch)
    }
}
