//! String functions whose Spark meaning no library function has.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, ListBuilder, StringBuilder, StringViewArray};
use arrow::datatypes::{DataType, Int32Type};
use bucketry_layout::types;
use datafusion::common::Result;
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, lit};

use super::kernel::{Kernel, constant_text, fail, integer};
use super::regex::Java;
use super::typing::Scope;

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
    let java = Java::new(pattern)?;
    let name = format!("rlike[{}]", java.regex);
    each::<_, arrow::array::BooleanArray>(scope, name, DataType::Boolean, text, move |text| java.is_match(text))
}

pub fn extract(scope: Scope, text: Expr, pattern: &Expr, group: &Expr) -> Result<Expr> {
    let java = Java::new(pattern)?;
    let regex = &java.regex;
    let Some(group) =
        integer(group).and_then(|group| usize::try_from(group).ok()).filter(|&group| group < regex.captures_len())
    else {
        fail!("the group must be a literal from 0 to {}", regex.captures_len() - 1);
    };
    let name = format!("regexp_extract[{regex}, {group}]");
    let first = move |text: &str| {
        java.matches(text).next().and_then(|found| found.get(group)).map_or("", |found| found.as_str()).to_owned()
    };
    each::<_, StringViewArray>(scope, name, DataType::Utf8View, text, first)
}

pub fn replace(scope: Scope, text: Expr, pattern: &Expr, replacement: &Expr) -> Result<Expr> {
    let (java, mut characters) = (Java::new(pattern)?, constant_text(replacement, "a replacement")?.chars());
    let (regex, mut template) = (&java.regex, String::new());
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
            for found in java.matches(text) {
                replaced.push_str(&text[kept..found.get_match().start()]);
                found.expand(&template, &mut replaced);
                kept = found.get_match().end();
            }
            replaced + &text[kept..]
        },
    )
}

pub fn split(scope: Scope, text: Expr, pattern: &Expr, limit: &Expr) -> Result<Expr> {
    let (java, Some(limit)) = (Java::new(pattern)?, integer(limit)) else {
        fail!("a limit that is not a literal is not supported")
    };
    let is_empty = java.regex.as_str().is_empty();
    if is_empty && limit > 0 {
        fail!("splitting by an empty pattern with a limit is not supported");
    }
    let name = format!("split[{}, {limit}]", java.regex);
    let evaluate = move |arrays: &[ArrayRef]| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in arrays[0].as_string_view() {
            if let Some(text) = text {
                let is_cut = |found: &regex::Match| found.end() > 0 && !(is_empty && found.end() == text.len());
                let cuts = java.matches(text).map(|found| found.get_match()).filter(is_cut);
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
