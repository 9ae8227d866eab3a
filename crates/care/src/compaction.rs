//! Chooses the files that a compaction rewrites.
//!
//! Rewriting a group leaves at most one undersized file in each of its cells, and no other fault. So planning again
//! after a compaction gives nothing to do, but to merge rows that were put right with the buckets that they joined.

use std::collections::{BTreeMap, BTreeSet};

use crate::{File, Inventory};

/// Files of one partition whose rows are written anew together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub partition: usize,
    /// The bucket of all the rows. `None` in a bucketed table means that they must be hashed again.
    pub bucket: Option<u32>,
    /// Positions among the inventory's files.
    pub files: Vec<usize>,
}

/// In the order of the partitions.
pub type CompactionPlan = Vec<Group>;

/// With `reclusters`, a cell is also rewritten whole unless one write has clustered it as the layout says.
pub fn plan_compaction(table: &Inventory, reclusters: bool) -> CompactionPlan {
    let rehashed: BTreeSet<_> =
        table.files.iter().filter(|file| file.misplaced > 0).map(|file| file.partition).collect();
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for ((partition, bucket), cell) in table.cells() {
        let is_whole = reclusters && !is_clustered(table, &cell);
        let is_faulty = |file: &File| {
            is_whole
                || file.misplaced > 0
                || file.is_unsorted
                || file.drift.is_some()
                || table.is_oversized(file)
                || table.has_tiny_row_groups(file)
        };
        // Misplaced rows may land in any bucket, so all that is rewritten in their partition is written together.
        let is_rehashed = rehashed.contains(&partition);
        if cell.iter().any(|&at| is_faulty(&table.files[at])) || !table.small(&cell).is_empty() {
            let chosen =
                cell.into_iter().filter(|&at| is_faulty(&table.files[at]) || table.is_undersized(&table.files[at]));
            groups.entry((partition, bucket.filter(|_| !is_rehashed))).or_default().extend(chosen);
        }
    }
    // A table with no rows keeps one file, which shows its columns.
    if table.rows() == 0 {
        groups.values_mut().next().into_iter().for_each(|files| _ = files.pop());
    }
    let group = |((partition, bucket), files)| Group { partition, bucket, files };
    groups.into_iter().map(group).filter(|group| !group.files.is_empty()).collect()
}

fn is_clustered(table: &Inventory, cell: &[usize]) -> bool {
    let job = |&at: &usize| {
        let file = &table.files[at];
        let name = bucketry_layout::names::split(&file.path).1;
        file.written_for.as_ref().filter(|own| own.cluster_by == table.layout.cluster_by)?;
        Some(bucketry_layout::names::task_and_job(name)?.1)
    };
    cell.iter().map(job).collect::<Option<BTreeSet<_>>>().is_some_and(|jobs| jobs.len() == 1)
}

#[cfg(test)]
mod tests {
    use bucketry_layout::size::MB;

    use super::*;

    /// Files as (bucket, megabytes, misplaced rows), with the default target of 256 MB.
    fn planned(files: &[(Option<u32>, u64, u64)]) -> Vec<(Option<u32>, Vec<usize>)> {
        let file = |&(bucket, megabytes, misplaced): &(_, u64, _)| File {
            bucket,
            bytes: megabytes * MB,
            rows: 1000,
            row_groups: 1,
            misplaced,
            ..File::default()
        };
        let table = Inventory {
            is_bucketed: files[0].0.is_some(),
            files: files.iter().map(file).collect(),
            ..Inventory::default()
        };
        plan_compaction(&table, false).into_iter().map(|group| (group.bucket, group.files)).collect()
    }

    #[test]
    fn a_file_is_small_under_three_quarters_of_the_target_and_only_beside_another() {
        assert_eq!(planned(&[(None, 191, 0), (None, 192, 0), (None, 384, 0)]), []);
        assert_eq!(planned(&[(None, 191, 0), (None, 192, 0), (None, 1, 0)]), [(None, vec![0, 2])]);
        assert_eq!(planned(&[(Some(0), 1, 0), (Some(1), 1, 0)]), []);
    }

    #[test]
    fn an_oversized_file_takes_the_lone_small_one_with_it() {
        assert_eq!(planned(&[(None, 385, 0), (None, 200, 0), (None, 1, 0)]), [(None, vec![0, 2])]);
        assert_eq!(planned(&[(Some(0), 1024, 0), (Some(1), 1025, 0)]), [(Some(1), vec![1])]);
    }

    #[test]
    fn misplaced_rows_are_hashed_again_and_sound_buckets_are_left_alone() {
        assert_eq!(planned(&[(Some(0), 300, 5), (Some(1), 300, 0), (Some(2), 1, 0)]), [(None, vec![0])]);
    }
}
