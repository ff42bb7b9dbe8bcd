//! Tells whether two selections read the same rows from a file.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use lakegate_sql::fingerprint::{Fingerprint, Fingerprinter};

use crate::{ColumnMatch, DataFile, EqualityDeletes, FieldIdentity, NameRules, Selection};

impl Selection {
    /// For each file, all that decides which rows it yields, but for the table's columns.
    pub fn identities(&self) -> Vec<Fingerprint> {
        // Many files share these, and each may be long.
        let (mut matchings, mut equalities) = (HashMap::new(), HashMap::new());
        let identity = |file: &DataFile| {
            let mut identity = Fingerprinter::default();
            identity.add(&(self.stores.origin(), &file.object, &file.format, file.constants.len()));
            identity.add(&file.hive);
            let matching = matchings.entry(Arc::as_ptr(&file.matching));
            identity.add(matching.or_insert_with(|| of_matching(&file.matching)));
            for (column, value) in file.constants.iter() {
                identity.add(&(column, typed(value)));
            }
            if let Some(deletes) = &file.deletes {
                identity.add(&deletes.positions);
                for group in &deletes.equalities {
                    let known = equalities.entry((group.id, deletes.sequence_number));
                    identity.add(known.or_insert_with(|| of_keys(group, deletes.sequence_number)));
                }
            }
            identity.finish()
        };
        self.files.iter().map(identity).collect()
    }
}

fn of_matching(matching: &ColumnMatch) -> Fingerprint {
    let mut identity = Fingerprinter::default();
    match matching {
        ColumnMatch::Name => {}
        ColumnMatch::NameWith(NameRules { positions, defaults, refusals }) => {
            identity.add(&(positions, defaults.len()));
            for (column, default) in defaults {
                identity.add(&(column, default.as_ref().ok().map(|value| typed(&value.0))));
            }
            for (column, _) in refusals {
                identity.add(column);
            }
        }
        ColumnMatch::FieldId(fields) => add_fields(&mut identity, fields),
    }
    identity.finish()
}

/// The equality deletes that apply to a file with this sequence number.
fn of_keys(deletes: &EqualityDeletes, sequence_number: i64) -> Fingerprint {
    let mut identity = Fingerprinter::default();
    identity.add(&deletes.key.len());
    for field in &deletes.key {
        identity.add(&(&field.column, field.index));
        add_fields(&mut identity, std::slice::from_ref(&field.identity));
    }
    for file in deletes.files.iter().filter(|(.., number)| *number > sequence_number) {
        identity.add(file);
    }
    identity.finish()
}

fn add_fields(identity: &mut Fingerprinter, fields: &[FieldIdentity]) {
    identity.add(&fields.len());
    for FieldIdentity { id, mapped_names, initial_default, is_variant, children } in fields {
        identity.add(&(id, mapped_names, initial_default.as_ref().map(typed), is_variant));
        add_fields(identity, children);
    }
}

/// Partition values and defaults are never nested, so their hash lacks only their type.
fn typed(value: &ScalarValue) -> impl std::hash::Hash {
    (value.data_type(), value)
}
