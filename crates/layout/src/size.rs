//! Sizes as Spark spells them, and the arithmetic that turns a size into a bucket count.

use crate::{Error, MAX_BUCKETS, Result};

pub const MB: u64 = 1 << 20;
pub const GB: u64 = 1 << 30;

/// The size of a file where the user names none.
pub const DEFAULT_TARGET: u64 = 256 * MB;
/// A bucket stays in one file up to this size.
pub const MAX_BUCKET_FILE: u64 = GB;

const UNITS: [&str; 6] = ["B", "KB", "MB", "GB", "TB", "PB"];

/// Reads `256MB`, `1g` or `512MiB`, in any case, as powers of 1024.
pub fn parse(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let (number, unit) = upper.split_at(upper.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(upper.len()));
    let power = UNITS.iter().position(|known| {
        let prefix = known.trim_end_matches('B');
        unit == *known || unit == prefix || (!prefix.is_empty() && unit.strip_suffix("IB") == Some(prefix))
    });
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number * 1024f64.powi(power as i32) >= 1.0 => {
            Ok((number * 1024f64.powi(power as i32)) as u64)
        }
        _ => Err(Error(format!("'{text}' is not a size. Give one above zero, such as 256MB, 1g or 512MiB."))),
    }
}

/// Prints a size with three digits or fewer, such as `11.4 MB`.
pub fn format(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let value = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = usize::from(power > 0 && value < 99.95);
    format!("{value:.decimals$} {}", UNITS[power])
}

/// Prints a size so that [`parse`] reads it back exactly.
pub fn exact(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
    format!("{}{}", bytes >> (10 * power), UNITS[power])
}

/// Prints a count with thousands separators.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Prints `1 file` or `1,200 files`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The size of the part that the median row or byte lies in.
pub fn typical(mut parts: Vec<u64>) -> u64 {
    parts.sort_unstable();
    let mut left = parts.iter().sum::<u64>() / 2;
    parts.into_iter().find(|&part| left.checked_sub(part).map(|rest| left = rest).is_none()).unwrap_or(0)
}

/// The power of two that brings a partition's buckets nearest to `target`: within a factor of √2 of it.
pub fn auto_buckets(partition_bytes: u64, target: u64) -> u32 {
    let exponent = (partition_bytes as f64 / target as f64).log2().round();
    1 << (exponent.max(0.0) as u32).min(MAX_BUCKETS.ilog2())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_any_spelling() {
        for text in ["256MB", "256m", "256 MiB", "0.25g", "268435456", "262144kb"] {
            assert_eq!(parse(text), Ok(256 * MB), "{text}");
        }
        for text in ["", "MB", "0", "-1g", "12 parsecs", "1ib"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn automatic_buckets_hold_100_to_500_mb() {
        for megabytes in (100..2_000_000).step_by(997) {
            let buckets = auto_buckets(megabytes * MB, DEFAULT_TARGET);
            assert!(buckets.is_power_of_two() && (100..=500).contains(&(megabytes / u64::from(buckets))));
        }
        assert_eq!(auto_buckets(0, DEFAULT_TARGET), 1);
    }
}
