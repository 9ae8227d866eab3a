//! Merges the files of a bucket that ascend in one key, a batch of each at a time.
//!
//! Every row up to the least of the batches' last keys can be put out. Those rows are ordered together, which for
//! numbers is a radix pass over a narrow range, rather than a comparison for each row and file.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use datafusion::common::Result;
use futures::{Stream, TryStreamExt, stream};

use super::Batches;
use super::keys::Keys;

struct Input {
    batches: Batches,
    /// The current batch, and its first row that is not yet put out.
    current: Option<(RecordBatch, Keys, usize)>,
}

pub fn merge(files: Vec<Batches>, key: usize) -> impl Stream<Item = Result<RecordBatch>> {
    let inputs: Vec<_> = files.into_iter().map(|batches| Input { batches, current: None }).collect();
    stream::try_unfold(inputs, move |mut inputs| async move {
        for input in &mut inputs {
            while input.current.is_none()
                && let Some(rows) = input.batches.try_next().await?
            {
                input.current = Some((Keys::new(rows.column(key))?, rows))
                    .filter(|(keys, _)| keys.len > 0)
                    .map(|(keys, rows)| (rows, keys, 0));
            }
        }
        inputs.retain(|input| input.current.is_some());
        Ok(next(&mut inputs, key)?.map(|rows| (rows, inputs)))
    })
}

fn next(inputs: &mut [Input], key: usize) -> Result<Option<RecordBatch>> {
    let current: Vec<_> = inputs.iter().filter_map(|input| input.current.as_ref()).collect();
    let has_nulls = current.iter().any(|(_, keys, start)| *start < keys.first);
    let Some(bound) = current.iter().map(|(_, keys, _)| keys).min_by(|a, b| a.compare_last(b)) else { return Ok(None) };
    let ends: Vec<_> = current
        .iter()
        .map(|(_, keys, start)| if has_nulls { keys.first } else { keys.end_of_last(bound) }.max(*start))
        .collect();
    let parts: Vec<_> = current
        .iter()
        .zip(&ends)
        .filter(|((.., start), end)| start < end)
        .map(|((rows, _, start), end)| rows.slice(*start, end - start))
        .collect();
    for (input, end) in inputs.iter_mut().zip(ends) {
        input.current =
            input.current.take().filter(|(_, keys, _)| end < keys.len).map(|(rows, keys, _)| (rows, keys, end));
    }
    let rows = concat_batches(&parts[0].schema(), &parts)?;
    if has_nulls || parts.len() == 1 {
        return Ok(Some(rows));
    }
    Ok(Some(take_record_batch(&rows, &UInt32Array::from(Keys::new(rows.column(key))?.order()))?))
}
