//! The first rows of a DataFrame as Spark draws them: a table, a list of records, or HTML.

use fatwood_functions::types::declared;
use fatwood_sql::DataFrame;
use unicode_width::UnicodeWidthStr;

use super::{
    Translator,
    cells::{cell, pretty},
};
use crate::{
    error::Result,
    protocol::{
        Encoded,
        relations::{Html, Show},
    },
};

const MIN_COLUMN_WIDTH: usize = 3;

/// The text of the first rows.
struct Grid {
    names: Vec<String>,
    rows: Vec<Vec<String>>,
    /// The line that says that there are more rows. It is empty if there are none.
    note: String,
}

impl Translator<'_> {
    pub fn show(&mut self, show: Show) -> Result<DataFrame> {
        let grid = self.grid(&show.input, show.num_rows, show.truncate)?;
        let text = if show.vertical {
            grid.records()
        } else {
            grid.table(show.truncate > 0)
        };
        self.session
            .create_data_frame([text + &grid.note], "show_string STRING")
    }

    pub fn html(&mut self, html: Html) -> Result<DataFrame> {
        let grid = self.grid(&html.input, html.num_rows, html.truncate)?;
        self.session
            .create_data_frame([grid.html()], "html_string STRING")
    }

    fn grid(&mut self, input: &Encoded, count: i32, width: i32) -> Result<Grid> {
        let (count, width) = (count.max(0) as usize, width.max(0) as usize);
        let input = self.relation(input)?;
        // One row more than is shown tells whether any are left out.
        let batches = input.limit(count + 1)?.batches()?;
        let schema = batches.schema();
        let mut rows = Vec::new();
        for batch in batches {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let columns = batch.columns().iter().zip(schema.fields());
                let texts =
                    columns.map(|(values, field)| pretty(values, &declared::type_of(field), row));
                rows.push(texts.map(|text| cell(&text, width)).collect());
            }
        }

        let note = match count {
            _ if rows.len() <= count => String::new(),
            1 => "only showing top 1 row".to_owned(),
            _ => format!("only showing top {count} rows"),
        };
        rows.truncate(count);
        let names = input.columns()?.iter().map(|name| cell(name, 0)).collect();
        Ok(Grid { names, rows, note })
    }
}

impl Grid {
    fn table(&self, is_aligned_right: bool) -> String {
        let mut widths = vec![MIN_COLUMN_WIDTH; self.names.len()];
        for cells in self.rows.iter().chain([&self.names]) {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        let rule = format!(
            "+{}+\n",
            Vec::from_iter(widths.iter().map(|width| "-".repeat(*width))).join("+")
        );
        let line = |cells: &Vec<String>| {
            let padded = cells
                .iter()
                .zip(&widths)
                .map(|(cell, width)| match is_aligned_right {
                    true => padding(cell, *width) + cell,
                    false => cell.clone() + &padding(cell, *width),
                });
            format!("|{}|\n", Vec::from_iter(padded).join("|"))
        };
        let body: String = self.rows.iter().map(line).collect();
        format!("{rule}{}{rule}{body}{rule}", line(&self.names))
    }

    fn records(&self) -> String {
        if self.rows.is_empty() {
            return "(0 rows)".to_owned();
        }
        let widest = |cells: &mut dyn Iterator<Item = &String>| {
            cells
                .map(|cell| cell.width())
                .fold(MIN_COLUMN_WIDTH, usize::max)
        };
        let name_width = widest(&mut self.names.iter());
        let value_width = widest(&mut self.rows.iter().flatten());
        let mut text = String::new();
        for (number, cells) in self.rows.iter().enumerate() {
            let width = name_width + value_width + 5;
            text += &format!("{:-<width$}\n", format!("-RECORD {number}"));
            for (name, cell) in self.names.iter().zip(cells) {
                text += &format!(
                    " {name}{} | {cell}{} \n",
                    padding(name, name_width),
                    padding(cell, value_width)
                );
            }
        }
        text
    }

    fn html(&self) -> String {
        let line = |cells: &Vec<String>, tag: &str| {
            let escaped = |cell: &String| {
                cell.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
                    .replace('"', "&quot;")
            };
            let cells = cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell)));
            format!("<tr>{}</tr>\n", String::from_iter(cells))
        };
        let body: String = self.rows.iter().map(|cells| line(cells, "td")).collect();
        let note = if self.note.is_empty() {
            String::new()
        } else {
            format!("{}\n", self.note)
        };
        format!(
            "<table border='1'>\n{}{body}</table>\n{note}",
            line(&self.names, "th")
        )
    }
}

/// The spaces that `cell` lacks of `width`.
fn padding(cell: &str, width: usize) -> String {
    " ".repeat(width - cell.width())
}
