//! JSON Lines, and JSON arrays of objects. Each object is a row, and its keys are columns.

use std::borrow::Cow;
use std::fmt;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields, Schema};
use bucketry_layout::types;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::TextOptions;
use super::blocks::{Block, Blocks};
use super::grid::{Form, GRID_CELLS, GRID_ROWS, Grid};
use super::numbers::Number;
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// One object a line.
    Lines,
    /// Objects that may span lines.
    Objects,
    Array,
}

/// The members of an object, in order and unparsed.
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object for each row")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let members = std::iter::from_fn(|| map.next_entry::<Key, _>().transpose());
                members.map(|member| member.map(|(key, value)| (key.0, value))).collect::<Result<_, _>>().map(Members)
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

impl Style {
    pub fn sniff(blocks: &mut Blocks, options: &TextOptions) -> Result<Self> {
        blocks.skip_lines(options.skip_rows.unwrap_or(0))?;
        let text = blocks.pending.text.trim_ascii_start();
        if text.starts_with(b"[") {
            blocks.skip(blocks.pending.text.len() - text.len() + 1);
            return Ok(Self::Array);
        }
        let mut lines =
            text.split(|&byte| byte == b'\n').take(20).map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        Ok(if lines.all(|line| line.starts_with(b"{") && line.ends_with(b"}")) { Self::Lines } else { Self::Objects })
    }

    /// The end of the last whole record.
    pub fn boundary(self, text: &[u8]) -> Option<usize> {
        if self == Self::Lines {
            return memchr::memrchr(b'\n', text).map(|at| at + 1);
        }
        let (mut depth, mut in_string, mut escaped, mut end) = (0usize, false, false, None);
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = in_string,
                b'"' => in_string = !in_string,
                b'{' if !in_string => depth += 1,
                b'}' if !in_string => {
                    depth = depth.saturating_sub(1);
                    end = if depth == 0 { Some(at + 1) } else { end };
                }
                _ => {}
            }
        }
        end
    }

    pub fn grid(self, block: &mut Block) -> Result<Option<Grid<'_>>> {
        if block.position == 0 {
            block.check_encoding()?;
            if self == Self::Array && block.is_last && !block.text.trim_ascii_end().ends_with(b"]") {
                return Err(block.fault(block.text.len(), "the array is never closed. Is the file cut short?"));
            }
        }
        let (mut columns, mut text, mut starts, mut found) = (Vec::<String>::new(), Vec::new(), Vec::new(), Vec::new());
        let mut positions = hashbrown::HashMap::<String, usize>::new();
        while starts.len() < GRID_ROWS && starts.len() * columns.len() < GRID_CELLS {
            let is_between =
                |byte: &&u8| byte.is_ascii_whitespace() || **byte == b',' || (**byte == b']' && self == Self::Array);
            let start = block.position + block.text[block.position..].iter().take_while(is_between).count();
            let mut records = serde_json::Deserializer::from_slice(&block.text[start..]).into_iter::<Members>();
            let Some(record) = records.next() else { break };
            let record = record.map_err(|cause| {
                let cause = cause.to_string();
                block.fault(
                    start,
                    format_args!("this record is not valid: {}", cause.split(" at line").next().unwrap_or_default()),
                )
            })?;
            for (at, (key, value)) in record.0.into_iter().enumerate() {
                let column = if columns.get(at).is_some_and(|name| *name == key) {
                    at
                } else {
                    *positions.entry(key.trim().to_lowercase()).or_insert_with(|| {
                        columns.push(key.trim().to_owned());
                        columns.len() - 1
                    })
                };
                let (begin, raw) = (text.len() as u32, value.get());
                let (form, cell) = match raw.as_bytes()[0] {
                    b'n' => (Form::Null, Cow::Borrowed("")),
                    b'"' if !raw.contains('\\') => (Form::String, Cow::Borrowed(&raw[1..raw.len() - 1])),
                    b'"' => (
                        Form::String,
                        Cow::Owned(serde_json::from_str(raw).map_err(|cause| block.fault(start, cause))?),
                    ),
                    b'{' | b'[' => (Form::Nested, Cow::Borrowed(raw)),
                    _ => (Form::Bare, Cow::Borrowed(raw)),
                };
                text.extend_from_slice(cell.as_bytes());
                found.push((starts.len(), column, (begin, text.len() as u32), form));
            }
            starts.push(start as u32);
            block.position = start + records.byte_offset();
        }
        let (mut cells, mut forms) =
            (vec![(0, 0); starts.len() * columns.len()], vec![Form::Null; starts.len() * columns.len()]);
        for (row, column, span, form) in found {
            let at = row * columns.len() + column;
            if std::mem::replace(&mut forms[at], form) != Form::Null {
                return Err(block.fault(
                    starts[row] as usize,
                    format_args!("the key '{}' stands twice (Spark ignores case)", columns[column]),
                ));
            }
            cells[at] = span;
        }
        Ok((!starts.is_empty()).then(|| Grid {
            block,
            names: columns.into(),
            text: text.into(),
            cells,
            forms,
            starts,
            delimiter: b',',
            left_out: None,
        }))
    }
}

/// Marks a place in a nested value that no one type fits, which makes the whole column JSON text.
const CLASH: DataType = DataType::Binary;

/// The type of a nested value, with `Null` where it shows none.
pub fn type_of(json: &[u8]) -> DataType {
    fn at_depth(json: &[u8], depth: usize) -> Option<DataType> {
        let inner = |value: &RawValue| at_depth(value.get().as_bytes(), depth + 1).unwrap_or(CLASH);
        Some(match json.first().filter(|_| depth <= types::MAX_NESTING / 2)? {
            b'n' => DataType::Null,
            b't' | b'f' => DataType::Boolean,
            b'"' => DataType::Utf8,
            b'[' => {
                let elements = serde_json::from_slice::<Vec<&RawValue>>(json).ok()?;
                types::array_of(
                    elements.into_iter().fold(DataType::Null, |known, element| unite(&known, &inner(element))),
                )
            }
            b'{' => {
                let members = serde_json::from_slice::<Members>(json).ok()?.0;
                DataType::Struct(members.into_iter().map(|(key, value)| types::field(key, inner(value))).collect())
            }
            _ => match Number::parse(json, b'.')? {
                // A whole number that a double would round is told apart, in case fractions come beside it.
                number
                    if number.is_whole
                        && number.fits_double()
                        && number.scaled(0).is_some_and(|value| i64::try_from(value).is_ok()) =>
                {
                    DataType::Int32
                }
                number if number.is_whole && i64::try_from(number.scaled(0).unwrap_or(i128::MAX)).is_ok() => {
                    DataType::Int64
                }
                number if number.fits_double() => DataType::Float64,
                _ => DataType::Utf8,
            },
        })
    }
    at_depth(json, 0).unwrap_or(CLASH)
}

pub fn unite(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    match (left, right) {
        (Null, other) | (other, Null) => other.clone(),
        (List(left), List(right)) => types::array_of(unite(left.data_type(), right.data_type())),
        (Struct(left), Struct(right)) => {
            let mut members = left.to_vec();
            for member in right {
                match left.iter().position(|known| known.name() == member.name()) {
                    Some(at) => {
                        members[at] = types::field(member.name(), unite(left[at].data_type(), member.data_type()))
                    }
                    None => members.push(member.clone()),
                }
            }
            // So many keys are data, such as ids, rather than columns.
            if members.len() > 1000 { CLASH } else { Struct(members.into()) }
        }
        _ if left.is_nested() || right.is_nested() || [left, right].contains(&&CLASH) => CLASH,
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Int32, Float64) | (Float64, Int32) => Float64,
        _ if left == right => left.clone(),
        _ => Utf8,
    }
}

/// The Spark type of a column whose values had the type `seen`. One that Spark cannot store stays JSON text.
pub fn finish(seen: &DataType) -> DataType {
    let mut clashes = false;
    let known = types::map_leaves(seen, &mut |leaf| {
        clashes |= *leaf == CLASH;
        match leaf {
            DataType::Null => DataType::Utf8,
            DataType::Int32 => DataType::Int64,
            other => other.clone(),
        }
    });
    types::to_spark(&known).ok().filter(|_| !clashes).unwrap_or(DataType::Utf8)
}

/// Whether the type `wanted` keeps a value of the type `seen`.
fn keeps(wanted: &DataType, seen: &DataType, is_declared: bool) -> bool {
    use DataType::*;
    match (wanted, seen) {
        (_, Null) => true,
        (List(wanted), List(seen)) => keeps(wanted.data_type(), seen.data_type(), is_declared),
        (Struct(wanted), Struct(seen)) => seen.iter().all(|member| {
            wanted
                .find(member.name())
                .is_some_and(|(_, wanted)| keeps(wanted.data_type(), member.data_type(), is_declared))
        }),
        (Map(entry, _), Struct(seen)) => {
            seen.iter().all(|member| keeps(types::map_parts(entry).1, member.data_type(), is_declared))
        }
        _ if wanted.is_nested() || seen.is_nested() || *seen == CLASH => false,
        (Utf8, _) | (Int64 | Float64, Int32) => true,
        _ => wanted == seen || (is_declared && !(wanted.is_integer() && *seen == Float64)),
    }
}

/// Builds a nested column. Fails with the row of a value that does not fit.
pub fn nested<'a>(
    cells: impl Iterator<Item = Option<(&'a [u8], Form)>>,
    data_type: &DataType,
    is_declared: bool,
) -> Result<ArrayRef, usize> {
    let schema = Schema::new(Fields::from(vec![types::field("v", data_type.clone())]));
    let builder =
        arrow::json::ReaderBuilder::new(schema.into()).with_coerce_primitive(true).with_batch_size(GRID_ROWS + 1);
    let mut decoder = builder.build_decoder().map_err(|_| 0usize)?;
    for (row, cell) in cells.enumerate() {
        let json = cell.map_or(&b"null"[..], |(cell, _)| cell);
        if !keeps(data_type, &type_of(json), is_declared) {
            return Err(row);
        }
        [&b"{\"v\":"[..], json, b"}"]
            .into_iter()
            .try_for_each(|part| decoder.decode(part).map(drop))
            .map_err(|_| row)?;
    }
    Ok(decoder.flush().ok().flatten().ok_or(0usize)?.column(0).clone())
}
