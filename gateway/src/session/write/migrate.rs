//! `CALL system.snapshot_table`: an Iceberg table over the files of a Hive table.

use std::sync::Arc;

use lakegate_catalog::iceberg::base_name;
use lakegate_catalog::{Catalog, Table, TableName};
use lakegate_sql::{Error, Resolver, Result, bail};

use super::define::fresh;
use super::pending::Staged;
use super::target::missing_table;
use crate::session::Session;

impl Session {
    pub(in crate::session) async fn snapshot_table(
        &mut self,
        source: &[String],
        target: &[String],
    ) -> Result<()> {
        self.begin_write("snapshot_table")?;
        let open = self.open_query();
        open.step(self.adopt(source, target)).await?;
        open.finish(0);
        Ok(())
    }

    async fn adopt(&mut self, source: &[String], target: &[String]) -> Result<()> {
        let scope = self.scope()?;
        let relation = scope.relation(source, None).await?.ok_or_else(|| missing_table(source))?;
        let (label, [catalog, schema, table]) = (relation.path.join("."), relation.path);
        // A listing that is a minute old would leave files out for good.
        let (name, lookup) = (TableName { schema, table }, fresh());
        let table = scope.catalog_named(&catalog)?.table(&name, None, &lookup).await?;
        let is_plain = |it: &Arc<dyn Table>| {
            it.revision().is_none() && it.view().is_none() && it.remote().is_none()
        };
        let is_base = base_name(&name) == name;
        let Some(table) = table.filter(|table| is_base && is_plain(table)) else {
            bail!(WrongObjectType, "\"{label}\" is not a Hive table or a table of files");
        };
        let found = self.free_name(target, false).await?;
        let (destination, name) = found.ok_or_else(|| Error::internal("the name is taken"))?;
        self.shared.report_progress(format!("reading the footers of {label}"));
        let (to, options) = ((destination.registrar.clone(), name), self.write_options()?);
        let (draft, files, rows) =
            scope.server().engine.adopt((label, table), to, lookup, &options).await?;
        self.shared.report_progress(format!("{} has {files} files with {rows} rows", draft.name()));
        self.stage(&destination, Staged::Table(draft));
        Ok(())
    }
}
