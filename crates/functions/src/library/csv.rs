//! Functions of one record of CSV. As in Spark, a backslash escapes a quote.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder},
    datatypes::DataType::{self, *},
};
use csv_core::{ReadFieldResult, ReaderBuilder};
use datafusion_common::Result as Computed;
use serde::{Deserialize, Serialize};

use super::{Entry, Invocation, corrupt_records, options::Options, time_formats::TimeFormats};
use crate::{
    Result,
    error::Translate,
    semantics::{Call, Kernel, Typed, convert, render_all, structs},
    types::{STRING, sql_name, stored, struct_of},
};

pub(super) const ALL: &[Entry] = &[
    ("from_csv", "string, string, map?", from_csv),
    ("to_csv", "any, map?", to_csv),
    ("schema_of_csv", "string, map?", schema_of_csv),
];

/// What is given each field of a record, with `None` for a null.
type TakeField<'a> = &'a mut dyn FnMut(Option<&str>);

/// How a record is spelled.
#[derive(Clone, Serialize, Deserialize)]
struct Dialect {
    delimiter: u8,
    quote: u8,
    escape: u8,
    null: String,
    formats: TimeFormats,
}

impl Dialect {
    /// The dialect that the argument at `position` asks for, and all the options in that argument.
    fn of(f: &Invocation, position: usize) -> Result<(Self, Options)> {
        let own = [
            "sep",
            "delimiter",
            "quote",
            "escape",
            "nullValue",
            "mode",
            corrupt_records::OPTION,
        ];
        let options = Options::of(f, position, &[&own[..], &TimeFormats::OPTIONS].concat())?;
        options.require("mode", "PERMISSIVE")?;
        let dialect = Self {
            delimiter: options
                .byte("sep")?
                .or(options.byte("delimiter")?)
                .unwrap_or(b','),
            quote: match options.get("quote") {
                // An empty `quote` turns quoting off. As in Spark, the quote is then the byte 0.
                Some("") => 0,
                _ => options.byte("quote")?.unwrap_or(b'"'),
            },
            escape: options.byte("escape")?.unwrap_or(b'\\'),
            null: options.get("nullValue").unwrap_or_default().to_owned(),
            formats: TimeFormats::of(&options)?,
        };
        Ok((dialect, options))
    }

    /// A function that passes each field of a record to `take`.
    fn splitter(&self) -> impl FnMut(&str, TakeField) {
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .quote(self.quote)
            .escape(Some(self.escape).filter(|&escape| escape != self.quote))
            // No text has this byte, so a line break is part of its field.
            .terminator(csv_core::Terminator::Any(0xff))
            .build();
        let mut field = Vec::new();
        move |record, take| {
            reader.reset();
            field.resize(record.len() + 1, 0);
            let mut rest = record.as_bytes();
            let mut length = 0;
            loop {
                let (outcome, read, written) = reader.read_field(rest, &mut field[length..]);
                rest = &rest[read..];
                length += written;
                match outcome {
                    ReadFieldResult::Field { .. } => {
                        let text = String::from_utf8_lossy(&field[..std::mem::take(&mut length)]);
                        take(Some(&*text).filter(|text| !text.is_empty() && *text != self.null));
                    }
                    ReadFieldResult::End => return,
                    ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                }
            }
        }
    }

    /// Appends a field, without the spaces around it, and in quotes if it needs them.
    fn write_field(&self, record: &mut String, field: &str) {
        let field = field.trim_matches(|character| character <= ' ');
        let is_special = |byte| [self.delimiter, self.quote, b'\n', b'\r'].contains(&byte);
        if !field.is_empty() && !field.bytes().any(is_special) {
            return record.push_str(field);
        }
        let [quote, escape] = [self.quote, self.escape].map(char::from);
        record.push(quote);
        for character in field.chars() {
            if character == quote || character == escape {
                record.push(escape);
            }
            record.push(character);
        }
        record.push(quote);
    }
}

/// `from_csv(record, schema, options)`: a struct, in which a field that is missing or does not fit is null.
fn from_csv(f: Invocation) -> Result<Typed> {
    let result = f.literal_type(1)?;
    let is_flat = |field: &Arc<arrow::datatypes::Field>| !stored(field.data_type()).is_nested();
    if !matches!(&result, Struct(fields) if fields.iter().all(is_flat)) {
        return f
            .refuse("takes columns of types that are not nested, such as 'id INT, name STRING'");
    }
    let (dialect, options) = Dialect::of(&f, 2)?;
    let reader = Reader {
        corrupt_record: corrupt_records::position_in(&result, &options)?,
        declared: result.clone(),
        dialect,
    };
    let kernel = Kernel::with(&f.name, result, reader, Reader::read);
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}

/// How one call of `from_csv` reads its records.
#[derive(Clone, Serialize, Deserialize)]
struct Reader {
    dialect: Dialect,
    declared: DataType,
    /// The position of the field that gets each malformed record. No field of a record goes there.
    corrupt_record: Option<usize>,
}

/// How many fields one record has.
#[derive(Default)]
struct FieldCounts {
    all: usize,
    not_null: usize,
}

impl Reader {
    fn read(&self, call: &Call) -> Computed<ArrayRef> {
        let formats = &self.dialect.formats;
        let with_text = formats.with_text(&self.declared);
        let Struct(fields) = &with_text else {
            unreachable!("the schema has been checked")
        };
        let records = call.array(0)?;
        let records = records.as_string_view();
        let mut columns: Vec<_> = fields.iter().map(|_| StringViewBuilder::new()).collect();
        let mut counts_by_row = Vec::with_capacity(call.rows);
        let mut split = self.dialect.splitter();
        // The positions of the columns that a record's fields go to, in their order.
        let targets = Vec::from_iter(
            (0..fields.len()).filter(|&position| Some(position) != self.corrupt_record),
        );
        for record in records {
            let mut counts = FieldCounts::default();
            split(record.unwrap_or_default(), &mut |text| {
                if let Some(&position) = targets.get(counts.all) {
                    let data_type = fields[position].data_type();
                    columns[position].append_option(text.filter(|text| may_be(text, data_type)));
                }
                counts.all += 1;
                counts.not_null += usize::from(text.is_some());
            });
            let unfilled = targets.iter().skip(counts.all);
            for &position in unfilled.chain(&self.corrupt_record) {
                columns[position].append_null();
            }
            counts_by_row.push(counts);
        }

        let mut children = Vec::new();
        for (column, field) in columns.iter_mut().zip(fields) {
            let texts: ArrayRef = Arc::new(column.finish());
            children.push(convert(&texts, field.data_type(), true)?);
        }
        let nulls = records.logical_nulls();
        let values = structs(&stored(&with_text), children, nulls, call.rows)?;
        let values = formats.read(&values, &self.declared)?;

        let Some(position) = self.corrupt_record else {
            return Ok(values);
        };
        // A record is malformed if it has too few or too many fields, or if one has become a null.
        let children = values.as_struct().columns();
        corrupt_records::fill(&values, position, records, |row, _| {
            let counts = &counts_by_row[row];
            let converted = children.iter().filter(|child| child.is_valid(row)).count();
            counts.all != targets.len() || converted < counts.not_null
        })
    }
}

/// Whether a field may be of this type. A cast takes more spellings than Spark's reader of CSV does.
fn may_be(text: &str, data_type: &DataType) -> bool {
    match data_type {
        Boolean => text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"),
        _ if data_type.is_integer() || data_type.is_decimal() => text.trim() == text,
        _ => true,
    }
}

/// `to_csv(struct, options)`.
fn to_csv(f: Invocation) -> Result<Typed> {
    if !matches!(f.type_of(0), Struct(_)) || crate::types::variant::is(&f.type_of(0)) {
        return f.refuse("takes a struct");
    }
    let (mut dialect, options) = Dialect::of(&f, 1)?;
    dialect.formats = dialect.formats.or_iso()?;
    let kernel = Kernel::with(&f.name, STRING, (dialect, f.type_of(0)), write_records);
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}

fn write_records((dialect, declared): &(Dialect, DataType), call: &Call) -> Computed<ArrayRef> {
    let Struct(fields) = dialect.formats.with_text(declared) else {
        unreachable!("the type has been checked")
    };
    let values = dialect.formats.write(&call.array(0)?, declared)?;
    let mut columns = Vec::new();
    for (child, field) in values.as_struct().columns().iter().zip(&fields) {
        columns.push(match child.as_binary_opt::<i32>() {
            Some(bytes) => bytes.iter().map(|bytes| bytes.map(spell_bytes)).collect(),
            None => render_all(child, field.data_type())?,
        });
    }
    call.text_rows(|row, record| {
        for (position, column) in columns.iter().enumerate() {
            if position > 0 {
                record.push(dialect.delimiter.into());
            }
            if column.is_valid(row) {
                dialect.write_field(record, column.value(row));
            } else {
                record.push_str(&dialect.null);
            }
        }
        values.is_valid(row).then_some(())
    })
}

/// Spells bytes as `[41 42]`.
pub(super) fn spell_bytes(bytes: &[u8]) -> String {
    let digits: Vec<String> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
    format!("[{}]", digits.join(" "))
}

/// `schema_of_csv(record, options)`: the type of a constant record, as `from_csv` takes it.
fn schema_of_csv(f: Invocation) -> Result<Typed> {
    let (dialect, _) = Dialect::of(&f, 1)?;
    let mut texts = Vec::new();
    dialect.splitter()(&f.literal_text(0)?, &mut |text| {
        texts.push(text.map(str::to_owned))
    });

    let mut fields = Vec::new();
    for (position, text) in texts.iter().enumerate() {
        let mut found = STRING;
        for candidate in [Int32, Int64, Float64, Date32, f.timestamp(), Boolean] {
            if let Some(text) = text
                && fits(text, &candidate, &dialect).planned()?
            {
                found = candidate;
                break;
            }
        }
        fields.push((format!("_c{position}"), found));
    }
    Ok(Typed::text(sql_name(&struct_of(fields))))
}

/// Whether a field can be read as `candidate`, with nothing of it lost.
fn fits(text: &str, candidate: &DataType, dialect: &Dialect) -> Computed<bool> {
    let read_as = dialect.formats.with_text(candidate);
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let value = dialect
        .formats
        .read(&convert(&texts, &read_as, true)?, candidate)?;
    let loses_time = read_as == Date32 && text.contains(':');
    Ok(value.is_valid(0) && may_be(text, candidate) && !loses_time)
}
