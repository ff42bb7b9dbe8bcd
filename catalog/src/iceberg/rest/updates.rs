//! The requirements and updates of a commit, in the forms that Iceberg's Java library accepts from
//! version 1.4 on. Most REST catalogs are built on it.

use std::collections::BTreeSet;

use iceberg::spec::{MAIN_BRANCH, Schema, TableMetadata};
use iceberg::{TableRequirement as Requirement, TableUpdate as Update};
use lakegate_sql::{Error, Result};
use serde_json::{Value as Json, json};

use crate::iceberg::write::Proposal;

/// In place of an id: whatever the same request has just added.
pub(super) const LAST_ADDED: i32 = -1;

/// Whether the commit is to create the table.
pub(super) fn creates(proposal: &Proposal<'_>) -> bool {
    proposal.is_new && proposal.base.reservation.is_none()
}

pub(super) fn adds_snapshot(proposal: &Proposal<'_>) -> bool {
    proposal.updates.iter().any(|update| matches!(update, Update::AddSnapshot { .. }))
}

/// All that the proposal relies on and that the protocol can assert. It has no way to say that no
/// branch or tag was added.
pub(super) fn requirements(proposal: &Proposal<'_>) -> Result<Vec<Requirement>> {
    if creates(proposal) {
        return Ok(vec![Requirement::NotExist]);
    }
    let table = &proposal.base.metadata;
    let mut all = vec![
        Requirement::UuidMatch { uuid: table.uuid() },
        Requirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.into(),
            snapshot_id: table.current_snapshot_id(),
        },
        Requirement::CurrentSchemaIdMatch { current_schema_id: table.current_schema_id() },
        Requirement::LastAssignedFieldIdMatch { last_assigned_field_id: table.last_column_id() },
        Requirement::DefaultSpecIdMatch { default_spec_id: table.default_partition_spec_id() },
        Requirement::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: table.last_partition_id(),
        },
        Requirement::DefaultSortOrderIdMatch {
            default_sort_order_id: table.default_sort_order_id(),
        },
    ];
    let relies_on_references = |update: &Update| match update {
        Update::RemoveSnapshots { .. }
        | Update::RemoveSnapshotRef { .. }
        | Update::RemoveSchemas { .. }
        | Update::RemovePartitionSpecs { .. } => true,
        // Java checks the sequence number only of a snapshot that has a parent.
        Update::AddSnapshot { snapshot } => snapshot.parent_snapshot_id().is_none(),
        _ => false,
    };
    if proposal.updates.iter().any(relies_on_references) {
        let others =
            proposal.base.references()?.into_iter().filter(|(name, _)| name != MAIN_BRANCH);
        all.extend(others.map(|(name, id)| Requirement::RefSnapshotIdMatch {
            r#ref: name,
            snapshot_id: Some(id),
        }));
    }
    Ok(all)
}

pub(super) fn updates(proposal: &Proposal<'_>) -> Result<Vec<Json>> {
    let (base, next) = (&proposal.base.metadata, &proposal.metadata);
    let (mut schemas, mut specs, mut orders) = <(Known, Known, Known)>::default();
    let mut first = Vec::new();
    if creates(proposal) {
        first = creation(base);
    } else {
        schemas.ids.extend(base.schemas_iter().map(|it| i64::from(it.schema_id())));
        specs.ids.extend(base.partition_specs_iter().map(|it| i64::from(it.spec_id())));
        orders.ids.extend(base.sort_orders_iter().map(|it| it.order_id));
    }
    let (mut all, mut last_column_id) = (Vec::new(), base.last_column_id());
    for update in first.iter().chain(&proposal.updates) {
        let mut json = serde_json::to_value(update).map_err(Error::internal)?;
        match update {
            Update::AddSchema { schema } => {
                // One that the table has had before comes with an id that it will not get.
                let same = next.schemas_iter().filter(|it| is_same_schema(it, schema));
                let id = same
                    .map(|it| it.schema_id())
                    .max_by_key(|id| (*id == next.current_schema_id(), *id));
                if !schemas.add(id.unwrap_or(schema.schema_id()).into()) {
                    continue;
                }
                // Before 1.8, Java takes the schema's highest id instead, and refuses one that falls.
                last_column_id = last_column_id.max(schema.highest_field_id());
                json["last-column-id"] = last_column_id.into();
            }
            Update::AddSpec { spec } => {
                let id = spec.spec_id().unwrap_or_default();
                if !specs.add(id.into()) {
                    continue;
                }
                // Only the bound spec has the ids of all its fields.
                if let Some(bound) = next.partition_spec_by_id(id) {
                    json["spec"] = json!(bound.as_ref());
                }
            }
            Update::AddSortOrder { sort_order } if !orders.add(sort_order.order_id) => continue,
            Update::SetCurrentSchema { .. } => schemas.resolve(&mut json["schema-id"]),
            Update::SetDefaultSpec { .. } => specs.resolve(&mut json["spec-id"]),
            Update::SetDefaultSortOrder { .. } => orders.resolve(&mut json["sort-order-id"]),
            // Older versions take only one id at a time.
            Update::RemoveSnapshots { snapshot_ids } => {
                let alone = |id: &i64| json!(Update::RemoveSnapshots { snapshot_ids: vec![*id] });
                all.extend(snapshot_ids.iter().map(alone));
                continue;
            }
            _ => {}
        }
        all.push(json);
    }
    Ok(all)
}

/// The schemas, specs or orders that the catalog has, as far as it has come in a list of updates.
///
/// Adding one that it has adds nothing, and Java then refuses [`LAST_ADDED`]. A new one still goes
/// by that, since another writer may have taken the id that we expect for it.
#[derive(Default)]
struct Known {
    ids: Vec<i64>,
    /// The id of the last one added, if it was not new.
    reused: Option<i64>,
}

impl Known {
    /// Says whether it is new.
    fn add(&mut self, id: i64) -> bool {
        self.reused = self.ids.contains(&id).then_some(id);
        self.ids.push(id);
        self.reused.is_none()
    }

    fn resolve(&self, id: &mut Json) {
        if let Some(reused) = self.reused.filter(|_| *id == LAST_ADDED) {
            *id = reused.into();
        }
    }
}

pub(super) fn is_same_schema(a: &Schema, b: &Schema) -> bool {
    let key = |schema: &Schema| schema.identifier_field_ids().collect::<BTreeSet<_>>();
    a.as_struct() == b.as_struct() && key(a) == key(b)
}

/// The updates that make a table out of nothing.
fn creation(table: &TableMetadata) -> Vec<Update> {
    vec![
        Update::AssignUuid { uuid: table.uuid() },
        Update::UpgradeFormatVersion { format_version: table.format_version() },
        Update::AddSchema { schema: table.current_schema().as_ref().clone() },
        Update::SetCurrentSchema { schema_id: LAST_ADDED },
        Update::AddSpec { spec: table.default_partition_spec().as_ref().clone().into_unbound() },
        Update::SetDefaultSpec { spec_id: LAST_ADDED },
        Update::AddSortOrder { sort_order: table.default_sort_order().as_ref().clone() },
        Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        Update::SetLocation { location: table.location().to_owned() },
        Update::SetProperties { updates: table.properties().clone() },
    ]
}
