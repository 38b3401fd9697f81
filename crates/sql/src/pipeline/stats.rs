//! Each column's type, nulls, distinct count, range, mean and quartiles, in one pass and bounded
//! memory.

use std::{hash::BuildHasher, slice, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch,
        StringViewArray,
    },
    compute::{cast, concat, filter, is_not_null},
    datatypes::{DataType, Float64Type, Int64Type, SchemaRef},
    row::{RowConverter, SortField},
};
use datafusion_common::Result as Computed;
use datafusion_expr::Accumulator;
use datafusion_functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use fatwood_core::internal::{Chunks, Task};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{
    per_partition,
    sketch::{Distinct, Sample},
};
use crate::{DataFrame, Result, Schema, tasks::batches};
use fatwood_execution::HeldBatch;
use fatwood_functions::{
    error::Translate,
    semantics::render,
    types::{STRING, sql_name},
};

/// The columns of the result, which has a row for each column of the input.
const COLUMNS: &str = "column STRING, type STRING, count BIGINT, nulls BIGINT, distinct BIGINT, \
                       min STRING, max STRING, mean DOUBLE, p25 DOUBLE, median DOUBLE, \
                       p75 DOUBLE, exact BOOLEAN";

/// What is known of one column's values.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    /// How many values are not null.
    count: u64,
    nulls: u64,
    sum: f64,
    /// A batch of one column and two rows: the least value and the greatest.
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
            let column_count = schema.fields().len();
            let state = (schema, figures.clone());
            let pipeline = move |rows: &_| {
                let parts = per_partition(rows, "stats", column_count, summarise).repartition(1);
                let merged = parts.map_partitions(|parts| {
                    parts
                        .map(Ok)
                        .reduce(|merged, part| merge_columns(merged?, part?))
                });
                merged.map_batches("stats", state.clone(), |(schema, figures), merged| {
                    merged
                        .into_iter()
                        .map(|summaries| tabulate(summaries.computed()?, schema, figures))
                        .collect()
                })
            };
            resolver.piped(rows, &figures, Arc::new(pipeline))
        })
    }
}

/// Summarises each column of one partition.
fn summarise(
    columns: usize,
    rows: Chunks<RecordBatch>,
    task: &Task,
) -> Result<Chunks<Vec<Summary>>> {
    let mut summaries = vec![Summary::default(); columns];
    let mut random = fastrand::Rng::with_seed(task.partition() as u64);
    for batch in batches(rows) {
        for (summary, values) in summaries.iter_mut().zip(batch?.columns()) {
            summary.add(values, &mut random).computed()?;
        }
    }
    Ok(Chunks::new(task, [Ok(vec![summaries])].into_iter()))
}

/// Merges the summaries of two partitions, column by column.
fn merge_columns(left: Vec<Summary>, right: Vec<Summary>) -> Computed<Vec<Summary>> {
    left.into_iter()
        .zip(right)
        .map(|(left, right)| left.merge(right))
        .collect()
}

impl Summary {
    fn add(&mut self, values: &ArrayRef, random: &mut fastrand::Rng) -> Computed<()> {
        let nulls = values.logical_null_count();
        self.count += (values.len() - nulls) as u64;
        self.nulls += nulls as u64;
        if nulls == values.len() {
            return Ok(());
        }

        let values = if nulls > 0 {
            filter(values, &is_not_null(values)?)?
        } else {
            values.clone()
        };
        self.add_distinct(&values)?;
        if values.data_type().is_numeric() {
            let numbers = cast(&values, &DataType::Float64)?;
            let numbers = numbers.as_primitive::<Float64Type>().values();
            self.sum += numbers.iter().sum::<f64>();
            for &number in numbers {
                self.sample.add(random.u32(..), number);
            }
        }
        if !values.data_type().is_nested() {
            self.widen_range(&values)?;
        }
        Ok(())
    }

    /// Adds the hashes of `values`, none of which is null, to the count of distinct values.
    fn add_distinct(&mut self, values: &ArrayRef) -> Computed<()> {
        let hasher = FixedState::default();
        let data_type = values.data_type();
        if *data_type == STRING {
            for text in values.as_string_view().bytes_iter() {
                self.distinct.add(hasher.hash_one(text));
            }
        } else if data_type.is_floating() {
            let numbers = cast(values, &DataType::Float64)?;
            for number in numbers.as_primitive::<Float64Type>().values() {
                // Adding zero makes the two zeros one.
                let bits = (number + 0.0).to_bits();
                self.distinct.add(hasher.hash_one(bits));
            }
        } else if data_type.is_integer()
            || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
        {
            let numbers = cast(values, &DataType::Int64)?;
            for number in numbers.as_primitive::<Int64Type>().values() {
                self.distinct.add(hasher.hash_one(number));
            }
        } else {
            let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
            let rows = converter.convert_columns(slice::from_ref(values))?;
            for row in rows.iter() {
                self.distinct.add(hasher.hash_one(row.data()));
            }
        }
        Ok(())
    }

    /// Widens the range to take in `values`.
    fn widen_range(&mut self, values: &ArrayRef) -> Computed<()> {
        let mut min = MinAccumulator::try_new(values.data_type())?;
        let mut max = MaxAccumulator::try_new(values.data_type())?;
        let least = self.extreme(&mut min, values)?;
        let greatest = self.extreme(&mut max, values)?;
        let range = concat(&[&least, &greatest])?;
        self.range = Some(HeldBatch(RecordBatch::try_from_iter([("range", range)])?));
        Ok(())
    }

    /// The one value that `accumulator` picks from the range so far and from `values`.
    fn extreme(&self, accumulator: &mut dyn Accumulator, values: &ArrayRef) -> Computed<ArrayRef> {
        if let Some(HeldBatch(range)) = &self.range {
            accumulator.update_batch(slice::from_ref(range.column(0)))?;
        }
        accumulator.update_batch(slice::from_ref(values))?;
        accumulator.evaluate()?.to_array()
    }

    fn merge(mut self, other: Self) -> Computed<Self> {
        self.count += other.count;
        self.nulls += other.nulls;
        self.sum += other.sum;
        self.distinct.merge(other.distinct);
        self.sample.merge(other.sample);
        if let Some(HeldBatch(range)) = other.range {
            self.widen_range(range.column(0))?;
        }
        Ok(self)
    }
}

/// A batch with the schema `figures`, and a row for the summary of each column of `schema`.
fn tabulate(
    mut summaries: Vec<Summary>,
    schema: &SchemaRef,
    figures: &SchemaRef,
) -> Result<RecordBatch> {
    let quartiles: Vec<_> = summaries
        .iter_mut()
        .map(|summary| summary.sample.quantiles([0.25, 0.5, 0.75]))
        .collect();

    let count_column = |count: fn(&Summary) -> u64| {
        let counts = summaries.iter().map(|summary| count(summary) as i64);
        Arc::new(Int64Array::from_iter_values(counts))
    };
    let range_column = |row| {
        let texts = summaries.iter().map(|summary| {
            let HeldBatch(range) = summary.range.as_ref()?;
            render(range.column(0), row)
        });
        Arc::new(StringViewArray::from_iter(texts))
    };
    let quartile_column = |index: usize| {
        let values = quartiles.iter().map(|quartiles| quartiles[index]);
        Arc::new(Float64Array::from_iter(values))
    };

    let names = schema.fields().iter().map(|field| field.name());
    let types = schema
        .fields()
        .iter()
        .map(|field| sql_name(field.data_type()));
    // Only a column that holds some number has quartiles, and only such a column has a mean.
    let means = summaries
        .iter()
        .zip(&quartiles)
        .map(|(summary, quartiles)| {
            let has_numbers = quartiles[0].is_some();
            has_numbers.then(|| summary.sum / summary.count as f64)
        });
    let exact = summaries
        .iter()
        .map(|summary| Some(summary.distinct.is_exact() && summary.sample.is_exact()));

    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringViewArray::from_iter_values(names)),
        Arc::new(StringViewArray::from_iter_values(types)),
        count_column(|summary| summary.count),
        count_column(|summary| summary.nulls),
        count_column(|summary| summary.distinct.count().min(summary.count)),
        range_column(0),
        range_column(1),
        Arc::new(Float64Array::from_iter(means)),
        quartile_column(0),
        quartile_column(1),
        quartile_column(2),
        Arc::new(BooleanArray::from_iter(exact)),
    ];
    RecordBatch::try_new(figures.clone(), columns).computed()
}
