//! The commands that describe things: `schema`, `splits` and `formats`.

use std::{io::Write, sync::Arc};

use fatwood_core::formats::{
    Input,
    arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array},
    internal::{About, InputOptions, Options, OutputOptions, options_of},
    schema::{Unit, sql_name},
};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Formats, Inspect},
    display::PREVIEW,
    failure::{Failure, Result},
    interrupt::{self, Watch},
    stdout,
};

/// Prints a row for each column of an input, for each unit, and then for each fact about the input itself.
pub fn schema(arguments: &Inspect) -> Result {
    struct Row<'a> {
        kind: &'a str,
        name: &'a str,
        value: String,
    }

    let OpenInput { input, _watch, .. } = open(arguments)?;
    let description = input.description();
    let mut rows = Vec::new();
    let mut add = |kind, name, value| rows.push(Row { kind, name, value });
    for field in description.schema.fields() {
        add("column", field.name().as_str(), sql_name(field.data_type()));
    }
    for field in description.schema.fields() {
        if let Some(unit) = Unit::of(field) {
            add("unit", field.name().as_str(), unit.symbol().to_owned());
        }
    }
    add("input", "format", input.format().to_owned());
    add("input", "files", input.files().len().to_string());
    for (name, value) in &description.details {
        add("input", name, value.clone());
    }

    let columns = [
        ("kind", texts(rows.iter().map(|row| row.kind))),
        ("name", texts(rows.iter().map(|row| row.name))),
        ("value", texts(rows.iter().map(|row| &row.value))),
    ];
    print(&arguments.display, columns)
}

/// Prints a row for each split of an input.
pub fn splits(arguments: &Inspect) -> Result {
    let OpenInput {
        session,
        input,
        _watch,
    } = open(arguments)?;
    let splits = session.context().splits(&input)?;
    let firsts = || splits.iter().filter_map(|split| split.ranges.first());
    let lasts = || splits.iter().filter_map(|split| split.ranges.last());
    let columns = [
        ("split", numbers(0..splits.len() as u64)),
        ("bytes", numbers(splits.iter().map(|split| split.size()))),
        (
            "files",
            numbers(splits.iter().map(|split| split.ranges.len() as u64)),
        ),
        ("first_file", texts(firsts().map(|range| &range.file.path))),
        ("start", numbers(firsts().map(|range| range.start))),
        ("last_file", texts(lasts().map(|range| &range.file.path))),
        ("end", numbers(lasts().map(|range| range.end))),
    ];
    print(&arguments.display, columns)
}

/// Prints a row for each way to use each format, followed by one for each of its options.
pub fn formats(arguments: &Formats) -> Result {
    let registry = arguments.display.registry(false)?;
    let readers = registry.inputs().map(|format| (format.about(), "read"));
    let writers = registry.outputs().map(|format| (format.about(), "write"));
    let mut uses: Vec<_> = readers.chain(writers).collect();
    uses.sort_by_key(|&(about, direction)| (&about.name, direction));

    if let Some(name) = &arguments.name {
        let name = name.to_lowercase();
        let mut known: Vec<&str> = uses.iter().map(|(about, _)| &*about.name).collect();
        known.dedup();
        uses.retain(|(about, _)| about.name == name);
        if uses.is_empty() {
            return Err(Failure::unknown("format", &name, known.into_iter()));
        }
    }

    // The options that every format takes are listed as those of a format named `any`.
    let any_format = |options| About {
        name: "any".into(),
        options,
        ..About::default()
    };
    let any_input = any_format(options_of(&InputOptions::default()));
    let any_output = any_format(options_of(&OutputOptions::default()));
    uses.push((&any_input, "read"));
    uses.push((&any_output, "write"));

    let rows: Vec<FormatRow> = uses
        .into_iter()
        .flat_map(|(about, direction)| format_rows(about, direction))
        .collect();
    let columns = [
        ("format", texts(rows.iter().map(|row| row.format))),
        ("use", texts(rows.iter().map(|row| row.direction))),
        ("option", texts(rows.iter().map(|row| row.option))),
        ("default", texts(rows.iter().map(|row| row.default))),
        ("about", texts(rows.iter().map(|row| &row.about))),
    ];
    print(&arguments.display, columns)
}

/// A row of `fatwood formats`.
struct FormatRow<'a> {
    format: &'a str,
    /// `read` or `write`.
    direction: &'a str,
    option: &'a str,
    default: &'a str,
    about: String,
}

/// A row with a format's extensions and URL schemes, and a row for each option. The first is left
/// out if it would be empty and there are others.
fn format_rows<'a>(format: &'a About, direction: &'a str) -> Vec<FormatRow<'a>> {
    let extensions = format.extensions.iter().map(|name| format!(".{name}"));
    let schemes = format.schemes.iter().map(|name| format!("{name}://"));
    let claims: Vec<String> = extensions.chain(schemes).collect();

    let mut rows = Vec::new();
    if !claims.is_empty() || format.options.is_empty() {
        rows.push(FormatRow {
            format: &format.name,
            direction,
            option: "-",
            default: "-",
            about: claims.join(" "),
        });
    }
    for option in &format.options {
        rows.push(FormatRow {
            format: &format.name,
            direction,
            option: &option.name,
            default: option.default.as_deref().unwrap_or("-"),
            about: option.help.clone(),
        });
    }
    rows
}

/// The input that `schema` or `splits` describes, with the session that opened it.
struct OpenInput {
    session: Session,
    input: Input,
    _watch: Watch,
}

fn open(arguments: &Inspect) -> Result<OpenInput> {
    let context = arguments
        .engine
        .builder(&arguments.display, false)?
        .build()?;
    let watch = interrupt::watch(&context);
    let session = arguments.input.session(context, &[], &[])?;
    let input = session.input(&arguments.path)?;
    Ok(OpenInput {
        session,
        input,
        _watch: watch,
    })
}

fn texts(values: impl Iterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.collect::<Vec<_>>()))
}

fn numbers(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

/// Prints named columns on standard output, in the format that `display` chooses.
fn print<const N: usize>(display: &Display, columns: [(&str, ArrayRef); N]) -> Result {
    let batch = RecordBatch::try_from_iter(columns)?;
    // With its format named, a listing is never cut short.
    let display = Display {
        format: Some(display.stdout_format()?.replace(PREVIEW, "table")),
    };
    let mut stdout = stdout::open()?;
    let mut writer = display
        .registry(false)?
        .output(display.stdout_format()?)?
        .writer(batch.schema(), &Options::default(), &mut stdout)?;
    writer.write(&batch)?;
    writer.finish()?;
    Ok(stdout.flush()?)
}
