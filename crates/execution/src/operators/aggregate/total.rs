//! An aggregate without `GROUP BY`.

use std::iter;

use datafusion_common::Result;

use super::{Source, Spec};
use crate::{
    batches::{Batches, batch},
    plan::Mode,
};

/// Aggregates all of `input` into one row.
pub(super) fn over(spec: &Spec, source: &Source, mode: Mode, input: Batches) -> Result<Batches> {
    let mut accumulators = Vec::new();
    for function in &spec.functions {
        accumulators.push(function.create_accumulator()?);
    }

    let mut memory = spec.context.memory();
    for rows in input {
        let inputs = source.inputs(spec, &rows?)?;
        for (position, input) in inputs.into_iter().enumerate() {
            let values = input.passing()?;
            if source.gives_states(spec, position) {
                accumulators[position].merge_batch(&values)?;
            } else {
                accumulators[position].update_batch(&values)?;
            }
        }
        let bytes = accumulators.iter().map(|state| state.size()).sum();
        memory.require(bytes, "an aggregate")?;
    }

    let mut values = Vec::new();
    for accumulator in &mut accumulators {
        if mode == Mode::Partial {
            values.extend(accumulator.state()?);
        } else {
            values.push(accumulator.evaluate()?);
        }
    }
    let columns = values.iter().map(|value| value.to_array());
    let row = batch(&spec.schema, columns.collect::<Result<_>>()?, 1);
    Ok(Box::new(iter::once(row)))
}
