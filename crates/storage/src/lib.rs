//! Rows to Parquet files and back: read, scatter, sort, spill, encode, list and commit.
//!
//! Nothing here knows a query engine or a catalog. A write takes a [`Source`] of Arrow batches, stages files in a
//! [`folder::Transaction`], and commits them.

mod column;
pub mod compact;
pub mod dataset;
mod decode;
mod digest;
mod encode;
mod error;
pub mod facts;
pub mod folder;
mod order;
pub mod parquet_file;
pub mod profile;
mod resources;
pub mod shuffle;
pub mod source;
mod spool;
pub mod text;
pub mod verify;
pub mod write;

pub use error::{Doing, Error, Result};
pub use order::sort_by_number;
pub use resources::{Observer, Resources, Unobserved};
pub use source::Source;

/// Reads `length` bytes at `offset`, without clearing the buffer first.
fn read_at(file: &std::fs::File, offset: u64, length: usize) -> std::io::Result<bytes::Bytes> {
    let mut buffer = Vec::with_capacity(length);
    while buffer.len() < length {
        let at = offset + buffer.len() as u64;
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut buffer), at) {
            Ok(0) => return Err(std::io::ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    buffer.truncate(length);
    Ok(buffer.into())
}

/// Runs a loop compiled for the widest vectors that the processor has. `work` must be marked to be inlined.
#[inline(always)]
fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]
        fn widest<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        use std::arch::is_x86_feature_detected as has;
        // SAFETY: each is called only on a processor with all the features that it is compiled for.
        if has!("avx2") && has!("bmi2") && has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw") {
            return unsafe { widest(work) };
        } else if has!("avx2") {
            return unsafe { wide(work) };
        }
    }
    work()
}
