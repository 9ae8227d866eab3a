//! Diagnoses a layout, plans its compaction and advises a better one.
//!
//! Each is a pure function from facts to findings or plans. The doctor and the compaction share their definitions of
//! what is wrong with a file, so the command that a finding names removes that finding.

pub mod advise;
pub mod compaction;
pub mod doctor;
mod inventory;

pub use inventory::{File, Inventory};

/// A command line for a POSIX shell.
fn command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = words.into_iter().map(|word| bucketry_layout::names::shell_word(word.as_ref()));
    ["bucketry".to_owned()].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

/// A path that no parser takes for a flag.
fn operand(name: &str) -> String {
    if name.starts_with('-') { format!("./{name}") } else { name.to_owned() }
}

/// The upper of the two middle values, or zero if there is none.
fn median(values: impl IntoIterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
