//! The order of inner joins, whatever order the query lists its tables in.
//!
//! The inputs run from the smallest up, and each one's keys filter those still to come. So when the
//! order is chosen, all but the largest have real sizes. Then the two parts whose join is smallest
//! are joined, until one is left.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::Schema,
    common::{JoinSide, JoinType, NullEquality},
    logical_expr::Operator,
    physical_expr::{conjunction, expressions::BinaryExpr},
    physical_plan::{
        joins::{
            HashJoinExec, PartitionMode,
            utils::{ColumnIndex, JoinFilter},
        },
        projection::ProjectionExec,
    },
};

use super::{
    Compiler, Expr, Fragment, Node, Rule,
    columns::{column, columns_of, renumbered},
    graph::{Condition, Graph, Link},
    side::Side,
};
use crate::{Result, error::Translate};

/// Some inputs, joined.
struct Part {
    side: Side,
    /// The graph's number for each column of the part.
    columns: Vec<usize>,
    inputs: Vec<usize>,
    name: String,
}

/// An input of the graph that has not been compiled yet.
struct WaitingInput {
    /// The input's position in the graph.
    index: usize,
    /// The input's plan, with the runtime filters that it has gained so far.
    plan: Node,
}

impl Compiler {
    /// Compiles `node`, whose joins are `graph`, in the order that seems cheapest.
    pub(super) fn ordered_joins(&mut self, node: &Node, mut graph: Graph) -> Result<Fragment> {
        let mut parts = Vec::new();
        let mut waiting: Vec<WaitingInput> = graph
            .inputs
            .iter()
            .cloned()
            .enumerate()
            .map(|(index, plan)| WaitingInput { index, plan })
            .collect();
        while !waiting.is_empty() {
            let input = waiting.remove(self.lightest(&waiting));
            let links: Vec<Vec<Link>> = waiting
                .iter()
                .map(|other| graph.links(input.index, other.index))
                .collect();
            let are_keys_wanted = waiting.iter().zip(&links).any(|(other, links)| {
                links
                    .iter()
                    .any(|link| self.is_worth_filtering(&input.plan, &other.plan, link))
            });
            let side = if waiting.is_empty() {
                self.open_side(&input.plan)?
            } else {
                self.open_first(&input.plan, are_keys_wanted)?
            };
            if let Some(nothing) = self.without_rows(node, &side, JoinType::Inner)? {
                return Ok(nothing);
            }

            for (other, links) in waiting.iter_mut().zip(&links) {
                for link in links {
                    other.plan = self.with_runtime_filter(&side, &other.plan, link)?;
                }
            }
            let steps = side.fragment.name();
            let first_step = steps.split(" > ").next().unwrap_or_default();
            parts.push(Part {
                side,
                columns: graph.columns_of(input.index).collect(),
                inputs: vec![input.index],
                name: first_step.to_owned(),
            });
        }

        while parts.len() > 1 {
            let [earlier, later] = self.smallest_join(&graph, &parts);
            let right = parts.remove(later);
            let left = parts.remove(earlier);
            parts.push(self.join_parts(&mut graph, left, right)?);
        }
        let all = parts.remove(0);
        self.record_decision(Rule::OrderJoins, all.name.clone());

        // Put the columns back in the order, and under the names, that `node` has.
        let schema = node.schema();
        let joined_schema = all.side.fragment.plan.schema();
        let outputs = graph.outputs.iter().zip(schema.fields());
        let outputs = outputs.map(|(&wanted, field)| {
            let position = graph.position(&all.columns, wanted);
            (column(&joined_schema, position), field.name().clone())
        });
        let plan = ProjectionExec::try_new(outputs, all.side.fragment.plan.clone()).planned()?;
        Ok(all.side.fragment.with_plan(Arc::new(plan)))
    }

    /// The position of the input whose table would weigh least.
    fn lightest(&mut self, inputs: &[WaitingInput]) -> usize {
        let weights: Vec<f64> = inputs
            .iter()
            .map(|input| self.weight(&input.plan))
            .collect();
        (0..inputs.len())
            .min_by(|&a, &b| weights[a].total_cmp(&weights[b]))
            .unwrap_or(0)
    }

    /// The positions, in order, of the two parts whose join seems to have the fewest rows. Parts
    /// that share no key come last.
    fn smallest_join(&mut self, graph: &Graph, parts: &[Part]) -> [usize; 2] {
        let mut best = [0, 1];
        let mut fewest_rows = f64::INFINITY;
        for b in 0..parts.len() {
            for a in 0..b {
                let keys = keys(graph, &parts[a], &parts[b]);
                let left = self.estimates.of(&parts[a].side.origin);
                let right = self.estimates.of(&parts[b].side.origin);
                let rows = if keys.is_empty() {
                    f64::INFINITY
                } else {
                    left.pairs(&right, &keys).min(f64::MAX)
                };
                if rows < fewest_rows {
                    fewest_rows = rows;
                    best = [a, b];
                }
            }
        }
        best
    }

    /// Joins two parts, applies the conditions that are due, and drops the columns that are no
    /// longer needed.
    fn join_parts(&mut self, graph: &mut Graph, left: Part, right: Part) -> Result<Part> {
        let on = keys(graph, &left, &right);
        let inputs = [&left.inputs[..], &right.inputs].concat();
        let columns = [&left.columns[..], &right.columns].concat();
        let filters = take_due_filters(graph, &left, &right, &inputs);
        let filter = if filters.is_empty() {
            None
        } else {
            Some(join_filter(graph, &conjunction(filters), [&left, &right]))
        };

        // Columns that this join has made equal stand for each other.
        let is_merged = |number: usize| {
            [&left, &right].iter().all(|part| {
                part.columns
                    .iter()
                    .any(|&other| graph.are_equal(number, other))
            })
        };
        let is_repeat = |position: usize| {
            is_merged(columns[position])
                && columns[..position]
                    .iter()
                    .any(|&earlier| graph.are_equal(earlier, columns[position]))
        };
        let kept: Vec<usize> = (0..columns.len())
            .filter(|&position| !is_repeat(position) && graph.is_needed(columns[position], &inputs))
            .collect();
        let columns = kept.iter().map(|&position| columns[position]).collect();

        let join = HashJoinExec::try_new(
            left.side.origin.clone(),
            right.side.origin.clone(),
            on,
            filter,
            &JoinType::Inner,
            Some(kept),
            PartitionMode::CollectLeft,
            NullEquality::NullEqualsNothing,
            false,
        );
        let origin: Node = Arc::new(join.planned()?);
        let fragment = self.join_sides(&origin, [left.side, right.side])?.fragment;
        Ok(Part {
            side: self.side(&origin, fragment),
            columns,
            inputs,
            name: format!("({} with {})", left.name, right.name),
        })
    }
}

/// Removes from `graph` the conditions that use only `inputs`, which are those of `left` and
/// `right`. Returns the ones that are not keys of their join.
fn take_due_filters(graph: &mut Graph, left: &Part, right: &Part, inputs: &[usize]) -> Vec<Expr> {
    let mut filters: Vec<Expr> = Vec::new();
    for condition in std::mem::take(&mut graph.conditions) {
        if !graph.is_within(&condition.exprs(), inputs) {
            graph.conditions.push(condition);
            continue;
        }
        match condition {
            Condition::Equal(a, b) => {
                if graph.as_key(&a, &b, &left.inputs, &right.inputs).is_none() {
                    filters.push(Arc::new(BinaryExpr::new(a, Operator::Eq, b)));
                }
            }
            Condition::Other(filter) => filters.push(filter),
        }
    }
    filters
}

/// The pairs of keys on which two parts can be joined.
fn keys(graph: &Graph, left: &Part, right: &Part) -> Vec<(Expr, Expr)> {
    let schemas = [left, right].map(|part| part.side.origin.schema());
    let mut keys = Vec::new();
    for (a, &number) in left.columns.iter().enumerate() {
        let is_first = !left.columns[..a]
            .iter()
            .any(|&earlier| graph.are_equal(earlier, number));
        let partners =
            (0..right.columns.len()).filter(|&b| graph.are_equal(number, right.columns[b]));
        let wanted = if is_first { usize::MAX } else { 1 };
        for b in partners.take(wanted) {
            keys.push((column(&schemas[0], a), column(&schemas[1], b)));
        }
    }
    for condition in &graph.conditions {
        if let Condition::Equal(a, b) = condition
            && let Some((a, b)) = graph.as_key(a, b, &left.inputs, &right.inputs)
        {
            let over = |expr, part: &Part, schema| {
                renumbered(expr, schema, |number| graph.position(&part.columns, number))
            };
            keys.push((over(a, left, &schemas[0]), over(b, right, &schemas[1])));
        }
    }
    keys
}

/// `filter`, which uses the graph's column numbers, as the filter of a join of `parts`.
fn join_filter(graph: &Graph, filter: &Expr, parts: [&Part; 2]) -> JoinFilter {
    let used = columns_of(filter);
    let mut indices = Vec::new();
    let mut fields = Vec::new();
    for &number in &used {
        let side = usize::from(parts[1].inputs.contains(&graph.input_of(number)));
        let index = graph.position(&parts[side].columns, number);
        indices.push(ColumnIndex {
            index,
            side: [JoinSide::Left, JoinSide::Right][side],
        });
        fields.push(parts[side].side.origin.schema().field(index).clone());
    }
    let schema = Schema::new(fields);
    let position = |number| used.partition_point(|&other| other < number);
    JoinFilter::new(
        renumbered(filter, &schema, position),
        indices,
        Arc::new(schema),
    )
}
