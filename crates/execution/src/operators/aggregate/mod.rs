//! A hash aggregate: our table of keys, with an accumulator for each function.
//!
//! An aggregate before a shuffle simply hands on its groups when they fill its memory (`partial`).
//! Any other spills their states, divided by the hash of their keys, and then merges one part at a
//! time (`complete`). Where the states are the values themselves, even one group can outgrow the memory
//! (`holistic`).

mod complete;
mod covariance;
mod distinct;
mod first_or_last;
mod groups;
mod holistic;
mod lists;
mod partial;
mod sets;
mod statistics;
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
    expr::{BoundExpr, Expr, evaluate},
    library::Statistic,
    semantics::children,
};

use self::{
    covariance::Covariances, distinct::DistinctValues, first_or_last::FirstOrLast, lists::Lists,
};
use super::arguments::{Arguments, Input};
use crate::{
    batches::{Batches, lazy},
    codegen::Segments,
    context::TaskContext,
    plan::{Aggregate, AggregateCall, GroupingSet, Level, Mode, Plan},
    select::bind_all,
    spill::{HashedSpill, Spiller},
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
    let spec = Arc::new(Spec::new(aggregate, &plan.schema, context)?);
    let input =
        Box::new(input.filter(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0)));

    match aggregate.mode {
        Mode::Partial => states_of(spec, source, input),
        Mode::Complete if spec.is_holistic() => {
            let states = states_of(spec.clone(), source, input)?;
            Ok(lazy(move || holistic::over(spec, states, 0)))
        }
        Mode::Final if spec.is_holistic() => Ok(lazy(move || holistic::over(spec, input, 0))),
        Mode::Complete | Mode::Final => Ok(lazy(move || results_of(spec, source, input))),
    }
}

/// Aggregates `input` into states. One group may have several rows of them.
fn states_of(spec: Arc<Spec>, source: Source, input: Batches) -> Result<Batches> {
    if spec.is_total {
        Ok(total::states_of(spec, source, input))
    } else {
        partial::over(spec, source, input)
    }
}

/// Aggregates `input` into results. The state of each group must fit in memory.
fn results_of(spec: Arc<Spec>, source: Source, input: Batches) -> Result<Batches> {
    if spec.is_total {
        total::results_of(&spec, &source, input)
    } else {
        complete::over(spec, source, input, 0)
    }
}

/// What an aggregate computes, in the form that one task needs.
struct Spec {
    /// Whether all rows are one group.
    is_total: bool,
    key_types: Vec<DataType>,
    sets: Vec<GroupingSet>,
    calls: Vec<AggregateCall>,
    /// The function of each call, without `DISTINCT`.
    functions: Vec<Arc<AggregateFunctionExpr>>,
    /// Where each call's state starts in `state_schema`.
    state_starts: Vec<usize>,
    /// How many columns the state of each call has.
    state_widths: Vec<usize>,
    /// The keys, and the states of the calls.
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
    fn new(aggregate: &Aggregate, output: &SchemaRef, context: &TaskContext) -> Result<Self> {
        let mut functions = Vec::new();
        let mut state_starts = Vec::new();
        let mut state_widths = Vec::new();
        let mut start = aggregate.key_count();
        for call in &aggregate.calls {
            let width = call.state_fields()?.len();
            state_starts.push(start);
            state_widths.push(width);
            start += width;
            functions.push(Arc::new(call.without_distinct().accumulators()?));
        }
        let key_fields = &output.fields()[..aggregate.keys.len()];
        Ok(Self {
            is_total: aggregate.is_total(),
            key_types: key_fields
                .iter()
                .map(|key| key.data_type().clone())
                .collect(),
            sets: aggregate.sets.clone(),
            calls: aggregate.calls.clone(),
            functions,
            state_starts,
            state_widths,
            state_schema: aggregate.state_schema(output)?,
            schema: output.clone(),
            context: context.clone(),
        })
    }

    fn is_holistic(&self) -> bool {
        self.calls.iter().any(AggregateCall::is_holistic)
    }

    /// The bytes at which an aggregate before a shuffle hands on its states, though it could hold more.
    /// A group's values are one row, which each later step copies whole.
    fn max_partial_bytes(&self) -> usize {
        if self.is_holistic() {
            (self.context.share() / 32).clamp(256 << 10, 256 << 20)
        } else {
            usize::MAX
        }
    }

    /// An empty accumulator for each call.
    fn new_accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        let mut accumulators = Vec::new();
        for (position, call) in self.calls.iter().enumerate() {
            accumulators.push(if call.is_distinct {
                Box::new(DistinctValues::new(self, position)?)
            } else {
                self.new_plain_accumulator(position)?
            });
        }
        Ok(accumulators)
    }

    /// An empty accumulator for the call at `position`, which takes no notice of `DISTINCT`.
    fn new_plain_accumulator(&self, position: usize) -> Result<Box<dyn GroupsAccumulator>> {
        let call = &self.calls[position];
        match call.function.statistic() {
            Some(statistic) => Ok(Box::new(Lists::for_statistic(
                statistic,
                &call.input_types[0],
            ))),
            None => new_accumulator(&self.functions[position]),
        }
    }

    /// What an error calls the largest of the calls' states, which have these `sizes`.
    fn largest_state(&self, sizes: impl Iterator<Item = usize>) -> String {
        match sizes.zip(&self.calls).max_by_key(|(size, _)| *size) {
            Some((_, call)) => state_name(call),
            None => "the key of one group".into(),
        }
    }

    /// A spill for rows of states, which divides them by their keys. `depth` is how often they have been
    /// divided before.
    fn new_spill(&self, depth: u32) -> Result<HashedSpill> {
        let keys: Vec<Expr> = (0..self.key_types.len()).map(Expr::Column).collect();
        let keys = bind_all(&keys, &self.state_schema, self.context.partition)?;
        Ok(HashedSpill::new(keys, depth, self.new_spiller()))
    }

    fn new_spiller(&self) -> Spiller {
        let mut statistics = self
            .calls
            .iter()
            .filter_map(|call| call.function.statistic());
        if statistics.any(|statistic| matches!(statistic, Statistic::Quantiles(_))) {
            Spiller::uncompressed(&self.context)
        } else {
            Spiller::new(&self.context)
        }
    }
}

/// What an error calls one group's state of `call`.
fn state_name(call: &AggregateCall) -> String {
    match call.function.name() {
        "array_agg" => "the array of collect_list, collect_set or listagg for one group".into(),
        name => format!("the state of {name} for one group"),
    }
}

/// An empty accumulator of `function` for any number of groups. Ours lay out their states as the
/// function's own accumulators do.
fn new_accumulator(function: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    let result = function.field().data_type().clone();
    let ignores_nulls = function.ignore_nulls();
    if function.order_bys().is_empty() {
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
        matches!(self, Self::States) || spec.calls[position].level == Level::Upper
    }

    /// What the accumulator of each function takes from `rows`.
    fn inputs(&self, spec: &Spec, rows: &RecordBatch) -> Result<Vec<Input>> {
        match self {
            Self::Rows { arguments, .. } => {
                let mut inputs = arguments.evaluate(rows)?;
                for (position, input) in inputs.iter_mut().enumerate() {
                    if spec.calls[position].level == Level::Upper {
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
