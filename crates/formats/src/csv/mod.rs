//! Comma- and tab-separated values.
//!
//! [`layout`] finds each file's separator and header, [`boundary`] the first record of a range, [`tokens`] the fields,
//! [`infer`] the columns, and [`decode`] their values.

mod boundary;
mod decode;
mod doubts;
mod excel;
mod field;
mod infer;
mod layout;
mod records;
mod tokens;
mod typed;
mod write;

use std::io::Write;

use arrow_schema::SchemaRef;
pub(crate) use excel::ExcelCsv;
pub use typed::TypedCsv;

use crate::{
    BatchWriter, Batches, Cuts, Depth, Description, InputFormat, OptionSpec, Options, OutputFormat, ReadRequest,
    Result, Source, cells,
    lines::{self, TextFile},
};

const DELIMITER: OptionSpec = OptionSpec::new("delimiter", "one character, or tab; default: detected among , ; | tab");
const QUOTE: OptionSpec = OptionSpec::new("quote", "one character, or none; default: \"");
const HEADER: OptionSpec = OptionSpec::new("header", "true or false; default: detected");
const SKIP: OptionSpec = OptionSpec::new("skip", "the number of lines above the header; default: detected");
const MAX_COLUMNS: OptionSpec = OptionSpec::new("max_columns", "refuse a file with more; default: 100000");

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
        use {cells::*, doubts::*, lines::*};
        &[
            DELIMITER,
            QUOTE,
            HEADER,
            SKIP,
            UNITS_ROW,
            TOTALS_ROW,
            DECIMAL,
            DATE_ORDER,
            INFER_TYPES,
            ENCODING,
            INVALID_BYTES,
            REJECTS,
            MAX_COLUMNS,
            MAX_RECORD_SIZE,
        ]
    }

    /// The lines of a program's log often have one comma each, after the seconds.
    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        !IS_TABBED && !lines::is_log(name) && lines::is_text(head) && layout::is_table(head)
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

    fn options(&self) -> &[OptionSpec] {
        const OPTIONS: [OptionSpec; 2] = [
            OptionSpec::new("delimiter", "one character, or tab; default: a comma, or a tab for tsv"),
            OptionSpec::new("header", "true or false; default: true"),
        ];
        &OPTIONS
    }

    fn has_independent_rows(&self) -> bool {
        true
    }

    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: &'a mut (dyn Write + Send),
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        let delimiter = layout::character(options, &DELIMITER)?.flatten().unwrap_or(Self::KIND.delimiter());
        let header = options.get(&HEADER)?.unwrap_or(true).then_some(&*schema);
        Ok(Box::new(write::CsvWriter::new(delimiter, header, sink)))
    }
}
