//! A table's files as listings and footers show them, and what can be wrong with one.

use std::collections::BTreeMap;

use bucketry_layout::{Layout, size};

/// Row groups are tiny in a file that has this many, if on average they are under both of these.
const MANY_ROW_GROUPS: u32 = 4;
const TINY_ROW_GROUP_BYTES: u64 = size::MB;
const TINY_ROW_GROUP_ROWS: u64 = 50_000;

#[derive(Debug, Clone, Default)]
pub struct File {
    /// Relative to the table.
    pub path: String,
    /// Its position in [`Inventory::partitions`].
    pub partition: usize,
    /// From its name, in a table whose files are named as buckets.
    pub bucket: Option<u32>,
    pub bytes: u64,
    pub rows: u64,
    pub row_groups: u32,
    /// The layout that Bucketry wrote it for, if it did.
    pub written_for: Option<std::sync::Arc<Layout>>,
    /// How its columns differ from the table's.
    pub drift: Option<std::sync::Arc<str>>,
    /// Its rows that belong in another bucket, as far as that is known.
    pub misplaced: u64,
    pub is_unsorted: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub layout: Layout,
    /// Whether the files are named as buckets, even if their key is unknown.
    pub is_bucketed: bool,
    /// The folder of each partition. A table without partitions has one, which is empty.
    pub partitions: Vec<String>,
    pub files: Vec<File>,
}

impl Inventory {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    /// The positions of the files of each partition and bucket.
    pub(crate) fn cells(&self) -> BTreeMap<(usize, Option<u32>), Vec<usize>> {
        let mut cells = BTreeMap::<_, Vec<_>>::new();
        self.files
            .iter()
            .enumerate()
            .for_each(|(at, file)| cells.entry((file.partition, file.bucket)).or_default().push(at));
        cells
    }

    /// Whether it should be merged, if there is another to merge it with.
    pub(crate) fn is_undersized(&self, file: &File) -> bool {
        let is_under = |amount: u64, limit: u64| u128::from(amount) * 4 < u128::from(limit) * 3;
        is_under(file.bytes, self.layout.target())
            && self.layout.max_records_per_file.is_none_or(|limit| is_under(file.rows, limit))
    }

    /// The files among those of one cell that are small: undersized, and not alone in that.
    pub(crate) fn small(&self, cell: &[usize]) -> Vec<usize> {
        let small: Vec<_> = cell.iter().copied().filter(|&at| self.is_undersized(&self.files[at])).collect();
        if small.len() > 1 { small } else { Vec::new() }
    }

    pub(crate) fn size_limit(&self) -> u64 {
        (self.layout.target().saturating_mul(3) / 2).max(if self.is_bucketed { size::MAX_BUCKET_FILE } else { 0 })
    }

    pub(crate) fn is_oversized(&self, file: &File) -> bool {
        // Under a tiny target, a footer alone can be too large. Writing such a file again would change nothing.
        let is_at_its_least = file.row_groups == 1
            && file
                .written_for
                .as_ref()
                .is_some_and(|own| own.target_size.is_some() && own.target_size == self.layout.target_size);
        file.bytes > self.size_limit() && file.rows > 1 && !is_at_its_least
    }

    pub(crate) fn has_tiny_row_groups(&self, file: &File) -> bool {
        let groups = u64::from(file.row_groups);
        file.written_for.is_none()
            && file.row_groups >= MANY_ROW_GROUPS
            && file.bytes / groups < TINY_ROW_GROUP_BYTES.min(self.layout.target() / 64)
            && file.rows / groups < TINY_ROW_GROUP_ROWS
    }
}
