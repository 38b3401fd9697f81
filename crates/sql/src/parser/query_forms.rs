//! The forms of queries that the parser lacks, respelled as ones that it has.

use sqlparser::{
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    tokenizer::{Span, Token, TokenWithSpan},
};

use super::{reader::starts_query, tokens::keyword};

const SET_OPERATORS: [Keyword; 4] = [
    Keyword::UNION,
    Keyword::INTERSECT,
    Keyword::EXCEPT,
    Keyword::MINUS,
];

/// The tokens of `SELECT * FROM`.
fn select_all_from(span: Span) -> [TokenWithSpan; 3] {
    [
        Token::make_keyword("SELECT"),
        Token::Mul,
        Token::make_keyword("FROM"),
    ]
    .map(|token| TokenWithSpan::new(token, span))
}

/// Makes `SELECT * FROM t` of each query that is `TABLE t`, or `FROM t` without a `SELECT`. It does the
/// same for `VALUES` with an alias.
pub(super) fn with_select_lists(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut respelled = Vec::with_capacity(tokens.len());
    // For each open parenthesis, whether it encloses a table of `WITH`.
    let mut open = Vec::new();
    let mut is_after_with_table = false;
    // Whether the statement's first query has started.
    let mut has_query = false;

    for (position, token) in tokens.iter().enumerate() {
        let (before, rest) = (&tokens[..position], &tokens[position + 1..]);
        let is_at_query = || is_after_with_table || may_precede_query(before, has_query);
        match keyword(token) {
            Keyword::TABLE if is_at_query() && is_lone_table(rest) => {
                respelled.extend(select_all_from(token.span));
            }
            Keyword::FROM if is_at_query() && !has_select_list(rest) => {
                respelled.extend(select_all_from(token.span));
            }
            Keyword::VALUES if is_at_query() && has_alias(rest) => {
                respelled.extend(select_all_from(token.span));
                respelled.push(token.clone());
            }
            _ => respelled.push(token.clone()),
        }

        is_after_with_table = token.token == Token::RParen && open.pop() == Some(true);
        match token.token {
            Token::LParen => {
                let last = before.last().map(keyword);
                let follows_as = matches!(last, Some(Keyword::AS | Keyword::MATERIALIZED));
                let is_query = rest.first().is_some_and(|next| {
                    starts_query(&next.token)
                        || matches!(keyword(next), Keyword::FROM | Keyword::TABLE)
                });
                open.push(follows_as && is_query);
            }
            Token::SemiColon => has_query = false,
            _ => has_query |= matches!(keyword(token), Keyword::SELECT | Keyword::FROM),
        }
    }
    respelled
}

/// The words after which a parenthesis may open a query. After any other, it opens a list.
const BEFORE_SUBQUERY: [Keyword; 17] = {
    use Keyword::*;
    [
        ALL,
        ANY,
        AS,
        COPY,
        DISTINCT,
        EXCEPT,
        EXISTS,
        FROM,
        IN,
        INTERSECT,
        JOIN,
        LATERAL,
        MATERIALIZED,
        MINUS,
        RETURN,
        SELECT,
        UNION,
    ]
};

/// Whether a query may start after these tokens. The words `from`, `table` and `values` can be names too.
pub(super) fn may_precede_query(before: &[TokenWithSpan], has_query: bool) -> bool {
    use Keyword::*;
    let Some((last, earlier)) = before.split_last() else {
        return true;
    };
    match (&last.token, keyword(last)) {
        (Token::SemiColon, _) => true,
        (Token::LParen, _) => earlier.last().is_none_or(|word| {
            !matches!(word.token, Token::Word(_)) || BEFORE_SUBQUERY.contains(&keyword(word))
        }),
        (_, AS | EXPLAIN | RETURN) => !has_query,
        (_, MINUS) if earlier.last().is_some_and(is_pipe) => true,
        (Token::Word(word), _) if word.value.eq_ignore_ascii_case("summarize") => !has_query,
        _ => ends_with_set_operator(before),
    }
}

fn is_pipe(token: &TokenWithSpan) -> bool {
    token.token == Token::VerticalBarRightAngleBracket
}

/// Whether the last of `tokens` are such as `UNION ALL BY NAME`.
fn ends_with_set_operator(tokens: &[TokenWithSpan]) -> bool {
    use Keyword::*;
    let mut last_first = tokens.iter().rev().peekable();
    if last_first.next_if(|word| keyword(word) == NAME).is_some()
        && last_first.next().map(keyword) != Some(BY)
    {
        return false;
    }
    last_first.next_if(|word| matches!(keyword(word), ALL | DISTINCT));
    let is_operator = last_first
        .next()
        .is_some_and(|word| SET_OPERATORS.contains(&keyword(word)));
    let expects_name = |token: &TokenWithSpan| token.token == Token::Period || keyword(token) == AS;
    // A bare `minus` is more likely a column.
    let is_bare_minus = tokens.last().map(keyword) == Some(MINUS);
    is_operator && !is_bare_minus && !last_first.next().is_some_and(expects_name)
}

/// Whether `rest` starts with a table's name, after which only the rest of a query comes.
fn is_lone_table(rest: &[TokenWithSpan]) -> bool {
    let ends_table = |next: &TokenWithSpan| match next.token {
        Token::Word(_) => !is_name(next),
        Token::Period | Token::RParen | Token::SemiColon | Token::VerticalBarRightAngleBracket => {
            true
        }
        _ => false,
    };
    rest.first().is_some_and(is_name) && rest.get(1).is_none_or(ends_table)
}

/// Whether `token` can be a table's name or its alias.
fn is_name(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Word(_)) && !RESERVED_FOR_COLUMN_ALIAS.contains(&keyword(token))
}

/// The first of `tokens` that lie outside any parentheses, up to the end of those that are open.
fn outermost(tokens: &[TokenWithSpan]) -> impl Iterator<Item = &TokenWithSpan> {
    let mut depth = 0_usize;
    let levels = tokens.iter().map_while(move |token| {
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.checked_sub(1)?,
            Token::SemiColon => return None,
            _ => return Some((depth == 0).then_some(token)),
        }
        Some(None)
    });
    levels.flatten()
}

/// Whether the query that starts with `FROM` and goes on with `rest` has a `SELECT`.
fn has_select_list(rest: &[TokenWithSpan]) -> bool {
    let ends_query =
        |token: &TokenWithSpan| is_pipe(token) || SET_OPERATORS.contains(&keyword(token));
    let mut own = outermost(rest).take_while(|token| !ends_query(token));
    own.any(|token| keyword(token) == Keyword::SELECT)
}

/// Whether the rows at the start of `rest` are followed by an alias.
fn has_alias(rest: &[TokenWithSpan]) -> bool {
    rest.first()
        .is_some_and(|first| first.token == Token::LParen)
        && outermost(rest)
            .find(|token| token.token != Token::Comma)
            .is_some_and(is_name)
}

/// Drops the `FROM` of `trim(BOTH FROM text)`, and marks each `ASOF JOIN` as the parser's `GLOBAL JOIN`.
/// The parser's own `ASOF` has another syntax than DuckDB's. `* EXCEPT (names)` becomes its `EXCLUDE`, in
/// which a name may have dots.
pub(super) fn with_known_keywords(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let keyword_at = |position: usize| tokens.get(position).map_or(NoKeyword, keyword);
    let mut respelled = Vec::with_capacity(tokens.len());
    for (position, token) in tokens.iter().enumerate() {
        let is_before_join = matches!(keyword_at(position + 1), JOIN | LEFT | INNER | RIGHT | FULL);
        match keyword(token) {
            FROM if position >= 3
                && keyword_at(position - 3) == TRIM
                && matches!(keyword_at(position - 1), BOTH | LEADING | TRAILING) => {}
            EXCEPT
                if position >= 1
                    && tokens[position - 1].token == Token::Mul
                    && tokens
                        .get(position + 1)
                        .is_some_and(|next| next.token == Token::LParen) =>
            {
                respelled.push(TokenWithSpan::new(
                    Token::make_keyword("EXCLUDE"),
                    token.span,
                ));
            }
            GLOBAL if is_before_join => {}
            ASOF if is_before_join => {
                respelled.push(TokenWithSpan::new(
                    Token::make_keyword("GLOBAL"),
                    token.span,
                ));
            }
            _ => respelled.push(token.clone()),
        }
    }
    respelled
}
