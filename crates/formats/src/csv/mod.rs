//! Comma- and tab-separated values.
//!
//! [`layout`] finds each file's separator and header, [`boundary`] the first record of a range, [`tokens`] the fields,
//! [`infer`] the columns' types, and [`decode`] their values.

mod boundary;
mod calendar;
mod decode;
mod field;
mod infer;
mod layout;
mod notation;
mod records;
mod tokens;
mod typed;
mod write;

use std::io::Write;

use arrow_schema::SchemaRef;
pub use typed::TypedCsv;

use crate::{
    BatchWriter, Batches, Cuts, Depth, Description, InputFormat, OptionSpec, Options, OutputFormat, ReadRequest,
    Result, Source,
    lines::{self, TextFile},
};

const DELIMITER: OptionSpec = OptionSpec::new("delimiter", "one character, or tab; default: detected among , ; | tab");
const QUOTE: OptionSpec = OptionSpec::new("quote", "one character, or none; default: \"");
const HEADER: OptionSpec = OptionSpec::new("header", "true or false; default: detected");
const SKIP: OptionSpec = OptionSpec::new("skip", "the number of lines above the header; default: detected");
const DECIMAL: OptionSpec = OptionSpec::new("decimal", "point or comma; default: detected for each column");
const DATE_ORDER: OptionSpec = OptionSpec::new("date_order", "dmy or mdy, for dates such as 01/02/2024");
const INFER_TYPES: OptionSpec = OptionSpec::new("infer_types", "false reads every column as text; default: true");

/// The format, whose type has no fields.
pub(crate) struct Delimited<const IS_TABBED: bool>;

impl<const IS_TABBED: bool> Delimited<IS_TABBED> {
    const KIND: Csv = if IS_TABBED { Csv::Tabs } else { Csv::Commas };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Csv {
    Commas,
    Tabs,
}

impl Csv {
    fn delimiter(self) -> u8 {
        if self == Self::Tabs { b'\t' } else { b',' }
    }
}

impl<const IS_TABBED: bool> InputFormat for Delimited<IS_TABBED> {
    fn name(&self) -> &str {
        InputFormat::extensions(self)[0]
    }

    fn extensions(&self) -> &[&str] {
        if IS_TABBED { &["tsv", "tab"] } else { &["csv"] }
    }

    fn options(&self) -> &[OptionSpec] {
        &[DELIMITER, QUOTE, HEADER, SKIP, DECIMAL, DATE_ORDER, INFER_TYPES, lines::ENCODING, lines::MAX_RECORD_SIZE]
    }

    fn describe(&self, files: &[Source], options: &Options, depth: Depth) -> Result<Description> {
        infer::describe(Self::KIND, files, options, depth)
    }

    fn cuts(&self, file: &Source, options: &Options) -> Result<Cuts> {
        Ok(TextFile::open(file, options)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        Ok(Box::new(decode::Decoder::new(Self::KIND, file, request)?))
    }
}

impl<const IS_TABBED: bool> OutputFormat for Delimited<IS_TABBED> {
    fn name(&self) -> &str {
        InputFormat::name(self)
    }

    fn extensions(&self) -> &[&str] {
        InputFormat::extensions(self)
    }

    fn writer<'a>(&self, schema: SchemaRef, sink: &'a mut (dyn Write + Send)) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(Box::new(write::CsvWriter::new(Self::KIND.delimiter(), &schema, sink)))
    }
}
