//! The output formats that are for people, and the choice of a format for standard output.

mod markdown;
mod table;

use std::io::{self, IsTerminal};

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use fatwood_core::formats::{self, Registry, arrow_array::RecordBatch};

use crate::{
    arguments::Display,
    failure::{Failure, Result},
};

impl Display {
    /// The built-in formats and these.
    pub fn registry(&self) -> Result<Registry> {
        let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let mut registry = Registry::default();
        registry.add_output(markdown::Markdown).add_output(table::Table { width, is_preview: self.format.is_none() });
        if let Some(name) = &self.format {
            registry.output(name).map_err(|error| Failure::Usage(error.to_string()))?;
        }
        Ok(registry)
    }

    pub fn stdout_format(&self) -> Result<&str> {
        match (self.format.as_deref(), io::stdout().is_terminal()) {
            (Some(name), true) if ["arrow", "parquet"].contains(&&*name.to_lowercase()) => {
                Err(Failure::Usage(format!("{name} is not text; name a file with -o")))
            }
            (Some(name), _) => Ok(name),
            (None, true) => Ok("table"),
            (None, false) => Ok("csv"),
        }
    }
}

/// Text with its control characters spelled out, so that it stays on its line and cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}

/// Each row of `batch` as printable cells.
fn rows(batch: &RecordBatch) -> formats::Result<impl Iterator<Item = formats::Result<Vec<String>>>> {
    const OPTIONS: &FormatOptions = &FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, OPTIONS));
    let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
    let row = move |row| columns.iter().map(|column| Ok(printable(&column.value(row).try_to_string()?))).collect();
    Ok((0..batch.num_rows()).map(row))
}
