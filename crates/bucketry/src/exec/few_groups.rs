//! The first half of a GROUP BY whose keys have few values, such as a status or a year.
//!
//! A batch's rows are told apart by the raw bits of their keys, which for strings from one dictionary page are equal
//! views. Only one row of each kind is then looked up by value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;

use super::grouping::{Aggregator, Grouping};
use super::{Batches, Node, Operator, batch, evaluate_all};

/// The most kinds of row in a batch, and the slots of the table that finds them.
const MAX_KINDS: usize = 256;
const SLOTS: usize = 2048;
/// With more groups than this, the partial results so far are passed on.
const MAX_GROUPS: usize = 1 << 16;

pub struct FewGroups(pub Grouping);

struct Partial {
    grouping: Grouping,
    schema: SchemaRef,
    groups: Option<Box<dyn GroupValues>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    ids: Vec<usize>,
}

impl Operator for FewGroups {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        self.0.describe("PartialAggregate")
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let partial = Partial {
            grouping: self.0.clone(),
            schema: node.schema(),
            groups: None,
            accumulators: self.0.accumulators()?,
            ids: Vec::new(),
        };
        Ok(partial.over(node, node.inputs[0].execute(partition, context)?))
    }
}

/// Splits the kinds of row in `ids` further by one key. Returns a row of each kind, or `None` if there are too many.
fn refine(key: &ArrayRef, ids: &mut [usize]) -> Option<Vec<u32>> {
    fn by<T: ArrowNativeType>(key: &ArrayRef, ids: &mut [usize], fold: impl Fn(T) -> u64) -> Option<Vec<u32>> {
        let data = key.to_data();
        let (values, mut slots, mut rows) = (data.buffer::<T>(0), [u16::MAX; SLOTS], Vec::new());
        let mut known = [(T::default(), 0); MAX_KINDS];
        if let Some(nulls) = key.nulls() {
            ids.iter_mut().zip(nulls).for_each(|(id, valid)| *id = 2 * *id + usize::from(valid));
        }
        for (row, (id, &value)) in ids.iter_mut().zip(values).enumerate() {
            let mut slot = (fold(value).wrapping_add(*id as u64 * 0x1_0001).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                >> (64 - SLOTS.ilog2())) as usize;
            *id = loop {
                match usize::from(slots[slot]) {
                    kind if kind < MAX_KINDS && known[kind] == (value, *id) => break kind,
                    kind if kind < MAX_KINDS => slot = (slot + 1) % SLOTS,
                    _ => {
                        (*known.get_mut(rows.len())?, slots[slot]) = ((value, *id), rows.len() as u16);
                        rows.push(row as u32);
                    }
                }
            };
        }
        Some(rows)
    }
    match (key.data_type(), key.data_type().primitive_width()) {
        (DataType::Utf8View, _) | (_, Some(16)) => {
            by::<u128>(key, ids, |bits| bits as u64 ^ ((bits >> 64) as u64).rotate_left(13))
        }
        (_, Some(8)) => by::<u64>(key, ids, |bits| bits),
        (_, Some(4)) => by::<u32>(key, ids, u64::from),
        _ => None,
    }
}

impl Aggregator for Partial {
    fn push(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let keys = evaluate_all(&self.grouping.keys, rows)?;
        let groups = match &mut self.groups {
            Some(groups) => groups,
            none => none.insert(new_group_values(
                Arc::new(Schema::new(self.schema.fields()[..keys.len()].to_vec())),
                &GroupClustering::None,
            )?),
        };
        self.ids.clear();
        self.ids.resize(rows.num_rows(), 0);
        match keys.iter().try_fold(Vec::new(), |_, key| refine(key, &mut self.ids)).map(UInt32Array::from) {
            Some(kinds) => {
                let mut of_kinds = Vec::new();
                groups.intern(
                    &keys.iter().map(|key| take(key, &kinds, None)).collect::<Result<Vec<_>, _>>()?,
                    &mut of_kinds,
                )?;
                self.ids.iter_mut().for_each(|id| *id = of_kinds[*id]);
            }
            None => groups.intern(&keys, &mut self.ids)?,
        }
        self.grouping.update(&mut self.accumulators, rows, &self.ids, groups.len())?;
        if groups.len() > MAX_GROUPS { self.finish() } else { Ok(None) }
    }

    fn finish(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut groups) = self.groups.take() else { return Ok(None) };
        let (count, mut columns) = (groups.len(), groups.emit(EmitTo::All)?);
        for mut accumulator in std::mem::replace(&mut self.accumulators, self.grouping.accumulators()?) {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        batch(&self.schema, columns, count).map(Some)
    }
}
