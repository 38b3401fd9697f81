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
};
use crate::{
    data::names::are_alike,
    error::{Result, invalid, unsupported},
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

/// What to do about a value that does not fit its column.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Fail,
    GiveNull,
    DropRow,
}

/// How the text of a field becomes a value.
struct Parsing {
    mode: Mode,
    date_format: Option<String>,
    timestamp_format: Option<String>,
}

pub fn read_csv(
    session: &Session,
    files: Files,
    schema: Option<Schema>,
    mut options: Options,
) -> Result<DataFrame> {
    let parsing = Parsing::take_from(&mut options)?;
    let infers = options.take_flag("inferSchema")?;
    let has_header = options.take_flag("header")?;
    let files = files.option("header", has_header);
    options.rename(&["sep"], "delimiter", Some(","));
    options.rename(&["nullValue"], "null_value", None);
    options.rename(&[], "short_rows", Some("pad"));
    options.rename(&[], "units_row", Some("keep"));
    options.rename(&[], "totals_row", Some("keep"));
    options.rename(&[], "decimal", Some("point"));
    options.ignore(&["enforceSchema", "maxCharsPerColumn"]);
    if options.take(&["comment"]).is_some() {
        return unsupported("the option comment; comments above the header are skipped without it");
    }
    let trims_start = options.take_flag("ignoreLeadingWhiteSpace")?;
    let trims_end = options.take_flag("ignoreTrailingWhiteSpace")?;
    let files = files.option("verbatim", !trims_start && !trims_end);
    options.expect("lineSep", "\n")?;
    if !has_header {
        options.rename(&[], "skip_lines", Some("0"));
    }

    let texts = load(
        session,
        files.clone().option("infer_types", false),
        None,
        &options,
    )?;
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
        if parsing.mode == Mode::DropRow {
            rows = rows.filter(text.is_null() | value.clone().is_not_null())?;
        }
        values.push(value.alias(name));
    }
    rows.select(values)
}

impl Parsing {
    fn take_from(options: &mut Options) -> Result<Self> {
        let mode = match options
            .take(&["mode"])
            .map(|mode| mode.to_uppercase())
            .as_deref()
        {
            None | Some("FAILFAST") => Mode::Fail,
            Some("PERMISSIVE") => Mode::GiveNull,
            Some("DROPMALFORMED") => Mode::DropRow,
            Some(other) => {
                return Err(invalid(format!(
                    "the mode {other} is not PERMISSIVE, DROPMALFORMED or FAILFAST"
                )));
            }
        };
        Ok(Self {
            mode,
            date_format: options.take(&["dateFormat"]),
            timestamp_format: options.take(&["timestampFormat", "timestampNTZFormat"]),
        })
    }

    fn is_plain(&self) -> bool {
        self.mode == Mode::Fail && self.date_format.is_none() && self.timestamp_format.is_none()
    }

    /// The pattern that the options give for a type.
    fn pattern_for(&self, data_type: &DataType) -> Option<&String> {
        match data_type {
            DataType::Date => self.date_format.as_ref(),
            DataType::Timestamp | DataType::TimestampNtz => self.timestamp_format.as_ref(),
            _ => None,
        }
    }

    /// `text` as a value of `data_type`.
    fn value(&self, text: Column, data_type: &DataType, mode: Mode) -> Column {
        match (self.pattern_for(data_type), mode) {
            (Some(pattern), Mode::Fail) => {
                call("to_timestamp", [text, lit(pattern)]).cast(data_type)
            }
            (Some(pattern), _) => call("try_to_timestamp", [text, lit(pattern)]).cast(data_type),
            (None, Mode::Fail) => text.cast(data_type),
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
                    .value(text.clone(), data_type, Mode::GiveNull)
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
