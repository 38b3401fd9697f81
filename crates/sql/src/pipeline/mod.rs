//! The steps that the command line's verbs need beyond a DataFrame's own. Nothing here is promised
//! to stay.
//!
//! None asks for a schema when it is written, so inference may still widen a type or add a column.

mod program;
mod sketch;
mod stats;

use std::{collections::VecDeque, sync::Arc};

use datafusion::{
    arrow::{
        array::RecordBatch,
        datatypes::{DataType, SchemaRef},
    },
    common::DFSchema,
};
use fatwood_core::{
    Rdd, Record,
    internal::{Chunks, Determinism, Recipe, Site, Task},
};
pub use program::Program;

use crate::{
    Column, DataFrame, Result, Schema,
    error::Translate,
    frame::grouped_by,
    functions::{col, monotonically_increasing_id},
    plan::{Pipeline, Step},
    resolve::{Attribute, Combination, Relation, Resolver},
    run::batches,
    semantics::Typed,
    types::canonical::STRING,
};

#[doc(hidden)]
impl DataFrame {
    /// The items that `choose` gives for the schema, grouped by the keys that it gives first.
    /// Repeated names are numbered before.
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

    /// No later step makes the optimiser drop an earlier sort.
    pub fn in_order(&self) -> Result<Self> {
        self.then("in_order", |_, rows| Ok(rows.under(Step::Ordered)))
    }

    /// With a column that grows from each row to the next.
    pub fn numbered(&self, name: &str) -> Result<Self> {
        self.in_order()?
            .select([col("*"), monotonically_increasing_id().alias(name)])
    }

    /// Its rows and then those of `other`, matched by name. A column that is text on either side is
    /// text, so no value changes.
    pub fn followed_by(&self, other: &Self) -> Result<Self> {
        self.in_order()?
            .beside("union", &other.in_order()?, |resolver, left, right| {
                let untyped = |column: &Attribute| {
                    Ok(if column.is_blank {
                        Typed::null()
                    } else {
                        column.value()
                    })
                };
                let left = resolver.replace(left, untyped)?;
                let right = resolver.replace(right, untyped)?;
                let (left, right) = resolver.by_name(left, right, true)?;
                let is_text = |(a, b): (&Attribute, &Attribute)| {
                    [&a.data_type, &b.data_type].contains(&&STRING)
                        || (a.data_type.is_null() && b.data_type.is_null())
                };
                let texts: Vec<bool> = left.shown().zip(right.shown()).map(is_text).collect();
                let [left, right] = [left, right].map(|rows| {
                    let own = rows.shown().map(|column| column.data_type.clone());
                    let types: Vec<_> = own
                        .zip(&texts)
                        .map(|(own, is_text)| if *is_text { STRING } else { own })
                        .collect();
                    // A cast would lose the names of fields.
                    let json =
                        |(column, to): (&Attribute, &DataType)| match column.data_type.is_nested()
                            && *to == STRING
                        {
                            true => resolver.setting().call("to_json", [column.value()]),
                            false => Ok(column.value()),
                        };
                    let mut values = rows
                        .shown()
                        .zip(&types)
                        .map(json)
                        .collect::<Result<Vec<_>>>()?
                        .into_iter();
                    let rows = resolver
                        .replace(rows, |_| Ok(values.next().expect("there is one for each")))?;
                    resolver.cast_to(rows, &types)
                });
                resolver.combine(left?, Combination::Union, true, right?)
            })
    }

    /// Its last rows.
    pub fn tail(&self, count: usize) -> Result<Self> {
        let in_each = |rows: &Self| {
            rows.then("tail", move |resolver, rows| {
                let schema = rows.schema();
                resolver.piped(
                    rows,
                    &schema,
                    Arc::new(move |rows| per_partition(rows, "tail", count, last_rows)),
                )
            })
        };
        in_each(&in_each(self)?.repartition(1)?)
    }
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

type PartitionStep<S, T> = fn(S, Chunks<RecordBatch>, &Task) -> Result<Chunks<T>>;

/// What it gives may depend on the order of its input.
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
        .at_best(Determinism::Indeterminate)
        .build(state, |(rows, state, step), partition, task| {
            step.0(state, rows.compute(partition, task)?, task)
        })
}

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
    Ok(Chunks::new(
        task,
        kept.into_iter().map(|batch| Ok(vec![batch])),
    ))
}
