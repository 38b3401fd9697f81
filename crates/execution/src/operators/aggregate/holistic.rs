//! The results of an aggregate in which some states are lists of values: those of percentiles, of the mode
//! and of `DISTINCT`.
//!
//! Merging such states makes them little smaller. So they are spilled as they come, and divided by their keys
//! until a part fits in memory or has one group. That group's values are then read a page at a time.

use std::{iter, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, RecordBatch, new_null_array},
    compute::{filter_record_batch, is_not_null},
    datatypes::{Field, Schema},
};
use datafusion_common::Result;
use datafusion_expr::EmitTo;
use fatwood_functions::{expr::Expr, semantics::compacted};

use super::{
    Source, Spec,
    complete::{self, MAX_DEPTH},
    distinct::{inputs_in, update_some},
    results_of, state_name, statistics,
};
use crate::{
    batches::{Batches, batch, concatenated, logical_size, slices},
    keys::{KeyTable, Keys, Scratch},
    plan::{Aggregate, Mode},
    spill::{Page, Spiller, read_pages},
};

/// Merging states in memory takes about this many times their size.
const MERGING_OVERHEAD: usize = 3;
/// The lists of one batch count their items with 32 bits.
const MAX_MERGED_BYTES: usize = i32::MAX as usize;

/// Merges `states` into results. `depth` is how often they have been spilled and divided before.
pub(super) fn over(spec: Arc<Spec>, mut states: Batches, depth: u32) -> Result<Batches> {
    let mut memory = spec.context.memory();
    let mut held = Vec::new();
    let mut bytes = 0;
    while depth == MAX_DEPTH
        || (bytes < MAX_MERGED_BYTES && memory.try_hold(MERGING_OVERHEAD * bytes))
    {
        let Some(rows) = states.next().transpose()? else {
            drop(memory);
            return results_of(spec, Source::States, Box::new(held.into_iter().map(Ok)));
        };
        bytes += logical_size(&rows);
        held.push(rows);
    }

    let all = held.into_iter().map(Ok).chain(states);
    let parts = if spec.is_total {
        let mut spiller = spec.new_spiller();
        vec![
            all.map(|rows| spiller.write(&rows?))
                .collect::<Result<_>>()?,
        ]
    } else {
        let mut spill = spec.new_spill(depth)?;
        for rows in all {
            spill.push(rows?)?;
        }
        spill.finish()?
    };
    let parts = parts.into_iter().filter(|pages| !pages.is_empty());
    Ok(concatenated(parts.map(
        move |pages| match states_beside_lists(&spec, &pages)? {
            Some(states) => of_one_group(&spec, &pages, states),
            None => over(spec.clone(), read_pages(pages, &spec.context), depth + 1),
        },
    )))
}

/// The states on `pages` with nulls for their lists of values, if they are all of one group.
fn states_beside_lists(spec: &Spec, pages: &[Page]) -> Result<Option<Batches>> {
    let mut table = KeyTable::new(&spec.key_types, 0)?;
    let mut spiller = Spiller::new(&spec.context);
    let mut others = Vec::new();
    for rows in read_pages(pages.to_vec(), &spec.context) {
        let (schema, mut columns, count) = rows?.into_parts();
        let keys = Keys {
            columns: &columns[..spec.key_types.len()],
            rows: count,
        };
        table.insert(keys, &mut Scratch::default(), &mut Vec::new())?;
        if table.len() > 1 {
            return Ok(None);
        }
        for (call, &column) in spec.calls.iter().zip(&spec.state_starts) {
            if call.is_holistic() {
                columns[column] = new_null_array(columns[column].data_type(), count);
            }
        }
        others.push(spiller.write(&batch(&schema, columns, count)?)?);
    }
    Ok(Some(read_pages(others, &spec.context)))
}

/// The result of the one group whose states are on `pages`. `others` are those states without their lists.
fn of_one_group(spec: &Arc<Spec>, pages: &[Page], others: Batches) -> Result<Batches> {
    let mut results = results_of(spec.clone(), Source::States, others)?;
    let row = results.next().expect("there is a group")?;
    let (schema, mut columns, _) = row.into_parts();
    for (position, call) in spec.calls.iter().enumerate() {
        let values = || values_on(spec, position, pages);
        let result = &mut columns[spec.key_types.len() + position];
        if call.is_distinct {
            *result = of_distinct_values(spec, position, values())?;
        } else if let Some(statistic) = call.function.statistic() {
            let value_type = &call.input_types[0];
            *result = statistics::of_values(statistic, value_type, &values, &spec.context)?;
        }
    }
    Ok(Box::new(iter::once(batch(&schema, columns, 1))))
}

/// A column for each input of the call at `position`.
fn input_schema(spec: &Spec, position: usize) -> Arc<Schema> {
    let types = spec.calls[position].input_types.iter();
    let fields = types.map(|data_type| Field::new("", data_type.clone(), true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

/// The values in the lists of the call at `position`, as rows of its inputs.
fn values_on(spec: &Spec, position: usize, pages: &[Page]) -> Batches {
    let schema = input_schema(spec, position);
    let column = spec.state_starts[position];
    let of_page = move |states: Result<RecordBatch>| -> Result<Batches> {
        let items = compacted(states?.column(column))?.values().clone();
        let rows = batch(
            &schema,
            inputs_in(&items, schema.fields().len()),
            items.len(),
        )?;
        Ok(Box::new(slices(rows).map(Ok)))
    };
    concatenated(read_pages(pages.to_vec(), &spec.context).map(of_page))
}

/// The result of the call at `position`, which has `DISTINCT`, for one group's `values`.
fn of_distinct_values(spec: &Spec, position: usize, values: Batches) -> Result<ArrayRef> {
    let context = &spec.context;
    let schema = input_schema(spec, position);
    let by_values = Aggregate {
        mode: Mode::Final,
        keys: (0..schema.fields().len()).map(Expr::Column).collect(),
        sets: Vec::new(),
        calls: Vec::new(),
    };
    let grouping = Arc::new(Spec::new(&by_values, &schema, context)?);
    let distinct = complete::over(grouping, Source::States, values, 0)?;

    let call = &spec.calls[position];
    if let Some(statistic) = call.function.statistic() {
        let mut spiller = Spiller::new(context);
        let mut pages = Vec::new();
        for rows in distinct {
            let rows = rows?;
            pages.push(spiller.write(&filter_record_batch(&rows, &is_not_null(rows.column(0))?)?)?);
        }
        let values = || read_pages(pages.clone(), context);
        return statistics::of_values(statistic, &call.input_types[0], &values, context);
    }

    let mut function = spec.new_plain_accumulator(position)?;
    let mut memory = context.memory();
    for rows in iter::once(Ok(RecordBatch::new_empty(schema))).chain(distinct) {
        let rows = rows?;
        update_some(&mut *function, rows.columns(), &vec![0; rows.num_rows()], 1)?;
        memory.require(function.size(), || state_name(call))?;
    }
    function.evaluate(EmitTo::All)
}
