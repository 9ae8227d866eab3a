//! `min` and `max` of strings, by group.
//!
//! A string's view holds its first four bytes, and those rule out nearly every row without a look at its text.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

pub struct Extremes {
    /// How a better value compares to a worse one.
    better: Ordering,
    best: Vec<Option<String>>,
    /// The first bytes of each best value, as a number that is greater for a better one.
    ranks: Vec<u32>,
}

impl Extremes {
    /// `None` for any other aggregate.
    pub fn of(call: &AggregateFunctionExpr) -> Option<Self> {
        let better = match (call.fun().name(), call.field().data_type()) {
            ("min", DataType::Utf8View) => Ordering::Less,
            ("max", DataType::Utf8View) => Ordering::Greater,
            _ => return None,
        };
        Some(Self { better, best: Vec::new(), ranks: Vec::new() })
    }
}

/// Marks as null the rows that are null or do not pass.
fn counted(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    NullBuffer::union(NullBuffer::union(passing.as_ref(), filter.and_then(Array::nulls)).as_ref(), values.nulls())
}

impl GroupsAccumulator for Extremes {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.best.resize(total, None);
        self.ranks.resize(total, 0);
        let (strings, counted) = (values[0].as_string_view(), counted(&values[0], filter));
        let flip = if self.better.is_lt() { u32::MAX } else { 0 };
        for (row, (&view, &group)) in strings.views().iter().zip(groups).enumerate() {
            let rank = ((view >> 32) as u32).swap_bytes() ^ flip;
            if rank < self.ranks[group] || counted.as_ref().is_some_and(|counted| counted.is_null(row)) {
                continue;
            }
            let (value, best) = (strings.value(row), &mut self.best[group]);
            if best.as_deref().is_none_or(|best| value.cmp(best) == self.better) {
                value.clone_into(best.get_or_insert_default());
                self.ranks[group] = rank;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.update_batch(states, groups, None, total)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        emit.take_needed(&mut self.ranks);
        Ok(Arc::new(StringViewArray::from_iter(emit.take_needed(&mut self.best))))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (views, buffers, _) = values[0].as_string_view().clone().into_parts();
        Ok(vec![Arc::new(StringViewArray::try_new(views, buffers, counted(&values[0], filter))?)])
    }

    fn size(&self) -> usize {
        let text: usize = self.best.iter().flatten().map(String::capacity).sum();
        text + self.best.capacity() * size_of::<String>() + self.ranks.capacity() * 4
    }
}
