//! A hash aggregate: our table of keys, with DataFusion's accumulators.

mod arguments;
mod partial;
mod sets;
mod whole;

use std::{collections::VecDeque, iter, mem, sync::Arc};

use arguments::Arguments;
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

pub(super) fn is_supported(stock: &AggregateExec) -> bool {
    let is_plain = stock
        .aggr_expr()
        .iter()
        .all(|function| function.groups_accumulator_supported() && function.order_bys().is_empty());
    whole::is_supported(stock)
        || is_plain
            && (stock.group_expr().is_single() || *stock.mode() == AggregateMode::Partial)
            && *stock.mode() != AggregateMode::PartialReduce
            && stock.limit_options().is_none()
            && matches!(stock.group_clustering_mode(), GroupClusteringMode::None)
            && KeyTable::supports(&key_types(stock))
}

fn key_types(stock: &AggregateExec) -> Vec<DataType> {
    let keys = stock.group_expr().expr().len();
    stock
        .schema()
        .fields()
        .iter()
        .take(keys)
        .map(|field| field.data_type().clone())
        .collect()
}

/// Unlike DataFusion's, it gives no row for the empty grouping set if there is no input. The
/// resolver drops that row.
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
    let accumulators = stock
        .aggr_expr()
        .iter()
        .map(|function| function.create_groups_accumulator());
    let mut aggregation = Aggregation {
        table: KeyTable::new(&key_types(stock), 0),
        accumulators: accumulators.collect::<Result<_>>()?,
        arguments,
        memory: MemoryConsumer::new("an aggregate")
            .with_can_spill(true)
            .register(context.memory_pool()),
        states: (*stock.mode() == AggregateMode::Partial).then(|| node.schema()),
        node: node.clone(),
        scratch: Default::default(),
        pace: Pace::default(),
        ready: VecDeque::new(),
        set_ids: Vec::new(),
    };
    let mut input = input.filter(|rows| !rows.as_ref().is_ok_and(|rows| rows.num_rows() == 0));
    if aggregation.states.is_some() {
        return Ok(aggregation.partial(Box::new(input)));
    }
    while let Some(rows) = input.next() {
        if !aggregation.add(&rows?)? {
            return aggregation.spilling(Box::new(input), context);
        }
    }
    aggregation.flush()?;
    Ok(Box::new(iter::from_fn(move || {
        aggregation.ready.pop_front().map(Ok)
    })))
}

fn stock(node: &Node) -> &AggregateExec {
    node.downcast_ref().expect("it is an aggregate")
}

fn keys_of(stock: &AggregateExec, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    evaluate(stock.group_expr().expr().iter().map(|(key, _)| key), rows)
}

struct Aggregation {
    node: Node,
    table: KeyTable,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    arguments: Arguments,
    /// The schema of its output, if that is states and not results.
    states: Option<SchemaRef>,
    memory: MemoryReservation,
    scratch: (Scratch, Vec<usize>),
    pace: Pace,
    ready: VecDeque<RecordBatch>,
    /// That of each grouping set, if it has such sets and has met a row.
    set_ids: Vec<ScalarValue>,
}

impl Aggregation {
    /// Whether all still fits in memory.
    fn add(&mut self, rows: &RecordBatch) -> Result<bool> {
        let stock = stock(&self.node);
        let inputs = self.arguments.of(rows)?;
        let (scratch, ids) = &mut self.scratch;
        if !stock.group_expr().is_single() && self.set_ids.is_empty() {
            self.set_ids = sets::ids(stock, rows)?;
        }
        self.table.group(&keys_of(stock, rows)?, scratch, ids);
        self.pace.rows += ids.len();
        for (accumulator, (values, filter)) in self.accumulators.iter_mut().zip(&inputs) {
            match stock.mode().input_mode() {
                AggregateInputMode::Raw => {
                    accumulator.update_batch(values, ids, filter.as_ref(), self.table.len())?
                }
                AggregateInputMode::Partial => {
                    accumulator.merge_batch(values, ids, self.table.len())?
                }
            }
        }
        let bytes = self.table.bytes()
            + self
                .accumulators
                .iter()
                .map(|accumulator| accumulator.size())
                .sum::<usize>();
        Ok(self.memory.try_resize(bytes).is_ok() && self.table.len() < i32::MAX as usize)
    }

    /// Makes all groups ready, and starts afresh.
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
            states.push(if self.states.is_some() {
                full.state(EmitTo::All)?
            } else {
                vec![full.evaluate(EmitTo::All)?]
            });
        }
        let groups = if self.set_ids.is_empty() {
            vec![batch(
                &self.states.clone().unwrap_or_else(|| stock.schema()),
                [keys, states.concat()].concat(),
                count,
            )?]
        } else {
            sets::roll_up(
                stock,
                &self.set_ids,
                Groups {
                    keys: keys.into_iter().map(Some).collect(),
                    states,
                    count,
                },
            )?
        };
        for (all, count) in groups.iter().map(|all| (all, all.num_rows())) {
            self.ready.extend(
                (0..count)
                    .step_by(BATCH_ROWS)
                    .map(|start| all.slice(start, BATCH_ROWS.min(count - start))),
            );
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
        let plan = |mode, keys, filters, input| {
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
        let schema = match is_raw {
            true => plan(
                AggregateMode::Partial,
                keys.clone(),
                stock.filter_expr().to_vec(),
                stock.input().clone(),
            )?
            .schema(),
            false => stock.input().schema(),
        };
        self.states = Some(schema.clone());
        self.flush()?;
        self.shrink();
        let states: Batches = if is_raw {
            self.partial(rest)
        } else {
            Box::new(self.ready.into_iter().map(Ok).chain(rest))
        };
        let input = Pulled::once(schema, states);
        let last: Node = Arc::new(plan(
            AggregateMode::Final,
            keys.as_final(),
            vec![None; functions.len()],
            input,
        )?);
        let schema = node.schema();
        let named =
            move |rows: RecordBatch| batch(&schema, rows.columns().to_vec(), rows.num_rows());
        Ok(Box::new(
            pull(&last, context)?.map(move |rows| named(rows?)),
        ))
    }
}
