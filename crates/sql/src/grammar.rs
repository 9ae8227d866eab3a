//! Spark's grammar as a dialect of sqlparser: what it accepts, and how tightly its operators bind.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword::{DISTINCT, DIV, FROM, IS, NOT, REGEXP, RLIKE};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// sqlparser's own Spark dialect lacks backslash escapes and hints, and binds `DIV` too loosely.
#[derive(Debug)]
pub struct Spark;

macro_rules! enable {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Spark {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    /// `~` binds as tightly as a sign.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if !parser.consume_token(&Token::Tilde) {
            return None;
        }
        let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
        Some(operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: Box::new(operand) }))
    }

    /// Left to itself, sqlparser lets the right side of `IS DISTINCT FROM` run on past `AND` and `OR`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let build: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else if parser.parse_keyword(DIV) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }
        } else if parser.parse_one_of_keywords(&[RLIKE, REGEXP]).is_some() {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::Regexp, right }
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            // Between `+` and `&`.
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(self.prec_value(Precedence::Ampersand) + 1)),
            _ => None,
        }
    }

    enable! {
        supports_string_literal_backslash_escape supports_comment_optimizer_hint supports_filter_during_aggregation
        supports_group_by_expr supports_group_by_with_modifier supports_lambda_functions supports_select_wildcard_except
        supports_nested_comments supports_long_type_as_bigint supports_values_as_table_factor supports_bang_not_operator
        supports_cte_without_as supports_map_literal_with_angle_brackets supports_bitwise_shift_operators
        supports_window_clause_named_window_reference supports_comma_separated_trim supports_parens_around_table_factor
    }
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use sqlparser::ast::{Expr, visit_expressions_mut};

    use crate::tokens::{decoded, parser, raw};

    /// An expression's tree, without its parentheses.
    fn tree(text: &str) -> Expr {
        let mut tree = parser(decoded(&raw(text).unwrap()).unwrap()).parse_expr().unwrap();
        let _ = visit_expressions_mut(&mut tree, |expr| {
            if let Expr::Nested(inner) = expr {
                *expr = Expr::clone(inner);
            }
            ControlFlow::<()>::Continue(())
        });
        tree
    }

    #[test]
    fn operators_bind_as_in_sparks_grammar() {
        for (bare, grouped) in [
            ("a AND b IS DISTINCT FROM c OR d", "(a AND (b IS DISTINCT FROM c)) OR d"),
            ("NOT a IS NOT DISTINCT FROM b AND c", "(NOT (a IS NOT DISTINCT FROM b)) AND c"),
            ("a >> b & c", "(a >> b) & c"),
            ("a ^ b << c + d", "a ^ (b << (c + d))"),
            ("~a * b", "(~a) * b"),
            ("a DIV b + c", "(a DIV b) + c"),
        ] {
            assert_eq!(tree(bare), tree(grouped), "{bare}");
        }
    }
}
