//! The names of data files and columns, and which names in a folder Spark reads.

mod quoting;

pub use quoting::{comma_list, literal, quoted, shell_word, split_comma_list};

use crate::Compression;

/// The name that Spark would give to file number `counter` of a task.
pub fn data_file(task: u32, job: &str, bucket: Option<u32>, counter: usize, compression: Compression) -> String {
    let codec = match compression {
        Compression::Snappy => ".snappy",
        Compression::Zstd => ".zstd",
        Compression::Gzip => ".gz",
        Compression::None => "",
    };
    match bucket {
        Some(bucket) => format!("part-{task:05}-{job}_{bucket:05}.c{counter:03}{codec}.parquet"),
        None => format!("part-{task:05}-{job}-c{counter:03}{codec}.parquet"),
    }
}

/// The bucket that Spark takes a file for: the last `_<digits>` before a dot or the end of the name.
pub fn bucket_id(name: &str) -> Option<u32> {
    name.rmatch_indices('_').find_map(|(at, _)| {
        let digits = name[at + 1..].split('.').next()?;
        digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
    })
}

/// The bucket id of a name in the very shape that Spark's bucketed writer gives. `data_3.parquet` has none.
pub fn spark_bucket_id(name: &str) -> Option<u32> {
    let id = bucket_id(name)?;
    name.contains(&format!("_{id:05}.c")).then_some(id)
}

/// Whether Spark passes over a file or folder of this name.
pub fn is_skipped(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("._COPYING_")
}

/// The task and the job in a name that Spark's writer gave.
pub fn task_and_job(name: &str) -> Option<(&str, &str)> {
    let (task, rest) = name.strip_prefix("part-")?.split_once('-')?;
    let job = rest.get(..36).filter(|job| job.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))?;
    Some((task, job))
}

/// The folder of a relative path, which is empty for a bare name, and its name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// A hash that never changes, for names that are stored (FNV-1a).
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Whether two column names are the same to Spark.
pub fn same(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right) || (!left.is_ascii() && left.to_lowercase() == right.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bucket_ids_are_read_as_spark_reads_them() {
        for name in ["x_2", "x_9_2.c000.parquet", "x_3.y_2.parquet", "x_2.y_z.parquet"] {
            assert_eq!(bucket_id(name), Some(2), "{name}");
        }
        assert_eq!(bucket_id("x_2-c000.parquet"), None);
        assert_eq!(bucket_id("000003_0"), Some(0));
        assert_eq!(spark_bucket_id("data_3.parquet"), None);
        assert_eq!(spark_bucket_id(&data_file(7, "job", Some(7), 0, Compression::Snappy)), Some(7));
    }
}
