//! Aligned columns under their names and types, fitted to the terminal if there is one.

use std::{collections::VecDeque, io::Write};

use fatwood_core::formats::{
    BatchWriter, OutputFormat, Result, Sink, arrow_array::RecordBatch, arrow_schema::SchemaRef,
    schema::sql_name,
};
use indicatif::HumanCount;
use nu_ansi_term::Style;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    counted,
    layout::{Cell, Heading, Layout},
    may_colour, printable, rows,
};

/// At each end of a preview.
const PREVIEW_ROWS: usize = 20;
/// The widths come from this many rows, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
/// Columns that do not fit go on below the others, while that takes no more lines than this.
const MOST_WRAPPED_LINES: usize = 100;
/// The name of the table that leaves out the middle of a long result.
pub const PREVIEW: &str = "preview";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Table<const IS_PREVIEW: bool> {
    #[schemars(skip)]
    pub is_terminal: bool,
}

impl<const IS_PREVIEW: bool> OutputFormat for Table<IS_PREVIEW> {
    const NAME: &str = if IS_PREVIEW { PREVIEW } else { "table" };

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let (held, last) = Default::default();
        let headings = schema.fields().iter().map(|field| {
            let kind = printable(&sql_name(field.data_type()).to_lowercase());
            Heading(
                printable(field.name()),
                kind,
                field.data_type().is_numeric(),
            )
        });
        let headings = headings.collect();
        let is_coloured = self.is_terminal && may_colour();
        Ok(Box::new(TableWriter {
            is_terminal: self.is_terminal,
            is_preview: IS_PREVIEW,
            is_coloured,
            headings,
            sink,
            held,
            last,
            layout: None,
            rows: 0,
        }))
    }
}

struct TableWriter<'a> {
    is_terminal: bool,
    is_preview: bool,
    is_coloured: bool,
    headings: Vec<Heading>,
    sink: Sink<'a>,
    /// The first rows, until the widths are settled.
    held: Vec<Vec<Cell>>,
    /// A preview's last rows so far.
    last: VecDeque<RecordBatch>,
    layout: Option<Layout>,
    rows: usize,
}

impl TableWriter<'_> {
    fn style(&self, style: Style) -> Style {
        if self.is_coloured {
            style
        } else {
            Style::new()
        }
    }

    fn layouts(&self) -> impl Iterator<Item = Layout> {
        let size = terminal_size::terminal_size_of(std::io::stdout()).filter(|_| self.is_terminal);
        Layout::all(
            &self.headings,
            &self.held,
            size.map(|(width, _)| width.0.into()),
            self.style(Style::new().dimmed()),
        )
    }

    fn head(&self, layout: &Layout) -> String {
        let names = layout.labels(
            |column| &self.headings[column].0,
            self.style(Style::new().bold()),
        );
        let types = layout.labels(
            |column| &self.headings[column].1,
            self.style(Style::new().dimmed()),
        );
        [
            layout.rule("┌┬┐"),
            names,
            types,
            if self.rows > 0 {
                layout.rule("├┼┤")
            } else {
                String::new()
            },
        ]
        .concat()
    }

    /// The held rows, perhaps with a gap after the first of a preview.
    fn body(&self, layout: &Layout, has_gap: bool) -> String {
        let mut lines: Vec<String> = self.held.iter().map(|row| layout.row(row)).collect();
        has_gap.then(|| {
            lines.insert(
                PREVIEW_ROWS,
                layout.labels(|_| "⋮", self.style(Style::new().dimmed())),
            )
        });
        lines.concat()
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        rows(batch)?.try_for_each(|row| row.map(|row| self.held.push(row)))
    }

    fn flush(&mut self) -> Result<()> {
        let head = if self.layout.is_none() {
            self.layouts().next()
        } else {
            None
        };
        let mut text = head
            .iter()
            .map(|layout| self.head(layout))
            .collect::<String>();
        self.layout = self.layout.take().or(head);
        text.extend(self.layout.iter().map(|layout| self.body(layout, false)));
        self.held.clear();
        Ok(self.sink.write_all(text.as_bytes())?)
    }
}

impl BatchWriter for TableWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let count = batch.num_rows();
        let room = PREVIEW_ROWS.saturating_sub(self.rows);
        let first = if self.is_preview {
            room.min(count)
        } else {
            count
        };
        self.rows += count;
        self.hold(&batch.slice(0, first))?;
        self.last.extend(
            (first.max(count.saturating_sub(PREVIEW_ROWS))..count).map(|row| batch.slice(row, 1)),
        );
        self.last
            .drain(..self.last.len().saturating_sub(PREVIEW_ROWS));
        if self.held.len() > MEASURED_ROWS {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        std::mem::take(&mut self.last)
            .iter()
            .try_for_each(|row| self.hold(row))?;
        let left_out = if self.is_preview {
            self.rows - self.held.len()
        } else {
            0
        };
        let has_begun = self.layout.is_some();
        let parts = (MOST_WRAPPED_LINES / (self.held.len() + 5)).max(1);
        let layouts = self.layout.take().map_or_else(
            || self.layouts().take(parts).collect(),
            |layout| vec![layout],
        );
        for layout in &layouts {
            let head = if has_begun {
                String::new()
            } else {
                self.head(layout)
            };
            let text = [head, self.body(layout, left_out > 0), layout.rule("└┴┘")].concat();
            self.sink.write_all(text.as_bytes())?;
        }
        let mut summary = counted(self.rows, "row", "rows");
        if left_out > 0 {
            summary += &format!(
                ", {} left out (--format table shows all)",
                HumanCount(left_out as u64)
            );
        }
        let columns = self.headings.len();
        let shown = layouts.last().map_or(0, Layout::reach);
        if shown < columns {
            summary += &format!("; {columns} columns, the first {shown} shown");
        }
        Ok(writeln!(self.sink, "{summary}")?)
    }
}
