//! Decoded rows of one column, which still refer to their dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, DictionaryArray, Int32Array, NullBufferBuilder, UInt32Array};
use arrow::compute::{concat, take};
use parquet::errors::Result;

/// Some rows of a column, with their values as they are stored.
#[derive(Clone)]
pub struct Part {
    pub values: ArrayRef,
    /// For each row, a position in `values`, which a null has too. `None` if `values` has one for each row.
    pub ids: Option<UInt32Array>,
    /// Whether `values` are the entries of dictionaries, which later parts may share.
    pub is_coded: bool,
}

impl Part {
    pub(super) fn len(&self) -> usize {
        self.ids.as_ref().map_or(self.values.len(), Array::len)
    }

    pub(super) fn slice(&self, start: usize, rows: usize) -> Self {
        match &self.ids {
            Some(ids) => Self { ids: Some(ids.slice(start, rows)), ..self.clone() },
            None => Self { values: self.values.slice(start, rows), ..self.clone() },
        }
    }

    /// Joins parts end to end, and their values too, so that ids stay ids.
    pub(super) fn joined(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.swap_remove(0));
        }
        let (mut arrays, mut base) = (Vec::<&ArrayRef>::new(), 0);
        let rows = if parts.iter().any(|part| part.ids.is_some()) { parts.iter().map(Self::len).sum() } else { 0 };
        let (mut ids, mut nulls) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
        for part in &parts {
            if !arrays.last().is_some_and(|last| part.ids.is_some() && Arc::ptr_eq(last, &part.values)) {
                base += arrays.last().map_or(0, |last| last.len() as u32);
                arrays.push(&part.values);
            }
            match &part.ids {
                _ if rows == 0 => {}
                Some(_) if part.values.is_empty() => ids.resize(ids.len() + part.len(), 0),
                Some(own) => ids.extend(own.values().iter().map(|id| base + id)),
                None => ids.extend(base..base + part.len() as u32),
            }
            match part.ids.as_ref().and_then(Array::nulls) {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(part.len()),
            }
        }
        let values = match arrays[..] {
            [only] => only.clone(),
            _ => concat(&arrays.into_iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        let ids = (rows > 0).then(|| UInt32Array::new(ids.into(), nulls.finish()));
        Ok(Self { values, ids, is_coded: parts.iter().all(|part| part.is_coded) })
    }

    /// The value of each row, or of just `rows`. `values` are the part's own, in any type.
    pub fn pick(&self, values: &ArrayRef, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
        Ok(match (&self.ids, rows) {
            (None, None) => values.clone(),
            (Some(ids), None) | (None, Some(ids)) => take(values, ids, None)?,
            (Some(ids), Some(rows)) => take(values, &take(ids, rows, None)?, None)?,
        })
    }

    /// A coded part as a dictionary array over `values`.
    pub fn as_dictionary(&self, values: &ArrayRef) -> Option<ArrayRef> {
        let ids = self
            .ids
            .clone()
            .filter(|_| self.is_coded && values.len() == self.values.len() && values.len() >> 31 == 0)?;
        let (_, ids, nulls) = ids.into_parts();
        let ids = Int32Array::new(ids.into_inner().into(), nulls);
        // SAFETY: a page's ids are checked against the length of its dictionary, and they all fit 31 bits.
        Some(Arc::new(unsafe { DictionaryArray::new_unchecked(ids, values.clone()) }))
    }

    /// Clears `kept` for each row whose entry in the dictionary does not pass. Nulls stay.
    pub fn sift(&self, passes: &[bool], kept: &mut [bool]) {
        let Some(ids) = self.ids.as_ref().filter(|_| !passes.is_empty()) else { return };
        let rows = kept.iter_mut().zip(ids.values());
        match ids.nulls() {
            None => rows.for_each(|(kept, &id)| *kept &= passes[id as usize]),
            Some(nulls) => rows.zip(nulls).for_each(|((kept, &id), is_valid)| *kept &= passes[id as usize] | !is_valid),
        }
    }
}

/// The positions of the rows that are kept. `None` if so few would go that picking costs more than it saves.
pub fn survivors(kept: &[bool]) -> Option<UInt32Array> {
    if 3 * kept.iter().map(|&kept| usize::from(kept)).sum::<usize>() > 2 * kept.len() {
        return None;
    }
    let (mut rows, mut count) = (vec![0; kept.len()], 0);
    for (row, &kept) in kept.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(kept);
    }
    rows.truncate(count);
    Some(rows.into())
}

/// For each value, whether a condition is true.
pub fn passes(outcome: &BooleanArray) -> Vec<bool> {
    outcome.iter().map(|passes| passes == Some(true)).collect()
}
