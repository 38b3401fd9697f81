//! The keys of an order, as bytes that compare as the rows do.

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::SortOptions,
    datatypes::Schema,
    row::{RowConverter, Rows, SortField},
};
use datafusion_common::Result;
use fatwood_functions::expr::{BoundExpr, evaluate};

use crate::plan::SortKey;

/// Turns rows into bytes that compare as the rows do.
pub(crate) struct SortKeys {
    values: Vec<BoundExpr>,
    options: Vec<SortOptions>,
    converter: RowConverter,
}

impl SortKeys {
    pub fn new(order: &[SortKey], schema: &Schema, partition: usize) -> Result<Self> {
        let mut values = Vec::new();
        let mut fields = Vec::new();
        for key in order {
            values.push(key.value.bind(schema, partition)?);
            let data_type = key.value.data_type(schema);
            fields.push(SortField::new_with_options(data_type, key.options()));
        }
        Ok(Self {
            values,
            options: order.iter().map(SortKey::options).collect(),
            converter: RowConverter::new(fields)?,
        })
    }

    /// The direction of each key, and the place of its nulls.
    pub fn options(&self) -> &[SortOptions] {
        &self.options
    }

    /// The values of each key.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        evaluate(&self.values, batch)
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        self.encode_values(&self.evaluate(batch)?)
    }

    /// Encodes what [`Self::evaluate`] has given.
    pub fn encode_values(&self, keys: &[ArrayRef]) -> Result<Rows> {
        Ok(self.converter.convert_columns(keys)?)
    }

    /// The values of the first key alone.
    pub fn first_key(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.values[0].evaluate(batch)?.into_array(batch.num_rows())
    }
}
