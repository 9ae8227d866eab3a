//! Java's regular expressions, on Rust's.

use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use regex::{Captures, Regex, RegexBuilder};

use super::kernel::{constant_text, fail};

pub struct Java {
    pub regex: Regex,
    has_dollar: bool,
}

impl Java {
    pub fn new(pattern: &Expr) -> Result<Self> {
        let java = constant_text(pattern, "a regular expression")?;
        match RegexBuilder::new(&translated(java)?).crlf(true).build() {
            Ok(regex) => Ok(Self { regex, has_dollar: java.contains('$') }),
            Err(cause) => fail!(
                "the regular expression '{java}' is not valid, or not supported: {}",
                cause.to_string().lines().last().unwrap_or_default()
            ),
        }
    }

    /// In Java `$` also matches before a final line break, so a text that has one is searched without it too.
    fn unbroken<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.has_dollar.then(|| text.strip_suffix("\r\n").or(text.strip_suffix(['\r', '\n'])))?
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text) || self.unbroken(text).is_some_and(|text| self.regex.is_match(text))
    }

    /// Unlike Rust, Java lets an empty match follow right after another.
    pub fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let from = next?;
            let texts = [text].into_iter().chain(self.unbroken(text).filter(|text| from <= text.len()));
            let found = texts.filter_map(|text| self.regex.captures_at(text, from));
            let found = found.min_by_key(|found| found.get_match().start())?;
            let whole = found.get_match();
            next = if whole.is_empty() {
                text[whole.end()..].chars().next().map(|next| whole.end() + next.len_utf8())
            } else {
                Some(whole.end())
            };
            Some(found)
        })
    }
}

/// Java's classes `\d`, `\w` and `\s` are ASCII, where Rust's are not.
fn translated(java: &str) -> Result<String> {
    let (mut translated, mut characters) = (String::new(), java.chars());
    while let Some(c) = characters.next() {
        match (c, (c == '\\').then(|| characters.next()).flatten()) {
            (_, Some(class @ ('d' | 'w' | 's' | 'D' | 'W' | 'S'))) => {
                let name = ["digit", "word", "space"]["dws".find(class.to_ascii_lowercase()).unwrap_or(0)];
                translated.push_str(&format!("[[:{}{name}:]]", if class.is_uppercase() { "^" } else { "" }));
            }
            (_, Some(plain @ ('<' | '>'))) => translated.push(plain),
            // In Java `a++` is possessive, and in Rust a repetition of `a+`.
            ('+', _)
                if translated.ends_with(['+', '*', '?'])
                    && !translated[..translated.len() - 1].ends_with(['\\', '[']) =>
            {
                fail!("the possessive quantifier in '{java}' is not supported")
            }
            (c, escaped) => translated.extend([c].into_iter().chain(escaped)),
        }
    }
    Ok(translated)
}
