//! The steps that the command line's verbs need beyond a DataFrame's own. Nothing here is promised
//! to stay.
//!
//! No step asks for a schema when it is added, so inference may still widen a type or add a column.

mod program;
mod sketch;
mod stats;

use std::{collections::VecDeque, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, SchemaRef},
};
use datafusion_common::DFSchema;
use fatwood_core::{
    Rdd, Record,
    internal::{Chunks, Determinism, Recipe, Site, Task},
};
pub use program::Program;

use crate::{
    Column, DataFrame, Result, Schema,
    frame::grouped_by,
    functions::{col, monotonically_increasing_id},
    logical::{Pipeline, Step},
    resolve::{Attribute, Relation, Resolver, SetOperation},
    tasks::batches,
};
use fatwood_functions::{error::Translate, semantics::Typed, types::STRING};

#[doc(hidden)]
impl DataFrame {
    /// Selects columns that depend on the schema. `choose` gives the grouping keys and then the
    /// items. Repeated names are numbered before it sees them.
    pub fn select_for(
        &self,
        choose: impl Fn(&Schema) -> Result<(Vec<Column>, Vec<Column>)> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.then("select", move |resolver, mut rows| {
            let schema = Schema::from_arrow(rows.schema().fields());
            for (column, field) in rows.shown_mut().zip(schema.fields()) {
                *column = column.renamed(field.name());
            }
            let (keys, items) = choose(&schema)?;
            grouped_by(resolver, rows, &keys, &items, None)
        })
    }

    /// Pins the order of the rows, so that no later step makes the optimiser drop an earlier sort.
    pub fn in_order(&self) -> Result<Self> {
        self.then("in_order", |_, rows| Ok(rows.under(Step::Ordered)))
    }

    /// Adds a column `name`, whose value grows from each row to the next.
    pub fn numbered(&self, name: &str) -> Result<Self> {
        self.in_order()?
            .select([col("*"), monotonically_increasing_id().alias(name)])
    }

    /// These rows and then those of `other`, with columns matched by name. A column that is text on
    /// either side is text, so no value changes.
    pub fn followed_by(&self, other: &Self) -> Result<Self> {
        self.in_order()?
            .beside("union", &other.in_order()?, |resolver, left, right| {
                let left = resolver.replace(left, null_if_blank)?;
                let right = resolver.replace(right, null_if_blank)?;
                let (left, right) = resolver.by_name(left, right, true)?;
                let is_text: Vec<bool> = left
                    .shown()
                    .zip(right.shown())
                    .map(|(left, right)| unites_as_text(left, right))
                    .collect();
                let left = cast_to_text(resolver, left, &is_text);
                let right = cast_to_text(resolver, right, &is_text);
                resolver.combine(left?, SetOperation::Union, true, right?)
            })
    }

    /// The last `count` rows.
    pub fn tail(&self, count: usize) -> Result<Self> {
        self.tail_of_each_partition(count)?
            .repartition(1)?
            .tail_of_each_partition(count)
    }

    fn tail_of_each_partition(&self, count: usize) -> Result<Self> {
        self.then("tail", move |resolver, rows| {
            let schema = rows.schema();
            resolver.piped(
                rows,
                &schema,
                Arc::new(move |rows| per_partition(rows, "tail", count, last_rows)),
            )
        })
    }
}

/// The value of `column`, or an untyped null if the column is blank.
fn null_if_blank(column: &Attribute) -> Result<Typed> {
    if column.is_blank {
        Ok(Typed::null())
    } else {
        Ok(column.value())
    }
}

/// Whether the union of two columns is text: if either is text, or if neither has a type.
fn unites_as_text(left: &Attribute, right: &Attribute) -> bool {
    left.data_type == STRING
        || right.data_type == STRING
        || (left.data_type.is_null() && right.data_type.is_null())
}

/// Turns each shown column that `is_text` marks into text. Nested values become JSON.
fn cast_to_text(resolver: &mut Resolver, rows: Relation, is_text: &[bool]) -> Result<Relation> {
    let mut types: Vec<DataType> = Vec::new();
    let mut values = Vec::new();
    for (column, &is_text) in rows.shown().zip(is_text) {
        types.push(if is_text {
            STRING
        } else {
            column.data_type.clone()
        });
        // A cast would lose the names of fields.
        let value = if is_text && column.data_type.is_nested() {
            resolver.call_context().call("to_json", [column.value()])?
        } else {
            column.value()
        };
        values.push(value);
    }

    let mut values = values.into_iter();
    let rows = resolver.replace(rows, |_| Ok(values.next().expect("there is one for each")))?;
    resolver.cast_to(rows, &types)
}

impl Resolver {
    /// What `pipeline` makes of the batches of `rows`, in their order.
    pub(crate) fn piped(
        &mut self,
        rows: Relation,
        schema: &SchemaRef,
        pipeline: Pipeline<RecordBatch>,
    ) -> Result<Relation> {
        let input = self.finish(rows)?;
        let planned = DFSchema::try_from(self.planned_schema(schema)).planned()?;
        let planned = Arc::new(planned);
        let plan = Step::Typed(pipeline, planned).over(input.plan);
        Ok(self.relation_of(plan, schema))
    }
}

/// A function from a state and one partition's batches to that partition's output.
type PartitionStep<S, T> = fn(S, Chunks<RecordBatch>, &Task) -> Result<Chunks<T>>;

/// Runs `step` on each partition of `rows`. The result counts as indeterminate, since it may depend
/// on the order of the input.
fn per_partition<S: Record, T: 'static>(
    rows: &Rdd<RecordBatch>,
    name: &str,
    state: S,
    step: PartitionStep<S, T>,
) -> Rdd<T> {
    let recipe = Recipe::new(rows.context(), Site::here(name), vec![rows.dependency()]);
    let state = (
        rows.upstream(),
        state,
        fatwood_formats::internal::Function(step),
    );
    recipe
        .limit_determinism(Determinism::Indeterminate)
        .build(state, |(rows, state, step), partition, task| {
            step.0(state, rows.compute(partition, task)?, task)
        })
}

/// The last `count` rows of one partition.
fn last_rows(
    count: usize,
    chunks: Chunks<RecordBatch>,
    task: &Task,
) -> Result<Chunks<RecordBatch>> {
    let mut kept = VecDeque::<RecordBatch>::new();
    let mut rows = 0;
    for batch in batches(chunks) {
        let batch = batch?;
        rows += batch.num_rows();
        kept.push_back(batch);

        // Drop rows from the front until only `count` are left.
        while rows > count
            && let Some(first) = kept.pop_front()
        {
            let dropped = first.num_rows().min(rows - count);
            rows -= dropped;
            if dropped < first.num_rows() {
                kept.push_front(first.slice(dropped, first.num_rows() - dropped));
            }
        }
    }
    let chunks = kept.into_iter().map(|batch| Ok(vec![batch]));
    Ok(Chunks::new(task, chunks))
}
