//! Partition folders: `column=value` names from values, and values from names.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, TimestampMicrosecondType};

use crate::text::{self, Tz};
use crate::{Error, Result, refuse, types};

/// The folder of a null or empty value.
pub const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The longest name that common file systems take, in bytes.
const MAX_NAME: usize = 255;

/// The relative folder of each row, such as `year=2024/branch=a%2Fb`.
pub fn folders(names: &[String], columns: &[ArrayRef], zone: Tz) -> Result<Vec<String>> {
    let mut folders = vec![String::new(); columns.first().map_or(0, |column| column.len())];
    for (name, column) in names.iter().zip(columns) {
        if types::to_spark(column.data_type())? == DataType::Binary && types::conform(column, &DataType::Utf8).is_err()
        {
            refuse!("partition column '{name}' holds bytes that are not text, so they cannot name a folder");
        }
        let texts = text::strings(column, zone)?;
        if matches!(column.data_type(), DataType::Timestamp(_, Some(_))) && zone != Tz::UTC {
            let read_back = values(&texts.clone().into(), column.data_type(), zone)?;
            if let Some(row) = arrow::compute::kernels::cmp::distinct(column, &read_back)?.values().set_indices().next()
            {
                let shown = texts[row].as_deref().unwrap_or_default();
                refuse!(
                    "{shown} in partition column '{name}' comes twice in {zone}, so its folder would be read as the other instant. Write with --time-zone UTC."
                );
            }
        }
        for (folder, value) in folders.iter_mut().zip(texts) {
            if push_level(folder, name, value.as_deref()) > MAX_NAME || folder.contains('\0') {
                let shown: String = value.unwrap_or_default().chars().take(40).collect();
                refuse!(
                    "the value {shown:?} of partition column '{name}' cannot name a folder: \
                     it holds a NUL or is longer than {MAX_NAME} bytes. Bucket by this column instead."
                );
            }
        }
    }
    Ok(folders)
}

/// The relative folder of columns whose values are text already.
pub fn folder<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let mut folder = String::new();
    pairs.for_each(|(name, value)| _ = push_level(&mut folder, name, Some(value)));
    folder
}

/// Returns the length of the level.
fn push_level(folder: &mut String, name: &str, value: Option<&str>) -> usize {
    if !folder.is_empty() {
        folder.push('/');
    }
    let start = folder.len();
    escape(name, folder);
    folder.push('=');
    escape(value.filter(|value| !value.is_empty()).unwrap_or(NULL_FOLDER), folder);
    folder.len() - start
}

fn escape(text: &str, into: &mut String) {
    for c in text.chars() {
        if matches!(c, '\x01'..='\x1f' | '\x7f') || "\"#%'*/:=?[\\]^{".contains(c) {
            let _ = write!(into, "%{:02X}", c as u32);
        } else {
            into.push(c);
        }
    }
}

/// Undoes `%XX`. Like Spark, it takes each for one character, not for a byte of UTF-8.
fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let hex = part.get(..2).filter(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match hex.and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(part[2..].chars())),
            None => plain.extend(['%'].into_iter().chain(part.chars())),
        }
    }
    plain
}

/// The columns and values that a relative folder names, outermost first. Levels without `=` name none.
pub fn parse(folder: &str) -> Vec<(String, Option<String>)> {
    let pairs = folder.split('/').filter_map(|level| level.split_once('='));
    pairs
        .map(|(name, value)| (unescape(name), (value != NULL_FOLDER && !value.is_empty()).then(|| unescape(value))))
        .collect()
}

/// The values of one partition column, from their text in folder names.
pub fn values(texts: &StringArray, data_type: &DataType, zone: Tz) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let DataType::Timestamp(_, Some(label)) = data_type else {
        return Ok(cast_with_options(texts, data_type, &strict)?);
    };
    let local = cast_with_options(texts, &types::TIMESTAMP_NTZ, &strict)?;
    let instants: TimestampMicrosecondArray = local
        .as_primitive::<TimestampMicrosecondType>()
        .try_unary(|micros| Ok::<_, Error>(text::instant(text::wall_clock(micros, Tz::UTC)?, zone)))?;
    Ok(Arc::new(instants.with_timezone(label.clone())))
}

/// The type of a partition column that no catalog declares: the first that prints every value back as it stands.
/// So `007` stays a string.
pub fn infer_type(texts: &StringArray, zone: Tz) -> DataType {
    let keeps_values = |data_type: &DataType| {
        let printed = values(texts, data_type, zone).and_then(|values| text::strings(&values, zone));
        printed.is_ok_and(|printed| printed.iter().map(Option::as_deref).eq(texts.iter()))
    };
    let candidates = [DataType::Int32, DataType::Int64, DataType::Float64, DataType::Date32, types::timestamp()];
    let any_value = texts.null_count() < texts.len();
    candidates.into_iter().find(|candidate| any_value && keeps_values(candidate)).unwrap_or(DataType::Utf8)
}
