//! `ALTER TABLE ... EXECUTE`: the procedures that keep a table healthy. Each commits by itself.

use std::sync::Arc;

use bytesize::ByteSize;
use lakegate_catalog::iceberg::write::Removed;
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::write::Change;
use lakegate_sql::types::Type;
use lakegate_sql::values::parse_bool;
use lakegate_sql::{Error, Result, Typed, bail, error};

use super::retry::OwnCommit;
use crate::session::commands::{column, text_rows};
use crate::session::{Columns, Rows, Session};

/// The names of each procedure's parameters.
const PROCEDURES: &[(&str, &[&str])] = &[
    ("optimize", &["file_size_threshold"]),
    ("optimize_manifests", &[]),
    ("expire_snapshots", &["retention_threshold"]),
    ("remove_orphan_files", &["retention_threshold", "dry_run"]),
    ("rollback_to_snapshot", &["snapshot_id"]),
];

pub(super) type Report = Vec<(&'static str, String)>;

/// A procedure's arguments, with the names of its parameters.
struct Arguments<'a>(&'static [&'static str], &'a [CommandOption]);

pub(in crate::session) fn report_columns() -> Columns {
    ["metric", "value"].map(|name| column(name, Type::Text)).into()
}

impl Session {
    pub(super) async fn maintain(
        &mut self,
        table: &[String],
        procedure: &str,
        arguments: &[CommandOption],
        filter: Option<&Arc<Change>>,
        values: Vec<Typed>,
    ) -> Result<Rows> {
        let arguments = Arguments::new(procedure, arguments)?;
        if filter.is_some() && procedure != "optimize" {
            bail!(SyntaxError, "{procedure} takes no WHERE");
        }
        if self.in_block() || self.pending().is_some() {
            bail!(ActiveTransaction, "{procedure} cannot run inside a transaction block");
        }
        let (destination, draft) = self.existing_draft(table).await?;
        self.shared.writes.pending.lock().take();
        let retention =
            || arguments.get("retention_threshold", |text| humantime::parse_duration(text).ok());
        if matches!(procedure, "expire_snapshots" | "remove_orphan_files") {
            self.shared
                .report_progress(format!("finding the files that {} still reaches", draft.name()));
        }
        let report = match procedure {
            "optimize" => {
                let threshold = arguments.get("file_size_threshold", |text| text.parse().ok())?;
                let threshold = threshold.map(|size: ByteSize| size.as_u64());
                let groups = self.groups(&destination, &draft, threshold, filter, values).await?;
                self.optimize(&destination, draft.name(), &groups).await?
            }
            "optimize_manifests" => {
                let mut commit = OwnCommit::new(&destination, draft.name());
                let count = loop {
                    let mut draft = commit.draft().await?;
                    let count = draft.rewrite_manifests().await?;
                    if commit.succeeds(draft, self).await? {
                        break count;
                    }
                };
                vec![("rewritten_manifests", if count > 1 { count } else { 0 }.to_string())]
            }
            "expire_snapshots" => {
                let (age, server) = (retention()?, Arc::clone(&self.shared.server));
                let expiry = tokio::spawn(async move {
                    let name = draft.name().clone();
                    let removed = draft.expire_snapshots(age).await;
                    server.flushes.table(&name);
                    removed
                });
                let removed = expiry.await.map_err(Error::internal)??;
                removed.warnings.into_iter().for_each(|warning| self.warn(warning));
                let counts = [
                    ("expired_snapshots", removed.snapshots.to_string()),
                    ("deleted_files", removed.files.len().to_string()),
                ];
                removed.refs.into_iter().map(|name| ("expired_ref", name)).chain(counts).collect()
            }
            "remove_orphan_files" => {
                let dry_run = arguments.get("dry_run", parse_bool)?.unwrap_or(false);
                let catalogs = self.all_catalogs()?;
                let Removed { files, warnings, .. } =
                    Box::pin(draft.remove_orphan_files(retention()?, dry_run, &catalogs)).await?;
                warnings.into_iter().for_each(|warning| self.warn(warning));
                let count = ("deleted_files", if dry_run { 0 } else { files.len() }.to_string());
                files.into_iter().map(|file| ("orphan_file", file)).chain([count]).collect()
            }
            _ => {
                let id = arguments.get("snapshot_id", |text| text.parse::<i64>().ok())?;
                let id = id.ok_or_else(|| {
                    error!(InvalidParameterValue, "{procedure} needs a snapshot_id")
                })?;
                let mut commit = OwnCommit::new(&destination, draft.name());
                loop {
                    let mut draft = commit.draft().await?;
                    draft.roll_back_to(id)?;
                    if commit.succeeds(draft, self).await? {
                        break;
                    }
                }
                vec![("current_snapshot_id", id.to_string())]
            }
        };
        // The rest of a pipeline must not read the version that was before.
        self.transaction().pins = Arc::default();
        let (metrics, values) =
            report.into_iter().map(|(metric, value)| (metric.to_owned(), value)).unzip();
        text_rows(report_columns(), vec![metrics, values], "ALTER TABLE")
    }
}

impl<'a> Arguments<'a> {
    fn new(procedure: &str, given: &'a [CommandOption]) -> Result<Self> {
        let Some((_, names)) = PROCEDURES.iter().find(|(name, _)| *name == procedure) else {
            let known: Vec<_> = PROCEDURES.iter().map(|(name, _)| *name).collect();
            let error = error!(UndefinedFunction, "procedure {procedure} does not exist");
            return Err(error.with_hint(format!("The procedures are: {}.", known.join(", "))));
        };
        let arguments = Self(names, given);
        for (index, argument) in given.iter().enumerate() {
            let name = arguments.name(index);
            if !names.contains(&name) || (0..index).any(|earlier| arguments.name(earlier) == name) {
                let error =
                    error!(InvalidParameterValue, "unknown or repeated argument of {procedure}");
                return Err(error
                    .with_hint(format!("It takes ({}).", names.join(", ")))
                    .at(argument.at));
            }
        }
        Ok(arguments)
    }

    fn name(&self, index: usize) -> &str {
        match self.1[index].name.as_str() {
            "" => self.0.get(index).copied().unwrap_or_default(),
            name => name,
        }
    }

    fn get<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(index) = (0..self.1.len()).find(|index| self.name(*index) == name) else {
            return Ok(None);
        };
        let text = self.1[index].text()?;
        parse(text)
            .map(Some)
            .ok_or_else(|| error!(InvalidParameterValue, "invalid value for {name}: \"{text}\""))
    }
}
