//! Finds the bucket columns, count and sort order of another tool's files, from their names and first rows.

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use bucketry_layout::{BucketSpec, Layout, MAX_BUCKETS, hash, names};

use num_integer::gcd;

use super::OrderCheck;
use crate::dataset::Dataset;
use crate::parquet_file::{ParquetFile, Request};
use crate::source::Batch;
use crate::{Resources, Result};

const SAMPLED_FILES: usize = 32;
const SAMPLED_ROWS: usize = 2048;
const MAX_KEY_COLUMNS: usize = 4;
/// The most combinations of columns that are tried for a key.
const MAX_TRIES: usize = 300_000;
/// The first rows of each file, which rule out nearly every wrong key.
const SCREENED_ROWS: usize = 6;

/// The layout that a sample of the files fits. A check of all rows must follow.
pub fn infer_layout(dataset: &Dataset, resources: &Resources) -> Result<Layout> {
    let mut layout = dataset.stamped_layout();
    let members: Vec<_> = dataset.members.iter().filter(|member| member.facts.rows > 0).collect();
    if members.iter().all(|member| member.facts.shape.stamp.is_some()) || layout.buckets.is_some() {
        return Ok(layout);
    }
    let stored = dataset.partitions.stored(&dataset.fields);
    let fields: Fields = stored.iter().filter(|field| hash::is_hashable(field.data_type())).cloned().collect();
    let sampled = members.iter().step_by(members.len().div_ceil(SAMPLED_FILES) | 1);
    let samples = resources.map(sampled, |member| {
        let mut batches = ParquetFile::open(&member.file)?.read(Request::new(fields.clone(), SAMPLED_ROWS))?;
        Ok(batches.next().transpose()?.map(|batch| (names::bucket_id(member.file.name()), batch)))
    })?;
    let samples: Vec<_> = samples.into_iter().flatten().collect();
    let name = |&at: &usize| fields[at].name().clone();

    let mut key = Vec::new();
    let numbered: Vec<_> = samples.iter().filter_map(|(id, batch)| Some(((*id)?, batch))).collect();
    let highest = members.iter().filter_map(|member| names::bucket_id(member.file.name())).max();
    if let Some(highest) = highest.filter(|&highest| highest < MAX_BUCKETS && 2 * numbered.len() > samples.len())
        && let Some((columns, count)) = find_key(&numbered, fields.len(), highest)?
    {
        layout.buckets = Some(BucketSpec::new(columns.iter().map(name).collect(), count)?);
        key = columns;
    }
    layout.sort_by = find_order(&samples, &fields, &key)?.iter().map(name).collect();
    Ok(layout)
}

fn pick(batch: &Batch, columns: &[usize], rows: usize) -> Vec<ArrayRef> {
    columns.iter().map(|&at| batch.columns[at].slice(0, rows)).collect()
}

/// Tries single columns, then ordered pairs, and so on.
fn find_key(samples: &[(u32, &Batch)], columns: usize, highest: u32) -> Result<Option<(Vec<usize>, u32)>> {
    let mut keys: Vec<Vec<usize>> = vec![Vec::new()];
    for _ in 0..MAX_KEY_COLUMNS {
        let longer = |key: &Vec<usize>| {
            let unused = (0..columns).filter(|at| !key.contains(at));
            unused.map(|at| [key.as_slice(), &[at]].concat()).collect::<Vec<_>>()
        };
        keys = keys.iter().flat_map(longer).take(MAX_TRIES).collect();
        for key in &keys {
            if common_count(samples, key, SCREENED_ROWS, highest)?.is_some()
                && let Some(count) = common_count(samples, key, SAMPLED_ROWS, highest)?
            {
                return Ok(Some((key.clone(), count)));
            }
        }
    }
    Ok(None)
}

/// The bucket count divides every difference between a row's hash and its file's id, so it is their greatest
/// common divisor. Files whose own rows disagree are outvoted, so that a few misnamed ones do not hide the key.
fn common_count(samples: &[(u32, &Batch)], key: &[usize], rows: usize, highest: u32) -> Result<Option<u32>> {
    let (mut divisor, mut hashes_seen, mut outvoted) = (0, std::collections::HashSet::new(), 0);
    for (id, batch) in samples {
        let rows = rows.min(batch.rows);
        let hashes = hash::hash(&pick(batch, key, rows), rows)?;
        let with_file =
            hashes.iter().fold(divisor, |divisor, &hash| gcd(divisor, i64::from(hash).abs_diff((*id).into())));
        if with_file > highest.max(1).into() {
            divisor = with_file;
            hashes_seen.extend(hashes);
        } else {
            outvoted += 1;
            if 4 * outvoted > samples.len() {
                return Ok(None);
            }
        }
    }
    if rows == SCREENED_ROWS {
        return Ok(Some(0));
    }
    // With few distinct keys the divisor may be a multiple of the count, and a small count may fit by chance.
    let mut counts = (highest + 1..=MAX_BUCKETS).filter(|&count| divisor.is_multiple_of(count.into()));
    let count = if hashes_seen.len() >= 24 { counts.next_back() } else { counts.next() };
    Ok(count.filter(|&count| hashes_seen.len() > 1 && f64::from(count).log2() * hashes_seen.len() as f64 >= 10.0))
}

/// Adds columns for as long as one puts the ties of the earlier ones in order. Key columns are tried first.
fn find_order(samples: &[(Option<u32>, Batch)], fields: &Fields, key: &[usize]) -> Result<Vec<usize>> {
    let ascends = |columns: &[usize], reversed: bool| -> Result<bool> {
        for (_, batch) in samples {
            let mut arrays = pick(batch, columns, batch.rows);
            if reversed {
                let backwards = arrow::array::UInt32Array::from_iter_values((0..batch.rows as u32).rev());
                let last = arrays.len() - 1;
                arrays[last] = arrow::compute::take(&arrays[last], &backwards, None)?;
            }
            let mut check = OrderCheck::new(&columns.iter().map(|&at| fields[at].clone()).collect())?;
            check.push(&arrays, batch.rows)?;
            if !check.sorted {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let mut order: Vec<usize> = Vec::new();
    'longer: while order.len() < MAX_KEY_COLUMNS {
        for at in key.iter().copied().chain(0..fields.len()).filter(|at| !order.contains(at)).collect::<Vec<_>>() {
            let longer = [order.as_slice(), &[at]].concat();
            // A column that would pass backwards too has no ties to order, or only one value. Beyond the first,
            // only key columns count: ties keep their input order, which makes any row id look like a sort column.
            if (order.is_empty() || key.contains(&at)) && ascends(&longer, false)? && !ascends(&longer, true)? {
                order = longer;
                continue 'longer;
            }
        }
        break;
    }
    Ok(order)
}
