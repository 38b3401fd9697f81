//! CSV as Spark reads it: with a comma, no header and only text unless the options say otherwise, and
//! with the columns of a schema matched by position.

use fatwood_core::Files;
use fatwood_sql::{DataFrame, DataType, Schema, Session, functions::lit};

use super::{
    Options, TimeFormat,
    columns::each_column,
    csv_values::Conversion,
    files::load,
    malformed::{LineParser, Malformed, Mode, lines_of, without_malformed},
};
use crate::{
    data::names::are_alike,
    error::{Result, unsupported},
};

const OPTIONS_OF_FROM_CSV: [&str; 5] = ["sep", "delimiter", "quote", "escape", "nullValue"];

/// One call of `spark.read.csv`.
struct CsvRead<'a> {
    session: &'a Session,
    files: Files,
    /// The options for the engine's reader.
    options: Options,
    schema: Option<Schema>,
    infers: bool,
    has_header: bool,
    conversion: Conversion,
}

pub fn read_csv(
    session: &Session,
    files: Files,
    schema: Option<Schema>,
    mut options: Options,
) -> Result<DataFrame> {
    let malformed = Malformed::take_from(&mut options, schema.as_ref())?;
    let time_formats = TimeFormat::take_all(&mut options);
    let parser = LineParser {
        function: "from_csv",
        options: options.clone().take_each(&OPTIONS_OF_FROM_CSV),
        time_formats: time_formats.clone(),
    };
    let infers = options.take_flag("inferSchema")? && schema.is_none();
    let has_header = options.take_flag("header")?;
    let trims_start = options.take_flag("ignoreLeadingWhiteSpace")?;
    let trims_end = options.take_flag("ignoreTrailingWhiteSpace")?;
    let trims = trims_start || trims_end;

    options.rename(&["sep"], "delimiter", Some(","));
    options.rename(&["nullValue"], "null_value", None);
    options.rename(&[], "units_row", Some("keep"));
    options.rename(&[], "totals_row", Some("keep"));
    options.rename(&[], "decimal", Some("point"));
    options.ignore(&["enforceSchema", "maxCharsPerColumn"]);
    options.expect("lineSep", "\n")?;
    if !has_header {
        options.rename(&[], "skip_lines", Some("0"));
    }

    // Only the engine's own reader trims fields, and finds the records that span lines.
    let is_by_lines = malformed.needs_lines() && !trims;
    // A short row that it had padded could not be told from the others, and so not be dropped.
    let must_be_whole = malformed.mode == Mode::DropMalformed && !is_by_lines;
    let short_rows = if must_be_whole { "fail" } else { "pad" };
    options.rename(&[], "short_rows", Some(short_rows));

    let read = CsvRead {
        session,
        files: files
            .option("header", has_header)
            .option("verbatim", !trims),
        options,
        schema,
        infers,
        has_header,
        conversion: Conversion {
            mode: malformed.mode,
            time_formats,
        },
    };
    if is_by_lines {
        return read.by_lines(&malformed, &parser);
    }
    if malformed.mode == Mode::Permissive && malformed.is_wanted {
        return unsupported(
            "a column for malformed records together with multiLine, ignoreLeadingWhiteSpace or ignoreTrailingWhiteSpace",
        );
    }
    read.by_fields()
}

impl CsvRead<'_> {
    /// The files, with no type inferred.
    fn files_of_text(&self) -> Files {
        self.files.clone().option("infer_types", false)
    }

    /// Has the engine read whole lines, which the `parser` cuts into fields.
    fn by_lines(&self, malformed: &Malformed, parser: &LineParser) -> Result<DataFrame> {
        let mut for_lines = self.options.clone();
        for_lines.take(&["delimiter", "quote", "escape", "null_value"]);
        let lines = lines_of(self.session, self.files.clone(), &for_lines)?;
        let schema = match &self.schema {
            Some(schema) => schema.clone(),
            None => {
                without_malformed(self.session, self.files_of_text(), &self.options)?.schema()?
            }
        };
        let rows = malformed.parse(&lines, parser, &schema)?;
        if !self.infers {
            return Ok(rows);
        }
        malformed.parse(&lines, parser, &self.conversion.infer(&rows)?)
    }

    /// Has the engine's reader cut the fields.
    fn by_fields(&self) -> Result<DataFrame> {
        let mut texts = load(self.session, self.files_of_text(), None, &self.options)?;
        if let Some(schema) = &self.schema
            && self.has_header
            && let paths @ [_, _, ..] = &texts.input_files()?[..]
        {
            // Files may differ in their headers. The first one says which names have the schema's positions.
            let names = first_header(self.session, paths, &self.options)?;
            let wanted = columns_of_text(names, schema, &texts.partition_columns()?);
            texts = load(
                self.session,
                self.files_of_text(),
                Some(&wanted),
                &self.options,
            )?;
        }
        match &self.schema {
            Some(schema) => self.with_types(texts, schema),
            None if self.infers => {
                let schema = self.conversion.infer(&texts)?;
                self.with_types(texts, &schema)
            }
            None => Ok(texts),
        }
    }

    /// `texts` with the names and types of `schema`. The columns that folders give are matched by name, and
    /// the others by position.
    fn with_types(&self, texts: DataFrame, schema: &Schema) -> Result<DataFrame> {
        let columns = each_column(&texts)?;
        let folders = texts.partition_columns()?;
        let is_folder = |name: &str| folders.iter().any(|folder| are_alike(folder, name));
        let (in_folders, in_files): (Vec<_>, Vec<_>) =
            columns.iter().partition(|column| is_folder(&column.name));
        let own_fields = Vec::from_iter(
            schema
                .fields()
                .iter()
                .filter(|field| !is_folder(field.name())),
        );
        let has_same_names = own_fields.len() == in_files.len()
            && own_fields
                .iter()
                .zip(&in_files)
                .all(|(field, column)| field.name() == column.name);
        if has_same_names && self.conversion.is_plain() {
            // The reader parses the values itself, which is quicker.
            return load(
                self.session,
                self.files.clone(),
                Some(schema),
                &self.options,
            );
        }

        let mut sources = Vec::new();
        for (position, field) in own_fields.into_iter().enumerate() {
            let text = in_files
                .get(position)
                .map_or(lit(None::<&str>).cast("STRING"), |column| column.value());
            sources.push((field.name(), text, field.data_type()));
        }
        for column in in_folders {
            let field = schema
                .fields()
                .iter()
                .find(|field| are_alike(field.name(), &column.name));
            sources.push((
                &column.name,
                column.value(),
                field.map_or(&column.data_type, |field| field.data_type()),
            ));
        }
        self.conversion.select(texts, sources)
    }
}

/// A column of text for each of `names`, and for each later column of `schema` that none of the `folders` gives.
fn columns_of_text(mut names: Vec<String>, schema: &Schema, folders: &[String]) -> Schema {
    let is_among = |names: &[String], name: &str| names.iter().any(|own| are_alike(own, name));
    let fields = schema.fields().iter();
    let in_files = fields.filter(|field| !is_among(folders, field.name()));
    for (position, field) in in_files.enumerate().skip(names.len()) {
        if is_among(&names, field.name()) {
            names.push(format!("_c{position}"));
        } else {
            names.push(field.name().to_owned());
        }
    }
    let with_text = |columns: Schema, name: &String| columns.with(name, DataType::String);
    names.iter().fold(Schema::new(), with_text)
}

/// The names in the header of the first of these files that is not empty.
fn first_header(session: &Session, paths: &[String], options: &Options) -> Result<Vec<String>> {
    for path in paths {
        let file = Files::new(path)
            .format("csv")
            .option("header", true)
            .option("infer_types", false);
        let names = load(session, file, None, options)?.columns()?;
        if !names.is_empty() {
            return Ok(names);
        }
    }
    Ok(Vec::new())
}
