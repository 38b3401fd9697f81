//! From SQL text to statements, within the limits on size and nesting. Queries are `sqlparser`'s
//! trees.

mod command;
mod dialect;
mod pieces;
mod reader;
mod statement;
mod tokens;
pub(crate) mod variables;

use std::ops::ControlFlow;

pub(crate) use command::{Command, NewTable, NewView, Shown, Target};
pub(crate) use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::{
    ast::{Visit, Visitor},
    parser::{Parser, ParserError},
    tokenizer::Token,
};
use dialect::Spark;
pub(crate) use dialect::{call, type_named};
pub(crate) use tokens::is_materialized;
pub(crate) use variables::{Variable, Variables};

use crate::{Error, Result};

/// Parentheses and subqueries.
const MAX_NESTING: usize = 200;
/// Operators in a chain such as `a + b + c`, or `UNION`s in a query.
pub(crate) const MAX_CHAIN: usize = 1_000;

type Parsed<T> = Result<T, ParserError>;

/// What double quotes mark. The catalog stores the names of its variants.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Quotes {
    #[default]
    Names,
    Text,
}

/// Parsers and optimisers recurse as deep as the query nests. Untouched pages of this stack cost
/// nothing.
pub(crate) fn with_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(128 << 20, 256 << 20, work)
}

pub(crate) fn script(text: &str, quotes: Quotes) -> Result<Vec<Command>> {
    let commands = parse(text, quotes, |parser| {
        let mut commands = Vec::new();
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            if parser.peek_token().token == Token::EOF {
                return Ok(commands);
            }
            commands.push(statement::parse(parser, text)?);
            if !matches!(parser.peek_token().token, Token::SemiColon | Token::EOF) {
                return parser.expected("the end of the statement", parser.peek_token());
            }
        }
    })?;
    if commands.is_empty() {
        Err(Error::Syntax("there is no statement".into()))
    } else {
        Ok(commands)
    }
}

pub(crate) fn query(text: &str, quotes: Quotes) -> Result<Box<ast::Query>> {
    parse(text, quotes, |parser| limited(parser.parse_query()?))
}

/// An expression with perhaps an alias, or a `*`.
pub(crate) fn item(text: &str, quotes: Quotes) -> Result<ast::SelectItem> {
    parse(text, quotes, |parser| limited(parser.parse_select_item()?))
}

fn parse<T>(
    text: &str,
    quotes: Quotes,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let dialect = Spark(quotes);
    let whole = || {
        let mut parser = Parser::new(&dialect)
            // It counts a subquery twice. Brackets and CASE have been counted already.
            .with_recursion_limit(3 * MAX_NESTING)
            .with_tokens_with_locations(tokens::of(text, &dialect)?);
        let parsed = read(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    };
    with_deep_stack(|| whole().map_err(syntax))
}

fn syntax(error: ParserError) -> Error {
    Error::Syntax(match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => cause
            .replace("at Line: ", "at line ")
            .replace(", Column: ", ", column ")
            .replace("EOF", "the end"),
        ParserError::RecursionLimitExceeded => {
            format!("the query is nested more than {MAX_NESTING} deep")
        }
    })
}

fn limited<T: Visit>(tree: T) -> Result<T, ParserError> {
    let why = || {
        format!(
            "the query chains more than {MAX_CHAIN} operators; use IN or a table for a long list"
        )
    };
    if tree.visit(&mut Depth(0)).is_break() {
        Err(ParserError::ParserError(why()))
    } else {
        Ok(tree)
    }
}

/// It stops at a chain that is too long.
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let mut chain = std::iter::successors(Some(&*query.body), |body| match body {
            ast::SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        chain
            .nth(MAX_CHAIN)
            .map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    }

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_CHAIN {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
