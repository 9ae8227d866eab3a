//! Files come near their target size, and keep to a record limit.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bucketry_layout::Layout;
use bucketry_storage::Resources;

use crate::{names, write_new};

/// The rows of the second half are ten times as wide as those of the first.
fn uneven_rows(count: usize) -> RecordBatch {
    let random = &mut fastrand::Rng::with_seed(3);
    let text = (0..count)
        .map(|row| (0..if row < count / 2 { 8 } else { 80 }).map(|_| random.alphanumeric()).collect::<String>());
    let text: ArrayRef = Arc::new(StringArray::from_iter_values(text));
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..count as i64)) as ArrayRef),
        ("text", text),
    ])
    .unwrap()
}

#[test]
fn files_are_within_a_tenth_of_the_target_but_for_the_last() {
    let rows = uneven_rows(150_000);
    for (sort_by, target) in [(&[][..], 1 << 20), (&["text"][..], 200 << 10)] {
        let layout = Layout { target_size: Some(target), sort_by: names(sort_by), ..Layout::default() };
        let folder = tempfile::tempdir().unwrap();
        let files = write_new(&folder.path().join("t"), &rows, &layout, &Resources::new(3, 1 << 30));
        assert!(files.len() > 4 && files.iter().map(|file| file.rows).sum::<u64>() == 150_000);
        for file in &files[..files.len() - 1] {
            let size = folder.path().join("t").join(&file.path).metadata().unwrap().len();
            assert!(size == file.bytes && size.abs_diff(target) <= target / 10, "{size} for {target}");
        }
    }
}

#[test]
fn a_record_limit_cuts_files_as_spark_does() {
    let layout = Layout { max_records_per_file: Some(30), ..Layout::default() };
    let folder = tempfile::tempdir().unwrap();
    let files = write_new(&folder.path().join("t"), &uneven_rows(100), &layout, &Resources::new(2, 1 << 30));
    assert_eq!(files.iter().map(|file| file.rows).collect::<Vec<_>>(), [30, 30, 30, 10]);
}
