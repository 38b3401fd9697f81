//! The evaluation of XPath 1.0 in a document.

use std::{borrow::Cow, iter};

use super::{
    document::{Document, Kind, NodeId, ROOT},
    path_parser::{Axis, Expression, Operator, Step},
};
use crate::library::fold::Checked;

#[derive(Clone)]
pub(super) enum Value {
    /// Different nodes, in the document's order.
    Nodes(Vec<NodeId>),
    Boolean(bool),
    Number(f64),
    Text(String),
}

impl Value {
    pub fn boolean(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Boolean(value) => *value,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
        }
    }

    pub fn number(&self, document: &Document) -> f64 {
        match self {
            Self::Boolean(value) => f64::from(*value),
            Self::Number(number) => *number,
            _ => number_in(&self.text(document)),
        }
    }

    /// The value as text, which for nodes is that of the first.
    pub fn text<'a>(&'a self, document: &'a Document) -> Cow<'a, str> {
        match self {
            Self::Nodes(nodes) => nodes.first().map_or("".into(), |&node| document.text(node)),
            Self::Boolean(value) => value.to_string().into(),
            Self::Number(f64::INFINITY) => "Infinity".into(),
            Self::Number(f64::NEG_INFINITY) => "-Infinity".into(),
            // Adding 0 turns -0 into 0.
            Self::Number(number) => (number + 0.0).to_string().into(),
            Self::Text(text) => text.into(),
        }
    }

    pub fn nodes(self) -> Checked<Vec<NodeId>> {
        match self {
            Self::Nodes(nodes) => Ok(nodes),
            _ => Err("an XPath gives a number, a text or a boolean where nodes are needed".into()),
        }
    }
}

/// The number that a text spells, or NaN. XPath knows no exponent and no plus sign.
pub(super) fn number_in(text: &str) -> f64 {
    let text = text.trim_ascii();
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    match text.parse() {
        Ok(number) if is_plain => number,
        _ => f64::NAN,
    }
}

/// Where an expression is evaluated: at one of the `size` nodes that a predicate is choosing from.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub document: &'a Document,
    pub node: NodeId,
    /// This counts from 1.
    pub position: usize,
    pub size: usize,
}

impl Expression {
    pub fn evaluate(&self, document: &Document) -> Checked<Value> {
        self.at(Context {
            document,
            node: ROOT,
            position: 1,
            size: 1,
        })
    }

    fn at(&self, context: Context) -> Checked<Value> {
        let document = context.document;
        Ok(match self {
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(text.clone()),
            Self::Negative(inner) => Value::Number(-inner.at(context)?.number(document)),
            Self::Chain(first, others) => {
                let mut value = first.at(context)?;
                for (operator, right) in others {
                    value = operator.apply(value, right, context)?;
                }
                value
            }
            Self::Call(function, arguments) => {
                let values = arguments.iter().map(|argument| argument.at(context));
                function.apply(values.collect::<Checked<_>>()?, context)?
            }
            Self::Context => Value::Nodes(vec![context.node]),
            Self::Root => Value::Nodes(vec![ROOT]),
            Self::Path {
                start,
                predicates,
                steps,
            } => {
                let mut nodes = passing(start.at(context)?.nodes()?, predicates, document)?;
                for step in steps {
                    nodes = step.take_from(&nodes, document)?;
                }
                Value::Nodes(nodes)
            }
        })
    }
}

/// The `nodes` that pass each predicate in turn. A number passes the node at that position.
fn passing(
    mut nodes: Vec<NodeId>,
    predicates: &[Expression],
    document: &Document,
) -> Checked<Vec<NodeId>> {
    for predicate in predicates {
        let mut kept = Vec::new();
        for (position, &node) in (1..).zip(&nodes) {
            let context = Context {
                document,
                node,
                position,
                size: nodes.len(),
            };
            let passes = match predicate.at(context)? {
                Value::Number(wanted) => wanted == position as f64,
                other => other.boolean(),
            };
            if passes {
                kept.push(node);
            }
        }
        nodes = kept;
    }
    Ok(nodes)
}

fn put_in_order(nodes: &mut Vec<NodeId>) {
    nodes.sort();
    nodes.dedup();
}

impl Step {
    fn take_from(&self, starts: &[NodeId], document: &Document) -> Checked<Vec<NodeId>> {
        let mut found = Vec::new();
        for &start in starts {
            let mut nodes = self.axis.nodes_from(start, document);
            nodes.retain(|&node| {
                self.kind.is_none_or(|kind| kind == document.kind(node))
                    && self
                        .name
                        .as_ref()
                        .is_none_or(|name| name == document.local_name(node))
            });
            found.extend(passing(nodes, &self.predicates, document)?);
            // Many starts may lead to the same nodes.
            if found.len() > 2 * document.nodes.len() {
                put_in_order(&mut found);
            }
        }
        put_in_order(&mut found);
        Ok(found)
    }
}

impl Axis {
    /// The nodes along the axis, with the nearest first.
    fn nodes_from(self, start: NodeId, document: &Document) -> Vec<NodeId> {
        let nodes = &document.nodes;
        let is_content = |node: &NodeId| document.kind(*node) != Kind::Attribute;
        let parent_of = |node: &NodeId| (*node != ROOT).then(|| nodes[*node].parent);
        let siblings = || {
            let parent = parent_of(&start).filter(|_| is_content(&start));
            let parts = parent.into_iter().flat_map(|parent| document.parts(parent));
            parts.filter(is_content)
        };
        let descendants = (start + 1..nodes[start].end).filter(is_content);
        match self {
            Self::Ancestor => iter::successors(parent_of(&start), parent_of).collect(),
            Self::AncestorOrSelf => iter::successors(Some(start), parent_of).collect(),
            Self::Attribute => document.parts_of_kind(start, Kind::Attribute).collect(),
            Self::Child => document.parts(start).filter(is_content).collect(),
            Self::Descendant => descendants.collect(),
            Self::DescendantOrSelf => iter::once(start).chain(descendants).collect(),
            Self::Following => (nodes[start].end..nodes.len()).filter(is_content).collect(),
            Self::FollowingSibling => siblings().filter(|&node| node > start).collect(),
            Self::Itself => vec![start],
            Self::Parent => Vec::from_iter(parent_of(&start)),
            Self::Preceding => {
                let has_ended = |node: &NodeId| nodes[*node].end <= start;
                (0..start)
                    .rev()
                    .filter(has_ended)
                    .filter(is_content)
                    .collect()
            }
            Self::PrecedingSibling => {
                let mut earlier: Vec<_> = siblings().take_while(|&node| node < start).collect();
                earlier.reverse();
                earlier
            }
        }
    }
}

impl Operator {
    fn apply(self, left: Value, right: &Expression, context: Context) -> Checked<Value> {
        let document = context.document;
        let right = || right.at(context);
        let compute = |operation: fn(f64, f64) -> f64| -> Checked<Value> {
            Ok(Value::Number(operation(
                left.number(document),
                right()?.number(document),
            )))
        };
        match self {
            Self::Or => Ok(Value::Boolean(left.boolean() || right()?.boolean())),
            Self::And => Ok(Value::Boolean(left.boolean() && right()?.boolean())),
            Self::Add => compute(|x, y| x + y),
            Self::Subtract => compute(|x, y| x - y),
            Self::Multiply => compute(|x, y| x * y),
            Self::Divide => compute(|x, y| x / y),
            Self::Remainder => compute(|x, y| x % y),
            Self::Union => {
                let mut nodes = [left.nodes()?, right()?.nodes()?].concat();
                put_in_order(&mut nodes);
                Ok(Value::Nodes(nodes))
            }
            _ => Ok(Value::Boolean(self.holds(&left, &right()?, document))),
        }
    }

    /// Whether a comparison holds. For nodes, it is enough that it holds for the text of one.
    fn holds(self, left: &Value, right: &Value, document: &Document) -> bool {
        let text_of = |node: &NodeId| Value::Text(document.text(*node).into_owned());
        let has_boolean = matches!(left, Value::Boolean(_)) || matches!(right, Value::Boolean(_));
        match (left, right) {
            (Value::Nodes(_), _) | (_, Value::Nodes(_)) if has_boolean => {
                let [left, right] = [left, right].map(|side| Value::Boolean(side.boolean()));
                self.holds(&left, &right, document)
            }
            (Value::Nodes(nodes), _) => {
                let mut texts = nodes.iter().map(text_of);
                texts.any(|text| self.holds(&text, right, document))
            }
            (_, Value::Nodes(nodes)) => {
                let mut texts = nodes.iter().map(text_of);
                texts.any(|text| self.holds(left, &text, document))
            }
            _ if matches!(self, Self::Equal | Self::NotEqual) => {
                let are_equal = match (left, right) {
                    _ if has_boolean => left.boolean() == right.boolean(),
                    (Value::Text(left), Value::Text(right)) => left == right,
                    _ => left.number(document) == right.number(document),
                };
                are_equal == (self == Self::Equal)
            }
            _ => {
                let (left, right) = (left.number(document), right.number(document));
                match self {
                    Self::Less => left < right,
                    Self::LessOrEqual => left <= right,
                    Self::Greater => left > right,
                    _ => left >= right,
                }
            }
        }
    }
}
