//! The output formats that are for people, and the choice of a format for standard output.

mod layout;
mod markdown;
mod table;

use std::io::{self, IsTerminal};

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use fatwood_core::formats::{self, Registry, arrow_array::RecordBatch};

use layout::Cell;
pub use table::PREVIEW;

use crate::{
    arguments::Display,
    failure::{Failure, Result},
};

impl Display {
    /// The known formats and these. A table in a file is neither fitted nor coloured.
    pub fn registry(&self, is_for_file: bool) -> Result<Registry> {
        let is_terminal = !is_for_file && io::stdout().is_terminal();
        let mut registry = crate::formats::known();
        registry
            .add_own_output(markdown::Markdown)
            .add_own_output(table::Table::<false> { is_terminal })
            .add_own_output(table::Table::<true> { is_terminal });
        if let Some(name) = &self.format {
            registry
                .output(name)
                .map_err(|error| Failure::Usage(error.to_string()))?;
        }
        Ok(registry)
    }

    pub fn stdout_format(&self) -> Result<&str> {
        match (self.format.as_deref(), io::stdout().is_terminal()) {
            (Some(name), true) if ["arrow", "parquet"].contains(&&*name.to_lowercase()) => Err(
                Failure::Usage(format!("{name} is not text; name a file with -o")),
            ),
            (Some(name), _) => Ok(name),
            (None, true) => Ok(PREVIEW),
            (None, false) => Ok("csv"),
        }
    }
}

pub fn may_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn counted(count: usize, one: &str, several: &str) -> String {
    format!(
        "{} {}",
        indicatif::HumanCount(count as u64),
        if count == 1 { one } else { several }
    )
}

/// Text with its control characters spelled out, so that it stays on its line and cannot drive a
/// terminal.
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

pub fn printable_lines(text: &str) -> String {
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

fn rows(batch: &RecordBatch) -> formats::Result<impl Iterator<Item = formats::Result<Vec<Cell>>>> {
    const OPTIONS: &FormatOptions = &FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|array| {
        Ok((
            ArrayFormatter::try_new(array, OPTIONS)?,
            array.logical_nulls(),
        ))
    });
    let columns = columns.collect::<formats::Result<Vec<_>>>()?;
    let row = move |row| {
        let cells = columns.iter().map(|(values, nulls)| {
            match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                true => Ok(None),
                false => Ok(Some(printable(&values.value(row).try_to_string()?))),
            }
        });
        cells.collect()
    };
    Ok((0..batch.num_rows()).map(row))
}
