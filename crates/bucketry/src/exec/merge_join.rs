//! Joins two inputs that ascend in one key, a batch at a time.
//!
//! The left input is cut into blocks that hold every row of each of their keys, and the right input streams past
//! them. So memory holds one batch of each side, or one key's left rows if those are more.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, filter, take};
use arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use futures::{TryStreamExt, stream};

use super::keys::{Cursor, Keys, Pairs};
use super::{Batches, Expression, Node, Operator, batch, evaluate};

#[derive(Clone)]
pub struct MergeJoin {
    pub on: (Expression, Expression),
    pub join_type: JoinType,
    pub filter: Option<JoinFilter>,
    /// Where each output column comes from.
    pub columns: Vec<ColumnIndex>,
}

/// A batch of one side.
struct Block {
    rows: RecordBatch,
    keys: Keys,
    /// Which rows have found a match. Empty where the join does not ask.
    matched: Vec<bool>,
}

struct Merge {
    join: MergeJoin,
    schema: SchemaRef,
    batch_rows: usize,
    left_input: Option<Batches>,
    right_input: Batches,
    /// The left rows of a key that may go on in the next batch.
    open_run: Vec<RecordBatch>,
    complete: VecDeque<RecordBatch>,
    left: Option<(Block, bool)>,
    right: Option<Block>,
    cursor: Cursor,
    ready: VecDeque<RecordBatch>,
    is_done: bool,
}

impl Operator for MergeJoin {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        let filter = self.filter.as_ref().map(|filter| format!(", filter={}", filter.expression()));
        vec![format!(
            "MergeJoin: join_type={}, on=[({}, {})]{}",
            self.join_type,
            self.on.0,
            self.on.1,
            filter.unwrap_or_default()
        )]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let merge = Merge {
            join: self.clone(),
            schema: node.schema(),
            batch_rows: context.session_config().batch_size(),
            left_input: Some(node.inputs[0].execute(partition, context.clone())?),
            right_input: node.inputs[1].execute(partition, context)?,
            open_run: Vec::new(),
            complete: VecDeque::new(),
            left: None,
            right: None,
            cursor: Cursor { left: 0, right: 0 },
            ready: VecDeque::new(),
            is_done: false,
        };
        Ok(node.stream(stream::try_unfold(merge, |mut merge| async move {
            while merge.ready.is_empty() && !merge.is_done {
                merge.step().await?;
            }
            Ok(merge.ready.pop_front().map(|next| (next, merge)))
        })))
    }
}

impl MergeJoin {
    /// Whether a side's rows are put out alone: those with a match, those without, or none.
    fn alone(&self, side: JoinSide) -> Option<bool> {
        use JoinType::*;
        match (side, self.join_type) {
            (JoinSide::Left, LeftSemi) | (JoinSide::Right, RightSemi) => Some(true),
            (_, Full) | (JoinSide::Left, Left | LeftAnti) | (JoinSide::Right, Right | RightAnti) => Some(false),
            _ => None,
        }
    }

    fn block(&self, side: JoinSide, rows: RecordBatch) -> Result<Block> {
        let keys = Keys::new(&evaluate(if side == JoinSide::Left { &self.on.0 } else { &self.on.1 }, &rows)?)?;
        Ok(Block { matched: vec![false; if self.alone(side).is_some() { keys.len } else { 0 }], keys, rows })
    }
}

/// Takes rows of a column. A run of consecutive rows needs no copy.
fn rows_of(column: &ArrayRef, rows: &UInt32Array, is_distinct: bool) -> Result<ArrayRef> {
    Ok(match rows.values()[..] {
        [first, .., last] if is_distinct && (last - first) as usize == rows.len() - 1 => {
            column.slice(first as usize, rows.len())
        }
        _ => take(column, rows, None)?,
    })
}

impl Merge {
    async fn step(&mut self) -> Result<()> {
        if self.left.is_none()
            && let Some(rows) = self.next_left().await?
        {
            let block = self.join.block(JoinSide::Left, rows)?;
            let is_unique = block.keys.is_unique();
            (self.cursor.left, self.left) = (block.keys.first, Some((block, is_unique)));
        }
        let wants_right = self.left.is_some() || self.join.alone(JoinSide::Right) == Some(false);
        if self.right.is_none()
            && wants_right
            && let Some(rows) = self.right_input.try_next().await?
        {
            let block = self.join.block(JoinSide::Right, rows)?;
            (self.cursor.right, self.right) = (block.keys.first, Some(block));
        }
        let (left_is_over, right_is_over) = match (&self.left, &self.right) {
            (Some((left, is_unique)), Some(right)) => {
                let pairs = left.keys.merge(*is_unique, &right.keys, &mut self.cursor, self.batch_rows);
                let ended = (self.cursor.left >= left.keys.len, self.cursor.right >= right.keys.len);
                self.emit_pairs(pairs)?;
                ended
            }
            (left, right) => {
                self.is_done = right.is_none() && (left.is_none() || self.join.alone(JoinSide::Left) != Some(false));
                // An input that has ended is not polled again.
                if right.is_none() {
                    self.right_input =
                        Box::pin(datafusion::physical_plan::EmptyRecordBatchStream::new(self.right_input.schema()));
                }
                (true, true)
            }
        };
        if let Some((block, _)) = self.left.take_if(|_| left_is_over) {
            self.emit_alone(JoinSide::Left, &block)?;
        }
        if let Some(block) = self.right.take_if(|_| right_is_over) {
            self.emit_alone(JoinSide::Right, &block)?;
        }
        Ok(())
    }

    /// The next left rows, ending where a key ends. Only a key that spans batches is copied.
    async fn next_left(&mut self) -> Result<Option<RecordBatch>> {
        while self.complete.is_empty()
            && let Some(input) = &mut self.left_input
        {
            let Some(rows) = input.try_next().await? else {
                self.left_input = None;
                self.close_run()?;
                break;
            };
            let keys = |rows: &RecordBatch| Keys::new(&evaluate(&self.join.on.0, rows)?);
            let (own, open) = (keys(&rows)?, self.open_run.last().map(keys).transpose()?);
            let start = open.map_or(0, |open| own.end_of_last(&open));
            self.open_run.extend((start > 0).then(|| rows.slice(0, start)));
            if start < own.len {
                self.close_run()?;
                let cut = own.last_run().max(start);
                self.complete.extend((start < cut).then(|| rows.slice(start, cut - start)));
                self.open_run.extend((cut < own.len).then(|| rows.slice(cut, own.len - cut)));
            }
        }
        Ok(self.complete.pop_front())
    }

    fn close_run(&mut self) -> Result<()> {
        let run = std::mem::take(&mut self.open_run);
        self.complete.extend(run.first().map(|first| concat_batches(&first.schema(), &run)).transpose()?);
        Ok(())
    }

    fn emit_pairs(&mut self, pairs: Pairs) -> Result<()> {
        let (Some((left, is_unique)), Some(right)) = (&mut self.left, &mut self.right) else { return Ok(()) };
        let (mut left_rows, mut right_rows) = (UInt32Array::from(pairs.left), UInt32Array::from(pairs.right));
        let gather = |columns: &[ColumnIndex], left_rows: &UInt32Array, right_rows: &UInt32Array| {
            let column = |column: &ColumnIndex| match column.side {
                JoinSide::Left => rows_of(left.rows.column(column.index), left_rows, false),
                _ => rows_of(right.rows.column(column.index), right_rows, *is_unique),
            };
            columns.iter().map(column).collect::<Result<Vec<_>>>()
        };
        if let Some(condition) = self.join.filter.as_ref().filter(|_| !left_rows.is_empty()) {
            let candidates = batch(
                condition.schema(),
                gather(condition.column_indices(), &left_rows, &right_rows)?,
                left_rows.len(),
            )?;
            let passes = evaluate(condition.expression(), &candidates)?;
            for rows in [&mut left_rows, &mut right_rows] {
                *rows = filter(rows, passes.as_boolean())?.as_primitive::<UInt32Type>().clone();
            }
        }
        if !left_rows.is_empty()
            && matches!(self.join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
        {
            self.ready.push_back(batch(
                &self.schema,
                gather(&self.join.columns, &left_rows, &right_rows)?,
                left_rows.len(),
            )?);
        }
        for (matched, rows) in [(&mut left.matched, left_rows), (&mut right.matched, right_rows)] {
            if !matched.is_empty() {
                rows.values().iter().for_each(|&row| matched[row as usize] = true);
            }
        }
        Ok(())
    }

    fn emit_alone(&mut self, side: JoinSide, block: &Block) -> Result<()> {
        let Some(wanted) = self.join.alone(side) else { return Ok(()) };
        let rows = UInt32Array::from_iter_values(
            (0..block.matched.len() as u32).filter(|&row| block.matched[row as usize] == wanted),
        );
        let column = |(column, field): (&ColumnIndex, &arrow::datatypes::FieldRef)| match column.side == side {
            true => rows_of(block.rows.column(column.index), &rows, true),
            false => Ok(new_null_array(field.data_type(), rows.len())),
        };
        if !rows.is_empty() {
            let columns = self.join.columns.iter().zip(self.schema.fields()).map(column).collect::<Result<_>>()?;
            self.ready.push_back(batch(&self.schema, columns, rows.len())?);
        }
        Ok(())
    }
}
