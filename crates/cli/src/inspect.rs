//! The commands that describe things: `schema`, `splits` and `formats`.

use std::{io::Write, sync::Arc};

use fatwood_core::formats::{
    Input,
    arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array},
    internal::{About, InputOptions, Options, OutputOptions, options_of},
    schema::sql_name,
};
use fatwood_sql::Session;

use crate::{
    arguments::{Display, Formats, Inspect},
    display::PREVIEW,
    failure::{Failure, Result},
    interrupt::{self, Watch},
    stdout,
};

pub fn schema(arguments: &Inspect) -> Result {
    let (_, input, _watch) = open(arguments)?;
    let description = input.description();
    let columns = description.schema.fields().iter();
    let columns =
        columns.map(|field| ("column", field.name().as_str(), sql_name(field.data_type())));
    let input = [
        ("format", input.format().to_owned()),
        ("files", input.files().len().to_string()),
    ];
    let details = input.into_iter().chain(
        description
            .details
            .iter()
            .map(|(name, value)| (&**name, value.clone())),
    );
    let rows: Vec<_> = columns
        .chain(details.map(|(name, value)| ("input", name, value)))
        .collect();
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

/// A row for each way to use each format, followed by one for each of its options.
pub fn formats(Formats { name, display, .. }: &Formats) -> Result {
    let registry = display.registry(false)?;
    let inputs = registry.inputs().map(|format| (format.about(), "read"));
    let mut uses: Vec<_> = inputs
        .chain(registry.outputs().map(|format| (format.about(), "write")))
        .collect();
    uses.sort_by_key(|&(about, way)| (&about.name, way));
    if let Some(name) = name.as_ref().map(|name| name.to_lowercase()) {
        let mut known = Vec::from_iter(uses.iter().map(|(about, _)| &*about.name));
        known.dedup();
        uses.retain(|(about, _)| about.name == name);
        if uses.is_empty() {
            return Err(Failure::unknown("format", &name, known.into_iter()));
        }
    }
    let any = [
        options_of(&InputOptions::default()),
        options_of(&OutputOptions::default()),
    ]
    .map(|options| About {
        name: "any".into(),
        options,
        ..About::default()
    });
    let mut rows = Vec::new();
    for (
        About {
            name,
            extensions,
            schemes,
            options,
            ..
        },
        way,
    ) in uses.into_iter().chain(any.iter().zip(["read", "write"]))
    {
        let claims = extensions.iter().map(|extension| format!(".{extension}"));
        let claims: Vec<String> = claims
            .chain(schemes.iter().map(|scheme| format!("{scheme}://")))
            .collect();
        rows.extend(
            (!claims.is_empty() || options.is_empty())
                .then(|| (name, way, "-", "-", claims.join(" "))),
        );
        rows.extend(options.iter().map(|option| {
            (
                name,
                way,
                &*option.name,
                option.default.as_deref().unwrap_or("-"),
                option.help.clone(),
            )
        }));
    }
    let columns = [
        ("format", texts(rows.iter().map(|row| row.0))),
        ("use", texts(rows.iter().map(|row| row.1))),
        ("option", texts(rows.iter().map(|row| row.2))),
        ("default", texts(rows.iter().map(|row| row.3))),
        ("about", texts(rows.iter().map(|row| &row.4))),
    ];
    print(display, columns)
}

fn open(arguments: &Inspect) -> Result<(Session, Input, Watch)> {
    let context = arguments
        .engine
        .builder(&arguments.display, false)?
        .build()?;
    let watch = interrupt::watch(&context);
    let session = arguments.input.session(context, &[], &[])?;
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
