//! A row group's rows as far as a query needs them that asks only for the extremes of its columns.

use std::iter;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::SchemaRef;
use parquet::{arrow::arrow_reader::ArrowReaderMetadata, basic::Type};

use super::prune;

/// The most rows in a batch of nulls.
const BATCH_ROWS: usize = 1 << 16;

/// What the statistics of a file's row groups say of some columns.
pub(super) struct Extremes {
    schema: SchemaRef,
    /// Each column's least value in each row group, and its greatest. Null where it is not known exactly.
    bounds: [Vec<ArrayRef>; 2],
    nulls: RecordBatch,
}

impl Extremes {
    /// `None` unless all the `needed` columns are stored as integers, whose statistics are values that
    /// they have. Those of text may be cut short, and those of floats leave out NaN.
    pub fn new(footer: &ArrowReaderMetadata, needed: &[usize]) -> Option<Self> {
        let groups = footer.metadata().row_groups();
        let schema = SchemaRef::new(footer.schema().project(needed).ok()?);
        let mut mins = Vec::new();
        let mut maxes = Vec::new();
        for field in schema.fields() {
            let statistics = prune::statistics(footer, field.name()).ok()?;
            let leaf = statistics.parquet_column_index()?;
            let is_integer = matches!(
                footer.parquet_schema().column(leaf).physical_type(),
                Type::INT32 | Type::INT64
            );
            let mut stated = groups
                .iter()
                .filter_map(|group| group.column(leaf).statistics());
            let is_exact = stated.all(|stated| {
                stated.min_bytes_opt().is_none() || stated.min_is_exact() && stated.max_is_exact()
            });
            if !is_integer || !is_exact || field.data_type().is_nested() {
                return None;
            }
            mins.push(statistics.row_group_mins(groups).ok()?);
            maxes.push(statistics.row_group_maxes(groups).ok()?);
        }

        let nullable = schema
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true));
        let schema = SchemaRef::new(arrow_schema::Schema::new(nullable.collect::<Vec<_>>()));
        let nulls = schema
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), BATCH_ROWS));
        Some(Self {
            nulls: RecordBatch::try_new(schema.clone(), nulls.collect()).ok()?,
            schema,
            bounds: [mins, maxes],
        })
    }

    /// As many `rows` as a row group has: one of its least values, one of its greatest, and nulls. `None`
    /// if its statistics lack any of those.
    pub fn rows_of(
        &self,
        group: usize,
        rows: usize,
    ) -> Option<impl Iterator<Item = RecordBatch> + Send + use<>> {
        let null_rows = rows.checked_sub(self.bounds.len())?;
        let row = |bounds: &Vec<ArrayRef>| {
            let values = bounds
                .iter()
                .map(|values| values.is_valid(group).then(|| values.slice(group, 1)));
            RecordBatch::try_new(self.schema.clone(), values.collect::<Option<_>>()?).ok()
        };
        let nulls = self.nulls.clone();
        let rest = (0..null_rows)
            .step_by(BATCH_ROWS)
            .map(move |start| nulls.slice(0, BATCH_ROWS.min(null_rows - start)));
        Some(
            iter::once(row(&self.bounds[0])?)
                .chain([row(&self.bounds[1])?])
                .chain(rest),
        )
    }
}
