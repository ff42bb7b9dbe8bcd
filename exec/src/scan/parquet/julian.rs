//! How a file's writer counted time: in which calendar, and by which clock.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use lakegate_catalog::format::HiveRules;
use lakegate_catalog::format::parquet::is_from_parquet_mr_before;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{LogicalType, Type as PhysicalType};

use crate::scan::calendar::{
    FIRST_GREGORIAN_DAY, SECONDS_PER_DAY, gregorian, is_hybrid_in_spark, ticks_per_day,
};
use crate::scan::zone::{Clock, JAVA_HISTORY_START, SparkZone};

const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";

/// The version of parquet-mr in Hive 3.1, which gave up the hybrid calendar without a note of it.
const IN_HIVE_3_1: [u32; 3] = [1, 10, 0];

fn note<'a>(footer: &'a ArrowReaderMetadata, key: &str) -> Option<&'a str> {
    let notes = footer.metadata().file_metadata().key_value_metadata()?;
    Some(notes.iter().find(|note| note.key == key)?.value.as_deref().unwrap_or_default())
}

/// Whether a column chunk's days before October 1582 are Julian ones.
pub(super) fn applies(footer: &ArrowReaderMetadata, leaf: usize) -> bool {
    let (note, column) = (|key: &str| note(footer, key), footer.parquet_schema().column(leaf));
    let is_int96 = column.physical_type() == PhysicalType::INT96;
    if let Some(is_hybrid) = is_hybrid_in_spark(note, is_int96) {
        // Spark's `timestamp_ntz` is younger than the hybrid calendar.
        let is_ntz = matches!(
            column.logical_type_ref(),
            Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: false, .. })
        );
        return is_hybrid && !(is_ntz && note(SPARK_SCHEMA).is_some());
    }
    match (column.physical_type(), note("writer.date.proleptic")) {
        (PhysicalType::INT32, Some(is_proleptic)) => is_proleptic == "false",
        // Every version of Hive numbers the days of INT96 by the hybrid calendar.
        (PhysicalType::INT96, Some(_)) => true,
        _ if note("writer.time.zone").is_some() => is_int96,
        _ => is_from_old_java(footer),
    }
}

/// Whether Hive before 3.1 wrote it, or a Spark too old to give its version. The other users of
/// parquet-mr leave their names, or field ids.
fn is_from_old_java(footer: &ArrowReaderMetadata) -> bool {
    let file = footer.metadata().file_metadata();
    if note(footer, SPARK_SCHEMA).is_some() {
        return is_from_parquet_mr_before(file, [1, 11, 0]);
    }
    // Hive's model is named by its version.
    let model = note(footer, "writer.model.name");
    let fields = file.schema_descr().root_schema().get_fields();
    // Spark runs Hive 2's writer on its own parquet-mr. Any later Hive would have noted its zone.
    let is_hive_in_spark = file.schema_descr().name() == "hive_schema"
        && is_from_parquet_mr_before(file, [u32::MAX; 3])
        && !is_from_parquet_mr_before(file, [1, 11, 0]);
    (is_from_parquet_mr_before(file, IN_HIVE_3_1) || is_hive_in_spark)
        && model.is_none_or(|name| name.starts_with(char::is_numeric))
        && !fields.first().is_some_and(|field| field.get_basic_info().has_id())
}

/// The writer's clock, as the file names it, or else as its catalog does.
pub(super) fn clock(footer: &ArrowReaderMetadata, hive: Option<&HiveRules>) -> Option<Clock> {
    let note = |key: &str| note(footer, key);
    Clock::noted(note).or_else(|| {
        let zone = hive?.parquet_time_zone.clone()?;
        let is_legacy = is_hybrid_in_spark(note, true).unwrap_or_else(|| is_from_old_java(footer));
        Some(Clock { zone, is_legacy, is_hybrid: is_legacy })
    })
}

/// A batch of the column chunks `leaves`, in our calendar.
pub(super) fn convert(
    batch: RecordBatch,
    footer: &ArrowReaderMetadata,
    leaves: &[usize],
) -> Result<RecordBatch, ArrowError> {
    let mut are_julian = leaves.iter().map(|&leaf| applies(footer, leaf));
    if !are_julian.clone().any(|is_julian| is_julian) {
        return Ok(batch);
    }
    let zone = SparkZone::noted(|key| note(footer, key));
    let mut is_julian = |_: &DataType| are_julian.next() == Some(true);
    let columns =
        batch.columns().iter().map(|column| gregorian(column, zone.as_ref(), &mut is_julian));
    RecordBatch::try_new(batch.schema(), columns.collect::<Result<_, _>>()?)
}

/// Casts doubt on the containers whose `lower` bounds allow values that would be converted.
pub(super) fn doubt(lower: &ArrayRef, doubtful: &mut [bool]) -> Option<()> {
    if let Some(per_day) = ticks_per_day(lower.data_type()) {
        // Timestamps may also have been shifted by a `SparkZone`.
        let first_day = match per_day {
            1 => FIRST_GREGORIAN_DAY.into(),
            _ => JAVA_HISTORY_START / SECONDS_PER_DAY,
        };
        let ticks = cast(lower, &DataType::Int64).ok()?;
        for (doubt, ticks) in doubtful.iter_mut().zip(ticks.as_primitive::<Int64Type>()) {
            *doubt |= ticks.is_none_or(|it| it.div_euclid(per_day) < first_day);
        }
    }
    Some(())
}
