//! Parquet's definition and repetition levels, made on the way from a column down to one of its leaves.

use std::ops::Range;

use super::bits;

/// A slot is a value, a null or an empty list. The slots that reach the current field have its greatest definition.
#[derive(Clone)]
pub struct Levels {
    slots: usize,
    /// `None` if all are the greatest.
    definitions: Option<Vec<u8>>,
    /// `None` outside of lists.
    repetitions: Option<Vec<u8>>,
    greatest_definition: u8,
    greatest_repetition: u8,
}

/// What the slots of one page hold.
pub struct Counts {
    pub slots: usize,
    pub rows: usize,
    pub values: usize,
}

impl Levels {
    pub fn of_rows(rows: usize) -> Self {
        Self { slots: rows, definitions: None, repetitions: None, greatest_definition: 0, greatest_repetition: 0 }
    }

    /// Enters a field that may be null. `valid` has an entry for each slot that reaches it.
    pub fn enter_optional(&mut self, valid: Option<Vec<bool>>) {
        let reach = self.greatest_definition;
        match (&mut self.definitions, valid) {
            (None, valid) => {
                self.definitions = valid.map(|all| all.into_iter().map(|is| reach + u8::from(is)).collect())
            }
            (Some(levels), None) => levels.iter_mut().for_each(|level| *level += u8::from(*level == reach)),
            (Some(levels), Some(valid)) => {
                let mut next = 0;
                for level in levels {
                    let reaches = *level == reach;
                    *level += u8::from(reaches & (valid.get(next) == Some(&true)));
                    next += usize::from(reaches);
                }
            }
        }
        self.greatest_definition += 1;
    }

    /// Enters the elements of lists. `spans` has an entry for each slot that reaches them.
    pub fn enter_lists(&mut self, spans: &[(u32, u32)]) {
        let (reach, again) = (self.greatest_definition, self.greatest_repetition + 1);
        let slots = self.slots + spans.iter().map(|span| span.1.saturating_sub(1) as usize).sum::<usize>();
        // Only the first slot of a list differs from those of later elements.
        let (mut definitions, mut repetitions) = (vec![reach + 1; slots], vec![again; slots]);
        let (mut next, mut slot) = (0, 0);
        for old in 0..self.slots {
            let level = self.definitions.as_ref().map_or(reach, |levels| levels[old]);
            let count = if level == reach { spans[next].1 as usize } else { 0 };
            definitions[slot] = level + u8::from(count > 0);
            repetitions[slot] = self.repetitions.as_ref().map_or(0, |levels| levels[old]);
            (next, slot) = (next + usize::from(level == reach), slot + count.max(1));
        }
        *self = Self {
            slots,
            definitions: Some(definitions).filter(|levels| crate::column::bounds(levels).0 <= reach),
            repetitions: Some(repetitions),
            greatest_definition: reach + 1,
            greatest_repetition: again,
        };
    }

    /// Ranges of whole rows, each of about so many slots.
    pub fn pages(&self, slots: usize) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end;
            end = self.slots.min(start + slots);
            end += self.repetitions.iter().flat_map(|levels| &levels[end..]).take_while(|&&level| level > 0).count();
            (start < end).then_some(start..end)
        })
    }

    /// Appends the levels of some slots, with which a data page begins.
    pub fn write(&self, range: Range<usize>, page: &mut Vec<u8>) -> Counts {
        // Gives how many of the levels are `wanted`.
        let mut section = |levels: &Option<Vec<u8>>, greatest: u8, wanted: u8| {
            let (start, width) = (page.len(), bits::width(greatest.into()));
            let levels = levels.as_ref().map(|levels| &levels[range.clone()]);
            if greatest > 0 {
                page.extend([0; 4]);
                match levels {
                    Some(levels) => bits::hybrid(levels, width, page),
                    None => bits::run(greatest.into(), range.len(), width, page),
                }
                let length = (page.len() - start - 4) as u32;
                page[start..][..4].copy_from_slice(&length.to_le_bytes());
            }
            levels.map_or(range.len(), |levels| crate::column::count(levels, wanted))
        };
        let rows = section(&self.repetitions, self.greatest_repetition, 0);
        let values = section(&self.definitions, self.greatest_definition, self.greatest_definition);
        Counts { slots: range.len(), rows, values }
    }
}
