//! A hash aggregate: our table of keys, with DataFusion's accumulators.

mod arguments;
mod partial;
mod sets;
mod whole;

use std::{collections::VecDeque, iter, mem, sync::Arc};

use arguments::{Arguments, Input};
use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        datatypes::{DataType, SchemaRef},
    },
    common::{Result, ScalarValue},
    execution::{
        TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_plan::{
        ExecutionPlan,
        aggregates::{AggregateExec, AggregateInputMode, AggregateMode, GroupClusteringMode},
    },
};
use partial::Pace;
use sets::Groups;

use super::{
    BATCH_ROWS, Batches, Codegen, Node, Pulled,
    keys::{KeyTable, Scratch},
    pull,
    shared::Slot,
};
use crate::run::{batch, evaluate};

/// Whether our operator can take the place of DataFusion's `stock`.
pub(super) fn is_supported(stock: &AggregateExec) -> bool {
    if whole::is_supported(stock) {
        return true;
    }
    let has_plain_functions = stock
        .aggr_expr()
        .iter()
        .all(|function| function.groups_accumulator_supported() && function.order_bys().is_empty());
    has_plain_functions
        && (stock.group_expr().is_single() || *stock.mode() == AggregateMode::Partial)
        && *stock.mode() != AggregateMode::PartialReduce
        && stock.limit_options().is_none()
        && matches!(stock.group_clustering_mode(), GroupClusteringMode::None)
        && KeyTable::supports(&key_types(stock))
}

fn key_types(stock: &AggregateExec) -> Vec<DataType> {
    let key_count = stock.group_expr().expr().len();
    stock
        .schema()
        .fields()
        .iter()
        .take(key_count)
        .map(|field| field.data_type().clone())
        .collect()
}

/// Runs the aggregate `node` over `input`.
///
/// Unlike DataFusion's operator, this gives no row for the empty grouping set if there is no input.
/// The resolver drops that row.
pub(super) fn over(
    node: &Node,
    input: Batches,
    context: &Arc<TaskContext>,
    slot: &Slot,
    codegen: Codegen,
) -> Result<Batches> {
    let stock = stock(node);
    let arguments = Arguments::new(stock, slot, codegen)?;
    if whole::is_supported(stock) {
        return whole::over(stock, input, &arguments, context);
    }

    let is_partial = *stock.mode() == AggregateMode::Partial;
    let mut aggregation = Aggregation {
        table: KeyTable::new(&key_types(stock), 0),
        accumulators: new_accumulators(stock)?,
        arguments,
        memory: MemoryConsumer::new("an aggregate")
            .with_can_spill(true)
            .register(context.memory_pool()),
        state_schema: is_partial.then(|| node.schema()),
        node: node.clone(),
        scratch: Scratch::default(),
        group_ids: Vec::new(),
        pace: Pace::default(),
        ready: VecDeque::new(),
        set_ids: Vec::new(),
    };
    let mut input = input.filter(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0));
    if is_partial {
        return Ok(aggregation.partial(Box::new(input)));
    }

    while let Some(rows) = input.next() {
        let fits = aggregation.add(&rows?)?;
        if !fits {
            return aggregation.spilling(Box::new(input), context);
        }
    }
    aggregation.flush()?;
    Ok(Box::new(iter::from_fn(move || {
        aggregation.ready.pop_front().map(Ok)
    })))
}

/// DataFusion's aggregate that `node` holds.
fn stock(node: &Node) -> &AggregateExec {
    node.downcast_ref().expect("it is an aggregate")
}

/// An empty accumulator for each function.
fn new_accumulators(stock: &AggregateExec) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
    stock
        .aggr_expr()
        .iter()
        .map(|function| function.create_groups_accumulator())
        .collect()
}

/// Computes the grouping keys of `rows`.
fn keys_of(stock: &AggregateExec, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    evaluate(stock.group_expr().expr().iter().map(|(key, _)| key), rows)
}

/// A running hash aggregate, with the groups that it has met so far.
struct Aggregation {
    node: Node,
    table: KeyTable,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    arguments: Arguments,
    /// The schema of the output if that is accumulator states. `None` if it is final results.
    state_schema: Option<SchemaRef>,
    memory: MemoryReservation,
    scratch: Scratch,
    /// The group of each row of the latest batch.
    group_ids: Vec<usize>,
    pace: Pace,
    /// Output that has not been handed on yet.
    ready: VecDeque<RecordBatch>,
    /// The id of each grouping set. Empty for a plain GROUP BY, and until the first row arrives.
    set_ids: Vec<ScalarValue>,
}

impl Aggregation {
    /// Adds `rows` to their groups, and tells whether all groups still fit in memory.
    fn add(&mut self, rows: &RecordBatch) -> Result<bool> {
        let stock = stock(&self.node);
        let inputs = self.arguments.evaluate(rows)?;
        if !stock.group_expr().is_single() && self.set_ids.is_empty() {
            self.set_ids = sets::ids(stock, rows)?;
        }

        let ids = &mut self.group_ids;
        self.table
            .group(&keys_of(stock, rows)?, &mut self.scratch, ids);
        self.pace.rows += ids.len();
        let group_count = self.table.len();
        for (accumulator, Input { values, filter }) in self.accumulators.iter_mut().zip(&inputs) {
            match stock.mode().input_mode() {
                AggregateInputMode::Raw => {
                    accumulator.update_batch(values, ids, filter.as_ref(), group_count)?
                }
                AggregateInputMode::Partial => accumulator.merge_batch(values, ids, group_count)?,
            }
        }

        let state_bytes: usize = self
            .accumulators
            .iter()
            .map(|accumulator| accumulator.size())
            .sum();
        let fits = self
            .memory
            .try_resize(self.table.bytes() + state_bytes)
            .is_ok();
        Ok(fits && group_count < i32::MAX as usize)
    }

    /// Moves all groups to the output, and starts afresh.
    fn flush(&mut self) -> Result<()> {
        let count = self.table.len();
        if count == 0 {
            return Ok(());
        }

        let stock = stock(&self.node);
        let keys = self.table.take()?;
        let mut states = Vec::new();
        for (accumulator, function) in self.accumulators.iter_mut().zip(stock.aggr_expr()) {
            let mut full = mem::replace(accumulator, function.create_groups_accumulator()?);
            let columns = if self.state_schema.is_some() {
                full.state(EmitTo::All)?
            } else {
                vec![full.evaluate(EmitTo::All)?]
            };
            states.push(columns);
        }

        let outputs = if self.set_ids.is_empty() {
            let schema = self.state_schema.clone().unwrap_or_else(|| stock.schema());
            vec![batch(&schema, [keys, states.concat()].concat(), count)?]
        } else {
            let keys = keys.into_iter().map(Some).collect();
            let finest = Groups {
                keys,
                states,
                count,
            };
            sets::roll_up(stock, &self.set_ids, finest)?
        };
        for output in &outputs {
            for start in (0..output.num_rows()).step_by(BATCH_ROWS) {
                let length = BATCH_ROWS.min(output.num_rows() - start);
                self.ready.push_back(output.slice(start, length));
            }
        }
        self.pace.restart();
        Ok(())
    }

    /// Gives back the room that an emptied table still holds.
    fn shrink(&mut self) {
        self.table = KeyTable::new(&key_types(stock(&self.node)), 0);
        self.memory.free();
    }

    /// Hands the groups so far, and the states of the `rest`, to DataFusion's aggregate, which can
    /// spill.
    fn spilling(mut self, rest: Batches, context: &Arc<TaskContext>) -> Result<Batches> {
        let node = self.node.clone();
        let stock = stock(&node);
        let keys = stock.group_expr();
        let functions = stock.aggr_expr();
        let new_aggregate = |mode, keys, filters, input| {
            AggregateExec::try_new(
                mode,
                keys,
                functions.to_vec(),
                filters,
                input,
                stock.input_schema(),
            )
        };

        let is_raw = matches!(stock.mode().input_mode(), AggregateInputMode::Raw);
        let state_schema = if is_raw {
            let filters = stock.filter_expr().to_vec();
            let input = stock.input().clone();
            new_aggregate(AggregateMode::Partial, keys.clone(), filters, input)?.schema()
        } else {
            stock.input().schema()
        };
        self.state_schema = Some(state_schema.clone());
        self.flush()?;
        self.shrink();
        let states: Batches = if is_raw {
            self.partial(rest)
        } else {
            Box::new(self.ready.into_iter().map(Ok).chain(rest))
        };

        let input = Pulled::once(state_schema, states);
        let no_filters = vec![None; functions.len()];
        let merge = new_aggregate(AggregateMode::Final, keys.as_final(), no_filters, input)?;
        let merge: Node = Arc::new(merge);
        let schema = node.schema();
        let output = pull(&merge, context)?.map(move |rows| {
            let rows = rows?;
            batch(&schema, rows.columns().to_vec(), rows.num_rows())
        });
        Ok(Box::new(output))
    }
}
