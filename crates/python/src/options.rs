//! Keyword arguments, checked by the command line's own parser.

use bucketry::names::comma_list;
use clap::{Command, FromArgMatches};
use pyo3::PyResult;
use pyo3::exceptions::PyTypeError;
use serde_json::{Map, Value};

use crate::InvalidError;

pub type Options = Map<String, Value>;

pub fn decode(json: &str) -> PyResult<Options> {
    serde_json::from_str(json).map_err(|cause| InvalidError::new_err(format!("an option cannot be read: {cause}")))
}

fn flag((name, value): (&String, &Value)) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let flag = format!("--{}", name.replace('_', "-"));
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Bool(true) => Some(flag),
        Value::Array(names) => Some(format!("{flag}={}", comma_list(&names.iter().map(text).collect::<Vec<_>>()))),
        other => Some(format!("{flag}={}", text(other))),
    }
}

/// `verb` is empty for options that belong to no one command.
pub fn parse<T: FromArgMatches>(
    command: Command,
    verb: &[&str],
    options: &Options,
    operands: &[String],
) -> PyResult<T> {
    let own = verb.first().and_then(|verb| command.find_subcommand(verb)).unwrap_or(&command);
    let is_known =
        |name: &&String| own.get_arguments().any(|argument| argument.get_long() == Some(&name.replace('_', "-")));
    if let Some(name) = options.keys().find(|name| !is_known(name)) {
        return Err(PyTypeError::new_err(format!("there is no option '{name}'")));
    }
    let start = ["bucketry"].iter().chain(verb).map(ToString::to_string);
    let words = start.chain(options.iter().filter_map(flag)).chain(["--".to_owned()]).chain(operands.iter().cloned());
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        InvalidError::new_err(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned())
    })
}
