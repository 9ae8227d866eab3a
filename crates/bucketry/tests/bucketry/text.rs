//! A text file means the same wherever in it a value stands.

use bucketry::{Error, Lake, TextOptions, WriteOptions};

use crate::{answer, open};

/// More rows than types are guessed from.
const MANY: usize = 9000;

fn load(content: &str, text: TextOptions) -> (tempfile::TempDir, Result<Lake, Error>) {
    let folder = tempfile::tempdir().unwrap();
    let (lake, path) = (open(&folder, 1), folder.path().join("rows.csv"));
    std::fs::write(&path, content).unwrap();
    let written = lake.write(path.to_str().unwrap(), "t", &WriteOptions { text, ..WriteOptions::default() });
    (folder, written.map(|_| lake))
}

#[test]
fn a_late_decimal_comma_is_not_taken_for_thousands() {
    let content = format!("id;price;weight\n{}2;2,5;1,234\n", "1;2,5;3\n".repeat(MANY));
    let (_folder, lake) = load(&content, TextOptions::default());
    assert_eq!(answer(&lake.unwrap(), "SELECT weight FROM t WHERE id = 2"), ["1.234"]);
}

#[test]
fn a_late_ambiguous_date_is_refused() {
    let content = format!("id,day\n{}2,01/02/2024\n", "1,01/01/2024\n".repeat(MANY));
    let (_folder, lake) = load(&content, TextOptions::default());
    assert!(matches!(lake, Err(Error::Invalid(message)) if message.contains("--date-order")));
}

#[test]
fn rows_are_skipped_in_a_file_whose_lines_end_in_cr() {
    let (_folder, lake) = load("junk\rid,name\r1,a\r", TextOptions { skip_rows: Some(1), ..TextOptions::default() });
    assert_eq!(answer(&lake.unwrap(), "SELECT * FROM t"), ["1,a"]);
}

#[test]
fn an_unnamed_last_column_is_named_by_its_position() {
    let (_folder, lake) = load("a,b,\n1,2,3\n", TextOptions::default());
    assert_eq!(answer(&lake.unwrap(), "SELECT _c2 FROM t"), ["3"]);
}
