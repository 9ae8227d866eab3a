//! Reads the statements that sqlparser's grammar lacks, or reads unlike Spark.

mod create_table;

use bucketry_layout::refuse;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::tokens::{self, syntax_error};
use crate::{Error, Insert, Name, Query, Result, Statement};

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

    /// What `read` gives, and what it moves past as that was typed.
    fn with_text<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = self.parser.peek_token().span.start;
        let found = read(self)?;
        let end = Some(self.parser.peek_token()).filter(|next| next.token != Token::EOF).map(|next| next.span.start);
        let within =
            self.raw.iter().filter(|token| token.span.start >= start && end.is_none_or(|end| token.span.start < end));
        Ok((found, within.map(|token| token.token.to_string()).collect::<String>().trim().to_owned()))
    }

    fn rest(&mut self) -> Result<String> {
        let skipped = self.with_text(|reader| {
            while reader.parser.next_token().token != Token::EOF {}
            Ok(())
        });
        Ok(skipped?.1)
    }

    fn statement(&mut self) -> Result<Statement> {
        Ok(if self.take("EXPLAIN") {
            let analyze = self.take("ANALYZE");
            self.take("EXTENDED|FORMATTED|COST|VERBOSE");
            if self.sees("EXPLAIN") {
                return Err(self.expected("a query"));
            }
            Statement::Explain { analyze, statement: Box::new(self.statement()?) }
        } else if self.take("CREATE") {
            self.create()?
        } else if self.take("INSERT") {
            self.insert()?
        } else if self.take("DROP DATABASE|DROP SCHEMA|DROP NAMESPACE") {
            let (if_exists, name) = (self.take("IF EXISTS"), self.identifier()?);
            self.take("RESTRICT");
            Statement::DropDatabase { name, if_exists, cascade: self.take("CASCADE") }
        } else if self.take("DROP") {
            let is_view = self.sees("VIEW");
            self.expect("TABLE|VIEW")?;
            let (if_exists, name) = (self.take("IF EXISTS"), self.name()?);
            self.take("PURGE");
            Statement::Drop { name, is_view, if_exists }
        } else if self.take("USE DATABASE|USE SCHEMA|USE NAMESPACE|USE") {
            Statement::Use(self.identifier()?)
        } else if self.take("SHOW") {
            self.show()?
        } else if self.take("DESCRIBE|DESC") {
            if self.take("QUERY") || self.sees_query() {
                return Ok(Statement::DescribeQuery(self.query()?));
            }
            self.take("TABLE");
            Statement::Describe { extended: self.take("EXTENDED|FORMATTED"), table: self.name()? }
        } else if self.take("REFRESH TABLE") {
            Statement::Refresh(self.name()?)
        } else if self.take("MSCK REPAIR TABLE|REPAIR TABLE") {
            let (table, adds, drops) = (self.name()?, !self.sees("DROP"), self.sees("DROP") || self.sees("SYNC"));
            self.take("ADD PARTITIONS|DROP PARTITIONS|SYNC PARTITIONS");
            Statement::Repair { table, adds, drops }
        } else if self.take("SET TIME ZONE") {
            Statement::Set { key: Some("spark.sql.session.timeZone".to_owned()), value: Some(self.string()?) }
        } else if self.take("SET") {
            let text = self.rest()?;
            let plain = |text: &str| text.trim().trim_matches(['\'', '"', '`']).to_owned();
            let (key, value) =
                text.split_once('=').map_or((plain(&text), None), |(key, value)| (plain(key), Some(plain(value))));
            Statement::Set { key: Some(key).filter(|key| !key.is_empty() && key != "-v"), value }
        } else if self.take("OPTIMIZE") {
            self.optimize()?
        } else if self.take("TABLE") {
            let table = self.rest()?;
            Statement::Query(crate::parse_query(&format!("SELECT * FROM {table}"))?)
        } else if self.sees_query() {
            Statement::Query(self.query()?)
        } else {
            refuse!(
                "'{}' does not start a supported statement. They are SELECT, EXPLAIN, CREATE, INSERT, DROP, USE, SHOW, \
                 DESCRIBE, MSCK REPAIR, OPTIMIZE and SET.",
                self.peek()
            )
        })
    }

    fn create(&mut self) -> Result<Statement> {
        if self.take("DATABASE|SCHEMA|NAMESPACE") {
            return Ok(Statement::CreateDatabase {
                if_not_exists: self.take("IF NOT EXISTS"),
                name: self.identifier()?,
            });
        }
        let (replace, temporary) = (self.take("OR REPLACE"), self.take("TEMPORARY|TEMP"));
        if !temporary && !self.sees("VIEW") {
            return Ok(Statement::CreateTable(Box::new(self.create_table(replace)?)));
        }
        self.expect("VIEW")?;
        let (if_not_exists, name) = (self.take("IF NOT EXISTS"), self.name()?);
        let columns = if self.peek() == Token::LParen { self.list(Self::identifier)? } else { Vec::new() };
        self.expect("AS")?;
        let query = self.query()?.text;
        Ok(Statement::CreateView { name, columns, query, temporary, replace, if_not_exists })
    }

    /// `PARTITION (a = 1, b)`, if it comes next.
    fn partition(&mut self) -> Result<Vec<(String, Option<Option<String>>)>> {
        if !self.take("PARTITION") {
            return Ok(Vec::new());
        }
        self.list(|reader| {
            Ok((reader.identifier()?, reader.parser.consume_token(&Token::Eq).then(|| reader.constant()).transpose()?))
        })
    }

    /// A literal as text. `None` is NULL.
    fn constant(&mut self) -> Result<Option<String>> {
        self.take("DATE|TIMESTAMP|TIMESTAMP_NTZ");
        let sign = if self.parser.consume_token(&Token::Minus) { "-" } else { "" };
        let text = match self.peek() {
            Token::SingleQuotedString(text) => Some(text),
            Token::Number(digits, _) => Some(format!("{sign}{}", digits.trim_end_matches(char::is_alphabetic))),
            _ if self.sees("NULL") => None,
            word if self.sees("TRUE") || self.sees("FALSE") => Some(word.to_string().to_lowercase()),
            _ => return Err(self.expected("a literal")),
        };
        self.parser.advance_token();
        Ok(text)
    }

    fn insert(&mut self) -> Result<Statement> {
        let overwrite = self.sees("OVERWRITE");
        self.expect("INTO|OVERWRITE")?;
        self.take("TABLE");
        let (table, partition) = (self.name()?, self.partition()?);
        let columns =
            if self.peek() == Token::LParen && !self.sees_query() { self.list(Self::identifier)? } else { Vec::new() };
        let by_name = self.take("BY NAME");
        Ok(Statement::Insert(Box::new(Insert { table, overwrite, partition, columns, by_name, query: self.query()? })))
    }

    fn optimize(&mut self) -> Result<Statement> {
        let table = self.name()?;
        let filter = self.take("WHERE").then(|| self.condition()).transpose()?;
        let cluster_by = match self.take("ZORDER BY") {
            true if self.peek() == Token::LParen => self.list(Self::identifier)?,
            true => self.separated(Self::identifier)?,
            false => Vec::new(),
        };
        Ok(Statement::Optimize { table, filter, cluster_by })
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.take("LIKE") || self.peek() != Token::EOF).then(|| self.string()).transpose()
    }

    fn show(&mut self) -> Result<Statement> {
        let views_only = self.sees("VIEWS");
        Ok(if self.take("DATABASES|SCHEMAS|NAMESPACES") {
            Statement::ShowDatabases { pattern: self.pattern()? }
        } else if self.take("TABLES|VIEWS") {
            let database = self.take("IN|FROM").then(|| self.identifier()).transpose()?;
            Statement::ShowTables { database, pattern: self.pattern()?, views_only }
        } else if self.take("PARTITIONS") {
            Statement::ShowPartitions { table: self.name()?, partition: self.partition()? }
        } else if self.take("CREATE TABLE") {
            Statement::ShowCreateTable(self.name()?)
        } else {
            return Err(self.expected("DATABASES, TABLES, VIEWS, PARTITIONS or CREATE TABLE"));
        })
    }
}
