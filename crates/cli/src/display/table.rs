//! Aligned columns, fitted to the terminal if there is one.

use std::io::Write;

use fatwood_core::formats::{
    BatchWriter, Options, OutputFormat, Result, arrow_array::RecordBatch, arrow_schema::SchemaRef,
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{printable, rows};

const PREVIEW_ROWS: usize = 40;
/// The widths come from this many rows, so that the rest can stream.
const MEASURED_ROWS: usize = 1000;
const NARROWEST: usize = 10;
const SEPARATOR: &str = " │ ";

#[derive(Clone, Copy)]
pub struct Table {
    pub width: Option<usize>,
    /// Whether it shows the first rows only, and counts the rest.
    pub is_preview: bool,
}

impl OutputFormat for Table {
    fn name(&self) -> &str {
        "table"
    }

    fn extensions(&self) -> &[&str] {
        &[]
    }

    fn writer<'a>(
        &self,
        schema: SchemaRef,
        _: &Options,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        let header = schema.fields().iter().map(|field| printable(field.name())).collect();
        Ok(Box::new(TableWriter { table: *self, schema, sink, held: vec![header], widths: None, rows: 0 }))
    }
}

struct TableWriter<'a> {
    table: Table,
    schema: SchemaRef,
    sink: &'a mut (dyn Write + Send),
    /// The header and the first rows, until the widths are settled.
    held: Vec<Vec<String>>,
    widths: Option<Vec<usize>>,
    rows: usize,
}

impl TableWriter<'_> {
    fn flush(&mut self) -> Result<()> {
        let has_header = self.widths.is_none();
        let measure = |column: usize| self.held.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let measure_all = || fit((0..self.schema.fields().len()).map(measure).collect(), self.table.width);
        let widths = self.widths.get_or_insert_with(measure_all);
        for (index, row) in self.held.drain(..).enumerate() {
            let cells = row.into_iter().zip(&*widths).zip(self.schema.fields()).map(|((cell, &width), field)| {
                let cell = if self.table.width.is_some() { shorten(cell, width) } else { cell };
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if field.data_type().is_numeric() { padding + &cell } else { cell + &padding }
            });
            writeln!(self.sink, "{}", cells.collect::<Vec<_>>().join(SEPARATOR).trim_end())?;
            if has_header && index == 0 {
                writeln!(
                    self.sink,
                    "{}",
                    widths.iter().map(|&width| "─".repeat(width)).collect::<Vec<_>>().join("─┼─")
                )?;
            }
        }
        Ok(())
    }
}

impl BatchWriter for TableWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let wanted = if self.table.is_preview { PREVIEW_ROWS.saturating_sub(self.rows) } else { usize::MAX };
        self.rows += batch.num_rows();
        for row in rows(batch)?.take(wanted) {
            self.held.push(row?);
        }
        if self.held.len() > MEASURED_ROWS { self.flush() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()?;
        let mut summary = format!("{} row{}", self.rows, if self.rows == 1 { "" } else { "s" });
        if self.table.is_preview && self.rows > PREVIEW_ROWS {
            summary += &format!(", the first {PREVIEW_ROWS} shown (--format table shows all)");
        }
        let (columns, shown) = (self.schema.fields().len(), self.widths.map_or(0, |widths| widths.len()));
        if shown < columns {
            summary += &format!("; {columns} columns, the first {shown} shown");
        }
        Ok(writeln!(self.sink, "{summary}")?)
    }
}

/// Narrows the widest columns, and drops the last ones if that is not enough.
fn fit(mut widths: Vec<usize>, room: Option<usize>) -> Vec<usize> {
    let Some(room) = room else { return widths };
    let fits = |widths: &[usize], cap: usize| {
        widths.iter().map(|&width| width.min(cap) + SEPARATOR.width()).sum::<usize>() <= room + SEPARATOR.width()
    };
    let shown = (1..=widths.len()).take_while(|&count| fits(&widths[..count], NARROWEST)).count();
    widths.truncate(shown.max(1));
    let cap = (1..=room).rfind(|&cap| fits(&widths, cap)).unwrap_or(1);
    widths.into_iter().map(|width| width.min(cap)).collect()
}

fn shorten(cell: String, width: usize) -> String {
    if cell.width() <= width {
        return cell;
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    cell.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_columns_narrow_before_any_is_dropped() {
        assert_eq!(fit(vec![4, 100, 30], None), [4, 100, 30]);
        assert_eq!(fit(vec![4, 100, 30], Some(80)), [4, 40, 30]);
        assert_eq!(fit(vec![4, 100, 30], Some(24)), [4, 17]);
        assert_eq!(shorten("日本語です".into(), 6), "日本…");
    }
}
