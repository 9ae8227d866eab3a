//! Each statement's words, but for those of `CREATE TABLE`.

use bucketry_layout::refuse;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Reader, syntax_error};
use crate::{Insert, Query, Result, Statement};

impl Reader<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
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
            Statement::Insert(self.insert()?.into())
        } else if self.sees_with_before_insert() {
            Statement::Insert(self.insert_after_with()?.into())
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

    fn insert(&mut self) -> Result<Insert> {
        let overwrite = self.sees("OVERWRITE");
        self.expect("INTO|OVERWRITE")?;
        self.take("TABLE");
        let (table, partition) = (self.name()?, self.partition()?);
        let columns =
            if self.peek() == Token::LParen && !self.sees_query() { self.list(Self::identifier)? } else { Vec::new() };
        let by_name = self.take("BY NAME");
        Ok(Insert { table, overwrite, partition, columns, by_name, query: self.query()? })
    }

    fn sees_with_before_insert(&self) -> bool {
        let is = |token: &Token, wanted: Keyword| matches!(token, Token::Word(word) if word.keyword == wanted);
        let tokens = self.raw.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
        self.sees("WITH")
            && tokens.collect::<Vec<_>>().array_windows().any(|[end, verb, kind]| {
                **end == Token::RParen
                    && is(verb, Keyword::INSERT)
                    && (is(kind, Keyword::INTO) || is(kind, Keyword::OVERWRITE))
            })
    }

    /// The `WITH` clause becomes that of the query.
    fn insert_after_with(&mut self) -> Result<Insert> {
        let (_, with) = self.with_text(|reader| {
            reader.expect("WITH RECURSIVE|WITH")?;
            reader.parser.parse_comma_separated(Parser::parse_cte).map_err(syntax_error)
        })?;
        self.expect("INSERT")?;
        let insert = self.insert()?;
        // Either text may end in a comment.
        let text = match &insert.query {
            Query { tree, text } if tree.with.is_some() => format!("{with}\nSELECT * FROM ({text}\n)"),
            Query { text, .. } => format!("{with}\n{text}"),
        };
        Ok(Insert { query: crate::parse_query(&text)?, ..insert })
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
