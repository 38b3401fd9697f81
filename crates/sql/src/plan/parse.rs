//! Parsing a script into queries, within the limits on size and nesting.

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::{
    ast::{self, Expr, Ident, ObjectName, ObjectNamePart, Statement, Value, VisitMut, VisitorMut},
    dialect::GenericDialect,
    parser::{Parser, ParserError},
    tokenizer::{Span, Token, Tokenizer},
};

use super::{
    FILE_COLUMN,
    names::Spelling,
    tokens::{mark_integer_division, take_materialized},
};
use crate::{Error, Result};

const MAX_TOKENS: usize = 1_000_000;
/// Parentheses and subqueries.
const MAX_NESTING: usize = 200;
/// Operators in a chain such as `a + b + c`, or `UNION`s in a query.
const MAX_CHAIN: usize = 1_000;

pub(crate) struct Query {
    /// With every name in lower case, and every path in single quotes.
    pub folded: Box<ast::Query>,
    pub paths: BTreeSet<String>,
    pub table_names: BTreeSet<String>,
    pub spelling: Spelling,
    /// Whether it may use the column with each row's file.
    pub names_file: bool,
    pub is_explain: bool,
}

pub(crate) fn parse(text: &str) -> Result<Vec<Query>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut tokens =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|error| syntax(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(Error::Plan(format!("the SQL is longer than {MAX_TOKENS} words and symbols")));
    }
    mark_integer_division(&mut tokens);
    let materialized = take_materialized(&mut tokens);
    let mut parser = Parser::new(&GenericDialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    let statements = parser.parse_statements().map_err(syntax)?;
    if statements.is_empty() {
        return Err(Error::Syntax("there is no statement".into()));
    }
    statements.into_iter().map(|statement| query(statement, &materialized, false)).collect()
}

fn query(statement: Statement, materialized: &BTreeSet<Span>, is_explain: bool) -> Result<Query> {
    let mut folded = match statement {
        Statement::Query(query) => query,
        Statement::Explain { statement, analyze: false, .. } => return query(*statement, materialized, true),
        _ => {
            return Err(Error::Plan("only SELECT, WITH and VALUES queries, and a plain EXPLAIN, are supported".into()));
        }
    };
    let mut survey = Survey { materialized: materialized.clone(), ..Survey::default() };
    if folded.visit(&mut survey).is_break() {
        return Err(Error::Plan(format!(
            "the query chains more than {MAX_CHAIN} operators; use IN or a table for a long list"
        )));
    }
    let spelling = Spelling::fold(&mut folded);
    Ok(Query {
        folded,
        paths: survey.paths,
        table_names: survey.table_names,
        spelling,
        names_file: survey.names_file,
        is_explain,
    })
}

fn syntax(error: ParserError) -> Error {
    Error::Syntax(match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => cause
            .replace("at Line: ", "at line ")
            .replace(", Column: ", ", column ")
            .replace("found: EOF", "found: the end"),
        ParserError::RecursionLimitExceeded => format!("the query is nested more than {MAX_NESTING} deep"),
    })
}

/// Finds the tables, marks the paths and the doubles, and stops at a chain that is too long.
#[derive(Default)]
struct Survey {
    paths: BTreeSet<String>,
    table_names: BTreeSet<String>,
    materialized: BTreeSet<Span>,
    names_file: bool,
    depth: usize,
}

impl VisitorMut for Survey {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let is_materialized = self.materialized.contains(&table.closing_paren_token.0.span);
            table.materialized = is_materialized.then_some(ast::CteAsMaterialized::Materialized);
        }
        let mut chain = std::iter::successors(Some(&*query.body), |body| match body {
            ast::SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        chain.nth(MAX_CHAIN).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        if let [ObjectNamePart::Identifier(Ident { value, quote_style, .. })] = &mut name.0[..] {
            if *quote_style == Some('\'') || value.contains(['/', '.']) {
                *quote_style = Some('\'');
                self.paths.insert(value.clone());
            } else {
                self.table_names.insert(value.to_lowercase());
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        self.names_file |= name.value.eq_ignore_ascii_case(FILE_COLUMN);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.depth += 1;
        if self.depth > MAX_CHAIN { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth -= 1;
        // As in Spark, 1.5 is a decimal and 1.5e0 a double.
        if let Expr::Value(ast::ValueWithSpan { value: Value::Number(text, _), span }) = expr
            && text.contains(['e', 'E'])
        {
            let value = Value::SingleQuotedString(text.clone()).with_span(*span);
            let data_type = ast::DataType::Double(ast::ExactNumberInfo::None);
            *expr = Expr::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false });
        }
        ControlFlow::Continue(())
    }
}
