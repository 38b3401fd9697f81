//! From SQL text to statements, within the limits on size and nesting. Queries are `sqlparser`'s
//! trees.

pub(crate) mod advice;
mod alter;
mod changes;
mod command;
mod create;
mod definitions;
mod dialect;
mod grouping_sets;
pub(crate) mod identifiers;
mod pieces;
mod pipes;
mod query_forms;
mod reader;
mod show;
mod statement;
mod table_argument;
mod time_travel;
mod tokens;
mod values;
pub(crate) mod variables;

use std::ops::ControlFlow;

pub(crate) use command::{
    Alteration, Assignment, ChosenRows, ColumnChange, Command, CopyTo, GLOBAL_VIEWS, Immediate,
    Like, NewColumn, NewFunction, NewTable, NewVariables, NewView, Notes, NotesChange,
    Optimization, Parameter, Returns, Shown, Target,
};
pub use command::{Matching, Merge, MergeAction, MergeClause, NewValue};
use dialect::Spark;
pub use dialect::{call, type_named};
use fatwood_functions::stack::with_deep_stack;
pub(crate) use grouping_sets::{MAX_SETS, cube_sets, rollup_sets};
pub(crate) use pieces::{Source, statements};
pub(crate) use pipes::{PIPED_FROM, PIPED_QUERY, PIPED_ROWS};
pub use sqlparser::ast;
use sqlparser::{
    ast::{Visit, Visitor},
    parser::{Parser, ParserError},
    tokenizer::Token,
};
pub use table_argument::TABLE_ARGUMENT;
pub(crate) use tokens::is_materialized;
pub use tokens::numbered_parameter;
pub(crate) use variables::{Variable, Variables};

use crate::{Error, Result};

/// How deep parentheses and subqueries may nest.
const MAX_NESTING: usize = 200;
/// How many operators a chain such as `a + b + c` may have, and how many `UNION`s a query.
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

/// Parses one or more statements, with semicolons between them.
pub(crate) fn script(text: &str, quotes: Quotes) -> Result<Vec<Command>> {
    // The names are known only when their statement runs, which then parses its text again.
    let text = &identifiers::with_placeholders(text, quotes)?;
    let commands = parse(text, quotes, |parser| {
        let mut commands = Vec::new();
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            if parser.peek_token().token == Token::EOF {
                return Ok(commands);
            }
            let start = parser.index();
            let command = whole_statement(parser, text);
            commands.push(command.map_err(|error| advice::add(error, parser, start))?);
        }
    })?;
    if commands.is_empty() {
        Err(Error::Syntax("there is no statement".into()))
    } else {
        Ok(commands)
    }
}

/// Parses the next statement, up to its semicolon. `text` is the whole script.
fn whole_statement(parser: &mut Parser, text: &str) -> Parsed<Command> {
    let command = statement::parse(parser, text)?;
    if !matches!(parser.peek_token().token, Token::SemiColon | Token::EOF) {
        return parser.expected("the end of the statement", parser.peek_token());
    }
    Ok(command)
}

/// Parses one query.
pub(crate) fn query(text: &str, quotes: Quotes) -> Result<Box<ast::Query>> {
    parse(text, quotes, |parser| check_chains(parser.parse_query()?))
}

/// Parses one expression.
pub(crate) fn expression(text: &str, quotes: Quotes) -> Result<ast::Expr> {
    parse(text, quotes, |parser| check_chains(parser.parse_expr()?))
}

/// The query `SELECT values`, which has no table.
pub(crate) fn select_of(values: impl IntoIterator<Item = ast::Expr>) -> Box<ast::Query> {
    let mut query = query("SELECT 1", Quotes::Names).expect("it is a query");
    if let ast::SetExpr::Select(select) = &mut *query.body {
        select.projection = values
            .into_iter()
            .map(ast::SelectItem::UnnamedExpr)
            .collect();
    }
    query
}

/// The query `SELECT * FROM table`.
fn all_rows_of(table: ast::TableFactor) -> Box<ast::Query> {
    let mut query = select_of([]);
    if let ast::SetExpr::Select(select) = &mut *query.body {
        select.projection = vec![ast::SelectItem::Wildcard(Default::default())];
        select.from = vec![ast::TableWithJoins {
            relation: table,
            joins: Vec::new(),
        }];
    }
    query
}

/// The query `SELECT * FROM name`, or with `arguments` `SELECT * FROM name(arguments)`.
pub fn all_rows_named(name: &str, arguments: Option<Vec<ast::FunctionArg>>) -> Box<ast::Query> {
    all_rows_of(ast::TableFactor::Table {
        name: ast::Ident::new(name).into(),
        alias: None,
        args: arguments.map(|args| ast::TableFunctionArgs {
            args,
            settings: None,
        }),
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    })
}

/// A table's name without that of its database.
pub(crate) fn own_name(table: &str) -> &str {
    table.rsplit('.').next().unwrap_or(table)
}

/// `text` in single quotes. It reads back the same, and names no variable.
pub fn in_quotes(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('\'', "\\'")
        .replace("${", "\\${");
    format!("'{escaped}'")
}

/// Parses an expression with perhaps an alias, or a `*`.
pub(crate) fn item(text: &str, quotes: Quotes) -> Result<ast::SelectItem> {
    parse(text, quotes, |parser| {
        check_chains(parser.parse_select_item()?)
    })
}

/// Runs `read` on a parser of `text`, which it must read to the end.
fn parse<T>(
    text: &str,
    quotes: Quotes,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let dialect = Spark(quotes);
    let whole = || {
        let mut parser = Parser::new(&dialect)
            // The parser counts a subquery twice. Brackets and CASE have been counted already.
            .with_recursion_limit(3 * MAX_NESTING)
            .with_tokens_with_locations(tokens::tokenize(text, &dialect)?);
        let parsed = read(&mut parser)?;
        parser.expect_token(&Token::EOF)?;
        Ok(parsed)
    };
    with_deep_stack(|| whole().map_err(syntax_error))
}

fn syntax_error(error: ParserError) -> Error {
    Error::Syntax(match error {
        ParserError::ParserError(cause) if cause.starts_with(advice::NOT_SUPPORTED) => {
            return Error::Plan(cause);
        }
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => cause
            .replace("at Line: ", "at line ")
            .replace(", Column: ", ", column ")
            .replace("EOF", "the end"),
        ParserError::RecursionLimitExceeded => {
            format!("the query is nested more than {MAX_NESTING} deep")
        }
    })
}

/// Gives `tree` back, unless it has a chain that is longer than [`MAX_CHAIN`].
fn check_chains<T: Visit>(tree: T) -> Result<T, ParserError> {
    if tree.visit(&mut ChainLimit { depth: 0 }).is_break() {
        return Err(ParserError::ParserError(format!(
            "the query chains more than {MAX_CHAIN} operators; use IN or a table for a long list"
        )));
    }
    Ok(tree)
}

/// A visitor that stops at a chain that is too long.
struct ChainLimit {
    /// How many expressions the visit is inside.
    depth: usize,
}

impl Visitor for ChainLimit {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let mut chain = std::iter::successors(Some(&*query.body), |body| match body {
            ast::SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        if chain.nth(MAX_CHAIN).is_some() || query.pipe_operators.len() > MAX_CHAIN {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.depth += 1;
        if self.depth > MAX_CHAIN {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

/// `name` as a quoted identifier.
pub fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
