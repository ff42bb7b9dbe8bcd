//! The Thrift calls that change a metastore. None is sent twice, since the first may have held.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hive_metastore::{
    Database, EnvironmentContext, Table,
    ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend as AlterArguments,
    ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Altered,
    ThriftHiveMetastoreClient as Client,
    ThriftHiveMetastoreCreateDatabaseException as CreateDatabaseException,
    ThriftHiveMetastoreCreateTableException as CreateTableException,
    ThriftHiveMetastoreDropDatabaseException as DropDatabaseException,
    ThriftHiveMetastoreDropTableException as DropTableException,
    ThriftHiveMetastoreGetDatabaseException as GetDatabaseException,
    ThriftHiveMetastoreGetTableReqArgsSend as GetArguments,
    ThriftHiveMetastoreGetTableReqResultRecv as Got,
};
use lakegate_cache::Meter;
use lakegate_sql::{Error, Result, error};
use pilota::FastStr;
use pilota::thrift::ThriftException;
use tokio::time::timeout;
use volo_thrift::{ClientError, MaybeException};

use super::verbatim::{self, Struct};
use super::{Lock, Metastore, explain, names, table_request};
use crate::TableName;
use crate::iceberg::write::{Outcome, duplicate_schema, missing_schema, schema_in_use};

/// How a metastore says that a parameter does not have the expected value.
const CONFLICT: &str = "The table has been modified";

/// The ids of Thrift fields: a call's result, the table in that, and the table to alter to.
const RESULT: i16 = 0;
const RESULT_TABLE: i16 = 1;
const NEW_TABLE: i16 = 3;

/// A connection to the address that has just answered.
pub(in crate::hive) struct Changes<'a> {
    metastore: &'a Metastore,
    socket: SocketAddr,
    pub(super) client: Client,
}

/// A table's entry, as it is read in order to be altered.
pub(in crate::hive) struct Entry {
    pub(in crate::hive) table: Table,
    whole: Struct,
}

impl Metastore {
    pub(in crate::hive) async fn changes(&self) -> Result<Changes<'_>> {
        // A call that may be repeated finds a live address, and replaces dead connections.
        self.databases(&Meter::default()).await?;
        let address = &self.addresses[self.preferred.load(Ordering::Relaxed)];
        let mut sockets =
            tokio::net::lookup_host(address).await.map_err(|cause| failed(&cause.to_string()))?;
        let clients = self.clients.lock();
        let found = sockets.find_map(|socket| Some((socket, clients.get(&socket)?.clone())));
        let (socket, client) = found.ok_or_else(|| failed("it closed the connection"))?;
        Ok(Changes { metastore: self, socket, client })
    }
}

impl Changes<'_> {
    pub(in crate::hive) async fn create_database(
        &self,
        name: &str,
        location: Option<&str>,
    ) -> Result<()> {
        let database = Database {
            name: Some(FastStr::new(name)),
            location_uri: location.map(FastStr::new),
            ..Database::default()
        };
        self.once(self.client.create_database(database)).await?.map_err(|refusal| match refusal {
            CreateDatabaseException::O1(_) => duplicate_schema(name),
            CreateDatabaseException::O2(cause) => refused(cause.message),
            CreateDatabaseException::O3(cause) => refused(cause.message),
        })
    }

    pub(in crate::hive) async fn drop_database(&self, name: &str) -> Result<()> {
        let dropped = self.once(self.client.drop_database(FastStr::new(name), false, false));
        dropped.await?.map_err(|refusal| match refusal {
            DropDatabaseException::O1(_) => missing_schema(name),
            DropDatabaseException::O2(_) => schema_in_use(name),
            DropDatabaseException::O3(cause) => refused(cause.message),
        })
    }

    pub(in crate::hive) async fn database(&self, name: &str) -> Result<Database> {
        self.once(self.client.get_database(FastStr::new(name))).await?.map_err(|refusal| {
            match refusal {
                GetDatabaseException::O1(_) => missing_schema(name),
                GetDatabaseException::O2(cause) => refused(cause.message),
            }
        })
    }

    pub(in crate::hive) async fn create_table(
        &self,
        name: &TableName,
        table: Table,
    ) -> Result<Outcome> {
        match self.once(self.client.create_table(table)).await {
            Ok(Ok(())) => Ok(Outcome::Applied),
            Ok(Err(CreateTableException::O1(_))) => Ok(Outcome::Conflict),
            Ok(Err(CreateTableException::O2(cause))) => Err(refused(cause.message)),
            Ok(Err(CreateTableException::O4(_))) => Err(missing_schema(&name.schema)),
            // A listener or the metastore's database may fail after the change is made.
            Ok(Err(CreateTableException::O3(cause))) => {
                Ok(Outcome::Unknown(refused(cause.message)))
            }
            Err(cause) => Ok(Outcome::Unknown(cause)),
        }
    }

    pub(in crate::hive) async fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        let arguments = Struct::of(&GetArguments { req: table_request(name) }).map_err(garbled)?;
        let result = self.verbatim("get_table_req", arguments).await?;
        match result.decode().map_err(garbled)? {
            Got::Ok(found) => {
                let whole = result.inner(RESULT).and_then(|found| found.inner(RESULT_TABLE));
                Ok(Some(Entry { table: found.table, whole: whole.map_err(garbled)? }))
            }
            Got::O1(cause) => Err(refused(cause.message)),
            Got::O2(_) => Ok(None),
        }
    }

    /// Gives an entry the fields that are set in `changed`, if its `metadata_location` is still
    /// `expected`. Only newer metastores check that, so the table must be locked too.
    pub(in crate::hive) async fn alter_table(
        &self,
        (name, lock): (&TableName, &Arc<Lock>),
        (old, expected): (&Entry, &str),
        changed: Table,
    ) -> Result<Outcome> {
        let properties = [
            ("DO_NOT_UPDATE_STATS", "true"),
            ("expected_parameter_key", "metadata_location"),
            ("expected_parameter_value", expected),
        ];
        let properties =
            properties.into_iter().map(|(key, value)| (key.into(), FastStr::new(value)));
        let environment_context = EnvironmentContext { properties: Some(properties.collect()) };
        let (dbname, tbl_name) = names(name);
        let arguments = AlterArguments { dbname, tbl_name, new_tbl: changed, environment_context };
        let mut arguments = Struct::of(&arguments).map_err(garbled)?;
        arguments.fill(NEW_TABLE, &old.whole).map_err(garbled)?;

        lock.renew().await?;
        let call = self.verbatim("alter_table_with_environment_context", arguments);
        // A canceled statement must not free the table while its change is on the way.
        let lock = Arc::clone(lock);
        let call = tokio::spawn(async move { (call.await, lock) }).await;
        let result = call.map_err(Error::internal).and_then(|(result, _)| result);
        let is_conflict = |text: &Option<FastStr>| text.iter().any(|it| it.contains(CONFLICT));
        match result.and_then(|result| result.decode().map_err(garbled)) {
            Ok(Altered::Ok(())) => Ok(Outcome::Applied),
            Ok(Altered::O1(cause)) if is_conflict(&cause.message) => Ok(Outcome::Conflict),
            Ok(Altered::O2(cause)) if is_conflict(&cause.message) => Ok(Outcome::Conflict),
            Ok(Altered::O1(cause)) => Err(refused(cause.message)),
            Ok(Altered::O2(cause)) => Ok(Outcome::Unknown(refused(cause.message))),
            Err(cause) => Ok(Outcome::Unknown(cause)),
        }
    }

    /// Leaves the table's files.
    pub(in crate::hive) async fn drop_table(&self, name: &TableName) -> Result<()> {
        let (database, table) = names(name);
        self.once(self.client.drop_table(database, table, false)).await?.map_err(|refusal| {
            match refusal {
                DropTableException::O1(_) => {
                    error!(UndefinedTable, "table \"{name}\" does not exist")
                }
                DropTableException::O3(cause) => refused(cause.message),
            }
        })
    }

    pub(super) async fn once<T, E>(
        &self,
        call: impl Future<Output = Result<MaybeException<T, E>, ClientError>>,
    ) -> Result<Result<T, E>> {
        Ok(match in_time(self.metastore.timeout, call).await? {
            MaybeException::Ok(answer) => Ok(answer),
            MaybeException::Exception(refusal) => Err(refusal),
        })
    }

    fn verbatim(
        &self,
        method: &'static str,
        arguments: Struct,
    ) -> impl Future<Output = Result<Struct>> + use<> {
        let call = verbatim::call((self.socket, self.metastore.transport), method, arguments);
        in_time(self.metastore.timeout, call)
    }
}

async fn in_time<T, E: Into<ClientError>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    match timeout(limit, call).await {
        Ok(answer) => answer.map_err(|cause| failed(&explain(&cause.into()))),
        Err(_) => Err(failed(&format!("no answer in {}", humantime::format_duration(limit)))),
    }
}

fn garbled(cause: ThriftException) -> Error {
    failed(&explain(&cause.into()))
}

fn failed(cause: &str) -> Error {
    error!(IoError, "the Hive Metastore failed: {cause}")
}

fn refused(message: Option<FastStr>) -> Error {
    failed(message.as_deref().and_then(|text| text.lines().next()).unwrap_or("it gave no reason"))
}
