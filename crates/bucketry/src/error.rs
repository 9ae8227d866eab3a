//! The kinds of failure that a caller may want to tell apart.

use std::sync::LazyLock;

use datafusion::error::DataFusionError;
use regex::Regex;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The request, its SQL or its data is wrong, or asks for something unsupported.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// Another writer changed the table. Nothing was changed, and trying again is safe.
    #[error("{0}")]
    Conflict(String),
    /// A file, a store, a metastore or a cluster cannot be reached, read or written.
    #[error("{0}")]
    Io(String),
    #[error("stopped before the end; nothing was left half done")]
    Cancelled,
}

impl From<bucketry_layout::Error> for Error {
    fn from(error: bucketry_layout::Error) -> Self {
        Self::Invalid(error.0)
    }
}

impl From<bucketry_catalog::Error> for Error {
    fn from(error: bucketry_catalog::Error) -> Self {
        match error {
            bucketry_catalog::Error::Invalid(cause) => cause.into(),
            other => Self::Io(other.to_string()),
        }
    }
}

impl From<bucketry_storage::Error> for Error {
    fn from(error: bucketry_storage::Error) -> Self {
        use bucketry_storage::Error::*;
        match error {
            Upstream(cause) => {
                cause.downcast().map_or_else(|other| Self::Invalid(other.to_string()), |own: Box<Self>| *own)
            }
            Conflict(message) => Self::Conflict(message),
            Cancelled => Self::Cancelled,
            Io { .. } | Damaged { .. } | Unfinished { .. } | Unknown { .. } | Mismatch { .. } => {
                Self::Io(error.to_string())
            }
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// Drops the prefixes that `functions.sql` gives to the names of functions.
fn without_prefixes(message: &str) -> String {
    static PREFIX: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\b(?:own|agg|df)\.").ok());
    PREFIX.as_ref().map_or_else(|| message.to_owned(), |prefix| prefix.replace_all(message, "").into_owned())
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return own.clone();
        }
        let root = error.find_root();
        let message = without_prefixes(&root.message());
        Self::Invalid(match root {
            DataFusionError::ResourcesExhausted(_) => {
                "the query needs more memory than --memory allows. Raise it, or bucket the tables by the key of the \
                 join or aggregation so that one bucket is held at a time."
                    .to_owned()
            }
            DataFusionError::NotImplemented(_) => format!("not supported: {message}"),
            _ => message.split("\nThis issue was likely caused").next().unwrap_or_default().to_owned(),
        })
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for bucketry_storage::Error {
    fn from(error: Error) -> Self {
        Self::Upstream(Box::new(error))
    }
}

/// Carries one of our errors through the query engine.
pub(crate) fn engine(error: impl Into<Error>) -> DataFusionError {
    error.into().into()
}
