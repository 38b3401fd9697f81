//! Rows that are too wide for a table: each value on a line of its own, after its column's name.

use std::io::Write;

use fatwood_core::formats::{
    BatchWriter, OutputFormat, Result, Sink, arrow_array::RecordBatch, arrow_schema::SchemaRef,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;

use super::rows;
use crate::text::printable;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Vertical;

impl OutputFormat for Vertical {
    const NAME: &str = "vertical";
    const EXTENSIONS: &[&str] = &[];

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let names: Vec<String> = schema
            .fields()
            .iter()
            .map(|field| printable(field.name()))
            .collect();
        let widest = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let aligned = |name: &String| " ".repeat(widest - name.width()) + name;
        Ok(Box::new(VerticalWriter {
            sink,
            labels: names.iter().map(aligned).collect(),
            has_rows: false,
        }))
    }
}

struct VerticalWriter<'a> {
    sink: Sink<'a>,
    /// The columns' names, aligned on the right.
    labels: Vec<String>,
    has_rows: bool,
}

impl BatchWriter for VerticalWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for row in rows(batch)? {
            if std::mem::replace(&mut self.has_rows, true) {
                writeln!(self.sink)?;
            }
            for (label, cell) in self.labels.iter().zip(row?) {
                writeln!(self.sink, "{label} = {}", cell.as_deref().unwrap_or("NULL"))?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
