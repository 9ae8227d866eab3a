//! Our decoder gives back what the parquet crate wrote, in whatever pages and encodings, and survives damage.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat, filter_record_batch};
use arrow::datatypes::{DataType, Fields, Int64Type};
use bucketry_layout::types;
use bucketry_storage::Result;
use bucketry_storage::folder::DataFile;
use bucketry_storage::parquet_file::{ParquetFile, Request, read_together};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::round_trip::column;

fn rows(random: &mut Rng) -> RecordBatch {
    let count = [1, 7, 300, 5000][random.usize(..4)];
    RecordBatch::try_from_iter((0..11).map(|kind| (format!("c{kind}"), column(random, count, kind)))).unwrap()
}

fn encoded(random: &mut Rng, rows: &RecordBatch) -> Vec<u8> {
    use Compression::*;
    let codecs = [UNCOMPRESSED, UNCOMPRESSED, SNAPPY, ZSTD(Default::default()), GZIP(Default::default()), LZ4_RAW];
    let properties = WriterProperties::builder()
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][random.usize(..2)])
        .set_compression(codecs[random.usize(..codecs.len())])
        .set_dictionary_enabled(random.f64() < 0.7)
        .set_dictionary_page_size_limit([200, 1 << 20][random.usize(..2)])
        .set_write_batch_size(random.usize(10..500))
        .set_data_page_row_count_limit(random.usize(10..3000))
        .set_max_row_group_row_count(Some(random.usize(100..6000)));
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// The columns of some files with the types of `fields`, whichever the request asks for.
fn decoded(folder: &Path, files: &[Vec<u8>], request: Request, fields: &Fields) -> Result<RecordBatch> {
    let open = |(at, bytes)| {
        std::fs::write(folder.join(format!("file-{at}")), bytes).unwrap();
        let file = ParquetFile::open(&DataFile::find(folder.into(), format!("file-{at}"))?)?;
        let row_groups = (0..file.metadata().num_row_groups()).collect();
        Ok((file, row_groups))
    };
    let files = files.iter().enumerate().map(open).collect::<Result<_>>()?;
    let batches = read_together(files, request)?.collect::<Result<Vec<_>>>()?;
    let column = |at: usize| {
        let kind = fields[at].data_type();
        let parts = batches.iter().map(|batch| types::conform(&batch.columns[at], kind));
        let parts = parts.chain([Ok(arrow::array::new_empty_array(kind))]).collect::<Result<Vec<_>, _>>()?;
        Ok((fields[at].name(), concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    };
    Ok(RecordBatch::try_from_iter((0..fields.len()).map(column).collect::<Result<Vec<_>>>()?)?)
}

fn with_spark_types(rows: &RecordBatch) -> (RecordBatch, Fields) {
    let fields = types::fields_to_spark(rows.schema().fields()).unwrap();
    let columns = fields
        .iter()
        .zip(rows.columns())
        .map(|(field, array)| (field.name(), types::conform(array, field.data_type()).unwrap()));
    (RecordBatch::try_from_iter(columns).unwrap(), fields)
}

#[test]
fn every_row_comes_back_but_for_some_that_fail_a_test() {
    let folder = tempfile::tempdir().unwrap();
    let is_even = |values: &ArrayRef| {
        values
            .as_primitive::<Int64Type>()
            .iter()
            .map(|value| value.map(|value| value % 2 == 0))
            .collect::<BooleanArray>()
    };
    let passing = |rows: &RecordBatch| filter_record_batch(rows, &is_even(rows.column(0))).unwrap();
    let mut sifted = 0;
    for seed in 0..120 {
        let random = &mut Rng::with_seed(seed);
        let rows = rows(random);
        let step = rows.num_rows().div_ceil([1, 1, 2, 5][random.usize(..4)]);
        let file = |start| encoded(random, &rows.slice(start, step.min(rows.num_rows() - start)));
        let bytes: Vec<_> = (0..rows.num_rows()).step_by(step).map(file).collect();
        let ((rows, fields), narrow) = (with_spark_types(&rows), random.bool());
        let viewed =
            |kind: &DataType| if *kind == DataType::Utf8 && !narrow { DataType::Utf8View } else { kind.clone() };
        let wanted = fields.iter().map(|field| types::field(field.name(), viewed(field.data_type()))).collect();
        let mut request = Request { narrow, ..Request::new(wanted, random.usize(50..3000)) };
        assert_eq!(decoded(folder.path(), &bytes, request.clone(), &fields).unwrap(), rows, "seed {seed}");

        request.tests.push(("C0".into(), Arc::new(move |values| Some(is_even(values)))));
        let fewer = decoded(folder.path(), &bytes, request, &fields).unwrap();
        assert_eq!(passing(&fewer).columns(), passing(&rows).columns(), "seed {seed}");
        sifted += usize::from(fewer.num_rows() < rows.num_rows());
    }
    assert!(sifted > 5, "only {sifted} files had rows left out");
}

#[test]
fn a_damaged_page_gives_an_error_or_valid_arrays() {
    let (folder, mut refused) = (tempfile::tempdir().unwrap(), 0);
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let (rows, fields) = with_spark_types(&rows(random).project(&[0, 1, 3, 5, 6, 8, 10]).unwrap());
        let mut bytes = encoded(random, &rows);
        for _ in 0..20 {
            let at = random.usize(4..bytes.len() / 2);
            bytes[at] = random.u8(..);
        }
        match decoded(
            folder.path(),
            &[bytes],
            Request { narrow: random.bool(), ..Request::new(fields.clone(), 1000) },
            &fields,
        ) {
            Ok(rows) => rows.columns().iter().for_each(|column| column.to_data().validate_full().unwrap()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 50, "only {refused} were refused");
}

#[test]
fn of_files_that_are_read_together_the_damaged_one_is_named() {
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(0));
    let (rows, fields) = with_spark_types(&rows(random).project(&[0, 1]).unwrap());
    let mut files = vec![encoded(random, &rows); 3];
    files[1][4..12].fill(0xff);
    let error = decoded(folder.path(), &files, Request::new(fields.clone(), 1 << 16), &fields).unwrap_err();
    assert!(error.to_string().contains("file-1"), "{error}");
}
