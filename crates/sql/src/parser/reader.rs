//! Reads the parts that statements are made of: keywords, names, lists and queries.

use fatwood_functions::library::CATALOG;
use sqlparser::{
    ast::{Ident, Query},
    dialect::{Dialect, GenericDialect, Precedence},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token},
};

use super::{Parsed, check_chains};

/// A parser, with shorthands for the grammar of statements.
pub(super) struct Reader<'a, 'b> {
    pub parser: &'a mut Parser<'b>,
    /// The whole script.
    pub text: &'a str,
}

impl Reader<'_, '_> {
    /// Reads one or more items in parentheses, with commas between them.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        self.parser.expect_token(&Token::RParen)?;
        Ok(items)
    }

    pub fn name(&mut self) -> Parsed<String> {
        self.parser
            .parse_identifier()
            .map(|Ident { value, .. }| value)
    }

    /// Reads the name of a table, a view or a function, as `name` or `database.name`.
    pub fn table(&mut self) -> Parsed<String> {
        let name = self.database()?;
        if self.parser.consume_token(&Token::Period) {
            return Ok(format!("{name}.{}", self.name()?));
        }
        Ok(name)
    }

    /// Reads a name, and drops that of the catalog before it.
    pub fn database(&mut self) -> Parsed<String> {
        let is_qualified = self.parser.peek_nth_token(1).token == Token::Period;
        let name = self.name()?;
        if is_qualified && name.eq_ignore_ascii_case(CATALOG) {
            self.parser.advance_token();
            return self.name();
        }
        Ok(name)
    }

    /// Reads `COMMENT 'text'`, if it comes next.
    pub fn comment(&mut self) -> Parsed<Option<String>> {
        let is_there = self.take("comment");
        is_there
            .then(|| self.parser.parse_literal_string())
            .transpose()
    }

    /// Reads an expression, and gives it as it was written.
    pub fn expression_text(&mut self) -> Parsed<String> {
        let start = self.parser.peek_token().span.start;
        // Below this, `NOT` would be taken for the start of an operator.
        let above_not = GenericDialect.prec_value(Precedence::Between);
        check_chains(self.parser.parse_subexpr(above_not)?)?;
        Ok(self.text_from(start))
    }

    /// Fails, since `what` is not built.
    pub fn refuse<T>(&self, what: &str) -> Parsed<T> {
        let place = self.parser.get_current_token().span.start;
        Err(ParserError::ParserError(format!(
            "not supported{place}: {what}"
        )))
    }

    pub fn query(&mut self) -> Parsed<Box<Query>> {
        check_chains(self.parser.parse_query()?)
    }

    /// Whether a query comes next, perhaps in parentheses.
    pub fn at_query(&self) -> bool {
        let first = (0..)
            .map(|ahead| self.parser.peek_nth_token(ahead).token)
            .take(super::MAX_NESTING)
            .find(|token| *token != Token::LParen);
        self.is_at("from") || first.is_none_or(|first| starts_query(&first))
    }

    /// Whether a parenthesis comes next that does not open a query.
    pub fn at_list(&self) -> bool {
        self.parser.peek_token_ref().token == Token::LParen && !self.at_query()
    }

    /// What has been read since `start`, as it was written.
    pub fn text_from(&self, start: Location) -> String {
        let next = self.parser.peek_token();
        let end = if next.token == Token::EOF {
            self.text.len()
        } else {
            self.offset_of(next.span.start)
        };
        self.text[self.offset_of(start)..end].trim_end().to_owned()
    }

    /// The byte offset in the script of a line and a column, which both count from 1.
    fn offset_of(&self, place: Location) -> usize {
        let earlier_lines = self
            .text
            .split_inclusive('\n')
            .take(place.line as usize - 1);
        let line_start: usize = earlier_lines.map(str::len).sum();
        self.text[line_start..]
            .char_indices()
            .nth(place.column as usize - 1)
            .map_or(self.text.len(), |(offset, _)| line_start + offset)
    }

    /// Whether `words`, such as `"if not exists"`, come next, in any case and without quotes.
    pub fn is_at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| {
            match &self.parser.peek_nth_token_ref(ahead).token {
                Token::Word(next) => {
                    next.quote_style.is_none() && next.value.eq_ignore_ascii_case(word)
                }
                _ => false,
            }
        })
    }

    /// Consumes `words` if they come next, and says whether they did.
    pub fn take(&mut self, words: &str) -> bool {
        if !self.is_at(words) {
            return false;
        }
        for _ in words.split(' ') {
            self.parser.advance_token();
        }
        true
    }

    /// Consumes the first of `choices` that comes next, and gives it.
    pub fn take_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let choice = choices.iter().find(|words| self.is_at(words))?;
        self.take(choice);
        Some(choice)
    }

    /// Consumes the first of `choices` that comes next, and fails if none does.
    pub fn one_of(&mut self, choices: &[&'static str]) -> Parsed<&'static str> {
        if let Some(choice) = self.take_any(choices) {
            return Ok(choice);
        }
        let expected = choices.join(" or ").to_uppercase();
        self.parser.expected(&expected, self.parser.peek_token())
    }
}

/// Whether a query can start with this word.
pub(super) fn starts_query(token: &Token) -> bool {
    let Token::Word(word) = token else {
        return false;
    };
    matches!(
        word.keyword,
        Keyword::SELECT | Keyword::WITH | Keyword::VALUES
    )
}
