//! A Markdown table, in which every value stays plain text.

use std::io::Write;

use fatwood_core::formats::{
    BatchWriter, OutputFormat, Result, Sink, arrow_array::RecordBatch, arrow_schema::SchemaRef,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rows;
use crate::text::printable;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Markdown;

impl OutputFormat for Markdown {
    const NAME: &str = "markdown";
    const EXTENSIONS: &[&str] = &["md"];
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let mut writer = MarkdownWriter(sink);
        writer.line(schema.fields().iter().map(|field| printable(field.name())))?;
        let rules = schema.fields().iter().map(|field| {
            if field.data_type().is_numeric() {
                "---:"
            } else {
                "---"
            }
        });
        writer.line(rules.map(str::to_owned))?;
        Ok(Box::new(writer))
    }
}

struct MarkdownWriter<'a>(Sink<'a>);

impl MarkdownWriter<'_> {
    /// Writes one line of the table, and escapes what Markdown would take for markup.
    fn line(&mut self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        let mut line = String::new();
        for cell in cells {
            line.push_str("| ");
            for character in cell.chars() {
                if "\\|`*_~[]<>&$".contains(character) {
                    line.push('\\');
                }
                line.push(character);
            }
            line.push(' ');
        }
        Ok(writeln!(self.0, "{line}|")?)
    }
}

impl BatchWriter for MarkdownWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for row in rows(batch)? {
            let cells = row?.into_iter();
            self.line(cells.map(|cell| cell.unwrap_or_else(|| "NULL".into())))?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
