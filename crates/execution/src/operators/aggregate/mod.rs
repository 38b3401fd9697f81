//! A hash aggregate: our table of keys, with an accumulator for each function.
//!
//! An aggregate before a shuffle simply hands on its groups when they fill its memory (`partial`).
//! Any other spills their states, divided by the hash of their keys, and then merges one part at a
//! time (`complete`).

mod complete;
mod covariance;
mod first_or_last;
mod groups;
mod lists;
mod partial;
mod sets;
mod total;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    datatypes::{DataType, Int64Type, SchemaRef},
};
use datafusion_common::Result;
use datafusion_expr::GroupsAccumulator;
use datafusion_physical_expr::{GroupsAccumulatorAdapter, aggregate::AggregateFunctionExpr};
use fatwood_functions::{
    expr::{BoundExpr, evaluate},
    semantics::children,
};

use self::{covariance::Covariances, first_or_last::FirstOrLast, lists::Lists};
use super::arguments::{Arguments, Input};
use crate::{
    batches::{Batches, lazy},
    codegen::Segments,
    context::TaskContext,
    plan::{Aggregate, GroupingSet, Level, Mode, Plan},
    select::bind_all,
};

/// Runs `aggregate`, which is the operator of `plan`, over `input`.
pub(crate) fn aggregate(
    aggregate: &Aggregate,
    plan: &Plan,
    input: Batches,
    segments: Arc<Segments>,
    context: &TaskContext,
) -> Result<Batches> {
    let input_schema = &plan.inputs[0].schema;
    let source = match aggregate.mode {
        Mode::Final => Source::States,
        Mode::Complete | Mode::Partial => Source::Rows {
            keys: bind_all(&aggregate.keys, input_schema, context.partition)?,
            arguments: Arguments::new(&aggregate.calls, input_schema, segments, context.partition)?,
        },
    };
    let spec = Arc::new(Spec::new(aggregate, plan, context)?);
    let input =
        Box::new(input.filter(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0)));

    let mode = aggregate.mode;
    if aggregate.is_total() {
        Ok(lazy(move || total::over(&spec, &source, mode, input)))
    } else if mode == Mode::Partial {
        partial::over(spec, source, input)
    } else {
        Ok(lazy(move || complete::over(spec, source, input, 0)))
    }
}

/// What an aggregate computes, in the form that one task needs.
struct Spec {
    key_types: Vec<DataType>,
    sets: Vec<GroupingSet>,
    functions: Vec<Arc<AggregateFunctionExpr>>,
    /// The level of each function's call.
    levels: Vec<Level>,
    /// How many columns the state of each function has.
    state_widths: Vec<usize>,
    /// The keys, and the states of the functions.
    state_schema: SchemaRef,
    /// The columns of the operator's output.
    schema: SchemaRef,
    context: TaskContext,
}

/// What the batches that an aggregate takes are made of.
enum Source {
    /// The input's own rows, from which keys and arguments are computed.
    Rows {
        keys: Vec<BoundExpr>,
        arguments: Arguments,
    },
    /// Keys and the states of accumulators, from a shuffle or a spill.
    States,
}

impl Spec {
    fn new(aggregate: &Aggregate, plan: &Plan, context: &TaskContext) -> Result<Self> {
        let mut functions = Vec::new();
        let mut state_widths = Vec::new();
        for call in &aggregate.calls {
            let function = call.accumulators()?;
            state_widths.push(function.state_fields()?.len());
            functions.push(Arc::new(function));
        }
        let key_fields = &plan.schema.fields()[..aggregate.keys.len()];
        Ok(Self {
            key_types: key_fields
                .iter()
                .map(|key| key.data_type().clone())
                .collect(),
            sets: aggregate.sets.clone(),
            functions,
            levels: aggregate.calls.iter().map(|call| call.level).collect(),
            state_widths,
            state_schema: aggregate.state_schema(&plan.schema)?,
            schema: plan.schema.clone(),
            context: context.clone(),
        })
    }

    /// An empty accumulator for each function.
    fn new_accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        self.functions.iter().map(new_accumulator).collect()
    }
}

/// An empty accumulator of `function` for any number of groups. Ours lay out their states as the
/// function's own accumulators do.
fn new_accumulator(function: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    let result = function.field().data_type().clone();
    let is_plain = function.order_bys().is_empty() && !function.is_distinct();
    let ignores_nulls = function.ignore_nulls();
    if is_plain {
        match function.fun().name() {
            "first_value" => return Ok(Box::new(FirstOrLast::first(result, ignores_nulls))),
            "last_value" => return Ok(Box::new(FirstOrLast::last(result, ignores_nulls))),
            "covar_pop" => return Ok(Box::new(Covariances::of_populations())),
            "covar_samp" => return Ok(Box::new(Covariances::of_samples())),
            "array_agg" if ignores_nulls => return Ok(Box::new(Lists::new(result)?)),
            _ => {}
        }
    }
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    // Any other function gets an accumulator of its own for each group.
    let function = function.clone();
    let adapter = GroupsAccumulatorAdapter::new(move || function.create_accumulator());
    Ok(Box::new(adapter))
}

/// The state columns of `function` in the `results` of its lower level. A null result, which an outer join
/// makes, becomes the state of no rows.
fn states_in(results: &ArrayRef, function: &AggregateFunctionExpr) -> Result<Vec<ArrayRef>> {
    let mut states = children(results).collect::<Result<Vec<_>, _>>()?;
    if results.null_count() > 0 && function.fun().name() == "count" {
        let counts = states[0].as_primitive::<Int64Type>().iter();
        let with_zeros = counts.map(|count| count.unwrap_or(0));
        states[0] = Arc::new(Int64Array::from_iter_values(with_zeros));
    }
    Ok(states)
}

impl Source {
    fn keys(&self, spec: &Spec, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Rows { keys, .. } => evaluate(keys, rows),
            Self::States => Ok(rows.columns()[..spec.key_types.len()].to_vec()),
        }
    }

    /// Whether the input of the function at `position` is states to merge, and not values to add.
    fn gives_states(&self, spec: &Spec, position: usize) -> bool {
        matches!(self, Self::States) || spec.levels[position] == Level::Upper
    }

    /// What the accumulator of each function takes from `rows`.
    fn inputs(&self, spec: &Spec, rows: &RecordBatch) -> Result<Vec<Input>> {
        match self {
            Self::Rows { arguments, .. } => {
                let mut inputs = arguments.evaluate(rows)?;
                for (position, input) in inputs.iter_mut().enumerate() {
                    if spec.levels[position] == Level::Upper {
                        input.values = states_in(&input.values[0], &spec.functions[position])?;
                    }
                }
                Ok(inputs)
            }
            Self::States => {
                let states = &rows.columns()[spec.key_types.len()..];
                Ok(Input::split(states, &spec.state_widths))
            }
        }
    }
}
