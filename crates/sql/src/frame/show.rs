//! A DataFrame for people to look at.

use std::io::Write;

use unicode_width::UnicodeWidthStr;

use crate::{DataFrame, DataType, Result, Schema};

const SHOWN_ROWS: usize = 20;
const LONGEST_CELL: usize = 20;

impl DataFrame {
    /// Prints its first 20 rows as a table.
    pub fn show(&self) -> Result<()> {
        print(&self.show_string(SHOWN_ROWS)?)
    }

    /// Its first rows as a table, with long values cut short.
    #[doc(alias = "showString")]
    pub fn show_string(&self, rows: usize) -> Result<String> {
        let found = self.take(rows.saturating_add(1))?;
        let names = found.first().map_or_else(
            || self.columns(),
            |row| {
                Ok(row
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().to_owned())
                    .collect())
            },
        )?;
        let lines: Vec<Vec<String>> = [names]
            .into_iter()
            .chain(found.iter().take(rows).map(|row| row.texts().collect()))
            .map(|line| line.into_iter().map(cell).collect())
            .collect();
        let widths: Vec<usize> = (0..lines[0].len())
            .map(|column| {
                lines
                    .iter()
                    .map(|line| line[column].width())
                    .fold(3, usize::max)
            })
            .collect();
        let rule: String = widths
            .iter()
            .map(|width| format!("+{}", "-".repeat(*width)))
            .chain(["+\n".into()])
            .collect();
        let line = |cells: &Vec<String>| {
            cells
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("|{}{cell}", " ".repeat(width - cell.width())))
                .chain(["|\n".into()])
                .collect::<String>()
        };
        let more = if found.len() > rows {
            format!("only showing top {rows} rows\n")
        } else {
            String::new()
        };
        Ok(format!(
            "{rule}{}{rule}{}{rule}{more}",
            line(&lines[0]),
            lines[1..].iter().map(line).collect::<String>()
        ))
    }

    /// Prints its columns as a tree.
    #[doc(alias = "printSchema")]
    pub fn print_schema(&self) -> Result<()> {
        print(&Schema::from_arrow(self.arrow_schema()?.fields()).tree_string())
    }
}

impl Schema {
    /// A line for each column and each nested field.
    #[doc(alias = "treeString")]
    pub fn tree_string(&self) -> String {
        self.fields()
            .iter()
            .fold("root\n".to_owned(), |tree, field| {
                tree + &branch(field.name(), field.data_type(), 0)
            })
    }
}

fn branch(name: &str, data_type: &DataType, depth: usize) -> String {
    let (kind, parts): (_, Vec<(&str, &DataType)>) = match data_type {
        DataType::Array(items) => ("ARRAY".into(), vec![("element", items)]),
        DataType::Map(keys, values) => ("MAP".into(), vec![("key", keys), ("value", values)]),
        DataType::Struct(inner) => (
            "STRUCT".into(),
            inner
                .fields()
                .iter()
                .map(|field| (field.name(), field.data_type()))
                .collect(),
        ),
        plain => (plain.to_string(), Vec::new()),
    };
    let own = format!(
        "{} |-- {}: {kind}\n",
        " |   ".repeat(depth),
        printable(name)
    );
    parts.into_iter().fold(own, |tree, (name, data_type)| {
        tree + &branch(name, data_type, depth + 1)
    })
}

/// Control characters are spelled out, so that they cannot drive a terminal.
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

fn cell(text: String) -> String {
    let text = printable(&text);
    if text.chars().count() > LONGEST_CELL {
        text.chars()
            .take(LONGEST_CELL - 3)
            .chain("...".chars())
            .collect()
    } else {
        text
    }
}

fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout()
        .write_all(text.as_bytes())
        .map_err(fatwood_formats::Error::from)?)
}
