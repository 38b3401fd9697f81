//! `GROUPING SETS`, which may hold a `ROLLUP`, a `CUBE` or further `GROUPING SETS`. All of it is read as one
//! list of sets.

use sqlparser::{
    ast::Expr,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

use super::{Parsed, tokens::keyword};

/// How many grouping sets one `GROUP BY` may make.
pub(crate) const MAX_SETS: usize = 4096;
/// The one word that stands for the two, and that no query can spell.
pub(super) const WORD: &str = "grouping sets";

/// Joins the words `GROUPING SETS` into one, so that the parser leaves them to [`parse`].
///
/// Sets that follow the keys without a comma are the only ones, as in `GROUP BY a, b GROUPING SETS (a)`.
/// They become a last key with a `+` before it.
pub(super) fn with_sets_as_calls(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut respelled: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        let is_second_word = keyword(&token) == Keyword::SETS;
        let Some(first) =
            respelled.pop_if(|last| is_second_word && keyword(last) == Keyword::GROUPING)
        else {
            respelled.push(token);
            continue;
        };
        let placed = |token| TokenWithSpan::new(token, first.span);
        let starts_entry = |last: &TokenWithSpan| {
            matches!(last.token, Token::Comma | Token::LParen) || keyword(last) == Keyword::BY
        };
        if !respelled.last().is_none_or(starts_entry) {
            respelled.extend([Token::Comma, Token::Plus].map(placed));
        }
        respelled.push(placed(Token::make_word(WORD, None)));
    }
    respelled
}

/// Reads `GROUPING SETS (…)`.
pub(super) fn parse(parser: &mut Parser) -> Parsed<Expr> {
    sets(parser).map(Expr::GroupingSets)
}

/// Reads one entry of `GROUPING SETS`, and gives the sets that it stands for.
fn sets(parser: &mut Parser) -> Parsed<Vec<Vec<Expr>>> {
    let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
    let name = parser.peek_token_ref().token.to_string().to_lowercase();
    if !is_call || ![WORD, "rollup", "cube"].contains(&&*name) {
        return Ok(vec![keys(parser)?]);
    }

    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let mut all = Vec::new();
    let mut parts = Vec::new();
    loop {
        if name == WORD {
            all.extend(sets(parser)?);
        } else {
            parts.push(keys(parser)?);
        }
        if all.len().max(parts.len()) > MAX_SETS {
            let why = format!("GROUP BY makes over {MAX_SETS} grouping sets");
            return Err(ParserError::ParserError(why));
        }
        if !parser.consume_token(&Token::Comma) {
            break;
        }
    }
    parser.expect_token(&Token::RParen)?;
    Ok(match &*name {
        "rollup" => rollup_sets(&parts),
        "cube" => cube_sets(&parts),
        _ => all,
    })
}

/// Reads one key, or any number of them in parentheses.
fn keys(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    if parser.consume_tokens(&[Token::LParen, Token::RParen]) {
        return Ok(Vec::new());
    }
    Ok(match parser.parse_expr()? {
        Expr::Tuple(several) => several,
        Expr::Nested(one) => vec![*one],
        one => vec![one],
    })
}

/// The sets of `ROLLUP(parts)`: each prefix of `parts`, the longest first.
pub(crate) fn rollup_sets<K: Clone>(parts: &[Vec<K>]) -> Vec<Vec<K>> {
    (0..=parts.len())
        .rev()
        .map(|length| parts[..length].concat())
        .collect()
}

/// The sets of `CUBE(parts)`: each subset of `parts`. It stops at 2^13 sets, which is above
/// [`MAX_SETS`], so the caller still refuses a larger cube.
pub(crate) fn cube_sets<K: Clone>(parts: &[Vec<K>]) -> Vec<Vec<K>> {
    let count = 1_usize << parts.len().min(13);
    let mut sets = Vec::new();
    for mask in 0..count {
        let mut set = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            let is_rolled_up = (mask >> position.min(63)) & 1 == 1;
            if !is_rolled_up {
                set.extend_from_slice(part);
            }
        }
        sets.push(set);
    }
    sets
}
