//! Puts a struct, list or map together from the levels and values of its leaves.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef};
use bytes::BytesMut;
use parquet::errors::Result;

use super::{Reader, RowGroup, bits, chunks, damaged, form};
use crate::column::count;
use crate::parquet_file::retyped;

/// Where a field lies, in Parquet's levels.
#[derive(Clone, Copy, Default)]
struct Depth {
    /// A slot with this definition or more is not null here.
    defined: u8,
    /// The definition and repetition of the elements of the nearest list. Each is a row of the field's array.
    element: (u8, u8),
}

impl Depth {
    fn within(self, field: &Field) -> Self {
        Self { defined: self.defined.saturating_add(field.is_nullable().into()), ..self }
    }

    fn of_elements(self) -> Self {
        let defined = self.defined.saturating_add(1);
        Self { defined, element: (defined, self.element.1.saturating_add(1)) }
    }

    fn starts_row(self, definition: u8, repetition: u8) -> bool {
        (definition >= self.element.0) & (repetition <= self.element.1)
    }
}

#[derive(Default)]
struct Levels {
    definitions: BytesMut,
    repetitions: BytesMut,
}

/// The rows that some slots give the array of a field, and which of them are null.
fn rows_of(depth: Depth, definitions: &[u8], repetitions: &[u8]) -> (usize, Option<NullBuffer>) {
    let slots = || definitions.iter().zip(repetitions).map(|(&own, &again)| (own, depth.starts_row(own, again)));
    let (rows, has_nulls) = crate::vectorised(
        #[inline(always)]
        || {
            let has_nulls = slots().fold(false, |found, (own, starts)| found | (starts & (own < depth.defined)));
            (slots().map(|(_, starts)| u32::from(starts)).sum::<u32>() as usize, has_nulls)
        },
    );
    if !has_nulls {
        return (rows, None);
    }
    let (mut kept, mut row) = (vec![0; rows + 1], 0);
    for (definition, starts) in slots() {
        kept[row] = definition;
        row += usize::from(starts);
    }
    (rows, Some(BooleanBuffer::collect_bool(rows, |row| kept[row] >= depth.defined).into()))
}

struct Leaf {
    reader: Reader,
    depth: Depth,
    keeps_dictionary: bool,
    /// Of the slots that are decoded and not yet given out, and how many of the file's rows start in them.
    levels: Levels,
    starts: usize,
}

impl Leaf {
    /// The levels and values of the file's next rows.
    fn next(&mut self, rows: usize) -> Result<(Levels, ArrayRef)> {
        let Self { reader, depth, levels, starts, .. } = self;
        // A list may go on in the next page.
        while *starts < rows || (*starts == rows && depth.element.1 > 0 && reader.is_within_chunk()) {
            let page = reader.next_page()?;
            let definitions = bits::levels(&page.definitions, depth.defined, page.count)?;
            let repetitions = bits::levels(&page.repetitions, depth.element.1, page.count)?;
            let (values, nulls) = rows_of(*depth, &definitions, &repetitions);
            reader.decode(page, values, nulls)?;
            *starts += count(&repetitions, 0);
            levels.definitions.extend_from_slice(&definitions);
            levels.repetitions.extend_from_slice(&repetitions);
        }
        *starts -= rows;
        let slots = start_of_row(&levels.repetitions, rows);
        let definitions = levels.definitions.split_to(slots);
        let values = definitions.iter().map(|&own| u32::from(own >= depth.element.0)).sum::<u32>();
        let own = Levels { definitions, repetitions: levels.repetitions.split_to(slots) };
        let part = reader.take(values as usize)?;
        let coded = self.keeps_dictionary.then(|| part.as_dictionary(&part.values)).flatten();
        Ok((own, coded.map_or_else(|| reader.typed(&part.pick(&part.values, None)?), Ok)?))
    }
}

/// The slot at which a row starts, or else the number of slots.
fn start_of_row(repetitions: &[u8], mut row: usize) -> usize {
    const STEP: usize = 1024;
    for (at, stretch) in repetitions.chunks(STEP).enumerate() {
        match row.checked_sub(count(stretch, 0)) {
            Some(later) => row = later,
            None => return at * STEP + memchr::memchr_iter(0, stretch).nth(row).unwrap_or(0),
        }
    }
    repetitions.len()
}

/// One nested column through some row groups.
pub struct Tree {
    field: FieldRef,
    leaves: Vec<Leaf>,
}

impl Tree {
    /// `field` has the file's structure, with the type that each leaf is to get. `None` if some leaf cannot be
    /// decoded here.
    pub fn new(groups: &Arc<[RowGroup]>, first_leaf: usize, field: FieldRef) -> Option<Self> {
        let (mut leaves, mut ahead) = (Vec::new(), vec![(&field, Depth::default())]);
        while let Some((field, outer)) = ahead.pop() {
            let depth = outer.within(field);
            match field.data_type() {
                DataType::Struct(members) => ahead.extend(members.iter().rev().map(|member| (member, depth))),
                DataType::List(element) | DataType::Map(element, _) => ahead.push((element, depth.of_elements())),
                data_type => {
                    let (leaf, keeps_dictionary) =
                        (first_leaf + leaves.len(), matches!(data_type, DataType::Dictionary(..)));
                    let chunks = chunks(groups, leaf);
                    let column = chunks.first()?.column_descr();
                    // They differ where Arrow's form of an odd schema has other nulls than the file.
                    if (column.max_def_level(), column.max_rep_level())
                        != (depth.defined.into(), depth.element.1.into())
                    {
                        return None;
                    }
                    let reader = Reader::new(groups.clone(), leaf, form(&chunks, data_type)?);
                    leaves.push(Leaf { reader, depth, keeps_dictionary, levels: Levels::default(), starts: 0 });
                }
            }
        }
        Some(Self { field, leaves })
    }

    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        let leaves = self.leaves.iter_mut().map(|leaf| leaf.next(rows)).collect::<Result<Vec<_>>>()?;
        let array = assemble(&self.field, Depth::default(), &mut leaves.as_slice())?;
        if array.len() == rows { Ok(array) } else { Err(damaged("a nested column has another number of rows")) }
    }
}

/// Takes the leaves of `field` off the front.
fn assemble(field: &Field, outer: Depth, leaves: &mut &[(Levels, ArrayRef)]) -> Result<ArrayRef> {
    let (depth, all) = (outer.within(field), *leaves);
    let (Levels { definitions, repetitions }, values) = all.first().ok_or_else(|| damaged("a struct is empty"))?;
    let typed = |field: &Field, array: &ArrayRef| retyped(field, array.data_type().clone());
    let element = match field.data_type() {
        DataType::List(element) | DataType::Map(element, _) => element,
        DataType::Struct(members) => {
            let arrays = members.iter().map(|member| assemble(member, depth, leaves)).collect::<Result<Vec<_>>>()?;
            let members = members.iter().zip(&arrays).map(|(member, array)| typed(member, array)).collect();
            return Ok(Arc::new(StructArray::try_new(members, arrays, rows_of(depth, definitions, repetitions).1)?));
        }
        _ => {
            *leaves = &all[1..];
            return Ok(values.clone());
        }
    };
    let (inner, (rows, nulls)) = (depth.of_elements(), rows_of(depth, definitions, repetitions));
    let (mut offsets, mut row, mut elements) = (vec![0; rows + 1], 0, 0usize);
    for (&definition, &repetition) in definitions.iter().zip(repetitions.iter()) {
        offsets[row] = elements as i32;
        row += usize::from(depth.starts_row(definition, repetition));
        elements += usize::from(inner.starts_row(definition, repetition));
    }
    offsets[rows] = elements.try_into()?;
    let (offsets, values) = (OffsetBuffer::new(offsets.into()), assemble(element, inner, leaves)?);
    Ok(match (field.data_type(), values.as_struct_opt()) {
        (&DataType::Map(_, sorted), Some(entries)) => {
            Arc::new(MapArray::try_new(typed(element, &values), offsets, entries.clone(), nulls, sorted)?)
        }
        _ => Arc::new(ListArray::try_new(typed(element, &values), offsets, values, nulls)?),
    })
}
