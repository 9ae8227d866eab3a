//! The interactive SQL shell. A statement ends at a semicolon, and Ctrl-C drops the one being typed or run.

use std::path::PathBuf;

use bucketry::Lake;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::Result;
use crate::output::Output;

/// The signs of a credential in a setting or in a signed URL.
const SECRETS: [&str; 9] =
    ["secret", "password", "token", "credential", "access.key", "access_key", "account.key", "signature=", "sig="];

/// Such a statement stays out of the history.
fn may_hold_secret(statement: &str) -> bool {
    let text = statement.to_lowercase();
    let has_login = |word: &str| {
        let login = word.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        login.is_some_and(|(login, _)| login.contains(':'))
    };
    SECRETS.iter().any(|sign| text.contains(sign)) || text.split_whitespace().any(has_login)
}

pub fn run(lake: &Lake, output: &Output) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(std::io::Error::other)?;
    // The editor installs a handler of its own, which ours must come after.
    output.terminal.catch_interrupts()?;
    let history = std::env::var_os("HOME").map(|home| PathBuf::from(home).join(".bucketry_history"));
    // A shell works without its history.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    eprintln!("End each statement with a semicolon. Leave with exit or Ctrl-D.");
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "bucketry> " } else { "       -> " }) {
            Ok(line)
                if text.is_empty()
                    && matches!(line.trim().trim_end_matches(';').to_lowercase().as_str(), "exit" | "quit") =>
            {
                return Ok(());
            }
            Ok(line) if text.is_empty() && line.trim().is_empty() => {}
            Ok(line) => text += &(line + "\n"),
            // The editor also hears a Ctrl-C that stopped the last statement.
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(std::io::Error::other(cause).into()),
        }
        if bucketry::is_complete(&text) {
            if !may_hold_secret(&text) {
                let _ = editor.add_history_entry(text.trim_end());
                let _ = history.as_ref().map(|path| editor.append_history(path));
            }
            if let Err(failure) = output.run_script(lake, &std::mem::take(&mut text)) {
                output.terminal.clear();
                failure.report();
            }
            output.terminal.resume();
        }
    }
}
