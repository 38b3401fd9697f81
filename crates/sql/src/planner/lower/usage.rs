//! Tells each scan how much of its columns the query looks at, so that a format can skip the rest.

use std::mem;

use fatwood_execution::plan::{Aggregate, AggregateCall, Operator, Source};
use fatwood_formats::Usage;
use fatwood_functions::expr::{Expr, Operation};

use crate::planner::node::{FileScan, Kind, Node};

/// A struct of which no field has been asked for yet.
const UNUSED: Usage = Usage::Fields(Vec::new());

/// `root`, with scans that know which fields of their structs are used.
pub(super) fn with_used_fields(root: &Node) -> Node {
    noted(root, vec![Usage::Values; root.width()])
}

/// `input`, as a scan that knows so if `aggregate` asks only for its columns' extremes and its number of rows.
pub(super) fn with_extremes_only(input: Node, aggregate: &Aggregate) -> Node {
    let needs_no_more = |call: &AggregateCall| {
        let takes = match call.function.name() {
            "min" | "max" => |argument: &Expr| argument.as_column().is_some(),
            "count" => |argument: &Expr| argument.as_literal().is_some(),
            _ => return false,
        };
        call.filter.is_none() && call.inputs().all(takes)
    };
    match &input.kind {
        Kind::Scan(scan)
            if aggregate.is_total()
                && scan.scan.limit.is_none()
                && aggregate.calls.iter().all(needs_no_more) =>
        {
            told(&input, scan, vec![Usage::Extremes; input.width()])
        }
        _ => input,
    }
}

/// The scan `node`, whose columns have this `usage`.
fn told(node: &Node, scan: &FileScan, usage: Vec<Usage>) -> Node {
    let mut scan = scan.clone();
    scan.scan.usage = usage;
    Kind::Scan(Box::new(scan)).over(Vec::new(), node.schema.clone())
}

/// A copy of `node`, of whose columns those above it have this `usage`.
fn noted(node: &Node, usage: Vec<Usage>) -> Node {
    let mut of_inputs: Vec<Vec<Usage>> = node
        .inputs
        .iter()
        .map(|input| vec![UNUSED; input.width()])
        .collect();
    match &node.kind {
        Kind::Scan(scan)
            if scan.scan.usage.is_empty() && usage.iter().any(|used| *used != Usage::Values) =>
        {
            return told(node, scan, usage);
        }
        Kind::Operator(operator) => note_operator(operator, usage, &mut of_inputs),
        Kind::Union | Kind::Hint(_) | Kind::Coalesce(_) => of_inputs.fill(usage),
        _ => {
            for columns in &mut of_inputs {
                columns.fill(Usage::Values);
            }
        }
    }
    let inputs = node.inputs.iter().zip(of_inputs);
    node.with_inputs(inputs.map(|(input, usage)| noted(input, usage)).collect())
}

/// Adds to `inputs` what `operator` needs of their columns, to give the `usage` of its own.
fn note_operator(operator: &Operator, usage: Vec<Usage>, inputs: &mut [Vec<Usage>]) {
    match operator {
        Operator::Select(select) => {
            for (value, usage) in select.values.iter().zip(usage) {
                note(value, usage, &mut inputs[0]);
            }
            if let Some(filter) = &select.filter {
                note(filter, Usage::Values, &mut inputs[0]);
            }
            return;
        }
        Operator::Join(join) => {
            for (source, usage) in join.columns.iter().zip(usage) {
                match *source {
                    Source::Left(column) => merge(&mut inputs[0][column], usage),
                    Source::Right(column) => merge(&mut inputs[1][column], usage),
                    Source::Mark => {}
                }
            }
            for (keys, input) in join.keys.iter().zip(&mut *inputs) {
                for key in keys {
                    note(key, Usage::Values, input);
                }
            }
            if let Some(filter) = &join.filter {
                let mut both = inputs.concat();
                note(filter, Usage::Values, &mut both);
                inputs[1] = both.split_off(inputs[0].len());
                inputs[0] = both;
            }
            return;
        }
        Operator::Aggregate(_) | Operator::Feed { .. } => {}
        Operator::Sort { .. }
        | Operator::Window(_)
        | Operator::GroupLimit(_)
        | Operator::Limit { .. }
        | Operator::Explode { .. } => {
            for (column, usage) in inputs[0].iter_mut().zip(usage) {
                *column = usage;
            }
        }
    }
    if let Operator::Explode { column, .. } = operator {
        inputs[0][*column] = Usage::Values;
    }
    for expr in operator.clone().exprs_mut() {
        note(expr, Usage::Values, &mut inputs[0]);
    }
}

/// Adds to `columns` what is needed of them, for this `usage` of `expr`.
fn note(expr: &Expr, usage: Usage, columns: &mut [Usage]) {
    let mut waiting = vec![(expr, usage)];
    while let Some((expr, usage)) = waiting.pop() {
        if let Some(column) = expr.as_column() {
            merge(&mut columns[column], usage);
            continue;
        }
        match expr.as_application() {
            Some((Operation::Call(function), [structs]))
                if let Some(name) = function.picked_field() =>
            {
                waiting.push((structs, Usage::Fields(vec![(name.to_owned(), usage)])));
            }
            Some((_, operands)) => {
                waiting.extend(operands.iter().map(|operand| (operand, Usage::Values)))
            }
            None => {}
        }
    }
}

/// Widens `usage` to cover `more` too.
fn merge(usage: &mut Usage, more: Usage) {
    let (Usage::Fields(mut fields), Usage::Fields(more_fields)) = (mem::take(usage), more) else {
        return;
    };
    for (name, more) in more_fields {
        match fields.iter_mut().find(|(known, _)| *known == name) {
            Some((_, usage)) => merge(usage, more),
            None => fields.push((name, more)),
        }
    }
    *usage = Usage::Fields(fields);
}
