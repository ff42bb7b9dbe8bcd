//! Holds the folders that a statement names against the tables of all catalogs.

use std::sync::Arc;

use lakegate_catalog::Catalog;
use lakegate_catalog::iceberg::write::Draft;
use lakegate_sql::Result;
use lakegate_sql::syntax::write::{Action, Write};

use super::define::fresh;
use crate::access::{Roots, Users};
use crate::session::Session;

impl Session {
    /// Refuses a folder that another table has, even one that has yet to write there.
    pub(super) async fn check_places(&mut self, write: &Write) -> Result<()> {
        let options = write.action.options();
        let places: Vec<_> = options.iter().copied().filter(|it| Roots::is_place(it)).collect();
        if places.is_empty() {
            return Ok(());
        }
        // A statement that is about to fail, or to do nothing, learns nothing of other tables.
        let (mut altered, name) = (None, write.target.as_slice());
        let goes_ahead = match &write.action {
            Action::Alter(_) => {
                altered = self.look_up(name, false).await?.map(|(_, draft)| draft);
                altered.is_some()
            }
            Action::CreateSchema(_) => {
                let (destination, schema) = self.destination(name, 2)?;
                let (schema, catalog) =
                    (schema.concat(), self.scope()?.catalog_named(&destination.catalog)?);
                catalog.may_write_in(&schema) && !catalog.schemas(&fresh()).await?.contains(&schema)
            }
            _ => self.free_name(name, true).await?.is_some(),
        };
        if !goes_ahead {
            return Ok(());
        }
        let catalogs = self.all_catalogs()?;
        match write.action {
            Action::CreateSchema(_) => Draft::check_schema_unclaimed(&catalogs, &places).await,
            _ => Draft::check_unclaimed(&catalogs, &places, &options, altered.as_ref()).await,
        }
    }

    /// The catalogs with all their tables, whatever the user's grants. Only a guard may look into
    /// them, and it must not tell what it sees.
    pub(super) fn all_catalogs(&self) -> Result<Vec<(String, Arc<dyn Catalog>)>> {
        let (realm, unrestricted) = (self.shared.server.realm(), Users::default().get(""));
        let open =
            |name: &str| Ok((name.to_owned(), Arc::new(realm.catalog(name, &unrestricted)?) as _));
        realm.visible(&unrestricted).map(open).collect()
    }
}
