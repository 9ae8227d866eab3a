//! A failed request, told without anything that the request or its reply held.

use std::io::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn other(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Other, message: message.to_string() }
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()
}

impl From<object_store::Error> for Error {
    /// The library's own text has the URL and the whole reply, and either can hold a key or a token.
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::*;
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let (whole, root) = (error.to_string(), causes.last().map(ToString::to_string).unwrap_or_default());
        let code = element(&whole, "Code");
        let told = match code {
            Some(code) => format!("{code}: {}", element(&whole, "Message").unwrap_or_default()),
            None => {
                let words = root.split('<').next().unwrap_or_default().split_whitespace();
                words.filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
            }
        };
        let (kind, hint) = match error {
            _ if code == Some("NoSuchBucket") => (ErrorKind::Other, "Check the name of the bucket."),
            NotFound { .. } => (ErrorKind::NotFound, ""),
            AlreadyExists { .. } => (ErrorKind::AlreadyExists, ""),
            PermissionDenied { .. } | Unauthenticated { .. } => {
                (ErrorKind::PermissionDenied, "Check the credentials and what they may do.")
            }
            _ if code.is_none() => (ErrorKind::Other, "Check the store's endpoint, region and credentials."),
            _ => (ErrorKind::Other, ""),
        };
        Self { kind, message: format!("{}. {hint}", told.trim_end_matches(['.', ':', ' '])).trim_end().to_owned() }
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind, error.message)
    }
}

/// Turns "no such object" into `None`.
pub(crate) fn if_present<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
