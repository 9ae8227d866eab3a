//! The numbers behind a diagnosis's drawings. Their size does not grow with the table.

use bucketry_layout::size;

use super::bucket_count;
use crate::Inventory;

/// The most partitions that are shown one by one, and the most rows and columns of the heat map.
const PARTITIONS: usize = 400;
const HEAT_ROWS: usize = 40;
const HEAT_COLUMNS: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Part {
    pub label: String,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone)]
pub struct Picture {
    /// By powers of two, and whether files of that size are near the target.
    pub sizes: Vec<(Part, bool)>,
    /// Largest first. The last may stand for all the rest.
    pub partitions: Vec<Part>,
    /// Single buckets, or ranges of them.
    pub buckets: Vec<Part>,
    /// For partitions or ranges of them, the bytes in each of `buckets`.
    pub heat: Vec<(String, Vec<u64>)>,
}

impl Part {
    fn named(label: String) -> Self {
        Self { label, ..Self::default() }
    }

    fn add(&mut self, files: u64, bytes: u64) {
        (self.files, self.bytes) = (self.files + files, self.bytes + bytes);
    }
}

/// Labels for runs of `step` among `count` things.
fn runs(count: usize, step: usize, name: impl Fn(usize) -> String) -> impl Iterator<Item = String> {
    (0..count).step_by(step).map(move |first| match (first + step).min(count) - 1 {
        last if last == first => name(first),
        last => format!("{} to {}", name(first), name(last)),
    })
}

impl Picture {
    pub fn of(table: &Inventory) -> Self {
        let power = |bytes: u64| bytes.max(1).ilog2().min(60);
        let powers = table.files.iter().map(|file| power(file.bytes));
        let (least, most) = (powers.clone().min().unwrap_or(1), powers.max().unwrap_or(0));
        let bin = |power: u32| {
            let short = |bytes| size::format(bytes).replace(".0 ", " ");
            let is_near = 2 << power > table.layout.target() / 4 * 3 && 1 << power <= table.size_limit();
            (Part::named(format!("{} to {}", short(1 << power), short(2 << power))), is_near)
        };
        let mut sizes: Vec<_> = (least..=most).map(bin).collect();
        let mut partitions: Vec<_> = table.partitions.iter().cloned().map(Part::named).collect();

        let count = if table.is_bucketed { bucket_count(table) as usize } else { 0 };
        let (width, height) = (count.div_ceil(HEAT_COLUMNS).max(1), partitions.len().div_ceil(HEAT_ROWS).max(1));
        let mut buckets: Vec<_> = runs(count, width, |bucket| bucket.to_string()).map(Part::named).collect();
        let rows = runs(partitions.len(), height, |at| table.partitions[at].clone());
        let mut heat: Vec<_> = rows.filter(|_| count > 0).map(|label| (label, vec![0; buckets.len()])).collect();
        for file in &table.files {
            sizes[(power(file.bytes) - least) as usize].0.add(1, file.bytes);
            partitions[file.partition].add(1, file.bytes);
            if let Some(column) =
                file.bucket.map(|bucket| bucket as usize / width).filter(|&column| column < buckets.len())
            {
                buckets[column].add(1, file.bytes);
                heat[file.partition / height].1[column] += file.bytes;
            }
        }

        partitions.retain(|_| !table.layout.partition_by.is_empty());
        partitions.sort_by_key(|partition| std::cmp::Reverse(partition.bytes));
        let rest = partitions.split_off(partitions.len().min(PARTITIONS));
        if !rest.is_empty() {
            let mut others = Part::named(size::counted(rest.len() as u64, "smaller partition"));
            rest.iter().for_each(|partition| others.add(partition.files, partition.bytes));
            partitions.push(others);
        }
        Self { sizes, partitions, buckets, heat }
    }
}
