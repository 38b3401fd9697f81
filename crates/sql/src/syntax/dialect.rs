//! Spark's expressions, on top of the parser's generic dialect.
//!
//! A type stays as text until it is resolved, so that SQL, schemas and options spell types alike.

use std::any::TypeId;

use datafusion::sql::sqlparser::{
    ast::*,
    dialect::{Dialect, GenericDialect, Precedence},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

use super::{Parsed, Quotes, reader::starts_query};

#[derive(Debug)]
pub(super) struct Spark(pub Quotes);

const UNITS: [&str; 9] = [
    "year",
    "month",
    "week",
    "day",
    "hour",
    "minute",
    "second",
    "millisecond",
    "microsecond",
];

macro_rules! supported {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Spark {
    supported! {
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier supports_lambda_functions
        supports_select_wildcard_except supports_select_wildcard_exclude supports_nested_comments supports_bang_not_operator
        supports_values_as_table_factor supports_select_item_multi_column_alias supports_string_literal_backslash_escape
        supports_comment_optimizer_hint supports_window_function_null_treatment_arg supports_bitwise_shift_operators
        supports_window_clause_named_window_reference supports_parens_around_table_factor supports_extract_comma_syntax
        supports_projection_trailing_commas supports_aliased_function_args supports_table_sample_before_alias
        supports_left_associative_joins_without_parens supports_string_literal_concatenation
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`' || (character == '"' && self.0 == Quotes::Names)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// `||` binds as `+` does, and a shift binds between those and `&`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::ShiftLeft | Token::ShiftRight => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        // `~` binds as tightly as a sign does.
        if parser.consume_token(&Token::Tilde) {
            let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
            return Some(operand.map(|operand| Expr::UnaryOp {
                op: UnaryOperator::BitwiseNot,
                expr: operand.into(),
            }));
        }
        let (Token::Word(word), next) = (
            &parser.peek_token_ref().token,
            &parser.peek_nth_token_ref(1).token,
        ) else {
            return None;
        };
        let is_subquery = starts_query(&parser.peek_nth_token_ref(2).token);
        let name = word.value.to_lowercase();
        let is_call = *next == Token::LParen;
        let read = match &*name {
            _ if word.quote_style.is_some() => return None,
            "cast" | "try_cast" if is_call => cast,
            "interval"
                if matches!(
                    next,
                    Token::SingleQuotedString(_) | Token::Number(..) | Token::Minus | Token::Plus
                ) =>
            {
                interval
            }
            "interval" | "user" | "current_user" | "session_user" | "current_catalog"
                if !is_call =>
            {
                |parser: &mut Parser| parser.parse_identifier().map(Expr::Identifier)
            }
            "timestamp_ltz" | "timestamp_ntz" if matches!(next, Token::SingleQuotedString(_)) => {
                |parser: &mut Parser| {
                    let data_type = type_named(parser.next_token().to_string());
                    Ok(Expr::TypedString(TypedString {
                        data_type,
                        value: parser.parse_value()?,
                        uses_odbc_syntax: false,
                    }))
                }
            }
            "not" if is_lambda_exists(parser, 1) => |parser: &mut Parser| {
                parser.advance_token();
                let operand =
                    parser.parse_subexpr(GenericDialect.prec_value(Precedence::UnaryNot))?;
                Ok(Expr::UnaryOp {
                    op: UnaryOperator::Not,
                    expr: operand.into(),
                })
            },
            // The parser has other ideas about these.
            "array" | "ceil" | "exists" | "floor" | "map" | "struct"
                if is_call && !is_subquery && (name != "exists" || is_lambda_exists(parser, 0)) =>
            {
                |parser: &mut Parser| {
                    parser
                        .parse_identifier()
                        .and_then(|name| parser.parse_function(name.into()))
                }
            }
            _ => return None,
        };
        Some(read(parser))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Parsed<Expr>> {
        let negated = is_word(parser.peek_token_ref(), Keyword::NOT);
        if is_list_that_starts_with_subquery(parser, negated.into()) {
            return Some(in_list(parser, left, negated));
        }
        parser.consume_token(&Token::DoubleColon).then(|| {
            let mut casts = std::iter::successors(Some(left), |own| {
                if let Expr::Cast { expr, .. } = own {
                    Some(expr)
                } else {
                    None
                }
            });
            if casts.nth(super::MAX_NESTING).is_some() {
                return Err(ParserError::RecursionLimitExceeded);
            }
            let data_type = type_named(type_text(parser, |_| true)?);
            Ok(Expr::Cast {
                kind: CastKind::DoubleColon,
                expr: left.clone().into(),
                data_type,
                format: None,
            })
        })
    }
}

fn is_word(token: &TokenWithSpan, keyword: Keyword) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == keyword)
}

/// The tokens in the parentheses that open so many tokens `ahead`, less all that lies inside
/// further ones.
fn enclosed<'a>(parser: &'a Parser, ahead: usize) -> impl Iterator<Item = &'a Token> {
    let mut depth = 0_usize;
    let tokens = (parser.index() + ahead..).map(|index| &parser.token_at(index).token);
    let with_depths = tokens.map_while(move |token| {
        depth += usize::from(*token == Token::LParen);
        depth = depth.saturating_sub(usize::from(*token == Token::RParen));
        (depth > 0 && *token != Token::EOF).then_some((token, depth))
    });
    with_depths
        .skip(1)
        .filter(|(_, depth)| *depth == 1)
        .map(|(token, _)| token)
}

/// Whether the function `exists(array, x -> …)` starts so many tokens `ahead`, and not the test of
/// a subquery.
fn is_lambda_exists(parser: &Parser, ahead: usize) -> bool {
    is_word(parser.peek_nth_token_ref(ahead), Keyword::EXISTS)
        && enclosed(parser, ahead + 1).any(|token| *token == Token::Arrow)
}

/// Whether something like `IN ((SELECT 1), 2)` starts so many tokens `ahead`. The parser would take
/// it for one subquery.
fn is_list_that_starts_with_subquery(parser: &Parser, ahead: usize) -> bool {
    use Keyword::*;
    let goes_on_with_query = |token: &Token| matches!(token, Token::Word(word) if [UNION, INTERSECT, EXCEPT, MINUS, ORDER, LIMIT, OFFSET].contains(&word.keyword));
    is_word(parser.peek_nth_token_ref(ahead), IN)
        && parser.peek_nth_token_ref(ahead + 2).token == Token::LParen
        && enclosed(parser, ahead + 1)
            .nth(1)
            .is_some_and(|after_first| !goes_on_with_query(after_first))
}

fn in_list(parser: &mut Parser, value: &Expr, negated: bool) -> Parsed<Expr> {
    if negated {
        parser.expect_keyword(Keyword::NOT)?;
    }
    parser.expect_keyword(Keyword::IN)?;
    parser.expect_token(&Token::LParen)?;
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::InList {
        expr: value.clone().into(),
        list,
        negated,
    })
}

pub(crate) fn type_named(text: String) -> DataType {
    DataType::Custom(Ident::new(text).into(), Vec::new())
}

pub(crate) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Function {
    let args = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(argument.into()))
        .collect();
    Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    }
}

fn cast(parser: &mut Parser) -> Parsed<Expr> {
    let kind = if parser.next_token().to_string().eq_ignore_ascii_case("cast") {
        CastKind::Cast
    } else {
        CastKind::TryCast
    };
    parser.expect_token(&Token::LParen)?;
    let expr = parser.parse_expr()?.into();
    parser.expect_keyword(Keyword::AS)?;
    let data_type = type_named(type_text(parser, |_| false)?);
    parser.expect_token(&Token::RParen).map(|_| Expr::Cast {
        kind,
        expr,
        data_type,
        format: None,
    })
}

/// A word and what follows it, up to a comma, a closing parenthesis or a word that `ends` it.
pub(super) fn type_text(parser: &mut Parser, ends: impl Fn(Keyword) -> bool) -> Parsed<String> {
    let mut text = String::new();
    let mut depth = 0_usize;
    loop {
        let token = parser.peek_token().token;
        let is_generic = ["array", "map", "struct"]
            .iter()
            .any(|name| text.to_lowercase().ends_with(name));
        depth = match &token {
            Token::Word(word) if depth > 0 || text.is_empty() || !ends(word.keyword) => depth,
            _ if text.is_empty() => return parser.expected("a type", parser.peek_token()),
            Token::LParen => depth + 1,
            Token::Lt if is_generic => depth + 1,
            _ if depth == 0 || token == Token::EOF => return Ok(text),
            Token::RParen | Token::Gt => depth - 1,
            Token::ShiftRight => depth.saturating_sub(2),
            _ => depth,
        };
        let is_spaced =
            matches!(token, Token::Word(_)) && text.ends_with(|last: char| !"<(".contains(last));
        text.push_str(if is_spaced { " " } else { "" });
        text.push_str(&match parser.next_token().token {
            Token::Word(word) if word.quote_style.is_some() => {
                format!("`{}`", word.value.replace('`', "``"))
            }
            other => other.to_string(),
        });
    }
}

/// All its numbers and units become one text.
fn interval(parser: &mut Parser) -> Parsed<Expr> {
    let mut words: Vec<String> = Vec::new();
    let is_unit = |token: &Token| match token {
        Token::Word(word) => UNITS.contains(&word.value.to_lowercase().trim_end_matches('s')),
        _ => false,
    };
    parser.next_token();
    loop {
        let signs = usize::from(matches!(
            parser.peek_token_ref().token,
            Token::Minus | Token::Plus
        ));
        let (Token::SingleQuotedString(value) | Token::Number(value, _)) =
            parser.peek_nth_token(signs).token
        else {
            break;
        };
        if !words.is_empty() && !is_unit(&parser.peek_nth_token_ref(signs + 1).token) {
            break;
        }
        let is_negated = signs > 0 && parser.next_token().token == Token::Minus;
        words.push(match value.strip_prefix('-') {
            _ if !is_negated => value,
            Some(positive) => positive.to_owned(),
            None => format!("-{}", value.trim_start_matches('+')),
        });
        parser.next_token();
        while is_unit(&parser.peek_token_ref().token) && (words.len() % 2 == 1) {
            words.push(parser.next_token().to_string());
            words.extend(parser.parse_keyword(Keyword::TO).then(|| "to".to_owned()));
        }
    }
    let (leading_field, leading_precision, last_field, fractional_seconds_precision) =
        Default::default();
    let value = Expr::value(Value::SingleQuotedString(words.join(" "))).into();
    Ok(Expr::Interval(Interval {
        value,
        leading_field,
        leading_precision,
        last_field,
        fractional_seconds_precision,
    }))
}
