//! Inner joins that follow each other, as a set of inputs and the conditions between them.
//!
//! The columns of all inputs are numbered through, and expressions here use those numbers.

use std::ops::Range;

use fatwood_execution::{
    KeySet,
    plan::{Join, JoinKind, Source},
};
use fatwood_functions::expr::Expr;

use super::{Node, side::hint_of};

/// The most inputs that are reordered. Choosing an order takes time by the cube of their number.
const MAX_INPUTS: usize = 64;

/// A group of inner joins, flattened so that its inputs can be joined in any order.
#[derive(Default)]
pub(super) struct Graph {
    pub inputs: Vec<Node>,
    /// The number of the first column of each input.
    starts: Vec<usize>,
    /// For each column, its equivalence class: one column that stands for all those that the joins
    /// make equal.
    classes: Vec<usize>,
    /// The conditions that `classes` does not express, as long as no join has applied them.
    pub conditions: Vec<Condition>,
    /// The numbers of the columns that the topmost join gives.
    pub outputs: Vec<usize>,
}

/// A key of one join input, and the column of another input that must equal it.
pub(super) struct Link {
    pub key: Expr,
    pub column: usize,
}

/// A part of a join's condition.
pub(super) enum Condition {
    Equal(Expr, Expr),
    Other(Expr),
}

impl Condition {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Equal(a, b) => vec![a, b],
            Self::Other(filter) => vec![filter],
        }
    }
}

impl Graph {
    /// The graph of the joins that end in `node`. `None` if there is no order to choose.
    pub fn of(node: &Node) -> Option<Self> {
        let mut graph = Self::default();
        graph.outputs = graph.add(node);
        (3..=MAX_INPUTS)
            .contains(&graph.inputs.len())
            .then_some(graph)
    }

    /// Adds the joins and inputs of `node` to the graph, and returns the number of each of its
    /// columns.
    fn add(&mut self, node: &Node) -> Vec<usize> {
        if let Some(join) = as_movable(node) {
            return self.add_join(node, join);
        }
        if let Some(picked) = picked(node)
            && as_movable(&node.inputs[0]).is_some()
        {
            let all = self.add(&node.inputs[0]);
            return picked.into_iter().map(|column| all[column]).collect();
        }

        let start = self.classes.len();
        let numbers = start..start + node.width();
        self.inputs.push(node.clone());
        self.starts.push(start);
        self.classes.extend(numbers.clone());
        numbers.collect()
    }

    /// Adds the sides and conditions of `join`, which is `node`, and returns the number of each of its
    /// columns.
    fn add_join(&mut self, node: &Node, join: &Join) -> Vec<usize> {
        let left_numbers = self.add(&node.inputs[0]);
        let right_numbers = self.add(&node.inputs[1]);
        for (left_key, right_key) in join.key_pairs() {
            let left = left_key.renumbered(|column| left_numbers[column]);
            let right = right_key.renumbered(|column| right_numbers[column]);
            // Equal values of other types, such as 0.0 and -0.0, cannot stand for each other.
            let is_exact = KeySet::supports(&left_key.data_type(&node.inputs[0].schema));
            match (left.as_column(), right.as_column()) {
                (Some(a), Some(b)) if is_exact => self.merge_classes(a, b),
                _ => self.conditions.push(Condition::Equal(left, right)),
            }
        }

        let of_both_sides = [&left_numbers[..], &right_numbers].concat();
        for part in join.filter.iter().flat_map(Expr::conjuncts) {
            let part = part.renumbered(|column| of_both_sides[column]);
            self.conditions.push(Condition::Other(part));
        }

        let number = |source: &Source| match *source {
            Source::Left(column) => left_numbers[column],
            Source::Right(column) => right_numbers[column],
            Source::Mark => unreachable!("an inner join has no mark"),
        };
        join.columns.iter().map(number).collect()
    }

    /// Records that the columns `a` and `b` are equal.
    fn merge_classes(&mut self, a: usize, b: usize) {
        let kept = self.classes[a];
        let merged = self.classes[b];
        for class in &mut self.classes {
            if *class == merged {
                *class = kept;
            }
        }
    }

    /// The numbers of the columns of `input`.
    pub fn columns_of(&self, input: usize) -> Range<usize> {
        let next_start = self.starts.get(input + 1).copied();
        self.starts[input]..next_start.unwrap_or(self.classes.len())
    }

    pub fn input_of(&self, column: usize) -> usize {
        self.starts.partition_point(|&start| start <= column) - 1
    }

    pub fn are_equal(&self, a: usize, b: usize) -> bool {
        self.classes[a] == self.classes[b]
    }

    /// Each key of the input `source` that a column of the input `target` must equal.
    pub fn links(&self, source: usize, target: usize) -> Vec<Link> {
        let start = self.starts[source];
        let mut links = Vec::new();
        for (position, wanted) in self.columns_of(target).enumerate() {
            let equal = self
                .columns_of(source)
                .find(|&number| self.are_equal(number, wanted));
            if let Some(number) = equal {
                links.push(Link {
                    key: Expr::Column(number - start),
                    column: position,
                });
            }
        }
        for condition in &self.conditions {
            if let Condition::Equal(a, b) = condition
                && let Some((key, other)) = self.as_key(a, b, &[source], &[target])
                && let Some(column) = other.as_column()
            {
                links.push(Link {
                    key: key.renumbered(|number| number - start),
                    column: column - self.starts[target],
                });
            }
        }
        links
    }

    /// Whether `exprs` use only columns of `inputs`.
    pub fn is_within(&self, exprs: &[&Expr], inputs: &[usize]) -> bool {
        exprs
            .iter()
            .flat_map(|expr| expr.columns())
            .all(|column| inputs.contains(&self.input_of(column)))
    }

    /// `a` and `b` as a left and a right join key, if one uses only the inputs `left` and the other
    /// only the inputs `right`.
    pub fn as_key<'a>(
        &self,
        a: &'a Expr,
        b: &'a Expr,
        left: &[usize],
        right: &[usize],
    ) -> Option<(&'a Expr, &'a Expr)> {
        [(a, b), (b, a)]
            .into_iter()
            .find(|(a, b)| self.is_within(&[a], left) && self.is_within(&[b], right))
    }

    /// Whether anything still uses a column once `inputs` have been joined.
    pub fn is_needed(&self, column: usize, inputs: &[usize]) -> bool {
        let outside = (0..self.classes.len()).filter(|&other| {
            self.are_equal(column, other) && !inputs.contains(&self.input_of(other))
        });
        let in_conditions = self
            .conditions
            .iter()
            .flat_map(Condition::exprs)
            .flat_map(Expr::columns);
        outside
            .chain(self.outputs.iter().copied())
            .chain(in_conditions)
            .any(|used| self.are_equal(column, used))
    }

    /// Where `columns` has the one that is `wanted`, or one that stands for it.
    pub fn position(&self, columns: &[usize], wanted: usize) -> usize {
        let exact = columns.iter().position(|&number| number == wanted);
        exact
            .or_else(|| {
                columns
                    .iter()
                    .position(|&number| self.are_equal(number, wanted))
            })
            .expect("a column is kept while it is needed")
    }
}

/// `node` as a join that may be reordered. A hint pins a join to the place where it was written.
fn as_movable(node: &Node) -> Option<&Join> {
    let join = node.as_hash_join()?;
    let mut exprs = join.keys.iter().flatten().chain(&join.filter);
    let is_movable = join.kind == JoinKind::Inner
        && !join.nulls_match
        && node.inputs.iter().all(|input| hint_of(input).is_none())
        && !exprs.any(Expr::is_volatile);
    is_movable.then_some(join)
}

/// The columns that a projection picks, if it does nothing else.
pub(super) fn picked(node: &Node) -> Option<Vec<usize>> {
    let select = node.as_select()?;
    if select.filter.is_some() {
        return None;
    }
    select.values.iter().map(Expr::as_column).collect()
}
