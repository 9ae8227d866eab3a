//! The statements, and how a text is cut into them.

use arrow::datatypes::Fields;
use bucketry_layout::{LayoutRequest, refuse};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::ddl::Reader;
use crate::{Result, tokens};

/// The parts of a dotted name.
pub type Name = Vec<String>;

#[derive(Debug, Clone)]
pub struct Query {
    pub(crate) tree: Box<sqlparser::ast::Query>,
    /// As it was typed.
    pub text: String,
}

#[derive(Debug, Clone)]
pub enum Statement {
    Query(Query),
    Explain {
        analyze: bool,
        statement: Box<Statement>,
    },
    CreateTable(Box<CreateTable>),
    Insert(Box<Insert>),
    /// `query` is the text, as it is stored.
    CreateView {
        name: Name,
        columns: Vec<String>,
        query: String,
        temporary: bool,
        replace: bool,
        if_not_exists: bool,
    },
    Drop {
        name: Name,
        is_view: bool,
        if_exists: bool,
    },
    CreateDatabase {
        name: String,
        if_not_exists: bool,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    Use(String),
    ShowDatabases {
        pattern: Option<String>,
    },
    ShowTables {
        database: Option<String>,
        pattern: Option<String>,
        views_only: bool,
    },
    ShowPartitions {
        table: Name,
        partition: Vec<(String, Option<Option<String>>)>,
    },
    ShowCreateTable(Name),
    Describe {
        table: Name,
        extended: bool,
    },
    DescribeQuery(Query),
    /// The listing is always the truth, so this only checks that the table reads.
    Refresh(Name),
    /// `MSCK REPAIR TABLE`, which registers folders in a metastore and drops its partitions that have no files.
    Repair {
        table: Name,
        adds: bool,
        drops: bool,
    },
    Optimize {
        table: Name,
        filter: Option<String>,
        cluster_by: Vec<String>,
    },
    /// With no value it shows the setting, and with no key all of them.
    Set {
        key: Option<String>,
        value: Option<String>,
    },
}

#[derive(Debug, Clone, Default)]
pub struct CreateTable {
    pub name: Name,
    pub replace: bool,
    pub if_not_exists: bool,
    /// Empty where a query or the files at `location` give them.
    pub columns: Fields,
    pub layout: LayoutRequest,
    pub location: Option<String>,
    pub query: Option<Query>,
}

#[derive(Debug, Clone)]
pub struct Insert {
    pub table: Name,
    pub overwrite: bool,
    /// Each column of a `PARTITION (...)` clause, with its value if it has one. The inner `None` is NULL.
    pub partition: Vec<(String, Option<Option<String>>)>,
    pub columns: Vec<String>,
    pub by_name: bool,
    pub query: Query,
}

fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

/// Parses every statement of a text, so that a typing error stops a script before any of it runs.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    let raw = tokens::raw(text.trim_start_matches('\u{feff}'))?;
    let statements = raw.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.iter().all(is_blank));
    statements.map(|tokens| Reader::new(tokens)?.whole_statement()).collect()
}

pub fn parse_query(text: &str) -> Result<Query> {
    match <[_; 1]>::try_from(parse(text)?) {
        Ok([Statement::Query(query)]) => Ok(query),
        _ => refuse!("expected one query, but found: {text}"),
    }
}

/// Checks that a text is one expression, and returns it in a form that can stand after `WHERE`.
pub fn parse_condition(text: &str) -> Result<String> {
    Reader::new(&tokens::raw(text)?)?.whole_condition()
}

/// Whether a text ends in a semicolon that is outside any string or comment.
pub fn is_complete(text: &str) -> bool {
    match tokens::raw(text) {
        Ok(tokens) => tokens.iter().rfind(|token| !is_blank(token)).is_some_and(|last| last.token == Token::SemiColon),
        Err(fault) => !["Unterminated", "EOF"].iter().any(|open| fault.0.contains(open)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_alone_names_no_setting() {
        assert!(matches!(parse("SET").unwrap()[..], [Statement::Set { key: None, value: None }]));
    }

    #[test]
    fn a_size_without_quotes_keeps_its_unit() {
        let statements = parse("CREATE TABLE t (a INT) OPTIONS (targetSize 256MB, maxRecordsPerFile 5L)").unwrap();
        let [Statement::CreateTable(table)] = &statements[..] else { panic!("{statements:?}") };
        assert_eq!((table.layout.target_size, table.layout.max_records_per_file), (Some(256 << 20), Some(5)));
    }
}
