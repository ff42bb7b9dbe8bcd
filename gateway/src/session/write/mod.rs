//! The statements that write. Each stages its change, and the transaction's end publishes that.

mod copy_in;
mod define;
mod drop;
mod maintain;
mod migrate;
mod pending;
mod rows;
mod target;
mod view;

use lakegate_sql::syntax::write::{Action, Write};
use lakegate_sql::{Result, Typed};

pub(crate) use self::copy_in::CopyIn;
pub(super) use self::maintain::report_columns;
pub(super) use self::pending::Pending;
use self::pending::Staged;
pub(crate) use self::pending::Writes;
use self::target::missing_table;
use super::{Outcome, Session};

impl Session {
    pub(super) async fn write(&mut self, write: &Write, values: Vec<Typed>) -> Result<Outcome> {
        let open = self.open_query();
        let outcome = open.step(self.perform(write, values)).await?;
        open.finish(0);
        Ok(outcome)
    }

    fn begin_write(&self, verb: &str) -> Result<()> {
        if self.shared.settings.lock().is_on("transaction_read_only") {
            return Err(self.refuse_write(verb));
        }
        self.shared.settings.lock().fix_modes();
        Ok(())
    }

    async fn perform(&mut self, write: &Write, values: Vec<Typed>) -> Result<Outcome> {
        self.begin_write(write.verb)?;
        let realm = self.shared.server.realm();
        write.action.options().into_iter().try_for_each(|option| realm.check_place(option))?;
        let name = write.target.as_slice();
        match &write.action {
            Action::Change(change) => {
                return self.change_rows(write, change, values).await.map(Outcome::Done);
            }
            Action::CreateTableAs { names, options, rows, with_data } => {
                let filled =
                    self.create_table_as(write, names, options, rows, *with_data, values).await?;
                return Ok(Outcome::Done(
                    filled.map_or("CREATE TABLE AS".into(), |rows| format!("SELECT {rows}")),
                ));
            }
            Action::CopyIn(columns, options) => {
                return self.begin_copy(name, columns, options).await;
            }
            Action::Execute { procedure, arguments, filter } => {
                return self
                    .maintain(name, procedure, arguments, filter.as_ref(), values)
                    .await
                    .map(Outcome::Rows);
            }
            Action::CreateSchema(options) => self.create_schema(write, options).await?,
            Action::DropSchema(cascade) => self.drop_schema(write, *cascade).await?,
            Action::CreateTable(columns, options) => {
                self.create_table(write, columns, options).await?
            }
            Action::DropTable => self.drop_table(write).await?,
            Action::CreateView { names, query, text, replaces } => {
                self.create_view(write, names, (query, text), *replaces).await?
            }
            Action::DropView => self.drop_view(write).await?,
            Action::Truncate => {
                let (destination, mut draft) = self.existing_draft(name).await?;
                draft.truncate().await?;
                self.stage(&destination, Staged::Table(draft));
            }
            Action::Alter(alterations) => match self.draft(name).await? {
                Some((destination, mut draft)) => {
                    let before = draft.clone();
                    for alteration in alterations {
                        draft.alter(alteration)?;
                        self.warn_of_alteration(alteration)?;
                    }
                    draft.check_changed_folders(&before).await?;
                    self.stage(&destination, Staged::Table(draft));
                }
                None if write.conditional => {}
                None => return Err(missing_table(name)),
            },
        }
        Ok(Outcome::Done(write.verb.to_owned()))
    }
}
