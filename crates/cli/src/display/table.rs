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
    layout::{Cell, Heading, Layout},
    rows,
};
use crate::text::{counted, may_colour, printable};

/// How many rows a preview shows at each end.
const PREVIEW_ROWS: usize = 20;
/// The widths come from this many rows, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
/// Columns that do not fit go on below the others, while that takes no more lines than this.
const MAX_WRAPPED_LINES: usize = 100;
/// The name of the table that leaves out the middle of a long result.
pub const PREVIEW: &str = "preview";

// The formats `table` and `preview`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Table<const IS_PREVIEW: bool> {
    #[schemars(skip)]
    pub is_terminal: bool,
}

impl<const IS_PREVIEW: bool> OutputFormat for Table<IS_PREVIEW> {
    const NAME: &str = if IS_PREVIEW { PREVIEW } else { "table" };

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let headings = schema.fields().iter().map(|field| Heading {
            name: printable(field.name()),
            type_name: printable(&sql_name(field.data_type()).to_lowercase()),
            is_numeric: field.data_type().is_numeric(),
        });
        Ok(Box::new(TableWriter {
            is_terminal: self.is_terminal,
            is_preview: IS_PREVIEW,
            is_coloured: self.is_terminal && may_colour(),
            headings: headings.collect(),
            sink,
            held: Vec::new(),
            tail: VecDeque::new(),
            layout: None,
            row_count: 0,
        }))
    }
}

struct TableWriter<'a> {
    is_terminal: bool,
    is_preview: bool,
    is_coloured: bool,
    headings: Vec<Heading>,
    sink: Sink<'a>,
    /// The rows that have not been printed yet. The first of them settle the widths.
    held: Vec<Vec<Cell>>,
    /// A preview's last rows so far, each as a batch of one row.
    tail: VecDeque<RecordBatch>,
    /// The layout in use, once the table's head has been printed.
    layout: Option<Layout>,
    row_count: usize,
}

impl TableWriter<'_> {
    /// `style` if the table is coloured, and otherwise the plain style.
    fn style(&self, style: Style) -> Style {
        if self.is_coloured {
            style
        } else {
            Style::new()
        }
    }

    /// The layouts that suit the held rows and the terminal's width.
    fn layouts(&self) -> impl Iterator<Item = Layout> {
        let room = if self.is_terminal {
            terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into())
        } else {
            None
        };
        let dim = self.style(Style::new().dimmed());
        Layout::all(&self.headings, &self.held, room, dim)
    }

    /// The lines above the rows: the columns' names and types, between rules.
    fn head(&self, layout: &Layout) -> String {
        let bold = self.style(Style::new().bold());
        let dim = self.style(Style::new().dimmed());
        let mut text = layout.rule('┌', '┬', '┐');
        text += &layout.labels(|column| &self.headings[column].name, bold);
        text += &layout.labels(|column| &self.headings[column].type_name, dim);
        if self.row_count > 0 {
            text += &layout.rule('├', '┼', '┤');
        }
        text
    }

    /// The lines of the held rows. With `has_gap`, a line of dots follows a preview's first rows.
    fn body(&self, layout: &Layout, has_gap: bool) -> String {
        let mut lines: Vec<String> = self.held.iter().map(|row| layout.row(row)).collect();
        if has_gap {
            let dots = layout.labels(|_| "⋮", self.style(Style::new().dimmed()));
            lines.insert(PREVIEW_ROWS, dots);
        }
        lines.concat()
    }

    /// The line below the table, which counts the rows and says what is not shown.
    fn summary(&self, rows_left_out: usize, columns_shown: usize) -> String {
        let mut summary = counted(self.row_count, "row", "rows");
        if rows_left_out > 0 {
            let count = HumanCount(rows_left_out as u64);
            summary += &format!(", {count} left out (--format table shows all)");
        }
        let columns = self.headings.len();
        if columns_shown < columns {
            summary += &format!("; {columns} columns, the first {columns_shown} shown");
        }
        summary
    }

    /// Adds the rows of `batch` to those that wait to be printed.
    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        for row in rows(batch)? {
            self.held.push(row?);
        }
        Ok(())
    }

    /// Prints the held rows. The first call settles the layout, and prints the head.
    fn flush(&mut self) -> Result<()> {
        let mut text = String::new();
        if self.layout.is_none() {
            let first = self.layouts().next();
            if let Some(layout) = &first {
                text += &self.head(layout);
            }
            self.layout = first;
        }
        if let Some(layout) = &self.layout {
            text += &self.body(layout, false);
        }
        self.held.clear();
        Ok(self.sink.write_all(text.as_bytes())?)
    }
}

impl BatchWriter for TableWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let count = batch.num_rows();
        let to_hold = if self.is_preview {
            PREVIEW_ROWS.saturating_sub(self.row_count).min(count)
        } else {
            count
        };
        self.row_count += count;
        self.hold(&batch.slice(0, to_hold))?;

        // Of a preview's other rows, only the latest are kept.
        let tail_start = to_hold.max(count.saturating_sub(PREVIEW_ROWS));
        for row in tail_start..count {
            self.tail.push_back(batch.slice(row, 1));
        }
        let excess = self.tail.len().saturating_sub(PREVIEW_ROWS);
        self.tail.drain(..excess);

        if self.held.len() > MEASURED_ROWS {
            self.flush()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        for row in std::mem::take(&mut self.tail) {
            self.hold(&row)?;
        }
        let rows_left_out = if self.is_preview {
            self.row_count - self.held.len()
        } else {
            0
        };

        let is_head_printed = self.layout.is_some();
        let layouts = match self.layout.take() {
            Some(layout) => vec![layout],
            None => {
                // Beside its rows, a layout has two lines of labels and three rules.
                let lines_per_layout = self.held.len() + 5;
                let max_layouts = (MAX_WRAPPED_LINES / lines_per_layout).max(1);
                self.layouts().take(max_layouts).collect()
            }
        };
        for layout in &layouts {
            let mut text = String::new();
            if !is_head_printed {
                text += &self.head(layout);
            }
            text += &self.body(layout, rows_left_out > 0);
            text += &layout.rule('└', '┴', '┘');
            self.sink.write_all(text.as_bytes())?;
        }

        let columns_shown = layouts.last().map_or(0, Layout::end);
        let summary = self.summary(rows_left_out, columns_shown);
        Ok(writeln!(self.sink, "{summary}")?)
    }
}
