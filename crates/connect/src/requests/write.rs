//! `DataFrame.write` and `writeTo`: Spark's formats and options in the engine's terms.
//!
//! Buckets, clustering and `sortBy` only lay rows out for Spark's own joins, and are not applied.

use fatwood_core::Files;
use fatwood_formats::table::store;
use fatwood_sql::{
    DataFrame, DataType, SaveMode, Session, Writer,
    functions::{call, col, lit},
    internal::{ast::Expr, in_backticks, spark_name, untagged},
};

use crate::{
    data::names::{are_alike, plain},
    error::{Result, invalid, unsupported},
    plan::{NewTable, Options, TimeFormat, Translator, create_table},
    protocol::commands::{Write, WriteTarget, WriteTo},
};

/// The starts of the options that only tune how Spark lays files out.
const TUNING: [&str; 6] = [
    "parquet.",
    "maxRecordsPerFile",
    "optimizeWrite",
    "ignoreLeading",
    "ignoreTrailing",
    "ignoreNullFields",
];

pub fn write(translator: &mut Translator, write: Write) -> Result<()> {
    const INSERT_INTO: i32 = 2;
    let mode = match write.mode {
        1 => SaveMode::Append,
        2 => SaveMode::Overwrite,
        4 => SaveMode::Ignore,
        _ => SaveMode::ErrorIfExists,
    };
    let rows = translator
        .rows_to_write(&write.input)?
        .in_session(&translator.client.engine);
    let mut options = Options::new(write.options);
    if write.with_schema_evolution {
        options.rename(&[], "mergeschema", Some("true"));
    }
    let path = options.take(&["path"]);
    let format = write.source.map(|format| format.to_lowercase());
    let keys = write.partitioning_columns;

    if format.as_deref() == Some("noop") {
        return rows.batches()?.try_for_each(|batch| batch.map(drop));
    }
    match (write.target, path) {
        (Some(WriteTarget::Table(table)), _) if table.save_method == INSERT_INTO => {
            writer(&rows, format.as_deref(), &keys, options)?
                .mode(mode)
                .insert_into(&plain(&table.table_name))
        }
        (Some(WriteTarget::Table(table)), None) => {
            let writer = writer(&rows, format.as_deref(), &keys, options)?;
            writer.mode(mode).save_as_table(&plain(&table.table_name))
        }
        (Some(WriteTarget::Table(table)), Some(path)) => {
            let table = NewTable {
                name: table.table_name,
                path: Some(path),
                format,
                partition_by: keys,
                options,
                ..NewTable::default()
            };
            save_as_external_table(&translator.client.engine, &rows, table, mode)
        }
        (Some(WriteTarget::Path(path)), _) | (None, Some(path)) => {
            translator.client.frames.lock().note_write(&path)?;
            let format = format.as_deref().unwrap_or("parquet");
            writer(&rows, Some(format), &keys, options)?
                .mode(mode)
                .save_exactly(&folder(&path))
        }
        (None, None) => match format.as_deref() {
            Some("jdbc") => unsupported("writing through JDBC"),
            _ => Err(invalid("there is no path or table to write to")),
        },
    }
}

/// Writes `rows` to the path of `table`, and then names those files as that table.
fn save_as_external_table(
    engine: &Session,
    rows: &DataFrame,
    mut table: NewTable,
    mode: SaveMode,
) -> Result<()> {
    let name = plain(&table.name);
    let path = table.path.clone().unwrap_or_default();
    let keys = table.partition_by.clone();
    let mut options = std::mem::take(&mut table.options);
    match (engine.table_facts(&name)?, mode) {
        (Some(_), SaveMode::Ignore) => return Ok(()),
        (Some(_), SaveMode::ErrorIfExists) => {
            return Err(invalid(format!("the table {name} already exists")));
        }
        (Some(existing), SaveMode::Append) => {
            check_location(&name, existing.location.as_deref(), &path)?;
            // New files are compressed as the table's others are.
            options.ignore(&["compression", "codec"]);
            let writer = writer(rows, table.format.as_deref(), &keys, options)?;
            return writer.mode(mode).save_as_table(&name);
        }
        _ => {}
    }

    let format = table.format.unwrap_or_else(|| "parquet".into());
    let writer = writer(rows, Some(&format), &keys, options.clone())?;
    // Only the log of a Delta table says all about its files.
    if format == "delta" {
        table.partition_by.clear();
    } else {
        table.options = options_for_table(rows, &format, options)?;
        table.columns = rows.schema()?;
        table.partition_by = keys.iter().map(|key| plain(key)).collect();
    }
    table.format = Some(engines_format(&format).to_owned());
    table.or_replace = mode == SaveMode::Overwrite;
    writer.mode(mode).save_exactly(&folder(&path))?;
    create_table(engine, table)
}

/// Fails unless `path` is the `location` of the table `name`.
fn check_location(name: &str, location: Option<&str>, path: &str) -> Result<()> {
    let wanted = store::absolute(Files::new(path).path())?;
    if location.is_some_and(|location| location.trim_end_matches('/') == wanted) {
        return Ok(());
    }
    Err(invalid(format!(
        "the table {name} is not at {}; leave out the option path",
        store::shown(path)
    )))
}

/// Those `options` of a write that a table needs to read the files, and to add more.
fn options_for_table(rows: &DataFrame, format: &str, mut options: Options) -> Result<Options> {
    if let Some(time_format) = TimeFormat::take_all(&mut options).first() {
        return unsupported(format!("the option {} for a table", time_format.option));
    }
    if format == "csv" {
        options.rename(&["nullValue"], "null_value", None);
    }
    let (_, mut options) = in_engines_terms(rows, Some(format), &[], options)?;
    let names = [
        "header",
        "delimiter",
        "escape",
        "null_value",
        "record_delimiter",
        "compression",
    ];
    let kept = options.take_each(&names).into_iter();
    Ok(Options::new(
        kept.map(|(name, value)| (name.into(), value)).collect(),
    ))
}

/// `path` as that of a folder, which is what Spark writes whatever its name.
fn folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

fn engines_format(format: &str) -> &str {
    if format == "json" { "jsonl" } else { format }
}

/// A writer of `rows` that has Spark's defaults for the format.
fn writer(
    rows: &DataFrame,
    format: Option<&str>,
    keys: &[String],
    options: Options,
) -> Result<Writer> {
    let (rows, options) = in_engines_terms(rows, format, keys, options)?;
    let mut writer = rows.write().partition_by(keys.iter().map(|key| plain(key)));
    if let Some(format) = format {
        writer = writer.format(engines_format(format));
    }
    Ok(options
        .rest()
        .fold(writer, |writer, (key, value)| writer.option(key, value)))
}

/// The rows and the options with which the engine writes what Spark would.
fn in_engines_terms(
    rows: &DataFrame,
    format: Option<&str>,
    keys: &[String],
    mut options: Options,
) -> Result<(DataFrame, Options)> {
    options.ignore(&TUNING);
    options.expect("encoding", "UTF-8")?;
    let codec = options.take(&["compression", "codec"]);
    let codec = codec.map(|codec| codec.to_lowercase());
    let codec = match codec.as_deref() {
        Some("none" | "uncompressed") => (format == Some("parquet")).then_some("none"),
        other => other,
    };
    options.rename(&[], "compression", codec);

    let mut rows = rows.clone();
    match format {
        Some("csv") => {
            rows = with_spellings(&rows, keys, &mut options)?;
            options.rename(&["sep"], "delimiter", None);
            options.rename(&[], "header", Some("false"));
            options.rename(&[], "escape", Some("backslash"));
            options.expect("quote", "\"")?;
            options.expect("quoteAll", "false")?;
            options.expect("lineSep", "\n")?;
        }
        Some("json") => {
            // Spark's JSON has no other spelling of null.
            options.ignore(&["nullValue"]);
            rows = with_spellings(&rows, keys, &mut options)?;
        }
        Some("text") => options.rename_line_separator(),
        _ => {}
    }
    Ok((rows, options))
}

/// `rows` with their dates, times and nulls as text, where the `options` say how to spell those.
fn with_spellings(rows: &DataFrame, keys: &[String], options: &mut Options) -> Result<DataFrame> {
    let time_formats = TimeFormat::take_all(options);
    let null_value = options.take(&["nullValue"]).filter(|text| !text.is_empty());
    if time_formats.is_empty() && null_value.is_none() {
        return Ok(rows.clone());
    }

    let mut values = Vec::new();
    for field in rows.schema()?.fields() {
        let mut value = col(&in_backticks(field.name()));
        if !keys.iter().any(|key| are_alike(key, field.name())) {
            for TimeFormat {
                data_type, pattern, ..
            } in &time_formats
            {
                if field.data_type() == data_type {
                    value = call("date_format", [value, lit(pattern)]);
                } else if holds(field.data_type(), data_type) {
                    let name = field.name();
                    return unsupported(format!(
                        "a format for a {data_type} inside the column {name}"
                    ));
                }
            }
            if let Some(null) = &null_value {
                value = call("coalesce", [value.cast("STRING"), lit(null)]);
            }
        }
        values.push(value.alias(field.name()));
    }
    rows.select(values)
}

/// Whether `outer` is the type `wanted`, or has that inside it.
fn holds(outer: &DataType, wanted: &DataType) -> bool {
    match outer {
        DataType::Array(items) => holds(items, wanted),
        DataType::Map(keys, values) => holds(keys, wanted) || holds(values, wanted),
        DataType::Struct(inner) => inner
            .fields()
            .iter()
            .any(|field| holds(field.data_type(), wanted)),
        _ => outer == wanted,
    }
}

pub fn write_to(translator: &mut Translator, write: WriteTo) -> Result<()> {
    const CREATE: i32 = 1;
    const OVERWRITE: i32 = 2;
    const OVERWRITE_PARTITIONS: i32 = 3;
    const APPEND: i32 = 4;
    const CREATE_OR_REPLACE: i32 = 6;
    let engine = &translator.client.engine;
    let rows = translator.rows_to_write(&write.input)?;
    let name = plain(&write.table_name);
    if !matches!(write.mode, CREATE | CREATE_OR_REPLACE) && engine.table_facts(&name)?.is_none() {
        return Err(invalid(format!("unknown table '{name}'")));
    }
    let mut options = Options::new(write.options);
    if write.with_schema_evolution {
        options.rename(&[], "mergeschema", Some("true"));
    }

    if !matches!(write.mode, APPEND | OVERWRITE | OVERWRITE_PARTITIONS) {
        let mut partition_by = Vec::new();
        for key in translator.expressions(&write.partitioning_columns, &rows)? {
            if let Expr::Function(transform) = &key {
                return unsupported(format!(
                    "partitions by {}; make that a column",
                    transform.name
                ));
            }
            partition_by.push(spark_name(&key));
        }
        let table = NewTable {
            name: write.table_name,
            format: write.provider,
            partition_by,
            options,
            properties: write.table_properties,
            or_replace: write.mode != CREATE,
            rows: Some(rows),
            ..NewTable::default()
        };
        return create_table(engine, table);
    }

    let condition = translator.optional(&write.overwrite_condition, &rows)?;
    let condition = condition.map(|condition| untagged(&condition).to_string());
    let writer_of = |rows: &DataFrame| writer(&rows.in_session(engine), None, &[], options.clone());
    let writer = writer_of(&rows)?;
    match (write.mode, condition) {
        (APPEND, _) => writer.mode(SaveMode::Append).save_as_table(&name),
        (OVERWRITE_PARTITIONS, _) => writer
            .mode(SaveMode::OverwritePartitions)
            .save_as_table(&name),
        (_, Some(condition)) if condition != "true" => writer
            .option("replaceWhere", condition)
            .mode(SaveMode::Overwrite)
            .save_as_table(&name),
        _ => {
            let in_table_order = rows.select(
                engine
                    .table(&name)?
                    .columns()?
                    .iter()
                    .map(|name| in_backticks(name)),
            )?;
            if in_table_order.columns()?.len() != rows.columns()?.len() {
                return Err(invalid(format!(
                    "the rows have columns that the table {name} lacks"
                )));
            }
            writer_of(&in_table_order)?
                .option("partitionOverwriteMode", "static")
                .mode(SaveMode::Overwrite)
                .insert_into(&name)
        }
    }
}
