//! Parsing and binding, on threads of their own unless the query is tiny, so that no socket waits.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakegate_exec::{Distribution, OpenQuery, Query, QueryOptions, Warnings};
use lakegate_sql::bind::{self, BoundQuery, Parameters, Recipe};
use lakegate_sql::fingerprint::Reuse;
use lakegate_sql::syntax::command::Statement;
use lakegate_sql::syntax::{self, ast};
use lakegate_sql::types::Type;
use lakegate_sql::{Context, Error, Result, Typed, bail};
use tokio_util::sync::DropGuard;

use super::{Rows, Session, Tag};
use crate::scope::{Scope, Severity};
use crate::server::Server;

/// A shorter message is parsed in less time than a change of threads takes.
const PARSE_IN_PLACE_BYTES: usize = 4 << 10;

/// A bound query, with all that running it takes.
pub(super) struct Plan {
    pub(super) query: BoundQuery,
    pub(super) options: QueryOptions,
    pub(super) source: Arc<Source>,
}

/// What a query is bound from.
pub(super) struct Source {
    query: Arc<ast::Query>,
    values: Arc<[Typed]>,
    pub(super) open: OpenQuery,
    context: Arc<Context>,
    /// Reaching it through the context would count as a dependence of the result.
    pub(super) scope: Scope,
    /// Wakes the functions that wait on the query's behalf, once it is dropped.
    _alive: DropGuard,
}

impl Session {
    /// The statements of a message.
    pub(crate) async fn parse(message: Arc<str>) -> Result<Vec<Statement>> {
        if message.len() <= PARSE_IN_PLACE_BYTES {
            return syntax::parse(&message);
        }
        tokio::task::spawn_blocking(move || syntax::parse(&message))
            .await
            .map_err(Error::internal)?
    }

    /// Binds a query to the values of its parameters.
    pub(super) async fn plan(
        &mut self,
        query: &Arc<ast::Query>,
        values: Vec<Typed>,
    ) -> Result<Plan> {
        self.plan_unless_bound(query, values, None).await
    }

    /// The same, where what binding gives may be known.
    pub(super) async fn plan_unless_bound(
        &mut self,
        query: &Arc<ast::Query>,
        values: Vec<Typed>,
        bound: Option<&BoundQuery>,
    ) -> Result<Plan> {
        let (context, _alive) = self.statement_context()?;
        let (query, scope) = (Arc::clone(query), Scope::of(&context)?.clone());
        let (open, values) = (self.open_query(), values.into());
        open.query().add_meter(&scope.lookup.meter);
        let source = Arc::new(Source { query, values, open, context, scope, _alive });
        let bind = async {
            let Some(bound) = bound else { return source.bind().await };
            Ok((bound.clone(), query_options(&source.context, Arc::clone(source.open.query()))?))
        };
        let (query, options) = source.open.step(bind).await?;
        Ok(Plan { query, options, source })
    }

    /// Binds a query only to learn its parameters and columns.
    pub(super) async fn infer(
        &mut self,
        query: &Arc<ast::Query>,
        declared: Vec<Option<Type>>,
    ) -> Result<BoundQuery> {
        let query = Arc::clone(query);
        let bind = async move |server: &Server, context: &Arc<Context>| {
            let parameters = Parameters::Declared(&declared);
            bind::bind_query(&query, parameters, &server.registry, context).await
        };
        let (context, _alive) = self.statement_context()?;
        self.group().plan_in_time(on_planner_thread(context, bind)).await
    }

    /// Evaluates the arguments of `EXECUTE`.
    pub(super) async fn evaluate(
        &mut self,
        arguments: Vec<(ast::Expr, Type)>,
    ) -> Result<Vec<Typed>> {
        let evaluate = async move |server: &Server, context: &Arc<Context>| {
            let bind = |(expr, ty): &_| bind::bind_constant(expr, ty, &server.registry, context);
            arguments.iter().map(bind).collect()
        };
        let (context, _alive) = self.statement_context()?;
        self.group().plan_in_time(on_planner_thread(context, evaluate)).await
    }

    /// Dropping the guard abandons the statement.
    pub(super) fn statement_context(&mut self) -> Result<(Arc<Context>, DropGuard)> {
        let context = self.context()?;
        self.shared.settings.lock().fix_modes();
        let alive = Scope::of(&context)?.abandoned.clone().drop_guard();
        Ok((context, alive))
    }
}

impl Source {
    pub(super) async fn bind(&self) -> Result<(BoundQuery, QueryOptions)> {
        let (query, values) = (Arc::clone(&self.query), Arc::clone(&self.values));
        let record = Arc::clone(self.open.query());
        let bind = async move |server: &Server, context: &Arc<Context>| {
            let parameters = Parameters::Values(&values);
            let bound = bind::bind_query(&query, parameters, &server.registry, context).await?;
            let settings = Scope::of(context)?.settings();
            let mode = settings.value("lakegate.distribute");
            // Workers know nothing of a group's memory, so its users may not choose them.
            let limits = &record.group.config;
            let always = mode == "always" && limits.memory.or(limits.query_memory).is_none();
            let distribution =
                server.cluster.clone().filter(|_| mode != "never").and_then(|cluster| {
                    let recipe = Recipe::of(&bound, &query, &values, context)?.into();
                    Some(Distribution { cluster, recipe, always })
                });
            Ok((bound, QueryOptions { distribution, ..query_options(context, record)? }))
        };
        if self.query.is_trivial() {
            return bind(self.scope.server(), &self.context).await;
        }
        on_planner_thread(Arc::clone(&self.context), bind).await
    }
}

impl Plan {
    /// The query's rows. It starts when they are first asked for.
    pub(super) fn into_rows(self, tag: Tag) -> Rows {
        let (columns, source) = (self.query.columns.as_slice().into(), Arc::clone(&self.source));
        let batches = source.open.follow(stream::once(self.start()).try_flatten().boxed());
        let batches = batches.map_err(move |error| {
            let _held_by_the_stream = &source;
            error.without_position()
        });
        Rows { columns, batches: batches.boxed(), tag, binary: false }
    }
}

/// For a statement that has just been bound in `context`.
pub(super) fn query_options(context: &Arc<Context>, query: Arc<Query>) -> Result<QueryOptions> {
    let scope = Scope::of(context)?.clone();
    let settings = scope.settings();
    let skips = settings.is_on("lakegate.skip_archived");
    let warn = move |warning| scope.notice(Severity::Warning, warning);
    let own_limit = settings.value("lakegate.max_scan_bytes").parse().ok();
    let group_limit = query.group.config.max_scan_bytes.map(|size| size.0);
    Ok(QueryOptions {
        query,
        pushdown: settings.is_on("lakegate.pushdown"),
        trust_bounds: settings.is_on("lakegate.trust_bounds"),
        // Files are archived and restored with no change to their identity.
        reuse: (settings.is_on("lakegate.result_cache") && !skips).then(|| Reuse::new(context)),
        max_scan_bytes: [own_limit, group_limit].into_iter().flatten().min(),
        skip_archived: skips.then(|| Warnings::new(warn)),
        distribution: None,
    })
}

pub(super) async fn on_planner_thread<T: Send + 'static>(
    context: Arc<Context>,
    work: impl AsyncFnOnce(&Server, &Arc<Context>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let scope = Scope::of(&context)?;
    let (server, abandoned) = (Arc::clone(scope.server()), scope.abandoned.clone());
    let thread = tokio::task::spawn_blocking(move || {
        server.io.block_on(abandoned.run_until_cancelled(work(&server, &context)))
    });
    match thread.await.map_err(Error::internal)? {
        Some(result) => result,
        None => bail!(QueryCanceled, "canceling statement due to user request"),
    }
}
