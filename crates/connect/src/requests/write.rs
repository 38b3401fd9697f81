//! `DataFrame.write` and `writeTo`: Spark's formats and options in the engine's terms.
//!
//! Buckets, clustering and `sortBy` only lay rows out for Spark's own joins, and are not applied.

use fatwood_sql::{
    DataFrame, DataType, SaveMode, Writer,
    functions::{call, col, lit},
    internal::{ast::Expr, in_backticks, spark_name, untagged},
};

use crate::{
    data::names::{are_alike, plain},
    error::{Result, invalid, unsupported},
    plan::{NewTable, Options, Translator, create_table},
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
        .relation(&write.input)?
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
        // The table is an external one, over the files that are written first.
        (Some(WriteTarget::Table(table)), Some(path)) => {
            let format = format.unwrap_or_else(|| "parquet".into());
            let engine = &translator.client.engine;
            let exists = engine.table_facts(&plain(&table.table_name))?.is_some();
            match mode {
                SaveMode::Ignore if exists => return Ok(()),
                SaveMode::ErrorIfExists if exists => {
                    return Err(invalid(format!(
                        "the table {} already exists",
                        table.table_name
                    )));
                }
                _ => {}
            }
            writer(&rows, Some(&format), &keys, options)?
                .mode(mode)
                .save_exactly(&folder(&path))?;
            let table = NewTable {
                name: table.table_name,
                path: Some(path),
                format: Some(format),
                or_replace: mode == SaveMode::Overwrite,
                if_not_exists: mode != SaveMode::Overwrite,
                ..NewTable::default()
            };
            create_table(engine, table)
        }
        (Some(WriteTarget::Path(path)), _) | (None, Some(path)) => {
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

/// `path` as that of a folder, which is what Spark writes whatever its name.
fn folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

/// A writer of `rows` that has Spark's defaults for the format.
fn writer(
    rows: &DataFrame,
    format: Option<&str>,
    keys: &[String],
    mut options: Options,
) -> Result<Writer> {
    options.ignore(&TUNING);
    options.expect("encoding", "UTF-8")?;
    let compression = options
        .take(&["compression", "codec"])
        .map(|codec| codec.to_lowercase());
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
        Some("json") => rows = with_spellings(&rows, keys, &mut options)?,
        Some("text") => options.rename_line_separator(),
        _ => {}
    }

    let mut writer = rows.write().partition_by(keys.iter().map(|key| plain(key)));
    if let Some(format) = format {
        writer = writer.format(if format == "json" { "jsonl" } else { format });
    }
    match compression.as_deref() {
        Some("none" | "uncompressed") if format == Some("parquet") => {
            writer = writer.option("compression", "none")
        }
        Some("none" | "uncompressed") | None => {}
        Some(codec) => writer = writer.option("compression", codec),
    }
    Ok(options
        .rest()
        .fold(writer, |writer, (key, value)| writer.option(key, value)))
}

/// `rows` with their dates, times and nulls as text, where the `options` say how to spell those.
fn with_spellings(rows: &DataFrame, keys: &[String], options: &mut Options) -> Result<DataFrame> {
    let date_format = options.take(&["dateFormat"]);
    let timestamp_format = options.take(&["timestampFormat", "timestampNTZFormat"]);
    let null_value = options.take(&["nullValue"]).filter(|text| !text.is_empty());
    if date_format.is_none() && timestamp_format.is_none() && null_value.is_none() {
        return Ok(rows.clone());
    }

    let mut values = Vec::new();
    for field in rows.schema()?.fields() {
        let mut value = col(&in_backticks(field.name()));
        if !keys.iter().any(|key| are_alike(key, field.name())) {
            let pattern = match field.data_type() {
                DataType::Date => date_format.as_ref(),
                DataType::Timestamp | DataType::TimestampNtz => timestamp_format.as_ref(),
                _ => None,
            };
            if let Some(pattern) = pattern {
                value = call("date_format", [value, lit(pattern)]);
            }
            if let Some(null) = &null_value {
                value = call("coalesce", [value.cast("STRING"), lit(null)]);
            }
        }
        values.push(value.alias(field.name()));
    }
    rows.select(values)
}

pub fn write_to(translator: &mut Translator, write: WriteTo) -> Result<()> {
    const CREATE: i32 = 1;
    const OVERWRITE: i32 = 2;
    const OVERWRITE_PARTITIONS: i32 = 3;
    const APPEND: i32 = 4;
    const CREATE_OR_REPLACE: i32 = 6;
    let engine = &translator.client.engine;
    let rows = translator.relation(&write.input)?;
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
    let writer = writer(&rows.in_session(engine), None, &[], options)?;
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
            in_table_order
                .in_session(engine)
                .write()
                .mode(SaveMode::Overwrite)
                .insert_into(&name)
        }
    }
}
