//! Syntax that the parser's generic dialect lacks, respelled before it is parsed.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::{
    keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS},
    tokenizer::{Span, Token, TokenWithSpan},
};

/// Turns `DIV` between two operands into `//`, which the parser knows. Elsewhere `div` is a name.
pub(super) fn mark_integer_division(tokens: &mut [TokenWithSpan]) {
    use Keyword::*;
    const BETWEEN_OPERANDS: [Keyword; 16] =
        [AND, OR, NOT, BY, ON, AS, CASE, WHEN, THEN, ELSE, DISTINCT, ALL, JOIN, IN, IS, BETWEEN];
    let is_operand = |token: &Token| match token {
        Token::Word(word) => {
            !BETWEEN_OPERANDS.contains(&word.keyword) && !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
        }
        other => matches!(other, Token::Number(..)),
    };
    for index in 1..tokens.len().saturating_sub(1) {
        let (before, after) = (&tokens[index - 1].token, &tokens[index + 1].token);
        if matches!(&tokens[index].token, Token::Word(word) if word.keyword == DIV)
            && (is_operand(before) || matches!(before, Token::RParen | Token::RBracket))
            && (is_operand(after) || matches!(after, Token::LParen | Token::Minus))
        {
            tokens[index].token = Token::DuckIntDiv;
        }
    }
}

/// Removes the last word of each `AS MATERIALIZED` before a parenthesis, and gives the places where those close.
pub(super) fn take_materialized(tokens: &mut Vec<TokenWithSpan>) -> BTreeSet<Span> {
    let is = |token: &TokenWithSpan, keyword| matches!(&token.token, Token::Word(word) if word.keyword == keyword);
    let (mut kept, mut open, mut closings) = (Vec::new(), Vec::new(), BTreeSet::new());
    for token in tokens.drain(..) {
        if token.token == Token::LParen {
            let is_marked = matches!(&kept[..], [.., a, b] if is(a, Keyword::AS) && is(b, Keyword::MATERIALIZED));
            kept.pop_if(|_| is_marked);
            open.push(is_marked);
        } else if token.token == Token::RParen && open.pop() == Some(true) {
            closings.insert(token.span);
        }
        kept.push(token);
    }
    *tokens = kept;
    closings
}
