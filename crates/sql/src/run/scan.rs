//! Reading a split, with the filters and the keys of joins that let it leave rows out early.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch},
    buffer::BooleanBuffer,
    compute::{filter_record_batch, prep_null_mask_filter},
    datatypes::{DataType, SchemaRef},
};
use fatwood_formats::{
    RowFilter, Scan,
    internal::{Piece, Stream},
    schema::convert,
};
use serde::{Deserialize, Serialize};

use super::{Detached, KeySet};
use crate::semantics::{rows_with_one_nan, with_one_nan};

/// A sieve that passes more than this share costs more than it saves.
const MOST_PASSED: f64 = 0.8;
/// It then rests for this many batches.
const REST: usize = 15;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub scan: Scan,
    /// Of the columns that are read, in the plan's types.
    pub schema: SchemaRef,
    /// Each with its columns. The plan applies them again.
    pub conditions: Vec<(Vec<usize>, Detached)>,
    pub sieves: Vec<Sieve>,
}

/// A later join drops every row whose value in `column` is not among `keys`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sieve {
    pub column: usize,
    pub keys: Arc<KeySet>,
    /// Whether a key's rows must all be kept or all be dropped, since an aggregate is to see whole
    /// groups only.
    pub is_strict: bool,
}

impl Reading {
    pub fn read(&self, piece: Piece) -> Stream<Vec<RecordBatch>> {
        let type_of = |column: usize| self.schema.field(column).data_type().clone();
        let conditions = self.conditions.iter().cloned().map(|(columns, condition)| {
            let types: Vec<DataType> = columns.iter().copied().map(type_of).collect();
            RowFilter::new(columns, move |values| {
                or_all(passing(&condition, values, &types), values)
            })
        });
        let sieves = self.sieves.iter().cloned().map(
            |Sieve {
                 column,
                 keys,
                 is_strict,
             }| {
                let data_type = type_of(column);
                let test = move |values: &[ArrayRef]| {
                    or_all(
                        convert(&values[0], &data_type)
                            .ok()
                            .map(|own| keys.test(&own)),
                        values,
                    )
                };
                (RowFilter::new(vec![column], test), is_strict, 0)
            },
        );
        let mut sieves = Vec::from_iter(sieves);
        let mut scan = self.scan.clone();
        scan.filters = conditions
            .chain(sieves.iter().map(|(filter, ..)| filter.clone()))
            .collect();
        // A format need not apply any filter.
        Box::new(piece.read_as(&scan, Ok).map(move |batch| {
            let mut batch = rows_with_one_nan(batch?);
            for (filter, is_strict, resting) in &mut sieves {
                if *resting > 0 {
                    *resting -= 1;
                    continue;
                }
                let passes = filter.test(&[batch.column(filter.columns()[0]).clone()]);
                if *is_strict || passes.true_count() as f64 <= MOST_PASSED * passes.len() as f64 {
                    batch = filter_record_batch(&batch, &passes)?;
                } else {
                    *resting = REST;
                }
            }
            Ok(vec![batch])
        }))
    }
}

fn passing(condition: &Detached, values: &[ArrayRef], types: &[DataType]) -> Option<BooleanArray> {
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

/// Rows on which a test fails are kept, so that the plan meets the same failure and reports it.
fn or_all(passes: Option<BooleanArray>, values: &[ArrayRef]) -> BooleanArray {
    passes.unwrap_or_else(|| BooleanArray::new(BooleanBuffer::new_set(values[0].len()), None))
}
