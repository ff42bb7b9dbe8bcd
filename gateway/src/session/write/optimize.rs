//! `optimize`: rewrites a table's files, and commits a group of them at a time.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use lakegate_catalog::TableName;
use lakegate_catalog::iceberg::write::{Draft, RowIds};
use lakegate_sql::syntax::write::{Change, Effect};
use lakegate_sql::{Result, Typed};

use super::maintain::Report;
use super::retry::OwnCommit;
use super::target::Destination;
use crate::session::Session;

impl Session {
    /// The files to rewrite, among those in which some row passes `filter`.
    pub(super) async fn groups(
        &mut self,
        destination: &Destination,
        draft: &Draft,
        threshold: Option<u64>,
        filter: Option<&Arc<Change>>,
        values: Vec<Typed>,
    ) -> Result<Vec<HashSet<Arc<str>>>> {
        let Some(filter) = filter else { return draft.groups_to_optimize(threshold, None).await };
        let ids = Arc::<RowIds>::default();
        let table = self.target(destination, draft, Some((&ids, Effect::Delete))).await?;
        let bound = self.bind_change(filter, Some(table), values).await?;
        let passing = self.run_change(bound, Effect::Delete, draft).await?.deleted.into_files();
        let numbers: Vec<_> = passing.into_iter().map(|(number, _)| number).collect();
        draft.groups_to_optimize(threshold, Some((ids.as_ref(), numbers.as_slice()))).await
    }

    pub(super) async fn optimize(
        &mut self,
        destination: &Destination,
        name: &TableName,
        groups: &[HashSet<Arc<str>>],
    ) -> Result<Report> {
        let (mut planned, mut rewritten, mut added, mut commits) = (0, 0, 0, 0);
        let all: usize = groups.iter().map(HashSet::len).sum();
        for group in groups {
            let (first, last) = (planned + 1, planned + group.len());
            self.shared.report_progress(format!("rewriting files {first} to {last} of {all}"));
            let mut commit = OwnCommit::new(destination, name);
            let (old, new) = loop {
                let mut draft = commit.draft().await?;
                let counts = self.rewrite(&mut draft, group).await?;
                if commit.succeeds(draft, self).await? {
                    break counts;
                }
            };
            (planned, rewritten, added) = (last, rewritten + old, added + new);
            commits += usize::from(old > 0);
        }
        let figures = [
            ("rewritten_data_files", rewritten),
            ("added_data_files", added),
            ("commits", commits),
        ];
        Ok(figures.map(|(metric, count)| (metric, count.to_string())).into())
    }

    /// Gives the numbers of old and of new files. Another `optimize` may have taken some or all.
    async fn rewrite(
        &mut self,
        draft: &mut Draft,
        paths: &HashSet<Arc<str>>,
    ) -> Result<(usize, usize)> {
        let (options, scope) = (self.write_options()?, self.scope()?);
        let engine = &scope.server().engine;
        let (table, writer) = draft.rewriter(paths).await?;
        let table = engine.scan(draft.name().to_string(), table, scope.lookup.clone());
        let plan = LogicalPlanBuilder::scan("rows", provider_as_source(table), None)?.build()?;
        let rows = engine.run(plan, &options).await?;
        let files = engine.write(rows, Effect::Insert, writer, &options).await?.files;
        let count = files.count();
        draft.replace(paths, files).await.map(|old| (old, count))
    }
}
