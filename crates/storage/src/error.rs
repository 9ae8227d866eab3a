//! What can go wrong between rows and files.

use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request or its input is wrong. The message names the cause and the way out.
    #[error(transparent)]
    Invalid(#[from] bucketry_layout::Error),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("{} is damaged or is not a Parquet file: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    /// Another writer changed the table. Running the command again is safe.
    #[error("{0}")]
    Conflict(String),
    #[error(
        "the change to {} is committed, so do not repeat it, but it is not finished: {cause}. \
         Mend that, then run bucketry vacuum on the table.",
        root.display()
    )]
    Unfinished { root: PathBuf, cause: Box<Error> },
    #[error(
        "the change to {} may or may not be committed: {cause}. Look at the table before you repeat it.",
        root.display()
    )]
    Unknown { root: PathBuf, cause: Box<Error> },
    #[error(
        "the new files ({written} rows) do not hold the rows that were read ({read}). Their old files were kept. \
         Check the machine's disk and memory, and report this if it happens again."
    )]
    Mismatch { read: u64, written: u64 },
    /// A value of a text file does not fit the type that the file's first rows suggested.
    #[error("{0}")]
    Misfit(String),
    #[error("stopped before the end; nothing was left half done")]
    Cancelled,
    /// An error of the stream that a write was reading.
    #[error(transparent)]
    Upstream(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
}

impl Error {
    /// Puts `context` before the message of a user's mistake, and leaves other errors alone.
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => bucketry_layout::Error(format!("{context}: {cause}")).into(),
            other => other,
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound)
    }
}

/// Names the action and the path of a failed system call.
pub trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
