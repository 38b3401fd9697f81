//! Spark's words, literals and operators, respelled where the parser lacks them.

use datafusion::sql::sqlparser::{
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    parser::ParserError,
    tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Whitespace},
};

use super::Spark;

const MAX_TOKENS: usize = 1_000_000;

pub(super) fn of(text: &str, dialect: &Spark) -> Result<Vec<TokenWithSpan>, ParserError> {
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for mut next in Tokenizer::new(dialect, text).with_unescape(false).tokenize_with_location()? {
        let is_adjacent = tokens.last().is_some_and(|last| last.span.end == next.span.start);
        match (tokens.last_mut().map(|last| &mut last.token), &mut next.token) {
            (_, Token::Whitespace(Whitespace::MultiLineComment(hint))) if hint.starts_with('+') => {}
            (_, Token::Whitespace(_)) => continue,
            (Some(Token::Number(digits, false)), Token::Word(suffix))
                if is_adjacent && ["y", "s", "l", "f", "d", "bd"].contains(&&*suffix.value.to_lowercase()) =>
            {
                digits.push_str(&suffix.value);
                continue;
            }
            (_, Token::SingleQuotedString(text)) => *text = unescape(text, '\''),
            (_, Token::DoubleQuotedString(text)) => next.token = Token::SingleQuotedString(unescape(text, '"')),
            (_, Token::Word(word)) if let Some(quote) = word.quote_style => {
                word.value = word.value.replace(&format!("{quote}{quote}"), &quote.to_string())
            }
            _ => {}
        }
        tokens.push(next);
    }
    if tokens.len() > MAX_TOKENS {
        return Err(ParserError::ParserError(format!("the SQL is longer than {MAX_TOKENS} words and symbols")));
    }
    check_nesting(&tokens)?;
    mark_integer_division(&mut tokens);
    Ok(mark_materialized(tokens))
}

/// At its own limit the parser may try another reading, and then report what is wrong with that one.
fn check_nesting(tokens: &[TokenWithSpan]) -> Result<(), ParserError> {
    let (mut depth, mut negations) = (0_usize, 0);
    for TokenWithSpan { token, .. } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        negations = if keyword == Keyword::NOT { negations + 1 } else { 0 };
        depth += usize::from(matches!(token, Token::LParen | Token::LBracket) || keyword == Keyword::CASE);
        depth = depth
            .saturating_sub(usize::from(matches!(token, Token::RParen | Token::RBracket) || keyword == Keyword::END));
        if depth + negations > super::MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded);
        }
    }
    Ok(())
}

/// Takes `MATERIALIZED` out of `WITH name AS MATERIALIZED (...)`, and marks the closing parenthesis instead, by an empty span.
fn mark_materialized(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut kept, mut open) = (Vec::<TokenWithSpan>::new(), Vec::new());
    for mut next in tokens {
        if next.token == Token::LParen {
            let keyword = |token: &TokenWithSpan| {
                if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
            };
            let words = match kept.iter().rev().take(3).map(keyword).collect::<Vec<_>>()[..] {
                [Keyword::MATERIALIZED, Keyword::AS, _] => 1,
                [Keyword::MATERIALIZED, Keyword::NOT, Keyword::AS] => 2,
                _ => 0,
            };
            kept.truncate(kept.len() - words);
            open.push(words == 1);
        } else if next.token == Token::RParen && open.pop() == Some(true) {
            next.span = Span::empty();
        }
        kept.push(next);
    }
    kept
}

pub(crate) fn is_materialized(table: &super::ast::Cte) -> bool {
    table.closing_paren_token.0.span == Span::empty()
}

/// A backslash before any other character is dropped, except in `\%` and `\_`, which `LIKE` needs.
pub(super) fn unescape(raw: &str, quote: char) -> String {
    let (mut text, mut characters) = (String::new(), raw.chars());
    while let Some(character) = characters.next() {
        if character != '\\' && character != quote {
            text.push(character);
            continue;
        }
        let (next, rest) = (characters.next().unwrap_or(character), characters.as_str());
        let coded = |digits: usize| {
            char::from_u32(u32::from_str_radix(rest.get(..digits)?, 16).ok()?).map(|coded| (coded, digits))
        };
        match next {
            'u' | 'U' if let Some((coded, digits)) = coded(if next == 'u' { 4 } else { 8 }) => {
                text.push(coded);
                characters = rest[digits..].chars();
            }
            '%' | '_' => text.extend(['\\', next]),
            _ => text.push("0btnrZ".find(next).map_or(next, |position| b"\0\x08\t\n\r\x1a"[position].into())),
        }
    }
    text
}

/// Turns `DIV` between two operands into `//`, which the parser knows. Elsewhere `div` is a name.
fn mark_integer_division(tokens: &mut [TokenWithSpan]) {
    use Keyword::*;
    const BETWEEN_OPERANDS: [Keyword; 16] =
        [AND, OR, NOT, BY, ON, AS, CASE, WHEN, THEN, ELSE, DISTINCT, ALL, JOIN, IN, IS, BETWEEN];
    let is_operand = |token: &Token| match token {
        Token::Word(word) => {
            !BETWEEN_OPERANDS.contains(&word.keyword) && !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
        }
        other => matches!(other, Token::Number(..) | Token::SingleQuotedString(_)),
    };
    for index in 1..tokens.len().saturating_sub(1) {
        let (before, after) = (&tokens[index - 1].token, &tokens[index + 1].token);
        if matches!(&tokens[index].token, Token::Word(word) if word.keyword == DIV)
            && (is_operand(before) || matches!(before, Token::RParen | Token::RBracket))
            && (is_operand(after) || matches!(after, Token::LParen | Token::Minus | Token::Colon))
        {
            tokens[index].token = Token::DuckIntDiv;
        }
    }
}
