//! Writes, queries and keeps Parquet tables that are partitioned, bucketed and sorted as Spark's are.
//!
//! Start from a [`Lake`]. Its calls block, and use all the threads that its [`Config`] allows.
//!
//! ```
//! use bucketry::{BucketCount, Config, Lake, LayoutRequest, WriteOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! let lake = Lake::open(Config { warehouse: folder.path().into(), ..Config::default() })?;
//! let accounts = lake.query("SELECT id, id % 10 AS branch FROM range(1000)")?;
//! let layout = LayoutRequest {
//!     bucket_by: Some(vec!["id".into()]),
//!     buckets: Some(BucketCount::Exactly(4)),
//!     ..LayoutRequest::default()
//! };
//! let written = lake.write(accounts, "bank.accounts", &WriteOptions { layout, ..WriteOptions::default() })?;
//! assert_eq!(written.files.len(), 4);
//!
//! let plan = lake.query("SELECT * FROM bank.accounts WHERE id = 7")?.explain()?;
//! assert!(plan.contains("SelectedBucketsCount: 1 out of 4"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod adopt;
mod care;
#[doc(hidden)]
pub mod cluster;
mod config;
mod describe;
mod dialect;
mod error;
mod exec;
mod frame;
mod lake;
mod note;
mod plan;
mod rows;
mod statements;
mod table;
mod target;
mod write;

pub use arrow;
pub use bucketry_care::advise::Advice;
pub use bucketry_care::doctor::{Cause, Diagnosis, Finding, Kind};
pub use bucketry_layout::{
    BucketCount, BucketSpec, Compression, Layout, LayoutRequest, SaveMode, names, size, text, types,
};
pub use bucketry_sql::{Query, Statement, is_complete, parse};
pub use bucketry_storage::Observer;
pub use bucketry_storage::folder::Cleanup;
pub use bucketry_storage::parquet_file::is_decoding;
pub use bucketry_storage::text::{DateOrder, TextOptions};
pub use bucketry_storage::write::{Forecast, WrittenFile};
pub use care::{AdviseOptions, Checkup, CompactOptions, Compacted, DoctorOptions, Quarantined, RewriteOptions};
pub use config::Config;
pub use describe::Description;
pub use error::{Error, Result};
pub use frame::Frame;
pub use lake::Lake;
pub use rows::Rows;
pub use write::{Input, WriteOptions, Written};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The stack that a thread needs to plan a statement at the limits of nesting.
pub const STACK_SIZE: usize = 256 << 20;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
