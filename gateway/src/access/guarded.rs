//! A catalog as one user may see and change it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;
use lakegate_catalog::iceberg::write::{
    Disposal, Outcome, Proposal, Registered, Registrar, Stored, TableMetadata,
};
use lakegate_catalog::iceberg::{IcebergView, base_name};
use lakegate_catalog::{Catalog, Lookup, Table, TableEntry, TableName};
use lakegate_sql::{AsOf, Error, Result, error};

use super::User;

/// Lists only what is granted, and refuses any other name alike, whether or not it exists.
#[derive(Clone, Debug)]
pub(crate) struct Guarded {
    name: String,
    catalog: Arc<dyn Catalog>,
    user: Arc<User>,
}

impl Guarded {
    pub(crate) fn new(name: &str, catalog: &Arc<dyn Catalog>, user: &Arc<User>) -> Self {
        Self { name: name.to_owned(), catalog: Arc::clone(catalog), user: Arc::clone(user) }
    }

    /// Whether anything in it is granted.
    pub(crate) fn is_visible(&self) -> bool {
        self.reaches(&[&self.name]) || self.guarded_members().any(|member| member.is_visible())
    }

    /// Whether reading a table of this name could be allowed, as far as the name alone tells.
    pub(crate) fn may_name(&self, name: &TableName) -> bool {
        self.may_read(&base_name(name))
            || self.guarded_members().any(|member| member.may_name(name))
    }

    pub(crate) fn may_write(&self, name: &TableName) -> bool {
        self.user.write.has_table(&self.name, name)
    }

    /// Whether some name in a schema may be written.
    pub(crate) fn may_write_in(&self, schema: &str) -> bool {
        self.user.write.reach_into(&[&self.name, schema])
    }

    /// Whether a schema of some name may be created.
    pub(crate) fn may_create_schemas(&self) -> bool {
        self.user.write.has_whole_schema(&[&self.name])
            && Arc::clone(&self.catalog).registrar().is_some()
    }

    /// Refuses a table that was found under earlier grants, unless these would find it too.
    pub(crate) async fn confirm(&self, name: &TableName, lookup: &Lookup) -> Result<()> {
        let is_granted = self.may_read(name) || self.table(name, None, lookup).await?.is_some();
        if is_granted { Ok(()) } else { Err(Self::denial(name)) }
    }

    /// The error for a table that is not granted.
    pub(crate) fn denial(name: &TableName) -> Error {
        error!(InsufficientPrivilege, "permission denied for table {}", name.table)
    }

    fn may_read(&self, name: &TableName) -> bool {
        self.user.read.has_table(&self.name, name)
    }

    fn reaches(&self, path: &[&str]) -> bool {
        self.user.read.reach_into(path) || self.user.write.reach_into(path)
    }

    fn guarded_members(&self) -> impl Iterator<Item = Self> {
        self.catalog.members().iter().map(|(name, member)| Self::new(name, member, &self.user))
    }

    fn writer(&self, name: &TableName) -> Result<Arc<dyn Registrar>> {
        self.writer_if(self.may_write(name), || Self::denial(name))
    }

    fn schema_writer(&self, schema: &str) -> Result<Arc<dyn Registrar>> {
        let denial = || error!(InsufficientPrivilege, "permission denied for schema {schema}");
        self.writer_if(self.user.write.has_whole_schema(&[&self.name, schema]), denial)
    }

    fn writer_if(
        &self,
        is_allowed: bool,
        denial: impl Fn() -> Error,
    ) -> Result<Arc<dyn Registrar>> {
        Arc::clone(&self.catalog).registrar().filter(|_| is_allowed).ok_or_else(denial)
    }
}

#[async_trait]
impl Catalog for Guarded {
    async fn schemas(&self, lookup: &Lookup) -> Result<Vec<String>> {
        let mut schemas = Vec::new();
        if self.reaches(&[&self.name]) {
            schemas = self.catalog.schemas(lookup).await?;
            let count = schemas.len();
            schemas.retain(|schema| self.reaches(&[&self.name, schema]));
            if schemas.len() == count {
                return Ok(schemas);
            }
        }
        let members = self.guarded_members().collect_vec();
        let others = try_join_all(members.iter().map(|member| member.schemas(lookup))).await?;
        Ok(schemas.into_iter().chain(others.into_iter().flatten()).sorted().dedup().collect())
    }

    async fn tables(&self, schema: &str, lookup: &Lookup) -> Result<Vec<TableEntry>> {
        let name =
            |entry: &TableEntry| TableName { schema: schema.to_owned(), table: entry.name.clone() };
        let mut tables = Vec::new();
        if self.reaches(&[&self.name, schema]) {
            tables = self.catalog.tables(schema, lookup).await?;
            if self.user.read.has_whole_schema(&[&self.name, schema]) {
                return Ok(tables);
            }
            tables.retain(|entry| self.may_read(&name(entry)) || self.may_write(&name(entry)));
        }
        // A grant on one member must not show the names that another has.
        for member in self.guarded_members().collect_vec() {
            let granted = member.tables(schema, lookup).await?;
            tables.extend(granted.into_iter().filter(|entry| member.may_name(&name(entry))));
        }
        Ok(tables.into_iter().unique_by(|entry| entry.name.clone()).collect())
    }

    async fn table(
        &self,
        name: &TableName,
        as_of: Option<&AsOf>,
        lookup: &Lookup,
    ) -> Result<Option<Arc<dyn Table>>> {
        let base = base_name(name);
        if self.may_read(&base) {
            // Outside Iceberg, `t$files` may be a table of its own.
            let is_metadata = async {
                let table = self.catalog.table(&base, None, lookup).await?;
                Ok::<_, Error>(table.is_some_and(|table| table.revision().is_some()))
            };
            return match self.may_read(name) || is_metadata.await? {
                true => self.catalog.table(name, as_of, lookup).await,
                false => Err(Self::denial(name)),
            };
        }
        if !self.may_name(name) {
            return Err(Self::denial(name));
        }
        let members = self.guarded_members().collect_vec();
        for (index, member) in members.iter().enumerate() {
            if !member.may_name(name) {
                continue;
            }
            let Some(table) = member.table(name, as_of, lookup).await? else { continue };
            // The name means the same for everybody, so a member that is not granted still comes
            // first. It is asked only now, or the answer would tell which tables it has.
            for earlier in &members[..index] {
                if !earlier.may_read(&base)
                    && !matches!(earlier.catalog.table(name, None, lookup).await, Ok(None))
                {
                    return Err(Self::denial(name));
                }
            }
            return Ok(Some(table));
        }
        Ok(None)
    }

    async fn check(&self) -> Result<String> {
        self.catalog.check().await
    }

    fn root(&self) -> Option<&str> {
        self.catalog.root()
    }

    fn registrar(self: Arc<Self>) -> Option<Arc<dyn Registrar>> {
        Arc::clone(&self.catalog).registrar().map(|_| self as _)
    }
}

#[async_trait]
impl Registrar for Guarded {
    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<()> {
        self.schema_writer(schema)?.create_schema(schema, location).await
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        self.schema_writer(schema)?.drop_schema(schema).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        self.writer(name)?.load(name).await
    }

    async fn plain_location(&self, name: &TableName) -> Result<Option<String>> {
        self.writer(name)?.plain_location(name).await
    }

    async fn twins(&self, name: &TableName, table: &Stored) -> Result<Vec<Stored>> {
        self.writer(name)?.twins(name, table).await
    }

    async fn place(&self, name: &TableName, table: TableMetadata) -> Result<Stored> {
        self.writer(name)?.place(name, table).await
    }

    async fn swap(&self, name: &TableName, proposal: &mut Proposal<'_>) -> Result<Outcome> {
        self.writer(name)?.swap(name, proposal).await
    }

    async fn find(&self, name: &TableName) -> Result<Option<Registered>> {
        self.writer(name)?.find(name).await
    }

    async fn forget(
        &self,
        name: &TableName,
        table: &Registered,
        may_purge: bool,
    ) -> Result<Disposal> {
        self.writer(name)?.forget(name, table, may_purge).await
    }

    async fn put_view(&self, name: &TableName, view: &IcebergView, replaces: bool) -> Result<()> {
        self.writer(name)?.put_view(name, view, replaces).await
    }

    async fn drop_view(&self, name: &TableName) -> Result<()> {
        self.writer(name)?.drop_view(name).await
    }
}
