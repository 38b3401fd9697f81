//! Spark's words, literals and operators, respelled where the parser lacks them.

use sqlparser::{
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    parser::ParserError,
    tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Whitespace},
};

use super::{
    Spark,
    grouping_sets::with_sets_as_calls,
    pipes::with_steps_as_queries,
    query_forms::{with_known_keywords, with_select_lists},
    time_travel::with_known_time_travel,
    values::{enclose_values, with_rows_in_parentheses},
};

const MAX_TOKENS: usize = 1_000_000;

/// The tokens of `text` as the parser is to see them: with escapes resolved, with hints but no
/// other comments or whitespace, and with Spark's own forms respelled.
pub(super) fn tokenize(text: &str, dialect: &Spark) -> Result<Vec<TokenWithSpan>, ParserError> {
    let raw_tokens = Tokenizer::new(dialect, text)
        .with_unescape(false)
        .tokenize_with_location()?;
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    let mut question_marks = 0;
    for mut next in raw_tokens {
        let touches_number = tokens.last().is_some_and(|last| {
            matches!(last.token, Token::Number(..)) && last.span.end == next.span.start
        });
        match &mut next.token {
            Token::Whitespace(Whitespace::MultiLineComment(hint)) if hint.starts_with('+') => {}
            Token::Whitespace(_) => continue,
            Token::Word(word) if touches_number && word.quote_style.is_none() => {
                join_to_number(&mut tokens, &word.value, next.span)?;
                continue;
            }
            Token::Placeholder(name) if name == "?" => {
                question_marks += 1;
                *name = numbered_parameter(question_marks);
            }
            Token::SingleQuotedString(text) => *text = unescape(text, '\''),
            Token::DoubleQuotedString(text) => {
                next.token = Token::SingleQuotedString(unescape(text, '"'));
            }
            Token::Word(word) if let Some(quote) = word.quote_style => {
                let doubled = format!("{quote}{quote}");
                word.value = word.value.replace(&doubled, &quote.to_string());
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
    let tokens = with_known_time_travel(tokens);
    let tokens =
        with_rows_in_parentheses(with_sets_as_calls(with_known_keywords(&tokens)), dialect);
    let tokens = with_steps_as_queries(with_select_lists(&tokens));
    Ok(mark_materialized(enclose_values(tokens)))
}

/// The name of the `?` that has this number in its script, from 1. No token is written so.
pub fn numbered_parameter(number: usize) -> String {
    format!("?#{number}")
}

/// Joins `letters` to the number at the end of `tokens`, which they follow with no space. Together
/// they are a literal such as `30d`, or a name such as `30d_total`.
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
        tokens.push(TokenWithSpan::new(Token::Period, span));
        tokens.push(TokenWithSpan::new(Token::make_word(name, None), span));
    } else {
        return Err(ParserError::ParserError(format!(
            "{text} is neither a number nor a name{}",
            span.start
        )));
    }
    Ok(())
}

pub(super) fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token {
        word.keyword
    } else {
        Keyword::NoKeyword
    }
}

/// Fails if brackets, `CASE`s and `NOT`s nest too deep. This is not left to the parser, which at
/// its own limit may try another reading, and then report what is wrong with that one.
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
        if matches!(token, Token::LParen | Token::LBracket) || keyword == Keyword::CASE {
            depth += 1;
        } else if matches!(token, Token::RParen | Token::RBracket) || keyword == Keyword::END {
            depth = depth.saturating_sub(1);
        }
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
    // For each open parenthesis, whether it encloses a materialized query.
    let mut open = Vec::new();
    for mut next in tokens {
        if next.token == Token::LParen {
            let latest_first: Vec<Keyword> = kept.iter().rev().take(3).map(keyword).collect();
            let (dropped_words, is_materialized) = match latest_first[..] {
                [Keyword::MATERIALIZED, Keyword::AS, _] => (1, true),
                [Keyword::MATERIALIZED, Keyword::NOT, Keyword::AS] => (2, false),
                _ => (0, false),
            };
            kept.truncate(kept.len() - dropped_words);
            open.push(is_materialized);
        } else if next.token == Token::RParen && open.pop() == Some(true) {
            next.span = Span::empty();
        }
        kept.push(next);
    }
    kept
}

/// Whether a table of `WITH` was written with `AS MATERIALIZED`.
pub(crate) fn is_materialized(table: &super::ast::Cte) -> bool {
    table.closing_paren_token.0.span == Span::empty()
}

/// Resolves the escapes and the doubled quotes in the text between a string's quotes.
///
/// A backslash that starts no escape is dropped, except in `\%` and `\_`, which `LIKE` needs.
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
            '0' => text.push('\0'),
            'b' => text.push('\x08'),
            't' => text.push('\t'),
            'n' => text.push('\n'),
            'r' => text.push('\r'),
            'Z' => text.push('\x1a'),
            next => text.push(next),
        }
    }
    text
}

/// Reads an escape that spells a character by its number, such as `u00e9` or `101`. `text` starts
/// after the backslash. Gives the character and the rest of `text`.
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
    let mut decoded = char::decode_utf16([code as u16, second as u16]);
    Some((decoded.next()?.ok()?, rest))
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
