//! The pieces of a statement: keywords, names, lists and queries.

use datafusion::sql::sqlparser::{
    ast::{Ident, Query},
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Location, Token},
};

use super::{Parsed, limited};

pub(super) struct Reader<'a, 'b> {
    pub parser: &'a mut Parser<'b>,
    /// The whole script.
    pub text: &'a str,
}

impl Reader<'_, '_> {
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        self.parser.expect_token(&Token::RParen).map(|_| items)
    }

    pub fn name(&mut self) -> Parsed<String> {
        self.parser
            .parse_identifier()
            .map(|Ident { value, .. }| value)
    }

    /// There is one database.
    pub fn table(&mut self) -> Parsed<String> {
        if self.is_at("default") && self.parser.peek_nth_token(1).token == Token::Period {
            (0..2).for_each(|_| self.parser.advance_token());
        }
        self.name()
    }

    pub fn query(&mut self) -> Parsed<Box<Query>> {
        limited(self.parser.parse_query()?)
    }

    pub fn at_query(&self) -> bool {
        let first = (0..)
            .map(|ahead| self.parser.peek_nth_token(ahead).token)
            .take(super::MAX_NESTING)
            .find(|token| *token != Token::LParen);
        first.is_none_or(|first| starts_query(&first))
    }

    /// Whether a parenthesis comes next that does not open a query.
    pub fn at_list(&self) -> bool {
        self.parser.peek_token_ref().token == Token::LParen && !self.at_query()
    }

    /// What has been read since `start`, as it was written.
    pub fn text_from(&self, start: Location) -> String {
        let offset = |place: Location| {
            let line: usize = self
                .text
                .split_inclusive('\n')
                .take(place.line as usize - 1)
                .map(str::len)
                .sum();
            self.text[line..]
                .char_indices()
                .nth(place.column as usize - 1)
                .map_or(self.text.len(), |(offset, _)| line + offset)
        };
        let next = self.parser.peek_token();
        self.text[offset(start)..if next.token == Token::EOF {
            self.text.len()
        } else {
            offset(next.span.start)
        }]
            .trim_end()
            .to_owned()
    }

    pub fn is_at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| {
            match &self.parser.peek_nth_token_ref(ahead).token {
                Token::Word(found) => {
                    found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word)
                }
                _ => false,
            }
        })
    }

    pub fn take(&mut self, words: &str) -> bool {
        self.is_at(words)
            .then(|| words.split(' ').for_each(|_| self.parser.advance_token()))
            .is_some()
    }

    pub fn any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.take(words))
    }

    pub fn one_of(&mut self, choices: &[&'static str]) -> Parsed<&'static str> {
        self.any(choices).map_or_else(
            || {
                self.parser.expected(
                    &choices.join(" or ").to_uppercase(),
                    self.parser.peek_token(),
                )
            },
            Ok,
        )
    }
}

pub(super) fn starts_query(token: &Token) -> bool {
    matches!(token, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES))
}
