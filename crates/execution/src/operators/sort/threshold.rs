//! The row that a later one must sort before, to be among the first rows of a sort with a limit.

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar},
    buffer::BooleanBuffer,
    compute::{filter_record_batch, kernels::cmp},
};
use datafusion_common::Result;

use crate::{batches::without_slack, keys::SortKeys, plan::SortKey};

/// The keys of the last row that is within the limit so far.
pub(super) struct Threshold {
    encoded: Vec<u8>,
    /// The value of the first key, if a kernel can compare a whole column with it.
    first_value: Option<Scalar<ArrayRef>>,
    is_descending: bool,
    nulls_first: bool,
}

impl Threshold {
    /// `last_row` is a batch of one row, and `first_key` is the first of `keys`.
    pub fn new(last_row: &RecordBatch, keys: &SortKeys, first_key: &SortKey) -> Result<Self> {
        let value = keys.first_key(last_row)?;
        let is_comparable = !value.data_type().is_nested() && value.logical_null_count() == 0;
        Ok(Self {
            encoded: keys.encode(last_row)?.row(0).data().to_vec(),
            first_value: is_comparable.then(|| Scalar::new(value)),
            is_descending: first_key.is_descending,
            nulls_first: first_key.nulls_first,
        })
    }

    /// Those of `rows` that sort before the threshold. A row that ties with it has come too late.
    pub fn rows_before(&self, rows: &RecordBatch, keys: &SortKeys) -> Result<RecordBatch> {
        let candidates = self.candidates(rows, keys)?;
        if candidates.num_rows() == 0 {
            return Ok(candidates);
        }

        let encoded = keys.encode(&candidates)?;
        let is_before = BooleanBuffer::collect_bool(encoded.num_rows(), |row| {
            encoded.row(row).data() < &self.encoded[..]
        });
        without_slack(&filter_record_batch(&candidates, &is_before.into())?)
    }

    /// Those of `rows` that their first key alone does not rule out. Most rows end here, before
    /// their keys are encoded.
    fn candidates(&self, rows: &RecordBatch, keys: &SortKeys) -> Result<RecordBatch> {
        let Some(threshold) = &self.first_value else {
            return Ok(rows.clone());
        };
        let values = keys.first_key(rows)?;
        let compared = if self.is_descending {
            cmp::gt_eq(&values, threshold)?
        } else {
            cmp::lt_eq(&values, threshold)?
        };

        // The comparison is null where the key is, and a filter drops such a row.
        let passes = match compared.nulls() {
            Some(nulls) if self.nulls_first => {
                BooleanArray::from(compared.values() | &!nulls.inner())
            }
            _ => compared,
        };
        Ok(filter_record_batch(rows, &passes)?)
    }
}
