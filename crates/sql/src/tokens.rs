//! Spark's lexical habits: its string escapes, double-quoted strings and number suffixes.

use bucketry_layout::refuse;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use crate::grammar::Spark;
use crate::{Error, MAX_CHAIN, MAX_NESTING, Result};

pub fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&Spark).with_recursion_limit(4 * MAX_NESTING).with_tokens_with_locations(tokens)
}

pub fn syntax_error(cause: ParserError) -> Error {
    match cause {
        ParserError::RecursionLimitExceeded => {
            Error(format!("the statement nests deeper than the limit of {MAX_NESTING}"))
        }
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => Error(format!("syntax error: {cause}")),
    }
}

/// The tokens as they were typed. Printing them gives the text back.
pub fn raw(text: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&Spark, text)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|cause| syntax_error(cause.into()))
}

/// The tokens with strings decoded and joined, and suffixes joined to their numbers.
pub fn decoded(raw: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    check_limits(raw)?;
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for TokenWithSpan { token, span } in raw.iter().cloned() {
        let is_quoted = matches!(&token, Token::Word(word) if word.quote_style.is_some());
        let token = match token {
            Token::SingleQuotedString(text) => Token::SingleQuotedString(unescape(&text, '\'')),
            Token::DoubleQuotedString(text) => Token::SingleQuotedString(unescape(&text, '"')),
            Token::SingleQuotedRawStringLiteral(text) | Token::DoubleQuotedRawStringLiteral(text) => {
                Token::SingleQuotedString(text)
            }
            // Quotes do not make a name case-sensitive, so they stay only on a path.
            Token::Word(mut word) if word.quote_style.is_some() => {
                let is_format =
                    |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case("parquet"));
                let is_path =
                    matches!(&tokens[..], [.., format, dot] if dot.token == Token::Period && is_format(&format.token));
                word.value = word.value.replace("``", "`");
                word.quote_style = word.quote_style.filter(|_| is_path);
                Token::Word(word)
            }
            Token::Word(word) if tokens.last().is_some_and(|last| last.token == Token::Period) => {
                Token::Word(Word { keyword: Keyword::NoKeyword, ..word })
            }
            Token::Number(digits, true) => Token::Number(digits + "L", false),
            other => other,
        };
        let touches = tokens.last().is_some_and(|last| !matches!(last.token, Token::Whitespace(_)));
        let previous = tokens.iter_mut().rfind(|known| !matches!(known.token, Token::Whitespace(_)));
        match (previous.map(|previous| &mut previous.token), &token) {
            (Some(Token::SingleQuotedString(start)), Token::SingleQuotedString(rest)) => start.push_str(rest),
            (Some(Token::Number(digits, _)), Token::Word(suffix)) if touches && !is_quoted => {
                digits.push_str(&suffix.value)
            }
            _ => tokens.push(TokenWithSpan { token, span }),
        }
    }
    Ok(tokens)
}

/// Planning recurses on depth, and each operator in a chain adds a level.
fn check_limits(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut chains = vec![0];
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => chains.push(0),
            Token::RParen | Token::RBracket if chains.len() > 1 => drop(chains.pop()),
            Token::Comma => chains.last_mut().into_iter().for_each(|chain| *chain = 0),
            Token::Word(word)
                if !matches!(
                    word.keyword,
                    Keyword::AND | Keyword::OR | Keyword::UNION | Keyword::JOIN | Keyword::IS | Keyword::DIV
                ) => {}
            Token::Word(_)
            | Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::Mod
            | Token::StringConcat
            | Token::DoubleColon
            | Token::Pipe
            | Token::Ampersand
            | Token::Caret => {
                chains.last_mut().into_iter().for_each(|chain| *chain += 1);
            }
            _ => {}
        }
        if chains.len() > MAX_NESTING {
            return Err(syntax_error(ParserError::RecursionLimitExceeded));
        }
        if chains.iter().sum::<usize>() > MAX_CHAIN {
            refuse!(
                "an expression has more operators in a row than the limit of {MAX_CHAIN}. Use IN (...) for a list of values."
            );
        }
    }
    Ok(())
}

fn unescape(text: &str, quote: char) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let Some(next) = rest.chars().next().filter(|&next| c == '\\' || (c == quote && next == quote)) else {
            plain.push(c);
            continue;
        };
        let number = |start: usize, end: usize, radix: u32| {
            let digits = rest.get(start..end).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
            u32::from_str_radix(digits, radix).ok()
        };
        let code = |start: usize, end: usize, radix: u32| Some((char::from_u32(number(start, end, radix)?)?, end));
        let surrogate_pair = || {
            let units = [number(1, 5, 16)?, number(7, 11, 16).filter(|_| rest.get(5..7) == Some("\\u"))?];
            Some((char::decode_utf16(units.map(|unit| unit as u16)).next()?.ok()?, 11))
        };
        let coded = match next {
            'u' => code(1, 5, 16).or_else(surrogate_pair),
            'U' => code(1, 9, 16),
            '0' | '1' => code(0, 3, 8),
            _ => None,
        };
        let named = "0bnrtZ".find(next).and_then(|at| "\0\x08\n\r\t\x1a".chars().nth(at));
        // LIKE needs its own escapes, so these two keep their backslash.
        if matches!(next, '%' | '_') {
            plain.push('\\');
        }
        let (meant, length) = coded.unwrap_or((named.unwrap_or(next), next.len_utf8()));
        plain.push(meant);
        rest = &rest[length..];
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_escapes_of_a_surrogate_pair_are_one_character() {
        assert_eq!(unescape(r"\u00e9\uD83D\uDE00!", '\''), "\u{e9}\u{1f600}!");
    }
}
