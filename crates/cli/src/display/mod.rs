//! The output formats that are for people, and the choice of a format for standard output.

mod layout;
mod markdown;
mod table;
mod variants;
mod vertical;

use std::io::{self, IsTerminal};

use arrow_cast::display::{ArrayFormatter, ArrayFormatterFactory, FormatOptions};
use fatwood_core::formats::{self, Registry, arrow_array::RecordBatch};
use layout::Cell;
pub use table::PREVIEW;
use variants::VariantsAsJson;

use crate::{
    arguments::Display,
    failure::{Failure, Result},
    text::printable,
};

impl Display {
    /// The formats of this run, together with the ones for people. A table in a file is neither
    /// fitted nor coloured. Fails if `--format` names none of them.
    pub fn registry(&self, is_for_file: bool) -> Result<Registry> {
        let is_terminal = !is_for_file && io::stdout().is_terminal();
        let mut registry = crate::formats::known();
        registry
            .add_built_in_output(markdown::Markdown)
            .add_built_in_output(vertical::Vertical)
            .add_built_in_output(table::Table::<false> { is_terminal })
            .add_built_in_output(table::Table::<true> { is_terminal });
        let is_table = |name| {
            registry
                .input(name)
                .is_ok_and(|format| format.about().is_table)
        };
        if let Some(name) = &self.format
            && !(is_for_file && is_table(name))
        {
            registry
                .output(name)
                .map_err(|error| Failure::Usage(error.to_string()))?;
        }
        Ok(registry)
    }

    /// The name of the format for standard output. A binary format is refused on a terminal.
    pub fn stdout_format(&self) -> Result<&str> {
        let is_terminal = io::stdout().is_terminal();
        let Some(name) = self.format.as_deref() else {
            return Ok(if is_terminal { PREVIEW } else { "csv" });
        };
        if is_terminal && matches!(name.to_lowercase().as_str(), "arrow" | "parquet" | "xlsx") {
            return Err(Failure::Usage(format!(
                "{name} is not text; name a file with -o"
            )));
        }
        Ok(name)
    }
}

/// The rows of `batch` as printable cells, each made when it is asked for.
fn rows(batch: &RecordBatch) -> formats::Result<impl Iterator<Item = formats::Result<Vec<Cell>>>> {
    const OPTIONS: &FormatOptions = &FormatOptions::new()
        .with_null("NULL")
        .with_formatter_factory(Some(&VariantsAsJson));
    let mut columns = Vec::new();
    for array in batch.columns() {
        let formatter = match VariantsAsJson.create_array_formatter(array, OPTIONS, None)? {
            Some(own) => own,
            None => ArrayFormatter::try_new(array, OPTIONS)?,
        };
        columns.push((formatter, array.logical_nulls()));
    }

    let cells_of = move |row| {
        let mut cells = Vec::with_capacity(columns.len());
        for (formatter, nulls) in &columns {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                cells.push(None);
            } else {
                let text = formatter.value(row).try_to_string()?;
                cells.push(Some(printable(&text)));
            }
        }
        Ok(cells)
    };
    Ok((0..batch.num_rows()).map(cells_of))
}
