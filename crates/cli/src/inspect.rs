//! The commands that describe things: `schema`, `splits` and `formats`.

use std::{io::Write, sync::Arc};

use fatwood_core::formats::{
    Input,
    arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array},
    schema::sql_name,
};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Inspect},
    failure::Result,
    stdout,
};

pub fn schema(arguments: &Inspect) -> Result {
    let (_, input) = open(arguments)?;
    let description = input.description();
    let columns = description.schema.fields().iter();
    let columns = columns.map(|field| ("column", field.name().as_str(), sql_name(field.data_type())));
    let input = [("format", input.format().name().to_owned()), ("files", input.files().len().to_string())];
    let details = input.into_iter().chain(description.details.iter().map(|(name, value)| (&**name, value.clone())));
    let rows: Vec<_> = columns.chain(details.map(|(name, value)| ("input", name, value))).collect();
    let columns = [
        ("kind", texts(rows.iter().map(|row| row.0))),
        ("name", texts(rows.iter().map(|row| row.1))),
        ("value", texts(rows.iter().map(|row| &row.2))),
    ];
    print(&arguments.display, columns)
}

pub fn splits(arguments: &Inspect) -> Result {
    let (session, input) = open(arguments)?;
    let splits = session.context().splits(&input)?;
    let firsts = || splits.iter().filter_map(|split| split.ranges.first());
    let lasts = || splits.iter().filter_map(|split| split.ranges.last());
    let columns = [
        ("split", numbers(0..splits.len() as u64)),
        ("bytes", numbers(splits.iter().map(|split| split.size()))),
        ("files", numbers(splits.iter().map(|split| split.ranges.len() as u64))),
        ("first_file", texts(firsts().map(|range| &range.file.path))),
        ("start", numbers(firsts().map(|range| range.start))),
        ("last_file", texts(lasts().map(|range| &range.file.path))),
        ("end", numbers(lasts().map(|range| range.end))),
    ];
    print(&arguments.display, columns)
}

/// A row for each format, followed by one for each of its options.
pub fn formats(display: &Display) -> Result {
    let registry = display.registry()?;
    let mut rows: Vec<(&str, Option<&str>, String)> = Vec::new();
    let about = |ways: &str, extensions: &[&str]| {
        extensions.iter().fold(ways.to_owned(), |about, extension| format!("{about} .{extension}"))
    };
    for format in registry.inputs() {
        let ways = if registry.output(format.name()).is_ok() { "reads and writes" } else { "reads" };
        rows.push((format.name(), None, about(ways, format.extensions())));
        rows.extend(format.options().iter().map(|option| (format.name(), Some(option.name()), option.help().into())));
    }
    for format in registry.outputs().filter(|format| registry.input(format.name()).is_err()) {
        rows.push((format.name(), None, about("writes", format.extensions())));
    }
    let columns = [
        ("format", texts(rows.iter().map(|row| row.0))),
        ("option", texts(rows.iter().map(|row| row.1.unwrap_or("-")))),
        ("about", texts(rows.iter().map(|row| &row.2))),
    ];
    print(display, columns)
}

fn open(arguments: &Inspect) -> Result<(Session, Input)> {
    let session = arguments.input.session(arguments.engine.builder(&arguments.display)?.build()?, &[])?;
    let input = session.input(&arguments.path)?;
    Ok((session, input))
}

fn texts(values: impl Iterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.collect::<Vec<_>>()))
}

fn numbers(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

fn print<const N: usize>(display: &Display, columns: [(&str, ArrayRef); N]) -> Result {
    let batch = RecordBatch::try_from_iter(columns)?;
    // With its format named, a listing is never cut short.
    let display = Display { format: Some(display.stdout_format()?.to_owned()) };
    let mut stdout = stdout::open()?;
    let mut writer = display.registry()?.output(display.stdout_format()?)?.writer(batch.schema(), &mut stdout)?;
    writer.write(&batch)?;
    writer.finish()?;
    Ok(stdout.flush()?)
}
