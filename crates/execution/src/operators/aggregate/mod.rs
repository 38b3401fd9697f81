//! A hash aggregate: our table of keys, with DataFusion's accumulators.
//!
//! An aggregate before a shuffle simply hands on its groups when they fill its memory (`partial`).
//! Any other spills their states, divided by the hash of their keys, and then merges one part at a
//! time (`complete`).

mod complete;
mod groups;
mod partial;
mod sets;
mod total;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, SchemaRef},
};
use datafusion_common::Result;
use datafusion_expr::GroupsAccumulator;
use datafusion_physical_expr::{GroupsAccumulatorAdapter, aggregate::AggregateFunctionExpr};
use fatwood_functions::expr::{BoundExpr, evaluate};

use super::arguments::{Arguments, Input};
use crate::{
    batches::{Batches, lazy},
    codegen::Segments,
    context::TaskContext,
    plan::{Aggregate, GroupingSet, Mode, Plan},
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
            state_widths,
            state_schema: aggregate.state_schema(&plan.schema)?,
            schema: plan.schema.clone(),
            context: context.clone(),
        })
    }

    /// An empty accumulator for each function.
    fn new_accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        let mut accumulators = Vec::new();
        for function in &self.functions {
            if function.groups_accumulator_supported() {
                accumulators.push(function.create_groups_accumulator()?);
            } else {
                // Such a function gets an accumulator of its own for each group.
                let function = function.clone();
                let adapter = GroupsAccumulatorAdapter::new(move || function.create_accumulator());
                accumulators.push(Box::new(adapter));
            }
        }
        Ok(accumulators)
    }
}

impl Source {
    fn keys(&self, spec: &Spec, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Rows { keys, .. } => evaluate(keys, rows),
            Self::States => Ok(rows.columns()[..spec.key_types.len()].to_vec()),
        }
    }

    /// What the accumulator of each function takes from `rows`.
    fn inputs(&self, spec: &Spec, rows: &RecordBatch) -> Result<Vec<Input>> {
        match self {
            Self::Rows { arguments, .. } => arguments.evaluate(rows),
            Self::States => {
                let states = &rows.columns()[spec.key_types.len()..];
                Ok(Input::split(states, &spec.state_widths))
            }
        }
    }
}
