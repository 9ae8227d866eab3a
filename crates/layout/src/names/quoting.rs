//! Names and texts as they must be typed for a shell, a flag or Spark's SQL.

/// One word of a POSIX shell, whatever it holds.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.,/:=@".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Column names as one argument of a flag. A comma inside a name has a backslash before it.
pub fn comma_list(names: &[impl AsRef<str>]) -> String {
    let list = names.iter().map(|name| name.as_ref().replace(',', r"\,")).collect::<Vec<_>>().join(",");
    // The space keeps it from being taken for a flag.
    if list.starts_with('-') { format!(" {list}") } else { list }
}

/// Undoes [`comma_list`], and drops the spaces around each name.
pub fn split_comma_list(text: &str) -> Vec<String> {
    let hidden = text.replace(r"\,", "\0");
    hidden.split(',').map(|name| name.trim().replace('\0', ",")).filter(|name| !name.is_empty()).collect()
}

/// A name in back quotes, as Spark's SQL reads it whatever it holds.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string literal of Spark's SQL.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
