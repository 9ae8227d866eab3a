//! Reads the statements that sqlparser's grammar lacks, or reads unlike Spark.
//!
//! This module has the reader's steps over words, names and literals. Those below it have the statements.

mod create_table;
mod statements;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::tokens::{self, syntax_error};
use crate::{Error, Name, Query, Result, Statement};

pub struct Reader<'a> {
    parser: Parser<'static>,
    raw: &'a [TokenWithSpan],
}

impl<'a> Reader<'a> {
    pub fn new(raw: &'a [TokenWithSpan]) -> Result<Self> {
        Ok(Self { parser: tokens::parser(tokens::decoded(raw)?), raw })
    }

    pub fn whole_statement(mut self) -> Result<Statement> {
        let statement = self.statement()?;
        if self.peek() == Token::EOF { Ok(statement) } else { Err(self.expected("the end of the statement")) }
    }

    fn peek(&self) -> Token {
        self.parser.peek_token().token
    }

    fn expected(&self, what: &str) -> Error {
        let found = self.parser.peek_token();
        Error(format!("syntax error: expected {what}, found: {}{}", found.token, found.span.start))
    }

    fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(at, wanted)| {
            let start = self.parser.peek_nth_token_ref(at).span.start;
            let typed = self.raw.binary_search_by_key(&start, |token| token.span.start).map(|at| &self.raw[at].token);
            matches!(typed, Ok(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
        })
    }

    /// Moves past the first of some `|`-separated phrases that comes next.
    fn take(&mut self, phrases: &str) -> bool {
        let found = phrases.split('|').find(|words| self.sees(words));
        found.iter().flat_map(|words| words.split(' ')).for_each(|_| self.parser.advance_token());
        found.is_some()
    }

    fn expect(&mut self, phrases: &str) -> Result<()> {
        if self.take(phrases) { Ok(()) } else { Err(self.expected(&phrases.replace('|', " or "))) }
    }

    fn symbol(&mut self, symbol: &Token) -> Result<()> {
        if self.parser.consume_token(symbol) { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    fn identifier(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek() else { return Err(self.expected("a name")) };
        self.parser.advance_token();
        Ok(word.value)
    }

    fn string(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.peek() else { return Err(self.expected("a string in quotes")) };
        self.parser.advance_token();
        Ok(text)
    }

    fn name(&mut self) -> Result<Name> {
        let mut parts = vec![self.identifier()?];
        while self.parser.consume_token(&Token::Period) {
            parts.push(self.identifier()?);
        }
        Ok(parts)
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.symbol(&Token::LParen)?;
        let items = self.separated(item)?;
        self.symbol(&Token::RParen).map(|()| items)
    }

    fn query(&mut self) -> Result<Query> {
        let (tree, text) = self.with_text(|reader| reader.parser.parse_query().map_err(syntax_error))?;
        Ok(Query { tree, text })
    }

    fn condition(&mut self) -> Result<String> {
        Ok(self.with_text(|reader| reader.parser.parse_expr().map_err(syntax_error))?.1)
    }

    pub fn whole_condition(mut self) -> Result<String> {
        let text = self.condition()?;
        if self.peek() == Token::EOF { Ok(text) } else { Err(self.expected("the end of the condition")) }
    }

    /// Whether a query comes next, perhaps in parentheses.
    fn sees_query(&self) -> bool {
        let first = (0..).map(|at| &self.parser.peek_nth_token_ref(at).token).find(|token| **token != Token::LParen);
        matches!(first, Some(Token::Word(word)) if word.quote_style.is_none() && ["SELECT", "WITH", "VALUES"].contains(&word.value.to_uppercase().as_str()))
    }

    /// The place of the next token among the raw ones.
    fn position(&self) -> usize {
        match self.parser.peek_token_ref() {
            TokenWithSpan { token: Token::EOF, .. } => self.raw.len(),
            next => self.raw.partition_point(|token| token.span.start < next.span.start),
        }
    }

    /// What `read` gives, and what it moves past as that was typed.
    fn with_text<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = self.position();
        let found = read(self)?;
        let within = self.raw[start..self.position()].iter();
        Ok((found, within.map(|token| token.token.to_string()).collect::<String>().trim().to_owned()))
    }

    fn rest(&mut self) -> Result<String> {
        let skipped = self.with_text(|reader| {
            while reader.parser.next_token().token != Token::EOF {}
            Ok(())
        });
        Ok(skipped?.1)
    }

    /// A literal as text. `None` is NULL.
    fn constant(&mut self) -> Result<Option<String>> {
        self.take("DATE|TIMESTAMP|TIMESTAMP_NTZ");
        let sign = if self.parser.consume_token(&Token::Minus) { "-" } else { "" };
        let text = match self.peek() {
            Token::Number(text, _) => {
                // A type's suffix goes, and a unit, as in `targetSize 256MB`, stays.
                let digits = text.trim_end_matches(char::is_alphabetic);
                let suffix = text[digits.len()..].to_ascii_uppercase();
                let is_typed = matches!(suffix.as_str(), "Y" | "S" | "L" | "F" | "D" | "BD");
                Some(format!("{sign}{}", if is_typed { digits } else { text.as_str() }))
            }
            _ if !sign.is_empty() => return Err(self.expected("a number")),
            Token::SingleQuotedString(text) => Some(text),
            _ if self.sees("NULL") => None,
            word if self.sees("TRUE") || self.sees("FALSE") => Some(word.to_string().to_lowercase()),
            _ => return Err(self.expected("a literal")),
        };
        self.parser.advance_token();
        Ok(text)
    }
}
