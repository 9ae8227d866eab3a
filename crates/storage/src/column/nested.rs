//! Structs, lists and maps as one form: each row holds some rows of the child columns.
//!
//! A list has one child and a map two. A struct holds one row of its members, and any null holds none.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Fields};

use super::{Codec, Column, Spans, Values, spanned};
use crate::Result;

#[derive(Clone)]
pub struct Nested {
    /// For each row, (start, count) in the children, so that reordering rows moves no elements.
    pub spans: Vec<(u32, u32)>,
    pub children: Arc<Vec<Column>>,
}

/// The fields of a type's child columns. A flat type has none.
pub fn child_fields(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(members) => members.clone(),
        DataType::List(element) => [element.clone()].into(),
        DataType::Map(entry, _) => child_fields(entry.data_type()),
        _ => Fields::empty(),
    }
}

impl Nested {
    /// Rows that hold so many of the children's rows, one after another.
    pub fn of_counts(counts: impl Iterator<Item = u32>, children: Vec<Column>) -> Self {
        let mut end = 0;
        let span = |count: u32| {
            end += count;
            (end - count, count)
        };
        Self { spans: counts.map(span).collect(), children: children.into() }
    }

    /// The children's rows that `spans` hold, in that order.
    pub fn elements(spans: &[(u32, u32)]) -> Vec<u32> {
        const SHORT: usize = 8;
        let total = spanned(spans);
        let (mut rows, mut done) = (vec![0; total + SHORT], 0);
        for &(start, count) in spans {
            // A fixed number is quicker to write than a few, and the next span writes over the excess.
            rows[done..][..SHORT].copy_from_slice(&std::array::from_fn::<_, SHORT, _>(|at| start + at as u32));
            if count as usize > SHORT {
                rows[done..].iter_mut().zip(start..start + count).for_each(|(slot, row)| *slot = row);
            }
            done += count as usize;
        }
        rows.truncate(total);
        rows
    }

    /// The children with just the rows that are held, in order.
    pub fn into_children(self) -> Vec<Column> {
        let end = self.spans.iter().try_fold(0, |end, &(start, count)| (start == end).then_some(end + count));
        if end == Some(self.children[0].len() as u32) {
            return Arc::unwrap_or_clone(self.children);
        }
        let rows = Self::elements(&self.spans);
        self.children.iter().map(|child| child.take(&rows)).collect()
    }

    pub(super) fn import(codec: &Codec, array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<Self> {
        let listed = |offsets: &[i32], children: &[ArrayRef]| -> (Vec<_>, Vec<_>) {
            let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
            (
                offsets.windows(2).map(|ends| ((ends[0] - first) as u32, (ends[1] - ends[0]) as u32)).collect(),
                children.iter().map(|child| child.slice(first as usize, (last - first) as usize)).collect(),
            )
        };
        let (mut spans, children) = if let Some(members) = array.as_struct_opt() {
            ((0..array.len() as u32).map(|row| (row, 1)).collect(), members.columns().to_vec())
        } else if let Some(list) = array.as_list_opt::<i32>() {
            listed(list.offsets(), std::slice::from_ref(list.values()))
        } else if let Some(map) = array.as_map_opt() {
            listed(map.offsets(), map.entries().columns())
        } else {
            return Self::import(codec, &cast(array, &codec.data_type)?, nulls);
        };
        nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| spans[row].1 = 0));
        let children = codec.children.iter().zip(&children).map(|(codec, child)| codec.import(child));
        Ok(Self { spans, children: children.collect::<Result<Vec<_>>>()?.into() })
    }

    pub(super) fn export(&self, codec: &Codec, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let children = codec.children.iter().zip(self.clone().into_children());
        let mut children = children.map(|(codec, child)| codec.export(&child)).collect::<Result<Vec<_>>>()?;
        let offsets = OffsetBuffer::<i32>::from_lengths(self.spans.iter().map(|span| span.1 as usize));
        let fields = child_fields(&codec.data_type);
        Ok(match &codec.data_type {
            DataType::List(element) => {
                Arc::new(ListArray::try_new(element.clone(), offsets, children.remove(0), nulls)?)
            }
            DataType::Map(entry, sorted) => {
                let entries = StructArray::try_new(fields, children, None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
            }
            _ => {
                if nulls.is_some() {
                    let starts = offsets[..self.spans.len()].iter().map(|&start| start as u32).collect();
                    children = take_arrays(&children, &UInt32Array::new(starts, nulls.clone()), None)?;
                }
                Arc::new(StructArray::try_new(fields, children, nulls)?)
            }
        })
    }

    pub(super) fn concat(codec: &Codec, parts: Vec<Self>) -> Self {
        let counts: Vec<_> = parts.iter().flat_map(|part| &part.spans).map(|span| span.1).collect();
        let mut parts: Vec<_> = parts.into_iter().map(|part| part.into_children().into_iter()).collect();
        let joined = |codec: &Codec| codec.concat(parts.iter_mut().filter_map(Iterator::next).collect());
        Self::of_counts(counts.into_iter(), codec.children.iter().map(joined).collect())
    }

    /// For each row, bytes that order as Spark orders the values: part by part, nulls and the shorter first.
    pub(super) fn ordered_bytes(&self, codec: &Codec) -> Spans {
        const END: u8 = 0;
        const NULL: u8 = 1;
        const VALUE: u8 = 2;
        let children: Vec<_> = codec.children.iter().zip(self.clone().into_children()).collect();
        let has_bytes = |(codec, child): &(&Codec, Column)| {
            (!matches!(child.values, Values::Ints(_))).then(|| codec.bytes(&child.values).into_owned())
        };
        let bytes: Vec<_> = children.iter().map(has_bytes).collect();
        let (mut data, mut spans, mut elements) = (Vec::new(), Vec::with_capacity(self.spans.len()), 0..);
        for &(_, count) in &self.spans {
            let start = data.len();
            for row in elements.by_ref().take(count as usize) {
                for ((codec, child), bytes) in children.iter().zip(&bytes) {
                    data.push(if child.is_valid(row) { VALUE } else { NULL });
                    match (&child.values, bytes) {
                        _ if !child.is_valid(row) => {}
                        (Values::Ints(ints), _) => data.extend((codec.kind.rank(ints[row]) ^ i64::MIN).to_be_bytes()),
                        (Values::Nested(_), Some(bytes)) => bytes.append(row, &mut data),
                        (_, bytes) => {
                            // Two zeros end a string, so a zero within it is followed by a one.
                            for &byte in bytes.iter().flat_map(|bytes| bytes.get(row)) {
                                data.push(byte);
                                data.extend((byte == 0).then_some(1));
                            }
                            data.extend([0, 0]);
                        }
                    }
                }
            }
            data.push(END);
            spans.push((start as u32, (data.len() - start) as u32));
        }
        Spans { data: data.into(), spans }
    }
}
