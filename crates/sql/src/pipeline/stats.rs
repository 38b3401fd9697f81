//! Each column's type, nulls, distinct count, range, mean and quartiles, in one pass and bounded
//! memory.

use std::{hash::BuildHasher, sync::Arc};

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch,
            StringViewArray,
        },
        compute::{cast, concat, filter, is_not_null},
        datatypes::{DataType, Float64Type, Int64Type, SchemaRef},
        row::{RowConverter, SortField},
    },
    common::Result as Computed,
    functions_aggregate::min_max::{MaxAccumulator, MinAccumulator},
    logical_expr::Accumulator,
};
use fatwood_core::internal::{Chunks, Task};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{
    per_partition,
    sketch::{Distinct, Sample},
};
use crate::{
    DataFrame, Result, Schema,
    error::Translate,
    run::{HeldBatch, batches},
    semantics::render,
    types::canonical::{STRING, sql_name},
};

const COLUMNS: &str = "column STRING, type STRING, count BIGINT, nulls BIGINT, distinct BIGINT, min STRING, max STRING, \
                       mean DOUBLE, p25 DOUBLE, median DOUBLE, p75 DOUBLE, exact BOOLEAN";

/// Of one column.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    count: u64,
    nulls: u64,
    sum: f64,
    /// One column, with the least value and the greatest.
    range: Option<HeldBatch>,
    distinct: Distinct,
    sample: Sample,
}

#[doc(hidden)]
impl DataFrame {
    /// A row of figures for each column.
    pub fn stats(&self) -> Result<Self> {
        self.then("stats", |resolver, rows| {
            let schema = rows.schema();
            let figures = Arc::new(COLUMNS.parse::<Schema>()?.to_arrow());
            let state = (schema, figures.clone());
            let pipeline = move |rows: &_| {
                let parts =
                    per_partition(rows, "stats", state.0.fields().len(), summarise).repartition(1);
                let all = parts.map_partitions(|parts| {
                    let merge = |all: Computed<Vec<Summary>>, more: Computed<Vec<Summary>>| {
                        all?.into_iter()
                            .zip(more?)
                            .map(|(all, more)| all.merge(more))
                            .collect()
                    };
                    parts.map(Ok).reduce(merge)
                });
                all.map_batches("stats", state.clone(), |(schema, figures), all| {
                    all.into_iter()
                        .map(|all| tabulate(all.computed()?, schema, figures))
                        .collect()
                })
            };
            resolver.piped(rows, &figures, Arc::new(pipeline))
        })
    }
}

fn summarise(
    columns: usize,
    rows: Chunks<RecordBatch>,
    task: &Task,
) -> Result<Chunks<Vec<Summary>>> {
    let mut summaries = vec![Summary::default(); columns];
    let mut lots = fastrand::Rng::with_seed(task.partition() as u64);
    for batch in batches(rows) {
        for (summary, values) in summaries.iter_mut().zip(batch?.columns()) {
            summary.add(values, &mut lots).computed()?;
        }
    }
    Ok(Chunks::new(task, [Ok(vec![summaries])].into_iter()))
}

impl Summary {
    fn add(&mut self, values: &ArrayRef, lots: &mut fastrand::Rng) -> Computed<()> {
        let nulls = values.logical_null_count();
        let hasher = FixedState::default();
        (self.count, self.nulls) = (
            self.count + (values.len() - nulls) as u64,
            self.nulls + nulls as u64,
        );
        if nulls == values.len() {
            return Ok(());
        }
        let values = if nulls > 0 {
            filter(values, &is_not_null(values)?)?
        } else {
            values.clone()
        };
        let data_type = values.data_type();
        let mut note = |hash| self.distinct.add(hash);
        if *data_type == STRING {
            values
                .as_string_view()
                .bytes_iter()
                .for_each(|text| note(hasher.hash_one(text)));
        } else if data_type.is_floating() {
            let numbers = cast(&values, &DataType::Float64)?;
            // Adding zero makes the two zeros one.
            let bits = numbers
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .map(|number| (number + 0.0).to_bits());
            bits.for_each(|bits| note(hasher.hash_one(bits)));
        } else if data_type.is_integer()
            || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
        {
            let numbers = cast(&values, &DataType::Int64)?;
            numbers
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .for_each(|number| note(hasher.hash_one(number)));
        } else {
            let rows = RowConverter::new(vec![SortField::new(data_type.clone())])?;
            rows.convert_columns(std::slice::from_ref(&values))?
                .iter()
                .for_each(|row| note(hasher.hash_one(row.data())));
        }
        if data_type.is_numeric() {
            let numbers = cast(&values, &DataType::Float64)?;
            let numbers = numbers.as_primitive::<Float64Type>().values();
            self.sum += numbers.iter().sum::<f64>();
            numbers
                .iter()
                .for_each(|number| self.sample.add(lots.u32(..), *number));
        }
        if data_type.is_nested() {
            Ok(())
        } else {
            self.widen(&values)
        }
    }

    fn widen(&mut self, values: &ArrayRef) -> Computed<()> {
        let least = MinAccumulator::try_new(values.data_type())?;
        let most = MaxAccumulator::try_new(values.data_type())?;
        let known = self.range.as_ref().map(|HeldBatch(range)| range.column(0));
        let end = |mut end: Box<dyn Accumulator>| {
            known
                .into_iter()
                .chain([values])
                .try_for_each(|values| end.update_batch(std::slice::from_ref(values)))?;
            end.evaluate()?.to_array()
        };
        let range = concat(&[&end(Box::new(least))?, &end(Box::new(most))?])?;
        self.range = Some(HeldBatch(RecordBatch::try_from_iter([("range", range)])?));
        Ok(())
    }

    fn merge(mut self, other: Self) -> Computed<Self> {
        (self.count, self.nulls, self.sum) = (
            self.count + other.count,
            self.nulls + other.nulls,
            self.sum + other.sum,
        );
        self.distinct.merge(other.distinct);
        self.sample.merge(other.sample);
        other
            .range
            .map_or(Ok(()), |HeldBatch(range)| self.widen(range.column(0)))
            .map(|()| self)
    }
}

fn tabulate(mut all: Vec<Summary>, schema: &SchemaRef, figures: &SchemaRef) -> Result<RecordBatch> {
    let quartiles: Vec<_> = all
        .iter_mut()
        .map(|summary| summary.sample.quantiles([0.25, 0.5, 0.75]))
        .collect();
    let counts = |count: fn(&Summary) -> u64| {
        Arc::new(Int64Array::from_iter_values(
            all.iter().map(|own| count(own) as i64),
        ))
    };
    let end = |row| {
        Arc::new(StringViewArray::from_iter(
            all.iter()
                .map(|own| render(own.range.as_ref()?.0.column(0), row)),
        ))
    };
    let quartile = |which: usize| {
        Arc::new(Float64Array::from_iter(
            quartiles.iter().map(|own| own[which]),
        ))
    };
    let means = all
        .iter()
        .zip(&quartiles)
        .map(|(own, quartiles)| quartiles[0].map(|_| own.sum / own.count as f64));
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringViewArray::from_iter_values(
            schema.fields().iter().map(|field| field.name()),
        )),
        Arc::new(StringViewArray::from_iter_values(
            schema
                .fields()
                .iter()
                .map(|field| sql_name(field.data_type())),
        )),
        counts(|own| own.count),
        counts(|own| own.nulls),
        counts(|own| own.distinct.count().min(own.count)),
        end(0),
        end(1),
        Arc::new(Float64Array::from_iter(means)),
        quartile(0),
        quartile(1),
        quartile(2),
        Arc::new(BooleanArray::from_iter(all.iter().map(|own| {
            Some(own.distinct.is_exact() && own.sample.is_exact())
        }))),
    ];
    RecordBatch::try_new(figures.clone(), columns).computed()
}
