//! An aggregate without `GROUP BY`.

use std::{iter, sync::Arc};

use arrow::array::RecordBatch;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Accumulator;

use super::{Source, Spec, distinct::DistinctValues};
use crate::{
    batches::{Batches, batch, generated},
    context::Memory,
};

/// Aggregates all of `input` into one row.
pub(super) fn results_of(spec: &Spec, source: &Source, input: Batches) -> Result<Batches> {
    let mut total = Total::new(spec)?;
    for rows in input {
        total.add(spec, source, &rows?)?;
    }
    let results = total
        .accumulators
        .iter_mut()
        .map(|state| state.evaluate()?.to_array());
    let row = batch(&spec.schema, results.collect::<Result<_>>()?, 1);
    Ok(Box::new(iter::once(row)))
}

/// Aggregates `input` into one row of states, or into several if the states grow large.
pub(super) fn states_of(spec: Arc<Spec>, source: Source, mut input: Batches) -> Batches {
    let max_bytes = spec.max_partial_bytes();
    let mut has_ended = false;
    generated(move || {
        if has_ended {
            return Ok(None);
        }
        let mut total = Total::new(&spec)?;
        while total.bytes <= max_bytes && !has_ended {
            match input.next() {
                Some(rows) => total.add(&spec, &source, &rows?)?,
                None => has_ended = true,
            }
        }

        let mut states = Vec::new();
        for accumulator in &mut total.accumulators {
            states.extend(accumulator.state()?);
        }
        let columns = states.iter().map(ScalarValue::to_array);
        batch(&spec.state_schema, columns.collect::<Result<_>>()?, 1).map(Some)
    })
}

/// The state of each call, for the one group.
struct Total {
    accumulators: Vec<Box<dyn Accumulator>>,
    bytes: usize,
    memory: Memory,
}

impl Total {
    fn new(spec: &Spec) -> Result<Self> {
        let mut accumulators: Vec<Box<dyn Accumulator>> = Vec::new();
        for (position, call) in spec.calls.iter().enumerate() {
            let counts_integers =
                call.function.name() == "count" && call.input_types[0].is_signed_integer();
            accumulators.push(if call.is_distinct && counts_integers {
                // DataFusion's set of integers is quicker than a table of keys, and has the same state.
                call.accumulators()?.create_accumulator()?
            } else if call.is_distinct {
                Box::new(DistinctValues::new(spec, position)?)
            } else {
                spec.functions[position].create_accumulator()?
            });
        }
        Ok(Self {
            accumulators,
            bytes: 0,
            memory: spec.context.memory(),
        })
    }

    fn add(&mut self, spec: &Spec, source: &Source, rows: &RecordBatch) -> Result<()> {
        for (position, input) in source.inputs(spec, rows)?.into_iter().enumerate() {
            let values = input.passing()?;
            if source.gives_states(spec, position) {
                self.accumulators[position].merge_batch(&values)?;
            } else {
                self.accumulators[position].update_batch(&values)?;
            }
        }
        let sizes = self.accumulators.iter().map(|state| state.size());
        self.bytes = sizes.clone().sum();
        self.memory
            .require(self.bytes, || spec.largest_state(sizes))
    }
}
