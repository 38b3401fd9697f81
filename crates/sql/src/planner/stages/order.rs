//! The order of inner joins, whatever order the query lists its tables in.
//!
//! The inputs run from the smallest up, and each one's keys filter those still to come. Inputs that
//! can gain no filter from each other run at the same time. So all but the largest have real sizes
//! when the order is chosen. Then the two parts whose join is smallest are joined, until one is left.

use std::sync::Arc;

use arrow::datatypes::Schema;
use fatwood_execution::plan::{Join, JoinKind, Operator, Source};
use fatwood_functions::expr::Expr;

use super::{
    Compiler, Fragment, Kind, Node, Rule,
    branches::has_stages,
    graph::{Condition, Graph},
    side::Side,
};
use crate::Result;

/// A scan of so few rows is not worth delaying for the keys of a larger input.
const SMALL_SCAN_ROWS: f64 = 1e5;

/// Some inputs, joined.
struct Part {
    side: Side,
    /// The graph's number for each column of the part.
    columns: Vec<usize>,
    /// The positions in the graph of the part's inputs.
    inputs: Vec<usize>,
    /// What a decision calls the part.
    name: String,
}

/// An input of the graph that has not been compiled yet.
struct WaitingInput {
    /// The input's position in the graph.
    index: usize,
    /// The input's plan, with the runtime filters that it has gained so far.
    plan: Node,
}

impl Part {
    /// The part that is only the input of `graph` at `index`, which has been compiled to `side`.
    fn of_input(graph: &Graph, index: usize, side: Side) -> Self {
        let steps = side.fragment.name();
        let first_step = steps.split(" > ").next().unwrap_or_default();
        Self {
            side,
            columns: graph.columns_of(index).collect(),
            inputs: vec![index],
            name: first_step.to_owned(),
        }
    }
}

impl Compiler<'_> {
    /// Compiles `node`, whose joins are `graph`, in the order that seems cheapest.
    pub(super) fn ordered_joins(&mut self, node: &Node, mut graph: Graph) -> Result<Fragment> {
        let mut waiting = Vec::new();
        for (index, plan) in graph.inputs.iter().cloned().enumerate() {
            waiting.push(WaitingInput { index, plan });
        }

        let mut parts = Vec::new();
        while !waiting.is_empty() {
            let inputs = self.take_next_inputs(&graph, &mut waiting);
            let sides = self.open_inputs(&graph, &inputs, &waiting)?;
            for (input, side) in inputs.iter().zip(sides) {
                if let Some(nothing) = self.without_rows(node, &side, JoinKind::Inner)? {
                    return Ok(nothing);
                }
                for other in &mut waiting {
                    for link in graph.links(input.index, other.index) {
                        other.plan = self.with_runtime_filter(&side, &other.plan, &link)?;
                    }
                }
                parts.push(Part::of_input(&graph, input.index, side));
            }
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
        let column = |&wanted: &usize| Expr::Column(graph.position(&all.columns, wanted));
        let projection = Operator::projection(graph.outputs.iter().map(column).collect());
        Ok(all.side.fragment.then(projection, node.schema.clone()))
    }

    /// Compiles `inputs` at the same time. Each runs at once if it is small, or if its keys would filter one
    /// of the inputs that are still `waiting`. The very last does not run, so that it can stream past the
    /// others.
    fn open_inputs(
        &mut self,
        graph: &Graph,
        inputs: &[WaitingInput],
        waiting: &[WaitingInput],
    ) -> Result<Vec<Side>> {
        let is_last = |position: usize| waiting.is_empty() && position + 1 == inputs.len();
        let runs_stages =
            |&position: &usize| !is_last(position) || has_stages(&inputs[position].plan);
        self.in_branches(
            (0..inputs.len()).collect(),
            runs_stages,
            |compiler, position| {
                let input = &inputs[position];
                if is_last(position) {
                    return compiler.open_side(&input.plan);
                }
                let are_keys_wanted = waiting.iter().any(|other| {
                    let links = graph.links(input.index, other.index);
                    links
                        .iter()
                        .any(|link| compiler.is_worth_filtering(&input.plan, &other.plan, link))
                });
                compiler.open_first(&input.plan, are_keys_wanted)
            },
        )
    }

    /// Takes from `waiting` the input whose table would weigh least, and those that need not wait for it.
    /// They are given from the lightest up.
    fn take_next_inputs(
        &mut self,
        graph: &Graph,
        waiting: &mut Vec<WaitingInput>,
    ) -> Vec<WaitingInput> {
        let mut weighed: Vec<(f64, &WaitingInput)> = Vec::new();
        for input in &*waiting {
            weighed.push((self.weight(&input.plan), input));
        }
        weighed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let by_weight: Vec<&WaitingInput> = weighed.into_iter().map(|(_, input)| input).collect();

        let mut chosen = vec![by_weight[0].index];
        for (place, input) in by_weight.iter().enumerate().skip(1) {
            // The heaviest is to be the last.
            let is_too_early = place + 1 == by_weight.len() && chosen.len() < place;
            if !is_too_early && !self.may_gain_filter(graph, &by_weight, place) {
                chosen.push(input.index);
            }
        }

        let take = |index: usize| {
            let position = waiting.iter().position(|input| input.index == index);
            waiting.remove(position.expect("it is waiting"))
        };
        chosen.into_iter().map(take).collect()
    }

    /// Whether the keys of another input might spare work to the one at `place`, among all `by_weight`.
    fn may_gain_filter(&self, graph: &Graph, by_weight: &[&WaitingInput], place: usize) -> bool {
        let target = by_weight[place];
        let mut others = by_weight
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != place);
        others.any(|(other, source)| {
            let links = graph.links(source.index, target.index);
            let mut reached = links
                .iter()
                .filter_map(|link| self.largest_filtered_scan(&target.plan, link));
            // A heavier input may become the lighter one, once it has been filtered itself.
            reached.any(|rows| other < place || rows > SMALL_SCAN_ROWS)
        })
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
                let rows = if keys[0].is_empty() {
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
        let filter = Expr::all(filters)
            .map(|filter| filter.renumbered(|number| graph.position(&columns, number)));

        let kept = needed_positions(graph, &left, &right, &inputs);
        let columns = kept.iter().map(|&position| columns[position]).collect();

        let origins = vec![left.side.origin.clone(), right.side.origin.clone()];
        let mut sources = Vec::new();
        let mut fields = Vec::new();
        for position in kept {
            if let Some(column) = position.checked_sub(left.columns.len()) {
                sources.push(Source::Right(column));
                fields.push(origins[1].schema.field(column).clone());
            } else {
                sources.push(Source::Left(position));
                fields.push(origins[0].schema.field(position).clone());
            }
        }
        let join = Join {
            kind: JoinKind::Inner,
            keys: on,
            nulls_match: false,
            filter,
            columns: sources,
        };
        let origin = Kind::Operator(Operator::Join(join.clone()))
            .over(origins, Arc::new(Schema::new(fields)));

        let fragment = self.join_sides(&origin, &join, [left.side, right.side])?;
        Ok(Part {
            side: self.side(&origin, fragment),
            columns,
            inputs,
            name: format!("({} with {})", left.name, right.name),
        })
    }
}

/// The positions, among the columns of `left` and then of `right`, of those that are still needed once
/// `inputs` have been joined. Of the columns that this join makes equal, the first stands for all.
fn needed_positions(graph: &Graph, left: &Part, right: &Part, inputs: &[usize]) -> Vec<usize> {
    let has_equal =
        |numbers: &[usize], number| numbers.iter().any(|&other| graph.are_equal(number, other));
    let columns = [&left.columns[..], &right.columns].concat();

    let mut needed = Vec::new();
    for (position, &number) in columns.iter().enumerate() {
        let is_key = has_equal(&left.columns, number) && has_equal(&right.columns, number);
        let is_repeat = is_key && has_equal(&columns[..position], number);
        if !is_repeat && graph.is_needed(number, inputs) {
            needed.push(position);
        }
    }
    needed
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
                    filters.push(Expr::condition(a, datafusion_expr::Operator::Eq, b));
                }
            }
            Condition::Other(filter) => filters.push(filter),
        }
    }
    filters
}

/// The keys of `left`, and those of `right`, on which the two can be joined.
fn keys(graph: &Graph, left: &Part, right: &Part) -> [Vec<Expr>; 2] {
    let mut left_keys = Vec::new();
    let mut right_keys = Vec::new();
    for (a, &number) in left.columns.iter().enumerate() {
        let is_first = !left.columns[..a]
            .iter()
            .any(|&earlier| graph.are_equal(earlier, number));
        let partners =
            (0..right.columns.len()).filter(|&b| graph.are_equal(number, right.columns[b]));
        let wanted = if is_first { usize::MAX } else { 1 };
        for b in partners.take(wanted) {
            left_keys.push(Expr::Column(a));
            right_keys.push(Expr::Column(b));
        }
    }

    for condition in &graph.conditions {
        if let Condition::Equal(a, b) = condition
            && let Some((a, b)) = graph.as_key(a, b, &left.inputs, &right.inputs)
        {
            left_keys.push(a.renumbered(|number| graph.position(&left.columns, number)));
            right_keys.push(b.renumbered(|number| graph.position(&right.columns, number)));
        }
    }
    [left_keys, right_keys]
}
