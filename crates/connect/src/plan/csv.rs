//! CSV as Spark reads it: with a comma, no header and only text unless the options say otherwise, and
//! with the columns of a schema matched by position.

use fatwood_core::Files;
use fatwood_sql::{
    Column, DataFrame, DataType, Schema, Session,
    functions::{call, lit, when},
};

use super::{
    Options,
    columns::{Existing, each_column},
    files::load,
    malformed::{Malformed, Mode, Parser, describe_the_rest, lines_of},
};
use crate::{
    data::names::are_alike,
    error::{Result, unsupported},
};

/// The types that Spark infers, in the order in which it tries them, each with the text that it takes.
const INFERRED: [(DataType, &str); 7] = [
    (DataType::Integer, r"[+-]?\d+"),
    (DataType::Long, r"[+-]?\d+"),
    (DataType::Decimal(38, 0), r"[+-]?\d+"),
    (
        DataType::Double,
        r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|NaN|-?Inf",
    ),
    (DataType::Date, r"\d{4}-\d\d-\d\d"),
    (DataType::Timestamp, r"\d{4}-\d\d-\d\d([ T].+)?"),
    (DataType::Boolean, "(?i)true|false"),
];

const OPTIONS_OF_FROM_CSV: [&str; 8] = [
    "sep",
    "delimiter",
    "quote",
    "escape",
    "nullValue",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
];

/// How the text of a field becomes a value.
struct Parsing {
    mode: Mode,
    date_format: Option<String>,
    timestamp_format: Option<String>,
    timestamp_ntz_format: Option<String>,
}

pub fn read_csv(
    session: &Session,
    files: Files,
    schema: Option<Schema>,
    mut options: Options,
) -> Result<DataFrame> {
    let malformed = Malformed::take_from(&mut options, schema.as_ref())?;
    let parser = Parser {
        function: "from_csv",
        options: options.clone().take_each(&OPTIONS_OF_FROM_CSV),
    };
    let parsing = Parsing::take_from(&mut options, malformed.mode);
    let infers = options.take_flag("inferSchema")? && schema.is_none();
    let has_header = options.take_flag("header")?;
    let files = files.option("header", has_header);
    options.rename(&["sep"], "delimiter", Some(","));
    options.rename(&["nullValue"], "null_value", None);
    options.rename(&[], "units_row", Some("keep"));
    options.rename(&[], "totals_row", Some("keep"));
    options.rename(&[], "decimal", Some("point"));
    options.ignore(&["enforceSchema", "maxCharsPerColumn"]);
    let trims_start = options.take_flag("ignoreLeadingWhiteSpace")?;
    let trims_end = options.take_flag("ignoreTrailingWhiteSpace")?;
    let files = files.option("verbatim", !trims_start && !trims_end);
    options.expect("lineSep", "\n")?;
    if !has_header {
        options.rename(&[], "skip_lines", Some("0"));
    }

    // Only the engine's own reader trims fields, and finds the records that span lines.
    let is_by_lines = malformed.needs_lines() && !trims_start && !trims_end;
    // A short row that it had padded could not be told from the others, and so not be dropped.
    let must_be_whole = malformed.mode == Mode::DropMalformed && !is_by_lines;
    let short_rows = if must_be_whole { "fail" } else { "pad" };
    options.rename(&[], "short_rows", Some(short_rows));

    let files_of_text = files.clone().option("infer_types", false);
    if is_by_lines {
        let mut for_lines = options.clone();
        for_lines.take(&["delimiter", "quote", "escape", "null_value"]);
        let lines = lines_of(session, files, &for_lines)?;
        let schema = match schema {
            Some(schema) => schema,
            None => describe_the_rest(session, files_of_text, &options)?.schema()?,
        };
        let rows = malformed.parse(&lines, &parser, &schema)?;
        if !infers {
            return Ok(rows);
        }
        let schema = parsing.infer(&rows, &each_column(&rows)?)?;
        return malformed.parse(&lines, &parser, &schema);
    }

    if malformed.mode == Mode::Permissive && malformed.is_wanted {
        return unsupported(
            "a column for malformed records together with multiLine, ignoreLeadingWhiteSpace or ignoreTrailingWhiteSpace",
        );
    }

    let mut texts = load(session, files_of_text.clone(), None, &options)?;
    if let Some(schema) = &schema
        && has_header
        && let paths @ [_, _, ..] = &texts.input_files()?[..]
    {
        // Files may differ in their headers. The first one says which names have the schema's positions.
        let names = first_header(session, paths, &options)?;
        let wanted = columns_of_text(names, schema, &texts.partition_columns()?);
        texts = load(session, files_of_text, Some(&wanted), &options)?;
    }
    let columns = each_column(&texts)?;
    let schema = match schema {
        Some(schema) => schema,
        None if infers => parsing.infer(&texts, &columns)?,
        None => return Ok(texts),
    };

    // The columns that folders give are matched by name, and the others by position.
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
    if has_same_names && parsing.is_plain() {
        // The reader parses the values itself, which is quicker.
        return load(session, files, Some(&schema), &options);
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
    let mut rows = texts;
    let mut values = Vec::new();
    for (name, text, data_type) in sources {
        let value = parsing.value(text.clone(), data_type, parsing.mode);
        if parsing.mode == Mode::DropMalformed {
            rows = rows.filter(text.is_null() | value.clone().is_not_null())?;
        }
        values.push(value.alias(name));
    }
    rows.select(values)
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

impl Parsing {
    fn take_from(options: &mut Options, mode: Mode) -> Self {
        Self {
            mode,
            date_format: options.take(&["dateFormat"]),
            timestamp_format: options.take(&["timestampFormat"]),
            timestamp_ntz_format: options.take(&["timestampNTZFormat"]),
        }
    }

    fn is_plain(&self) -> bool {
        let formats = [
            &self.date_format,
            &self.timestamp_format,
            &self.timestamp_ntz_format,
        ];
        self.mode == Mode::FailFast && formats.iter().all(|format| format.is_none())
    }

    /// The pattern that the options give for a type.
    fn pattern_for(&self, data_type: &DataType) -> Option<&String> {
        match data_type {
            DataType::Date => self.date_format.as_ref(),
            DataType::Timestamp => self.timestamp_format.as_ref(),
            DataType::TimestampNtz => self.timestamp_ntz_format.as_ref(),
            _ => None,
        }
    }

    /// `text` as a value of `data_type`.
    fn value(&self, text: Column, data_type: &DataType, mode: Mode) -> Column {
        match (self.pattern_for(data_type), mode) {
            (Some(pattern), Mode::FailFast) => {
                call("to_timestamp", [text, lit(pattern)]).cast(data_type)
            }
            (Some(pattern), _) => call("try_to_timestamp", [text, lit(pattern)]).cast(data_type),
            (None, Mode::FailFast) => text.cast(data_type),
            (None, _) => text.try_cast(data_type),
        }
    }

    /// Gives each of the `columns` of `texts` the first type that all its values fit, in one pass.
    fn infer(&self, texts: &DataFrame, columns: &[Existing]) -> Result<Schema> {
        // Each value gives a bit for the first type that it fits. The last bit is that of text.
        let kinds = columns.iter().map(|column| {
            let text = call("trim", [column.value()]);
            let mut kind = when(text.clone().is_null(), 0);
            for (position, (data_type, spelling)) in INFERRED.iter().enumerate() {
                let mut fits = self
                    .value(text.clone(), data_type, Mode::Permissive)
                    .is_not_null();
                if self.pattern_for(data_type).is_none() {
                    fits = text.clone().rlike(format!("^(?:{spelling})$")) & fits;
                }
                kind = kind.when(fits, 1 << position);
            }
            call("bit_or", [kind.otherwise(1 << INFERRED.len())])
        });
        let Some(found) = texts.agg(kinds)?.first()? else {
            return Ok(Schema::new());
        };

        let mut schema = Schema::new();
        for (position, column) in columns.iter().enumerate() {
            let bits = found.get::<Option<i32>>(position)?.unwrap_or(0);
            let fitted = Vec::from_iter((0..=INFERRED.len()).filter(|kind| bits >> kind & 1 == 1));
            let data_type = match (fitted.first(), fitted.last()) {
                // Numbers widen to the last of them, as dates do to timestamps.
                (_, Some(&last @ 0..=3))
                | (Some(4 | 5), Some(&last @ (4 | 5)))
                | (Some(6), Some(&last @ 6)) => INFERRED[last].0.clone(),
                _ => DataType::String,
            };
            schema = schema.with(&column.name, data_type);
        }
        Ok(schema)
    }
}
