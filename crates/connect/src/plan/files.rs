//! `spark.read`: Spark's formats and options in the engine's terms.

use std::{
    io::{BufWriter, Write},
    sync::Arc,
};

use fatwood_core::{Context, Files};
use fatwood_execution::with_schema;
use fatwood_sql::{
    DataFrame, Schema, Session,
    functions::col,
    internal::{in_backticks, in_quotes},
};
use tempfile::NamedTempFile;

use super::{Options, Translator, csv::read_csv, json::read_json};
use crate::{
    data::{
        json_types::parse_columns,
        names,
        types::{columns_of, engine_schema},
    },
    error::{Result, invalid, unsupported},
    protocol::{
        Encoded,
        relations::{DataSource, NamedTable, Parse, Read, ReadKind},
        required,
    },
};

/// The end of the error for an empty folder. With a schema, Spark reads that as a table of no rows.
const NO_DATA_FILES: &str = "the folder holds no data files";

/// The options of reading that ask for what the engine does anyway, or that only tune Spark.
const WITHOUT_EFFECT: [&str; 8] = [
    "compression",
    "mergeSchema",
    "samplingRatio",
    "driver",
    "fetchsize",
    "partitionColumn",
    "lowerBound",
    "upperBound",
];

impl Translator<'_> {
    pub fn read(&mut self, read: Read, encoded: &Encoded) -> Result<DataFrame> {
        if read.is_streaming {
            return unsupported("streaming");
        }
        match required(read.kind, "something to read")? {
            ReadKind::NamedTable(table) => self.named_table(table, encoded),
            ReadKind::DataSource(source) => {
                self.once(encoded, |this| read_source(&this.session, source))
            }
        }
    }

    /// What `read` gives for a relation, which is remembered unless it is a table whose latest version is meant.
    fn once(
        &mut self,
        relation: &Encoded,
        read: impl FnOnce(&mut Self) -> Result<DataFrame>,
    ) -> Result<DataFrame> {
        if !self.lists_again
            && let Some(rows) = self.client.frames.lock().read(relation)
        {
            return Ok(rows);
        }
        let rows = read(self)?;
        if !rows.reads_snapshot()? {
            self.client
                .frames
                .lock()
                .remember_read(relation, rows.clone());
        }
        Ok(rows)
    }

    /// A table or a view. A temporary view stays the one that it was when the DataFrame was first used.
    fn named_table(&mut self, table: NamedTable, encoded: &Encoded) -> Result<DataFrame> {
        let recorded = self.client.frames.lock().named.get(encoded).cloned();
        if let Some(recorded) = recorded {
            return recorded.open(&self.session);
        }

        let name = names::plain(&table.unparsed_identifier);
        let mut options = Options::new(table.options);
        let version = options
            .take(&["versionAsOf"])
            .map(|version| format!("VERSION AS OF {}", in_quotes(&version)));
        let time = options
            .take(&["timestampAsOf"])
            .map(|time| format!("TIMESTAMP AS OF {}", in_quotes(&time)));
        options.ignore(&WITHOUT_EFFECT);
        if let Some((key, _)) = options.rest().next() {
            return unsupported(format!("the option {key} for a table"));
        }
        let clause = version.or(time);
        if clause.is_some() || name.contains('/') {
            let table = names::quoted(&table.unparsed_identifier);
            return self.session.sql(&format!(
                "SELECT * FROM {table} {}",
                clause.unwrap_or_default()
            ));
        }

        let rows = self.session.table(&name)?;
        if self.session.has_temporary_view(&name) {
            self.client
                .frames
                .lock()
                .named
                .insert(Encoded::copy_from_slice(encoded), rows.recorded()?);
        }
        Ok(rows)
    }

    /// Reads a DataFrame of lines as a file of them would be read. The lines pass through the server.
    pub fn parse(&mut self, parse: Parse, encoded: &Encoded) -> Result<DataFrame> {
        self.once(encoded, |this| {
            let format = ["csv", "json", "xml"].get((parse.format - 1) as usize);
            let format = *required(format, "a format")?;
            let mut file =
                NamedTempFile::new_in(this.session.context().resources().scratch.path()?)?;
            let mut text = BufWriter::new(&mut file);
            let [start, end] = if format == "xml" {
                ["<rows>\n", "</rows>\n"]
            } else {
                ["", ""]
            };
            text.write_all(start.as_bytes())?;
            for line in this.relation(&parse.input)?.collect()? {
                writeln!(text, "{}", line.text(0)?.unwrap_or_default())?;
            }
            text.write_all(end.as_bytes())?;
            text.into_inner().map_err(|error| error.into_error())?;

            // No executor can reach the file, so threads of this process read it.
            let here = Session::new(Context::builder().master("local").build()?);
            here.serve_spark_client()?;
            here.set(
                "time_zone",
                this.session.setting("time_zone").unwrap_or_default(),
            )?;
            let schema = parse
                .schema
                .as_deref()
                .map(|schema| columns_of(Some(schema)))
                .transpose()?;
            let rows = read_files(
                &here,
                format,
                Files::new(file.path()),
                schema,
                Options::new(parse.options),
            )?;
            let batches = rows.batches()?;
            let schema = batches.schema();
            let batches = batches.map(|batch| with_schema(batch?, &schema));
            this.session.create_data_frame_from_batches(
                batches.collect::<Result<Vec<_>>>()?,
                schema.clone(),
            )
        })
    }
}

fn read_source(session: &Session, source: DataSource) -> Result<DataFrame> {
    if !source.predicates.is_empty() {
        return unsupported("predicates for a JDBC table; the table is split by itself");
    }
    let format = source
        .format
        .unwrap_or_else(|| "parquet".into())
        .to_lowercase();
    let schema = source.schema.filter(|text| !text.is_empty());
    let schema = schema
        .map(|text| engine_schema(&parse_columns(&text)?))
        .transpose()?;
    let mut options = Options::new(source.options);

    let mut paths = source.paths;
    paths.extend(options.take(&["path"]));
    if format == "jdbc" {
        let url = required(options.take(&["url"]), "the option url")?;
        match url.strip_prefix("jdbc:postgresql://") {
            Some(rest) => paths.push(format!("postgresql://{rest}")),
            None => return unsupported("JDBC, but for a URL that starts with jdbc:postgresql://"),
        }
    }
    let mut files = files_at(&paths)?;
    if let Some(pattern) = options.take(&["pathGlobFilter"]) {
        files = files.with_names_like(&pattern);
    }
    if !options.take_flag("recursiveFileLookup")? {
        files = files.without_plain_folders();
    }
    match (
        read_files(session, &format, files, schema.clone(), options),
        schema,
    ) {
        (Err(error), Some(schema)) if error.to_string().ends_with(NO_DATA_FILES) => {
            session.create_data_frame_from_batches([], Arc::new(schema.to_arrow()))
        }
        (outcome, _) => outcome,
    }
}

/// The files at all these `paths`, of which there must be at least one.
pub fn files_at(paths: &[String]) -> Result<Files> {
    let [first, others @ ..] = paths else {
        return Err(invalid("there is no path to read"));
    };
    Ok(others
        .iter()
        .fold(Files::new(first), |files, path| files.and(path)))
}

/// Reads `files`. Types that are inferred come from all the data, so that they never change.
fn read_files(
    session: &Session,
    format: &str,
    files: Files,
    schema: Option<Schema>,
    mut options: Options,
) -> Result<DataFrame> {
    options.ignore(&WITHOUT_EFFECT);
    options.expect("ignoreCorruptFiles", "false")?;
    options.expect("ignoreMissingFiles", "false")?;
    options.rename(&["charset"], "encoding", None);
    match format {
        "csv" => read_csv(session, files.format("csv"), schema, options),
        "json" => read_json(session, files, schema, options),
        "text" if options.take_flag("wholetext")? => {
            let texts = session
                .context()
                .whole_text_files(files)
                .map(|(_, text)| text);
            session.create_data_frame_from_rdd(texts, "value STRING")
        }
        "text" => {
            options.rename_line_separator();
            let rows = load(session, files.format("text"), None, &options)?;
            match schema.as_ref().and_then(|schema| schema.fields().first()) {
                Some(field) => rows.rename("value", field.name()),
                None => Ok(rows),
            }
        }
        "jdbc" => load(session, files, schema.as_ref(), &options),
        "xml" if schema.is_none() => {
            let rows = load(session, files.format(format), None, &options)?.settled()?;
            let mut names = rows.columns()?;
            names.sort();
            rows.select(names.iter().map(|name| col(&in_backticks(name))))
        }
        _ => load(session, files.format(format), schema.as_ref(), &options)?.settled(),
    }
}

/// Reads `files` with the engine's own `options`.
pub fn load(
    session: &Session,
    files: Files,
    schema: Option<&Schema>,
    options: &Options,
) -> Result<DataFrame> {
    let mut reader = session.read();
    for (key, value) in options.rest() {
        reader = reader.option(key, value);
    }
    if let Some(schema) = schema {
        reader = reader.schema(schema);
    }
    reader.load(files)
}
