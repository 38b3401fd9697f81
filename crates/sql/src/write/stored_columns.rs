//! A query's batches as the files of a table have them, whose names and field ids may be their own.

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, SchemaRef},
};
use fatwood_core::Result;
use fatwood_formats::{schema::convert, table::with_field_names};
use fatwood_functions::error::Translate;
use serde::{Deserialize, Serialize};

/// The columns of a table, and of its files.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredColumns {
    /// The type that the table has for each column.
    types: Vec<DataType>,
    stored: SchemaRef,
}

impl StoredColumns {
    pub fn new(columns: &[Field], stored: SchemaRef) -> Self {
        let types = columns
            .iter()
            .map(|column| column.data_type().clone())
            .collect();
        Self { types, stored }
    }

    /// The columns as files have them.
    pub fn schema(&self) -> &SchemaRef {
        &self.stored
    }

    /// The stored form of a batch that has the table's columns.
    pub fn of(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::with_capacity(batch.num_columns());
        for ((values, in_table), stored) in batch
            .columns()
            .iter()
            .zip(&self.types)
            .zip(self.stored.fields())
        {
            columns.push(with_field_names(
                &convert(values, in_table)?,
                stored.data_type(),
            )?);
        }
        RecordBatch::try_new(self.stored.clone(), columns).computed()
    }
}
