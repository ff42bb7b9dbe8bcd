//! A system relation as DataFusion scans it.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakegate_sql::types::Column;

use super::definition::Definition;
use super::request::{Partner, Request};
use crate::scope::Scope;

/// A system relation, as one statement sees it.
#[derive(Clone, Debug)]
pub(super) struct SystemTable {
    pub(super) definition: &'static Definition,
    schema: SchemaRef,
    scope: Scope,
    pub(super) joins: Vec<Joined>,
}

/// A [`Partner`] whose filters are yet to be planned.
#[derive(Clone, Debug)]
pub(super) struct Joined {
    pub(super) on: Vec<(String, String)>,
    pub(super) table: SystemTable,
    pub(super) projection: Option<Vec<usize>>,
    pub(super) filters: Vec<Expr>,
}

impl SystemTable {
    pub(super) fn new(definition: &'static Definition, scope: Scope) -> Self {
        let fields: Vec<_> = definition.columns.iter().map(Column::field).collect();
        Self { definition, schema: Arc::new(Schema::new(fields)), scope, joins: Vec::new() }
    }

    fn request(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Request> {
        let all = || (0..self.schema.fields.len()).collect();
        let projection = projection.cloned().unwrap_or_else(all);
        let schema = Arc::new(self.schema.project(&projection)?);
        let columns = DFSchema::try_from(Arc::clone(&schema))?;
        // Conditions only spare work, so one that cannot be planned here is left to the query.
        let conditions =
            filters.iter().filter(|filter| !filter.is_volatile()).filter_map(|filter| {
                state.create_physical_expr(unnormalize_col(filter.clone()), &columns).ok()
            });
        let partners = self.joins.iter().map(|Joined { on, table, projection, filters }| {
            Ok(Partner {
                on: on.clone(),
                request: table.request(state, projection.as_ref(), filters)?,
            })
        });
        Ok(Request {
            scope: self.scope.clone(),
            relation: self.definition,
            projection,
            schema,
            conditions: conditions.collect(),
            partners: partners.collect::<Result<_>>()?,
        })
    }
}

#[async_trait]
impl TableProvider for SystemTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Tells the engine that a query of it is a look-up, which never queues.
    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = self.request(state, projection, filters)?.answer().await?;
        let schema = rows.schema();
        Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], schema, None)?)
    }
}
