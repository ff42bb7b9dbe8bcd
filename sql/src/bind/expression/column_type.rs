//! Resolves the types of column definitions and of `RETURNING` clauses.

use crate::syntax::ast::ColumnType;
use crate::types::Column;
use crate::values::nested;
use crate::{Error, Result};

impl ColumnType {
    /// A column of this type.
    pub(in crate::bind) fn column(&self, name: &str) -> Result<Column> {
        if self.name.interval_fields.is_some() {
            return Err(Error::unsupported("an interval type with fields here").at(self.name.at));
        }
        let (ty, typmod) = self.name.resolve()?;
        let further = self.dimensions.clamp(1, nested::MAX_DIMENSIONS) - 1;
        Ok(Column { typmod, ..Column::new(name, nested::array_of(&ty, further)) })
    }
}
