//! JSON Lines, and JSON arrays of objects. Each object is a row, and its keys are columns.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::TextOptions;
use super::blocks::{Block, Blocks};
use super::grid::{Form, GRID_CELLS, GRID_ROWS, Grid};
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
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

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
