//! Spark's expressions, on top of the parser's generic dialect.
//!
//! A type stays as text until it is resolved, so that SQL, schemas and options spell types alike.

use std::any::TypeId;

use sqlparser::{
    ast::*,
    dialect::{Dialect, GenericDialect, Precedence},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

use super::{
    Parsed, Quotes, grouping_sets,
    reader::starts_query,
    table_argument::{self, TABLE_ARGUMENT},
};

/// The dialect that the parser is given.
#[derive(Debug)]
pub(super) struct Spark(pub Quotes);

/// The units of an interval literal, in the singular.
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

/// Turns on each of these features of the parser.
macro_rules! supported {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Spark {
    supported! {
        allow_extract_custom
        supports_aliased_function_args
        supports_bang_not_operator
        supports_bitwise_shift_operators
        supports_comment_optimizer_hint
        supports_cross_join_constraint
        supports_extract_comma_syntax
        supports_filter_during_aggregation
        supports_from_first_select
        supports_group_by_expr
        supports_group_by_with_modifier
        supports_lambda_functions
        supports_left_associative_joins_without_parens
        supports_nested_comments
        supports_parens_around_table_factor
        supports_pipe_operator
        supports_projection_trailing_commas
        supports_select_item_multi_column_alias
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
        supports_string_literal_backslash_escape
        supports_string_literal_concatenation
        supports_table_sample_before_alias
        supports_table_versioning
        supports_values_as_table_factor
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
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

    /// `||` binds as `+` does, and a shift binds between those and `&`. The colon of `v:name` binds as `::`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::ShiftLeft | Token::ShiftRight => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            Token::Colon
                if matches!(
                    parser.peek_nth_token_ref(1).token,
                    Token::Word(_) | Token::LBracket
                ) =>
            {
                Some(Ok(self.prec_value(Precedence::DoubleColon)))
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

        if is_tuple_with_names(parser) {
            return Some(parser.parse_function(Ident::new("struct").into()));
        }

        let Token::Word(word) = &parser.peek_token_ref().token else {
            return None;
        };
        if word.quote_style.is_some() {
            return None;
        }
        let name = word.value.to_lowercase();
        let next = &parser.peek_nth_token_ref(1).token;
        let is_call = *next == Token::LParen;
        let is_plain_call = is_call && !starts_query(&parser.peek_nth_token_ref(2).token);
        let is_before_text = matches!(next, Token::SingleQuotedString(_));
        let is_before_hex = matches!(next, Token::SingleQuotedString(digits) if digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let is_before_number = matches!(next, Token::Number(..) | Token::Minus | Token::Plus);

        Some(match &*name {
            "cast" | "try_cast" if is_call => cast(parser),
            TABLE_ARGUMENT if is_call => table_argument::parse(parser),
            grouping_sets::WORD => grouping_sets::parse(parser),
            "interval" if is_before_text || is_before_number => interval(parser),
            "interval" | "user" | "current_user" | "session_user" | "current_catalog"
                if !is_call =>
            {
                parser.parse_identifier().map(Expr::Identifier)
            }
            "timestamp_ltz" | "timestamp_ntz" if is_before_text => typed_string(parser),
            "x" if is_before_hex => spaced_hex_literal(parser),
            "not" if is_lambda_exists(parser, 1) => negation(parser),
            // The parser has a syntax of its own for these, which are ordinary functions in Spark.
            "array" | "ceil" | "current_catalog" | "floor" | "map" | "struct" if is_plain_call => {
                plain_call(parser)
            }
            "exists" if is_plain_call && is_lambda_exists(parser, 0) => plain_call(parser),
            _ => return None,
        })
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Parsed<Expr>> {
        let negated = is_word(parser.peek_token_ref(), Keyword::NOT);
        if is_list_that_starts_with_subquery(parser, negated.into()) {
            return Some(in_list(parser, left, negated));
        }
        if parser.peek_token_ref().span.end == parser.peek_nth_token_ref(1).span.start
            && parser.consume_tokens(&[Token::ShiftRight, Token::Gt])
        {
            let distance = parser.parse_subexpr(self.prec_value(Precedence::PlusMinus) - 1);
            let shift = |distance| call("shiftrightunsigned", [left.clone(), distance]);
            return Some(distance.map(shift).map(Expr::Function));
        }
        if parser.consume_token(&Token::DoubleColon) {
            return Some(double_colon_cast(parser, left));
        }
        None
    }
}

fn is_word(token: &TokenWithSpan, keyword: Keyword) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == keyword)
}

/// The tokens in the parentheses that open so many tokens `ahead`. Of a further pair of parentheses
/// inside them, only the closing one is given.
fn enclosed<'a>(parser: &'a Parser, ahead: usize) -> impl Iterator<Item = &'a Token> {
    let mut depth = 0_usize;
    let mut index = parser.index() + ahead;
    let tokens = std::iter::from_fn(move || {
        loop {
            let token = &parser.token_at(index).token;
            index += 1;
            match token {
                Token::LParen => depth += 1,
                Token::RParen => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth == 0 || *token == Token::EOF {
                return None;
            }
            if depth == 1 {
                return Some(token);
            }
        }
    });
    // The first token is the opening parenthesis itself.
    tokens.skip(1)
}

/// Whether something like `(1 AS a, 2 AS b)` comes next, which is a struct.
fn is_tuple_with_names(parser: &Parser) -> bool {
    let is_as = |token: &Token| matches!(token, Token::Word(word) if word.keyword == Keyword::AS);
    parser.peek_token_ref().token == Token::LParen
        && !enclosed(parser, 0).any(starts_query)
        && enclosed(parser, 0).any(is_as)
        && enclosed(parser, 0).any(|token| *token == Token::Comma)
        && !is_word(parser.peek_nth_token_ref(1), Keyword::FROM)
}

/// `X 'FF'`, which the tokenizer knows only without the space.
fn spaced_hex_literal(parser: &mut Parser) -> Parsed<Expr> {
    parser.advance_token();
    let digits = parser.parse_literal_string()?;
    Ok(Expr::value(Value::HexStringLiteral(digits)))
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
    let goes_on_with_query = |token: &Token| match token {
        Token::Word(word) => {
            [UNION, INTERSECT, EXCEPT, MINUS, ORDER, LIMIT, OFFSET].contains(&word.keyword)
        }
        _ => false,
    };
    is_word(parser.peek_nth_token_ref(ahead), IN)
        && parser.peek_nth_token_ref(ahead + 2).token == Token::LParen
        && enclosed(parser, ahead + 1)
            .nth(1)
            .is_some_and(|after_first| !goes_on_with_query(after_first))
}

/// Reads `IN (…)` or `NOT IN (…)` after `value`, as a list of expressions.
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

/// A type that is only its text, for the analyzer to read.
pub fn type_named(text: String) -> DataType {
    DataType::Custom(Ident::new(text).into(), Vec::new())
}

/// The syntax tree of a plain call, `name(arguments)`.
pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Function {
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

/// Reads a name and its arguments as an ordinary function call.
fn plain_call(parser: &mut Parser) -> Parsed<Expr> {
    let name = parser.parse_identifier()?;
    parser.parse_function(name.into())
}

/// Reads `NOT` and its operand.
fn negation(parser: &mut Parser) -> Parsed<Expr> {
    parser.advance_token();
    let operand = parser.parse_subexpr(GenericDialect.prec_value(Precedence::UnaryNot))?;
    Ok(Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: operand.into(),
    })
}

/// Reads a literal such as `TIMESTAMP_NTZ '2024-05-02 10:00'`.
fn typed_string(parser: &mut Parser) -> Parsed<Expr> {
    let data_type = type_named(parser.next_token().to_string());
    Ok(Expr::TypedString(TypedString {
        data_type,
        value: parser.parse_value()?,
        uses_odbc_syntax: false,
    }))
}

/// Reads the type in `value::type`, whose colons have been consumed.
fn double_colon_cast(parser: &mut Parser, value: &Expr) -> Parsed<Expr> {
    let mut casts = std::iter::successors(Some(value), |outer| match outer {
        Expr::Cast { expr, .. } => Some(expr),
        _ => None,
    });
    if casts.nth(super::MAX_NESTING).is_some() {
        return Err(ParserError::RecursionLimitExceeded);
    }
    // Only an interval's type has several words. After any other, a word is an alias or an operator.
    let is_interval = is_word(parser.peek_token_ref(), Keyword::INTERVAL);
    let ends = |word| {
        use Keyword::*;
        !(is_interval && matches!(word, YEAR | MONTH | DAY | HOUR | MINUTE | SECOND | TO))
    };
    let data_type = type_named(type_text(parser, ends)?);
    Ok(Expr::Cast {
        kind: CastKind::DoubleColon,
        expr: value.clone().into(),
        data_type,
        format: None,
    })
}

/// Reads `CAST(value AS type)` or `TRY_CAST(value AS type)`.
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
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Cast {
        kind,
        expr,
        data_type,
        format: None,
    })
}

/// Reads a type as text: a word and what follows it, up to a comma, a closing parenthesis or a word
/// that `ends` it.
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
        if is_spaced {
            text.push(' ');
        }
        text.push_str(&match parser.next_token().token {
            Token::Word(word) if word.quote_style.is_some() => super::in_backticks(&word.value),
            other => other.to_string(),
        });
    }
}

/// Reads an interval literal, and joins all its numbers and units into one text, such as `1 day -2
/// hours`.
fn interval(parser: &mut Parser) -> Parsed<Expr> {
    let mut words: Vec<String> = Vec::new();
    parser.next_token();
    loop {
        let has_sign = matches!(parser.peek_token_ref().token, Token::Minus | Token::Plus);
        let signs = usize::from(has_sign);
        let (Token::SingleQuotedString(value) | Token::Number(value, _)) =
            parser.peek_nth_token(signs).token
        else {
            break;
        };
        if !words.is_empty() && !is_unit(&parser.peek_nth_token_ref(signs + 1).token) {
            break;
        }

        let sign = if has_sign {
            Some(parser.next_token().token)
        } else {
            None
        };
        if sign != Some(Token::Minus) {
            words.push(value);
        } else if let Some(positive) = value.strip_prefix('-') {
            words.push(positive.to_owned());
        } else {
            words.push(format!("-{}", value.trim_start_matches('+')));
        }
        parser.next_token();

        // A unit may follow a number or a `TO`, each of which leaves an odd number of words.
        while is_unit(&parser.peek_token_ref().token) && words.len() % 2 == 1 {
            words.push(parser.next_token().to_string());
            if parser.parse_keyword(Keyword::TO) {
                words.push("to".to_owned());
            }
        }
    }

    Ok(Expr::Interval(Interval {
        value: Expr::value(Value::SingleQuotedString(words.join(" "))).into(),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}

fn is_unit(token: &Token) -> bool {
    match token {
        Token::Word(word) => UNITS.contains(&word.value.to_lowercase().trim_end_matches('s')),
        _ => false,
    }
}
