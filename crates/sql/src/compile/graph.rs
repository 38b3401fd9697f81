//! Inner joins that follow each other, as a set of inputs and the conditions between them.
//!
//! The columns of all inputs are numbered through, and expressions here use those numbers.

use std::ops::Range;

use datafusion::{
    common::{JoinSide, JoinType, NullEquality},
    physical_expr::split_conjunction,
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::{
        ExecutionPlan, ExecutionPlanProperties,
        joins::{HashJoinExec, utils::ColumnIndex},
    },
};

use super::{
    Expr, Node,
    columns::{anonymous, as_column, column, columns_of, renumbered},
    side::hint_of,
};
use crate::{
    operators::{Step, output_columns},
    run::KeySet,
};

/// Choosing takes time by the cube of this.
const MOST_INPUTS: usize = 64;

#[derive(Default)]
pub(super) struct Graph {
    pub inputs: Vec<Node>,
    /// The first column of each.
    starts: Vec<usize>,
    /// For each column, one of those that the joins make it equal to, which is the same for all of
    /// them.
    classes: Vec<usize>,
    /// The others, as long as no join has applied them.
    pub conditions: Vec<Condition>,
    pub outputs: Vec<usize>,
}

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
    /// `None` if there is no order to choose, or if the order of some rows may matter.
    pub fn of(node: &Node) -> Option<Self> {
        let mut graph = Self::default();
        graph.outputs = graph.add(node);
        let is_unordered = graph
            .inputs
            .iter()
            .chain([node])
            .all(|node| node.output_ordering().is_none());
        ((3..=MOST_INPUTS).contains(&graph.inputs.len()) && is_unordered).then_some(graph)
    }

    /// Gives the number of each of the node's columns.
    fn add(&mut self, node: &Node) -> Vec<usize> {
        if let Some(join) = as_movable(node) {
            let sides = [self.add(join.left()), self.add(join.right())];
            for (left, right) in join.on() {
                let [a, b] = [(left, &sides[0]), (right, &sides[1])]
                    .map(|(key, own)| anonymous(key, |column| own[column]));
                // Equal values of other types, such as 0.0 and -0.0, cannot stand for each other.
                let is_exact = left
                    .data_type(&join.left().schema())
                    .is_ok_and(|own| KeySet::supports(&own));
                match as_column(&a).zip(as_column(&b)).filter(|_| is_exact) {
                    Some((a, b)) => {
                        let kept = self.classes[a];
                        let gone = self.classes[b];
                        self.classes
                            .iter_mut()
                            .filter(|class| **class == gone)
                            .for_each(|class| *class = kept);
                    }
                    None => self.conditions.push(Condition::Equal(a, b)),
                }
            }
            let number = |column: &ColumnIndex| {
                sides[usize::from(column.side == JoinSide::Right)][column.index]
            };
            if let Some(filter) = join.filter() {
                let parts = split_conjunction(filter.expression()).into_iter();
                let parts = parts
                    .map(|part| anonymous(part, |column| number(&filter.column_indices()[column])));
                self.conditions.extend(parts.map(Condition::Other));
            }
            return output_columns(join).iter().map(number).collect();
        }
        if let Some(picked) = picked(node).filter(|_| as_movable(node.children()[0]).is_some()) {
            let all = self.add(node.children()[0]);
            return picked.into_iter().map(|column| all[column]).collect();
        }
        let own = self.classes.len()..self.classes.len() + node.schema().fields().len();
        self.inputs.push(node.clone());
        self.starts.push(own.start);
        self.classes.extend(own.clone());
        own.collect()
    }

    pub fn columns_of(&self, input: usize) -> Range<usize> {
        self.starts[input]
            ..self
                .starts
                .get(input + 1)
                .copied()
                .unwrap_or(self.classes.len())
    }

    pub fn input_of(&self, column: usize) -> usize {
        self.starts.partition_point(|&start| start <= column) - 1
    }

    pub fn are_equal(&self, a: usize, b: usize) -> bool {
        self.classes[a] == self.classes[b]
    }

    /// Each key of one input, with the position of a column of the other that must equal it.
    pub fn links(&self, source: usize, target: usize) -> Vec<(Expr, usize)> {
        let schema = self.inputs[source].schema();
        let start = self.starts[source];
        let link = |(position, wanted): (usize, usize)| {
            let own = self
                .columns_of(source)
                .find(|&own| self.are_equal(own, wanted))?;
            Some((column(&schema, own - start), position))
        };
        let mut links: Vec<_> = self
            .columns_of(target)
            .enumerate()
            .filter_map(link)
            .collect();
        for condition in &self.conditions {
            if let Condition::Equal(a, b) = condition
                && let Some((key, other)) = self.as_key(a, b, &[source], &[target])
                && let Some(column) = as_column(other)
            {
                links.push((
                    renumbered(key, &schema, |own| own - start),
                    column - self.starts[target],
                ));
            }
        }
        links
    }

    pub fn is_within(&self, exprs: &[&Expr], inputs: &[usize]) -> bool {
        exprs
            .iter()
            .flat_map(|expr| columns_of(expr))
            .all(|column| inputs.contains(&self.input_of(column)))
    }

    /// The two, in the order of the sides that they are of, if each is of one.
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
            .flat_map(columns_of);
        outside
            .chain(self.outputs.iter().copied())
            .chain(in_conditions)
            .any(|used| self.are_equal(column, used))
    }

    /// Where `columns` has the one that is `wanted`, or one that stands for it.
    pub fn position(&self, columns: &[usize], wanted: usize) -> usize {
        let own = columns.iter().position(|&own| own == wanted);
        own.or_else(|| columns.iter().position(|&own| self.are_equal(own, wanted)))
            .expect("a column is kept while it is needed")
    }
}

/// A hint pins a join to the place where it was written.
fn as_movable(node: &Node) -> Option<&HashJoinExec> {
    node.downcast_ref::<HashJoinExec>().filter(|join| {
        let keys = join.on().iter().flat_map(|(left, right)| [left, right]);
        *join.join_type() == JoinType::Inner
            && join.null_equality() == NullEquality::NullEqualsNothing
            && join.fetch().is_none()
            && join
                .children()
                .into_iter()
                .all(|child| hint_of(child).is_none())
            && !keys
                .chain(join.filter().map(|filter| filter.expression()))
                .any(is_volatile)
    })
}

/// The columns that a projection picks, if it does nothing else.
fn picked(node: &Node) -> Option<Vec<usize>> {
    Step::of(node)
        .filter(|step| step.filter.is_none())?
        .values
        .iter()
        .map(as_column)
        .collect()
}
