//! Writing CSV that reads back the same: null is an empty field, and an empty or padded string is quoted.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::Schema;

use crate::{BatchWriter, Result};

pub(super) struct CsvWriter<'a> {
    sink: &'a mut (dyn Write + Send),
    csv: csv_core::Writer,
    /// Holds the header until there are rows, so that a query that fails at once prints nothing.
    buffer: Vec<u8>,
    has_one_column: bool,
}

impl<'a> CsvWriter<'a> {
    pub fn new(delimiter: u8, header: Option<&Schema>, sink: &'a mut (dyn Write + Send)) -> Self {
        let csv = csv_core::WriterBuilder::new().delimiter(delimiter).build();
        let mut writer = Self {
            sink,
            csv,
            buffer: Vec::new(),
            has_one_column: header.is_some_and(|schema| schema.fields().len() == 1),
        };
        for (column, field) in header.into_iter().flat_map(Schema::fields).enumerate() {
            writer.field(column, Some(field.name().as_bytes()));
        }
        writer.buffer.extend(header.map(|_| b'\n'));
        writer
    }

    /// Unquoted, these would pass for the separator of a file with one column, or for a byte order mark.
    fn is_misleading(&self, text: &[u8]) -> bool {
        (self.has_one_column && text.iter().any(|byte| b",;\t|".contains(byte)))
            || text.starts_with("\u{feff}".as_bytes())
    }

    fn field(&mut self, column: usize, text: Option<&[u8]>) {
        if column > 0 {
            self.buffer.push(self.csv.get_delimiter());
        }
        match text {
            None => {}
            Some(text)
                if text.is_empty()
                    || text.trim_ascii().len() < text.len()
                    || self.csv.should_quote(text)
                    || self.is_misleading(text) =>
            {
                let start = self.buffer.len() + 1;
                self.buffer.resize(start + 2 * text.len() + 1, b'"');
                let (_, _, length) = csv_core::quote(text, &mut self.buffer[start..], b'"', b'\\', true);
                self.buffer.truncate(start + length + 1);
            }
            Some(text) => self.buffer.extend_from_slice(text),
        }
    }
}

impl BatchWriter for CsvWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new();
        let columns =
            batch.columns().iter().map(|array| Ok((ArrayFormatter::try_new(array, &options)?, array.logical_nulls())));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            let is_null = |column: usize| columns[column].1.as_ref().is_some_and(|nulls| nulls.is_null(row));
            // Bare separators would read back as a blank line.
            let is_all_null = (0..columns.len()).all(is_null);
            for (column, (values, _)) in columns.iter().enumerate() {
                text.clear();
                values.value(row).write(&mut text)?;
                self.field(column, (is_all_null || !is_null(column)).then_some(text.as_bytes()));
            }
            self.buffer.push(b'\n');
        }
        self.sink.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.sink.write_all(&self.buffer)?)
    }
}
