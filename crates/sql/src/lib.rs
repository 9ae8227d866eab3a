//! Spark's SQL as typed commands, and its queries in a form that an engine without Spark's habits can plan.

mod ddl;
mod grammar;
pub mod lower;
mod statement;
mod tokens;

pub use bucketry_layout::{Error, Result};
pub use statement::{CreateTable, Insert, Name, Query, Statement, is_complete, parse, parse_condition, parse_query};

/// The deepest that parentheses, subqueries and calls may nest.
pub const MAX_NESTING: usize = 100;
/// The most operators in a row, such as `OR` or `UNION ALL`. An `IN` list has no limit.
pub const MAX_CHAIN: usize = 2000;
