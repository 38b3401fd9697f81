//! A row for each item of an array, a bounded number of items at a time.

use arrow::{
    array::{Array, AsArray, RecordBatch, UInt32Array, UInt32Builder, new_null_array},
    compute::take,
    datatypes::SchemaRef,
};
use datafusion_common::Result;
use fatwood_functions::semantics::array_size;

use crate::batches::{Batches, batch, concatenated, generated, rows_per_batch};

/// Repeats each row of `input` for each item of the array in `column`. With `is_outer`, a row that
/// has no items is kept once, with a null.
pub(crate) fn explode(
    column: usize,
    is_outer: bool,
    schema: &SchemaRef,
    input: Batches,
) -> Batches {
    let schema = schema.clone();
    concatenated(input.map(move |rows| {
        let rows = rows?;
        let mut explosion = Explosion {
            max_rows: rows_per_batch(output_row_bytes(&rows, column)),
            rows,
            column,
            is_outer,
            schema: schema.clone(),
            next_row: 0,
            items_done: 0,
        };
        Ok(generated(move || explosion.next_batch()))
    }))
}

/// The bytes of an average row that exploding the `column` of `rows` gives.
fn output_row_bytes(rows: &RecordBatch, column: usize) -> usize {
    let offsets = rows.column(column).as_list::<i32>().value_offsets();
    let items = (offsets[rows.num_rows()] - offsets[0]) as usize;
    let mut bytes = 0;
    for (position, values) in rows.columns().iter().enumerate() {
        let count = if position == column {
            items
        } else {
            values.len()
        };
        bytes += array_size(values) / count.max(1);
    }
    bytes
}

/// One batch of the input, and how far its items have been given out.
struct Explosion {
    rows: RecordBatch,
    column: usize,
    is_outer: bool,
    schema: SchemaRef,
    /// How many rows make a batch of the output.
    max_rows: usize,
    next_row: usize,
    /// How many items of the next row have been given out already.
    items_done: usize,
}

impl Explosion {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (rows, items) = self.next_positions();
        if rows.is_empty() {
            return Ok(None);
        }

        let mut columns = Vec::new();
        for (position, column) in self.rows.columns().iter().enumerate() {
            if position != self.column {
                columns.push(take(column, &rows, None)?);
                continue;
            }
            let values = column.as_list::<i32>().values();
            columns.push(if values.is_empty() {
                new_null_array(values.data_type(), items.len())
            } else {
                take(values, &items, None)?
            });
        }
        batch(&self.schema, columns, rows.len()).map(Some)
    }

    /// For each row of the next batch, the position of its input row and that of its item.
    fn next_positions(&mut self) -> (UInt32Array, UInt32Array) {
        let arrays = self.rows.column(self.column).as_list::<i32>();
        let mut rows = Vec::new();
        let mut items = UInt32Builder::new();
        while self.next_row < arrays.len() && rows.len() < self.max_rows {
            let row = self.next_row;
            let length = if arrays.is_valid(row) {
                arrays.value_length(row) as usize
            } else {
                0
            };
            if length == 0 && self.is_outer {
                rows.push(row as u32);
                items.append_null();
            }

            let count = (length - self.items_done).min(self.max_rows - rows.len());
            let first = arrays.value_offsets()[row] as usize + self.items_done;
            rows.resize(rows.len() + count, row as u32);
            for item in first..first + count {
                items.append_value(item as u32);
            }

            self.items_done += count;
            if self.items_done == length {
                self.next_row += 1;
                self.items_done = 0;
            }
        }
        (rows.into(), items.finish())
    }
}
