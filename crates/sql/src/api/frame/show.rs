//! Printing a DataFrame's rows as a table, and its schema as a tree.

use std::io::Write;

use unicode_width::UnicodeWidthStr;

use crate::{DataFrame, DataType, Result, Schema};

/// How many rows [`DataFrame::show`] prints.
const SHOWN_ROWS: usize = 20;

/// The most characters in a cell, including the `...` of one that is cut short.
const MAX_CELL_LENGTH: usize = 20;

const MIN_COLUMN_WIDTH: usize = 3;

impl DataFrame {
    /// Prints the first 20 rows as a table.
    pub fn show(&self) -> Result<()> {
        print(&self.show_string(SHOWN_ROWS)?)
    }

    /// The first `rows` rows as the text of a table, with long values cut short.
    #[doc(alias = "showString")]
    pub fn show_string(&self, rows: usize) -> Result<String> {
        // One row more than is shown tells whether any are left out.
        let taken = self.take(rows.saturating_add(1))?;
        let names = match taken.first() {
            Some(row) => row
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().to_owned())
                .collect(),
            None => self.columns()?,
        };
        let header: Vec<String> = names.into_iter().map(cell).collect();
        let body: Vec<Vec<String>> = taken
            .iter()
            .take(rows)
            .map(|row| row.texts().map(cell).collect())
            .collect();

        let mut table = draw_table(&header, &body);
        if taken.len() > rows {
            table += &format!("only showing top {rows} rows\n");
        }
        Ok(table)
    }

    /// Prints the columns and their types as a tree.
    #[doc(alias = "printSchema")]
    pub fn print_schema(&self) -> Result<()> {
        print(&Schema::from_arrow(self.arrow_schema()?.fields()).tree_string())
    }
}

impl Schema {
    /// The schema as the text of a tree, with a line for each column and each nested field.
    #[doc(alias = "treeString")]
    pub fn tree_string(&self) -> String {
        let mut tree = "root\n".to_owned();
        for field in self.fields() {
            push_branch(&mut tree, field.name(), field.data_type(), 0);
        }
        tree
    }
}

/// Draws cells in a grid, aligned to the right, with a rule under the header.
fn draw_table(header: &[String], body: &[Vec<String>]) -> String {
    let mut widths: Vec<usize> = header
        .iter()
        .map(|name| name.width().max(MIN_COLUMN_WIDTH))
        .collect();
    for cells in body {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.width().max(*width);
        }
    }

    let mut rule = String::new();
    for width in &widths {
        rule += &format!("+{}", "-".repeat(*width));
    }
    rule += "+\n";

    let header = draw_line(header, &widths);
    let body: String = body.iter().map(|cells| draw_line(cells, &widths)).collect();
    format!("{rule}{header}{rule}{body}{rule}")
}

/// Draws one line of a table, with each cell padded to the width of its column.
fn draw_line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.iter().zip(widths) {
        let padding = " ".repeat(width - cell.width());
        line += &format!("|{padding}{cell}");
    }
    line + "|\n"
}

/// Appends a line for a field to `tree`, and below it the lines of the fields nested in it.
fn push_branch(tree: &mut String, name: &str, data_type: &DataType, depth: usize) {
    let kind = match data_type {
        DataType::Array(_) => "ARRAY".to_owned(),
        DataType::Map(..) => "MAP".to_owned(),
        DataType::Struct(_) => "STRUCT".to_owned(),
        plain => plain.to_string(),
    };
    let indent = " |   ".repeat(depth);
    tree.push_str(&format!("{indent} |-- {}: {kind}\n", printable(name)));

    match data_type {
        DataType::Array(items) => push_branch(tree, "element", items, depth + 1),
        DataType::Map(keys, values) => {
            push_branch(tree, "key", keys, depth + 1);
            push_branch(tree, "value", values, depth + 1);
        }
        DataType::Struct(inner) => {
            for field in inner.fields() {
                push_branch(tree, field.name(), field.data_type(), depth + 1);
            }
        }
        _ => {}
    }
}

/// `text` with its control characters escaped, so that they cannot drive a terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|character| {
            if character.is_control() {
                character.escape_default().to_string()
            } else {
                character.into()
            }
        })
        .collect()
}

/// `text` as a table shows it: printable, and cut short if it is long.
fn cell(text: String) -> String {
    let text = printable(&text);
    if text.chars().count() > MAX_CELL_LENGTH {
        text.chars()
            .take(MAX_CELL_LENGTH - 3)
            .chain("...".chars())
            .collect()
    } else {
        text
    }
}

/// Writes to standard output. Unlike `print!`, it gives an error and does not panic if that fails.
fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout()
        .write_all(text.as_bytes())
        .map_err(fatwood_formats::Error::from)?)
}
