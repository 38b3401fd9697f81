//! The commands that describe things: `schema`, `splits` and `formats`.

use std::{io::Write, sync::Arc};

use fatwood_core::formats::{
    Input, Options,
    arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array},
    internal::{INPUT_OPTIONS, OUTPUT_OPTIONS},
    schema::sql_name,
};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Inspect},
    display::PREVIEW,
    failure::Result,
    interrupt::{self, Watch},
    stdout,
};

pub fn schema(arguments: &Inspect) -> Result {
    let (_, input, _watch) = open(arguments)?;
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
    let (session, input, _watch) = open(arguments)?;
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

/// A row for each way to use each format, followed by one for each of its options.
pub fn formats(display: &Display) -> Result {
    let registry = display.registry(false)?;
    let inputs = registry.inputs().map(|format| (format.name(), "read", format.extensions(), format.options()));
    let outputs = registry.outputs().map(|format| (format.name(), "write", format.extensions(), format.options()));
    let mut uses: Vec<_> = inputs.chain(outputs).collect();
    uses.sort_by_key(|&(name, way, ..)| (name, way));
    uses.extend([("any", "read", &[][..], &INPUT_OPTIONS[..]), ("any", "write", &[], &OUTPUT_OPTIONS)]);
    let mut rows = Vec::new();
    for (name, way, extensions, options) in uses {
        rows.extend((!extensions.is_empty() || options.is_empty()).then(|| {
            (name, way, "-", extensions.iter().map(|extension| format!(".{extension}")).collect::<Vec<_>>().join(" "))
        }));
        rows.extend(options.iter().map(|option| (name, way, option.name(), option.help().to_owned())));
    }
    let columns = [
        ("format", texts(rows.iter().map(|row| row.0))),
        ("use", texts(rows.iter().map(|row| row.1))),
        ("option", texts(rows.iter().map(|row| row.2))),
        ("about", texts(rows.iter().map(|row| &row.3))),
    ];
    print(display, columns)
}

fn open(arguments: &Inspect) -> Result<(Session, Input, Watch)> {
    let context = arguments.engine.builder(&arguments.display, false)?.build()?;
    let (watch, session) = (interrupt::watch(&context), arguments.input.session(context, &[], &[])?);
    let input = session.input(&arguments.path)?;
    Ok((session, input, watch))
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
    let display = Display { format: Some(display.stdout_format()?.replace(PREVIEW, "table")) };
    let mut stdout = stdout::open()?;
    let mut writer = display.registry(false)?.output(display.stdout_format()?)?.writer(
        batch.schema(),
        &Options::default(),
        &mut stdout,
    )?;
    writer.write(&batch)?;
    writer.finish()?;
    Ok(stdout.flush()?)
}
