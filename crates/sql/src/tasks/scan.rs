//! Reading a split, with the filters and the keys of joins that let it leave rows out early.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch},
    buffer::BooleanBuffer,
    compute::{filter_record_batch, prep_null_mask_filter},
    datatypes::{DataType, SchemaRef},
    error::ArrowError,
};
use fatwood_execution::KeySet;
use fatwood_formats::{
    RowFilter, Scan,
    internal::{Piece, Stream},
    schema::convert,
};
use fatwood_functions::expr::StandaloneExpr;
use fatwood_functions::semantics::{rows_with_one_nan, with_one_nan};
use serde::{Deserialize, Serialize};

/// A runtime filter that passes more than this share of a batch costs more than it saves.
const MAX_PASSED_SHARE: f64 = 0.8;
/// For how many batches a runtime filter is skipped after it has passed too much.
const SKIPPED_BATCHES: usize = 15;

/// How each task of a scan reads its split.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub scan: Scan,
    /// The schema of the columns that are read, in the plan's types.
    pub schema: SchemaRef,
    /// The conditions that a format may apply as it reads. The plan applies them again.
    pub conditions: Vec<ScanCondition>,
    pub runtime_filters: Vec<RuntimeFilter>,
}

/// A filter on a scan by the keys of a join's other side. The join would drop every row whose value
/// in `column` is not among `keys`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RuntimeFilter {
    pub column: usize,
    pub keys: Arc<KeySet>,
    /// Whether a key's rows must all be kept or all be dropped, since an aggregate is to see whole
    /// groups only.
    pub is_strict: bool,
}

/// A part of the filter above a scan.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScanCondition {
    /// The positions of the scanned columns that `expr` takes as its inputs.
    pub columns: Vec<usize>,
    pub expr: StandaloneExpr,
}

/// A runtime filter as one task applies it.
struct ActiveFilter {
    filter: RowFilter,
    is_strict: bool,
    batches_to_skip: usize,
}

impl Reading {
    pub fn read(&self, piece: Piece) -> Stream<Vec<RecordBatch>> {
        let mut active: Vec<ActiveFilter> = self
            .runtime_filters
            .iter()
            .map(|filter| self.activate(filter))
            .collect();
        let conditions = self
            .conditions
            .iter()
            .map(|condition| self.row_filter(condition));
        let mut scan = self.scan.clone();
        scan.filters = conditions
            .chain(active.iter().map(|active| active.filter.clone()))
            .collect();

        // A format need not apply any filter, so the runtime filters run on its batches too.
        Box::new(piece.read_as(&scan, Ok).map(move |batch| {
            let mut batch = rows_with_one_nan(batch?);
            for filter in &mut active {
                batch = filter.apply(batch)?;
            }
            Ok(vec![batch])
        }))
    }

    fn row_filter(&self, condition: &ScanCondition) -> RowFilter {
        let ScanCondition { columns, expr } = condition.clone();
        let types: Vec<DataType> = columns.iter().map(|&column| self.type_of(column)).collect();
        RowFilter::new(columns, move |values| {
            or_all(passing(&expr, values, &types), values)
        })
    }

    fn activate(&self, filter: &RuntimeFilter) -> ActiveFilter {
        let keys = filter.keys.clone();
        let data_type = self.type_of(filter.column);
        let test = move |values: &[ArrayRef]| {
            let converted = convert(&values[0], &data_type).ok();
            or_all(converted.map(|column| keys.test(&column)), values)
        };
        ActiveFilter {
            filter: RowFilter::new(vec![filter.column], test),
            is_strict: filter.is_strict,
            batches_to_skip: 0,
        }
    }

    fn type_of(&self, column: usize) -> DataType {
        self.schema.field(column).data_type().clone()
    }
}

impl ActiveFilter {
    /// Drops the rows that fail the filter, unless it is not strict and they are too few to be
    /// worth it.
    fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        if self.batches_to_skip > 0 {
            self.batches_to_skip -= 1;
            return Ok(batch);
        }
        let column = batch.column(self.filter.columns()[0]).clone();
        let passes = self.filter.test(&[column]);
        if self.is_strict || passes.true_count() as f64 <= MAX_PASSED_SHARE * passes.len() as f64 {
            return filter_record_batch(&batch, &passes);
        }
        self.batches_to_skip = SKIPPED_BATCHES;
        Ok(batch)
    }
}

/// Which rows pass `condition`, once `values` are converted to `types`. `None` if either step
/// fails.
fn passing(
    condition: &StandaloneExpr,
    values: &[ArrayRef],
    types: &[DataType],
) -> Option<BooleanArray> {
    let values = values
        .iter()
        .zip(types)
        .map(|(column, data_type)| convert(column, data_type).ok().map(with_one_nan));
    let passes = condition.evaluate(values.collect::<Option<_>>()?).ok()?;
    let passes = passes.as_any().downcast_ref::<BooleanArray>()?;
    Some(if passes.nulls().is_some() {
        prep_null_mask_filter(passes)
    } else {
        passes.clone()
    })
}

/// The result of a test, or true for every row if the test has failed. The plan then meets the same
/// failure and reports it.
fn or_all(passes: Option<BooleanArray>, values: &[ArrayRef]) -> BooleanArray {
    passes.unwrap_or_else(|| BooleanArray::new(BooleanBuffer::new_set(values[0].len()), None))
}
