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
    for mut next in Tokenizer::new(dialect, text)
        .with_unescape(false)
        .tokenize_with_location()?
    {
        let is_adjacent = tokens
            .last()
            .is_some_and(|last| last.span.end == next.span.start);
        match (
            tokens.last_mut().map(|last| &mut last.token),
            &mut next.token,
        ) {
            (_, Token::Whitespace(Whitespace::MultiLineComment(hint))) if hint.starts_with('+') => {
            }
            (_, Token::Whitespace(_)) => continue,
            (Some(Token::Number(..)), Token::Word(word))
                if is_adjacent && word.quote_style.is_none() =>
            {
                join_to_number(&mut tokens, &word.value, next.span)?;
                continue;
            }
            (_, Token::SingleQuotedString(text)) => *text = unescape(text, '\''),
            (_, Token::DoubleQuotedString(text)) => {
                next.token = Token::SingleQuotedString(unescape(text, '"'))
            }
            (_, Token::Word(word)) if let Some(quote) = word.quote_style => {
                word.value = word
                    .value
                    .replace(&format!("{quote}{quote}"), &quote.to_string())
            }
            _ => {}
        }
        tokens.push(next);
    }
    if tokens.len() > MAX_TOKENS {
        return Err(ParserError::ParserError(format!(
            "the SQL is longer than {MAX_TOKENS} words and symbols"
        )));
    }
    check_nesting(&tokens)?;
    mark_integer_division(&mut tokens);
    Ok(mark_materialized(enclose_values(tokens)))
}

/// The last of `tokens` is a number, which `letters` follow with no space. Together they are a
/// literal such as `30d`, or a name such as `30d_total`.
fn join_to_number(
    tokens: &mut Vec<TokenWithSpan>,
    letters: &str,
    span: Span,
) -> Result<(), ParserError> {
    let Some(TokenWithSpan {
        token: Token::Number(digits, is_long),
        span: first,
    }) = tokens.pop()
    else {
        unreachable!("the last token is a number")
    };
    let suffix = format!("{}{letters}", if is_long { "L" } else { "" });
    let text = format!("{digits}{suffix}");
    let span = first.union(&span);
    let is_name = |text: &str| {
        text.chars()
            .all(|character| character.is_alphanumeric() || character == '_')
    };
    if ["y", "s", "l", "f", "d", "bd"].contains(&&*suffix.to_lowercase()) {
        tokens.push(TokenWithSpan::new(Token::Number(text, false), span));
    } else if is_name(&text) {
        tokens.push(TokenWithSpan::new(Token::make_word(&text, None), span));
    } else if let Some(name) = text.strip_prefix('.')
        && is_name(name)
    {
        // The tokenizer has taken the dot in `t.30d_total` for a decimal point.
        tokens.extend(
            [Token::Period, Token::make_word(name, None)]
                .map(|token| TokenWithSpan::new(token, span)),
        );
    } else {
        return Err(ParserError::ParserError(format!(
            "{text} is neither a number nor a name{}",
            span.start
        )));
    }
    Ok(())
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token {
        word.keyword
    } else {
        Keyword::NoKeyword
    }
}

/// Makes `FROM VALUES (1), (2)` into `FROM (VALUES (1), (2))`, after which the parser takes a
/// `PIVOT`.
fn enclose_values(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut enclosed = Vec::with_capacity(tokens.len());
    let mut depth = 0_usize;
    // The depth of each `VALUES` whose rows have not ended yet.
    let mut open = Vec::new();
    let is_at = |position: usize, wanted: Token| {
        tokens
            .get(position)
            .is_some_and(|found| found.token == wanted)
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

/// At its own limit the parser may try another reading, and then report what is wrong with that
/// one.
fn check_nesting(tokens: &[TokenWithSpan]) -> Result<(), ParserError> {
    let mut depth = 0_usize;
    let mut negations = 0;
    for next in tokens {
        let token = &next.token;
        let keyword = keyword(next);
        negations = if keyword == Keyword::NOT {
            negations + 1
        } else {
            0
        };
        depth += usize::from(
            matches!(token, Token::LParen | Token::LBracket) || keyword == Keyword::CASE,
        );
        depth = depth.saturating_sub(usize::from(
            matches!(token, Token::RParen | Token::RBracket) || keyword == Keyword::END,
        ));
        if depth + negations > super::MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded);
        }
    }
    Ok(())
}

/// Takes `MATERIALIZED` out of `WITH name AS MATERIALIZED (...)`, and marks the closing parenthesis
/// instead, by an empty span.
fn mark_materialized(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut kept = Vec::<TokenWithSpan>::new();
    let mut open = Vec::new();
    for mut next in tokens {
        if next.token == Token::LParen {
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
    let mut text = String::new();
    let mut characters = raw.chars();
    while let Some(character) = characters.next() {
        if character != '\\' && character != quote {
            text.push(character);
            continue;
        }
        if character == '\\'
            && let Some((coded, rest)) = coded_character(characters.as_str())
        {
            text.push(coded);
            characters = rest.chars();
            continue;
        }
        match characters.next().unwrap_or(character) {
            next @ ('%' | '_') => text.extend(['\\', next]),
            next => text.push(
                "0btnrZ"
                    .find(next)
                    .map_or(next, |position| b"\0\x08\t\n\r\x1a"[position].into()),
            ),
        }
    }
    text
}

/// The character that is spelled by its number at the start of `text`, which follows a backslash,
/// and the rest of that.
fn coded_character(text: &str) -> Option<(char, &str)> {
    fn number(text: &str, length: usize, radix: u32) -> Option<(u32, &str)> {
        let (digits, rest) = text.split_at_checked(length)?;
        let number = digits.chars().try_fold(0, |number, digit| {
            Some(number * radix + digit.to_digit(radix)?)
        })?;
        Some((number, rest))
    }
    let (code, rest) = match text.split_at_checked(1)? {
        ("u", digits) => number(digits, 4, 16)?,
        ("U", digits) => number(digits, 8, 16)?,
        ("0" | "1", _) => number(text, 3, 8)?,
        _ => return None,
    };
    if let Some(character) = char::from_u32(code) {
        return Some((character, rest));
    }
    // Java spells a character above U+FFFF as a pair of surrogates.
    let (second, rest) = number(rest.strip_prefix("\\u")?, 4, 16)?;
    Some((
        char::decode_utf16([code as u16, second as u16])
            .next()?
            .ok()?,
        rest,
    ))
}

/// Turns `DIV` between two operands into `//`, which the parser knows. Elsewhere `div` is a name.
fn mark_integer_division(tokens: &mut [TokenWithSpan]) {
    use Keyword::*;
    const BETWEEN_OPERANDS: [Keyword; 16] = [
        AND, OR, NOT, BY, ON, AS, CASE, WHEN, THEN, ELSE, DISTINCT, ALL, JOIN, IN, IS, BETWEEN,
    ];
    let is_operand = |token: &Token| match token {
        Token::Word(word) => {
            !BETWEEN_OPERANDS.contains(&word.keyword)
                && !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
        }
        other => matches!(other, Token::Number(..) | Token::SingleQuotedString(_)),
    };
    for index in 1..tokens.len().saturating_sub(1) {
        let before = &tokens[index - 1];
        let after = &tokens[index + 1];
        let ends_operand =
            keyword(before) == END || matches!(before.token, Token::RParen | Token::RBracket);
        let starts_operand = keyword(after) == CASE
            || matches!(
                after.token,
                Token::LParen | Token::Minus | Token::Plus | Token::Tilde | Token::Colon
            );
        if keyword(&tokens[index]) == DIV
            && (ends_operand || is_operand(&before.token))
            && (starts_operand || is_operand(&after.token))
        {
            tokens[index].token = Token::DuckIntDiv;
        }
    }
}
