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
    /// The graph of the joins that end in `node`. `None` if there is no order to choose, or if the
    /// order of some rows may matter.
    pub fn of(node: &Node) -> Option<Self> {
        let mut graph = Self::default();
        graph.outputs = graph.add(node);
        let is_unordered = graph
            .inputs
            .iter()
            .chain([node])
            .all(|node| node.output_ordering().is_none());
        ((3..=MAX_INPUTS).contains(&graph.inputs.len()) && is_unordered).then_some(graph)
    }

    /// Adds the joins and inputs of `node` to the graph, and returns the number of each of its
    /// columns.
    fn add(&mut self, node: &Node) -> Vec<usize> {
        if let Some(join) = as_movable(node) {
            return self.add_join(join);
        }
        if let Some(picked) = picked(node)
            && as_movable(node.children()[0]).is_some()
        {
            let all = self.add(node.children()[0]);
            return picked.into_iter().map(|column| all[column]).collect();
        }

        let start = self.classes.len();
        let numbers = start..start + node.schema().fields().len();
        self.inputs.push(node.clone());
        self.starts.push(start);
        self.classes.extend(numbers.clone());
        numbers.collect()
    }

    /// Adds the sides and conditions of `join`, and returns the number of each of its columns.
    fn add_join(&mut self, join: &HashJoinExec) -> Vec<usize> {
        let left_numbers = self.add(join.left());
        let right_numbers = self.add(join.right());
        for (left_key, right_key) in join.on() {
            let left = anonymous(left_key, |column| left_numbers[column]);
            let right = anonymous(right_key, |column| right_numbers[column]);
            // Equal values of other types, such as 0.0 and -0.0, cannot stand for each other.
            let is_exact = left_key
                .data_type(&join.left().schema())
                .is_ok_and(|data_type| KeySet::supports(&data_type));
            match (as_column(&left), as_column(&right)) {
                (Some(a), Some(b)) if is_exact => self.merge_classes(a, b),
                _ => self.conditions.push(Condition::Equal(left, right)),
            }
        }

        let number = |column: &ColumnIndex| {
            if column.side == JoinSide::Right {
                right_numbers[column.index]
            } else {
                left_numbers[column.index]
            }
        };
        if let Some(filter) = join.filter() {
            for part in split_conjunction(filter.expression()) {
                let part = anonymous(part, |column| number(&filter.column_indices()[column]));
                self.conditions.push(Condition::Other(part));
            }
        }
        output_columns(join).iter().map(number).collect()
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
        let schema = self.inputs[source].schema();
        let start = self.starts[source];
        let mut links = Vec::new();
        for (position, wanted) in self.columns_of(target).enumerate() {
            let equal = self
                .columns_of(source)
                .find(|&number| self.are_equal(number, wanted));
            if let Some(number) = equal {
                links.push(Link {
                    key: column(&schema, number - start),
                    column: position,
                });
            }
        }
        for condition in &self.conditions {
            if let Condition::Equal(a, b) = condition
                && let Some((key, other)) = self.as_key(a, b, &[source], &[target])
                && let Some(column) = as_column(other)
            {
                links.push(Link {
                    key: renumbered(key, &schema, |number| number - start),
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
            .flat_map(|expr| columns_of(expr))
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
            .flat_map(columns_of);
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
