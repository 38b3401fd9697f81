//! The keys of a batch's rows, as arrays and as bytes.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        datatypes::Schema,
        row::{RowConverter, Rows, SortField},
    },
    common::Result,
    physical_expr::{PhysicalExpr, PhysicalSortExpr},
};

/// Turns rows into bytes that compare as the rows do.
pub(crate) struct SortKeys {
    pub(super) order: Vec<PhysicalSortExpr>,
    converter: RowConverter,
}

impl SortKeys {
    pub fn new(order: &[PhysicalSortExpr], schema: &Schema) -> Result<Arc<Self>> {
        let field = |key: &PhysicalSortExpr| {
            Ok(SortField::new_with_options(
                key.expr.data_type(schema)?,
                key.options,
            ))
        };
        let converter = RowConverter::new(order.iter().map(field).collect::<Result<_>>()?)?;
        Ok(Arc::new(Self {
            order: order.to_vec(),
            converter,
        }))
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = evaluate(self.order.iter().map(|key| &key.expr), batch)?;
        Ok(self.converter.convert_columns(&columns)?)
    }
}

/// The first eight bytes of a key, with zeros for any that are missing. They settle most
/// comparisons.
#[inline]
pub(crate) fn head(key: &[u8]) -> u64 {
    let short = || {
        key.iter()
            .zip((0..64).step_by(8).rev())
            .fold(0, |sum, (&byte, shift)| sum | u64::from(byte) << shift)
    };
    key.first_chunk()
        .map_or_else(short, |eight| u64::from_be_bytes(*eight))
}

/// The values of each of `keys` for the rows of `batch`.
pub(crate) fn evaluate<'a>(
    keys: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    keys.into_iter()
        .map(|key| key.evaluate(batch)?.into_array(batch.num_rows()))
        .collect()
}
