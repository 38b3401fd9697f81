//! Serde records as the rows of Arrow batches.

use std::sync::Arc;

use arrow_array::{RecordBatch, cast::AsArray};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{array, row_type::unfit};
use crate::Result;

/// The columns of a record type: a struct's fields, `_1`, `_2` and so on for a tuple, or else
/// `value`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Columns {
    row: DataType,
    schema: SchemaRef,
}

impl Columns {
    /// The columns of records whose [type](super::row_type) is `row`.
    pub fn new(row: DataType) -> Self {
        let column = |field: &FieldRef| {
            // A tuple's fields are named by their positions.
            let name = match field.name().parse::<usize>() {
                Ok(index) => format!("_{}", index + 1),
                Err(_) => field.name().clone(),
            };
            Field::new(name, field.data_type().clone(), true)
        };
        let columns = match &row {
            DataType::Struct(fields) => fields.iter().map(column).collect(),
            other => vec![Field::new("value", other.clone(), true)],
        };
        Self {
            row,
            schema: Arc::new(Schema::new(columns)),
        }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A row for each record.
    pub fn batch<T: Serialize>(&self, records: &[T]) -> Result<RecordBatch> {
        let rows = array(records, &self.row).map_err(unfit)?;
        let columns = match rows.as_struct_opt() {
            Some(_) if rows.null_count() > 0 => return Err(unfit("a whole row is None")),
            Some(structs) => structs.columns().to_vec(),
            None => vec![rows],
        };
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}
