//! Random columns of every shape that has an encoding of its own come back as they went in, and in order.

use std::fs::File;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take, take_record_batch};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, UInt32Type};
use bucketry_layout::{Compression, Layout, hash, names, types};
use bucketry_storage::Resources;
use bucketry_storage::shuffle::Shuffled;
use fastrand::Rng;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::ColumnOrder;
use parquet::file::metadata::PageIndexPolicy;

use crate::{Sliced, bucketed, read, write_new};

/// Constant, few-valued, ascending, in runs, or of any width.
fn numbers(random: &mut Rng, rows: usize) -> Vec<i64> {
    let (shape, base, shift) = (random.usize(..6), random.i64(..) >> random.u32(..64), random.u32(..64));
    let few: Vec<_> = (0..random.usize(1..300)).map(|_| random.i64(..) >> shift).collect();
    let value = |row: usize| match shape {
        0 => base,
        1 => few[random.usize(..few.len())],
        2 => base.wrapping_add(row as i64 * 3 + random.i64(0..3)),
        3 => few[row / 50 % few.len()],
        4 => [i64::MIN, i64::MAX, 0, random.i64(..)][random.usize(..4)],
        _ => random.i64(..) >> shift,
    };
    (0..rows).map(value).collect()
}

/// A struct, list or map of any columns, with so many more levels at most. Its nulls hide values.
fn nested(random: &mut Rng, rows: usize, depth: usize, has_maps: bool) -> ArrayRef {
    let child = |random: &mut Rng, rows: usize| {
        if depth == 0 || random.bool() {
            let kind = random.usize(..9);
            return column(random, rows, kind);
        }
        let array = nested(random, rows, depth - 1, has_maps);
        with_nulls(random, array)
    };
    // A field without nulls may be declared so, which changes its levels.
    let field = |random: &mut Rng, name: &str, array: &ArrayRef| {
        Arc::new(Field::new(name, array.data_type().clone(), array.null_count() > 0 || random.bool()))
    };
    let longest =
        if rows < 10 && depth == 0 { 30_000 } else { [0, 2, 3, 12][random.usize(..4)].min(100_000 / (rows + 1) + 1) };
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| random.usize(..=longest)));
    let elements = offsets[rows] as usize;
    match random.usize(..2 + usize::from(has_maps)) {
        0 => {
            let members = ["a", "b"].map(|name| (name, child(random, rows)));
            Arc::new(StructArray::from(members.map(|(name, array)| (field(random, name, &array), array)).to_vec()))
        }
        1 => {
            let values = child(random, elements);
            Arc::new(ListArray::new(field(random, "item", &values), offsets, values, None))
        }
        _ => {
            let keys = Arc::new(StringArray::from_iter_values((0..elements).map(|at| (at % 50).to_string())));
            let (key, values) = (Arc::new(Field::new("key", DataType::Utf8, false)), child(random, elements));
            let entries = StructArray::from(vec![(key, keys as ArrayRef), (field(random, "value", &values), values)]);
            let entry = Arc::new(Field::new("key_value", entries.data_type().clone(), false));
            Arc::new(MapArray::new(entry, offsets, entries, None, false))
        }
    }
}

/// Kind 9 is nested, and kind 10 may hold maps too.
pub fn column(random: &mut Rng, rows: usize, kind: usize) -> ArrayRef {
    let values = numbers(random, rows).into_iter();
    let padding = ["", "a common prefix, ", &"é".repeat(40)][random.usize(..3)].to_owned();
    let array: ArrayRef = match kind {
        0 => Arc::new(Int64Array::from_iter_values(values)),
        1 => Arc::new(Int32Array::from_iter_values(values.map(|value| value as i32))),
        2 => Arc::new(Int8Array::from_iter_values(values.map(|value| value as i8))),
        3 => Arc::new(StringArray::from_iter_values(values.map(|value| format!("{padding}{value:x}")))),
        4 => Arc::new(Float64Array::from_iter_values(values.map(|value| value as f64 / 8.0))),
        5 => Arc::new(values.map(|value| Some(value % 2 == 0)).collect::<BooleanArray>()),
        6 => Arc::new(
            Decimal128Array::from_iter_values(values.map(|value| i128::from(value / 100)))
                .with_precision_and_scale(18, 2)
                .unwrap(),
        ),
        7 => Arc::new(
            Decimal128Array::from_iter_values(values.map(|value| i128::from(value) << 40))
                .with_precision_and_scale(38, 5)
                .unwrap(),
        ),
        8 => Arc::new(BinaryArray::from_iter_values(
            values.map(|value| value.to_le_bytes()[..value as usize % 9].to_vec()),
        )),
        _ => nested(random, rows, 2, kind > 9),
    };
    with_nulls(random, array)
}

fn with_nulls(random: &mut Rng, array: ArrayRef) -> ArrayRef {
    let share = [0.0, 0.0, 0.1, 0.99, 1.0][random.usize(..5)];
    let valid: Vec<_> = (0..array.len()).map(|_| random.f64() >= share).collect();
    make_array(array.to_data().into_builder().nulls(Some(valid.into())).build().unwrap())
}

/// Each page's bounds hold its values.
fn check_page_index(file: File, rows: &RecordBatch) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file.try_clone().unwrap(), options).unwrap();
    let (metadata, schema) = (builder.metadata(), rows.schema());
    let index = metadata.page_index().unwrap().as_ref();
    let orders = metadata.file_metadata().column_orders().unwrap();
    assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))), "{orders:?}");
    // Rows that are picked by the offset index are the same, in every leaf.
    let skipped = rows.num_rows() * 2 / 3;
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let late = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap().with_offset(skipped);
    let late: Vec<_> = late.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(&schema, &late).unwrap() == rows.slice(skipped, rows.num_rows() - skipped));
    let groups: Vec<_> = (0..metadata.num_row_groups()).collect();
    for (field, values) in
        schema.fields().iter().zip(rows.columns()).filter(|(field, _)| !field.data_type().is_nested())
    {
        let converter = StatisticsConverter::try_new(field.name(), &schema, builder.parquet_schema()).unwrap();
        let lows = converter.data_page_mins(index, &groups).unwrap();
        let highs = converter.data_page_maxes(index, &groups).unwrap();
        let nulls = converter.data_page_null_counts(index, &groups).unwrap();
        let counts = converter.data_page_row_counts(index, metadata.row_groups(), &groups).unwrap().unwrap();
        let [to_low, to_high] =
            [&lows, &highs].map(|bounds| make_comparator(values, bounds, Default::default()).unwrap());
        let mut start = 0;
        for (page, count) in counts.values().iter().map(|&count| count as usize).enumerate() {
            assert_eq!(values.slice(start, count).null_count() as u64, nulls.value(page), "{field}");
            let mut present = (start..start + count).filter(|&row| values.is_valid(row));
            assert!(present.all(|row| to_low(row, page).is_ge() && to_high(row, page).is_le()), "{field}");
            start += count;
        }
    }
}

#[test]
fn every_row_comes_back_in_its_bucket_and_in_order() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let count = [1, 9, 700, 20_000, 70_000][seed as usize % 5];
        let mut columns = vec![("id".to_owned(), Arc::new(Int64Array::from_iter_values(0..count as i64)) as ArrayRef)];
        for name in ["key", "first", "second", "other"] {
            let kind = if name == "other" && random.bool() { 10 } else { random.usize(..12).min(9) };
            let array = column(random, count, kind);
            columns
                .push((name.to_owned(), types::conform(&array, &types::to_spark(array.data_type()).unwrap()).unwrap()));
        }
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        let (buckets, sort_by) = (random.u32(1..6), &["first", "second"][..random.usize(..3)]);
        let compression = [Compression::Snappy, Compression::Zstd, Compression::None][random.usize(..3)];
        let layout = Layout { compression, ..bucketed("key", buckets, sort_by) };
        // One megabyte spills every batch, and cuts each bucket into ranges.
        let resources = Resources::new(random.usize(1..4), [1 << 20, 1 << 30][random.usize(..2)]);
        let folder = tempfile::tempdir().unwrap();
        let files = write_new(&folder.path().join("t"), &rows, &layout, &resources);

        let expected_buckets = hash::buckets(&[rows.column(1).clone()], count, buckets).unwrap();
        assert_eq!(files.len(), expected_buckets.iter().collect::<std::collections::HashSet<_>>().len(), "seed {seed}");
        for file in files {
            let bucket = names::bucket_id(&file.path).unwrap();
            let ids = UInt32Array::from_iter_values(
                (0..count as u32).filter(|&row| expected_buckets[row as usize] == bucket),
            );
            let keys = sort_by.iter().chain(&["id"]).map(|name| SortColumn {
                values: take(rows.column_by_name(name).unwrap(), &ids, None).unwrap(),
                options: None,
            });
            let order = take(&ids, &lexsort_to_indices(&keys.collect::<Vec<_>>(), None).unwrap(), None).unwrap();
            let expected = take_record_batch(&rows, order.as_primitive::<UInt32Type>()).unwrap();
            let open = || File::open(folder.path().join("t").join(&file.path)).unwrap();
            let found = read(open());
            for (found, expected) in found.columns().iter().zip(expected.columns()) {
                assert!(
                    *found == arrow::compute::cast(expected, found.data_type()).unwrap(),
                    "seed {seed}, {}",
                    found.data_type()
                );
            }
            check_page_index(open(), &found);
        }
    }
}

#[test]
fn a_shuffle_gives_back_nested_columns_with_their_own_types() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let count = [1, 9, 700][seed as usize % 3];
        let rows =
            RecordBatch::try_from_iter([7, 10].map(|kind| (kind.to_string(), column(random, count, kind)))).unwrap();
        let resources = Resources::new(2, [1 << 10, 1 << 30][random.usize(..2)]);
        let batches = Shuffled::keep(&Sliced(&rows), &resources).unwrap().read(0).unwrap();
        let batches: Vec<_> =
            batches.map(|batch| RecordBatch::try_new(rows.schema(), batch.unwrap().columns).unwrap()).collect();
        assert!(concat_batches(&rows.schema(), &batches).unwrap() == rows, "seed {seed}");
    }
}

#[test]
fn floats_within_a_list_are_in_spark_s_order() {
    let lists = [[-f64::NAN, 0.0], [-0.0, 2.0], [f64::INFINITY, 0.0], [0.0, 1.0]].map(|list| Some(list.map(Some)));
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists));
    let lists = types::conform(&lists, &types::array_of(DataType::Float64)).unwrap();
    let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..4)) as _), ("key", lists)]);
    let folder = tempfile::tempdir().unwrap();
    let files =
        write_new(&folder.path().join("t"), &rows.unwrap(), &bucketed("id", 1, &["key"]), &Resources::new(1, 1 << 30));
    let found = read(File::open(folder.path().join("t").join(&files[0].path)).unwrap());
    assert_eq!(found.column(0).as_primitive::<Int64Type>().values(), &[3, 1, 2, 0]);
}

#[test]
fn a_hot_key_is_cut_into_chunks_that_keep_their_order() {
    let random = &mut Rng::with_seed(1);
    let keys: Int64Array =
        (0..400_000).map(|_| [None, Some(7), Some(7), Some(random.i64(..))][random.usize(..4)]).collect();
    let rows = RecordBatch::try_from_iter([("key", Arc::new(keys.clone()) as ArrayRef)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let files = write_new(&folder.path().join("t"), &rows, &bucketed("key", 1, &["key"]), &Resources::new(2, 4 << 20));
    let mut expected: Vec<_> = keys.iter().collect();
    expected.sort();
    let found = read(File::open(folder.path().join("t").join(&files[0].path)).unwrap());
    assert!(found.column(0).as_primitive::<Int64Type>().iter().eq(expected));
}

#[test]
fn rows_unlike_the_first_ones_still_come_back_in_order() {
    let keys = Int64Array::from_iter_values((0..300_000).rev());
    let rows = RecordBatch::try_from_iter([("key", Arc::new(keys) as ArrayRef)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let files = write_new(&folder.path().join("t"), &rows, &bucketed("key", 1, &["key"]), &Resources::new(2, 4 << 20));
    let found = read(File::open(folder.path().join("t").join(&files[0].path)).unwrap());
    assert!(found.column(0).as_primitive::<Int64Type>().values().iter().copied().eq(0..300_000));
}
