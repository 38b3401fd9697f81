//! The functions of XPath 1.0, but for `id` and `lang`.

use std::{borrow::Cow, ops::RangeInclusive};

use super::{
    document::{Document, NodeId},
    path::{Context, Value, number_in},
};
use crate::library::fold::Checked;

/// A function's name, how many arguments it takes, and its code.
type Definition = (&'static str, RangeInclusive<usize>, Function);

#[derive(Clone, Copy)]
pub(super) struct Function(fn(&Arguments) -> Checked<Value>);

/// The values of one call's arguments. A call without any has the context's node as its argument.
struct Arguments<'a> {
    values: Vec<Value>,
    context: Context<'a>,
}

const DEFINITIONS: &[Definition] = &[
    (
        "last",
        0..=0,
        Function(|call| number(call.context.size as f64)),
    ),
    (
        "position",
        0..=0,
        Function(|call| number(call.context.position as f64)),
    ),
    (
        "count",
        1..=1,
        Function(|call| number(call.nodes()?.len() as f64)),
    ),
    (
        "name",
        0..=1,
        Function(|call| call.of_first_node(Document::name)),
    ),
    (
        "local-name",
        0..=1,
        Function(|call| call.of_first_node(Document::local_name)),
    ),
    // Spark reads a document without regard to namespaces.
    ("namespace-uri", 0..=1, Function(|_| text(""))),
    ("string", 0..=1, Function(|call| text(call.text(0)))),
    ("concat", 2..=usize::MAX, Function(concat)),
    (
        "starts-with",
        2..=2,
        Function(|call| boolean(call.text(0).starts_with(&*call.text(1)))),
    ),
    (
        "contains",
        2..=2,
        Function(|call| boolean(call.text(0).contains(&*call.text(1)))),
    ),
    (
        "substring-before",
        2..=2,
        Function(|call| {
            text(
                call.text(0)
                    .split_once(&*call.text(1))
                    .unwrap_or_default()
                    .0,
            )
        }),
    ),
    (
        "substring-after",
        2..=2,
        Function(|call| {
            text(
                call.text(0)
                    .split_once(&*call.text(1))
                    .unwrap_or_default()
                    .1,
            )
        }),
    ),
    ("substring", 2..=3, Function(substring)),
    (
        "string-length",
        0..=1,
        Function(|call| number(call.text(0).chars().count() as f64)),
    ),
    (
        "normalize-space",
        0..=1,
        Function(|call| text(Vec::from_iter(call.text(0).split_ascii_whitespace()).join(" "))),
    ),
    ("translate", 3..=3, Function(translate)),
    (
        "boolean",
        1..=1,
        Function(|call| boolean(call.values[0].boolean())),
    ),
    (
        "not",
        1..=1,
        Function(|call| boolean(!call.values[0].boolean())),
    ),
    ("true", 0..=0, Function(|_| boolean(true))),
    ("false", 0..=0, Function(|_| boolean(false))),
    ("number", 0..=1, Function(|call| number(call.number(0)))),
    ("sum", 1..=1, Function(sum)),
    (
        "floor",
        1..=1,
        Function(|call| number(call.number(0).floor())),
    ),
    (
        "ceiling",
        1..=1,
        Function(|call| number(call.number(0).ceil())),
    ),
    (
        "round",
        1..=1,
        Function(|call| number(rounded(call.number(0)))),
    ),
];

impl Function {
    /// The function of this name, if it takes `count` arguments.
    pub fn named(name: &str, count: usize) -> Checked<Self> {
        match DEFINITIONS.iter().find(|(known, ..)| *known == name) {
            Some((_, counts, function)) if counts.contains(&count) => Ok(*function),
            Some(_) => Err(format!("{name} does not take {count} arguments")),
            None => Err(format!("{name} is no known function")),
        }
    }

    pub fn apply(self, mut values: Vec<Value>, context: Context) -> Checked<Value> {
        if values.is_empty() {
            values.push(Value::Nodes(vec![context.node]));
        }
        self.0(&Arguments { values, context })
    }
}

impl Arguments<'_> {
    fn text(&self, position: usize) -> Cow<'_, str> {
        self.values[position].text(self.context.document)
    }

    fn number(&self, position: usize) -> f64 {
        self.values[position].number(self.context.document)
    }

    fn nodes(&self) -> Checked<Vec<NodeId>> {
        self.values[0].clone().nodes()
    }

    /// The text that `get` gives for the first node of the argument, or an empty one.
    fn of_first_node(&self, get: fn(&Document, NodeId) -> &str) -> Checked<Value> {
        let first = self.nodes()?.first().copied();
        text(first.map_or("", |node| get(self.context.document, node)))
    }
}

fn number(value: f64) -> Checked<Value> {
    Ok(Value::Number(value))
}

fn boolean(value: bool) -> Checked<Value> {
    Ok(Value::Boolean(value))
}

fn text(value: impl Into<String>) -> Checked<Value> {
    Ok(Value::Text(value.into()))
}

/// The nearest integer. Halves round up.
fn rounded(value: f64) -> f64 {
    (value + 0.5).floor().copysign(value)
}

fn concat(call: &Arguments) -> Checked<Value> {
    text(String::from_iter(
        (0..call.values.len()).map(|position| call.text(position)),
    ))
}

fn sum(call: &Arguments) -> Checked<Value> {
    let number_of = |node| number_in(&call.context.document.text(node));
    let numbers = call.nodes()?.into_iter().map(number_of);
    number(numbers.fold(0.0, |total, number| total + number))
}

/// `substring(text, start, length)`, whose numbers are rounded and count from 1.
fn substring(call: &Arguments) -> Checked<Value> {
    let start = rounded(call.number(1));
    let end = match call.values.len() {
        3 => start + rounded(call.number(2)),
        _ => f64::INFINITY,
    };
    let mut part = String::new();
    for (position, character) in (1..).zip(call.text(0).chars()) {
        if (start..end).contains(&f64::from(position)) {
            part.push(character);
        }
    }
    text(part)
}

/// `translate(text, from, to)`, which drops a character of `from` that has no counterpart in `to`.
fn translate(call: &Arguments) -> Checked<Value> {
    let (from, to) = (call.text(1), call.text(2));
    let replace = |character| match from.chars().position(|known| known == character) {
        Some(position) => to.chars().nth(position),
        None => Some(character),
    };
    text(String::from_iter(call.text(0).chars().filter_map(replace)))
}
