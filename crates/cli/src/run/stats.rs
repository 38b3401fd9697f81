//! The verb `stats`: each column's type, nulls, distinct count, range, mean and quartiles, in one
//! pass and bounded memory.

use std::{hash::BuildHasher, slice, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch,
        StringViewArray,
    },
    compute::{cast, filter, is_not_null},
    datatypes::{DataType, Float64Type, Int64Type, SchemaRef},
    error::ArrowError,
    row::{RowConverter, SortField},
};
use fatwood_core::{
    Result,
    formats::schema::sql_name,
    internal::{Chunks, Task},
};
use fatwood_sql::{DataFrame, Schema};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{
    Rows,
    extremes::Extremes,
    partitions::{batches, failure, per_partition},
    sketch::{Distinct, Sample},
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
    /// `None` for a nested column, and until a value arrives.
    range: Option<Extremes>,
    distinct: Distinct,
    sample: Sample,
}

/// Gives a row of figures for each column.
pub fn stats(rows: &DataFrame) -> Rows {
    let columns: Schema = COLUMNS.parse()?;
    rows.transform_batches(Some(&columns), |batches, schema, figures| {
        let column_count = schema.fields().len();
        let parts = per_partition(batches, "stats", column_count, summarise).repartition(1);
        let merged = parts.map_partitions(|parts| {
            parts
                .map(Ok)
                .reduce(|merged, part| merge_columns(merged?, part?))
        });
        let state = (schema.clone(), figures.clone());
        merged.map_batches("stats", state, |(schema, figures), merged| {
            merged
                .into_iter()
                .map(|summaries| tabulate(summaries.map_err(failure)?, schema, figures))
                .collect()
        })
    })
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
            summary.add(values, &mut random).map_err(failure)?;
        }
    }
    Ok(Chunks::new(task, [Ok(vec![summaries])].into_iter()))
}

/// Merges the summaries of two partitions, column by column.
fn merge_columns(left: Vec<Summary>, right: Vec<Summary>) -> Result<Vec<Summary>, ArrowError> {
    left.into_iter()
        .zip(right)
        .map(|(left, right)| left.merge(right))
        .collect()
}

impl Summary {
    fn add(&mut self, values: &ArrayRef, random: &mut fastrand::Rng) -> Result<(), ArrowError> {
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
            self.widen_range(Extremes::of(&values)?)?;
        }
        Ok(())
    }

    /// Adds the hashes of `values`, none of which is null, to the count of distinct values.
    fn add_distinct(&mut self, values: &ArrayRef) -> Result<(), ArrowError> {
        let hasher = FixedState::default();
        let data_type = values.data_type();
        if *data_type == DataType::Utf8View {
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

    /// Widens the range to take in `other`.
    fn widen_range(&mut self, other: Extremes) -> Result<(), ArrowError> {
        self.range = match &self.range {
            Some(range) => Some(range.merge(&other)?),
            None => Some(other),
        };
        Ok(())
    }

    fn merge(mut self, other: Self) -> Result<Self, ArrowError> {
        self.count += other.count;
        self.nulls += other.nulls;
        self.sum += other.sum;
        self.distinct.merge(other.distinct);
        self.sample.merge(other.sample);
        if let Some(range) = other.range {
            self.widen_range(range)?;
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
    let range_column = |end: fn(&Extremes) -> Option<String>| {
        let texts = summaries.iter().map(|summary| end(summary.range.as_ref()?));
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
        range_column(Extremes::least),
        range_column(Extremes::greatest),
        Arc::new(Float64Array::from_iter(means)),
        quartile_column(0),
        quartile_column(1),
        quartile_column(2),
        Arc::new(BooleanArray::from_iter(exact)),
    ];
    RecordBatch::try_new(figures.clone(), columns).map_err(failure)
}
