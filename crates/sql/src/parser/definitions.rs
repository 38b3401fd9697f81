//! The statements that define functions and variables, and `EXECUTE IMMEDIATE`.

use sqlparser::{
    ast::{Expr, ExprWithAlias},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::Token,
};

use super::{
    Assignment, Command, Immediate, NewFunction, NewVariables, Parameter, Parsed, Returns,
    check_chains, dialect::type_text, reader::Reader, select_of,
};

/// What may be said of a function before its body. None of it changes the answer.
const CHARACTERISTICS: [&str; 5] = [
    "language sql",
    "not deterministic",
    "deterministic",
    "contains sql",
    "reads sql data",
];

impl Reader<'_, '_> {
    /// Reads what follows `CREATE FUNCTION`.
    pub(super) fn function(&mut self, or_replace: bool, is_temporary: bool) -> Parsed<NewFunction> {
        let if_not_exists = self.take("if not exists");
        let name = self.table()?;
        if self.is_at("as") {
            return Err(ParserError::ParserError(
                "a function cannot be a Java class; write it in SQL, as in \
                 CREATE FUNCTION twice(x INT) RETURN 2 * x, or register one from Rust"
                    .into(),
            ));
        }
        let parameters = if self.parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            Vec::new()
        } else {
            self.list(Self::parameter)?
        };
        let returns = self.returns()?;
        while self.is_at("comment") || self.take_any(&CHARACTERISTICS).is_some() {
            self.comment()?;
        }

        self.one_of(&["return"])?;
        let start = self.parser.peek_token().span.start;
        let is_bare_query = self.at_query() && self.parser.peek_token_ref().token != Token::LParen;
        let body = if matches!(returns, Returns::Table(_)) {
            self.query()?;
            self.text_from(start)
        } else if is_bare_query {
            self.query()?;
            // The text may end in a comment.
            format!("({}\n)", self.text_from(start))
        } else {
            self.expression()?;
            self.text_from(start)
        };
        Ok(NewFunction {
            name,
            parameters,
            returns,
            body,
            is_temporary,
            or_replace,
            if_not_exists,
        })
    }

    fn parameter(&mut self) -> Parsed<Parameter> {
        let name = self.name()?;
        let data_type = self.data_type()?;
        let mut default = None;
        if self.take("default") {
            let start = self.parser.peek_token().span.start;
            self.expression()?;
            default = Some(self.text_from(start));
        }
        self.comment()?;
        Ok(Parameter {
            name,
            data_type,
            default,
        })
    }

    /// Reads `RETURNS type` or `RETURNS TABLE (columns)`, if either comes next.
    fn returns(&mut self) -> Parsed<Returns> {
        if !self.take("returns") {
            return Ok(Returns::Value(None));
        }
        if !self.take("table") {
            return Ok(Returns::Value(Some(self.data_type()?)));
        }
        if !self.at_list() {
            return Ok(Returns::Table(Vec::new()));
        }
        let column = |this: &mut Self| {
            let column = (this.name()?, this.data_type()?);
            this.comment()?;
            Ok(column)
        };
        Ok(Returns::Table(self.list(column)?))
    }

    /// Reads a type as text, up to whatever may follow it in these statements.
    fn data_type(&mut self) -> Parsed<String> {
        use Keyword::*;
        const ENDS: [Keyword; 8] = [
            COMMENT,
            CONTAINS,
            DEFAULT,
            DETERMINISTIC,
            LANGUAGE,
            NOT,
            READS,
            RETURN,
        ];
        type_text(self.parser, |word| ENDS.contains(&word))
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        check_chains(self.parser.parse_expr()?)
    }

    /// Reads a statement about variables, or `EXECUTE IMMEDIATE`, if one comes next.
    pub(super) fn variable_command(&mut self) -> Parsed<Option<Command>> {
        // In `SET var = 1`, the word is the name of a setting.
        let has_target = matches!(
            self.parser.peek_nth_token(2).token,
            Token::Word(_) | Token::LParen
        );
        let drops = [
            "drop temporary variable",
            "drop temporary var",
            "drop temp variable",
            "drop temp var",
        ];
        Ok(Some(if self.take("declare") {
            Command::Declare(self.declaration()?)
        } else if has_target && self.take_any(&["set variable", "set var"]).is_some() {
            Command::Assign(self.assignment()?)
        } else if self.take_any(&drops).is_some() {
            let if_exists = self.take("if exists");
            let name = self.variable()?;
            Command::DropVariable { name, if_exists }
        } else if self.take("execute immediate") {
            Command::Execute(self.immediate()?)
        } else {
            return Ok(None);
        }))
    }

    /// Reads a variable's name, and gives it in lower case and without any `system.session.`.
    fn variable(&mut self) -> Parsed<String> {
        for prefix in ["system", "session"] {
            if self.parser.peek_nth_token(1).token == Token::Period && self.take(prefix) {
                self.parser.advance_token();
            }
        }
        Ok(self.name()?.to_lowercase())
    }

    /// Reads one or more variables, with commas between them.
    fn variables(&mut self) -> Parsed<Vec<String>> {
        let mut names = vec![self.variable()?];
        while self.parser.consume_token(&Token::Comma) {
            names.push(self.variable()?);
        }
        Ok(names)
    }

    /// Reads what follows `DECLARE`.
    fn declaration(&mut self) -> Parsed<NewVariables> {
        let or_replace = self.take("or replace");
        self.take_any(&["variable", "var"]);
        let names = self.variables()?;
        let has_no_type = self.is_at("default") || self.parser.peek_token_ref().token == Token::Eq;
        let data_type = (!has_no_type).then(|| self.data_type()).transpose()?;
        let has_default = self.take("default") || self.parser.consume_token(&Token::Eq);
        Ok(NewVariables {
            names,
            data_type,
            default: has_default
                .then(|| self.expression().map(Box::new))
                .transpose()?,
            or_replace,
        })
    }

    /// Reads `a = value, b = value` or `(a, b) = (query)`.
    fn assignment(&mut self) -> Parsed<Assignment> {
        if self.parser.peek_token_ref().token == Token::LParen {
            let names = self.list(Self::variable)?;
            self.parser.expect_token(&Token::Eq)?;
            let query = self.query()?;
            return Ok(Assignment { names, query });
        }
        let mut names = Vec::new();
        let mut values = Vec::new();
        while names.is_empty() || self.parser.consume_token(&Token::Comma) {
            names.push(self.variable()?);
            self.parser.expect_token(&Token::Eq)?;
            values.push(self.expression()?);
        }
        let query = select_of(values);
        Ok(Assignment { names, query })
    }

    /// Reads what follows `EXECUTE IMMEDIATE`.
    fn immediate(&mut self) -> Parsed<Immediate> {
        let text = self.expression()?.into();
        let into = if self.take("into") {
            self.variables()?
        } else {
            Vec::new()
        };
        let argument = |parser: &mut Parser| {
            let expr = check_chains(parser.parse_expr()?)?;
            let has_alias = parser.parse_keyword(Keyword::AS);
            let alias = has_alias.then(|| parser.parse_identifier()).transpose()?;
            Ok(ExprWithAlias { expr, alias })
        };
        let arguments = if !self.take("using") {
            Vec::new()
        } else if self.at_list() {
            self.list(|this| argument(this.parser))?
        } else {
            self.parser.parse_comma_separated(argument)?
        };
        Ok(Immediate {
            text,
            into,
            arguments,
        })
    }
}
