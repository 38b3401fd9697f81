//! The forms of `VALUES` that the parser lacks, respelled as ones that it has.

use sqlparser::{
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    parser::Parser,
    tokenizer::{Token, TokenWithSpan},
};

use super::{Spark, query_forms::may_precede_query, tokens::keyword};

/// Makes `VALUES 1, 2` into `VALUES (1), (2)`.
pub(super) fn with_rows_in_parentheses(
    tokens: Vec<TokenWithSpan>,
    dialect: &Spark,
) -> Vec<TokenWithSpan> {
    let starts =
        Vec::from_iter((0..tokens.len()).filter(|&position| is_at_bare_rows(&tokens, position)));
    if starts.is_empty() {
        return tokens;
    }

    // Only the parser can tell where an expression ends and an alias starts.
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens.clone());
    let mut respelled = Vec::with_capacity(tokens.len());
    let mut copied = 0;
    for start in starts {
        while parser.index() <= start {
            parser.advance_token();
        }
        let mut has_row = parser.index() == start + 1;
        while has_row {
            let first = parser.index();
            if parser.parse_expr().is_err() {
                break;
            }
            let end = parser.index();
            let span = tokens[first].span;
            respelled.extend_from_slice(&tokens[copied..first]);
            respelled.push(TokenWithSpan::new(Token::LParen, span));
            respelled.extend_from_slice(&tokens[first..end]);
            respelled.push(TokenWithSpan::new(Token::RParen, span));
            copied = end;
            has_row = parser.consume_token(&Token::Comma);
        }
    }
    respelled.extend_from_slice(&tokens[copied..]);
    respelled
}

/// Whether the token at `position` is a `VALUES` whose rows have no parentheses. The word can be a name too.
fn is_at_bare_rows(tokens: &[TokenWithSpan], position: usize) -> bool {
    use Keyword::*;
    const OPERATORS: [Keyword; 10] = [AND, BETWEEN, DIV, ILIKE, IN, LIKE, NOT, OR, REGEXP, RLIKE];
    let (before, [values, first, rest @ ..]) = tokens.split_at(position) else {
        return false;
    };
    if keyword(values) != VALUES {
        return false;
    }
    let is_before_table = before
        .last()
        .is_some_and(|last| matches!(keyword(last), FROM | JOIN));
    let starts_query = is_before_table || may_precede_query(before, false);
    match &first.token {
        Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) => true,
        Token::Minus => {
            starts_query && before.last().is_none_or(|last| last.token != Token::LParen)
        }
        Token::Word(word) if matches!(word.keyword, NULL | TRUE | FALSE) => true,
        Token::Word(word) => {
            let is_call_or_literal = rest.first().is_some_and(|next| {
                matches!(next.token, Token::LParen | Token::SingleQuotedString(_))
            });
            starts_query
                && is_call_or_literal
                && !OPERATORS.contains(&word.keyword)
                && !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
        }
        _ => false,
    }
}

/// Makes `FROM VALUES (1), (2)` into `FROM (VALUES (1), (2))`, after which the parser takes a
/// `PIVOT`.
pub(super) fn enclose_values(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut enclosed = Vec::with_capacity(tokens.len());
    let mut depth = 0_usize;
    // The depth of each `VALUES` whose rows have not ended yet.
    let mut open = Vec::new();
    let is_at = |position: usize, wanted: Token| {
        tokens
            .get(position)
            .is_some_and(|next| next.token == wanted)
    };
    for (position, token) in tokens.iter().enumerate() {
        let follows_from = enclosed
            .last()
            .is_some_and(|last| matches!(keyword(last), Keyword::FROM | Keyword::JOIN));
        if follows_from && keyword(token) == Keyword::VALUES && is_at(position + 1, Token::LParen) {
            enclosed.push(TokenWithSpan::new(Token::LParen, token.span));
            open.push(depth);
        }
        enclosed.push(token.clone());
        if token.token == Token::LParen {
            depth += 1;
        } else if token.token == Token::RParen {
            depth = depth.saturating_sub(1);
            let has_next_row =
                is_at(position + 1, Token::Comma) && is_at(position + 2, Token::LParen);
            if open.last() == Some(&depth) && !has_next_row {
                open.pop();
                enclosed.push(token.clone());
            }
        }
    }
    enclosed
}
