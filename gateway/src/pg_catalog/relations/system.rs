//! The schema `system`, which describes the server. No listing shows it, so that tools which
//! reflect every schema find only the lake's.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use lakegate_catalog::TableName;
use lakegate_exec::{Figures, Member, Progress, Query, Status};
use lakegate_sql::{Result, SqlState};

use crate::advice;
use crate::pg_catalog::definition::Definition;
use crate::pg_catalog::lake::Class;
use crate::pg_catalog::request::Request;
use crate::scope::Scope;

pub(super) fn definitions() -> Vec<Definition> {
    relations! { system, request =>
        view caches = 0,
        for (name, stats) in request.scope.server().caches.stats().await.into_iter().collect_vec() => {
            name: text = *name,
            size_bytes: int8 = stats.bytes,
            capacity_bytes: int8 = stats.capacity,
            hits: int8 = stats.hits,
            misses: int8 = stats.misses,
            evictions: int8 = stats.evictions,
        }

        view queries = 0, for (query, progress, figures) in queries(&request.scope) => {
            query_id: int8 = query.id,
            query: text = if request.scope.oversees(&query.origin.user) {
                &*query.origin.text
            } else {
                "<insufficient privilege>"
            },
            pid: int4 = query.origin.connection,
            user_name: text = &query.origin.user,
            database_name: text = &query.origin.database,
            application_name: text = &query.origin.application,
            resource_group: text = &query.group.name,
            state: text = progress.phase.name(),
            sqlstate: text = progress.sqlstate.map(SqlState::code),
            started_at: timestamptz = query.started_at,
            queued_ms: int8 = milliseconds(progress.queued),
            planning_ms: int8 = milliseconds(progress.planning),
            elapsed_ms: int8 = milliseconds(progress.elapsed),
            rows: int8 = progress.rows,
            files_total: int8 = figures.files_total,
            files_read: int8 = figures.files_read,
            bytes_read: int8 = figures.bytes_read,
            list_requests: int8 = figures.list_requests,
            get_requests: int8 = figures.get_requests,
            catalog_requests: int8 = figures.catalog_requests,
            peak_memory_bytes: int8 = figures.peak_memory_bytes,
            spilled_bytes: int8 = figures.spilled_bytes,
            workers: int4 = figures.workers,
        }

        view resource_groups = 0, for (group, load) in request.scope.server().engine.groups() => {
            name: text = &group.name,
            running: int8 = load.running,
            queued: int8 = load.queued,
            memory_bytes: int8 = load.memory_bytes,
            refused: int8 = load.refused,
            users: _text = Value::from_iter(group.config.users.iter().filter(|user| {
                request.scope.realm.users.is_open() || request.scope.oversees(user)
            })),
            applications: _text = Value::from_iter(&group.config.applications),
            max_running: int8 = group.config.max_running.map(usize::from),
            max_queued: int8 = group.config.max_queued,
            weight: int8 = group.config.weight(),
            max_memory_bytes: int8 = group.config.memory.map(|size| size.0),
            max_query_memory_bytes: int8 = group.config.query_memory.map(|size| size.0),
            max_scan_bytes: int8 = group.config.max_scan_bytes.map(|size| size.0),
            queue_timeout_ms: int8 = group.config.queue_timeout.map(milliseconds),
            planning_timeout_ms: int8 = group.config.planning_timeout.map(milliseconds),
            run_timeout_ms: int8 = group.config.run_timeout.map(milliseconds),
        }

        view workers = 0, for (member, status) in workers(&request.scope).await => {
            address: text = &member.address,
            state: text = member.state(),
            error: text = member.status.as_ref().err(),
            version: text = status.as_ref().map(|it| &it.version),
            cores: int4 = status.as_ref().map(|it| it.cores),
            running_tasks: int8 = status.as_ref().map(|it| it.running_tasks),
            finished_tasks: int8 = status.as_ref().map(|it| it.finished_tasks),
            rows_read: int8 = status.as_ref().map(|it| it.rows_read),
            bytes_read: int8 = status.as_ref().map(|it| it.bytes_read),
            bytes_sent: int8 = status.as_ref().map(|it| it.bytes_sent),
        }

        view advice = 0, for (place, finding) in advice::on(&request.scope, tables(request).await?).await => {
            table_catalog: text = &place.catalog,
            table_schema: text = &place.name.schema,
            table_name: text = &place.name.table,
            finding: text = finding.kind,
            evidence: text = &finding.evidence,
            sql: text = &finding.sql,
        }
    }
}

/// The workers as they are now.
async fn workers(scope: &Scope) -> Vec<(Member, Option<Status>)> {
    let Some(cluster) = &scope.server().cluster else { return Vec::new() };
    cluster.check().await.into_iter().map(|member| (member.clone(), member.status.ok())).collect()
}

/// The tables of the connection's database that a request may be about.
async fn tables(request: &Request) -> Result<Vec<TableName>> {
    let classes = request.classes().await?;
    Ok(classes
        .iter()
        .filter(|it| it.system.is_none() && !it.is_view)
        .map(Class::table_name)
        .collect())
}

/// Each is looked at once, so that its columns agree.
fn queries(scope: &Scope) -> Vec<(Arc<Query>, Progress, Figures)> {
    let observe = |query: Arc<Query>| {
        let (progress, figures) = (query.progress(), query.figures());
        (query, progress, figures)
    };
    // Even a query's figures tell of its tables. Without users, everybody may read those anyway.
    let is_shown =
        |query: &Arc<Query>| scope.realm.users.is_open() || scope.oversees(&query.origin.user);
    scope.server().engine.queries().into_iter().filter(is_shown).map(observe).collect()
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
