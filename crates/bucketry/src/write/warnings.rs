//! Layouts that work but will cost their user, with what to do instead.

use bucketry_catalog::Entry;
use bucketry_layout::{names, size};

use super::Written;
use crate::Lake;
use crate::target::Target;

/// So many files, that small on average, are worth a warning.
const MANY_FILES: u64 = 1000;
const TINY_FILE: u64 = 4 * size::MB;

pub fn after_write(lake: &Lake, target: &Target, written: &Written) {
    tiny_files(written).into_iter().chain(huge_file(written)).for_each(|warning| lake.warn(warning));
    let (Target::Table(name), Some(own)) = (target, &written.layout.buckets) else { return };
    // Elsewhere each table costs a request.
    let limit = if lake.catalog().metastore().is_some() || bucketry_store::location::is_url(lake.warehouse()) {
        8
    } else {
        usize::MAX
    };
    for other in
        lake.catalog().tables(&name.database).unwrap_or_default().iter().filter(|other| *other != name).take(limit)
    {
        if let Ok(Some(Entry::Table(table))) = lake.catalog().get(other)
            && let Some(theirs) = table.layout.buckets.filter(|theirs| theirs.count() != own.count())
            && theirs.columns().len() == own.columns().len()
            && theirs.columns().iter().zip(own.columns()).all(|(a, b)| names::same(a, b))
        {
            lake.warn(format!(
                "{name} has {own}, but {other} has {}. Spark shuffles a join of the two; --like {other} matches them.",
                theirs.count()
            ));
            break;
        }
    }
}

fn tiny_files(written: &Written) -> Option<String> {
    let (sizes, layout) = (written.sizes(), &written.layout);
    let (files, bytes) = (sizes.len() as u64, sizes.iter().sum::<u64>());
    if files < MANY_FILES || bytes / files >= TINY_FILE {
        return None;
    }
    let partitions = written.partitions().max(1) as u64;
    // Footers are most of a tiny file, so the rows are smaller than this suggests, and the count is an upper bound.
    let better = size::auto_buckets(bytes / partitions, size::DEFAULT_TARGET);
    let advice = if better < layout.bucket_count() {
        format!("--buckets {better} would give {}", size::counted(partitions * u64::from(better), "file"))
    } else if partitions >= MANY_FILES / 2 {
        format!(
            "Partition by a coarser column, or use --sort-by {} instead, which lets filters skip as much",
            layout.partition_by.join(",")
        )
    } else {
        "Raise --target-size or --max-records-per-file, or use fewer in-memory partitions".to_owned()
    };
    Some(format!(
        "this layout makes {} tiny files of {} on average, which are slow to list and read. {advice}.",
        size::count(files),
        size::format(bytes / files)
    ))
}

/// Only `coalesce` or `repartition` can make an unbucketed file larger than its target.
fn huge_file(written: &Written) -> Option<String> {
    let (sizes, target) = (written.sizes(), written.layout.file_size());
    let largest = sizes
        .iter()
        .copied()
        .max()
        .filter(|&largest| written.layout.buckets.is_none() && largest > target / 2 * 3 && target >= size::MB)?;
    Some(format!(
        "coalesce or repartition made a file of {}, which few readers can share. {} partitions would give files of about {}.",
        size::format(largest),
        sizes.iter().sum::<u64>().div_ceil(target),
        size::format(target)
    ))
}
