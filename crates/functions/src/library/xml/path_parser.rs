//! The syntax of XPath 1.0, without variables and the axis of namespaces.

use super::{
    document::{Kind, may_continue_name, may_start_name},
    path_functions::Function,
};
use crate::library::fold::Checked;

/// Brackets, calls and signs lie at most so deep inside each other.
const MAX_DEPTH: usize = 32;

pub(super) enum Expression {
    Number(f64),
    Text(String),
    Negative(Box<Self>),
    /// An operand, and each operator that is applied to the result so far, with its right operand.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    Call(Function, Vec<Self>),
    /// The node at which the expression is evaluated.
    Context,
    Root,
    /// The nodes of an expression that pass some predicates, and then the steps that lead on from them.
    Path {
        start: Box<Self>,
        predicates: Vec<Self>,
        steps: Vec<Step>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Union,
}

/// The operators from the loosest to the tightest. Only a sign binds between the last two levels.
const LEVELS: [&[(&str, Operator)]; 7] = [
    &[("or", Operator::Or)],
    &[("and", Operator::And)],
    &[("=", Operator::Equal), ("!=", Operator::NotEqual)],
    &[
        ("<=", Operator::LessOrEqual),
        ("<", Operator::Less),
        (">=", Operator::GreaterOrEqual),
        (">", Operator::Greater),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[
        ("*", Operator::Multiply),
        ("div", Operator::Divide),
        ("mod", Operator::Remainder),
    ],
    &[("|", Operator::Union)],
];

/// The way from a node to those along an axis that pass a test and some predicates.
pub(super) struct Step {
    pub axis: Axis,
    /// The kind that a node must have, if any.
    pub kind: Option<Kind>,
    /// The name that a node must have after its prefix, if any.
    pub name: Option<String>,
    pub predicates: Vec<Expression>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Itself,
    Parent,
    Preceding,
    PrecedingSibling,
}

impl Axis {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "ancestor" => Self::Ancestor,
            "ancestor-or-self" => Self::AncestorOrSelf,
            "attribute" => Self::Attribute,
            "child" => Self::Child,
            "descendant" => Self::Descendant,
            "descendant-or-self" => Self::DescendantOrSelf,
            "following" => Self::Following,
            "following-sibling" => Self::FollowingSibling,
            "parent" => Self::Parent,
            "preceding" => Self::Preceding,
            "preceding-sibling" => Self::PrecedingSibling,
            "self" => Self::Itself,
            _ => return None,
        })
    }

    /// The step to every node along the axis.
    fn step(self) -> Step {
        Step {
            axis: self,
            kind: None,
            name: None,
            predicates: Vec::new(),
        }
    }
}

/// The tests that look like calls, with the kind of node that each asks for.
const NODE_TESTS: [(&str, Option<Kind>); 4] = [
    ("node", None),
    ("text", Some(Kind::Text)),
    ("comment", Some(Kind::Comment)),
    ("processing-instruction", Some(Kind::Instruction)),
];

impl Expression {
    pub fn parse(text: &str) -> Checked<Self> {
        let mut parser = Parser {
            rest: text.trim_start(),
            depth: 0,
        };
        let why = match parser.chain(0) {
            Ok(expression) if parser.rest.is_empty() => return Ok(expression),
            Ok(_) => "an operator is missing".to_owned(),
            Err(why) => why,
        };
        let position = text[..text.len() - parser.rest.len()].chars().count() + 1;
        Err(format!(
            "'{text:.60}' is no XPath: at character {position}, {why}"
        ))
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    /// This never starts with a space.
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    /// Takes `symbol` if it comes next.
    fn takes(&mut self, symbol: &str) -> bool {
        let is_next = self.rest.starts_with(symbol);
        if is_next {
            self.advance(symbol.len());
        }
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Checked {
        if self.takes(symbol) {
            Ok(())
        } else {
            Err(format!("a {symbol} is missing"))
        }
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|character| !belongs(character));
        self.advance(end.unwrap_or(self.rest.len()))
    }

    fn name(&mut self) -> Option<&'a str> {
        let is_next = self.rest.starts_with(may_start_name);
        is_next.then(|| self.take_while(may_continue_name))
    }

    /// Takes a name and `symbol`, if both come next.
    fn name_before(&mut self, symbol: &str) -> Option<&'a str> {
        let mut ahead = *self;
        let name = ahead.name().filter(|_| ahead.takes(symbol))?;
        *self = ahead;
        Some(name)
    }

    fn quoted(&mut self) -> Checked<Option<String>> {
        let Some(quote @ ('\'' | '"')) = self.rest.chars().next() else {
            return Ok(None);
        };
        let length = self.rest[1..].find(quote).ok_or("a text does not end")?;
        Ok(Some(self.advance(length + 2)[1..=length].to_owned()))
    }

    /// An expression inside another, whose operators are those from `level` on.
    fn nested(&mut self, level: usize) -> Checked<Expression> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it nests over {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let inner = self.chain(level)?;
        self.depth -= 1;
        Ok(inner)
    }

    /// An expression whose operators are those from `level` on.
    fn chain(&mut self, level: usize) -> Checked<Expression> {
        let Some(operators) = LEVELS.get(level) else {
            return self.path();
        };
        if level == LEVELS.len() - 1 && self.takes("-") {
            return Ok(Expression::Negative(Box::new(self.nested(level)?)));
        }
        let first = self.chain(level + 1)?;
        let mut others = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.takes(symbol)) {
            others.push((operator, self.chain(level + 1)?));
        }
        Ok(if others.is_empty() {
            first
        } else {
            Expression::Chain(Box::new(first), others)
        })
    }

    fn path(&mut self) -> Checked<Expression> {
        let mut predicates = Vec::new();
        let mut steps = Vec::new();
        let start = if let Some(primary) = self.primary()? {
            predicates = self.predicates()?;
            primary
        } else if self.rest.starts_with('/') {
            let starts_step = |next| may_start_name(next) || "/.@*".contains(next);
            if !self.rest[1..].trim_start().starts_with(starts_step) {
                self.advance(1);
            }
            Expression::Root
        } else {
            steps.push(self.step()?);
            Expression::Context
        };
        loop {
            if self.takes("//") {
                steps.push(Axis::DescendantOrSelf.step());
            } else if !self.takes("/") {
                break;
            }
            steps.push(self.step()?);
        }
        if predicates.is_empty() && steps.is_empty() {
            return Ok(start);
        }
        Ok(Expression::Path {
            start: Box::new(start),
            predicates,
            steps,
        })
    }

    /// A text, a number, a call or an expression in brackets, if one comes next.
    fn primary(&mut self) -> Checked<Option<Expression>> {
        if let Some(text) = self.quoted()? {
            return Ok(Some(Expression::Text(text)));
        }
        let after_point = self.rest.strip_prefix('.').unwrap_or(self.rest);
        if after_point.starts_with(|next: char| next.is_ascii_digit()) {
            let digits = self.take_while(|next| next.is_ascii_digit() || next == '.');
            let number = digits.parse().or(Err("a number has two points"))?;
            return Ok(Some(Expression::Number(number)));
        }
        if self.takes("(") {
            let inner = self.nested(0)?;
            self.expect(")")?;
            return Ok(Some(inner));
        }

        let before = *self;
        match self.name_before("(") {
            Some(name) if NODE_TESTS.iter().all(|(test, _)| *test != name) => {
                self.call(name).map(Some)
            }
            _ => {
                *self = before;
                Ok(None)
            }
        }
    }

    /// The rest of a call, after its opening bracket.
    fn call(&mut self, name: &str) -> Checked<Expression> {
        let mut arguments = Vec::new();
        while !self.takes(")") {
            if !arguments.is_empty() && !self.takes(",") {
                return Err("a ) is missing".into());
            }
            arguments.push(self.nested(0)?);
        }
        Ok(Expression::Call(
            Function::named(name, arguments.len())?,
            arguments,
        ))
    }

    fn step(&mut self) -> Checked<Step> {
        if self.takes("..") {
            return Ok(Axis::Parent.step());
        }
        if self.takes(".") {
            return Ok(Axis::Itself.step());
        }
        let axis = match self.name_before("::") {
            Some(name) => Axis::named(name).ok_or_else(|| format!("{name} is no known axis"))?,
            None if self.takes("@") => Axis::Attribute,
            None => Axis::Child,
        };

        let mut step = axis.step();
        if let Some(test) = self.name_before("(") {
            let known = NODE_TESTS.iter().find(|(name, _)| *name == test);
            (_, step.kind) = *known.ok_or("a function stands in the place of a step")?;
            step.name = self.quoted()?;
            self.expect(")")?;
        } else {
            step.kind = Some(match axis {
                Axis::Attribute => Kind::Attribute,
                _ => Kind::Element,
            });
            // Spark binds no prefix to a namespace, so a name that has one finds nothing.
            let prefix = self.name_before(":");
            let local = match self.name() {
                None if self.takes("*") => None,
                None => return Err("a name is missing".into()),
                name => name,
            };
            step.name = match prefix {
                Some(prefix) => Some(format!("{prefix}:{}", local.unwrap_or("*"))),
                None => local.map(str::to_owned),
            };
        }
        step.predicates = self.predicates()?;
        Ok(step)
    }

    fn predicates(&mut self) -> Checked<Vec<Expression>> {
        let mut predicates = Vec::new();
        while self.takes("[") {
            predicates.push(self.nested(0)?);
            self.expect("]")?;
        }
        Ok(predicates)
    }
}
