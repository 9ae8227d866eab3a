//! What a layout is: its specification, Spark's hash, file and folder names, Spark's types and sizes.
//!
//! Nothing here does I/O.

pub mod hash;
pub mod names;
pub mod partition;
mod request;
pub mod size;
mod spec;
pub mod text;
pub mod types;

pub use request::{BucketCount, LayoutRequest, SaveMode};
pub use spec::{BucketSpec, Compression, Layout, MAX_BUCKETS};

/// A layout, type or value that Spark would not accept. The message names the cause and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self(error.to_string())
    }
}

/// Returns early with an [`Error`], converted to the caller's error type.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*)).into()) };
}
