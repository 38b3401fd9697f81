//! The order of inner joins, whatever order the query lists its tables in.
//!
//! The inputs run from the smallest up, and each one's keys sieve those still to come. So when the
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
    graph::{Condition, Graph},
    side::Side,
};
use crate::{Result, error::Translate};

/// Some inputs, joined.
struct Part {
    side: Side,
    /// The graph's number for each of its columns.
    columns: Vec<usize>,
    inputs: Vec<usize>,
    name: String,
}

impl Compiler {
    pub(super) fn ordered_joins(&mut self, node: &Node, mut graph: Graph) -> Result<Fragment> {
        let mut parts = Vec::new();
        let mut waiting: Vec<(usize, Node)> = graph.inputs.iter().cloned().enumerate().collect();
        while !waiting.is_empty() {
            let weights: Vec<f64> = waiting
                .iter()
                .map(|(_, input)| self.weight(input))
                .collect();
            let lightest = (0..waiting.len())
                .min_by(|&a, &b| weights[a].total_cmp(&weights[b]))
                .unwrap_or(0);
            let (input, origin) = waiting.remove(lightest);
            let links: Vec<_> = (0..waiting.len())
                .flat_map(|other| {
                    graph
                        .links(input, waiting[other].0)
                        .into_iter()
                        .map(move |link| (other, link))
                })
                .collect();
            let are_keys_wanted = links.iter().any(|(other, (key, column))| {
                self.is_worth_sieving(&origin, key, &waiting[*other].1, *column)
            });
            let side = if waiting.is_empty() {
                self.open(&origin)?
            } else {
                self.lead(&origin, are_keys_wanted)?
            };
            if let Some(nothing) = self.without_rows(node, &side, JoinType::Inner)? {
                return Ok(nothing);
            }
            for (other, (key, column)) in links {
                waiting[other].1 = self.sieved(&side, &key, &waiting[other].1, column)?;
            }
            let name = side
                .fragment
                .name()
                .split(" > ")
                .next()
                .unwrap_or_default()
                .to_owned();
            parts.push(Part {
                side,
                columns: graph.columns_of(input).collect(),
                inputs: vec![input],
                name,
            });
        }

        while parts.len() > 1 {
            let mut best = (f64::INFINITY, 0, 1);
            for (a, b) in (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let keys = keys(&graph, &parts[a], &parts[b]);
                let [left, right] = [a, b].map(|part| self.estimates.of(&parts[part].side.origin));
                let rows = if keys.is_empty() {
                    f64::INFINITY
                } else {
                    left.pairs(&right, &keys).min(f64::MAX)
                };
                if rows < best.0 {
                    best = (rows, a, b);
                }
            }
            let right = parts.remove(best.2);
            let left = parts.remove(best.1);
            let joined = self.join_parts(&mut graph, left, right)?;
            parts.push(joined);
        }
        let all = parts.remove(0);
        let schema = node.schema();
        self.decided(Rule::OrderJoins, all.name.clone());
        let own = all.side.fragment.plan.schema();
        let outputs = graph.outputs.iter().zip(schema.fields());
        let outputs = outputs.map(|(&wanted, field)| {
            (
                column(&own, graph.position(&all.columns, wanted)),
                field.name().clone(),
            )
        });
        let plan = ProjectionExec::try_new(outputs, all.side.fragment.plan.clone()).planned()?;
        Ok(all.side.fragment.with_plan(Arc::new(plan)))
    }

    fn join_parts(&mut self, graph: &mut Graph, left: Part, right: Part) -> Result<Part> {
        let on = keys(graph, &left, &right);
        let inputs = [&left.inputs[..], &right.inputs].concat();
        let columns = [&left.columns[..], &right.columns].concat();
        let (due, later) = std::mem::take(&mut graph.conditions)
            .into_iter()
            .partition(|own| graph.is_within(&own.exprs(), &inputs));
        graph.conditions = later;
        let filters = Vec::into_iter(due).filter_map(|condition: Condition| match condition {
            Condition::Equal(a, b)
                if graph.as_key(&a, &b, &left.inputs, &right.inputs).is_some() =>
            {
                None
            }
            Condition::Equal(a, b) => Some(Arc::new(BinaryExpr::new(a, Operator::Eq, b)) as Expr),
            Condition::Other(filter) => Some(filter),
        });
        let filters: Vec<Expr> = filters.collect();
        let filter = (!filters.is_empty())
            .then(|| join_filter(graph, &conjunction(filters), [&left, &right]));

        // Columns that this join has made equal stand for each other.
        let is_merged = |own: usize| {
            [&left, &right].iter().all(|part| {
                part.columns
                    .iter()
                    .any(|&other| graph.are_equal(own, other))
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
        let origins = [&left, &right].map(|part| part.side.origin.clone());
        let mode = PartitionMode::CollectLeft;
        let [a, b] = origins;
        let nulls = NullEquality::NullEqualsNothing;
        let join = HashJoinExec::try_new(
            a,
            b,
            on,
            filter,
            &JoinType::Inner,
            Some(kept),
            mode,
            nulls,
            false,
        );
        let origin: Node = Arc::new(join.planned()?);
        let (fragment, _) = self.meet(&origin, [left.side, right.side])?;
        Ok(Part {
            side: self.side(&origin, fragment),
            columns,
            inputs,
            name: format!("({} with {})", left.name, right.name),
        })
    }
}

/// Those on which two parts can be joined.
fn keys(graph: &Graph, left: &Part, right: &Part) -> Vec<(Expr, Expr)> {
    let schemas = [left, right].map(|part| part.side.origin.schema());
    let mut keys = Vec::new();
    for (a, &own) in left.columns.iter().enumerate() {
        let is_first = !left.columns[..a]
            .iter()
            .any(|&earlier| graph.are_equal(earlier, own));
        let partners = (0..right.columns.len()).filter(|&b| graph.are_equal(own, right.columns[b]));
        keys.extend(
            partners
                .take(if is_first { usize::MAX } else { 1 })
                .map(|b| (column(&schemas[0], a), column(&schemas[1], b))),
        );
    }
    for condition in &graph.conditions {
        if let Condition::Equal(a, b) = condition
            && let Some((a, b)) = graph.as_key(a, b, &left.inputs, &right.inputs)
        {
            let over = |expr, part: &Part, schema| {
                renumbered(expr, schema, |own| graph.position(&part.columns, own))
            };
            keys.push((over(a, left, &schemas[0]), over(b, right, &schemas[1])));
        }
    }
    keys
}

fn join_filter(graph: &Graph, filter: &Expr, parts: [&Part; 2]) -> JoinFilter {
    let used = columns_of(filter);
    let mut indices = Vec::new();
    let mut fields = Vec::new();
    for &own in &used {
        let side = usize::from(parts[1].inputs.contains(&graph.input_of(own)));
        let index = graph.position(&parts[side].columns, own);
        indices.push(ColumnIndex {
            index,
            side: [JoinSide::Left, JoinSide::Right][side],
        });
        fields.push(parts[side].side.origin.schema().field(index).clone());
    }
    let schema = Schema::new(fields);
    JoinFilter::new(
        renumbered(filter, &schema, |own| {
            used.partition_point(|&other| other < own)
        }),
        indices,
        Arc::new(schema),
    )
}
