//! JSON as Spark reads it: with its columns in the order of their names, and its dates as text.

use fatwood_core::Files;
use fatwood_sql::{
    DataFrame, DataType, Field, Schema, Session,
    functions::{call, col, lit, when},
    internal::in_backticks,
};

use super::{
    Options, TimeFormat,
    files::load,
    malformed::{LINE, LineParser, Malformed, Mode, lines_of, with_line_as, without_malformed},
};
use crate::error::{Result, unsupported};

pub fn read_json(
    session: &Session,
    files: Files,
    schema: Option<Schema>,
    mut options: Options,
) -> Result<DataFrame> {
    options.ignore(&["allowNonNumericNumbers"]);
    let malformed = Malformed::take_from(&mut options, schema.as_ref())?;
    let has_only_text = options.take_flag("primitivesAsString")?;
    let time_formats = TimeFormat::take_all(&mut options);
    let json_files = files.clone().format("jsonl");

    // In a file of records that span lines, a malformed one is an error in every mode.
    if !malformed.needs_lines() && time_formats.is_empty() {
        let schema = match schema {
            Some(schema) => schema,
            None => {
                let inferred = load(session, json_files.clone(), None, &options)?.settled()?;
                spark_schema(&inferred, has_only_text)?
            }
        };
        let schema = (!schema.fields().is_empty()).then_some(&schema);
        return load(session, json_files, schema, &options);
    }
    if malformed.is_multi_line {
        return unsupported("a format of dates or timestamps for JSON together with multiLine");
    }

    let mut parser = LineParser {
        function: "from_json",
        options: Vec::new(),
        time_formats,
    };
    if malformed.mode == Mode::FailFast {
        parser.options.push(("mode", "FAILFAST".into()));
    }
    let records = texts_of_records(session, files, &options)?;
    if let Some(schema) = schema {
        return malformed.parse(&records, &parser, &schema);
    }

    // An inferred schema has the column for malformed records if there is such a record.
    let inferred = without_malformed(session, json_files, &options)?;
    let mut schema = spark_schema(&inferred, has_only_text)?;
    if malformed.mode == Mode::Permissive && !malformed.is_in(&schema) {
        let column = Schema::new().with(&malformed.column, DataType::String);
        let fields = column.fields().iter().chain(schema.fields()).collect();
        let with_column = as_spark_infers(fields, has_only_text);
        let rows = malformed.parse(&records, &parser, &with_column)?;
        let is_malformed = col(&in_backticks(&malformed.column)).is_not_null();
        if rows.filter(is_malformed)?.first()?.is_some() {
            schema = with_column;
        }
    }
    malformed.parse(&records, &parser, &schema)
}

/// The text of each record in `files`, as the column [`LINE`]. A line is a record, or an array of records.
fn texts_of_records(session: &Session, files: Files, options: &Options) -> Result<DataFrame> {
    let files = files.option("header", false).option("skip_lines", 0);
    let lines = lines_of(session, files, options)?;
    let items = when(
        col(LINE).rlike(r"^\s*\["),
        call("from_json", [col(LINE), lit("ARRAY<STRING>")]),
    );
    let records = call("coalesce", [items.into(), call("array", [col(LINE)])]);
    with_line_as(&lines, call("explode", [records]).alias(LINE))
}

/// The schema that Spark gives the files of which the engine has `inferred` this one.
fn spark_schema(inferred: &DataFrame, has_only_text: bool) -> Result<Schema> {
    let partitions = inferred.partition_columns()?;
    let inferred = inferred.schema()?;
    let (in_folders, in_files): (Vec<_>, Vec<_>) = inferred
        .fields()
        .iter()
        .partition(|field| partitions.iter().any(|name| name == field.name()));
    let mut schema = as_spark_infers(in_files, has_only_text);
    for field in in_folders {
        schema = schema.with(field.name(), field.data_type().clone());
    }
    Ok(schema)
}

/// The fields of JSON records as Spark infers them: in the order of their names, and with dates as text.
fn as_spark_infers(mut fields: Vec<&Field>, has_only_text: bool) -> Schema {
    fn type_of(inferred: &DataType, has_only_text: bool) -> DataType {
        match inferred {
            DataType::Struct(inner) => DataType::Struct(as_spark_infers(
                inner.fields().iter().collect(),
                has_only_text,
            )),
            DataType::Array(items) => DataType::array(type_of(items, has_only_text)),
            DataType::Null
            | DataType::Date
            | DataType::Time
            | DataType::Timestamp
            | DataType::TimestampNtz => DataType::String,
            _ if has_only_text => DataType::String,
            other => other.clone(),
        }
    }
    fields.sort_by_key(|field| field.name());
    let with = |schema: Schema, field: &Field| {
        schema.with(field.name(), type_of(field.data_type(), has_only_text))
    };
    fields.into_iter().fold(Schema::new(), with)
}
