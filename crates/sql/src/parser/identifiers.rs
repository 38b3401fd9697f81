//! `IDENTIFIER(text)`, which makes a name of constant text wherever a name may stand. The name is put in
//! backticks, so it never becomes any other SQL.

use sqlparser::{ast::Expr, parser::Parser, tokenizer::Token};

use super::{
    Parsed, Quotes, parse,
    pieces::{Kind, pieces},
};
use crate::{Error, Result};

const WORD: &str = "identifier";

/// `script` with the same name in the place of each `IDENTIFIER(…)`. All else stays on its line and column.
pub(super) fn with_placeholders(script: &str, quotes: Quotes) -> Result<String> {
    replace_each(script, quotes, |whole, _| {
        let blank = |character| if character == '\n' { '\n' } else { ' ' };
        Ok(WORD
            .chars()
            .chain(whole[WORD.len()..].chars().map(blank))
            .collect())
    })
}

/// Whether `statement` may have an `IDENTIFIER(…)`.
pub(crate) fn may_have(statement: &str) -> bool {
    let mut stretches = statement.as_bytes().windows(WORD.len());
    stretches.any(|stretch| stretch.eq_ignore_ascii_case(WORD.as_bytes()))
}

/// `statement` with a name in the place of each `IDENTIFIER(…)`. `evaluate` gives the text that an
/// expression stands for.
pub(crate) fn with_names(
    statement: &str,
    quotes: Quotes,
    evaluate: &dyn Fn(&Expr) -> Result<String>,
) -> Result<String> {
    replace_each(statement, quotes, |whole, argument| {
        let pieces = parse(argument, quotes, adjacent_values)
            .or_else(|_| super::expression(argument, quotes).map(|whole| vec![whole]))?;
        let text = pieces.iter().map(evaluate).collect::<Result<String>>()?;
        let parts = parse(&text, Quotes::Text, |parser| {
            parser.parse_multipart_identifier()
        })
        .map_err(|_| Error::Plan(format!("IDENTIFIER takes a name, and '{text}' is none")))?;
        let quoted = parts.iter().map(|part| super::in_backticks(&part.value));
        Ok(quoted.collect::<Vec<_>>().join(".") + &"\n".repeat(whole.matches('\n').count()))
    })
}

/// Reads texts and parameters that follow each other, as in `:database '.' :table`, which Spark joins.
fn adjacent_values(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    let mut values = Vec::new();
    while values.is_empty() || parser.peek_token_ref().token != Token::EOF {
        values.push(Expr::Value(parser.parse_value()?));
    }
    Ok(values)
}

/// `script` with each `IDENTIFIER(argument)` replaced by what `replace` makes of it and of its argument.
fn replace_each(
    script: &str,
    quotes: Quotes,
    replace: impl Fn(&str, &str) -> Result<String>,
) -> Result<String> {
    if !may_have(script) {
        return Ok(script.to_owned());
    }
    let mut output = String::new();
    let mut copied = 0;
    // Where the clause that is open and its argument start, and how many parentheses are open in it.
    let mut open: Option<(usize, usize)> = None;
    let mut depth = 0;
    for (offset, parenthesis) in parentheses(script, quotes) {
        match (open, parenthesis) {
            (None, "(") if let Some(start) = start_of_clause(&script[..offset]) => {
                open = Some((start, offset + 1));
            }
            (None, _) => {}
            (Some(_), "(") => depth += 1,
            (Some(_), _) if depth > 0 => depth -= 1,
            (Some((start, argument)), _) => {
                output += &script[copied..start];
                output += &replace(&script[start..=offset], &script[argument..offset])?;
                copied = offset + 1;
                open = None;
            }
        }
    }
    Ok(output + &script[copied..])
}

/// Each parenthesis outside quotes and comments, with its offset.
fn parentheses(script: &str, quotes: Quotes) -> Vec<(usize, &str)> {
    let mut found = Vec::new();
    let mut start = 0;
    for piece in pieces(script, quotes) {
        if piece.kind == Kind::Code {
            let own = piece.text.match_indices(['(', ')']);
            found.extend(own.map(|(offset, parenthesis)| (start + offset, parenthesis)));
        }
        start += piece.text.len();
    }
    found
}

/// Where the word `IDENTIFIER` starts, if `code` ends with it.
fn start_of_clause(code: &str) -> Option<usize> {
    let code = code.trim_end_matches(' ');
    let (before, word) = code.split_at_checked(code.len().checked_sub(WORD.len())?)?;
    let is_whole_word =
        !before.ends_with(|last: char| last.is_alphanumeric() || "_:".contains(last));
    (is_whole_word && word.eq_ignore_ascii_case(WORD)).then_some(before.len())
}
