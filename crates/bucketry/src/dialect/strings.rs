//! String functions whose Spark meaning no library function has.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, ListBuilder, StringBuilder, StringViewArray};
use arrow::datatypes::{DataType, Int32Type};
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, lit};
use regex::Regex;

use super::kernel::{Kernel, constant_text, fail, integer};
use super::typing::Scope;

/// A Java pattern. Its classes `\d`, `\w` and `\s` are ASCII, where Rust's are not.
fn regex(pattern: &Expr) -> Result<Regex> {
    let java = constant_text(pattern, "a regular expression")?;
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
    Regex::new(&translated).or_else(|cause| {
        fail!(
            "the regular expression '{java}' is not valid, or not supported: {}",
            cause.to_string().lines().last().unwrap_or_default()
        )
    })
}

/// A function of each string of one column.
fn each<T, A: FromIterator<Option<T>> + arrow::array::Array + 'static>(
    scope: Scope,
    name: String,
    data_type: DataType,
    text: Expr,
    compute: impl Fn(&str) -> T + Send + Sync + 'static,
) -> Result<Expr> {
    let evaluate = move |arrays: &[ArrayRef]| {
        Ok(Arc::new(arrays[0].as_string_view().iter().map(|text| text.map(&compute)).collect::<A>()) as _)
    };
    Ok(Kernel::new(name, data_type, evaluate).of(vec![scope.cast(text, &DataType::Utf8)?]))
}

pub fn matches(scope: Scope, text: Expr, pattern: &Expr) -> Result<Expr> {
    // In Java a last `$` also matches before a final line break.
    let anchored =
        constant_text(pattern, "a regular expression")?.strip_suffix('$').filter(|start| !start.ends_with('\\'));
    let regex = regex(&anchored.map_or_else(|| pattern.clone(), |start| lit(format!("{start}(?:\r\n|\n|\r)?$"))))?;
    each::<_, arrow::array::BooleanArray>(scope, format!("rlike[{regex}]"), DataType::Boolean, text, move |text| {
        regex.is_match(text)
    })
}

pub fn extract(scope: Scope, text: Expr, pattern: &Expr, group: &Expr) -> Result<Expr> {
    let regex = regex(pattern)?;
    let Some(group) =
        integer(group).and_then(|group| usize::try_from(group).ok()).filter(|&group| group < regex.captures_len())
    else {
        fail!("the group must be a literal from 0 to {}", regex.captures_len() - 1);
    };
    let name = format!("regexp_extract[{regex}, {group}]");
    let first = move |text: &str| {
        regex.captures(text).and_then(|found| found.get(group)).map_or("", |found| found.as_str()).to_owned()
    };
    each::<_, StringViewArray>(scope, name, DataType::Utf8View, text, first)
}

/// The matches that Java finds. Unlike Rust, it lets an empty match follow right after another.
fn java_matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = regex::Captures<'t>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_at(text, from?)?;
        let whole = found.get_match();
        from = if whole.is_empty() {
            text[whole.end()..].chars().next().map(|next| whole.end() + next.len_utf8())
        } else {
            Some(whole.end())
        };
        Some(found)
    })
}

pub fn replace(scope: Scope, text: Expr, pattern: &Expr, replacement: &Expr) -> Result<Expr> {
    let (regex, mut characters) = (regex(pattern)?, constant_text(replacement, "a replacement")?.chars());
    let mut template = String::new();
    while let Some(c) = characters.next() {
        match (c, matches!(c, '$' | '\\').then(|| characters.next()).flatten()) {
            ('$', Some(group @ '0'..='9'))
                if (group as usize - '0' as usize) < regex.captures_len() && regex.captures_len() <= 10 =>
            {
                template.push_str(&format!("${{{group}}}"))
            }
            ('\\', Some('$')) => template.push_str("$$"),
            ('\\', Some(plain)) => template.push(plain),
            ('$' | '\\', _) => {
                fail!("the replacement refers to a group that the pattern lacks, or that is not supported")
            }
            (plain, _) => template.push(plain),
        }
    }
    each::<_, StringViewArray>(
        scope,
        format!("regexp_replace[{regex}, {template}]"),
        DataType::Utf8View,
        text,
        move |text| {
            let (mut replaced, mut kept) = (String::new(), 0);
            for found in java_matches(&regex, text) {
                replaced.push_str(&text[kept..found.get_match().start()]);
                found.expand(&template, &mut replaced);
                kept = found.get_match().end();
            }
            replaced + &text[kept..]
        },
    )
}

pub fn split(scope: Scope, text: Expr, pattern: &Expr, limit: &Expr) -> Result<Expr> {
    let (regex, Some(limit)) = (regex(pattern)?, integer(limit)) else {
        fail!("a limit that is not a literal is not supported")
    };
    if regex.as_str().is_empty() && limit > 0 {
        fail!("splitting by an empty pattern with a limit is not supported");
    }
    let name = format!("split[{regex}, {limit}]");
    let evaluate = move |arrays: &[ArrayRef]| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in arrays[0].as_string_view() {
            if let Some(text) = text {
                let is_cut =
                    |found: &regex::Match| found.end() > 0 && !(regex.as_str().is_empty() && found.end() == text.len());
                let cuts = java_matches(&regex, text).map(|found| found.get_match()).filter(is_cut);
                let last = cuts.take(usize::try_from(limit - 1).unwrap_or(usize::MAX)).fold(0, |start, cut| {
                    lists.values().append_value(&text[start..cut.start()]);
                    cut.end()
                });
                lists.values().append_value(&text[last..]);
            }
            lists.append(text.is_some());
        }
        Ok(Arc::new(lists.finish()) as _)
    };
    Ok(Kernel::new(name, types::array_of(DataType::Utf8), evaluate).of(vec![scope.cast(text, &DataType::Utf8)?]))
}

pub fn like(scope: Scope, ignores_case: bool, mut arguments: Vec<Expr>) -> Result<Expr> {
    if let Some(escape) = arguments.get(2) {
        let mut escape = constant_text(escape, "an escape")?.chars();
        let (Some(escape), None) = (escape.next(), escape.next()) else { fail!("an escape must be one character") };
        let (mut characters, mut pattern) =
            (constant_text(&arguments[1], "a pattern with an escape")?.chars(), String::new());
        while let Some(c) = characters.next() {
            match (c == escape).then(|| characters.next()) {
                Some(Some(next)) if next == escape || next == '%' || next == '_' => pattern.extend(['\\', next]),
                Some(_) => fail!("in a LIKE pattern, the escape must stand before %, _ or itself"),
                None => pattern.extend((c == '\\').then_some('\\').into_iter().chain([c])),
            }
        }
        arguments[1] = lit(pattern);
    }
    let mut pattern = constant_text(&arguments[1], "a pattern").unwrap_or_default().chars();
    while pattern.any(|c| c == '\\') {
        if !matches!(pattern.next(), Some('%' | '_' | '\\')) {
            fail!("in a LIKE pattern, the escape must stand before %, _ or itself");
        }
    }
    let text = |at: usize| scope.cast(arguments[at].clone(), &DataType::Utf8).map(Box::new);
    Ok(Expr::Like(Like::new(false, text(0)?, text(1)?, None, ignores_case)))
}

/// `locate(needle, text, start)`, in characters from 1.
pub fn locate(scope: Scope, arguments: Vec<Expr>) -> Result<Expr> {
    let kinds = [DataType::Utf8, DataType::Utf8, DataType::Int32];
    let arguments =
        arguments.into_iter().zip(&kinds).map(|(argument, kind)| scope.cast(argument, kind)).collect::<Result<_>>()?;
    let find = |((needle, text), start): ((Option<&str>, Option<&str>), Option<i32>)| {
        let Some(start) = start else { return Some(0) };
        let (needle, text) = (needle?, text?);
        let from = usize::try_from(start - 1)
            .ok()
            .and_then(|skip| if needle.is_empty() { Some(0) } else { Some(text.char_indices().nth(skip)?.0) });
        Some(
            from.and_then(|from| Some(text[..from + text[from..].find(needle)?].chars().count() as i32 + 1))
                .unwrap_or(0),
        )
    };
    let evaluate = move |arrays: &[ArrayRef]| {
        let rows = arrays[0]
            .as_string_view()
            .iter()
            .zip(arrays[1].as_string_view())
            .zip(arrays[2].as_primitive::<Int32Type>());
        Ok(Arc::new(rows.map(find).collect::<Int32Array>()) as _)
    };
    Ok(Kernel::new("locate", DataType::Int32, evaluate).of(arguments))
}

/// Spark starts a word only after a space.
pub fn initcap(scope: Scope, text: Expr) -> Result<Expr> {
    let word =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    each::<_, StringViewArray>(scope, "initcap".to_owned(), DataType::Utf8View, text, move |text| {
        text.to_lowercase().split(' ').map(word).collect::<Vec<_>>().join(" ")
    })
}
