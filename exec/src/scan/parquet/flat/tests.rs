//! Random columns in random layouts, decoded here and by Arrow.

use arrow::array::{Array, Decimal128Array, Int64Array, RecordBatch};
use arrow::compute::{cast, concat};
use arrow::datatypes::TimeUnit;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::scan::block::Picked;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn column(random: &mut StdRng) -> Outcome<ArrayRef> {
    let types = [
        (DataType::Int32, 32),
        (DataType::Date32, 32),
        (DataType::Int64, 64),
        (DataType::Timestamp(TimeUnit::Microsecond, None), 64),
        (DataType::Decimal128(9, 2), 30),
        (DataType::Decimal128(18, 0), 60),
        (DataType::Decimal128(20, 3), 64),
        (DataType::Decimal128(38, 10), 64),
        (DataType::Utf8View, 64),
    ];
    let (ty, most_bits) = types.choose(random).ok_or("no type")?;
    let bits = if random.random() { *most_bits } else { random.random_range(1..=*most_bits) };
    let most_kinds = if *ty == DataType::Utf8View { 255 } else { 1 << random.random_range(0..12) };
    let kinds = 0..random.random_range(1..=most_kinds);
    let kinds: Vec<i64> = kinds.map(|_| random.random::<i64>() >> (64 - bits)).collect();
    let nulls = *[0.0, 0.0, 0.01, 0.5, 1.0].choose(random).ok_or("no share")?;
    let (mut values, longest_run) = (Vec::new(), 1 << random.random_range(0..7));
    for _ in 0..random.random_range(1..3000 / longest_run) {
        let value = kinds.choose(random).copied().filter(|_| !random.random_bool(nulls));
        values.extend(std::iter::repeat_n(value, random.random_range(1..=longest_run)));
    }
    Ok(match *ty {
        DataType::Decimal128(precision, scale) => {
            let units: Decimal128Array = values.iter().map(|it| it.map(i128::from)).collect();
            Arc::new(units.with_precision_and_scale(precision, scale)?)
        }
        DataType::Date32 => cast(&cast(&Int64Array::from(values), &DataType::Int32)?, ty)?,
        _ => cast(&Int64Array::from(values), ty)?,
    })
}

fn written(values: &ArrayRef, random: &mut StdRng) -> Outcome<Bytes> {
    let is_text = *values.data_type() == DataType::Utf8View;
    let is_optional = values.null_count() > 0 || random.random();
    let version =
        if random.random() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 };
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_encoding(Encoding::PLAIN)
        .set_compression(if random.random() {
            Compression::SNAPPY
        } else {
            Compression::UNCOMPRESSED
        })
        .set_dictionary_enabled(is_text || random.random())
        .set_dictionary_page_size_limit(if is_text || random.random() { 1 << 20 } else { 200 })
        .set_write_batch_size(random.random_range(1..200))
        .set_data_page_row_count_limit(random.random_range(1..2000));
    let batch = RecordBatch::try_from_iter_with_nullable([("x", Arc::clone(values), is_optional)])?;
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?.into())
}

/// The rows of a file's only column, unless the decoder declines.
fn decoded(file: &Bytes, stride: usize, admits_null: bool) -> Option<ArrayRef> {
    let footer = ParquetRecordBatchReaderBuilder::try_new(file.clone()).ok()?;
    let (group, ty) = (footer.metadata().row_group(0), footer.schema().field(0).data_type());
    let rows = group.num_rows() as usize;
    let convert = |values: ArrayRef| (admits_null || values.null_count() == 0).then_some(values);
    let mut column = FlatColumn::open(file.clone(), group.column(0), rows, [ty, ty], convert)?;
    let parts = (0..rows).step_by(stride).map(|start| {
        let len = stride.min(rows - start);
        column.next(len, admits_null)?.take(&Picked::all(len)).ok()
    });
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok()
}

#[test]
fn what_was_written_is_read() -> Outcome {
    for seed in 0..600 {
        let mut random = StdRng::seed_from_u64(seed);
        let values = column(&mut random)?;
        let (file, stride) = (written(&values, &mut random)?, random.random_range(1..1000));
        assert_eq!(decoded(&file, stride, true).as_ref(), Some(&values), "seed {seed}");
        let strictly = decoded(&file, stride, false);
        assert_eq!(strictly.is_some(), values.null_count() == 0, "seed {seed}");
    }
    Ok(())
}

#[test]
fn decimals_past_64_bits_are_declined() -> Outcome {
    for (seed, units) in (0..8).zip([1 << 63, -(1 << 63) - 1, 1 << 64, -(1 << 100)].repeat(2)) {
        let values = Decimal128Array::from(vec![1, units]).with_precision_and_scale(38, 0)?;
        let file = written(&(Arc::new(values) as ArrayRef), &mut StdRng::seed_from_u64(seed))?;
        assert_eq!(decoded(&file, 2, true), None, "{units}");
    }
    Ok(())
}

#[test]
fn narrow_decimals_keep_their_sign() {
    for width in 1..=8 {
        let expected = [0, 1, -1, i64::MAX >> (64 - 8 * width), i64::MIN >> (64 - 8 * width)];
        let stored = expected.iter().flat_map(|value| value.to_be_bytes()[8 - width..].to_vec());
        let (mut bytes, mut found) = (stored.collect(), Vec::new());
        assert_eq!(Layout::BigEndian(width).read(&mut bytes, 5, &mut found), Some(()));
        assert_eq!(found, expected);
        assert_eq!(Layout::BigEndian(width).read(&mut bytes, 1, &mut found), None);
    }
}

#[test]
fn runs_that_end_early_are_declined() {
    let read = |bytes: &'static [u8], count| {
        let mut found = Vec::new();
        runs::Runs::new(Bytes::from_static(bytes), 3)?.read(count, &mut found).map(|()| found)
    };
    let whole = &[4, 5, 3, 0b1000_1000, 0b1100_0110, 0b1111_1010];
    assert_eq!(read(whole, 10), Some(vec![5, 5, 0, 1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(read(whole, 11), None);
    for length in 0..whole.len() {
        assert_eq!(read(&whole[..length], 10), None);
    }
}

#[test]
fn packed_runs_of_every_width_are_read_from_any_position() {
    let mut random = StdRng::seed_from_u64(1);
    for width in 0..=32 {
        let mut value = |_| (u64::from(random.random::<u32>()) >> (32 - width)) as u32;
        let values: Vec<u32> = (0..504).map(&mut value).collect();
        let bit = |at: usize| (values[at / width] >> (at % width)) as u8 & 1;
        let byte = |at: usize| (0..8).map(|shift| bit(8 * at + shift) << shift).sum();
        let bytes: Bytes = [127].into_iter().chain((0..63 * width).map(byte)).collect();
        for first in 0..20 {
            let (mut found, runs) = (Vec::new(), runs::Runs::new(bytes.clone(), width as u8));
            runs.and_then(|mut it| {
                it.read(first, &mut found).and(it.read(504 - first, &mut found))
            });
            assert_eq!(found, values, "{width} bits from {first}");
        }
    }
}

#[test]
fn a_chunk_with_more_rows_than_its_group_is_declined() -> Outcome {
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..5000));
    let file = written(&values, &mut StdRng::seed_from_u64(1))?;
    let footer = ParquetRecordBatchReaderBuilder::try_new(file.clone())?;
    let (chunk, types) = (footer.metadata().row_group(0).column(0), [&DataType::Int64; 2]);
    for rows in (1..5000).step_by(97).chain([5000, 5001]) {
        let column = FlatColumn::open(file.clone(), chunk, rows, types, Some);
        assert_eq!(column.and_then(|mut it| it.next(rows, true)).is_some(), rows == 5000);
    }
    Ok(())
}
