//! Paths and URLs as users write them, and their one canonical spelling.

use std::path::{Path, PathBuf};

use bucketry_layout::{Result, refuse};

/// The scheme, bucket and key of a canonical URL.
pub(crate) fn parts(location: &Path) -> Option<(&str, &str, &str)> {
    let (scheme, rest) = location.to_str()?.split_once("://")?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    matches!(scheme, "s3" | "gs" | "abfss").then_some((scheme, bucket, key))
}

pub fn is_url(location: &Path) -> bool {
    parts(location).is_some()
}

/// The canonical scheme of an object store.
fn store_of(scheme: &str) -> Option<&'static str> {
    match scheme.to_ascii_lowercase().as_str() {
        "s3" | "s3a" | "s3n" => Some("s3"),
        "gs" => Some("gs"),
        "abfs" | "abfss" => Some("abfss"),
        _ => None,
    }
}

/// A local path as it stands, or a URL with one name for its store and no empty levels.
pub fn parse(text: &str) -> Result<PathBuf> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
        if let Some((scheme, _)) = text.split_once(":/").filter(|(scheme, _)| store_of(scheme).is_some()) {
            refuse!("a URL starts with {scheme}://, with two slashes");
        }
        return Ok(text.strip_prefix("file:").filter(|path| path.starts_with('/')).unwrap_or(text).into());
    };
    // No message repeats the rest of a URL, which may hold a password.
    let scheme = match store_of(scheme) {
        Some(store) => store,
        None if scheme.eq_ignore_ascii_case("file") => return Ok(rest.into()),
        None => refuse!("{scheme}:// locations are not supported. Use a local path, s3://, s3a://, gs:// or abfss://."),
    };
    let levels: Vec<_> = rest.split('/').filter(|level| !level.is_empty()).collect();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || (c == '@' && scheme == "abfss");
    if rest.starts_with('/') || !levels.first().is_some_and(|bucket| bucket.chars().all(is_plain)) {
        refuse!("{scheme}:// must be followed by a bucket's name. Credentials go in the environment, not in a URL.");
    }
    if ["X-Amz-Signature=", "X-Amz-Credential=", "&sig=", "?sig="].iter().any(|signed| rest.contains(signed)) {
        refuse!("signed URLs are not supported. Credentials go in the environment.");
    }
    if levels.iter().any(|level| matches!(*level, "." | "..") || level.contains(|c: char| c.is_ascii_control())) {
        refuse!("a {scheme}:// location cannot hold '.', '..' or control characters as a level");
    }
    Ok(format!("{scheme}://{}", levels.join("/")).into())
}

/// `path` under `root`, unless it is absolute or a URL.
pub fn join(root: &Path, path: &str) -> PathBuf {
    if is_url(Path::new(path)) { path.into() } else { root.join(path) }
}

/// The folder that holds a location. A bucket, like the root of the file system, has none.
pub fn parent(location: &Path) -> Option<&Path> {
    location.parent().filter(|_| parts(location).is_none_or(|(.., key)| !key.is_empty()))
}

/// A location as Hadoop's file systems, and so Spark and Hive, spell it.
pub fn for_hadoop(location: &Path) -> String {
    match parts(location) {
        Some(("s3", bucket, key)) => format!("s3a://{bucket}/{key}"),
        Some(_) => location.display().to_string(),
        None => format!("file:{}", location.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_to_a_prefix_has_one_spelling() {
        for text in ["s3://lake/a/b", "s3a://lake/a/b/", "S3://lake//a/b"] {
            assert_eq!(parse(text).map(|url| url.display().to_string()), Ok("s3://lake/a/b".to_owned()));
        }
        assert_eq!(parse("file:/data/t"), Ok("/data/t".into()));
        assert_eq!(parent(Path::new("s3://lake/a")), Some(Path::new("s3://lake")));
        assert_eq!(parent(Path::new("s3://lake")), None);
    }

    #[test]
    fn a_url_with_a_secret_is_refused_without_repeating_it() {
        for text in ["s3://key:hunter2@lake/a", "s3a://key:hun/ter2@lake/a", "ftp://me:hunter2@host/a"] {
            assert!(parse(text).is_err_and(|error| !error.0.contains("hun")), "{text}");
        }
    }
}
