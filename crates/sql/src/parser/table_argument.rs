//! A table as the argument of a function: `TABLE(name)` or `TABLE(query)`, and then perhaps
//! `PARTITION BY` or `WITH SINGLE PARTITION`, and `ORDER BY`.

use sqlparser::{keywords::Keyword, parser::Parser, tokenizer::Token};

use super::{
    Parsed, all_rows_of,
    ast::{Expr, Value, WindowSpec, WindowType},
    call,
};

/// The name of the call that stands for such an argument. Its one argument is a subquery, and its
/// window has the keys and the order.
pub const TABLE_ARGUMENT: &str = "table";

pub(super) fn parse(parser: &mut Parser) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let query = match parser.maybe_parse(|parser| parser.parse_query())? {
        Some(query) => query,
        None => all_rows_of(parser.parse_table_factor()?),
    };
    parser.expect_token(&Token::RParen)?;

    let mut partition_by = Vec::new();
    if parser.parse_keywords(&[Keyword::PARTITION, Keyword::BY]) {
        partition_by = match parser.parse_expr()? {
            Expr::Tuple(keys) => keys,
            key => vec![key],
        };
    } else if parser.parse_keyword(Keyword::WITH) {
        // The parser has no keyword for the next word.
        let word = parser.next_token();
        if !word.to_string().eq_ignore_ascii_case("single") {
            return parser.expected("SINGLE PARTITION", word);
        }
        parser.expect_keyword_is(Keyword::PARTITION)?;
        partition_by.push(Expr::value(Value::Boolean(true)));
    }
    let mut order_by = Vec::new();
    if parser.parse_keywords(&[Keyword::ORDER, Keyword::BY]) {
        if parser.consume_token(&Token::LParen) {
            order_by = parser.parse_comma_separated(Parser::parse_order_by_expr)?;
            parser.expect_token(&Token::RParen)?;
        } else {
            order_by.push(parser.parse_order_by_expr()?);
        }
    }

    let mut argument = call(TABLE_ARGUMENT, [Expr::Subquery(query)]);
    argument.over = Some(WindowType::WindowSpec(WindowSpec {
        window_name: None,
        partition_by,
        order_by,
        window_frame: None,
    }));
    Ok(Expr::Function(argument))
}
