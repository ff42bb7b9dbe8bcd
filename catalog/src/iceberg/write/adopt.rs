//! Makes a table of files that another table owns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use datafusion::common::ScalarValue;
use iceberg::spec::NestedFieldRef;
use itertools::Itertools;
use lakegate_cache::{Object, Stores};
use lakegate_sql::syntax::command::CommandOption;
use lakegate_sql::syntax::quote_identifier;
use lakegate_sql::types::Column;
use lakegate_sql::{Error, Result};
use serde_json::{Value as Json, json};

use super::column_properties::children_of;
use super::data::NewFiles;
use super::draft::Draft;
use super::files::ContentFile;
use super::layout::Layout;
use super::metrics::{record_bounds, value_at};
use super::registrar::Registrar;
use super::settings::Metrics;
use crate::iceberg::manifest::Format;
use crate::iceberg::schema::NAME_MAPPING;
use crate::iceberg::value::Primitive;
use crate::prune::ColumnBounds;
use crate::{TableName, store_error};

/// The property that names the table whose files were taken over.
pub(in crate::iceberg) const SOURCE: &str = "lakegate.snapshot-of";

/// A table's files, as its new twin is to know them.
#[derive(Debug)]
pub struct Adoption {
    /// The table's name.
    pub source: String,
    /// Its columns, as Iceberg stores them.
    pub columns: Vec<Column>,
    /// The indexes of its partition keys.
    pub keys: Vec<usize>,
    /// The names that each column has in the files.
    pub names: Vec<MappedNames>,
    /// The files.
    pub files: Vec<Adopted>,
}

/// A Parquet or ORC file.
#[derive(Debug)]
pub struct Adopted {
    /// Where it lies.
    pub object: Object,
    /// Whether it is ORC.
    pub is_orc: bool,
    /// Its row count.
    pub rows: u64,
    /// The value of each partition key.
    pub partition: Vec<ScalarValue>,
    /// What its footer says of some columns, each as of one container.
    pub bounds: Vec<(usize, ColumnBounds)>,
}

/// What a field is called in files that have no field ids.
#[derive(Clone, Debug, Default)]
pub struct MappedNames {
    /// The names.
    pub names: BTreeSet<String>,
    /// Those of a struct's fields, a list's element, or a map's key and value.
    pub children: Vec<MappedNames>,
}

impl Draft {
    /// Begins a new table that holds another's files. It never deletes them.
    pub async fn adopt(
        registrar: Arc<dyn Registrar>,
        name: &TableName,
        adoption: Adoption,
    ) -> Result<Self> {
        let Adoption { source, columns, keys, names, files } = adoption;
        let option = |name: &str, values| CommandOption { name: name.to_owned(), values, at: 0 };
        let terms = keys.iter().map(|key| quote_identifier(&columns[*key].name).into_owned());
        let options = [
            option("partitioning", terms.collect()),
            option(SOURCE, vec![source.clone()]),
            // Other engines would delete the files.
            option("gc.enabled", vec!["false".to_owned()]),
        ];
        let mut draft = Self::create(registrar, name, &columns, &options).await?;
        check_apart(draft.metadata.location(), &source, &files)?;
        let mapping = mapping(draft.metadata.current_schema().as_struct().fields(), &names);
        let property = (NAME_MAPPING.to_owned(), mapping.to_string());
        draft.update(|table| table.set_properties([property].into()))?;
        let layout = Layout::new(Arc::clone(&draft.metadata))?;
        draft.append(NewFiles(
            files.into_iter().map(|file| file.entry(&keys, &layout)).try_collect()?,
        ));
        Ok(draft)
    }
}

impl Adopted {
    fn entry(self, keys: &[usize], layout: &Layout) -> Result<ContentFile> {
        let value =
            |column: usize, one: &ArrayRef| value_at(&layout.conform_column(column, one)?, 0);
        let partition =
            keys.iter().zip(&self.partition).map(|(key, it)| value(*key, &it.to_array()?));
        let mut file = ContentFile {
            path: self.object.location,
            format: if self.is_orc { Format::Orc } else { Format::Parquet },
            spec_id: layout.table.default_partition_spec_id(),
            partition: partition.try_collect()?,
            rows: self.rows,
            size: self.object.size,
            ..ContentFile::default()
        };
        for (column, bounds) in self.bounds {
            let leaf = layout.leaves.iter().find(|leaf| leaf.path == [column]);
            let Some(leaf) = leaf.filter(|leaf| leaf.metrics != Metrics::None) else { continue };
            let counted = bounds.counts.and_then(|counts| counts.nulls.iter().next()?);
            let has_none = bounds.has_null.is_valid(0) && bounds.has_null.true_count() == 0;
            let [_, values, nulls, _] = &mut file.counts;
            values.push((leaf.id, self.rows.cast_signed()));
            nulls.extend(counted.or(has_none.then_some(0)).map(|count| (leaf.id, count)));
            // A bound that Iceberg cannot hold is only a bound less.
            let [lower, upper] =
                [bounds.lower, bounds.upper].map(|it| value(column, &it).ok().flatten());
            // Readers disagree on the order of UUIDs.
            record_bounds(leaf, lower.zip(upper).filter(|_| leaf.ty != Primitive::Uuid), &mut file);
        }
        Ok(file)
    }
}

/// Either table would take the other's files in its folder for its own.
fn check_apart(location: &str, source: &str, files: &[Adopted]) -> Result<()> {
    let ours = Stores::canonical(location).map_err(store_error)? + "/";
    let is_whole_table = |name: &str| {
        let stem = name.split_once('.').map(|(stem, _)| stem);
        files.len() == 1 && stem == source.rsplit('.').next()
    };
    for Adopted { object, .. } in files {
        let path = Stores::canonical(&object.location).map_err(store_error)?;
        let folder = path.strip_suffix(object.name()).filter(|_| !is_whole_table(object.name()));
        if path.starts_with(&ours) || folder.is_some_and(|folder| ours.starts_with(folder)) {
            return Err(Error::unsupported(format!("a table among the files of \"{source}\""))
                .with_detail(format!("Its location would be {location}."))
                .with_hint("Create it in a schema that lies elsewhere."));
        }
    }
    Ok(())
}

fn mapping(fields: &[NestedFieldRef], names: &[MappedNames]) -> Json {
    let unknown = MappedNames::default();
    let mapped = fields.iter().enumerate().map(|(index, field)| {
        let known = names.get(index).unwrap_or(&unknown);
        let mut entry = json!({"field-id": field.id, "names": known.names});
        let children = children_of(&field.field_type);
        if !children.is_empty() {
            entry["fields"] = mapping(&children, &known.children);
        }
        entry
    });
    mapped.collect()
}
