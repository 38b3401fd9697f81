//! The steps after `|>` that are clauses of an ordinary query. The parser has only some forms of each, so a
//! step is respelled as a query of the rows that come through the pipe.
//!
//! For example, `|> NATURAL JOIN b` becomes `|> CALL from((SELECT * FROM rows NATURAL JOIN b))`.

use sqlparser::{
    keywords::Keyword::{self, *},
    tokenizer::{Span, Token, TokenWithSpan},
};

use super::tokens::keyword;

/// The name of the table whose rows come through the pipe.
pub(crate) const PIPED_ROWS: &str = "⟨piped rows⟩";
/// The name of the call around a query that is the step.
pub(crate) const PIPED_QUERY: &str = "⟨piped query⟩";
/// The name of the call around a query of which only `FROM` is the step, so that all names stay in scope.
pub(crate) const PIPED_FROM: &str = "⟨piped from⟩";

/// A step that is being respelled.
struct OpenStep {
    /// How many parentheses it lies in.
    depth: usize,
    /// Whether it is a select list, whose `FROM` is still to come.
    needs_from: bool,
}

pub(super) fn with_steps_as_queries(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled = Vec::with_capacity(tokens.len());
    let mut open: Vec<OpenStep> = Vec::new();
    let mut depth = 0_usize;
    for (position, token) in tokens.iter().enumerate() {
        let rest = &tokens[position + 1..];
        let is_pipe = token.token == Token::VerticalBarRightAngleBracket;
        let ends_step = is_pipe || matches!(token.token, Token::RParen | Token::SemiColon);
        if ends_step && let Some(step) = open.pop_if(|step| step.depth == depth) {
            close(&mut respelled, &step, token.span);
        } else if let Some(step) = open.last_mut()
            && step.depth == depth
            && step.needs_from
            && keyword(token) == WINDOW
            && rest.get(1).is_some_and(|after| keyword(after) == AS)
        {
            step.needs_from = false;
            push(&mut respelled, from_rows(), token.span);
        }

        respelled.push(token.clone());
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ if is_pipe && let Some(name) = call_for(rest) => {
                let needs_from = keyword(&rest[0]) == SELECT;
                let call = [word(CALL), quoted(name), Token::LParen, Token::LParen];
                push(&mut respelled, call, token.span);
                if !needs_from {
                    push(&mut respelled, [word(SELECT), Token::Mul], token.span);
                    push(&mut respelled, from_rows(), token.span);
                }
                open.push(OpenStep { depth, needs_from });
            }
            _ => {}
        }
    }
    for step in open.iter().rev() {
        close(&mut respelled, step, tokens[tokens.len() - 1].span);
    }
    respelled
}

/// The name of the call that the `step` becomes, unless the parser has all its forms.
fn call_for(step: &[TokenWithSpan]) -> Option<&'static str> {
    let second = step.get(1).map_or(NoKeyword, keyword);
    match keyword(step.first()?) {
        JOIN | INNER | LEFT | RIGHT | FULL | CROSS | NATURAL | SEMI | ANTI | GLOBAL | PIVOT
        | UNPIVOT => Some(PIPED_FROM),
        SELECT | UNION | INTERSECT | EXCEPT | MINUS | OFFSET | SORT | CLUSTER | DISTRIBUTE => {
            Some(PIPED_QUERY)
        }
        LIMIT if second == ALL => Some(PIPED_QUERY),
        _ => None,
    }
}

fn close(respelled: &mut Vec<TokenWithSpan>, step: &OpenStep, span: Span) {
    if step.needs_from {
        push(respelled, from_rows(), span);
    }
    push(respelled, [Token::RParen, Token::RParen], span);
}

fn push<const N: usize>(respelled: &mut Vec<TokenWithSpan>, tokens: [Token; N], span: Span) {
    respelled.extend(tokens.map(|token| TokenWithSpan::new(token, span)));
}

fn from_rows() -> [Token; 2] {
    [word(FROM), quoted(PIPED_ROWS)]
}

fn word(keyword: Keyword) -> Token {
    Token::make_keyword(&format!("{keyword:?}"))
}

fn quoted(name: &str) -> Token {
    Token::make_word(name, Some('`'))
}
